//! Contexts and surfaces from EGL, whichever window system the program used.

use crate::gl::Gl;
use crate::job::Error;
use crate::window::Screen;
use libloading::Library;
use std::ffi::c_char;
use std::ptr::null;

const NONE: i32 = 0x3038;
const PLATFORM_X11: u32 = 0x31d5;
const PLATFORM_DEVICE: u32 = 0x313f;
const PLATFORM_SURFACELESS: u32 = 0x31dd;
const SURFACE_TYPE: i32 = 0x3033;
const PBUFFER_BIT: i32 = 1;
const WINDOW_BIT: i32 = 4;
const COMPONENT_TYPE: i32 = 0x3339;
const COMPONENT_FLOAT: i32 = 0x333b;
const FORMAT: [i32; 7] = [0x3024, 0x3023, 0x3022, 0x3021, 0x3025, 0x3026, 0x3031];
const WIDTH: i32 = 0x3057;
const HEIGHT: i32 = 0x3056;
const SRGB: [i32; 2] = [0x309d, 0x3089];
pub const OPENGL_API: u32 = 0x30a2;
const OPENGL_ES_API: u32 = 0x30a0;
pub const MAJOR: i32 = 0x3098;
pub const MINOR: i32 = 0x30fb;
pub const FLAGS: i32 = 0x30fc;
pub const PROFILE: i32 = 0x30fd;

/// Bits of red, green, blue, alpha, depth and stencil; samples; and whether it is sRGB.
pub type Format = [u32; 8];

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Profile {
    pub is_es: bool,
    pub version: [i32; 2],
    pub is_core: bool,
    /// Debug, forward-compatible and robust, as GLX and EGL both number them.
    pub flags: i32,
}

impl std::fmt::Display for Profile {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let ([major, minor], es) = (self.version, if self.is_es { " ES" } else { "" });
        write!(f, "a context of OpenGL{es} {major}.{minor}{}", if self.is_core { " core" } else { "" })
    }
}

#[derive(Clone, Copy)]
pub struct Surface {
    pub handle: usize,
    pub config: usize,
    window: Option<usize>,
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        impl Functions {
            fn load() -> Result<Self, libloading::Error> {
                // SAFETY: those are the functions' types, and the library is never unloaded.
                unsafe {
                    let library = std::mem::ManuallyDrop::new(Library::new("libEGL.so.1")?);
                    Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* })
                }
            }
        }
    };
}

functions! {
    eglBindAPI(u32) -> u32;
    eglCreateContext(usize, usize, usize, *const i32) -> usize;
    eglCreatePbufferSurface(usize, usize, *const i32) -> usize;
    eglCreateWindowSurface(usize, usize, usize, *const i32) -> usize;
    eglDestroyContext(usize, usize) -> u32;
    eglDestroySurface(usize, usize) -> u32;
    eglGetConfigAttrib(usize, usize, i32, &mut i32) -> u32;
    eglGetConfigs(usize, *mut usize, i32, &mut i32) -> u32;
    eglGetDisplay(usize) -> usize;
    eglGetPlatformDisplay(u32, usize, *const isize) -> usize;
    eglGetProcAddress(*const c_char) -> usize;
    eglInitialize(usize, &mut i32, &mut i32) -> u32;
    eglMakeCurrent(usize, usize, usize, usize) -> u32;
    eglSwapBuffers(usize, usize) -> u32;
    eglSwapInterval(usize, i32) -> u32;
}

/// Every call of EGL below is safe for the same reasons: it refuses a handle that is not valid, each
/// list is ended, and each result has a place to go.
pub struct Display {
    egl: Functions,
    handle: usize,
    screen: Option<Screen>,
}

impl Display {
    pub fn open(in_window: bool) -> Result<Self, Error> {
        let egl = Functions::load().map_err(|cause| Error::NoDriver(cause.to_string()))?;
        let screen = in_window.then(Screen::open).transpose()?;
        // SAFETY: see the type.
        let handle = unsafe {
            let starts = |&display: &usize| (egl.eglInitialize)(display, &mut 0, &mut 0) != 0;
            let of =
                |platform, native| Some((egl.eglGetPlatformDisplay)(platform, native, null())).filter(starts);
            let first_device = || {
                let query: Option<unsafe extern "C" fn(i32, &mut usize, &mut i32) -> u32> =
                    std::mem::transmute((egl.eglGetProcAddress)(c"eglQueryDevicesEXT".as_ptr()));
                let mut device = 0;
                query?(1, &mut device, &mut 0);
                of(PLATFORM_DEVICE, device)
            };
            match &screen {
                Some(screen) => of(PLATFORM_X11, screen.display),
                None => of(PLATFORM_SURFACELESS, 0)
                    .or_else(first_device)
                    .or_else(|| Some((egl.eglGetDisplay)(0)).filter(starts)),
            }
        };
        Ok(Self {
            handle: handle.ok_or(Error::NoDriver("EGL has no display that works".into()))?,
            egl,
            screen,
        })
    }

