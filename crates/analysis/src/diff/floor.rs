//! Noise only ever adds time, and a shared processor can be slow for seconds on end. So the fastest frames of
//! the calmest runs show what a program costs, even where the means of all runs show nothing.

use super::run::{P2, TIME};
use super::{ENOUGH_RUNS, Group, Key, Run};

const LEAST_RISE: f64 = 0.1;
/// How many times wider the step between the sides must be than that within either.
const CLEARANCE: f64 = 3.0;
/// Within this, two floors are the same.
const LEVEL: f64 = 0.02;

pub struct Floors<'a> {
    /// The two calmest runs of each side.
    pub runs: [Vec<&'a Run>; 2],
    times: [[f64; 2]; 2],
}

pub fn key() -> Key {
    Key { group: Group::Frames, name: P2.into(), measure: TIME.into(), unit: "ns".into() }
}

impl<'a> Floors<'a> {
    pub fn of(sides: [&'a [Run]; 2]) -> Option<Self> {
        let ranked = sides.map(|runs| {
            let mut timed: Vec<_> = runs.iter().filter_map(|run| Some((run.figure(&key())?, run))).collect();
            timed.sort_by(|a, b| a.0.total_cmp(&b.0));
            timed
        });
        ranked.iter().all(|runs| runs.len() >= ENOUGH_RUNS).then(|| Self {
            runs: ranked.each_ref().map(|runs| vec![runs[0].1, runs[1].1]),
            times: ranked.each_ref().map(|runs| [runs[0].0, runs[1].0]),
        })
    }

    pub fn has_risen(&self) -> bool {
        let [before, after] = self.times;
        let spread = (before[1] - before[0]).max(after[1] - after[0]);
        after[0] - before[1] >= (CLEARANCE * spread).max(LEAST_RISE * before[1])
    }

    /// A later run was at its best as fast as the earlier ones.
    pub fn stands(&self) -> bool {
        let [before, after] = self.times;
        after[0] <= (1.0 + LEVEL) * before[1]
    }
}
