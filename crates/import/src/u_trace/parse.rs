//! Tells the three dialects apart, and gathers their events into frames as the lines stream by.
//!
//! All are read leniently: a log shares its file with the program's own output, and a logger may have put
//! something before each line.

use super::lines::Lines;
use super::{Event, Frame, csv, json, number, pattern, refusal};
use regex::Regex;
use std::io::{self, Read};
use std::sync::LazyLock;

/// A frame is held until its end.
const MOST_EVENTS_IN_FRAME: u64 = 1 << 24;

/// Mesa pads the time to 16 digits, which tells it from a logger's timestamp.
static TEXT_EVENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^([0-9]{1,20})|[^0-9]([0-9]{16,20}))\s+[+-][0-9]+:\s*([\w.-]+):?\s*(.*)"));
static TEXT_FRAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:^(?i:END\s+OF\s+FRAME)|\bEND OF FRAME)\s+([0-9]+)(?:\s+\((?i:ctx)\s+([0-9]+)\))?")
});
static TEXT_BATCH_EDGE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\+---|\+----- NS|^(?i:ELAPSED:)|\bELAPSED: [0-9]+ ns"));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Text,
    Csv(csv::Header),
    Json { has_prefix: bool },
}

pub(super) fn event(time_ns: u64, name: &str, arguments: &str) -> Event {
    Event {
        time_ns,
        name: name.into(),
        arguments: arguments.trim_end_matches([',', ' ']).trim_start().into(),
    }
}

/// Gathers events, and hands each frame on when it has ended.
pub(super) struct Frames<'a> {
    pub current: Frame,
    pub events: u64,
    events_in_frame: u64,
    visit: &'a mut dyn FnMut(Frame),
    skipped_lines: u64,
    first_skipped: String,
}

impl Frames<'_> {
    pub fn begin_batch(&mut self) {
        if self.current.batches.last().is_none_or(|batch| !batch.is_empty()) {
            self.current.batches.push(Vec::new());
        }
    }

    pub fn add(&mut self, event: Event) -> io::Result<()> {
        self.events += 1;
        self.events_in_frame += 1;
        if self.events_in_frame > MOST_EVENTS_IN_FRAME {
            return Err(refusal(format!(
                "a frame of this u_trace log has over {MOST_EVENTS_IN_FRAME} events; cut it to the part that you need"
            )));
        }
        match self.current.batches.last_mut() {
            Some(batch) => batch.push(event),
            None => self.current.batches.push(vec![event]),
        }
        Ok(())
    }

    /// Notes an event that is u_trace's, but cannot be read.
    pub fn skip(&mut self, place: &str, reason: &str) {
        if self.skipped_lines == 0 {
            self.first_skipped = format!("{place}, because {reason}");
        }
        self.skipped_lines += 1;
    }

    /// Hands the frame on, unless it is empty, and starts the next.
    pub fn finish(&mut self) {
        let next = Frame { context: self.current.context, ..Frame::default() };
        let mut frame = std::mem::replace(&mut self.current, next);
        self.events_in_frame = 0;
        frame.batches.retain(|batch| !batch.is_empty());
        if !frame.batches.is_empty() {
            (self.visit)(frame);
        }
    }
}

fn add_text_line(line: &str, line_number: u64, frames: &mut Frames) -> io::Result<()> {
    if let Some(found) = TEXT_EVENT.captures(line) {
        let [time, name, arguments] = found.extract().1;
        match number(time) {
            Some(time_ns) => frames.add(event(time_ns, name, arguments))?,
            None => frames.skip(&format!("line {line_number}"), "its time is beyond any clock's"),
        }
    } else if let Some(found) = TEXT_FRAME.captures(line) {
        frames.current.number = number(&found[1]);
        frames.current.context = found.get(2).and_then(|context| context.as_str().parse().ok()).unwrap_or(0);
        frames.finish();
    } else if TEXT_BATCH_EDGE.is_match(line) {
        frames.begin_batch();
    }
    Ok(())
}

impl Dialect {
    /// Looks for the log in about the first `searched_bytes` of the text.
    pub fn of(input: impl Read, searched_bytes: u64) -> io::Result<Option<Self>> {
        let mut lines = Lines::new(input)?;
        let mut json = None;
        while lines.bytes_read < searched_bytes
            && let Some(line) = lines.next_line()
        {
            if TEXT_EVENT.is_match(line.trim()) {
                return Ok(Some(Self::Text));
            }
            if let Some(header) = csv::Header::of(&line) {
                return Ok(Some(Self::Csv(header)));
            }
            if line.contains("\"batches\"") {
                json = Some(Self::Json { has_prefix: json::has_prefix(&line) });
            }
            if json.is_some() && line.contains("\"time_ns\"") {
                return Ok(json);
            }
        }
        Ok(None)
    }

