//! Follows the commands of one command buffer, and adds marks and stamps to them.
//!
//! The hard part is to know where Vulkan allows a stamp. It allows none in a subpass that is made of secondary
//! buffers, nor between a render pass that is suspended and the one that resumes it, and that gap may begin in
//! another buffer. So a buffer gets no stamp until its own commands show that no pass is suspended: by doing
//! work, or by beginning a pass that does not resume. Where a stamp is refused, its mark says so, and the
//! ranges that needed it have no GPU time.

use super::contents::{Contents, SpareChunks};
use super::segments::Segmenter;
use super::slots::Cursor;
use super::timestamps::Timestamps;
use crate::core::marks::Priority;
use crate::core::sys::KeepErrno;
use alloc::sync::Arc;
use ash::vk;
use core::sync::atomic::Ordering::Relaxed;
use framelight_gpu_queries::Grouping;
use framelight_wire::tracepoint::{Detail, Mark, Scope, stamp};

/// How a buffer's work begins.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Opening {
    #[default]
    NoWork,
    Work,
    /// It resumes a pass, or may do so.
    Resumption,
}

#[derive(Default)]
struct Place {
    /// It may run twice at once, or before its slots are reset.
    may_repeat: bool,
    opening: Opening,
    /// The pass that it is in belongs to the primary buffer that runs it.
    continues_pass: bool,
    in_pass: bool,
    /// Its subpass is recorded in secondary buffers, or has several views.
    pass_forbids_stamps: bool,
    /// The pass will be suspended at its end, or may be.
    suspends: bool,
    may_be_suspended: bool,
    /// A range has begun, and no work has come since.
    awaits_start: bool,
    /// Work has come since the last stamp.
    has_work: bool,
}

/// What the layer may add to the buffers of one command pool.
#[derive(Clone, Copy, Default)]
pub struct Abilities {
    /// Their queue family has timestamps and can copy them.
    pub is_timed: bool,
    /// Their queue family is the one whose counters are collected.
    pub is_counted: bool,
    /// The device has several queues of their family.
    pub has_several_queues: bool,
}

/// The program synchronises its use of a command buffer, and so of this.
pub struct Recording {
    pub is_secondary: bool,
    pub contents: Contents,
    buffer: vk::CommandBuffer,
    timestamps: Arc<Timestamps>,
    /// That of its command pool.
    cursor: Arc<Cursor>,
    abilities: Abilities,
    pub segmenter: Segmenter,
    place: Place,
    /// Each draw gets a range or counters.
    follows_draws: bool,
}

impl Recording {
    pub fn new(timestamps: Arc<Timestamps>, cursor: Arc<Cursor>, chunks: Arc<SpareChunks>) -> Self {
        Self {
            is_secondary: false,
            contents: Contents::new(chunks),
            buffer: vk::CommandBuffer::null(),
            follows_draws: timestamps.detail == Detail::Draws || timestamps.counters.is_some(),
            timestamps,
            cursor,
            abilities: Abilities::default(),
            segmenter: Segmenter::default(),
            place: Place::default(),
        }
    }

    /// Makes it the recording of a buffer that has just been allocated.
    pub fn assign(&mut self, buffer: vk::CommandBuffer, level: vk::CommandBufferLevel, abilities: Abilities) {
        self.buffer = buffer;
        self.is_secondary = level == vk::CommandBufferLevel::SECONDARY;
        self.abilities = abilities;
    }

    pub fn clear(&mut self) {
        self.contents.clear(&self.timestamps.slots);
        self.segmenter = Segmenter::default();
    }

    pub fn start(&mut self, flags: vk::CommandBufferUsageFlags, continues_pass: bool, is_multiview: bool) {
        // On one queue, a follow-up comes between any two submits of a primary buffer.
        let may_repeat = flags.contains(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE)
            && (self.is_secondary || self.abilities.has_several_queues);
        self.clear();
        // Its pool of hardware counters would be a second one in the buffer that runs it.
        let uses_hardware =
            self.timestamps.counters.as_ref().is_some_and(|counters| counters.queries.uses_hardware());
        self.segmenter.is_barred =
            !self.abilities.is_counted || may_repeat || self.is_secondary && uses_hardware;
        self.place = Place {
            may_repeat,
            continues_pass,
            in_pass: continues_pass,
            pass_forbids_stamps: is_multiview,
            may_be_suspended: !continues_pass,
            awaits_start: true,
            ..Place::default()
        };
    }

    /// Before the end of the buffer.
    pub fn finish(&mut self) {
        if !self.place.continues_pass {
            self.leave_unended_pass();
        }
        self.break_off();
        self.stamp_after_work(Priority::Frame);
    }

    fn measures(&self, scope: Scope) -> bool {
        self.timestamps.detail >= if scope == Scope::Draw { Detail::Draws } else { Detail::Ranges }
    }

    fn grouping(&self) -> Grouping {
        self.timestamps.counters.as_ref().map_or(Grouping::Markers, |counters| counters.request.grouping)
    }

    pub fn cut(&mut self) {
        self.segmenter.cut(&self.timestamps, self.buffer, &mut self.contents, self.place.in_pass);
    }

