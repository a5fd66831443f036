//! Turns a trace into a capture with the same call numbers.

use super::configs::Configs;
use super::parse::{Details, Event, Function, Parser, Value};
use super::rows::{Shape, put_attachment, put_scalar};
use super::{VERSION, container};
use framelight_api::{Hook, added};
use framelight_capture::{
    ApiName, EventKind, Fact, Form, FunctionId, OpenCall, Param, Process, Recording, Row, Signature,
    ThreadId, ThreadWriter, Vocabulary, Writer,
};
use framelight_vocabulary::ApiVocabulary;
use rustc_hash::FxHashMap;
use std::io::{self, BufRead, ErrorKind, Write};
use std::rc::Rc;

/// A trace names no process.
const PID: u32 = 1;
/// It has no times either. Its calls are spaced by this, only to put them in order.
const SPACING_NS: u64 = 1000;
const MOST_THREADS: usize = 16_384;

/// Whether the file begins as a trace does. One of a later version counts, so that it can be named.
pub fn is_trace(start: &[u8]) -> bool {
    let has_magic =
        start.starts_with(b"at") && start.get(2..6).is_some_and(|length| length[3] == 0 && length[2] < 0x20);
    let begins_well = |mut parser: Parser<_>| {
        // A long first call may be cut off by the end of `start`.
        let first = parser.event(&mut |_| Ok(Vec::new()));
        parser.version <= VERSION
            && (matches!(first, Ok(Some(Event::Enter { .. }))) || !parser.properties.is_empty())
    };
    has_magic || container::open(start).and_then(Parser::new).is_ok_and(begins_well)
}

/// A function, whether its call is fake, and what stands in for each parameter and for the result
/// where the API's table has nothing that fits.
type Variant = (u64, bool, Vec<Option<Shape>>);

struct Known {
    id: FunctionId,
    signature: Signature,
    /// The parameter that is its surface, or none, if it ends a frame.
    presents: Option<Option<u8>>,
}

struct Entered {
    thread: u64,
    function: Rc<Function>,
    details: Details,
}

struct Importer<W> {
    writer: Writer<W>,
    vocabulary: ApiVocabulary,
    standard: FxHashMap<u64, Rc<Option<Signature>>>,
    variants: FxHashMap<Variant, Rc<Known>>,
    threads: FxHashMap<u64, ThreadWriter>,
    /// The latest call, held back in the hope that it returns before another begins.
    latest: Option<Entered>,
    /// By number.
    open: FxHashMap<u64, (u64, Rc<Known>, OpenCall)>,
    configs: Configs,
    /// Those of the open calls that are the window system's, by number.
    open_window_calls: FxHashMap<u64, Entered>,
}

fn outputs(signature: &Signature, details: &Details, writer: &mut Writer<impl Write>) -> Vec<u8> {
    let mut out = Vec::new();
    if let Some(result) = &signature.result {
        put_scalar(&mut out, result, details.result.as_ref());
        put_attachment(&mut out, result, details.result.as_ref(), writer);
    }
    for (place, param) in signature.params.iter().enumerate().filter(|(_, param)| param.output) {
        put_attachment(&mut out, param, details.argument(place), writer);
    }
    out
}

impl Details {
    pub(super) fn argument(&self, place: usize) -> Option<&Value> {
        self.arguments.get(place)?.as_ref()
    }

