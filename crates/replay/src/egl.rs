//! The few functions of EGL that framelight calls itself, from a library that is opened at run time.
//!
//! Every call here is safe for the same reasons: EGL refuses a handle that is not valid, each list of
//! attributes is given its terminator, and each result has a place to go.
//!
//! `khronos-egl` does not serve, because it panics when a call fails without raising an error, which
//! `eglGetPlatformDisplay` may do for a platform that has no display.

use libloading::Library;
use std::ffi::{CStr, c_char};

pub const PLATFORM_DEVICE: u32 = 0x313f;
pub const PLATFORM_SURFACELESS: u32 = 0x31dd;
pub const PLATFORM_X11: u32 = 0x31d5;
pub const OPENGL_API: u32 = 0x30a2;
pub const OPENGL_ES_API: u32 = 0x30a0;

// Attributes of configs.
pub const ALPHA_SIZE: i32 = 0x3021;
pub const BLUE_SIZE: i32 = 0x3022;
pub const GREEN_SIZE: i32 = 0x3023;
pub const RED_SIZE: i32 = 0x3024;
pub const DEPTH_SIZE: i32 = 0x3025;
pub const STENCIL_SIZE: i32 = 0x3026;
pub const SAMPLES: i32 = 0x3031;
pub const SURFACE_TYPE: i32 = 0x3033;
pub const PBUFFER_BIT: i32 = 1;
pub const WINDOW_BIT: i32 = 4;
pub const RENDERABLE_TYPE: i32 = 0x3040;
pub const OPENGL_ES2_BIT: i32 = 4;
pub const OPENGL_BIT: i32 = 8;
pub const COLOR_COMPONENT_TYPE: i32 = 0x3339;
pub const COLOR_COMPONENT_TYPE_FLOAT: i32 = 0x333b;

// Attributes of surfaces.
pub const HEIGHT: i32 = 0x3056;
pub const WIDTH: i32 = 0x3057;
pub const GL_COLORSPACE: i32 = 0x309d;
pub const GL_COLORSPACE_SRGB: i32 = 0x3089;

// Attributes of contexts.
pub const CONTEXT_MAJOR_VERSION: i32 = 0x3098;
pub const CONTEXT_MINOR_VERSION: i32 = 0x30fb;
pub const CONTEXT_FLAGS: i32 = 0x30fc;
pub const CONTEXT_DEBUG_BIT: i32 = 1;
pub const CONTEXT_FORWARD_COMPATIBLE_BIT: i32 = 2;
pub const CONTEXT_PROFILE_MASK: i32 = 0x30fd;
pub const CONTEXT_CORE_PROFILE_BIT: i32 = 1;
pub const CONTEXT_COMPATIBILITY_PROFILE_BIT: i32 = 2;
pub const CONTEXT_FORWARD_COMPATIBLE: i32 = 0x31b1;

const NONE: i32 = 0x3038;
const MOST_CONFIGS: usize = 2048;

/// The default is `EGL_NO_CONFIG_KHR`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Config(usize);

/// The default is `EGL_NO_CONTEXT`.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(transparent)]
pub struct Context(usize);

