//! The recordings of `i915-perf-recorder` and `xe-perf-recorder`.

use framelight_capture::{CounterSample, EventKind, Fact, Recording, ThreadId, ThreadWriter, Writer};
use framelight_gpu_monitor::oa::recording::{self, Outcome};
use std::io::{self, Read, Write};

pub fn import(input: impl Read + Send, out: impl Write, wants_samples: bool) -> io::Result<()> {
    let (mut writer, mut device) = (Writer::new(out, Box::new(()))?, ThreadWriter::new(ThreadId::DEVICE));
    let sink: &mut dyn FnMut(CounterSample) =
        &mut |sample| writer.event(&mut device, EventKind::Counters(sample.into()));
    let Outcome { set, totals, origin_ns, damage } = recording::read(input, wants_samples.then_some(sink))
        .map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))?;
    let facts = [
        Fact::Recording(Recording { origin_monotonic_ns: origin_ns, ..Recording::default() }),
        Fact::CounterSet(set),
        Fact::CounterTotals(totals),
    ];
    facts
        .into_iter()
        .chain(damage.map(|message| Fact::Missing { message }))
        .for_each(|fact| writer.fact(fact));
    writer.finish().map(drop)
}
