//! One perf event and the ring in which the kernel leaves its records.
//!
//! The ring's first page holds two positions that only grow. The kernel writes records at the head, and the
//! reader moves the tail past those that it has read. The kernel never writes between the tail and the head.

use byteorder::NativeEndian;
use linux_perf_event_reader::{
    Endianness, PerfEventAttr, PerfEventHeader, RawData, RawEventRecord, RecordParseInfo, RecordType,
};
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr, perf_event_mmap_page};
use rustix::mm::{MapFlags, ProtFlags};
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const PAGE_BYTES: usize = 4096;
const HEADER_BYTES: usize = PerfEventHeader::STRUCT_SIZE;

/// Invariant: `base` is the address of a mapping of one page and then `data_bytes` bytes.
pub struct Ring {
    base: usize,
    data_bytes: usize,
    layout: RecordParseInfo,
    _event: OwnedFd,
}

/// Which fields the records of an event with these attributes have.
pub fn record_layout(attributes: &perf_event_attr) -> io::Result<RecordParseInfo> {
    // SAFETY: the structure is the kernel's, which is made of integers and has no padding.
    let bytes = unsafe {
        std::slice::from_raw_parts(std::ptr::from_ref(attributes).cast::<u8>(), size_of::<perf_event_attr>())
    };
    let (parsed, _) = PerfEventAttr::parse::<_, NativeEndian>(bytes)?;
    Ok(RecordParseInfo::new(&parsed, Endianness::NATIVE))
}

impl Ring {
    /// `tid` and `processor` are as in perf_event_open(2). `data_bytes` is a power of two of pages, or 0.
    pub fn open(
        mut attributes: perf_event_attr,
        tid: i32,
        processor: i32,
        data_bytes: usize,
    ) -> io::Result<Self> {
        let layout = record_layout(&attributes)?;
        let flags = PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the attributes are a whole structure that gives its own size.
        let descriptor =
            unsafe { perf_event_open_sys::perf_event_open(&mut attributes, tid, processor, -1, flags) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new.
        let event = unsafe { OwnedFd::from_raw_fd(descriptor) };
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is new.
        let base = unsafe {
            rustix::mm::mmap(
                std::ptr::null_mut(),
                PAGE_BYTES + data_bytes,
                protection,
                MapFlags::SHARED,
                &event,
                0,
            )
        }?;
        Ok(Self { base: base as usize, data_bytes, layout, _event: event })
    }

    /// Visits the records that have come since the last call.
    pub fn read(&mut self, mut visit: impl FnMut(RawEventRecord)) {
        let page = self.base as *mut perf_event_mmap_page;
        // SAFETY: the page is mapped, by the invariant, and the kernel also uses these two fields atomically.
        let (head, tail) = unsafe {
            (AtomicU64::from_ptr(&raw mut (*page).data_head), AtomicU64::from_ptr(&raw mut (*page).data_tail))
        };
        let mut position = tail.load(Relaxed);
        let end = head.load(Acquire);
        while position < end {
            // SAFETY: the kernel moves the head only past whole records, and the tail has not yet moved.
            let header = unsafe { self.data(position, HEADER_BYTES) }.as_slice();
            let Ok(header) = PerfEventHeader::parse::<_, NativeEndian>(&*header) else { break };
            let body_bytes = usize::from(header.size).saturating_sub(HEADER_BYTES);
            // SAFETY: this is the rest of the same record.
            let body = unsafe { self.data(position + HEADER_BYTES as u64, body_bytes) };
            visit(RawEventRecord::new(RecordType(header.type_), header.misc, body, self.layout));
            position += (HEADER_BYTES + body_bytes) as u64;
        }
        tail.store(position, Release);
    }

    /// The bytes from a position on, which are in two parts if they wrap round the ring's end.
    ///
    /// # Safety
    /// The bytes lie between the tail and the head, and the tail does not move while they are in use.
    unsafe fn data(&self, position: u64, bytes: usize) -> RawData<'_> {
        // SAFETY: both parts are inside the mapping, by the invariant, and the kernel leaves them alone.
        let part = |start: usize, bytes: usize| unsafe {
            std::slice::from_raw_parts((self.base + PAGE_BYTES + start) as *const u8, bytes)
        };
        let start = position as usize % self.data_bytes;
        let before_end = self.data_bytes - start;
        if bytes <= before_end {
            RawData::Single(part(start, bytes))
        } else {
            RawData::Split(part(start, before_end), part(0, bytes - before_end))
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping of the invariant, and nothing borrows from it any more.
        let _ = unsafe { rustix::mm::munmap(self.base as *mut _, PAGE_BYTES + self.data_bytes) };
    }
}
