//! Finds the values and the chained structures that a call's structures hold, and the tables do not yet name.

use crate::model::names::Names;
use crate::model::signature::Meaning;
use crate::model::structure::{Member, Step};
use crate::model::value::{Number, Value};
use crate::model::walk::{Visitor, walk};
use framelight_wire::structure::MOST_DEPTH;

const REMEMBERED: usize = 1 << 12;

/// Whether what a member leads to has an enum, a mask or a chain. A viewport, for one, needs no walk.
pub fn may_have_names(member: &Member, names: &Names) -> bool {
    fn search(member: &Member, names: &Names, depth: usize) -> bool {
        if matches!(member.meaning, Meaning::Named(_))
            || member.steps.contains(&Step::Chain)
            || depth == MOST_DEPTH
        {
            return true;
        }
        let structure = member.structure.and_then(|id| names.structures.get(id));
        structure
            .is_some_and(|structure| structure.members.iter().any(|inner| search(inner, names, depth + 1)))
    }
    search(member, names, 0)
}

/// The values that members lately had, direct-mapped, which spares most of them a search by their group's name.
/// A member is known by its address, which stays the same because a writer never describes a structure twice.
pub struct SeenValues(Vec<(usize, u64)>);

impl Default for SeenValues {
    fn default() -> Self {
        Self(vec![(0, 0); REMEMBERED])
    }
}

impl SeenValues {
    #[inline]
    fn is_new(&mut self, member: &Member, value: u64) -> bool {
        let pair = (std::ptr::from_ref(member).addr(), value);
        let hash = (pair.0 as u64 ^ value.rotate_left(24)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = &mut self.0[(hash >> (64 - REMEMBERED.ilog2())) as usize];
        std::mem::replace(slot, pair) != pair
    }
}

/// What a row has that the tables lack.
#[derive(Default)]
pub struct Met {
    /// Groups and keys.
    pub unnamed: Vec<(String, u64)>,
    /// The `sType` of a link of a chain, past which the row could not be read.
    pub undescribed: Option<u32>,
}

impl Met {
    pub fn add_value(&mut self, group: &str, key: u64, names: &Names) {
        if names.value(group, key).is_none() {
            self.unnamed.push((group.to_owned(), key));
        }
    }

    pub fn add_structures(&mut self, value: &Value, names: &Names, seen: &mut SeenValues) {
        if let Some(target) = &value.param.target {
            walk(&names.structures, target, value.kept(), &mut Search { met: self, names, seen });
        }
    }
}

struct Search<'a> {
    met: &'a mut Met,
    names: &'a Names,
    seen: &'a mut SeenValues,
}

impl<'a> Visitor<'a> for Search<'_> {
    #[inline]
    fn number(&mut self, member: &'a Member, number: Number) {
        if let Meaning::Named(group) = &member.meaning
            && self.seen.is_new(member, number.word())
        {
            self.met.add_value(group, number.word(), self.names);
        }
    }

    fn undescribed(&mut self, structure_type: u32) {
        self.met.undescribed = Some(structure_type);
    }
}
