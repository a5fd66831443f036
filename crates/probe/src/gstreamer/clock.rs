//! Decides when a thread inside a pipeline reads its CPU clock.
//!
//! A reading can cost more than a whole push. So the time between two notes is taken as CPU time if it is
//! too short to have slept in, and the clock is read only after a longer span, or every 2 ms.

use crate::core::per_thread::per_thread;
use crate::core::usage::{UsageReader, interval_ticks};
use framelight_wire::clock::{TickSource, Ticks, monotonic_ns};
use framelight_wire::pipeline::Reading;

/// A reading that seems to take longer was preempted.
const LONGEST_READING_NS: u64 = 20_000;

#[derive(Clone, Copy, Default)]
struct Schedule {
    last_note_ticks: Ticks,
    next_reading_ticks: Ticks,
}

per_thread! {
    static PIPELINE_SCHEDULE: Schedule;
}
per_thread! {
    static PIPELINE_USAGE: UsageReader;
}

/// Whether the calling thread has noted anything of a pipeline.
pub fn is_in_pipeline() -> bool {
    PIPELINE_SCHEDULE.get().last_note_ticks != Ticks(0)
}

/// Takes the time of a note, and returns whether it needs a reading.
#[inline(always)]
pub fn note_at(ticks: Ticks, source: TickSource) -> bool {
    PIPELINE_SCHEDULE.update(|schedule| {
        // About 10 µs.
        let is_long = ticks.wrapping_sub(schedule.last_note_ticks) > interval_ticks(source) / 200;
        schedule.last_note_ticks = ticks;
        is_long || ticks >= schedule.next_reading_ticks
    })
}

#[inline(never)]
pub fn read(source: TickSource) -> Reading {
    let start_ns = monotonic_ns();
    let earlier_sleeps = PIPELINE_USAGE.get().last.sleeps;
    let usage = PIPELINE_USAGE.update(UsageReader::read);
    // The reading's own time must not make the next span long.
    let ticks = source.now();
    PIPELINE_SCHEDULE
        .set(Schedule { last_note_ticks: ticks, next_reading_ticks: ticks + interval_ticks(source) });
    let own_ns = (monotonic_ns() - start_ns).min(LONGEST_READING_NS);
    Reading { cpu_ns: usage.cpu_ns, slept: usage.sleeps != earlier_sleeps, own_ns }
}

pub fn reset() {
    PIPELINE_SCHEDULE.set(Schedule::default());
    PIPELINE_USAGE.set(UsageReader::default());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_is_read_after_a_long_span_and_at_intervals() {
        let is_due_at = |ns| note_at(Ticks(ns), TickSource::Monotonic);
        PIPELINE_SCHEDULE.set(Schedule { last_note_ticks: Ticks(1000), next_reading_ticks: Ticks(30_000) });
        assert_eq!([2000, 12_000, 22_001, 29_000, 30_000].map(is_due_at), [false, false, true, false, true]);
    }
}
