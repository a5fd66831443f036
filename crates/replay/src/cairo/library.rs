//! cairo and its neighbours, opened at run time. Pointers travel as words.
//!
//! Invariant: a word that stands for an object is one that the library gave and that is still held.

use crate::Error;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

const NEIGHBOURS: [&str; 4] = ["libfontconfig.so.1", "libfreetype.so.6", "libX11.so.6", "libxcb.so.1"];

pub type WriteFunction = extern "C" fn(u64, u64, u32) -> u32;

macro_rules! library {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        pub struct Cairo {
            $($name: Option<unsafe extern "C" fn($($type),*) -> $result>,)*
        }

        #[allow(non_snake_case, clippy::too_many_arguments, clippy::unused_unit)]
        impl Cairo {
            fn find() -> Self {
                // SAFETY: those are their types.
                unsafe { Self { $($name: address(stringify!($name)).map(|address| std::mem::transmute_copy(&address)),)* } }
            }

            $(
                /// It gives 0 if the function is absent.
                pub fn $name(&self, $($argument: $type),*) -> $result {
                    // SAFETY: by the invariant.
                    self.$name.map_or_else(Default::default, |function| unsafe { function($($argument),*) })
                }
            )*
        }
    };
}

library! {
    cairo_version_string() -> u64;
    cairo_create(surface: u64) -> u64;
    cairo_reference(cr: u64) -> u64;
    cairo_destroy(cr: u64) -> ();
    cairo_clip(cr: u64) -> ();
    cairo_clip_extents(cr: u64, left: &mut f64, top: &mut f64, right: &mut f64, bottom: &mut f64) -> ();
    cairo_get_scaled_font(cr: u64) -> u64;
    cairo_get_target(cr: u64) -> u64;
    cairo_paint(cr: u64) -> ();
    cairo_rectangle(cr: u64, x: f64, y: f64, width: f64, height: f64) -> ();
    cairo_set_operator(cr: u64, operator: u32) -> ();
    cairo_set_source_surface(cr: u64, surface: u64, x: f64, y: f64) -> ();
    cairo_pattern_reference(pattern: u64) -> u64;
    cairo_pattern_destroy(pattern: u64) -> ();
    cairo_font_face_reference(face: u64) -> u64;
    cairo_font_face_destroy(face: u64) -> ();
    cairo_font_face_get_type(face: u64) -> u32;
    cairo_font_face_get_user_data(face: u64, key: &'static i32) -> u64;
    cairo_font_face_set_user_data(face: u64, key: &'static i32, data: u64, free: unsafe extern "C" fn(u64)) -> u32;
    cairo_user_font_face_create() -> u64;
    cairo_user_font_face_set_init_func(face: u64, function: extern "C" fn(u64, u64, &mut [f64; 5]) -> u32) -> ();
    cairo_user_font_face_set_render_glyph_func(face: u64, function: extern "C" fn(u64, u64, u64, &mut [f64; 6]) -> u32) -> ();
    cairo_user_font_face_set_unicode_to_glyph_func(face: u64, function: extern "C" fn(u64, u64, &mut u64) -> u32) -> ();
    cairo_scaled_font_get_font_face(font: u64) -> u64;
    cairo_scaled_font_get_type(font: u64) -> u32;
    cairo_scaled_font_reference(font: u64) -> u64;
    cairo_scaled_font_destroy(font: u64) -> ();
    cairo_scaled_font_glyph_extents(font: u64, glyph: &[u64; 3], count: i32, extents: &mut [f64; 6]) -> ();
    cairo_font_options_create() -> u64;
    cairo_font_options_destroy(options: u64) -> ();
    cairo_font_options_set_antialias(options: u64, value: u32) -> ();
    cairo_font_options_set_subpixel_order(options: u64, value: u32) -> ();
    cairo_font_options_set_hint_style(options: u64, value: u32) -> ();
    cairo_font_options_set_hint_metrics(options: u64, value: u32) -> ();
    cairo_font_options_set_variations(options: u64, value: &u8) -> ();
    cairo_ft_font_face_create_for_ft_face(face: u64, flags: u32) -> u64;
    cairo_ft_font_face_create_for_pattern(pattern: u64) -> u64;
    cairo_surface_reference(surface: u64) -> u64;
    cairo_surface_destroy(surface: u64) -> ();
    cairo_surface_create_similar(other: u64, content: u32, width: u32, height: u32) -> u64;
    cairo_surface_flush(surface: u64) -> ();
    cairo_surface_mark_dirty(surface: u64) -> ();
    cairo_surface_get_content(surface: u64) -> u32;
    cairo_surface_get_type(surface: u64) -> u32;
    cairo_surface_get_device_offset(surface: u64, x: &mut f64, y: &mut f64) -> ();
    cairo_surface_get_device_scale(surface: u64, x: &mut f64, y: &mut f64) -> ();
    cairo_surface_set_device_offset(surface: u64, x: f64, y: f64) -> ();
    cairo_surface_set_device_scale(surface: u64, x: f64, y: f64) -> ();
    cairo_surface_write_to_png(surface: u64, path: &u8) -> u32;
    cairo_image_surface_create(format: u32, width: u32, height: u32) -> u64;
    cairo_image_surface_create_for_data(data: u64, format: u32, width: u32, height: u32, stride: i32) -> u64;
    cairo_format_stride_for_width(format: u32, width: u32) -> i32;
    cairo_surface_set_user_data(surface: u64, key: &'static i32, data: *mut libc::c_void, free: unsafe extern "C" fn(*mut libc::c_void)) -> u32;
    cairo_image_surface_get_data(surface: u64) -> u64;
    cairo_image_surface_get_format(surface: u64) -> u32;
    cairo_image_surface_get_width(surface: u64) -> u32;
    cairo_image_surface_get_height(surface: u64) -> u32;
    cairo_image_surface_get_stride(surface: u64) -> u32;
    cairo_pdf_surface_create_for_stream(write: WriteFunction, closure: u64, width: f64, height: f64) -> u64;
    cairo_ps_surface_create_for_stream(write: WriteFunction, closure: u64, width: f64, height: f64) -> u64;
    cairo_svg_surface_create_for_stream(write: WriteFunction, closure: u64, width: f64, height: f64) -> u64;
    cairo_xlib_surface_create(display: u64, drawable: u64, visual: u64, width: u32, height: u32) -> u64;
    cairo_xcb_surface_create(connection: u64, drawable: u32, visual: u64, width: u32, height: u32) -> u64;

    FcNameParse(name: &u8) -> u64;
    FcPatternAddString(pattern: u64, key: &u8, text: &u8) -> u32;
    FcPatternDel(pattern: u64, key: &u8) -> u32;
    FcPatternDestroy(pattern: u64) -> ();
    FcPatternGetString(pattern: u64, key: &u8, index: u32, text: &mut u64) -> u32;
    FT_Init_FreeType(library: &mut u64) -> u32;
    FT_New_Face(library: u64, path: &u8, index: u64, face: &mut u64) -> u32;

    XOpenDisplay(name: u64) -> u64;
    XDefaultScreen(display: u64) -> u32;
    XDefaultRootWindow(display: u64) -> u64;
    XDefaultVisual(display: u64, screen: u32) -> u64;
    XSync(display: u64, discards: u32) -> u32;
    xcb_connect(name: u64, screen: u64) -> u64;
    xcb_connection_has_error(connection: u64) -> u32;
    xcb_get_setup(connection: u64) -> u64;
    xcb_setup_roots_iterator(setup: u64) -> Iterator;
    xcb_screen_allowed_depths_iterator(screen: u64) -> Iterator;
    xcb_depth_next(depths: &mut Iterator) -> ();
    xcb_depth_visuals_iterator(depth: u64) -> Iterator;
    xcb_get_input_focus(connection: u64) -> u32;
    xcb_get_input_focus_reply(connection: u64, cookie: u32, error: u64) -> u64;
}

/// XCB's, over a list of any kind.
#[derive(Default)]
#[repr(C)]
pub struct Iterator {
    pub item: u64,
    pub remaining: i32,
    index: i32,
}

pub fn address(name: &str) -> Option<usize> {
    // SAFETY: it is only taken as an address.
    unsafe { Library::this().get::<usize>(name.as_bytes()) }.ok().map(|symbol| symbol.into_raw() as usize)
}

impl Cairo {
    pub fn open() -> Result<Self, Error> {
        // SAFETY: these libraries have no constructors that need care. They are never closed.
        let open = |name| unsafe { Library::open(Some(name), RTLD_NOW | RTLD_GLOBAL) }.map(std::mem::forget);
        open("libcairo.so.2").map_err(|cause| Error::NoLibrary(cause.to_string()))?;
        for name in NEIGHBOURS {
            // Only some fonts and back ends need these.
            let _ = open(name);
        }
        Ok(Self::find())
    }
}

/// With a NUL after it.
pub fn terminated(text: impl AsRef<[u8]>) -> Vec<u8> {
    [text.as_ref(), &[0]].concat()
}

/// # Safety
/// The word is null or a C string.
pub unsafe fn text(word: u64) -> String {
    if word == 0 {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { std::ffi::CStr::from_ptr(word as *const _) }.to_string_lossy().into()
}
