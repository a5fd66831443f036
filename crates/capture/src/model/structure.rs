//! A capture's own description of the structures that its calls point to.

use super::signature::{Meaning, Scalar, is_default};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// Numbers a capture's structures. The numbers are the writer's choice, and need not be dense.
pub type StructureId = u16;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Structure {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub arrangement: Arrangement,
    pub members: Vec<Member>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Arrangement {
    #[default]
    Sequence,
    /// A sequence that may be in a chain, and begins with this `sType`.
    Chainable(u32),
    /// Its members all begin at the first of this many bytes.
    Union(u16),
    /// A union of which only the member in use is kept.
    Choice,
}

/// Its steps lead to a number or a structure, unless the last one is text, data or a chain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps: Vec<Step>,
    #[serde(rename = "type", default, skip_serializing_if = "is_default")]
    pub scalar: Option<Scalar>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub meaning: Meaning,
    #[serde(default, skip_serializing_if = "is_default")]
    pub structure: Option<StructureId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    /// Always this many.
    Array(u16),
    /// One, unless it is null or was not followed.
    Pointer,
    /// As many as the encoding says.
    List,
    Text,
    Data,
    Chain,
}

#[derive(Clone, Default)]
pub(crate) struct Structures {
    by_id: Vec<Option<Structure>>,
    by_type: HashMap<u32, StructureId>,
}

impl Structures {
    #[inline]
    pub fn get(&self, id: StructureId) -> Option<&Structure> {
        self.by_id.get(usize::from(id))?.as_ref()
    }

    pub fn id_of_type(&self, structure_type: u32) -> Option<StructureId> {
        self.by_type.get(&structure_type).copied()
    }

    pub fn add(&mut self, id: StructureId, structure: Structure) {
        if let Arrangement::Chainable(structure_type) = structure.arrangement {
            self.by_type.insert(structure_type, id);
        }
        self.by_id.resize(self.by_id.len().max(usize::from(id) + 1), None);
        self.by_id[usize::from(id)] = Some(structure);
    }

    pub fn all(&self) -> Vec<(StructureId, Structure)> {
        (0..=StructureId::MAX).zip(&self.by_id).filter_map(|(id, known)| Some((id, known.clone()?))).collect()
    }
}
