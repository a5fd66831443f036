//! Writes what the window system told a process: the user's input, how presents are paced, and what became of
//! each.

use framelight_capture::{
    EventKind, Input, Pacing, Presentation, Refresh, Slice, ThreadId, ThreadWriter, Writer,
};
use framelight_wire::display as wire;
use std::io::Write;

/// A present's moment is read from one clock and its call's times from another, and they may disagree by
/// this much. The moment must still come before the end of the call.
const CLOCK_ERROR_NS: u64 = 1000;
/// A compositor may report a refresh that is about to begin. One further ahead than this is by another clock.
const LONGEST_FORECAST_NS: u64 = 100_000_000;
/// A picture that stays for longer has only its first refreshes drawn.
const MOST_REPEATS: u64 = 8;

#[derive(Default)]
pub struct Display {
    /// The owner of the slices that belong to no thread.
    process: Option<ThreadWriter>,
    latest_displayed_ns: Option<u64>,
}

impl Display {
    fn write_for_process(&mut self, pid: u32, slice: Slice, writer: &mut Writer<impl Write>) {
        let process = self.process.get_or_insert_with(|| ThreadWriter::new(ThreadId { pid, tid: 0 }));
        writer.event(process, EventKind::Slice(slice.into()));
    }

    pub fn add_input(
        &mut self,
        input: wire::Input,
        read_ns: u64,
        origin_ns: u64,
        thread: &mut ThreadWriter,
        writer: &mut Writer<impl Write>,
    ) {
        let arrival_ns = { input.arrival_monotonic_ns }.checked_sub(origin_ns).unwrap_or(read_ns);
        let input = Input { kind: input.kind, arrival_ns: arrival_ns.min(read_ns), read_ns };
        writer.event(thread, EventKind::Slice(input.to_slice().into()));
    }

    pub fn add_pacing(
        &mut self,
        told: wire::Pacing,
        time_ns: u64,
        pid: u32,
        writer: &mut Writer<impl Write>,
    ) {
        let wire::Pacing { surface, mode, swap_interval, images, refresh_ns, replaces } = told;
        let unless_zero = |number: u64| (number != 0).then_some(number);
        let pacing = Pacing {
            time_ns,
            surface,
            mode,
            swap_interval: (swap_interval != wire::Pacing::NO_INTERVAL).then_some(swap_interval.into()),
            images: unless_zero(images.into()),
            refresh_ns: unless_zero(refresh_ns),
            replaces: unless_zero(replaces),
        };
        self.write_for_process(pid, pacing.to_slice(), writer);
    }

    pub fn add_presentation(
        &mut self,
        reported: wire::Presentation,
        now_ns: u64,
        origin_ns: u64,
        pid: u32,
        writer: &mut Writer<impl Write>,
    ) {
        let Some(presentation) = presentation_of(reported, now_ns, origin_ns) else { return };
        self.write_for_process(pid, presentation.to_slice(), writer);

        // Windows that are shown in the same refresh, or reported out of order, add no refresh.
        let Some(displayed_ns) = presentation.displayed_ns else { return };
        let period_ns = presentation.refresh_ns;
        if self.latest_displayed_ns.is_some_and(|latest| displayed_ns <= latest + period_ns.unwrap_or(0) / 2)
        {
            return;
        }
        let earlier_ns = self.latest_displayed_ns.replace(displayed_ns);
        if let (Some(earlier_ns), Some(period_ns)) = (earlier_ns, period_ns) {
            for refresh in refreshes_between(earlier_ns, displayed_ns, period_ns) {
                self.write_for_process(pid, refresh.to_slice(), writer);
            }
        }
    }
}

/// `None` if its times cannot be true.
fn presentation_of(reported: wire::Presentation, now_ns: u64, origin_ns: u64) -> Option<Presentation> {
    let wire::Presentation { surface, present_monotonic_ns, displayed_monotonic_ns, refresh_ns } = reported;
    let present_ns = present_monotonic_ns.checked_sub(origin_ns)?.saturating_sub(CLOCK_ERROR_NS).min(now_ns);
    let mut displayed_ns = None;
    if displayed_monotonic_ns != 0 {
        let time_ns = displayed_monotonic_ns.checked_sub(origin_ns)?;
        if time_ns > now_ns + LONGEST_FORECAST_NS {
            return None;
        }
        // The X server stamps a picture that does not wait for a refresh with the time of the last one.
        displayed_ns = Some(time_ns.max(present_ns));
    }
    let refresh_ns = (1..=u32::MAX.into()).contains(&refresh_ns).then_some(refresh_ns);
    Some(Presentation { surface, present_ns, displayed_ns, refresh_ns })
}

/// The refreshes of a picture that was shown at `shown_ns` and replaced at `replaced_ns`.
fn refreshes_between(shown_ns: u64, replaced_ns: u64, period_ns: u64) -> impl Iterator<Item = Refresh> {
    let span_ns = replaced_ns - shown_ns;
    let count = ((span_ns + period_ns / 2) / period_ns).max(1);
    let edge_ns = move |index: u64| shown_ns + span_ns * index / count;
    (0..count.min(1 + MOST_REPEATS)).map(move |index| Refresh {
        start_ns: edge_ns(index),
        end_ns: edge_ns(index + 1),
        is_repeat: index > 0,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_picture_is_new_for_one_refresh_and_then_repeated() {
        let refreshes: Vec<_> = refreshes_between(100, 400, 101)
            .map(|refresh| (refresh.start_ns, refresh.end_ns, refresh.is_repeat))
            .collect();
        assert_eq!(refreshes, [(100, 200, false), (200, 300, true), (300, 400, true)]);
        assert_eq!(refreshes_between(0, 100_000, 100).last().map(|refresh| refresh.end_ns), Some(900));
    }

    #[test]
    fn a_display_time_by_another_clock_is_refused() {
        let displayed_at = |displayed_monotonic_ns| {
            let reported = wire::Presentation {
                surface: 1,
                present_monotonic_ns: 60_000,
                displayed_monotonic_ns,
                refresh_ns: 0,
            };
            presentation_of(reported, 30_000, 50_000).map(|presentation| presentation.displayed_ns)
        };
        assert_eq!(displayed_at(70_000), Some(Some(20_000)));
        assert_eq!(displayed_at(0), Some(None));
        assert_eq!(displayed_at(40_000), None);
        assert_eq!(displayed_at(u64::MAX), None);
    }
}
