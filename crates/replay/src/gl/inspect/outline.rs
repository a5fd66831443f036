//! Times each piece of a frame's work alone, between two waits. A pass is a run of work on one framebuffer.

use super::super::player::Player;
use super::super::state::{Target, colour_target};
use super::{Gatherer, Saved, Work};
use crate::Error;
use crate::outline::{Outliner, StepKind};
use crate::tape::Tape;
use framelight_api::{Hook, gl};
use framelight_capture::{CallId, Command};
use std::time::Instant;

struct Pass {
    context: u32,
    framebuffer: u32,
    target: Option<Target>,
}

/// Must come before the call that makes the target unreadable.
fn end_pass(player: &mut Player, outliner: &mut Outliner, pass: Option<Pass>) -> Result<(), Error> {
    let Some((pass, place)) = pass.zip(outliner.end(StepKind::Pass)) else { return Ok(()) };
    if outliner.wants_thumbnail()
        && let Some(image) = pass.target.and_then(|target| target.read_all(player))
    {
        outliner.add_thumbnail(place, &image)?;
    }
    Ok(())
}

/// A blit within one framebuffer may read what it has written.
fn is_idempotent(player: &Player, work: &Work) -> bool {
    let gl = &player.windows.gl;
    let has_two_framebuffers =
        gl.integer(gl::READ_FRAMEBUFFER_BINDING) != gl.integer(gl::DRAW_FRAMEBUFFER_BINDING);
    work.name(player).starts_with("glClear")
        || work.name(player) == "glBlitFramebuffer" && has_two_framebuffers
}

fn time(player: &mut Player, work: &Work) -> Result<u64, Error> {
    if work.is_repeatable(player) {
        // A driver may compile shaders as they first draw, which is kept out of the time.
        let saved = Saved::from(&player.windows.gl);
        player.windows.gl.glEnable(gl::SCISSOR_TEST);
        player.windows.gl.glScissor(0, 0, 0, 0);
        work.repeat(player)?;
        saved.restore(&player.windows.gl);
    } else if is_idempotent(player, work) {
        // These may compile one too, or touch new memory, and a second run changes nothing.
        work.repeat(player)?;
    }
    player.windows.gl.glFinish();
    let start = Instant::now();
    work.run(player)?;
    player.windows.gl.glFinish();
    Ok(start.elapsed().as_nanos() as u64)
}

fn add_work(
    player: &mut Player,
    outliner: &mut Outliner,
    pass: &mut Option<Pass>,
    work: &Work,
) -> Result<(), Error> {
    let first = work.first();
    let context = player.bind(&first)?.map_or(0, |binding| binding.context);
    let framebuffer = player.windows.gl.integer(gl::DRAW_FRAMEBUFFER_BINDING);
    let name = work.name(player);
    let is_draw = work.is_draw(player);
    let uses_target = is_draw || ["glClear", "glBlit"].iter().any(|start| name.starts_with(start));
    if uses_target
        && pass.as_ref().is_none_or(|pass| (pass.context, pass.framebuffer) != (context, framebuffer))
    {
        let is_readable = pass.as_ref().is_some_and(|pass| pass.context == context);
        let ended = pass.take().map(|pass| Pass { target: pass.target.filter(|_| is_readable), ..pass });
        end_pass(player, outliner, ended)?;
        let target = colour_target(player, &first, framebuffer, None);
        let title =
            target.as_ref().map_or(format!("framebuffer {framebuffer}"), |target| target.name.clone());
        outliner.begin(StepKind::Pass, &title, first.id, None);
        *pass = Some(Pass { context, framebuffer, target });
    }
    let kind = if is_draw { StepKind::Draw } else { StepKind::Other };
    outliner.add_work(kind, name, first.id, None, Some(time(player, work)?));
    Ok(())
}

/// Whether the call may give a framebuffer other attachments, or none.
fn changes_targets(name: &str) -> bool {
    ["glFramebuffer", "glNamedFramebuffer", "glDeleteFramebuffers"]
        .iter()
        .any(|start| name.starts_with(start))
}

fn follow_labels(
    player: &mut Player,
    outliner: &mut Outliner,
    pass: &mut Option<Pass>,
    command: &Command,
) -> Result<(), Error> {
    let plans = player.plans.clone();
    let Some(Some(plan)) = plans.get(usize::from(command.function)) else { return Ok(()) };
    let hook = plan.hook();
    if !matches!(hook, Hook::PushLabel { .. } | Hook::PopLabel) && !changes_targets(&plan.signature.name) {
        return Ok(());
    }
    end_pass(player, outliner, pass.take())?;
    if let Hook::PushLabel { text } = hook {
        let label =
            command.row.arguments(plan.signature).nth(text.into()).map_or(&[][..], |label| label.kept());
        outliner.begin(
            StepKind::Label,
            String::from_utf8_lossy(label).trim_end_matches('\0'),
            command.id,
            None,
        );
    } else if hook == Hook::PopLabel {
        outliner.end(StepKind::Label);
    }
    Ok(())
}

/// Plays up to the call `end`.
pub fn outline(
    player: &mut Player,
    tape: &mut Tape,
    end: CallId,
    outliner: &mut Outliner,
) -> Result<(), Error> {
    let mut gatherer = Gatherer::default();
    let mut pass = None;
    tape.play_while(
        |command| command.id < end,
        |command| {
            follow_labels(player, outliner, &mut pass, command)?;
            match gatherer.take(player, command)? {
                Some(work) => add_work(player, outliner, &mut pass, &work),
                None => Ok(()),
            }
        },
    )?;
    gatherer.finish(player)?;
    end_pass(player, outliner, pass)
}
