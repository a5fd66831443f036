//! Writes what a script does as calls, on objects that have made-up addresses.

use crate::vocabulary::ApiVocabulary;
use framelight_api::{Function, Handle, Kind, added};
use framelight_capture::{EventKind, Fact, Recording, Remark, Row, ThreadId, ThreadWriter, Topic, Writer};
use framelight_wire::attachment::{self, Attachment, INLINE_ARRAY_BYTES};
use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::rc::Rc;

pub struct Object {
    pub kind: Handle,
    pub address: u64,
    /// Of a surface: its back end, its width and its height.
    pub shape: Cell<[u32; 3]>,
    ended: Rc<RefCell<Vec<u64>>>,
}

impl Drop for Object {
    fn drop(&mut self) {
        self.ended.borrow_mut().push(self.address);
    }
}

pub enum Argument<'a> {
    Word(u64),
    Data(&'a [u8]),
}

pub struct Calls<W> {
    writer: Writer<W>,
    thread: ThreadWriter,
    objects: u64,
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
            ended: Rc::default(),
        })
    }

    pub fn object(&mut self, kind: Handle) -> Rc<Object> {
        self.objects += 1;
        Rc::new(Object { kind, address: self.objects, shape: Cell::default(), ended: self.ended.clone() })
    }

    fn inputs(&mut self, function: &Function, arguments: &[Argument]) -> Vec<u8> {
        let (mut scalars, mut attachments) = (Vec::new(), Vec::new());
        for (param, argument) in function.params.iter().zip(arguments) {
            let word = if let Argument::Word(word) = *argument { word } else { 1 };
            scalars.extend(
                &word.to_le_bytes()
                    [..if let Kind::Value(value) = param.kind { value.scalar.bytes() } else { 8 }],
            );
            match (param.kind, argument) {
                (Kind::Value(_), _) => {}
                (Kind::Payload(_), Argument::Data(data)) if data.len() > INLINE_ARRAY_BYTES => {
                    attachments.extend(self.writer.store(*data).unwrap_or_default())
                }
                (_, Argument::Data(data)) => {
                    let kept = &data[..data.len().min(1 << 20)];
                    attachments.extend(
                        [&Attachment::header(data.len() as u64, kept.len() as u32)[..], kept].concat(),
                    );
                }
                _ => attachments.extend(attachment::UNKNOWN),
            }
        }
        [scalars, attachments].concat()
    }

    /// Writes a call that the program did not make.
    pub fn add(&mut self, number: usize, arguments: &[Argument]) {
        if let Some((id, function)) =
            self.writer.function(number as u16).zip(framelight_api::function(number))
        {
            let inputs = self.inputs(function, arguments);
            self.writer.add_call(&mut self.thread, id, &inputs);
        }
    }

    /// Returns the object that it gives.
    pub fn call(&mut self, number: usize, arguments: &[Argument]) -> Option<Rc<Object>> {
        let (id, function) = self.writer.function(number as u16).zip(framelight_api::function(number))?;
        let (inputs, result) = (
            self.inputs(function, arguments),
            function.result.and_then(Kind::handle).map(|kind| self.object(kind)),
        );
        let (outputs, now) = (
            result.iter().flat_map(|result| result.address.to_le_bytes()).collect::<Vec<_>>(),
            self.writer.calls() * 1000,
        );
        self.writer.call(&mut self.thread, id, now, now + 500, Row { inputs: &inputs, outputs: &outputs });
        result
    }

    pub fn call_named(&mut self, name: &str, arguments: &[Argument]) -> Option<Rc<Object>> {
        self.call(framelight_api::find(name.as_bytes())?, arguments)
    }

    /// The last call made a context for this surface.
    pub fn note_target(&mut self, surface: &Object) {
        let [backend, width, height] = surface.shape.get().map(u64::from);
        let remark = Remark {
            topic: Topic::Target,
            numbers: [surface.address, backend, width << 32 | height],
            text: String::new(),
        };
        self.writer.event(&mut self.thread, EventKind::Remark(remark.into()));
    }

    /// Tells of the objects that the script has let go of.
    pub fn sweep(&mut self) {
        self.ended
            .take()
            .into_iter()
            .for_each(|address| self.add(added::CAIRO_END, &[Argument::Word(address)]));
    }

    pub fn finish(mut self, failure: Option<String>) -> io::Result<()> {
        match failure {
            Some(problem) if self.writer.calls() == 0 => {
                return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
            }
            Some(problem) => {
                self.writer.fact(Fact::Missing { message: format!("the rest is missing, from {problem}") })
            }
            None => {}
        }
        self.writer.finish().map(drop)
    }
}
