//! The processes and threads that have made themselves known on the board, with their real ids and names.

use super::states::States;
use super::unwrapped::Blocked;
use crate::procfs;
use crate::timebase::Timebase;
use framelight_capture::{EventKind, Fact, Process, ThreadId, ThreadWriter, Wait, Writer};
use framelight_wire::clock::Ticks;
use framelight_wire::waits::ThreadKey;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::io::Write;

const MS: u64 = 1_000_000;
/// A thread is named soon after it starts, if at all. So it is looked at soon, and then ever less often.
const FIRST_CHECK_NS: u64 = 4 * MS;
const LONGEST_CHECK_NS: u64 = 2000 * MS;
/// An ended thread may still turn out to have woken another.
const AFTERLIFE_NS: u64 = 1000 * MS;

pub struct UnwrittenWait {
    pub wait: Wait,
    pub waker: Option<ThreadKey>,
}

pub struct Thread {
    pub id: ThreadId,
    writer: ThreadWriter,
    /// When the thread's latest wait or reading of CPU time was, by the probe's clock and by the capture's.
    latest_ticks: Ticks,
    latest_ns: u64,
    pub ended_ns: Option<u64>,
    pub states: States,
    /// The thread's latest short waits, any of which may yet turn out to have led up to a long one.
    pub unwritten: VecDeque<UnwrittenWait>,
    /// The end of the latest wait that has been written.
    pub written_till_ns: u64,
    /// Where the thread has been seen blocked outside the hooks.
    pub blocked: Option<Blocked>,
    next_check_ns: u64,
    check_interval_ns: u64,
}

impl Thread {
    pub fn note_time(&mut self, ticks: Ticks, time_ns: u64) {
        self.latest_ticks = ticks;
        self.latest_ns = time_ns;
    }

    /// Converts the start of a wait. The two clocks drift apart over a long wait, so the start is counted on from
    /// the thread's record before it, and not back from the present.
    pub fn time_of(&self, ticks: Ticks, timebase: &Timebase) -> u64 {
        match ticks.checked_sub(self.latest_ticks) {
            Some(later_ticks) => self.latest_ns.saturating_add(timebase.length_ns(later_ticks)),
            None => timebase.to_ns(ticks),
        }
    }

    pub fn write(&mut self, kind: EventKind, writer: &mut Writer<impl Write>) {
        writer.event(&mut self.writer, kind);
    }

    /// The name is as the kernel keeps it, and is empty if the probe could not ask.
    pub fn set_name(&self, name: &[u8], writer: &mut Writer<impl Write>) {
        let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
        if !name.is_empty() {
            let ThreadId { pid, tid } = self.id;
            writer.fact(Fact::Thread { pid, tid, name: String::from_utf8_lossy(name).into() });
        }
    }
}

/// One program that a process has run. After an `exec` the process has a new number on the board.
struct Image {
    pid: u32,
    /// The probe knows the process and its threads by other ids.
    is_in_namespace: bool,
}

#[derive(Default)]
pub struct Threads {
    /// The key is the number on the board.
    images: FxHashMap<u32, Image>,
    pub all: FxHashMap<ThreadKey, Thread>,
}

/// The real id of a process in a namespace of its own. Several may have the same id there, so the one that
/// is meant is told by its number on the board.
fn find_in_namespace(inner_pid: u32, number: u32, number_address: u64) -> Option<u32> {
    procfs::descendants(std::process::id()).into_iter().find(|&pid| {
        procfs::innermost_id(pid, pid) == Some(inner_pid)
            && procfs::read_memory(pid, number_address, size_of::<u32>()) == number.to_ne_bytes()
    })
}

