//! Recognises a loading screen in the middle of a run.
//!
//! Calling real stutter "loading" would hide it, so a stretch of frames must look unlike play in one of two
//! ways. Either it draws far less, while some of its frames are long. Or all of its frames are long, and go
//! mostly to reading files and uploading.

use super::cadence::median;
use super::neighbour::Neighbour;
use super::slow::slow_threshold_ns;
use crate::cause::Cause;
use std::collections::VecDeque;

const FEWEST_FRAMES_OF_PLAY: usize = 5;
/// With fewer draws than this in play, a loading screen cannot draw far less.
const FEWEST_DRAWS_OF_PLAY: u64 = 8;
const SHORTEST_NS: u64 = 250_000_000;

/// How many frames are a loading screen, from `frame` on. `play` is the frames before it, and `later` gives
/// those after it.
pub fn frames_of_loading(
    frame: Neighbour,
    play: &VecDeque<Neighbour>,
    later: impl FnOnce() -> Vec<Neighbour>,
) -> usize {
    let Some(last) = play.back().filter(|_| play.len() >= FEWEST_FRAMES_OF_PLAY) else { return 0 };
    // Nearly every frame is ruled out here, before any median.
    let draws_less = last.draws >= FEWEST_DRAWS_OF_PLAY && frame.draws <= last.draws / 4;
    if !draws_less && frame.duration_ns < slow_threshold_ns(0, None) {
        return 0;
    }
    let draws = median(play.iter().map(|frame| frame.draws));
    // A loading screen is slow by the clock, whatever the display.
    let long_ns = slow_threshold_ns(median(play.iter().map(|frame| frame.duration_ns)), None);
    let mut frames = later();
    frames.insert(0, frame);

    let is_sparse = |frame: &Neighbour| draws >= FEWEST_DRAWS_OF_PLAY && frame.draws <= draws / 4;
    let is_reading = |frame: &Neighbour| {
        let reading_ns = frame.time[Cause::Upload].saturating_add(frame.waiting.file_ns);
        frame.duration_ns >= long_ns && frame.draws <= draws && reading_ns > frame.duration_ns / 2
    };
    let stretch = |is_in_it: &dyn Fn(&Neighbour) -> bool, fewest_long: usize| {
        let count = frames.iter().take_while(|frame| !frame.follows_pause && is_in_it(frame)).count();
        let long: Vec<_> =
            frames[..count].iter().map(|frame| frame.duration_ns).filter(|&ns| ns >= long_ns).collect();
        let total_ns = long.iter().copied().fold(0, u64::saturating_add);
        if long.len() >= fewest_long && total_ns >= SHORTEST_NS { count } else { 0 }
    };
    stretch(&is_sparse, 2).max(stretch(&is_reading, 5))
}
