//! Writes a trace that apitrace's tools read and, from a replayable capture, replay.

mod snappy;

use framelight_api::{Hook, Kind, Size, sizes};
use framelight_capture::{
    Capture, Command, Ending, Form, Meaning, Names, Number, Payloads, Signature, ThreadId, Value,
};
use framelight_import::apitrace::{VERSION, detail, event, tag};
use rustc_hash::FxHashMap;
use snappy::Packer;
use std::io::{self, Write};

/// No offset into a buffer is this large, so it is an address that means nothing in another process.
const LARGEST_OFFSET: u64 = u32::MAX as u64;

#[derive(Default)]
struct Stream {
    bytes: Vec<u8>,
    functions: FxHashMap<String, u64>,
    enums: FxHashMap<(String, u64), u64>,
    calls: u64,
}

impl Stream {
    fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }

    fn tagged(&mut self, tag: u8, number: u64) {
        self.bytes.push(tag);
        self.number(number);
    }

    fn sized(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.bytes.extend_from_slice(bytes);
    }

    fn data(&mut self, tag: u8, bytes: &[u8]) {
        self.bytes.push(tag);
        self.sized(bytes);
    }

    fn pointer(&mut self, address: u64) {
        if address == 0 { self.bytes.push(tag::NULL) } else { self.tagged(tag::POINTER, address) }
    }

    fn plain(&mut self, number: Number) {
        match number {
            Number::Signed(value @ ..0) => self.tagged(tag::NEGATIVE, value.unsigned_abs()),
            Number::Single(value) => self.bytes.extend([tag::SINGLE].into_iter().chain(value.to_le_bytes())),
            Number::Double(value) => self.bytes.extend([tag::DOUBLE].into_iter().chain(value.to_le_bytes())),
            whole => self.tagged(tag::UNSIGNED, whole.word()),
        }
    }

    /// Each name is an enum of its own, with that one value.
    fn scalar(&mut self, names: &Names, value: &Value, number: Number, index: usize) {
        let is_integer = matches!(number, Number::Signed(_) | Number::Unsigned(_));
        match (&value.param.meaning, names.name_of(value, number, index).filter(|_| is_integer)) {
            (Meaning::Address, _) => return self.pointer(number.word()),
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

    fn enter<'a>(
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
                params.for_each(|param| self.sized(param.as_bytes()));
            }
        }
        if is_fake {
            self.tagged(detail::FLAGS, detail::IS_FAKE);
        }
        self.calls += 1;
    }

    /// Ends the entry, and begins the return.
    fn leave(&mut self) {
        self.bytes.push(detail::END);
        self.tagged(event::LEAVE, self.calls - 1);
    }

    /// A fake call, whose arguments are numbers and perhaps a last text.
    fn fake(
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

/// What apitrace needs to be told, since it takes a surface's size from viewports.
#[derive(Default)]
struct Boxes {
    viewport: Option<[u64; 4]>,
    scissor: Option<[u64; 4]>,
}

struct Exporter<'a> {
    stream: Stream,
    names: &'a Names,
    payloads: Payloads<'a>,
    /// Each thread's number, its context and its surface.
    threads: FxHashMap<ThreadId, [u64; 3]>,
    boxes: FxHashMap<u64, Boxes>,
    sizes: FxHashMap<u64, [u64; 2]>,
    /// A thread and a program whose attributes have been bound since it was linked.
    unlinked: Option<(u64, u64)>,
}

impl Exporter<'_> {
    fn value(&mut self, value: &Value, kind: Option<Kind>, values: &[Value]) {
        let (stream, param) = (&mut self.stream, value.param);
        if param.form == Form::Value {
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
                texts.iter().for_each(|text| stream.data(tag::TEXT, &text[..text.len() - 1]));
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
    fn resize(&mut self, [thread, context, surface]: [u64; 3], size: [u64; 2]) {
        let (boxes, whole) = (self.boxes.entry(context).or_default(), [0, 0, size[0], size[1]]);
        if self.sizes.insert(surface, size) == Some(size) && boxes.viewport.is_some() {
            return;
        }
        let (viewport, scissor) = (*boxes.viewport.get_or_insert(whole), *boxes.scissor.get_or_insert(whole));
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
        let bound @ [thread, context, surface] = *self.threads.entry(command.thread).or_insert([next, 0, 0]);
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
                return if word(0) == surface && [word(1), word(2)] != [0, 0] {
                    self.resize(bound, [word(1), word(2)])
                };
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
                _ = self.threads.insert(command.thread, [thread, word(context.into()), word(1)])
            }
            (_, Some(Hook::DestroyContext { context })) => _ = self.boxes.remove(&word(context.into())),
            (name, _)
                if name.contains("Create")
                    && command
                        .row
                        .result(signature)
                        .is_some_and(|result| result.param.meaning == Meaning::Address) =>
            {
                command.row.result(signature).map(|handle| self.sizes.remove(&handle.number.word()));
            }
            _ => {}
        }
        self.call(thread, command, signature, function);
    }
}

/// A trace holds one process.
pub fn export(capture: &Capture, pid: u32, out: impl Write) -> io::Result<()> {
    let (names, (stream, threads, boxes, sizes)) = (capture.names(), Default::default());
    let mut exporter =
        Exporter { stream, names, payloads: capture.payloads(), threads, boxes, sizes, unlinked: None };
    let (mut packer, stream) = (Packer::new(out)?, &mut exporter.stream);
    [VERSION, VERSION].into_iter().for_each(|version| stream.number(version));
    if let Some(program) = capture.facts().processes.get(&pid).and_then(|process| process.command.first()) {
        ["process.name", program].into_iter().for_each(|text| stream.sized(text.as_bytes()));
    }
    stream.sized(&[]);

    let mut functions = vec![None; names.function_limit()];
    for (id, signature) in names
        .functions()
        .filter(|(_, signature)| !["vulkan", "sdk", "u-trace"].contains(&signature.api.as_str()))
    {
        let function = framelight_api::number_of(&signature.name).and_then(framelight_api::function);
        functions[usize::from(id)] =
            Some((signature, function.filter(|function| function.params.len() == signature.params.len())));
    }
    for block in capture.blocks() {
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
