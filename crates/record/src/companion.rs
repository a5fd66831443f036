//! What runs beside a recording: it hears news, gets pictures, and steers the probes.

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

/// A frame as it was presented.
pub struct Picture {
    pub frame: u64,
    pub time_ns: u64,
    pub size: [usize; 2],
    /// Red, green, blue and alpha, from the bottom row up.
    pub bytes: Vec<u8>,
}

impl Picture {
    const LONGEST_SIDE: u64 = 16_384;

    /// Adds some rows, as the probe sends them, to the `partial` picture. Returns it once it is whole.
    pub(crate) fn gather(partial: &mut Vec<u8>, body: &[u8], frame: u64, time_ns: u64) -> Option<Self> {
        let (head, rows) = body.split_at_checked(24)?;
        let [width, height, first] = std::array::from_fn(|place| {
            u64::from_le_bytes(head.as_chunks().0[place]).min(Self::LONGEST_SIDE) as usize
        });
        partial.truncate(first * width * 4);
        partial.extend_from_slice(rows);
        (partial.len() == width * height * 4 && !rows.is_empty()).then(|| Self {
            frame,
            time_ns,
            size: [width, height],
            bytes: std::mem::take(partial),
        })
    }
}
