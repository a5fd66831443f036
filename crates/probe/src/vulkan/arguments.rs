//! Records a Vulkan call with the structures that its pointers lead to.
//!
//! The encoder writes straight into the thread's chunk, and the attachment's header is filled in afterwards. Only
//! if the chunk turns out to be too small does it run again, now that the size is known.
//!
//! A command's pointers are trusted, since asking the kernel about a page would be a system call. That is safe
//! because the encoder reads only what the specification has the driver read.

use super::device::with_recording;
use super::render_passes;
use crate::core::attachments;
use crate::core::call::Call;
use crate::core::contents::{self, Contents};
use crate::core::memory::{Memory, Span};
use crate::core::per_thread::per_thread;
use crate::core::process;
use crate::core::stream::RecordWriter;
use crate::core::thread::Thread;
use framelight_api::structures::{Direction, Element, Path};
use framelight_api::{Function, Hook, Kind, Replay, StructureId, Vk};
use framelight_structures::{Encoder, Limits, Moment, Program, Sink, Subpass};
use framelight_wire::attachment::{self, Attachment, PIECE_BYTES, SIZED_HEADER_BYTES};
use framelight_wire::options::Options;
use zerocopy::IntoBytes;

per_thread! {
    static PROGRAMS_CREATE_INFO: u64;
}

/// Runs `create`, which makes an instance or a device from a copy of `info` with the layer's additions. The call
/// is recorded with the program's own.
pub fn recording_as<T, R>(info: &T, create: impl FnOnce() -> R) -> R {
    let outer = PROGRAMS_CREATE_INFO.replace(core::ptr::from_ref(info).expose_provenance() as u64);
    let result = create();
    PROGRAMS_CREATE_INFO.set(outer);
    result
}

/// The call as the encoder sees it.
struct Caller<'a>(Call<'a>);

impl Program for Caller<'_> {
    #[inline]
    fn bytes(&self, address: u64, len: usize) -> Option<&[u8]> {
        let span = self.0.memory.readable_part(address, len);
        // SAFETY: the slice lives no longer than the call.
        (span.len() == len).then(|| unsafe { span.as_slice() })
    }

    fn text(&self, address: u64, limit: usize) -> Option<&[u8]> {
        // SAFETY: the slice lives no longer than the call.
        Some(unsafe { self.0.memory.string(address, limit)?.as_slice() })
    }

    fn is_secondary(&self) -> bool {
        let mut is_secondary = false;
        if self.0.function.is_command {
            // SAFETY: a command's first argument is the buffer that this thread is recording.
            unsafe { with_recording(self.0.word(0), |recording| is_secondary = recording.is_secondary) };
        }
        is_secondary
    }

    fn subpass(&self, render_pass: u64, index: u32) -> Subpass {
        render_passes::subpass(self.0.word(0), render_pass, index)
    }
}

/// Writes as much as fits in `room`, and counts it all.
struct IntoRoom<'a> {
    room: &'a mut [u8],
    written: usize,
}

impl Sink for IntoRoom<'_> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        if let Some(place) = self.room.get_mut(self.written..self.written + bytes.len()) {
            // Constant lengths keep most members as single moves.
            match bytes.len() {
                4 => place[..4].copy_from_slice(&bytes[..4]),
                8 => place[..8].copy_from_slice(&bytes[..8]),
                _ => place.copy_from_slice(bytes),
            }
        }
        self.written += bytes.len();
    }

    #[inline(always)]
    fn written(&self) -> usize {
        self.written
    }

    fn put_stored(&mut self, data: &[u8]) {
        put_hashes(self, data);
    }
}

/// Writes no more than `total` bytes, even if another thread has changed the structures since they were counted.
struct IntoRecord<'a, 'r> {
    out: &'a mut RecordWriter<'r>,
    total: usize,
    written: usize,
}

impl Sink for IntoRecord<'_, '_> {
    fn put(&mut self, bytes: &[u8]) {
        let left = self.total.saturating_sub(self.written);
        self.out.put_span(Span::of(bytes).first(left));
        self.written += bytes.len();
    }

    fn written(&self) -> usize {
        self.written
    }

    fn put_stored(&mut self, data: &[u8]) {
        put_hashes(self, data);
    }
}

/// Sends the data that is stored apart, which must come before the record that refers to it.
struct PieceSender {
    thread: Thread,
    written: usize,
}

impl Sink for PieceSender {
    fn put(&mut self, bytes: &[u8]) {
        self.written += bytes.len();
    }

    fn written(&self) -> usize {
        self.written
    }

    fn put_stored(&mut self, data: &[u8]) {
        if let Contents::Stored { pieces, .. } = Contents::stored(self.thread, Span::of(data)) {
            self.put(pieces.as_flattened());
        }
    }
}

fn put_hashes(sink: &mut impl Sink, data: &[u8]) {
    for piece in data.chunks(PIECE_BYTES) {
        sink.put(&contents::hash(piece));
    }
}

/// One parameter of a call, to be encoded.
#[derive(Clone, Copy)]
struct Parameter<'a> {
    call: Call<'a>,
    position: usize,
    path: Path,
    limits: Limits,
    moment: Moment,
}

