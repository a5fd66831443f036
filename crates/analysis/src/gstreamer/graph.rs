//! The elements and links that a fold follows, and the rows in which it counts them.
//!
//! Each of the capture's elements is a [`Node`], which holds the buffers that are inside it. Its figures go to
//! a *row*. A player makes and destroys the same elements many times, so nodes with the same path share a
//! row, and so do links between the same pads in the same format.

use super::filter::{Filter, Media};
use super::groups::Groups;
use super::pace::Pace;
use super::packets::Sequences;
use super::queue::Queue;
use super::{ElementCost, LinkFlow, Pipeline};
use crate::scope::Scope;
use framelight_capture::{Element, ElementId, Facts, Link, LinkId, Role};
use rustc_hash::{FxHashMap, FxHashSet};

/// The buffers that are inside an element.
pub enum Inside {
    Queue(Queue),
    Filter(Filter),
    /// A source or a sink passes nothing on.
    Nothing,
}

/// The elements that notice a missing RTP packet.
#[derive(Clone, Copy, PartialEq)]
pub enum Receiver {
    JitterBuffer,
    Depayloader,
}

pub struct Node {
    pub id: ElementId,
    pub row: usize,
    pub role: Option<Role>,
    pub receiver: Option<Receiver>,
    pub inside: Inside,
    pub pace: Pace,
    pub sequences: Sequences,
    /// It has a task or several inputs, so it may sleep for want of data or of room.
    pub awaits_others: bool,
    inputs: Vec<usize>,
    outputs: Vec<usize>,
    /// What tells each of its lanes: a sink pad's name or, in a multiqueue, the number in that name.
    lanes: Vec<String>,
    /// A node that it is linked to by some way, or itself. Following these leads to one node for each part.
    leader: usize,
}

impl Node {
    pub fn is_source(&self) -> bool {
        self.role.map_or(self.inputs.is_empty(), |role| role == Role::Source)
    }

    pub fn is_sink(&self) -> bool {
        self.role.map_or(self.outputs.is_empty(), |role| role == Role::Sink)
    }

    pub fn is_queue(&self) -> bool {
        matches!(self.inside, Inside::Queue(_))
    }

    pub fn flush(&mut self) {
        match &mut self.inside {
            Inside::Queue(queue) => queue.flush(),
            Inside::Filter(filter) => filter.flush(),
            Inside::Nothing => {}
        }
        self.sequences = Sequences::default();
    }

    /// A multiqueue's pad `sink_3` leads to its pad `src_3`, and the two are a lane.
    fn lane_of(&mut self, pad: Option<&str>) -> usize {
        let mut name = pad.unwrap_or_default();
        if self.is_queue() {
            name = name.rsplit_once('_').map_or("", |(_, number)| number);
        }
        if let Some(lane) = self.lanes.iter().position(|known| known == name) {
            return lane;
        }
        self.awaits_others |= !self.lanes.is_empty();
        self.lanes.push(name.into());
        self.lanes.len() - 1
    }
}

/// Where the transfers over one of the capture's links are counted.
#[derive(Clone, Copy)]
pub struct Route {
    pub row: usize,
    /// The node that it leaves and the one that it reaches, each with its lane.
    pub from: Option<(usize, usize)>,
    pub to: Option<(usize, usize)>,
    pub media: Media,
    pub time_shift_ns: i64,
}

/// The process, the bin's row, the name and the factory.
type ElementKey = (u32, Option<usize>, String, Option<String>);
/// The row and the pad at each end, and the caps.
type LinkKey = ([(Option<usize>, Option<String>); 2], Option<String>);

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    groups: Groups,
    places: FxHashMap<ElementId, usize>,
    routes: FxHashMap<LinkId, Route>,
    element_rows: FxHashMap<ElementKey, usize>,
    link_rows: FxHashMap<LinkKey, usize>,
    /// The ids before these have been seen.
    next_element: u32,
    next_link: u32,
}

impl Graph {
    pub fn new(groups: Groups) -> Self {
        Self { groups, ..Self::default() }
    }

    #[inline]
    pub fn place(&self, element: ElementId) -> Option<usize> {
        self.places.get(&element).copied()
    }

    #[inline]
    pub fn route(&self, link: LinkId) -> Option<Route> {
        self.routes.get(&link).copied()
    }

    /// Takes in the elements and links that are new since the last time, and gives them rows.
    pub fn learn(&mut self, facts: &Facts, scope: &Scope, pipeline: &mut Pipeline) {
        for (id, element) in facts.elements.range(ElementId(self.next_element)..) {
            self.next_element = id.0.saturating_add(1);
            if scope.has_process(element.pid) {
                self.add_node(element, facts, &mut pipeline.elements);
            }
        }
        for (id, link) in facts.links.range(LinkId(self.next_link)..) {
            self.next_link = id.0.saturating_add(1);
            self.add_route(link, &mut pipeline.links);
        }
    }

