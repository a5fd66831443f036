//! Finds video filters that would have less to do in another order.
//!
//! A filter's cost follows its frames and their pixels. So whatever drops frames belongs first, then
//! whatever shrinks them, and whatever enlarges or repeats them last.

use super::caps::RawVideo;
use super::{ElementCost, LinkFlow, Pipeline};

/// A change in frames or pixels of less than this factor is none.
const NOTABLE: f64 = 1.2;
/// An element may hold this many frames without having dropped them.
const HELD_FRAMES: u64 = 8;
/// These need neighbouring frames, or the picture at its own size, so nothing may move past them.
const FIXED: [&str; 6] = ["deinterlace", "yadif", "ivtc", "interlace", "crop", "videobox"];
/// Besides converters, these treat each pixel alone, and so give the same picture at any size.
const BY_PIXEL: [&str; 6] = ["videobalance", "gamma", "coloreffects", "glcolorbalance", "alpha", "videoflip"];

/// A filter with one stream of raw video in, and one out.
pub struct Stage<'a> {
    pub element: &'a ElementCost,
    pub input: RawVideo<'a>,
    pub output: RawVideo<'a>,
    /// What it multiplies the frames by, and their pixels.
    pub frames: f64,
    pub pixels: f64,
    /// What it would not spend in the best order.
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
        let (input, output) = (RawVideo::of(input.caps.as_ref()?)?, RawVideo::of(output.caps.as_ref()?)?);
        let (given, sent) = (element.buffers_in, element.buffers_out);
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

    /// Its place in the best order.
    pub fn rank(&self) -> u8 {
        let ranks = [
            self.frames < 1.0,
            self.pixels < 1.0,
            self.frames == 1.0 && self.pixels == 1.0,
            self.pixels > 1.0,
        ];
        ranks.iter().position(|&holds| holds).unwrap_or(ranks.len()) as u8
    }
}

/// Works out what each stage of a chain wastes.
fn weigh(chain: &mut [Stage]) {
    for place in 0..chain.len() {
        let (earlier, stage, later) = (&chain[..place], &chain[place], &chain[place + 1..]);
        let needed = |factor: fn(&Stage) -> f64| -> f64 {
            let grown = earlier.iter().map(|other| 1.0 / factor(other).max(1.0));
            grown.chain(later.iter().map(|other| factor(other).min(1.0))).product()
        };
        let frames = if stage.frames == 1.0 { needed(|other| other.frames) } else { 1.0 };
        let pixels = if stage.works_at_any_size() { needed(|other| other.pixels) } else { 1.0 };
        chain[place].wasted_ns = (stage.element.cpu_ns as f64 * (1.0 - frames * pixels)) as u64;
    }
}

/// The runs of filters that nothing joins or leaves.
pub fn chains<'a>(pipeline: &'a Pipeline) -> Vec<Vec<Stage<'a>>> {
    let count = pipeline.elements.len();
    let (mut inputs, mut outputs) = (vec![Vec::new(); count], vec![Vec::new(); count]);
    for link in &pipeline.links {
        link.to.inspect(|&to| inputs[to].push(link));
        link.from.inspect(|&from| outputs[from].push(link));
    }
    // Links that differ only in their caps are one stream, for which the busiest stands.
    let only = |links: &[&'a LinkFlow]| {
        let busiest = *links.iter().max_by_key(|link| link.buffers)?;
        links.iter().all(|link| (link.from, link.to) == (busiest.from, busiest.to)).then_some(busiest)
    };
    let stage =
        |place: usize| Stage::new(&pipeline.elements[place], only(&inputs[place])?, only(&outputs[place])?);
    let follows_stage = |place: usize| only(&inputs[place]).and_then(|link| stage(link.from?)).is_some();
    let chain = |first| {
        let places = std::iter::successors(Some(first), |&place: &usize| only(&outputs[place])?.to);
        let mut chain: Vec<_> = places.map_while(stage).take(count).collect();
        weigh(&mut chain);
        chain
    };
    (0..count).filter(|&place| !follows_stage(place)).map(chain).filter(|chain| chain.len() > 1).collect()
}
