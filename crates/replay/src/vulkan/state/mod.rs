//! What is bound at a command, and what its resources hold once the GPU has run it.
//!
//! A command has no effect until its command buffer is submitted. So the tape is played up to that submit, and
//! `partial` runs the submit as far as the command. The tape stays before the submit, where its other commands can be
//! asked about too.

mod arguments;
mod bound;
mod descriptors;
mod in_memory;
mod partial;
mod pipeline;
mod resources;
mod shaders;

pub(super) use resources::read_view;

use super::Player;
use crate::backend::Backend;
use crate::state::Files;
use crate::tape::Tape;
use crate::{Error, State};
use arguments::Arguments;
use bound::Bound;
use framelight_api::{Hook, Vk};
use framelight_capture::{CallId, Command};
use framelight_history::vulkan::History;
use framelight_history::{Call, Calls, ThreadCalls};
use framelight_snapshot::vulkan::Command as Known;
use std::ops::ControlFlow;

/// Secondary command buffers are followed this deep.
const MOST_NESTING: usize = 8;

/// Where execution stops in one command buffer.
struct Stop {
    command_buffer: u64,
    calls: Calls,
    /// How many of them run.
    count: usize,
    /// If the last executes secondaries: those that run, of which the last has the next stop.
    secondaries: Vec<u64>,
}

/// A place in a submit.
struct Place {
    /// The command buffers that run whole before it.
    earlier: Vec<u64>,
    /// The primary's is first.
    stops: Vec<Stop>,
}

/// Tells how many of a command buffer's calls run, if the place is in that one.
type Finder<'a> = &'a dyn Fn(u64, &Calls) -> Option<usize>;

/// The command buffers that a call executes.
fn secondaries_of(call: Call) -> Vec<u64> {
    let function = framelight_api::function(call.function.into())
        .filter(|_| Known::of(call.function.into()) == Known::CmdExecuteCommands);
    let handles =
        function.and_then(|function| call.attachment(function, 2)).map_or(&[][..], |handles| handles.kept);
    handles.as_chunks().0.iter().map(|&handle| u64::from_le_bytes(handle)).collect()
}

/// The way to the last place that `find` gives within a command buffer.
fn stops_in(history: &History, command_buffer: u64, find: Finder, depth: usize) -> Option<Vec<Stop>> {
    let calls = &history.recordings.get(&command_buffer).filter(|_| depth < MOST_NESTING)?.calls;
    let stop = |count, secondaries: &[u64]| Stop {
        command_buffer,
        calls: calls.clone(),
        count,
        secondaries: secondaries.to_vec(),
    };
    let own = find(command_buffer, calls);
    for (index, call) in calls.iter().enumerate().skip(own.unwrap_or(0)).rev() {
        let secondaries = secondaries_of(call);
        for (place, &secondary) in secondaries.iter().enumerate().rev() {
            if let Some(mut stops) = stops_in(history, secondary, find, depth + 1) {
                stops.insert(0, stop(index + 1, &secondaries[..=place]));
                return Some(stops);
            }
        }
    }
    Some(vec![stop(own?, &[])])
}

fn place_in(player: &mut Player, submit: Call, find: Finder) -> Option<Place> {
    let tracking = player.tracking.as_mut()?;
    let batches = tracking.batches(framelight_api::function(submit.function.into())?, submit);
    let mut earlier: Vec<_> = batches.into_iter().flat_map(|batch| batch.command_buffers).collect();
    while let Some(last) = earlier.pop() {
        if let Some(stops) = stops_in(&tracking.history.vulkan, last, find, 0) {
            return Some(Place { earlier, stops });
        }
    }
    None
}

fn hook_of(call: Call) -> Option<Vk> {
    if let Hook::Vulkan(hook) = framelight_api::function(call.function.into())?.hook {
        Some(hook)
    } else {
        None
    }
}

fn after_last(calls: &Calls, is_wanted: impl Fn(Vk) -> bool) -> Option<usize> {
    Some(calls.iter().rposition(|call| hook_of(call).is_some_and(&is_wanted))? + 1)
}

fn last_draw_in(player: &mut Player, submit: Call) -> Option<Place> {
    place_in(player, submit, &|_, calls| {
        after_last(calls, |hook| matches!(hook, Vk::CmdDraw | Vk::CmdDrawMesh))
    })
}

/// The view of the first colour attachment of a submit's last draw, if objects are being followed.
pub(super) fn last_drawn_view(player: &mut Player, submit: Call) -> Option<u64> {
    let place = last_draw_in(player, submit)?;
    let bound = Bound::at(&Arguments::new(player.capture.names()), player.tracking.as_ref()?, &place);
    bound
        .attachments
        .iter()
        .find(|attachment| attachment.role.starts_with("color"))
        .map(|attachment| attachment.view)
}