    /// Adds what the call's return gave.
    fn complete(&mut self, late: Details) {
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

impl<W: Write> Importer<W> {
    fn known(&mut self, Entered { function, details, .. }: &Entered) -> io::Result<Rc<Known>> {
        let number = || framelight_api::number_of(&function.name);
        let standard = self.standard.entry(function.id).or_insert_with(|| {
            let signature = number().and_then(|number| self.vocabulary.signature(number as u16));
            signature.filter(|signature| signature.params.len() == function.params.len()).into()
        });
        let standard = (**standard).as_ref();
        let shape = |param: Option<&Param>, value: Option<&Value>| match (param, value) {
            (Some(param), Some(value)) => (!value.fits(param.form)).then(|| value.shape()),
            (None, value) => value.map(Value::shape),
            (Some(_), None) => None,
        };
        let params = (0..function.params.len())
            .map(|place| shape(standard.map(|known| &known.params[place]), details.argument(place)));
        let mut shapes: Vec<_> = params
            .chain([shape(standard.and_then(|known| known.result.as_ref()), details.result.as_ref())])
            .collect();
        if shapes.iter().all(Option::is_none) {
            shapes = Vec::new();
        }
        let variant = (function.id, details.is_fake, shapes);
        if let Some(known) = self.variants.get(&variant) {
            return Ok(known.clone());
        }

        let unknown = || {
            let params = function
                .params
                .iter()
                .map(|name| Param::plain(name, framelight_capture::Scalar::U8, Form::Text));
            Signature {
                name: function.name.clone(),
                api: ApiName::Other("other".into()),
                params: params.collect(),
                result: None,
            }
        };
        let mut signature = standard.cloned().unwrap_or_else(unknown);
        for (param, shape) in signature.params.iter_mut().zip(&variant.2) {
            shape.inspect(|shape| *param = shape.param(&param.name));
        }
        signature.result =
            variant.2.last().copied().flatten().map(|shape| shape.param("result")).or(signature.result);
        if details.is_fake {
            signature.api = ApiName::Added;
        }
        let hook = standard.and(number()).and_then(framelight_api::function).map(|function| function.hook);
        let presents = match hook {
            Some(Hook::Present { surface }) => Some(surface),
            None if framelight_api::by_name::ends_frame(&function.name) => Some(None),
            _ => None,
        };
        let id = self
            .writer
            .declare(signature.clone())
            .ok_or_else(|| io::Error::other("it has too many functions"))?;
        Ok(self.variants.entry(variant).or_insert(Known { id, signature, presents }.into()).clone())
    }

    fn write(&mut self, call: Entered, has_returned: bool) -> io::Result<()> {
        let (known, details, number) = (self.known(&call)?, &call.details, self.writer.calls());
        let (signature, time_ns, mut inputs) = (&known.signature, number * SPACING_NS, Vec::new());
        signature
            .params
            .iter()
            .enumerate()
            .for_each(|(place, param)| put_scalar(&mut inputs, param, details.argument(place)));
        for (place, param) in signature.params.iter().enumerate().filter(|(_, param)| !param.output) {
            put_attachment(&mut inputs, param, details.argument(place), &mut self.writer);
        }
        if self.threads.len().max(self.open.len()) > MOST_THREADS {
            return Err(io::Error::other(format!(
                "it has over {MOST_THREADS} threads, or calls that have not returned"
            )));
        }
        let id = ThreadId { pid: PID, tid: (call.thread as u32).wrapping_add(1) };
        let thread = self.threads.entry(call.thread).or_insert_with(|| ThreadWriter::new(id));
        let outputs = has_returned.then(|| outputs(signature, details, &mut self.writer));
        let surface =
            |place: u8| Row { inputs: &inputs, outputs: &[] }.scalar(signature, place.into())?.whole();
        let boundary =
            known.presents.map(|place| EventKind::Present { surface: place.and_then(surface).unwrap_or(0) });
        match (outputs, boundary) {
            (Some(outputs), None) => self.writer.call(
                thread,
                known.id,
                time_ns,
                time_ns,
                Row { inputs: &inputs, outputs: &outputs },
            ),
            (outputs, boundary) => {
                let open = self.writer.open(thread, known.id, time_ns, &inputs, boundary);
                match outputs {
                    Some(outputs) => self.writer.close(thread, open, Some((time_ns, &outputs))),
                    None => _ = self.open.insert(number, (call.thread, known.clone(), open)),
                }
            }
        }
        if matches!(signature.api, ApiName::Glx | ApiName::Egl) {
            if has_returned {
                self.follow_configs(&call);
            } else {
                self.open_window_calls.insert(number, call);
            }
        }
        Ok(())
    }

    /// After a call that binds surfaces, adds their formats. Their sizes are unknown, and given as 0.
    fn follow_configs(&mut self, call: &Entered) {
        for (surface, format) in self.configs.follow(&call.function.name, &call.details) {
            let words = [surface, 0, 0].into_iter().chain(format.map(u64::from));
            let inputs: Vec<_> = words.flat_map(u64::to_le_bytes).collect();
            if let Some(id) = self.writer.function(added::SURFACE as u16)
                && let Some(thread) = self.threads.get_mut(&call.thread)
            {
                self.writer.add_call(thread, id, &inputs);
            }
        }
    }

    fn close(&mut self, number: u64, details: Option<&Details>) -> Option<()> {
        let (thread, known, open) = self.open.remove(&number)?;
        let outputs = details.map(|details| outputs(&known.signature, details, &mut self.writer));
        self.writer.close(
            self.threads.get_mut(&thread)?,
            open,
            outputs.as_deref().map(|outputs| (number * SPACING_NS, outputs)),
        );
        Some(())
    }

    fn read(&mut self, parser: &mut Parser<impl BufRead>) -> io::Result<()> {
        while let Some(event) = parser.event(&mut |blob| self.writer.store(blob))? {
            match event {
                Event::Enter { thread, function, details } => self
                    .latest
                    .replace(Entered { thread, function, details })
                    .map_or(Ok(()), |earlier| self.write(earlier, false))?,
                Event::Leave { call, details } => {
                    match self.latest.take_if(|_| call == self.writer.calls()) {
                        Some(mut latest) => {
                            latest.details.complete(details);
                            self.write(latest, true)?;
                        }
                        None => {
                            self.close(call, Some(&details))
                                .ok_or_else(|| io::Error::other("a call returns that never began"))?;
                            if let Some(mut entered) = self.open_window_calls.remove(&call) {
                                entered.details.complete(details);
                                self.follow_configs(&entered);
                            }
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

/// An error of the kind `InvalidData` is about the trace, and any other about the output.
pub fn import(input: impl BufRead, out: impl Write) -> io::Result<()> {
    let refuse = |reason: String| io::Error::new(ErrorKind::InvalidData, reason);
    let mut parser = container::open(input).and_then(Parser::new).map_err(|cause| {
        refuse(format!("this apitrace file is damaged from its start ({cause}); trace the program again"))
    })?;
    if parser.version > VERSION {
        return Err(refuse(format!(
            "apitrace's format {} is newer than this build reads (up to {VERSION}); upgrade framelight",
            parser.version
        )));
    }
    let (standard, variants, threads, open) = Default::default();
    let vocabulary = ApiVocabulary::default();
    let writer = Writer::new(out, Box::new(vocabulary.clone()))?;
    let mut importer = Importer {
        writer,
        vocabulary,
        standard,
        variants,
        threads,
        latest: None,
        open,
        configs: Configs::default(),
        open_window_calls: FxHashMap::default(),
    };
    let property = |name| {
        parser
            .properties
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, value)| String::from_utf8_lossy(value).into_owned())
    };
    let command: Vec<_> = property("process.name").into_iter().collect();
    let recording =
        Recording { command: command.clone(), replayable: true, untimed: true, ..Recording::default() };
    importer.writer.fact(Fact::Recording(recording));
    importer.writer.fact(Fact::Process(Process { pid: PID, command }));

    let read = importer.read(&mut parser);
    let outcome = importer.latest.take().map_or(Ok(()), |last| importer.write(last, false));
    importer
        .open
        .keys()
        .copied()
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|number| _ = importer.close(number, None));
    if let Err(cause) = read.and(outcome) {
        let harm = if cause.kind() == ErrorKind::UnexpectedEof {
            "cut short".into()
        } else {
            format!("damaged ({cause})")
        };
        let message =
            format!("the trace is {harm}: any calls from {} on are missing", importer.writer.calls());
        importer.writer.fact(Fact::Missing { message });
    }
    importer.writer.finish().map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use framelight_capture::Capture;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn imported(stream: &[u8]) -> io::Result<Capture> {
        let block = snap::raw::Encoder::new().compress_vec(stream)?;
        let packed = [container::SNAPPY, &(block.len() as u32).to_le_bytes(), &block].concat();
        let file = tempfile::NamedTempFile::new()?;
        import(&packed[..], file.as_file())?;
        Ok(Capture::open(file.path()).unwrap())
    }

    /// `glEnable(GL_BLEND)` twice, as a stream of this version spells it.
    fn two_calls(version: u8) -> Vec<u8> {
        let header: &[u8] = if version == 6 { b"\x06\x06\x00" } else { &[version] };
        let thread: &[u8] = if version >= 4 { b"\x00" } else { b"" };
        let (first, again): (&[u8], &[u8]) = match version {
            0..3 => (b"\x09\x00\x08GL_BLEND\x04\xe2\x17", b"\x09\x00"),
            _ => (b"\x09\x00\x01\x08GL_BLEND\x04\xe2\x17\x04\xe2\x17", b"\x09\x00\x04\xe2\x17"),
        };
        let one =
            [b"\x00", thread, b"\x00\x08glEnable\x01\x03cap\x01\x00", first, b"\x00\x01\x00\x00"].concat();
        [header, &one, b"\x00", thread, b"\x00\x01\x00", again, b"\x00\x01\x01\x00"].concat()
    }

    #[test]
    fn every_version_gives_the_same_calls() {
        for version in 0..=6 {
            let capture = imported(&two_calls(version)).unwrap();
            let block = capture.block(0).unwrap();
            let caps: Vec<_> = block
                .calls(capture.names())
                .map(|call| call.arguments().next().unwrap().number.whole())
                .collect();
            assert_eq!((caps, capture.damage()), (vec![Some(0xbe2); 2], vec![]), "version {version}");
        }
        assert!(imported(&[7]).is_err_and(|error| error.to_string().contains("format 7 is newer")));
    }

    #[test]
    fn a_length_that_lies_is_damage_and_takes_no_memory() {
        for value in
            [&b"\x07\xff\xff\xff\xff\xff\x7f"[..], b"\x08\xff\xff\xff\xff\x07", &b"\x0b\x01".repeat(100)]
        {
            let capture = imported(&[&two_calls(5)[..], b"\x00\x00\x00\x01\x00", value].concat()).unwrap();
            assert!(
                capture.damage()[0].ends_with("any calls from 2 on are missing"),
                "{:?}",
                capture.damage()
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 200, ..Default::default() })]

        #[test]
        fn whatever_follows_them_the_first_calls_are_kept(version in 0..=6u8, tail in prop::collection::vec(0..17u8, 0..60)) {
            let capture = imported(&[two_calls(version), tail].concat()).unwrap();
            let calls: usize = capture.blocks().map(|block| block.calls(capture.names()).count()).sum();
            prop_assert!(calls >= 2 && capture.blocks().count() == capture.summaries().len());
        }
    }
}
