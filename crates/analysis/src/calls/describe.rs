//! A call's arguments and result, as a line of text and as JSON.

use super::structures;
use crate::handles::Labels;
use crate::units;
use framelight_capture::{Call, Form, Meaning, Names, Number, Value};
use serde_json::{Map, Value as Json, json};
use std::fmt::Write;

/// One scalar, as it is shown.
pub(super) enum Shown<'a> {
    Number(Number),
    Boolean(bool),
    Address(u64),
    Name(&'a str),
}

fn shown<'a>(names: &'a Names, value: &Value, number: Number, index: usize) -> Shown<'a> {
    Shown::of(number, &value.param.meaning, names.name_of(value, number, index))
}

fn address(value: &Value) -> Shown<'static> {
    Shown::Address(value.number.whole().unwrap_or(0))
}

impl<'a> Shown<'a> {
    pub(super) fn of(number: Number, meaning: &Meaning, name: Option<&'a str>) -> Self {
        match (meaning, number.whole()) {
            (Meaning::Boolean, Some(truth @ 0..=1)) => Self::Boolean(truth == 1),
            (Meaning::Address | Meaning::Handle(_), Some(address)) => Self::Address(address),
            _ => name.map_or(Self::Number(number), Self::Name),
        }
    }

    pub(super) fn write(&self, out: &mut String) {
        let _ = match self {
            Self::Number(Number::Signed(value)) => out.write_str(itoa::Buffer::new().format(*value)),
            Self::Number(Number::Unsigned(value)) => out.write_str(itoa::Buffer::new().format(*value)),
            Self::Number(Number::Single(value)) => write!(out, "{value:?}"),
            Self::Number(Number::Double(value)) => write!(out, "{value:?}"),
            Self::Boolean(truth) => write!(out, "{truth}"),
            Self::Address(0) => out.write_str("NULL"),
            Self::Address(address) => write!(out, "{address:#x}"),
            Self::Name(name) => out.write_str(&units::printable(name)),
        };
    }

    pub(super) fn json(&self) -> Json {
        let float = |value: f64| if value.is_finite() { json!(value) } else { json!(value.to_string()) };
        match *self {
            Self::Number(Number::Signed(value)) => json!(value),
            Self::Number(Number::Unsigned(value)) => json!(value),
            // The float goes through its shortest decimal, so that 0.1 does not become 0.10000000149011612.
            Self::Number(Number::Single(value)) => float(value.to_string().parse().unwrap_or(f64::NAN)),
            Self::Number(Number::Double(value)) => float(value),
            Self::Boolean(truth) => json!(truth),
            Self::Address(0) => Json::Null,
            Self::Address(address) => json!(format!("{address:#x}")),
            Self::Name(name) => json!(name),
        }
    }
}

pub(super) fn write_quoted(out: &mut String, text: &[u8]) {
    out.push('"');
    for chunk in text.utf8_chunks() {
        for character in chunk.valid().chars() {
            if units::is_unprintable(character) || matches!(character, '"' | '\\') {
                out.extend(character.escape_default());
            } else {
                out.push(character);
            }
        }
        out.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    out.push('"');
}

pub(super) fn write_list<T>(
    out: &mut String,
    items: impl Iterator<Item = T>,
    mut write: impl FnMut(&mut String, T),
) {
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.push_str(", ");
        }
        write(out, item);
    }
}

/// Finds the debug names of the handles in one parameter of a call.
#[derive(Clone, Copy)]
pub(super) struct Namer<'a> {
    pub labels: &'a Labels,
    pub call: &'a Call<'a>,
    pub position: usize,
}

impl<'a> Namer<'a> {
    pub fn label(self, meaning: &Meaning, number: Number) -> Option<&'a str> {
        self.labels.of_number(self.call, self.position, meaning, number.word())
    }

    /// Appends the name that follows a number, if it has one.
    pub fn write(self, out: &mut String, meaning: &Meaning, number: Number) {
        if let Some(label) = self.label(meaning, number) {
            out.push(' ');
            write_quoted(out, label.as_bytes());
        }
    }
}

fn write_value(out: &mut String, namer: Namer, value: &Value) {
    let names = namer.call.names;
    let write_number = |out: &mut String, (index, number)| {
        shown(names, value, number, index).write(out);
        namer.write(out, &value.param.meaning, number);
    };
    match (value.param.form, value.total_bytes()) {
        (Form::Value, _) => return write_number(out, (0, value.number)),
        (_, None) => return address(value).write(out),
        (Form::Structure, _) => {
            return match names.tree(value) {
                Some(tree) => structures::write(out, namer, &tree),
                None => address(value).write(out),
            };
        }
        // Another tool's file may have the data, but not its address.
        (Form::Payload, _) if value.has_data() && value.number.word() == 0 => out.push_str("data"),
        (Form::Payload, _) => address(value).write(out),

        (Form::Text, _) => write_quoted(out, value.kept()),
        (Form::Array | Form::Texts, _) => {
            out.push('{');
            match value.param.form {
                Form::Texts => write_list(out, value.texts(), write_quoted),
                _ => write_list(out, value.elements().enumerate(), write_number),
            }
            out.push('}');
        }
    }
    let Some(total) = value.total_bytes() else { return };
    if value.param.form == Form::Payload {
        let _ = write!(out, " ({total} bytes)");
    } else if !value.is_whole() {
        let _ = write!(out, "… ({total} bytes)");
    }
}

