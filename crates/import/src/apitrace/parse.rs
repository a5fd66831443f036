//! Reads the events of a trace's stream, of any version, within a bounded amount of memory.
//!
//! The stream describes itself. The first time that a function, an enum, a bitmask, a structure or a stack frame
//! occurs, its id is followed by its signature, and after that the id stands alone. So the parser must remember
//! which ids it has seen, even of the signatures that it has no use for.
//!
//! Every length and count in a file may be a lie. The parser never allocates by one, and charges what it reads to
//! two budgets: one for each event, and one for all the signatures together. A large blob is not held at all, but
//! streams into the capture.

use super::format::{VERSION, detail, event, tag};
use framelight_wire::attachment::{INLINE_PAYLOAD_BYTES, MAX_STORED_BYTES};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io::{self, BufRead, ErrorKind, Read};
use std::rc::Rc;

/// The budget for the values of one event, apart from its large blobs.
const EVENT_BYTES: u64 = 128 << 20;
/// The budget for all the signatures of a file.
const SIGNATURE_BYTES: u64 = 64 << 20;
const MAX_DEPTH: usize = 64;
const MAX_ARGUMENTS: u64 = 255;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Boolean(bool),
    /// Enums and bitmasks are integers too.
    Integer(i128),
    Single(f32),
    Double(f64),
    Pointer(u64),
    Text(Vec<u8>),
    Blob(Vec<u8>),
    /// This is the attachment that stands for a large blob, which has gone straight into the capture.
    Stored(Vec<u8>),
    Array(Vec<Value>),
    Struct(Rc<[String]>, Vec<Value>),
}

#[derive(Debug)]
pub struct Function {
    pub id: u64,
    pub name: String,
    pub params: Vec<String>,
}

#[derive(Default)]
pub struct Details {
    pub arguments: Vec<Option<Value>>,
    pub result: Option<Value>,
    pub is_fake: bool,
}

impl Details {
    pub fn argument(&self, index: usize) -> Option<&Value> {
        self.arguments.get(index)?.as_ref()
    }

    /// Adds what the call's return gave.
    pub fn complete(&mut self, late: Details) {
        self.arguments.resize(self.arguments.len().max(late.arguments.len()), None);
        for (known, late) in self.arguments.iter_mut().zip(late.arguments) {
            if late.is_some() {
                *known = late;
            }
        }
        self.result = late.result;
        self.is_fake |= late.is_fake;
    }
}

pub enum Event {
    Enter { thread: u64, function: Rc<Function>, details: Details },
    Leave { call: u64, details: Details },
}

/// Takes a blob of any size, and returns its attachment.
pub type Store<'a> = &'a mut dyn FnMut(&mut dyn Read) -> io::Result<Vec<u8>>;

fn damaged<T>(what: impl Into<String>) -> io::Result<T> {
    Err(io::Error::other(what.into()))
}

fn spend(budget: &mut u64, bytes: u64, what: &str) -> io::Result<()> {
    let Some(rest) = budget.checked_sub(bytes) else { return damaged(format!("{what} is impossibly large")) };
    *budget = rest;
    Ok(())
}

pub struct Parser<R> {
    input: R,
    pub version: u64,
    pub properties: Vec<(String, Vec<u8>)>,
    functions: FxHashMap<u64, Rc<Function>>,
    /// Before version 3 an enum's signature is a single value, which its id then stands for.
    enums: FxHashMap<u64, i128>,
    masks: FxHashSet<u64>,
    structs: FxHashMap<u64, Rc<[String]>>,
    frames: FxHashSet<u64>,
    event_budget: u64,
    signature_budget: u64,
}

impl<R: BufRead> Parser<R> {
    /// Stops after the version, if that is too new.
    pub fn new(input: R) -> io::Result<Self> {
        let mut parser = Self {
            input,
            version: 0,
            properties: Vec::new(),
            functions: FxHashMap::default(),
            enums: FxHashMap::default(),
            masks: FxHashSet::default(),
            structs: FxHashMap::default(),
            frames: FxHashSet::default(),
            event_budget: EVENT_BYTES,
            signature_budget: SIGNATURE_BYTES,
        };
        parser.version = parser.number()?;
        if parser.version == VERSION {
            let _semantic_version = parser.number()?;
            parser.read_properties()?;
        }
        Ok(parser)
    }

