//! Reads the events of a trace's stream, of any version, within a bounded amount of memory.

use super::{VERSION, detail, event, tag};
use framelight_wire::attachment::{INLINE_PAYLOAD_BYTES, MAX_STORED_BYTES};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io::{self, BufRead, ErrorKind, Read};
use std::rc::Rc;

/// What the values of one event may take, apart from its blobs; and what all signatures may.
const EVENT_BYTES: u64 = 128 << 20;
const SIGNATURE_BYTES: u64 = 64 << 20;
const DEEPEST: usize = 64;
const MOST_ARGUMENTS: u64 = 255;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Boolean(bool),
    /// Enums and masks too.
    Integer(i128),
    Single(f32),
    Double(f64),
    Pointer(u64),
    Text(Vec<u8>),
    Blob(Vec<u8>),
    /// A large blob, which has gone straight into the capture: the attachment that stands for it.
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
    /// An old enum's signature is one value, which a repeated id repeats.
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
        let (properties, functions, enums, masks, structs, frames) = Default::default();
        let (version, event_budget, signature_budget) = (0, EVENT_BYTES, SIGNATURE_BYTES);
        let mut parser = Self {
            input,
            version,
            properties,
            functions,
            enums,
            masks,
            structs,
            frames,
            event_budget,
            signature_budget,
        };
        parser.version = parser.number()?;
        if parser.version == VERSION {
            parser.number()?;
            while let Some(name) = Some(parser.name()?).filter(|name| !name.is_empty()) {
                let value = parser.bytes()?;
                parser.properties.push((name, value));
            }
        }
        Ok(parser)
    }

    #[inline]
    fn next_byte(&mut self) -> io::Result<Option<u8>> {
        let byte = self.input.fill_buf()?.first().copied();
        self.input.consume(byte.map_or(0, |_| 1));
        Ok(byte)
    }

    #[inline]
    fn byte(&mut self) -> io::Result<u8> {
        self.next_byte()?.ok_or_else(|| ErrorKind::UnexpectedEof.into())
    }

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
        self.input.read_exact(&mut bytes).map(|()| bytes)
    }

    fn exactly(&mut self, length: u64) -> io::Result<Vec<u8>> {
        spend(&mut self.event_budget, length, "a call")?;
        let mut bytes = Vec::new();
        match self.input.by_ref().take(length).read_to_end(&mut bytes)? as u64 == length {
            true => Ok(bytes),
            false => Err(ErrorKind::UnexpectedEof.into()),
        }
    }

    fn bytes(&mut self) -> io::Result<Vec<u8>> {
        let length = self.number()?;
        self.exactly(length)
    }

    /// A part of a signature.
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
        let (id, is_old) = (self.number()?, self.version < 3);
        if !self.enums.contains_key(&id) {
            spend(&mut self.signature_budget, 64, "the table of names")?;
            let count = if is_old { 1 } else { self.number()? };
            let value = (0..count).try_fold(0, |_, _| self.bytes().and_then(|_| self.signed()))?;
            self.enums.insert(id, value);
        }
        if is_old { Ok(self.enums[&id]) } else { self.signed() }
    }

    fn blob(&mut self, depth: usize, store: Store) -> io::Result<Value> {
        let length = self.number()?;
        if length <= INLINE_PAYLOAD_BYTES as u64 || depth > 0 {
            return self.exactly(length).map(Value::Blob);
        } else if length > MAX_STORED_BYTES {
            return damaged("a blob is impossibly large");
        }
        let mut part = self.input.by_ref().take(length);
        let attachment = store(&mut part)?;
        if part.limit() == 0 { Ok(Value::Stored(attachment)) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }

    fn value(&mut self, depth: usize, store: Store) -> io::Result<Value> {
        spend(&mut self.event_budget, size_of::<Value>() as u64, "a call")?;
        if depth > DEEPEST {
            return damaged(format!("values are nested over {DEEPEST} deep"));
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
            tag::MASK => {
                let id = self.number()?;
                if self.masks.insert(id) {
                    spend(&mut self.signature_budget, 64, "the table of names")?;
                    self.list(|parser| parser.name().and_then(|_| parser.number()).map(drop))?;
                }
                Value::Integer(self.number()?.into())
            }
            tag::ARRAY => Value::Array(self.list(|parser| parser.value(depth + 1, store))?),
            tag::STRUCT => {
                let id = self.number()?;
                if !self.structs.contains_key(&id) {
                    let members = self.name().and_then(|_| self.list(Self::name))?;
                    self.structs.insert(id, members.into());
                }
                let members = self.structs[&id].clone();
                let values =
                    members.iter().map(|_| self.value(depth + 1, store)).collect::<io::Result<_>>()?;
                Value::Struct(members, values)
            }
            tag::POINTER => Value::Pointer(self.number()?),
            tag::TWO_FORMS => self.value(depth + 1, store).and_then(|_| self.value(depth + 1, store))?,
            tag::WIDE_TEXT => {
                let units = self.list(|parser| {
                    spend(&mut parser.event_budget, 16, "a call").and_then(|()| parser.number())
                })?;
                Value::Text(
                    units
                        .iter()
                        .map(|&unit| char::from_u32(unit as u32).unwrap_or('\u{fffd}'))
                        .collect::<String>()
                        .into(),
                )
            }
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
                    1..=3 => _ = self.bytes()?,
                    4 | 5 => _ = self.number()?,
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
                    let index = self.number()?.min(MOST_ARGUMENTS) as usize;
                    details.arguments.resize(details.arguments.len().max(index + 1), None);
                    details.arguments[index] = Some(self.value(0, store)?);
                }
                detail::RESULT => details.result = Some(self.value(0, store)?),
                detail::THREAD => _ = self.number()?,
                detail::BACKTRACE => _ = self.list(Self::skip_frame)?,
                detail::FLAGS => details.is_fake = self.number()? & detail::IS_FAKE != 0,
                other => return damaged(format!("a call has the unknown part {other}")),
            }
        }
    }

    /// `None` at the end.
    pub fn event(&mut self, store: Store) -> io::Result<Option<Event>> {
        self.event_budget = EVENT_BYTES;
        match self.next_byte()? {
            None => Ok(None),
            Some(event::ENTER) => {
                let (thread, id) = (if self.version >= 4 { self.number()? } else { 0 }, self.number()?);
                if !self.functions.contains_key(&id) {
                    let (name, params) = (self.name()?, self.list(Self::name)?);
                    if name.is_empty()
                        || !name.bytes().all(|byte| byte.is_ascii_graphic())
                        || params.len() as u64 > MOST_ARGUMENTS
                    {
                        return damaged("a function's signature is garbled");
                    }
                    self.functions.insert(id, Function { id, name, params }.into());
                }
                Ok(Some(Event::Enter {
                    thread,
                    function: self.functions[&id].clone(),
                    details: self.details(store)?,
                }))
            }
            Some(event::LEAVE) => {
                Ok(Some(Event::Leave { call: self.number()?, details: self.details(store)? }))
            }
            Some(other) => damaged(format!("an event has the unknown kind {other}")),
        }
    }
}
