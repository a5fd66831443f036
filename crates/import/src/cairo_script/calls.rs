//! Writes what a script does as calls, on objects that have made-up addresses.

use super::state::{State, Surface};
use framelight_api::{Function, Handle, Kind, added};
use framelight_capture::{
    EventKind, Fact, Observation, Recording, Remark, Row, ThreadId, ThreadWriter, Writer,
};
use framelight_vocabulary::ApiVocabulary;
use framelight_wire::attachment::{self, Attachment, INLINE_ARRAY_BYTES};
use std::borrow::Cow;
use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;

const MAX_INLINE_BYTES: usize = 1 << 20;
/// A script has no times. Its calls are spaced by this, only to put them in order.
const SPACING_NS: u64 = 1000;

pub struct Object {
    pub kind: Handle,
    pub address: u64,
    pub state: RefCell<State>,
    /// The object adds its address to this list when the script lets go of it.
    ended: Rc<RefCell<Vec<u64>>>,
}

impl Drop for Object {
    fn drop(&mut self) {
        self.ended.borrow_mut().push(self.address);
    }
}

pub enum Argument<'a> {
    Word(u64),
    Data(Cow<'a, [u8]>),
}

impl Argument<'_> {
    pub const NULL: Self = Self::Word(0);

    pub fn doubles(values: &[f64]) -> Self {
        Self::Data(values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }
}

pub struct Calls<W> {
    writer: Writer<W>,
    thread: ThreadWriter,
    objects: u64,
    /// The latest call's inputs. The buffer is kept to save allocations.
    inputs: Vec<u8>,
    ended: Rc<RefCell<Vec<u64>>>,
}

impl<W: Write> Calls<W> {
    pub fn new(out: W) -> io::Result<Self> {
        let mut writer = Writer::new(out, Box::<ApiVocabulary>::default())?;
        writer.fact(Fact::Recording(Recording {
            writer: env!("CARGO_PKG_VERSION").into(),
            replayable: true,
            untimed: true,
            ..Recording::default()
        }));
        Ok(Self {
            writer,
            thread: ThreadWriter::new(ThreadId { pid: 1, tid: 1 }),
            objects: 0,
            inputs: Vec::new(),
            ended: Rc::default(),
        })
    }

    pub fn object(&mut self, kind: Handle) -> Rc<Object> {
        self.objects += 1;
        Rc::new(Object { kind, address: self.objects, state: RefCell::default(), ended: self.ended.clone() })
    }

    fn encode(&mut self, function: &Function, arguments: &[Argument]) {
        self.inputs.clear();
        for (param, argument) in function.params.iter().zip(arguments) {
            // Data has no address, and 1 keeps its pointer from being null.
            let word = if let Argument::Word(word) = *argument { word } else { 1 };
            let width = if let Kind::Value(value) = param.kind { value.scalar.bytes() } else { 8 };
            self.inputs.extend_from_slice(&word.to_le_bytes()[..width]);
        }
        for (param, argument) in function.params.iter().zip(arguments) {
            match (param.kind, argument) {
                (Kind::Value(_), _) => {}
                (Kind::Payload(_), Argument::Data(data)) if data.len() > INLINE_ARRAY_BYTES => {
                    self.inputs.extend(self.writer.store(&data[..]).unwrap_or_default())
                }
                (_, Argument::Data(data)) => {
                    let kept = &data[..data.len().min(MAX_INLINE_BYTES)];
                    self.inputs.extend(Attachment::header(data.len() as u64, kept.len() as u32));
                    self.inputs.extend_from_slice(kept);
                }
                _ => self.inputs.extend(attachment::UNKNOWN),
            }
        }
    }

    /// Writes a call that the program did not make.
    pub fn add(&mut self, number: usize, arguments: &[Argument]) {
        if let Some((id, function)) =
            self.writer.function(number as u16).zip(framelight_api::function(number))
        {
            self.encode(function, arguments);
            self.writer.add_call(&mut self.thread, id, &self.inputs);
        }
    }

    /// Writes a call of the program's, and returns the object that the function gives.
    pub fn call(&mut self, number: usize, arguments: &[Argument]) -> Option<Rc<Object>> {
        let (id, function) = self.writer.function(number as u16).zip(framelight_api::function(number))?;
        self.encode(function, arguments);
        let result = function.result.and_then(Kind::handle).map(|kind| self.object(kind));
        let address = result.as_ref().map(|result| result.address.to_le_bytes());
        let row = Row { inputs: &self.inputs, outputs: address.as_slice().as_flattened() };
        let start_ns = self.writer.calls() * SPACING_NS;
        self.writer.call(&mut self.thread, id, start_ns, start_ns + SPACING_NS / 2, row);
        result
    }

    pub fn call_named(&mut self, name: &str, arguments: &[Argument]) -> Option<Rc<Object>> {
        self.call(framelight_api::find(name.as_bytes())?, arguments)
    }

    /// The last call made a context for the surface at this address.
    pub fn note_target(&mut self, address: u64, surface: &Surface) {
        let [width, height] = surface.size;
        let target = Observation::Target { surface: address, backend: surface.backend, width, height };
        let remark = Remark::new(target, String::new());
        self.writer.event(&mut self.thread, EventKind::Remark(remark.into()));
    }

    /// Has every command warn that the capture lacks something.
    pub fn note_missing(&mut self, message: String) {
        self.writer.fact(Fact::Missing { message });
    }

    /// Writes the end of each object that the script has let go of.
    pub fn end_dropped_objects(&mut self) {
        if self.ended.borrow().is_empty() {
            return;
        }
        for address in self.ended.take() {
            self.add(added::CAIRO_END, &[Argument::Word(address)]);
        }
    }

    pub fn finish(mut self, failure: Option<String>) -> io::Result<()> {
        match failure {
            Some(problem) if self.writer.calls() == 0 => {
                return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
            }
            Some(problem) => self.note_missing(format!("the rest is missing, from {problem}")),
            None => {}
        }
        self.writer.finish().map(drop)
    }
}