    /// An empty name ends the list.
    fn read_properties(&mut self) -> io::Result<()> {
        loop {
            let name = self.name()?;
            if name.is_empty() {
                return Ok(());
            }
            let value = self.bytes()?;
            self.properties.push((name, value));
        }
    }

    pub fn property(&self, name: &str) -> Option<String> {
        let (_, value) = self.properties.iter().find(|(known, _)| known == name)?;
        Some(String::from_utf8_lossy(value).into_owned())
    }

    #[inline]
    fn next_byte(&mut self) -> io::Result<Option<u8>> {
        let byte = self.input.fill_buf()?.first().copied();
        if byte.is_some() {
            self.input.consume(1);
        }
        Ok(byte)
    }

    #[inline]
    fn byte(&mut self) -> io::Result<u8> {
        self.next_byte()?.ok_or_else(|| ErrorKind::UnexpectedEof.into())
    }

    /// Reads an unsigned LEB128 number.
    fn number(&mut self) -> io::Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        damaged("a number is too long")
    }

    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.input.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn exactly(&mut self, length: u64) -> io::Result<Vec<u8>> {
        spend(&mut self.event_budget, length, "a call")?;
        let mut bytes = Vec::new();
        self.input.by_ref().take(length).read_to_end(&mut bytes)?;
        if bytes.len() as u64 != length {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(bytes)
    }

    fn bytes(&mut self) -> io::Result<Vec<u8>> {
        let length = self.number()?;
        self.exactly(length)
    }

    /// Reads a string that is part of a signature.
    fn name(&mut self) -> io::Result<String> {
        let length = self.number()?;
        spend(&mut self.signature_budget, length.saturating_add(64), "the table of names")?;
        Ok(String::from_utf8_lossy(&self.exactly(length)?).into_owned())
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> io::Result<T>) -> io::Result<Vec<T>> {
        (0..self.number()?).map(|_| item(self)).collect()
    }

    fn signed(&mut self) -> io::Result<i128> {
        match self.byte()? {
            tag::NEGATIVE => Ok(-i128::from(self.number()?)),
            tag::UNSIGNED => Ok(self.number()?.into()),
            other => damaged(format!("a number has the tag {other}")),
        }
    }

    fn enumerant(&mut self) -> io::Result<i128> {
        let id = self.number()?;
        let is_old = self.version < 3;
        if !self.enums.contains_key(&id) {
            spend(&mut self.signature_budget, 64, "the table of names")?;
            let count = if is_old { 1 } else { self.number()? };
            let mut value = 0;
            for _ in 0..count {
                let _name = self.bytes()?;
                value = self.signed()?;
            }
            self.enums.insert(id, value);
        }
        if is_old { Ok(self.enums[&id]) } else { self.signed() }
    }

    fn mask(&mut self) -> io::Result<u64> {
        let id = self.number()?;
        if self.masks.insert(id) {
            spend(&mut self.signature_budget, 64, "the table of names")?;
            for _ in 0..self.number()? {
                let _name = self.name()?;
                let _bits = self.number()?;
            }
        }
        self.number()
    }

    fn structure(&mut self, depth: usize, store: Store) -> io::Result<Value> {
        let id = self.number()?;
        if !self.structs.contains_key(&id) {
            let _name = self.name()?;
            let members = self.list(Self::name)?;
            self.structs.insert(id, members.into());
        }
        let members = self.structs[&id].clone();
        let values = members.iter().map(|_| self.value(depth + 1, store)).collect::<io::Result<_>>()?;
        Ok(Value::Struct(members, values))
    }

    /// Reads a string of wide characters, and returns it in UTF-8.
    fn wide_text(&mut self) -> io::Result<Vec<u8>> {
        let mut text = String::new();
        for _ in 0..self.number()? {
            spend(&mut self.event_budget, 16, "a call")?;
            text.push(char::from_u32(self.number()? as u32).unwrap_or(char::REPLACEMENT_CHARACTER));
        }
        Ok(text.into())
    }

    /// Only a blob that is a whole argument can be stored apart.
    fn blob(&mut self, depth: usize, store: Store) -> io::Result<Value> {
        let length = self.number()?;
        if length <= INLINE_PAYLOAD_BYTES as u64 || depth > 0 {
            return self.exactly(length).map(Value::Blob);
        }
        if length > MAX_STORED_BYTES {
            return damaged("a blob is impossibly large");
        }
        let mut part = self.input.by_ref().take(length);
        let attachment = store(&mut part)?;
        if part.limit() == 0 { Ok(Value::Stored(attachment)) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }

    fn value(&mut self, depth: usize, store: Store) -> io::Result<Value> {
        spend(&mut self.event_budget, size_of::<Value>() as u64, "a call")?;
        if depth > MAX_DEPTH {
            return damaged(format!("values are nested over {MAX_DEPTH} deep"));
        }
        Ok(match self.byte()? {
            tag::NULL => Value::Null,
            truth @ (tag::FALSE | tag::TRUE) => Value::Boolean(truth == tag::TRUE),
            tag::NEGATIVE => Value::Integer(-i128::from(self.number()?)),
            tag::UNSIGNED => Value::Integer(self.number()?.into()),
            tag::SINGLE => Value::Single(f32::from_le_bytes(self.array()?)),
            tag::DOUBLE => Value::Double(f64::from_le_bytes(self.array()?)),
            tag::TEXT => Value::Text(self.bytes()?),
            tag::BLOB => self.blob(depth, store)?,
            tag::ENUM => Value::Integer(self.enumerant()?),
            tag::MASK => Value::Integer(self.mask()?.into()),
            tag::ARRAY => Value::Array(self.list(|parser| parser.value(depth + 1, store))?),
            tag::STRUCT => self.structure(depth, store)?,
            tag::POINTER => Value::Pointer(self.number()?),
            tag::TWO_FORMS => {
                let _for_people = self.value(depth + 1, store)?;
                self.value(depth + 1, store)?
            }
            tag::WIDE_TEXT => Value::Text(self.wide_text()?),
            other => return damaged(format!("a value has the unknown tag {other}")),
        })
    }

    fn skip_frame(&mut self) -> io::Result<()> {
        let id = self.number()?;
        if self.frames.insert(id) {
            spend(&mut self.signature_budget, 16, "the table of stack frames")?;
            loop {
                match self.byte()? {
                    0 => break,
                    // These are the module, the function and the file.
                    1..=3 => {
                        self.bytes()?;
                    }
                    // These are the line and the offset.
                    4 | 5 => {
                        self.number()?;
                    }
                    other => return damaged(format!("a stack frame has the unknown part {other}")),
                }
            }
        }
        spend(&mut self.event_budget, 16, "a backtrace")
    }

    fn details(&mut self, store: Store) -> io::Result<Details> {
        let mut details = Details::default();
        loop {
            spend(&mut self.event_budget, 16, "a call")?;
            match self.byte()? {
                detail::END => return Ok(details),
                detail::ARGUMENT => {
                    let index = self.number()?.min(MAX_ARGUMENTS) as usize;
                    details.arguments.resize(details.arguments.len().max(index + 1), None);
                    details.arguments[index] = Some(self.value(0, store)?);
                }
                detail::RESULT => details.result = Some(self.value(0, store)?),
                detail::THREAD => {
                    self.number()?;
                }
                detail::BACKTRACE => {
                    self.list(Self::skip_frame)?;
                }
                detail::FLAGS => details.is_fake = self.number()? & detail::IS_FAKE != 0,
                other => return damaged(format!("a call has the unknown part {other}")),
            }
        }
    }

    fn function(&mut self) -> io::Result<Rc<Function>> {
        let id = self.number()?;
        if !self.functions.contains_key(&id) {
            let name = self.name()?;
            let params = self.list(Self::name)?;
            if name.is_empty()
                || !name.bytes().all(|byte| byte.is_ascii_graphic())
                || params.len() as u64 > MAX_ARGUMENTS
            {
                return damaged("a function's signature is garbled");
            }
            self.functions.insert(id, Function { id, name, params }.into());
        }
        Ok(self.functions[&id].clone())
    }

    /// Returns `None` at the end of the stream.
    pub fn event(&mut self, store: Store) -> io::Result<Option<Event>> {
        self.event_budget = EVENT_BYTES;
        match self.next_byte()? {
            None => Ok(None),
            Some(event::ENTER) => {
                let thread = if self.version >= 4 { self.number()? } else { 0 };
                let function = self.function()?;
                Ok(Some(Event::Enter { thread, function, details: self.details(store)? }))
            }
            Some(event::LEAVE) => {
                Ok(Some(Event::Leave { call: self.number()?, details: self.details(store)? }))
            }
            Some(other) => damaged(format!("an event has the unknown kind {other}")),
        }
    }
}
