//! Reads the three dialects. All are read leniently: a log shares its file with the program's own
//! output, and its JSON is often not valid.

use super::{Event, Frame};
use regex::Regex;
use std::sync::LazyLock;

/// Far above any GPU's clock or frame count.
const MAX_NUMBER: u64 = 1 << 59;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static TEXT_EVENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(\d{1,20})\s+[+-]\d+:\s*([\w.-]+):?\s*(.*)$"));
static TEXT_FRAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^END\s+OF\s+FRAME\s+(\d+)(?:\s+\(ctx (\d+)\))?"));
static CSV_EVENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^"?(\d+)"?\s*[,;\t]\s*"?(\d+)"?\s*[,;\t]\s*"?(\d+)"?\s*[,;\t]\s*"?([\w.-]+)"?\s*[,;\t]?(.*?)(?:(?:, )?\bctx=(\d+))?$"#,
    )
});
static JSON_MEMBER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?s)"(ctx|frame|time_ns)"\s*:\s*"?(\d+)|"(event)"\s*:\s*"([^"]*)|"(params)"\s*:\s*\{(.*?)\}\s*\}|"(events)"\s*(:)"#,
    )
});
static JSON_PARAM: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(^\s*|"\s*,\s*)"(\w+)"\s*:\s*""#));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Text,
    Csv,
    Json,
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r']).map(|line| line.trim_start_matches('\u{feff}').trim())
}

fn number(digits: &str) -> Option<u64> {
    digits.parse().ok().filter(|&number| number < MAX_NUMBER)
}

fn event(time: &str, name: &str, arguments: &str) -> Option<Event> {
    Some(Event {
        time_ns: number(time)?,
        name: name.into(),
        arguments: arguments.trim_end_matches([',', ' ']).trim_start().into(),
    })
}

impl Frame {
    fn add(&mut self, event: Option<Event>) {
        if self.batches.is_empty() {
            self.batches.push(Vec::new());
        }
        self.batches.last_mut().into_iter().zip(event).for_each(|(batch, event)| batch.push(event));
    }

    /// Hands the frame on, unless it is empty, and starts the next.
    fn finish(&mut self, visit: &mut impl FnMut(Frame)) {
        let mut frame = std::mem::replace(self, Self { context: self.context, ..Self::default() });
        frame.batches.retain(|batch| !batch.is_empty());
        if !frame.batches.is_empty() {
            visit(frame);
        }
    }
}

impl Dialect {
    pub fn of(text: &str) -> Option<Self> {
        let is_header = |line: &str| {
            line.replace(['"', ' ', ',', ';', '\t'], "").eq_ignore_ascii_case("framebatchtime_nsevent")
        };
        match lines(text).find(|line| TEXT_EVENT.is_match(line) || is_header(line)) {
            Some(line) => Some(if is_header(line) { Self::Csv } else { Self::Text }),
            None => ["\"batches\"", "\"time_ns\""]
                .iter()
                .all(|member| text.contains(member))
                .then_some(Self::Json),
        }
    }

    pub(super) fn parse(self, text: &str, mut visit: impl FnMut(Frame)) {
        let mut frame = Frame::default();
        match self {
            Self::Text => lines(text).for_each(|line| text_line(line, &mut frame, &mut visit)),
            Self::Csv => csv(text, &mut frame, &mut visit),
            Self::Json => json(text, &mut frame, &mut visit),
        }
        frame.finish(&mut visit);
    }
}

fn text_line(line: &str, frame: &mut Frame, visit: &mut impl FnMut(Frame)) {
    if let Some(found) = TEXT_EVENT.captures(line) {
        frame.add(event(&found[1], &found[2], &found[3]));
    } else if let Some(found) = TEXT_FRAME.captures(line) {
        (frame.number, frame.context) =
            (number(&found[1]), found.get(2).and_then(|context| context.as_str().parse().ok()).unwrap_or(0));
        frame.finish(visit);
    } else if line.starts_with("+---")
        || line.get(..8).is_some_and(|start| start.eq_ignore_ascii_case("ELAPSED:"))
    {
        frame.batches.push(Vec::new());
    }
}

fn csv(text: &str, frame: &mut Frame, visit: &mut impl FnMut(Frame)) {
    let mut batch = None;
    for found in lines(text).filter_map(|line| CSV_EVENT.captures(line)) {
        let place =
            (number(&found[1]), found.get(6).and_then(|context| context.as_str().parse().ok()).unwrap_or(0));
        if place != (frame.number, frame.context) {
            frame.finish(visit);
            (frame.number, frame.context) = place;
        }
        if std::mem::replace(&mut batch, number(&found[2])) != batch {
            frame.batches.push(Vec::new());
        }
        frame.add(event(&found[3], &found[4], &found[5]));
    }
}

fn json(text: &str, frame: &mut Frame, visit: &mut impl FnMut(Frame)) {
    let mut name = "";
    for found in JSON_MEMBER.captures_iter(text) {
        match found.extract().1 {
            [member @ ("ctx" | "frame"), value] => {
                frame.finish(visit);
                match member {
                    "ctx" => frame.context = value.parse().unwrap_or(0),
                    _ => frame.number = number(value),
                }
            }
            ["events", _] => frame.batches.push(Vec::new()),
            ["event", value] => name = value,
            ["time_ns", value] => frame.add(event(value, name, "")),
            [_, params] => {
                let listed = JSON_PARAM.replace_all(params, ", $2=");
                let listed = listed.trim_start_matches(", ").trim_start_matches("unstructured=").trim();
                if let Some(last) = frame.batches.last_mut().and_then(|batch| batch.last_mut()) {
                    last.arguments = listed.strip_suffix('"').unwrap_or(listed).into();
                }
            }
        }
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
        Dialect::of(text).into_iter().for_each(|dialect| dialect.parse(text, |frame| frames.push(frame)));
        frames
    }

    #[test]
    fn the_three_dialects_give_the_same_frame() {
        let events = [event("1000", "start_blit", "width=64, label=a, \"b\""), event("1500", "end_blit", "")];
        let expected =
            [Frame { context: 2, number: Some(7), batches: vec![events.into_iter().flatten().collect()] }];
        for text in [TEXT, CSV, JSON] {
            assert_eq!(frames(text), expected, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_log_with_a_part_replaced_still_converts(dialect in 0..3usize, at: prop::sample::Index, lost in 0..40usize, noise in "[0-9,\"{}\n]{0,25}") {
            let mut text: Vec<_> = [TEXT, CSV, JSON][dialect].chars().collect();
            let at = at.index(text.len());
            text.splice(at..(at + lost).min(text.len()), noise.chars());
            let text: String = text.into_iter().collect();
            prop_assert!(Dialect::of(&text).is_none_or(|dialect| super::super::import(dialect, &text, Vec::new()).is_ok()));
        }
    }
}
