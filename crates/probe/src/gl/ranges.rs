//! Turns a context's calls into the beginnings and ends of ranges.
//!
//! GL has no explicit frames or passes, so each begins lazily at its first work. A frame ends at a present,
//! a batch at a flush, and a pass when another framebuffer is bound. Labels come from debug groups.
//!
//! A timestamp is written only beside work: before the first work after a beginning, and before an end if
//! there has been work since the last one. Ranges that begin or end together share it.

use super::segments::Segments;
use super::timers::Timers;
use crate::core::marks::{LONGEST_LABEL, Priority};
use crate::core::memory::Span;
use crate::core::thread::Thread;
use framelight_api::{Function, Hook, Role};
use framelight_gpu_queries::Grouping;
use framelight_wire::tracepoint::{Detail, Mark, Scope};

pub struct Ranges {
    pub timers: Timers,
    /// Commands go into a display list, and so would the probe's.
    pub compiling_list: bool,
    /// Between `glBegin` and `glEnd`, any call of the probe's would be an error.
    in_primitive: bool,
    detail: Detail,
    pub draws: u64,
    segments: Option<Segments>,
    /// The shader program whose run of draws is a label, in a profile by programs.
    program: Option<u32>,
    /// Which of the frame, the batch, the pass and the draw are open, by `Scope`.
    open: [bool; 5],
    labels: u32,
    /// A program that names its own ranges gets no passes.
    has_labels: bool,
    target: u64,
    /// A range has begun, and no work has come since.
    awaits_start: bool,
    /// Work has come since the last stamp.
    has_work: bool,
}

impl Ranges {
    pub fn new(detail: Detail, timers: Timers, segments: Option<Segments>) -> Self {
        Self {
            timers,
            compiling_list: false,
            in_primitive: false,
            detail,
            draws: 0,
            segments,
            program: None,
            open: [false; 5],
            labels: 0,
            has_labels: false,
            target: 0,
            awaits_start: false,
            has_work: false,
        }
    }

    pub fn is_outside_primitive(&self) -> bool {
        !self.in_primitive
    }

    /// Whether a command that is made now runs, and has no framebuffer object for its target.
    #[inline]
    pub fn affects_default_framebuffer(&self) -> bool {
        self.target == 0 && !self.compiling_list
    }

    fn is_live(&self) -> bool {
        self.detail > Detail::Off && !self.in_primitive && !self.compiling_list
    }

    #[inline]
    pub fn with_segments(&mut self, action: impl FnOnce(&mut Segments)) {
        if self.segments.is_some()
            && self.is_live()
            && let Some(segments) = &mut self.segments
        {
            action(segments);
        }
    }

    fn grouping(&self) -> Grouping {
        self.segments.as_ref().map_or(Grouping::Markers, |segments| segments.request.grouping)
    }

    /// A label's own edges are outside it.
    fn at_edge(&mut self, thread: Thread, scope: Scope) {
        let depth = (scope == Scope::Label).then_some(self.labels);
        self.with_segments(|segments| match scope {
            Scope::Batch => segments.before_rendering(thread),
            _ if scope == Scope::Frame || segments.request.cuts_at(depth) => segments.cut(thread),
            _ => {}
        });
    }

    /// Ends the label of one shader program's draws, and begins that of another's.
    fn run_program(&mut self, thread: Thread, program: Option<u32>) {
        if !self.is_live() || self.program == program {
            return;
        }
        if self.program.is_some() {
            self.end(thread, Scope::Label);
        }
        self.program = program;
        if let Some(program) = program {
            let label = alloc::format!("program {program}");
            self.begin(thread, Scope::Label, Some(Span::of(label.as_bytes())));
        }
    }

    fn begin(&mut self, thread: Thread, scope: Scope, label: Option<Span>) {
        self.at_edge(thread, scope);
        self.timers.mark(thread, Mark::Begin(scope), self.draws, label);
        self.awaits_start = true;
    }

    fn end(&mut self, thread: Thread, scope: Scope) {
        if self.has_work {
            let priority = if scope == Scope::Batch { Priority::Frame } else { Priority::Detail };
            let is_refused = self.timers.stamp(thread, Mark::StampAfterWork, priority);
            // The end of the batch tries again.
            self.has_work = is_refused && priority == Priority::Detail;
        }
        self.at_edge(thread, scope);
        self.timers.mark(thread, Mark::End(scope), self.draws, None);
    }

    #[inline]
    fn ensure(&mut self, thread: Thread, scope: Scope) {
        if !core::mem::replace(&mut self.open[scope as usize], true) {
            self.begin(thread, scope, None);
        }
    }

    #[inline]
    fn finish(&mut self, thread: Thread, scope: Scope) {
        if self.is_live() && core::mem::take(&mut self.open[scope as usize]) {
            self.end(thread, scope);
        }
    }

    pub fn before_work(&mut self, thread: Thread, function: &Function) {
        let is_draw = function.hook != Hook::Work { is_draw: false };
        if !self.is_live() {
            return;
        }
        let priority = if self.open[Scope::Batch as usize] { Priority::Detail } else { Priority::Frame };
        self.ensure(thread, Scope::Frame);
        self.ensure(thread, Scope::Batch);
        if let Some(driver) = self
            .segments
            .as_ref()
            .map(|segments| segments.driver)
            .filter(|_| self.grouping() == Grouping::Programs)
        {
            if is_draw {
                self.run_program(thread, Some(driver.current_program()));
            }
        } else if self.detail >= Detail::Ranges && !self.has_labels {
            self.ensure(thread, Scope::Pass);
        }
        if self.detail == Detail::Draws && is_draw {
            self.ensure(thread, Scope::Draw);
        }
        self.with_segments(|segments| {
            segments.before_work(thread, function.effects().purpose.role == Role::Dispatch)
        });
        if core::mem::take(&mut self.awaits_start) {
            self.timers.stamp(thread, Mark::StampBeforeWork, priority);
        }
        self.has_work = true;
    }

