//! One interface to the GPUs of this machine and to those of a machine that runs `serve`.

use crate::error::Error;
use crate::local;
use crate::remote::Remote;
use crate::snapshot::Snapshot;
use crate::source::{CounterRequest, CounterSource, Sets};
use crate::watcher::Watcher;

pub struct Machine {
    remote: Option<Remote>,
    /// This machine's watcher is made for the first snapshot.
    watcher: Option<Watcher>,
}

impl Machine {
    /// With no `address`, it is this machine.
    pub fn at(address: Option<&str>) -> Result<Self, Error> {
        Ok(Self { remote: address.map(Remote::at).transpose()?, watcher: None })
    }

    /// Rates are those since the last snapshot.
    pub fn snapshot(&mut self) -> Result<Snapshot, Error> {
        if let Some(remote) = &self.remote {
            return remote.snapshot();
        }
        let snapshot = self.watcher.get_or_insert_with(Watcher::new).read();
        if snapshot.gpus.is_empty() {
            return Err(Error::NoGpu);
        }
        Ok(snapshot)
    }

    pub fn sets(&self, device: Option<&str>) -> Result<Sets, Error> {
        match &self.remote {
            Some(remote) => remote.sets(device),
            None => local::sets(device),
        }
    }

    pub fn open(&self, request: &CounterRequest) -> Result<Box<dyn CounterSource>, Error> {
        match &self.remote {
            Some(remote) => remote.open(request),
            None => local::open(request),
        }
    }
}
