//! `perf_event_open` on the task clock, which needs no hardware counter and sends no signal.
//!
//! For `--sample`, an event for each processor is opened on the recorder, switched off. A child inherits
//! them, and its `exec` switches them on. Otherwise an event is opened on one thread for as long as it is
//! wanted. Each event has a ring, which the kernel fills from the head and this reads from the tail.

use crate::unwind::{Mapping, Report, Snapshot};
use framelight_capture::ThreadId;
use framelight_wire::record::{SAMPLE_PERIOD_NS, STACK_BYTES};
use perf_event_open_sys::bindings as perf;
use rustix::mm::{MapFlags, ProtFlags};
use std::ffi::OsStr;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const PAGE_BYTES: usize = 4096;
/// The second is what any user may lock for each processor.
const RING_BYTES: [usize; 3] = [2 << 20, 512 << 10, 128 << 10];
/// The frame, stack and instruction pointers of x86-64, in the order in which they come.
const REGISTERS: u64 = 0b111 << 6;

/// Invariant: `base` is a mapping of a page and then `bytes` bytes.
pub struct Ring {
    base: usize,
    bytes: usize,
    _event: OwnedFd,
}

pub struct Rings(Vec<Ring>);

#[derive(Clone, Copy)]
pub enum Target {
    /// Every program that the calling thread starts from now on, while it runs on this processor.
    Children {
        processor: i32,
    },
    Thread {
        tid: u32,
    },
}

impl Ring {
    pub fn open(target: Target, bytes: usize) -> io::Result<Self> {
        let mut wanted = perf::perf_event_attr {
            type_: perf::PERF_TYPE_SOFTWARE,
            size: size_of::<perf::perf_event_attr>() as u32,
            config: perf::PERF_COUNT_SW_TASK_CLOCK.into(),
            sample_type: (perf::PERF_SAMPLE_TID
                | perf::PERF_SAMPLE_TIME
                | perf::PERF_SAMPLE_REGS_USER
                | perf::PERF_SAMPLE_STACK_USER)
                .into(),
            sample_regs_user: REGISTERS,
            sample_stack_user: STACK_BYTES as u32,
            clockid: libc::CLOCK_MONOTONIC,
            ..Default::default()
        };
        wanted.__bindgen_anon_1.sample_period = SAMPLE_PERIOD_NS;
        wanted.set_exclude_kernel(1);
        wanted.set_exclude_hv(1);
        wanted.set_use_clockid(1);
        let (tid, processor) = match target {
            Target::Children { processor } => (0, processor),
            Target::Thread { tid } => (tid as libc::pid_t, -1),
        };
        if let Target::Children { .. } = target {
            wanted.set_disabled(1);
            wanted.set_inherit(1);
            wanted.set_enable_on_exec(1);
            wanted.set_mmap(1);
            wanted.set_comm(1);
            wanted.set_comm_exec(1);
            wanted.set_task(1);
            wanted.set_sample_id_all(1);
        }
        // SAFETY: the attributes are valid, the descriptor is new, and so is the mapping.
        unsafe {
            let event = match perf_event_open_sys::perf_event_open(
                &mut wanted,
                tid,
                processor,
                -1,
                perf::PERF_FLAG_FD_CLOEXEC.into(),
            ) {
                ..0 => return Err(io::Error::last_os_error()),
                event => OwnedFd::from_raw_fd(event),
            };
            let base = rustix::mm::mmap(
                std::ptr::null_mut(),
                PAGE_BYTES + bytes,
                ProtFlags::READ | ProtFlags::WRITE,
                MapFlags::SHARED,
                &event,
                0,
            )?;
            Ok(Self { base: base as usize, bytes, _event: event })
        }
    }

    pub fn take_snapshots(&mut self, origin_ns: u64) -> Vec<Snapshot> {
        let mut snapshots = Vec::new();
        self.read(|kind, flags, body| {
            if let Some((_, Report::Snapshot(snapshot))) = parse(kind, flags, body, origin_ns) {
                snapshots.push(snapshot);
            }
        });
        snapshots
    }

