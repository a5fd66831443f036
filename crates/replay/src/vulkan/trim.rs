//! Writes some frames of a capture, each run of them after a snapshot, as a capture in mid-run has them.

use super::Player;
use crate::backend::Backend;
use crate::readings::Readings;
use crate::tape::Tape;
use crate::{Error, Frames};
use framelight_api::added;
use framelight_capture::{
    CallId, Command, Ending, EventKind, Fact, FrameNumber, Payloads, Recording, Row, ThreadId, ThreadWriter,
    Writer,
};
use framelight_history::Call;
use framelight_snapshot::Sink;
use framelight_structures::decoder::{Decoder, Translator};
use framelight_vocabulary::ApiVocabulary;
use framelight_wire::attachment::{Hash, INLINE_PAYLOAD_BYTES};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io::{self, BufWriter};
use std::ops::ControlFlow;
use std::path::Path;

/// The new capture, with the old one's data.
struct Output<'a> {
    writer: Writer<BufWriter<File>>,
    payloads: Payloads<'a>,
}

/// Decoding a call with this copies the data that it refers to.
impl Translator for Output<'_> {
    const READS_PIECES: bool = true;

    fn read_piece(&mut self, hash: &Hash, _: &mut [u8]) -> bool {
        if !self.writer.has_piece(hash)
            && let Some(piece) = self.payloads.piece(hash)
        {
            self.writer.piece(*hash, &piece);
        }
        true
    }
}

struct Trimmer<'a> {
    out: Output<'a>,
    decoder: Decoder,
    readings: Readings<'a>,
    pid: u32,
    threads: FxHashMap<u32, ThreadWriter>,
    /// The thread that the snapshot's calls go to.
    tid: u32,
    failure: Option<io::Error>,
}

impl Trimmer<'_> {
    fn write(
        &mut self,
        call: Call,
        start_ns: u64,
        duration_ns: Option<u64>,
        presents: Option<u64>,
    ) -> Option<()> {
        let _ = self.decoder.decode(
            framelight_api::function(call.function.into())?,
            call.inputs,
            call.outputs,
            &mut self.out,
        );
        let writer = &mut self.out.writer;
        let function = writer.function(call.function)?;
        let thread = self
            .threads
            .entry(call.tid)
            .or_insert_with(|| ThreadWriter::new(ThreadId { pid: self.pid, tid: call.tid }));
        match (duration_ns, presents) {
            _ if call.is_added => writer.add_call(thread, function, call.inputs),
            (Some(ns), None) => writer.call(
                thread,
                function,
                start_ns,
                start_ns + ns,
                Row { inputs: call.inputs, outputs: call.outputs },
            ),
            _ => {
                let open = writer.open(
                    thread,
                    function,
                    start_ns,
                    call.inputs,
                    presents.map(|surface| EventKind::Present { surface }),
                );
                writer.close(thread, open, duration_ns.map(|ns| (start_ns + ns, call.outputs)));
            }
        }
        Some(())
    }

    fn copy_readings(&mut self, before: CallId) {
        for (id, kind) in self.readings.before(before) {
            self.out.writer.event(self.threads.entry(id.tid).or_insert_with(|| ThreadWriter::new(id)), kind);
        }
    }

    /// Returns whether a snapshot could be taken there.
    fn begin_part(
        &mut self,
        player: &mut Player,
        first: &Command,
        end_of_last_ns: u64,
    ) -> Result<bool, Error> {
        let Some(history) = player.history_calls()? else { return Ok(false) };
        self.tid = first.thread.tid;
        let now_ns = first.start_ns.max(end_of_last_ns);
        self.out.writer.pause(end_of_last_ns);
        self.add(added::VK_RESTART, &[], &[]);
        for call in history.iter() {
            if framelight_api::function(call.function.into()).is_some_and(|function| function.is_command) {
                self.out.writer.resume(now_ns);
            }
            self.write(call, now_ns, Some(0), None);
        }
        self.out.writer.resume(now_ns);
        player.add_contents(self)?;
        Ok(true)
    }
}

