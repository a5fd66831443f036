//! What a capture knows besides its calls: who made them, with what, and how it all ended.

use crate::model::api_name::ApiName;
use crate::model::counters::{CounterSet, CounterTotals};
use crate::model::measurement::{KernelSamples, Metric, Passes};
use crate::model::pipeline::{Element, ElementId, Link, LinkId};
use crate::model::summary::ThreadId;
use crate::model::track::{Track, TrackId};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "kebab-case")]
pub enum Fact {
    Recording(Recording),
    Process(Process),
    /// One that is known only for its threads' waits. It becomes a `Process` if it makes a call.
    OtherProcess(Process),
    Track(Track),
    Thread {
        pid: u32,
        tid: u32,
        name: String,
    },
    Context(Context),
    Layer(Layer),
    Exit(Exit),
    /// The program obtained a function whose calls could not be seen.
    Unrecorded {
        function: String,
    },
    Obstacle(Obstacle),
    /// Why a context's ranges have no GPU time.
    NoTimers {
        pid: u32,
        reason: String,
    },
    /// Calls were made that the capture lacks.
    Missing {
        message: String,
    },
    /// So many records of waits, wakes and CPU time found no room on their way to the recorder.
    LostWaits {
        count: u64,
    },
    Element(Element),
    Link(Link),
    Symbol(Symbol),
    Metric(Metric),
    Passes(Passes),
    Window(Window),
    Pause(Pause),
    /// The recording was ended at this time, and the program ran on.
    Detached {
        time_ns: u64,
    },
    CounterSet(CounterSet),
    CounterTotals(CounterTotals),
    /// Why some counters, or an API's work, could not be measured.
    NoCounters {
        reason: String,
    },
    KernelSamples(KernelSamples),
    /// From a later release.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    pub command: Vec<String>,
    /// The release of framelight that wrote the capture.
    pub writer: String,
    /// `CLOCK_MONOTONIC` at the capture's time 0.
    pub origin_monotonic_ns: u64,
    /// `CLOCK_REALTIME` at the capture's time 0.
    pub origin_unix_ns: u64,
    /// It keeps the data that running it again needs.
    #[serde(default)]
    pub replayable: bool,
    /// It has only some frames, and each part begins with a snapshot of what those need.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_parts: bool,
    /// It has some frames of another capture. Its pauses stand for the rest, and hold the calls that the frames need.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trimmed: bool,
    /// Its calls were checked for misuse, and the data of its uploads was hashed.
    #[serde(default)]
    pub checked: bool,
    /// It comes from a file with no times, and its own only put the calls in order.
    #[serde(default)]
    pub untimed: bool,
    /// Its threads' waits were followed.
    #[serde(default)]
    pub follows_waits: bool,
    /// How stacks were sampled. Format 1 does not tell, and has samples only of the whole run.
    #[serde(default)]
    pub sampling: Option<Sampling>,
    /// The time of one frame at the rate that `--target-fps` gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_frame_ns: Option<u64>,
    /// The function at whose calls frames end, if `--frames-at` gave one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frames_at: Option<String>,
    /// The process that wrote the capture, which `control` can steer for as long as it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recorder_pid: Option<u32>,
}

impl Recording {
    /// Whether each pause ends where a frame begins. Otherwise one may end anywhere in a frame.
    pub fn pauses_between_frames(&self) -> bool {
        self.in_parts || self.trimmed
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sampling {
    /// Nobody asked for samples.
    Off,
    /// At most while a frame was overdue, so the samples say nothing of the run as a whole.
    Overdue,
    /// All the time, for `--sample`.
    Always,
}

/// The part of a longer run that a flight recorder saved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ts_rs::TS)]
pub struct Window {
    pub from_ns: u64,
    pub till_ns: u64,
    /// Completes "saved for …".
    pub reason: String,
}

/// A time in which the program ran, and nothing was recorded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ts_rs::TS)]
pub struct Pause {
    pub from_ns: u64,
    /// Absent if the recording has not been started again.
    pub till_ns: Option<u64>,
}

impl Pause {
    pub fn span_ns(&self) -> std::ops::Range<u64> {
        self.from_ns..self.till_ns.unwrap_or(u64::MAX)
    }
}

/// A place in a program's code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Symbol {
    pub id: u32,
    pub function: Option<String>,
    /// The name of the program's or the library's file.
    pub library: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Only for code with no name: where its function starts in the library, or else where it is itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
}

impl Symbol {
    /// The `library` of the probe's own code.
    pub const PROBE: &str = "framelight";
    /// The `library` of code that was made at run time.
    pub const GENERATED: &str = "[generated code]";

