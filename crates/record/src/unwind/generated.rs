//! Names one process's generated code, at once if its runtime has already said what lies there, or later.
//!
//! Java writes its map only at exit, and others buffer theirs. So an address with no name gets a symbol of
//! its own, and that symbol is emitted again when the name is known.

use super::symbol_ids::{SymbolIds, SymbolSink};
use crate::procfs;
use crate::symbols::jit::{CodeLog, LogFormat};
use framelight_capture::Symbol;
use rustc_hash::FxHashMap;
use rustix::fs::{Mode, OFlags};
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

const LIBRARY: &str = "[generated code]";
/// Beyond this many in one process, addresses with no name share one symbol, which stays unnamed.
pub const MAX_UNNAMED: usize = 8192;
/// The times of files and the starts of processes are both taken from coarse clocks.
const CLOCK_SLACK: Duration = Duration::from_millis(30);

/// What decides which files belong to a process. It has to be read while the process lives.
pub struct Identity {
    /// The pid as the process knows it, inside its namespace.
    own_pid: u32,
    user: u32,
    started: SystemTime,
    /// The folder that the process calls `/tmp`. It stays open after the process has ended.
    tmp: Option<OwnedFd>,
}

fn open_folder(path: &str) -> Option<OwnedFd> {
    rustix::fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok()
}

fn start_time(pid: u32) -> Option<SystemTime> {
    /// The unit of times in `/proc`, whatever the kernel's own tick is.
    const TICK: Duration = Duration::from_millis(10);
    const START_TIME_FIELD: usize = 22;
    let ticks: u64 = procfs::stat_field(pid, START_TIME_FIELD)?.parse().ok()?;
    let uptime = Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::Boottime)).ok()?;
    SystemTime::now().checked_sub(uptime.saturating_sub(TICK.mul_f64(ticks as f64)))
}

impl Identity {
    pub fn read(pid: u32) -> Option<Self> {
        let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let last_number = |key: &str| {
            let values = status.lines().find_map(|line| line.strip_prefix(key))?;
            values.split_whitespace().next_back()?.parse().ok()
        };
        Some(Self {
            own_pid: last_number("NSpid:").unwrap_or(pid),
            // The last of the four is the one that owns new files.
            user: last_number("Uid:")?,
            started: start_time(pid)?,
            tmp: open_folder(&format!("/proc/{pid}/root/tmp")).or_else(|| open_folder("/tmp")),
        })
    }

    /// Guesses the identity of a process that ended before it was looked at.
    pub fn assumed(pid: u32, started: SystemTime) -> Self {
        Self { own_pid: pid, user: rustix::process::geteuid().as_raw(), started, tmp: open_folder("/tmp") }
    }

    /// Anyone can put a file in `/tmp`, so a link or another user's file is refused.
    fn open_perf_map(&self) -> Option<CodeLog> {
        let name = format!("perf-{}.map", self.own_pid);
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        let file = File::from(rustix::fs::openat(self.tmp.as_ref()?, name, flags, Mode::empty()).ok()?);
        let metadata = file.metadata().ok()?;
        if !metadata.is_file() || metadata.uid() != self.user {
            return None;
        }
        let mut log = CodeLog::new(file, LogFormat::PerfMap);
        if metadata.modified().ok()? + CLOCK_SLACK < self.started {
            // An earlier process with the same pid left it.
            log.skip_content();
        }
        Some(log)
    }
}

pub struct GeneratedCode {
    identity: Identity,
    perf_map: Option<CodeLog>,
    jitdump: Option<CodeLog>,
    /// The id of each address that has no name yet.
    unnamed: FxHashMap<u64, u32>,
}

fn symbol(function: Option<String>) -> Symbol {
    Symbol { function, library: LIBRARY.into(), ..Symbol::default() }
}

impl GeneratedCode {
    pub fn new(identity: Identity) -> Self {
        // Opening it now tells what an earlier process left from what this one appends.
        let perf_map = identity.open_perf_map();
        Self { identity, perf_map, jitdump: None, unnamed: FxHashMap::default() }
    }

    /// The process has mapped this jitdump file.
    pub fn add_jitdump(&mut self, pid: u32, path: &Path) {
        if self.jitdump.is_none() {
            let inside = format!("/proc/{pid}/root{}", path.display());
            let file = [Path::new(&inside), path].into_iter().find_map(crate::symbols::open_regular);
            self.jitdump = file.map(|file| CodeLog::new(file, LogFormat::Jitdump));
        }
    }

    pub fn name_at(&mut self, address: u64) -> Option<String> {
        if self.perf_map.is_none() {
            self.perf_map = self.identity.open_perf_map();
        }
        self.perf_map.iter_mut().chain(&mut self.jitdump).find_map(|log| log.name_at(address))
    }

    pub fn symbol_at(&mut self, address: u64, ids: &mut SymbolIds, emit: SymbolSink) -> u32 {
        let name = self.name_at(address);
        let is_full = self.unnamed.len() >= MAX_UNNAMED && !self.unnamed.contains_key(&address);
        if name.is_none() && !is_full {
            return *self.unnamed.entry(address).or_insert_with(|| ids.unique(symbol(None), emit));
        }
        if name.is_some()
            && let Some(id) = self.unnamed.remove(&address)
        {
            emit(Symbol { id, ..symbol(name.clone()) });
        }
        ids.shared(symbol(name), emit)
    }

    /// Emits the symbols that have a name by now.
    pub fn name_late(&mut self, emit: SymbolSink) {
        if self.unnamed.is_empty() {
            return;
        }
        // The runtime may have replaced a file that an earlier process left.
        if let Some(newest) = self.identity.open_perf_map()
            && self.perf_map.as_ref().is_none_or(|log| !log.is_same_file(&newest))
        {
            self.perf_map = Some(newest);
        }
        for (address, id) in std::mem::take(&mut self.unnamed) {
            match self.name_at(address) {
                Some(name) => emit(Symbol { id, ..symbol(Some(name)) }),
                None => {
                    self.unnamed.insert(address, id);
                }
            }
        }
    }
}
