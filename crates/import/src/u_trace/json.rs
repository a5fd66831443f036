//! The JSON dialect. Mesa's JSON is often not valid, so its members are picked out by their names.

use super::frames::{Frames, event, refusal};
use super::lines::pattern;
use super::numbers::number;
use framelight_capture::FrameNumber;
use regex::Regex;
use std::io;
use std::sync::LazyLock;

/// Text is gathered up to this size, and then parsed up to its last event, which may not be whole yet.
const CHUNK_BYTES: usize = 1 << 20;

/// Each alternative captures the name of a member and its value.
static MEMBER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?s)"(ctx|frame|time_ns)"\s*:\s*"?(\d[\d.eE+]*)|"(event)"\s*:\s*"([^"]*)|"(params)"\s*:\s*\{(.*?)\}\s*\}|"(events)"\s*(:)"#,
    )
});
/// This matches from the end of one parameter to the start of the value of the next.
static PARAM: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(^\s*|"\s*,\s*)"(\w+)"\s*:\s*""#));
/// Mesa writes the time before the parameters, so a time after them shows that the members were sorted.
static SORTED_EVENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\}\s*,\s*"time_ns"\s*:"#));

#[derive(Default)]
pub struct Parser {
    /// A logger has put something before each line.
    has_prefix: bool,
    is_inside_line: bool,
    text: String,
    /// The name of the event whose time comes next.
    name: Option<String>,
}

/// What comes before the first quote or brace of a line, and the rest.
fn split_prefix(line: &str) -> (&str, &str) {
    line.split_at(line.find(['"', '{', '}']).unwrap_or(line.len()))
}

pub fn has_prefix(line: &str) -> bool {
    split_prefix(line).0.contains(char::is_alphanumeric)
}

fn reordered() -> io::Error {
    refusal("the members of this u_trace log are not in Mesa's order, as after `jq --sort-keys`; open the log that Mesa wrote".into())
}

impl Parser {
    pub fn new(has_prefix: bool) -> Self {
        Self { has_prefix, ..Self::default() }
    }

    pub fn add(&mut self, mut line: &str, is_unfinished: bool, frames: &mut Frames) -> io::Result<()> {
        if self.has_prefix && !self.is_inside_line {
            let (prefix, rest) = split_prefix(line);
            if prefix.trim_end().ends_with(',') {
                self.text.push(',');
            }
            line = rest;
        }
        self.text.push_str(line);
        self.is_inside_line = is_unfinished;
        if !is_unfinished {
            self.text.push('\n');
        }
        if self.text.len() < CHUNK_BYTES {
            return Ok(());
        }
        let end = self.text.rfind("\"event\"").filter(|&start| start > 0).unwrap_or(self.text.len());
        let rest = self.text.split_off(end);
        self.parse(frames)?;
        self.text = rest;
        Ok(())
    }

    /// Parses the text that has been gathered.
    pub fn parse(&mut self, frames: &mut Frames) -> io::Result<()> {
        for found in MEMBER.captures_iter(&self.text) {
            let [member, value] = found.extract().1;
            if member == "params" {
                if SORTED_EVENT.is_match(&found[0]) {
                    return Err(reordered());
                }
                let listed = PARAM.replace_all(value, ", $2=");
                let listed = listed.trim_start_matches(", ").trim_start_matches("unstructured=").trim();
                if let Some(last) = frames.current.batches.last_mut().and_then(|batch| batch.last_mut()) {
                    last.arguments = listed.strip_suffix('"').unwrap_or(listed).into();
                }
                continue;
            }
            let whole = || {
                let digits = value.trim_end_matches('0').strip_suffix('.').unwrap_or(value);
                number(digits)
            };
            match member {
                "ctx" => {
                    frames.finish();
                    frames.current.context = whole().and_then(|context| context.try_into().ok()).unwrap_or(0);
                }
                "frame" => {
                    frames.finish();
                    frames.current.number = whole().map(FrameNumber);
                }
                "events" => frames.begin_batch(),
                "event" => {
                    if let Some(untimed) = self.name.replace(value.into()) {
                        frames.skip(&format!("the event {untimed:.40}"), "it has no time_ns");
                    }
                }
                _ => match (self.name.take(), whole()) {
                    (Some(name), Some(time_ns)) => frames.add(event(time_ns, &name, ""))?,
                    (Some(_), None) => {
                        return Err(refusal(format!(
                            "the time_ns {value:.40} is no plain whole number; open the log that Mesa wrote"
                        )));
                    }
                    (None, _) if frames.events == 0 && !frames.current.batches.is_empty() => {
                        return Err(reordered());
                    }
                    (None, _) => {}
                },
            }
        }
        Ok(())
    }
}
