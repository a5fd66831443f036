//! The elements that one thread is inside, and so the one that it is working for.
//!
//! A push runs the next element's code on the pusher's thread, and that element pushes in its turn. So
//! the thread's notes nest like calls, and its time belongs to the element on top of this stack. Whenever
//! the top changes, a step is written that begins a new *turn*.

use super::graph::{Arrival, Graph};
use super::overdue::Silences;
use super::{Asker, Pipelines, Steps};
use framelight_capture::{Activity, ElementId, StepKind, Transfer, Turn};
use framelight_wire::pipeline::{EventKind, Load, Mark, Note, Reading, Span};
use std::io::Write;

/// Calls that are nested deeper than this count for the element at this depth.
const DEEPEST: usize = 4096;

struct Frame {
    /// What ends it. The element that started the thread has none.
    key: Option<(Span, u64)>,
    /// A frame that enters no element repeats the turn of the one before.
    turn: Option<Turn>,
    /// It reports how late a buffer was.
    is_quality_event: bool,
    /// The load of a push from a pad with no peer. A probe may hold it there until there is one.
    held: Option<Load>,
}

#[derive(Default)]
pub struct Stack {
    frames: Vec<Frame>,
    too_deep: usize,
    /// The turn that was last written.
    written: Option<Turn>,
    /// When the top frame began, if it is a pad's query. Before GStreamer 1.24, one that a probe
    /// answers has no end, so its turn is written only once the next note shows that it is running.
    unconfirmed_since_ns: Option<u64>,
    cpu_ns: u64,
    /// The time of its latest note.
    pub heard_ns: Option<u64>,
    silences: Silences,
}

#[inline]
fn transfer(
    caller: u64,
    is_push: bool,
    Load { buffers, bytes, key, packet }: Load,
    graph: &mut Graph,
    steps: &mut Steps<impl Write>,
) {
    if buffers > 0
        && let Some(link) = graph.link_of(caller, is_push, steps.writer)
    {
        steps.add(StepKind::Transfer(Transfer { link, buffers, bytes, key, packet }));
    }
}

impl Stack {
    fn turn(&self) -> Option<Turn> {
        self.frames.last().and_then(|frame| frame.turn)
    }

    /// Why the thread is in its element, if it has been there for unusually long.
    pub fn overdue_activity(&self, now_ns: u64) -> Option<Activity> {
        let activity = self.written?.activity;
        self.silences.is_overdue(self.heard_ns?, now_ns).then_some(activity)
    }

    #[inline]
    fn write_turn(&mut self, steps: &mut Steps<impl Write>) {
        let turn = self.turn();
        if std::mem::replace(&mut self.written, turn) != turn {
            steps.add(StepKind::Turn(turn));
        }
    }

    pub fn add_reading(&mut self, reading: Reading, steps: &mut Steps<impl Write>) {
        steps.add(StepKind::Cpu {
            ns: reading.cpu_ns.saturating_sub(self.cpu_ns),
            slept: reading.slept,
            own_ns: reading.own_ns,
        });
        self.cpu_ns = self.cpu_ns.max(reading.cpu_ns);
    }

    /// Takes a reading that the recorder made of a thread that has been in one turn for a while.
    pub fn add_polled(&mut self, cpu_ns: u64, steps: &mut Steps<impl Write>) {
        if cpu_ns > self.cpu_ns {
            self.add_reading(Reading { cpu_ns, slept: true, own_ns: 0 }, steps);
        }
    }

    fn enter(&mut self, key: Option<(Span, u64)>, element: Option<ElementId>, activity: Activity) {
        let outer = self.turn();
        let depth = outer.map_or(0, |outer| outer.depth.saturating_add(1));
        let turn = element.map(|element| Turn { element, activity, depth }).or(outer);
        match self.frames.len() {
            DEEPEST => self.too_deep += 1,
            _ => self.frames.push(Frame { key, turn, is_quality_event: false, held: None }),
        }
    }

    fn enter_pad(&mut self, span: Span, caller: u64, arrival: &Arrival, activity: Activity) {
        let element = if let Arrival::Element(element) = *arrival { Some(element) } else { None };
        self.enter(Some((span, caller)), element, activity);
    }

    fn leave(&mut self, span: Span, object: u64) {
        if self.too_deep > 0 {
            self.too_deep -= 1;
        } else if let Some(place) = self.frames.iter().rposition(|frame| frame.key == Some((span, object))) {
            self.frames.truncate(place);
        }
    }

