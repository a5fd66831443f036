//! Writes a trace that apitrace's tools read and, from a replayable capture, replay.

mod snappy;
mod stream;

use framelight_api::{Hook, Kind, Size, sizes};
use framelight_capture::{
    ApiName, Capture, Command, Ending, Form, Meaning, Names, Number, Payloads, Signature, ThreadId, Value,
};
use framelight_import::apitrace::{VERSION, detail, tag};
use rustc_hash::FxHashMap;
use snappy::Packer;
use std::io::{self, Write};
use stream::Stream;

/// No offset into a buffer is this large, so it is an address that means nothing in another process.
const LARGEST_OFFSET: u64 = u32::MAX as u64;

/// What apitrace needs to be told, since it takes a surface's size from viewports.
#[derive(Default)]
struct Boxes {
    viewport: Option<[u64; 4]>,
    scissor: Option<[u64; 4]>,
}

/// A thread's number in the trace, and what is current on it.
#[derive(Clone, Copy)]
struct Binding {
    thread: u64,
    context: u64,
    surface: u64,
}

struct Exporter<'a> {
    stream: Stream,
    names: &'a Names,
    payloads: Payloads<'a>,
    threads: FxHashMap<ThreadId, Binding>,
    boxes: FxHashMap<u64, Boxes>,
    sizes: FxHashMap<u64, [u64; 2]>,
    /// A thread and a program whose attributes have been bound since it was linked.
    unlinked: Option<(u64, u64)>,
}

impl Exporter<'_> {
    fn value(&mut self, value: &Value, kind: Option<Kind>, values: &[Value]) {
        let stream = &mut self.stream;
        let param = value.param;
        if matches!(param.form, Form::Value | Form::Structure) {
            return stream.scalar(self.names, value, value.number, 0);
        }
        let Some(data) = self.payloads.of(value) else {
            let is_foreign = kind == Some(Kind::Payload(Size::Vertices))
                && (LARGEST_OFFSET..1 << 56).contains(&value.number.word());
            return stream.pointer(if is_foreign { 0 } else { value.number.word() });
        };
        match (param.form, kind) {
            (Form::Text, _) => stream.data(tag::TEXT, &data),
            (Form::Texts, _) => {
                let texts: Vec<_> = data.split_inclusive(|&byte| byte == 0).collect();
                stream.tagged(tag::ARRAY, texts.len() as u64);
                for text in &texts {
                    stream.data(tag::TEXT, &text[..text.len() - 1]);
                }
            }
            (Form::Array, _) => {
                let elements = data.chunks_exact(param.scalar.bytes());
                stream.tagged(tag::ARRAY, elements.len() as u64);
                for (index, number) in
                    elements.filter_map(|bytes| Number::read(param.scalar, bytes)).enumerate()
                {
                    stream.scalar(self.names, value, number, index);
                }
            }
            (_, Some(Kind::Payload(Size::IndexLists { counts, component, .. }))) => {
                let counts = self
                    .payloads
                    .of(&values[usize::from(counts)])
                    .map(|counts| counts.to_vec())
                    .unwrap_or_default();
                let index_bytes =
                    sizes::component_bytes(values[usize::from(component)].number.word() as u32).unwrap_or(0);
                let (addresses, mut indices) = data.split_at(data.len().min(counts.len() * 2));
                let is_in_memory = !indices.is_empty();
                stream.tagged(tag::ARRAY, addresses.len() as u64 / 8);
                for (address, count) in addresses.as_chunks().0.iter().zip(counts.as_chunks().0) {
                    match indices.split_off(..(u64::from(u32::from_le_bytes(*count)) * index_bytes) as usize)
                    {
                        Some(run) if is_in_memory => stream.data(tag::BLOB, run),
                        _ => stream.pointer(u64::from_le_bytes(*address)),
                    }
                }
            }
            (_, Some(Kind::Readback(_))) => stream.pointer(value.number.word()),
            _ => stream.data(tag::BLOB, &data),
        }
    }

    fn call(
        &mut self,
        thread: u64,
        command: &Command,
        signature: &Signature,
        function: Option<&framelight_api::Function>,
    ) {
        let values: Vec<_> = command.row.arguments(signature).collect();
        let params = signature.params.iter().map(|param| param.name.as_str());
        self.stream.enter(thread, &signature.name, params, command.ending == Ending::Added);
        let arguments = |exporter: &mut Self, output: bool| {
            for (place, value) in values.iter().enumerate().filter(|(_, value)| value.param.output == output)
            {
                exporter.stream.tagged(detail::ARGUMENT, place as u64);
                exporter.value(value, function.map(|function| function.params[place].kind), &values);
            }
        };
        arguments(self, false);
        if !matches!(command.ending, Ending::Never | Ending::Lost) {
            self.stream.leave();
            arguments(self, true);
            if let Some(result) = command.row.result(signature) {
                self.stream.bytes.push(detail::RESULT);
                self.value(&result, None, &[]);
            }
        }
        self.stream.bytes.push(detail::END);
    }

    /// Makes apitrace's surface grow to this size, and puts the context's boxes back.
    fn resize(&mut self, Binding { thread, context, surface }: Binding, size: [u64; 2]) {
        let boxes = self.boxes.entry(context).or_default();
        let whole = [0, 0, size[0], size[1]];
        if self.sizes.insert(surface, size) == Some(size) && boxes.viewport.is_some() {
            return;
        }
        let viewport = *boxes.viewport.get_or_insert(whole);
        let scissor = *boxes.scissor.get_or_insert(whole);
        let calls = [("glViewport", whole), ("glViewport", viewport), ("glScissor", scissor)];
        for (name, [x, y, width, height]) in calls.into_iter().skip(usize::from(viewport == whole)) {
            self.stream.fake(
                thread,
                name,
                &[("x", x), ("y", y), ("width", width), ("height", height)],
                None,
                None,
            );
        }
    }

    fn command(
        &mut self,
        command: &Command,
        signature: &Signature,
        function: Option<&framelight_api::Function>,
    ) {
        let next = self.threads.len() as u64;
        let bound =
            *self.threads.entry(command.thread).or_insert(Binding { thread: next, context: 0, surface: 0 });
        let Binding { thread, context, surface } = bound;
        let word = |place: usize| command.row.scalar(signature, place).map_or(0, Number::word);
        if let Some((thread, program)) = self.unlinked.take_if(|_| signature.name != "flAttribute") {
            self.stream.fake(thread, "glLinkProgram", &[("program", program)], None, None);
        }
        match (signature.name.as_str(), function.map(|function| function.hook)) {
            ("flReadback", _) => return,
            ("flReserve", _) => {
                return self.stream.fake(thread, "malloc", &[("size", word(1))], None, Some(word(0)));
            }
            ("flSurface", _) => {
                let size = [word(1), word(2)];
                if word(0) == surface && size != [0, 0] {
                    self.resize(bound, size);
                }
                return;
            }
            ("flAttribute", _) => {
                let name = command.row.arguments(signature).last().map_or(&[][..], |name| name.kept());
                self.unlinked = Some((thread, word(0)));
                return self.stream.fake(
                    thread,
                    "glBindAttribLocation",
                    &[("program", word(0)), ("index", word(1))],
                    Some(name),
                    None,
                );
            }
            ("glViewport", _) => {
                self.boxes.entry(context).or_default().viewport = Some([0, 1, 2, 3].map(word))
            }
            ("glScissor", _) => self.boxes.entry(context).or_default().scissor = Some([0, 1, 2, 3].map(word)),
            (_, Some(Hook::MakeCurrent { context })) => {
                self.threads.insert(
                    command.thread,
                    Binding { thread, context: word(context.into()), surface: word(1) },
                );
            }
            (_, Some(Hook::DestroyContext { context })) => {
                self.boxes.remove(&word(context.into()));
            }
            // A new surface may have the address of an old one.
            (name, _) => {
                if let Some(handle) = command.row.result(signature)
                    && handle.param.meaning == Meaning::Address
                    && framelight_api::Purpose::of(name).creates.is_some()
                {
                    self.sizes.remove(&handle.number.word());
                }
            }
        }
        self.call(thread, command, signature, function);
    }
}

