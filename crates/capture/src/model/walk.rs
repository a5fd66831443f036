//! Reads an encoded structure in order, and tells a visitor what it finds.
//!
//! The bytes are those of [`framelight_wire::structure`]. A reader builds a tree from the walk. The writer only
//! looks for values and structures that have no name yet, and so allocates nothing.

use super::structure::{Arrangement, Member, Step, Structure, StructureId, Structures};
use super::value::Number;
use crate::encoding::bytes::Input;
use framelight_wire::attachment::{Hash, PIECE_BYTES};
use framelight_wire::structure::{MOST_DEPTH, MOST_LINKS, Mark, NO_CHOICE};

/// No member of Vulkan's takes more than two.
const MOST_STEPS: usize = 4;
/// How many values a byte may stand for. Only unions, whose members share their bytes, need more than one.
const VALUES_PER_BYTE: usize = 16;

/// A value that has no parts, and is no number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Leaf<'a> {
    Null,
    NotFollowed(u64),
    /// A list of this many items, which were not kept.
    Counted(u64),
    Text(&'a [u8]),
    Data {
        bytes: u64,
        kept: &'a [u8],
        pieces: &'a [Hash],
    },
    /// A link of a chain that has this `sType`, and was not known to the probe.
    UnknownLink(u32),
}

/// A value that has parts.
#[derive(Clone, Copy)]
pub(crate) enum Group<'a> {
    List,
    Chain,
    Structure(&'a Structure),
}

