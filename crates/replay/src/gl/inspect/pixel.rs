//! The history of a pixel. Each draw is first tried with a scissor round that pixel, and with no writes.

use super::super::functions::Gl;
use super::super::player::Player;
use super::super::state::{Target, colour_target};
use super::{Gatherer, Saved, Work};
use crate::Error;
use crate::inspection::{Fragments, Outcome, PixelEvent, PixelQuery, Spot, Tests, blit_source};
use crate::tape::Tape;
use framelight_api::gl::{self, *};

/// The kinds of query that cannot run while one of the trials' does.
const OCCLUSION_QUERIES: [u32; 3] = [SAMPLES_PASSED, ANY_SAMPLES_PASSED, ANY_SAMPLES_PASSED_CONSERVATIVE];

/// Whether the draw's fragments reach `pixel`, which counts from the bottom.
fn trial(
    player: &mut Player,
    work: &Work,
    saved: &Saved,
    pixel: [u32; 2],
    tests: Tests,
) -> Result<Fragments, Error> {
    if tests >= Tests::Scissor && !saved.lets_through(pixel) {
        return Ok(Fragments::default());
    }
    let gl = &player.windows.gl;
    let stages = [
        (CULL_FACE, Tests::Culling),
        (ALPHA_TEST, Tests::Scissor),
        (STENCIL_TEST, Tests::Stencil),
        (DEPTH_TEST, Tests::Depth),
    ];
    for (switch, _) in
        stages.into_iter().chain([(DEPTH_BOUNDS_TEST_EXT, Tests::Depth)]).filter(|&(_, from)| tests < from)
    {
        gl.glDisable(switch);
    }
    gl.glEnable(SCISSOR_TEST);
    gl.glScissor(pixel[0], pixel[1], 1, 1);
    gl.glColorMask(0, 0, 0, 0);
    gl.glDepthMask(0);
    gl.glStencilMaskSeparate(FRONT_AND_BACK, 0);
    // The second is all that tells of a fragment which its shader discards, and OpenGL ES lacks it.
    let queries = [ANY_SAMPLES_PASSED, FRAGMENT_SHADER_INVOCATIONS].map(|kind| {
        let query = gl.new_query().unwrap_or(0);
        gl.clear_errors();
        gl.glBeginQuery(kind, query);
        (kind, query, !gl.has_failed())
    });
    work.repeat(player)?;
    let gl = &player.windows.gl;
    let [have_passed, were_shaded] = queries.map(|(kind, query, has_begun)| {
        if has_begun {
            gl.glEndQuery(kind);
        }
        let is_counted = has_begun && gl.query_result(query) > 0;
        // SAFETY: it reads one name.
        unsafe { gl.glDeleteQueries(1, &query) };
        is_counted
    });
    saved.restore(gl);
    Ok(Fragments { were_shaded, have_passed })
}

fn can_count_samples(gl: &Gl) -> bool {
    OCCLUSION_QUERIES.iter().all(|&kind| gl.glGetQueryiv(kind, CURRENT_QUERY).first().unwrap_or(0) == 0)
}

/// The framebuffer that the work writes to, or reads from, which a call may name itself.
fn framebuffer_of(player: &Player, work: &Work, names: &[&str], binding: u32) -> u32 {
    let named = names.iter().find_map(|name| work.argument(player, name));
    named.map_or_else(|| player.windows.gl.integer(binding), |name| name as u32)
}

struct Follower<'a> {
    query: &'a PixelQuery,
    wanted: &'a str,
    has_met_target: bool,
    events: Vec<PixelEvent>,
}