/// A trace holds one process.
pub fn export(capture: &Capture, pid: u32, out: impl Write) -> io::Result<()> {
    let names = capture.names();
    let mut exporter = Exporter {
        stream: Stream::default(),
        names,
        payloads: capture.payloads(),
        threads: FxHashMap::default(),
        boxes: FxHashMap::default(),
        sizes: FxHashMap::default(),
        unlinked: None,
    };
    let mut packer = Packer::new(out)?;
    // The header has the format's version, the version of its meaning, and properties up to an empty name.
    let stream = &mut exporter.stream;
    stream.number(VERSION);
    stream.number(VERSION);
    if let Some(program) = capture.facts().processes.get(&pid).and_then(|process| process.command.first()) {
        stream.sized(b"process.name");
        stream.sized(program.as_bytes());
    }
    stream.sized(&[]);

    let mut functions = vec![None; names.function_limit()];
    for (id, signature) in names
        .functions()
        .filter(|(_, signature)| !matches!(signature.api, ApiName::Vulkan | ApiName::Sdk | ApiName::UTrace))
        .filter(|(_, signature)| !framelight_api::by_name::sends_picture(&signature.name))
    {
        let function = framelight_api::number_of(&signature.name).and_then(framelight_api::function);
        functions[usize::from(id)] =
            Some((signature, function.filter(|function| function.params.len() == signature.params.len())));
    }
    // The pauses of a trimmed capture hold the calls that its frames depend on.
    let is_trimmed = capture.facts().recording.trimmed;
    for block in capture.replayed_blocks().filter(|block| is_trimmed || !block.is_paused) {
        for command in block.commands(names).filter(|command| command.thread.pid == pid) {
            if let Some(&Some((signature, function))) = functions.get(usize::from(command.function)) {
                exporter.command(&command, signature, function);
                packer.stream.append(&mut exporter.stream.bytes);
                packer.drain(false)?;
            }
        }
    }
    packer.stream.append(&mut exporter.stream.bytes);
    packer.drain(true)
}