impl Sink for Trimmer<'_> {
    fn add(&mut self, function: usize, words: &[u64], data: &[(usize, &[u8])]) {
        let mut calls = framelight_history::Calls::default();
        // Bulk data is the last pointer of the calls that have any.
        let bulk = data.last().filter(|(_, bytes)| {
            matches!(function, added::VK_WRITE | added::VK_IMAGE) && bytes.len() > INLINE_PAYLOAD_BYTES
        });
        calls.add(self.tid, function, words, &data[..data.len() - usize::from(bulk.is_some())]);
        let Some(call) = calls.iter().next() else { return };
        let mut inputs = call.inputs.to_vec();
        if let Some(&(_, bytes)) = bulk {
            inputs.truncate(inputs.len() - framelight_wire::attachment::UNKNOWN.len());
            match self.out.writer.store(bytes) {
                Ok(attachment) => inputs.extend(attachment),
                Err(failure) => self.failure = Some(failure),
            }
        }
        self.write(Call { inputs: &inputs, ..call }, 0, None, None);
    }
}

/// Each run of `frames` begins with a snapshot from so many frames earlier. Returns how many calls were written.
pub fn write(
    player: &mut Player,
    mut tape: Tape,
    frames: &Frames,
    earlier_frames: u64,
    out: &Path,
) -> Result<u64, Error> {
    let Tape { capture, pid, .. } = tape;
    let failed = |cause| Error::writing(out, cause);
    let mut writer = File::create(out)
        .and_then(|file| Writer::new(BufWriter::new(file), Box::<ApiVocabulary>::default()))
        .map_err(failed)?;
    writer.copy_facts(
        capture,
        pid,
        Recording { in_parts: true, trimmed: true, frames_at: None, ..capture.facts().recording.clone() },
    );
    for context in capture.facts().contexts.iter().filter(|context| context.pid == pid) {
        writer.fact(Fact::Context(context.clone()));
    }
    let out = Output { writer, payloads: capture.payloads() };
    let mut trimmer = Trimmer {
        out,
        decoder: Decoder::default(),
        readings: Readings::of(capture, pid),
        pid,
        threads: FxHashMap::default(),
        tid: 0,
        failure: None,
    };
    let mut is_copying = false;
    let mut has_run = false;
    let mut end_ns = 0;
    tape.play(|command, place| {
        let Some(wanted) = frames.next_from(command.frame).and_then(|next| capture.presented(pid, next))
        else {
            return Ok(ControlFlow::Break(()));
        };
        let is_needed = command.frame >= FrameNumber(wanted.0.saturating_sub(earlier_frames));
        // A part of the old capture that begins here has its own set-up, which is run and not copied.
        let is_set_up = place.is_in_pause()
            || capture.facts().recording.in_parts && (!command.has_id || player.is_set_up(command));
        is_copying &= is_needed && !place.is_in_pause();
        if is_needed && !is_copying && !is_set_up {
            trimmer.out.writer.skip_to_frame(pid, wanted);
            is_copying = !has_run || trimmer.begin_part(player, command, end_ns)?;
        }
        has_run = true;
        if let Some(call) = player.call_of(command).filter(|_| is_copying) {
            let is_wanted = command.frame == wanted;
            let duration_ns =
                if let Ending::Returned { duration_ns } = command.ending { Some(duration_ns) } else { None };
            if is_wanted || !player.only_shows(call) {
                trimmer.out.writer.skip_to_frame(pid, wanted);
                trimmer.copy_readings(command.id);
                trimmer.write(call, command.start_ns, duration_ns, command.presents.filter(|_| is_wanted));
            }
            // The reading that ends a frame follows its present.
            if is_wanted && command.presents.is_some() {
                trimmer.copy_readings(command.id.next());
            }
            end_ns = end_ns.max(command.start_ns + duration_ns.unwrap_or(0));
        }
        player.run(command).map(ControlFlow::Continue)
    })?;
    let calls = trimmer.out.writer.calls();
    trimmer.failure.map_or(Ok(()), Err).and_then(|()| trimmer.out.writer.finish()).map_err(failed)?;
    Ok(calls)
}
