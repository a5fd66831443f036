//! The records in the board's ring. Any process can write there, so the recorder reads each as plain
//! words and refuses those that make no sense.

use super::board::{StackSlot, Stamp};
use crate::clock::Ticks;
use crate::remark::Origin;
use strum::{FromRepr, VariantNames};

pub(super) const RECORD_WORDS: usize = 15;

/// A thread as its probe knows it. Inside a sandbox, `tid` is not the id that the recorder sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadKey {
    /// From [`Board::new_process`](super::Board::new_process).
    pub process: u32,
    pub tid: u32,
}

impl ThreadKey {
    #[inline(always)]
    pub fn to_word(self) -> u64 {
        u64::from(self.process) << 32 | u64::from(self.tid)
    }

    #[inline(always)]
    pub fn from_word(word: u64) -> Self {
        Self { process: (word >> 32) as u32, tid: word as u32 }
    }
}

/// The numbers are part of the capture's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromRepr, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum WaitKind {
    Mutex = 0,
    Rwlock = 1,
    Condition = 2,
    Semaphore = 3,
    Barrier = 4,
    Join = 5,
    Futex = 6,
    Sleep = 7,
    Poll = 8,
    Read = 9,
    Write = 10,
    /// For a child process to end.
    Child = 11,
    /// A new thread's time from being made until it first ran.
    Start = 12,
    /// One that the probe cannot wrap, which the recorder found the thread in.
    Kernel = 13,
}

impl WaitKind {
    /// In the order of their numbers.
    pub const NAMES: &[&str] = Self::VARIANTS;

    pub fn from_number(number: u64) -> Option<Self> {
        Self::from_repr(number as usize)
    }

    pub fn is_lock(self) -> bool {
        matches!(self, Self::Mutex | Self::Rwlock)
    }
}

/// What a wait on descriptors means to its thread. The numbers are part of the capture's format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromRepr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum WaitRole {
    /// The thread is in the middle of some work, as far as is known.
    #[default]
    Task = 0,
    /// The thread's event loop had nothing to do until a timer, another thread or a descriptor woke it.
    EventLoop = 1,
    /// The same, and it was the display server that woke it.
    DisplayEvent = 2,
}

impl WaitRole {
    /// In the order of their numbers.
    pub const NAMES: &[&str] = Self::VARIANTS;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
pub enum Outcome {
    /// What it waited for happened.
    Done = 0,
    TimedOut = 1,
    /// A signal or an error ended it.
    Failed = 2,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, FromRepr)]
pub enum FileKind {
    /// A sandbox forbids asking.
    #[default]
    Unknown = 0,
    Pipe = 1,
    Socket = 2,
    /// An eventfd, a timerfd or the like. They all have the same inode.
    Anonymous = 3,
    /// A file or a device, which no thread's write makes ready.
    Other = 4,
}