    pub fn gl(&self) -> Gl {
        let find = self.egl.eglGetProcAddress;
        // SAFETY: the name is a C string.
        Gl::new(move |name| unsafe { find(name.as_ptr()) })
    }

    /// The configuration that comes nearest.
    pub fn config(&self, format: Format, is_window: bool) -> usize {
        let (mut configs, mut count) = ([0; 2048], 0);
        // SAFETY: see the type.
        unsafe {
            (self.egl.eglGetConfigs)(self.handle, configs.as_mut_ptr(), configs.len() as i32, &mut count)
        };
        let get = |config, name| {
            let mut value = 0;
            // SAFETY: see the type.
            unsafe { (self.egl.eglGetConfigAttrib)(self.handle, config, name, &mut value) };
            value
        };
        let distance = |&config: &usize| -> u32 {
            // Too few bits is far worse than too many.
            let apart = |(name, wanted): (i32, u32)| {
                wanted.checked_sub(get(config, name) as u32).map_or(1, |short| short * 100)
                    + wanted.abs_diff(get(config, name) as u32)
            };
            FORMAT.into_iter().zip(format.map(|bits| bits.min(64))).map(apart).sum::<u32>()
                + u32::from(get(config, COMPONENT_TYPE) == COMPONENT_FLOAT)
        };
        let fits = |&config: &usize| {
            get(config, SURFACE_TYPE) & if is_window { WINDOW_BIT } else { PBUFFER_BIT } != 0
        };
        configs.into_iter().take(count as usize).filter(fits).min_by_key(distance).unwrap_or(0)
    }

    /// It suits any surface where the driver allows that, and otherwise those of `config`.
    pub fn create_context(
        &self,
        profile: Profile,
        shared: usize,
        config: impl FnOnce() -> usize,
    ) -> Option<usize> {
        let [major, minor] = profile.version;
        let mut wanted = vec![MAJOR, major, MINOR, minor];
        if !profile.is_es {
            wanted.extend([
                FLAGS,
                profile.flags & if major >= 3 { 3 } else { 1 },
                PROFILE,
                if profile.is_core { 1 } else { 2 },
            ]);
        }
        wanted.push(NONE);
        // SAFETY: see the type.
        let create = |config| unsafe {
            (self.egl.eglBindAPI)(if profile.is_es { OPENGL_ES_API } else { OPENGL_API });
            Some((self.egl.eglCreateContext)(self.handle, config, shared, wanted.as_ptr()))
                .filter(|&context| context != 0)
        };
        create(0).or_else(|| create(config()))
    }

    pub fn destroy_context(&self, context: usize) {
        // SAFETY: see the type.
        unsafe { (self.egl.eglDestroyContext)(self.handle, context) };
    }

    /// A window only if the program had one and there is a screen.
    pub fn create_surface(&self, size: [u32; 2], format: Format, is_offscreen: bool) -> Option<Surface> {
        let window = self.screen.as_ref().filter(|_| !is_offscreen).map(|screen| screen.open_window(size));
        let config = self.config(format, window.is_some());
        let create = |colour: &[i32]| {
            let extent: &[i32] =
                if window.is_some() { &[] } else { &[WIDTH, size[0] as i32, HEIGHT, size[1] as i32] };
            let wanted = [extent, colour, &[NONE]].concat();
            // SAFETY: see the type.
            let handle = unsafe {
                match window {
                    Some(window) => {
                        (self.egl.eglCreateWindowSurface)(self.handle, config, window, wanted.as_ptr())
                    }
                    None => (self.egl.eglCreatePbufferSurface)(self.handle, config, wanted.as_ptr()),
                }
            };
            (handle != 0).then_some(Surface { handle, config, window })
        };
        (format[7] != 0).then(|| create(&SRGB)).flatten().or_else(|| create(&[]))
    }

    /// It must not be current.
    pub fn destroy_surface(&self, surface: Surface) {
        // SAFETY: see the type.
        unsafe { (self.egl.eglDestroySurface)(self.handle, surface.handle) };
        self.screen.as_ref().zip(surface.window).inspect(|(screen, window)| screen.close_window(*window));
    }

    pub fn make_current(&self, context: usize, draw: usize, read: usize) -> bool {
        // SAFETY: see the type.
        unsafe {
            let is_current = (self.egl.eglMakeCurrent)(self.handle, draw, read, context) != 0;
            if self.screen.is_some() && draw != 0 {
                (self.egl.eglSwapInterval)(self.handle, 0);
            }
            is_current
        }
    }

    pub fn swap(&self, surface: Surface) {
        // SAFETY: see the type.
        surface.window.inspect(|_| _ = unsafe { (self.egl.eglSwapBuffers)(self.handle, surface.handle) });
    }
}
