//! A media pipeline: its elements and links, and the steps that its threads take.
//!
//! Each turn says all that is true of its thread from then on, so reading may begin at any block.

use crate::encoding::bytes::{Input, put_varints, unzigzag, zigzag};
use crate::model::summary::MAX_NUMBER;
use framelight_wire::pipeline::{ADDRESS_KEY, Packet};
use serde::{Deserialize, Serialize};

/// Numbers a capture's elements. Unlike an address, it is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ElementId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LinkId(pub u32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Element {
    pub id: ElementId,
    pub pid: u32,
    pub name: String,
    pub factory: Option<String>,
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    /// The bin that it was last in.
    pub parent: Option<ElementId>,
    pub is_bin: bool,
    /// Format 1 and other tools' files do not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// It is a source that keeps to real time, or a bin with one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_live: bool,
    /// For a sink: the latency that its pipeline last told it to allow for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency_ns: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Source,
    Sink,
    #[serde(other)]
    Filter,
}

/// Two real pads, with any bins' pads between them left out. New caps, or a new segment, make a new link.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub id: LinkId,
    pub from: Option<ElementId>,
    pub from_pad: Option<String>,
    /// Absent if the pad was not linked, or led to no element.
    pub to: Option<ElementId>,
    pub to_pad: Option<String>,
    pub caps: Option<String>,
    /// Added to a buffer's timestamp, this gives its running time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_shift_ns: Option<i64>,
}

/// Why a thread is inside an element.
///
/// The numbers are part of the file format: never change or reuse one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::FromRepr)]
#[repr(u8)]
#[serde(rename_all = "kebab-case")]
pub enum Activity {
    /// It runs the element's own loop.
    Task = 0,
    /// It works for the element beside the thread that asked.
    Worker = 1,
    Push = 2,
    Pull = 3,
    Event = 4,
    Flush = 5,
    Query = 6,
    StateChange = 7,
}

impl Activity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Task => "task",
            Self::Worker => "worker",
            Self::Push => "push",
            Self::Pull => "pull",
            Self::Event => "event",
            Self::Flush => "flush",
            Self::Query => "query",
            Self::StateChange => "state-change",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    pub element: ElementId,
    pub activity: Activity,
    /// How many turns enclose it. One that is deeper than the last enters, and a shallower one returns.
    pub depth: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub link: LinkId,
    pub buffers: u64,
    pub bytes: u64,
    /// Tells the first buffer from its neighbours: its timestamp or, failing that, its address.
    pub key: u64,
    /// The first buffer's number, if the link carries RTP.
    pub packet: Option<Packet>,
}

