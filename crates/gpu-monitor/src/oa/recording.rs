//! The files of `i915-perf-recorder` and `xe-perf-recorder`, and the records that i915's stream shares with them.

use super::decoder::{Decoder, Loss};
use super::layout::word;
use super::{Definitions, Device, Layout, Topology};
use crate::Error;
use framelight_capture::{CounterSample, CounterSet, CounterTotals};
use std::io::{self, Read};
use std::sync::mpsc::{Receiver, Sender, channel};

const HEADER_BYTES: usize = 8;
const CHUNK_BYTES: usize = 1 << 20;
/// A chunk has this much room before it, for the start of a record that the last one ended in.
const LONGEST_RECORD: usize = 1 << 16;
/// Added to the recorder's clock, so that a report from before that clock's start has a time.
const MARGIN_NS: u64 = 1 << 40;
const REPORT: u32 = 1;
const REPORT_LOST: u32 = 2;
const BUFFER_LOST: u32 = 3;
/// The kinds of a file's own records count from these: its version, device, topology and clocks.
const I915_FIRST: u32 = 0x10000;
const XE_FIRST: u32 = 4;

pub fn is_recording(start: &[u8]) -> bool {
    [I915_FIRST, XE_FIRST].contains(&word(start, 0))
        && start.get(6..8) == Some(&[16, 0])
        && word(start, 2) == 1
}

/// Takes a whole record off the front: its kind and its payload. `Err` is one whose size is impossible.
#[inline(always)]
pub(super) fn next_record<'a>(bytes: &mut &'a [u8]) -> Result<Option<(u32, &'a [u8])>, ()> {
    let Some(header) = bytes.first_chunk::<HEADER_BYTES>() else { return Ok(None) };
    let size = Some((word(header, 1) >> 16) as usize).filter(|&size| size >= HEADER_BYTES).ok_or(())?;
    Ok(bytes.split_off(..size).map(|record| (word(header, 0), &record[HEADER_BYTES..])))
}

/// Returns whether the record is one of the stream's.
#[inline(always)]
pub(super) fn decode(decoder: &mut Decoder, kind: u32, payload: &[u8]) -> bool {
    match kind {
        REPORT if payload.len() == decoder.set.layout.bytes() => decoder.report(payload),
        REPORT | REPORT_LOST => decoder.lose(Loss::Report),
        BUFFER_LOST => decoder.lose(Loss::Buffer),
        _ => return false,
    }
    true
}

type Sink<'a> = dyn FnMut(CounterSample) + 'a;

pub struct Outcome {
    pub set: CounterSet,
    pub totals: CounterTotals,
    /// The recorder's clock at the first report, from which all times count.
    pub origin_ns: u64,
    /// Why the rest of the file was not read.
    pub damage: Option<String>,
}

#[derive(Default)]
struct Reader {
    first_kind: u32,
    /// With the layout, the set's name and its id.
    device: Option<(Device, Layout, String, String)>,
    clocks: Option<[u64; 2]>,
    decoder: Option<Decoder>,
    origin_ns: Option<u64>,
}

impl Reader {
    fn own_record(&mut self, kind: u32, payload: &[u8], wants_samples: bool) -> Result<(), Error> {
        let (wide, refuse) = (
            |place| u64::from(word(payload, place)) | u64::from(word(payload, place + 1)) << 32,
            |what: &str| Error(format!("this OA recording {what}; record it again")),
        );
        let text = |from: usize, to: usize| {
            String::from_utf8_lossy(payload[from..to].split(|&byte| byte == 0).next().unwrap_or_default())
                .into_owned()
        };
        match kind.wrapping_sub(self.first_kind) {
            _ if self.first_kind == 0 => self.first_kind = kind,
            1 if payload.len() >= 332 && self.device.is_none() => {
                let [id, revision, least, most, _, _, format] =
                    std::array::from_fn(|place| word(payload, 2 + place));
                let layout =
                    Layout::of_number(format.into(), self.first_kind == XE_FIRST).ok_or_else(|| {
                        refuse(&format!("has reports of format {format}, which framelight does not know"))
                    })?;
                let device = Device {
                    id,
                    revision,
                    timestamp_hz: wide(0),
                    least_hz: least.into(),
                    most_hz: most.into(),
                    ..Device::default()
                };
                self.device = Some((
                    Some(device)
                        .filter(|device| device.timestamp_hz > 0)
                        .ok_or_else(|| refuse("has no frequency for its timestamps"))?,
                    layout,
                    text(36, 292),
                    text(292, 332),
                ));
            }
            2 if self.decoder.is_none() => {
                let (device, layout, name, uuid) =
                    self.device.as_mut().ok_or_else(|| refuse("does not name its device"))?;
                device.topology =
                    Topology::parse(payload).ok_or_else(|| refuse("has a malformed topology"))?;
                let mut set = Definitions::recorded(device, name, uuid)?;
                set.layout = *layout;
                self.decoder = Some(Decoder::new(set, device, wants_samples.then_some(0)));
            }
            3 => self.clocks = Some([wide(0), wide(2)]),
            _ => {}
        }
        if let Some((decoder, (_, layout, ..))) = self.decoder.as_mut().zip(self.device.as_ref()) {
            // The pairs are in the command streamer's ticks, which on these chips are half as fast.
            let scale = if matches!(layout, Layout::Wide24 | Layout::Media) { 2 } else { 1 };
            self.clocks.take().inspect(|&[ns, ticks]| {
                decoder.correlate(ticks.saturating_mul(scale), ns.saturating_add(MARGIN_NS), false)
            });
        }
        Ok(())
    }

