//! Parses a DRM client's fdinfo, and works out its load on each engine from two readings.
//!
//! The keys are those of the kernel's `drm-usage-stats.rst`:
//!
//! ```text
//! drm-driver:                 i915
//! drm-client-id:              7
//! drm-engine-render:          9288864723 ns
//! drm-engine-capacity-video:  2
//! drm-resident-local0:        19848 KiB
//! ```
//!
//! An engine's figures only count up. Most drivers count its busy time. xe counts its busy cycles and all
//! cycles instead, and some others count cycles as well as time.

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Engine {
    pub busy_ns: Option<u64>,
    pub busy_cycles: Option<u64>,
    pub total_cycles: Option<u64>,
    pub max_hz: Option<u64>,
    /// How many identical engines the figures add up.
    pub capacity: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub driver: String,
    pub pci_address: Option<String>,
    pub client: Option<u64>,
    pub engines: BTreeMap<String, Engine>,
    /// Bytes in each region of memory.
    pub memory: BTreeMap<String, u64>,
}

/// How busy an engine was, in percent.
#[derive(Clone, Copy)]
pub struct Load {
    pub of_time: Option<f64>,
    /// The share of the cycles that the engine would have had at its highest clock.
    pub of_peak: Option<f64>,
}

#[derive(Clone, Copy)]
enum Key {
    Engine(EngineKey),
    Memory(MemoryKey),
}

#[derive(Clone, Copy)]
enum EngineKey {
    Capacity,
    BusyTime,
    TotalCycles,
    BusyCycles,
    MaxFrequency,
}

/// Where a region has several of these, the one that is listed first is used.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum MemoryKey {
    Resident,
    /// The older name for what is resident.
    Legacy,
    Total,
}

/// The name of an engine or a region follows each. A prefix comes before any that it begins with.
const PREFIXES: [(&str, Key); 8] = [
    ("engine-capacity-", Key::Engine(EngineKey::Capacity)),
    ("engine-", Key::Engine(EngineKey::BusyTime)),
    ("total-cycles-", Key::Engine(EngineKey::TotalCycles)),
    ("cycles-", Key::Engine(EngineKey::BusyCycles)),
    ("maxfreq-", Key::Engine(EngineKey::MaxFrequency)),
    ("resident-", Key::Memory(MemoryKey::Resident)),
    ("memory-", Key::Memory(MemoryKey::Legacy)),
    ("total-", Key::Memory(MemoryKey::Total)),
];

fn split_key(key: &str) -> Option<(Key, &str)> {
    PREFIXES.iter().find_map(|&(prefix, kind)| Some((kind, key.strip_prefix(prefix)?)))
}

/// Parses a number with or without a unit, and returns it in bytes, hertz or nanoseconds.
fn parse_amount(text: &str) -> Option<u64> {
    let mut words = text.split_whitespace();
    let number: u64 = words.next()?.parse().ok()?;
    let scale = match words.next().map(str::to_ascii_lowercase).as_deref() {
        None | Some("ns" | "hz") => 1,
        Some("kib") => 1 << 10,
        Some("mib") => 1 << 20,
        Some("gib") => 1 << 30,
        Some("khz") => 1000,
        Some("mhz") => 1_000_000,
        Some(_) => return None,
    };
    number.checked_mul(scale)
}

/// Returns how much a counter has risen. One that has stepped back is held at its earlier value, as the
/// kernel's documentation asks, so that the same work is not counted twice.
fn advance_counter(counter: &mut Option<u64>, earlier: Option<u64>) -> Option<f64> {
    let counter = counter.as_mut()?;
    let earlier = earlier.unwrap_or(0);
    *counter = earlier.max(*counter);
    Some((*counter - earlier) as f64)
}

impl Engine {
    fn set(&mut self, key: EngineKey, amount: u64) {
        match key {
            EngineKey::Capacity => self.capacity = Some(amount),
            // amdgpu gives two blocks of hardware one name, so their times are added.
            EngineKey::BusyTime => self.busy_ns = Some(amount.saturating_add(self.busy_ns.unwrap_or(0))),
            EngineKey::TotalCycles => self.total_cycles = Some(amount),
            EngineKey::BusyCycles => self.busy_cycles = Some(amount),
            EngineKey::MaxFrequency => self.max_hz = Some(amount),
        }
    }

