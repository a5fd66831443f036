//! One pass of a profile: a replay that runs under the probe, which measures it as it would the program.

use super::Player;
use crate::backend::Backend;
use crate::set_up::SetUp;
use crate::tape::Tape;
use crate::{Error, Frames};
use framelight_capture::{Capture, Ending, EventKind, RangeKind};
use framelight_formulas::experiments::Trial;
use framelight_wire::clock::monotonic_ns;
use libloading::os::unix::Library;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::ffi::c_void;
use std::ops::ControlFlow;

/// What the probe offers to a replay.
#[derive(Clone, Copy)]
pub struct Probe {
    pub end_frame: unsafe extern "C" fn(u64),
    unrecorded: unsafe extern "C" fn(unsafe extern "C" fn(*mut c_void), *mut c_void),
}

impl Probe {
    fn find() -> Result<Self, libloading::Error> {
        let own = Library::this();
        // SAFETY: those are the functions' types, and the probe is never unloaded.
        unsafe {
            Ok(Self {
                end_frame: *own.get(b"framelight_replay_end_frame\0")?,
                unrecorded: *own.get(b"framelight_replay_unrecorded\0")?,
            })
        }
    }

    /// Keeps the replay's own work out of the profile.
    pub fn hide(self, mut action: &mut dyn FnMut()) {
        unsafe extern "C" fn call(action: *mut c_void) {
            // SAFETY: it is the address of the reference below.
            unsafe { (*action.cast::<&mut dyn FnMut()>())() }
        }
        // SAFETY: the probe only passes the address on.
        unsafe { (self.unrecorded)(call, (&raw mut action).cast()) };
    }
}

/// What only the replay knows.
#[derive(Serialize, Deserialize)]
pub struct Measured {
    has_textures: bool,
    /// For each frame: what its presenting thread spent between calls, and on recording commands.
    own_ns: Vec<u64>,
    /// When each command began and ended, by `CLOCK_MONOTONIC`. Set-up takes no time, and an experiment has none.
    pub call_times_ns: Vec<[u64; 2]>,
}

impl Measured {
    /// `pass` is the capture of the replay.
    pub fn trials(&self, pass: &Capture) -> Vec<Trial> {
        let mut trials = Vec::new();
        for event in pass.blocks().flat_map(|block| block.events) {
            let EventKind::Range(range) = event.kind else { continue };
            let Ok(gpu) = range.gpu else { continue };
            if range.draws > 0 || range.kind == RangeKind::Dispatch {
                let own_ns =
                    self.own_ns.get(range.frame.0 as usize).filter(|_| range.kind == RangeKind::Frame);
                let between_calls_ns = own_ns.copied().unwrap_or(0);
                trials.push(Trial {
                    range: range.id,
                    ns: gpu.busy_ns,
                    between_calls_ns,
                    has_textures: self.has_textures,
                });
            }
        }
        trials
    }
}

/// Runs a part unseen, and goes back to its start. The program had run its pipelines before the part began, and a
/// driver may compile one as it first runs.
fn warm_up(player: &mut Player, mut part: Tape) -> Result<(), Error> {
    let fidelity = player.fidelity.clone();
    let mut is_marked = false;
    player.hidden(|player| {
        is_marked = player.mark()?;
        if !is_marked {
            return Ok(());
        }
        part.play(|command, place| {
            if place.is_in_pause() {
                Ok(ControlFlow::Break(()))
            } else {
                player.run(command).map(ControlFlow::Continue)
            }
        })?;
        for index in 0..player.devices.len() {
            player.end_labels(index as u32);
        }
        player.finish()
    })?;
    player.fidelity = fidelity;
    if is_marked { player.rewind() } else { Ok(()) }
}

pub fn run(player: &mut Player, mut tape: Tape, frames: Option<&Frames>) -> Result<Measured, Error> {
    player.probe = Some(
        Probe::find()
            .map_err(|cause| Error::System { cause: format!("the probe is not loaded: {cause}") })?,
    );
    let mut own_ns = Vec::new();
    // By thread: when its last call returned, and its own time in this frame.
    let mut threads = FxHashMap::<u32, (u64, u64)>::default();
    let mut is_cold = player.purpose.rewinds;
    let mut set_up = SetUp::default();
    let mut call_times_ns = Vec::new();
    tape.play(|command, place| {
        if frames.is_some_and(|frames| frames.next_from(command.frame).is_none()) {
            return Ok(ControlFlow::Break(()));
        }
        if place.is_in_pause() {
            is_cold = player.purpose.rewinds;
        } else if is_cold && command.has_id && !player.is_set_up(command) {
            is_cold = false;
            warm_up(player, *place)?;
        }
        let start_ns = monotonic_ns();
        player.run(command)?;
        let is_set_up = set_up.includes(command, place, player);
        if is_set_up {
            threads.clear();
        } else if let Ending::Returned { duration_ns } = command.ending {
            let (returned_ns, spent_ns) = threads.entry(command.thread.tid).or_insert((command.start_ns, 0));
            *spent_ns += command.start_ns.saturating_sub(*returned_ns);
            if player.function(command).is_some_and(|function| function.is_command) {
                *spent_ns += duration_ns;
            }
            *returned_ns = command.start_ns + duration_ns;
        }
        if command.presents.is_some() {
            player.end_measured_frame()?;
            own_ns.push(threads.get(&command.thread.tid).map_or(0, |&(_, spent_ns)| spent_ns));
            for (_, spent_ns) in threads.values_mut() {
                *spent_ns = 0;
            }
        }
        if player.purpose.experiment.is_none() {
            let end_ns = if is_set_up { start_ns } else { monotonic_ns() };
            call_times_ns.push([start_ns, end_ns]);
        }
        Ok(ControlFlow::Continue(()))
    })?;
    // The probe reads the last timestamps as a device ends.
    player.end()?;
    Ok(Measured {
        has_textures: player.translation.starver.as_ref().is_some_and(|starver| starver.has_textures),
        own_ns,
        call_times_ns,
    })
}
