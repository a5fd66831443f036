//! Finds functions through the dynamic loader, for the probe and for the program.
//!
//! The probe exports the names that it records, so an ordinary lookup would find its own shim. Each search
//! here finds what would have been found without the probe, and leaves no error for `dlerror` that the
//! program would not have had.

use super::routes;
use super::sys::KeepErrno;
use super::thread::Thread;
use crate::{arch, shim_addresses};
use core::ffi::{CStr, c_char, c_int, c_void};
use core::marker::PhantomData;
use core::ptr::null_mut;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// Keeps the address of a function of libc's, which is looked for once.
fn cached(slot: &AtomicUsize, find: impl FnOnce() -> Option<usize>) -> usize {
    if slot.load(Relaxed) == 0 {
        slot.store(find().expect("glibc has the function"), Relaxed);
    }
    slot.load(Relaxed)
}

fn libc_dlsym() -> usize {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: the names are C strings.
    let versioned =
        |version: &&CStr| unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), version.as_ptr()) };
    cached(&ADDRESS, || {
        arch::DLSYM_VERSIONS.iter().map(versioned).find(|found| !found.is_null()).map(|found| found.addr())
    })
}

/// The `dlsym` that the program would have called: libc's, or another preloaded library's.
pub fn next_dlsym() -> usize {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    cached(&ADDRESS, || symbol(libc::RTLD_NEXT, c"dlsym"))
}

/// Leaves its verdict for `dlerror`.
fn symbol_by(dlsym: usize, handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the address is a `dlsym`. The handle is the program's, a pseudo-handle or held open.
    let address = unsafe { core::mem::transmute::<usize, Dlsym>(dlsym)(handle, name.as_ptr()) } as usize;
    (address != 0).then_some(address)
}

fn symbol(handle: *mut c_void, name: &CStr) -> Option<usize> {
    symbol_by(libc_dlsym(), handle, name)
}

fn clear_error() {
    // SAFETY: it has no preconditions.
    unsafe { libc::dlerror() };
}

/// Looks in a library that is already loaded, and in those it depends on.
fn symbol_in_library(path: *const c_char, name: &CStr) -> Option<usize> {
    // SAFETY: `path` is a C string from the loader, and `RTLD_NOLOAD` runs no code.
    let handle = unsafe { libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    if handle.is_null() {
        return None;
    }
    let found = symbol(handle, name);
    // SAFETY: this only returns the reference taken above.
    unsafe { real_dlclose(handle) };
    found.filter(|&address| !is_shim(name, address))
}

fn is_shim(name: &CStr, address: usize) -> bool {
    framelight_api::find(name.to_bytes()).is_some_and(|function| shim_addresses(function)[0] == address)
}

fn library_at(address: usize) -> Option<libc::Dl_info> {
    let mut info = core::mem::MaybeUninit::uninit();
    // SAFETY: `dladdr` takes any address, and fills `info` when it succeeds.
    unsafe { (libc::dladdr(address as *const c_void, info.as_mut_ptr()) != 0).then(|| info.assume_init()) }
}

/// Passes `action` the path of the library that holds `address`.
pub fn with_library_path(address: usize, action: impl FnOnce(&[u8])) {
    if let Some(library) = library_at(address) {
        // SAFETY: the loader's path is a C string.
        action(unsafe { CStr::from_ptr(library.dli_fname) }.to_bytes());
    }
}

/// Looks in the library that holds `address`.
pub fn find_beside(address: usize, name: &CStr) -> Option<usize> {
    let found = symbol_in_library(library_at(address)?.dli_fname, name);
    clear_error();
    found
}

/// Looks in the library of this name, if it is loaded, and keeps it loaded if the function is there.
pub fn find_in(library: &CStr, name: &CStr) -> Option<usize> {
    // SAFETY: the name is a C string, and `RTLD_NOLOAD` runs no code.
    let handle = unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    let found = if handle.is_null() { None } else { symbol(handle, name) };
    clear_error();
    found
}

/// The same, and the library may still be unloaded.
pub fn find_in_loaded(library: &CStr, name: &CStr) -> Option<usize> {
    let found = symbol_in_library(library.as_ptr(), name);
    clear_error();
    found
}

/// Looks in the global scope, after the probe.
pub fn find_next(name: &CStr) -> Option<usize> {
    let found = symbol(libc::RTLD_NEXT, name);
    clear_error();
    found
}

pub fn is_in_same_library(address: usize, other: usize) -> bool {
    let base = |address| library_at(address).map(|library| library.dli_fbase);
    base(address).is_some() && base(address) == base(other)
}

/// Whether `address` lies in a library whose file name begins with one of `prefixes`.
pub fn is_in_any(address: usize, prefixes: &[&[u8]]) -> bool {
    library_at(address).is_some_and(|library| {
        // SAFETY: the loader's path is a C string.
        let path = unsafe { CStr::from_ptr(library.dli_fname) }.to_bytes();
        let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
        prefixes.iter().any(|prefix| file.starts_with(prefix))
    })
}

/// A function of type `F`, which is looked for on first use.
pub struct Linked<F> {
    name: &'static str,
    address: AtomicUsize,
    function: PhantomData<F>,
}

impl<F: Copy> Linked<F> {
    pub const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicUsize::new(0), function: PhantomData }
    }

    /// Its library may have been unloaded.
    pub fn forget(&self) {
        self.address.store(0, Relaxed);
    }

    #[inline]
    pub fn get(&self) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        let mut address = self.address.load(Relaxed);
        if address == 0 {
            let _errno = KeepErrno::new();
            address = find_linked(self.name)?;
            self.address.store(address, Relaxed);
        }
        // SAFETY: `F` is a pointer to an unsafe function, whose callers vouch for its type.
        Some(unsafe { core::mem::transmute_copy(&address) })
    }
}

