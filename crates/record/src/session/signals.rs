//! The recorder's signals. They are blocked and read from a descriptor, so that the program can be
//! given exactly the dispositions that the recorder was started with.

use std::io;
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// These signals would end the recorder, and are meant for the program.
const FORWARDED: [i32; 6] =
    [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2];

/// Rust ignores `SIGPIPE` before `main`, so what it was has to be noted earlier still.
static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// glibc catches this signal of its own once there is a second thread, and keeps it from `sigaction`.
const SIGSETXID: i32 = 33;
static SETXID_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_IGNORED: extern "C" fn() = {
    extern "C" fn note() {
        PIPE_WAS_IGNORED.store(is_ignored(libc::SIGPIPE), Relaxed);
        SETXID_WAS_IGNORED.store(setxid_action(None)[0] == libc::SIG_IGN, Relaxed);
    }
    note
};

fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action nothing changes.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

fn set_ignored(signal: i32, ignored: bool) {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(signal, if ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
}

/// The kernel's `sigaction`: the handler, the flags, the restorer and the mask.
type KernelAction = [usize; 4];

/// Returns the action that `SIGSETXID` had, and gives it the new one, if any.
fn setxid_action(new: Option<&KernelAction>) -> KernelAction {
    const MASK_BYTES: usize = 8;
    let new = new.map_or(std::ptr::null(), std::ptr::from_ref);
    let mut old = KernelAction::default();
    // SAFETY: both actions are as large as the kernel's, and no caller installs a handler.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, SIGSETXID, new, &raw mut old, MASK_BYTES) };
    old
}

pub struct Received {
    pub number: i32,
    /// A terminal sends its signals to the program as well.
    pub from_terminal: bool,
}

impl Received {
    pub fn asks_to_stop(&self) -> bool {
        !matches!(self.number, libc::SIGUSR1 | libc::SIGUSR2)
    }
}

/// What the recorder has changed of the signals that it was started with.
#[derive(Clone, Copy)]
pub struct Original {
    mask: libc::sigset_t,
    child_ignored: bool,
}

impl Original {
    /// It is safe to call this between `fork` and `exec`.
    pub fn restore(&self) {
        set_ignored(libc::SIGCHLD, self.child_ignored);
        set_ignored(libc::SIGPIPE, PIPE_WAS_IGNORED.load(Relaxed));
        if SETXID_WAS_IGNORED.load(Relaxed) {
            setxid_action(Some(&[libc::SIG_IGN, 0, 0, 0]));
        }
        self.restore_mask();
    }

    fn restore_mask(&self) {
        // SAFETY: the mask is one that the kernel gave.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &self.mask, std::ptr::null_mut()) };
    }
}

pub struct Signals {
    pub descriptor: OwnedFd,
    pub original: Original,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let child_ignored = is_ignored(libc::SIGCHLD);
        set_ignored(libc::SIGCHLD, false);
        // SAFETY: zeros are an empty set.
        let mut caught: libc::sigset_t = unsafe { zeroed() };
        let mut mask = caught;
        // A signal that the recorder was told to ignore stays ignored. With SIGXFSZ blocked, a write past the
        // limit on files fails like any other.
        let forwarded = FORWARDED.into_iter().filter(|&signal| !is_ignored(signal));
        for signal in forwarded.chain([libc::SIGCHLD, libc::SIGXFSZ]) {
            // SAFETY: the set is initialized.
            unsafe { libc::sigaddset(&mut caught, signal) };
        }
        // SAFETY: both sets are initialized.
        let descriptor = unsafe {
            libc::sigprocmask(libc::SIG_BLOCK, &caught, &mut mask);
            libc::signalfd(-1, &caught, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK)
        };
        if descriptor == -1 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new.
        let descriptor = unsafe { OwnedFd::from_raw_fd(descriptor) };
        Ok(Self { descriptor, original: Original { mask, child_ignored } })
    }

    /// The next signal that is meant for the program.
    pub fn next(&self) -> Option<Received> {
        loop {
            let mut info = MaybeUninit::<libc::signalfd_siginfo>::uninit();
            // SAFETY: a signalfd fills the whole structure or fails.
            let info = unsafe {
                let read =
                    libc::read(self.descriptor.as_raw_fd(), info.as_mut_ptr().cast(), size_of_val(&info));
                if read <= 0 {
                    return None;
                }
                info.assume_init()
            };
            let number = info.ssi_signo as i32;
            if FORWARDED.contains(&number) {
                // A hang-up goes to the session's leader alone, which may be the recorder.
                return Some(Received {
                    number,
                    from_terminal: info.ssi_code == libc::SI_KERNEL && number != libc::SIGHUP,
                });
            }
        }
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        while self.next().is_some() {}
        self.original.restore_mask();
    }
}

pub fn send(pid: u32, signal: i32) {
    // SAFETY: the function takes no pointer.
    unsafe { libc::kill(pid as i32, signal) };
}
