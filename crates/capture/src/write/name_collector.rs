//! Finds the names that a block needs. Only values that were passed are stored, which keeps a
//! short capture small.

use crate::model::names::{FunctionId, Names, Tables, Vocabulary};
use crate::model::signature::{Form, Meaning, Param, Signature};
use crate::model::value::Row;
use crate::write::builder::Section;
use std::ops::Range;

/// Bounds the tables when a program passes every combination of a mask's bits.
const MAX_VALUE_NAMES: usize = 100_000;
const REMEMBERED: usize = 32;

pub struct NameCollector {
    pub vocabulary: Box<dyn Vocabulary>,
    /// By the vocabulary's number.
    ids: Vec<Option<FunctionId>>,
    /// By id.
    watches: Vec<Watch>,
    value_names: usize,
    pub names: Names,
    pub unwritten: Tables,
}

/// Which of a function's rows may hold a value that has no name yet.
enum Watch {
    /// Those with something new in one of these fields. Decoding every row would cost more than
    /// all else that the recorder does.
    Fields(Vec<Field>),
    AllRows,
}

struct Field {
    bytes: Range<usize>,
    /// Values lately seen, direct-mapped.
    seen: [Option<u32>; REMEMBERED],
}

impl Field {
    #[inline]
    fn is_new(&mut self, inputs: &[u8]) -> bool {
        let Some(value) = inputs.get(self.bytes.clone()).and_then(|bytes| bytes.try_into().ok()) else {
            return true;
        };
        let value = u32::from_le_bytes(value);
        let slot = value.wrapping_mul(0x9e37_79b1) >> (32 - REMEMBERED.ilog2());
        self.seen[slot as usize].replace(value) != Some(value)
    }
}

fn has_names(param: &Param) -> bool {
    matches!(param.meaning, Meaning::Named(_) | Meaning::Attribute(_) | Meaning::Setting(_))
}

impl NameCollector {
    pub fn new(vocabulary: Box<dyn Vocabulary>) -> Self {
        Self {
            vocabulary,
            ids: Vec::new(),
            watches: Vec::new(),
            value_names: 0,
            names: Names::default(),
            unwritten: Tables::default(),
        }
    }

    #[inline]
    pub fn id_of(&self, number: u16) -> Option<FunctionId> {
        *self.ids.get(usize::from(number))?
    }

    pub fn set_id(&mut self, number: u16, id: FunctionId) {
        self.ids.resize(self.ids.len().max(usize::from(number) + 1), None);
        self.ids[usize::from(number)] = Some(id);
    }

    pub fn add_function(&mut self, signature: Signature) -> FunctionId {
        let id = self.watches.len() as FunctionId;
        let named = signature.params.iter().enumerate().filter(|(_, param)| has_names(param));
        let fields: Option<Vec<_>> = named
            .map(|(position, param)| {
                let is_simple = param.form == Form::Value && matches!(param.meaning, Meaning::Named(_));
                let bytes = signature.offset(position)..signature.offset(position + 1);
                is_simple.then_some(Field { bytes, seen: [None; REMEMBERED] })
            })
            .collect();
        let fields = fields.filter(|_| !signature.result.as_ref().is_some_and(has_names));
        self.watches.push(fields.map_or(Watch::AllRows, Watch::Fields));
        self.names.add_function(id, signature.clone());
        self.unwritten.functions.push((id, signature));
        id
    }

    pub fn name_section(&mut self, function: FunctionId, section: &Section) {
        let mut previous = None;
        for row in section.rows() {
            let may_be_new = match &mut self.watches[usize::from(function)] {
                Watch::Fields(fields) if fields.is_empty() => return,
                Watch::Fields(fields) => {
                    fields.iter_mut().fold(false, |has_new, field| field.is_new(row.inputs) | has_new)
                }
                Watch::AllRows => {
                    previous.replace((row.inputs, row.outputs)) != Some((row.inputs, row.outputs))
                }
            };
            if may_be_new {
                self.name_values(function, row);
            }
        }
    }

    pub fn name_values(&mut self, function: FunctionId, row: Row) {
        let Some(signature) = self.names.function(function) else { return };
        let known = self.unwritten.values.len();
        for value in
            row.arguments(signature).chain(row.result(signature)).filter(|value| has_names(value.param))
        {
            let own = (value.param.form == Form::Value).then_some(value.number);
            let numbers = own.into_iter().chain(value.elements()).enumerate();
            for (group, key) in numbers.filter_map(|(index, number)| value.name_key(number, index)) {
                if self.value_names < MAX_VALUE_NAMES
                    && self.names.value(group, key).is_none()
                    && let Some(name) = self.vocabulary.value_name(group, key)
                {
                    self.unwritten.values.push((group.to_owned(), key, name));
                    self.value_names += 1;
                }
            }
        }
        for value in &self.unwritten.values[known..] {
            self.names.add_value(value.clone());
        }
    }
}