    /// What it is called in a stack: `update`, `libgame.so+0x1a40` or `[generated code]`.
    pub fn label(&self) -> std::borrow::Cow<'_, str> {
        match (&self.function, self.offset) {
            (Some(function), _) => function.into(),
            (None, Some(offset)) => format!("{}+{offset:#x}", self.library).into(),
            (None, None) => self.library.as_str().into(),
        }
    }
}

impl std::fmt::Display for Symbol {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.function, self.file.as_ref().and_then(|file| file.rsplit('/').next()).zip(self.line)) {
            (Some(function), Some((file, line))) => write!(f, "{function} ({file}:{line})"),
            (Some(function), None) => write!(f, "{function} ({})", self.library),
            (None, _) if self.offset.is_some() => f.write_str(&self.label()),
            (None, _) => write!(f, "unnamed code in {}", self.library),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// Empty if the process was gone before it could be read.
    pub command: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Context {
    pub pid: u32,
    pub handle: u64,
    /// `glx`, `egl` or, for a device, `vulkan`.
    pub api: ApiName,
    pub vendor: String,
    pub renderer: String,
    pub version: String,
    /// Known for GLX only.
    pub direct: Option<bool>,
}

/// Another Vulkan layer, between the probe and the driver.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Layer {
    pub pid: u32,
    pub name: String,
    /// The path of its library.
    pub library: String,
    /// Its manifest is among those that the loader enables without being asked.
    #[serde(rename = "implicit")]
    pub is_implicit: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    pub pid: u32,
    pub time_ns: u64,
    /// The kernel may not tell the status of a process that is not the recorder's child.
    pub status: Option<Status>,
    /// It is the process that `record` started.
    pub launched: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ts_rs::TS)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Code(i32),
    Signal(i32),
}

/// Something that keeps the probe out of a program.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Obstacle {
    pub kind: ObstacleKind,
    /// The program or, for a Flatpak or a Snap, its name.
    pub subject: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ObstacleKind {
    Flatpak,
    Snap,
    SteamContainer,
    ThirtyTwoBit,
    Setuid,
    Static,
    Musl,
    /// A launcher removed the probe from the environment.
    PreloadDropped,
    /// A launcher's child was still running when the recorder gave up.
    StillRunning,
    #[serde(other)]
    Unknown,
}

/// The facts of a capture. A later fact about the same thing replaces an earlier one.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub recording: Recording,
    pub processes: BTreeMap<u32, Process>,
    pub other_processes: BTreeMap<u32, Process>,
    pub threads: BTreeMap<ThreadId, String>,
    pub tracks: BTreeMap<TrackId, Track>,
    pub contexts: BTreeSet<Context>,
    pub layers: BTreeSet<Layer>,
    pub exits: BTreeMap<u32, Exit>,
    pub unrecorded: BTreeSet<String>,
    pub obstacles: BTreeSet<Obstacle>,
    pub no_timers: BTreeSet<(u32, String)>,
    pub missing: BTreeSet<String>,
    pub lost_waits: u64,
    pub elements: BTreeMap<ElementId, Element>,
    pub links: BTreeMap<LinkId, Link>,
    pub symbols: BTreeMap<u32, Symbol>,
    pub metrics: BTreeMap<String, Metric>,
    /// Only in a profile.
    pub passes: Option<Passes>,
    pub window: Option<Window>,
    /// By their starts.
    pub pauses: BTreeMap<u64, Pause>,
    pub detached_ns: Option<u64>,
    pub counter_set: Option<CounterSet>,
    pub counter_totals: Option<CounterTotals>,
    pub no_counters: BTreeSet<String>,
    pub kernel_samples: BTreeSet<KernelSamples>,
}

