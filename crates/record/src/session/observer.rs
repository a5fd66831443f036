//! What runs beside a recording: it hears news, gets pictures, and steers the probes.

use crate::decode::Picture;
use framelight_capture::{CounterSample, Fact};
use framelight_wire::control::Control;
use std::io;
use std::time::Duration;

pub enum Notice<'a> {
    WaitingForLauncher {
        limit: Duration,
    },
    WriteFailed(&'a io::Error),
    /// A flight recorder was sent `SIGUSR1`.
    AskedToSave,
}

pub trait Companion {
    fn notice(&mut self, notice: Notice);
    /// Comes after each round, a few milliseconds apart, with each process that can be steered.
    fn steer(&mut self, now_ns: u64, controls: &[(u32, &Control)]);
    fn picture(&mut self, picture: Picture);
    /// What it has for the capture, whose time 0 is at `origin_ns` by `CLOCK_MONOTONIC`.
    fn contribute(&mut self, origin_ns: u64, is_last: bool) -> (Vec<Fact>, Vec<CounterSample>);
}
