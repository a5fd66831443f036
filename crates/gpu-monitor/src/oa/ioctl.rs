//! What i915 and xe have in common: ioctls whose arguments are words, and the steps of opening a stream.

use super::decoder::Decoder;
use super::{Device, Set};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

pub const ENABLE: u64 = 0x6900;

/// # Safety
/// `argument` is what that request takes, and so is all that it points to.
pub unsafe fn ioctl(file: &File, request: u64, argument: *mut u64) -> io::Result<i32> {
    loop {
        // SAFETY: the caller's promise.
        match (unsafe { libc::ioctl(file.as_raw_fd(), request as _, argument) }, io::Error::last_os_error()) {
            (result @ 0.., _) => return Ok(result),
            (_, error) if matches!(error.raw_os_error(), Some(libc::EINTR | libc::EAGAIN)) => {}
            (_, error) => return Err(error),
        }
    }
}

/// # Safety
/// As for [`ioctl`], and the request returns a new descriptor.
pub unsafe fn open_by(file: &File, request: u64, argument: *mut u64) -> io::Result<File> {
    // SAFETY: the caller's promise.
    unsafe { ioctl(file, request, argument).map(|descriptor| File::from_raw_fd(descriptor)) }
}

/// A set's id as four and a half words, with `count` in the last half.
pub fn uuid_words(set: &Set, count: usize) -> [u64; 5] {
    let mut bytes = [0; 40];
    bytes.iter_mut().zip(set.uuid.bytes().take(36)).for_each(|(to, from)| *to = from);
    bytes[36..].copy_from_slice(&(count as u32).to_le_bytes());
    std::array::from_fn(|place| u64::from_le_bytes(bytes.as_chunks().0[place]))
}

pub struct Opening {
    pub config: u64,
    pub layout: super::Layout,
    /// A report comes every 2 to the power of one more than this ticks.
    pub exponent: u64,
    pub context: Option<u32>,
}

pub trait Kernel: Send {
    /// The setting that lets anyone open a stream.
    fn paranoia(&self) -> &'static str;
    /// Fills in all but the clock's limits.
    fn describe(&mut self, node: &File) -> io::Result<Device>;
    fn add_config(&self, node: &File, set: &Set) -> io::Result<u64>;
    fn remove_config(&self, node: &File, config: u64);
    /// It does not block, and is not yet enabled.
    fn open(&self, node: &File, opening: Opening) -> io::Result<File>;
    /// The time in the reports' ticks.
    fn now(&self, node: &File) -> io::Result<u64>;
    /// Takes what one `read` of the stream gave.
    fn decode(&self, stream: &File, read: io::Result<&[u8]>, decoder: &mut Decoder) -> io::Result<()>;
}
