//! Walks from one of a call's pointers through all that it leads to.

use crate::chain::link_header;
use crate::pipeline::Pipeline;
use crate::{Program, Sink};
use ash::vk;
use framelight_api::StructureId;
use framelight_api::structures::{Arrangement, Condition, Element, Length, Path, Step};
use framelight_wire::attachment::MAX_STORED_BYTES;
use framelight_wire::structure::{MOST_DEPTH, MOST_LINKS, Mark, NO_CHOICE};

/// A longer string is cut.
const TEXT_BYTES: usize = 4096;
/// Enough for push constants and most specialisation constants. Longer data keeps only its size.
const DATA_BYTES: u64 = 256;

/// How much is kept of one parameter.
#[derive(Clone, Copy)]
pub struct Limits {
    /// A list keeps only its length if its items would take the encoding past this.
    pub bytes: usize,
    /// Longer data is not kept in place.
    pub data_bytes: u64,
    /// Whether such data is stored apart.
    pub stores_data: bool,
}

impl Limits {
    pub const ORDINARY: Self = Self { bytes: 256 << 10, data_bytes: DATA_BYTES, stores_data: false };
    pub const REPLAYABLE: Self = Self { bytes: 4 << 20, data_bytes: DATA_BYTES, stores_data: true };
    /// For the outputs that a replay must find again in the program's memory, such as descriptors.
    pub const NEEDED_OUTPUT: Self = Self { bytes: 4 << 20, data_bytes: 1 << 20, stores_data: false };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    BeforeCall,
    AfterCall,
}

/// The bytes of the structure that a member is in, from which its counts and conditions are read.
#[derive(Clone, Copy)]
struct Parent<'a> {
    bytes: &'a [u8],
    /// The place of the item in the member's outermost list.
    index: usize,
}

pub struct Encoder<'a, P, S> {
    program: &'a P,
    sink: &'a mut S,
    limits: Limits,
    moment: Moment,
    depth: usize,
    /// The graphics pipeline whose create info the walk is inside.
    pipeline: Option<Pipeline<'a>>,
    has_met_filling: bool,
}

#[inline]
fn word(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or(0, |word| u64::from_le_bytes(*word))
}

impl<'a, P: Program, S: Sink> Encoder<'a, P, S> {
    #[inline]
    pub fn new(program: &'a P, sink: &'a mut S, limits: Limits, moment: Moment) -> Self {
        Self { program, sink, limits, moment, depth: 0, pipeline: None, has_met_filling: false }
    }

    /// Encodes the parameter at `position` among the call's 64-bit arguments. Returns whether it leads to
    /// memory that the driver fills.
    #[inline]
    pub fn parameter(mut self, path: Path, arguments: &[u8], position: usize) -> bool {
        let own = arguments.get(position * size_of::<u64>()..).unwrap_or_default();
        self.value(path, own, Parent { bytes: arguments, index: 0 });
        self.has_met_filling
    }

    /// Encodes what `path` leads to from the start of `bytes`.
    fn value(&mut self, path: Path, bytes: &[u8], parent: Parent) {
        let Some((step, rest)) = path.split() else { return self.element(path.element, bytes) };
        match step {
            Step::Array(length) => self.items(rest, bytes, length.into(), rest.bytes(), parent),
            Step::Filled { capacity, count } => {
                let count = count.read(parent.bytes).unwrap_or(0).min(capacity.into()) as usize;
                self.put_count(count);
                self.items(rest, bytes, count, rest.bytes(), parent);
            }
            Step::Chars(capacity) => {
                let chars = &bytes[..capacity.into()];
                let length = chars.iter().position(|&byte| byte == 0).unwrap_or(chars.len());
                self.put_bytes(&chars[..length]);
            }
            Step::Bits { shift, width } => {
                let whole = bytes.first_chunk().map_or(0, |whole| u32::from_le_bytes(*whole));
                let bits = (whole >> shift) & (u32::MAX >> (32 - width));
                self.sink.put(&bits.to_le_bytes());
            }
            Step::Selected(selector) => self.choice(path.element, bytes, selector.read(parent.bytes)),
            Step::Chain => self.chain(word(bytes)),
            _ => self.pointer(path, word(bytes), parent),
        }
    }

