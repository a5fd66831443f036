//! Places the graph in rows, with data flowing down. Each bin is laid out alone, the innermost first,
//! and is then one large node among its neighbours.

use super::Graph;
use std::collections::{BTreeMap, BTreeSet};

pub const NODE: Point = Point { x: 220.0, y: 44.0 };
/// How far in from a node's left edge its links run. Their labels have the rest of its width.
pub const SPINE: f64 = 28.0;
const PADDING: f64 = 14.0;
const TITLE: f64 = 34.0;
const ROW_GAP: f64 = 48.0;
const COLUMN_GAP: f64 = 22.0;

#[derive(Clone, Copy, Default)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

impl Point {
    pub fn moved(self, x: f64, y: f64) -> Self {
        Self { x: self.x + x, y: self.y + y }
    }
}

pub struct Layout {
    /// By element, and last for the whole drawing.
    pub corners: Vec<Point>,
    pub sizes: Vec<Point>,
    /// By edge: the tops and bottoms of the rows that it passes between its ends.
    pub detours: Vec<Vec<Point>>,
}

/// An edge within one bin, between places among its children. An end that is outside the bin has none.
#[derive(Clone, Copy)]
struct Passage {
    edge: usize,
    from: Option<usize>,
    to: Option<usize>,
}

enum Occupant {
    Element(usize),
    /// Room for an edge to pass.
    Edge(usize),
}

struct Node {
    occupant: Occupant,
    row: usize,
    size: Point,
    /// The nodes in the row above that lead to it.
    above: Vec<usize>,
    x: f64,
}

/// The row of each of `count` nodes. An edge that would close a loop is ignored.
fn rows(count: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    let mut below = vec![Vec::new(); count];
    let mut waiting = vec![0; count];
    for &(from, to) in edges {
        below[from].push(to);
        waiting[to] += 1;
    }
    let sources: Vec<_> = (0..count).filter(|&node| waiting[node] == 0).collect();
    let mut rows = vec![0; count];
    let mut is_placed = vec![false; count];
    let mut ready = sources.clone();
    while let Some(node) = ready.pop().or_else(|| is_placed.iter().position(|&is_placed| !is_placed)) {
        is_placed[node] = true;
        for &next in below[node].iter().filter(|&&next| !is_placed[next]) {
            rows[next] = rows[next].max(rows[node] + 1);
            waiting[next] -= 1;
            if waiting[next] == 0 {
                ready.push(next);
            }
        }
    }
    for source in sources {
        rows[source] = below[source].iter().map(|&next| rows[next] - 1).min().unwrap_or(0);
    }
    rows
}

impl Layout {
    pub fn new(graph: &Graph) -> Self {
        let count = graph.children.len();
        let mut layout = Self {
            corners: vec![Point::default(); count],
            sizes: vec![NODE; count],
            detours: vec![Vec::new(); graph.edges.len()],
        };

        let mut passages = vec![Vec::new(); count];
        for (edge, ends) in graph.edges.iter().enumerate() {
            // Each bin that holds an end, with its child that does.
            let [from, to] = [ends.from, ends.to].map(|end| {
                let held = graph.pipeline.lineage(end).filter_map(|child| {
                    let bin = graph.pipeline.elements[child].parent.unwrap_or(graph.root());
                    Some((bin, graph.children[bin].binary_search(&child).ok()?))
                });
                held.collect::<BTreeMap<_, _>>()
            });
            for &bin in from.keys().chain(to.keys()).collect::<BTreeSet<_>>() {
                let [from, to] = [&from, &to].map(|ends| ends.get(&bin).copied());
                if from != to {
                    passages[bin].push(Passage { edge, from, to });
                }
            }
        }
        // A bin comes before all that is in it.
        let bins: Vec<_> =
            [graph.root()].into_iter().chain((0..graph.root()).filter(|&bin| graph.is_box(bin))).collect();
        let mut waypoints = vec![Vec::new(); count];
        for &bin in bins.iter().rev() {
            let top = if bin == graph.root() { PADDING } else { TITLE };
            layout.sizes[bin] =
                layout.arrange(&graph.children[bin], &passages[bin], top, &mut waypoints[bin]);
        }
        for bin in bins {
            let Point { x, y } = layout.corners[bin];
            for &child in &graph.children[bin] {
                layout.corners[child] = layout.corners[child].moved(x, y);
            }
            for &(edge, point) in &waypoints[bin] {
                layout.detours[edge].push(point.moved(x, y));
            }
        }
        for points in &mut layout.detours {
            points.sort_by(|a, b| a.y.total_cmp(&b.y));
        }
        layout
    }

