//! Opens the OA unit of a GPU on this machine, and reads it as a source of counters.

use super::decoder::Decoder;
use super::definitions::Definitions;
use super::device::Device;
use super::i915::I915;
use super::kernel::{self, KernelDriver, StreamOptions};
use super::layout::Layout;
use super::set::Set;
use super::xe::Xe;
use crate::drm::files::{numbered_entries, read_number};
use crate::drm::sysfs::Card;
use crate::error::Error;
use crate::source::{CounterRequest, CounterSource};
use crate::sysroot::system_path;
use framelight_capture::{CounterSample, CounterSet, CounterTotals};
use framelight_wire::clock::{monotonic_ns, read_together};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Reports come at least this often, since a counter that wraps twice between two of them is lost.
const MAX_REPORT_INTERVAL_NS: u64 = 1_000_000;
/// The GPU's clock is tied to the CPU's this often.
const CLOCK_TIE_INTERVAL_NS: u64 = 1_000_000_000;
/// One call reads no more than the kernel's whole ring, so that it ends even if reports keep coming.
const MAX_DRAINED_BYTES: usize = 16 << 20;
const READ_BYTES: usize = 1 << 20;

/// A GPU that has been opened.
struct OpenGpu {
    driver: Box<dyn KernelDriver>,
    node: File,
    device: Device,
    /// A config that was added here is removed at the end. Other programs may be using any other.
    own_config: Option<u64>,
}

impl Drop for OpenGpu {
    fn drop(&mut self) {
        if let Some(config) = self.own_config {
            self.driver.remove_config(&self.node, config);
        }
    }
}

/// Copies a process's descriptor of the card, since a context's number means something only there.
fn node_of_process(card: &Card, pid: u32) -> io::Result<File> {
    let device_number = |path: &Path| path.metadata().ok().map(|file| file.rdev());
    let nodes = [device_number(&card.node()), device_number(&system_path("dev/dri").join(&card.name))];
    let is_node = |path: &Path| device_number(path).is_some_and(|number| nodes.contains(&Some(number)));
    let descriptors = numbered_entries(format!("/proc/{pid}/fd").as_ref(), "");
    let Some(&(descriptor, _)) = descriptors.iter().find(|(_, path)| is_node(path)) else {
        return Err(io::Error::other("it does not have the GPU open"));
    };
    let process = pidfd_open(Pid::from_raw(pid as i32).ok_or(ErrorKind::InvalidInput)?, PidfdFlags::empty())?;
    Ok(pidfd_getfd(process, descriptor as i32, PidfdGetfdFlags::empty())?.into())
}

fn open_node(card: &Card, pid: Option<u32>) -> Result<File, Error> {
    if let Some(pid) = pid {
        return node_of_process(card, pid).map_err(|cause| Error::OpenNodeOfProcess { pid, cause });
    }
    let node = card.node();
    let opened = File::options().read(true).write(true).open(&node);
    opened.map_err(|cause| Error::OpenNode { node, cause })
}

/// `limit` is "min" or "max".
fn clock_limit_hz(card: &Card, limit: &str) -> u64 {
    let files = [format!("gt_{limit}_freq_mhz"), format!("device/tile0/gt0/freq0/{limit}_freq")];
    let mhz = files.iter().find_map(|file| read_number(&card.path.join(file)));
    mhz.map_or(0, |mhz| mhz as u64 * 1_000_000)
}

impl OpenGpu {
    fn open(card: &Card, pid: Option<u32>) -> Result<Self, Error> {
        let node = open_node(card, pid)?;
        let mut driver: Box<dyn KernelDriver> =
            if card.driver == "xe" { Box::<Xe>::default() } else { Box::<I915>::default() };
        let mut device = driver.describe(&node).map_err(|cause| Error::NoOaUnit {
            card: card.name.clone(),
            driver: card.driver.clone(),
            cause,
        })?;
        device.min_hz = clock_limit_hz(card, "min");
        device.max_hz = clock_limit_hz(card, "max");
        Ok(Self { driver, node, device, own_config: None })
    }

    /// The media unit's sets are left out, since only the main unit is opened.
    fn sets(&self) -> Result<Vec<Set>, Error> {
        let mut sets = Definitions::of(&self.device)?.sets(&self.device)?;
        sets.retain(|set| set.layout != Layout::Media);
        Ok(sets)
    }

    /// Returns the kernel's id for a set, and gives the set to the kernel if it does not have it.
    fn config_for(&mut self, card: &Card, set: &Set) -> Result<u64, Error> {
        if let Some(loaded) = read_number(&card.path.join("metrics").join(&set.uuid).join("id")) {
            return Ok(loaded as u64);
        }
        let config =
            self.driver.add_config(&self.node, set).map_err(|cause| self.refusal(cause, u64::MAX))?;
        self.own_config = Some(config);
        Ok(config)
    }

    fn start_stream(&self, options: StreamOptions) -> io::Result<File> {
        let stream = self.driver.open_stream(&self.node, options)?;
        kernel::enable(&stream)?;
        Ok(stream)
    }

