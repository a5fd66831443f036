//! The labels, values and flows of many slices, in little memory.
//!
//! Each slice is a record of variable-length integers. Texts repeat, so each different one is kept once
//! and a record holds its number. A wait then takes about 20 bytes.

use super::{KeptSlice, Slice, Value};
use framelight_capture::{Flow, ThreadId};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Serialize, Deserialize)]
enum PackedValue {
    Null,
    Bool(bool),
    Integer(i64),
    Real(f64),
    Text(usize),
}

#[derive(Serialize, Deserialize)]
struct Record {
    label: usize,
    values: Vec<PackedValue>,
    /// Its pid, tid and time.
    flow: Option<(u32, u32, u64)>,
}

#[derive(Default)]
pub struct Packed {
    bytes: Vec<u8>,
    texts: Vec<Arc<str>>,
    numbers_of_texts: HashMap<Arc<str>, usize>,
}

impl Packed {
    /// Returns the record's offset, by which [`Self::get`] finds it.
    pub fn put(&mut self, slice: &Slice) -> usize {
        let mut values = Vec::with_capacity(slice.values.len());
        for value in slice.values {
            values.push(match *value {
                Value::Null => PackedValue::Null,
                Value::Bool(truth) => PackedValue::Bool(truth),
                Value::Integer(number) => PackedValue::Integer(number),
                Value::Real(number) => PackedValue::Real(number),
                Value::Text(ref text) => PackedValue::Text(self.number_of(text)),
            });
        }
        let flow = slice.flow.map(|flow| (flow.from.pid, flow.from.tid, flow.time_ns));
        let record = Record { label: self.number_of(slice.label), values, flow };
        let offset = self.bytes.len();
        self.bytes = postcard::to_extend(&record, std::mem::take(&mut self.bytes)).expect("a vector grows");
        offset
    }

    pub fn get(&self, offset: usize) -> KeptSlice {
        let record: Record = postcard::from_bytes(&self.bytes[offset..]).expect("`put` gave the offset");
        let unpack = |value| match value {
            PackedValue::Null => Value::Null,
            PackedValue::Bool(truth) => Value::Bool(truth),
            PackedValue::Integer(number) => Value::Integer(number),
            PackedValue::Real(number) => Value::Real(number),
            PackedValue::Text(number) => Value::Text(self.texts[number].to_string().into()),
        };
        KeptSlice {
            label: self.texts[record.label].to_string(),
            values: record.values.into_iter().map(unpack).collect(),
            flow: record.flow.map(|(pid, tid, time_ns)| Flow { from: ThreadId { pid, tid }, time_ns }),
        }
    }

    fn number_of(&mut self, text: &str) -> usize {
        if let Some(&number) = self.numbers_of_texts.get(text) {
            return number;
        }
        let number = self.texts.len();
        let text: Arc<str> = text.into();
        self.texts.push(text.clone());
        self.numbers_of_texts.insert(text, number);
        number
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_come_back_as_they_were_put_and_share_their_texts() {
        let values =
            [Value::Null, Value::Bool(true), Value::Integer(i64::MIN), Value::Real(-0.5), "rye".into()];
        let flow = Some(Flow { from: ThreadId { pid: u32::MAX, tid: 7 }, time_ns: 1 << 60 });
        let mut packed = Packed::default();
        let full = packed.put(&Slice { label: "spelt", values: &values, flow, ..Slice::default() });
        let bare = packed.put(&Slice { label: "rye", ..Slice::default() });

        assert_eq!(packed.get(full), KeptSlice { label: "spelt".into(), values: values.to_vec(), flow });
        assert_eq!(packed.get(bare), KeptSlice { label: "rye".into(), values: Vec::new(), flow: None });
        assert_eq!(packed.texts.len(), 2);
    }
}
