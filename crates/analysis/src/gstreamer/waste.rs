//! Finds video filters that would have less to do in another order.
//!
//! A filter's cost follows its frames and their pixels. So whatever drops frames belongs first, then
//! whatever shrinks them, and whatever enlarges or repeats them last.

use super::caps::RawVideo;
use super::{ElementCost, LinkFlow, Pipeline};

/// A change in frames or pixels by less than this factor counts as no change.
const NOTABLE: f64 = 1.2;
/// An element may hold this many frames without having dropped them.
const HELD_FRAMES: u64 = 8;
/// These need neighbouring frames, or the picture at its own size, so nothing may move past them.
const FIXED: [&str; 6] = ["deinterlace", "yadif", "ivtc", "interlace", "crop", "videobox"];
/// Besides converters, these treat each pixel alone, and so give the same picture at any size.
const BY_PIXEL: [&str; 6] = ["videobalance", "gamma", "coloreffects", "glcolorbalance", "alpha", "videoflip"];

/// What a filter does to the amount of video. The variants are in the best order for a chain.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    DropsFrames,
    Shrinks,
    KeepsAmount,
    Enlarges,
    RepeatsFrames,
}

/// A filter with one stream of raw video in, and one out.
pub struct Stage<'a> {
    pub element: &'a ElementCost,
    pub input: RawVideo<'a>,
    pub output: RawVideo<'a>,
    /// The factors by which it multiplies the number of frames, and the pixels of each.
    pub frames: f64,
    pub pixels: f64,
    /// The CPU time that it would not spend if the chain were in the best order.
    pub wasted_ns: u64,
}

fn notable(factor: f64) -> f64 {
    if (1.0 / NOTABLE..NOTABLE).contains(&factor) { 1.0 } else { factor }
}

impl<'a> Stage<'a> {
    fn new(element: &'a ElementCost, input: &'a LinkFlow, output: &'a LinkFlow) -> Option<Self> {
        if FIXED.iter().any(|kind| element.kind().contains(kind)) {
            return None;
        }
        let input = RawVideo::of(input.caps.as_ref()?)?;
        let output = RawVideo::of(output.caps.as_ref()?)?;
        let given = element.buffers_in;
        let sent = element.buffers_out;
        let frames = match element.is_queue() {
            true => sent as f64 / (sent + element.dropped) as f64,
            false if given.abs_diff(sent) > HELD_FRAMES => sent as f64 / given as f64,
            false => 1.0,
        };
        let pixels = notable(output.pixels() / input.pixels());
        Some(Self { element, input, output, frames: notable(frames), pixels, wasted_ns: 0 })
    }

    fn works_at_any_size(&self) -> bool {
        self.pixels == 1.0
            && (self.input.format != self.output.format || BY_PIXEL.contains(&self.element.kind()))
    }

    pub fn effect(&self) -> Effect {
        if self.frames < 1.0 {
            Effect::DropsFrames
        } else if self.pixels < 1.0 {
            Effect::Shrinks
        } else if self.frames == 1.0 && self.pixels == 1.0 {
            Effect::KeepsAmount
        } else if self.pixels > 1.0 {
            Effect::Enlarges
        } else {
            Effect::RepeatsFrames
        }
    }
}

/// Works out what each stage of a chain wastes.
fn weigh(chain: &mut [Stage]) {
    for index in 0..chain.len() {
        let stage = &chain[index];
        let earlier = &chain[..index];
        let later = &chain[index + 1..];
        // The share of its work that is needed: without what earlier stages added and later ones remove.
        let needed = |factor: fn(&Stage) -> f64| -> f64 {
            let grown = earlier.iter().map(|other| 1.0 / factor(other).max(1.0));
            grown.chain(later.iter().map(|other| factor(other).min(1.0))).product()
        };
        let frames = if stage.frames == 1.0 { needed(|other| other.frames) } else { 1.0 };
        let pixels = if stage.works_at_any_size() { needed(|other| other.pixels) } else { 1.0 };
        chain[index].wasted_ns = (stage.element.cpu_ns as f64 * (1.0 - frames * pixels)) as u64;
    }
}

/// The runs of filters that nothing joins or leaves.
pub fn chains<'a>(pipeline: &'a Pipeline) -> Vec<Vec<Stage<'a>>> {
    let count = pipeline.elements.len();
    let mut inputs = vec![Vec::new(); count];
    let mut outputs = vec![Vec::new(); count];
    for link in &pipeline.links {
        if let Some(to) = link.to {
            inputs[to].push(link);
        }
        if let Some(from) = link.from {
            outputs[from].push(link);
        }
    }
    // Links that differ only in their caps are one stream, for which the busiest stands.
    let only = |links: &[&'a LinkFlow]| {
        let busiest = *links.iter().max_by_key(|link| link.buffers)?;
        links.iter().all(|link| (link.from, link.to) == (busiest.from, busiest.to)).then_some(busiest)
    };
    let stage =
        |index: usize| Stage::new(&pipeline.elements[index], only(&inputs[index])?, only(&outputs[index])?);
    let follows_stage = |index: usize| only(&inputs[index]).and_then(|link| stage(link.from?)).is_some();
    let chain = |first| {
        let indices = std::iter::successors(Some(first), |&index: &usize| only(&outputs[index])?.to);
        let mut chain: Vec<_> = indices.map_while(stage).take(count).collect();
        weigh(&mut chain);
        chain
    };
    (0..count).filter(|&index| !follows_stage(index)).map(chain).filter(|chain| chain.len() > 1).collect()
}
