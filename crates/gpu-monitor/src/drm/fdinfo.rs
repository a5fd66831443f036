//! One reading of a DRM client, and its use of the engines since the last.

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Engine {
    pub busy_ns: Option<u64>,
    pub cycles: Option<u64>,
    pub total_cycles: Option<u64>,
    pub most_hz: Option<u64>,
    pub capacity: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub driver: String,
    pub pci_address: Option<String>,
    pub client: Option<u64>,
    pub engines: BTreeMap<String, Engine>,
    pub memory: BTreeMap<String, u64>,
}

/// An engine's percentage of time, and of its peak.
pub type Load = [Option<f64>; 2];

fn amount(text: &str) -> Option<u64> {
    let mut words = text.split_whitespace();
    let number: u64 = words.next()?.parse().ok()?;
    let scales = [
        ("KiB", 1 << 10),
        ("MiB", 1 << 20),
        ("GiB", 1 << 30),
        ("KHz", 1000),
        ("MHz", 1_000_000),
        ("ns", 1),
        ("Hz", 1),
    ];
    number.checked_mul(words.next().map_or(Some(1), |unit| {
        Some(scales.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(unit))?.1)
    })?)
}

impl Reading {
    /// `None` if it is no client.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut reading, mut regions) = (Self::default(), BTreeMap::new());
        for (key, value) in text.lines().filter_map(|line| line.trim().strip_prefix("drm-")?.split_once(':'))
        {
            // The longer of two prefixes comes first.
            let prefixes = [
                "engine-capacity-",
                "engine-",
                "total-cycles-",
                "cycles-",
                "maxfreq-",
                "resident-",
                "memory-",
                "total-",
            ];
            match (
                key,
                prefixes
                    .iter()
                    .enumerate()
                    .find_map(|(kind, prefix)| Some((kind, key.strip_prefix(prefix)?)))
                    .zip(amount(value)),
            ) {
                ("driver", _) => reading.driver = value.trim().into(),
                ("pdev", _) => reading.pci_address = Some(value.trim().into()),
                ("client-id", _) => reading.client = amount(value),
                (_, Some(((rank @ 5.., region), bytes))) => {
                    _ = regions.insert((region, std::cmp::Reverse(rank)), bytes)
                }
                (_, Some(((kind, name), number))) => {
                    let Engine { capacity, busy_ns, total_cycles, cycles, most_hz } =
                        reading.engines.entry(name.into()).or_default();
                    // amdgpu gives two blocks of hardware one name.
                    let earlier = busy_ns.filter(|_| kind == 1).unwrap_or(0);
                    *[capacity, busy_ns, total_cycles, cycles, most_hz][kind] =
                        Some(number.saturating_add(earlier));
                }
                _ => {}
            }
        }
        reading.memory = regions.into_iter().map(|((region, _), bytes)| (region.into(), bytes)).collect();
        (!reading.driver.is_empty()).then_some(reading)
    }

    /// A counter may step back, and then keeps its highest value until it passes that.
    pub fn advance(&mut self, earlier: &Self, elapsed_ns: u64) -> BTreeMap<String, Load> {
        earlier
            .engines
            .iter()
            .for_each(|(name, engine)| _ = self.engines.entry(name.clone()).or_insert(*engine));
        let load = |(name, now): (&String, &mut Engine)| {
            let before = earlier.engines.get(name).copied().unwrap_or_default();
            let step = |now: &mut Option<u64>, before: Option<u64>| {
                now.as_mut()
                    .map(|now| (*now = before.unwrap_or(0).max(*now), *now - before.unwrap_or(0)).1 as f64)
            };
            let (ns, cycles) = (step(&mut now.busy_ns, before.busy_ns), step(&mut now.cycles, before.cycles));
            let total = step(&mut now.total_cycles, before.total_cycles)
                .map(|total| before.total_cycles.map_or(0.0, |_| total));
            let share = |(part, whole): (f64, f64)| {
                (whole > 0.0)
                    .then(|| (100.0 * part / whole / now.capacity.unwrap_or(1).max(1) as f64).min(100.0))
            };
            let peak = now.most_hz.map(|hz| hz as f64 * elapsed_ns as f64 / 1e9);
            (
                name.clone(),
                [
                    cycles.zip(total).or(ns.map(|ns| (ns, elapsed_ns as f64))).and_then(share),
                    cycles.zip(peak).and_then(share),
                ],
            )
        };
        self.engines.iter_mut().map(load).collect()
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
        fn a_counter_that_steps_back_is_never_counted_twice(readings in prop::collection::vec(0..1000u64, 1..30), capacity in 1..4u64) {
            let at = |ns| Reading::parse(&format!("drm-driver: x\r\ndrm-engine-capacity-a-b:\t{capacity}\r\ndrm-engine-a-b: {ns} ns")).unwrap();
            let (mut earlier, mut total) = (at(0), 0.0);
            for mut now in readings.iter().copied().map(at) {
                total += now.advance(&earlier, 1000)["a-b"][0].unwrap();
                earlier = now;
            }
            prop_assert!((total * 10.0 * capacity as f64 - *readings.iter().max().unwrap() as f64).abs() < 1e-6);
        }
    }
}
