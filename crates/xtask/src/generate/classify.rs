//! Decides what each parameter is: a number, an enum, an object's name, a string, an array or bulk data.
//!
//! The registries give a C type, and often an enum's group and a formula for an array's length. Many of
//! those formulas are missing, say only "it depends", or are wrong, so the rules here complete them. A
//! pointer that no rule fits is recorded as a bare address, and if the driver reads through it, its function
//! cannot be replayed.

use super::by_name::starts_with_any;
use super::c_types::{carrier, scalar};
use super::function::{Function, Value};
use super::registry::{Command, Declaration, Registry};
use super::{hooks, replay, vulkan};
use anyhow::bail;
use std::collections::BTreeSet;

const ADDRESS: &str = "Value(t(U64, Address))";

pub fn functions(registry: &Registry) -> anyhow::Result<Vec<Function>> {
    let group_names = |only_masks: bool| -> BTreeSet<&str> {
        let members = registry.enums.iter().filter(|member| member.is_bit || !only_masks);
        members.flat_map(|member| &member.groups).map(String::as_str).collect()
    };
    let groups = group_names(false);
    let masks = group_names(true);
    let mut functions = Vec::new();
    for command in &registry.commands {
        let rules = Rules { command, groups: &groups, masks: &masks };
        let returns = command.proto.base != "void" || command.proto.stars > 0;
        let params: Vec<_> =
            command.params.iter().map(|param| rules.value(param)).collect::<Result<_, _>>()?;
        let is_unknown = |(param, value): (&Declaration, &Value)| param.stars > 0 && value.kind == ADDRESS;
        let name = &command.proto.name;
        let reads_back =
            params.iter().any(Value::is_readback) || name.contains("Compressed") || name.contains("PixelMap");
        functions.push(Function {
            replay: replay::class(command, reads_back, command.params.iter().zip(&params).any(is_unknown)),
            name: command.proto.name.clone(),
            api: command.api,
            hook: hooks::hook(command),
            stated_work: vulkan::work(command),
            result: returns.then(|| rules.value(&command.proto)).transpose()?,
            params,
        });
    }
    Ok(functions)
}

struct Rules<'a> {
    command: &'a Command,
    groups: &'a BTreeSet<&'a str>,
    masks: &'a BTreeSet<&'a str>,
}

