//! The elements and pads that a process has now, by address.

use framelight_capture::{Element, ElementId, Fact, Link, LinkId, Role, Writer};
use framelight_wire::pipeline::{self as wire, PadKind};
use rustc_hash::FxHashMap;
use std::io::Write;

/// The most bins that one link may pass in and out of.
const MOST_CROSSINGS: usize = 128;

#[derive(Default)]
struct Pad {
    name: String,
    /// An element or, for the inner face of a ghost pad, that pad.
    parent: u64,
    is_proxy: bool,
    /// The other face of a ghost pad.
    partner: u64,
    peer: u64,
    caps: Option<String>,
    time_shift_ns: i64,
    /// The link that its data last took, and the graph's generation when that was found.
    link: Option<(Link, u64)>,
}

/// Where a call through a pad arrives.
pub enum Arrival {
    Element(ElementId),
    /// A bin's pad, which will pass it on in a call of its own.
    Crossing,
    Nowhere,
}

#[derive(Default)]
pub struct Graph {
    elements: FxHashMap<u64, Element>,
    pads: FxHashMap<u64, Pad>,
    /// Counts the changes that may alter a link.
    generation: u64,
}

fn owned(text: &[u8]) -> String {
    String::from_utf8_lossy(text).into_owned()
}

impl Graph {
    pub fn is_empty(&self) -> bool {
        self.elements.is_empty()
    }

    pub fn element(&self, address: u64) -> Option<ElementId> {
        self.elements.get(&address).map(|element| element.id)
    }

    /// `texts` are its name, factory and type. An element that leaves its bin keeps its path.
    pub fn describe_element(
        &mut self,
        pid: u32,
        address: u64,
        bin: u64,
        (is_bin, role): (bool, wire::Role),
        texts: &[u8],
        writer: &mut Writer<impl Write>,
    ) {
        let mut texts = texts.split(|&byte| byte == 0).map(|text| (!text.is_empty()).then(|| owned(text)));
        let mut text = || texts.next().flatten();
        let known = self.elements.get(&address);
        let element = Element {
            id: known.map_or_else(|| writer.next_element_id(), |known| known.id),
            pid,
            name: text().unwrap_or_default(),
            factory: text(),
            type_name: text(),
            parent: self.element(bin).or(known.and_then(|known| known.parent)),
            is_bin,
            role: Some(match role {
                wire::Role::Filter => Role::Filter,
                wire::Role::Source => Role::Source,
                wire::Role::Sink => Role::Sink,
            }),
            is_live: known.is_some_and(|known| known.is_live),
            latency_ns: known.and_then(|known| known.latency_ns),
        };
        self.generation += u64::from(known.is_none());
        self.elements.insert(address, element.clone());
        writer.fact(Fact::Element(element));
    }

    pub fn describe_pad(&mut self, address: u64, parent: u64, kind: PadKind, name: &[u8]) {
        if kind == PadKind::Proxy {
            self.changed(parent).partner = address;
        }
        let pad = self.changed(address);
        pad.name = owned(name);
        pad.is_proxy = kind != PadKind::Real;
        match kind {
            PadKind::Proxy => pad.partner = parent,
            _ if parent != 0 => pad.parent = parent,
            _ => {}
        }
    }

    fn changed(&mut self, pad: u64) -> &mut Pad {
        self.generation += 1;
        self.pads.entry(pad).or_default()
    }

    pub fn set_caps(&mut self, pad: u64, caps: &[u8]) {
        self.changed(pad).caps = Some(owned(caps));
    }

    pub fn set_live(&mut self, address: u64, writer: &mut Writer<impl Write>) {
        if let Some(element) = self.elements.get_mut(&address) {
            element.is_live = true;
            writer.fact(Fact::Element(element.clone()));
        }
    }

    pub fn set_time_shift(&mut self, pad: u64, shift_ns: i64) {
        self.changed(pad).time_shift_ns = shift_ns;
    }

