//! The name tables: the functions that a capture uses, and the enum values that were passed.

use crate::encoding::bytes::Input;
use crate::encoding::columns::Packed;
use crate::model::api_name::ApiName;
use crate::model::facts::{Fact, Facts};
use crate::model::signature::{Layout, Signature};
use crate::model::structure::{Structure, StructureId, Structures};
use crate::model::value::{Number, Value};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// Numbers a capture's functions, in order of first use.
pub type FunctionId = u16;

/// Where a writer gets names from.
pub trait Vocabulary {
    /// The function that the source of the calls gives this number.
    fn signature(&mut self, number: u16) -> Option<Signature>;
    /// For a mask, the names of its bits joined by ` | `.
    fn value_name(&self, group: &str, key: u64) -> Option<String>;

    /// A structure that a signature, or another structure, has mentioned.
    fn structure(&mut self, _id: StructureId) -> Option<Structure> {
        None
    }

    /// The structure that has this `sType`.
    fn structure_of_type(&self, _structure_type: u32) -> Option<StructureId> {
        None
    }
}

/// For a writer whose functions are all declared.
impl Vocabulary for () {
    fn signature(&mut self, _: u16) -> Option<Signature> {
        None
    }

    fn value_name(&self, _: &str, _: u64) -> Option<String> {
        None
    }
}

/// The content of a tables record.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tables {
    /// It repeats all that is still true, so that reading can start here.
    pub checkpoint: bool,
    pub functions: Vec<(FunctionId, Signature)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub structures: Vec<(StructureId, Structure)>,
    pub values: Vec<(String, u64, String)>,
    pub facts: Vec<Fact>,
}

impl Tables {
    pub fn decode(payload: &[u8]) -> Option<Self> {
        serde_json::from_slice(&Packed::take(&mut Input(payload))?.unpack()?).ok()
    }

    pub fn add_to(self, names: &mut Names, facts: &mut Facts) {
        for (id, signature) in self.functions {
            names.add_function(id, signature);
        }
        for (id, structure) in self.structures {
            names.structures.add(id, structure);
        }
        for value in self.values {
            names.add_value(value);
        }
        for fact in &self.facts {
            facts.add(fact);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
            && self.structures.is_empty()
            && self.values.is_empty()
            && self.facts.is_empty()
    }
}

#[derive(Clone, Default)]
pub struct Names {
    functions: Vec<Option<(Signature, Layout)>>,
    pub(crate) structures: Structures,
    values: HashMap<String, HashMap<u64, String>>,
}

impl Names {
    pub fn function(&self, id: FunctionId) -> Option<&Signature> {
        Some(&self.described(id)?.0)
    }

    pub fn functions(&self) -> impl Iterator<Item = (FunctionId, &Signature)> {
        (0..=FunctionId::MAX).zip(&self.functions).filter_map(|(id, known)| Some((id, &known.as_ref()?.0)))
    }

    /// Whether any function of that API was called.
    pub fn uses(&self, api: ApiName) -> bool {
        self.functions().any(|(_, function)| function.api == api)
    }

    pub fn uses_opengl(&self) -> bool {
        self.functions().any(|(_, function)| function.api.is_opengl())
    }

    /// One more than the highest id.
    pub fn function_limit(&self) -> usize {
        self.functions.len()
    }

    /// The name of `number`, which is `value` itself (at index 0) or its element at `index`.
    pub fn name_of(&self, value: &Value, number: Number, index: usize) -> Option<&str> {
        let (group, key) = value.name_key(number, index)?;
        self.value(group, key)
    }

    pub(crate) fn value(&self, group: &str, key: u64) -> Option<&str> {
        Some(self.values.get(group)?.get(&key)?)
    }

    pub(crate) fn described(&self, id: FunctionId) -> Option<&(Signature, Layout)> {
        self.functions.get(usize::from(id))?.as_ref()
    }

    pub(crate) fn add_function(&mut self, id: FunctionId, signature: Signature) {
        let id = usize::from(id);
        self.functions.resize(self.functions.len().max(id + 1), None);
        let layout = signature.layout();
        self.functions[id] = Some((signature, layout));
    }

    pub(crate) fn add_value(&mut self, (group, key, name): (String, u64, String)) {
        self.values.entry(group).or_default().insert(key, name);
    }

    /// The group, the key and the name of each enum and mask that occurs.
    pub fn values(&self) -> Vec<(String, u64, String)> {
        let groups = self.values.iter();
        let mut values: Vec<_> = groups
            .flat_map(|(group, names)| names.iter().map(|(&key, name)| (group.clone(), key, name.clone())))
            .collect();
        values.sort();
        values
    }
}