    fn row_of(&mut self, element: &Element, parent: Option<usize>, rows: &mut Vec<ElementCost>) -> usize {
        let shared_name = self.groups.name_of(element.id);
        let name = shared_name.unwrap_or(&element.name);
        let key = (element.pid, parent, name.to_owned(), element.factory.clone());
        *self.element_rows.entry(key).or_insert_with(|| {
            rows.push(ElementCost {
                pid: element.pid,
                path: parent.map_or(name.into(), |bin| format!("{}/{name}", rows[bin].path)),
                name: name.into(),
                factory: element.factory.clone(),
                type_name: element.type_name.clone(),
                parent,
                is_bin: element.is_bin,
                role: element.role,
                is_group: shared_name.is_some() || parent.is_some_and(|bin| rows[bin].is_group),
                worker_cpu_ns: Some(0),
                ..ElementCost::default()
            });
            rows.len() - 1
        })
    }

    fn add_node(&mut self, element: &Element, facts: &Facts, rows: &mut Vec<ElementCost>) {
        // The bins round the element get their rows first, from the outermost in.
        let lineage: Vec<_> = facts.lineage(element.id).collect();
        let mut innermost = None;
        for member in lineage.into_iter().rev() {
            innermost = Some(self.row_of(member, innermost, rows));
        }
        let Some(row) = innermost else { return };
        let cost = &mut rows[row];
        cost.instances += 1;
        cost.is_live |= element.is_live;
        let inside = match element.role {
            _ if cost.is_queue() => Inside::Queue(Queue::new(cost.kind())),
            Some(Role::Source | Role::Sink) => Inside::Nothing,
            // Without roles, the file has no running times either, and its keys may mean nothing.
            role => Inside::Filter(Filter::new(role.is_some())),
        };
        let receiver = match cost.kind() {
            "rtpjitterbuffer" => Some(Receiver::JitterBuffer),
            kind if kind.starts_with("rtp") && kind.contains("depay") => Some(Receiver::Depayloader),
            _ => None,
        };
        let place = self.nodes.len();
        self.places.insert(element.id, place);
        self.nodes.push(Node {
            id: element.id,
            row,
            role: element.role,
            receiver,
            inside,
            pace: Pace::default(),
            sequences: Sequences::default(),
            awaits_others: cost.is_queue() || cost.kind() == "clocksync",
            inputs: Vec::new(),
            outputs: Vec::new(),
            lanes: Vec::new(),
            leader: place,
        });
    }

    fn add_route(&mut self, link: &Link, rows: &mut Vec<LinkFlow>) {
        let [from, to] = [link.from, link.to].map(|id| self.place(id?));
        if from.is_none() && to.is_none() {
            return;
        }
        let [from_row, to_row] = [from, to].map(|node| Some(self.nodes[node?].row));
        let key = ([(from_row, link.from_pad.clone()), (to_row, link.to_pad.clone())], link.caps.clone());
        let row = *self.link_rows.entry(key).or_insert_with(|| {
            rows.push(LinkFlow {
                from: from_row,
                from_pad: link.from_pad.clone(),
                to: to_row,
                to_pad: link.to_pad.clone(),
                caps: link.caps.clone(),
                ..LinkFlow::default()
            });
            rows.len() - 1
        });
        if let Some((from, to)) = from.zip(to) {
            self.join(from, to);
        }
        let from = from.map(|place| match &mut self.nodes[place] {
            queue if queue.is_queue() => (place, queue.lane_of(link.from_pad.as_deref())),
            _ => (place, 0),
        });
        let to = to.map(|place| (place, self.nodes[place].lane_of(link.to_pad.as_deref())));
        let media = Media::of(link.caps.as_deref().unwrap_or_default());
        let time_shift_ns = link.time_shift_ns.unwrap_or(0);
        self.routes.insert(link.id, Route { row, from, to, media, time_shift_ns });
    }

    fn join(&mut self, from: usize, to: usize) {
        if self.nodes[to].inputs.contains(&from) {
            return;
        }
        self.nodes[to].inputs.push(from);
        self.nodes[from].outputs.push(to);
        let parts = [self.part_of(from), self.part_of(to)];
        let eldest = parts[0].min(parts[1]);
        for node in [parts[0], parts[1], from, to] {
            self.nodes[node].leader = eldest;
        }
    }

    /// The same for all nodes that are linked to each other, by however many steps.
    pub fn part_of(&self, mut node: usize) -> usize {
        while self.nodes[node].leader != node {
            node = self.nodes[node].leader;
        }
        node
    }

    pub fn upstream(&self, node: usize) -> FxHashSet<usize> {
        self.reach(node, |node| &node.inputs)
    }

    pub fn downstream(&self, node: usize) -> FxHashSet<usize> {
        self.reach(node, |node| &node.outputs)
    }

    /// The nodes after `starts` that can hold them up: all but those behind a queue that has room.
    pub fn holding_up(&self, starts: &FxHashSet<usize>) -> FxHashSet<usize> {
        let mut reached = FxHashSet::default();
        let mut pending = Vec::from_iter(starts.iter().copied());
        while let Some(place) = pending.pop() {
            for &next in &self.nodes[place].outputs {
                let node = &self.nodes[next];
                if reached.insert(next) && (!node.is_queue() || node.pace.usually_waits()) {
                    pending.push(next);
                }
            }
        }
        reached
    }

    fn reach(&self, start: usize, neighbours: fn(&Node) -> &Vec<usize>) -> FxHashSet<usize> {
        let mut reached = FxHashSet::default();
        let mut pending = vec![start];
        while let Some(node) = pending.pop() {
            for &neighbour in neighbours(&self.nodes[node]) {
                if reached.insert(neighbour) {
                    pending.push(neighbour);
                }
            }
        }
        reached
    }
}
