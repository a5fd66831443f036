//! Writes the table of Vulkan's formats, one a line.

use super::registry::children;
use super::structures::Types;
use anyhow::Context;
use roxmltree::Node;
use std::collections::BTreeMap;

fn component(node: Node) -> anyhow::Result<String> {
    let attribute = |name| node.attribute(name).with_context(|| format!("a component has no {name}"));
    let numeric = match attribute("numericFormat")? {
        "UNORM" | "SRGB" => "Unorm",
        "SNORM" => "Snorm",
        "SINT" | "SSCALED" | "SFIXED5" => "Signed",
        "SFLOAT" | "UFLOAT" => "Float",
        _ => "Unsigned",
    };
    // A compressed component has no number of bits.
    let bits: u8 = attribute("bits")?.parse().unwrap_or(0);
    Ok(format!("c(b'{}', {bits}, {numeric})", attribute("name")?))
}

fn row(format: Node, value: u32) -> anyhow::Result<String> {
    let components: Vec<_> = children(format, "component").map(component).collect::<Result<_, _>>()?;
    Ok(format!(
        "f({value}, {}, [{}], {}, {}, &[{}]),\n",
        format.attribute("blockSize").context("it has no size")?,
        format.attribute("blockExtent").unwrap_or("1,1,1"),
        format.has_attribute("packed"),
        children(format, "plane").next().is_some(),
        components.join(", ")
    ))
}

pub fn table(root: Node, types: &Types) -> anyhow::Result<String> {
    let mut rows = BTreeMap::new();
    for format in children(root, "formats").flat_map(|list| children(list, "format")) {
        let name = format.attribute("name").context("a format has no name")?;
        // An extension that is not supported defines no value.
        if let Ok(value) = types.constant(name) {
            rows.insert(value, row(format, value).with_context(|| format!("cannot describe {name}"))?);
        }
    }
    Ok(format!(
        "use crate::formats::Numeric::*;\nuse crate::formats::{{Format, c, f}};\n\n\
         /// Sorted by value.\npub(crate) static FORMATS: [Format; {}] = [\n{}];\n",
        rows.len(),
        rows.into_values().collect::<String>()
    ))
}
