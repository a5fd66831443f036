//! How the recorder's caller takes part in a recording while it runs.

use crate::decode::Picture;
use framelight_capture::{CounterSample, Fact};
use framelight_wire::control::Control;
use std::io;
use std::time::Duration;

pub enum Notice<'a> {
    /// The program has ended with nothing recorded, and its children have this long to make a call.
    WaitingForLauncher { limit: Duration },
    /// The capture cannot be written. The program runs on.
    WriteFailed(&'a io::Error),
    /// A flight recorder was sent `SIGUSR1`.
    AskedToSave,
}

/// What a running recording can be told to do.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Start,
    Stop,
    /// Capture the next frame, in a recording that keeps only some.
    Capture,
    /// Write all that has been recorded so far.
    Flush,
    /// End the recording, and leave the program running.
    Detach,
}

/// Where a recording stands.
#[derive(Clone, Copy, Default)]
pub struct Standing {
    pub is_paused: bool,
    /// The process that the recorder started.
    pub program_pid: u32,
    pub now_ns: u64,
    /// How much of that time was in pauses.
    pub paused_ns: u64,
    pub calls: u64,
    /// Of the processes that still run.
    pub frames: u64,
    /// The highest number that any of them has given a frame. In mid-run that counts the frames in pauses too.
    pub last_frame: Option<u64>,
    /// How many captures in mid-run are complete.
    pub captures: u64,
}

/// The recorder calls these methods on its own thread, so it waits for each to return.
pub trait Observer {
    fn notice(&mut self, notice: Notice);
    /// Is called after each round, with the pid and the controls of each probe that can be steered.
    fn steer(&mut self, now_ns: u64, controls: &[(u32, &Control)]);
    /// Is called after a round, if the last order has been carried out by then.
    fn next_order(&mut self, standing: Standing) -> Option<Order>;
    /// Takes the picture of a frame that a probe was asked for.
    fn picture(&mut self, picture: Picture);
    /// Returns what is to be added to the capture, whose time 0 is at `origin_ns` by `CLOCK_MONOTONIC`.
    fn contribute(&mut self, origin_ns: u64, is_last: bool) -> (Vec<Fact>, Vec<CounterSample>);
}
