//! The types that `vk.xml` declares, and how a C compiler for a 64-bit target lays them out.

use crate::generate::registry::children;
use crate::generate::vulkan::{child_text, declared_name, is_vulkan, value};
use anyhow::{Context, bail};
use roxmltree::Node;
use std::collections::{BTreeMap, HashMap};

pub const POINTER_BYTES: usize = 8;

pub struct Types<'a> {
    /// By name, with aliases.
    nodes: HashMap<&'a str, Node<'a, 'a>>,
    /// The constants and the values of enums, by name, with aliases.
    constants: HashMap<&'a str, Node<'a, 'a>>,
    /// The structures and unions of Vulkan itself, without those that only Vulkan SC has.
    pub structures: BTreeMap<&'a str, Node<'a, 'a>>,
}

/// What a member or a parameter holds, apart from its stars and its brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Base<'a> {
    /// Its `Scalar` and its `Meaning`, each spelt as a Rust expression.
    Value {
        scalar: &'static str,
        meaning: String,
    },
    Structure(&'a str),
    Char,
    Void,
    /// A type of a window system or a codec, of which the registry has only the name.
    Foreign,
}

/// A member or a parameter, as it is declared.
pub struct Item<'a> {
    pub node: Node<'a, 'a>,
    pub name: &'a str,
    pub base: Base<'a>,
    pub is_const: bool,
    pub stars: usize,
    /// The sizes in its brackets.
    pub dimensions: Vec<usize>,
    pub offset: usize,
    /// A bit field's shift and width.
    pub bits: Option<(usize, usize)>,
}

pub struct Layout<'a> {
    pub members: Vec<Item<'a>>,
    pub bytes: usize,
    pub alignment: usize,
}

fn number(scalar: &'static str) -> Base<'static> {
    Base::Value { scalar, meaning: "Number".into() }
}

pub fn address() -> Base<'static> {
    Base::Value { scalar: "U64", meaning: "Address".into() }
}

fn plain_type(name: &str) -> Option<Base<'static>> {
    Some(match name {
        "void" => Base::Void,
        "char" => Base::Char,
        "int8_t" => number("I8"),
        "uint8_t" => number("U8"),
        "int16_t" => number("I16"),
        "uint16_t" => number("U16"),
        "int" | "int32_t" => number("I32"),
        "uint32_t" | "VkSampleMask" | "DWORD" | "xcb_window_t" | "xcb_visualid_t" | "zx_handle_t" => {
            number("U32")
        }
        "GgpStreamDescriptor" => number("U32"),
        "int64_t" => number("I64"),
        "uint64_t" | "size_t" | "VkDeviceSize" => number("U64"),
        "float" => number("F32"),
        "double" => number("F64"),
        "VkBool32" => Base::Value { scalar: "U32", meaning: "Boolean".into() },
        "VkDeviceAddress" | "VkRemoteAddressNV" => address(),
        _ => return None,
    })
}

pub fn scalar_bytes(scalar: &str) -> usize {
    scalar[1..].parse::<usize>().expect("a scalar is a letter and its bits") / 8
}

impl<'a> Types<'a> {
    pub fn read(root: Node<'a, 'a>) -> Self {
        let mut types =
            Self { nodes: HashMap::new(), constants: HashMap::new(), structures: BTreeMap::new() };
        for node in root.descendants().filter(|node| node.has_tag_name("enum") && is_vulkan(node)) {
            if let Some(name) =
                node.attribute("name").filter(|_| node.has_attribute("alias") || value(node).is_some())
            {
                types.constants.insert(name, node);
            }
        }
        for node in children(root, "types").flat_map(|list| children(list, "type")).filter(is_vulkan) {
            let Some(name) = declared_name(node) else { continue };
            types.nodes.insert(name, node);
            let is_structure = matches!(node.attribute("category"), Some("struct" | "union"));
            let is_supported = type_name(node).is_none_or(|name| types.constants.contains_key(name));
            let is_header = name.starts_with("VkBase");
            if is_structure && is_supported && !is_header && !node.has_attribute("alias") {
                types.structures.insert(name, node);
            }
        }
        types
    }

    /// The value of a constant or of an enum's member.
    pub fn constant(&self, name: &str) -> anyhow::Result<u32> {
        let node = self.constants.get(name).with_context(|| format!("{name} is not defined"))?;
        match node.attribute("alias") {
            Some(alias) => self.constant(alias),
            None => value(*node)
                .and_then(|value| value.try_into().ok())
                .with_context(|| format!("{name} is too wide")),
        }
    }

    /// The `sType` of a structure that has one.
    pub fn structure_type(&self, structure: Node) -> anyhow::Result<Option<u32>> {
        type_name(structure).map(|name| self.constant(name)).transpose()
    }

