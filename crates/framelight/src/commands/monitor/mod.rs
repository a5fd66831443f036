mod rows;

use super::counters::draw_metrics;
use super::{nanoseconds, print_json, stop_flag};
use crate::terminal::{self, Screen, Stream};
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
/// With no set and no columns it prints the GPU's sensors. It runs until Ctrl-C or the program's end. The
/// flags are those of gputop-wrapper.
#[derive(clap::Args)]
pub struct Monitor {
    /// One of Intel's sets, such as RenderBasic; or `list`
    #[arg(short, long, value_name = "SET")]
    metric: Option<String>,
    /// Counters or Timestamp, with commas between; or `all` or `list`
    #[arg(short, long, value_name = "A,B", value_delimiter = ',')]
    columns: Vec<String>,
    /// How long a row is, down to microseconds
    #[arg(short = 'P', long, value_name = "SECONDS", default_value = "1", value_parser = nanoseconds)]
    period: u64,
    /// Stop after this long
    #[arg(short, long, value_name = "SECONDS", value_parser = nanoseconds)]
    duration: Option<u64>,
    /// Begin with a row of the highest values that there can be
    #[arg(short = 'M', long, conflicts_with = "json")]
    max: bool,
    /// Print plain numbers on a terminal too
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
    /// Where the program's standard output goes [default: where no row does]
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
    /// Ask a `framelight serve`: its URL, or HOST[:PORT] with FRAMELIGHT_TOKEN
    #[arg(long, short = 'H', visible_alias = "host", value_name = "ADDRESS")]
    connect: Option<String>,
    /// That server's port
    #[arg(short, long, value_name = "N")]
    port: Option<u16>,
    /// A program to run meanwhile, and its arguments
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
    /// The rows so far are whole.
    Feed(anyhow::Error),
    Writing(io::Error),
}

fn create(path: &Path) -> anyhow::Result<Output> {
    output::spare_captures(path, None)?;
    Output::create_growing(path).with_context(|| output::cannot_write(path))
}

impl Monitor {
    fn list(&self, Sets { mut sets, refusal }: Sets, set: Option<&str>) -> anyhow::Result<()> {
        let (mut out, known) =
            (anstream::stdout(), sets.iter().map(|set| set.name.clone()).collect::<Vec<_>>());
        sets.retain(|own| set.is_none_or(|set| own.name.eq_ignore_ascii_case(set)));
        if let Some(set) = set.filter(|_| sets.is_empty()) {
            anyhow::bail!(refusal.unwrap_or(format!(
                "this GPU has no set {set}; {}",
                framelight_formulas::suggest(set, known.iter().map(|name| &**name))
            )));
        }
        refusal.iter().filter(|_| set.is_none()).for_each(terminal::warning);
        if self.json {
            return print_json(&sets);
        }
        let mut screen = Screen::new(out.columns());
        for own in &sets {
            match set {
                Some(_) => draw_metrics(&mut screen, &own.name, &own.device, &own.counters),
                None => screen.paragraph(
                    "",
                    &format!("{:<32} {}", own.name, counted(own.counters.len() as u64, "counter")),
                ),
            }
        }
        Ok(out.write_all(screen.text().as_bytes())?)
    }

    fn start_program(&self, child_output: Option<&Output>) -> anyhow::Result<Option<Child>> {
        let Some((program, arguments)) = self.command.split_first() else { return Ok(None) };
        let out = match (child_output, &self.output) {
            (Some(output), _) => output.file().try_clone()?.into(),
            (_, Some(_)) => Stdio::inherit(),
            _ => io::stderr().into(),
        };
        Ok(Some(
            Command::new(program)
                .args(arguments)
                .stdout(out)
                .spawn()
                .with_context(|| format!("cannot run {}", program.display()))?,
        ))
    }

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
                (!status.success())
                    .then(|| terminal::warning(format_args!("the program ended with {status}")));
                (*child, deadline) = (None, deadline.into_iter().chain(after(self.max_inactive_time)).min());
            }
        }
        let (last, totals) = feed.finish();
        (totals.losses > 0).then(|| {
            terminal::warning(format_args!(
                "reports were lost {}, which leaves gaps; use a longer period",
                counted(totals.losses, "time")
            ))
        });
        rows.add(last).map_err(Stop::Writing)
    }

    pub fn run(self) -> anyhow::Result<()> {
        let address = match (&self.connect, self.port) {
            (host, Some(port)) => Some(format!("{}:{port}", host.as_deref().unwrap_or("localhost"))),
            (address, None) => address.clone(),
        };
        let machine = Machine::at(address.as_deref())?;
        if self.metric.as_deref() == Some(LIST) || self.columns == [LIST] {
            return self.list(
                machine.sets(self.device.as_deref())?,
                Some(self.metric.as_deref().unwrap_or("sensors")).filter(|&set| set != LIST),
            );
        }
        let (stop, names) = (
            stop_flag()?,
            self.columns
                .iter()
                .filter(|name| !name.trim().eq_ignore_ascii_case(TIMESTAMP))
                .cloned()
                .collect(),
        );
        let mut feed = machine.open(&CounterRequest {
            set: self.metric.clone(),
            names,
            device: self.device.clone(),
            period_ns: self.period,
            context: self.context,
        })?;
        let form = match self.output.is_none() && io::stdout().is_terminal() && !self.no_human_units {
            _ if self.json => Form::Json(Default::default()),
            true => Form::Table,
            false => Form::Csv,
        };
        let row_output = self.output.as_deref().map(create).transpose()?;
        let child_output =
            self.child_output.as_deref().filter(|_| !self.command.is_empty()).map(create).transpose()?;
        let out: Box<dyn Write> = match &row_output {
            Some(output) => Box::new(output.file().try_clone()?),
            None => Box::new(io::stdout()),
        };
        let mut rows = Rows::new(BufWriter::new(out), form, feed.set(), &self.columns);
        rows.begin(!self.no_headers, self.max.then_some(self.period))?;
        let mut child = self.start_program(child_output.as_ref())?;
        let followed = self.follow(&mut *feed, &mut rows, &mut child, &stop);
        if let Some(pid) =
            child.map(|child| rustix::process::Pid::from_child(&child)).filter(|_| followed.is_ok())
        {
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
