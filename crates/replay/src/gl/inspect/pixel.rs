//! The history of a pixel. Each draw is first tried with a scissor round that pixel, and with no writes.

use super::super::functions::Gl;
use super::super::player::Player;
use super::super::state::{Storage, Target, colour_target};
use super::copies::{self, Copied};
use super::{Gatherer, Saved, Work};
use crate::Error;
use crate::inspection::{Fragments, Outcome, PixelEvent, PixelQuery, Spot, Tests};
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

fn clears_colour(player: &Player, work: &Work) -> bool {
    let name = work.name(player);
    if name == "glClear" {
        return work.argument(player, "mask").is_some_and(|mask| mask as u32 & COLOR_BUFFER_BIT != 0);
    }
    name.starts_with("glClear")
        && work.argument(player, "drawbuffer").is_some()
        && work.argument(player, "buffer") == Some(COLOR.into())
}

struct Follower<'a> {
    query: &'a PixelQuery,
    wanted: &'a str,
    /// The surface that the frame shows.
    surface: Option<u64>,
    has_met_target: bool,
    events: Vec<PixelEvent>,
}

impl Follower<'_> {
    /// The wanted pixel of a target, counted from the bottom.
    fn pixel_of(&mut self, target: &Target) -> Result<[u32; 2], Error> {
        self.has_met_target = true;
        let [x, y] = self.query.at;
        let size @ [width, height] = target.size;
        if x >= width || y >= height {
            return Err(Error::NoSuchPixel { size });
        }
        Ok([x, height - 1 - y])
    }

    /// Its colours are yet to be read.
    fn event(&self, player: &Player, work: &Work, outcome: Outcome, source: Option<Spot>) -> PixelEvent {
        PixelEvent {
            call: work.first().id,
            submit: None,
            function: work.name(player).into(),
            outcome,
            before: None,
            after: None,
            spot: Spot { target: self.wanted.into(), at: self.query.at },
            source,
            place: 0,
        }
    }

    /// A copy may give its destination another size.
    fn follow_copy(&mut self, player: &mut Player, work: &Work, storage: Storage) -> Result<(), Error> {
        let before = storage
            .as_target(player, |player, target| target.read_pixel(player, self.pixel_of(target).ok()?))
            .flatten();
        work.run(player)?;
        let read = |player: &mut Player, target: &Target| {
            self.pixel_of(target).map(|pixel| (pixel, target.read_pixel(player, pixel)))
        };
        if let Some((pixel, after)) = storage.as_target(player, read).transpose()?
            && let Copied::From(source) = copies::to_storage(player, work, pixel)
        {
            self.events.push(PixelEvent {
                before,
                after,
                ..self.event(player, work, Outcome::Written, source)
            });
        }
        Ok(())
    }

    fn follow(&mut self, player: &mut Player, work: &Work) -> Result<(), Error> {
        match copies::destination(player, work) {
            Some(storage) if storage.name() == self.wanted => return self.follow_copy(player, work, storage),
            Some(_) => return work.run(player),
            None => {}
        }
        let framebuffer =
            work.framebuffer(player, &["drawFramebuffer", "framebuffer"], DRAW_FRAMEBUFFER_BINDING);
        let drawn_to = player.bind(&work.first())?.map(|binding| binding.draw);
        let shown = self.surface.filter(|&surface| player.windows.size(surface).is_some());
        if framebuffer == 0 && shown.is_some() && shown != drawn_to {
            return work.run(player);
        }
        let Some(target) = colour_target(player, &work.first(), framebuffer, Some(self.wanted)) else {
            return work.run(player);
        };
        let pixel = self.pixel_of(&target)?;
        let saved = Saved::from(&player.windows.gl);
        let name = work.name(player);
        let plain = if saved.lets_through(pixel) { Outcome::Written } else { Outcome::Scissor };
        let mut source = None;
        let outcome = if name.starts_with("glBlit") {
            let Copied::From(found) = copies::by_blit(player, work, pixel) else { return work.run(player) };
            source = found.filter(|_| plain == Outcome::Written);
            Some(plain)
        } else if player.windows.gl.is_enabled(gl::RASTERIZER_DISCARD) {
            return work.run(player);
        } else if work.is_repeatable(player) && can_count_samples(&player.windows.gl) {
            if !trial(player, work, &saved, pixel, Tests::None)?.exist() {
                return work.run(player);
            }
            Some(Outcome::of_draw(|tests| trial(player, work, &saved, pixel, tests))?)
        } else {
            clears_colour(player, work).then_some(plain)
        };
        let before = target.read_pixel(player, pixel);
        work.run(player)?;
        let after = target.read_pixel(player, pixel);
        // Of other work it is known only whether it changed the colour.
        if let Some(outcome) = if before == after { outcome } else { Some(Outcome::Written) } {
            self.events.push(PixelEvent { before, after, ..self.event(player, work, outcome, source) });
        }
        Ok(())
    }
}

pub fn history(player: &mut Player, tape: &mut Tape, query: &PixelQuery) -> Result<Vec<PixelEvent>, Error> {
    let last = *query.calls.end();
    let surface = tape.with_call(last, |command| Ok(command.presents))?;
    let mut follower = Follower {
        query,
        wanted: query.target.as_deref().unwrap_or(Target::WINDOW),
        surface,
        has_met_target: false,
        events: Vec::new(),
    };
    let mut gatherer = Gatherer::default();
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
