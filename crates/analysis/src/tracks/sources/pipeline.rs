//! A pipeline's figures over time: its bursts of drops, latency, lateness, rate, queue levels and CPU use.
//!
//! The capture holds only pushes, so these come from a fold of their own. Which rows are worth showing is
//! known only at the end, and all are presented then.

use super::{Request, Source};
use crate::gstreamer::{Burst, Pipeline, PipelineFold, Reading};
use crate::tracks::series::{Series, Summary};
use crate::tracks::{
    Colour, Column, KeptSlice, Look, Order, Point, Sink, Slice, SourceId, Track, TrackKey, Value,
};
use crate::units::number;
use framelight_capture::{Block, ThreadId};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Each process has at most this many rows of each figure, those with the highest values.
const MOST_ROWS: usize = 8;
/// Each buffer's values are kept from this long before a burst until this long after it.
const MARGIN_NS: u64 = 500_000_000;

/// In the order of their rows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Figure {
    Latency,
    Lateness,
    Rate,
    Level,
    Cpu,
}

impl Figure {
    fn summary(self) -> Summary {
        match self {
            Self::Latency | Self::Level => Summary::Level,
            Self::Lateness => Summary::Peak,
            Self::Rate => Summary::Rate,
            Self::Cpu => Summary::Load,
        }
    }

    /// `source` is `element` itself, but for a latency.
    fn track(self, pipeline: &Pipeline, element: usize, source: usize) -> Track {
        let [name, source_name] = [element, source].map(|index| pipeline.title(&pipeline.elements[index]));
        let (title, unit) = match self {
            Self::Latency => (format!("latency: {source_name} → {name}"), "ns"),
            Self::Lateness => (format!("lateness: {name}"), "ns"),
            Self::Rate => (format!("rate: {name}"), "1/s"),
            Self::Level => (format!("level: {name}"), "buffers"),
            Self::Cpu => (format!("CPU: {name}"), "percent"),
        };
        let key =
            TrackKey { source: SourceId::Pipeline, numbers: [1, self as u32, element as u32, source as u32] };
        Track::counter(key, &title, unit, Order::ByTime)
    }
}

pub struct PipelineFigures {
    fold: PipelineFold,
    /// By the figure, its element and, for a latency, its source.
    series: BTreeMap<(Figure, usize, usize), Series>,
    bursts: Arc<Track>,
}

fn process(pid: u32) -> ThreadId {
    ThreadId { pid, tid: 0 }
}

impl PipelineFigures {
    pub fn new(request: Request) -> Self {
        let bursts = Track {
            noun: "burst",
            columns: ["what", "dropped", "late", "cause"].map(Column::new).into(),
            look,
            ..Track::new(TrackKey::new(SourceId::Pipeline, 0), "Drops", "drops", Order::Any)
        };
        let fold = PipelineFold::new(request.facts, request.scope).with_readings();
        Self { fold, series: BTreeMap::new(), bursts: Arc::new(bursts) }
    }

    fn series(&mut self, figure: Figure, element: usize, source: usize) -> &mut Series {
        self.series.entry((figure, element, source)).or_insert_with(|| Series::new(figure.summary()))
    }

    fn take_readings(&mut self, out: &mut dyn Sink) {
        for reading in self.fold.take_readings() {
            match reading {
                Reading::Arrived { sink, time_ns, buffers } => {
                    self.series(Figure::Rate, sink, sink).add(time_ns, buffers as f64)
                }
                Reading::Latency { source, sink, time_ns, latency_ns } => {
                    self.series(Figure::Latency, sink, source).add(time_ns, latency_ns as f64)
                }
                Reading::Late { element, time_ns, by_ns } => {
                    self.series(Figure::Lateness, element, element).add(time_ns, by_ns as f64)
                }
                Reading::Level { queue, time_ns, buffers } => {
                    self.series(Figure::Level, queue, queue).add(time_ns, buffers as f64)
                }
                Reading::Cpu { element, span_ns, cpu_ns } => {
                    self.series(Figure::Cpu, element, element).spread(span_ns, cpu_ns as f64)
                }
                Reading::Burst(burst) => self.present_burst(&burst, out),
            }
        }
    }

    fn present_burst(&mut self, burst: &Burst, out: &mut dyn Sink) {
        let span_ns = burst.span_ns();
        for series in self.series.values_mut() {
            series.keep_details(span_ns.start.saturating_sub(MARGIN_NS)..span_ns.end + MARGIN_NS);
        }
        let pipeline = self.fold.so_far();
        let label = match burst.dropped() {
            0 => format!("{} late", number(burst.late)),
            count if burst.is_packet_loss() => format!("{} lost", number(count)),
            count => format!("{} dropped", number(count)),
        };
        let sentence = pipeline.describe_burst(burst, None);
        let culprit = burst.cause.map(|cause| pipeline.elements[cause.element()].path.as_str());
        let slice = Slice {
            start_ns: span_ns.start,
            duration_ns: Some(span_ns.end - span_ns.start),
            label: &label,
            values: &[sentence.as_str().into(), burst.dropped().into(), burst.late.into(), culprit.into()],
            ..Slice::default()
        };
        out.slice(process(burst.pid), &self.bursts, &slice);
    }
}

impl Source for PipelineFigures {
    fn read(&mut self, _: usize, block: &Block, sink: &mut dyn Sink) {
        self.fold.add(block);
        self.take_readings(sink);
    }

    fn interrupt(&mut self, sink: &mut dyn Sink) {
        self.fold.interrupt();
        self.take_readings(sink);
    }

    fn finish(&mut self, sink: &mut dyn Sink) {
        let pipeline = self.fold.so_far();
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        for ((figure, element, source), series) in std::mem::take(&mut self.series) {
            let cost = &pipeline.elements[element];
            // Nothing tells when a leaky queue let a buffer go. A bin's own time is only its changes of state.
            let is_misleading =
                (figure == Figure::Level && cost.dropped > 0) || (figure == Figure::Cpu && cost.is_bin);
            if !is_misleading {
                kinds.entry((cost.pid, figure)).or_default().push((series.weight(), element, source, series));
            }
        }
        for ((pid, figure), mut rows) in kinds {
            rows.sort_by(|a, b| b.0.total_cmp(&a.0));
            for (_, element, source, series) in rows.into_iter().take(MOST_ROWS) {
                let track = Arc::new(figure.track(pipeline, element, source));
                for (start_ns, value) in series.points() {
                    let point = Point { start_ns, duration_ns: None, value: Some(value), block: 0 };
                    sink.point(process(pid), &track, &point);
                }
            }
        }
    }
}

fn look(slice: &KeptSlice) -> Look {
    let note = match slice.values.first() {
        Some(Value::Text(sentence)) => Some(sentence.to_string()),
        _ => None,
    };
    Look { note, ..Look::solid(Colour::Named("bad")) }
}
