//! The marks and stamps of one command buffer, which are replayed to its queue at every submit.

use super::segments::{self, Segmenter, Slot};
use super::timestamps::{Pool, SLOTS, Timestamps};
use crate::core::marks::Event;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ash::vk;
use core::sync::atomic::Ordering::Relaxed;
use framelight_gpu_queries::Grouping;
use framelight_wire::tracepoint::{Detail, Mark, Scope, stamp};

/// Slots that were written one after another.
#[derive(Clone)]
pub struct Slots {
    pub pool: Arc<Pool>,
    pub count: u32,
}

#[derive(Clone, Default)]
pub struct Contents {
    pub events: Vec<Event>,
    /// In the order of the stamps among the events.
    pub slots: Vec<Slots>,
    pub segments: Vec<Slot>,
    pub draws: u64,
}

#[derive(Default)]
struct Place {
    /// It may run twice before its slots are reset.
    may_repeat: bool,
    in_pass: bool,
    /// Its subpass is recorded in secondary buffers, or has several views.
    pass_forbids_stamps: bool,
    suspends: bool,
    is_suspended: bool,
    awaits_start: bool,
    has_work: bool,
    /// The last of `slots` is this buffer's own.
    owns_last_slots: bool,
}

/// What the layer may add to the buffers of one command pool.
#[derive(Clone, Copy, Default)]
pub struct Abilities {
    /// Their queue family has timestamps and can copy them.
    pub is_timed: bool,
    /// Their queue family is the one whose counters are collected.
    pub is_counted: bool,
}

/// The program synchronises its use of a command buffer, and so of this.
pub struct Recording {
    pub is_secondary: bool,
    pub contents: Contents,
    buffer: vk::CommandBuffer,
    timestamps: Arc<Timestamps>,
    abilities: Abilities,
    pub segmenter: Segmenter,
    place: Place,
}

impl Recording {
    pub fn new(
        buffer: vk::CommandBuffer,
        info: &vk::CommandBufferAllocateInfo,
        timestamps: Arc<Timestamps>,
        abilities: Abilities,
    ) -> Self {
        Self {
            is_secondary: info.level == vk::CommandBufferLevel::SECONDARY,
            contents: Contents::default(),
            buffer,
            timestamps,
            abilities,
            segmenter: Segmenter::default(),
            place: Place::default(),
        }
    }

    pub fn start(&mut self, flags: vk::CommandBufferUsageFlags, in_pass: bool, is_multiview: bool) {
        let may_repeat = self.is_secondary && flags.contains(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
        self.contents = Contents::default();
        self.segmenter = Segmenter::default();
        // Its pool of hardware counters would be a second one in the buffer that runs it.
        let uses_hardware =
            self.timestamps.counters.as_ref().is_some_and(|counters| counters.queries.uses_hardware());
        self.segmenter.is_barred =
            !self.abilities.is_counted || may_repeat || self.is_secondary && uses_hardware;
        self.place = Place {
            may_repeat,
            in_pass,
            pass_forbids_stamps: is_multiview,
            awaits_start: true,
            ..Place::default()
        };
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
            self.begin(Scope::Label, alloc::format!("pipeline {number}").into());
        }
    }

