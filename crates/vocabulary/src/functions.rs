//! Gives the capture writer its names, out of the API tables.

use framelight_api::{self as api, Group, Kind, Object, gl};
use framelight_capture::{Form, Meaning, Param, Scalar, Signature, Structure, StructureId, Vocabulary};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

/// The groups that signatures have mentioned, and whether each is a mask. Clones share them.
#[derive(Clone, Default)]
pub struct ApiVocabulary(Rc<RefCell<HashMap<String, (Group, bool)>>>);

impl ApiVocabulary {
    fn group(&mut self, group: Group, is_mask: bool) -> String {
        let name = format!("{group:?}{}", if is_mask { "|" } else { "" });
        self.0.borrow_mut().insert(name.clone(), (group, is_mask));
        name
    }

    fn param(&mut self, name: &str, kind: Kind) -> Param {
        let mut target = None;
        let (form, element) = match kind {
            Kind::Value(value) => (Form::Value, Some(value)),
            Kind::In(element, _) | Kind::Out(element, _) => (Form::Array, Some(element)),
            Kind::Text { .. } | Kind::Marker { .. } | Kind::TextOut { .. } => (Form::Text, None),
            Kind::Texts { .. } => (Form::Texts, None),
            Kind::Payload(_) | Kind::Readback(_) => (Form::Payload, None),
            Kind::Structure(path, _) => {
                target = Some(Box::new(self.member("", *path)));
                (
                    Form::Structure,
                    Some(api::Type { scalar: api::Scalar::U64, meaning: api::Meaning::Address }),
                )
            }
        };
        let (scalar, meaning) = self.value_type(element);
        let output = kind.is_output();
        Param {
            name: name.into(),
            scalar,
            meaning,
            form,
            output,
            is_rewritten: kind.is_read_after() && !output,
            target,
        }
    }

    /// Text and bulk data have no type of their own, and count as bytes.
    pub(crate) fn value_type(&mut self, element: Option<api::Type>) -> (Scalar, Meaning) {
        let meaning = match element.map_or(api::Meaning::Number, |element| element.meaning) {
            api::Meaning::VulkanHandle(handle) => Meaning::Handle(format!("{handle:?}")),
            api::Meaning::Address
            | api::Meaning::Handle(_)
            | api::Meaning::Answer
            | api::Meaning::Name(Object::Sync) => Meaning::Address,
            api::Meaning::Number | api::Meaning::Name(_) => Meaning::Number,
            api::Meaning::Boolean => Meaning::Boolean,
            api::Meaning::Enum(group) => Meaning::Named(self.group(group, false)),
            api::Meaning::Mask(group) => Meaning::Named(self.group(group, true)),
            api::Meaning::Attribute(group) => Meaning::Attribute(self.group(group, false)),
            api::Meaning::Setting(position) => Meaning::Setting(position),
        };
        let scalar = match element.map_or(api::Scalar::U8, |element| element.scalar) {
            api::Scalar::I8 => Scalar::I8,
            api::Scalar::U8 => Scalar::U8,
            api::Scalar::I16 => Scalar::I16,
            api::Scalar::U16 => Scalar::U16,
            api::Scalar::I32 => Scalar::I32,
            api::Scalar::U32 => Scalar::U32,
            api::Scalar::I64 => Scalar::I64,
            api::Scalar::U64 => Scalar::U64,
            api::Scalar::F32 => Scalar::F32,
            api::Scalar::F64 => Scalar::F64,
        };
        (scalar, meaning)
    }
}

/// The registry names only 32 units, and the values after those belong to other enums.
fn texture_unit_name(value: u32) -> Option<String> {
    /// More than any driver has. A value beyond is an enum that was passed by mistake.
    const MOST_UNITS: u32 = 1024;
    match value.checked_sub(gl::TEXTURE0) {
        Some(unit) if unit < MOST_UNITS => Some(format!("GL_TEXTURE{unit}")),
        _ => Group::TextureUnit.name_of(value).map(Into::into),
    }
}

fn mask_name(group: Group, mask: u64) -> Option<String> {
    if let Some(whole) = group.mask_name_of(mask) {
        return Some(whole.into());
    }
    let bits = (0..u64::BITS).map(|shift| 1 << shift).filter(|bit| mask & bit != 0);
    let mut names: Vec<String> =
        bits.clone().filter_map(|bit| group.mask_name_of(bit)).map(Into::into).collect();
    if names.is_empty() {
        return None;
    }
    if let unnamed @ 1.. = bits.filter(|&bit| group.mask_name_of(bit).is_none()).sum::<u64>() {
        names.push(format!("{unnamed:#x}"));
    }
    Some(names.join(" | "))
}

impl Vocabulary for ApiVocabulary {
    fn signature(&mut self, number: u16) -> Option<Signature> {
        let function = api::function(number.into())?;
        Some(Signature {
            name: function.name.into(),
            api: function.api.name().to_owned().into(),
            params: function.params.iter().map(|param| self.param(param.name, param.kind)).collect(),
            result: function.result.map(|kind| self.param("result", kind)),
        })
    }

    fn value_name(&self, group: &str, key: u64) -> Option<String> {
        match self.0.borrow().get(group) {
            Some(&(group, true)) => mask_name(group, key),
            Some(&(Group::TextureUnit, false)) => texture_unit_name(key.try_into().ok()?),
            Some(&(group, false)) => group.name_of(key.try_into().ok()?).map(Into::into),
            None => api::setting_name((key >> 32) as u32, key as u32).map(Into::into),
        }
    }

    fn structure(&mut self, id: StructureId) -> Option<Structure> {
        Some(self.describe(api::STRUCTURES.get(usize::from(id))?))
    }

    fn structure_of_type(&self, structure_type: u32) -> Option<StructureId> {
        Some(api::StructureId::of_type(structure_type)? as StructureId)
    }
}

/// Whether a paused recording writes the calls of the function that the probe gives this number.
pub fn is_kept_while_paused(number: u16) -> bool {
    framelight_api::FUNCTIONS.get(usize::from(number)).is_some_and(|function| function.is_kept_while_paused())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_keeps_the_bits_that_have_no_name() {
        let name = |mask| mask_name(Group::ClearBufferMask, mask);
        assert_eq!(name(0x4101).unwrap(), "GL_DEPTH_BUFFER_BIT | GL_COLOR_BUFFER_BIT | 0x1");
        assert_eq!(name(0), None);
        assert_eq!(
            mask_name(Group::VkPipelineStageFlagBits2, 1 << 32 | 1 << 11).unwrap(),
            "VK_PIPELINE_STAGE_2_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_2_COPY_BIT"
        );
        assert_eq!(mask_name(Group::AttribMask, u32::MAX.into()).unwrap(), "GL_ALL_ATTRIB_BITS");
    }
}
