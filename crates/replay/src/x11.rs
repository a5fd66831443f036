//! Plain X windows, for a replay that is to be watched.

use crate::Error;
use libloading::Library;
use std::ffi::{CStr, c_char};

pub struct Screen {
    library: Library,
    pub display: usize,
}

impl Screen {
    pub fn open() -> Result<Self, Error> {
        // SAFETY: Xlib may be loaded at any time, and that is the function's type.
        unsafe {
            let library = Library::new("libX11.so.6").map_err(|cause| Error::NoWindow(cause.to_string()))?;
            let mut screen = Self { library, display: 0 };
            screen.display = screen.function::<unsafe extern "C" fn(usize) -> usize>(c"XOpenDisplay")(0);
            if screen.display == 0 { Err(Error::NoWindow("there is no X server".into())) } else { Ok(screen) }
        }
    }

    /// # Safety
    /// `F` is the function's type.
    unsafe fn function<F: Copy>(&self, name: &CStr) -> F {
        // SAFETY: the caller's promise, and the library stays loaded.
        *unsafe { self.library.get(name.to_bytes_with_nul()) }.expect("Xlib has the function")
    }

    pub fn open_window(&self, [width, height]: [u32; 2]) -> usize {
        type Create = unsafe extern "C" fn(usize, usize, i32, i32, u32, u32, u32, usize, usize) -> usize;
        // SAFETY: those are the functions' types, and the display is open.
        unsafe {
            let root =
                self.function::<unsafe extern "C" fn(usize) -> usize>(c"XDefaultRootWindow")(self.display);
            let window = self.function::<Create>(c"XCreateSimpleWindow")(
                self.display,
                root,
                0,
                0,
                width,
                height,
                0,
                0,
                0,
            );
            let title = c"framelight replay".as_ptr();
            self.function::<unsafe extern "C" fn(usize, usize, *const c_char)>(c"XStoreName")(
                self.display,
                window,
                title,
            );
            self.function::<unsafe extern "C" fn(usize, usize)>(c"XMapWindow")(self.display, window);
            self.function::<unsafe extern "C" fn(usize, i32)>(c"XSync")(self.display, 0);
            window
        }
    }

    pub fn close_window(&self, window: usize) {
        // SAFETY: that is its type, and the window is one of this display's.
        unsafe {
            self.function::<unsafe extern "C" fn(usize, usize)>(c"XDestroyWindow")(self.display, window)
        }
    }
}
