//! The tracepoints that a process has declared through the SDK. Each becomes a function of the
//! capture, so that its records are decoded and printed like any call.

use framelight_capture::{Fact, Form, FunctionId, Meaning, Param, Scalar, Signature, Writer};
use std::collections::HashMap;
use std::io::Write;

#[derive(Default)]
pub struct Declared(HashMap<u16, FunctionId>);

fn param(field: &str) -> Option<Param> {
    Some(match field.split_once(' ')? {
        ("i64", name) => Param::plain(name, Scalar::I64, Form::Value),
        ("u64", name) => Param::plain(name, Scalar::U64, Form::Value),
        ("f64", name) => Param::plain(name, Scalar::F64, Form::Value),
        ("flag", name) => Param { meaning: Meaning::Boolean, ..Param::plain(name, Scalar::U64, Form::Value) },
        ("text", name) => Param::plain(name, Scalar::U8, Form::Text),
        _ => return None,
    })
}

impl Declared {
    pub fn id(&self, tag: u16) -> Option<FunctionId> {
        self.0.get(&tag).copied()
    }

    pub fn add(&mut self, body: &[u8], writer: &mut Writer<impl Write>) {
        let Some((&tag, text)) = body.split_first_chunk() else { return };
        let text = String::from_utf8_lossy(text);
        let (name, fields) = text.split_once('\0').unwrap_or((&text, ""));
        let params = fields.split_terminator(',').map(param).collect::<Option<_>>();
        match params.and_then(|params| {
            writer.declare(Signature { name: name.into(), api: "sdk".into(), params, result: None })
        }) {
            Some(id) => _ = self.0.insert(u16::from_le_bytes(tag), id),
            None => writer.fact(Fact::Missing {
                message: format!("the tracepoint {name} is missing: it is malformed, or one too many"),
            }),
        }
    }
}
