//! What a pointer to structures led to, as a tree.

use super::names::Names;
use super::signature::Meaning;
use super::structure::Member;
use super::value::{Number, Value};
use super::walk::{Group, Leaf, Visitor, walk};
use framelight_wire::attachment::Hash;

#[derive(Clone, Debug, PartialEq)]
pub enum Node<'a> {
    Null,
    /// The address in a pointer that is ignored, could not be read, or was yet to be filled.
    NotFollowed(u64),
    /// `name` is an enum's or a mask's.
    Number {
        number: Number,
        meaning: &'a Meaning,
        name: Option<&'a str>,
    },
    Text(&'a [u8]),
    /// Bytes that have no type. They are all `kept`, all stored apart in `pieces`, or only counted.
    Data {
        bytes: u64,
        kept: &'a [u8],
        pieces: &'a [Hash],
    },
    List(Vec<Node<'a>>),
    /// A list of this many items, which were too many to keep.
    Counted(u64),
    /// A union has every member, or only the one in use if that is known.
    Structure {
        name: &'a str,
        members: Vec<(&'a str, Node<'a>)>,
    },
    /// The links of a `pNext` chain. Each has an empty chain of its own.
    Chain(Vec<Node<'a>>),
    /// A link that has this `sType`, which framelight did not know.
    UnknownLink(u32),
}

impl<'a> Node<'a> {
    pub fn member(&self, wanted: &str) -> Option<&Self> {
        let Self::Structure { members, .. } = self else { return None };
        members.iter().find(|(name, _)| *name == wanted).map(|(_, node)| node)
    }

    /// The items of a list, or the links of a chain. Anything else has none.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) | Self::Chain(items) => items,
            _ => &[],
        }
    }

    /// The structure of this name in a structure's `pNext` chain.
    pub fn chained(&self, wanted: &str) -> Option<&Self> {
        let links = self.member("pNext")?.items();
        links.iter().find(|link| matches!(link, Self::Structure { name, .. } if *name == wanted))
    }

    /// A number's bits.
    pub fn word(&self) -> Option<u64> {
        if let Self::Number { number, .. } = self { Some(number.word()) } else { None }
    }

    /// The name of an enum's value, or those of a mask's bits.
    pub fn name(&self) -> Option<&'a str> {
        if let Self::Number { name, .. } = self { *name } else { None }
    }

    pub fn text(&self) -> Option<&'a [u8]> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// Adds the hashes of all the data that it has stored apart.
    pub(crate) fn add_pieces(&self, hashes: &mut Vec<&'a Hash>) {
        match self {
            Self::Data { pieces, .. } => hashes.extend(*pieces),
            Self::Structure { members, .. } => {
                for (_, member) in members {
                    member.add_pieces(hashes);
                }
            }
            _ => {
                for item in self.items() {
                    item.add_pieces(hashes);
                }
            }
        }
    }
}

impl Names {
    /// `None` if the value is no pointer to structures, is null, or was not read.
    pub fn tree<'a>(&'a self, value: &Value<'a>) -> Option<Node<'a>> {
        let mut builder = Builder { names: self, open: Vec::new(), root: None };
        walk(&self.structures, value.param.target.as_ref()?, value.kept(), &mut builder)?;
        builder.root
    }
}

struct Builder<'a> {
    names: &'a Names,
    /// The groups that have begun and not ended, outermost first.
    open: Vec<Node<'a>>,
    root: Option<Node<'a>>,
}

impl<'a> Builder<'a> {
    fn add(&mut self, node: Node<'a>) {
        match self.open.last_mut() {
            Some(Node::List(items) | Node::Chain(items)) => items.push(node),
            Some(Node::Structure { members, .. }) => {
                if let Some((_, awaited)) = members.last_mut() {
                    *awaited = node;
                }
            }
            _ => self.root = Some(node),
        }
    }
}

impl<'a> Visitor<'a> for Builder<'a> {
    fn number(&mut self, member: &'a Member, number: Number) {
        let name = match &member.meaning {
            Meaning::Named(group) => self.names.value(group, number.word()),
            _ => None,
        };
        self.add(Node::Number { number, meaning: &member.meaning, name });
    }

    fn leaf(&mut self, leaf: Leaf<'a>) {
        self.add(match leaf {
            Leaf::Null => Node::Null,
            Leaf::NotFollowed(address) => Node::NotFollowed(address),
            Leaf::Counted(count) => Node::Counted(count),
            Leaf::Text(text) => Node::Text(text),
            Leaf::Data { bytes, kept, pieces } => Node::Data { bytes, kept, pieces },
            Leaf::UnknownLink(structure_type) => Node::UnknownLink(structure_type),
        });
    }

    fn begin(&mut self, group: Group<'a>) {
        self.open.push(match group {
            Group::List => Node::List(Vec::new()),
            Group::Chain => Node::Chain(Vec::new()),
            Group::Structure(structure) => Node::Structure { name: &structure.name, members: Vec::new() },
        });
    }

    fn member(&mut self, member: &'a Member) {
        if let Some(Node::Structure { members, .. }) = self.open.last_mut() {
            members.push((&member.name, Node::Null));
        }
    }

    fn end(&mut self) {
        if let Some(node) = self.open.pop() {
            self.add(node);
        }
    }
}
