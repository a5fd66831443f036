//! Says what happened in a burst or a stall, and what to do about it.

use super::bursts::QUIET_NS;
use super::findings::listed;
use super::{Burst, BurstCause, DropReason, Loss, Pipeline, Stall};
use crate::units::{counted, duration};

/// A time since the recording began. It keeps its hundredths, however long the run.
fn moment(ns: u64) -> String {
    format!("{:.2} s", ns as f64 / 1e9)
}

impl Pipeline {
    fn title_of(&self, element: usize) -> &str {
        self.title(&self.elements[element])
    }

    fn describe_loss(&self, loss: &Loss) -> String {
        let name = self.title_of(loss.element);
        match loss.reason {
            DropReason::Late | DropReason::Qos => format!("{name} dropped {}", counted(loss.count, "buffer")),
            DropReason::Leak => format!("{name} leaked {}", counted(loss.count, "buffer")),
            DropReason::Lost => format!("{name} missed {}", counted(loss.count, "RTP packet")),
        }
    }

    fn describe_harm(&self, burst: &Burst) -> String {
        const MOST_NAMED: usize = 3;
        let mut losses = burst.losses.clone();
        losses.sort_by_key(|loss| std::cmp::Reverse(loss.count));
        let mut parts: Vec<_> = losses.iter().take(MOST_NAMED).map(|loss| self.describe_loss(loss)).collect();
        if losses.len() > MOST_NAMED {
            parts.push(format!(
                "{} dropped some",
                counted((losses.len() - MOST_NAMED) as u64, "other element")
            ));
        }
        if parts.is_empty() {
            let worst = duration(burst.worst_late_ns.unwrap_or(0));
            let bound = if burst.late > 1 { "up to " } else { "" };
            return format!("{} came {bound}{worst} late", counted(burst.late, "buffer"));
        }
        listed(parts)
    }

    /// `doing` is what a stalled element did, as in "slept in `load`".
    pub fn describe_burst(&self, burst: &Burst, doing: Option<&str>) -> String {
        let harm = self.describe_harm(burst);
        let [start, end] = [burst.start_ns, burst.end_ns].map(moment);
        let may_go_on = self.coverage.cut_ns.is_some_and(|ns| ns.saturating_sub(burst.end_ns) < QUIET_NS);
        let when = if start == end {
            format!("At {start}")
        } else if may_go_on {
            format!("From {start} to at least {end}")
        } else {
            format!("From {start} to {end}")
        };
        let Some(cause) = burst.cause else { return format!("{when}, {harm}; the cause is not known.") };
        let name = self.title_of(cause.element());
        match cause {
            BurstCause::Stall { start_ns, dur_ns, .. } => {
                let doing = doing.map(|doing| format!(": it {doing}")).unwrap_or_default();
                format!(
                    "At {}, {harm} because {name} stalled for {}{doing}.",
                    moment(start_ns),
                    duration(dur_ns)
                )
            }
            BurstCause::Overload { buffer_ns, thread_ns, interval_ns, .. } => {
                let mut takes = format!("{name} takes {} for each buffer", duration(buffer_ns));
                if buffer_ns < interval_ns {
                    takes += &format!(", its thread {} in all", duration(thread_ns));
                }
                format!("{when}, {harm} because {takes}, and one is due every {}.", duration(interval_ns))
            }
            BurstCause::Slowest { buffer_ns, .. } => format!(
                "{when}, {harm}; the slowest element downstream is {name}, at {} for each buffer.",
                duration(buffer_ns)
            ),
            BurstCause::Wait { buffer_ns, .. } => format!(
                "{when}, {harm}; {name} waits {} with each buffer, for the clock or its output.",
                duration(buffer_ns)
            ),
            BurstCause::Gap { element } if self.elements[element].is_source() => {
                format!("{when}, {harm}, which did not reach {name} in time.")
            }
            BurstCause::Gap { .. } => format!("{when}, {harm}, first missing from the output of {name}."),
        }
    }

    /// `doing` is as for a burst.
    pub fn describe_stall(&self, stall: &Stall, doing: Option<&str>) -> String {
        let name = self.title_of(stall.element);
        let rest = if stall.has_ended { "" } else { ", and had not gone on when the recording stopped" };
        let doing = doing.map(|doing| format!(": it {doing}")).unwrap_or_default();
        format!("At {}, {name} stalled for {}{rest}{doing}.", moment(stall.start_ns), duration(stall.dur_ns))
    }

    pub(super) fn advice_for(&self, cause: BurstCause) -> String {
        let is_source = self.elements[cause.element()].is_source();
        let name = self.title_of(cause.element());
        match cause {
            BurstCause::Stall { .. } if is_source => {
                format!("Look at what feeds {name}, or give the pipeline more latency than its longest gap.")
            }
            BurstCause::Stall { .. } => format!(
                "Move what stalls {name} off its streaming thread, or give the pipeline more latency than the \
                 stall and a `queue` that holds as much."
            ),
            BurstCause::Overload { buffer_ns, interval_ns, .. } if buffer_ns < interval_ns => {
                format!(
                    "Put a `queue` beside {name}, so that the rest of its thread's work runs in parallel."
                )
            }
            BurstCause::Overload { .. } | BurstCause::Slowest { .. } => {
                format!("Make {name} faster, or send it fewer or smaller buffers.")
            }
            BurstCause::Wait { buffer_ns, .. } => format!(
                "If {name} waits for the clock, let the queue hold more than {}. If it waits for its output, \
                 send it fewer or smaller buffers.",
                duration(buffer_ns)
            ),
            BurstCause::Gap { .. } if is_source => format!(
                "Look at the network and the sender, and at the size of the socket's buffer in {name}. \
                 Retransmission or error correction can make up for losses."
            ),
            BurstCause::Gap { .. } => {
                format!("Look at why {name} drops packets, or holds them for too long.")
            }
        }
    }
}
