use super::{Source, make_folder};
use crate::commands::{print, print_json};
use clap::ValueHint;
use framelight_analysis::calls::with_call;
use framelight_analysis::units::printable;
use framelight_capture::CallId;
use framelight_replay::{Change, Moment};
use serde_json::Value;
use std::io::{self, Write};
use std::path::PathBuf;

/// Prints the state after a call: parameters, shaders, uniforms or descriptors, buffers, textures and attachments
///
/// In Vulkan the call is a command, whose effect is shown as its first submit ran it. For a submit it is that
/// submit's last draw, and for a present the image that is shown.
#[derive(clap::Args)]
pub struct State {
    #[command(flatten)]
    source: Source,
    /// The call's id, as `dump` shows it
    #[arg(long, value_name = "N")]
    call: CallId,
    /// In Vulkan, the submit that runs the command [default: the first]
    #[arg(long, value_name = "N")]
    submit: Option<CallId>,
    /// Print only what has changed since this call
    #[arg(long, value_name = "M")]
    since: Option<CallId>,
    /// Save the attachments and textures as pictures, and the buffers as bytes, in this folder
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    images: Option<PathBuf>,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

fn one_line(value: &Value) -> String {
    match value {
        Value::String(text) => printable(text).into_owned(),
        Value::Array(items) => format!("[{}]", items.iter().map(one_line).collect::<Vec<_>>().join(", ")),
        Value::Null => "none".into(),
        other => printable(&other.to_string()).into_owned(),
    }
}

fn write_entry(out: &mut dyn Write, depth: usize, key: &str, value: &Value) -> io::Result<()> {
    let indent = "  ".repeat(depth);
    let key = printable(key);
    match value {
        Value::Null => {}
        Value::Object(inner) if inner.is_empty() => {}
        Value::Object(inner) => {
            writeln!(out, "{indent}{key}")?;
            for (key, value) in inner {
                write_entry(out, depth + 1, key, value)?;
            }
        }
        Value::String(text) if text.contains('\n') => {
            writeln!(out, "{indent}{key}")?;
            for line in text.lines() {
                writeln!(out, "{indent}  {}", printable(&line.replace('\t', "    ")))?;
            }
        }
        _ => writeln!(out, "{indent}{key} = {}", one_line(value))?,
    }
    Ok(())
}

/// The parameters that bear on every draw, whatever their values.
const ALWAYS_IN_EFFECT: [&str; 6] = [
    "GL_CURRENT_PROGRAM",
    "GL_VERTEX_ARRAY_BINDING",
    "GL_ELEMENT_ARRAY_BUFFER_BINDING",
    "GL_DRAW_FRAMEBUFFER_BINDING",
    "GL_VIEWPORT",
    "GL_COLOR_WRITEMASK",
];

/// Each switch with the parameters that count only while it is on.
#[rustfmt::skip]
const SWITCHES: [(&str, &[&str]); 9] = [
    ("GL_RASTERIZER_DISCARD", &[]),
    ("GL_CULL_FACE", &["GL_CULL_FACE_MODE", "GL_FRONT_FACE"]),
    ("GL_POLYGON_OFFSET_FILL", &["GL_POLYGON_OFFSET_FACTOR", "GL_POLYGON_OFFSET_UNITS"]),
    ("GL_SCISSOR_TEST", &["GL_SCISSOR_BOX"]),
    ("GL_ALPHA_TEST", &["GL_ALPHA_TEST_FUNC", "GL_ALPHA_TEST_REF"]),
    ("GL_STENCIL_TEST", &[
        "GL_STENCIL_FUNC", "GL_STENCIL_REF", "GL_STENCIL_VALUE_MASK", "GL_STENCIL_WRITEMASK", "GL_STENCIL_FAIL",
        "GL_STENCIL_PASS_DEPTH_FAIL", "GL_STENCIL_PASS_DEPTH_PASS",
    ]),
    ("GL_DEPTH_TEST", &["GL_DEPTH_FUNC", "GL_DEPTH_WRITEMASK"]),
    ("GL_BLEND", &[
        "GL_BLEND_SRC_RGB", "GL_BLEND_DST_RGB", "GL_BLEND_SRC_ALPHA", "GL_BLEND_DST_ALPHA", "GL_BLEND_EQUATION_RGB",
        "GL_BLEND_EQUATION_ALPHA",
    ]),
    ("GL_FRAMEBUFFER_SRGB", &[]),
];

/// Picks out of the parameters the main ones that a draw here uses.
fn draw_state(parameters: &Value) -> Value {
    let mut names = ALWAYS_IN_EFFECT.to_vec();
    for (switch, settings) in SWITCHES {
        if parameters[switch] == true {
            names.push(switch);
            names.extend(settings);
        }
    }
    for (name, value) in parameters.as_object().into_iter().flatten() {
        if value["GL_VERTEX_ATTRIB_ARRAY_ENABLED"] == true {
            names.push(name);
        }
    }
    names.into_iter().map(|name| (name, parameters[name].clone())).collect()
}

/// What a draw uses comes first, and the long list of all parameters last.
fn write_state(out: &mut dyn Write, state: &Value) -> io::Result<()> {
    const HEADING: [&str; 2] = ["call", "frame"];
    for key in HEADING {
        write_entry(out, 0, key, &state[key])?;
    }
    if state["pipeline"].is_null() {
        write_entry(out, 0, "draw state", &draw_state(&state["parameters"]))?;
    }
    for (key, value) in state.as_object().into_iter().flatten() {
        if !HEADING.contains(&key.as_str()) && key != "parameters" {
            write_entry(out, 0, key, value)?;
        }
    }
    write_entry(out, 0, "parameters", &state["parameters"])
}

/// An image or a buffer that has come or gone is named, and not spelt out.
fn summary(path: &[String], value: &Value) -> String {
    let [part, _] = path else { return one_line(value) };
    let field = |name: &str| one_line(&value[name]);
    let named = if value["name"].is_null() { String::new() } else { format!("name {}, ", field("name")) };
    match part.as_str() {
        _ if !value.is_object() => one_line(value),
        "textures" | "framebuffer" => {
            format!("{named}{}×{} {}", field("width"), field("height"), field("format"))
        }
        "buffers" => format!("{named}{} bytes at {}", field("bytes"), field("bound_to")),
        _ => one_line(value),
    }
}

pub fn write_changes(out: &mut dyn Write, changes: &[Change]) -> io::Result<()> {
    if changes.is_empty() {
        writeln!(out, "Nothing has changed.")?;
    }
    for Change { path, before, after } in changes {
        writeln!(
            out,
            "{}: {} → {}",
            printable(&path.join(" / ")),
            summary(path, before),
            summary(path, after)
        )?;
    }
    Ok(())
}

impl State {
    pub fn run(mut self) -> anyhow::Result<()> {
        let capture = self.source.open()?;
        // A call belongs to one process.
        self.source.pid = self.source.pid.or_else(|| with_call(&capture, self.call, |call| call.thread.pid));
        make_folder(self.images.as_deref().filter(|_| capture.facts().recording.replayable))?;
        let (state, _) = self.source.replay(&capture, |replayer| {
            replayer.state_since(
                Moment { call: self.call, submit: self.submit },
                self.since.map(Into::into),
                self.images.as_deref(),
            )
        })?;
        crate::commands::warn_of_damage(&self.source.file, &capture);
        if self.json {
            return print_json(&state);
        }
        print(|out| match &state.changes {
            Some(changes) => Ok(write_changes(out, changes)?),
            None => Ok(write_state(out, &serde_json::json!(state))?),
        })
    }
}
