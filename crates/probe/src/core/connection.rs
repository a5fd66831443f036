//! Reaches the recorder through its socket, to hand over a pool or to ask for the board.

use crate::core::sys;
use core::ffi::c_int;
use core::ptr::{NonNull, null_mut};
use framelight_wire::address::{Address, TOKEN_BYTES};
use framelight_wire::pool::Pool;
use framelight_wire::waits::BOARD_REQUEST;

/// A recorder answers within a round, unless it has been stopped.
const BOARD_PATIENCE_SECONDS: libc::time_t = 1;

pub struct Descriptor(pub c_int);

impl Descriptor {
    pub fn new(descriptor: c_int) -> Option<Self> {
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
pub fn connect(address: Address) -> Option<Pool> {
    let socket = dial(address.socket, true).or_else(|| dial(address.socket, false))?;
    let shared = create_pool();
    // The token alone tells the recorder that this process's calls are missing.
    let sent = send(&socket, address.token.as_bytes(), shared.as_ref().map(|(_, memory)| memory));
    shared.filter(|_| sent).map(|(pool, _)| pool)
}

fn dial(name: &str, is_abstract: bool) -> Option<Descriptor> {
    let mut target = libc::sockaddr_un { sun_family: libc::AF_UNIX as _, sun_path: [0; 108] };
    // An abstract name begins with a NUL.
    let start = if is_abstract { 1 } else { 0 };
    for (to, from) in target.sun_path[start..].iter_mut().zip(name.bytes()) {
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

/// The part of a message that carries one descriptor.
#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    descriptor: c_int,
}

fn send(socket: &Descriptor, bytes: &[u8], attached: Option<&Descriptor>) -> bool {
    let mut data = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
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

/// Gets the board's file from the recorder, for a process that cannot open it through `/proc`.
pub fn ask_for_board(address: Address) -> Option<Descriptor> {
    let socket = dial(address.socket, true).or_else(|| dial(address.socket, false))?;
    let mut request = [BOARD_REQUEST; TOKEN_BYTES + 1];
    request[..TOKEN_BYTES].copy_from_slice(address.token.as_bytes());
    if !send(&socket, &request, None) {
        return None;
    }
    let patience = libc::timeval { tv_sec: BOARD_PATIENCE_SECONDS, tv_usec: 0 };
    let mut byte = 0u8;
    let mut data = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    // SAFETY: zeros are valid in both structures, and all that they point to outlives the calls.
    unsafe {
        let mut rights: Rights = core::mem::zeroed();
        let mut message: libc::msghdr = core::mem::zeroed();
        message.msg_iov = &mut data;
        message.msg_iovlen = 1;
        message.msg_control = (&raw mut rights).cast();
        message.msg_controllen = size_of::<Rights>();
        let patience_bytes = size_of_val(&patience) as libc::socklen_t;
        libc::setsockopt(
            socket.0,
            libc::SOL_SOCKET,
            libc::SO_RCVTIMEO,
            (&raw const patience).cast(),
            patience_bytes,
        );
        let received = libc::syscall(libc::SYS_recvmsg, socket.0, &mut message, libc::MSG_CMSG_CLOEXEC);
        if received != 1 || rights.header.cmsg_type != libc::SCM_RIGHTS {
            return None;
        }
        Descriptor::new(rights.descriptor)
    }
}
