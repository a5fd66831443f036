//! The exported symbols that more than one module has a part in.
//!
//! A lookup by library handle skips preloaded libraries, so `dlsym` is hooked. `dlopen` is not: it
//! searches by its caller's `RUNPATH`. Sanitizers call `dlsym` before libc is ready, so a name that
//! the probe does not record must reach the real `dlsym` with no other call into libc.

use crate::arch::{self, DlsymAnswer};
use crate::core::loader::{self, Linked};
use crate::core::routes;
use crate::{MODULES, display, gl, gstreamer, sdk, video, waits};
use core::ffi::{CStr, c_char, c_int, c_void};

/// The table that `framelight.h` describes. It only ever grows at its end, and a change to anything in it
/// needs a new symbol.
#[repr(C)]
struct SdkTable {
    tracing: sdk::Table,
    range_profiler: gl::range_profiler::Table,
}

#[cfg_attr(not(test), unsafe(export_name = "framelight_sdk_v1"))]
static SDK_TABLE: SdkTable = SdkTable { tracing: sdk::TABLE, range_profiler: gl::range_profiler::TABLE };

arch::define_dlsym!(look_up);

/// # Safety
/// The arguments are those of a call of `dlsym`, and its return address.
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
unsafe extern "C" fn look_up(handle: *mut c_void, name: *const c_char, caller: usize) -> DlsymAnswer {
    let forward = DlsymAnswer { address: 0, forward_to: loader::next_dlsym() };
    // SAFETY: `name` is a C string.
    if name.is_null() || !unsafe { may_be_recorded(name.cast()) } {
        return forward;
    }
    // SAFETY: `name` is a C string.
    let name = unsafe { CStr::from_ptr(name) };
    let answer = loader::look_up_for_program(handle, name, caller)
        .or_else(|| display::look_up_for_program(handle, name, caller))
        .or_else(|| video::look_up_for_program(handle, name, caller));
    match answer {
        Some(address) => DlsymAnswer { address, forward_to: 0 },
        None => forward,
    }
}

/// `avcodec_`, `cairo_`, `xcb_`, `wl_` or `X`; or `gl` or `egl`, then a capital. It rules out `glob`, which sanitizers look up.
///
/// # Safety
/// `name` is a C string.
unsafe fn may_be_recorded(name: *const u8) -> bool {
    // SAFETY: each byte is read only if the one before it was not the NUL.
    unsafe {
        let starts_with =
            |prefix: &[u8]| (0..prefix.len()).all(|place| name.add(place).read_volatile() == prefix[place]);
        if [&b"avcodec_"[..], b"cairo_", b"xcb_", b"wl_", b"X"].into_iter().any(starts_with) {
            return true;
        }
        let name = if *name == b'e' { name.add(1) } else { name };
        *name == b'g' && *name.add(1) == b'l' && (*name.add(2)).is_ascii_uppercase()
    }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    // SAFETY: the program vouches for the handle.
    let status = unsafe { loader::real_dlclose(handle) };
    routes::forget_unmapped();
    for module in MODULES {
        (module.after_unload)();
    }
    status
}

/// `gstreamer` notes which element the new thread works for, and `waits` notes who started it.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn pthread_create(
    thread: usize,
    attributes: usize,
    routine: gstreamer::Routine,
    data: *mut c_void,
) -> c_int {
    static REAL: Linked<usize> = Linked::new("pthread_create");
    let Some(real) = REAL.get() else { return libc::EAGAIN };
    // SAFETY: the first two arguments are the program's, and each routine comes with its own data.
    unsafe {
        gstreamer::create_thread(routine, data, |routine, data| {
            waits::create_thread(real, [thread, attributes, routine as usize, data as usize])
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_of_recorded_apis_are_looked_at() {
        // SAFETY: each is a C string.
        let is_looked_at = |name: &CStr| unsafe { may_be_recorded(name.as_ptr().cast()) };
        assert!(
            [c"glClear", c"glXSwapBuffers", c"eglGetDisplay", c"cairo_fill"].into_iter().all(is_looked_at)
        );
        assert!([c"xcb_connect", c"wl_proxy_marshal", c"XPutImage"].into_iter().all(is_looked_at));
        assert!(![c"glob", c"xdr_int", c"gl", c"e", c"", c"cairo", c"malloc"].into_iter().any(is_looked_at));
    }
}
