//! The probe's own way to cairo and its neighbours. These calls are never recorded.
//!
//! Invariant: an object is passed only while the program's own call has it, or cairo has just given it.

use crate::core::loader::Linked;

macro_rules! library {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: Linked<unsafe extern "C" fn($($type),*) -> $result>,)*
        }

        static FUNCTIONS: Functions = Functions { $($name: Linked::new(stringify!($name)),)* };

        /// A library has been unloaded.
        pub fn forget_functions() {
            $(FUNCTIONS.$name.forget();)*
        }

        $(
            #[inline]
            #[allow(non_snake_case, clippy::too_many_arguments, clippy::unused_unit)]
            pub fn $name($($argument: $type),*) -> $result {
                // SAFETY: that is its type, and by the invariant.
                FUNCTIONS.$name.get().map_or_else(Default::default, |function| unsafe { function($($argument),*) })
            }
        )*
    };
}

pub type Destructor = Option<unsafe extern "C" fn(u64)>;

library! {
    cairo_clip_extents(cr: u64, left: &mut f64, top: &mut f64, right: &mut f64, bottom: &mut f64) -> ();
    cairo_create(surface: u64) -> u64;
    cairo_destroy(cr: u64) -> ();
    cairo_get_group_target(cr: u64) -> u64;
    cairo_get_operator(cr: u64) -> u32;
    cairo_get_reference_count(cr: u64) -> u32;
    cairo_get_source(cr: u64) -> u64;
    cairo_get_target(cr: u64) -> u64;
    cairo_status(cr: u64) -> u32;
    cairo_font_options_get_antialias(options: u64) -> u32;
    cairo_font_options_get_hint_metrics(options: u64) -> u32;
    cairo_font_options_get_hint_style(options: u64) -> u32;
    cairo_font_options_get_subpixel_order(options: u64) -> u32;
    cairo_font_options_get_variations(options: u64) -> u64;
    cairo_image_surface_get_data(surface: u64) -> u64;
    cairo_image_surface_get_format(surface: u64) -> u32;
    cairo_image_surface_get_height(surface: u64) -> u32;
    cairo_image_surface_get_stride(surface: u64) -> u32;
    cairo_image_surface_get_width(surface: u64) -> u32;
    cairo_pattern_get_color_stop_rgba(pattern: u64, index: u32, offset: u64, red: u64, green: u64, blue: u64, alpha: &mut f64) -> u32;
    cairo_pattern_get_rgba(pattern: u64, red: u64, green: u64, blue: u64, alpha: &mut f64) -> u32;
    cairo_pattern_get_surface(pattern: u64, surface: &mut u64) -> u32;
    cairo_pattern_get_type(pattern: u64) -> u32;
    cairo_surface_get_content(surface: u64) -> u32;
    cairo_surface_get_device_offset(surface: u64, x: &mut f64, y: &mut f64) -> ();
    cairo_surface_get_device_scale(surface: u64, x: &mut f64, y: &mut f64) -> ();
    cairo_surface_get_type(surface: u64) -> u32;
    cairo_surface_status(surface: u64) -> u32;

    cairo_get_user_data(cr: u64, key: &u32) -> u64;
    cairo_surface_get_user_data(surface: u64, key: &u32) -> u64;
    cairo_pattern_get_user_data(pattern: u64, key: &u32) -> u64;
    cairo_font_face_get_user_data(face: u64, key: &u32) -> u64;
    cairo_scaled_font_get_user_data(font: u64, key: &u32) -> u64;
    cairo_set_user_data(cr: u64, key: &u32, data: u64, on_destroy: Destructor) -> u32;
    cairo_surface_set_user_data(surface: u64, key: &u32, data: u64, on_destroy: Destructor) -> u32;
    cairo_pattern_set_user_data(pattern: u64, key: &u32, data: u64, on_destroy: Destructor) -> u32;
    cairo_font_face_set_user_data(face: u64, key: &u32, data: u64, on_destroy: Destructor) -> u32;
    cairo_scaled_font_set_user_data(font: u64, key: &u32, data: u64, on_destroy: Destructor) -> u32;

    FcNameUnparse(pattern: u64) -> u64;
    FcPatternDel(pattern: u64, name: &u8) -> u32;
    FcPatternDestroy(pattern: u64) -> ();
    FcPatternDuplicate(pattern: u64) -> u64;
    FcPatternGetFTFace(pattern: u64, name: &u8, index: u32, face: &mut u64) -> u32;
    FcPatternGetString(pattern: u64, name: &u8, index: u32, text: &mut u64) -> u32;

    gdk_window_end_draw_frame(window: u64, context: u64) -> ();

    pixman_add_triangles(image: u64, x: i32, y: i32, count: i32, triangles: u64) -> ();
    pixman_blt(a: u64, b: u64, c: i32, d: i32, e: i32, f: i32, g: i32, h: i32, x: i32, y: i32, width: i32, height: i32) -> i32;
    pixman_composite_glyphs(a: u32, b: u64, c: u64, d: u32, e: i32, f: i32, g: i32, h: i32, x: i32, y: i32, width: i32, height: i32, i: u64, j: i32, k: u64) -> ();
    pixman_composite_glyphs_no_mask(a: u32, b: u64, c: u64, d: i32, e: i32, x: i32, y: i32, f: u64, g: i32, h: u64) -> ();
    pixman_fill(a: u64, b: i32, c: i32, x: i32, y: i32, width: i32, height: i32, d: u32) -> i32;
    pixman_image_composite32(a: u32, b: u64, c: u64, d: u64, e: i32, f: i32, g: i32, h: i32, x: i32, y: i32, width: i32, height: i32) -> ();
    pixman_rasterize_trapezoid(image: u64, trapezoid: u64, x: i32, y: i32) -> ();
}

/// In the surface's own pixels. It is 0 by 0 if it has no bounds.
pub fn size_under(cr: u64) -> [u32; 2] {
    let [mut left, mut top, mut right, mut bottom, mut x_scale, mut y_scale] = [0.0; 6];
    cairo_clip_extents(cr, &mut left, &mut top, &mut right, &mut bottom);
    cairo_surface_get_device_scale(cairo_get_target(cr), &mut x_scale, &mut y_scale);
    [(right - left) * x_scale, (bottom - top) * y_scale]
        .map(|side| if side < f64::from(1 << 22) { (side + 0.5) as u32 } else { 0 })
}
