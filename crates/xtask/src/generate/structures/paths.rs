//! Decides the steps that lead from a member, or from a command's pointer, to what it holds.

use super::ignored::{self, Rule};
use super::types::{Base, Item, POINTER_BYTES, Types, address};
use crate::generate::registry::children;
use crate::generate::vulkan::{declared_name, is_vulkan};
use anyhow::{Context, bail};
use roxmltree::Node;
use std::collections::BTreeSet;

/// A `framelight_api::structures::Path`, with each step spelt as a Rust expression.
pub struct Path<'a> {
    pub steps: Vec<String>,
    pub base: Base<'a>,
}

impl Path<'_> {
    fn address() -> Self {
        Self { steps: Vec::new(), base: address() }
    }

    pub fn expression(&self) -> String {
        let element = match &self.base {
            Base::Value { scalar, meaning } => format!("v({scalar}, {meaning})"),
            Base::Structure(name) => format!("s(S::{name})"),
            Base::Char | Base::Void | Base::Foreign => "NOTHING".into(),
        };
        format!("&[{}], {element}", self.steps.join(", "))
    }
}

/// A structure or a command, with its members or its parameters.
pub struct Owner<'o, 'a> {
    pub types: &'o Types<'a>,
    pub name: &'a str,
    pub items: &'o [Item<'a>],
}

