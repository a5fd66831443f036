//! Checks a `--frames` against the frames that a capture holds.

use super::Source;
use crate::terminal;
use framelight_analysis::calls::number_set::NumberSet;
use framelight_capture::{Capture, FrameNumber};
use framelight_replay::Frames;
use std::ops::Range;

type Span = Range<u64>;

/// As a user would write it, such as "frames 20-22,30".
fn describe(spans: &[Span]) -> String {
    let mut parts = Vec::new();
    for span in spans {
        let last = span.end - 1;
        parts.push(if span.start == last { last.to_string() } else { format!("{}-{last}", span.start) });
    }
    match spans {
        [] => "no frames".into(),
        [only] if only.end - only.start == 1 => format!("frame {}", only.start),
        _ => format!("frames {}", parts.join(",")),
    }
}

/// Splits what was asked for into the spans that are held and those that are not. `held` is in order.
fn split(asked: &NumberSet<FrameNumber>, held: &[Span]) -> (Vec<Span>, Vec<Span>) {
    let mut present = Vec::new();
    let mut absent = Vec::new();
    for span in asked.spans() {
        // A span such as `100-` asks only for whatever frames there are.
        let is_open = span.end().0 == u64::MAX;
        let end = span.end().0.saturating_add(1);
        let mut next = span.start().0;
        for part in held {
            let common = part.start.max(next)..part.end.min(end);
            if common.is_empty() {
                continue;
            }
            if next < common.start && !is_open {
                absent.push(next..common.start);
            }
            next = common.end;
            present.push(common);
        }
        if next < end && !is_open {
            absent.push(next..end);
        }
    }
    (present, absent)
}

impl Source {
    fn held_spans(&self, capture: &Capture) -> anyhow::Result<Vec<Span>> {
        let held = capture.held_frames(self.process(capture)?);
        Ok(held.into_iter().map(|span| span.start.0..span.end.0).collect())
    }

    /// Fails if the capture holds none of these frames.
    pub(super) fn require_any(
        &self,
        capture: &Capture,
        asked: &NumberSet<FrameNumber>,
    ) -> anyhow::Result<()> {
        let held = self.held_spans(capture)?;
        let (present, _) = split(asked, &held);
        anyhow::ensure!(
            !present.is_empty(),
            "{}: it has none of those frames; it has {}",
            self.file.display(),
            describe(&held)
        );
        Ok(())
    }

    /// Those of these frames that the capture holds. It warns of the others, and fails if there are only those.
    pub(super) fn choose_frames(
        &self,
        capture: &Capture,
        asked: &NumberSet<FrameNumber>,
    ) -> anyhow::Result<Frames> {
        self.require_any(capture, asked)?;
        let held = self.held_spans(capture)?;
        let (present, absent) = split(asked, &held);
        if !absent.is_empty() {
            terminal::warning(format_args!(
                "{}: it lacks {}; it has {}",
                self.file.display(),
                describe(&absent),
                describe(&held)
            ));
        }
        Ok(Frames(
            present.into_iter().map(|span| FrameNumber(span.start)..=FrameNumber(span.end - 1)).collect(),
        ))
    }
}
