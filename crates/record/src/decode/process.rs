//! One program image that has connected: its pool, its threads and its end.

use crate::decode::Picture;
use crate::decode::mid_run::MidRun;
use crate::decode::pipeline::Steps;
use crate::decode::stream::{Shared, Stream};
use crate::procfs;
use crate::timebase::Timebase;
use framelight_capture::{Fact, Status, ThreadId, ThreadWriter, Writer};
use framelight_wire::control::Control;
use framelight_wire::pool::Pool;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::SealFlags;
use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

/// How often the CPU clocks of a process with a pipeline are read from outside.
const POLLING_INTERVAL_NS: u64 = 40_000_000;

struct Mapping {
    base: NonNull<std::ffi::c_void>,
    bytes: usize,
    pool: Pool,
}

impl Mapping {
    fn attach(memory: &OwnedFd) -> io::Result<Self> {
        let bytes = rustix::fs::fstat(memory)?.st_size as usize;
        let sealed = rustix::fs::fcntl_get_seals(memory)?.contains(SealFlags::SHRINK);
        if !sealed || !(Pool::bytes_for(1)..=Pool::FULL_BYTES).contains(&bytes) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // SAFETY: a new mapping of a file that cannot shrink. It stays until `drop`, and the
        // streams that use it are dropped first.
        let (base, pool) = unsafe {
            let protection = ProtFlags::READ | ProtFlags::WRITE;
            let base =
                rustix::mm::mmap(std::ptr::null_mut(), bytes, protection, MapFlags::SHARED, memory, 0)?;
            let base = NonNull::new(base).ok_or(io::ErrorKind::OutOfMemory)?;
            (base, Pool::new(base.cast(), bytes))
        };
        pool.attach();
        Ok(Self { base, bytes, pool })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.pool.detach();
        // SAFETY: this is the mapping made in `attach`, and nothing uses it any more.
        let _ = unsafe { rustix::mm::munmap(self.base.as_ptr(), self.bytes) };
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Running,
    /// The process has connected again, from another program.
    Replaced,
    Dead,
    /// It runs on, and is no longer recorded.
    Detached,
}

pub struct Process {
    pub pid: u32,
    pub life: Life,
    pidfd: Option<OwnedFd>,
    /// Its threads know themselves by other ids.
    is_in_namespace: bool,
    garbled: bool,
    has_had_threads: bool,
    polled_at_ns: u64,
    /// The process's CPU clock, if it was read before this round.
    polled_cpu_ns: Option<u64>,
    shared: Rc<RefCell<Shared>>,
    // Declared before `mapping`, so that they are dropped before it.
    streams: BTreeMap<u32, Stream>,
    mapping: Mapping,
}

impl Process {
    pub fn attach(pid: u32, memory: &OwnedFd) -> io::Result<Self> {
        Ok(Self {
            pid,
            life: Life::Running,
            pidfd: Pid::from_raw(pid as i32).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok()),
            is_in_namespace: procfs::innermost_id(pid, pid).is_some_and(|inner| inner != pid),
            garbled: false,
            has_had_threads: false,
            polled_at_ns: 0,
            polled_cpu_ns: None,
            shared: Rc::default(),
            streams: BTreeMap::new(),
            mapping: Mapping::attach(memory)?,
        })
    }

    /// For a process of which only some frames are captured, before any of its records is read.
    pub fn set_mid_run(&self, mid_run: MidRun) {
        self.shared.borrow_mut().mid_run = Some(mid_run);
    }

    /// Becomes readable when the process ends.
    pub fn pidfd(&self) -> Option<&OwnedFd> {
        self.pidfd.as_ref()
    }

    pub fn pool(&self) -> Pool {
        self.mapping.pool
    }

    pub fn control(&self) -> Option<&Control> {
        self.mapping.pool.control()
    }

    /// Tells the probe whether it may skip what a paused recording does not need.
    pub fn set_resting(&self, is_resting: bool) {
        self.mapping.pool.header().paused.store(is_resting.into(), Relaxed);
    }

    /// A pause has ended. The CPU time of a pipeline counts from now.
    pub fn resume(&mut self, time_ns: u64, writer: &mut Writer<impl Write>) {
        if self.shared.borrow().pipelines.is_empty() {
            return;
        }
        for stream in self.streams() {
            stream.resume_pipeline(time_ns, writer);
        }
        if let Some(total_ns) = procfs::process_cpu_ns(self.pid) {
            let thread = &mut self.main_thread();
            self.shared.borrow_mut().pipelines.resume(total_ns, &mut Steps { thread, writer, time_ns });
        }
    }

    pub fn take_pictures(&self) -> Vec<Picture> {
        std::mem::take(&mut self.shared.borrow_mut().pictures)
    }

    /// When it last began a call that may end a frame.
    pub fn last_boundary_ns(&self) -> u64 {
        self.shared.borrow().last_boundary_ns
    }

