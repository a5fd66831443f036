//! Writes sensors and counters as gauges in Prometheus's text exposition format.

use crate::sensors::unit_of;
use crate::snapshot::{Gpu, Process, Snapshot};
use framelight_capture::{CounterSample, CounterSet};
use std::collections::BTreeMap;
use std::fmt;

#[derive(Default)]
pub struct Exposition {
    /// For each family of metrics, the value of each series by the text of its labels.
    families: BTreeMap<String, BTreeMap<String, f64>>,
}

/// By Prometheus's convention a metric's name ends with its unit.
fn suffix_for(unit: &str) -> &'static str {
    match unit {
        "percent" => "_percent",
        "hz" => "_hertz",
        "W" => "_watts",
        "°C" => "_celsius",
        "rpm" => "_rpm",
        "bytes" => "_bytes",
        _ => "",
    }
}

fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}

impl Exposition {
    pub fn add_snapshot(&mut self, snapshot: &Snapshot) {
        for gpu in &snapshot.gpus {
            self.add_gpu(gpu);
        }
        for process in &snapshot.processes {
            self.add_process(process);
        }
        self.add("hidden_processes", &[], snapshot.hidden_processes as f64);
    }

    /// A count is given as a rate, since a scraper does not know how long the sample was.
    pub fn add_sample(&mut self, set: &CounterSet, sample: &CounterSample) {
        for (index, counter) in set.counters.iter().enumerate() {
            let Some(mut value) = sample.value(index) else { continue };
            let mut unit = counter.unit.clone();
            if counter.sums {
                value = value * 1e9 / sample.duration_ns.max(1) as f64;
                unit.push_str("/s");
            }
            let labels =
                [("device", &*set.device), ("set", &set.name), ("name", &counter.name), ("unit", &unit)];
            self.add("counter", &labels, value);
        }
    }

    fn add_gpu(&mut self, gpu: &Gpu) {
        for (sensor, &value) in &gpu.sensors {
            let (kind, part) = sensor.split_once('.').unwrap_or((sensor, ""));
            let family = format!("gpu_{kind}{}", suffix_for(unit_of(sensor)));
            self.add(&family, &[("card", &gpu.card), ("driver", &gpu.driver), ("part", part)], value);
        }
    }

    fn add_process(&mut self, process: &Process) {
        let pid = process.pid.to_string();
        let labels = |last| [("card", &*process.card), ("pid", &*pid), ("name", &*process.name), last];
        for (engine, &percent) in &process.engines {
            self.add("process_engine_percent", &labels(("engine", engine)), percent);
        }
        for (region, &bytes) in &process.memory {
            self.add("process_memory_bytes", &labels(("region", region)), bytes as f64);
        }
    }

    fn add(&mut self, family: &str, labels: &[(&str, &str)], value: f64) {
        let labels: Vec<_> =
            labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escape(text))).collect();
        self.families.entry(format!("framelight_{family}")).or_default().insert(labels.join(","), value);
    }
}

impl fmt::Display for Exposition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (family, series) in &self.families {
            writeln!(f, "# TYPE {family} gauge")?;
            for (labels, value) in series {
                writeln!(f, "{family}{{{labels}}} {value}")?;
            }
        }
        Ok(())
    }
}
