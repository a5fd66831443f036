//! Tells the three dialects apart, and gathers their events into frames as the lines stream by.
//!
//! All are read leniently: a log shares its file with the program's own output, and a logger may have put
//! something before each line.

use super::frames::{Frame, Frames, refusal};
use super::lines::Lines;
use super::{csv, json, text};
use std::io::{self, Read};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Text,
    Csv(csv::Header),
    Json { has_prefix: bool },
}

impl Dialect {
    /// Looks for the log in about the first `searched_bytes` of the text.
    pub fn of(input: impl Read, searched_bytes: u64) -> io::Result<Option<Self>> {
        let mut lines = Lines::new(input)?;
        let mut json = None;
        while lines.bytes_read < searched_bytes
            && let Some(line) = lines.next_line()
        {
            if text::is_event(line.trim()) {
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
        let mut frames = Frames::new(visit);
        match self {
            Self::Text => {
                while let Some(line) = lines.next_line() {
                    text::add_line(line.trim(), lines.number, &mut frames)?;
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

        let mut warnings: Vec<_> = frames.warning_of_skipped().into_iter().collect();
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
    use super::super::frames::event;
    use super::*;
    use framelight_capture::FrameNumber;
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
        let expected = [Frame { context: 2, number: Some(FrameNumber(7)), batches: vec![events] }];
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
