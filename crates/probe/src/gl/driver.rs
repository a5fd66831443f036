//! The probe's own way to the driver, for one context.

use crate::core::loader;
use crate::core::memory::Span;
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

    /// Ask only for what the context has, or the program would see the error.
    pub fn string(self, name: u32) -> &'static [u8] {
        // SAFETY: that is its type. It returns null or a C string that lasts as long as the context.
        unsafe {
            let get = self.function::<unsafe extern "C" fn(u32) -> *const c_char>(c"glGetString");
            get.map(|get| get(name))
                .filter(|text| !text.is_null())
                .map_or(&[], |text| CStr::from_ptr(text).to_bytes())
        }
    }

    pub fn directness(self, display: u64, context: u64) -> Directness {
        // SAFETY: that is its type, and the handles are those that were just made current.
        let answer = (self.api == Api::Glx).then(|| unsafe {
            self.function::<unsafe extern "C" fn(u64, u64) -> c_int>(c"glXIsDirect")
                .map(|is_direct| is_direct(display, context))
        });
        match answer.flatten() {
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
        let text = self.string(gl::VERSION);
        let mut digits = text.iter().filter(|byte| byte.is_ascii_digit()).map(|byte| byte - b'0');
        (text.starts_with(b"OpenGL ES"), digits.next().unwrap_or(0) * 10 + digits.next().unwrap_or(0))
    }

    pub fn extensions(self) -> Vec<&'static [u8]> {
        if self.version().1 < 30 {
            return self
                .string(gl::EXTENSIONS)
                .split(|&byte| byte == b' ')
                .filter(|name| !name.is_empty())
                .collect();
        }
        // SAFETY: those are their types, each index is below the count, and the names last as long as the context.
        let listed = || unsafe {
            let integer: unsafe extern "C" fn(u32, *mut u32) = self.function(c"glGetIntegerv")?;
            let string: unsafe extern "C" fn(u32, u32) -> *const c_char = self.function(c"glGetStringi")?;
            let mut count = 0;
            integer(gl::NUM_EXTENSIONS, &mut count);
            let names = (0..count).map(|index| string(gl::EXTENSIONS, index)).filter(|name| !name.is_null());
            Some(names.map(|name| CStr::from_ptr(name).to_bytes()).collect())
        };
        listed().unwrap_or_default()
    }

    pub fn has_extension(self, name: &str) -> bool {
        self.extensions().contains(&name.as_bytes())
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
            self.function::<unsafe extern "C" fn(u32, &mut u32)>(c"glGetIntegerv")
                .filter(|_| self.version().1 >= 20)
                .map(|get| get(gl::CURRENT_PROGRAM, &mut program))
        };
        program
    }

    pub fn description(self) -> [Span; 3] {
        [gl::VENDOR, gl::RENDERER, gl::VERSION].map(|name| Span::of(self.string(name)))
    }
}
