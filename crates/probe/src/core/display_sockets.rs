//! What the hooks of waits need to know of the connections to display servers. Nothing here locks.

use super::per_thread::per_thread;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

/// Each is a [`Socket`] in one word, or 0.
static SOCKETS: [AtomicU64; 16] = [const { AtomicU64::new(0) }; 16];

per_thread! {
    static AWAITS_REPLY: bool;
}

/// It may have been closed unseen, and the inode then tells it from the descriptor's next file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Socket {
    pub fd: i32,
    /// The kernel gives sockets inodes of 32 bits.
    pub inode: u32,
}

impl Socket {
    pub fn of(fd: i32) -> Option<Self> {
        let mut status = core::mem::MaybeUninit::<libc::stat>::uninit();
        // SAFETY: the kernel fills all of it when the call succeeds.
        unsafe {
            let has_failed = libc::syscall(libc::SYS_fstat, fd, status.as_mut_ptr()) != 0;
            if has_failed { None } else { Some(Self { fd, inode: status.assume_init_ref().st_ino as u32 }) }
        }
    }

    fn to_word(self) -> u64 {
        (self.fd as u64) << 32 | u64::from(self.inode)
    }

    fn from_word(word: u64) -> Option<Self> {
        (word != 0).then_some(Self { fd: (word >> 32) as i32, inode: word as u32 })
    }
}

pub fn add(socket: Socket) {
    remove(socket.fd);
    for slot in &SOCKETS {
        if slot.compare_exchange(0, socket.to_word(), Relaxed, Relaxed).is_ok() {
            return;
        }
    }
}

pub fn remove(fd: i32) {
    for slot in &SOCKETS {
        if Socket::from_word(slot.load(Relaxed)).is_some_and(|socket| socket.fd == fd) {
            slot.store(0, Relaxed);
        }
    }
}

pub fn all() -> impl Iterator<Item = Socket> {
    SOCKETS.iter().filter_map(|slot| Socket::from_word(slot.load(Relaxed)))
}

/// Runs a function that waits for the server to answer a request.
#[inline(always)]
pub fn await_reply(wait: impl FnOnce() -> usize) -> usize {
    let was_waiting = AWAITS_REPLY.replace(true);
    let result = wait();
    AWAITS_REPLY.set(was_waiting);
    result
}

pub fn is_awaiting_reply() -> bool {
    AWAITS_REPLY.get()
}
