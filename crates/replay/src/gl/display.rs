//! Creates the contexts and surfaces that come nearest to the program's, on whatever EGL offers here.

use super::functions::Gl;
use crate::Error;
use crate::egl::{self, Config, Context, Egl};
use crate::x11::Screen;

/// What a surface is made of.
#[derive(Clone, Copy, PartialEq)]
pub struct Format {
    /// The bits of red, green, blue, alpha, depth and stencil, and then the samples.
    pub sizes: [u32; 7],
    pub is_srgb: bool,
}

const SIZE_ATTRIBUTES: [i32; 7] = [
    egl::RED_SIZE,
    egl::GREEN_SIZE,
    egl::BLUE_SIZE,
    egl::ALPHA_SIZE,
    egl::DEPTH_SIZE,
    egl::STENCIL_SIZE,
    egl::SAMPLES,
];

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Profile {
    pub is_es: bool,
    pub version: [i32; 2],
    pub is_core: bool,
    /// Debug, forward-compatible and robust, as GLX and EGL both number them.
    pub flags: i32,
}

impl Profile {
    fn attributes(self) -> Vec<(i32, i32)> {
        let [major, minor] = self.version;
        let mut attributes = vec![(egl::CONTEXT_MAJOR_VERSION, major), (egl::CONTEXT_MINOR_VERSION, minor)];
        if !self.is_es {
            let mut allowed_flags = egl::CONTEXT_DEBUG_BIT;
            if major >= 3 {
                allowed_flags |= egl::CONTEXT_FORWARD_COMPATIBLE_BIT;
            }
            let mask = if self.is_core {
                egl::CONTEXT_CORE_PROFILE_BIT
            } else {
                egl::CONTEXT_COMPATIBILITY_PROFILE_BIT
            };
            attributes.push((egl::CONTEXT_FLAGS, self.flags & allowed_flags));
            attributes.push((egl::CONTEXT_PROFILE_MASK, mask));
        }
        attributes
    }
}

impl std::fmt::Display for Profile {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [major, minor] = self.version;
        let es = if self.is_es { " ES" } else { "" };
        let core = if self.is_core { " core" } else { "" };
        write!(f, "a context of OpenGL{es} {major}.{minor}{core}")
    }
}

/// A pbuffer, or a window with its surface.
#[derive(Clone, Copy)]
pub struct Drawable {
    pub surface: egl::Surface,
    pub config: Config,
    window: Option<usize>,
}

pub struct Display {
    display: egl::Display,
    /// Present if the replay is to be watched.
    screen: Option<Screen>,
}

impl Display {
    pub fn open(in_window: bool) -> Result<Self, Error> {
        let egl = Egl::load().map_err(|cause| Error::NoDriver(cause.to_string()))?;
        let screen = if in_window { Some(Screen::open()?) } else { None };
        let display = match &screen {
            // SAFETY: it is Xlib's display, which is never closed.
            Some(screen) => unsafe { egl.platform_display(egl::PLATFORM_X11, screen.display) },
            None => egl
                .surfaceless_display()
                .or_else(|| egl.first_device_display())
                .or_else(|| egl.default_display()),
        };
        let display = display.ok_or(Error::NoDriver("EGL has no display that works".into()))?;
        Ok(Self { display, screen })
    }

    pub fn gl(&self) -> Gl {
        Gl::load(self.display.egl)
    }

    /// How badly a config suits a format. Too few bits is far worse than too many.
    fn distance(&self, config: Config, format: Format) -> u32 {
        let get = |attribute| self.display.config_attribute(config, attribute);
        let mut distance = u32::from(get(egl::COLOR_COMPONENT_TYPE) == egl::COLOR_COMPONENT_TYPE_FLOAT);
        for (attribute, wanted) in SIZE_ATTRIBUTES.into_iter().zip(format.sizes) {
            let wanted = wanted.min(64);
            let offered = get(attribute) as u32;
            distance += if offered > wanted { 1 + offered - wanted } else { 101 * (wanted - offered) };
        }
        distance
    }

    pub fn nearest_config(&self, format: Format, is_window: bool) -> Config {
        let kind = if is_window { egl::WINDOW_BIT } else { egl::PBUFFER_BIT };
        let fits = |&config: &Config| self.display.config_attribute(config, egl::SURFACE_TYPE) & kind != 0;
        let configs = self.display.configs().into_iter().filter(fits);
        configs.min_by_key(|&config| self.distance(config, format)).unwrap_or_default()
    }

    /// It suits any surface where the driver allows that, and otherwise those of `config`.
    pub fn create_context(
        &self,
        profile: Profile,
        shared: Option<Context>,
        config: impl FnOnce() -> Config,
    ) -> Option<Context> {
        self.display.egl.bind_api(if profile.is_es { egl::OPENGL_ES_API } else { egl::OPENGL_API });
        let create = |config| self.display.create_context(config, shared, &profile.attributes());
        create(Config::default()).or_else(|| create(config()))
    }

    pub fn destroy_context(&self, context: Context) {
        self.display.destroy_context(context);
    }

    /// It is a window only if the program had one and there is a screen.
    pub fn create_drawable(&self, size: [u32; 2], format: Format, is_offscreen: bool) -> Option<Drawable> {
        let window = match &self.screen {
            Some(screen) if !is_offscreen => Some(screen.open_window(size)),
            _ => None,
        };
        let config = self.nearest_config(format, window.is_some());
        let create = |colour_space: &[(i32, i32)]| {
            let surface = match window {
                // SAFETY: the window is of this display, and is closed only after its surface is destroyed.
                Some(window) => unsafe { self.display.create_window_surface(config, window, colour_space) },
                None => {
                    let extent = [(egl::WIDTH, size[0] as i32), (egl::HEIGHT, size[1] as i32)];
                    self.display.create_pbuffer(config, &[&extent, colour_space].concat())
                }
            };
            Some(Drawable { surface: surface?, config, window })
        };
        if format.is_srgb
            && let Some(drawable) = create(&[(egl::GL_COLORSPACE, egl::GL_COLORSPACE_SRGB)])
        {
            return Some(drawable);
        }
        create(&[])
    }

    /// It must not be current.
    pub fn destroy_drawable(&self, drawable: Drawable) {
        self.display.destroy_surface(drawable.surface);
        if let (Some(screen), Some(window)) = (&self.screen, drawable.window) {
            screen.close_window(window);
        }
    }

    /// Returns whether the driver agreed.
    pub fn make_current(&self, context: Context, draw: Option<Drawable>, read: Option<Drawable>) -> bool {
        let surface = |drawable: Drawable| drawable.surface;
        let is_current = self.display.make_current(context, draw.map(surface), read.map(surface));
        if self.screen.is_some() && draw.is_some() {
            self.display.set_swap_interval(0);
        }
        is_current
    }

    pub fn release_current(&self) {
        self.display.release_current();
    }

    pub fn swap(&self, drawable: Drawable) {
        if drawable.window.is_some() {
            self.display.swap_buffers(drawable.surface);
        }
    }
}
