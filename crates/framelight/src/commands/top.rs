use super::{nanoseconds, print_json, stop_flag};
use crate::terminal::{self, FullScreen, Screen, Stream};
use framelight_gpu_monitor::Machine;
use std::collections::VecDeque;
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const SNAPSHOTS_KEPT: usize = 120;

/// Shows each GPU's load, clocks, power and temperature, and each process's use of it; `q` quits
#[derive(clap::Args)]
pub struct Top {
    /// Print one reading, as it also does in a pipe
    #[arg(long)]
    once: bool,
    /// Print one reading as JSON
    #[arg(long)]
    json: bool,
    /// How long a reading is
    #[arg(short = 'P', long, value_name = "SECONDS", default_value = "1", value_parser = nanoseconds)]
    period: u64,
    /// Ask a `framelight serve`: its URL, or HOST[:PORT] with FRAMELIGHT_TOKEN
    #[arg(long, value_name = "ADDRESS")]
    connect: Option<String>,
}

impl Top {
    pub fn run(self) -> anyhow::Result<()> {
        let (mut machine, mut out) = (Machine::at(self.connect.as_deref())?, anstream::stdout());
        let (mut history, period) = (
            VecDeque::from([machine.snapshot()?]),
            Duration::from_nanos(self.period).max(Duration::from_millis(50)),
        );
        let drawn = |history: &mut VecDeque<_>, columns| {
            let mut screen = Screen::new(columns);
            terminal::gpus::draw(&mut screen, history.make_contiguous());
            screen
        };
        let mut outcome = Ok(());
        if self.once || self.json || !out.is_terminal() {
            std::thread::sleep(period);
            history = [machine.snapshot()?].into();
        } else {
            let (stop, mut full) = (stop_flag()?, FullScreen::enter()?);
            while outcome.is_ok()
                && full.show(&drawn(&mut history, out.columns()), period)? != Some(b'q')
                && !stop.load(Relaxed)
            {
                outcome = machine.snapshot().map(|snapshot| history.push_back(snapshot));
                history.drain(..history.len().saturating_sub(SNAPSHOTS_KEPT));
            }
        }
        if self.json {
            return print_json(&history[0]);
        }
        out.write_all(drawn(&mut history, out.columns()).text().as_bytes())?;
        Ok(outcome?)
    }
}