    fn refusal(&self, cause: io::Error, report_interval_ns: u64) -> Error {
        let max_hz = read_number(&system_path("proc/sys/dev/i915/oa_max_sample_rate")).unwrap_or(f64::MAX);
        let remedy = match cause.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) if 1e9 / report_interval_ns as f64 > max_hz => {
                "so short a period needs CAP_PERFMON, or a higher dev.i915.oa_max_sample_rate".into()
            }
            Some(libc::EACCES | libc::EPERM) => format!(
                "run `sudo sysctl {}=0`, have CAP_PERFMON, or connect to a `framelight serve` that has",
                self.driver.paranoid_setting()
            ),
            Some(libc::EBUSY) => "the GPU counts one set at a time, so stop whatever else is counting".into(),
            Some(libc::ENOENT) => "check the context's number".into(),
            _ => "the kernel's log may say why".into(),
        };
        Error::OaRefused { cause, remedy }
    }
}

pub fn sets(card: &Card) -> Result<Vec<CounterSet>, Error> {
    Ok(OpenGpu::open(card, None)?.sets()?.into_iter().map(|set| set.described).collect())
}

fn is_named(set: &Set, name: &str) -> bool {
    set.described.name.eq_ignore_ascii_case(name)
}

/// How many of these counters the set has.
fn count_offered(set: &Set, names: &[String]) -> usize {
    let counters = &set.described.counters;
    names.iter().filter(|name| counters.iter().any(|counter| counter.name.eq_ignore_ascii_case(name))).count()
}

/// Chooses the set that the request names, or else the first that has the most of its counters. If the first
/// of the request's names is that of a set, it is moved from `names` to `set`.
fn choose_set(mut sets: Vec<Set>, request: &mut CounterRequest) -> Result<Set, Error> {
    if request.set.is_none()
        && request.names.first().is_some_and(|first| sets.iter().any(|set| is_named(set, first)))
    {
        request.set = Some(request.names.remove(0));
    }
    let chosen = match &request.set {
        Some(name) => sets.iter().position(|set| is_named(set, name)),
        // Of equal maximums this takes the last, so the search runs backwards.
        None => (0..sets.len()).rev().max_by_key(|&index| count_offered(&sets[index], &request.names)),
    };
    let Some(index) = chosen else {
        let name = request.set.clone().unwrap_or_default();
        // Some chips have many sets called `Ext1`, `Ext2` and so on, which would swamp a list.
        let known =
            sets.iter().map(|set| set.described.name.as_str()).filter(|name| !name.starts_with("Ext"));
        return Err(Error::UnknownSet { suggestion: framelight_formulas::suggest(&name, known), set: name });
    };
    Ok(sets.swap_remove(index))
}

pub struct OaStream {
    // It is declared before `gpu`, so that it is closed before its config is removed.
    stream: File,
    gpu: OpenGpu,
    decoder: Decoder,
    buffer: Vec<u8>,
    next_clock_tie_ns: u64,
}

impl OaStream {
    /// Leaves only the names of counters in the request's `names`.
    pub fn open(card: &Card, request: &mut CounterRequest) -> Result<Self, Error> {
        let mut gpu = OpenGpu::open(card, request.context.map(|(pid, _)| pid))?;
        let set = choose_set(gpu.sets()?, request)?;

        // The unit reports at a power of two of its ticks. This takes the longest that is within the period.
        let hz = gpu.device.timestamp_hz.max(1);
        let wanted_ticks = request.period_ns.min(MAX_REPORT_INTERVAL_NS) * hz / 1_000_000_000;
        let exponent = wanted_ticks.max(2).ilog2() - 1;
        let interval_ns = (2 << exponent) * 1_000_000_000 / hz;

        let options = StreamOptions {
            config: gpu.config_for(card, &set)?,
            layout: set.layout,
            exponent: exponent.into(),
            context: request.context.map(|(_, context)| context),
        };
        let stream = gpu.start_stream(options).map_err(|cause| gpu.refusal(cause, interval_ns))?;
        // A sample then ends at the report that is nearest to its period.
        let min_sample_ns = request.period_ns.saturating_sub(interval_ns / 2);
        let decoder = Decoder::new(set, &gpu.device, Some(min_sample_ns));
        Ok(Self { stream, gpu, decoder, buffer: vec![0; READ_BYTES], next_clock_tie_ns: 0 })
    }

    /// Decodes the reports that the kernel has ready.
    fn drain(&mut self) -> io::Result<()> {
        let OpenGpu { driver, node, .. } = &self.gpu;
        if monotonic_ns() >= self.next_clock_tie_ns {
            let (ns, ticks) = read_together(monotonic_ns, || driver.now(node))?;
            self.decoder.tie_clocks(ticks, ns);
            self.next_clock_tie_ns = ns + CLOCK_TIE_INTERVAL_NS;
        }
        for _ in 0..MAX_DRAINED_BYTES / READ_BYTES {
            let read = match self.stream.read(&mut self.buffer) {
                Ok(bytes) => Ok(&self.buffer[..bytes]),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => break,
                Err(error) => Err(error),
            };
            driver.decode(&self.stream, read, &mut self.decoder)?;
        }
        Ok(())
    }
}

impl CounterSource for OaStream {
    fn set(&self) -> &CounterSet {
        &self.decoder.set.described
    }

    fn read(&mut self) -> Result<Vec<CounterSample>, Error> {
        self.drain().map_err(|cause| Error::OaStream { cause })?;
        Ok(std::mem::take(&mut self.decoder.samples))
    }

    fn finish(&mut self) -> (Vec<CounterSample>, CounterTotals) {
        // If the stream has failed, what came before is still worth having.
        let _ = self.drain();
        let totals = self.decoder.finish();
        (std::mem::take(&mut self.decoder.samples), totals)
    }
}
