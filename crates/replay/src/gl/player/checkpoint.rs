//! Takes a snapshot of every context in memory, and later makes them all anew from it.

use super::{MOST_SKIPPED_NAMES, Player};
use crate::Error;
use crate::backend::NO_CALL;
use crate::gl::memory::Memory;
use crate::gl::plan::Plan;
use framelight_api::{Api, added};
use framelight_capture::{Command, Ending, FrameNumber, Row, Signature, ThreadId, Vocabulary};
use framelight_history::{Calls, History};
use framelight_snapshot::Sink;
use framelight_snapshot::gl::{Driver, MISSING_PIXELS, take};
use framelight_vocabulary::ApiVocabulary;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ffi::CStr;

/// No thread has this id. It has each context current in turn.
const STAND_IN: u32 = u32::MAX;

pub struct Checkpoint {
    history: Calls,
    /// Each context's handle, its surfaces and its snapshot.
    contexts: Vec<(u64, [u64; 2], Calls)>,
}

/// Takes a snapshot's calls, with the program's addresses for mappings.
struct Traced<'a> {
    calls: Calls,
    memory: &'a Memory,
    is_whole: bool,
}

impl Sink for Traced<'_> {
    fn add(&mut self, function: usize, words: &[u64], data: &[(usize, &[u8])]) {
        let mut words = words.to_vec();
        if function == added::MAP {
            words[0] = self.memory.traced(words[0]).unwrap_or(0);
        }
        // Nearly every frame clears its targets, and going back is checked against a state that was read before.
        let is_about_target = data.iter().any(|(_, what)| what.starts_with(MISSING_PIXELS.as_bytes()));
        self.is_whole &= function != added::MISSING || is_about_target;
        self.calls.add(STAND_IN, function, &words, data);
    }
}

impl Player<'_> {
    /// A context must be current, and neither inside `glBegin` nor compiling a list.
    pub fn with_driver<R>(&self, action: impl FnOnce(&Driver) -> R) -> R {
        let find = |name: &CStr| self.windows.gl.address(&name.to_string_lossy());
        // SAFETY: those are the context's functions.
        action(&unsafe { Driver::new(&find) })
    }

    /// Forgets all objects, for calls that make them anew.
    pub(super) fn restart(&mut self) {
        self.windows.clear();
        self.names = Default::default();
        self.syncs.clear();
        self.memory.forget_regions();
        self.unlinked = None;
        self.readback = None;
        self.is_disturbed = false;
        self.skippable_names = MOST_SKIPPED_NAMES;
        if let Some(history) = &mut self.history {
            *history = History::default();
        }
    }

    /// A snapshot has this run's names, so those must be the program's.
    pub fn take_checkpoint(&mut self) -> Result<bool, Error> {
        let is_open = self.statuses.iter().any(|status| status.in_primitive || status.in_list);
        let Some(history) = self.history.as_mut().filter(|_| self.names.are_all_the_same() && !is_open)
        else {
            return Ok(false);
        };
        let mut checkpoint = Checkpoint { history: history.calls(Api::Gl), contexts: Vec::new() };
        self.leave_calls();
        let mut groups = FxHashSet::default();
        let mut is_whole = true;
        for (context, group, surfaces @ [draw, read]) in self.windows.used_contexts() {
            self.windows.note_current(NO_CALL, STAND_IN, context, draw, read)?;
            self.windows.bind(NO_CALL, STAND_IN)?;
            let mut traced = Traced { calls: Calls::default(), memory: &self.memory, is_whole: true };
            self.with_driver(|driver| {
                take(driver, groups.insert(group), self.windows.size(draw), &mut traced)
            });
            is_whole &= traced.is_whole;
            checkpoint.contexts.push((context, surfaces, traced.calls));
        }
        self.windows.note_current(NO_CALL, STAND_IN, 0, 0, 0)?;
        if is_whole {
            self.checkpoint = Some(checkpoint);
        }
        Ok(is_whole)
    }

    /// The capture may have no signature for these calls, so they are run by the table's.
    fn run_calls(&mut self, calls: &Calls) -> Result<(), Error> {
        let numbers: FxHashSet<_> = calls.iter().map(|call| call.function).collect();
        let mut vocabulary = ApiVocabulary::default();
        let signatures: Vec<(u16, Signature)> =
            numbers.into_iter().filter_map(|own| Some((own, vocabulary.signature(own)?))).collect();
        let plans: FxHashMap<_, _> =
            signatures.iter().map(|(number, own)| (*number, Plan::new(own, &self.windows.gl))).collect();
        for call in calls.iter() {
            let Some(plan) = plans.get(&call.function) else { continue };
            let command = Command {
                id: NO_CALL,
                has_id: !call.is_added,
                ending: Ending::Added,
                start_ns: 0,
                thread: ThreadId { pid: self.pid, tid: call.tid },
                frame: FrameNumber(0),
                presents: None,
                function: 0,
                row: Row { inputs: call.inputs, outputs: call.outputs },
            };
            self.run_planned(&command, plan)?;
        }
        Ok(())
    }

    pub fn restore_checkpoint(&mut self) -> Result<(), Error> {
        let Some(checkpoint) = self.checkpoint.take() else { return Ok(()) };
        self.leave_calls();
        self.restart();
        self.run_calls(&checkpoint.history)?;
        for &(context, [draw, read], ref snapshot) in &checkpoint.contexts {
            self.windows.note_current(NO_CALL, STAND_IN, context, draw, read)?;
            self.run_calls(snapshot)?;
        }
        self.checkpoint = Some(checkpoint);
        self.windows.note_current(NO_CALL, STAND_IN, 0, 0, 0)
    }
}