    #[inline(always)]
    fn records(&mut self, bytes: &mut &[u8], mut sink: Option<&mut Sink>) -> Result<bool, Error> {
        loop {
            let (kind, payload) = match next_record(bytes) {
                Ok(Some(record)) => record,
                ending => return Ok(ending.is_ok()),
            };
            let Some(decoder) = self.decoder.as_mut().filter(|_| kind <= BUFFER_LOST) else {
                self.own_record(kind, payload, sink.is_some())?;
                continue;
            };
            decode(decoder, kind, payload);
            if self.origin_ns.is_none() {
                self.origin_ns = decoder.latest_ns();
            }
            if let Some(sink) = &mut sink {
                decoder.samples.drain(..).for_each(|sample| sink(sample.since(self.origin_ns.unwrap_or(0))));
            }
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn records_by_avx2(&mut self, bytes: &mut &[u8], sink: Option<&mut Sink>) -> Result<bool, Error> {
        self.records(bytes, sink)
    }

    /// Returns whether all were well formed.
    fn quickly(&mut self, bytes: &mut &[u8], sink: Option<&mut Sink>) -> Result<bool, Error> {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has it.
            return unsafe { self.records_by_avx2(bytes, sink) };
        }
        self.records(bytes, sink)
    }
}

/// Gives chunks with how many bytes each has, and fills them again when they are sent back. Copying a file
/// takes as long as decoding it, so it has a thread of its own.
fn read_ahead(mut input: impl Read, empty: Receiver<Vec<u8>>, full: Sender<(Vec<u8>, io::Result<usize>)>) {
    for mut chunk in empty {
        let read = input.read(&mut chunk[LONGEST_RECORD..]);
        let _ = full.send((chunk, read));
    }
}

/// With no `sink` there are only totals, which is far quicker.
pub fn read(input: impl Read + Send, mut sink: Option<&mut Sink>) -> Result<Outcome, Error> {
    let (mut reader, mut left, mut offset) = (Reader::default(), Vec::new(), 0);
    let damage = std::thread::scope(|scope| {
        let ((give_back, empty), (full, chunks)) = (channel(), channel());
        (0..3).for_each(|_| _ = give_back.send(vec![0; LONGEST_RECORD + CHUNK_BYTES]));
        scope.spawn(move || read_ahead(input, empty, full));
        for (mut chunk, read) in chunks {
            let (more, start) =
                (read.map_err(|cause| Error(cause.to_string()))?, LONGEST_RECORD - left.len());
            chunk[start..LONGEST_RECORD].copy_from_slice(&left);
            let mut rest = &chunk[start..LONGEST_RECORD + more];
            let is_sound = reader.quickly(&mut rest, sink.as_deref_mut())?;
            offset += left.len() + more - rest.len();
            if !is_sound || more == 0 {
                let state = if is_sound { "cut short" } else { "damaged" };
                return Ok((!rest.is_empty()).then(|| {
                    format!("the recording is {state} at byte {offset}: any later reports are missing")
                }));
            }
            left = rest.to_vec();
            let _ = give_back.send(chunk);
        }
        Ok(None)
    })?;
    let mut decoder = reader
        .decoder
        .ok_or(Error("this OA recording ends before it has described its device; record it again".into()))?;
    let (totals, origin_ns) = (decoder.finish(), reader.origin_ns.unwrap_or(0));
    Ok(Outcome {
        set: decoder.set.described,
        totals: CounterTotals { end_ns: totals.end_ns.saturating_sub(origin_ns), ..totals },
        origin_ns: origin_ns.saturating_sub(MARGIN_NS),
        damage,
    })
}
