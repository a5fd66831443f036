//! Makes surfaces of the back end under test. Documents go nowhere, and nothing shows on a screen.

use super::library::{Cairo, address};
use crate::Error;
use framelight_api::cairo;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Backend {
    Image,
    Xlib,
    Xcb,
    Pdf,
    Ps,
    Svg,
}

impl Backend {
    pub fn name(self) -> &'static str {
        match self {
            Self::Image => "image",
            Self::Xlib => "xlib",
            Self::Xcb => "xcb",
            Self::Pdf => "pdf",
            Self::Ps => "ps",
            Self::Svg => "svg",
        }
    }
}

pub struct Device {
    pub backend: Backend,
    /// On X: the connection, and a surface for the root window, to which the others are similar.
    connection: u64,
    root: u64,
}

extern "C" fn discard(_: u64, _: u64, _: u32) -> u32 {
    0
}

fn xlib_root(c: &Cairo) -> Option<(u64, u64)> {
    let display = Some(c.XOpenDisplay(0)).filter(|&display| display != 0)?;
    Some((
        display,
        c.cairo_xlib_surface_create(
            display,
            c.XDefaultRootWindow(display),
            c.XDefaultVisual(display, c.XDefaultScreen(display)),
            1,
            1,
        ),
    ))
}

fn xcb_root(c: &Cairo) -> Option<(u64, u64)> {
    const VISUAL_BYTES: u64 = 24;
    const ROOT_VISUAL_OFFSET: u64 = 32;
    let connection = Some(c.xcb_connect(0, 0))
        .filter(|&connection| connection != 0 && c.xcb_connection_has_error(connection) == 0)?;
    let screen = c.xcb_setup_roots_iterator(c.xcb_get_setup(connection)).item;
    // SAFETY: a screen begins with its root window and a visual with its id, in the connection's own memory.
    let id = |address: u64| unsafe { *(address as *const u32) };
    let mut depths = c.xcb_screen_allowed_depths_iterator(screen);
    while depths.remaining > 0 {
        let visuals = c.xcb_depth_visuals_iterator(depths.item);
        if let Some(visual) = (0..visuals.remaining as u64)
            .map(|place| visuals.item + place * VISUAL_BYTES)
            .find(|&visual| id(visual) == id(screen + ROOT_VISUAL_OFFSET))
        {
            return Some((connection, c.cairo_xcb_surface_create(connection, id(screen), visual, 1, 1)));
        }
        c.xcb_depth_next(&mut depths);
    }
    None
}

impl Device {
    pub fn open(c: &Cairo, backend: Backend) -> Result<Self, Error> {
        let found =
            address(&format!("cairo_{}_surface_create", backend.name())).and_then(|_| match backend {
                Backend::Xlib => xlib_root(c),
                Backend::Xcb => xcb_root(c),
                _ => Some((0, 0)),
            });
        found
            .map(|(connection, root)| Self { backend, connection, root })
            .ok_or(Error::NoBackend(backend.name().into()))
    }

    /// `format` is that of an image.
    pub fn surface(&self, c: &Cairo, format: u32, [width, height]: [u32; 2]) -> u64 {
        match self.backend {
            Backend::Image => c.cairo_image_surface_create(format, width, height),
            Backend::Xlib | Backend::Xcb => {
                c.cairo_surface_create_similar(self.root, cairo::content_of(format), width, height)
            }
            Backend::Pdf => c.cairo_pdf_surface_create_for_stream(discard, 0, width.into(), height.into()),
            Backend::Ps => c.cairo_ps_surface_create_for_stream(discard, 0, width.into(), height.into()),
            Backend::Svg => c.cairo_svg_surface_create_for_stream(discard, 0, width.into(), height.into()),
        }
    }

    /// Waits until the X server has drawn all that it was sent.
    pub fn finish(&self, c: &Cairo) {
        match self.backend {
            Backend::Xlib => {
                c.XSync(self.connection, 0);
            }
            // SAFETY: the reply is the caller's to free.
            Backend::Xcb => unsafe {
                libc::free(c.xcb_get_input_focus_reply(
                    self.connection,
                    c.xcb_get_input_focus(self.connection),
                    0,
                ) as *mut _)
            },
            _ => {}
        }
    }
}
