//! Names what limits a range, by the throughput of compute and of memory as shares of their peaks. This is
//! Nsight Compute's "speed of light" rule, with its thresholds.

const HIGH_PERCENT: f64 = 80.0;
const LOW_PERCENT: f64 = 60.0;
const MARGIN_PERCENT: f64 = 10.0;

/// A unit's figure is that of its busiest sub-unit.
#[derive(Clone, Copy)]
pub struct Unit<'a> {
    pub percent: f64,
    pub busiest: Option<&'a str>,
}

impl Unit<'_> {
    fn memory_level(self) -> Option<&'static str> {
        let levels = [("dram", "DRAM"), ("fbp", "DRAM"), ("l1tex", "L1"), ("lts", "L2"), ("ltc", "L2")];
        levels
            .into_iter()
            .find(|(start, _)| self.busiest.is_some_and(|name| name.starts_with(start)))
            .map(|(_, level)| level)
    }

    fn figure(self) -> String {
        match self.busiest {
            Some(metric) => format!("{:.1}% ({})", self.percent, metric.split('.').next().unwrap_or(metric)),
            None => format!("{:.1}%", self.percent),
        }
    }
}

/// Returns the limiter, and the evidence with what to try. `waves` is how many times the work fills the GPU.
pub fn judge(compute: Unit, memory: Unit, waves: Option<f64>) -> (&'static str, String) {
    let highest_percent = compute.percent.max(memory.percent);
    let (busier, subject, advice) = if compute.percent >= memory.percent {
        ("compute", "Compute", "use fewer or cheaper instructions")
    } else {
        ("memory", memory.memory_level().unwrap_or("memory"), "move less data, or move it in a better order")
    };
    let (limiter, meaning) = if highest_percent >= HIGH_PERCENT {
        (busier, format!("{subject} is near its peak: {advice}"))
    } else if highest_percent < LOW_PERCENT {
        ("latency", explain_latency(waves))
    } else if (compute.percent - memory.percent).abs() >= MARGIN_PERCENT {
        (busier, format!("{subject} is the busier: {advice}"))
    } else {
        ("balanced", "They are balanced, so both must fall for it to run faster".into())
    };
    let evidence = format!(
        "Compute is at {} of its peak, and memory at {}. {meaning}.",
        compute.figure(),
        memory.figure()
    );
    (limiter, evidence)
}

fn explain_latency(waves: Option<f64>) -> String {
    match waves {
        Some(waves) if waves < 1.0 => {
            format!("The grid is too small, at {waves:.2} waves: launch more blocks")
        }
        _ => "Neither is busy, so the work mostly waits: raise occupancy, \
              and see why with `record --sample-kernels`"
            .into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_threshold_falls_on_the_side_that_nsight_compute_puts_it() {
        let unit = |percent| Unit { percent, busiest: Some("lts__t_sectors.avg") };
        for (compute, memory, waves, limiter, words) in [
            (80.0, 80.0, None, "compute", "near its peak"),
            (79.0, 80.0, Some(0.5), "memory", "L2 is near"),
            (59.9, 10.0, Some(0.99), "latency", "too small"),
            (59.9, 59.9, Some(1.0), "latency", "mostly waits"),
            (60.0, 50.0, Some(0.1), "compute", "busier"),
            (60.0, 70.0, None, "memory", "L2 is the busier"),
            (79.9, 70.0, None, "balanced", "balanced"),
        ] {
            let (found, evidence) = judge(unit(compute), unit(memory), waves);
            assert!(found == limiter && evidence.contains(words), "{compute} {memory}: {found}: {evidence}");
        }
    }
}