/// Appends `name(param = value, …) = result`, on one line and safe for a terminal. A handle is followed by its
/// debug name.
pub fn write_call(out: &mut String, call: &Call, labels: &Labels) {
    write_call_as(out, call, labels, true);
}

/// Like [`write_call`], with or without the parameters' names.
pub fn write_call_as(out: &mut String, call: &Call, labels: &Labels, names_params: bool) {
    out.push_str(&units::printable(&call.signature.name));
    out.push('(');
    write_list(out, call.arguments().enumerate(), |out, (position, value)| {
        if names_params {
            out.push_str(&units::printable(&value.param.name));
            out.push_str(" = ");
        }
        write_value(out, Namer { labels, call, position }, &value);
    });
    out.push(')');
    if let Some(result) = call.result() {
        out.push_str(" = ");
        write_value(out, Namer { labels, call, position: call.signature.params.len() }, &result);
    }
}

/// The line that [`write_call`] writes, cut to about `limit` characters.
pub fn call_text(call: &Call, labels: &Labels, limit: usize) -> String {
    let mut text = String::new();
    write_call(&mut text, call, labels);
    if let Some((cut, _)) = text.char_indices().nth(limit) {
        text.replace_range(cut.., "…");
    }
    text
}

fn value_json(names: &Names, value: &Value) -> Json {
    let text = |bytes| json!(String::from_utf8_lossy(bytes));
    let kept = match (value.param.form, value.total_bytes()) {
        (Form::Value, _) => return shown(names, value, value.number, 0).json(),
        (_, None) | (Form::Structure, _) => return address(value).json(),
        (Form::Payload, bytes) => return json!({ "address": address(value).json(), "bytes": bytes }),
        (Form::Text, _) => text(value.kept()),
        (Form::Texts, _) => value.texts().map(text).collect(),
        (Form::Array, _) => value
            .elements()
            .enumerate()
            .map(|(index, number)| shown(names, value, number, index).json())
            .collect(),
    };
    if value.is_whole() { kept } else { json!({ "start": kept, "bytes": value.total_bytes() }) }
}

/// An object keyed by the parameters' names.
pub fn arguments_json(call: &Call) -> Json {
    Json::Object(
        call.arguments().map(|value| (value.param.name.clone(), value_json(call.names, &value))).collect(),
    )
}

pub fn result_json(call: &Call) -> Json {
    call.result().map_or(Json::Null, |result| value_json(call.names, &result))
}

/// The debug names of the call's handles: by parameter, and then by the handle as JSON shows it.
pub fn labels_json(call: &Call, labels: &Labels) -> Option<Json> {
    if !labels.has_any() {
        return None;
    }
    let mut by_parameter = Map::new();
    for (position, value) in call.arguments().chain(call.result()).enumerate() {
        let mut by_handle = Map::new();
        let mut add = |meaning: &Meaning, number: Number| {
            if let Some(label) = (Namer { labels, call, position }).label(meaning, number) {
                let mut handle = String::new();
                Shown::of(number, meaning, None).write(&mut handle);
                by_handle.insert(handle, label.into());
            }
        };
        match (value.param.form, call.names.tree(&value)) {
            (_, Some(tree)) => structures::for_each_number(&tree, &mut add),
            (Form::Value, _) => add(&value.param.meaning, value.number),
            (Form::Array, _) => {
                for number in value.elements() {
                    add(&value.param.meaning, number);
                }
            }
            _ => {}
        }
        if !by_handle.is_empty() {
            by_parameter.insert(value.param.name.clone(), by_handle.into());
        }
    }
    if by_parameter.is_empty() { None } else { Some(by_parameter.into()) }
}

/// A row of the `calls` table.
pub fn call_json(call: &Call) -> Json {
    json!({
        "id": call.id,
        "pid": call.thread.pid,
        "tid": call.thread.tid,
        "api": call.signature.api,
        "name": call.signature.name,
        "frame": call.frame(),
        "start_ns": call.times()[0],
        "dur_ns": call.times()[1],
        "args": arguments_json(call),
        "result": result_json(call),
        "payload_bytes": payload_bytes(call),
        "structs": structures::structures_json(call),
    })
}

/// How much bulk data the call moves. A null pointer moves none, except where it can only be the
/// start of a bound buffer.
pub fn payload_bytes(call: &Call) -> Option<u64> {
    let position = call.signature.params.iter().position(|param| param.form == Form::Payload)?;
    let payload = call.arguments().nth(position)?;
    let is_null = !payload.has_data() && payload.number.whole() == Some(0);
    payload
        .total_bytes()
        .filter(|_| !is_null || framelight_api::Purpose::of(&call.signature.name).null_is_offset)
}
