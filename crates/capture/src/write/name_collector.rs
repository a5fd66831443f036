//! Finds the names that a block needs. Only values that were passed are stored, which keeps a
//! short capture small.

use crate::model::names::{FunctionId, Names, Tables, Vocabulary};
use crate::model::signature::{Form, Meaning, Param, Signature};
use crate::model::structure::StructureId;
use crate::model::value::Row;
use crate::write::builder::Section;
use crate::write::structure_collector::{self, Met, SeenValues};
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
    seen_in_structures: SeenValues,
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

fn has_names(param: &Param, names: &Names) -> bool {
    matches!(param.meaning, Meaning::Named(_) | Meaning::Attribute(_) | Meaning::Setting(_))
        || param.target.as_ref().is_some_and(|target| structure_collector::may_have_names(target, names))
}

impl NameCollector {
    pub fn new(vocabulary: Box<dyn Vocabulary>) -> Self {
        Self {
            vocabulary,
            ids: Vec::new(),
            watches: Vec::new(),
            value_names: 0,
            seen_in_structures: SeenValues::default(),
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
        for structure in signature.params.iter().filter_map(|param| param.target.as_ref()?.structure) {
            self.describe(structure);
        }
        let has_names = |param: &Param| has_names(param, &self.names);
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

    /// Adds a structure to the tables, with all those that its members lead to.
    fn describe(&mut self, id: StructureId) {
        if self.names.structures.get(id).is_some() {
            return;
        }
        let Some(structure) = self.vocabulary.structure(id) else { return };
        self.names.structures.add(id, structure.clone());
        for inner in structure.members.iter().filter_map(|member| member.structure) {
            self.describe(inner);
        }
        self.unwritten.structures.push((id, structure));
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
        // A chain can be read only as far as its first link that has yet to be described.
        loop {
            let met = self.meet(function, row);
            for (group, key) in met.unnamed {
                self.name_value(group, key);
            }
            let next =
                met.undescribed.and_then(|structure_type| self.vocabulary.structure_of_type(structure_type));
            let Some(next) = next.filter(|&next| self.names.structures.get(next).is_none()) else { return };
            self.describe(next);
            if self.names.structures.get(next).is_none() {
                return;
            }
        }
    }

    /// Finds what a row has that the tables lack.
    fn meet(&mut self, function: FunctionId, row: Row) -> Met {
        let mut met = Met::default();
        let Some(signature) = self.names.function(function) else { return met };
        for value in row.arguments(signature).chain(row.result(signature)) {
            if value.param.form == Form::Structure {
                met.add_structures(&value, &self.names, &mut self.seen_in_structures);
            } else if has_names(value.param, &self.names) {
                let own = (value.param.form == Form::Value).then_some(value.number);
                let numbers = own.into_iter().chain(value.elements()).enumerate();
                for (group, key) in numbers.filter_map(|(index, number)| value.name_key(number, index)) {
                    met.add_value(group, key, &self.names);
                }
            }
        }
        met
    }

    fn name_value(&mut self, group: String, key: u64) {
        if self.value_names < MAX_VALUE_NAMES
            && self.names.value(&group, key).is_none()
            && let Some(name) = self.vocabulary.value_name(&group, key)
        {
            self.names.add_value((group.clone(), key, name.clone()));
            self.unwritten.values.push((group, key, name));
            self.value_names += 1;
        }
    }
}
