//! The process's link with the recorder: made at the first call, and again after a fork.

use super::connection::connect;
use super::stream::Stream;
use super::sys::{self, KeepErrno, Lock, Once};
use super::{guard, marks, mid_run, thread};
use crate::MODULES;
use core::ffi::CStr;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use framelight_gpu_queries::Request;

use framelight_wire::address::{self, Address};
use framelight_wire::clock::TickSource;
use framelight_wire::control::Control;
use framelight_wire::options::Options;
use framelight_wire::pool::{Pool, PoolHeader};
use framelight_wire::tracepoint::Detail;

const NO_KEY: u64 = u64::MAX;

/// Alone in its page, which the kernel zeroes in any child. `_Fork` and `clone` run no handlers.
#[repr(align(4096))]
struct Wiped(AtomicBool);

static IS_RECORDING: Wiped = Wiped(AtomicBool::new(false));
static OFF: AtomicBool = AtomicBool::new(false);
static OPTIONS: AtomicU32 = AtomicU32::new(0);
static THREAD_KEY: AtomicU64 = AtomicU64::new(NO_KEY);
/// For those who cannot take `LINK`: every call, and the panic handler, which may have interrupted its holder.
static POOL_HEADER: AtomicPtr<PoolHeader> = AtomicPtr::new(core::ptr::null_mut());
static LINK: Lock<Link> = Lock::new(Link { address: [0; 256], address_bytes: 0, pool: None, streams: 0 });

struct Link {
    /// A copy of the variable, since the program may clear its environment.
    address: [u8; 256],
    address_bytes: usize,
    pool: Option<Pool>,
    streams: u32,
}

impl Link {
    /// Another library's constructor may call GL before the probe's has run, so both come here.
    fn address(&mut self) -> Option<Address<'_>> {
        if self.address_bytes == 0 {
            // SAFETY: the name is a C string, and so is the value if there is one.
            let value =
                unsafe { CStr::from_ptr(NonNull::new(libc::getenv(address::VARIABLE.as_ptr()))?.as_ptr()) };
            self.address.get_mut(..value.count_bytes())?.copy_from_slice(value.to_bytes());
            self.address_bytes = value.count_bytes();
        }
        Address::parse(core::str::from_utf8(&self.address[..self.address_bytes]).ok()?)
    }
}

/// `action` gets the recorder's address, or `None` if the program is not being recorded.
pub fn with_address(action: impl FnOnce(Option<Address>)) {
    LINK.with(|link| action(link.address()));
}

pub fn has_recorder() -> bool {
    !is_off() && LINK.with(|link| link.address().is_some())
}

fn is_off() -> bool {
    OFF.load(Relaxed)
}

/// Whether the process has written a record, and so has a pool.
pub fn is_connected() -> bool {
    IS_RECORDING.0.load(Relaxed)
}

#[inline(always)]
pub fn may_record() -> bool {
    is_recording() || may_start()
}

#[inline(always)]
pub fn is_recording() -> bool {
    IS_RECORDING.0.load(Relaxed)
}

#[cold]
#[inline(never)]
fn may_start() -> bool {
    let is_wiped = |link: &mut Link| link.pool.is_some() && !IS_RECORDING.0.load(Relaxed) && !is_off();
    if !is_off() && guard::run(|| LINK.with(is_wiped)) == Some(true) {
        // SAFETY: a pool whose flag was wiped is the parent's.
        unsafe { forget_parent() };
    }
    !is_off()
}

/// Whether the recorder has paused the recording. It says so only once the process has connected.
#[inline(always)]
pub fn is_paused() -> bool {
    // SAFETY: the pool is unmapped only in the child of a fork, after the pointer has been cleared.
    unsafe { POOL_HEADER.load(Relaxed).as_ref() }.is_some_and(|header| header.paused.load(Relaxed) != 0)
}

/// From now on, calls are only forwarded.
pub fn switch_off() {
    OFF.store(true, SeqCst);
    IS_RECORDING.0.store(false, SeqCst);
}

/// Leaves the reason for a panic in the pool. Returns false if this process has none.
#[cfg_attr(not(panic = "abort"), allow(dead_code))]
pub fn report_failure(reason: &[u8]) -> bool {
    if !IS_RECORDING.0.load(SeqCst) {
        return false;
    }
    // SAFETY: the pool is unmapped only in the child of a fork, after the flag has been cleared.
    let Some(header) = (unsafe { POOL_HEADER.load(SeqCst).as_ref() }) else { return false };
    header.set_failure(reason);
    true
}

