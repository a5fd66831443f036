//! The contexts that a GPU ran. Each counter sample lists its own, so one that outlasts a sample is joined up.

use super::{Request, Source};
use crate::gpu::counters;
use crate::tracks::{Colour, Column, KeptSlice, Look, Order, Sink, Slice, SourceId, Track, TrackKey, Value};
use framelight_capture::{Block, ContextRun, ThreadId};
use std::sync::Arc;

pub struct Contexts<'a> {
    request: Request<'a>,
    track: Arc<Track>,
    /// The latest, which the next sample may go on with.
    open: Option<ContextRun>,
}

impl<'a> Contexts<'a> {
    pub fn new(request: Request<'a>) -> Self {
        let track = Track {
            noun: "run",
            device: request.facts.counter_set.as_ref().map(|set| set.device.clone()),
            columns: vec![Column::for_timeline("context")],
            look,
            ..Track::new(TrackKey::new(SourceId::Contexts, 0), "GPU contexts", "counters", Order::ByTime)
        };
        Self { request, track: Arc::new(track), open: None }
    }

    fn close(&mut self, sink: &mut dyn Sink) {
        let Some(run) = self.open.take() else { return };
        let slice = Slice {
            start_ns: run.start_ns,
            duration_ns: Some(run.duration_ns),
            label: &format!("context {:#x}", run.context),
            values: &[run.context.into()],
            ..Slice::default()
        };
        sink.slice(ThreadId::DEVICE, &self.track, &slice);
    }
}

impl Source for Contexts<'_> {
    fn read(&mut self, _: usize, block: &Block, sink: &mut dyn Sink) {
        if self.request.facts.counter_set.is_none() {
            return;
        }
        for sample in counters::in_block(block) {
            if !self.request.scope.span_ns.contains(&sample.start_ns) {
                continue;
            }
            for &next in &sample.contexts {
                let goes_on = self.open.as_mut().is_some_and(|open| counters::extend_run(open, next));
                if !goes_on {
                    self.close(sink);
                    self.open = Some(next);
                }
            }
        }
    }

    fn interrupt(&mut self, sink: &mut dyn Sink) {
        self.close(sink);
    }

    /// The row stands under its GPU's name.
    fn row_name(&self, _: ThreadId, _: &Track) -> String {
        "Contexts".into()
    }
}

fn look(slice: &KeptSlice) -> Look {
    let [Value::Integer(context)] = slice.values[..] else { return Look::by_label(slice) };
    Look { short_label: Some(format!("{context:#x}")), ..Look::solid(Colour::Numbered(context as u32)) }
}
