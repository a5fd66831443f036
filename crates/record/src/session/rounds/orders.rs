//! Pauses the recording, starts it again and detaches it, on the observer's orders.
//!
//! The writer decides exactly where a pause lies. The probes are told only so that they can save their work, and
//! they hear of it a moment late. So they rest for less than the whole pause: they are told just after it begins,
//! and a round before it ends. Every call outside the pause is then recorded.

use super::Session;
use crate::decode::process::{Life, Process};
use crate::session::observer::{Observer, Order, Standing};
use crate::sources::waits::OverdueFrames;
use framelight_capture::Fact;
use std::io::Write;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

impl<W: Write> Session<W> {
    /// Breaks if the recording is over.
    pub(super) fn obey(&mut self, observer: &mut dyn Observer) -> ControlFlow<()> {
        if self.is_starting {
            self.resume();
        }
        // In mid-run it is the probes that begin and end the pauses.
        if self.captures.is_some() {
            self.tell_probes();
        }
        match observer.next_order(self.standing()) {
            Some(order @ (Order::Start | Order::Stop)) if self.captures.is_some() => {
                self.captures_all = order == Order::Start;
                self.tell_probes();
            }
            Some(Order::Capture) => {
                self.asked_after = self.captures.as_ref().map(|captures| captures.completed());
                for control in self.processes.iter().filter_map(Process::control) {
                    control.captures.fetch_add(1, Relaxed);
                }
            }
            Some(Order::Start) if self.writer.is_paused() => {
                self.is_starting = true;
                self.tell_probes();
            }
            Some(Order::Stop) => self.stop(),
            Some(Order::Flush) => self.writer.flush(),
            Some(Order::Detach) => {
                self.detach();
                return ControlFlow::Break(());
            }
            Some(Order::Start) | None => {}
        }
        ControlFlow::Continue(())
    }

    fn standing(&mut self) -> Standing {
        let now_ns = self.timebase.now_ns();
        let reached = self.processes.iter().map(|process| self.writer.progress(process.pid).frames());
        let last_frame = reached.max().and_then(|frames| frames.checked_sub(1));
        Standing {
            is_paused: self.writer.is_paused(),
            program_pid: self.launched,
            now_ns,
            paused_ns: self.writer.paused_ns(now_ns),
            calls: self.writer.recorded_calls(),
            frames: self.processes.iter().map(|process| self.writer.recorded_frames(process.pid)).sum(),
            last_frame,
            captures: self.captures.as_ref().map_or(0, |captures| captures.completed()),
        }
    }

    fn are_probes_resting(&self) -> bool {
        self.can_probes_rest && self.writer.is_paused() && !self.is_starting
    }

    pub(super) fn tell_probes(&self) {
        for process in &self.processes {
            process.set_resting(self.are_probes_resting());
            if let Some((control, captures)) = process.control().zip(self.captures.as_ref()) {
                control.captures_all.store(self.captures_all.into(), Relaxed);
                // The process that draws may have started only after the request.
                if self.asked_after == Some(captures.completed()) {
                    control.captures.fetch_max(1, Relaxed);
                }
            }
        }
        if let Some(waits) = &self.waits {
            waits.set_paused(self.writer.is_paused() && !self.is_starting);
        }
    }

    fn stop(&mut self) {
        self.writer.pause(self.timebase.now_ns());
        self.tell_probes();
    }

    fn resume(&mut self) {
        let now_ns = self.timebase.now_ns();
        self.is_starting = false;
        self.writer.resume(now_ns);
        self.overdue = OverdueFrames::default();
        for process in &mut self.processes {
            process.resume(now_ns, &mut self.writer);
        }
    }

    fn detach(&mut self) {
        self.stop();
        self.writer.fact(Fact::Detached { time_ns: self.timebase.now_ns() });
        for process in &mut self.processes {
            if process.life == Life::Running {
                process.life = Life::Detached;
            }
        }
    }
}