impl Facts {
    /// Returns whether the fact is news.
    pub(crate) fn add(&mut self, fact: &Fact) -> bool {
        match fact.clone() {
            Fact::Recording(new) => std::mem::replace(&mut self.recording, new) != self.recording,
            Fact::Process(new) => self.processes.insert(new.pid, new.clone()) != Some(new),
            Fact::OtherProcess(new) => self.other_processes.insert(new.pid, new.clone()) != Some(new),
            Fact::Track(new) => self.tracks.insert(new.id, new.clone()) != Some(new),
            Fact::Thread { pid, tid, name } => {
                self.threads.insert(ThreadId { pid, tid }, name.clone()) != Some(name)
            }
            Fact::Context(new) => self.contexts.insert(new),
            Fact::Layer(new) => self.layers.insert(new),
            Fact::Exit(new) => self.exits.insert(new.pid, new) != Some(new),
            Fact::Unrecorded { function } => self.unrecorded.insert(function),
            Fact::Obstacle(new) => self.obstacles.insert(new),
            Fact::NoTimers { pid, reason } => self.no_timers.insert((pid, reason)),
            Fact::Missing { message } => self.missing.insert(message),
            Fact::LostWaits { count } => std::mem::replace(&mut self.lost_waits, count) != count,
            Fact::Element(new) => self.elements.insert(new.id, new.clone()) != Some(new),
            Fact::Link(new) => self.links.insert(new.id, new.clone()) != Some(new),
            Fact::Symbol(new) => self.symbols.insert(new.id, new.clone()) != Some(new),
            Fact::Metric(new) => self.metrics.insert(new.name.clone(), new.clone()) != Some(new),
            Fact::Passes(new) => self.passes.replace(new.clone()) != Some(new),
            Fact::NoCounters { reason } => self.no_counters.insert(reason),
            Fact::KernelSamples(new) => self.kernel_samples.insert(new),
            Fact::CounterSet(new) => self.counter_set.replace(new.clone()) != Some(new),
            Fact::CounterTotals(new) => self.counter_totals.replace(new.clone()) != Some(new),
            Fact::Window(new) => self.window.replace(new.clone()) != Some(new),
            Fact::Pause(new) => self.pauses.insert(new.from_ns, new) != Some(new),
            Fact::Detached { time_ns } => self.detached_ns.replace(time_ns) != Some(time_ns),
            Fact::Unknown => false,
        }
    }

    pub(crate) fn forget_process(&mut self, pid: u32) {
        self.processes.remove(&pid);
        self.other_processes.remove(&pid);
        self.exits.remove(&pid);
        self.no_timers.retain(|&(known, _)| known != pid);
        self.contexts.retain(|context| context.pid != pid);
        self.layers.retain(|layer| layer.pid != pid);
    }

    /// What a checkpoint repeats.
    pub(crate) fn lasting(&self) -> Vec<Fact> {
        let mut facts = vec![Fact::Recording(self.recording.clone())];
        facts.extend(self.processes.values().cloned().map(Fact::Process));
        facts.extend(self.other_processes.values().cloned().map(Fact::OtherProcess));
        facts.extend(self.tracks.values().cloned().map(Fact::Track));
        facts.extend(self.threads.iter().map(|(id, name)| Fact::Thread {
            pid: id.pid,
            tid: id.tid,
            name: name.clone(),
        }));
        facts.extend(self.contexts.iter().cloned().map(Fact::Context));
        facts.extend(self.layers.iter().cloned().map(Fact::Layer));
        facts.extend(self.unrecorded.iter().map(|function| Fact::Unrecorded { function: function.clone() }));
        facts.extend(self.no_timers.iter().cloned().map(|(pid, reason)| Fact::NoTimers { pid, reason }));
        facts.extend(self.elements.values().cloned().map(Fact::Element));
        facts.extend(self.links.values().cloned().map(Fact::Link));
        facts.extend(self.no_counters.iter().cloned().map(|reason| Fact::NoCounters { reason }));
        facts.extend(self.counter_set.clone().map(Fact::CounterSet));
        facts.extend(self.pauses.values().copied().map(Fact::Pause));
        facts.extend(self.symbols.values().cloned().map(Fact::Symbol));
        facts
    }

    /// The names of the other Vulkan layers in the processes that are wanted.
    pub fn layer_names(&self, is_wanted: impl Fn(u32) -> bool) -> BTreeSet<String> {
        self.layers.iter().filter(|layer| is_wanted(layer.pid)).map(|layer| layer.name.clone()).collect()
    }

    /// For how much of this time the recording was paused.
    pub fn paused_ns(&self, span_ns: &std::ops::Range<u64>) -> u64 {
        let overlap_ns = |pause: &Pause| {
            pause.span_ns().end.min(span_ns.end).saturating_sub(pause.from_ns.max(span_ns.start))
        };
        self.pauses.values().map(overlap_ns).fold(0, u64::saturating_add)
    }

    /// An element, and then each bin round it.
    pub fn lineage(&self, element: ElementId) -> impl Iterator<Item = &Element> {
        /// Also what ends a loop in a file that was made by hand.
        const DEEPEST: usize = 64;
        std::iter::successors(self.elements.get(&element), |child| self.elements.get(&child.parent?))
            .take(DEEPEST)
    }

    /// A short name for a process: its program's or, failing that, its main thread's.
    pub fn process_name(&self, pid: u32) -> Option<&str> {
        let process = self.processes.get(&pid).or(self.other_processes.get(&pid));
        let program = process.and_then(|process| process.command.first());
        // Chromium rewrites its command line as one word.
        let program = program.and_then(|word| word.split(" --").next());
        let thread = || Some(self.threads.get(&ThreadId { pid, tid: pid })?.as_str());
        program.and_then(|path| path.rsplit(['/', '\\']).next()).or_else(thread)
    }
}
