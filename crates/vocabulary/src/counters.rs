//! A driver's counters and their values, as a capture stores them.

use framelight_capture::{Counts, Metric, Reading};
use framelight_gpu_queries::{Counter, RollUp, Settled, portable};

pub fn metric_of(counter: &Counter) -> Metric {
    Metric {
        name: counter.name.clone(),
        unit: counter.unit.clone(),
        description: counter.description.clone(),
        category: counter.category.name().into(),
        sums: counter.roll_up == RollUp::Sum,
        parts: counter.parts.clone(),
        most: None,
    }
}

pub fn counts_of(counters: &[Counter], Settled { range, dispatches, values }: Settled) -> Counts {
    let mut readings = Vec::new();
    for (counter, value) in counters.iter().zip(values) {
        readings
            .push(Reading { name: counter.name.clone(), value: value.map_err(|gap| gap.reason().into()) });
    }
    readings.push(Reading { name: portable::DISPATCHES.into(), value: Ok(dispatches as f64) });
    Counts { range, readings }
}
