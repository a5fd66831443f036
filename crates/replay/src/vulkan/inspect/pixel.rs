//! The history of a pixel.
//!
//! A submit is first run with trials before each draw to the image, which have a scissor round the pixel and write
//! nothing. Then it is run as far as each piece of work that may have written, for the colour after that.

use super::super::Player;
use super::super::state::{self, Contents, Members, Place, partial};
use super::draw_state::Switches;
use super::queries::Queries;
use super::work::{Submit, Surface, Visit, for_each_submit};
use crate::Error;
use crate::inspection::{Fragments, Outcome, PixelEvent, PixelQuery, Spot, Tests, blit_source};
use crate::tape::Tape;
use ash::vk;
use framelight_api::Vk;
use framelight_capture::{CallId, Node};
use framelight_history::Call;
use rustc_hash::FxHashMap;
use std::convert::Infallible;

const TRIALS: [Tests; 5] = [Tests::None, Tests::Culling, Tests::Scissor, Tests::Stencil, Tests::Depth];

/// What a command does to the pixel, as far as its arguments tell.
enum Effect {
    /// Its trials tell.
    Draws,
    Writes {
        source: Option<Spot>,
    },
    /// It is known only by a change of the colour.
    MayWrite,
}

/// The two corners of a rectangle.
fn corners(offset: &Node, extent: &Node) -> [[i64; 2]; 2] {
    let [x, y] = ["x", "y"].map(|axis| i64::from(offset.number(axis) as i32));
    [[x, y], [x + extent.number("width") as i64, y + extent.number("height") as i64]]
}

fn covers(rectangle: &Node, at: [u32; 2]) -> bool {
    let corners = corners(rectangle.part("offset"), rectangle.part("extent"));
    blit_source(at, corners, corners).is_some()
}

fn has(first: u64, count: u64, wanted: u32) -> bool {
    (first..first + count).contains(&wanted.into())
}

#[derive(Clone, Copy)]
struct Pixel {
    surface: Surface,
    at: [u32; 2],
}

impl Pixel {
    /// For a copy, a blit or a resolve.
    fn copied(self, info: &Node) -> Option<Effect> {
        let Surface { level, layer, .. } = self.surface;
        for region in info.part("pRegions").items().iter().rev() {
            let to = region.member("dstSubresource").unwrap_or(region.part("imageSubresource"));
            if to.number("mipLevel") != u64::from(level)
                || !has(to.number("baseArrayLayer"), to.number("layerCount"), layer)
            {
                continue;
            }
            let area = |offset, offsets| match region.part(offsets).items() {
                [first, last] => [first, last].map(|corner| corners(corner, &Node::Null)[0]),
                _ if region.member("imageExtent").is_some() => {
                    corners(region.part("imageOffset"), region.part("imageExtent"))
                }
                _ => corners(region.part(offset), region.part("extent")),
            };
            let Some(at) =
                blit_source(self.at, area("srcOffset", "srcOffsets"), area("dstOffset", "dstOffsets"))
            else {
                continue;
            };
            let source = region.member("srcSubresource").map(|from| Surface {
                image: info.number("srcImage"),
                level: from.number("mipLevel") as u32,
                layer: (from.number("baseArrayLayer") + u64::from(layer) - to.number("baseArrayLayer"))
                    as u32,
            });
            return Some(Effect::Writes { source: source.map(|source| Spot { target: source.name(), at }) });
        }
        None
    }

    fn outside_pass(self, visit: &Visit) -> Option<Effect> {
        let Surface { image, level, layer } = self.surface;
        if visit.hook == Some(Vk::CmdDispatch) {
            let usage = visit.tracking.resources.images.get(&image)?.usage;
            return usage.contains(vk::ImageUsageFlags::STORAGE).then_some(Effect::MayWrite);
        } else if !visit.function.name.contains("Image") {
            return None;
        }
        let arguments = visit.arguments();
        let info = arguments.later_form();
        if visit.function.name == "vkCmdClearColorImage" && info.number("image") == image {
            let has_surface = |range: &Node| {
                has(range.number("baseMipLevel"), range.number("levelCount"), level)
                    && has(range.number("baseArrayLayer"), range.number("layerCount"), layer)
            };
            return info
                .part("pRanges")
                .items()
                .iter()
                .any(has_surface)
                .then_some(Effect::Writes { source: None });
        }
        if info.number("dstImage") == image { self.copied(info) } else { None }
    }

