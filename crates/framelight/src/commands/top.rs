use super::{nanoseconds, print_json, stop_flag};
use crate::terminal::{self, FullScreen, Screen, Stream};
use framelight_gpu_monitor::{Machine, Snapshot};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const SNAPSHOTS_KEPT: usize = 120;
const SHORTEST_PERIOD: Duration = Duration::from_millis(50);

/// Shows each GPU's load, clocks, power and temperature, and each process's use of it; `q` quits
#[derive(clap::Args)]
pub struct Top {
    /// Print one reading and exit, as when the output is not a terminal
    #[arg(long)]
    once: bool,
    /// Print one reading as JSON
    #[arg(long)]
    json: bool,
    /// The time between readings
    #[arg(short = 'P', long, value_name = "SECONDS", default_value = "1", value_parser = nanoseconds)]
    period: u64,
    /// Read from a `framelight serve`: give its URL, or HOST[:PORT] with the token in FRAMELIGHT_TOKEN
    #[arg(long, value_name = "ADDRESS")]
    connect: Option<String>,
}

impl Top {
    pub fn run(self) -> anyhow::Result<()> {
        let mut machine = Machine::at(self.connect.as_deref())?;
        let period = Duration::from_nanos(self.period).max(SHORTEST_PERIOD);
        // Loads are measured between two snapshots, so the first one has none.
        let first = machine.snapshot()?;
        if !self.once && !self.json && anstream::stdout().is_terminal() {
            return watch(&mut machine, first, period);
        }
        std::thread::sleep(period);
        let snapshot = machine.snapshot()?;
        if self.json {
            return print_json(&snapshot);
        }
        Ok(terminal::print(|screen| terminal::gpus::draw(screen, &[snapshot]))?)
    }
}

/// Redraws the whole terminal each period, and leaves the last picture behind when it ends.
fn watch(machine: &mut Machine, first: Snapshot, period: Duration) -> anyhow::Result<()> {
    let stop = stop_flag()?;
    let mut full_screen = FullScreen::enter()?;
    let mut history = vec![first];
    let outcome = loop {
        let mut screen = Screen::new(anstream::stdout().columns());
        terminal::gpus::draw(&mut screen, &history);
        full_screen.show(&screen)?;
        if full_screen.wait_for_key(period)? == Some(b'q') || stop.load(Relaxed) {
            break Ok(());
        }
        match machine.snapshot() {
            Ok(snapshot) => history.push(snapshot),
            Err(error) => break Err(error.into()),
        }
        if history.len() > SNAPSHOTS_KEPT {
            history.remove(0);
        }
    };
    drop(full_screen);
    terminal::print(|screen| terminal::gpus::draw(screen, &history))?;
    outcome
}