    #[inline]
    fn element(&mut self, element: Element, bytes: &[u8]) {
        match element {
            Element::Value(value) => self.sink.put(&bytes[..value.scalar.bytes()]),
            Element::Structure(id) => self.structure(id, bytes),
            Element::None => {}
        }
    }

    fn structure(&mut self, id: StructureId, bytes: &[u8]) {
        let structure = id.structure();
        if matches!(structure.arrangement, Arrangement::Flat | Arrangement::Union) {
            return self.sink.put(&bytes[..structure.bytes.into()]);
        }
        let is_pipeline = id == StructureId::VkGraphicsPipelineCreateInfo;
        if is_pipeline {
            self.pipeline = Some(Pipeline::read(self.program, bytes));
        }
        self.members(id, bytes, 0);
        if is_pipeline {
            self.pipeline = None;
        }
    }

    /// Encodes the members of a structure from the one at `first` on.
    fn members(&mut self, id: StructureId, bytes: &[u8], first: usize) {
        self.depth += 1;
        for member in &id.structure().members[first..] {
            let own = &bytes[member.offset.into()..];
            if member.path.steps.is_empty() {
                self.element(member.path.element, own);
            } else {
                self.value(member.path, own, Parent { bytes, index: 0 });
            }
        }
        self.depth -= 1;
    }

    fn choice(&mut self, union: Element, bytes: &[u8], selector: Option<u64>) {
        if let Element::Structure(id) = union
            && let Arrangement::Choice(places) = id.structure().arrangement
            && let Some(&(_, place)) = places.iter().find(|&&(value, _)| Some(value.into()) == selector)
        {
            self.sink.put(&[place]);
            self.value(id.structure().members[usize::from(place)].path, bytes, Parent { bytes, index: 0 });
        } else {
            self.sink.put(&[NO_CHOICE]);
        }
    }

    #[inline]
    fn items(&mut self, item: Path, bytes: &[u8], count: usize, stride: usize, parent: Parent) {
        if item.is_flat() && stride == item.bytes() {
            return self.sink.put(&bytes[..count * stride]);
        }
        for index in 0..count {
            self.value(item, &bytes[index * stride..], Parent { index, ..parent });
        }
    }

    /// `path` begins with the pointer's conditions, if it has any.
    #[inline]
    fn pointer(&mut self, mut path: Path, address: u64, parent: Parent) {
        if address == 0 {
            return self.put_mark(Mark::Null);
        }
        while let Some((step, rest)) = path.split() {
            let may_go_on = match step {
                Step::If(condition) => self.holds(condition, parent),
                Step::Filling => {
                    self.has_met_filling = true;
                    self.moment == Moment::AfterCall
                }
                _ if self.follow(step, rest, address, parent).is_some() => return,
                _ => false,
            };
            if !may_go_on {
                break;
            }
            path = rest;
        }
        self.put_address(address);
    }

    /// `None`, with nothing written, if the memory cannot be read.
    #[inline]
    fn follow(&mut self, step: Step, item: Path, address: u64, parent: Parent) -> Option<()> {
        match step {
            Step::Text => {
                let text = self.program.text(address, TEXT_BYTES)?;
                self.put_bytes(text);
                Some(())
            }
            Step::Data(length) => self.data(address, self.length(length, parent)?),
            Step::List(length) => {
                self.list(item, address, self.length(length, parent)?, item.bytes(), parent)
            }
            Step::Strided { count, stride } => self.list(
                item,
                address,
                count.read(parent.bytes)?,
                stride.read(parent.bytes)? as usize,
                parent,
            ),
            _ => self.list(item, address, 1, item.bytes(), parent),
        }
    }

    #[inline]
    fn list(&mut self, item: Path, address: u64, count: u64, stride: usize, parent: Parent) -> Option<()> {
        // Structures that point to their own kind could otherwise go round for ever.
        if self.depth >= MOST_DEPTH / 2 {
            return None;
        }
        let item_bytes = item.bytes();
        let room = self.limits.bytes.saturating_sub(self.sink.written());
        if count.saturating_mul(item_bytes as u64) > room as u64 {
            self.put_counted(Mark::Counted, count);
            return Some(());
        }
        let count = count as usize;
        let bytes = match count.checked_sub(1) {
            Some(last) => self.program.bytes(address, last * stride + item_bytes)?,
            None => &[],
        };
        self.put_count(count);
        self.items(item, bytes, count, stride, parent);
        Some(())
    }

