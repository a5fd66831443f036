//! Names a figure of a run: what it is about, and what was measured of that.

use crate::cause::Cause;
use serde::Serialize;

/// A section of a comparison.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ts_rs::TS)]
#[serde(rename_all = "kebab-case")]
pub enum Group {
    Frames,
    /// The program as a whole.
    Run,
    SlowFrames,
    Causes,
    Ranges,
    Functions,
    Samples,
    Elements,
    Counters,
}

/// The subjects of [`Group::Frames`] are shown in this order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Median,
    P10,
    /// The fastest frames are those that other programs left alone.
    P2,
    P99,
    Mean,
    SlowFrames,
    Pipeline,
    WholeRun,
    Failures,
    SlowFramesFrom(Cause),
    Cause(Cause),
    Range(String),
    Function(String),
    Sampled(String),
    Element(String),
    /// A counter of the whole GPU, or a range that has counters.
    Counted(String),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    CpuTime,
    GpuTime,
    Buffers,
    Dropped,
    Late,
    /// The drops, at any element, that one element is blamed for.
    CausedDrops,
    /// The median from a source to a sink, or one element's share of that.
    Latency,
    Calls,
    Draws,
    /// A frame's time, less its waits for a processor and for framelight.
    OwnTime,
    Time,
    TimeInFastestTenth,
    PerThousandFrames,
    ShareOfRuns,
    Counter {
        name: String,
        unit: String,
    },
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub subject: Subject,
    pub measure: Measure,
}

impl Key {
    pub const fn new(subject: Subject, measure: Measure) -> Self {
        Self { subject, measure }
    }

    pub fn group(&self) -> Group {
        match self.subject {
            Subject::Median | Subject::P10 | Subject::P2 | Subject::P99 => Group::Frames,
            Subject::Mean | Subject::SlowFrames => Group::Frames,
            Subject::Pipeline | Subject::WholeRun => Group::Run,
            Subject::Failures => Group::Run,
            Subject::SlowFramesFrom(_) => Group::SlowFrames,
            Subject::Cause(_) => Group::Causes,
            Subject::Range(_) => Group::Ranges,
            Subject::Function(_) => Group::Functions,
            Subject::Sampled(_) => Group::Samples,
            Subject::Element(_) => Group::Elements,
            Subject::Counted(_) => Group::Counters,
        }
    }

    pub fn name(&self) -> &str {
        match &self.subject {
            Subject::Median => "median",
            Subject::P10 => "p10",
            Subject::P2 => "p2",
            Subject::P99 => "p99",
            Subject::Mean => "mean",
            Subject::SlowFrames => "slow frames",
            Subject::Pipeline => "pipeline",
            Subject::WholeRun => "whole run",
            Subject::Failures => "failures",
            Subject::SlowFramesFrom(cause) | Subject::Cause(cause) => cause.name(),
            Subject::Range(name)
            | Subject::Function(name)
            | Subject::Sampled(name)
            | Subject::Element(name)
            | Subject::Counted(name) => name,
        }
    }
}

impl Measure {
    pub fn name(&self) -> &str {
        match self {
            Self::CpuTime => "CPU time",
            Self::GpuTime => "GPU time",
            Self::Buffers => "buffers",
            Self::Dropped => "dropped",
            Self::Late => "late",
            Self::CausedDrops => "drops caused",
            Self::Latency => "latency",
            Self::Calls => "calls",
            Self::Draws => "draws",
            Self::OwnTime => "own time",
            Self::Time => "time",
            Self::TimeInFastestTenth => "time in the fastest tenth",
            Self::PerThousandFrames => "per 1,000 frames",
            Self::ShareOfRuns => "share of runs",
            Self::Counter { name, .. } => name,
        }
    }

    /// It is empty for a count.
    pub fn unit(&self) -> &str {
        match self {
            Self::CpuTime | Self::GpuTime | Self::OwnTime | Self::Time | Self::TimeInFastestTenth => "ns",
            Self::Buffers | Self::Calls | Self::Draws | Self::PerThousandFrames => "",
            Self::ShareOfRuns => "%",
            Self::Dropped | Self::Late | Self::CausedDrops => "",
            Self::Latency => "ns",
            Self::Counter { unit, .. } => unit,
        }
    }

    pub(super) fn is_time(&self) -> bool {
        self.unit() == "ns"
    }

    /// A busy machine can raise such a figure, but cannot lower it.
    pub(super) fn rises_with_load(&self) -> bool {
        self.is_time()
            || matches!(self, Self::PerThousandFrames | Self::Dropped | Self::Late | Self::CausedDrops)
    }
}

/// A key as JSON has it.
#[derive(Serialize, ts_rs::TS)]
pub struct KeyNames {
    group: Group,
    name: String,
    measure: String,
    unit: String,
}

impl KeyNames {
    pub fn of(key: &Key) -> Self {
        Self {
            group: key.group(),
            name: key.name().into(),
            measure: key.measure.name().into(),
            unit: key.measure.unit().into(),
        }
    }
}
