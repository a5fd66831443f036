//! Runs a command and takes its cost from the kernel.

use anyhow::{Context, ensure};
use std::io::Read;
use std::process::{Command, Stdio};
use std::time::Instant;

pub struct Run {
    pub wall_ms: f64,
    /// Of the process and all that it waited for.
    pub cpu_ms: f64,
    /// Of the largest of them.
    pub peak_mb: f64,
    pub output: String,
}

impl Run {
    pub fn of(words: &[String]) -> anyhow::Result<Self> {
        let start = Instant::now();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command
            .spawn()
            .with_context(|| format!("cannot run {}; `./x setup` installs the peers", words[0]))?;
        let mut output = String::new();
        child.stdout.take().context("the output is piped")?.read_to_string(&mut output)?;
        let mut status = 0;
        // SAFETY: zeros are a valid `rusage`, and both results have a place to go.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
            usage
        };
        ensure!(status == 0, "{words:?} failed with wait status {status}");
        let ms = |time: libc::timeval| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3;
        Ok(Self {
            wall_ms: start.elapsed().as_secs_f64() * 1e3,
            cpu_ms: ms(usage.ru_utime) + ms(usage.ru_stime),
            peak_mb: usage.ru_maxrss as f64 * 1024.0 / 1e6,
            output,
        })
    }

    /// A `key=value` pair of a workload's last line.
    pub fn printed(&self, key: &str) -> Option<&str> {
        self.output.lines().last()?.split(' ').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    }
}

/// Several runs of one command.
pub struct Runs(pub Vec<Run>);

impl Runs {
    /// Takes the commands in turn, so that a busy spell falls on all of them.
    pub fn interleaved<const N: usize>(
        rounds: usize,
        commands: [Vec<String>; N],
    ) -> anyhow::Result<[Self; N]> {
        let mut all = [(); N].map(|()| Self(Vec::new()));
        for _ in 0..rounds {
            for (runs, command) in all.iter_mut().zip(&commands) {
                runs.0.push(Run::of(command)?);
            }
        }
        Ok(all)
    }

    pub fn median(&self, figure: impl Fn(&Run) -> f64) -> f64 {
        median(self.0.iter().map(figure).collect())
    }

    pub fn added_to(&self, alone: &Self, figure: impl Fn(&Run) -> f64 + Copy) -> f64 {
        self.median(figure) - alone.median(figure)
    }

    pub fn ensure_same_pixels(&self, alone: &Self) -> anyhow::Result<()> {
        let checksum = alone.0[0].printed("checksum");
        ensure!(self.0.iter().all(|run| run.printed("checksum") == checksum), "recording changed the pixels");
        Ok(())
    }
}

pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures.get(figures.len() / 2).copied().unwrap_or(f64::NAN)
}
