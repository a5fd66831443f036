//! Turns a trace's values into the bytes of a capture's row.

use super::parse::Value;
use framelight_capture::{Form, Meaning, Param, Scalar, Writer};
use framelight_wire::attachment::{self, Attachment, INLINE_ARRAY_BYTES};
use std::io::Write;

/// A longer text is stored apart from its call.
const INLINE_TEXT_BYTES: usize = 1 << 20;
/// The text that stands for an array or a structure is cut after this many bytes.
const LONGEST_DESCRIPTION: usize = 4096;

impl Value {
    /// The value's bits as a scalar of this type, if it is one number.
    pub fn word(&self, scalar: Scalar) -> Option<u64> {
        let (integer, float) = match *self {
            Self::Null => (0, 0.0),
            Self::Boolean(truth) => (truth.into(), u8::from(truth).into()),
            Self::Integer(integer) => (integer as u64, integer as f64),
            Self::Pointer(address) => (address, address as f64),
            Self::Single(float) if scalar == Scalar::F32 => return Some(float.to_bits().into()),
            Self::Single(float) => (float as i64 as u64, float.into()),
            Self::Double(float) => (float as i64 as u64, float),
            _ => return None,
        };
        Some(match scalar {
            Scalar::F32 => (float as f32).to_bits().into(),
            Scalar::F64 => float.to_bits(),
            _ => integer,
        })
    }

    fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Text(bytes) | Self::Blob(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// Whether a parameter of this form can hold it.
    pub fn fits(&self, form: Form) -> bool {
        let is_number = |value: &Value| value.word(Scalar::U64).is_some();
        match (self, form) {
            _ if is_number(self) => true,
            (_, Form::Value) | (Self::Struct(..), _) => false,
            (Self::Array(items), Form::Array) => items.iter().all(is_number),
            (Self::Array(items), _) => items.iter().all(|item| is_number(item) || item.bytes().is_some()),
            _ => true,
        }
    }

    /// The kind of parameter for the value, where the API's table has none that fits.
    pub fn shape(&self) -> Shape {
        match self {
            Self::Null | Self::Pointer(_) => Shape::Address,
            Self::Boolean(_) | Self::Integer(_) => Shape::Integer,
            Self::Single(_) | Self::Double(_) => Shape::Float,
            Self::Blob(_) | Self::Stored(_) => Shape::Bytes,
            Self::Text(_) | Self::Array(_) | Self::Struct(..) => Shape::Described,
        }
    }

    fn describe(&self, out: &mut String) {
        match self {
            Self::Array(items) => describe_list(items, &[], out),
            Self::Struct(names, items) => describe_list(items, names, out),
            Self::Null => out.push_str("NULL"),
            Self::Boolean(truth) => out.push_str(&truth.to_string()),
            Self::Integer(integer) => out.push_str(&integer.to_string()),
            Self::Single(float) => out.push_str(&format!("{float:?}")),
            Self::Double(float) => out.push_str(&format!("{float:?}")),
            Self::Pointer(address) => out.push_str(&format!("{address:#x}")),
            Self::Text(text) => out.push_str(&String::from_utf8_lossy(text)),
            Self::Blob(_) | Self::Stored(_) => out.push_str("blob"),
        }
    }
}

fn describe_list(items: &[Value], names: &[String], out: &mut String) {
    out.push('{');
    for (index, item) in items.iter().enumerate() {
        if out.len() > LONGEST_DESCRIPTION {
            out.push('…');
            break;
        }
        if index > 0 {
            out.push_str(", ");
        }
        if let Some(name) = names.get(index) {
            out.push_str(name);
            out.push_str(" = ");
        }
        item.describe(out);
    }
    out.push('}');
}

/// The kind of parameter that can hold a value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Shape {
    Address,
    Integer,
    Float,
    Bytes,
    /// The value is turned into text.
    Described,
}

impl Shape {
    pub fn param(self, name: &str) -> Param {
        match self {
            Self::Address => {
                Param { meaning: Meaning::Address, ..Param::plain(name, Scalar::U64, Form::Value) }
            }
            Self::Integer => Param::plain(name, Scalar::I64, Form::Value),
            Self::Float => Param::plain(name, Scalar::F64, Form::Value),
            Self::Bytes => Param::plain(name, Scalar::U8, Form::Payload),
            Self::Described => Param::plain(name, Scalar::U8, Form::Text),
        }
    }
}

fn put_word(out: &mut Vec<u8>, scalar: Scalar, value: Option<&Value>) {
    let word = value.and_then(|value| value.word(scalar)).unwrap_or(0);
    out.extend_from_slice(&word.to_le_bytes()[..scalar.bytes()]);
}

/// A pointer whose memory the trace holds has no address there, and gets 0.
pub fn put_scalar(out: &mut Vec<u8>, param: &Param, value: Option<&Value>) {
    put_word(out, param.passed(), value);
}

fn put_words(out: &mut Vec<u8>, scalar: Scalar, items: &[Value]) {
    for item in items {
        put_word(out, scalar, Some(item));
    }
}

/// What a pointer parameter pointed to, as it would have been in memory.
fn memory(param: &Param, value: &Value) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    match (value, param.form) {
        (Value::Text(own) | Value::Blob(own), _) => bytes.clone_from(own),
        (Value::Array(_) | Value::Struct(..), Form::Text) => {
            let mut text = String::new();
            value.describe(&mut text);
            bytes = text.into();
        }
        (Value::Array(items), Form::Texts) => {
            for item in items {
                bytes.extend_from_slice(item.bytes().unwrap_or_default());
                bytes.push(0);
            }
        }
        (Value::Array(items), Form::Array) => put_words(&mut bytes, param.scalar, items),
        // For the indices of several draws, the addresses come first, and then the indices that are in memory.
        (Value::Array(items), _) if param.name == "indices" => {
            put_words(&mut bytes, Scalar::U64, items);
            bytes.extend(items.iter().filter_map(Value::bytes).flatten());
        }
        (Value::Array(items), _) => put_words(&mut bytes, Scalar::U8, items),
        _ => return None,
    }
    Some(bytes)
}

/// Adds what a pointer parameter pointed to. A plain value has no attachment.
pub fn put_attachment(
    out: &mut Vec<u8>,
    param: &Param,
    value: Option<&Value>,
    writer: &mut Writer<impl Write>,
) {
    let inline_bytes = match param.form {
        Form::Value => return,
        Form::Text | Form::Texts => INLINE_TEXT_BYTES,
        _ => INLINE_ARRAY_BYTES,
    };
    if let Some(Value::Stored(attachment)) = value {
        out.extend(attachment);
        return;
    }
    match value.and_then(|value| memory(param, value)) {
        Some(bytes) if bytes.len() > inline_bytes => {
            out.extend(writer.store(&bytes[..]).unwrap_or(attachment::UNKNOWN.into()));
        }
        Some(bytes) => {
            out.extend(Attachment::header(bytes.len() as u64, bytes.len() as u32));
            out.extend(bytes);
        }
        None => out.extend(attachment::UNKNOWN),
    }
}
