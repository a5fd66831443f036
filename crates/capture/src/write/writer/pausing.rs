//! What a writer keeps while the recording is paused.
//!
//! A pause begins with a *paused block*, which a reader takes for a break in the run. Any calls that the writer is
//! given meanwhile go into such blocks too. They are those that create, name and destroy objects, and only a
//! reader who follows objects looks at them.
//!
//! An event that tells of a pause's time is dropped. But stacks and GPU times come late, so one that tells of the
//! time before the pause is held, and written in an ordinary block of its own.

use super::Writer;
use crate::model::event::EventKind;
use crate::model::facts::{Fact, Pause};
use crate::model::ids::CallId;
use crate::model::summary::ThreadId;
use crate::write::builder::ThreadWriter;
use std::io::Write;

#[derive(Default)]
pub(super) struct Pausing {
    /// When the pause in progress began, and the first call after that.
    current: Option<(u64, CallId)>,
    /// How many calls were written in the pauses that are over.
    earlier_calls: u64,
    held: Vec<(ThreadId, EventKind)>,
}

impl<W: Write> Writer<W> {
    #[inline(always)]
    pub fn is_paused(&self) -> bool {
        self.pausing.current.is_some()
    }

    pub fn pause(&mut self, now_ns: u64) {
        if self.is_paused() {
            return;
        }
        self.flush();
        self.pausing.current = Some((now_ns, self.next_call()));
        self.fact(Fact::Pause(Pause { from_ns: now_ns, till_ns: None }));
        self.builder.marks_pause = true;
        self.flush();
    }

    pub fn resume(&mut self, now_ns: u64) {
        let Some((from_ns, first_call)) = self.pausing.current else { return };
        self.write_held_events();
        self.fact(Fact::Pause(Pause { from_ns, till_ns: Some(now_ns) }));
        self.flush();
        self.pausing.earlier_calls += self.next_call() - first_call;
        self.pausing.current = None;
    }

    /// The number of calls so far, without those of the pauses.
    pub fn recorded_calls(&self) -> u64 {
        let end = self.pausing.current.map_or(self.next_call(), |(_, first_call)| first_call);
        end.0 - self.pausing.earlier_calls
    }

    /// For how long the recording has been paused in all.
    pub fn paused_ns(&self, now_ns: u64) -> u64 {
        self.facts.paused_ns(&(0..now_ns))
    }

    #[inline(never)]
    pub(super) fn event_among_pauses(&mut self, thread: &mut ThreadWriter, kind: EventKind) {
        let Some(own_ns) = kind.own_time_ns() else {
            // The objects of an earlier program image are gone, whether or not it is being recorded. Added calls
            // restore what the frames after the pause need.
            if !self.is_paused() || matches!(kind, EventKind::NewImage | EventKind::Added(_)) {
                self.push_event(thread, kind);
            }
            return;
        };
        let latest_pause = self.facts.pauses.range(..=*own_ns.end()).next_back();
        if latest_pause.is_some_and(|(_, pause)| *own_ns.start() < pause.span_ns().end) {
            return;
        }
        if self.is_paused() {
            self.pausing.held.push((thread.id(), kind));
        } else {
            self.push_event(thread, kind);
        }
    }

    pub(super) fn write_held_events(&mut self) {
        if self.pausing.held.is_empty() {
            return;
        }
        self.flush();
        let current = self.pausing.current.take();
        let mut threads = std::collections::HashMap::new();
        for (id, kind) in std::mem::take(&mut self.pausing.held) {
            self.push_event(threads.entry(id).or_insert_with(|| ThreadWriter::new(id)), kind);
        }
        self.flush();
        self.pausing.current = current;
    }
}