/// The default is `EGL_NO_SURFACE`.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(transparent)]
pub struct Surface(usize);

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{0}")]
    Library(libloading::Error),
    #[error("{cause}")]
    Function { name: &'static str, cause: libloading::Error },
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        #[derive(Clone, Copy)]
        pub struct Egl {
            $($name: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        impl Egl {
            /// Opens the library for good.
            pub fn load() -> Result<Self, LoadError> {
                // SAFETY: any program may open EGL. Those are the functions' types, and it is never closed.
                unsafe {
                    let library = std::mem::ManuallyDrop::new(Library::new("libEGL.so.1").map_err(LoadError::Library)?);
                    Ok(Self {$(
                        $name: *library
                            .get(stringify!($name).as_bytes())
                            .map_err(|cause| LoadError::Function { name: stringify!($name), cause })?,
                    )*})
                }
            }
        }
    };
}

functions! {
    eglBindAPI(u32) -> u32;
    eglChooseConfig(usize, *const i32, &mut Config, i32, &mut i32) -> u32;
    eglCreateContext(usize, Config, Context, *const i32) -> Context;
    eglCreatePbufferSurface(usize, Config, *const i32) -> Surface;
    eglCreateWindowSurface(usize, Config, usize, *const i32) -> Surface;
    eglDestroyContext(usize, Context) -> u32;
    eglDestroySurface(usize, Surface) -> u32;
    eglGetConfigAttrib(usize, Config, i32, &mut i32) -> u32;
    eglGetConfigs(usize, *mut Config, i32, &mut i32) -> u32;
    eglGetDisplay(usize) -> usize;
    eglGetPlatformDisplay(u32, usize, *const isize) -> usize;
    eglGetProcAddress(*const c_char) -> usize;
    eglInitialize(usize, &mut i32, &mut i32) -> u32;
    eglMakeCurrent(usize, Surface, Surface, Context) -> u32;
    eglSwapBuffers(usize, Surface) -> u32;
    eglSwapInterval(usize, i32) -> u32;
}

fn terminated(attributes: &[(i32, i32)]) -> Vec<i32> {
    attributes.iter().flat_map(|&(name, value)| [name, value]).chain([NONE]).collect()
}

impl Egl {
    /// The address of a function of EGL or OpenGL, or 0.
    pub fn address(&self, name: &CStr) -> usize {
        // SAFETY: the name is a C string.
        unsafe { (self.eglGetProcAddress)(name.as_ptr()) }
    }

    /// Chooses OpenGL or OpenGL ES for the contexts that this thread creates from now on.
    pub fn bind_api(&self, api: u32) {
        // SAFETY: see the module.
        unsafe { (self.eglBindAPI)(api) };
    }

    fn initialize(self, handle: usize) -> Option<Display> {
        // SAFETY: see the module.
        let has_started = unsafe { (self.eglInitialize)(handle, &mut 0, &mut 0) } != 0;
        has_started.then_some(Display { egl: self, handle })
    }

    /// # Safety
    /// `native` is what the platform takes for a display, and is never closed.
    pub unsafe fn platform_display(self, platform: u32, native: usize) -> Option<Display> {
        // SAFETY: the caller's promise, and the attributes may be null.
        self.initialize(unsafe { (self.eglGetPlatformDisplay)(platform, native, std::ptr::null()) })
    }

    pub fn surfaceless_display(self) -> Option<Display> {
        // SAFETY: this platform takes only the default display.
        unsafe { self.platform_display(PLATFORM_SURFACELESS, 0) }
    }

    pub fn first_device_display(self) -> Option<Display> {
        type QueryDevices = unsafe extern "C" fn(i32, &mut usize, &mut i32) -> u32;
        let mut device = 0;
        // SAFETY: that is the function's type, there is room for one device, and the device is EGL's own.
        unsafe {
            let query =
                std::mem::transmute::<usize, Option<QueryDevices>>(self.address(c"eglQueryDevicesEXT"))?;
            query(1, &mut device, &mut 0);
            self.platform_display(PLATFORM_DEVICE, device)
        }
    }

    pub fn default_display(self) -> Option<Display> {
        // SAFETY: 0 is `EGL_DEFAULT_DISPLAY`.
        self.initialize(unsafe { (self.eglGetDisplay)(0) })
    }
}

/// A display that has been initialised, and is never terminated.
pub struct Display {
    pub egl: Egl,
    handle: usize,
}

impl Display {
    pub fn configs(&self) -> Vec<Config> {
        let mut configs = vec![Config::default(); MOST_CONFIGS];
        let mut count = 0;
        // SAFETY: see the module.
        unsafe {
            (self.egl.eglGetConfigs)(self.handle, configs.as_mut_ptr(), MOST_CONFIGS as i32, &mut count)
        };
        configs.truncate(count as usize);
        configs
    }

    /// The best match, or the default if there is none.
    pub fn choose_config(&self, attributes: &[(i32, i32)]) -> Config {
        let mut config = Config::default();
        // SAFETY: see the module.
        unsafe {
            (self.egl.eglChooseConfig)(self.handle, terminated(attributes).as_ptr(), &mut config, 1, &mut 0)
        };
        config
    }

    /// It is 0 if the driver does not know the attribute.
    pub fn config_attribute(&self, config: Config, attribute: i32) -> i32 {
        let mut value = 0;
        // SAFETY: see the module.
        unsafe { (self.egl.eglGetConfigAttrib)(self.handle, config, attribute, &mut value) };
        value
    }

    pub fn create_context(
        &self,
        config: Config,
        shared: Option<Context>,
        attributes: &[(i32, i32)],
    ) -> Option<Context> {
        let attributes = terminated(attributes);
        // SAFETY: see the module.
        let context = unsafe {
            (self.egl.eglCreateContext)(self.handle, config, shared.unwrap_or_default(), attributes.as_ptr())
        };
        (context.0 != 0).then_some(context)
    }

    pub fn destroy_context(&self, context: Context) {
        // SAFETY: see the module.
        unsafe { (self.egl.eglDestroyContext)(self.handle, context) };
    }

    pub fn create_pbuffer(&self, config: Config, attributes: &[(i32, i32)]) -> Option<Surface> {
        // SAFETY: see the module.
        let surface = unsafe {
            (self.egl.eglCreatePbufferSurface)(self.handle, config, terminated(attributes).as_ptr())
        };
        (surface.0 != 0).then_some(surface)
    }

    /// # Safety
    /// `window` is one of this display's platform, and outlives the surface.
    pub unsafe fn create_window_surface(
        &self,
        config: Config,
        window: usize,
        attributes: &[(i32, i32)],
    ) -> Option<Surface> {
        let attributes = terminated(attributes);
        // SAFETY: the caller's promise, and see the module.
        let surface =
            unsafe { (self.egl.eglCreateWindowSurface)(self.handle, config, window, attributes.as_ptr()) };
        (surface.0 != 0).then_some(surface)
    }

    pub fn destroy_surface(&self, surface: Surface) {
        // SAFETY: see the module.
        unsafe { (self.egl.eglDestroySurface)(self.handle, surface) };
    }

    /// Returns whether the driver agreed.
    pub fn make_current(&self, context: Context, draw: Option<Surface>, read: Option<Surface>) -> bool {
        // SAFETY: see the module.
        unsafe {
            (self.egl.eglMakeCurrent)(
                self.handle,
                draw.unwrap_or_default(),
                read.unwrap_or_default(),
                context,
            ) != 0
        }
    }

    /// Leaves the thread with no context.
    pub fn release_current(&self) {
        self.make_current(Context::default(), None, None);
    }

    pub fn swap_buffers(&self, surface: Surface) {
        // SAFETY: see the module.
        unsafe { (self.egl.eglSwapBuffers)(self.handle, surface) };
    }

    pub fn set_swap_interval(&self, interval: i32) {
        // SAFETY: see the module.
        unsafe { (self.egl.eglSwapInterval)(self.handle, interval) };
    }
}
