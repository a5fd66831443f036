//! The events and values of a trace, as bytes. A function or an enum is described at its first use.

use framelight_capture::{Meaning, Names, Number, Value};
use framelight_import::apitrace::{detail, event, tag};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Stream {
    pub bytes: Vec<u8>,
    functions: FxHashMap<String, u64>,
    enums: FxHashMap<(String, u64), u64>,
    calls: u64,
}

impl Stream {
    pub fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }

    pub fn tagged(&mut self, tag: u8, number: u64) {
        self.bytes.push(tag);
        self.number(number);
    }

    pub fn sized(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.bytes.extend_from_slice(bytes);
    }

    pub fn data(&mut self, tag: u8, bytes: &[u8]) {
        self.bytes.push(tag);
        self.sized(bytes);
    }

    pub fn pointer(&mut self, address: u64) {
        if address == 0 { self.bytes.push(tag::NULL) } else { self.tagged(tag::POINTER, address) }
    }

    pub fn plain(&mut self, number: Number) {
        match number {
            Number::Signed(value @ ..0) => self.tagged(tag::NEGATIVE, value.unsigned_abs()),
            Number::Single(value) => self.bytes.extend([tag::SINGLE].into_iter().chain(value.to_le_bytes())),
            Number::Double(value) => self.bytes.extend([tag::DOUBLE].into_iter().chain(value.to_le_bytes())),
            whole => self.tagged(tag::UNSIGNED, whole.word()),
        }
    }

    /// Each name is an enum of its own, with that one value.
    pub fn scalar(&mut self, names: &Names, value: &Value, number: Number, index: usize) {
        let is_integer = matches!(number, Number::Signed(_) | Number::Unsigned(_));
        match (&value.param.meaning, names.name_of(value, number, index).filter(|_| is_integer)) {
            (Meaning::Address | Meaning::Handle(_), _) => return self.pointer(number.word()),
            (Meaning::Boolean, _) if number.word() <= 1 => {
                return self.bytes.push(tag::FALSE + number.word() as u8);
            }
            (_, Some(name)) => {
                let next = self.enums.len() as u64;
                let id = *self.enums.entry((name.into(), number.word())).or_insert(next);
                self.tagged(tag::ENUM, id);
                if id == next {
                    self.number(1);
                    self.sized(name.as_bytes());
                    self.plain(number);
                }
            }
            _ => {}
        }
        self.plain(number);
    }

    pub fn enter<'a>(
        &mut self,
        thread: u64,
        name: &str,
        params: impl ExactSizeIterator<Item = &'a str>,
        is_fake: bool,
    ) {
        self.tagged(event::ENTER, thread);
        match self.functions.get(name) {
            Some(&id) => self.number(id),
            None => {
                let id = self.functions.len() as u64;
                self.functions.insert(name.into(), id);
                self.number(id);
                self.sized(name.as_bytes());
                self.number(params.len() as u64);
                for param in params {
                    self.sized(param.as_bytes());
                }
            }
        }
        if is_fake {
            self.tagged(detail::FLAGS, detail::IS_FAKE);
        }
        self.calls += 1;
    }

    /// Ends the entry, and begins the return.
    pub fn leave(&mut self) {
        self.bytes.push(detail::END);
        self.tagged(event::LEAVE, self.calls - 1);
    }

    /// A fake call, whose arguments are numbers and perhaps a last text.
    pub fn fake(
        &mut self,
        thread: u64,
        name: &str,
        numbers: &[(&str, u64)],
        text: Option<&[u8]>,
        result: Option<u64>,
    ) {
        let params: Vec<_> = numbers.iter().map(|&(name, _)| name).chain(text.map(|_| "name")).collect();
        self.enter(thread, name, params.into_iter(), true);
        for (place, &(_, number)) in (0..).zip(numbers) {
            self.tagged(detail::ARGUMENT, place);
            self.plain(Number::Signed(number as i64));
        }
        if let Some(text) = text {
            self.tagged(detail::ARGUMENT, numbers.len() as u64);
            self.data(tag::TEXT, text);
        }
        self.leave();
        if let Some(address) = result {
            self.bytes.push(detail::RESULT);
            self.pointer(address);
        }
        self.bytes.push(detail::END);
    }
}
