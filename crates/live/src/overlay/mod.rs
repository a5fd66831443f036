//! The recent figures of each process, for its overlay and for the terminal.

mod picture;

pub use picture::{Row, show};

use crate::chain::ShownStatistics;
use framelight_analysis::explain::{Clues, live_sentence};
use framelight_analysis::frames::{Frame, Limiter, Pace};
use framelight_analysis::statistics::Interval;
use framelight_analysis::units::{counted, duration, printable, rate};
use framelight_capture::Facts;
use framelight_formulas::{CounterNames, Readings};
use framelight_wire::control::Control;
use picture::GRAPH_COLUMNS;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

const LINE_INTERVAL_NS: u64 = 1_000_000_000;
const BARS_IN_LINE: usize = 20;
/// In characters.
const OVERLAY_COLUMNS: usize = 48;
/// A frame's stacks come some time after it, so it is explained again after each of so many blocks.
const EXPLANATIONS: u32 = 10;

pub struct DisplayOptions {
    pub has_overlay: bool,
    /// The overlay has the frame rate, its graph and the last slow frame, before any statistic.
    pub has_summary: bool,
    pub in_terminal: bool,
    /// What the overlay's figures are averaged over.
    pub seconds: f64,
}

/// The frames since some figures were last shown.
struct Window {
    from: Rc<Readings>,
    lengths: Vec<f32>,
    has_paused: bool,
}

struct Process {
    latest: Rc<Readings>,
    on_screen: Window,
    in_terminal: Window,
    /// Where averaging began, if it has been switched on.
    accumulated_from: Option<Rc<Readings>>,
    lengths: VecDeque<f32>,
    /// The recent values of each graphed statistic, by its name and label.
    graphs: BTreeMap<(String, String), VecDeque<f32>>,
    pace: Pace,
    last_slow: Option<SlowFrame>,
}

struct SlowFrame {
    frame: Frame,
    headline: String,
    sentence: String,
    explanations: u32,
}

pub struct Display {
    options: DisplayOptions,
    shown: ShownStatistics,
    graphed: ShownStatistics,
    processes: BTreeMap<u32, Process>,
    next_line_ns: u64,
}

fn push_recent(values: &mut VecDeque<f32>, value: f32) {
    values.drain(..(values.len() + 1).saturating_sub(GRAPH_COLUMNS));
    values.push_back(value);
}

/// Such as "limiter: display at 144 fps, 3.1 ms spare".
fn limit_text(pace: Pace) -> String {
    let mut text = format!("limiter: {}", pace.limiter.name());
    if let Some(beat_ns) = pace.beat_ns {
        text += &format!(" at {}", rate(1e9 / beat_ns as f64));
    }
    if let Some(spare_ns) = pace.spare_ns {
        text += &format!(", {} spare", duration(spare_ns));
    }
    text
}

impl Window {
    fn at(from: &Rc<Readings>) -> Self {
        Self { from: from.clone(), lengths: Vec::new(), has_paused: false }
    }

    fn rates(&self) -> String {
        let mean = self.lengths.iter().copied().map(f64::from).sum::<f64>() / self.lengths.len() as f64;
        let worst = self.lengths.iter().copied().fold(0.0, f32::max);
        // Frames with pauses between them have no rate.
        let frames =
            if self.has_paused { counted(self.lengths.len() as u64, "frame") } else { rate(1.0 / mean) };
        format!("{frames}  {}  worst {}", duration((mean * 1e9) as u64), duration((worst * 1e9) as u64))
    }

    /// Each bar is the longest of its frames.
    fn bars(&self) -> String {
        let bars: Vec<_> = self
            .lengths
            .chunks(self.lengths.len().div_ceil(BARS_IN_LINE))
            .map(|run| run.iter().copied().fold(0.0, f32::max))
            .collect();
        let top = bars.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
        bars.iter().filter_map(|bar| "▁▂▃▄▅▆▇█".chars().nth((bar / top * 7.0).round() as usize)).collect()
    }
}

impl Display {
    pub fn new(options: DisplayOptions, shown: ShownStatistics, graphed: ShownStatistics) -> Self {
        Self { options, shown, graphed, processes: BTreeMap::new(), next_line_ns: LINE_INTERVAL_NS }
    }

