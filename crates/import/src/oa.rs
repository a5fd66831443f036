//! Turns a recording of `i915-perf-recorder` or `xe-perf-recorder` into a capture that has only counters.

use framelight_capture::{CounterSample, EventKind, Fact, Recording, ThreadId, ThreadWriter, Writer};
use framelight_gpu_monitor::oa::recording::{self, Outcome};
use std::io::{self, Read, Write};

pub fn import(input: impl Read + Send, out: impl Write, wants_samples: bool) -> io::Result<()> {
    let mut writer = Writer::new(out, Box::new(()))?;
    let mut device = ThreadWriter::new(ThreadId::DEVICE);
    let sink: &mut dyn FnMut(CounterSample) =
        &mut |sample| writer.event(&mut device, EventKind::Counters(sample.into()));
    let Outcome { set, totals, origin_ns, damage } = recording::read(input, wants_samples.then_some(sink))
        .map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))?;
    writer.fact(Fact::Recording(Recording { origin_monotonic_ns: origin_ns, ..Recording::default() }));
    writer.fact(Fact::CounterSet(set));
    writer.fact(Fact::CounterTotals(totals));
    if let Some(message) = damage {
        writer.fact(Fact::Missing { message });
    }
    writer.finish().map(drop)
}
