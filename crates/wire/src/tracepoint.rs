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
    /// The value is the GPU's clock at the record's time.
    Calibration,
    /// The GPU's clock has jumped, which spoils the stamps that are outstanding.
    Disjoint,
    /// No more results will come. Any text says why.
    NoTimers,
    /// The stream has ended.
    Close,
}

const SCOPES: [Scope; 7] =
    [Scope::Frame, Scope::Batch, Scope::Label, Scope::Pass, Scope::Draw, Scope::Submit, Scope::Dispatch];
const PLAIN_MARKS: [Mark; 7] = [
    Mark::StampBeforeWork,
    Mark::StampAfterWork,
    Mark::Result,
    Mark::Calibration,
    Mark::Disjoint,
    Mark::NoTimers,
    Mark::Close,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mark_survives_the_wire() {
        for mark in SCOPES.map(Mark::Begin).into_iter().chain(SCOPES.map(Mark::End)).chain(PLAIN_MARKS) {
            let point = Point { mark, stream: 7, value: u64::MAX - 1 };
            assert_eq!(Point::parse(&[&point.to_bytes()[..], b"text"].concat()), Some((point, &b"text"[..])));
        }
    }
}
