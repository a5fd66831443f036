//! The operators whose operands are just a function's arguments, in order.

use framelight_api::Function;

/// An operator and its function. The first operand stays on the stack, unless the function makes an
/// object out of it. An operator that is here twice goes by the kind of that operand.
#[rustfmt::skip]
const PLAIN: [(&str, &str); 81] = [
    ("context", "create"), ("save", "save"), ("restore", "restore"), ("push-group", "push_group_with_content"), ("pop-group", "pop_group"),
    ("set-operator", "set_operator"), ("set-source", "set_source"), ("set-source-rgb", "set_source_rgb"), ("set-source-rgba", "set_source_rgba"),
    ("set-tolerance", "set_tolerance"), ("set-antialias", "set_antialias"), ("set-fill-rule", "set_fill_rule"), ("set-line-width", "set_line_width"),
    ("set-line-cap", "set_line_cap"), ("set-line-join", "set_line_join"), ("set-miter-limit", "set_miter_limit"), ("set-hairline", "set_hairline"),
    ("translate", "translate"), ("scale", "scale"), ("rotate", "rotate"), ("transform", "transform"), ("set-matrix", "set_matrix"),
    ("n", "new_path"), ("N", "new_sub_path"), ("m", "move_to"), ("l", "line_to"), ("c", "curve_to"), ("M", "rel_move_to"), ("L", "rel_line_to"),
    ("C", "rel_curve_to"), ("h", "close_path"), ("arc", "arc"), ("arc-", "arc_negative"), ("rectangle", "rectangle"),
    ("paint", "paint"), ("paint-with-alpha", "paint_with_alpha"), ("mask", "mask"), ("stroke", "stroke"), ("stroke+", "stroke_preserve"),
    ("fill", "fill"), ("fill+", "fill_preserve"), ("clip", "clip"), ("clip+", "clip_preserve"), ("reset-clip", "reset_clip"),
    ("copy-page", "copy_page"), ("show-page", "show_page"), ("copy-page", "surface_copy_page"), ("show-page", "surface_show_page"),
    ("select-font-face", "select_font_face"), ("set-font-size", "set_font_size"), ("set-font-matrix", "set_font_matrix"),
    ("set-font-options", "set_font_options"), ("set-font-face", "set_font_face"), ("set-scaled-font", "set_scaled_font"),
    ("scaled-font", "scaled_font_create"), ("show-text", "show_text"), ("text-path", "text_path"),
    ("similar-image", "surface_create_similar_image"), ("subsurface", "surface_create_for_rectangle"),
    ("set-device-offset", "surface_set_device_offset"), ("set-device-scale", "surface_set_device_scale"),
    ("set-fallback-resolution", "surface_set_fallback_resolution"),
    ("rgb", "pattern_create_rgb"), ("rgba", "pattern_create_rgba"), ("pattern", "pattern_create_for_surface"), ("linear", "pattern_create_linear"),
    ("radial", "pattern_create_radial"), ("mesh", "pattern_create_mesh"), ("add-color-stop", "pattern_add_color_stop_rgba"),
    ("set-matrix", "pattern_set_matrix"), ("set-extend", "pattern_set_extend"), ("set-filter", "pattern_set_filter"),
    ("begin-patch", "mesh_pattern_begin_patch"), ("end-patch", "mesh_pattern_end_patch"), ("m", "mesh_pattern_move_to"), ("l", "mesh_pattern_line_to"),
    ("c", "mesh_pattern_curve_to"), ("set-control-point", "mesh_pattern_set_control_point"), ("set-corner-color", "mesh_pattern_set_corner_color_rgba"),
    ("show-glyphs", "show_glyphs"), ("glyph-path", "glyph_path"),
];

#[rustfmt::skip]
const LONG_NAMES: [(&str, &str); 13] = [
    ("new-path", "n"), ("new-sub-path", "N"), ("move-to", "m"), ("line-to", "l"), ("curve-to", "c"), ("rel-move-to", "M"), ("rel-line-to", "L"),
    ("rel-curve-to", "C"), ("close-path", "h"), ("arc-negative", "arc-"), ("stroke-preserve", "stroke+"), ("fill-preserve", "fill+"), ("clip-preserve", "clip+"),
];

/// The keys that `get` takes of a context, and their functions.
pub const GETTERS: [(&str, &str); 5] = [
    ("source", "cairo_get_source"),
    ("target", "cairo_get_target"),
    ("group-target", "cairo_get_group_target"),
    ("scaled-font", "cairo_get_scaled_font"),
    ("font-face", "cairo_get_font_face"),
];

/// The keys of a dictionary of font options, in the order of `flCairoOptions`.
pub const OPTIONS: [&str; 4] = ["antialias", "subpixel-order", "hint-style", "hint-metrics"];

/// Under both its names, each with the number of its function.
pub fn all() -> impl Iterator<Item = (&'static str, usize)> {
    PLAIN.into_iter().flat_map(|(short, function)| {
        let number = framelight_api::find(format!("cairo_{function}").as_bytes());
        let long = LONG_NAMES.into_iter().filter(move |(_, same)| *same == short).map(|(long, _)| long);
        [short].into_iter().chain(long).filter_map(move |name| Some((name, number?)))
    })
}

pub fn keeps_subject(function: &Function) -> bool {
    function.result.is_none() || function.name == "cairo_pop_group"
}