/// The next function of this name after the probe's own, in the version that programs are linked to today.
pub fn find_next_in_libc(name: &CStr) -> Option<usize> {
    // SAFETY: the names are C strings.
    let versioned =
        |version: &CStr| unsafe { libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), version.as_ptr()) }.addr();
    let Some(found) = symbol(libc::RTLD_NEXT, name) else {
        clear_error();
        return None;
    };
    // Before glibc 2.36, `dlsym` gives the oldest version here, and old conditions have another layout.
    let is_condition = arch::VERSIONED_FUNCTIONS.contains(&name);
    if is_condition && found == versioned(c"GLIBC_2.2.5") {
        Some(versioned(c"GLIBC_2.3.2"))
    } else {
        Some(found)
    }
}

/// The function that a linked reference to `name` would have reached without the probe.
pub fn find_linked(name: &str) -> Option<usize> {
    let mut terminated = [0; 128];
    terminated.get_mut(..name.len())?.copy_from_slice(name.as_bytes());
    let name = CStr::from_bytes_until_nul(&terminated).ok()?;
    // A plug-in's own dependencies are outside the global scope, and so is its GL library.
    let found = symbol(libc::RTLD_NEXT, name)
        .or_else(|| (1..).map_while(loaded_library).find_map(|path| symbol_in_library(path, name)));
    clear_error();
    found
}

/// The path of a loaded library, by load order. `dlopen` may not be called while iterating.
fn loaded_library(position: usize) -> Option<*const c_char> {
    struct Search(usize, Option<*const c_char>);
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid `info`, and `search` as it was given below.
        let (Search(remaining, found), path) = unsafe { (&mut *search.cast(), (*info).dlpi_name) };
        match remaining.checked_sub(1) {
            Some(fewer) => *remaining = fewer,
            None => *found = Some(path),
        }
        c_int::from(found.is_some())
    }
    let mut search = Search(position, None);
    // SAFETY: `visit` expects this `Search`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}

/// What the program's `dlsym` is to return, which may be 0. `None` if the real one is to answer.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub fn look_up_for_program(handle: *mut c_void, name: &CStr, caller: usize) -> Option<usize> {
    let _errno = KeepErrno::new();
    let function = framelight_api::find(name.to_bytes())?;
    Some(match find_for_program(handle, name, caller, shim_addresses(function)[0])? {
        0 => 0,
        // A library that looks a function up on behalf of a call is not the program.
        real if Thread::is_in_call() || is_variable(real) => real,
        real => routes::wrap(function, real),
    })
}

/// What the program's `dlsym` would have found if the probe did not export the name, at the address `own`.
/// That may be 0. `None` if the real `dlsym` cannot find the probe's.
pub fn find_for_program(handle: *mut c_void, name: &CStr, caller: usize, own: usize) -> Option<usize> {
    // Libraries come after the probe, so what is next for them cannot be a shim.
    if handle == libc::RTLD_NEXT && !is_in_executable(caller) {
        return None;
    }
    let real = match symbol_by(next_dlsym(), handle, name) {
        Some(found) if found == own => symbol(libc::RTLD_NEXT, name)
            .or_else(|| {
                find_beside(caller, name).filter(|&found| handle == libc::RTLD_DEFAULT && found != own)
            })
            // Fail once more, so that `dlerror` tells of it.
            .or_else(|| symbol(libc::RTLD_NEXT, name)),
        found => found,
    };
    Some(real.unwrap_or(0))
}

fn is_in_executable(address: usize) -> bool {
    // SAFETY: it has no preconditions.
    let headers = unsafe { libc::getauxval(libc::AT_PHDR) } as usize;
    is_in_same_library(address, headers)
}

/// Hand-written loaders give their pointer variables the names of the functions.
fn is_variable(address: usize) -> bool {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, address: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid `info` with that many headers.
        let (base, segments) = unsafe {
            ((*info).dlpi_addr, core::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into()))
        };
        let offset = (address as u64).wrapping_sub(base);
        c_int::from(segments.iter().any(|segment| {
            let is_data = segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_X == 0;
            is_data && offset.wrapping_sub(segment.p_vaddr) < segment.p_memsz
        }))
    }
    // SAFETY: `visit` only compares the address.
    unsafe { libc::dl_iterate_phdr(Some(visit), null_mut::<c_void>().with_addr(address)) != 0 }
}

/// # Safety
/// As for `dlclose`.
pub unsafe fn real_dlclose(handle: *mut c_void) -> c_int {
    type Dlclose = unsafe extern "C" fn(*mut c_void) -> c_int;
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    let real = cached(&ADDRESS, || symbol(libc::RTLD_NEXT, c"dlclose"));
    // SAFETY: the address is that of `dlclose`, and the caller vouches for the handle.
    unsafe { core::mem::transmute::<usize, Dlclose>(real)(handle) }
}
