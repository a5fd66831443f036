//! Turns a trace into a capture with the same call numbers.
//!
//! A trace has one event for a call's entry and one for its return, and other threads' calls may come between
//! them. A call is written most compactly when it is written whole, so the latest entry is held back. If the next
//! event is its return, as it nearly always is, the call is written whole. Otherwise it is written as an open
//! call, and closed when its return comes.

use super::configs::Configs;
use super::container;
use super::format::VERSION;
use super::parse::{Details, Event, Function, Parser};
use super::rows::{put_attachment, put_scalar};
use super::signatures::{Declared, FrameEnd, Signatures};
use framelight_api::added;
use framelight_capture::{
    ApiName, EventKind, Fact, OpenCall, Process, Recording, Row, Signature, ThreadId, ThreadWriter, Writer,
};
use framelight_vocabulary::ApiVocabulary;
use rustc_hash::FxHashMap;
use std::io::{self, BufRead, ErrorKind, Write};
use std::rc::Rc;

/// A trace names no process.
const PID: u32 = 1;
/// A trace has no times either. Its calls are spaced by this, only to put them in order.
const SPACING_NS: u64 = 1000;
const MAX_THREADS: usize = 16_384;

/// Whether the file begins as a trace does. One of a later version counts, so that it can be named.
pub fn is_trace(start: &[u8]) -> bool {
    // Snappy's magic is only two letters, so the length of the first block must be plausible too.
    if matches!(start, [b'a', b't', _, _, ..0x20, 0, ..]) {
        return true;
    }
    let Ok(mut parser) = container::open(start).and_then(Parser::new) else { return false };
    // A long first call may be cut off by the end of `start`.
    let begins_with_call = matches!(parser.event(&mut |_| Ok(Vec::new())), Ok(Some(Event::Enter { .. })));
    parser.version <= VERSION && (begins_with_call || !parser.properties.is_empty())
}

struct Call {
    thread: u64,
    function: Rc<Function>,
    details: Details,
}

/// A call whose entry has been written, and whose return has not come.
struct Unreturned {
    thread: u64,
    declared: Rc<Declared>,
    open: OpenCall,
}

struct Importer<W> {
    writer: Writer<W>,
    signatures: Signatures,
    threads: FxHashMap<u64, ThreadWriter>,
    /// The latest call, which is held back in the hope that it returns before another begins.
    latest: Option<Call>,
    /// The key is the call's number.
    unreturned: FxHashMap<u64, Unreturned>,
    /// The unreturned calls of GLX and EGL are also kept whole, since `configs` needs their arguments.
    unreturned_window_calls: FxHashMap<u64, Call>,
    configs: Configs,
}

fn encode_inputs(signature: &Signature, details: &Details, writer: &mut Writer<impl Write>) -> Vec<u8> {
    let mut out = Vec::new();
    for (index, param) in signature.params.iter().enumerate() {
        put_scalar(&mut out, param, details.argument(index));
    }
    for (index, param) in signature.params.iter().enumerate().filter(|(_, param)| !param.output) {
        put_attachment(&mut out, param, details.argument(index), writer);
    }
    out
}

fn encode_outputs(signature: &Signature, details: &Details, writer: &mut Writer<impl Write>) -> Vec<u8> {
    let mut out = Vec::new();
    if let Some(result) = &signature.result {
        put_scalar(&mut out, result, details.result.as_ref());
        put_attachment(&mut out, result, details.result.as_ref(), writer);
    }
    for (index, param) in signature.params.iter().enumerate().filter(|(_, param)| param.output) {
        put_attachment(&mut out, param, details.argument(index), writer);
    }
    out
}

fn present_event(frame_end: FrameEnd, signature: &Signature, inputs: &[u8]) -> EventKind {
    let row = Row { inputs, outputs: &[] };
    let surface = frame_end.surface_param.and_then(|index| row.scalar(signature, index.into())?.whole());
    EventKind::Present { surface: surface.unwrap_or(0) }
}

impl<W: Write> Importer<W> {
    fn new(out: W) -> io::Result<Self> {
        let vocabulary = ApiVocabulary::default();
        Ok(Self {
            writer: Writer::new(out, Box::new(vocabulary.clone()))?,
            signatures: Signatures::new(vocabulary),
            threads: FxHashMap::default(),
            latest: None,
            unreturned: FxHashMap::default(),
            unreturned_window_calls: FxHashMap::default(),
            configs: Configs::default(),
        })
    }