    fn at_edge(&mut self, scope: Scope) {
        let depth = (scope == Scope::Label).then_some(self.segmenter.labels);
        if self.timestamps.counters.as_ref().is_some_and(|counters| counters.request.cuts_at(depth)) {
            self.cut();
        }
    }

    /// Ends the label of one pipeline's draws, and begins that of another's.
    pub fn run_pipeline(&mut self, pipeline: Option<u64>) {
        if self.segmenter.run == pipeline {
            return;
        }
        if self.segmenter.run.is_some() {
            self.end(Scope::Label);
        }
        self.segmenter.run = pipeline;
        if let (Some(counters), Some(pipeline)) = (&self.timestamps.counters, pipeline) {
            let number = counters.number_of(pipeline);
            self.begin(Scope::Label, alloc::format!("pipeline {number}").as_bytes());
        }
    }

    #[cold]
    fn count(&mut self, scope: Option<Scope>) {
        let is_allowed =
            !self.place.in_pass || !self.place.pass_forbids_stamps && !self.timestamps.has_multiview();
        if scope == Some(Scope::Dispatch) {
            self.contents.note(Mark::Dispatch, 0);
        }
        self.segmenter.before_work(
            &self.timestamps,
            self.buffer,
            &mut self.contents,
            self.place.in_pass,
            is_allowed,
        );
    }

    fn may_stamp(&self) -> bool {
        let Place { may_repeat, in_pass, pass_forbids_stamps, may_be_suspended, .. } = self.place;
        let is_forbidden_here =
            if in_pass { pass_forbids_stamps || self.timestamps.has_multiview() } else { may_be_suspended };
        self.abilities.is_timed && !may_repeat && !is_forbidden_here
    }

    /// Returns whether it was written.
    fn stamp(&mut self, mark: Mark, priority: Priority) -> bool {
        if self.timestamps.detail == Detail::Off {
            return false;
        }
        let outcome = if self.may_stamp() { self.write_stamp(priority) } else { stamp::NOT_ALLOWED };
        self.contents.note(mark, outcome);
        outcome == stamp::WRITTEN
    }

    fn write_stamp(&mut self, priority: Priority) -> u64 {
        let timestamps = &*self.timestamps;
        let Some(slot) = timestamps.slots.take(&self.cursor, priority, timestamps, &mut self.contents.runs)
        else {
            return stamp::NO_ROOM;
        };
        let (pool, query) = timestamps.slots.query(slot);
        let stage = vk::PipelineStageFlags::BOTTOM_OF_PIPE;
        // SAFETY: the buffer is being recorded, a stamp is allowed here, and the query is in the pool.
        unsafe { (timestamps.functions.cmd_write_timestamp)(self.buffer, stage, pool, query) };
        stamp::WRITTEN
    }

    /// Stamps the end of any work since the last stamp. If that is refused, the next end tries again.
    fn stamp_after_work(&mut self, priority: Priority) {
        if self.place.has_work {
            self.place.has_work = !self.stamp(Mark::StampAfterWork, priority);
        }
    }

    fn begin(&mut self, scope: Scope, label: &[u8]) {
        if self.measures(scope) {
            self.at_edge(scope);
            self.contents.note_with_label(Mark::Begin(scope), self.contents.draws, label);
            self.place.awaits_start = true;
        }
    }

    fn end(&mut self, scope: Scope) {
        if self.measures(scope) {
            self.stamp_after_work(Priority::Detail);
            self.at_edge(scope);
            self.contents.note(Mark::End(scope), self.contents.draws);
        }
    }

    /// Whether the next draw is only counted, as most are.
    #[inline(always)]
    pub fn only_counts_draw(&self) -> bool {
        !self.follows_draws && !self.place.awaits_start
    }

    #[inline(always)]
    pub fn count_draw(&mut self) {
        self.place.has_work = true;
        self.contents.draws += 1;
    }

    #[inline(always)]
    pub fn before_draw(&mut self) {
        if !self.only_counts_draw() {
            let _errno = KeepErrno::new();
            self.before_work(Some(Scope::Draw));
        }
        self.count_draw();
    }

    #[inline(always)]
    pub fn after_draw(&mut self) {
        if self.follows_draws {
            let _errno = KeepErrno::new();
            self.after_work(Scope::Draw);
        }
    }

    #[inline(never)]
    pub fn before_work(&mut self, scope: Option<Scope>) {
        if scope == Some(Scope::Draw) && self.grouping() == Grouping::Programs {
            self.run_pipeline(Some(self.segmenter.pipeline));
        }
        if let Some(scope) = scope {
            self.begin(scope, &[]);
        }
        if self.timestamps.counters.is_some() && scope != Some(Scope::Pass) {
            self.count(scope);
        }
        self.start_work();
    }

    /// The same for work that may draw with a mesh shader, as it can only inside a pass.
    pub fn before_mesh_work(&mut self, scope: Option<Scope>) {
        self.segmenter.may_draw_mesh = self.place.in_pass;
        self.before_work(scope);
        self.segmenter.may_draw_mesh = false;
    }

