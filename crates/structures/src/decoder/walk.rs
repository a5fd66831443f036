//! Decodes one attachment, by the same paths as the encoder took.

use super::arena::Arena;
use super::{Error, Output, Translator, is_translated};
use alloc::vec::Vec;
use framelight_api::structures::{Arrangement, Element, Field, Length, Path, Step};
use framelight_api::{Meaning, StructureId, Type};
use framelight_wire::attachment::{Hash, MAX_STORED_BYTES, PIECE_BYTES};
use framelight_wire::structure::{MOST_DEPTH, MOST_LINKS, Mark, NO_CHOICE};

/// A parameter's structures take no more than this, apart from data that is stored apart.
const MOST_BYTES: u64 = 256 << 20;
const POINTER_BYTES: usize = size_of::<u64>();

/// What must be done once the structure that holds a pointer is complete, since a count may come after its list.
#[derive(Clone, Copy)]
pub enum Pending {
    Count(Length, u64),
    /// The items were decoded with no room between them.
    Stride(Field, usize),
    /// The union holds the member at this place among its own.
    Choice(Field, &'static [(u32, u8)], u8),
}

fn stated_count(length: Length, parent: &[u8]) -> Option<u64> {
    match length {
        Length::Fixed(count) => Some(count.into()),
        Length::Of(field) => field.read(parent),
        Length::SampleWords(field) => Some(field.read(parent)?.div_ceil(32)),
        Length::Behind { pointer, field } | Length::BehindEach { pointer, field, .. } => {
            let start = Field { offset: pointer, bytes: 8 }.read(parent).filter(|&start| start != 0)?;
            let bytes = usize::from(field.offset) + usize::from(field.bytes);
            // SAFETY: the table says that this pointer leads to one item with that field, and it has been decoded.
            field.read(unsafe { core::slice::from_raw_parts(start as *const u8, bytes) })
        }
    }
}

/// Does what is pending from `first` on, for the structure or the arguments in `parent`.
pub fn settle(pending: &mut Vec<Pending>, first: usize, parent: &mut [u8]) -> Result<(), Error> {
    for step in pending.drain(first..) {
        match step {
            Pending::Count(length, count) if stated_count(length, parent) != Some(count) => {
                return Err(Error::Malformed);
            }
            Pending::Choice(selector, places, place) => {
                let value = selector.read(parent);
                if !places.iter().any(|&(own, own_place)| Some(own.into()) == value && own_place == place) {
                    return Err(Error::Malformed);
                }
            }
            Pending::Stride(field, bytes) => {
                put(&mut parent[field.offset.into()..][..field.bytes.into()], bytes as u64)
            }
            Pending::Count(..) => {}
        }
    }
    Ok(())
}

#[inline]
fn put(place: &mut [u8], word: u64) {
    match place.len() {
        8 => place.copy_from_slice(&word.to_le_bytes()),
        4 => place.copy_from_slice(&(word as u32).to_le_bytes()),
        length => place.copy_from_slice(&word.to_le_bytes()[..length]),
    }
}

pub struct Walk<'a, T> {
    pub input: &'a [u8],
    pub translator: &'a mut T,
    pub arena: &'a mut Arena,
    pub pending: &'a mut Vec<Pending>,
    /// Present in an output, whose handles are listed here and not translated.
    pub outputs: Option<&'a mut Vec<Output>>,
    pub inert: &'a [bool],
    pub depth: usize,
    pub taken_bytes: u64,
}

