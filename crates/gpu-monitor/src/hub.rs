//! What `serve` offers. Clients ask for what has come since they last asked, so a slow one holds nobody up.

use crate::feed::{self, Sets, Wish};
use crate::{Background, Error, Snapshot, Watcher, unit_of};
use framelight_capture::{CounterSample, CounterSet};
use framelight_wire::clock::monotonic_ns;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const MOST_STREAMS: usize = 16;
const MOST_CLIENTS_OF_A_STREAM: usize = 1000;
const MOST_VALUES_IN_AN_ANSWER: usize = 200_000;
/// A client that has not asked for this long has gone.
const PATIENCE: Duration = Duration::from_secs(10);
const FRESH_NS: u64 = 100_000_000;

#[derive(Deserialize)]
pub struct Question {
    /// Any number that the client keeps to.
    #[serde(default)]
    client: u64,
    set: Option<String>,
    /// With commas between.
    #[serde(default)]
    names: String,
    device: Option<String>,
    period_ns: Option<u64>,
    /// The last answer's `until_ns`. Without it there are no samples yet.
    after_ns: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    /// Only in the first. It may have more counters than were asked for.
    pub set: Option<CounterSet>,
    pub samples: Vec<CounterSample>,
    pub until_ns: u64,
}

struct Stream {
    wish: Wish,
    background: Background,
    clients: BTreeMap<u64, Instant>,
}

