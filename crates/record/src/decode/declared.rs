//! What a process describes as it runs: counters, the SDK's tracepoints, and the functions of CUDA and
//! OpenCL. The last two become functions of the capture, and are decoded and printed like any call.

use framelight_capture::{Fact, Form, FunctionId, Meaning, Param, Scalar, Signature, Writer};
use framelight_gpu_queries::Counter;
use std::collections::HashMap;
use std::io::Write;

#[derive(Default)]
pub struct Declared(HashMap<u16, FunctionId>);

fn param(field: &str) -> Option<Param> {
    Some(match field.split_once(' ')? {
        ("i64" | "i32", name) => Param::plain(name, Scalar::I64, Form::Value),
        ("u64" | "u32", name) => Param::plain(name, Scalar::U64, Form::Value),
        ("address", name) => {
            Param { meaning: Meaning::Address, ..Param::plain(name, Scalar::U64, Form::Value) }
        }
        ("f64", name) => Param::plain(name, Scalar::F64, Form::Value),
        ("flag", name) => Param { meaning: Meaning::Boolean, ..Param::plain(name, Scalar::U64, Form::Value) },
        ("text", name) => Param::plain(name, Scalar::U8, Form::Text),
        _ => return None,
    })
}

/// Writes the counters that `text` describes, and returns the first `taken` of them.
pub fn counters(text: &[u8], taken: u64, writer: &mut Writer<impl Write>) -> Vec<Counter> {
    let mut counters: Vec<_> = String::from_utf8_lossy(text).lines().filter_map(Counter::parse).collect();
    for counter in &counters {
        writer.fact(Fact::Metric(framelight_vocabulary::metric_of(counter)));
    }
    counters.truncate(taken as usize);
    counters
}

impl Declared {
    pub fn id(&self, tag: u16) -> Option<FunctionId> {
        self.0.get(&tag).copied()
    }

    pub fn add(&mut self, tag: u16, description: &[u8], writer: &mut Writer<impl Write>) {
        let text = String::from_utf8_lossy(description);
        let mut parts = text.split('\0');
        let [name, fields, api, result] = ["", "", "sdk", ""].map(|usual| parts.next().unwrap_or(usual));
        let params = fields.split_terminator(',').map(param).collect::<Option<_>>();
        match params.and_then(|params| {
            writer.declare(Signature {
                name: name.into(),
                api: api.to_owned().into(),
                params,
                result: param(result),
            })
        }) {
            Some(id) => {
                self.0.insert(tag, id);
            }
            None => writer.fact(Fact::Missing {
                message: format!("the tracepoint {name} is missing: it is malformed, or one too many"),
            }),
        }
    }
}