impl<'a, T: Translator> Walk<'a, T> {
    #[inline]
    fn take(&mut self, bytes: usize) -> Result<&'a [u8], Error> {
        self.input.split_off(..bytes).ok_or(Error::Malformed)
    }

    #[inline]
    fn word(&mut self, bytes: usize) -> Result<u64, Error> {
        Field { offset: 0, bytes: bytes as u8 }.read(self.take(bytes)?).ok_or(Error::Malformed)
    }

    #[inline]
    fn mark(&mut self) -> Result<Mark, Error> {
        Mark::from_repr(self.word(1)? as u8).ok_or(Error::Malformed)
    }

    #[inline]
    pub fn allocate(&mut self, bytes: u64) -> Result<&'a mut [u8], Error> {
        self.taken_bytes = self.taken_bytes.saturating_add(bytes);
        if self.taken_bytes > MOST_BYTES {
            return Err(Error::Malformed);
        }
        // SAFETY: the walk borrows the arena for as long as the result lives.
        Ok(unsafe { self.arena.take(bytes as usize) })
    }

    /// So many bytes of the input, with a NUL after them.
    pub fn terminated(&mut self, bytes: usize) -> Result<&'a mut [u8], Error> {
        let given = self.take(bytes)?;
        let copy = &mut self.allocate(bytes as u64 + 1)?[..bytes];
        copy.copy_from_slice(given);
        Ok(copy)
    }

    /// `None` if the translator does not read pieces.
    pub fn stored(&mut self, bytes: u64, hashes: &[Hash]) -> Result<Option<&'a mut [u8]>, Error> {
        if bytes > MAX_STORED_BYTES || bytes.div_ceil(PIECE_BYTES as u64) != hashes.len() as u64 {
            return Err(Error::Malformed);
        }
        if !T::READS_PIECES {
            return Ok(None);
        }
        // SAFETY: the walk borrows the arena for as long as the result lives.
        let data = unsafe { self.arena.take(bytes as usize) };
        for (hash, piece) in hashes.iter().zip(data.chunks_mut(PIECE_BYTES)) {
            if !self.translator.read_piece(hash, piece) {
                return Err(Error::Missing);
            }
        }
        Ok(Some(data))
    }

    /// Decodes what `path` leads to into the start of `place`.
    fn value(&mut self, path: Path, place: &mut [u8]) -> Result<(), Error> {
        let Some((step, rest)) = path.split() else { return self.element(path.element, place) };
        match step {
            Step::Array(length) => self.items(rest, place, length.into()),
            Step::Filled { capacity, .. } => {
                let count = self.count_in_place(capacity)?;
                self.items(rest, place, count)
            }
            Step::Chars(capacity) => {
                let count = self.count_in_place(capacity)?;
                let text = self.take(count)?;
                let kept = count.min(usize::from(capacity) - 1);
                place[..kept].copy_from_slice(&text[..kept]);
                Ok(())
            }
            Step::Bits { shift, .. } => {
                let others = Field { offset: 0, bytes: 4 }.read(place).unwrap_or(0);
                let bits = self.word(4)? << shift;
                put(&mut place[..4], others | bits);
                Ok(())
            }
            Step::Selected(selector) => self.choice(selector, path.element, place),
            Step::Chain => self.chain().map(|first| put(&mut place[..POINTER_BYTES], first)),
            _ => self.pointer(path).map(|address| put(&mut place[..POINTER_BYTES], address)),
        }
    }

    fn count_in_place(&mut self, capacity: u16) -> Result<usize, Error> {
        let mark = self.mark()?;
        let count = self.word(4)?;
        if mark == Mark::Items && count <= capacity.into() {
            Ok(count as usize)
        } else {
            Err(Error::Malformed)
        }
    }

    #[inline]
    fn element(&mut self, element: Element, place: &mut [u8]) -> Result<(), Error> {
        match element {
            Element::Value(value) => self.number(value, place),
            Element::Structure(id) => self.structure(id, place),
            Element::None => Ok(()),
        }
    }

    #[inline]
    fn number(&mut self, Type { scalar, meaning }: Type, place: &mut [u8]) -> Result<(), Error> {
        let mut word = self.word(scalar.bytes())?;
        match (&mut self.outputs, meaning) {
            (Some(outputs), Meaning::VulkanHandle(kind)) => {
                outputs.push(Output { kind, recorded: word, place: place.as_ptr().cast() })
            }
            (None, _) if is_translated(meaning) => word = self.translator.value(meaning, word),
            _ => {}
        }
        put(&mut place[..scalar.bytes()], word);
        Ok(())
    }

    fn structure(&mut self, id: StructureId, place: &mut [u8]) -> Result<(), Error> {
        let structure = id.structure();
        let place = &mut place[..structure.bytes.into()];
        if self.inert[id as usize] {
            place.copy_from_slice(self.take(place.len())?);
            return Ok(());
        }
        if structure.arrangement == Arrangement::Union {
            return self.union(id, place);
        }
        self.depth += 1;
        if self.depth > MOST_DEPTH {
            return Err(Error::Malformed);
        }
        let first_pending = self.pending.len();
        for member in structure.members {
            let own = &mut place[member.offset.into()..];
            if member.path.steps.is_empty() {
                self.element(member.path.element, own)?;
            } else {
                self.value(member.path, own)?;
            }
        }
        settle(self.pending, first_pending, place)?;
        self.depth -= 1;
        if matches!(structure.arrangement, Arrangement::Chainable(_)) && self.outputs.is_none() {
            self.translator.structure(id, place);
        }
        Ok(())
    }

    /// Its member in use is not told. The unions that begin with an address hold one in every member.
    fn union(&mut self, id: StructureId, place: &mut [u8]) -> Result<(), Error> {
        match id.structure().members[0].path.element {
            Element::Value(value) if value.meaning == Meaning::Address && place.len() == POINTER_BYTES => {
                self.number(value, place)
            }
            _ => self.take(place.len()).map(|bytes| place.copy_from_slice(bytes)),
        }
    }

    fn choice(&mut self, selector: Field, union: Element, place: &mut [u8]) -> Result<(), Error> {
        let chosen = self.word(1)? as u8;
        let Element::Structure(id) = union else { return Err(Error::Malformed) };
        match (id.structure().arrangement, id.structure().members.get(usize::from(chosen))) {
            _ if chosen == NO_CHOICE => Ok(()),
            (Arrangement::Choice(places), Some(member)) => {
                self.pending.push(Pending::Choice(selector, places, chosen));
                self.value(member.path, place)
            }
            _ => Err(Error::Malformed),
        }
    }

    #[inline]
    fn items(&mut self, item: Path, place: &mut [u8], count: usize) -> Result<(), Error> {
        let item_bytes = item.bytes();
        let is_copied = match item.element {
            _ if !item.steps.is_empty() => false,
            Element::Value(value) => !is_translated(value.meaning),
            Element::Structure(id) => self.inert[id as usize],
            Element::None => true,
        };
        if is_copied {
            place[..count * item_bytes].copy_from_slice(self.take(count * item_bytes)?);
            return Ok(());
        }
        for index in 0..count {
            self.value(item, &mut place[index * item_bytes..])?;
        }
        Ok(())
    }

    #[inline]
    pub fn list(&mut self, item: Path, count: usize) -> Result<u64, Error> {
        // Each item takes at least a byte of the input.
        if count > self.input.len() {
            return Err(Error::Malformed);
        }
        let place = self.allocate(count as u64 * item.bytes() as u64)?;
        self.items(item, place, count)?;
        Ok(place.as_ptr() as u64)
    }

    /// `path` begins with the pointer's conditions, if it has any. A pointer that was not followed becomes null.
    pub fn pointer(&mut self, mut path: Path) -> Result<u64, Error> {
        while let Some((Step::If(_) | Step::Filling, rest)) = path.split() {
            path = rest;
        }
        let (step, item) = path.split().ok_or(Error::Malformed)?;
        let mark = self.mark()?;
        let count = match mark {
            Mark::Null => return Ok(0),
            Mark::NotFollowed => return self.word(POINTER_BYTES).map(|_| 0),
            Mark::Items => self.word(4)?,
            Mark::Stored if matches!(step, Step::Data(_)) => self.word(8)?,
            Mark::Counted => return Err(Error::Missing),
            Mark::Stored | Mark::Unknown => return Err(Error::Malformed),
        };
        match step {
            Step::Text => return Ok(self.terminated(count as usize)?.as_ptr() as u64),
            Step::Data(length) => {
                self.pending.push(Pending::Count(length, count));
                return self.data(mark, count);
            }
            Step::List(Length::BehindEach { .. }) => {}
            Step::List(length) => self.pending.push(Pending::Count(length, count)),
            Step::Strided { count: field, stride } => {
                self.pending.push(Pending::Count(Length::Of(field), count));
                self.pending.push(Pending::Stride(stride, item.bytes()));
            }
            _ if count != 1 => return Err(Error::Malformed),
            _ => {}
        }
        self.list(item, count as usize)
    }

    fn data(&mut self, mark: Mark, bytes: u64) -> Result<u64, Error> {
        let data = if mark == Mark::Stored {
            let pieces = bytes.div_ceil(PIECE_BYTES as u64) as usize;
            let hashes = self.take(pieces * size_of::<Hash>())?;
            self.stored(bytes, hashes.as_chunks().0)?
        } else {
            Some(self.terminated(bytes as usize)?)
        };
        let Some(data) = data else { return Ok(0) };
        if self.outputs.is_none() {
            self.translator.data(data);
        }
        Ok(data.as_ptr() as u64)
    }

    /// Returns the address of the first link that is kept.
    fn chain(&mut self) -> Result<u64, Error> {
        let mut first = 0;
        let mut last: Option<&mut [u8]> = None;
        for _ in 0..=MOST_LINKS {
            let id = match self.mark()? {
                Mark::Null => return Ok(first),
                // The rest of the chain could not be read, or was too long to keep.
                Mark::NotFollowed => return Err(Error::Missing),
                Mark::Unknown => {
                    self.take(4)?;
                    self.translator.keeps_link(None);
                    continue;
                }
                Mark::Items => {
                    let structure_type = self.input.first_chunk().ok_or(Error::Malformed)?;
                    StructureId::of_type(u32::from_le_bytes(*structure_type)).ok_or(Error::Malformed)?
                }
                Mark::Counted | Mark::Stored => return Err(Error::Malformed),
            };
            let link = self.allocate(id.structure().bytes.into())?;
            self.structure(id, link)?;
            if !self.translator.keeps_link(Some(id)) {
                continue;
            }
            match &mut last {
                Some(last) => put(&mut last[POINTER_BYTES..][..POINTER_BYTES], link.as_ptr() as u64),
                None => first = link.as_ptr() as u64,
            }
            last = Some(link);
        }
        Err(Error::Malformed)
    }
}