pub struct Hub {
    watcher: Mutex<(Watcher, Snapshot)>,
    streams: Mutex<Vec<Stream>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Hub {
    pub fn start() -> Arc<Self> {
        let hub = Arc::new(Self {
            watcher: Mutex::new((Watcher::new(), Snapshot::default())),
            streams: Mutex::default(),
        });
        let watched = Arc::downgrade(&hub);
        std::thread::spawn(move || {
            while watched
                .upgrade()
                .map(|hub| hub.keep_clients(|_, asked| asked.elapsed() < PATIENCE))
                .is_some()
            {
                std::thread::sleep(Duration::from_secs(1));
            }
        });
        hub
    }

    /// A stream is closed with its last client, which frees the GPU for another set.
    pub fn keep_clients(&self, keep: impl Fn(u64, Instant) -> bool) {
        lock(&self.streams).retain_mut(|stream| {
            stream.clients.retain(|&client, &mut asked| keep(client, asked));
            !stream.clients.is_empty()
        });
    }

    pub fn snapshot(&self) -> Snapshot {
        let (watcher, last) = &mut *lock(&self.watcher);
        if monotonic_ns() - last.time_ns > FRESH_NS {
            *last = watcher.read();
        }
        last.clone()
    }

    pub fn sets(&self, device: Option<&str>) -> Result<Sets, Error> {
        feed::sets(device)
    }

    pub fn samples(
        &self,
        Question { client, set, names, device, period_ns, after_ns }: Question,
    ) -> Result<Answer, Error> {
        let mut wish = Wish {
            set,
            names: names.split(',').map(Into::into).collect(),
            device,
            period_ns: period_ns.unwrap_or(1_000_000_000),
            context: None,
        }
        .tidied();
        // All who want one set then share it.
        if let Some(set) = &mut wish.set {
            (*set, wish.names) = (set.to_lowercase(), Vec::new());
        }
        let mut streams = lock(&self.streams);
        let place = match streams.iter().position(|stream| stream.wish == wish) {
            Some(place) => place,
            None if streams.len() >= MOST_STREAMS => {
                return Err(Error(format!("the server has {MOST_STREAMS} streams open; stop one")));
            }
            None => {
                streams.push(Stream {
                    background: Background::start(&wish)?,
                    wish,
                    clients: BTreeMap::new(),
                });
                streams.len() - 1
            }
        };
        let Stream { background, clients, .. } = &mut streams[place];
        clients.insert(client, Instant::now());
        (clients.len() > MOST_CLIENTS_OF_A_STREAM).then(|| clients.pop_first());
        let gathered = background.gathered();
        gathered.failure.clone().map_or(Ok(()), |failure| Err(Error(failure)))?;
        let end_of = |sample: &CounterSample| sample.start_ns + sample.duration_ns;
        let Some(after_ns) = after_ns else {
            return Ok(Answer {
                set: Some(background.set.clone()),
                samples: Vec::new(),
                until_ns: gathered.samples.back().map_or(0, end_of),
            });
        };
        let news =
            gathered.samples.range(gathered.samples.partition_point(|sample| end_of(sample) <= after_ns)..);
        let missed = news.clone().next().filter(|first| after_ns > 0 && first.start_ns > after_ns);
        let gap = missed.map(|first| CounterSample {
            start_ns: after_ns,
            duration_ns: first.start_ns - after_ns,
            ..CounterSample::default()
        });
        let samples: Vec<_> = gap
            .into_iter()
            .chain(news.take(MOST_VALUES_IN_AN_ANSWER / background.set.counters.len().max(1)).cloned())
            .collect();
        Ok(Answer { set: None, until_ns: samples.last().map_or(after_ns, end_of), samples })
    }

    /// The sensors, the processes and the latest sample of each open stream, in Prometheus's text format.
    pub fn prometheus(&self) -> String {
        let (snapshot, mut families) = (self.snapshot(), BTreeMap::<String, BTreeMap<String, f64>>::new());
        let mut add = |family: &str, labels: &[(&str, &str)], value: f64| {
            let escaped = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            let labels: Vec<_> =
                labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escaped(text))).collect();
            families.entry(format!("framelight_{family}")).or_default().insert(labels.join(","), value);
        };
        for (gpu, (name, &value)) in
            snapshot.gpus.iter().flat_map(|gpu| gpu.sensors.iter().map(move |sensor| (gpu, sensor)))
        {
            let (kind, label) = name.split_once('.').unwrap_or((name, ""));
            let units = [
                ("percent", "_percent"),
                ("hz", "_hertz"),
                ("W", "_watts"),
                ("°C", "_celsius"),
                ("rpm", "_rpm"),
                ("bytes", "_bytes"),
            ];
            let suffix =
                units.iter().find(|(unit, _)| *unit == unit_of(name)).map_or("", |(_, suffix)| suffix);
            add(
                &format!("gpu_{kind}{suffix}"),
                &[("card", &gpu.card), ("driver", &gpu.driver), ("part", label)],
                value,
            );
        }
        for process in &snapshot.processes {
            let pid = process.pid.to_string();
            let labels = |last| [("card", &*process.card), ("pid", &*pid), ("name", &*process.name), last];
            process.engines.iter().for_each(|(engine, &percent)| {
                add("process_engine_percent", &labels(("engine", engine)), percent)
            });
            process.memory.iter().for_each(|(region, &bytes)| {
                add("process_memory_bytes", &labels(("region", region)), bytes as f64)
            });
        }
        add("hidden_processes", &[], snapshot.hidden_processes as f64);
        for Stream { background, .. } in lock(&self.streams).iter() {
            let (set, latest) =
                (&background.set, background.gathered().samples.back().cloned().unwrap_or_default());
            for (counter, value) in
                set.counters.iter().zip(latest.values).filter_map(|(counter, value)| Some((counter, value?)))
            {
                let (unit, value) = if counter.sums {
                    (format!("{}/s", counter.unit), value * 1e9 / latest.duration_ns.max(1) as f64)
                } else {
                    (counter.unit.clone(), value)
                };
                add(
                    "counter",
                    &[("device", &set.device), ("set", &set.name), ("name", &counter.name), ("unit", &unit)],
                    value,
                );
            }
        }
        let mut text = String::new();
        for (family, series) in families {
            let _ = writeln!(text, "# TYPE {family} gauge");
            series.into_iter().for_each(|(labels, value)| _ = writeln!(text, "{family}{{{labels}}} {value}"));
        }
        text
    }
}