    /// Places the children of one bin from its corner, and returns its size.
    fn arrange(
        &mut self,
        children: &[usize],
        passages: &[Passage],
        top: f64,
        waypoints: &mut Vec<(usize, Point)>,
    ) -> Point {
        let node = |(&child, row)| Node {
            occupant: Occupant::Element(child),
            row,
            size: self.sizes[child],
            above: Vec::new(),
            x: 0.0,
        };
        let inner: Vec<_> = passages.iter().filter_map(|passage| passage.from.zip(passage.to)).collect();
        let mut nodes: Vec<_> = children.iter().zip(rows(children.len(), &inner)).map(node).collect();
        let mut by_row = vec![Vec::new(); nodes.iter().map(|node| node.row + 1).max().unwrap_or(0)];
        for &Passage { edge, from, to } in passages {
            let mut last = from;
            let end_row = to.map_or(by_row.len(), |to| nodes[to].row);
            for row in from.map_or(0, |from| nodes[from].row + 1)..end_row {
                let size = Point { x: 2.0 * SPINE, y: 0.0 };
                nodes.push(Node {
                    occupant: Occupant::Edge(edge),
                    row,
                    size,
                    above: last.into_iter().collect(),
                    x: 0.0,
                });
                last = Some(nodes.len() - 1);
            }
            if let Some((last, to)) = last.zip(to).filter(|&(last, _)| nodes[last].row < end_row) {
                nodes[to].above.push(last);
            }
        }

        for (place, node) in nodes.iter().enumerate() {
            by_row[node.row].push(place);
        }
        let mut y = top;
        let mut width = NODE.x + PADDING;
        for row in by_row.into_iter().filter(|row| !row.is_empty()) {
            // Under the leftmost node that leads to it. One with none goes to the right of the rest.
            let preference = |&place: &usize| {
                (nodes[place].above.iter().map(|&other| nodes[other].x).fold(f64::MAX, f64::min), place)
            };
            let mut preferences: Vec<_> = row.iter().map(preference).collect();
            preferences.sort_by(|a, b| a.0.total_cmp(&b.0));
            let height = row.iter().map(|&place| nodes[place].size.y).fold(0.0, f64::max);
            let mut free_x = PADDING;
            for (preferred_x, place) in preferences {
                let node = &mut nodes[place];
                node.x = if node.above.is_empty() { free_x } else { preferred_x.max(free_x) };
                free_x = node.x + node.size.x + COLUMN_GAP;
                width = width.max(node.x + node.size.x);
                let corner = Point { x: node.x, y };
                match node.occupant {
                    Occupant::Element(child) => self.corners[child] = corner,
                    Occupant::Edge(edge) => {
                        waypoints.extend([0.0, height].map(|down| (edge, corner.moved(SPINE, down))))
                    }
                }
            }
            y += height + ROW_GAP;
        }
        Point { x: width + PADDING, y: (y - ROW_GAP).max(top) + PADDING }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_sits_just_above_its_use_and_a_loop_ends() {
        assert_eq!(rows(4, &[(0, 1), (1, 2), (3, 2)]), [0, 1, 2, 1]);
        assert_eq!(rows(3, &[(0, 1), (1, 2), (2, 0)]), [0, 1, 2]);
    }
}
