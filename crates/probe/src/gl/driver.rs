//! The probe's own way to the driver, for one context.

use crate::core::loader;

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use framelight_api::{Api, gl};
use framelight_gpu_queries::gl::{Meters, Timing};
use framelight_wire::record::Directness;

/// Invariant: it is used only while its context is current on the calling thread.
#[derive(Clone, Copy)]
pub struct Driver {
    pub api: Api,
    get_proc_address: unsafe extern "C" fn(*const c_char) -> usize,
}

impl Driver {
    /// `make_current` is the function that made the context current, which tells whose it is.
    pub fn beside(api: Api, make_current: usize) -> Option<Self> {
        let name = if api == Api::Glx { c"glXGetProcAddressARB" } else { c"eglGetProcAddress" };
        let address =
            loader::find_beside(make_current, name).or_else(|| loader::find_linked(name.to_str().ok()?))?;
        // SAFETY: it is the function of that name.
        Some(Self { api, get_proc_address: unsafe { core::mem::transmute_copy(&address) } })
    }

    /// # Safety
    /// `F` is the function's type.
    pub unsafe fn function<F>(self, name: &CStr) -> Option<F> {
        // SAFETY: the name is a C string, and the caller vouches for the type.
        unsafe {
            let address = (self.get_proc_address)(name.as_ptr());
            (address != 0).then(|| core::mem::transmute_copy(&address))
        }
    }

    /// The driver's own string, which dies with its context. Ask only for what the context has, or the
    /// program would see the error.
    fn with_string<R>(self, name: u32, look: impl FnOnce(&[u8]) -> R) -> R {
        // SAFETY: that is its type. It returns null or a C string, and the context is current meanwhile.
        let text = unsafe {
            let text = self
                .function::<unsafe extern "C" fn(u32) -> *const c_char>(c"glGetString")
                .map(|get| get(name));
            text.filter(|text| !text.is_null()).map(|text| CStr::from_ptr(text))
        };
        look(text.unwrap_or_default().to_bytes())
    }

    pub fn string(self, name: u32) -> Vec<u8> {
        self.with_string(name, <[u8]>::to_vec)
    }

    pub fn directness(self, display: u64, context: u64) -> Directness {
        if self.api != Api::Glx {
            return Directness::Unknown;
        }
        // SAFETY: that is its type, and the handles are those that were just made current.
        let answer = unsafe {
            self.function::<unsafe extern "C" fn(u64, u64) -> c_int>(c"glXIsDirect")
                .map(|is_direct| is_direct(display, context))
        };
        match answer {
            None => Directness::Unknown,
            Some(0) => Directness::Indirect,
            Some(_) => Directness::Direct,
        }
    }

    /// This one may be asked at any time.
    pub fn current_context(self) -> u64 {
        let name = if self.api == Api::Glx { c"glXGetCurrentContext" } else { c"eglGetCurrentContext" };
        // SAFETY: that is its type.
        unsafe { self.function::<unsafe extern "C" fn() -> u64>(name).map_or(0, |get| get()) }
    }

    /// Whether it is OpenGL ES, and its version as ten times the major plus the minor.
    pub fn version(self) -> (bool, u8) {
        self.with_string(gl::VERSION, parse_version)
    }

    pub fn extensions(self) -> Vec<Vec<u8>> {
        if self.version().1 < 30 {
            return self.with_string(gl::EXTENSIONS, |all| {
                all.split(|&byte| byte == b' ').filter(|name| !name.is_empty()).map(Vec::from).collect()
            });
        }
        // SAFETY: those are their types, each index is below the count, and each name is null or a C string.
        let listed = || unsafe {
            let integer: unsafe extern "C" fn(u32, *mut u32) = self.function(c"glGetIntegerv")?;
            let string: unsafe extern "C" fn(u32, u32) -> *const c_char = self.function(c"glGetStringi")?;
            let mut count = 0;
            integer(gl::NUM_EXTENSIONS, &mut count);
            let names = (0..count).map(|index| string(gl::EXTENSIONS, index)).filter(|name| !name.is_null());
            Some(names.map(|name| CStr::from_ptr(name).to_bytes().to_vec()).collect())
        };
        listed().unwrap_or_default()
    }

    pub fn has_extension(self, name: &str) -> bool {
        self.extensions().iter().any(|known| known == name.as_bytes())
    }

    pub fn meters(self, timing: Timing) -> Option<Meters> {
        // SAFETY: it is the context's own way to its functions, and the meters are kept with the context.
        unsafe { Meters::open(&|name| self.function(name).unwrap_or(0), timing) }
    }

    /// The program that the next draw will use, by its name.
    pub fn current_program(self) -> u32 {
        let mut program = 0;
        // SAFETY: that is its type, and the version has that state.
        unsafe {
            if self.version().1 >= 20
                && let Some(get) = self.function::<unsafe extern "C" fn(u32, &mut u32)>(c"glGetIntegerv")
            {
                get(gl::CURRENT_PROGRAM, &mut program);
            }
        }
        program
    }
}

fn parse_version(text: &[u8]) -> (bool, u8) {
    let mut digits = text.iter().filter(|byte| byte.is_ascii_digit()).map(|byte| byte - b'0');
    let major = digits.next().unwrap_or(0);
    let minor = digits.next().unwrap_or(0);
    (text.starts_with(b"OpenGL ES"), major * 10 + minor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_from_each_kind_of_string() {
        assert_eq!(parse_version(b"4.6 (Core Profile) Mesa 22.3.6"), (false, 46));
        assert_eq!(parse_version(b"OpenGL ES 3.2 NVIDIA 580.65"), (true, 32));
        assert_eq!(parse_version(b"OpenGL ES-CM 1.1 Mesa"), (true, 11));
        assert_eq!(parse_version(b""), (false, 0));
    }
}
