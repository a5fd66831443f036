//! The parts of a Khronos registry that the tables need, as the XML states them.

use anyhow::Context;
use roxmltree::{Document, Node};

/// Parameters that the registry has renamed. Scripts read `calls.args` by the names that were released.
const RELEASED_NAMES: [(&str, usize, &str); 1] = [("glGetFixedv", 1, "params")];

#[derive(Default)]
pub struct Registry {
    pub commands: Vec<Command>,
    pub enums: Vec<Enumerant>,
    pub providers: Vec<Provider>,
}

/// A version or an extension.
pub struct Provider {
    /// With `|` between them.
    pub apis: String,
    /// A version's number, or an extension's name.
    pub name: String,
    /// The names of its commands and enums.
    pub members: Vec<String>,
}

pub struct Command {
    pub api: &'static str,
    /// Its name is the command's, and its type the result's.
    pub proto: Declaration,
    pub params: Vec<Declaration>,
    pub attributes: Attributes,
}

/// What `vk.xml` says that a command does. The other registries say nothing of the kind.
#[derive(Clone, Copy, Default)]
pub struct Attributes {
    /// The GPU does something for it, and it is not only the start or the end of a scope.
    pub is_action: bool,
    pub is_only_inside_pass: bool,
    /// It may return `VK_TIMEOUT`.
    pub may_time_out: bool,
    /// It may return `VK_PIPELINE_COMPILE_REQUIRED`.
    pub may_compile: bool,
}

#[derive(Clone)]
pub struct Declaration {
    pub name: String,
    /// The type without `const`, `struct` and stars.
    pub base: String,
    pub is_const: bool,
    pub stars: usize,
    pub group: Option<String>,
    pub len: Option<String>,
    /// The kind of object that it names.
    pub class: Option<String>,
    /// For one of Vulkan's pointers, the `Kind` that it has if it is no plain array and no string.
    pub structure: Option<String>,
    /// The type of the Vulkan handle that it is.
    pub handle: Option<String>,
}

pub struct Enumerant {
    pub api: &'static str,
    pub name: String,
    pub value: u64,
    pub groups: Vec<String>,
    /// It belongs to the API's one large space of values, not to a mask or a private space.
    pub api_wide: bool,
    pub is_bit: bool,
}

impl Command {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.params.iter().position(|param| param.name == name)
    }
}

pub fn children<'a, 'i>(node: Node<'a, 'i>, tag: &'static str) -> impl Iterator<Item = Node<'a, 'i>> {
    node.children().filter(move |child| child.has_tag_name(tag))
}

impl Registry {
    pub fn add(&mut self, api: &'static str, xml: &str) -> anyhow::Result<()> {
        let document = Document::parse(xml)?;
        let root = document.root_element();
        for command in children(root, "commands").flat_map(|list| children(list, "command")) {
            let proto = children(command, "proto").next().context("a command has no proto")?;
            let proto = declaration(proto)?;
            let mut params: Vec<_> = children(command, "param").map(declaration).collect::<Result<_, _>>()?;
            for (function, position, name) in RELEASED_NAMES {
                if proto.name == function {
                    params[position].name = name.into();
                }
            }
            self.commands.push(Command { api, proto, params, attributes: Attributes::default() });
        }
        for node in children(root, "feature")
            .chain(children(root, "extensions").flat_map(|list| children(list, "extension")))
        {
            let either = |first, second| {
                node.attribute(first).or(node.attribute(second)).unwrap_or_default().to_owned()
            };
            let members = children(node, "require")
                .flat_map(|list| children(list, "command").chain(children(list, "enum")));
            let members = members.filter_map(|member| member.attribute("name")).map(str::to_owned).collect();
            self.providers.push(Provider {
                apis: either("api", "supported"),
                name: either("number", "name"),
                members,
            });
        }
        for block in children(root, "enums") {
            self.enums.extend(children(block, "enum").filter_map(|node| enumerant(api, block, node)));
        }
        Ok(())
    }
}

pub fn declaration(node: Node) -> anyhow::Result<Declaration> {
    let name =
        children(node, "name").next().and_then(|name| name.text()).context("a declaration has no name")?;
    let c_type: String = node
        .children()
        .filter(|child| !child.has_tag_name("name"))
        .filter_map(|child| child.text())
        .collect();
    let words = c_type.split([' ', '*']).filter(|word| !["", "const", "struct"].contains(word));
    Ok(Declaration {
        name: name.to_owned(),
        base: words.collect::<Vec<_>>().join(" "),
        is_const: c_type.trim_start().starts_with("const"),
        stars: c_type.matches('*').count(),
        group: node.attribute("group").map(str::to_owned),
        len: node.attribute("len").map(str::to_owned),
        class: node.attribute("class").map(str::to_owned),
        structure: None,
        handle: None,
    })
}

/// `None` for the few that are casts, strings, negative or wider than 32 bits.
fn enumerant(api: &'static str, block: Node, node: Node) -> Option<Enumerant> {
    let text = node.attribute("value")?;
    let value = match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok()?,
        None => text.parse().ok()?,
    };
    let namespace = block.attribute("namespace")?;
    let shared_space = namespace.eq_ignore_ascii_case(api);
    let is_bit = block.attribute("type") == Some("bitmask");
    let listed = node.attribute("group").or((!shared_space).then_some(namespace));
    let special = matches!(block.attribute("group"), Some("SpecialNumbers" | "Boolean"));
    // GL numbers many unrelated things from 0, so there only a group can tell them apart.
    let ambiguous = api == "Gl" && value < 0x100;
    Some(Enumerant {
        api,
        name: node.attribute("name")?.to_owned(),
        value: value.into(),
        groups: listed.iter().flat_map(|list| list.split(',')).map(str::to_owned).collect(),
        api_wide: shared_space && !is_bit && !special && !ambiguous,
        is_bit,
    })
}
