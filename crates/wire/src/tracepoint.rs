//! Marks in a stream of GPU commands, and the timestamps that are joined to them later.
//!
//! A stamp costs the GPU time, and one that follows a flush says when the next flush came. So
//! stamps are written only beside work: a range starts at the first stamp before work after its
//! beginning, and ends at the last stamp before its end. Results come in the order of the stamps.

use crate::record::{Record, records};
use strum::{EnumDiscriminants, EnumString, FromRepr, IntoStaticStr, VariantArray};
use zerocopy::{Immutable, IntoBytes, TryFromBytes};

/// How finely GPU time is measured. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Detail {
    Off,
    Frames,
    Ranges,
    Draws,
}

impl Detail {
    pub fn names() -> impl Iterator<Item = &'static str> {
        Self::VARIANTS.iter().map(|detail| detail.name())
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// What a range is. Each kind nests within itself; different kinds may overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, IntoBytes, TryFromBytes, Immutable)]
#[repr(u8)]
pub enum Scope {
    #[default]
    Frame,
    /// The work between two flushes. The GPU may idle between batches.
    Batch,
    Label,
    Pass,
    Draw,
    Submit,
    Dispatch,
}

/// The values of a stamp's mark.
pub mod stamp {
    pub const NO_ROOM: u64 = 0;
    pub const WRITTEN: u64 = 1;
    pub const NOT_ALLOWED: u64 = 2;
}

/// The values of [`Mark::NoResult`].
pub mod no_result {
    /// The probe had no memory to copy it to.
    pub const NO_ROOM: u64 = 0;
    /// The GPU did not write it, or may have written over it.
    pub const NOT_DELIVERED: u64 = 1;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumDiscriminants, FromRepr)]
pub enum Mark {
    /// The value is the stream's count of draws.
    Begin(Scope),
    End(Scope),
    /// The value is one of [`stamp`].
    StampBeforeWork,
    StampAfterWork,
    /// The value is the oldest stamp's time on the GPU's clock.
    Result,
    /// The oldest stamp could not be fetched. The value is one of [`no_result`].
    NoResult,
    /// The value is the GPU's clock at the record's time.
    Calibration,
    /// The GPU's clock has jumped, which spoils the stamps that are outstanding.
    Disjoint,
    /// No more results will come. Any text says why.
    NoTimers,
    /// The stream has ended.
    Close,
    /// The text describes counters, of which the value says how many each segment of work will have.
    Counters,
    /// The text says why some counters cannot be had.
    NoCounters,
    BeginSegment,
    EndSegment,
    /// There is work outside any segment, and the value says why.
    NoSegment,
    Dispatch,
    /// The text is the values of the oldest segment.
    Counts,
}

records! {
    /// A [`Point`] on the wire. A label's text or a reason follows.
    pub struct PointRecord {
        mark: u8,
        /// Only for a beginning or an end.
        scope: Scope,
        stream: u32,
        value: u64,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    pub mark: Mark,
    /// Numbers the process's streams of commands.
    pub stream: u32,
    pub value: u64,
}

impl Point {
    #[inline]
    pub fn to_record(self) -> PointRecord {
        let scope = match self.mark {
            Mark::Begin(scope) | Mark::End(scope) => scope,
            _ => Scope::default(),
        };
        PointRecord {
            mark: MarkDiscriminants::from(self.mark) as u8,
            scope,
            stream: self.stream,
            value: self.value,
        }
    }

    /// Also returns the text that follows it.
    pub fn parse(body: &[u8]) -> Option<(Self, &[u8])> {
        let (PointRecord { mark, scope, stream, value }, text) = PointRecord::parse(body)?;
        let mark = match Mark::from_repr(mark.into())? {
            Mark::Begin(_) => Mark::Begin(scope),
            Mark::End(_) => Mark::End(scope),
            other => other,
        };
        Some((Self { mark, stream, value }, text))
    }
}

/// Turns a GPU's ticks, which wrap, into nanoseconds that do not.
pub struct GpuClock {
    valid_bits: u32,
    period_ns: f64,
    /// One moment in both.
    anchor: Option<(u64, u64)>,
}

impl GpuClock {
    pub fn new(valid_bits: u32, period_ns: f64) -> Self {
        Self { valid_bits, period_ns, anchor: None }
    }

    /// For ticks within half a wrap of the last calibration.
    pub fn to_ns(&self, ticks: u64) -> u64 {
        let (anchor_ticks, anchor_ns) = self.anchor.unwrap_or((ticks, 0));
        let unused = 64 - self.valid_bits.clamp(1, 64);
        let since = (ticks.wrapping_sub(anchor_ticks) << unused) as i64 >> unused;
        anchor_ns.wrapping_add_signed((since as f64 * self.period_ns) as i64)
    }

    /// Returns the reading in nanoseconds.
    pub fn calibrate(&mut self, ticks: u64) -> u64 {
        let ns = self.to_ns(ticks);
        self.anchor = Some((ticks, ns));
        ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_clock_runs_on_through_its_wrap() {
        let mut clock = GpuClock::new(36, 52.5);
        assert_eq!(clock.calibrate((1 << 36) - 10), 0);
        assert_eq!(clock.calibrate(30), 2100);
        assert_eq!((clock.to_ns(50), clock.to_ns((1 << 36) - 2)), (3150, 420));
    }

    #[test]
    fn every_mark_survives_the_wire() {
        let scoped = [Mark::Begin(Scope::Label), Mark::End(Scope::Dispatch)];
        for mark in (0..).map_while(Mark::from_repr).chain(scoped) {
            let point = Point { mark, stream: 7, value: u64::MAX - 1 };
            assert_eq!(
                Point::parse(&[point.to_record().as_bytes(), b"text"].concat()),
                Some((point, &b"text"[..]))
            );
        }
    }
}