    pub fn before_mesh_draw(&mut self) {
        self.before_mesh_work(Some(Scope::Draw));
        self.contents.draws += 1;
    }

    #[inline(never)]
    pub fn after_work(&mut self, scope: Scope) {
        self.end(scope);
    }

    /// Before the end of a subpass or of the buffer, and before other buffers are run.
    pub fn break_off(&mut self) {
        self.run_pipeline(None);
        self.cut();
    }

    /// The next command is work, which may not come while a pass is suspended.
    fn start_work(&mut self) {
        self.place.may_be_suspended = false;
        self.stamp_before_work(Opening::Work);
    }

    fn stamp_before_work(&mut self, opening: Opening) {
        let is_first = self.place.opening == Opening::NoWork;
        if is_first {
            self.place.opening = opening;
        }
        if core::mem::take(&mut self.place.awaits_start) {
            self.stamp(Mark::StampBeforeWork, if is_first { Priority::Frame } else { Priority::Detail });
            // lavapipe takes a stamp in each tile, along with the draws that follow, and keeps the last: so those
            // draws would be nearly done by then. Another stamp makes it finish the first one alone.
            if self.place.in_pass && self.timestamps.is_software && self.timestamps.counters.is_some() {
                self.stamp(Mark::StampAfterWork, Priority::Detail);
            }
        }
        self.place.has_work = true;
    }

    pub fn begin_label(&mut self, label: &[u8]) {
        if self.grouping().keeps_labels() {
            self.begin(Scope::Label, label);
            self.segmenter.labels += 1;
        }
    }

    pub fn end_label(&mut self) {
        self.segmenter.labels = self.segmenter.labels.saturating_sub(1);
        if self.grouping().keeps_labels() {
            self.end(Scope::Label);
        }
    }

    /// A pass that is suspended and resumed is one range, and nothing may come between its parts.
    pub fn begin_pass(&mut self, allows_stamps: bool, flags: vk::RenderingFlags) {
        self.leave_unended_pass();
        if !flags.contains(vk::RenderingFlags::RESUMING) {
            self.before_work(Some(Scope::Pass));
        } else if self.place.opening == Opening::NoWork {
            self.place.opening = Opening::Resumption;
        }
        // A pass that measures an outer level keeps one segment open over whole render passes, where it may.
        let spans = self.timestamps.counters.as_ref().is_some_and(|counters| {
            counters.request.level.is_some() && !counters.forbids_spanning.load(Relaxed)
        });
        if spans && allows_stamps && flags.is_empty() && !self.timestamps.has_multiview() {
            self.count(None);
        } else {
            self.break_off();
        }
        self.enter_pass(allows_stamps, flags.contains(vk::RenderingFlags::SUSPENDING));
    }

    /// A pass whose flags cannot be read may resume, suspend or have several views. It is no range.
    pub fn begin_unknown_pass(&mut self) {
        self.leave_unended_pass();
        self.break_off();
        self.stamp_before_work(Opening::Resumption);
        self.enter_pass(false, true);
    }

    fn enter_pass(&mut self, allows_stamps: bool, suspends: bool) {
        self.place.in_pass = true;
        self.place.pass_forbids_stamps = !allows_stamps;
        self.place.suspends = suspends;
    }

    pub fn next_subpass(&mut self, allows_stamps: bool) {
        self.break_off();
        // Only an unknown command begins a pass that has subpasses and may suspend.
        self.place.pass_forbids_stamps = !allows_stamps || self.place.suspends;
    }

    /// A pass that is still open where none can be was ended by a command that the layer did not see. The
    /// recorder ends its range.
    fn leave_unended_pass(&mut self) {
        if self.place.in_pass {
            self.leave_pass();
        }
    }

    fn leave_pass(&mut self) {
        self.place.in_pass = false;
        self.place.may_be_suspended = self.place.suspends;
        self.place.has_work = true;
    }

    pub fn end_pass(&mut self) {
        self.leave_pass();
        if !self.place.suspends {
            self.end(Scope::Pass);
        }
    }

    /// Before this buffer runs secondary ones.
    pub fn before_secondaries<'a>(&mut self, secondaries: impl Iterator<Item = &'a Self>) {
        self.break_off();
        let mut openings = secondaries.map(|secondary| secondary.place.opening);
        match openings.find(|&opening| opening != Opening::NoWork) {
            Some(Opening::Work) => self.start_work(),
            Some(Opening::Resumption) if self.place.opening == Opening::NoWork => {
                self.place.opening = Opening::Resumption;
            }
            _ => {}
        }
    }

    /// Takes in a secondary buffer that this one runs.
    pub fn append(&mut self, secondary: &Self) {
        self.contents.append(&self.timestamps.slots, &secondary.contents);
        if secondary.place.opening != Opening::NoWork {
            // Its own last stamp may have ended the work, where this buffer may not be allowed to write one.
            self.place.has_work = secondary.place.has_work;
            if !self.place.in_pass {
                self.place.may_be_suspended = secondary.place.may_be_suspended;
            }
        }
    }
}
