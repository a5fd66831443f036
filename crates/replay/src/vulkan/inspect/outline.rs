//! Times each piece of a frame's work between two timestamps, and reads the target of each pass.

use super::super::Player;
use super::super::state::{Contents, Members, Place, partial};
use super::queries::Queries;
use super::work::{Submit, Surface, Visit, for_each_submit};
use crate::Error;
use crate::outline::{Outliner, StepKind};
use crate::tape::Tape;
use ash::vk;
use framelight_api::Vk;
use framelight_capture::CallId;

/// A driver may compile a pipeline as it first runs, so the least time of this many runs counts.
const RUNS: usize = 2;

enum Edge {
    Begin(StepKind, String),
    EndLabel,
    EndPass(Option<(Surface, Place)>),
    /// With its place among those that are timed.
    Work(StepKind, &'static str, Option<usize>),
}

/// The attachment that stands for a pass.
fn target(visit: &Visit) -> Option<(bool, Surface)> {
    let (role, view) = visit.attachments().next()?;
    Some((role.starts_with("color"), Surface::of_view(view)))
}

fn label(visit: &Visit) -> String {
    let arguments = visit.arguments();
    let info = arguments.later_form();
    let text = info.member("pLabelName").unwrap_or(info.part("pMarkerName")).text();
    String::from_utf8_lossy(text.unwrap_or_default()).into()
}

/// Runs the submit, and returns the time of each of the commands with those numbers.
fn time(player: &mut Player, submit: &Submit, numbers: &[usize]) -> Result<Vec<Option<u64>>, Error> {
    let transfers = &player.device(submit.device)?.transfers;
    let functions = transfers.device.clone();
    let queries = Queries::new(transfers, vk::QueryType::TIMESTAMP, 3 * numbers.len())?;
    partial::run_whole(player, &submit.command_buffers, &mut |player, number, call| {
        let Ok(place) = numbers.binary_search(&number) else { return partial::record(player, call) };
        let commands = partial::command_buffer(player, call);
        let stamp = |query: usize| {
            // SAFETY: the command buffer is being recorded, and the pool has that query.
            unsafe {
                functions.cmd_write_timestamp(
                    commands,
                    vk::PipelineStageFlags::BOTTOM_OF_PIPE,
                    queries.pool,
                    query as u32,
                )
            }
        };
        stamp(3 * place);
        // lavapipe would take the first along with the draw's last tile, unless another follows it.
        stamp(3 * place + 1);
        partial::record(player, call)?;
        stamp(3 * place + 2);
        Ok(())
    })?;
    let period = f64::from(player.gpu.properties.limits.timestamp_period);
    let between =
        |&[start, _, end]: &[Option<u64>; 3]| Some((end?.saturating_sub(start?) as f64 * period) as u64);
    Ok(queries.results().as_chunks().0.iter().map(between).collect())
}

fn add_submit(player: &mut Player, submit: &Submit, outliner: &mut Outliner) -> Result<(), Error> {
    let has_timestamps = player.gpu.properties.limits.timestamp_compute_and_graphics != 0;
    let mut edges = Vec::new();
    let mut timed = Vec::new();
    submit.walk(player, &mut |visit| {
        let edge = match visit.hook {
            Some(Vk::CmdBeginLabel) => Edge::Begin(StepKind::Label, label(visit)),
            Some(Vk::CmdEndLabel) => Edge::EndLabel,
            _ if visit.begins_pass() => Edge::Begin(
                StepKind::Pass,
                target(visit).map_or("no attachments".into(), |(_, own)| own.name()),
            ),
            Some(Vk::CmdEndPass) => {
                let pictured =
                    target(visit).filter(|&(is_colour, _)| is_colour && outliner.wants_thumbnail());
                Edge::EndPass(pictured.map(|(_, surface)| (surface, visit.place())))
            }
            Some(
                Vk::CmdDraw | Vk::CmdDrawMesh | Vk::CmdDispatch | Vk::CmdTransfer | Vk::CmdExecuteGenerated,
            ) => {
                let place = (has_timestamps && visit.can_query()).then_some(timed.len());
                timed.extend(place.map(|_| visit.number));
                Edge::Work(
                    if visit.is_draw() { StepKind::Draw } else { StepKind::Other },
                    visit.function.name,
                    place,
                )
            }
            _ => return,
        };
        edges.push((visit.id, edge));
    });
    if edges.is_empty() {
        return Ok(());
    }
    let contents = Contents::take(player)?;
    let mut runs = Vec::new();
    while runs.len() < RUNS && !timed.is_empty() {
        runs.push(time(player, submit, &timed)?);
        contents.restore(player, None)?;
    }
    for (call, edge) in edges {
        match edge {
            Edge::Begin(kind, name) => outliner.begin(kind, &name, call, Some(submit.id)),
            Edge::EndLabel => _ = outliner.end(StepKind::Label),
            Edge::Work(kind, name, place) => {
                let ns = place.and_then(|place| runs.iter().filter_map(|times| times[place]).min());
                outliner.add_work(kind, name, call, Some(submit.id), ns);
            }
            Edge::EndPass(pictured) => {
                let Some((pass, (surface, place))) =
                    outliner.end(StepKind::Pass).zip(pictured).filter(|_| outliner.wants_thumbnail())
                else {
                    continue;
                };
                partial::run(player, &place, &mut partial::record)?;
                if let Some(image) = surface.read(player) {
                    outliner.add_thumbnail(pass, &image)?;
                }
                contents.restore(player, Some(&place))?;
            }
        }
    }
    Ok(())
}

pub fn outline(
    player: &mut Player,
    tape: &mut Tape,
    end: CallId,
    outliner: &mut Outliner,
) -> Result<(), Error> {
    for_each_submit(player, tape, end, |player, submit| add_submit(player, submit, outliner))
}
