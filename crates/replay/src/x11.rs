//! Plain X windows, for a replay that is to be watched.

use crate::Error;
use crate::image::Image;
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

    /// The image has three channels. It is shown only on a screen with eight bits of each.
    pub fn show(&self, window: usize, image: &Image) {
        type Create =
            unsafe extern "C" fn(usize, usize, u32, i32, i32, *const u8, u32, u32, i32, i32) -> usize;
        type Put = unsafe extern "C" fn(usize, usize, usize, usize, i32, i32, i32, i32, u32, u32);
        const Z_PIXMAP: i32 = 2;
        let pixels: Vec<u8> =
            image.bytes.as_chunks().0.iter().flat_map(|&[red, green, blue]| [blue, green, red, 0]).collect();
        let [width, height] = image.size;
        let display = self.display;
        // SAFETY: those are the functions' types. The pixels outlive the image, and `XFree` leaves them alone.
        unsafe {
            let number = self.function::<unsafe extern "C" fn(usize) -> i32>(c"XDefaultScreen")(display);
            let of_screen =
                |name| self.function::<unsafe extern "C" fn(usize, i32) -> usize>(name)(display, number);
            let depth =
                self.function::<unsafe extern "C" fn(usize, i32) -> u32>(c"XDefaultDepth")(display, number);
            if depth != 24 {
                return;
            }
            let visual = of_screen(c"XDefaultVisual");
            let own = self.function::<Create>(c"XCreateImage")(
                display,
                visual,
                depth,
                Z_PIXMAP,
                0,
                pixels.as_ptr(),
                width,
                height,
                32,
                0,
            );
            if own != 0 {
                self.function::<Put>(c"XPutImage")(
                    display,
                    window,
                    of_screen(c"XDefaultGC"),
                    own,
                    0,
                    0,
                    0,
                    0,
                    width,
                    height,
                );
                self.function::<unsafe extern "C" fn(usize)>(c"XFree")(own);
            }
            self.function::<unsafe extern "C" fn(usize, i32)>(c"XSync")(display, 0);
        }
    }

    pub fn close_window(&self, window: usize) {
        // SAFETY: that is its type, and the window is one of this display's.
        unsafe {
            self.function::<unsafe extern "C" fn(usize, usize)>(c"XDestroyWindow")(self.display, window)
        }
    }
}
