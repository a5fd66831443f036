//! A call in progress, with its arguments as the function table describes them.

use super::memory::{Memory, Span};
use framelight_api::{Function, Kind, Size};

/// A string with no NUL this far in is taken for a bad pointer.
const LONGEST_STRING: usize = 256 << 20;

#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The function's place in the table, which is also the tag of its record.
    pub number: usize,
    pub function: &'static Function,
    /// One for each parameter. Signed integers are extended.
    pub words: &'a [u64],
    /// For reading what the arguments point to.
    pub memory: Memory,
}

impl<'a> Call<'a> {
    /// # Safety
    /// The program is making this call of that function, and the result is dropped before it returns.
    #[inline(always)]
    pub unsafe fn of_program(number: usize, words: &'a [u64]) -> Self {
        // SAFETY: the caller's promise.
        let memory = unsafe { Memory::cached() };
        Self { number, function: &framelight_api::FUNCTIONS[number], words, memory }
    }

    #[inline]
    pub fn word(&self, position: u8) -> u64 {
        self.words[usize::from(position)]
    }

    /// The argument of the parameter with this name, if there is one.
    pub fn get(self, name: &str) -> Option<u64> {
        Some(self.words[self.function.position(name)?])
    }

    /// `None` if it is negative.
    #[inline]
    pub fn size(&self, position: u8) -> Option<u64> {
        u64::try_from(self.word(position) as i64).ok()
    }

    /// An enum or an object's name.
    #[inline]
    pub fn token(&self, position: u8) -> u32 {
        self.word(position) as u32
    }

    /// The 32-bit names in an array, as far as it can be read. A negative count is none.
    pub fn names(self, count: u64, address: u64) -> impl Iterator<Item = u32> {
        let count = (count as i32).max(0) as usize;
        (0..count).map_while(move |index| self.memory.element(address, index, 4).map(|name| name as u32))
    }

    /// The first parameter that gives the driver bulk data, and its address.
    pub fn payload(self) -> Option<(Size, u64)> {
        self.function.params.iter().zip(self.words).find_map(|(param, &word)| match param.kind {
            Kind::Payload(size) => Some((size, word)),
            _ => None,
        })
    }

    /// The text at `address`, for a parameter or a result that is one string.
    pub fn text(self, kind: Kind, address: u64) -> Option<Span<'static>> {
        let length = match kind {
            Kind::Text { length: None } => -1,
            Kind::Marker { length } if self.word(length) == 0 => -1,
            Kind::Text { length: Some(length) } | Kind::Marker { length } => self.word(length) as i64,
            _ => return None,
        };
        text(self.memory, address, length)
    }
}

/// All of a text of `length` bytes or, if that is negative, up to its NUL.
pub fn text(memory: Memory, address: u64, length: i64) -> Option<Span<'static>> {
    match usize::try_from(length) {
        Ok(length) if length > LONGEST_STRING || address == 0 => None,
        Ok(length) => Some(memory.readable_part(address, length)).filter(|text| text.len() == length),
        Err(_) => memory.string(address, LONGEST_STRING).filter(|text| text.len() < LONGEST_STRING),
    }
}