impl Threads {
    /// Returns the process's real pid. If it is in a namespace, `inner_address` is where it keeps its `number`.
    pub fn add_process(
        &mut self,
        number: u32,
        own_pid: u32,
        inner_address: Option<u64>,
        now_ns: u64,
        writer: &mut Writer<impl Write>,
    ) -> Option<u32> {
        let pid = match inner_address {
            Some(address) => find_in_namespace(own_pid, number, address)?,
            None => own_pid,
        };
        // After an `exec`, the threads of the earlier program are gone.
        for thread in self.all.values_mut().filter(|thread| thread.id.pid == pid) {
            thread.ended_ns.get_or_insert(now_ns);
        }
        self.images.insert(number, Image { pid, is_in_namespace: inner_address.is_some() });
        writer.fact(Fact::OtherProcess(Process { pid, command: procfs::words(pid, "cmdline") }));
        Some(pid)
    }

    /// Adds the thread if it is new. Returns `None` if its real id cannot be found.
    pub fn get_or_add(&mut self, key: ThreadKey, ticks: Ticks, time_ns: u64) -> Option<&mut Thread> {
        if !self.all.contains_key(&key) {
            let &Image { pid, is_in_namespace } = self.images.get(&key.process)?;
            let tid = if is_in_namespace { procfs::outer_tid(pid, key.tid)? } else { key.tid };
            let id = ThreadId { pid, tid };
            let thread = Thread {
                id,
                writer: ThreadWriter::new(id),
                latest_ticks: ticks,
                latest_ns: time_ns,
                ended_ns: None,
                states: States::default(),
                unwritten: VecDeque::new(),
                written_till_ns: 0,
                blocked: None,
                next_check_ns: time_ns + FIRST_CHECK_NS,
                check_interval_ns: FIRST_CHECK_NS,
            };
            self.all.insert(key, thread);
        }
        self.all.get_mut(&key)
    }

    /// The first thread of the child that has this id in `parent`'s namespace.
    pub fn child_of(&self, parent: ThreadKey, child_pid: u32) -> Option<ThreadKey> {
        if self.images.get(&parent.process)?.is_in_namespace {
            return None;
        }
        let first = ThreadId { pid: child_pid, tid: child_pid };
        self.all
            .iter()
            .filter(|(_, thread)| thread.id == first)
            .map(|(&key, _)| key)
            .max_by_key(|key| key.process)
    }

    /// Reads the names that are due, and forgets what has ended. Returns the young processes that were looked at.
    pub fn check(&mut self, now_ns: u64, writer: &mut Writer<impl Write>) -> Vec<u32> {
        let mut young = Vec::new();
        for thread in self.all.values_mut() {
            if thread.ended_ns.is_some() || now_ns < thread.next_check_ns {
                continue;
            }
            let ThreadId { pid, tid } = thread.id;
            match std::fs::read(format!("/proc/{pid}/task/{tid}/comm")) {
                Ok(name) => thread.set_name(name.strip_suffix(b"\n").unwrap_or(&name), writer),
                Err(_) => thread.ended_ns = Some(now_ns),
            }
            if pid == tid && thread.check_interval_ns < LONGEST_CHECK_NS {
                young.push(pid);
            }
            thread.check_interval_ns = (thread.check_interval_ns * 4).min(LONGEST_CHECK_NS);
            thread.next_check_ns = now_ns + thread.check_interval_ns;
        }
        self.forget_ended(now_ns, writer);
        young
    }

    fn forget_ended(&mut self, now_ns: u64, writer: &mut Writer<impl Write>) {
        let is_past =
            |thread: &Thread| thread.ended_ns.is_some_and(|ended_ns| ended_ns + AFTERLIFE_NS < now_ns);
        let gone: Vec<_> =
            self.all.extract_if(|_, thread| is_past(thread)).map(|(key, thread)| (key, thread.id)).collect();
        for (key, id) in gone {
            // After an `exec`, the same ids live on.
            if self.all.values().all(|thread| thread.id != id) {
                writer.forget_thread(id);
            }
            if self.all.keys().all(|other| other.process != key.process) {
                self.images.remove(&key.process);
            }
            if self.images.values().all(|image| image.pid != id.pid) {
                writer.forget_other_process(id.pid);
            }
        }
    }
}