    pub fn has_exited(&self) -> bool {
        match &self.pidfd {
            Some(pidfd) => {
                poll(&mut [PollFd::new(pidfd, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
            }
            None => procfs::stat_field(self.pid, 3).is_none_or(|state| state == "Z"),
        }
    }

    /// How a process ended that is not the recorder's child: from its zombie or, once that has been
    /// reaped, from its pidfd (Linux 6.15).
    pub fn exit_status(&self) -> Option<Status> {
        const PIDFD_GET_INFO: libc::Ioctl = 0xc040_ff0b;
        const PIDFD_INFO_EXIT: i32 = 1 << 3;
        let from_pidfd = || {
            let mut info = [0; 16];
            info[0] = PIDFD_INFO_EXIT;
            // SAFETY: the request names a structure of 64 bytes, which is the size of `info`.
            let failed =
                unsafe { libc::ioctl(self.pidfd.as_ref()?.as_raw_fd(), PIDFD_GET_INFO, &mut info) } != 0;
            (!failed && info[0] & PIDFD_INFO_EXIT != 0).then_some(info[15])
        };
        procfs::stat_field(self.pid, 52)
            .and_then(|code| code.parse().ok())
            .or_else(from_pidfd)
            .map(status_from_wait)
    }

    /// Hands each chunk that was claimed since the last round to its thread's stream.
    pub fn collect_chunks(&mut self) {
        let pool = self.mapping.pool;
        let mut claimed: Vec<_> = pool.claimed().collect();
        claimed.sort_unstable_by_key(|(owner, _)| (owner.stream, owner.sequence));
        for (owner, chunk) in claimed {
            let stream = self.streams.entry(owner.stream).or_insert_with(|| {
                let is_first = !std::mem::replace(&mut self.has_had_threads, true);
                let outer_tid =
                    if self.is_in_namespace { procfs::outer_tid(self.pid, owner.tid) } else { None };
                let id = ThreadId { pid: self.pid, tid: outer_tid.unwrap_or(owner.tid) };
                Stream::new(pool, id, is_first, self.shared.clone())
            });
            // An earlier one is known already. A later one was seen before its turn, and can wait.
            if owner.sequence == stream.next_sequence {
                stream.add_chunk(chunk);
            }
        }
    }

    /// Reads the CPU clocks of a process with a pipeline, if that is due or the process has just died.
    pub fn poll_clocks(&mut self, now_ns: u64) {
        let is_due = now_ns >= self.polled_at_ns + POLLING_INTERVAL_NS || self.life == Life::Dead;
        if is_due && !self.shared.borrow().pipelines.is_empty() {
            let quiet_since_ns = std::mem::replace(&mut self.polled_at_ns, now_ns);
            for stream in self.streams() {
                stream.poll_clock(quiet_since_ns);
            }
            self.polled_cpu_ns = procfs::process_cpu_ns(self.pid);
        }
    }

    pub fn write_polled(&mut self, time_ns: u64, writer: &mut Writer<impl Write>) {
        if let Some(total_ns) = self.polled_cpu_ns.take() {
            for stream in self.streams() {
                stream.write_polled(time_ns, writer);
            }
            let thread = &mut self.main_thread();
            self.shared
                .borrow_mut()
                .pipelines
                .add_process_time(total_ns, &mut Steps { thread, writer, time_ns });
        }
    }

    fn main_thread(&self) -> ThreadWriter {
        ThreadWriter::new(ThreadId { pid: self.pid, tid: self.pid })
    }

    pub fn streams(&mut self) -> impl Iterator<Item = &mut Stream> {
        self.streams.values_mut()
    }

    pub fn forget_ended_threads(&mut self) {
        self.streams.retain(|_, stream| {
            self.garbled |= stream.garbled;
            !stream.is_finished()
        });
    }

    /// Writes what was left unfinished, and lets a probe that still runs turn itself off.
    pub fn finish(mut self, timebase: &Timebase, writer: &mut Writer<impl Write>) {
        // The calls that a detached process is in will return, unseen.
        if self.life != Life::Detached {
            for stream in self.streams.values_mut() {
                stream.abandon(self.life != Life::Replaced, timebase, writer);
            }
        }
        let shared = self.shared.take();
        if let Some(mut mid_run) = shared.mid_run {
            mid_run.end(timebase.now_ns(), writer);
        }
        shared.tracepoints.finish(&mut self.main_thread(), writer);
        shared.compute.finish(&mut self.main_thread(), writer);
        shared.pipelines.finish(writer);
        let pid = self.pid;
        let header = self.mapping.pool.header();
        let mut missing = |message| writer.fact(Fact::Missing { message });
        if let lost @ 1.. = header.lost_calls.load(Relaxed) {
            let limit = self.mapping.pool.chunks();
            missing(format!(
                "{lost} calls of process {pid} are missing: more than {limit} threads made calls at once"
            ));
        }
        if header.gave_up.load(Relaxed) != 0 {
            missing(format!(
                "the later calls of process {pid} are missing: the recorder did not answer in time"
            ));
        }
        let failure: Vec<u8> = header.failure().collect();
        if !failure.is_empty() {
            let failure = String::from_utf8_lossy(&failure);
            missing(format!(
                "the later calls of process {pid} are missing: the probe failed and turned itself off ({failure})"
            ));
        }
        if self.garbled {
            missing(format!("some calls of process {pid} are missing: it wrote over the probe's memory"));
        }
        if self.life == Life::Running {
            missing(format!(
                "any later calls of process {pid} are missing: it was still running when recording stopped"
            ));
        }
    }
}

pub fn status_from_wait(status: i32) -> Status {
    if libc::WIFSIGNALED(status) {
        Status::Signal(libc::WTERMSIG(status))
    } else {
        Status::Code(libc::WEXITSTATUS(status))
    }
}