    /// `after_pause_ns` is the frame's active time, if it follows a pause.
    pub fn add(&mut self, Interval { pid, from, to, .. }: Interval, after_pause_ns: Option<u64>) {
        let process = self.processes.entry(pid).or_insert_with(|| Process {
            latest: from.clone(),
            on_screen: Window::at(&from),
            in_terminal: Window::at(&from),
            accumulated_from: None,
            lengths: VecDeque::new(),
            graphs: BTreeMap::new(),
            pace: Pace::default(),
            last_slow: None,
        });
        let length = after_pause_ns.map_or(to.seconds - from.seconds, |ns| ns as f64 / 1e9) as f32;
        if after_pause_ns.is_some() {
            process.on_screen.has_paused = true;
            process.in_terminal.has_paused = true;
            // The pace comes with a verdict, which an idle program may be slow to reach.
            if process.pace.limiter == Limiter::Unknown {
                process.pace.limiter = Limiter::Idle;
            }
        }
        push_recent(&mut process.lengths, length);
        if self.options.has_overlay {
            process.on_screen.lengths.push(length);
        }
        if self.options.in_terminal {
            process.in_terminal.lengths.push(length);
        }
        process.latest = to;
    }

    pub fn add_frame(&mut self, frame: Frame) {
        let Some(process) = self.processes.get_mut(&frame.pid) else { return };
        process.pace = frame.pace;
        if frame.is_hitch() {
            let length = duration(frame.active_ns().unwrap_or(0));
            let headline = format!("slow: {}, {length} (frame {})", frame.cause().name(), frame.number);
            process.last_slow = Some(SlowFrame { frame, headline, sentence: String::new(), explanations: 0 });
        }
    }

    pub fn explain(&mut self, facts: &Facts, clues: &Clues) {
        for slow in self.processes.values_mut().filter_map(|process| process.last_slow.as_mut()) {
            if slow.explanations < EXPLANATIONS {
                slow.sentence = printable(&live_sentence(&slow.frame, facts, clues)).into();
                slow.explanations += 1;
            }
        }
    }

    pub fn accumulate(&mut self, is_on: bool) {
        for process in self.processes.values_mut() {
            process.accumulated_from = is_on.then(|| process.latest.clone());
        }
    }

    pub fn update(&mut self, now_ns: u64, controls: &[(u32, &Control)], names: &CounterNames) {
        for (pid, control) in controls {
            let is_due = |process: &&mut Process| {
                !process.on_screen.lengths.is_empty()
                    && process.latest.seconds - process.on_screen.from.seconds >= self.options.seconds * 0.9
            };
            let Some(process) = self.processes.get_mut(pid).filter(is_due) else { continue };
            let window = std::mem::replace(&mut process.on_screen, Window::at(&process.latest));
            let mut rows = Vec::new();
            if self.options.has_summary {
                rows.push(Row::Text(window.rates()));
                rows.push(Row::Text(limit_text(process.pace)));
                rows.push(Row::Graph(process.lengths.clone(), None));
                match &process.last_slow {
                    Some(slow) => {
                        rows.push(Row::Alert(slow.headline.clone()));
                        let lines = textwrap::wrap(&slow.sentence, OVERLAY_COLUMNS);
                        rows.extend(lines.into_iter().map(|line| Row::Text(line.into())));
                    }
                    None => rows.push(Row::Dim("no slow frame yet".into())),
                }
            }
            let from = process.accumulated_from.as_ref().unwrap_or(&window.from);
            rows.extend(
                self.shown
                    .values(names, from, &process.latest)
                    .map(|(instance, value)| Row::Text(instance.text(value))),
            );
            for (instance, value) in self.graphed.values(names, &window.from, &process.latest) {
                let values = process
                    .graphs
                    .entry((instance.statistic.name.clone(), instance.label.clone()))
                    .or_default();
                push_recent(values, value as f32);
                rows.extend([
                    Row::Text(instance.text(value)),
                    Row::Graph(values.clone(), instance.statistic.max.map(|max| max as f32)),
                ]);
            }
            show(control, &rows);
        }
        if now_ns >= self.next_line_ns {
            self.next_line_ns = (now_ns / LINE_INTERVAL_NS + 1) * LINE_INTERVAL_NS;
            self.print(names);
        }
    }

    /// Prints a line for each process that has had a frame since the last.
    pub fn print(&mut self, names: &CounterNames) {
        let has_several = self.processes.len() > 1;
        for (pid, process) in
            self.processes.iter_mut().filter(|(_, process)| !process.in_terminal.lengths.is_empty())
        {
            let window = std::mem::replace(&mut process.in_terminal, Window::at(&process.latest));
            let mut parts = Vec::new();
            if has_several {
                parts.push(format!("pid {pid}"));
            }
            parts.push(format!("{}  {}", window.rates(), window.bars()));
            parts.push(limit_text(process.pace));
            for (instance, value) in self.shown.values(names, &window.from, &process.latest) {
                parts.push(instance.text(value));
            }
            if let Some(slow) = &process.last_slow {
                parts.push(slow.headline.clone());
                parts.push(slow.sentence.clone());
            }
            log::info!("{}", parts.join(" · "));
        }
    }
}