    fn effect_of(self, visit: &Visit) -> Option<Effect> {
        let Some((role, _)) = visit.attachments().find(|&(_, view)| Surface::of_view(view) == self.surface)
        else {
            return self.outside_pass(visit);
        };
        let [x, y] = self.at.map(i64::from);
        let [left, top, width, height] = visit.bound.area;
        if !(left..left + width).contains(&x) || !(top..top + height).contains(&y) {
            return None;
        }
        if let Some(index) = role.strip_prefix("resolve ") {
            let (_, source) = visit
                .attachments()
                .find(|&(role, _)| visit.ends_subpass() && role == format!("color {index}"))?;
            return Some(Effect::Writes {
                source: Some(Spot { target: Surface::of_view(source).name(), at: self.at }),
            });
        }
        let index: u64 = role.strip_prefix("color ")?.parse().ok()?;
        let is_written = if visit.is_draw() {
            return Some(if visit.can_query() { Effect::Draws } else { Effect::MayWrite });
        } else if visit.function.name == "vkCmdClearAttachments" {
            let arguments = visit.arguments();
            let is_own =
                |own: &Node| own.number("aspectMask") & 1 != 0 && own.number("colorAttachment") == index;
            arguments.part("pAttachments").items().iter().any(is_own)
                && arguments.part("pRects").items().iter().any(|own| covers(own.part("rect"), self.at))
        } else {
            visit.begins_pass()
                && visit.bound.attachments.iter().any(|own| own.role == role && own.is_cleared)
        };
        is_written.then_some(Effect::Writes { source: None })
    }

    fn colour(self, player: &mut Player) -> Option<[f64; 4]> {
        self.surface.read(player)?.colour_at(self.at)
    }

    /// The program's switches, with only some of its tests and no writes.
    fn trial(self, own: &Switches, tests: Tests) -> Switches {
        let [x, y] = self.at.map(|side| side as i32);
        let mut trial = own.clone();
        for scissor in trial.scissors.iter_mut().flatten() {
            let is_inside = (x.wrapping_sub(scissor.offset.x) as u32) < scissor.extent.width
                && (y.wrapping_sub(scissor.offset.y) as u32) < scissor.extent.height;
            let side = u32::from(is_inside || tests < Tests::Scissor);
            *scissor = vk::Rect2D {
                offset: vk::Offset2D { x, y },
                extent: vk::Extent2D { width: side, height: side },
            };
        }
        if tests < Tests::Culling {
            trial.cull_mode = Some(vk::CullModeFlags::NONE);
        }
        if tests < Tests::Stencil {
            trial.stencil_test = Some(false);
        }
        if tests < Tests::Depth {
            trial.depth_test = Some(false);
            trial.depth_bounds = Some(false);
        }
        trial.depth_write = Some(false);
        trial.stencil_masks = [Some(0); 2];
        trial.colour_writes = Switches::all_colours(false);
        trial
    }

    /// Records a draw's trials, with the queries from `first` on.
    fn record_trials(
        self,
        player: &mut Player,
        device: u32,
        draw: Call,
        pools: &[Queries],
        first: usize,
    ) -> Result<(), Error> {
        let Some(own) = player.inspector.as_ref().map(|inspector| inspector.state.switches.clone()) else {
            return Ok(());
        };
        let functions = player.device(device)?.transfers.device.clone();
        let commands = partial::command_buffer(player, draw);
        // SAFETY: the command buffer is being recorded, in a pass, and the pools have those queries.
        unsafe {
            for (query, tests) in (first as u32..).zip(TRIALS) {
                self.trial(&own, tests).record(&player.gpu.instance, &functions, commands);
                for queries in pools {
                    functions.cmd_begin_query(commands, queries.pool, query, Default::default());
                }
                partial::record(player, draw)?;
                for queries in pools {
                    functions.cmd_end_query(commands, queries.pool, query);
                }
            }
            own.record(&player.gpu.instance, &functions, commands);
        }
        Ok(())
    }

    /// Runs the submit. Returns the outcomes of those draws that reach the pixel, by their numbers.
    fn try_draws(
        self,
        player: &mut Player,
        submit: &Submit,
        draws: &[usize],
    ) -> Result<FxHashMap<usize, Outcome>, Error> {
        let mut kinds = vec![vk::QueryType::OCCLUSION];
        // SAFETY: the physical device is the instance's.
        if unsafe { player.gpu.instance.get_physical_device_features(player.gpu.physical) }
            .pipeline_statistics_query
            != 0
        {
            kinds.push(vk::QueryType::PIPELINE_STATISTICS);
        }
        let transfers = &player.device(submit.device)?.transfers;
        let pools: Vec<_> = kinds
            .into_iter()
            .map(|kind| Queries::new(transfers, kind, draws.len() * TRIALS.len()))
            .collect::<Result<_, _>>()?;
        partial::run_whole(player, &submit.command_buffers, &mut |player, number, call| {
            if let Ok(place) = draws.binary_search(&number) {
                self.record_trials(player, submit.device, call, &pools, place * TRIALS.len())?;
            }
            partial::record(player, call)
        })?;
        let results: Vec<_> = pools.iter().map(Queries::results).collect();
        let mut outcomes = FxHashMap::default();
        for (place, &number) in draws.iter().enumerate() {
            let found = |tests: Tests| {
                let query = place * TRIALS.len() + tests as usize;
                let has_counted =
                    |pool: usize| results.get(pool).and_then(|own| own[query]).is_some_and(|count| count > 0);
                Fragments { have_passed: has_counted(0), were_shaded: has_counted(1) }
            };
            if found(Tests::None).exist() {
                let Ok(outcome) = Outcome::of_draw(|tests| Ok::<_, Infallible>(found(tests)));
                outcomes.insert(number, outcome);
            }
        }
        Ok(outcomes)
    }

