mod rows;

use super::{nanoseconds, print_json, stop_flag};
use crate::terminal;
use anyhow::Context;
use clap::ValueHint;
use framelight_analysis::units::counted;
use framelight_export::output;
use framelight_files::Output;
use framelight_gpu_monitor::{CounterRequest, CounterSource, Machine, Sets};
use rows::{Form, Rows, TIMESTAMP};
use std::ffi::OsString;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const LIST: &str = "list";

/// Prints samples of a GPU's counters: a table on a terminal, and CSV otherwise
///
/// Without --metric or --columns it prints the GPU's sensors. It runs until Ctrl-C, or until the program
/// that it was given ends. The flags are those of gputop-wrapper.
#[derive(clap::Args)]
pub struct Monitor {
    /// One of Intel's metric sets, such as RenderBasic; `list` names them
    #[arg(short, long, value_name = "SET")]
    metric: Option<String>,
    /// The counters to print, or Timestamp, separated by commas; or `all`; `list` names them
    #[arg(short, long, value_name = "A,B", value_delimiter = ',')]
    columns: Vec<String>,
    /// The time that each row covers; it may be as short as microseconds
    #[arg(short = 'P', long, value_name = "SECONDS", default_value = "1", value_parser = nanoseconds)]
    period: u64,
    /// Stop after this long
    #[arg(short, long, value_name = "SECONDS", value_parser = nanoseconds)]
    duration: Option<u64>,
    /// Begin with a row of each counter's highest possible value
    #[arg(short = 'M', long, conflicts_with = "json")]
    max: bool,
    /// Print CSV of plain numbers even on a terminal
    #[arg(short = 'n', long)]
    no_human_units: bool,
    /// Print no header
    #[arg(short = 'N', long)]
    no_headers: bool,
    /// Print an array of objects
    #[arg(long)]
    json: bool,
    /// Write the rows here, replacing what is there
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    /// Write the program's standard output here [default: standard error, or standard output with --output]
    #[arg(short = 'O', long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    child_output: Option<PathBuf>,
    /// Go on for this long after the program has ended
    #[arg(short = 'w', long, value_name = "SECONDS", default_value = "0", value_parser = nanoseconds)]
    max_inactive_time: u64,
    /// A card, such as card1, or a PCI address [default: the first]
    #[arg(long, value_name = "GPU")]
    device: Option<String>,
    /// Count only one i915 context or xe queue of a process
    #[arg(long, value_name = "PID:ID", value_parser = context)]
    context: Option<(u32, u32)>,
    /// Read from a `framelight serve`: give its URL, or HOST[:PORT] with the token in FRAMELIGHT_TOKEN
    #[arg(long, short = 'H', visible_alias = "host", value_name = "ADDRESS")]
    connect: Option<String>,
    /// The port of that server
    #[arg(short, long, value_name = "N")]
    port: Option<u16>,
    /// A program to run while sampling, and its arguments
    #[arg(trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

fn context(text: &str) -> Result<(u32, u32), &'static str> {
    text.split_once(':')
        .and_then(|(pid, id)| pid.parse().ok().zip(id.parse().ok()))
        .ok_or("give two numbers, such as 4242:1")
}

/// Why sampling ended early.
enum Stop {
    /// The source of the samples failed. The rows so far are kept.
    Feed(anyhow::Error),
    Writing(io::Error),
}

fn create(path: &Path) -> anyhow::Result<Output> {
    output::spare_captures(path, None)?;
    Output::create_growing(path).with_context(|| output::cannot_write(path))
}

impl Monitor {
    /// Lists the sets, or the counters of the one that is `wanted`.
    fn list(&self, Sets { mut sets, refusal }: Sets, wanted: Option<&str>) -> anyhow::Result<()> {
        if let Some(wanted) = wanted {
            if !sets.iter().any(|set| set.name.eq_ignore_ascii_case(wanted)) {
                let suggestion = framelight_formulas::suggest(wanted, sets.iter().map(|set| &*set.name));
                anyhow::bail!(refusal.unwrap_or(format!("this GPU has no set {wanted}; {suggestion}")));
            }
            sets.retain(|set| set.name.eq_ignore_ascii_case(wanted));
        } else if let Some(refusal) = refusal {
            terminal::warning(refusal);
        }
        if self.json {
            return print_json(&sets);
        }
        Ok(terminal::print(|screen| {
            for set in &sets {
                if wanted.is_some() {
                    terminal::metrics::draw(screen, &set.name, &set.device, &set.counters);
                } else {
                    let count = counted(set.counters.len() as u64, "counter");
                    screen.paragraph("", &format!("{:<32} {count}", set.name));
                }
            }
        })?)
    }

