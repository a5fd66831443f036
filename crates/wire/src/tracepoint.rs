//! Marks in a stream of GPU commands, and the timestamps that are joined to them later.
//!
//! A stamp costs the GPU time, and one that follows a flush says when the next flush came. So
//! stamps are written only beside work: a range starts at the first stamp before work after its
//! beginning, and ends at the last stamp before its end. Results come in the order of the stamps.

/// How finely GPU time is measured. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Off,
    Frames,
    Ranges,
    Draws,
}

impl Detail {
    pub const ALL: [Self; 4] = [Self::Off, Self::Frames, Self::Ranges, Self::Draws];

    pub fn name(self) -> &'static str {
        ["off", "frames", "ranges", "draws"][self as usize]
    }
}

/// What a range is. Each kind nests within itself; different kinds may overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// The value is the stream's count of draws.
    Begin(Scope),
    End(Scope),
    /// The value is one of [`stamp`].
    StampBeforeWork,
    StampAfterWork,
    /// The value is the oldest stamp's time on the GPU's clock.
    Result,
    /// The oldest stamp could not be fetched.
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

const SCOPES: [Scope; 7] =
    [Scope::Frame, Scope::Batch, Scope::Label, Scope::Pass, Scope::Draw, Scope::Submit, Scope::Dispatch];
const PLAIN_MARKS: [Mark; 15] = [
    Mark::NoResult,
    Mark::StampBeforeWork,
    Mark::StampAfterWork,
    Mark::Result,
    Mark::Calibration,
    Mark::Disjoint,
    Mark::NoTimers,
    Mark::Close,
    Mark::Counters,
    Mark::NoCounters,
    Mark::BeginSegment,
    Mark::EndSegment,
    Mark::NoSegment,
    Mark::Dispatch,
    Mark::Counts,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    pub mark: Mark,
    /// Numbers the process's streams of commands.
    pub stream: u32,
    pub value: u64,
}

impl Point {
    pub fn to_bytes(self) -> [u8; 14] {
        let mut bytes = [0; 14];
        (bytes[0], bytes[1]) = match self.mark {
            Mark::Begin(scope) => (0, scope as u8),
            Mark::End(scope) => (1, scope as u8),
            plain => (2, PLAIN_MARKS.iter().take_while(|&&other| other != plain).count() as u8),
        };
        bytes[2..6].copy_from_slice(&self.stream.to_le_bytes());
        bytes[6..].copy_from_slice(&self.value.to_le_bytes());
        bytes
    }

    /// Also returns the text that follows it.
    pub fn parse(body: &[u8]) -> Option<(Self, &[u8])> {
        let (&[family, member], rest) = body.split_first_chunk()?;
        let (stream, rest) = rest.split_first_chunk()?;
        let (value, text) = rest.split_first_chunk()?;
        let mark = match family {
            0 => Mark::Begin(*SCOPES.get(usize::from(member))?),
            1 => Mark::End(*SCOPES.get(usize::from(member))?),
            _ => *PLAIN_MARKS.get(usize::from(member))?,
        };
        Some((Self { mark, stream: u32::from_le_bytes(*stream), value: u64::from_le_bytes(*value) }, text))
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
        for mark in SCOPES.map(Mark::Begin).into_iter().chain(SCOPES.map(Mark::End)).chain(PLAIN_MARKS) {
            let point = Point { mark, stream: 7, value: u64::MAX - 1 };
            assert_eq!(Point::parse(&[&point.to_bytes()[..], b"text"].concat()), Some((point, &b"text"[..])));
        }
    }
}