    pub fn after_draw(&mut self, thread: Thread) {
        self.draws += u64::from(!self.compiling_list);
        self.finish(thread, Scope::Draw);
    }

    pub fn begin_primitive(&mut self) {
        self.in_primitive = true;
    }

    pub fn end_primitive(&mut self, thread: Thread) {
        if core::mem::take(&mut self.in_primitive) {
            self.after_draw(thread);
        }
    }

    pub fn push_label(&mut self, thread: Thread, label: Option<Span>) {
        if self.is_live() && self.detail >= Detail::Ranges && self.grouping().keeps_labels() {
            self.finish(thread, Scope::Pass);
            self.ensure(thread, Scope::Frame);
            self.begin(thread, Scope::Label, label.map(|label| label.first(LONGEST_LABEL)));
            self.labels = self.labels.saturating_add(1);
            self.has_labels = true;
        }
    }

    pub fn pop_label(&mut self, thread: Thread) {
        if self.is_live() && self.labels > 0 {
            self.labels -= 1;
            self.end(thread, Scope::Label);
        }
    }

    pub fn bind_target(&mut self, thread: Thread, framebuffer: u64) {
        if core::mem::replace(&mut self.target, framebuffer) != framebuffer {
            self.finish(thread, Scope::Pass);
            self.with_segments(|segments| segments.before_rendering(thread));
        }
    }

    pub fn flush(&mut self, thread: Thread) {
        self.finish(thread, Scope::Batch);
    }

    pub fn end_frame(&mut self, thread: Thread) {
        self.run_program(thread, None);
        self.finish(thread, Scope::Pass);
        self.finish(thread, Scope::Batch);
        self.finish(thread, Scope::Frame);
        self.with_segments(|segments| segments.read(thread));
    }

    /// Runs `action` if the timers may call the driver now.
    pub fn with_timers(&mut self, action: impl FnOnce(&mut Timers)) {
        if self.is_live() {
            action(&mut self.timers);
        }
    }

    /// The context is about to stop being current, perhaps for good. That waits for the driver's thread anyway.
    pub fn leave(&mut self, thread: Thread) {
        self.flush(thread);
        self.with_segments(|segments| segments.read(thread));
        self.with_timers(|timers| timers.synchronise(thread));
    }

    /// The context is about to end while it is current.
    pub fn close(&mut self, thread: Thread) {
        self.run_program(thread, None);
        self.finish(thread, Scope::Pass);
        self.finish(thread, Scope::Batch);
        self.with_segments(|segments| segments.read(thread));
        if self.is_live() {
            self.timers.collect_last(thread);
            self.timers.mark(thread, Mark::Close, self.draws, None);
        }
        self.detail = Detail::Off;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::TestPool;
    use Mark::{Begin, End, StampAfterWork, StampBeforeWork};
    use framelight_wire::record::Tag;
    use framelight_wire::tracepoint::Point;

    fn marks_of(detail: Detail, calls: impl FnOnce(&mut Ranges, Thread)) -> Vec<Mark> {
        let pool = TestPool::new(1);
        calls(&mut Ranges::new(detail, Timers::stopped(1), None), Thread::writing_to(pool.stream()));
        pool.bodies(Tag::PointRecord).iter().map(|body| Point::parse(body).unwrap().0.mark).collect()
    }

    fn draw(ranges: &mut Ranges, thread: Thread) {
        ranges
            .before_work(thread, &framelight_api::FUNCTIONS[framelight_api::find(b"glDrawArrays").unwrap()]);
        ranges.after_draw(thread);
    }

    #[test]
    fn a_new_framebuffer_ends_the_pass_and_ranges_share_their_stamps() {
        let marks = marks_of(Detail::Ranges, |ranges, thread| {
            draw(ranges, thread);
            draw(ranges, thread);
            ranges.bind_target(thread, 1);
            draw(ranges, thread);
            ranges.end_frame(thread);
            assert_eq!(ranges.draws, 3);
        });
        let pass = [Begin(Scope::Pass), StampBeforeWork, StampAfterWork, End(Scope::Pass)];
        let opening = [Begin(Scope::Frame), Begin(Scope::Batch)];
        assert_eq!(marks, [&opening[..], &pass, &pass, &[End(Scope::Batch), End(Scope::Frame)]].concat());
    }

    #[test]
    fn a_program_with_labels_gets_no_passes_and_a_stray_pop_is_ignored() {
        let marks = marks_of(Detail::Ranges, |ranges, thread| {
            ranges.push_label(thread, None);
            draw(ranges, thread);
            ranges.pop_label(thread);
            ranges.pop_label(thread);
        });
        assert_eq!(
            marks,
            [
                Begin(Scope::Frame),
                Begin(Scope::Label),
                Begin(Scope::Batch),
                StampBeforeWork,
                StampAfterWork,
                End(Scope::Label)
            ]
        );
    }

    #[test]
    fn a_frame_with_no_work_and_a_list_being_compiled_leave_no_mark() {
        let marks = marks_of(Detail::Draws, |ranges, thread| {
            ranges.end_frame(thread);
            ranges.compiling_list = true;
            draw(ranges, thread);
            assert_eq!(ranges.draws, 0);
        });
        assert_eq!(marks, []);
    }
}