    fn start_program(&self, child_output: Option<&Output>) -> anyhow::Result<Option<Child>> {
        let Some((program, arguments)) = self.command.split_first() else { return Ok(None) };
        let out = match (child_output, &self.output) {
            (Some(output), _) => output.file().try_clone()?.into(),
            (_, Some(_)) => Stdio::inherit(),
            _ => io::stderr().into(),
        };
        let child = Command::new(program).args(arguments).stdout(out).spawn();
        Ok(Some(child.with_context(|| format!("cannot run {}", program.display()))?))
    }

    /// Writes rows until it is time to stop. `child` becomes `None` when the program ends.
    fn follow(
        &self,
        feed: &mut dyn CounterSource,
        rows: &mut Rows,
        child: &mut Option<Child>,
        stop: &AtomicBool,
    ) -> Result<(), Stop> {
        let after = |ns| Instant::now().checked_add(Duration::from_nanos(ns));
        let mut deadline = self.duration.and_then(after);
        while !stop.load(Relaxed) && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            std::thread::sleep(Duration::from_millis(10));
            let samples = feed.read().context("the samples so far are kept, but there are no more");
            rows.add(samples.map_err(Stop::Feed)?).map_err(Stop::Writing)?;
            if let Some(status) = child.as_mut().and_then(|child| child.try_wait().ok()?) {
                if !status.success() {
                    terminal::warning(format_args!("the program ended with {status}"));
                }
                *child = None;
                deadline = [deadline, after(self.max_inactive_time)].into_iter().flatten().min();
            }
        }
        let (last, totals) = feed.finish();
        if totals.losses > 0 {
            let times = counted(totals.losses, "time");
            terminal::warning(format_args!(
                "reports were lost {times}, which leaves gaps; use a longer period"
            ));
        }
        rows.add(last).map_err(Stop::Writing)
    }

    pub fn run(self) -> anyhow::Result<()> {
        let address = match (&self.connect, self.port) {
            (host, Some(port)) => Some(format!("{}:{port}", host.as_deref().unwrap_or("localhost"))),
            (address, None) => address.clone(),
        };
        let machine = Machine::at(address.as_deref())?;
        if self.metric.as_deref() == Some(LIST) {
            return self.list(machine.sets(self.device.as_deref())?, None);
        }
        if self.columns == [LIST] {
            let set = self.metric.as_deref().unwrap_or("sensors");
            return self.list(machine.sets(self.device.as_deref())?, Some(set));
        }
        self.sample(machine)
    }

    fn form(&self) -> Form {
        if self.json {
            Form::Json(Default::default())
        } else if self.output.is_none() && io::stdout().is_terminal() && !self.no_human_units {
            Form::Table
        } else {
            Form::Csv
        }
    }

    fn sample(self, machine: Machine) -> anyhow::Result<()> {
        let stop = stop_flag()?;
        let mut names = self.columns.clone();
        names.retain(|name| !name.trim().eq_ignore_ascii_case(TIMESTAMP));
        let mut feed = machine.open(&CounterRequest {
            set: self.metric.clone(),
            names,
            device: self.device.clone(),
            period_ns: self.period,
            context: self.context,
        })?;
        let row_output = self.output.as_deref().map(create).transpose()?;
        let child_output =
            self.child_output.as_deref().filter(|_| !self.command.is_empty()).map(create).transpose()?;
        let out: Box<dyn Write> = match &row_output {
            Some(output) => Box::new(output.file().try_clone()?),
            None => Box::new(io::stdout()),
        };
        let mut rows = Rows::new(BufWriter::new(out), self.form(), feed.set(), &self.columns);
        rows.begin(!self.no_headers, self.max.then_some(self.period))?;
        let mut child = self.start_program(child_output.as_ref())?;
        let followed = self.follow(&mut *feed, &mut rows, &mut child, &stop);
        if followed.is_ok()
            && let Some(child) = &child
        {
            let pid = rustix::process::Pid::from_child(child);
            let _ = rustix::process::kill_process(pid, rustix::process::Signal::TERM);
        }
        let outcome = match followed {
            Ok(()) => Ok(()),
            Err(Stop::Feed(error)) => Err(error),
            Err(Stop::Writing(error)) => return Err(error).context("cannot write the rows"),
        };
        rows.finish().context("cannot write the rows")?;
        for (output, path) in
            [row_output.zip(self.output), child_output.zip(self.child_output)].into_iter().flatten()
        {
            output.finish().with_context(|| output::cannot_write(&path))?;
        }
        outcome
    }
}
