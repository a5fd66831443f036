//! Turns a trace's values into the bytes of a capture's row.

use super::parse::Value;
use framelight_capture::{Form, Meaning, Param, Scalar, Writer};
use framelight_wire::attachment::{self, Attachment, INLINE_ARRAY_BYTES};
use std::fmt::Write as _;
use std::io::Write;

/// Longer texts are stored apart, and longer descriptions are cut.
const INLINE_TEXT_BYTES: usize = 1 << 20;
const LONGEST_DESCRIPTION: usize = 4096;

impl Value {
    /// Its bits as a scalar of this type, if it is one number.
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

    /// A parameter for it, where the API's table has none that fits.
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
        let mut list = |items: &[Value], names: &[String]| {
            out.push('{');
            for (place, item) in items.iter().enumerate() {
                if out.len() > LONGEST_DESCRIPTION {
                    out.push('…');
                    break;
                }
                out.push_str(if place == 0 { "" } else { ", " });
                out.extend(names.get(place).map(|name| format!("{name} = ")));
                item.describe(out);
            }
            out.write_char('}')
        };
        let _ = match self {
            Self::Array(items) => list(items, &[]),
            Self::Struct(names, items) => list(items, names),
            Self::Null => out.write_str("NULL"),
            Self::Boolean(truth) => write!(out, "{truth}"),
            Self::Integer(integer) => write!(out, "{integer}"),
            Self::Single(float) => write!(out, "{float:?}"),
            Self::Double(float) => write!(out, "{float:?}"),
            Self::Pointer(address) => write!(out, "{address:#x}"),
            Self::Text(text) => out.write_str(&String::from_utf8_lossy(text)),
            Self::Blob(_) | Self::Stored(_) => out.write_str("blob"),
        };
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Shape {
    Address,
    Integer,
    Float,
    Bytes,
    /// As text.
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
    out.extend_from_slice(
        &value.and_then(|value| value.word(scalar)).unwrap_or(0).to_le_bytes()[..scalar.bytes()],
    );
}

/// A pointer whose memory the trace holds has no address there, and gets 0.
pub fn put_scalar(out: &mut Vec<u8>, param: &Param, value: Option<&Value>) {
    put_word(out, param.passed(), value);
}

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
            items.iter().for_each(|item| bytes.extend(item.bytes().unwrap_or_default().iter().chain(&[0])))
        }
        (Value::Array(items), Form::Array) => {
            items.iter().for_each(|item| put_word(&mut bytes, param.scalar, Some(item)))
        }
        // The indices of several draws: their addresses, and then those that are in memory.
        (Value::Array(items), _) if param.name == "indices" => {
            items.iter().for_each(|item| put_word(&mut bytes, Scalar::U64, Some(item)));
            bytes.extend(items.iter().filter_map(Value::bytes).flatten());
        }
        (Value::Array(items), _) => {
            items.iter().for_each(|item| put_word(&mut bytes, Scalar::U8, Some(item)))
        }
        _ => return None,
    }
    Some(bytes)
}

pub fn put_attachment(
    out: &mut Vec<u8>,
    param: &Param,
    value: Option<&Value>,
    writer: &mut Writer<impl Write>,
) {
    let inline_bytes =
        if matches!(param.form, Form::Text | Form::Texts) { INLINE_TEXT_BYTES } else { INLINE_ARRAY_BYTES };
    match (value, value.and_then(|value| memory(param, value))) {
        _ if param.form == Form::Value => {}
        (Some(Value::Stored(attachment)), _) => out.extend(attachment),
        (_, Some(bytes)) if bytes.len() > inline_bytes => {
            out.extend(writer.store(&bytes[..]).unwrap_or(attachment::UNKNOWN.into()))
        }
        (_, Some(bytes)) => {
            out.extend(Attachment::header(bytes.len() as u64, bytes.len() as u32).iter().chain(&bytes))
        }
        (_, None) => out.extend(attachment::UNKNOWN),
    }
}
