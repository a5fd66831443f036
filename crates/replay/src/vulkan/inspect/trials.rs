//! Tries draws with a scissor round one pixel and no writes, and counts the fragments that get through.

use super::super::Player;
use super::super::state::partial;
use super::draw_state::Switches;
use super::pixel::Pixel;
use super::queries::Queries;
use super::work::Submit;
use crate::Error;
use crate::inspection::{Fragments, Outcome, Tests};
use ash::vk;
use framelight_history::Call;
use rustc_hash::FxHashMap;
use std::convert::Infallible;

const TRIALS: [Tests; 5] = [Tests::None, Tests::Culling, Tests::Scissor, Tests::Stencil, Tests::Depth];

impl Pixel {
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
    pub fn try_draws(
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
}
