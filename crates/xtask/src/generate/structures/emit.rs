//! Writes the table of structures, one a line.

use super::paths::{Owner, Path};
use super::types::{Base, Layout, Types, address};
use anyhow::Context;
use std::collections::BTreeMap;

const IMPORTS: &str = "\
use crate::Meaning::*;
use crate::Scalar::*;
use crate::structures::spelling::{NOTHING, f, m, s, structure, v};
use crate::structures::{Arrangement as A, Condition, Length as L, PipelinePart, Step as St, Structure};
use crate::{Group as G, StructureId as S, VulkanHandle as V};
";

/// Whether it is only numbers, with no padding.
fn is_flat(types: &Types, name: &str) -> anyhow::Result<bool> {
    let layout = types.layout(name)?;
    let mut bytes = 0;
    for member in &layout.members {
        let is_flat_base = match member.base {
            Base::Structure(inner) if member.stars == 0 => is_flat(types, inner)?,
            Base::Value { .. } => member.stars == 0,
            _ => false,
        };
        if !is_flat_base || member.bits.is_some() || member.node.has_attribute("len") {
            return Ok(false);
        }
        bytes += types.measure(member)?.0;
    }
    Ok(bytes == layout.bytes)
}

fn arrangement(types: &Types, name: &str, layout: &Layout) -> anyhow::Result<String> {
    let node = types.structures[name];
    let mut choices = Vec::new();
    for (place, member) in layout.members.iter().enumerate() {
        for selection in member.node.attribute("selection").into_iter().flat_map(|names| names.split(',')) {
            choices.push((types.constant(selection)?, place));
        }
    }
    Ok(match types.structure_type(node)? {
        Some(structure_type) => format!("Chainable({structure_type})"),
        None if !choices.is_empty() => format!("Choice(&{choices:?})"),
        None if node.attribute("category") == Some("union") => "Union".into(),
        None if is_flat(types, name)? => "Flat".into(),
        None => "Sequence".into(),
    })
}

fn row(types: &Types, name: &str) -> anyhow::Result<String> {
    let (&name, _) = types.structures.get_key_value(name).context("it is not declared")?;
    let layout = types.layout(name)?;
    let arrangement = arrangement(types, name, &layout)?;
    let owner = Owner { types, name, items: &layout.members };
    let mut members = Vec::new();
    for member in &layout.members {
        let is_unsure = arrangement == "Union" && member.stars > 0;
        let path =
            if is_unsure { Path { steps: Vec::new(), base: address() } } else { owner.path(member)? };
        members.push(format!("m({:?}, {}, {})", member.name, member.offset, path.expression()));
    }
    Ok(format!(
        "structure(S::{name}, {name:?}, {}, A::{arrangement}, &[{}]),\n",
        layout.bytes,
        members.join(", ")
    ))
}

pub fn table(types: &Types) -> anyhow::Result<String> {
    let mut ids = String::new();
    let mut rows = String::new();
    let mut chainable = BTreeMap::new();
    for (&name, &node) in &types.structures {
        ids += &format!("{name},\n");
        rows += &row(types, name).with_context(|| format!("cannot describe {name}"))?;
        if let Some(structure_type) = types.structure_type(node)? {
            chainable.insert(structure_type, format!("({structure_type}, S::{name}),\n"));
        }
    }
    let handles: String = types.handles().iter().map(|handle| format!("{handle},\n")).collect();
    let chainable_count = chainable.len();
    let chainable: String = chainable.into_values().collect();
    Ok(format!(
        "{IMPORTS}\n\
         /// The type of a handle. `Any` is one whose type another member gives.\n\
         #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]\npub enum VulkanHandle {{\nAny,\n{handles}}}\n\n\
         /// A row of `STRUCTURES`.\n\
         #[derive(Clone, Copy, PartialEq, Eq)]\n#[repr(u16)]\n#[allow(clippy::enum_variant_names)]\npub enum StructureId {{\n{ids}}}\n\n\
         /// Sorted by name.\npub static STRUCTURES: [Structure; {}] = [\n{rows}];\n\n\
         /// Sorted by `sType`.\npub(crate) static CHAINABLE: [(u32, S); {chainable_count}] = [\n{chainable}];\n",
        types.structures.len()
    ))
}
