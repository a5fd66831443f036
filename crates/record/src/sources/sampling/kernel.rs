//! Has the kernel sample stacks, by `perf_event_open` on the task clock.
//!
//! That clock needs no hardware counter, so it works in a virtual machine, and no signal reaches the program.
//! A sample is three registers and a copy of the top of the stack, which the recorder unwinds later.
//!
//! For `--sample`, an event for each processor is opened on the recorder, switched off. A child inherits them,
//! and its `exec` switches them on. These events also report each mapping of code, `fork`, `exec` and exit,
//! which the unwinder needs to follow. Otherwise an event is opened on one thread for as long as it is wanted.

use super::ring::Ring;
use crate::unwind::{Input, Mapping, Snapshot, StartRegisters};
use byteorder::NativeEndian;
use framelight_capture::ThreadId;
use framelight_wire::record::{SAMPLE_PERIOD_NS, STACK_BYTES};
use linux_perf_event_reader::constants::{PERF_REG_X86_BP, PERF_REG_X86_IP, PERF_REG_X86_SP};
use linux_perf_event_reader::{EventRecord, MmapRecord, RawEventRecord, SampleRecord};
use perf_event_open_sys::bindings as perf;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The sizes to try for each processor's ring. The second is what any user may lock.
const RING_BYTES: [usize; 3] = [2 << 20, 512 << 10, 128 << 10];
/// These are the values of `perf_event_open` for the calling thread and for every processor.
const THIS_THREAD: i32 = 0;
const ANY_PROCESSOR: i32 = -1;

fn sampling_attributes() -> perf::perf_event_attr {
    let fields = perf::PERF_SAMPLE_TID
        | perf::PERF_SAMPLE_TIME
        | perf::PERF_SAMPLE_REGS_USER
        | perf::PERF_SAMPLE_STACK_USER;
    let mut attributes = perf::perf_event_attr {
        type_: perf::PERF_TYPE_SOFTWARE,
        size: size_of::<perf::perf_event_attr>() as u32,
        config: perf::PERF_COUNT_SW_TASK_CLOCK.into(),
        sample_type: fields.into(),
        sample_regs_user: 1 << PERF_REG_X86_BP | 1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP,
        sample_stack_user: STACK_BYTES as u32,
        clockid: libc::CLOCK_MONOTONIC,
        ..Default::default()
    };
    attributes.__bindgen_anon_1.sample_period = SAMPLE_PERIOD_NS;
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    attributes.set_use_clockid(1);
    attributes
}

fn inherited_attributes() -> perf::perf_event_attr {
    let mut attributes = sampling_attributes();
    attributes.set_disabled(1);
    attributes.set_inherit(1);
    attributes.set_enable_on_exec(1);
    attributes.set_mmap(1);
    attributes.set_comm(1);
    attributes.set_comm_exec(1);
    attributes.set_task(1);
    // Records other than samples then have times too.
    attributes.set_sample_id_all(1);
    attributes
}

/// The parser skips the word that says whether a sample's registers are those of a 32-bit program.
fn has_64_bit_registers(sample: &RawEventRecord) -> bool {
    const IDS_AND_TIME_BYTES: usize = 16;
    let mut fields = sample.data;
    fields.skip(IDS_AND_TIME_BYTES).is_ok()
        && fields.read_u64::<NativeEndian>().is_ok_and(|abi| abi == u64::from(perf::PERF_SAMPLE_REGS_ABI_64))
}

fn to_snapshot(sample: SampleRecord, origin_ns: u64) -> Option<Snapshot> {
    let registers = sample.user_regs?;
    // The copy always has the size that was asked for, even if the stack is shorter.
    let (copy, filled_bytes) = sample.user_stack?;
    let copy = copy.as_slice();
    Some(Snapshot {
        thread: ThreadId { pid: sample.pid? as u32, tid: sample.tid? as u32 },
        time_ns: sample.timestamp?.saturating_sub(origin_ns),
        weight_ns: SAMPLE_PERIOD_NS,
        registers: StartRegisters {
            instruction_pointer: registers.get(PERF_REG_X86_IP)?,
            stack_pointer: registers.get(PERF_REG_X86_SP)?,
            frame_pointer: registers.get(PERF_REG_X86_BP)?,
        },
        stack: copy[..copy.len().min(filled_bytes as usize)].to_vec(),
        windows_stack: None,
    })
}

fn to_mapping(mmap: &MmapRecord) -> Mapping {
    Mapping {
        span: mmap.address..mmap.address + mmap.length,
        offset: mmap.page_offset,
        path: OsStr::from_bytes(&mmap.path.as_slice()).into(),
    }
}

enum Parsed {
    Input(Input),
    Lost { samples: u64 },
}

/// Returns `None` for a record that is of no use, such as the start or the end of a further thread.
fn parse(record: &RawEventRecord, origin_ns: u64) -> Option<Parsed> {
    let input = match record.parse().ok()? {
        EventRecord::Sample(sample) if has_64_bit_registers(record) => {
            Input::Sample(to_snapshot(sample, origin_ns)?)
        }
        EventRecord::Mmap(mmap) => Input::Mapped(mmap.pid as u32, to_mapping(&mmap)),
        EventRecord::Fork(fork) if fork.pid != fork.ppid => {
            Input::Forked { parent: fork.ppid as u32, child: fork.pid as u32 }
        }
        EventRecord::Comm(comm) if comm.is_execve => Input::ExecOrExit(comm.pid as u32),
        EventRecord::Exit(exit) if exit.tid == exit.pid => Input::ExecOrExit(exit.pid as u32),
        EventRecord::Lost(lost) => return Some(Parsed::Lost { samples: lost.count }),
        _ => return None,
    };
    Some(Parsed::Input(input))
}

