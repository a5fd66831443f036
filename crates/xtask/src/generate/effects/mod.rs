//! Works out what each function does: the columns of `framelight_api::Effects`.
//!
//! The registries say little of this, but OpenGL names its functions regularly, so most rules go by the
//! name. A rule gives its value spelt as a Rust expression, which the compiler checks as part of the table.

mod analysis;
mod draws;
mod objects;
mod replay;
mod trim;

use super::by_name::starts_with_any;
use super::function::Function;
use super::hook::CallClass;
use super::hooks;
use super::purpose::{Purpose, Role, Work};

/// The fields of a struct that differ from those of its `NONE`, each as `field: value`.
#[derive(Default)]
struct Fields(Vec<String>);

impl Fields {
    fn set(&mut self, field: &str, value: &str) {
        self.0.push(format!("{field}: {value}"));
    }

    fn option(&mut self, field: &str, type_name: &str, variant: Option<impl std::fmt::Display>) {
        if let Some(variant) = variant {
            self.set(field, &format!("Some({type_name}::{variant})"));
        }
    }

    fn flag(&mut self, field: &str, is_set: bool) {
        if is_set {
            self.set(field, "true");
        }
    }

    fn expression(&self, type_name: &str) -> String {
        if self.0.is_empty() {
            format!("{type_name}::NONE")
        } else {
            format!("{type_name} {{ {}, ..{type_name}::NONE }}", self.0.join(", "))
        }
    }
}

/// The function's `Effects`, as a Rust expression.
pub fn of(function: &Function) -> String {
    let mut fields = Fields::default();
    if function.purpose() != Purpose::NONE {
        fields.set("purpose", &purpose_expression(function.purpose()));
    }
    fields.option("objects", "ObjectAction", objects::action(function));
    fields.option("object_update", "ObjectUpdate", objects::update(function));
    fields.option("state", "StateChange", analysis::state_change(function));
    fields.option("waste", "Waste", analysis::waste(function));
    fields.option("draw_state", "DrawState", draws::draw_state(function));
    fields.option("binding", "Binding", draws::binding(function));
    fields.option("maps", "MapTarget", replay::map_target(function));
    fields.option("pointer_offset", "PointerOffset", replay::pointer_offset(function));
    fields.option("window_system", "WindowAction", replay::window_action(function));
    fields.option("fixup", "Fixup", replay::fixup(function));
    let trim = trim::rule(function);
    if trim != "Drop" {
        fields.set("trim", &format!("Trim::{trim}"));
    }
    let name = function.name.as_str();
    fields.flag("is_getter", name.starts_with("glGet"));
    fields.flag("keeps_textures", keeps_textures(function));
    fields.flag("is_debug_output", starts_with_any(name, &["glDebugMessage", "glGetDebugMessageLog"]));
    fields.flag("is_masked", name.starts_with("cairo_mask") || name == "cairo_paint_with_alpha");
    fields.flag("lends_result", name.contains("_get_") && function.returns_cairo_object());
    fields.expression("Effects")
}

fn purpose_expression(purpose: Purpose) -> String {
    fn variant(value: Option<impl std::fmt::Debug>) -> Option<String> {
        value.map(|value| format!("{value:?}"))
    }

    let Purpose { work, role, geometry, source, fence, creates, sizes_work, null_is_offset } = purpose;
    let mut fields = Fields::default();
    if work != Work::Other {
        fields.set("work", &format!("Work::{work:?}"));
    }
    if role != Role::None {
        fields.set("role", &format!("Role::{role:?}"));
    }
    fields.option("geometry", "Geometry", variant(geometry));
    fields.option("source", "ShaderSource", variant(source));
    fields.option("fence", "Fence", variant(fence));
    fields.option("creates", "Creates", variant(creates));
    fields.flag("sizes_work", sizes_work);
    fields.flag("null_is_offset", null_is_offset);
    fields.expression("Purpose")
}

/// These are the calls that commonly come between draws. To miss one only costs another check.
fn keeps_textures(function: &Function) -> bool {
    const HARMLESS: &[&str] = &[
        "glVertex",
        "glColor",
        "glNormal",
        "glTexCoord",
        "glUniform",
        "glBindBuffer",
        "glBindVertexArray",
        "glBuffer",
    ];
    let may_set_sampler = function.name.starts_with("glUniform1i");
    matches!(hooks::class(function), CallClass::Draw | CallClass::Begin | CallClass::End)
        || starts_with_any(&function.name, HARMLESS) && !may_set_sampler
}