/// What is to be measured, in a pass of a profile.
pub fn request() -> Option<&'static Request> {
    static REQUEST: Once<Option<Request>> = Once::new();
    let read = || {
        // SAFETY: the name is a C string, and so is the value if there is one.
        let text = unsafe { sys::c_string_at(libc::getenv(Request::VARIABLE.as_ptr()) as u64) };
        Some(Request::parse(&text))
    };
    REQUEST.get_or_try(read)?.as_ref()
}

pub fn gpu_detail() -> Detail {
    LINK.with(|link| link.address().map_or(Detail::Off, |address| address.gpu))
}

#[inline(always)]
pub fn options() -> Options {
    Options::from_bits_retain(OPTIONS.load(Relaxed))
}

/// Whether any option needs a hook round a call.
#[inline(always)]
pub fn has_extras() -> bool {
    !Options::PASSIVE.contains(options())
}

pub fn with_control<R>(action: impl FnOnce(&Control) -> Option<R>) -> Option<R> {
    action(LINK.with(|link| link.pool)?.control()?)
}

/// The options that are not switched off just now.
pub fn active_options() -> Options {
    let paused = LINK.with(|link| link.address().map_or(Options::NONE, |address| address.paused));
    let toggled = with_control(|control| Some(Options::from_bits_retain(control.toggled.load(Relaxed))));
    options() & (options() ^ paused ^ toggled.unwrap_or_default())
}

fn thread_key() -> Option<libc::pthread_key_t> {
    THREAD_KEY.load(Relaxed).try_into().ok()
}

/// What a new thread needs: the clock, and the key whose destructor ends its stream.
pub fn prepare() -> Option<(TickSource, libc::pthread_key_t)> {
    let prepared = LINK.with(|link| {
        let Address { ticks: clock, options, .. } = link.address()?;
        OPTIONS.store(options.bits(), Relaxed);
        if thread_key().is_none() {
            let mut key = 0;
            // SAFETY: the handlers live as long as the probe, which is never unloaded.
            let failed = unsafe {
                libc::pthread_key_create(&mut key, Some(thread::finish)) != 0
                    || libc::pthread_atfork(None, None, Some(forget_parent)) != 0
            };
            THREAD_KEY.store(if failed { NO_KEY } else { key.into() }, Relaxed);
        }
        Some((clock, thread_key()?))
    });
    if prepared.is_none() {
        switch_off();
    }
    prepared
}

pub fn open_stream() -> Option<Stream> {
    let _errno = KeepErrno::new();
    let opened = LINK.with(|link| {
        if link.pool.is_none() && !is_off() {
            link.pool = connect(link.address()?);
            if let Some(pool) = &link.pool {
                POOL_HEADER.store(core::ptr::from_ref(pool.header()).cast_mut(), SeqCst);
                IS_RECORDING.0.store(true, SeqCst);
            }
            // SAFETY: the page holds only the flag. Where pages are larger, this is skipped.
            unsafe {
                if libc::getauxval(libc::AT_PAGESZ) as usize == size_of::<Wiped>() {
                    libc::madvise(
                        (&raw const IS_RECORDING).cast_mut().cast(),
                        size_of::<Wiped>(),
                        libc::MADV_WIPEONFORK,
                    );
                }
            }
        }
        link.streams += 1;
        // SAFETY: it has no preconditions.
        let tid = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
        Some(Stream::new(link.pool?, link.streams, tid))
    });
    if opened.is_none() {
        switch_off();
    }
    opened
}

unsafe extern "C" fn forget_parent() {
    let _errno = KeepErrno::new();
    IS_RECORDING.0.store(false, Relaxed);
    POOL_HEADER.store(core::ptr::null_mut(), SeqCst);
    thread::forget_parent();
    marks::note_fork();
    // SAFETY: this is the child of a fork, and its one thread has just let go of the pool.
    guard::run(|| unsafe {
        for module in MODULES {
            (module.in_forked_child)();
        }
        mid_run::start();
        LINK.take_over(|link| {
            if let Some(pool) = link.pool.take() {
                libc::munmap(core::ptr::from_ref(pool.header()).cast_mut().cast(), pool.bytes());
            }
        });
    });
}
