//! Every operator of cairo's interpreter.

use super::Outcome;
use super::item::{Array, Item};
use super::language::{negated, shifted};
use super::machine::Machine;
use super::state::Matrix;
use Action::{Call, Run};
use framelight_api::Function;
use std::cmp::Ordering;
use std::rc::Rc;

pub enum Action {
    /// Its operands are just the arguments of one of these functions, which the kind of the first operand
    /// picks. That operand stays on the stack, unless the function makes an object out of it.
    Call(&'static [&'static str]),
    Run(fn(&mut Machine) -> Outcome<()>),
}

/// Each operator has its names and its action. They are in the order of cairo 1.18's opcodes, which count from 1.
/// Those that would write a file, or matter only to one that is written, just drop their operands.
#[rustfmt::skip]
pub static OPERATORS: [(&[&str], Action); 139] = [
    (&["<<", "[", "mark"], Run(|m| m.push(Item::Mark))),
    (&[">>"], Run(|m| m.close_dictionary())),
    (&["]"], Run(|m| m.close_array())),
    (&["a"], Run(|m| m.shade(true))),
    (&["add"], Run(|m| m.arithmetic(i64::checked_add, |a, b| a + b))),
    (&["add-color-stop"], Call(&["pattern_add_color_stop_rgba"])),
    (&["and"], Run(|m| m.on_integers(|a, b| Some(a & b)))),
    (&["arc"], Call(&["arc"])),
    (&["arc-", "arc-negative"], Call(&["arc_negative"])),
    (&["array"], Run(|m| m.push(Item::Array(Array::new(Vec::new()))))),
    (&["bind"], Run(|m| m.bind())),
    (&["bitshift"], Run(|m| m.on_integers(shifted))),
    (&["c", "curve-to"], Call(&["curve_to", "mesh_pattern_curve_to"])),
    (&["C", "rel-curve-to"], Call(&["rel_curve_to"])),
    (&["clip"], Call(&["clip"])),
    (&["clip+", "clip-preserve"], Call(&["clip_preserve"])),
    (&["h", "close-path"], Call(&["close_path"])),
    (&["context"], Call(&["create"])),
    (&["copy"], Run(|m| m.copy())),
    (&["copy-page"], Call(&["copy_page", "surface_copy_page"])),
    (&["cvi"], Run(|m| m.convert(|number| Ok(Item::Integer(number.integer()?))))),
    (&["cvr"], Run(|m| m.convert(|number| Ok(Item::Real(number.number()? as f32))))),
    (&["def"], Run(|m| m.define())),
    (&["dict"], Run(|m| m.push(Item::Dictionary(Rc::default())))),
    (&["div"], Run(|m| m.arithmetic(i64::checked_div, |a, b| a / b))),
    (&["dup"], Run(|m| m.push(m.peek(0)?.clone()))),
    (&["eq"], Run(|m| m.equality(true))),
    (&["exch"], Run(|m| m.exchange())),
    (&["false"], Run(|m| m.push(false.into()))),
    (&["fill"], Call(&["fill"])),
    (&["fill+", "fill-preserve"], Call(&["fill_preserve"])),
    (&["filter"], Run(|m| m.filter())),
    (&["font"], Run(|m| m.font())),
    (&["for"], Run(|m| m.count_up())),
    (&["g"], Run(|m| m.shade(false))),
    (&["ge"], Run(|m| m.compare(Ordering::is_ge))),
    (&["get"], Run(|m| m.get())),
    (&["glyph-path"], Call(&["glyph_path"])),
    (&["gt"], Run(|m| m.compare(Ordering::is_gt))),
    (&["identity"], Run(|m| m.push(Matrix::IDENTITY.into()))),
    (&["if"], Run(|m| m.branch(false))),
    (&["ifelse"], Run(|m| m.branch(true))),
    (&["image"], Run(|m| m.image())),
    (&["index"], Run(|m| m.index())),
    (&["integer"], Run(|m| m.convert(|number| Ok(Item::Integer(number.integer()?))))),
    (&["invert"], Run(|m| m.invert())),
    (&["l", "line-to"], Call(&["line_to", "mesh_pattern_line_to"])),
    (&["L", "rel-line-to"], Call(&["rel_line_to"])),
    (&["le"], Run(|m| m.compare(Ordering::is_le))),
    (&["linear"], Call(&["pattern_create_linear"])),
    (&["lt"], Run(|m| m.compare(Ordering::is_lt))),
    (&["m", "move-to"], Call(&["move_to", "mesh_pattern_move_to"])),
    (&["M", "rel-move-to"], Call(&["rel_move_to"])),
    (&["map-to-image"], Run(|m| m.map_to_image())),
    (&["mask"], Call(&["mask"])),
    (&["matrix"], Run(|m| m.matrix())),
    (&["mesh"], Call(&["pattern_create_mesh"])),
    (&["begin-patch"], Call(&["mesh_pattern_begin_patch"])),
    (&["end-patch"], Call(&["mesh_pattern_end_patch"])),
    (&["set-control-point"], Call(&["mesh_pattern_set_control_point"])),
    (&["set-corner-color"], Call(&["mesh_pattern_set_corner_color_rgba"])),
    (&["mod"], Run(|m| m.on_integers(i64::checked_rem))),
    (&["mul"], Run(|m| m.arithmetic(i64::checked_mul, |a, b| a * b))),
    (&["n", "new-path"], Call(&["new_path"])),
    (&["N", "new-sub-path"], Call(&["new_sub_path"])),
    (&["ne"], Run(|m| m.equality(false))),
    (&["neg"], Run(|m| m.convert(negated))),
    (&["not"], Run(|m| m.convert(|truth| Ok((truth.number()? == 0.0).into())))),
    (&["null"], Run(|m| m.push(Item::Null))),
    (&["or"], Run(|m| m.on_integers(|a, b| Some(a | b)))),
    (&["paint"], Call(&["paint"])),
    (&["paint-with-alpha"], Call(&["paint_with_alpha"])),
    (&["pattern"], Call(&["pattern_create_for_surface"])),
    (&["pop"], Run(|m| m.discard(1))),
    (&["pop-group"], Call(&["pop_group"])),
    (&["push-group"], Call(&["push_group_with_content"])),
    (&["radial"], Call(&["pattern_create_radial"])),
    (&["record"], Run(|m| m.record())),
    (&["rectangle"], Call(&["rectangle"])),
    (&["repeat"], Run(|m| m.repeat())),
    (&["restore"], Call(&["restore"])),
    (&["reset-clip"], Call(&["reset_clip"])),
    (&["rgb"], Call(&["pattern_create_rgb"])),
    (&["rgba"], Call(&["pattern_create_rgba"])),
    (&["roll"], Run(|m| m.roll())),
    (&["rotate"], Run(|m| m.transform("rotate", 1))),
    (&["save"], Call(&["save"])),
    (&["scale"], Run(|m| m.transform("scale", 2))),
    (&["scaled-font"], Call(&["scaled_font_create"])),
    (&["select-font-face"], Call(&["select_font_face"])),
    (&["set"], Run(|m| m.set())),
    (&["set-antialias"], Call(&["set_antialias"])),
    (&["set-dash"], Run(|m| m.set_dash())),
    (&["set-device-offset"], Call(&["surface_set_device_offset"])),
    (&["set-device-scale"], Call(&["surface_set_device_scale"])),
    (&["set-extend"], Run(|m| m.set_on_pattern("cairo_pattern_set_extend"))),
    (&["set-fallback-resolution"], Call(&["surface_set_fallback_resolution"])),
    (&["set-fill-rule"], Call(&["set_fill_rule"])),
    (&["set-filter"], Run(|m| m.set_on_pattern("cairo_pattern_set_filter"))),
    (&["set-font-face"], Call(&["set_font_face"])),
    (&["set-font-options"], Call(&["set_font_options"])),
    (&["set-font-matrix"], Call(&["set_font_matrix"])),
    (&["set-font-size"], Call(&["set_font_size"])),
    (&["set-line-cap"], Call(&["set_line_cap"])),
    (&["set-line-join"], Call(&["set_line_join"])),
    (&["set-line-width"], Call(&["set_line_width"])),
    (&["set-hairline"], Call(&["set_hairline"])),
    (&["set-matrix"], Run(|m| m.set_matrix())),
    (&["set-miter-limit"], Call(&["set_miter_limit"])),
    (&["set-mime-data"], Run(|m| m.discard(2))),
    (&["set-operator"], Call(&["set_operator"])),
    (&["set-scaled-font"], Call(&["set_scaled_font"])),
    (&["set-source"], Call(&["set_source"])),
    (&["set-source-image"], Run(|m| m.set_source_image())),
    (&["set-source-rgb"], Call(&["set_source_rgb"])),
    (&["set-source-rgba"], Call(&["set_source_rgba"])),
    (&["set-tolerance"], Call(&["set_tolerance"])),
    (&["show-glyphs"], Call(&["show_glyphs"])),
    (&["show-text"], Call(&["show_text"])),
    (&["show-text-glyphs"], Run(|m| m.show_text_glyphs())),
    (&["show-page"], Call(&["show_page", "surface_show_page"])),
    (&["similar"], Run(|m| m.similar())),
    (&["similar-image"], Call(&["surface_create_similar_image"])),
    (&["sub"], Run(|m| m.arithmetic(i64::checked_sub, |a, b| a - b))),
    (&["subsurface"], Call(&["surface_create_for_rectangle"])),
    (&["surface"], Run(|m| m.surface())),
    (&["stroke"], Call(&["stroke"])),
    (&["stroke+", "stroke-preserve"], Call(&["stroke_preserve"])),
    (&["text-path"], Call(&["text_path"])),
    (&["transform"], Run(|m| m.transform("transform", 1))),
    (&["translate"], Run(|m| m.transform("translate", 2))),
    (&["true"], Run(|m| m.push(true.into()))),
    (&["undef"], Run(|m| m.undefine())),
    (&["unmap-image"], Run(|m| m.unmap_image())),
    (&["unset"], Run(|m| m.unset())),
    (&["write-to-png"], Run(|m| m.discard(1))),
    (&["write-to-script"], Run(|m| m.discard(1))),
    (&["xor"], Run(|m| m.on_integers(|a, b| Some(a ^ b)))),
    (&["="], Run(|m| m.discard(1))),
];

/// The operators with code of their own that, on the usual operands, are also just a function.
const ALSO_CALLS: [(&str, &str); 8] = [
    ("translate", "translate"),
    ("scale", "scale"),
    ("rotate", "rotate"),
    ("transform", "transform"),
    ("set-matrix", "set_matrix"),
    ("set-matrix", "pattern_set_matrix"),
    ("set-extend", "pattern_set_extend"),
    ("set-filter", "pattern_set_filter"),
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

/// The number of a function that is named without `cairo_`.
pub fn number_of(function: &str) -> Option<usize> {
    framelight_api::find(format!("cairo_{function}").as_bytes())
}

/// Each operator that is just a function, with that function's number.
pub fn calls() -> impl Iterator<Item = (&'static str, usize)> {
    let mut calls = ALSO_CALLS.to_vec();
    for (names, action) in &OPERATORS {
        if let Call(functions) = action {
            calls.extend(functions.iter().map(|&function| (names[0], function)));
        }
    }
    calls.into_iter().filter_map(|(operator, function)| Some((operator, number_of(function)?)))
}

/// Whether an operator leaves the function's first argument on the stack.
pub fn keeps_subject(function: &Function) -> bool {
    function.result.is_none() || function.name == "cairo_pop_group"
}