/// The command buffer of a call that records a command.
fn command_buffer_of(player: &Player, command: &Command) -> Option<u64> {
    let function = player.function(command).filter(|function| function.is_command)?;
    Some(player.call_of(command)?.word(function, 0))
}

/// Whether a command buffer has that call, and has not been submitted with it.
fn holds(player: &Player, command_buffer: u64, call: CallId) -> bool {
    let recording =
        player.tracking.as_ref().and_then(|tracking| tracking.history.vulkan.recordings.get(&command_buffer));
    let begin = recording
        .filter(|recording| !recording.is_submitted)
        .and_then(|recording| recording.calls.iter().next());
    begin.is_some_and(|begin| begin.id.is_some_and(|id| id <= call.0))
}

/// Whether a call that lies behind the tape is a command which has yet to be submitted.
pub(super) fn is_yet_to_run(player: &Player, tape: &Tape, call: CallId) -> bool {
    // A rewind records the earlier commands again, and forgets that they were submitted.
    let is_known = player.checkpoint.as_ref().is_none_or(|checkpoint| checkpoint.call < call);
    let command_buffer = tape.with_call(call, |command| Ok(command_buffer_of(player, command)));
    is_known
        && command_buffer.ok().flatten().is_some_and(|command_buffer| holds(player, command_buffer, call))
}

/// Plays up to the first submit that executes a command.
fn play_to_submit_of(
    player: &mut Player,
    tape: &mut Tape,
    asked: CallId,
    command_buffer: u64,
) -> Result<Place, Error> {
    let count_in = |handle, calls: &Calls| {
        let count = calls.iter().take_while(|call| call.id.is_none_or(|id| id <= asked.0)).count();
        (handle == command_buffer).then_some(count)
    };
    let mut found = None;
    tape.play(|command, _| {
        if let Some(submit) = player
            .call_of(command)
            .filter(|call| command.id > asked && Known::of(call.function.into()).is_submit())
        {
            if !holds(player, command_buffer, asked) {
                return Ok(ControlFlow::Break(()));
            }
            found = place_in(player, submit, &count_in);
            if found.is_some() {
                return Ok(ControlFlow::Break(()));
            }
        }
        player.run(command).map(ControlFlow::Continue)
    })?;
    found.ok_or(Error::NeverSubmitted(asked))
}

pub(super) fn after(
    player: &mut Player,
    tape: &mut Tape,
    asked: &Command,
    files: &Files,
) -> Result<State, Error> {
    let call = player.call_of(asked).ok_or(Error::NoStateAt(asked.id))?;
    let known = Known::of(call.function.into());
    let is_before = |command: &Command| command.id < asked.id || command.id == asked.id && !command.has_id;
    let place = if let Some(command_buffer) = command_buffer_of(player, asked) {
        play_to_submit_of(player, tape, asked.id, command_buffer)?
    } else if known.is_submit() {
        tape.play_while(is_before, |command| player.run(command))?;
        let last_work = last_draw_in(player, call).or_else(|| {
            place_in(player, call, &|_, calls| after_last(calls, |hook| hook == Vk::CmdDispatch))
        });
        last_work
            .or_else(|| place_in(player, call, &|_, calls| Some(calls.iter().len())))
            .ok_or(Error::NoStateAt(asked.id))?
    } else if known == Known::QueuePresent {
        tape.play_while(is_before, |command| player.run(command))?;
        let image = player.presented_image(call).ok_or(Error::NoStateAt(asked.id))?;
        player.leave_calls();
        return resources::of_present(player, image, files);
    } else {
        return Err(Error::NoStateAt(asked.id));
    };
    read_at(player, &place, files)
}

/// Runs a submit up to a place, and afterwards undoes that if there may be more to read.
fn read_at(player: &mut Player, place: &Place, files: &Files) -> Result<State, Error> {
    if player.is_blocked() {
        let doubt = "work that was submitted earlier is still waiting for the program here, so its results are not in this state";
        player.fidelity.doubts.insert(doubt.into());
    }
    let mut contents = Calls::default();
    if player.purpose.rewinds {
        player.add_contents(&mut ThreadCalls(0, &mut contents))?;
    }
    let layouts = player.tracking.as_ref().map(|tracking| tracking.layouts()).unwrap_or_default();
    player.is_spoiled = true;
    partial::run(player, place)?;
    player.leave_calls();
    let state = resources::describe(player, place, files)?;
    if player.purpose.rewinds {
        player.run_snapshot(&contents)?;
        if let Some(tracking) = &mut player.tracking {
            tracking.restore_layouts(layouts);
            for stop in place.stops.iter().rev() {
                tracking.follow_all(&stop.calls);
            }
        }
        player.is_spoiled = false;
    }
    Ok(state)
}
