//! The `inputs` table: every input that the program read, with the frame that answered it if one did.

use crate::frames::FrameFold;
use crate::read_ahead;
use crate::scope::Scope;
use framelight_capture::{Block, Capture, EventKind, Input, InputKind};
use rusqlite::{Connection, Result, params};

pub fn fill(connection: &Connection, capture: &Capture, scope: &Scope) -> Result<()> {
    connection.execute_batch("CREATE INDEX _inputs_by_time ON inputs(time_ns)")?;
    let mut insert = connection
        .prepare("INSERT INTO inputs(pid, tid, kind, time_ns, queued_ns) VALUES (?, ?, ?, ?, ?)")?;
    let mut update = connection.prepare(
        "UPDATE inputs SET frame = ?, latency_ns = ?, display_latency_ns = ?
        WHERE time_ns = ? AND queued_ns = ? AND pid = ? AND tid = ?",
    )?;
    let mut add_inputs = |block: &Block| -> Result<()> {
        for event in &block.events {
            let thread = block.threads[usize::from(event.thread)];
            if let EventKind::Slice(slice) = &event.kind
                && let Some(input) = Input::from_slice(slice)
                && scope.has_process(thread.pid)
            {
                let kind = InputKind::NAMES[input.kind as usize];
                insert.execute(params![thread.pid, thread.tid, kind, input.arrival_ns, slice.duration_ns])?;
            }
        }
        Ok(())
    };
    let mut add_answers = |fold: &mut FrameFold| -> Result<()> {
        while let Some(frame) = fold.next_frame() {
            for read in &frame.inputs {
                update.execute(params![
                    frame.number.0,
                    frame.latency_ns(read),
                    frame.display_latency_ns(read),
                    read.input.arrival_ns,
                    read.input.read_ns - read.input.arrival_ns,
                    frame.pid,
                    read.tid
                ])?;
            }
        }
        Ok(())
    };

    let mut fold = FrameFold::default();
    if capture.start_ns() > 0 {
        fold.interrupt();
    }
    read_ahead::try_for_each_block(capture, |block| {
        match block {
            Some(block) => {
                add_inputs(&block)?;
                fold.add(&block, capture.names(), capture.facts());
            }
            None => fold.interrupt(),
        }
        add_answers(&mut fold)
    })?;
    fold.interrupt();
    add_answers(&mut fold)
}
