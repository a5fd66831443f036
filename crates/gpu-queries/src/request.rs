//! What one pass of a profile is to measure. It reaches the probe in the environment.

use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::CStr;

/// In place of a name, every counter that a source has.
pub const EVERYTHING: &str = "all";

/// What makes a range, besides frames.
#[derive(Clone, Copy, Debug, PartialEq, strum::FromRepr)]
pub enum Grouping {
    Markers,
    Draws,
    Programs,
    Targets,
}

impl Grouping {
    pub fn keeps_labels(self) -> bool {
        matches!(self, Self::Markers | Self::Draws)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub names: Vec<String>,
    pub grouping: Grouping,
    /// Work is cut only at frames, and at labels that lie inside fewer than this many others.
    pub level: Option<u32>,
    pub most_counters: usize,
    /// It is the pass whose timeline is kept.
    pub is_first: bool,
    /// Only CUDA kernels with this in their names, and only so many launches of them.
    pub kernel: String,
    pub most_launches: u64,
}

impl Request {
    pub const VARIABLE: &CStr = c"FRAMELIGHT_PASS";

    /// `depth` is how many labels enclose the range, if it is a label.
    pub fn cuts_at(&self, depth: Option<u32>) -> bool {
        self.level.is_none_or(|level| depth.is_some_and(|depth| depth < level))
    }

    pub fn to_text(&self) -> String {
        let Self { names, grouping, level, most_counters, is_first, kernel, most_launches } = self;
        let level = level.map_or(0, |level| level + 1);
        alloc::format!(
            "{} {level} {most_counters} {} {most_launches}\n{kernel}\n{}",
            *grouping as u8,
            u8::from(*is_first),
            names.join("\n")
        )
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut lines = text.split('\n');
        let numbers: Vec<u64> =
            lines.next()?.split(' ').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let [grouping, level, most_counters, is_first, most_launches] = numbers[..] else { return None };
        Some(Self {
            kernel: lines.next()?.into(),
            names: lines.filter(|name| !name.is_empty()).map(Into::into).collect(),
            grouping: Grouping::from_repr(grouping as usize)?,
            level: (level as u32).checked_sub(1),
            most_counters: most_counters as usize,
            is_first: is_first == 1,
            most_launches,
        })
    }
}
