//! The causes that a frame's time is split into, and a table of time by cause.

use serde::ser::{Serialize, Serializer};
use std::ops::{AddAssign, Index, IndexMut};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ts_rs::TS)]
#[ts(rename_all = "kebab-case")]
pub enum Cause {
    AppCpu,
    AppBlocked,
    DriverCpu,
    ShaderCompile,
    Upload,
    Readback,
    Gpu,
    PresentWait,
    SoftwareFallback,
    Preempted,
    Profiler,
    Unknown,
}

impl Cause {
    pub const ALL: [Self; 12] = [
        Self::AppCpu,
        Self::AppBlocked,
        Self::DriverCpu,
        Self::ShaderCompile,
        Self::Upload,
        Self::Readback,
        Self::Gpu,
        Self::PresentWait,
        Self::SoftwareFallback,
        Self::Preempted,
        Self::Profiler,
        Self::Unknown,
    ];

    /// The name that SQL and JSON use.
    pub fn name(self) -> &'static str {
        match self {
            Self::AppCpu => "app-cpu",
            Self::AppBlocked => "app-blocked",
            Self::DriverCpu => "driver-cpu",
            Self::ShaderCompile => "shader-compile",
            Self::Upload => "upload",
            Self::Readback => "readback",
            Self::Gpu => "gpu",
            Self::PresentWait => "present-wait",
            Self::SoftwareFallback => "software-fallback",
            Self::Preempted => "preempted",
            Self::Profiler => "profiler",
            Self::Unknown => "unknown",
        }
    }

    /// The words that complete "the time went to …".
    pub fn phrase(self) -> &'static str {
        match self {
            Self::AppCpu => "the program's own code",
            Self::AppBlocked => "the program sleeping or waiting",
            Self::DriverCpu => "the driver's work on the CPU",
            Self::ShaderCompile => "compiling shaders",
            Self::Upload => "uploading data",
            Self::Readback => "reading data back",
            Self::Gpu => "waiting for rendering to finish",
            Self::PresentWait => "waiting for the swap or the display",
            Self::SoftwareFallback => "cairo falling back to software",
            Self::Preempted => "waiting for a free processor",
            Self::Profiler => "framelight's own work",
            Self::Unknown => "waits that framelight cannot explain",
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::AppCpu => "Spread that code over frames, or move it to a thread.",
            Self::AppBlocked => {
                "Move file reads, locks and sleeps off this thread, unless it only awaited input."
            }
            Self::DriverCpu => {
                "Make fewer calls: batch draws and keep state changes out of the frame. One long draw may \
                 be a shader variant being compiled."
            }
            Self::ShaderCompile => {
                "Make every pipeline while loading or, in OpenGL, link and draw once with every program. Or keep a cache."
            }
            Self::Upload => {
                "Upload while loading or in smaller parts, into buffers that the GPU is done with."
            }
            Self::Readback => "Read into a pixel buffer object and map it a frame or two later.",
            Self::Gpu => "Draw fewer or cheaper pixels in those frames, or wait on an older frame's fence.",
            Self::PresentWait => {
                "The swap waited for the GPU, the compositor or the display. If a smaller window cures \
                 it, rendering is too heavy."
            }
            Self::SoftwareFallback => {
                "Draw that in a way that the back end can do itself, or draw it once and keep the result."
            }
            Self::Preempted => {
                "Other threads or programs had the processors. Close them, or run fewer threads than \
                 there are cores."
            }
            Self::Profiler => {
                "That time is not the program's. Judge its speed from a plain recording, written to a \
                 fast disk with a core left free."
            }
            Self::Unknown => {
                "If the driver slept inside a call that should not wait, look at that call and at the \
                 display server."
            }
        }
    }
}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// Nanoseconds by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ts_rs::TS)]
#[ts(type = "Record<string, number>")]
pub struct Times([u64; Cause::ALL.len()]);

impl Times {
    pub fn of(cause: Cause, ns: u64) -> Self {
        let mut time = Self::default();
        time[cause] = ns;
        time
    }

    /// Each cause's time, multiplied by `part / whole`.
    pub fn scaled(self, part: u64, whole: u64) -> Self {
        if part == whole && whole > 0 {
            return self;
        }
        self.map(|_, ns| (u128::from(ns) * u128::from(part)).checked_div(whole.into()).unwrap_or(0) as u64)
    }

    pub fn total(&self) -> u64 {
        self.0.iter().fold(0, |total, &ns| total.saturating_add(ns))
    }

    /// The causes that have any time, the largest first.
    pub fn ranked(&self) -> Vec<(Cause, u64)> {
        let mut ranked: Vec<_> = Cause::ALL.into_iter().zip(self.0).filter(|&(_, ns)| ns > 0).collect();
        ranked.sort_by_key(|&(_, ns)| std::cmp::Reverse(ns));
        ranked
    }

    /// The cause with the most time, or `Unknown` if there is no time at all.
    pub fn largest_cause(&self) -> Cause {
        self.ranked().first().map_or(Cause::Unknown, |&(cause, _)| cause)
    }

    pub fn relabel(&mut self, from: Cause, to: Cause) {
        let ns = std::mem::take(&mut self[from]);
        self[to] = self[to].saturating_add(ns);
    }

    pub fn map(mut self, change: impl Fn(Cause, u64) -> u64) -> Self {
        for cause in Cause::ALL {
            self[cause] = change(cause, self[cause]);
        }
        self
    }
}

impl Index<Cause> for Times {
    type Output = u64;

    fn index(&self, cause: Cause) -> &u64 {
        &self.0[cause as usize]
    }
}

impl IndexMut<Cause> for Times {
    fn index_mut(&mut self, cause: Cause) -> &mut u64 {
        &mut self.0[cause as usize]
    }
}

impl AddAssign for Times {
    fn add_assign(&mut self, other: Self) {
        *self = self.map(|cause, ns| ns.saturating_add(other[cause]));
    }
}

/// An object keyed by cause, the largest first.
impl Serialize for Times {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.ranked())
    }
}