pub(crate) trait Visitor<'a> {
    fn number(&mut self, member: &'a Member, number: Number);
    fn leaf(&mut self, _leaf: Leaf<'a>) {}
    fn begin(&mut self, _group: Group<'a>) {}
    /// The next value is this member's.
    fn member(&mut self, _member: &'a Member) {}
    fn end(&mut self) {}
    /// The walk ends here, at a link of a chain whose structure the capture does not describe.
    fn undescribed(&mut self, _structure_type: u32) {}
}

/// `None` if the bytes do not fit the description.
pub(crate) fn walk<'a>(
    structures: &'a Structures,
    target: &'a Member,
    bytes: &'a [u8],
    visitor: &mut impl Visitor<'a>,
) -> Option<()> {
    let values_left = bytes.len() * VALUES_PER_BYTE;
    Walk { structures, input: Input(bytes), visitor, depth: 0, values_left }.member(target)
}

struct Walk<'a, 'v, V> {
    structures: &'a Structures,
    input: Input<'a>,
    visitor: &'v mut V,
    depth: usize,
    /// Keeps a false description, such as one of long arrays of nothing, from making endless work.
    values_left: usize,
}

impl<'a, V: Visitor<'a>> Walk<'a, '_, V> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.input.take(N)?.try_into().ok()
    }

    fn mark(&mut self) -> Option<Mark> {
        Mark::from_repr(self.take::<1>()?[0])
    }

    fn count(&mut self) -> Option<usize> {
        Some(u32::from_le_bytes(self.take()?) as usize)
    }

    fn wide(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.take()?))
    }

    #[inline]
    fn member(&mut self, member: &'a Member) -> Option<()> {
        if member.steps.len() > MOST_STEPS {
            return None;
        }
        self.value(member, &member.steps)
    }

    fn value(&mut self, member: &'a Member, steps: &[Step]) -> Option<()> {
        self.values_left = self.values_left.checked_sub(1)?;
        let Some((&step, rest)) = steps.split_first() else {
            let Some(scalar) = member.scalar else { return self.structure(member.structure?) };
            let number = Number::read(scalar, self.input.take(scalar.bytes())?)?;
            self.visitor.number(member, number);
            return Some(());
        };
        match step {
            Step::Array(length) => self.list(member, rest, length.into()),
            Step::Chain => self.chain(),
            _ => self.pointer(member, step, rest),
        }
    }

    fn list(&mut self, member: &'a Member, item: &[Step], count: usize) -> Option<()> {
        self.visitor.begin(Group::List);
        for _ in 0..count {
            self.value(member, item)?;
        }
        self.visitor.end();
        Some(())
    }

    fn pointer(&mut self, member: &'a Member, step: Step, item: &[Step]) -> Option<()> {
        let leaf = match (self.mark()?, step) {
            (Mark::Null, _) => Leaf::Null,
            (Mark::NotFollowed, _) => Leaf::NotFollowed(self.wide()?),
            (Mark::Items, _) => {
                let count = self.count()?;
                match step {
                    Step::Text => Leaf::Text(self.input.take(count)?),
                    Step::Data => {
                        Leaf::Data { bytes: count as u64, kept: self.input.take(count)?, pieces: &[] }
                    }
                    Step::Pointer if count == 1 => return self.value(member, item),
                    _ => return self.list(member, item, count),
                }
            }
            (Mark::Counted, Step::Data) => Leaf::Data { bytes: self.wide()?, kept: &[], pieces: &[] },
            (Mark::Counted, _) => Leaf::Counted(self.wide()?),
            (Mark::Stored, _) => {
                let bytes = self.wide()?;
                let pieces = usize::try_from(bytes.div_ceil(PIECE_BYTES as u64)).ok()?;
                let hashes = self.input.take(pieces.checked_mul(size_of::<Hash>())?)?;
                Leaf::Data { bytes, kept: &[], pieces: hashes.as_chunks().0 }
            }
            (Mark::Unknown, _) => return None,
        };
        self.visitor.leaf(leaf);
        Some(())
    }

    fn chain(&mut self) -> Option<()> {
        self.visitor.begin(Group::Chain);
        for _ in 0..=MOST_LINKS {
            match self.mark()? {
                Mark::Items => self.link()?,
                Mark::Unknown => {
                    let structure_type = u32::from_le_bytes(self.take()?);
                    self.visitor.leaf(Leaf::UnknownLink(structure_type));
                }
                Mark::NotFollowed => {
                    let address = self.wide()?;
                    self.visitor.leaf(Leaf::NotFollowed(address));
                    self.visitor.end();
                    return Some(());
                }
                Mark::Null => {
                    self.visitor.end();
                    return Some(());
                }
                Mark::Counted | Mark::Stored => return None,
            }
        }
        None
    }

    fn link(&mut self) -> Option<()> {
        let (structure_type, own_chain) = self.input.0.split_first_chunk()?;
        if own_chain.first() != Some(&(Mark::Null as u8)) {
            return None;
        }
        let structure_type = u32::from_le_bytes(*structure_type);
        let Some(id) = self.structures.id_of_type(structure_type) else {
            self.visitor.undescribed(structure_type);
            return None;
        };
        self.structure(id)
    }

    fn structure(&mut self, id: StructureId) -> Option<()> {
        let structure = self.structures.get(id).filter(|_| self.depth < MOST_DEPTH)?;
        self.depth += 1;
        self.visitor.begin(Group::Structure(structure));
        match structure.arrangement {
            Arrangement::Sequence | Arrangement::Chainable(_) => {
                for member in &structure.members {
                    self.named(member)?;
                }
            }
            Arrangement::Union(bytes) => {
                let shared = self.input.take(bytes.into())?;
                let after = self.input.0;
                for member in &structure.members {
                    self.input = Input(shared);
                    self.named(member)?;
                }
                self.input = Input(after);
            }
            Arrangement::Choice => {
                let [place] = self.take()?;
                if place != NO_CHOICE {
                    self.named(structure.members.get(usize::from(place))?)?;
                }
            }
        }
        self.visitor.end();
        self.depth -= 1;
        Some(())
    }

    #[inline]
    fn named(&mut self, member: &'a Member) -> Option<()> {
        self.visitor.member(member);
        self.member(member)
    }
}