    /// The names of the handles' types.
    pub fn handles(&self) -> Vec<&'a str> {
        let is_handle =
            |node: &Node| node.attribute("category") == Some("handle") && !node.has_attribute("alias");
        let mut names: Vec<_> =
            self.nodes.iter().filter(|(_, node)| is_handle(node)).map(|(name, _)| *name).collect();
        names.sort_unstable();
        names
    }

    pub fn base(&self, name: &'a str) -> anyhow::Result<Base<'a>> {
        if let Some(base) = plain_type(name) {
            return Ok(base);
        }
        let node = *self.nodes.get(name).with_context(|| format!("the type {name} is not declared"))?;
        if let Some(alias) = node.attribute("alias") {
            return self.base(alias);
        }
        let named = |scalar, meaning: &str, group: &str| Base::Value {
            scalar,
            meaning: format!("{meaning}(G::{group})"),
        };
        Ok(match node.attribute("category") {
            Some("struct" | "union") if self.structures.contains_key(name) => Base::Structure(name),
            Some("enum") if name.contains("FlagBits") && self.is_wide(name) => named("U64", "Mask", name),
            Some("enum") => named("U32", "Enum", name),
            Some("bitmask") => {
                let scalar = if child_text(node, "type") == Some("VkFlags64") { "U64" } else { "U32" };
                match node.attribute("requires").or(node.attribute("bitvalues")) {
                    Some(bits) => named(scalar, "Mask", bits),
                    None => number(scalar),
                }
            }
            Some("handle") => Base::Value { scalar: "U64", meaning: format!("VulkanHandle(V::{name})") },
            Some("funcpointer") => address(),
            _ => Base::Foreign,
        })
    }

    /// Whether these bits are those of a 64-bit mask.
    fn is_wide(&self, bits: &str) -> bool {
        self.nodes.values().any(|node| node.attribute("bitvalues") == Some(bits))
    }

    pub fn item(&self, node: Node<'a, 'a>) -> anyhow::Result<Item<'a>> {
        let name = child_text(node, "name").context("a member has no name")?;
        let stated = child_text(node, "type").with_context(|| format!("{name} has no type"))?;
        let parts = node.children().filter(|child| !child.has_tag_name("comment"));
        let declaration: String = parts.filter_map(|child| child.text()).collect();
        let stars = declaration.matches('*').count();
        let mut dimensions = Vec::new();
        for bracket in declaration.split('[').skip(1) {
            let size = bracket.trim().trim_end_matches(']');
            dimensions.push(size.parse().or_else(|_| self.constant(size))? as usize);
        }
        let width = declaration.split_once(':').map(|(_, width)| width.trim().parse()).transpose()?;
        let base = match self.base(stated)? {
            // The codecs' types that are passed by value are enums. The others are handles.
            Base::Foreign if stars == 0 && stated.starts_with("StdVideo") => number("U32"),
            Base::Foreign if stars == 0 => address(),
            _ if node.has_attribute("objecttype") => {
                Base::Value { scalar: "U64", meaning: "VulkanHandle(V::Any)".into() }
            }
            base => base,
        };
        let is_const = declaration.trim_start().starts_with("const");
        Ok(Item {
            node,
            name,
            base,
            is_const,
            stars,
            dimensions,
            offset: 0,
            bits: width.map(|width| (0, width)),
        })
    }

    /// The size and the alignment of a member.
    pub fn measure(&self, item: &Item) -> anyhow::Result<(usize, usize)> {
        let (bytes, alignment) = match item.base {
            _ if item.stars > 0 => (POINTER_BYTES, POINTER_BYTES),
            Base::Value { scalar, .. } => (scalar_bytes(scalar), scalar_bytes(scalar)),
            Base::Char => (1, 1),
            Base::Structure(name) => {
                let layout = self.layout(name)?;
                (layout.bytes, layout.alignment)
            }
            Base::Void | Base::Foreign => bail!("{} has no size", item.name),
        };
        Ok((bytes * item.dimensions.iter().product::<usize>(), alignment))
    }

    pub fn layout(&self, name: &str) -> anyhow::Result<Layout<'a>> {
        let structure = self.structures[name];
        let is_union = structure.attribute("category") == Some("union");
        let mut layout = Layout { members: Vec::new(), bytes: 0, alignment: 1 };
        for node in children(structure, "member").filter(is_vulkan) {
            let mut member = self.item(node)?;
            let (bytes, alignment) = self.measure(&member)?;
            if !is_union {
                member.offset = layout.bytes.next_multiple_of(alignment);
            }
            if let Some((_, width)) = member.bits
                && let Some(Item { bits: Some((shift, used)), offset, .. }) = layout.members.last()
                && shift + used + width <= 8 * bytes
            {
                member.offset = *offset;
                member.bits = Some((shift + used, width));
            }
            layout.bytes = layout.bytes.max(member.offset + bytes);
            layout.alignment = layout.alignment.max(alignment);
            layout.members.push(member);
        }
        layout.bytes = layout.bytes.next_multiple_of(layout.alignment);
        Ok(layout)
    }
}

/// The name of the `sType` of a structure that has one.
fn type_name<'a>(structure: Node<'a, '_>) -> Option<&'a str> {
    children(structure, "member").next()?.attribute("values")
}
