use super::{JsonArray, Source, print};
use framelight_analysis::calls::{Search, Selection};
use framelight_analysis::describe;
use framelight_analysis::number_set::NumberSet;
use framelight_capture::Call;
use regex::Regex;
use std::fmt::Write;

/// Prints calls with named arguments and times, one a line
///
/// A line gives the call's id, its thread (if there are several), its frame, its start in seconds
/// since the program began, its duration, and the call.
#[derive(clap::Args)]
pub struct Dump {
    #[command(flatten)]
    source: Source,
    /// Only these frames, such as 7 or 10-20,35 or 100-
    #[arg(long, value_name = "SET")]
    frames: Option<NumberSet>,
    /// Only the calls with these ids
    #[arg(long, value_name = "SET")]
    calls: Option<NumberSet>,
    /// Only functions whose name matches or, if no name in the capture does, calls whose text matches
    #[arg(long, value_name = "REGEX")]
    grep: Option<Regex>,
    /// Print an array of objects, like rows of the `calls` table
    #[arg(long)]
    json: bool,
}

fn write_line(line: &mut String, call: &Call, id_width: usize, with_thread: bool) -> std::fmt::Result {
    write!(line, "{:<id_width$} ", call.id)?;
    if with_thread {
        write!(line, " @{:<7}", call.thread.tid)?;
    }
    match call.frame() {
        Some(frame) => write!(line, " frame {frame:<4}")?,
        None => line.push_str(" frame -   "),
    }
    let [start_ns, duration_ns] = call.times();
    match start_ns {
        Some(ns) => write!(line, " {:>3}.{:06} s ", ns / 1_000_000_000, ns / 1000 % 1_000_000)?,
        None => line.push_str("  "),
    }
    match duration_ns {
        Some(ns) => write!(line, "{:>7}.{:03} µs  ", ns / 1000, ns % 1000)?,
        None if call.duration_ns.is_none() => line.push_str("never returned  "),
        None => {}
    }
    describe::write_call(line, call);
    line.write_char('\n')
}

impl Dump {
    pub fn run(self) -> anyhow::Result<()> {
        let selection =
            Selection { pid: self.source.pid, ids: self.calls, frames: self.frames, starts_ns: None };
        self.source.read(|capture| {
            let search = Search::new(capture.names(), self.grep);
            let id_width = capture.summaries().next_back().map_or(1, |last| last.calls.end.to_string().len());
            let with_thread = capture.facts().threads.len() > 1;
            let (mut line, mut array) = (String::new(), JsonArray::default());
            print(|out| {
                selection.try_for_each(capture, |call| -> anyhow::Result<()> {
                    match search.finds(&call) {
                        false => {}
                        true if self.json => array.push(out, &describe::call_json(&call))?,
                        true => {
                            line.clear();
                            write_line(&mut line, &call, id_width, with_thread)?;
                            out.write_all(line.as_bytes())?;
                        }
                    }
                    Ok(())
                })?;
                Ok(if self.json { array.finish(out) } else { Ok(()) }?)
            })
        })
    }
}
