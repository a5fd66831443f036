//! A stream of reports from the kernel.

use super::decoder::Decoder;
use super::i915::I915;
use super::ioctl::{ENABLE, Kernel, Opening, ioctl};
use super::xe::Xe;
use super::{Definitions, Device, Layout, Set};
use crate::drm::sysfs::Card;
use crate::drm::{number, numbered};
use crate::feed::{Feed, Wish};
use crate::{Error, system_path};
use framelight_capture::{CounterSample, CounterSet, CounterTotals};
use framelight_wire::clock::{monotonic_ns, read_together};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;

/// Reports come at least this often, since a counter that wraps twice between two is lost.
const LONGEST_INTERVAL_NS: u64 = 1_000_000;
const CORRELATION_INTERVAL_NS: u64 = 1_000_000_000;
/// The kernel's whole ring.
const MOST_BYTES_AT_ONCE: usize = 16 << 20;
const READ_BYTES: usize = 1 << 20;

struct Driver {
    kernel: Box<dyn Kernel>,
    node: File,
    device: Device,
    /// A set that was added here. Others may be using any other.
    own_config: Option<u64>,
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.own_config.inspect(|&config| self.kernel.remove_config(&self.node, config));
    }
}

/// A context's number means something only on its own process's descriptor.
fn node_of_process(card: &Card, pid: u32) -> io::Result<File> {
    let nodes = [card.node(), system_path("dev/dri").join(&card.name)]
        .map(|path| path.metadata().map(|node| node.rdev()).ok());
    let descriptors = numbered(format!("/proc/{pid}/fd").as_ref(), "");
    let (descriptor, _) = descriptors
        .iter()
        .find(|(_, path)| path.metadata().is_ok_and(|own| nodes.contains(&Some(own.rdev()))))
        .ok_or(io::Error::other("it does not have the GPU open"))?;
    let process =
        pidfd_open(Pid::from_raw(pid as i32).ok_or(io::ErrorKind::InvalidInput)?, PidfdFlags::empty())?;
    Ok(pidfd_getfd(process, *descriptor as i32, PidfdGetfdFlags::empty())?.into())
}

impl Driver {
    fn open(card: &Card, pid: Option<u32>) -> Result<Self, Error> {
        let node = match pid {
            Some(pid) => node_of_process(card, pid).map_err(|cause| Error(format!("cannot reach the GPU through process {pid}: {cause}; that needs the right to trace it, such as CAP_SYS_PTRACE")))?,
            None => File::options().read(true).write(true).open(card.node()).map_err(|cause| Error(format!("{}: {cause}; run `sudo usermod -aG render $USER` and log in again, or in a container pass /dev/dri in", card.node().display())))?,
        };
        let mut kernel: Box<dyn Kernel> =
            if card.driver == "xe" { Box::<Xe>::default() } else { Box::<I915>::default() };
        let device = kernel.describe(&node).map_err(|cause| {
            Error(format!(
                "{} has no OA unit that {} offers: {cause}; xe needs Linux 6.11",
                card.name, card.driver
            ))
        })?;
        let hz = |end: &str| {
            [format!("gt_{end}_freq_mhz"), format!("device/tile0/gt0/freq0/{end}_freq")]
                .iter()
                .find_map(|file| number(&card.path.join(file)))
                .map_or(0, |mhz| mhz as u64 * 1_000_000)
        };
        Ok(Self {
            kernel,
            node,
            device: Device { least_hz: hz("min"), most_hz: hz("max"), ..device },
            own_config: None,
        })
    }

    /// The media unit's are left out, since only the main unit is opened.
    fn sets(&self) -> Result<Vec<Set>, Error> {
        Ok(Definitions::of(&self.device)?
            .sets(&self.device)?
            .into_iter()
            .filter(|set| set.layout != Layout::Media)
            .collect())
    }

    fn refusal(&self, cause: io::Error, interval_ns: u64) -> Error {
        let most_hz = number(&system_path("proc/sys/dev/i915/oa_max_sample_rate")).unwrap_or(f64::MAX);
        let remedy = match cause.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) if 1e9 / interval_ns as f64 > most_hz => {
                "so short a period needs CAP_PERFMON, or a higher dev.i915.oa_max_sample_rate".into()
            }
            Some(libc::EACCES | libc::EPERM) => format!(
                "run `sudo sysctl {}=0`, have CAP_PERFMON, or connect to a `framelight serve` that has",
                self.kernel.paranoia()
            ),
            Some(libc::EBUSY) => "the GPU counts one set at a time, so stop whatever else is counting".into(),
            Some(libc::ENOENT) => "check the context's number".into(),
            _ => "the kernel's log may say why".into(),
        };
        Error(format!("the kernel refused the OA counters: {cause}; {remedy}"))
    }
}