impl Parameter<'_> {
    /// Returns whether it leads to memory that the driver fills.
    #[inline(always)]
    fn encode(&self, sink: &mut impl Sink) -> bool {
        let caller = Caller(self.call);
        let encoder = Encoder::new(&caller, sink, self.limits, self.moment);
        encoder.parameter(self.path, self.call.words.as_bytes(), self.position)
    }

    /// With `only_if_filled`, the attachment is unknown unless the driver has filled some of it.
    #[inline]
    fn put(&self, out: &mut RecordWriter, only_if_filled: bool) {
        let spare = out.spare();
        let (header, room) = spare.split_at_mut(SIZED_HEADER_BYTES.min(spare.len()));
        let mut sink = IntoRoom { room, written: 0 };
        let is_filled = self.encode(&mut sink);
        let total = sink.written;
        if only_if_filled && !is_filled {
            out.put(&attachment::UNKNOWN);
        } else if total <= sink.room.len() && header.len() == SIZED_HEADER_BYTES {
            header.copy_from_slice(&Attachment::header(total as u64, total as u32));
            out.advance(SIZED_HEADER_BYTES + total);
        } else {
            self.put_across_chunks(out, total);
        }
    }

    #[cold]
    fn put_across_chunks(&self, out: &mut RecordWriter, total: usize) {
        out.put(&Attachment::header(total as u64, total as u32));
        let mut sink = IntoRecord { out, total, written: 0 };
        self.encode(&mut sink);
        while sink.written < total {
            sink.put(&[0]);
        }
    }
}

#[inline(always)]
fn trusting_commands(call: Call) -> Call {
    // SAFETY: a command's pointers are valid, but for those that are ignored, which are never followed.
    let memory = if call.function.is_command { unsafe { Memory::trusted() } } else { call.memory };
    Call { memory, ..call }
}

/// False for the commonest commands with structures, which are then walked only once.
#[inline(always)]
fn may_have_data(function: &Function) -> bool {
    !function.is_command
        || !matches!(
            function.hook,
            Hook::Vulkan(Vk::CmdBeginLabel | Vk::CmdBeginRenderPass | Vk::CmdBeginRendering)
        )
}

#[inline(never)]
fn send_pieces(thread: Thread, call: Call) {
    for (position, param) in call.function.params.iter().enumerate() {
        if let Kind::Structure(&path, Direction::In | Direction::Both) = param.kind {
            let parameter =
                Parameter { call, position, path, limits: Limits::REPLAYABLE, moment: Moment::BeforeCall };
            parameter.encode(&mut PieceSender { thread, written: 0 });
        }
    }
}

/// Records the create info that the program gave, and not the layer's copy.
#[cold]
fn put_create_info(out: &mut RecordWriter, parameter: Parameter) {
    let own = PROGRAMS_CREATE_INFO.get();
    let words = [if own == 0 { parameter.call.words[parameter.position] } else { own }];
    Parameter { call: Call { words: &words, ..parameter.call }, position: 0, ..parameter }.put(out, false);
}

/// Most of Vulkan's arrays are lists of handles, which are of use only whole.
fn put_plain(out: &mut RecordWriter, call: &Call, position: usize, kind: Kind) {
    attachments::put_attachment_up_to(out, call, kind, call.words[position], attachment::INLINE_ARRAY_BYTES);
}

#[inline(always)]
fn input_limits() -> Limits {
    if process::options().has(Options::REPLAYABLE) { Limits::REPLAYABLE } else { Limits::ORDINARY }
}

/// Returns whether the entry was recorded.
#[inline(never)]
pub fn enter(thread: Thread, call: Call) -> bool {
    let call = trusting_commands(call);
    let limits = input_limits();
    if limits.stores_data && may_have_data(call.function) {
        send_pieces(thread, call);
    }
    attachments::enter_with(thread, &call, |out, position, kind| put_input(out, call, limits, position, kind))
}

/// Records a call that the program did not make.
///
/// # Safety
/// `words` are valid arguments of the command with this name.
pub unsafe fn add(thread: Thread, name: &[u8], words: &[u64]) {
    let Some(number) = framelight_api::find(name) else { return };
    // SAFETY: the caller's promise.
    let call = unsafe { Call { memory: Memory::trusted(), ..Call::of_program(number, words) } };
    send_pieces(thread, call);
    attachments::add_with(thread, &call, |out, position, kind| {
        put_input(out, call, Limits::REPLAYABLE, position, kind)
    });
}

#[inline(always)]
fn put_input(out: &mut RecordWriter, call: Call, limits: Limits, position: usize, kind: Kind) {
    const EXTENDED_BY_LAYER: [Element; 2] = [
        Element::Structure(StructureId::VkInstanceCreateInfo),
        Element::Structure(StructureId::VkDeviceCreateInfo),
    ];
    match kind {
        Kind::Structure(..) if call.words[position] == 0 => out.put(&attachment::UNKNOWN),
        Kind::Structure(&path, _) => {
            let parameter = Parameter { call, position, path, limits, moment: Moment::BeforeCall };
            if !call.function.is_command && EXTENDED_BY_LAYER.contains(&path.element) {
                put_create_info(out, parameter);
            } else {
                parameter.put(out, false);
            }
        }
        _ => put_plain(out, &call, position, kind),
    }
}

#[inline(never)]
pub fn leave(thread: Thread, call: Call, result: u64) {
    // After an error, what the outputs hold is undefined.
    let has_failed = call.function.returns_status() && (result as i32) < 0;
    attachments::leave_with(thread, &call, result, |out, position, kind| match kind {
        Kind::Structure(..) if has_failed || call.words[position] == 0 => out.put(&attachment::UNKNOWN),
        Kind::Structure(&path, direction) => {
            let is_input_too = direction == Direction::Both;
            let limits = match input_limits() {
                limits if is_input_too => limits,
                limits if limits.stores_data && call.function.replay == Replay::Run => Limits::NEEDED_OUTPUT,
                _ => Limits::ORDINARY,
            };
            Parameter { call, position, path, limits, moment: Moment::AfterCall }.put(out, is_input_too);
        }
        _ => put_plain(out, &call, position, kind),
    });
}
