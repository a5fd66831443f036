//! The process's link with the recorder: made at the first call, and again after a fork.

use crate::stream::Stream;
use crate::sys::{self, KeepErrno, Lock, Once};
use crate::{compute, gl, gstreamer, marks, replayable, thread, tracker, vulkan};
use core::ffi::{CStr, c_int};
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use framelight_meters::Request;
use framelight_meters::cupti::text_at;
use framelight_wire::address::{self, Address};
use framelight_wire::clock::TickSource;
use framelight_wire::control::Control;
use framelight_wire::options::Options;
use framelight_wire::pool::Pool;
use framelight_wire::tracepoint::Detail;

const NO_KEY: u64 = u64::MAX;

/// Alone in its page, which the kernel zeroes in any child. `_Fork` and `clone` run no handlers.
#[repr(align(4096))]
struct Wiped(AtomicBool);

static IS_RECORDING: Wiped = Wiped(AtomicBool::new(false));
static OFF: AtomicBool = AtomicBool::new(false);
static OPTIONS: AtomicU32 = AtomicU32::new(0);
static THREAD_KEY: AtomicU64 = AtomicU64::new(NO_KEY);
static LINK: Lock<Link> = Lock::new(Link { address: [0; 192], address_bytes: 0, pool: None, streams: 0 });

struct Link {
    /// A copy of the variable, since the program may clear its environment.
    address: [u8; 192],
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

pub fn remember_address() {
    LINK.with(|link| link.address().is_some());
}

pub fn has_recorder() -> bool {
    !is_off() && LINK.with(|link| link.address().is_some())
}

fn is_off() -> bool {
    OFF.load(Relaxed)
}

#[inline(always)]
pub fn may_record() -> bool {
    IS_RECORDING.0.load(Relaxed) || may_start()
}

#[cold]
fn may_start() -> bool {
    if !is_off() && LINK.with(|link| link.pool.is_some() && !IS_RECORDING.0.load(Relaxed) && !is_off()) {
        // SAFETY: a pool whose flag was wiped is the parent's.
        unsafe { forget_parent() };
    }
    !is_off()
}

/// From now on, calls are only forwarded.
pub fn switch_off<T>() -> Option<T> {
    OFF.store(true, SeqCst);
    IS_RECORDING.0.store(false, SeqCst);
    None
}

/// What is to be measured, in a pass of a profile.
pub fn request() -> Option<&'static Request> {
    static REQUEST: Once<Option<Request>> = Once::new();
    // SAFETY: the name is a C string, and so is the value if there is one.
    let read = || Some(Request::parse(&unsafe { text_at(libc::getenv(Request::VARIABLE.as_ptr()) as u64) }));
    REQUEST.get_or_try(read)?.as_ref()
}

pub fn gpu_detail() -> Detail {
    LINK.with(|link| link.address().map_or(Detail::Off, |address| address.gpu))
}

#[inline(always)]
pub fn options() -> Options {
    Options(OPTIONS.load(Relaxed))
}

/// Whether any option needs a hook round a call.
#[inline(always)]
pub fn has_extras() -> bool {
    options().has(Options(!Options::PASSIVE.0))
}

pub fn with_control<R>(action: impl FnOnce(&Control) -> Option<R>) -> Option<R> {
    action(LINK.with(|link| link.pool)?.control()?)
}

/// The options that are not switched off just now.
pub fn active_options() -> Options {
    let paused = LINK.with(|link| link.address().map_or(Options::NONE, |address| address.paused));
    let toggled = with_control(|control| Some(Options(control.toggled.load(Relaxed))));
    options() & (options() ^ paused ^ toggled.unwrap_or_default())
}

pub fn thread_key() -> Option<libc::pthread_key_t> {
    THREAD_KEY.load(Relaxed).try_into().ok()
}

