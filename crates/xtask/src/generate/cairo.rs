//! Reads `cairo.txt` into the terms of the registries.

use super::by_name::{contains_any, starts_with_any};
use super::function::{Function, Value};
use super::hook::{CairoHook, Hook, Replay};
use super::registry::{Enumerant, Registry};
use anyhow::Context;

const API: &str = "Cairo";

fn lines() -> impl Iterator<Item = Vec<&'static str>> {
    let described =
        include_str!("cairo.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    described.map(|line| line.split(' ').collect())
}

fn group(name: &str) -> String {
    name.split('_').fold(API.into(), |group: String, word| group + &word[..1].to_uppercase() + &word[1..])
}

pub fn add_enums(registry: &mut Registry) -> anyhow::Result<()> {
    for words in lines().filter(|words| words[0] == "enum") {
        let mut next = 0i32;
        for member in &words[2..] {
            let (name, value) = match member.split_once('=') {
                Some((name, value)) => (name, value.parse()?),
                None => (*member, next),
            };
            next = value + 1;
            registry.enums.push(Enumerant {
                api: API,
                name: format!("CAIRO_{}_{name}", words[1].to_uppercase()),
                value: value.cast_unsigned().into(),
                groups: vec![group(words[1])],
                api_wide: false,
                is_bit: false,
            });
        }
    }
    Ok(())
}

fn value(word: &str, params: &[&str]) -> anyhow::Result<Value> {
    let (name, kind) = word.split_once(':').unwrap_or((word, "double"));
    let position = |wanted: &str| {
        params
            .iter()
            .position(|param| param.split(':').next() == Some(wanted))
            .with_context(|| format!("{word}: no {wanted}"))
    };
    let scalar = |base| match base {
        "double" => ("F64", "f64", "Number".into()),
        "int" => ("I32", "i32", "Number".into()),
        "bool" => ("I32", "i32", "Boolean".into()),
        "uint" => ("U32", "u32", "Number".into()),
        "ulong" => ("U64", "u64", "Number".into()),
        "pointer" => ("U64", "u64", "Address".into()),
        "context" | "surface" | "pattern" | "face" | "font" | "options" => {
            ("U64", "u64", format!("Handle(H::{})", &group(base)[API.len()..]))
        }
        _ => ("U32", "u32", format!("Enum(G::{})", group(base))),
    };
    let (base, length) =
        kind.split_once('[').map_or((kind, None), |(base, rest)| (base, rest.strip_suffix(']')));
    let (element, carrier, meaning): (_, _, String) = scalar(base);
    let (kind, carrier) = match (base, length) {
        ("text", None) => ("Text { length: None }".into(), "u64"),
        ("text", Some(length)) => (format!("Text {{ length: Some({}) }}", position(length)?), "u64"),
        ("bytes", Some(size)) => {
            let (bytes, count) = size.split_once('*').context("bytes need SIZE*COUNT")?;
            (format!("Payload(Records {{ count: {}, bytes: {bytes} }})", position(count)?), "u64")
        }
        (_, Some(count)) if count.parse::<u8>().is_ok() => {
            (format!("In(t({element}, {meaning}), Fixed({count}))"), "u64")
        }
        (_, Some(count)) => (format!("In(t({element}, {meaning}), Times({}, 1))", position(count)?), "u64"),
        (_, None) => (format!("Value(t({element}, {meaning}))"), carrier),
    };
    Ok(Value { name: name.into(), kind, carrier })
}

fn hook(name: &str, result: Option<&Value>) -> Option<CairoHook> {
    Some(match name.trim_end_matches("_preserve") {
        "create" => CairoHook::Create,
        "destroy" => CairoHook::Destroy,
        "paint" | "paint_with_alpha" | "mask" | "mask_surface" | "fill" | "stroke" | "show_text"
        | "show_glyphs" | "show_text_glyphs" => CairoHook::Draw,
        "show_page" | "copy_page" | "surface_show_page" | "surface_copy_page" => CairoHook::Page,
        "surface_finish" | "surface_destroy" => CairoHook::Finish,
        "surface_flush" => CairoHook::Flush,
        _ if name.starts_with("xlib_surface_create") || name.starts_with("xcb_surface_create") => {
            CairoHook::NewWindow
        }
        _ if name.contains("create") && result?.kind.contains("H::Surface") => CairoHook::NewSurface,
        _ => return None,
    })
}

fn replay(name: &str, params: &[Value], result: Option<&Value>) -> Replay {
    // The probe describes what these make or change, by added calls.
    #[rustfmt::skip]
    const DESCRIBED: &[&str] = &[
        "font_options_", "image_surface_", "xlib_", "xcb_", "pdf_", "ps_", "svg_", "script_", "tee_", "device_",
        "ft_font_face_create",
    ];
    // These manage lifetimes, memory or output, and draw nothing.
    #[rustfmt::skip]
    const HOUSEKEEPING: &[&str] = &[
        "reference", "destroy", "status", "map_", "mark_dirty", "observer", "write_to", "mime", "_allocate", "_free",
    ];
    if ["user_font_face_create", "pattern_create_raster_source"].contains(&name) {
        return Replay::Unsupported;
    }
    let gives_object =
        result.is_some_and(|result| result.kind.contains("Handle") && !result.kind.contains("Options"));
    let only_asks = !gives_object && (result.is_some() || name.contains("get_"));
    let has_bare_pointer = params.iter().any(|param| param.kind.contains("Address"));
    if starts_with_any(name, DESCRIBED) || contains_any(name, HOUSEKEEPING) || has_bare_pointer || only_asks {
        Replay::Skip
    } else {
        Replay::Run
    }
}

pub fn functions() -> anyhow::Result<Vec<Function>> {
    let function = |words: Vec<&str>| {
        let mut params =
            words[1..].iter().map(|word| value(word, &words[1..])).collect::<anyhow::Result<Vec<_>>>()?;
        let name = words[0];
        let result = params.pop_if(|last| last.name == "result");
        Ok(Function {
            stated_work: None,
            name: format!("cairo_{name}"),
            api: API,
            hook: hook(name, result.as_ref()).map_or(Hook::None, Hook::Cairo),
            replay: replay(name, &params, result.as_ref()),
            result,
            params,
        })
    };
    lines().filter(|words| words[0] != "enum").map(function).collect()
}