impl<'a> Owner<'_, 'a> {
    fn item(&self, name: &str) -> anyhow::Result<&Item<'a>> {
        self.items
            .iter()
            .find(|item| item.name == name)
            .with_context(|| format!("{} has no {name}", self.name))
    }

    fn field(&self, name: &str) -> anyhow::Result<String> {
        let item = self.item(name)?;
        Ok(format!("f({}, {})", item.offset, self.types.measure(item)?.0))
    }

    /// The size of the structure that `pointer` points to, and one of its fields.
    fn field_behind(&self, pointer: &str, member: &str) -> anyhow::Result<(usize, String)> {
        let Base::Structure(name) = self.item(pointer)?.base else { bail!("{pointer} is no structure") };
        let layout = self.types.layout(name)?;
        Ok((layout.bytes, Owner { types: self.types, name, items: &layout.members }.field(member)?))
    }

    fn length(&self, formula: &str) -> anyhow::Result<String> {
        if let Some(samples) = formula.strip_prefix('(').and_then(|rest| rest.strip_suffix(" + 31) / 32")) {
            return Ok(format!("L::SampleWords({})", self.field(samples)?));
        }
        if let Some((factor, constant)) = formula.split_once('*') {
            return Ok(format!("L::Fixed({})", factor.parse::<u32>()? * self.types.constant(constant)?));
        }
        if let Some((pointer, member)) = formula.split_once("->") {
            let (_, field) = self.field_behind(pointer, member)?;
            return Ok(format!("L::Behind {{ pointer: {}, field: {field} }}", self.item(pointer)?.offset));
        }
        let count = self.item(formula)?;
        if count.stars == 0 {
            return Ok(format!("L::Of({})", self.field(formula)?));
        }
        let Base::Value { scalar, .. } = count.base else { bail!("{formula} points to no count") };
        let bytes = super::types::scalar_bytes(scalar);
        Ok(format!("L::Behind {{ pointer: {}, field: f(0, {bytes}) }}", count.offset))
    }

    fn condition(&self, rule: Rule) -> anyhow::Result<String> {
        let constant = |name: &str| self.types.constant(name);
        let condition = match rule {
            Rule::OneOf(field, names) => {
                let values: Vec<_> = names.iter().map(|name| constant(name)).collect::<Result<_, _>>()?;
                format!("OneOf({}, &{values:?})", self.field(field)?)
            }
            Rule::NotZero(field) => format!("NotZero({})", self.field(field)?),
            Rule::HasBit(field, bit) => format!("HasBit({}, {})", self.field(field)?, constant(bit)?),
            Rule::LacksBit(field, bit) => format!("LacksBit({}, {})", self.field(field)?, constant(bit)?),
            Rule::Static(state) => format!("Static({})", constant(&format!("VK_DYNAMIC_STATE_{state}"))?),
            Rule::PipelineHas(part) => format!("PipelineHas(PipelinePart::{part})"),
            Rule::Secondary => "Secondary".into(),
        };
        Ok(format!("St::If(Condition::{condition})"))
    }

    pub fn path(&self, item: &Item<'a>) -> anyhow::Result<Path<'a>> {
        if item.name == "pNext" {
            return Ok(Path { steps: vec!["St::Chain".into()], base: Base::Void });
        }
        if item.stars > 0 {
            return self.pointer(item);
        }
        let mut steps: Vec<_> = item.dimensions.iter().map(|length| format!("St::Array({length})")).collect();
        if let Some(&capacity) = item.dimensions.last() {
            if item.base == Base::Char {
                steps.pop();
                steps.push(format!("St::Chars({capacity})"));
            } else if let Some(count) = item.node.attribute("len") {
                steps = vec![format!("St::Filled {{ capacity: {capacity}, count: {} }}", self.field(count)?)];
            }
        }
        if let Some((shift, width)) = item.bits {
            steps.push(format!("St::Bits {{ shift: {shift}, width: {width} }}"));
        }
        if let Some(selector) = item.node.attribute("selector") {
            steps.push(format!("St::Selected({})", self.field(selector)?));
        }
        Ok(Path { steps, base: item.base.clone() })
    }

    /// A pointer that cannot be followed safely is kept as its address.
    fn pointer(&self, item: &Item<'a>) -> anyhow::Result<Path<'a>> {
        let rules = match ignored::rules(self.name, item.name) {
            Some(rules) => rules,
            None if item.node.has_attribute("noautovalidity") => return Ok(Path::address()),
            None => &[],
        };
        let Some(mut path) = self.target(item)? else { return Ok(Path::address()) };
        let mut guards: Vec<_> = rules.iter().map(|&rule| self.condition(rule)).collect::<Result<_, _>>()?;
        if self.is_filled(item) {
            guards.push("St::Filling".into());
        }
        path.steps.splice(..0, guards);
        Ok(path)
    }

    /// Whether a member leads to memory that the driver fills. Some inputs are declared without `const`.
    fn is_filled(&self, item: &Item) -> bool {
        const INPUTS: [&str; 4] = [
            "VkRenderPassPerformanceCountersByRegionBeginInfoARM",
            "VkClusterAccelerationStructureOpInputNV",
            "VkImageCompressionControlEXT",
            "VkDataGraphProcessingEngineCreateInfoARM",
        ];
        item.node.has_tag_name("member") && !item.is_const && !INPUTS.contains(&self.name)
    }

    /// `None` if the registry does not say enough of what the pointer leads to.
    fn target(&self, item: &Item<'a>) -> anyhow::Result<Option<Path<'a>>> {
        let formula = match item.name {
            "pViewportDepths" if self.name.starts_with("VkCommandBufferInheritance") => {
                Some("viewportDepthCount")
            }
            _ => item.node.attribute("altlen").or(item.node.attribute("len")),
        };
        let mut lengths = formula.into_iter().flat_map(|formula| formula.split(','));
        let path = |steps, base| Ok(Some(Path { steps, base }));
        let outer = lengths.next();
        if outer == Some("codeSize / 4") {
            // A shader's code is data, although it is declared as words.
            return path(vec![format!("St::Data({})", self.length("codeSize")?)], Base::Void);
        }
        let first = match (outer, item.node.attribute("stride")) {
            (None, _) => "St::Pointer".into(),
            (Some("null-terminated"), _) => return path(vec!["St::Text".into()], Base::Char),
            (Some(count), Some(stride)) => {
                format!("St::Strided {{ count: {}, stride: {} }}", self.field(count)?, self.field(stride)?)
            }
            (Some(bytes), None) if item.base == Base::Void && item.stars == 1 => {
                return path(vec![format!("St::Data({})", self.length(bytes)?)], Base::Void);
            }
            (Some(count), None) => format!("St::List({})", self.length(count)?),
        };
        let is_opaque = matches!(item.base, Base::Void | Base::Foreign | Base::Char);
        let second = match (item.stars, lengths.next()) {
            (1, _) if is_opaque => return Ok(None),
            (1, _) => return path(vec![first], item.base.clone()),
            (_, Some("null-terminated")) => "St::Text".into(),
            _ if is_opaque => return path(vec![first], address()),
            (_, Some("1")) => "St::Pointer".into(),
            // Each build of an acceleration structure has a list, with an item for each of its geometries.
            _ if ["ppBuildRangeInfos", "ppMaxPrimitiveCounts"].contains(&item.name) => {
                let (stride, field) = self.field_behind("pInfos", "geometryCount")?;
                let pointer = self.item("pInfos")?.offset;
                format!("St::List(L::BehindEach {{ pointer: {pointer}, stride: {stride}, field: {field} }})")
            }
            _ => return Ok(None),
        };
        path(vec![first, second], item.base.clone())
    }
}

/// Whether a structure, or one that it points to or that may extend it, leads to memory that the driver fills.
fn leads_to_filling<'a>(
    types: &Types<'a>,
    name: &'a str,
    seen: &mut BTreeSet<&'a str>,
) -> anyhow::Result<bool> {
    if !seen.insert(name) {
        return Ok(false);
    }
    let members = types.layout(name)?.members;
    let owner = Owner { types, name, items: &members };
    let mut next = Vec::new();
    for member in &members {
        let path = owner.path(member)?;
        if path.steps.iter().any(|step| step == "St::Filling") {
            return Ok(true);
        }
        if let Base::Structure(inner) = path.base {
            next.push(inner);
        }
    }
    for (&other, node) in &types.structures {
        if node
            .attribute("structextends")
            .is_some_and(|extended| extended.split(',').any(|base| base == name))
        {
            next.push(other);
        }
    }
    for inner in next {
        if leads_to_filling(types, inner, seen)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The `Kind` of the parameter at `position` of a command, if it is a pointer that can be followed.
pub fn parameter_kind<'a>(
    types: &Types<'a>,
    command: Node<'a, 'a>,
    position: usize,
) -> anyhow::Result<Option<String>> {
    let mut items = Vec::new();
    for node in children(command, "param").filter(is_vulkan) {
        items.push(Item { offset: items.len() * POINTER_BYTES, ..types.item(node)? });
    }
    let owner =
        Owner { types, name: declared_name(command).context("a command has no name")?, items: &items };
    let item = &items[position];
    if item.stars == 0 {
        return Ok(None);
    }
    let path = owner.path(item)?;
    let direction = match path.base {
        _ if path.steps.is_empty() => return Ok(None),
        _ if !item.is_const => "Out",
        Base::Structure(name) if leads_to_filling(types, name, &mut BTreeSet::new())? => "Both",
        _ => "In",
    };
    Ok(Some(format!("Structure(&path({}), D::{direction})", path.expression())))
}
