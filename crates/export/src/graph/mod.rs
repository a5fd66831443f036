//! Draws a pipeline: bins as boxes, elements shaded by CPU time, and links weighted by data.

mod dot;
mod layout;
mod svg;

pub use dot::dot;
pub use svg::svg;

use framelight_analysis::gstreamer::{ElementCost, Pipeline, brief_caps};
use framelight_analysis::units::{bytes, counted, duration, percent};
use std::collections::BTreeMap;

/// All that passed from one pad to another.
struct Edge {
    from: usize,
    to: usize,
    lines: Vec<String>,
    caps: String,
    /// In points.
    width: f64,
}

/// What both kinds of drawing show.
struct Graph<'a> {
    pipeline: &'a Pipeline,
    /// For each element, and last for the whole drawing, those that are drawn inside it.
    children: Vec<Vec<usize>>,
    edges: Vec<Edge>,
    costliest_ns: u64,
    /// The element that limits throughput, if one does.
    limiter: Option<usize>,
}

impl<'a> Graph<'a> {
    fn new(pipeline: &'a Pipeline) -> Self {
        let mut between = BTreeMap::<_, Vec<_>>::new();
        for link in &pipeline.links {
            if let Some(ends) = link.from.zip(link.to) {
                between.entry((ends, &link.from_pad, &link.to_pad)).or_default().push(link);
            }
        }
        let sum = |amounts: &mut dyn Iterator<Item = u64>| amounts.fold(0, u64::saturating_add);
        let most_bytes =
            between.values().map(|links| sum(&mut links.iter().map(|link| link.bytes))).max().unwrap_or(0);
        let edges = between.iter().filter_map(|(&((from, to), ..), links)| {
            let busiest = links.iter().max_by_key(|link| link.buffers)?;
            let size = sum(&mut links.iter().map(|link| link.bytes));
            let data = format!(
                "{} · {}",
                counted(sum(&mut links.iter().map(|link| link.buffers)), "buffer"),
                bytes(size)
            );
            Some(Edge {
                from,
                to,
                lines: [data].into_iter().chain(busiest.caps.as_deref().map(brief_caps)).collect(),
                caps: busiest.caps.clone().unwrap_or_default(),
                width: 1.0 + 6.0 * (size as f64 / most_bytes.max(1) as f64).sqrt(),
            })
        });

        // Players try out and drop many elements, which would only clutter the picture.
        let matters = |element: &ElementCost| {
            element.buffers_in > 0
                || element.buffers_out > 0
                || element.cpu_ns >= pipeline.cpu.elements_ns / 100
        };
        let count = pipeline.elements.len();
        let mut is_drawn = vec![between.is_empty(); count];
        for place in (0..count).filter(|&place| matters(&pipeline.elements[place])) {
            for drawn in pipeline.lineage(place) {
                is_drawn[drawn] = true;
            }
        }
        let mut children = vec![Vec::new(); count + 1];
        for place in (0..count).filter(|&place| is_drawn[place]) {
            children[pipeline.elements[place].parent.unwrap_or(count)].push(place);
        }
        let costliest_ns = pipeline.elements.iter().map(|element| element.cpu_ns).max().unwrap_or(0);
        let limiter = pipeline.limiter().map(|(_, part)| part.element);
        Self { pipeline, children, edges: edges.collect(), costliest_ns, limiter }
    }

    /// The place in `children` of the whole drawing.
    fn root(&self) -> usize {
        self.pipeline.elements.len()
    }

    fn is_box(&self, place: usize) -> bool {
        !self.children[place].is_empty()
    }

    /// Its name, and then its kind and cost.
    fn lines(&self, place: usize) -> [String; 2] {
        let element = &self.pipeline.elements[place];
        let ns = if self.is_box(place) { element.nested_cpu_ns } else { element.cpu_ns };
        let cost = format!("{} · {}", duration(ns), percent(ns, self.pipeline.cpu.whole_ns()));
        let is_named_for_kind = element.name.starts_with(element.kind());
        [element.name.clone(), if is_named_for_kind { cost } else { format!("{cost} · {}", element.kind()) }]
    }

    /// From 0 to 1, which is for the costliest element.
    fn heat(&self, place: usize) -> f64 {
        self.pipeline.elements[place].cpu_ns as f64 / self.costliest_ns.max(1) as f64
    }
}

/// The outline of the element that limits throughput.
const LIMITING: &str = "#c62828";

/// The costliest element's colour.
const HOT: [u8; 3] = [0xf0, 0x8a, 0x3c];