impl Transfer {
    /// Another buffer can have such a key only once this one is freed.
    pub fn is_keyed_by_address(&self) -> bool {
        self.key >> 32 == ADDRESS_KEY >> 32
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    /// What the thread works for from now on, if anything.
    Turn(Option<Turn>),
    Transfer(Transfer),
    /// The thread's CPU time since its last such step, and whether it slept meanwhile. Every turn
    /// between the two but the last was too short to have slept in. The next `own_ns` went to this reading.
    Cpu {
        ns: u64,
        slept: bool,
        own_ns: u64,
    },
    /// The whole process's CPU time since its last such step.
    ProcessCpu {
        ns: u64,
    },
    /// The element dropped a buffer for being late.
    Dropped(ElementId),
    /// A buffer reached the element this much after it was due.
    Late {
        element: ElementId,
        by_ns: u64,
    },
    /// The element has passed on the end of its stream.
    Drained(ElementId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub time_ns: u64,
    pub kind: StepKind,
}

/// What the steps of a block are coded against.
#[derive(Default)]
pub(crate) struct Previous {
    time_ns: u64,
    key: u64,
}

/// The number that begins each kind of step. These are part of the file format: never change or reuse one.
mod tag {
    pub const NO_TURN: u64 = 0;
    pub const TURN: u64 = 1;
    pub const TRANSFER: u64 = 2;
    pub const CPU: u64 = 3;
    pub const PROCESS_CPU: u64 = 4;
    pub const DROPPED: u64 = 5;
    pub const LATE: u64 = 6;
    pub const PACKETS: u64 = 7;
    pub const DRAINED: u64 = 8;
}

impl Step {
    pub(crate) fn put(&self, out: &mut Vec<u8>, previous: &mut Previous) {
        let since =
            |value: u64, last: &mut u64| zigzag(value.wrapping_sub(std::mem::replace(last, value)) as i64);
        match self.kind {
            StepKind::Turn(None) => put_varints(out, [tag::NO_TURN]),
            StepKind::Turn(Some(turn)) => {
                put_varints(out, [tag::TURN, turn.element.0.into(), turn.activity as u64, turn.depth.into()])
            }
            StepKind::Transfer(Transfer { link, buffers, bytes, key, packet }) => {
                let tag = if packet.is_some() { tag::PACKETS } else { tag::TRANSFER };
                put_varints(out, [tag, link.0.into(), buffers, bytes, since(key, &mut previous.key)]);
                if let Some(packet) = packet {
                    put_varints(out, [packet.0.get().into()]);
                }
            }
            StepKind::Cpu { ns, slept, own_ns } => put_varints(out, [tag::CPU, slept.into(), ns, own_ns]),
            StepKind::ProcessCpu { ns } => put_varints(out, [tag::PROCESS_CPU, ns]),
            StepKind::Dropped(element) => put_varints(out, [tag::DROPPED, element.0.into()]),
            StepKind::Late { element, by_ns } => put_varints(out, [tag::LATE, element.0.into(), by_ns]),
            StepKind::Drained(element) => put_varints(out, [tag::DRAINED, element.0.into()]),
        }
        put_varints(out, [since(self.time_ns, &mut previous.time_ns)]);
    }

    pub(crate) fn take(input: &mut Input, previous: &mut Previous) -> Option<Self> {
        // Far above any real amount, and low enough that a capture's sums cannot overflow.
        let amount = |input: &mut Input| input.varint::<u64>().map(|amount| amount.min(1 << 44));
        let since = |input: &mut Input, last: &mut u64| {
            *last = last.wrapping_add_signed(unzigzag(input.varint()?));
            Some(*last)
        };
        let kind = match input.varint::<u64>()? {
            tag::NO_TURN => StepKind::Turn(None),
            tag::TURN => StepKind::Turn(Some(Turn {
                element: ElementId(input.varint()?),
                activity: Activity::from_repr(input.varint()?)?,
                depth: input.varint()?,
            })),
            tag @ (tag::TRANSFER | tag::PACKETS) => StepKind::Transfer(Transfer {
                link: LinkId(input.varint()?),
                buffers: amount(input)?,
                bytes: amount(input)?,
                key: since(input, &mut previous.key)?,
                packet: match tag {
                    tag::PACKETS => Some(Packet(input.varint::<u32>()?.try_into().ok()?)),
                    _ => None,
                },
            }),
            tag::CPU => StepKind::Cpu {
                slept: input.varint::<u8>()? != 0,
                ns: amount(input)?,
                own_ns: amount(input)?,
            },
            tag::PROCESS_CPU => StepKind::ProcessCpu { ns: amount(input)? },
            tag::DROPPED => StepKind::Dropped(ElementId(input.varint()?)),
            tag::LATE => StepKind::Late { element: ElementId(input.varint()?), by_ns: amount(input)? },
            tag::DRAINED => StepKind::Drained(ElementId(input.varint()?)),
            _ => return None,
        };
        Some(Self { time_ns: since(input, &mut previous.time_ns).filter(|&ns| ns < MAX_NUMBER)?, kind })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn activities_keep_their_released_numbers() {
        let released = [
            (0, Activity::Task),
            (1, Activity::Worker),
            (2, Activity::Push),
            (3, Activity::Pull),
            (4, Activity::Event),
            (5, Activity::Flush),
            (6, Activity::Query),
            (7, Activity::StateChange),
        ];
        for (number, value) in released {
            assert_eq!(value as u8, number);
            assert_eq!(Activity::from_repr(number), Some(value));
        }
    }

    #[test]
    fn steps_keep_their_released_bytes() {
        let element = ElementId(9);
        let turn = Turn { element, activity: Activity::Pull, depth: 2 };
        let transfer = Transfer { link: LinkId(8), buffers: 3, bytes: 40, key: 5, packet: None };
        let released: [(StepKind, &[u8]); 7] = [
            (StepKind::Turn(None), &[0, 14]),
            (StepKind::Turn(Some(turn)), &[1, 9, 3, 2, 14]),
            (StepKind::Transfer(transfer), &[2, 8, 3, 40, 10, 14]),
            (StepKind::Cpu { ns: 50, slept: true, own_ns: 6 }, &[3, 1, 50, 6, 14]),
            (StepKind::ProcessCpu { ns: 50 }, &[4, 50, 14]),
            (StepKind::Dropped(element), &[5, 9, 14]),
            (StepKind::Late { element, by_ns: 30 }, &[6, 9, 30, 14]),
        ];
        for (kind, bytes) in released {
            let step = Step::take(&mut Input(bytes), &mut Previous::default());
            assert_eq!(step, Some(Step { time_ns: 7, kind }));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn steps_come_back_whole_or_not_at_all(times in prop::array::uniform8(0..MAX_NUMBER), id: u32, ns in 0..1u64 << 44, key: u64, depth: u8) {
            let (element, activity) = (ElementId(id), Activity::from_repr(depth % 8).unwrap());
            let kinds = [
                StepKind::Turn(None), StepKind::Turn(Some(Turn { element, activity, depth })),
                StepKind::Transfer(Transfer { link: LinkId(id), buffers: 3, bytes: ns, key, packet: (id % 3 * (id / 3)).try_into().ok().map(Packet) }), StepKind::Cpu { ns, slept: depth > 99, own_ns: 7 },
                StepKind::ProcessCpu { ns }, StepKind::Dropped(element), StepKind::Late { element, by_ns: ns }, StepKind::Drained(element),
            ];
            let (mut writing, mut reading) = (Previous::default(), Previous::default());
            for (time_ns, kind) in times.into_iter().zip(kinds) {
                let mut bytes = Vec::new();
                Step { time_ns, kind }.put(&mut bytes, &mut writing);
                prop_assert_eq!(Step::take(&mut Input(&bytes[..bytes.len() - 1]), &mut Previous::default()), None);
                prop_assert_eq!(Step::take(&mut Input(&bytes), &mut reading), Some(Step { time_ns, kind }));
            }
        }
    }
}
