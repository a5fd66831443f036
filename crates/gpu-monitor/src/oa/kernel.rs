//! What is needed of a kernel driver to open a stream of reports. i915 and xe each have their own ioctls.

use super::decoder::Decoder;
use super::device::Device;
use super::layout::Layout;
use super::set::Set;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

/// Both drivers give this number to the request that starts a stream.
const IOCTL_ENABLE: u64 = 0x6900;

pub struct StreamOptions {
    /// The kernel's id for the set's registers.
    pub config: u64,
    pub layout: Layout,
    /// A report comes every `2 << exponent` ticks.
    pub exponent: u64,
    /// The one context that is to be counted.
    pub context: Option<u32>,
}

/// In each method, `node` is the GPU's file in `/dev/dri`.
pub trait KernelDriver: Send {
    /// The sysctl that lets any user open a stream when it is 0.
    fn paranoid_setting(&self) -> &'static str;
    /// Fills in everything but the clock's limits. It must be called before the methods below.
    fn describe(&mut self, node: &File) -> io::Result<Device>;
    /// Gives a set's registers to the kernel, and returns its id for them.
    fn add_config(&self, node: &File, set: &Set) -> io::Result<u64>;
    fn remove_config(&self, node: &File, config: u64);
    /// Opens a stream that does not block, and that is not yet enabled.
    fn open_stream(&self, node: &File, options: StreamOptions) -> io::Result<File>;
    /// The present time, in the ticks of the reports' timestamps.
    fn now(&self, node: &File) -> io::Result<u64>;
    /// Decodes the result of one `read` of the stream. xe tells of lost reports by an error.
    fn decode(&self, stream: &File, read: io::Result<&[u8]>, decoder: &mut Decoder) -> io::Result<()>;
}

/// Tries again if the call is interrupted, as libdrm does.
///
/// # Safety
/// `argument` is what the request takes, and so is everything that it points to.
pub unsafe fn ioctl<T>(file: &File, request: u64, argument: *mut T) -> io::Result<i32> {
    loop {
        // SAFETY: the caller promises that the argument fits the request.
        let result = unsafe { libc::ioctl(file.as_raw_fd(), request as _, argument) };
        if result >= 0 {
            return Ok(result);
        }
        let error = io::Error::last_os_error();
        if !matches!(error.raw_os_error(), Some(libc::EINTR | libc::EAGAIN)) {
            return Err(error);
        }
    }
}

/// # Safety
/// As for [`ioctl`], and the request returns a new descriptor.
pub unsafe fn ioctl_opening_file<T>(file: &File, request: u64, argument: *mut T) -> io::Result<File> {
    // SAFETY: the caller promises that the argument fits, and that nothing else owns the descriptor.
    unsafe { Ok(File::from_raw_fd(ioctl(file, request, argument)?)) }
}

pub fn enable(stream: &File) -> io::Result<()> {
    // SAFETY: the request takes no argument.
    unsafe { ioctl::<()>(stream, IOCTL_ENABLE, std::ptr::null_mut()) }?;
    Ok(())
}

/// A set's id as both drivers take it: as text, with no NUL after it.
pub fn uuid_of(set: &Set) -> [u8; 36] {
    let mut uuid = [0; 36];
    let length = set.uuid.len().min(uuid.len());
    uuid[..length].copy_from_slice(&set.uuid.as_bytes()[..length]);
    uuid
}