    fn read(&mut self, parser: &mut Parser<impl BufRead>) -> io::Result<()> {
        while let Some(event) = parser.event(&mut |blob| self.writer.store(blob))? {
            match event {
                Event::Enter { thread, function, details } => {
                    if let Some(earlier) = self.latest.replace(Call { thread, function, details }) {
                        self.write(earlier, false)?;
                    }
                }
                Event::Leave { call, details } => self.leave(call, details)?,
            }
        }
        Ok(())
    }

    fn leave(&mut self, number: u64, details: Details) -> io::Result<()> {
        // The call that is held back has the next number.
        if number == self.writer.calls()
            && let Some(mut latest) = self.latest.take()
        {
            latest.details.complete(details);
            return self.write(latest, true);
        }
        self.close(number, Some(&details))
            .ok_or_else(|| io::Error::other("a call returns that never began"))?;
        if let Some(mut call) = self.unreturned_window_calls.remove(&number) {
            call.details.complete(details);
            self.follow_configs(&call);
        }
        Ok(())
    }

    fn write(&mut self, call: Call, has_returned: bool) -> io::Result<()> {
        let declared = self.signatures.for_call(&call.function, &call.details, &mut self.writer)?;
        let signature = &declared.signature;
        let number = self.writer.calls();
        let time_ns = number * SPACING_NS;
        let inputs = encode_inputs(signature, &call.details, &mut self.writer);
        if self.threads.len().max(self.unreturned.len()) > MAX_THREADS {
            return Err(io::Error::other(format!(
                "it has over {MAX_THREADS} threads, or calls that have not returned"
            )));
        }
        let id = ThreadId { pid: PID, tid: (call.thread as u32).wrapping_add(1) };
        let thread = self.threads.entry(call.thread).or_insert_with(|| ThreadWriter::new(id));
        let present = declared.ends_frame.map(|frame_end| present_event(frame_end, signature, &inputs));
        if has_returned {
            let outputs = encode_outputs(signature, &call.details, &mut self.writer);
            if present.is_some() {
                // The end of a frame is an event between the call's entry and its return.
                let open = self.writer.open(thread, declared.id, time_ns, &inputs, present);
                self.writer.close(thread, open, Some((time_ns, &outputs)));
            } else {
                self.writer.call(
                    thread,
                    declared.id,
                    time_ns,
                    time_ns,
                    Row { inputs: &inputs, outputs: &outputs },
                );
            }
        } else {
            let open = self.writer.open(thread, declared.id, time_ns, &inputs, present);
            self.unreturned
                .insert(number, Unreturned { thread: call.thread, declared: declared.clone(), open });
        }
        if matches!(signature.api, ApiName::Glx | ApiName::Egl) {
            if has_returned {
                self.follow_configs(&call);
            } else {
                self.unreturned_window_calls.insert(number, call);
            }
        }
        Ok(())
    }

    /// After a call that binds surfaces, adds their formats. Their sizes are unknown, and given as 0.
    fn follow_configs(&mut self, call: &Call) {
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

    /// Closes an open call. With no `details` it never returned. Gives `None` if there is no such call.
    fn close(&mut self, number: u64, details: Option<&Details>) -> Option<()> {
        let Unreturned { thread, declared, open } = self.unreturned.remove(&number)?;
        let outputs = details.map(|details| encode_outputs(&declared.signature, details, &mut self.writer));
        let returned = outputs.as_deref().map(|outputs| (number * SPACING_NS, outputs));
        self.writer.close(self.threads.get_mut(&thread)?, open, returned);
        Some(())
    }

    /// Writes the calls that had not returned when the trace ended.
    fn abandon_unreturned(&mut self) -> io::Result<()> {
        let outcome = match self.latest.take() {
            Some(last) => self.write(last, false),
            None => Ok(()),
        };
        let numbers: Vec<_> = self.unreturned.keys().copied().collect();
        for number in numbers {
            self.close(number, None);
        }
        outcome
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
    let mut importer = Importer::new(out)?;
    let command: Vec<_> = parser.property("process.name").into_iter().collect();
    let recording =
        Recording { command: command.clone(), replayable: true, untimed: true, ..Recording::default() };
    importer.writer.fact(Fact::Recording(recording));
    importer.writer.fact(Fact::Process(Process { pid: PID, command }));

    let read = importer.read(&mut parser);
    let abandoned = importer.abandon_unreturned();
    if let Err(cause) = read.and(abandoned) {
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
