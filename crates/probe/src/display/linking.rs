//! Finds the real function behind each hook.
//!
//! Nearly always a process has one copy of a library, and each name has one real function: its *usual* one.
//! But Python's wheels bring a libxcb of their own, outside the global scope, whose connections the system's
//! copy must never be given. Every use of a copy begins by connecting, so that is where a second one is
//! noticed. From then on the real function is found by who calls.
//!
//! A lookup takes the loader's lock, which a thread may hold while its constructor waits for the display.
//! So a library's functions are all found when it connects, and not later inside Xlib's own lock.

use super::hooks;
use crate::core::sys::{KeepErrno, Lock};
use crate::core::{loader, memory};
use alloc::vec::Vec;
use core::ffi::{CStr, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

/// Some library has a second copy. It holds for them all, since a copy of libxcb comes with copies of the libraries
/// that are built on it, and those never connect.
static HAS_COPIES: AtomicBool = AtomicBool::new(false);

pub struct Library {
    soname: &'static CStr,
}

impl Library {
    pub const fn new(soname: &'static CStr) -> Self {
        Self { soname }
    }
}

pub struct Function {
    pub name: &'static CStr,
    library: &'static Library,
    /// Gives the address of the probe's function of this name, or 0.
    hook: fn() -> usize,
    /// It is 0 until it has been found.
    usual: AtomicUsize,
    /// The state of its declaration, if its calls are recorded.
    pub declared: AtomicU64,
}

/// Where calls of one function from one place go.
#[derive(Clone, Copy)]
struct Binding {
    function: &'static Function,
    caller: usize,
    real: usize,
}

static BINDINGS: Lock<Vec<Binding>> = Lock::new(Vec::new());

impl Function {
    /// `name` ends with a NUL.
    pub const fn new(name: &'static str, library: &'static Library, hook: fn() -> usize) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("the name has no NUL") };
        Self { name, library, hook, usual: AtomicUsize::new(0), declared: AtomicU64::new(0) }
    }

    /// The one in the global scope, or else in the library of the usual name.
    #[inline]
    pub fn usual(&self) -> Option<usize> {
        match self.usual.load(Relaxed) {
            0 => self.find_usual(),
            usual => Some(usual),
        }
    }

    #[cold]
    fn find_usual(&self) -> Option<usize> {
        let _errno = KeepErrno::new();
        let found = loader::find_next(self.name)
            .or_else(|| loader::find_in_loaded(self.library.soname, self.name))?;
        self.usual.store(found, Relaxed);
        Some(found)
    }

    /// What a call from this address would have reached without the probe.
    #[inline]
    pub fn real(&'static self, caller: usize) -> Option<usize> {
        if !HAS_COPIES.load(Relaxed)
            && let Some(usual) = self.usual()
        {
            return Some(usual);
        }
        self.real_by_caller(caller)
    }

    #[cold]
    fn real_by_caller(&'static self, caller: usize) -> Option<usize> {
        let _errno = KeepErrno::new();
        let is_this = |binding: &&Binding| binding.caller == caller && core::ptr::eq(binding.function, self);
        if let Some(binding) = BINDINGS.with_unguarded(|bindings| bindings.iter().find(is_this).copied()) {
            return Some(binding.real);
        }
        let real = self.find_for(caller)?;
        BINDINGS.with_unguarded(|bindings| {
            if bindings.try_reserve(1).is_ok() {
                bindings.push(Binding { function: self, caller, real });
            }
        });
        Some(real)
    }

    fn find_for(&self, caller: usize) -> Option<usize> {
        let is_real = |found: &usize| *found != (self.hook)();
        loader::find_next(self.name)
            .or_else(|| loader::find_beside(caller, self.name).filter(is_real))
            .or_else(|| self.usual())
            .or_else(|| loader::find_linked(self.name.to_str().ok()?).filter(is_real))
    }

    /// The same as [`Self::real`], for a function that makes a connection.
    pub fn real_for_connecting(&self, caller: usize) -> Option<usize> {
        let _errno = KeepErrno::new();
        let real = self.find_for(caller)?;
        if self.usual() != Some(real) {
            HAS_COPIES.store(true, Relaxed);
            return Some(real);
        }
        for function in hooks::all().filter(|function| core::ptr::eq(function.library, self.library)) {
            function.usual();
        }
        Some(real)
    }
}

/// A call of a hooked function.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub function: &'static Function,
    pub real: usize,
    /// Calls the real function with the program's arguments.
    pub forwarder: &'a dyn Fn() -> usize,
}

impl Call<'_> {
    #[inline(always)]
    pub fn forward(self) -> usize {
        (self.forwarder)()
    }

    /// Whether it goes to the copy of the library that the probe's own calls go to.
    pub fn is_usual(self) -> bool {
        self.function.usual.load(Relaxed) == self.real
    }
}

/// What the program's `dlsym` is to return, which may be 0. `None` if the real one is to answer.
pub fn look_up_for_program(handle: *mut c_void, name: &CStr, caller: usize) -> Option<usize> {
    let _errno = KeepErrno::new();
    let function = hooks::HOOKED.iter().find(|function| function.name == name)?;
    let hook = (function.hook)();
    let real = loader::find_for_program(handle, name, caller, hook)?;
    Some(if real != 0 && function.usual() == Some(real) { hook } else { real })
}

/// Forgets the functions of libraries that have been unloaded: they may come back elsewhere.
pub fn forget_unloaded() {
    for function in hooks::all() {
        let usual = function.usual.load(Relaxed);
        if usual != 0 && !memory::kernel_can_read(usual) {
            function.usual.store(0, Relaxed);
        }
    }
    BINDINGS.with_unguarded(Vec::clear);
}

/// # Safety
/// Only in the child of a fork.
pub unsafe fn forget_parent() {
    // SAFETY: the caller's promise. The parent's list may be half changed, so it is leaked.
    unsafe { BINDINGS.take_over(|bindings| core::ptr::write(bindings, Vec::new())) };
}
