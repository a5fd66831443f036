//! The state behind `serve`: a recent snapshot, and the streams of counters that clients have open.
//!
//! A GPU counts one set at a time, so clients that make the same request share one stream. The server pushes
//! nothing and keeps no queue for a client. Each stream buffers its latest samples, and a client asks for
//! those after the last that it has. A slow client therefore holds nobody up: if its samples have left the
//! buffer, it gets a gap. A stream is closed when its last client says goodbye or stops asking.

use crate::background::{Background, lock};
use crate::error::Error;
use crate::local;
use crate::prometheus::Exposition;
use crate::snapshot::Snapshot;
use crate::source::{CounterRequest, Sets};
use crate::watcher::Watcher;
use framelight_capture::{CounterSample, CounterSet};
use framelight_wire::clock::monotonic_ns;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

const MAX_STREAMS: usize = 16;
const MAX_CLIENTS_PER_STREAM: usize = 1000;
const MAX_VALUES_PER_RESPONSE: usize = 200_000;
const DEFAULT_PERIOD_NS: u64 = 1_000_000_000;
/// A client that has not asked for this long has gone.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
/// A snapshot that is no older than this is served again.
const SNAPSHOT_LIFE_NS: u64 = 100_000_000;

/// The query of `/api/counters`.
#[derive(Deserialize)]
pub struct SamplesQuery {
    /// Any number, as long as the client keeps to it.
    #[serde(default)]
    client: u64,
    set: Option<String>,
    /// The counters' names, with commas between them.
    #[serde(default)]
    names: String,
    device: Option<String>,
    period_ns: Option<u64>,
    /// The `until_ns` of the last response. A client's first query has none, and gets no samples.
    after_ns: Option<u64>,
}

#[derive(Serialize, Deserialize, ts_rs::TS)]
pub struct SamplesResponse {
    /// Only the first response has the set. It may have more counters than were asked for.
    pub set: Option<CounterSet>,
    pub samples: Vec<CounterSample>,
    pub until_ns: u64,
}

impl SamplesQuery {
    fn to_request(&self) -> CounterRequest {
        let request = CounterRequest {
            set: self.set.clone(),
            names: self.names.split(',').map(Into::into).collect(),
            device: self.device.clone(),
            period_ns: self.period_ns.unwrap_or(DEFAULT_PERIOD_NS),
            context: None,
        };
        let mut request = request.normalized();
        // All clients of one set then make the same request, whichever of its counters they want.
        if let Some(set) = &mut request.set {
            *set = set.to_lowercase();
            request.names.clear();
        }
        request
    }
}

struct Stream {
    request: CounterRequest,
    background: Background,
    /// When each client last asked.
    clients: BTreeMap<u64, Instant>,
}

fn end_of(sample: &CounterSample) -> u64 {
    sample.start_ns + sample.duration_ns
}

/// Up to `limit` samples that end after `after_ns`. An empty sample before them stands for any that are gone.
fn samples_after(buffered: &VecDeque<CounterSample>, after_ns: u64, limit: usize) -> Vec<CounterSample> {
    let first = buffered.partition_point(|sample| end_of(sample) <= after_ns);
    let mut samples = Vec::new();
    if let Some(next) = buffered.get(first)
        && after_ns > 0
        && next.start_ns > after_ns
    {
        let duration_ns = next.start_ns - after_ns;
        samples.push(CounterSample { start_ns: after_ns, duration_ns, ..CounterSample::default() });
    }
    samples.extend(buffered.range(first..).take(limit).cloned());
    samples
}

impl Stream {
    fn respond(&mut self, client: u64, after_ns: Option<u64>) -> Result<SamplesResponse, Error> {
        self.clients.insert(client, Instant::now());
        if self.clients.len() > MAX_CLIENTS_PER_STREAM {
            self.clients.pop_first();
        }
        let set = &self.background.set;
        let gathered = self.background.gathered();
        if let Some(reason) = &gathered.failure {
            return Err(Error::SharedStreamFailed { reason: reason.clone() });
        }
        let Some(after_ns) = after_ns else {
            let until_ns = gathered.samples.back().map_or(0, end_of);
            return Ok(SamplesResponse { set: Some(set.clone()), samples: Vec::new(), until_ns });
        };
        let limit = MAX_VALUES_PER_RESPONSE / set.counters.len().max(1);
        let samples = samples_after(&gathered.samples, after_ns, limit);
        let until_ns = samples.last().map_or(after_ns, end_of);
        Ok(SamplesResponse { set: None, samples, until_ns })
    }
}