    /// Gives each record's kind, its flags and its body.
    fn read(&mut self, mut visit: impl FnMut(u32, u16, &[u8])) {
        let page = self.base as *mut perf::perf_event_mmap_page;
        // SAFETY: by the invariant. Both sides use these two atomically.
        let (head, tail) = unsafe {
            (AtomicU64::from_ptr(&raw mut (*page).data_head), AtomicU64::from_ptr(&raw mut (*page).data_tail))
        };
        // SAFETY: by the invariant, and the kernel leaves what lies between the tail and the head alone.
        let part = |start: usize, bytes: usize| unsafe {
            std::slice::from_raw_parts((self.base + PAGE_BYTES + start) as *const u8, bytes)
        };
        let (mut position, end) = (tail.load(Relaxed), head.load(Acquire));
        while position < end {
            let start = position as usize % self.bytes;
            let header = word(part(start, 8), 0);
            let bytes = ((header >> 48) as usize).max(8);
            let joined = (start + bytes > self.bytes)
                .then(|| [part(start, self.bytes - start), part(0, start + bytes - self.bytes)].concat());
            visit(
                header as u32,
                (header >> 32) as u16,
                &joined.as_deref().unwrap_or_else(|| part(start, bytes))[8..],
            );
            position += bytes as u64;
        }
        tail.store(position, Release);
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: by the invariant, and nothing uses it any more.
        let _ = unsafe { rustix::mm::munmap(self.base as *mut _, PAGE_BYTES + self.bytes) };
    }
}

fn word(body: &[u8], place: usize) -> u64 {
    body.as_chunks().0.get(place).copied().map_or(0, u64::from_ne_bytes)
}

/// With its time.
fn parse(kind: u32, flags: u16, body: &[u8], origin_ns: u64) -> Option<(u64, Report)> {
    let ([pid, second], last) =
        ([word(body, 0) as u32, (word(body, 0) >> 32) as u32], (body.len() / 8).checked_sub(1)?);
    let report = match kind {
        perf::PERF_RECORD_SAMPLE if word(body, 2) == u64::from(perf::PERF_SAMPLE_REGS_ABI_64) => {
            let (thread, time_ns) = (ThreadId { pid, tid: second }, word(body, 1).saturating_sub(origin_ns));
            let stack = body.get(56..)?.get(..word(body, last).min(word(body, 6)) as usize)?.to_vec();
            let snapshot = Snapshot {
                thread,
                time_ns,
                weight_ns: SAMPLE_PERIOD_NS,
                registers: [5, 4, 3].map(|place| word(body, place)),
                stack,
                windows_stack: None,
            };
            return Some((word(body, 1), Report::Snapshot(snapshot)));
        }
        perf::PERF_RECORD_MMAP => {
            let (start, path) = (word(body, 1), body.get(32..)?.split(|&byte| byte == 0).next()?);
            Report::Mapped(
                pid,
                Mapping {
                    span: start..start + word(body, 2),
                    offset: word(body, 3),
                    path: OsStr::from_bytes(path).into(),
                },
            )
        }
        perf::PERF_RECORD_FORK if pid != second => Report::Forked { parent: second, child: pid },
        perf::PERF_RECORD_COMM if u32::from(flags) & perf::PERF_RECORD_MISC_COMM_EXEC != 0 => {
            Report::Emptied(pid)
        }
        perf::PERF_RECORD_EXIT if word(body, 1) as u32 == pid => Report::Emptied(pid),
        _ => return None,
    };
    Some((word(body, last), report))
}

impl Rings {
    pub fn open() -> io::Result<Self> {
        // SAFETY: it has no preconditions.
        let processors = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) } as i32;
        let of_size = |bytes| {
            let rings = (0..processors).map(|processor| Ring::open(Target::Children { processor }, bytes));
            rings
                .filter(|ring| {
                    !ring.as_ref().is_err_and(|offline| offline.raw_os_error() == Some(libc::ENODEV))
                })
                .collect::<io::Result<_>>()
                .map(Self)
        };
        let mut opened = Err(io::ErrorKind::Unsupported.into());
        for bytes in RING_BYTES.into_iter().filter(|_| cfg!(target_arch = "x86_64")) {
            opened = opened.or_else(|_| of_size(bytes));
        }
        opened
    }

    /// In order of time.
    pub fn drain(&mut self, origin_ns: u64, lost: &AtomicU64) -> Vec<Report> {
        let mut reports = Vec::new();
        for ring in &mut self.0 {
            ring.read(|kind, flags, body| match kind {
                perf::PERF_RECORD_LOST => _ = lost.fetch_add(word(body, 1), Relaxed),
                _ => reports.extend(parse(kind, flags, body, origin_ns)),
            });
        }
        reports.sort_by_key(|(time_ns, _)| *time_ns);
        reports.into_iter().map(|(_, report)| report).collect()
    }
}