    /// Drops the query on top if `note` cannot come from inside it, and otherwise writes its turn.
    fn settle_query(&mut self, note: &Note, graph: &Graph, steps: &mut Steps<impl Write>) {
        let Some(&Frame { key: Some((Span::PadQuery, asked)), turn, .. }) = self.frames.last() else {
            return;
        };
        let is_own =
            |pad| graph.owner(pad).is_none_or(|owner| turn.is_some_and(|turn| turn.element == owner));
        let is_running = match note.mark {
            Mark::Leave(Span::PadQuery) => note.object == asked,
            Mark::Leave(_) | Mark::Pushed { .. } | Mark::Pulled(_) | Mark::Clock => false,
            Mark::Push(_) | Mark::Pull | Mark::Event { .. } => is_own(note.object),
            Mark::PadQuery => {
                note.object != asked && (is_own(note.object) || is_own(graph.peer(note.object)))
            }
            Mark::Destroyed | Mark::ProcessClock { .. } => return,
            _ => true,
        };
        let since_ns = self.unconfirmed_since_ns.take();
        if !is_running {
            self.frames.pop();
        } else if let Some(time_ns) = since_ns {
            self.write_turn(&mut Steps { thread: steps.thread, writer: steps.writer, time_ns });
        }
    }

    #[inline]
    pub fn add(&mut self, note: Note, text: &[u8], pipelines: &mut Pipelines, steps: &mut Steps<impl Write>) {
        let Note { mark, object, reading } = note;
        let id = steps.thread.id();
        let graph = &mut pipelines.graph;
        self.settle_query(&note, graph, steps);
        if let Some(earlier_ns) = self.heard_ns.replace(steps.time_ns) {
            self.silences.add(earlier_ns, steps.time_ns);
        }
        if let Some(reading) = reading {
            self.add_reading(reading, steps);
            self.unconfirmed_since_ns = self.unconfirmed_since_ns.and(Some(steps.time_ns));
        }
        self.release_push(&note, graph, steps);
        match mark {
            Mark::Push(load) => self.push(object, load, graph, steps),
            Mark::Pushed { .. } => self.leave(Span::Push, object),
            Mark::Pull => {
                self.enter_pad(Span::Pull, object, &graph.arrival(graph.peer(object)), Activity::Pull)
            }
            Mark::Pulled(load) => {
                if !matches!(graph.arrival(graph.peer(object)), Arrival::Crossing) {
                    transfer(object, false, load, graph, steps);
                }
                self.leave(Span::Pull, object);
            }
            Mark::Leave(span) => self.leave(span, object),
            Mark::Event { kind, ns } => self.send_event(object, kind, ns, graph, steps),
            Mark::PadQuery => {
                self.write_turn(steps);
                self.enter_pad(Span::PadQuery, object, &graph.arrival(object), Activity::Query);
                self.unconfirmed_since_ns = Some(steps.time_ns);
            }
            Mark::ElementQuery => {
                self.enter(Some((Span::ElementQuery, object)), graph.element(object), Activity::Query)
            }
            Mark::StateChange => {
                self.enter(Some((Span::StateChange, object)), graph.element(object), Activity::StateChange)
            }
            Mark::Task => {
                // A loop is all that its thread does, whoever asked the pool for it.
                self.frames.clear();
                self.enter(Some((Span::Task, object)), graph.element(object), Activity::Task);
            }
            Mark::Worker => self.enter(
                None,
                pipelines.take_over(object).and_then(|asker| asker.element),
                Activity::Worker,
            ),
            Mark::Job => {
                // A thread that takes jobs is shared, so it no longer belongs to whoever started it.
                self.frames.pop_if(|frame| frame.key.is_none());
                let asker =
                    pipelines.take_over(object).filter(|asker| asker.tid != id.tid || self.frames.is_empty());
                self.enter(
                    Some((Span::Job, object)),
                    asker.and_then(|asker| asker.element),
                    Activity::Worker,
                );
            }
            Mark::HandOver => pipelines
                .hand_over(object, Asker { element: self.turn().map(|turn| turn.element), tid: id.tid }),
            Mark::Dropped => {
                if let Some(element) = graph.element(object) {
                    steps.add(StepKind::Dropped(element));
                }
            }
            Mark::Element { bin, is_bin, role } => {
                graph.describe_element(id.pid, object, bin, (is_bin, role), text, steps.writer)
            }
            Mark::Live => graph.set_live(object, steps.writer),
            Mark::Pad { parent, kind } => graph.describe_pad(object, parent, kind, text),
            Mark::Linking { sink } if graph.peer(object) != 0 || graph.peer(sink) != 0 => {}
            Mark::Linking { sink } | Mark::Linked { sink } => graph.link(object, sink),
            Mark::Unlinked { sink } => graph.unlink(object, sink),
            Mark::Destroyed => graph.destroy(object, steps.writer),
            Mark::Caps => graph.set_caps(object, text),
            Mark::Segment { shift_ns } => graph.set_time_shift(object, shift_ns),
            Mark::ProcessClock { cpu_ns } => pipelines.add_process_time(cpu_ns, steps),
            Mark::Clock => {}
        }
        if self.unconfirmed_since_ns.is_none() {
            self.write_turn(steps);
        }
    }