    fn advance(&mut self, earlier: Self, elapsed_ns: f64) -> Load {
        let busy_ns = advance_counter(&mut self.busy_ns, earlier.busy_ns);
        let busy_cycles = advance_counter(&mut self.busy_cycles, earlier.busy_cycles);
        let total_cycles = advance_counter(&mut self.total_cycles, earlier.total_cycles);
        let capacity = self.capacity.unwrap_or(1).max(1) as f64;
        let percent =
            |part: f64, whole: f64| (whole > 0.0).then(|| (100.0 * part / whole / capacity).min(100.0));
        let of_time = match (busy_cycles, total_cycles) {
            // The total does not start from 0 with the client, so one reading of it says nothing.
            (Some(_), Some(_)) if earlier.total_cycles.is_none() => None,
            (Some(busy), Some(total)) => percent(busy, total),
            _ => busy_ns.and_then(|busy_ns| percent(busy_ns, elapsed_ns)),
        };
        let of_peak = match (busy_cycles, self.max_hz) {
            (Some(busy), Some(max_hz)) => percent(busy, max_hz as f64 * elapsed_ns / 1e9),
            _ => None,
        };
        Load { of_time, of_peak }
    }
}

impl Reading {
    /// Returns `None` if the descriptor is no DRM client.
    pub fn parse(text: &str) -> Option<Self> {
        let mut reading = Self::default();
        let mut memory_keys = BTreeMap::new();
        for (key, value) in text.lines().filter_map(|line| line.trim().strip_prefix("drm-")?.split_once(':'))
        {
            match key {
                "driver" => reading.driver = value.trim().into(),
                "pdev" => reading.pci_address = Some(value.trim().into()),
                "client-id" => reading.client = parse_amount(value),
                _ => match (split_key(key), parse_amount(value)) {
                    (Some((Key::Engine(key), engine)), Some(amount)) => {
                        reading.engines.entry(engine.into()).or_default().set(key, amount);
                    }
                    (Some((Key::Memory(key), region)), Some(bytes)) => {
                        let best = memory_keys.entry(region).or_insert(key);
                        if key <= *best {
                            *best = key;
                            reading.memory.insert(region.into(), bytes);
                        }
                    }
                    _ => {}
                },
            }
        }
        if reading.driver.is_empty() { None } else { Some(reading) }
    }

    /// Returns each engine's load since `earlier`, and makes this reading fit to be the next one's `earlier`:
    /// it keeps every engine that has been seen, and the highest value of each counter.
    pub fn advance(&mut self, earlier: &Self, elapsed_ns: u64) -> BTreeMap<String, Load> {
        for (name, engine) in &earlier.engines {
            self.engines.entry(name.clone()).or_insert(*engine);
        }
        let mut loads = BTreeMap::new();
        for (name, engine) in &mut self.engines {
            let before = earlier.engines.get(name).copied().unwrap_or_default();
            loads.insert(name.clone(), engine.advance(before, elapsed_ns as f64));
        }
        loads
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_counter_that_steps_back_is_never_counted_twice(
            readings in prop::collection::vec(0..1000u64, 1..30),
            capacity in 1..4u64,
        ) {
            let at = |ns| {
                let text = format!("drm-driver: x\r\ndrm-engine-capacity-a-b:\t{capacity}\r\ndrm-engine-a-b: {ns} ns");
                Reading::parse(&text).unwrap()
            };
            let mut earlier = at(0);
            let mut total = 0.0;
            for mut now in readings.iter().copied().map(at) {
                total += now.advance(&earlier, 1000)["a-b"].of_time.unwrap();
                earlier = now;
            }
            let highest = *readings.iter().max().unwrap() as f64;
            prop_assert!((total * 10.0 * capacity as f64 - highest).abs() < 1e-6);
        }
    }
}
