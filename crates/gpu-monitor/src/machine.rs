//! This machine's GPUs, or those of one that runs `serve`.

use crate::feed::{self, Feed, Sets, Wish};
use crate::remote::Remote;
use crate::{Error, NO_GPU, Snapshot, Watcher};

pub struct Machine {
    remote: Option<Remote>,
    watcher: Option<Watcher>,
}

impl Machine {
    /// With no `address`, this one.
    pub fn at(address: Option<&str>) -> Result<Self, Error> {
        Ok(Self { remote: address.map(Remote::at).transpose()?, watcher: None })
    }

    /// Rates are those since the last.
    pub fn snapshot(&mut self) -> Result<Snapshot, Error> {
        let snapshot = match &self.remote {
            Some(remote) => remote.ask("gpus", &[])?,
            None => self.watcher.get_or_insert_with(Watcher::new).read(),
        };
        Some(snapshot).filter(|snapshot| !snapshot.gpus.is_empty()).ok_or_else(|| {
            Error(
                self.remote.as_ref().map_or(NO_GPU.into(), |remote| format!("{}: {NO_GPU}", remote.address)),
            )
        })
    }

    pub fn sets(&self, device: Option<&str>) -> Result<Sets, Error> {
        self.remote.as_ref().map_or_else(
            || feed::sets(device),
            |remote| remote.ask("sets", &[("device", device.map(Into::into))]),
        )
    }

    pub fn open(&self, wish: &Wish) -> Result<Box<dyn Feed>, Error> {
        self.remote.as_ref().map_or_else(|| feed::open(wish), |remote| remote.open(wish))
    }
}