    fn events_of(self, player: &mut Player, submit: &Submit) -> Result<Vec<PixelEvent>, Error> {
        let mut effects: Vec<(usize, CallId, &str, Effect)> = Vec::new();
        submit.walk(player, &mut |visit| {
            effects.extend(
                self.effect_of(visit).map(|effect| (visit.number, visit.id, visit.function.name, effect)),
            );
        });
        if effects.is_empty() {
            return Ok(Vec::new());
        }
        let contents = Contents::take(player)?;
        let mut colour = self.colour(player);
        let draws: Vec<_> = effects
            .iter()
            .filter(|(.., effect)| matches!(effect, Effect::Draws))
            .map(|&(number, ..)| number)
            .collect();
        let mut outcomes = FxHashMap::default();
        if !draws.is_empty() {
            outcomes = self.try_draws(player, submit, &draws)?;
            contents.restore(player, None)?;
        }
        effects
            .retain(|(number, .., effect)| !matches!(effect, Effect::Draws) || outcomes.contains_key(number));
        let mut places: Vec<Place> = Vec::new();
        submit.walk(player, &mut |visit| {
            if effects.get(places.len()).is_some_and(|&(number, ..)| number == visit.number) {
                places.push(visit.place());
            }
        });
        let mut events = Vec::new();
        for ((number, call, function, effect), place) in effects.into_iter().zip(places) {
            let outcome = outcomes.get(&number).copied().unwrap_or(Outcome::Written);
            let before = colour;
            if outcome == Outcome::Written {
                partial::run(player, &place, &mut partial::record)?;
                colour = self.colour(player);
                contents.restore(player, Some(&place))?;
            }
            let source = match effect {
                Effect::MayWrite if colour == before => continue,
                Effect::Writes { source } => source,
                _ => None,
            };
            let spot = Spot { target: self.surface.name(), at: self.at };
            events.push(PixelEvent {
                call,
                submit: Some(submit.id),
                function: function.into(),
                outcome,
                before,
                after: colour,
                spot,
                source,
                place: number,
            });
        }
        Ok(events)
    }
}

/// The surface that the call which ends a frame shows, once that can be known.
fn shown(player: &mut Player, tape: Tape, end: CallId, submit: &Submit) -> Result<Option<Surface>, Error> {
    tape.with_call(end, |command| {
        let Some(call) = player.call_of(command) else { return Ok(None) };
        if submit.id != end {
            return Ok(player.presented_image(call).map(|image| Surface { image, level: 0, layer: 0 }));
        }
        let view = state::last_drawn_view(player, call);
        Ok(view
            .and_then(|view| player.tracking.as_ref()?.resources.views.get(&view).copied())
            .map(Surface::of_view))
    })
}

pub fn history(player: &mut Player, tape: &mut Tape, query: &PixelQuery) -> Result<Vec<PixelEvent>, Error> {
    let start = *tape;
    let end = *query.calls.end();
    let mut events = Vec::new();
    let mut has_met_target = false;
    for_each_submit(player, tape, end, |player, submit| {
        let surface = match &query.target {
            Some(name) => Surface::from_name(name),
            None => shown(player, start, end, submit)?,
        };
        let Some((surface, size)) = surface.and_then(|own| Some((own, own.size(player.tracking.as_ref()?)?)))
        else {
            return Ok(());
        };
        if query.at[0] >= size[0] || query.at[1] >= size[1] {
            return Err(Error::NoSuchPixel { size });
        }
        has_met_target = true;
        events.extend(Pixel { surface, at: query.at }.events_of(player, submit)?);
        Ok(())
    })?;
    match &query.target {
        Some(target) if !has_met_target => Err(Error::NoSuchTarget(target.clone())),
        _ => Ok(events),
    }
}
