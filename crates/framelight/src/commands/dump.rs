use super::{JsonArray, Source, print};
use framelight_analysis::calls::number_set::NumberSet;
use framelight_analysis::calls::{Search, Selection, describe};
use framelight_analysis::handles::Labels;
use framelight_analysis::objects::read_labels;
use framelight_capture::{Call, CallId, Capture, FrameNumber};
use regex::Regex;

/// Prints calls with their arguments and times, one per line
///
/// A line gives the call's id, its thread (if there are several), its frame, its start in seconds
/// since the program began, its duration, and the call.
#[derive(clap::Args)]
pub struct Dump {
    #[command(flatten)]
    source: Source,
    /// Only these frames, as in `7`, `10-20,35` or `100-`
    #[arg(long, value_name = "SET")]
    frames: Option<NumberSet<FrameNumber>>,
    /// Only the calls with these ids
    #[arg(long, value_name = "SET")]
    calls: Option<NumberSet<CallId>>,
    /// Only calls of functions whose name matches; if no function's name does, calls whose text matches
    #[arg(long, value_name = "REGEX")]
    grep: Option<Regex>,
    /// Print an array of objects, like rows of the `calls` table
    #[arg(long)]
    json: bool,
}

/// Appends a number, filled on the left to `width`. `write!` would take most of a dump's time.
fn push_right_aligned(line: &mut String, number: u64, width: usize, filler: char) {
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(number);
    for _ in digits.len()..width {
        line.push(filler);
    }
    line.push_str(digits);
}

/// Appends a label and a number, with spaces after the number to make up `width`.
fn push_left_aligned(line: &mut String, label: &str, number: u64, width: usize) {
    line.push_str(label);
    let end = line.len() + width;
    push_right_aligned(line, number, 0, ' ');
    for _ in line.len()..end {
        line.push(' ');
    }
}

/// Appends `number` divided by ten to the power of `decimals`.
fn push_decimal(line: &mut String, number: u64, width: usize, decimals: u32, unit: &str) {
    push_right_aligned(line, number / 10u64.pow(decimals), width, ' ');
    line.push('.');
    push_right_aligned(line, number % 10u64.pow(decimals), decimals as usize, '0');
    line.push_str(unit);
}

fn write_line(line: &mut String, call: &Call, labels: &Labels, id_width: usize, with_thread: bool) {
    push_left_aligned(line, "", call.id.0, id_width);
    if with_thread {
        push_left_aligned(line, "  @", call.thread.tid.into(), 7);
    }
    let label = if with_thread { " frame " } else { "  frame " };
    match call.frame() {
        Some(frame) => push_left_aligned(line, label, frame.0, 4),
        None => line.extend([label, "-   "]),
    }
    line.push(' ');
    let [start_ns, duration_ns] = call.times();
    match start_ns {
        Some(ns) => push_decimal(line, ns / 1000, 3, 6, " s "),
        None => line.push(' '),
    }
    match duration_ns {
        Some(ns) => push_decimal(line, ns, 7, 3, " µs  "),
        None if call.duration_ns.is_none() => line.push_str("never returned  "),
        None => {}
    }
    describe::write_call(line, call, labels);
    line.push('\n');
}

impl Dump {
    pub fn run(self) -> anyhow::Result<()> {
        let selection =
            Selection { pid: self.source.pid, ids: self.calls, frames: self.frames, starts_ns: None };
        self.source.read(|capture| {
            // The search is cut short at the first call.
            let has_calls = selection.try_for_each(capture, |_| Err(())).is_err();
            if !has_calls {
                crate::terminal::note(
                    "it has no such calls; `framelight report` says how many calls and frames there are, \
                     and they count from 0",
                );
            }
            let search = Search::new(capture.names(), self.grep);
            let labels = read_labels(capture);
            if self.json {
                print_objects(capture, &selection, &search, &labels)
            } else {
                print_lines(capture, &selection, &search, &labels)
            }
        })
    }
}

fn print_lines(
    capture: &Capture,
    selection: &Selection,
    search: &Search,
    labels: &Labels,
) -> anyhow::Result<()> {
    let id_width = capture.summaries().next_back().map_or(1, |last| last.calls.end.to_string().len());
    let with_thread = capture.facts().threads.len() > 1;
    let write = |text: &mut String, call: &Call| {
        if search.finds(call, labels) {
            write_line(text, call, labels, id_width, with_thread);
        }
    };
    print(|out| Ok(selection.write_all(capture, write, |text| out.write_all(text.as_bytes()))?))
}

fn print_objects(
    capture: &Capture,
    selection: &Selection,
    search: &Search,
    labels: &Labels,
) -> anyhow::Result<()> {
    print(|out| {
        let mut array = JsonArray::default();
        selection.try_for_each(capture, |call| {
            if !search.finds(&call, labels) {
                return Ok(());
            }
            let mut object = describe::call_json(&call);
            if let Some(names) = describe::labels_json(&call, labels) {
                object["labels"] = names;
            }
            array.push(out, &object)
        })?;
        Ok(array.finish(out)?)
    })
}