impl Follower<'_> {
    /// Where a blit takes the pixel from. `None` if it does not cover it.
    fn blitted(player: &mut Player, work: &Work, pixel: [u32; 2]) -> Option<Option<Spot>> {
        let corner = |names: [&str; 2]| names.map(|name| work.argument(player, name).unwrap_or(0));
        let from = [["srcX0", "srcY0"], ["srcX1", "srcY1"]].map(corner);
        let to = [["dstX0", "dstY0"], ["dstX1", "dstY1"]].map(corner);
        let has_colour = work.argument(player, "mask")? as u32 & COLOR_BUFFER_BIT != 0;
        let [x, y] = blit_source(pixel, from, to).filter(|_| has_colour)?;
        let framebuffer = framebuffer_of(player, work, &["readFramebuffer"], READ_FRAMEBUFFER_BINDING);
        let source = colour_target(player, &work.first(), framebuffer, None);
        Some(source.map(|source| Spot { at: [x, source.size[1].saturating_sub(y + 1)], target: source.name }))
    }

    fn follow(&mut self, player: &mut Player, work: &Work) -> Result<(), Error> {
        let first = work.first();
        let framebuffer =
            framebuffer_of(player, work, &["drawFramebuffer", "framebuffer"], DRAW_FRAMEBUFFER_BINDING);
        let Some(target) = colour_target(player, &first, framebuffer, Some(self.wanted)) else {
            return work.run(player);
        };
        self.has_met_target = true;
        let Target { size: size @ [width, height], .. } = target;
        let [x, y] = self.query.at;
        if x >= width || y >= height {
            return Err(Error::NoSuchPixel { size });
        }
        let pixel = [x, height - 1 - y];
        let saved = Saved::from(&player.windows.gl);
        let name = work.name(player);
        let plain = if saved.lets_through(pixel) { Outcome::Written } else { Outcome::Scissor };
        let mut source = None;
        let outcome = if player.windows.gl.is_enabled(gl::RASTERIZER_DISCARD) && !name.starts_with("glBlit") {
            return work.run(player);
        } else if work.is_repeatable(player) && can_count_samples(&player.windows.gl) {
            if !trial(player, work, &saved, pixel, Tests::None)?.exist() {
                return work.run(player);
            }
            Some(Outcome::of_draw(|tests| trial(player, work, &saved, pixel, tests))?)
        } else if name.starts_with("glBlit") {
            let Some(found) = Self::blitted(player, work, pixel) else { return work.run(player) };
            source = found.filter(|_| plain == Outcome::Written);
            Some(plain)
        } else {
            let is_clear = name == "glClear"
                || ["glClearBuffer", "glClearNamedFramebuffer"].iter().any(|start| name.starts_with(start));
            (is_clear && !name.ends_with("Data")).then_some(plain)
        };
        let before = target.read_pixel(player, pixel);
        work.run(player)?;
        let after = target.read_pixel(player, pixel);
        // Of other work it is known only whether it changed the colour.
        if let Some(outcome) = if before == after { outcome } else { Some(Outcome::Written) } {
            let spot = Spot { target: target.name, at: self.query.at };
            self.events.push(PixelEvent {
                call: first.id,
                submit: None,
                function: name.into(),
                outcome,
                before,
                after,
                spot,
                source,
                place: 0,
            });
        }
        Ok(())
    }
}

pub fn history(player: &mut Player, tape: &mut Tape, query: &PixelQuery) -> Result<Vec<PixelEvent>, Error> {
    let mut follower = Follower {
        query,
        wanted: query.target.as_deref().unwrap_or(Target::WINDOW),
        has_met_target: false,
        events: Vec::new(),
    };
    let mut gatherer = Gatherer::default();
    let last = *query.calls.end();
    tape.play_while(
        |command| command.id < last || command.id == last && command.presents.is_none(),
        |command| match gatherer.take(player, command)? {
            Some(work) => follower.follow(player, &work),
            None => Ok(()),
        },
    )?;
    gatherer.finish(player)?;
    match &query.target {
        Some(target) if !follower.has_met_target => Err(Error::NoSuchTarget(target.clone())),
        _ => Ok(follower.events),
    }
}