/// What is waited for, or woken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Object {
    None,
    /// Another process may have a shared one at another address.
    Memory {
        address: u64,
        is_shared: bool,
    },
    Descriptor {
        fd: i32,
        kind: FileKind,
        inode: u64,
    },
    /// `epoll` does not tell which descriptor is ready, but only the data that the program gave with it.
    Epoll {
        fd: i32,
        data: u64,
    },
    Thread {
        tid: u32,
    },
    Child {
        pid: u32,
    },
    /// A sleep waits for nothing. One inside a call has the address of the code that asked for it.
    Sleeper {
        address: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    pub start_ticks: Ticks,
    pub kind: WaitKind,
    pub outcome: Outcome,
    pub in_call: bool,
    pub role: WaitRole,
    pub object: Object,
    pub stamp: Option<Stamp>,
    pub stack: Option<StackSlot>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A program image has begun, by `exec` or by `fork`.
    Process {
        pid: u32,
        /// If not, the recorder knows it by another id, and finds it by the number at `number_address`.
        shares_namespace: bool,
        number_address: u64,
    },
    ThreadStart {
        name: [u8; 16],
    },
    ThreadEnd {
        name: [u8; 16],
    },
    /// The thread's running totals. A sandbox may hide its voluntary and involuntary switches.
    Usage {
        cpu_ns: u64,
        switches: Option<[u64; 2]>,
    },
    /// It ended at the record's time.
    Wait(Wait),
    /// The thread is about to signal an object that another process may be waiting on. With `drains`, it is
    /// about to read from it, which wakes a writer that found it full.
    Wake {
        object: Object,
        drains: bool,
    },
    /// A sample of the thread's stack or, with no weight, the place of the call that has just returned.
    Stack {
        slot: StackSlot,
        weight_ns: u64,
    },
    /// The stack of a call that has just created objects.
    Creation {
        slot: StackSlot,
        origin: Origin,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub thread: ThreadKey,
    pub ticks: Ticks,
    pub event: Event,
}

impl Object {
    fn to_words(self) -> [u64; 4] {
        match self {
            Self::None => [0; 4],
            Self::Memory { address, is_shared } => [1, address, is_shared.into(), 0],
            Self::Descriptor { fd, kind, inode } => [2, fd as u64, kind as u64, inode],
            Self::Epoll { fd, data } => [3, fd as u64, data, 0],
            Self::Thread { tid } => [4, tid.into(), 0, 0],
            Self::Child { pid } => [5, pid.into(), 0, 0],
            Self::Sleeper { address } => [6, address, 0, 0],
        }
    }

    fn from_words(words: [u64; 4]) -> Option<Self> {
        Some(match words {
            [0, ..] => Self::None,
            [1, address, is_shared, _] => Self::Memory { address, is_shared: is_shared != 0 },
            [2, fd, kind, inode] => {
                Self::Descriptor { fd: fd as i32, kind: FileKind::from_repr(kind as usize)?, inode }
            }
            [3, fd, data, _] => Self::Epoll { fd: fd as i32, data },
            [4, tid, ..] => Self::Thread { tid: tid as u32 },
            [5, pid, ..] => Self::Child { pid: pid as u32 },
            [6, address, ..] => Self::Sleeper { address },
            _ => return None,
        })
    }
}

impl Wait {
    fn to_words(self) -> [u64; 12] {
        let [a, b, c, d] = self.object.to_words();
        let waker = self.stamp.map_or(0, |stamp| stamp.waker.to_word());
        let wake_ticks = self.stamp.map_or(0, |stamp| stamp.ticks.0);
        let stack = self.stack.map_or(u64::MAX, |slot| slot.0.into());
        let kind = self.kind as u64;
        let outcome = self.outcome as u64;
        let in_call = self.in_call.into();
        [self.start_ticks.0, kind, outcome, in_call, a, b, c, d, waker, wake_ticks, stack, self.role as u64]
    }

    fn from_words(words: [u64; 12]) -> Option<Self> {
        let [start_ticks, kind, outcome, in_call, a, b, c, d, waker, wake_ticks, stack, role] = words;

        Some(Self {
            start_ticks: Ticks(start_ticks),
            kind: WaitKind::from_number(kind)?,
            outcome: Outcome::from_repr(outcome as usize)?,
            in_call: in_call != 0,
            role: WaitRole::from_repr(role as usize)?,
            object: Object::from_words([a, b, c, d])?,
            stamp: (waker != 0)
                .then_some(Stamp { waker: ThreadKey::from_word(waker), ticks: Ticks(wake_ticks) }),
            stack: stack.try_into().ok().map(StackSlot),
        })
    }
}

fn name_to_words(name: [u8; 16]) -> [u64; 2] {
    let whole = u128::from_le_bytes(name);
    [whole as u64, (whole >> 64) as u64]
}

fn name_from_words(low: u64, high: u64) -> [u8; 16] {
    (u128::from(high) << 64 | u128::from(low)).to_le_bytes()
}

/// The tag, then the body.
fn tagged<const N: usize>(tag: u64, body: [u64; N]) -> [u64; RECORD_WORDS - 2] {
    core::array::from_fn(|place| match place.checked_sub(1) {
        None => tag,
        Some(place) => body.get(place).copied().unwrap_or(0),
    })
}

impl Record {
    pub(super) fn to_words(self) -> [u64; RECORD_WORDS] {
        let event = match self.event {
            Event::Process { pid, shares_namespace, number_address } => {
                tagged(1, [pid.into(), shares_namespace.into(), number_address])
            }
            Event::ThreadStart { name } => tagged(2, name_to_words(name)),
            Event::ThreadEnd { name } => tagged(3, name_to_words(name)),
            Event::Usage { cpu_ns, switches } => {
                let [sleeps, preemptions] = switches.unwrap_or_default();
                tagged(4, [cpu_ns, switches.is_some().into(), sleeps, preemptions])
            }
            Event::Wait(wait) => tagged(5, wait.to_words()),
            Event::Wake { object, drains } => {
                let [a, b, c, d] = object.to_words();
                tagged(6, [a, b, c, d, drains.into()])
            }
            Event::Stack { slot, weight_ns } => tagged(7, [slot.0.into(), weight_ns]),
            Event::Creation { slot, origin } => {
                tagged(8, [slot.0.into(), origin.site.into(), origin.copy.into()])
            }
        };
        core::array::from_fn(|place| match place {
            0 => self.thread.to_word(),
            1 => self.ticks.0,
            _ => event[place - 2],
        })
    }

    pub fn from_words(words: [u64; RECORD_WORDS]) -> Option<Self> {
        let [thread, ticks, event @ ..] = words;
        let event = match event {
            [1, pid, shares_namespace, number_address, ..] => {
                Event::Process { pid: pid as u32, shares_namespace: shares_namespace != 0, number_address }
            }
            [2, low, high, ..] => Event::ThreadStart { name: name_from_words(low, high) },
            [3, low, high, ..] => Event::ThreadEnd { name: name_from_words(low, high) },
            [4, cpu_ns, has_switches, sleeps, preemptions, ..] => {
                Event::Usage { cpu_ns, switches: (has_switches != 0).then_some([sleeps, preemptions]) }
            }
            [5, wait @ ..] => Event::Wait(Wait::from_words(wait)?),
            [6, a, b, c, d, drains, ..] => {
                Event::Wake { object: Object::from_words([a, b, c, d])?, drains: drains != 0 }
            }
            [7, slot, weight_ns, ..] => Event::Stack { slot: StackSlot(slot.try_into().ok()?), weight_ns },
            [8, slot, site, copy, ..] => Event::Creation {
                slot: StackSlot(slot.try_into().ok()?),
                origin: Origin { site: site as u32, copy: copy as u32 },
            },
            _ => return None,
        };
        Some(Self { thread: ThreadKey::from_word(thread), ticks: Ticks(ticks), event })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn kinds_keep_their_released_numbers_and_names() {
        let released =
            "mutex rwlock condition semaphore barrier join futex sleep poll read write child start kernel";
        assert_eq!(WaitKind::NAMES.join(" "), released);
        for (number, name) in (0..).zip(WaitKind::NAMES) {
            assert_eq!(format!("{:?}", WaitKind::from_number(number).unwrap()).to_lowercase(), *name);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4000, ..Default::default() })]

        #[test]
        fn whatever_is_accepted_survives_being_sent_again(
            words in prop::array::uniform15(prop_oneof![4 => 0..3u64, 4 => 0..9u64, 1 => any::<u64>()])
        ) {
            if let Some(record) = Record::from_words(words) {
                prop_assert_eq!(Record::from_words(record.to_words()), Some(record));
            }
        }
    }
}
