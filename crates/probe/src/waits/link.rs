//! The process's link with the board: mapped as the program is loaded, and inherited by its forks.

use super::local::Observed;
use super::sandbox::{self, OwnCall};
use super::{sampler, threads};
use crate::core::connection::{self, Descriptor};
use crate::core::sys::KeepErrno;
use core::ffi::CStr;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use framelight_wire::address::Address;
use framelight_wire::clock::{TickSource, Ticks};
use framelight_wire::options::Options;
use framelight_wire::waits::{Board, Event, Record, ThreadKey};

/// Alone in its page, which the kernel zeroes in any child. `_Fork` and `clone` run no handlers.
#[repr(align(4096))]
struct Wiped(AtomicU32);

/// This program image's number on the board, or 0 in a child that has not asked for its own yet.
static NUMBER: Wiped = Wiped(AtomicU32::new(0));
/// Unlike the number, this is inherited.
static HAS_REGISTERED: AtomicBool = AtomicBool::new(false);
static BOARD: AtomicPtr<Board> = AtomicPtr::new(null_mut());
static FOLLOWS_WAITS: AtomicBool = AtomicBool::new(false);
static COUNTS_CYCLES: AtomicBool = AtomicBool::new(false);
static SHARES_NAMESPACE: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn board() -> Option<&'static Board> {
    // SAFETY: the pointer is null or a mapping of a whole board, which is never unmapped.
    unsafe { BOARD.load(Acquire).as_ref() }
}

/// Makes every hook only forward, or undoes that. Returns the board that was in use.
pub fn replace_board(board: Option<&'static Board>) -> Option<&'static Board> {
    let earlier = self::board();
    BOARD.store(board.map_or(null_mut(), |board| core::ptr::from_ref(board).cast_mut()), Release);
    earlier
}

/// False if the board is there only for samples.
#[inline(always)]
pub fn follows_waits() -> bool {
    FOLLOWS_WAITS.load(Relaxed)
}

#[inline(always)]
pub fn now() -> Ticks {
    let source = if COUNTS_CYCLES.load(Relaxed) { TickSource::CycleCounter } else { TickSource::Monotonic };
    source.now()
}

#[inline(always)]
pub fn process_number() -> u32 {
    NUMBER.0.load(Relaxed)
}

/// Gives this process its number, unless another thread just has, and tells the recorder of it.
pub fn register_process(board: &Board, tid: u32) -> u32 {
    let process = board.new_process();
    if let Err(number) = NUMBER.0.compare_exchange(0, process, Relaxed, Relaxed) {
        return number;
    }
    // A forked child has one thread, whose id is the process's.
    let pid = sandbox::process_id().unwrap_or(tid);
    let is_fork = HAS_REGISTERED.swap(true, Relaxed);
    if is_fork {
        sampler::forget_parent();
        // The first process of a new namespace is always number 1.
        SHARES_NAMESPACE.fetch_and(pid != 1, Relaxed);
    }
    let event = Event::Process {
        pid,
        shares_namespace: SHARES_NAMESPACE.load(Relaxed),
        number_address: NUMBER.0.as_ptr().addr() as u64,
    };
    board.send(&Record { thread: ThreadKey { process, tid }, ticks: now(), event });
    process
}

extern "C" fn forget_parent() {
    NUMBER.0.store(0, Relaxed);
    // The child's threads are then known, and sampled, from its first moment.
    Observed::current();
}

pub fn open(address: Address) {
    let _errno = KeepErrno::new();
    if address.board.is_empty() {
        return;
    }
    let file = open_through_proc(address.board).or_else(|| connection::ask_for_board(address));
    let Some(board) = file.and_then(|file| map(&file, address.token)) else { return };

    sandbox::inherit_filters(board);
    FOLLOWS_WAITS.store(address.options.has(Options::WAITS), Relaxed);
    COUNTS_CYCLES.store(address.ticks == TickSource::CycleCounter, Relaxed);
    SHARES_NAMESPACE.store(pid_namespace() == Some(board.settings.pid_namespace.load(Relaxed)), Relaxed);
    // SAFETY: the page holds only the number, and the handler lives as long as the probe.
    unsafe {
        if libc::getauxval(libc::AT_PAGESZ) as usize == size_of::<Wiped>() {
            OwnCall::AdviseMemory.call([
                NUMBER.0.as_ptr().addr(),
                size_of::<Wiped>(),
                libc::MADV_WIPEONFORK as usize,
            ]);
        }
        OwnCall::AdviseMemory.call([
            core::ptr::from_ref(board).addr(),
            size_of::<Board>(),
            libc::MADV_DONTDUMP as usize,
        ]);
        libc::pthread_atfork(None, None, Some(forget_parent));
    }
    if address.options.has(Options::SAMPLES) {
        sampler::install();
    }
    threads::prepare();
    replace_board(Some(board));
    Observed::current();
}

/// This takes only calls that the dynamic loader has just made itself, so no inherited sandbox objects.
/// It fails in another namespace of users or processes.
fn open_through_proc(path: &str) -> Option<Descriptor> {
    let mut terminated = [0; 64];
    terminated.get_mut(..path.len())?.copy_from_slice(path.as_bytes());
    let path = CStr::from_bytes_until_nul(&terminated).ok()?;
    // SAFETY: the path is a C string.
    let open = |flags| Descriptor::new(unsafe { libc::open(path.as_ptr(), flags | libc::O_CLOEXEC) });
    // If the recorder has died, its id may be another program's by now, whose files must not be disturbed.
    if !has_size_of_board(&open(libc::O_PATH)?) {
        return None;
    }
    open(libc::O_RDWR)
}

fn has_size_of_board(file: &Descriptor) -> bool {
    // SAFETY: zeros are a valid `stat`, which the kernel then fills.
    unsafe {
        let mut status: libc::stat = core::mem::zeroed();
        libc::fstat(file.0, &mut status) == 0 && status.st_size as usize == size_of::<Board>()
    }
}

fn map(file: &Descriptor, token: &str) -> Option<&'static Board> {
    let bytes = size_of::<Board>();
    if !has_size_of_board(file) {
        return None;
    }
    // SAFETY: it is a new mapping, of a file that is large enough. The recorder's cannot shrink.
    unsafe {
        let base =
            libc::mmap(null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED, file.0, 0);
        if base == libc::MAP_FAILED {
            return None;
        }
        let board = &*base.cast::<Board>();
        if !board.settings.token.iter().map(|byte| byte.load(Relaxed)).eq(token.bytes()) {
            libc::munmap(base, bytes);
            return None;
        }
        Some(board)
    }
}

fn pid_namespace() -> Option<u64> {
    // SAFETY: zeros are a valid `stat`, and the path is a C string.
    unsafe {
        let mut status: libc::stat = core::mem::zeroed();
        (libc::stat(c"/proc/self/ns/pid".as_ptr(), &mut status) == 0).then_some(status.st_ino)
    }
}
