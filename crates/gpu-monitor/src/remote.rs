//! The client of `serve`.

use crate::error::Error;
use crate::hub::SamplesResponse;
use crate::snapshot::Snapshot;
use crate::source::{self, CounterRequest, CounterSource, RunningTotals, Sets};
use framelight_capture::{CounterSample, CounterSet, CounterTotals};
use minreq::Method;
use serde::de::DeserializeOwned;
use std::hash::{BuildHasher, RandomState};

pub const PORT: u16 = 7890;
const TIMEOUT_SECONDS: u64 = 10;
const MAX_REFUSAL_CHARACTERS: usize = 1000;

/// A parameter of a URL's query. One with no value is left out.
type Parameter = (&'static str, Option<String>);

#[derive(Clone)]
pub struct Remote {
    address: String,
    token: String,
}

impl Remote {
    /// `address` is a host with or without a port, or the URL that the server printed.
    pub fn at(address: &str) -> Result<Self, Error> {
        let (location, query) = address.split_once('?').unwrap_or((address, ""));
        let host = location.trim_start_matches("http://").trim_end_matches('/');
        let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        let token = match query.split('&').find_map(|pair| pair.strip_prefix("token=")) {
            Some(token) => token.to_owned(),
            None => std::env::var("FRAMELIGHT_TOKEN").map_err(|_| Error::NoToken)?,
        };
        Ok(Self { address: if has_port { host.into() } else { format!("{host}:{PORT}") }, token })
    }

    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        let snapshot: Snapshot = self.get("gpus", &[])?;
        if snapshot.gpus.is_empty() {
            return Err(Error::ServerHasNoGpu { address: self.address.clone() });
        }
        Ok(snapshot)
    }

    pub fn sets(&self, device: Option<&str>) -> Result<Sets, Error> {
        self.get("sets", &[("device", device.map(Into::into))])
    }

    pub fn open(&self, request: &CounterRequest) -> Result<Box<dyn CounterSource>, Error> {
        let CounterRequest { set, mut names, device, period_ns, context } = request.normalized();
        if context.is_some() {
            return Err(Error::ContextOnServer);
        }
        let client = RandomState::new().hash_one(&self.address).to_string();
        let query = vec![
            ("client", Some(client.clone())),
            ("set", set),
            ("names", Some(names.join(","))),
            ("device", device),
            ("period_ns", Some(period_ns.to_string())),
        ];
        let SamplesResponse { set, until_ns, .. } = self.get("counters", &query)?;
        let set = set.unwrap_or_default();
        // One of the names may have chosen the set.
        names.retain(|name| !name.eq_ignore_ascii_case(&set.name));
        let totals = RunningTotals::default();
        let stream = RemoteStream { remote: self.clone(), client, query, set, until_ns, totals };
        source::select(Box::new(stream), &names)
    }

    fn get<T: DeserializeOwned>(&self, route: &str, query: &[Parameter]) -> Result<T, Error> {
        let response = self.send(Method::Get, route, query)?;
        let address = self.address.clone();
        if response.status_code != 200 {
            let body = response.as_str().unwrap_or_default().trim();
            let reason = body.chars().take(MAX_REFUSAL_CHARACTERS).collect();
            return Err(Error::ServerRefused { address, reason });
        }
        serde_json::from_slice(response.as_bytes()).map_err(|cause| Error::NotAServer { address, cause })
    }

    fn send(&self, method: Method, route: &str, query: &[Parameter]) -> Result<minreq::Response, Error> {
        let mut request = minreq::Request::new(method, format!("http://{}/api/{route}", self.address))
            .with_header("Authorization", format!("Bearer {}", self.token))
            .with_timeout(TIMEOUT_SECONDS)
            .with_max_redirects(0);
        for (name, value) in query {
            if let Some(value) = value {
                request = request.with_param(*name, value);
            }
        }
        request.send().map_err(|cause| Error::ServerUnreachable { address: self.address.clone(), cause })
    }
}

struct RemoteStream {
    remote: Remote,
    /// The random number by which the server knows this client.
    client: String,
    /// Every request repeats this, which is how the server finds the stream.
    query: Vec<Parameter>,
    set: CounterSet,
    /// When the last sample that has been received ended.
    until_ns: u64,
    totals: RunningTotals,
}

impl CounterSource for RemoteStream {
    fn set(&self) -> &CounterSet {
        &self.set
    }

    fn read(&mut self) -> Result<Vec<CounterSample>, Error> {
        let mut query = self.query.clone();
        query.push(("after_ns", Some(self.until_ns.to_string())));
        let SamplesResponse { samples, until_ns, .. } = self.remote.get("counters", &query)?;
        self.until_ns = until_ns;
        for sample in &samples {
            self.totals.add(&self.set, sample);
        }
        Ok(samples)
    }

    fn finish(&mut self) -> (Vec<CounterSample>, CounterTotals) {
        let samples = self.read().unwrap_or_default();
        (samples, self.totals.totals())
    }
}

impl Drop for RemoteStream {
    /// Saying goodbye frees the GPU at once. If that fails, the server times the client out.
    fn drop(&mut self) {
        let _ = self.remote.send(Method::Delete, "counters", &[("client", Some(self.client.clone()))]);
    }
}
