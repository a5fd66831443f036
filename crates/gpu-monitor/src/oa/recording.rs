//! Reads the files of `i915-perf-recorder` and `xe-perf-recorder`.
//!
//! A file begins with the recorder's own records: its version, the device with the name of the set, and the
//! device's topology. Then come the kernel's records as it gave them. Among those the recorder puts pairs of
//! readings of the CPU's clock and the GPU's. The file has no equations, so the set's definition is looked up.
//!
//! Recordings run to gigabytes. Copying one out of the page cache takes as long as decoding it, so a second
//! thread reads ahead, and the decoder is compiled a second time for processors with AVX2.

use super::bytes::{u32_at, u64_at};
use super::decoder::Decoder;
use super::definitions::Definitions;
use super::device::{Device, Topology};
use super::layout::Layout;
use super::records::{ImpossibleSize, Record, next_record};
use crate::error::{Error, RecordingFault};
use framelight_capture::{CounterSample, CounterSet, CounterTotals};
use std::io::{self, Read};
use std::ops::Range;
use std::sync::mpsc::{Receiver, Sender, channel};

const CHUNK_BYTES: usize = 1 << 20;
const CHUNKS_IN_FLIGHT: usize = 3;
/// Each chunk has this much room before it, for the start of a record that the last chunk ended in.
const MAX_RECORD_BYTES: usize = 1 << 16;
/// This is added to the recorder's clock, so that a report from before that clock's start has a time.
const MARGIN_NS: u64 = 1 << 40;

/// The kind of the first record, which holds the file's version, tells the two recorders apart.
const I915_VERSION_KIND: u32 = 0x10000;
const XE_VERSION_KIND: u32 = 4;
/// Both recorders number their other records from there.
const DEVICE_INFO: u32 = 1;
const TOPOLOGY: u32 = 2;
const CLOCK_PAIR: u32 = 3;

