//! The graph in Graphviz's language.

use super::{Graph, HOT, LIMITING};
use framelight_analysis::gstreamer::Pipeline;
use framelight_analysis::units::printable;

/// Graphviz refuses a string of over 16 KiB.
const LONGEST_LINE: usize = 500;

/// Graphviz reads entities and backslash codes even in a quoted string.
fn quoted(lines: &[String]) -> String {
    let escaped = |line: &String| {
        let line: String = printable(line).chars().take(LONGEST_LINE).collect();
        line.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;")
    };
    format!("\"{}\"", lines.iter().map(escaped).collect::<Vec<_>>().join(r"\n"))
}

fn write_inside(out: &mut String, graph: &Graph, bin: usize, depth: usize) {
    let indent = "  ".repeat(depth);
    for &place in &graph.children[bin] {
        let label = quoted(&graph.lines(place));
        if graph.is_box(place) {
            *out += &format!("{indent}subgraph cluster_{place} {{\n{indent}  label={label};\n");
            write_inside(out, graph, place, depth + 1);
            // A bin may have real pads of its own.
            if graph.edges.iter().any(|edge| edge.from == place || edge.to == place) {
                *out += &format!("{indent}  e{place} [shape=point];\n");
            }
            *out += &format!("{indent}}}\n");
        } else {
            let [red, green, blue] = HOT.map(|full| 255 - (f64::from(255 - full) * graph.heat(place)) as u8);
            let mark = match graph.limiter == Some(place) {
                true => format!(", color=\"{LIMITING}\", penwidth=3, xlabel=\"limits throughput\""),
                false => String::new(),
            };
            *out += &format!(
                "{indent}e{place} [label={label}, fillcolor=\"#{red:02x}{green:02x}{blue:02x}\"{mark}];\n"
            );
        }
    }
}

pub fn dot(pipeline: &Pipeline) -> String {
    let graph = Graph::new(pipeline);
    let mut out = String::from(
        r##"digraph pipeline {
  graph [fontname="sans-serif", fontsize=11, labeljust=l, style=rounded, color="#9aa4b1"];
  node [fontname="sans-serif", fontsize=11, shape=box, style="rounded,filled"];
  edge [fontname="sans-serif", fontsize=9, color="#78869a", arrowsize=0.6];
"##,
    );
    write_inside(&mut out, &graph, graph.root(), 1);
    for edge in &graph.edges {
        let lines: Vec<_> = edge.lines.iter().map(|line| format!("  {line}")).collect();
        out += &format!(
            "  e{} -> e{} [label={}, penwidth={:.1}];\n",
            edge.from,
            edge.to,
            quoted(&lines),
            edge.width
        );
    }
    out + "}\n"
}