struct LatestSnapshot {
    watcher: Watcher,
    snapshot: Snapshot,
}

pub struct Hub {
    latest: Mutex<LatestSnapshot>,
    streams: Mutex<Vec<Stream>>,
}

/// Runs for as long as the hub exists.
fn time_out_clients(hub: Weak<Hub>) {
    while let Some(hub) = hub.upgrade() {
        hub.keep_clients(|_, last_asked| last_asked.elapsed() < CLIENT_TIMEOUT);
        // The hub must be able to go while this thread sleeps.
        drop(hub);
        std::thread::sleep(Duration::from_secs(1));
    }
}

impl Hub {
    pub fn start() -> Arc<Self> {
        let latest = LatestSnapshot { watcher: Watcher::new(), snapshot: Snapshot::default() };
        let hub = Arc::new(Self { latest: Mutex::new(latest), streams: Mutex::default() });
        let weak = Arc::downgrade(&hub);
        std::thread::spawn(move || time_out_clients(weak));
        hub
    }

    /// Drops the clients that `keep` refuses, given their numbers and when they last asked. A stream is
    /// closed with its last client, which frees the GPU for another set.
    pub fn keep_clients(&self, keep: impl Fn(u64, Instant) -> bool) {
        lock(&self.streams).retain_mut(|stream| {
            stream.clients.retain(|&client, &mut last_asked| keep(client, last_asked));
            !stream.clients.is_empty()
        });
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut latest = lock(&self.latest);
        if monotonic_ns() - latest.snapshot.time_ns > SNAPSHOT_LIFE_NS {
            latest.snapshot = latest.watcher.read();
        }
        latest.snapshot.clone()
    }

    pub fn sets(&self, device: Option<&str>) -> Result<Sets, Error> {
        local::sets(device)
    }

    /// Answers from the stream that has the query's counters, which is opened if there is none.
    pub fn samples(&self, query: SamplesQuery) -> Result<SamplesResponse, Error> {
        let request = query.to_request();
        let mut streams = lock(&self.streams);
        let open = streams.iter().position(|stream| stream.request == request);
        let index = open.unwrap_or(streams.len());
        if open.is_none() {
            if streams.len() >= MAX_STREAMS {
                return Err(Error::TooManyStreams { limit: MAX_STREAMS });
            }
            let background = Background::start(&request)?;
            streams.push(Stream { request, background, clients: BTreeMap::new() });
        }
        streams[index].respond(query.client, query.after_ns)
    }

    /// The sensors, the processes and the latest sample of each open stream, in Prometheus's text format.
    pub fn prometheus(&self) -> String {
        let mut exposition = Exposition::default();
        exposition.add_snapshot(&self.snapshot());
        for Stream { background, .. } in lock(&self.streams).iter() {
            if let Some(latest) = background.gathered().samples.back() {
                exposition.add_sample(&background.set, latest);
            }
        }
        exposition.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The start, the duration and the count of values of each sample that a client gets.
    fn received(after_ns: u64, limit: usize) -> Vec<(u64, u64, usize)> {
        let sample = |start_ns| CounterSample {
            start_ns,
            duration_ns: 10,
            values: vec![Some(1.0)],
            contexts: Vec::new(),
        };
        let samples = samples_after(&[100, 110, 120].map(sample).into(), after_ns, limit);
        samples.iter().map(|sample| (sample.start_ns, sample.duration_ns, sample.values.len())).collect()
    }

    #[test]
    fn a_client_gets_only_what_is_new() {
        assert_eq!(received(110, 9), [(110, 10, 1), (120, 10, 1)]);
        assert_eq!(received(130, 9), []);
    }

    #[test]
    fn a_client_that_has_fallen_behind_gets_a_gap_and_a_new_one_does_not() {
        assert_eq!(received(70, 1), [(70, 30, 0), (100, 10, 1)]);
        assert_eq!(received(0, 1), [(100, 10, 1)]);
    }
}
