//! The client of `serve`.

use crate::Error;
use crate::feed::{self, Feed, Running, Wish};
use crate::hub::Answer;
use framelight_capture::{CounterSample, CounterSet, CounterTotals};
use serde::de::DeserializeOwned;
use std::hash::{BuildHasher, RandomState};

pub const PORT: u16 = 7890;
const PATIENCE_SECONDS: u64 = 10;

#[derive(Clone)]
pub struct Remote {
    pub address: String,
    token: String,
}

impl Remote {
    /// `address` is a host with or without a port, or the URL that the server printed.
    pub fn at(address: &str) -> Result<Self, Error> {
        let (place, query) = address.split_once('?').unwrap_or((address, ""));
        let host = place.trim_start_matches("http://").trim_end_matches('/');
        let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        let token = query
            .split('&')
            .find_map(|pair| pair.strip_prefix("token="))
            .map(Into::into)
            .or_else(|| std::env::var("FRAMELIGHT_TOKEN").ok());
        let token = token.ok_or(Error("the server needs its token; give the whole URL that `framelight serve` printed, or set FRAMELIGHT_TOKEN".into()))?;
        Ok(Self { address: if has_port { host.into() } else { format!("{host}:{PORT}") }, token })
    }

    fn send(
        &self,
        method: minreq::Method,
        route: &str,
        query: &[(&str, Option<String>)],
    ) -> Result<minreq::Response, Error> {
        let request = minreq::Request::new(method, format!("http://{}/api/{route}", self.address))
            .with_header("Authorization", format!("Bearer {}", self.token));
        let request = query
            .iter()
            .filter_map(|(name, value)| Some((name, value.as_ref()?)))
            .fold(request, |request, (&name, value)| request.with_param(name, value));
        let silence = |cause| {
            Error(format!(
                "the server at {} does not answer: {cause}; check that `framelight serve` runs there",
                self.address
            ))
        };
        request.with_timeout(PATIENCE_SECONDS).with_max_redirects(0).send().map_err(silence)
    }

    pub fn ask<T: DeserializeOwned>(
        &self,
        route: &str,
        query: &[(&str, Option<String>)],
    ) -> Result<T, Error> {
        match self.send(minreq::Method::Get, route, query)? {
            answer if answer.status_code == 200 => serde_json::from_slice(answer.as_bytes())
                .map_err(|cause| Error(format!("{} is no `framelight serve`: {cause}", self.address))),
            refusal => Err(Error(format!(
                "{}: {}",
                self.address,
                refusal.as_str().unwrap_or_default().trim().chars().take(1000).collect::<String>()
            ))),
        }
    }

    pub fn open(&self, wish: &Wish) -> Result<Box<dyn Feed>, Error> {
        let Wish { set, mut names, device, period_ns, context: None } = wish.tidied() else {
            return Err(Error(
                "a server counts the whole GPU; filter by context on the machine itself".into(),
            ));
        };
        let client = RandomState::new().hash_one(&self.address).to_string();
        let query = vec![
            ("client", Some(client)),
            ("set", set),
            ("names", Some(names.join(","))),
            ("device", device),
            ("period_ns", Some(period_ns.to_string())),
        ];
        let Answer { set, until_ns, .. } = self.ask("counters", &query)?;
        let set = set.unwrap_or_default();
        names.retain(|name| !name.eq_ignore_ascii_case(&set.name));
        feed::narrow(
            Box::new(Stream { remote: self.clone(), query, set, until_ns, running: Running::default() }),
            &names,
        )
    }
}

struct Stream {
    remote: Remote,
    query: Vec<(&'static str, Option<String>)>,
    set: CounterSet,
    until_ns: u64,
    running: Running,
}

impl Feed for Stream {
    fn set(&self) -> &CounterSet {
        &self.set
    }

    fn read(&mut self) -> Result<Vec<CounterSample>, Error> {
        let Answer { samples, until_ns, .. } = self
            .remote
            .ask("counters", &[&self.query[..], &[("after_ns", Some(self.until_ns.to_string()))]].concat())?;
        self.until_ns = until_ns;
        samples.iter().for_each(|sample| self.running.add(&self.set, sample));
        Ok(samples)
    }

    fn finish(&mut self) -> (Vec<CounterSample>, CounterTotals) {
        (self.read().unwrap_or_default(), self.running.totals())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let _ = self.remote.send(minreq::Method::Delete, "counters", &self.query[..1]);
    }
}