    /// The pad has sent a latency event. Those that pass a sink's on have nothing to add.
    pub fn set_latency(&mut self, pad: u64, latency_ns: u64, writer: &mut Writer<impl Write>) {
        if let Some(pad) = self.pads.get(&pad)
            && let Some(element) = self.elements.get_mut(&pad.parent)
            && element.role == Some(Role::Sink)
        {
            element.latency_ns = Some(latency_ns).filter(|&ns| ns != u64::MAX);
            writer.fact(Fact::Element(element.clone()));
        }
    }

    pub fn peer(&self, pad: u64) -> u64 {
        self.pads.get(&pad).map_or(0, |pad| pad.peer)
    }

    pub fn link(&mut self, source: u64, sink: u64) {
        self.changed(source).peer = sink;
        self.changed(sink).peer = source;
    }

    pub fn unlink(&mut self, source: u64, sink: u64) {
        for (pad, peer) in [(source, sink), (sink, source)] {
            if self.peer(pad) == peer {
                self.changed(pad).peer = 0;
            }
        }
    }

    pub fn destroy(&mut self, address: u64, writer: &mut Writer<impl Write>) {
        if let Some(element) = self.elements.remove(&address) {
            writer.forget_element(element.id);
        }
        if let Some(pad) = self.pads.remove(&address) {
            self.generation += 1;
            self.unlink(pad.peer, address);
            if let Some((link, _)) = pad.link {
                writer.forget_link(link.id);
            }
        }
    }

    pub fn finish(self, writer: &mut Writer<impl Write>) {
        for element in self.elements.values() {
            writer.forget_element(element.id);
        }
        for (link, _) in self.pads.into_values().filter_map(|pad| pad.link) {
            writer.forget_link(link.id);
        }
    }

    #[inline]
    pub fn arrival(&self, pad: u64) -> Arrival {
        match self.pads.get(&pad) {
            Some(pad) if pad.is_proxy => Arrival::Crossing,
            pad => pad.and_then(|pad| self.element(pad.parent)).map_or(Arrival::Nowhere, Arrival::Element),
        }
    }

    pub fn owner(&self, pad: u64) -> Option<ElementId> {
        self.element(self.pads.get(&pad)?.parent)
    }

    /// The pad behind this one, and behind every bin's pad after that, which made the call.
    fn origin(&self, pad: u64) -> Option<&Pad> {
        let behind = |pad: &&Pad| self.pads.get(&self.peer(pad.partner)).filter(|_| pad.is_proxy);
        std::iter::successors(self.pads.get(&pad), behind).take(MOST_CROSSINGS).last()
    }

    /// The link that data takes when `caller` pushes it or, if not `is_push`, pulls it.
    #[inline]
    pub fn link_of(&mut self, caller: u64, is_push: bool, writer: &mut Writer<impl Write>) -> Option<LinkId> {
        match &self.pads.get(&caller)?.link {
            Some((link, generation)) if *generation == self.generation => Some(link.id),
            _ => self.find_link(caller, is_push, writer),
        }
    }

    #[cold]
    fn find_link(&mut self, caller: u64, is_push: bool, writer: &mut Writer<impl Write>) -> Option<LinkId> {
        let near = self.origin(caller);
        let far = self.pads.get(&self.peer(caller));
        let (from, to) = if is_push { (near, far) } else { (far, near) };
        let end = |pad: Option<&Pad>| {
            (pad.and_then(|pad| self.element(pad.parent)), pad.map(|pad| pad.name.clone()))
        };
        let (from_element, from_pad) = end(from);
        let (to, to_pad) = end(to);
        let caps = from.and_then(|pad| pad.caps.clone());
        let pad = self.pads.get_mut(&caller)?;
        let known = pad.link.take().map(|(link, _)| link);
        let id = known.as_ref().map_or(LinkId(0), |known| known.id);
        let time_shift_ns = Some(pad.time_shift_ns).filter(|&ns| ns != 0);
        let mut link = Link { id, from: from_element, from_pad, to, to_pad, caps, time_shift_ns };
        if known.as_ref() != Some(&link) {
            writer.forget_link(id);
            link.id = writer.next_link_id();
            writer.fact(Fact::Link(link.clone()));
        }
        Some(pad.link.insert((link, self.generation)).0.id)
    }
}
