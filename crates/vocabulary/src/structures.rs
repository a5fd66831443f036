//! Describes Vulkan's structures in the capture's terms, which have their shapes and none of their rules.

use crate::ApiVocabulary;
use framelight_api::structures::{self as api, Element, Path};
use framelight_capture::{Arrangement, Member, MemberStep, Structure, StructureId};

/// `None` for a step that leaves no trace in the encoding.
fn step(step: api::Step) -> Option<MemberStep> {
    Some(match step {
        api::Step::Array(length) => MemberStep::Array(length),
        api::Step::Pointer => MemberStep::Pointer,
        api::Step::Filled { .. } | api::Step::List(_) | api::Step::Strided { .. } => MemberStep::List,
        api::Step::Chars(_) | api::Step::Text => MemberStep::Text,
        api::Step::Data(_) => MemberStep::Data,
        api::Step::Chain => MemberStep::Chain,
        api::Step::Bits { .. } | api::Step::Selected(_) | api::Step::If(_) | api::Step::Filling => {
            return None;
        }
    })
}

impl ApiVocabulary {
    pub(crate) fn member(&mut self, name: &str, path: Path) -> Member {
        let mut value = None;
        let mut structure = None;
        match path.element {
            Element::Value(own) => value = Some(own),
            Element::Structure(id) => structure = Some(id as StructureId),
            Element::None => {}
        }
        let (scalar, meaning) = self.value_type(value);
        let steps = path.steps.iter().copied().filter_map(step).collect();
        Member { name: name.into(), steps, scalar: value.map(|_| scalar), meaning, structure }
    }

    pub(crate) fn describe(&mut self, structure: &api::Structure) -> Structure {
        Structure {
            name: structure.name.into(),
            arrangement: match structure.arrangement {
                api::Arrangement::Flat | api::Arrangement::Sequence => Arrangement::Sequence,
                api::Arrangement::Chainable(structure_type) => Arrangement::Chainable(structure_type),
                api::Arrangement::Union => Arrangement::Union(structure.bytes),
                api::Arrangement::Choice(_) => Arrangement::Choice,
            },
            members: structure.members.iter().map(|member| self.member(member.name, member.path)).collect(),
        }
    }
}