/// What a new thread needs: the clock, and the key whose destructor ends its stream.
pub fn prepare() -> Option<(TickSource, libc::pthread_key_t)> {
    let prepared = LINK.with(|link| {
        let Address { ticks: clock, options, .. } = link.address()?;
        OPTIONS.store(options.0, Relaxed);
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
    prepared.or_else(switch_off)
}

pub fn open_stream() -> Option<Stream> {
    let _errno = KeepErrno::new();
    let opened = LINK.with(|link| {
        if link.pool.is_none() && !is_off() {
            link.pool = connect(link.address()?);
            IS_RECORDING.0.store(link.pool.is_some(), Relaxed);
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
    opened.or_else(switch_off)
}

unsafe extern "C" fn forget_parent() {
    let _errno = KeepErrno::new();
    IS_RECORDING.0.store(false, Relaxed);
    thread::forget_parent();
    gstreamer::forget_parent();
    // SAFETY: this is the child of a fork, and its one thread has just let go of the pool.
    unsafe {
        compute::forget_parent();
        gl::forget_contexts();
        replayable::forget_parent();
        tracker::forget_parent();
        vulkan::forget_devices();
        marks::note_fork();
        LINK.take_over(|link| {
            if let Some(pool) = link.pool.take() {
                libc::munmap(core::ptr::from_ref(pool.header()).cast_mut().cast(), pool.bytes());
            }
        });
    }
}

struct Descriptor(c_int);

impl Descriptor {
    fn new(descriptor: c_int) -> Option<Self> {
        (descriptor >= 0).then(|| Self(descriptor))
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's own. The raw call is no cancellation point.
        unsafe { libc::syscall(libc::SYS_close, self.0) };
    }
}

/// Keeps no descriptor, so the program may close or number its own as it likes.
fn connect(address: Address) -> Option<Pool> {
    let socket = dial(address.socket, true).or_else(|| dial(address.socket, false))?;
    let shared = create_pool();
    // The token alone tells the recorder that this process's calls are missing.
    let sent = send(&socket, address.token, shared.as_ref().map(|(_, memory)| memory));
    shared.filter(|_| sent).map(|(pool, _)| pool)
}

fn dial(name: &str, is_abstract: bool) -> Option<Descriptor> {
    let mut target = libc::sockaddr_un { sun_family: libc::AF_UNIX as _, sun_path: [0; 108] };
    for (to, from) in target.sun_path[usize::from(is_abstract)..].iter_mut().zip(name.bytes()) {
        *to = from as _;
    }
    let length = size_of::<libc::sa_family_t>() + 1 + name.len();
    // SAFETY: it takes no pointer.
    let socket = Descriptor::new(unsafe {
        libc::socket(libc::AF_UNIX, libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC, 0)
    })?;
    // SAFETY: `length` is within `target`, because an address limits the name.
    retry(|| unsafe { libc::syscall(libc::SYS_connect, socket.0, &target, length) }).then_some(socket)
}

fn retry(call: impl Fn() -> libc::c_long) -> bool {
    loop {
        match call() {
            0.. => return true,
            _ if sys::errno() == libc::EINTR => {}
            _ => return false,
        }
    }
}

fn create_pool() -> Option<(Pool, Descriptor)> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    // A memfd is a file: growing it past the limit on files would kill the program.
    let bytes =
        Some(Pool::FULL_BYTES.min(limit.rlim_cur as usize)).filter(|&bytes| bytes >= Pool::bytes_for(1))?;
    // SAFETY: the mapping is a new one, of a new file of zeros that is sealed against shrinking.
    // It is unmapped only in the child of a fork.
    unsafe {
        let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
        let memory = Descriptor::new(libc::memfd_create(c"framelight".as_ptr(), flags))?;
        if libc::ftruncate(memory.0, bytes as _) != 0
            || libc::fcntl(memory.0, libc::F_ADD_SEALS, libc::F_SEAL_SHRINK) != 0
        {
            return None;
        }
        let base =
            libc::mmap(null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED, memory.0, 0);
        if base == libc::MAP_FAILED {
            return None;
        }
        libc::madvise(base, bytes, libc::MADV_DONTDUMP);
        Some((Pool::new(NonNull::new(base.cast())?, bytes), memory))
    }
}

fn send(socket: &Descriptor, token: &str, attached: Option<&Descriptor>) -> bool {
    #[repr(C)]
    struct Rights {
        header: libc::cmsghdr,
        descriptor: c_int,
    }
    let mut data = libc::iovec { iov_base: token.as_ptr().cast_mut().cast(), iov_len: token.len() };
    let mut rights = attached.map(|attached| Rights {
        header: libc::cmsghdr {
            cmsg_len: size_of::<libc::cmsghdr>() + size_of::<c_int>(),
            cmsg_level: libc::SOL_SOCKET,
            cmsg_type: libc::SCM_RIGHTS,
        },
        descriptor: attached.0,
    });
    let message = libc::msghdr {
        msg_name: null_mut(),
        msg_namelen: 0,
        msg_iov: &mut data,
        msg_iovlen: 1,
        msg_controllen: if rights.is_some() { size_of::<Rights>() } else { 0 },
        msg_control: rights.as_mut().map_or(null_mut(), |rights| core::ptr::from_mut(rights).cast()),
        msg_flags: 0,
    };
    // SAFETY: all that `message` points to outlives the call.
    retry(|| unsafe { libc::syscall(libc::SYS_sendmsg, socket.0, &message, libc::MSG_NOSIGNAL) })
}
