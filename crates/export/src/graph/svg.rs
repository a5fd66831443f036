//! The graph as a picture. The viewer restyles it by its classes.

use super::layout::{Layout, NODE, Point, SPINE};
use super::{Edge, Graph, HOT, LIMITING};
use framelight_analysis::gstreamer::Pipeline;
use framelight_analysis::units::{duration, printable};

const ARROW: f64 = 8.0;
/// A little over the mean width of a character, as a share of the font's size.
const CHARACTER: f64 = 0.6;

fn escaped(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Text that is cut to fit `room`.
fn text(content: &str, Point { x, y }: Point, size: f64, room: f64, is_title: bool) -> String {
    let most = (room / (size * CHARACTER)) as usize;
    let mut content = printable(content).into_owned();
    if content.chars().count() > most {
        content = content.chars().take(most.saturating_sub(1)).chain(['…']).collect();
    }
    let style =
        if is_title { r##"fill="#1a1e24" font-weight="600""## } else { r##"class="detail" fill="#414a55""## };
    format!(r#"<text x="{x}" y="{y}" font-size="{size}" {style}>{}</text>"#, escaped(&content))
}

fn write_element(out: &mut String, graph: &Graph, layout: &Layout, place: usize) {
    let corner = layout.corners[place];
    let size = layout.sizes[place];
    let [name, cost] = graph.lines(place);
    let rectangle = |style: &str| {
        format!(
            r#"<rect x="{}" y="{}" width="{}" height="{}" rx="7" {style}/>"#,
            corner.x, corner.y, size.x, size.y
        )
    };
    let element = &graph.pipeline.elements[place];
    let workers =
        element.worker_cpu_ns.filter(|&ns| ns > 0).map(|ns| format!(", {} in workers", duration(ns)));
    let tip =
        format!("{}: {} of its own{}", element.path, duration(element.cpu_ns), workers.unwrap_or_default());
    *out += &format!("<g><title>{}</title>", escaped(&tip));
    if graph.is_box(place) {
        *out += &rectangle(r##"class="bin" fill="#78869a" fill-opacity="0.07" stroke="#b4bdc9""##);
        // Clear of the link that comes in from above.
        let left = corner.moved(2.0 * SPINE, 0.0);
        let room = size.x - 2.0 * SPINE;
        *out += &(text(&name, left.moved(0.0, 15.0), 11.0, room, true)
            + &text(&cost, left.moved(0.0, 28.0), 10.0, room, false));
    } else {
        let [red, green, blue] = HOT;
        let heat = graph.heat(place);
        *out += &rectangle(r##"class="element" fill="#ffffff" stroke="#78869a""##);
        *out += &rectangle(&format!(
            r##"class="heat" fill="#{red:02x}{green:02x}{blue:02x}" fill-opacity="{heat:.2}""##
        ));
        let mut room = size.x - 16.0;
        if graph.limiter == Some(place) {
            *out +=
                &rectangle(&format!(r#"class="limiter" fill="none" stroke="{LIMITING}" stroke-width="3""#));
            let Point { x, y } = corner.moved(size.x - 8.0, 18.0);
            *out += &format!(r#"<text x="{x}" y="{y}" font-size="10" text-anchor="end">limiter</text>"#);
            room -= 7.0 * 10.0 * CHARACTER;
        }
        *out += &text(&name, corner.moved(10.0, 18.0), 12.0, room, true);
        *out += &text(&cost, corner.moved(10.0, 35.0), 11.0, size.x - 16.0, false);
    }
    *out += "</g>\n";
    for &child in &graph.children[place] {
        write_element(out, graph, layout, child);
    }
}

fn write_edge(out: &mut String, graph: &Graph, layout: &Layout, number: usize) {
    let edge = &graph.edges[number];
    // Its place among the edges that share one of its ends, and how many those are.
    let among = |end: fn(&Edge) -> usize| {
        let shares = |other: &&Edge| end(other) == end(edge);
        (graph.edges[..number].iter().filter(shares).count(), graph.edges.iter().filter(shares).count())
    };
    let (leaving, outputs) = among(|edge| edge.from);
    let (arriving, inputs) = among(|edge| edge.to);
    // The first keeps to the left, beside its label, and the others spread out from the right.
    let offset = |place: usize, count: usize| match place {
        0 => SPINE,
        _ => NODE.x - 12.0 - (count - 1 - place) as f64 * (NODE.x / 2.0 / count as f64).min(14.0),
    };
    let start = layout.corners[edge.from].moved(offset(leaving, outputs), layout.sizes[edge.from].y);
    let tip = layout.corners[edge.to].moved(offset(arriving, inputs), 0.0);

    let mut path = format!("M{} {}", start.x, start.y);
    let mut last = start;
    for &point in layout.detours[number].iter().chain([&tip.moved(0.0, -ARROW)]) {
        let bend_y = last.y + ((point.y - last.y) / 4.0).clamp(0.0, 12.0);
        path += &format!(
            "C{} {bend_y} {} {} {} {}",
            last.x,
            point.x,
            last.y,
            point.x,
            (last.y + 24.0).min(point.y).max(bend_y)
        );
        path += &format!("V{}", point.y);
        last = point;
    }
    let half = 3.5 + edge.width / 2.0;
    *out += &format!(
        r##"<g><title>{}</title><path d="{path}" fill="none" stroke="#78869a" stroke-width="{:.1}"/><path d="M{} {}l{half:.1} -{ARROW}h-{:.1}z" fill="#78869a"/>"##,
        escaped(&edge.caps),
        edge.width,
        tip.x,
        tip.y,
        2.0 * half
    );
    // Beside an end that it has to itself, in a gap between rows, which a bin's edge is not.
    let has_gap = |end: usize, other| {
        graph.pipeline.elements[end]
            .parent
            .is_none_or(|bin| graph.pipeline.lineage(other).any(|outer| outer == bin))
    };
    let entered = graph.pipeline.lineage(edge.to).find(|&outer| has_gap(outer, edge.from)).unwrap_or(edge.to);
    let entry_y = layout.corners[entered].y;
    let entry_x =
        layout.detours[number].iter().find(|point| point.y >= entry_y).map_or(tip.x, |point| point.x);
    let is_better_at_start = outputs == 1 && inputs > 1 && has_gap(edge.from, edge.to);
    let label = if is_better_at_start { start } else { Point { x: entry_x, y: entry_y - 42.0 } };
    for (row, line) in (1..).zip(&edge.lines) {
        *out += &text(line, label.moved(12.0, 6.0 + 13.0 * f64::from(row)), 10.0, NODE.x - SPINE, false);
    }
    *out += "</g>\n";
}

pub fn svg(pipeline: &Pipeline) -> String {
    let graph = Graph::new(pipeline);
    let layout = Layout::new(&graph);
    let Point { x: width, y: height } = layout.sizes[graph.root()];
    let mut out = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" role="img" aria-label="The pipeline">
<rect class="ground" width="100%" height="100%" fill="#ffffff"/>
"##
    );
    for &place in &graph.children[graph.root()] {
        write_element(&mut out, &graph, &layout, place);
    }
    for number in 0..graph.edges.len() {
        write_edge(&mut out, &graph, &layout, number);
    }
    out + "</svg>\n"
}
