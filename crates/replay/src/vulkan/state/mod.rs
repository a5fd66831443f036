//! What is bound at a command, and what its resources hold once the GPU has run it.
//!
//! A command has no effect until its command buffer is submitted. So the tape is played up to that submit, and
//! `partial` runs the submit as far as the command. The tape stays before the submit, where its other commands can be
//! asked about too.

mod arguments;
mod blocks;
mod bound;
mod descriptors;
mod in_memory;
pub(super) mod partial;
mod pipeline;
mod resources;
mod shaders;

pub(super) use arguments::{Arguments, Members};
pub(super) use bound::Bound;
pub(super) use resources::{read_layers, read_view};

use super::Player;
use crate::backend::Backend;
use crate::inspection::Moment;
use crate::state::Files;
use crate::tape::Tape;
use crate::{Error, State};
use framelight_api::{Hook, Vk};
use framelight_capture::{CallId, Command};
use framelight_history::vulkan::History;
use framelight_history::{Call, Calls, ThreadCalls};
use framelight_snapshot::vulkan::Command as Known;
use std::ops::ControlFlow;

/// Secondary command buffers are followed this deep.
pub(super) const MOST_NESTING: usize = 8;

/// Where execution stops in one command buffer.
pub(super) struct Stop {
    pub command_buffer: u64,
    pub calls: Calls,
    /// How many of them run.
    pub count: usize,
    /// If the last executes secondaries: those that run, of which the last has the next stop.
    pub secondaries: Vec<u64>,
}

/// A place in a submit.
pub(super) struct Place {
    /// The command buffers that run whole before it.
    pub earlier: Vec<u64>,
    /// The primary's is first.
    pub stops: Vec<Stop>,
}

/// Tells how many of a command buffer's calls run, if the place is in that one.
type Finder<'a> = &'a dyn Fn(u64, &Calls) -> Option<usize>;

/// The command buffers that a call executes.
pub(super) fn secondaries_of(call: Call) -> Vec<u64> {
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

pub(super) fn hook_of(call: Call) -> Option<Vk> {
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

fn play_before(player: &mut Player, tape: &mut Tape, call: CallId) -> Result<(), Error> {
    tape.play_while(
        |command| command.id < call || command.id == call && !command.has_id,
        |command| player.run(command),
    )
}

/// Plays up to the submit that runs a command, or to a submit itself, and finds the place in that.
pub(super) fn play_to(player: &mut Player, tape: &mut Tape, moment: Moment) -> Result<Place, Error> {
    let start = *tape;
    start.with_call(moment.runs(), |asked| {
        let call = player.call_of(asked).ok_or(Error::NoStateAt(asked.id))?;
        let is_submit = Known::of(call.function.into()).is_submit();
        if let Some(submit) = moment.submit {
            play_before(player, tape, submit)?;
            let count =
                |_, calls: &Calls| Some(calls.iter().position(|own| own.id == Some(moment.call.0))? + 1);
            return place_in(player, call, &count).ok_or(Error::NotInSubmit { call: moment.call, submit });
        } else if let Some(command_buffer) = command_buffer_of(player, asked) {
            return play_to_submit_of(player, tape, asked.id, command_buffer);
        } else if !is_submit {
            return Err(Error::NoStateAt(asked.id));
        }
        play_before(player, tape, asked.id)?;
        last_draw_in(player, call)
            .or_else(|| place_in(player, call, &|_, calls| after_last(calls, |hook| hook == Vk::CmdDispatch)))
            .or_else(|| place_in(player, call, &|_, calls| Some(calls.iter().len())))
            .ok_or(Error::NoStateAt(asked.id))
    })
}

pub(super) fn after(
    player: &mut Player,
    tape: &mut Tape,
    moment: Moment,
    files: &Files,
) -> Result<State, Error> {
    let start = *tape;
    let presented = start.with_call(moment.runs(), |asked| {
        let present =
            player.call_of(asked).filter(|call| Known::of(call.function.into()) == Known::QueuePresent);
        let Some(present) = present.filter(|_| moment.submit.is_none()) else { return Ok(None) };
        play_before(player, tape, asked.id)?;
        player.presented_image(present).ok_or(Error::NoStateAt(asked.id)).map(Some)
    })?;
    if let Some(image) = presented {
        player.leave_calls();
        return resources::of_present(player, image, files);
    }
    let place = play_to(player, tape, moment)?;
    let contents = player.purpose.rewinds.then(|| Contents::take(player)).transpose()?;
    partial::run(player, &place, &mut partial::record)?;
    player.leave_calls();
    let state = resources::describe(player, &place, files)?;
    if let Some(contents) = contents {
        contents.restore(player, Some(&place))?;
    }
    Ok(state)
}

/// What the objects hold before a submit, to undo a run of it.
pub(super) struct Contents {
    calls: Calls,
    layouts: Vec<Vec<ash::vk::ImageLayout>>,
}

impl Contents {
    pub fn take(player: &mut Player) -> Result<Self, Error> {
        let mut calls = Calls::default();
        player.add_contents(&mut ThreadCalls(0, &mut calls))?;
        Ok(Self {
            calls,
            layouts: player.tracking.as_ref().map(|tracking| tracking.layouts()).unwrap_or_default(),
        })
    }

    /// `place` is where the run stopped, unless it was whole.
    pub fn restore(&self, player: &mut Player, place: Option<&Place>) -> Result<(), Error> {
        player.run_snapshot(&self.calls)?;
        if let Some(tracking) = &mut player.tracking {
            tracking.restore_layouts(self.layouts.clone());
            for stop in place.iter().flat_map(|place| place.stops.iter().rev()) {
                tracking.follow_all(&stop.calls);
            }
        }
        player.is_spoiled = false;
        Ok(())
    }
}