/// Samples one thread until it is dropped.
pub struct ThreadEvent(Ring);

impl ThreadEvent {
    pub fn open(tid: u32, ring_bytes: usize) -> io::Result<Self> {
        Ring::open(sampling_attributes(), tid as i32, ANY_PROCESSOR, ring_bytes).map(Self)
    }

    pub fn take_snapshots(&mut self, origin_ns: u64) -> Vec<Snapshot> {
        let mut snapshots = Vec::new();
        self.0.read(|record| {
            if let Some(Parsed::Input(Input::Sample(snapshot))) = parse(&record, origin_ns) {
                snapshots.push(snapshot);
            }
        });
        snapshots
    }
}

/// Samples every program that the thread which opened it starts from then on.
pub struct InheritedEvents {
    /// Each processor has a ring.
    rings: Vec<Ring>,
}

impl InheritedEvents {
    pub fn open() -> io::Result<Self> {
        let mut failure = io::ErrorKind::Unsupported.into();
        if cfg!(target_arch = "x86_64") {
            for ring_bytes in RING_BYTES {
                match Self::with_ring_size(ring_bytes) {
                    Ok(events) => return Ok(events),
                    Err(error) => failure = error,
                }
            }
        }
        Err(failure)
    }

    fn with_ring_size(ring_bytes: usize) -> io::Result<Self> {
        // SAFETY: the function has no preconditions.
        let processors = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) } as i32;
        let mut rings = Vec::new();
        for processor in 0..processors {
            match Ring::open(inherited_attributes(), THIS_THREAD, processor, ring_bytes) {
                Ok(ring) => rings.push(ring),
                // The processor is offline.
                Err(error) if error.raw_os_error() == Some(libc::ENODEV) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Self { rings })
    }

    /// Returns what all the rings hold, in order of time, and adds to the count of samples that were lost.
    pub fn drain(&mut self, origin_ns: u64, lost: &AtomicU64) -> Vec<Input> {
        let mut timed = Vec::new();
        for ring in &mut self.rings {
            ring.read(|record| match parse(&record, origin_ns) {
                Some(Parsed::Input(input)) => timed.push((record.timestamp(), input)),
                Some(Parsed::Lost { samples }) => {
                    lost.fetch_add(samples, Relaxed);
                }
                None => {}
            });
        }
        timed.sort_by_key(|(time_ns, _)| *time_ns);
        timed.into_iter().map(|(_, input)| input).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::ring::record_layout;
    use super::*;
    use linux_perf_event_reader::{RawData, RecordType};

    /// Parses a record as perf_event_open(2) lays it out, once for each word at which the ring could end.
    fn parse_at_every_wrap(kind: RecordType, words: &[u64]) -> Vec<Option<Parsed>> {
        let layout = record_layout(&inherited_attributes()).unwrap();
        let body: Vec<_> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        let wrapped = (1..words.len()).map(|word| RawData::Split(&body[..8 * word], &body[8 * word..]));
        let bodies = wrapped.chain([RawData::Single(&body)]);
        bodies.map(|body| parse(&RawEventRecord::new(kind, 0, body, layout), 1000)).collect()
    }

    const PID_7_TID_8: u64 = 8 << 32 | 7;

    fn sample(abi: u32) -> [u64; 10] {
        let [time, bp, sp, ip, copy_bytes, filled_bytes] = [1500, 0xb0, 0x50, 0x10, 16, 8];
        [PID_7_TID_8, time, abi.into(), bp, sp, ip, copy_bytes, 0xaaaa, 0xbbbb, filled_bytes]
    }

    #[test]
    fn a_sample_has_its_registers_and_only_the_filled_part_of_its_stack() {
        for parsed in parse_at_every_wrap(RecordType::SAMPLE, &sample(perf::PERF_SAMPLE_REGS_ABI_64)) {
            let Some(Parsed::Input(Input::Sample(snapshot))) = parsed else { panic!("it is no sample") };
            let StartRegisters { instruction_pointer, stack_pointer, frame_pointer } = snapshot.registers;
            assert_eq!((snapshot.thread.pid, snapshot.thread.tid, snapshot.time_ns), (7, 8, 500));
            assert_eq!([instruction_pointer, stack_pointer, frame_pointer], [0x10, 0x50, 0xb0]);
            assert_eq!(snapshot.stack, 0xaaaa_u64.to_ne_bytes());
        }
    }

    #[test]
    fn a_sample_of_a_32_bit_program_is_dropped() {
        let parsed = parse_at_every_wrap(RecordType::SAMPLE, &sample(perf::PERF_SAMPLE_REGS_ABI_32));
        assert!(parsed.iter().all(Option::is_none));
    }

    #[test]
    fn a_mapping_keeps_its_whole_path() {
        let path = [*b"/usr/lib", *b"/libGL.s", *b"o\0\0\0\0\0\0\0"].map(u64::from_ne_bytes);
        let words = [&[PID_7_TID_8, 0x1000, 0x200, 0x30], &path[..], &[PID_7_TID_8, 1500]].concat();
        for parsed in parse_at_every_wrap(RecordType::MMAP, &words) {
            let Some(Parsed::Input(Input::Mapped(7, mapping))) = parsed else { panic!("it is no mapping") };
            assert_eq!(
                mapping,
                Mapping { span: 0x1000..0x1200, offset: 0x30, path: "/usr/lib/libGL.so".into() }
            );
        }
    }
}