    /// Returns warnings of what could not be read. A log with no event at all is refused.
    pub(super) fn parse(self, input: impl Read, visit: &mut dyn FnMut(Frame)) -> io::Result<Vec<String>> {
        let mut lines = Lines::new(input)?;
        let mut frames = Frames {
            current: Frame::default(),
            events: 0,
            events_in_frame: 0,
            visit,
            skipped_lines: 0,
            first_skipped: String::new(),
        };
        match self {
            Self::Text => {
                while let Some(line) = lines.next_line() {
                    add_text_line(line.trim(), lines.number, &mut frames)?;
                }
            }
            Self::Csv(header) => {
                let mut parser = csv::Parser::new(header);
                while let Some(line) = lines.next_line() {
                    parser.add(&line, lines.number, &mut frames)?;
                }
            }
            Self::Json { has_prefix } => {
                let mut parser = json::Parser::new(has_prefix);
                while let Some(line) = lines.next_line() {
                    parser.add(&line, lines.is_unfinished, &mut frames)?;
                }
                parser.parse(&mut frames)?;
            }
        }
        frames.finish();

        let mut warnings = Vec::new();
        match frames.skipped_lines {
            0 => {}
            1 => warnings.push(format!("an event is left out: {}", frames.first_skipped)),
            count => warnings
                .push(format!("{count} events are left out, the first of them at {}", frames.first_skipped)),
        }
        if let Some(failure) = lines.failure {
            warnings.push(format!("the log cannot be read from line {} on: {failure}", lines.number));
        }
        if frames.events == 0 {
            warnings.insert(0, "this u_trace log has no event that can be read".into());
            return Err(refusal(warnings.join("; ")));
        }
        Ok(warnings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    const TEXT: &str = "hello\r\n+----- NS -----+ +-- Δ --+  +----- MSG -----\r\n\
        0000000000001000        +0: start_blit: width=64, label=a, \"b\", \r\n\
        0000000000001500      +500:    end_blit\r\nELAPSED: 500 ns\r\nEND OF FRAME 7 (ctx 2)\r\nEND OF FRAME 7 (ctx 2)\r\n";
    const CSV: &str = "\u{feff}Frame,Batch,Time_ns,Event,\n7,0,1000,start_blit,width=64, label=a, \"b\", ctx=2\n7,0,1500,end_blit,ctx=2\n\n";
    const JSON: &str = r#"[,{"ctx": 2, "frame": 7, "batches": [{"events": [
        {"event": "start_blit", "time_ns": "0000000000001000", "params": {"width": "64",
        "label": "a, "b""}}, {"event": "end_blit", "time_ns": "0000000000001500", "params": {}}"#;

    fn frames(text: &str) -> Vec<Frame> {
        let mut frames = Vec::new();
        let dialect = Dialect::of(text.as_bytes(), u64::MAX).unwrap().unwrap();
        dialect.parse(text.as_bytes(), &mut |frame| frames.push(frame)).unwrap();
        frames
    }

    #[test]
    fn the_three_dialects_give_the_same_frame() {
        let events = vec![event(1000, "start_blit", "width=64, label=a, \"b\""), event(1500, "end_blit", "")];
        let expected = [Frame { context: 2, number: Some(7), batches: vec![events] }];
        for text in [TEXT, CSV, JSON] {
            assert_eq!(frames(text), expected, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_log_with_a_part_replaced_converts_or_is_refused(dialect in 0..3usize, at: prop::sample::Index, lost in 0..40usize, noise in "[0-9,\"{}\n]{0,25}") {
            let mut text: Vec<_> = [TEXT, CSV, JSON][dialect].chars().collect();
            let at = at.index(text.len());
            text.splice(at..(at + lost).min(text.len()), noise.chars());
            let text: String = text.into_iter().collect();
            if let Some(dialect) = Dialect::of(text.as_bytes(), u64::MAX).unwrap()
                && let Err(error) = super::super::import(dialect, text.as_bytes(), Vec::new())
            {
                prop_assert_eq!(error.kind(), io::ErrorKind::InvalidData);
            }
        }
    }
}