    #[cold]
    fn count(&mut self, scope: Option<Scope>) {
        let is_allowed =
            !self.place.in_pass || !self.place.pass_forbids_stamps && !self.timestamps.has_multiview();
        if scope == Some(Scope::Dispatch) {
            segments::note(&mut self.contents, Mark::Dispatch, 0);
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
        let Place { may_repeat, in_pass, pass_forbids_stamps, is_suspended, .. } = self.place;
        let forbidden_here = in_pass && (pass_forbids_stamps || self.timestamps.has_multiview());
        self.abilities.is_timed && !may_repeat && !is_suspended && !forbidden_here
    }

    fn stamp(&mut self, mark: Mark) {
        if self.timestamps.detail > Detail::Off {
            let value = if self.may_stamp() {
                self.write_stamp().map_or(stamp::NO_ROOM, |()| stamp::WRITTEN)
            } else {
                stamp::NOT_ALLOWED
            };
            self.contents.events.push(Event { mark, value, label: Vec::new() });
        }
    }

    fn write_stamp(&mut self) -> Option<()> {
        let slots = &mut self.contents.slots;
        if !self.place.owns_last_slots || slots.last()?.count == SLOTS {
            slots.push(Slots { pool: self.timestamps.take_pool()?, count: 0 });
            self.place.owns_last_slots = true;
        }
        let Slots { pool, count } = slots.last_mut()?;
        // SAFETY: the buffer is being recorded, a stamp is allowed here, and the slot is in the pool.
        unsafe {
            (self.timestamps.functions.cmd_write_timestamp)(
                self.buffer,
                vk::PipelineStageFlags::BOTTOM_OF_PIPE,
                pool.handle,
                *count,
            )
        };
        *count += 1;
        Some(())
    }

    fn begin(&mut self, scope: Scope, label: Vec<u8>) {
        if self.measures(scope) {
            self.at_edge(scope);
            self.contents.events.push(Event { mark: Mark::Begin(scope), value: self.contents.draws, label });
            self.place.awaits_start = true;
        }
    }

    fn end(&mut self, scope: Scope) {
        if self.measures(scope) {
            self.finish();
            self.at_edge(scope);
            self.contents.events.push(Event {
                mark: Mark::End(scope),
                value: self.contents.draws,
                label: Vec::new(),
            });
        }
    }

    /// Stamps the end of any work since the last stamp.
    pub fn finish(&mut self) {
        if core::mem::take(&mut self.place.has_work) {
            self.stamp(Mark::StampAfterWork);
        }
    }

    #[inline]
    pub fn before_work(&mut self, scope: Option<Scope>) {
        if scope == Some(Scope::Draw) && self.grouping() == Grouping::Programs {
            self.run_pipeline(Some(self.segmenter.pipeline));
        }
        if let Some(scope) = scope {
            self.begin(scope, Vec::new());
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

    /// Before the end of a subpass or of the buffer, and before other buffers are run.
    pub fn break_off(&mut self) {
        self.run_pipeline(None);
        self.cut();
    }

    #[inline]
    pub fn start_work(&mut self) {
        if core::mem::take(&mut self.place.awaits_start) {
            self.stamp(Mark::StampBeforeWork);
        }
        self.place.has_work = true;
    }

    #[inline]
    pub fn after_work(&mut self, scope: Scope) {
        self.contents.draws += u64::from(scope == Scope::Draw);
        self.end(scope);
    }

    pub fn begin_label(&mut self, label: Vec<u8>) {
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
    pub fn begin_subpass(&mut self, allows_stamps: bool, flags: vk::RenderingFlags) {
        if !self.place.in_pass && !flags.contains(vk::RenderingFlags::RESUMING) {
            self.before_work(Some(Scope::Pass));
        }
        // A pass that measures an outer level keeps one segment open over whole render passes, where it may.
        let spans = self.timestamps.counters.as_ref().is_some_and(|counters| {
            counters.request.level.is_some() && !counters.forbids_spanning.load(Relaxed)
        });
        if spans
            && !self.place.in_pass
            && allows_stamps
            && flags.is_empty()
            && !self.timestamps.has_multiview()
        {
            self.count(None);
        } else {
            self.break_off();
        }
        let suspends = flags.contains(vk::RenderingFlags::SUSPENDING);
        self.place = Place {
            in_pass: true,
            pass_forbids_stamps: !allows_stamps,
            suspends,
            is_suspended: false,
            ..self.place
        };
    }

    pub fn end_pass(&mut self) {
        let is_suspended = self.place.suspends;
        self.place = Place { in_pass: false, is_suspended, has_work: !is_suspended, ..self.place };
        if !is_suspended {
            self.end(Scope::Pass);
        }
    }

    /// Takes in a secondary buffer that this one runs.
    pub fn append(&mut self, secondary: Contents) {
        let draws = self.contents.draws;
        let counted = |event: Event| match event.mark {
            Mark::Begin(_) | Mark::End(_) => Event { value: draws + event.value, ..event },
            _ => event,
        };
        // Its own last stamp ends the work, where this buffer may not be allowed to write one.
        self.place.has_work &= secondary.slots.is_empty();
        self.place.owns_last_slots &= secondary.slots.is_empty();
        self.contents.events.extend(secondary.events.into_iter().map(counted));
        self.contents.slots.extend(secondary.slots);
        self.contents.segments.extend(secondary.segments);
        self.contents.draws += secondary.draws;
    }
}
