//! Notes each picture that FFmpeg's libavcodec gives the program, with its time in the clip. A player's own
//! rate is then known, whatever it does with the pictures.
//!
//! A process may have several copies of the library, each loaded by a plug-in of its own. The call must reach
//! the copy that made the decoder, and a decoder begins with a pointer into that copy.
//!
//! Decoding alone is no reason to record a process, so nothing is noted until it has made a call.

use crate::core::loader;
use crate::core::module::Module;
use crate::core::process;
use crate::core::sys::{KeepErrno, Lock};
use crate::core::thread::with_thread;
use core::ffi::{CStr, c_char, c_int, c_uint};
use framelight_wire::display::VideoFrame;

const RECEIVE_FRAME: &CStr = c"avcodec_receive_frame";
/// The major versions of libavcodec whose layouts are those below: FFmpeg 4 to 8.
const KNOWN_MAJORS: core::ops::RangeInclusive<c_uint> = 58..=62;
const MEDIA_TYPE_VIDEO: c_int = 0;
const NO_TIMESTAMP: i64 = i64::MIN;

pub const MODULE: Module = Module { in_forked_child, after_unload, ..Module::DEFAULT };

/// The start of an `AVCodecContext`.
#[repr(C)]
struct Decoder {
    class: usize,
    log_level_offset: c_int,
    media_type: c_int,
}

/// The start of an `AVFrame`.
#[repr(C)]
struct Frame {
    before_timestamp: [u8; 136],
    timestamp: i64,
}

/// An `AVRational`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Fraction {
    numerator: c_int,
    denominator: c_int,
}

type ReceiveFrame = unsafe extern "C" fn(*const Decoder, *const Frame) -> c_int;
type GetFraction = unsafe extern "C" fn(*const Decoder, *const c_char, c_int, &mut Fraction) -> c_int;

#[derive(Clone, Copy)]
struct Library {
    /// The `class` of its decoders.
    class: usize,
    receive_frame: ReceiveFrame,
    /// `None` if its version is not known.
    get_fraction: Option<GetFraction>,
}

/// The copies that were last used, the latest first. The program needs them even after the probe has failed.
static LIBRARIES: Lock<[Option<Library>; 4]> = Lock::new([None; 4]);

fn after_unload() {
    LIBRARIES.with_unguarded(|known| known.fill(None));
}

/// # Safety
/// Only in the child of a fork.
unsafe fn in_forked_child() {
    // SAFETY: the caller's promise.
    unsafe { LIBRARIES.take_over(|known| known.fill(None)) };
}

impl Library {
    fn find(class: usize) -> Option<Self> {
        // Another preloaded library may wrap the function too.
        let wrapper = loader::find_next(RECEIVE_FRAME)
            .filter(|&next| !loader::is_in_any(next, &[b"libavcodec", b"libffmpeg"]));
        let receive_frame = wrapper
            .or_else(|| loader::find_beside(class, RECEIVE_FRAME).filter(|&found| !is_own(found)))
            .or_else(|| loader::find_linked(RECEIVE_FRAME.to_str().ok()?).filter(|&found| !is_own(found)))?;
        let version = loader::find_beside(class, c"avcodec_version");
        let get_fraction = loader::find_beside(class, c"av_opt_get_q");
        // SAFETY: each is the function of its name, which has had that type in every version.
        unsafe {
            let major = version
                .map(|found| core::mem::transmute::<usize, unsafe extern "C" fn() -> c_uint>(found)() >> 16);
            let get_fraction =
                get_fraction.filter(|_| major.is_some_and(|major| KNOWN_MAJORS.contains(&major)));
            Some(Self {
                class,
                receive_frame: core::mem::transmute::<usize, ReceiveFrame>(receive_frame),
                get_fraction: get_fraction.map(|found| core::mem::transmute::<usize, GetFraction>(found)),
            })
        }
    }

    fn of(class: usize) -> Option<Self> {
        let _errno = KeepErrno::new();
        let known = LIBRARIES
            .with_unguarded(|known| known.iter().flatten().find(|known| known.class == class).copied());
        if known.is_some() {
            return known;
        }
        let found = Self::find(class)?;
        LIBRARIES.with_unguarded(|known| {
            known.rotate_right(1);
            known[0] = Some(found);
        });
        Some(found)
    }

    /// The frame's time in the clip, if it is a picture and has one.
    ///
    /// # Safety
    /// The decoder is this library's, and has just filled the frame.
    unsafe fn position_ns(self, decoder: *const Decoder, frame: *const Frame) -> Option<i64> {
        let get_fraction = self.get_fraction?;
        let mut time_base = Fraction::default();
        // SAFETY: the caller's promise, and the version has these layouts.
        unsafe {
            if (*decoder).media_type != MEDIA_TYPE_VIDEO
                || get_fraction(decoder, c"pkt_timebase".as_ptr(), 0, &mut time_base) < 0
            {
                return None;
            }
            to_ns((*frame).timestamp, time_base)
        }
    }
}

/// What the program's `dlsym` would have found without the probe, which may be 0. `None` for any other name.
pub fn look_up_for_program(
    handle: *mut core::ffi::c_void,
    name: &core::ffi::CStr,
    caller: usize,
) -> Option<usize> {
    if name != c"avcodec_receive_frame" {
        return None;
    }
    let _errno = KeepErrno::new();
    loader::find_for_program(handle, name, caller, avcodec_receive_frame as *const () as usize)
}

/// A search from the program's own file finds the probe's function first.
fn is_own(address: usize) -> bool {
    loader::is_in_same_library(address, is_own as *const () as usize)
}

fn to_ns(timestamp: i64, time_base: Fraction) -> Option<i64> {
    if timestamp == NO_TIMESTAMP || time_base.numerator <= 0 || time_base.denominator <= 0 {
        return None;
    }
    let ns = i128::from(timestamp) * i128::from(time_base.numerator) * 1_000_000_000
        / i128::from(time_base.denominator);
    ns.try_into().ok()
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn avcodec_receive_frame(decoder: *const Decoder, frame: *const Frame) -> c_int {
    // SAFETY: the program passes a decoder, which in every version begins with its class.
    let class = if decoder.is_null() { 0 } else { unsafe { (*decoder).class } };
    let Some(library) = Library::of(class) else { return -libc::ENOSYS };
    // SAFETY: the arguments are the program's.
    let status = unsafe { (library.receive_frame)(decoder, frame) };
    if status == 0 && process::is_connected() {
        let _errno = KeepErrno::new();
        // SAFETY: the call has succeeded.
        if let Some(position_ns) = unsafe { library.position_ns(decoder, frame) } {
            with_thread(|thread| thread.send(VideoFrame { decoder: decoder.addr() as u64, position_ns }));
        }
    }
    status
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_needs_a_timestamp_and_a_time_base() {
        let ntsc = Fraction { numerator: 1001, denominator: 30_000 };
        assert_eq!(to_ns(30, ntsc), Some(1_001_000_000));
        assert_eq!(to_ns(-30, ntsc), Some(-1_001_000_000));
        assert_eq!(to_ns(NO_TIMESTAMP, ntsc), None);
        assert_eq!(to_ns(i64::MAX, ntsc), None);
        assert_eq!(to_ns(30, Fraction { numerator: 0, denominator: 1 }), None);
    }
}
