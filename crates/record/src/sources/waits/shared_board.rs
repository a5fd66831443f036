//! The recorder's side of the board: it makes the memory, and takes records and stacks out of it.

use framelight_wire::record::STACK_BYTES;
use framelight_wire::waits::{Board, Record, StackSlot, seccomp};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

/// A thread may be preempted, stopped or killed in the middle of a record. Up to this many unfinished records
/// are looked at again in the next round.
const MAX_UNFINISHED: usize = 64;

pub struct CopiedStack {
    /// The instruction, stack and frame pointers.
    pub registers: [u64; 3],
    pub stack: Vec<u8>,
    pub windows_stack: Option<(u64, Vec<u8>)>,
    /// The file that the thread waited for.
    pub path: Option<String>,
}

pub struct SharedBoard {
    pub file: OwnedFd,
    /// Invariant: it is a mapping of the whole file, which cannot shrink.
    mapping: NonNull<Board>,
    next_ticket: u64,
    unfinished: Vec<u64>,
}

impl SharedBoard {
    pub fn create(token: &str) -> io::Result<Self> {
        let bytes = size_of::<Board>();
        // A memfd is a file, and growing one past this limit would end the recorder.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < bytes as u64) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let file = memfd_create("framelight-waits", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        ftruncate(&file, bytes as u64)?;
        fcntl_add_seals(&file, SealFlags::SHRINK)?;
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: it is a new mapping.
        let base =
            unsafe { rustix::mm::mmap(std::ptr::null_mut(), bytes, protection, MapFlags::SHARED, &file, 0) }?;
        let mapping = NonNull::new(base.cast()).ok_or(io::ErrorKind::OutOfMemory)?;
        let shared = Self { file, mapping, next_ticket: 0, unfinished: Vec::new() };

        let settings = &shared.board().settings;
        for (slot, byte) in settings.token.iter().zip(token.bytes()) {
            slot.store(byte, Relaxed);
        }
        let namespace = std::fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino());
        settings.pid_namespace.store(namespace, Relaxed);
        let status = std::fs::read("/proc/self/status").unwrap_or_default();
        settings.seccomp_filters.store(seccomp::count_filters(&status).unwrap_or(0), Relaxed);
        Ok(shared)
    }

    pub fn board(&self) -> &Board {
        // SAFETY: by the invariant. It began as zeros, and whatever is written to it later is valid.
        unsafe { self.mapping.as_ref() }
    }

    /// The path by which a probe opens the board.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd())
    }

    /// The records since the last call. Those of one thread are in order, and so is a wake before the end
    /// of the wait that it caused.
    pub fn receive(&mut self) -> Vec<Record> {
        let end = self.board().next_ticket();
        let count = end.wrapping_sub(self.next_ticket).min(Board::RING_SLOTS);
        let first = std::mem::replace(&mut self.next_ticket, end);
        let new_tickets = (0..count).map(|step| first.wrapping_add(step));
        let mut records = Vec::new();
        for ticket in std::mem::take(&mut self.unfinished).into_iter().chain(new_tickets) {
            match self.board().receive(ticket) {
                Some(words) => {
                    if let Some(record) = Record::from_words(words) {
                        records.push(record);
                    }
                }
                None => self.unfinished.push(ticket),
            }
        }
        self.unfinished.drain(..self.unfinished.len().saturating_sub(MAX_UNFINISHED));
        records
    }

    /// Empties a slot that a record has named.
    pub fn take_stack(&self, slot: StackSlot) -> CopiedStack {
        // SAFETY: the record handed the slot over, and any bits are valid in it. The lengths are checked.
        let copy = unsafe { &*self.board().stack(slot) };
        let path = copy.path.get(..copy.path_bytes as usize).filter(|path| !path.is_empty());
        let (stack, rest) = copy.stack.split_at((copy.stack_bytes as usize).min(STACK_BYTES));
        let windows_bytes = rest.get(..copy.windows_bytes as usize).filter(|bytes| !bytes.is_empty());
        let taken = CopiedStack {
            registers: copy.registers,
            stack: stack.to_vec(),
            windows_stack: windows_bytes.map(|bytes| (copy.windows_top, bytes.to_vec())),
            path: path.map(|path| String::from_utf8_lossy(path).into()),
        };
        self.board().free_stack_slot(slot);
        taken
    }
}

impl Drop for SharedBoard {
    fn drop(&mut self) {
        self.board().settings.is_overdue.store(false, Relaxed);
        // SAFETY: by the invariant, and nothing uses it any more.
        let _ = unsafe { rustix::mm::munmap(self.mapping.as_ptr().cast(), size_of::<Board>()) };
    }
}
