//! Calls any function of the current context by its name, to ask it something or to bind what is asked about.
//!
//! A snapshot serves every version of OpenGL and OpenGL ES. It does not work out what a context has: it asks,
//! and takes an error for "no such state".

use alloc::ffi::CString;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::CStr;
use framelight_api::gl;

/// No state that is asked for has more values than a matrix.
pub const MOST_VALUES: usize = 16;
const MOST_ARGUMENTS: usize = 8;
/// A lost context may report errors without end.
const MOST_ERRORS: usize = 16;
/// Names are looked for until this many in a row are unused.
const LONGEST_GAP: u32 = 20_000;

/// The caller clears the stack in every convention that Linux has, so a function may be given more integers than
/// it takes.
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize) -> usize;

/// Invariant: the context is current, and is neither inside `glBegin` nor compiling a list.
pub struct Driver<'a> {
    find: &'a dyn Fn(&CStr) -> usize,
    get_error: Option<Function>,
    pub is_es: bool,
}

impl<'a> Driver<'a> {
    /// # Safety
    /// `find` gives the address of each function of the context, or 0, and the invariant holds for as long as this
    /// lives.
    pub unsafe fn new(find: &'a dyn Fn(&CStr) -> usize) -> Self {
        let mut driver = Self { find, get_error: None, is_es: false };
        driver.get_error = driver.function("glGetError");
        // SAFETY: it gives null or a C string.
        driver.is_es = unsafe {
            let version = driver.call("glGetString", &[gl::VERSION as usize]);
            version != 0 && CStr::from_ptr(version as *const _).to_bytes().starts_with(b"OpenGL ES")
        };
        driver
    }

    fn function(&self, name: &str) -> Option<Function> {
        let address = (self.find)(&CString::new(name).ok()?);
        // SAFETY: it is 0 or the address of a function.
        unsafe { core::mem::transmute::<usize, Option<Function>>(address) }
    }

    /// # Safety
    /// The function takes only integers and pointers, and each pointer is valid for what it does with it.
    unsafe fn invoke(function: Option<Function>, arguments: &[usize]) -> usize {
        let mut padded = [0; MOST_ARGUMENTS];
        padded[..arguments.len()].copy_from_slice(arguments);
        let [a, b, c, d, e, f, g, h] = padded;
        // SAFETY: the caller's promise.
        function.map_or(0, |function| unsafe { function(a, b, c, d, e, f, g, h) })
    }

    /// # Safety
    /// As for `invoke`.
    pub unsafe fn call(&self, name: &str, arguments: &[usize]) -> usize {
        // SAFETY: the caller's promise.
        unsafe { Self::invoke(self.function(name), arguments) }
    }

    /// Clears the errors, and returns the first.
    pub fn take_error(&self) -> Option<u32> {
        let next = || {
            // SAFETY: it takes nothing.
            Some(unsafe { Self::invoke(self.get_error, &[]) } as u32).filter(|&error| error != gl::NO_ERROR)
        };
        let first = next()?;
        core::iter::from_fn(next).take(MOST_ERRORS).count();
        Some(first)
    }

    /// `None` if the context lacks the function or refuses the call. `pointers` follow `numbers`.
    ///
    /// # Safety
    /// As for `invoke`.
    pub unsafe fn try_call(&self, name: &str, numbers: &[u32], pointers: &[usize]) -> Option<usize> {
        let function = self.function(name)?;
        let arguments: Vec<_> =
            numbers.iter().map(|&number| number as usize).chain(pointers.iter().copied()).collect();
        // SAFETY: the caller's promise.
        let result = unsafe { Self::invoke(Some(function), &arguments) };
        self.take_error().is_none().then_some(result)
    }

    /// For a function that takes only integers. Returns whether the context took it.
    pub fn run(&self, name: &str, arguments: &[u32]) -> bool {
        // SAFETY: it takes no pointer.
        unsafe { self.try_call(name, arguments, &[]) }.is_some()
    }

    /// For a function such as `glDeleteTextures`.
    pub fn delete(&self, function: &str, name: u32) {
        // SAFETY: it reads one name.
        unsafe { self.try_call(function, &[1], &[&raw const name as usize]) };
    }

    /// For a function that takes only integers, and returns a boolean.
    pub fn is(&self, name: &str, arguments: &[u32]) -> Option<bool> {
        // SAFETY: it takes no pointer.
        unsafe { self.try_call(name, arguments, &[]) }.map(|answer| answer as u8 != 0)
    }

    /// For a getter that takes integers, and then a place for at most [`MOST_VALUES`] of `T`.
    pub fn values<T: Copy + Default>(&self, getter: &str, arguments: &[u32]) -> Option<[T; MOST_VALUES]> {
        let mut values = [T::default(); MOST_VALUES];
        // SAFETY: its one pointer has room for any state that is asked for.
        unsafe { self.try_call(getter, arguments, &[values.as_mut_ptr() as usize]) }.map(|_| values)
    }

    pub fn number(&self, getter: &str, arguments: &[u32]) -> Option<u32> {
        self.values::<u32>(getter, arguments).map(|values| values[0])
    }

    pub fn pointer(&self, getter: &str, arguments: &[u32]) -> u64 {
        self.values::<usize>(getter, arguments).map_or(0, |values| values[0] as u64)
    }

    /// It is 0 if the context has no such state.
    pub fn integer(&self, state: u32) -> u32 {
        self.number("glGetIntegerv", &[state]).unwrap_or(0)
    }

    /// For a getter that ends with a capacity and `outputs` more pointers, of which the first is for the length of
    /// a name and the last for the name. It also returns the numbers that come between those.
    pub fn name(&self, getter: &str, arguments: [u32; 2], outputs: usize) -> Option<(String, [u32; 2])> {
        let mut text = [0u8; 1024];
        let mut numbers = [0u32; 3];
        let mut pointers: Vec<_> =
            numbers.iter_mut().take(outputs - 1).map(|own| own as *mut u32 as usize).collect();
        pointers.push(text.as_mut_ptr() as usize);
        // SAFETY: each number has a place, and the name as much room as it is told.
        unsafe { self.try_call(getter, &[arguments[0], arguments[1], text.len() as u32], &pointers) }?;
        Some((CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?.into(), [numbers[1], numbers[2]]))
    }

    /// The names for which a function such as `glIsTexture` holds.
    pub fn names(&self, test: &str) -> Vec<u32> {
        let mut names = Vec::new();
        if self.is(test, &[0]).is_none() {
            return names;
        }
        let function = self.function(test);
        let mut name = 1;
        while name - names.last().unwrap_or(&0) <= LONGEST_GAP {
            // SAFETY: it takes a name.
            if unsafe { Self::invoke(function, &[name as usize]) } as u8 != 0 {
                names.push(name);
            }
            name += 1;
        }
        names
    }
}