/// Whether a file begins with a record of 16 bytes that says that it has version 1.
pub fn is_recording(start: &[u8]) -> bool {
    [I915_VERSION_KIND, XE_VERSION_KIND].contains(&u32_at(start, 0))
        && start.get(6..8) == Some(&[16, 0])
        && u32_at(start, 2) == 1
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

/// IGT's `intel_perf_record_device_info`.
struct DeviceInfo {
    device: Device,
    layout: Layout,
    set_name: String,
    set_uuid: String,
}

impl DeviceInfo {
    const SET_NAME: Range<usize> = 36..292;
    const SET_UUID: Range<usize> = 292..332;
    const BYTES: usize = Self::SET_UUID.end;

    /// The payload has at least `BYTES` bytes.
    fn parse(payload: &[u8], is_xe: bool) -> Result<Self, RecordingFault> {
        let timestamp_hz = u64_at(payload, 0);
        let [id, revision, min_hz, max_hz, _engine_class, _engine_instance, format] =
            std::array::from_fn(|index| u32_at(payload, 2 + index));
        let layout = if is_xe { Layout::of_xe_recording(format) } else { Layout::of_i915_format(format) };
        let layout = layout.ok_or(RecordingFault::UnknownFormat(format))?;
        if timestamp_hz == 0 {
            return Err(RecordingFault::NoFrequency);
        }
        let text = |field: Range<usize>| {
            let until_nul = payload[field].split(|&byte| byte == 0).next().unwrap_or_default();
            String::from_utf8_lossy(until_nul).into_owned()
        };
        let device = Device {
            id,
            revision,
            timestamp_hz,
            min_hz: min_hz.into(),
            max_hz: max_hz.into(),
            ..Device::default()
        };
        Ok(Self { device, layout, set_name: text(Self::SET_NAME), set_uuid: text(Self::SET_UUID) })
    }
}

/// One moment by the CPU's clock and by the command streamer's.
struct ClockPair {
    ns: u64,
    ticks: u64,
}

/// Why the reading of a chunk has stopped.
#[derive(PartialEq)]
enum Stop {
    NeedsMoreBytes,
    Damaged,
}

#[derive(Default)]
struct Reader {
    /// It is 0 until the first record has been read.
    version_kind: u32,
    info: Option<DeviceInfo>,
    /// The latest pair that the decoder has not yet been given.
    clocks: Option<ClockPair>,
    /// There is a decoder once the device and its topology are known.
    decoder: Option<Decoder>,
    origin_ns: Option<u64>,
}

impl Reader {
    fn add_recorder_record(
        &mut self,
        Record { kind, payload }: Record,
        wants_samples: bool,
    ) -> Result<(), Error> {
        if self.version_kind == 0 {
            self.version_kind = kind;
            return Ok(());
        }
        match kind.wrapping_sub(self.version_kind) {
            DEVICE_INFO if payload.len() >= DeviceInfo::BYTES && self.info.is_none() => {
                let info = DeviceInfo::parse(payload, self.version_kind == XE_VERSION_KIND);
                self.info = Some(info.map_err(Error::MalformedRecording)?);
            }
            TOPOLOGY if self.decoder.is_none() => self.start_decoder(payload, wants_samples)?,
            CLOCK_PAIR => self.clocks = Some(ClockPair { ns: u64_at(payload, 0), ticks: u64_at(payload, 1) }),
            _ => {}
        }
        if let Some(decoder) = &mut self.decoder
            && let Some(ClockPair { ns, ticks }) = self.clocks.take()
        {
            // On these chips the command streamer's clock is half as fast as that of the reports.
            let scale = if matches!(decoder.set.layout, Layout::Wide24 | Layout::Media) { 2 } else { 1 };
            decoder.note_gpu_time(ticks.saturating_mul(scale), ns.saturating_add(MARGIN_NS));
        }
        Ok(())
    }

    fn start_decoder(&mut self, topology: &[u8], wants_samples: bool) -> Result<(), Error> {
        let info = self.info.as_mut().ok_or(Error::MalformedRecording(RecordingFault::NoDevice))?;
        info.device.topology =
            Topology::parse(topology).ok_or(Error::MalformedRecording(RecordingFault::MalformedTopology))?;
        let mut set = Definitions::find_recorded_set(&info.device, &info.set_name, &info.set_uuid)?;
        set.layout = info.layout;
        let min_sample_ns = if wants_samples { Some(0) } else { None };
        self.decoder = Some(Decoder::new(set, &info.device, min_sample_ns));
        Ok(())
    }

    /// Takes the whole records off the front of `bytes`.
    fn add_records(&mut self, bytes: &mut &[u8], sink: Option<&mut Sink>) -> Result<Stop, Error> {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has AVX2.
            return unsafe { self.add_records_with_avx2(bytes, sink) };
        }
        self.add_records_inline(bytes, sink)
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn add_records_with_avx2(&mut self, bytes: &mut &[u8], sink: Option<&mut Sink>) -> Result<Stop, Error> {
        self.add_records_inline(bytes, sink)
    }

    #[inline(always)]
    fn add_records_inline(&mut self, bytes: &mut &[u8], mut sink: Option<&mut Sink>) -> Result<Stop, Error> {
        loop {
            let record = match next_record(bytes) {
                Ok(Some(record)) => record,
                Ok(None) => return Ok(Stop::NeedsMoreBytes),
                Err(ImpossibleSize) => return Ok(Stop::Damaged),
            };
            let Some(decoder) = self.decoder.as_mut().filter(|_| record.is_from_kernel()) else {
                self.add_recorder_record(record, sink.is_some())?;
                continue;
            };
            record.decode(decoder);
            if self.origin_ns.is_none() {
                self.origin_ns = decoder.latest_ns();
            }
            if let Some(sink) = &mut sink {
                for sample in decoder.samples.drain(..) {
                    sink(sample.since(self.origin_ns.unwrap_or(0)));
                }
            }
        }
    }

    /// Reads the chunks that come from `filled`, and sends each back to `emptied`. Returns any damage.
    fn add_chunks(
        &mut self,
        filled: Receiver<FilledChunk>,
        emptied: Sender<Vec<u8>>,
        mut sink: Option<&mut Sink>,
    ) -> Result<Option<String>, Error> {
        let mut partial_record = Vec::new();
        let mut offset = 0;
        for FilledChunk { mut buffer, read } in filled {
            let new_bytes = read.map_err(|cause| Error::ReadRecording { cause })?;
            let start = MAX_RECORD_BYTES - partial_record.len();
            buffer[start..MAX_RECORD_BYTES].copy_from_slice(&partial_record);
            let mut rest = &buffer[start..MAX_RECORD_BYTES + new_bytes];
            let stop = self.add_records(&mut rest, sink.as_deref_mut())?;
            offset += partial_record.len() + new_bytes - rest.len();
            if stop == Stop::Damaged || new_bytes == 0 {
                if rest.is_empty() {
                    break;
                }
                let state = if stop == Stop::Damaged { "damaged" } else { "cut short" };
                return Ok(Some(format!(
                    "the recording is {state} at byte {offset}: any later reports are missing"
                )));
            }
            partial_record = rest.to_vec();
            let _ = emptied.send(buffer);
        }
        Ok(None)
    }
}

struct FilledChunk {
    buffer: Vec<u8>,
    /// How many bytes were read into the buffer, after its first `MAX_RECORD_BYTES`.
    read: io::Result<usize>,
}

/// Fills each buffer that it is sent, until no more can come.
fn read_ahead(mut input: impl Read, emptied: Receiver<Vec<u8>>, filled: Sender<FilledChunk>) {
    for mut buffer in emptied {
        let read = input.read(&mut buffer[MAX_RECORD_BYTES..]);
        let _ = filled.send(FilledChunk { buffer, read });
    }
}

/// Gives `sink` a sample for each pair of reports. With no `sink` there are only totals, which is far quicker.
pub fn read(input: impl Read + Send, sink: Option<&mut Sink>) -> Result<Outcome, Error> {
    let (emptied_sender, emptied) = channel();
    let (filled_sender, filled) = channel();
    for _ in 0..CHUNKS_IN_FLIGHT {
        let _ = emptied_sender.send(vec![0; MAX_RECORD_BYTES + CHUNK_BYTES]);
    }
    let mut reader = Reader::default();
    let damage = std::thread::scope(|scope| {
        scope.spawn(move || read_ahead(input, emptied, filled_sender));
        reader.add_chunks(filled, emptied_sender, sink)
    })?;
    let mut decoder = reader.decoder.ok_or(Error::MalformedRecording(RecordingFault::EndsEarly))?;
    let totals = decoder.finish();
    let origin_ns = reader.origin_ns.unwrap_or(0);
    Ok(Outcome {
        set: decoder.set.described,
        totals: CounterTotals { end_ns: totals.end_ns.saturating_sub(origin_ns), ..totals },
        origin_ns: origin_ns.saturating_sub(MARGIN_NS),
        damage,
    })
}
