//! The history of a pixel.
//!
//! A submit is first run with trials before each draw to the image.
//! Then it is run as far as each piece of work that may have written, for the colour after that.

use super::super::Player;
use super::super::state::{self, Contents, Place, partial};
use super::effects::Effect;
use super::work::{Submit, Surface, for_each_submit};
use crate::Error;
use crate::inspection::{Outcome, PixelEvent, PixelQuery, Spot};
use crate::tape::Tape;
use framelight_capture::CallId;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub struct Pixel {
    pub surface: Surface,
    pub at: [u32; 2],
}

impl Pixel {
    fn colour(self, player: &mut Player) -> Option<[f64; 4]> {
        self.surface.read(player)?.colour_at(self.at)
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
    // The pixel, its colour as the frame began, and the latest submit.
    let mut met = None;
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
        let pixel = Pixel { surface, at: query.at };
        let first_colour = met.map_or_else(|| pixel.colour(player), |(_, colour, _)| colour);
        met = Some((pixel, first_colour, submit.id));
        events.extend(pixel.events_of(player, submit)?);
        Ok(())
    })?;
    let Some((pixel, first_colour, submit)) = met else {
        return query.target.clone().map_or(Ok(events), |target| Err(Error::NoSuchTarget(target)));
    };
    // No command tells of a shader's stores to the image, so they are put down to the frame's last submit.
    let before = events.last().map_or(first_colour, |event| event.after);
    let after = pixel.colour(player);
    let bits = |colour: Option<[f64; 4]>| colour.map(|colour| colour.map(f64::to_bits));
    if submit != end && after.is_some() && bits(after) != bits(before) {
        events.push(PixelEvent {
            call: submit,
            submit: Some(submit),
            function: "or an earlier submit".into(),
            outcome: Outcome::Written,
            before,
            after,
            spot: Spot { target: pixel.surface.name(), at: query.at },
            source: None,
            place: usize::MAX,
        });
    }
    Ok(events)
}