pub fn sets(card: &Card) -> Result<Vec<CounterSet>, Error> {
    Ok(Driver::open(card, None)?.sets()?.into_iter().map(|set| set.described).collect())
}

/// The set that is named, or else the first that has every counter. A set's name is taken out of the counters'.
fn choose(mut sets: Vec<Set>, wish: &mut Wish) -> Result<Set, Error> {
    let is_named = |set: &Set, name: &str| set.described.name.eq_ignore_ascii_case(name);
    if wish.set.is_none()
        && wish.names.first().is_some_and(|first| sets.iter().any(|set| is_named(set, first)))
    {
        wish.set = Some(wish.names.remove(0));
    }
    let shared = |set: &Set| {
        wish.names
            .iter()
            .filter(|name| set.described.counters.iter().any(|own| own.name.eq_ignore_ascii_case(name)))
            .count()
    };
    let place = match &wish.set {
        Some(name) => sets.iter().position(|set| is_named(set, name)),
        None => (0..sets.len()).rev().max_by_key(|&place| shared(&sets[place])),
    };
    let (name, names) = (
        wish.set.as_deref().unwrap_or_default(),
        sets.iter().map(|set| &*set.described.name).filter(|name| !name.starts_with("Ext")),
    );
    let place = place.ok_or_else(|| {
        Error(format!("this GPU has no set {name}; {}", framelight_formulas::suggest(name, names)))
    })?;
    Ok(sets.swap_remove(place))
}

pub struct Live {
    // Closed before the driver takes its set away.
    stream: File,
    driver: Driver,
    decoder: Decoder,
    buffer: Vec<u8>,
    next_correlation_ns: u64,
}

impl Live {
    pub fn open(card: &Card, wish: &mut Wish) -> Result<Self, Error> {
        let mut driver = Driver::open(card, wish.context.map(|(pid, _)| pid))?;
        let (set, hz) = (choose(driver.sets()?, wish)?, driver.device.timestamp_hz.max(1));
        let exponent = (wish.period_ns.min(LONGEST_INTERVAL_NS) * hz / 1_000_000_000).max(2).ilog2() - 1;
        let interval_ns = (2 << exponent) * 1_000_000_000 / hz;
        let config = match number(&card.path.join("metrics").join(&set.uuid).join("id")) {
            Some(loaded) => loaded as u64,
            None => *driver.own_config.insert(
                driver
                    .kernel
                    .add_config(&driver.node, &set)
                    .map_err(|cause| driver.refusal(cause, u64::MAX))?,
            ),
        };
        let opening = Opening {
            config,
            layout: set.layout,
            exponent: exponent.into(),
            context: wish.context.map(|(_, context)| context),
        };
        // SAFETY: it takes no argument.
        let enabled = driver
            .kernel
            .open(&driver.node, opening)
            .and_then(|stream| unsafe { ioctl(&stream, ENABLE, std::ptr::null_mut()) }.map(|_| stream));
        let stream = enabled.map_err(|cause| driver.refusal(cause, interval_ns))?;
        // A sample ends at the report that is nearest to its period.
        let decoder = Decoder::new(set, &driver.device, Some(wish.period_ns.saturating_sub(interval_ns / 2)));
        Ok(Self { stream, driver, decoder, buffer: vec![0; READ_BYTES], next_correlation_ns: 0 })
    }

    fn drain(&mut self) -> io::Result<()> {
        let Driver { kernel, node, .. } = &self.driver;
        if monotonic_ns() >= self.next_correlation_ns {
            let (ns, ticks) = read_together(monotonic_ns, || kernel.now(node))?;
            self.decoder.correlate(ticks, ns, true);
            self.next_correlation_ns = ns + CORRELATION_INTERVAL_NS;
        }
        for _ in 0..MOST_BYTES_AT_ONCE / READ_BYTES {
            match (&self.stream).read(&mut self.buffer) {
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) =>
                {
                    break;
                }
                read => {
                    kernel.decode(&self.stream, read.map(|bytes| &self.buffer[..bytes]), &mut self.decoder)?
                }
            }
        }
        Ok(())
    }
}

impl Feed for Live {
    fn set(&self) -> &CounterSet {
        &self.decoder.set.described
    }

    fn read(&mut self) -> Result<Vec<CounterSample>, Error> {
        self.drain()
            .map_err(|cause| Error(format!("the OA stream failed: {cause}; the kernel's log may say why")))?;
        Ok(std::mem::take(&mut self.decoder.samples))
    }

    fn finish(&mut self) -> (Vec<CounterSample>, CounterTotals) {
        let (_, totals) = (self.drain(), self.decoder.finish());
        (std::mem::take(&mut self.decoder.samples), totals)
    }
}