    #[inline]
    fn push(&mut self, pad: u64, load: Load, graph: &mut Graph, steps: &mut Steps<impl Write>) {
        let peer = graph.peer(pad);
        let arrival = graph.arrival(peer);
        self.enter_pad(Span::Push, pad, &arrival, Activity::Push);
        match self.frames.last_mut() {
            Some(frame) if peer == 0 => frame.held = Some(load),
            _ if matches!(arrival, Arrival::Crossing) => {}
            _ => transfer(pad, true, load, graph, steps),
        }
    }

    /// Settles a push that had no peer, once `note` shows that it has gone on or has failed.
    #[inline]
    fn release_push(&mut self, note: &Note, graph: &mut Graph, steps: &mut Steps<impl Write>) {
        let Some(&Frame { key: Some((_, pad)), held: Some(load), .. }) = self.frames.last() else { return };
        let has_ended = matches!(note.mark, Mark::Pushed { .. }) && note.object == pad;
        if has_ended && note.mark == (Mark::Pushed { was_unlinked: true }) {
            transfer(pad, true, load, graph, steps);
        } else if graph.peer(pad) != 0 && (has_ended || matches!(note.mark, Mark::Push(_))) {
            self.frames.pop();
            self.push(pad, load, graph, steps);
            self.write_turn(steps);
        }
    }

    fn send_event(
        &mut self,
        pad: u64,
        kind: EventKind,
        ns: u64,
        graph: &mut Graph,
        steps: &mut Steps<impl Write>,
    ) {
        // Every element upstream passes the report on, and only its first sender measured it.
        let is_passed_on = self.frames.last().is_some_and(|frame| frame.is_quality_event);
        match (kind, graph.owner(pad)) {
            (EventKind::Quality, Some(element)) if ns > 0 && !is_passed_on => {
                steps.add(StepKind::Late { element, by_ns: ns });
            }
            (EventKind::EndOfStream, Some(element)) => steps.add(StepKind::Drained(element)),
            (EventKind::Latency, _) => graph.set_latency(pad, ns, steps.writer),
            _ => {}
        }
        let activity = if kind == EventKind::Flush { Activity::Flush } else { Activity::Event };
        self.enter_pad(Span::Event, pad, &graph.arrival(graph.peer(pad)), activity);
        if let Some(frame) = self.frames.last_mut() {
            frame.is_quality_event = kind == EventKind::Quality;
        }
    }

    /// A pause has ended, with the thread's CPU clock at `cpu_ns`. The ends of pushes and the like were not noted in
    /// it, so the thread goes on in the task or the job that it was in.
    pub fn resume(&mut self, cpu_ns: Option<u64>, steps: &mut Steps<impl Write>) {
        self.frames.retain(|frame| frame.key.is_none_or(|(span, _)| !span.is_of_traffic()));
        self.too_deep = 0;
        self.unconfirmed_since_ns = None;
        self.cpu_ns = cpu_ns.unwrap_or(self.cpu_ns);
        self.written = None;
        self.write_turn(steps);
    }

    /// The thread has ended, or its process has.
    pub fn end(&mut self, steps: &mut Steps<impl Write>) {
        if self.written.is_some() {
            // With no reading, its last turn would pass for a short one and be charged at its length.
            self.add_reading(Reading { cpu_ns: self.cpu_ns, slept: true, own_ns: 0 }, steps);
        }
        self.frames.clear();
        self.write_turn(steps);
        self.heard_ns = None;
    }
}