impl Rules<'_> {
    fn function(&self) -> &str {
        &self.command.proto.name
    }

    /// The position of a parameter that is passed by value.
    fn scalar_at(&self, name: &str) -> Option<usize> {
        self.command.position(name).filter(|&at| self.command.params[at].stars == 0)
    }

    fn value(&self, declaration: &Declaration) -> anyhow::Result<Value> {
        let value = |kind, carrier| Value { name: declaration.name.clone(), kind, carrier };
        let element = self.element(declaration);
        if declaration.stars == 0 {
            let Some((scalar, description)) = element else {
                bail!("{}: unknown type {}", self.function(), declaration.base);
            };
            return Ok(value(format!("Value({description})"), carrier(scalar)));
        }
        if let Some(kind) = self.text(declaration).or_else(|| replay::payload(self.command, declaration)) {
            return Ok(value(kind, "u64"));
        }
        Ok(match (element, self.count(declaration)) {
            (Some((_, description)), Some(count)) if declaration.stars == 1 => {
                let reads = declaration.is_const || self.is_attribute_list(declaration);
                value(format!("{}({description}, {count})", if reads { "In" } else { "Out" }), "u64")
            }
            _ if replay::object(self.command, declaration).is_some_and(|object| object == "Sync") => {
                value("Value(t(U64, Name(O::Sync)))".into(), "u64")
            }
            _ if self.command.api == "Gl" && !declaration.is_const && declaration.name != self.function() => {
                value("Value(t(U64, Answer))".into(), "u64")
            }
            _ => value(declaration.structure.clone().unwrap_or(ADDRESS.into()), "u64"),
        })
    }

    /// The scalar and the `Type` expression of a value, or of an array's elements.
    fn element(&self, declaration: &Declaration) -> Option<(&'static str, String)> {
        let (scalar, default) = scalar(&declaration.base)?;
        let is_setting = matches!(scalar, "I32" | "F32") && declaration.name.starts_with("param");
        let meaning = match (&declaration.handle, self.naming(declaration), self.scalar_at("pname")) {
            (Some(handle), ..) => format!("VulkanHandle(V::{handle})"),
            (_, Some((meaning, group)), _) if default == "Number" => format!("{meaning}(G::{group})"),
            (_, _, Some(pname)) if is_setting => format!("Setting({pname})"),
            _ => replay::object(self.command, declaration)
                .map_or(default.into(), |object| format!("Name(O::{object})")),
        };
        Some((scalar, format!("t({scalar}, {meaning})")))
    }

    /// Whether the value is an enum, a mask or an attribute, and of which group.
    fn naming(&self, declaration: &Declaration) -> Option<(&'static str, String)> {
        let api = self.command.api;
        let base = declaration.base.as_str();
        let name = declaration.name.as_str();
        let stated = declaration.group.as_deref().filter(|group| self.groups.contains(group));
        let (meaning, group) = match stated {
            _ if self.is_attribute_list(declaration) && self.function() != "glXChooseVisual" => {
                ("Attribute", api)
            }
            Some(group) if base == "GLbitfield" || base != "GLenum" && self.masks.contains(group) => {
                ("Mask", group)
            }
            Some(group) => ("Enum", group),
            None if api == "Vulkan" => return None,
            None if base == "GLenum" => ("Enum", "Gl"),
            None if base == "EGLenum" || name == "eglGetError" => ("Enum", "Egl"),
            None if base == "GLint" && name.eq_ignore_ascii_case("internalformat") => ("Enum", "Gl"),
            None if api == "Glx" && base == "int" && name == "name" => ("Enum", "GLXStringName"),
            None if api != "Gl"
                && declaration.stars == 0
                && ["attribute", "attrib", "name", "render_type", "readdraw"].contains(&name) =>
            {
                ("Enum", api)
            }
            None => return None,
        };
        Some((meaning, group.to_owned()))
    }

    fn is_attribute_list(&self, declaration: &Declaration) -> bool {
        declaration.stars == 1 && ["attrib_list", "attribList"].contains(&declaration.name.as_str())
    }

    fn text(&self, declaration: &Declaration) -> Option<String> {
        let is_result = declaration.name == self.function();
        let is_text = match declaration.base.as_str() {
            "GLchar" | "GLcharARB" | "char" => true,
            "GLubyte" => is_result || declaration.name == "procName",
            "void" => declaration.is_const && declaration.name == "string",
            _ => false,
        };
        if !is_text {
            return None;
        }
        let stated = declaration.len.as_deref().and_then(|len| self.scalar_at(len));
        if declaration.stars == 2 {
            let count = self.scalar_at("count").or(self.scalar_at("uniformCount"))?;
            return Some(format!(
                "Texts {{ count: {count}, lengths: {:?} }}",
                self.command.position("length")
            ));
        }
        if !declaration.is_const && !is_result && self.function() != "glGetPerfQueryIdByNameINTEL" {
            return Some(format!("TextOut {{ capacity: {} }}", stated?));
        }
        let length = stated.or(self.scalar_at("length")).filter(|_| !is_result);
        let zero_means_terminated =
            ["glInsertEventMarkerEXT", "glPushGroupMarkerEXT", "glLabelObjectEXT", "glDebugMessageInsertAMD"];
        Some(match length {
            Some(length) if zero_means_terminated.contains(&self.function()) => {
                format!("Marker {{ length: {length} }}")
            }
            _ => format!("Text {{ length: {length:?} }}"),
        })
    }

    fn count(&self, declaration: &Declaration) -> Option<String> {
        let function = self.function();
        if declaration.name == function {
            return None;
        }
        if self.command.api == "Vulkan" {
            return match declaration.len.as_deref().map(|len| (len.parse::<u8>(), self.scalar_at(len))) {
                None => (!declaration.is_const).then(|| "Fixed(1)".into()),
                Some((Ok(fixed), _)) => Some(format!("Fixed({fixed})")),
                Some((_, count)) => Some(format!("Times({}, 1)", count?)),
            };
        }
        if self.is_attribute_list(declaration) {
            return Some(match self.command.api {
                _ if function == "glXChooseVisual" => "VisualAttributes".into(),
                "Egl" => "PairsUntil(0x3038)".into(),
                _ => "PairsUntil(0)".into(),
            });
        }
        if declaration.name == "points" && matches!(&function[..function.len().min(6)], "glMap1" | "glMap2") {
            let strides: Vec<_> =
                ["stride", "ustride", "vstride"].iter().filter_map(|name| self.scalar_at(name)).collect();
            return Some(format!("ControlPoints(&{strides:?})"));
        }
        let len = self.length_formula(declaration)?;
        if let Ok(fixed) = len.parse::<u8>() {
            return Some(format!("Fixed({fixed})"));
        }
        if let Some(state @ ("pname" | "buffer")) =
            len.strip_prefix("COMPSIZE(").and_then(|rest| rest.strip_suffix(')'))
        {
            return Some(format!("OfState({})", self.scalar_at(state)?));
        }
        // For other outputs the length is a capacity, and what lies past the answer is rubbish.
        if !declaration.is_const
            && !function.starts_with("glCreate")
            && (function.starts_with("glGet") || !function.starts_with("glGen"))
        {
            return None;
        }
        let len = len.trim_start_matches("COMPSIZE(").trim_end_matches(')');
        let (name, factor) = len.split_once('*').unwrap_or((len, "1"));
        let counts = ["n", "count", "primcount", "drawcount", "size", "mapsize"].contains(&name)
            || name.starts_with("num")
            || name.starts_with("n_")
            || name.ends_with("Count");
        Some(format!("Times({}, {})", self.scalar_at(name).filter(|_| counts)?, factor.parse::<u8>().ok()?))
    }

    /// The registry's `len`, or what it should have been.
    fn length_formula<'d>(&self, declaration: &'d Declaration) -> Option<&'d str> {
        let name = declaration.name.as_str();
        let is_any = |prefixes: &[&str]| starts_with_any(self.function(), prefixes);
        match declaration.len.as_deref() {
            _ if is_any(&["glViewportArray", "glScissorArray", "glWindowRectangles"]) => Some("count*4"),
            _ if is_any(&["glDepthRangeArray"]) => Some("count*2"),
            _ if is_any(&["glGetActiveUniformsiv", "glGetInternalformat"]) => None,
            Some(len) => Some(len),
            None if name.starts_with("pConstant") => Some("numSpecializationConstants"),
            None if name == "ids" && declaration.is_const => Some("count"),
            None if name == "memoryObjects" => Some("n"),
            None if self.command.api == "Gl" => name.starts_with("param").then_some("COMPSIZE(pname)"),
            None if name == "rects" => Some("n_rects*4"),
            None if !declaration.is_const
                && (name.starts_with("num_")
                    || [
                        "value",
                        "major",
                        "minor",
                        "maj",
                        "min",
                        "nelements",
                        "errorb",
                        "event",
                        "ust",
                        "msc",
                        "sbc",
                    ]
                    .contains(&name)) =>
            {
                Some("1")
            }
            None => None,
        }
    }
}