    #[inline]
    fn data(&mut self, address: u64, bytes: u64) -> Option<()> {
        if bytes <= self.limits.data_bytes {
            let data = self.program.bytes(address, bytes as usize)?;
            self.put_bytes(data);
        } else if self.limits.stores_data && bytes <= MAX_STORED_BYTES {
            let data = self.program.bytes(address, bytes as usize)?;
            self.put_counted(Mark::Stored, bytes);
            self.sink.put_stored(data);
        } else {
            self.put_counted(Mark::Counted, bytes);
        }
        Some(())
    }

    fn chain(&mut self, mut address: u64) {
        for _ in 0..MOST_LINKS {
            if address == 0 || self.sink.written() > self.limits.bytes {
                break;
            }
            let Some(next) = self.link(address) else { break };
            address = next;
        }
        if address == 0 { self.put_mark(Mark::Null) } else { self.put_address(address) }
    }

    /// Returns the next link's address, or `None`, with nothing written, if this one cannot be read.
    fn link(&mut self, address: u64) -> Option<u64> {
        const OF_LOADER: [vk::StructureType; 2] =
            [vk::StructureType::LOADER_INSTANCE_CREATE_INFO, vk::StructureType::LOADER_DEVICE_CREATE_INFO];
        let (structure_type, next) = link_header(self.program, address)?;
        let type_bytes = structure_type.as_raw().to_le_bytes();
        if let Some(id) = StructureId::of_type(u32::from_le_bytes(type_bytes)) {
            let bytes = self.program.bytes(address, id.structure().bytes.into())?;
            self.put_mark(Mark::Items);
            self.sink.put(&type_bytes);
            self.put_mark(Mark::Null);
            self.members(id, bytes, 2);
        } else if !OF_LOADER.contains(&structure_type) {
            self.put_mark(Mark::Unknown);
            self.sink.put(&type_bytes);
        }
        Some(next)
    }

    #[inline]
    fn length(&self, length: Length, parent: Parent) -> Option<u64> {
        let (pointer, offset, field) = match length {
            Length::Fixed(count) => return Some(count.into()),
            Length::Of(field) => return field.read(parent.bytes),
            Length::SampleWords(field) => return Some(field.read(parent.bytes)?.div_ceil(32)),
            Length::Behind { pointer, field } => (pointer, 0, field),
            Length::BehindEach { pointer, stride, field } => {
                (pointer, parent.index * usize::from(stride), field)
            }
        };
        let start = word(&parent.bytes[pointer.into()..]);
        if start == 0 {
            return None;
        }
        let bytes = usize::from(field.offset) + usize::from(field.bytes);
        field.read(self.program.bytes(start.wrapping_add(offset as u64), bytes)?)
    }

    fn holds(&self, condition: Condition, parent: Parent) -> bool {
        let read = |field: framelight_api::structures::Field| field.read(parent.bytes).unwrap_or(0);
        match condition {
            Condition::OneOf(field, values) => values.contains(&(read(field) as u32)),
            Condition::NotZero(field) => read(field) != 0,
            Condition::HasBit(field, bit) => read(field) & u64::from(bit) != 0,
            Condition::LacksBit(field, bit) => read(field) & u64::from(bit) == 0,
            Condition::Static(state) => {
                self.pipeline.as_ref().is_none_or(|pipeline| !pipeline.is_dynamic(state))
            }
            Condition::PipelineHas(part) => self.pipeline.as_ref().is_none_or(|pipeline| pipeline.has(part)),
            Condition::Secondary => self.program.is_secondary(),
        }
    }

    #[inline]
    fn put_mark(&mut self, mark: Mark) {
        self.sink.put(&[mark as u8]);
    }

    #[inline]
    fn put_count(&mut self, count: usize) {
        self.put_mark(Mark::Items);
        self.sink.put(&(count as u32).to_le_bytes());
    }

    #[inline]
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_count(bytes.len());
        self.sink.put(bytes);
    }

    fn put_counted(&mut self, mark: Mark, count: u64) {
        self.put_mark(mark);
        self.sink.put(&count.to_le_bytes());
    }

    fn put_address(&mut self, address: u64) {
        self.put_mark(Mark::NotFollowed);
        self.sink.put(&address.to_le_bytes());
    }
}
