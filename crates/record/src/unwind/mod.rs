//! Turns a copy of a stack into symbols.
//!
//! A `Process` knows what is mapped where, `Files` opens what is mapped, and a walk steps from frame to
//! frame by those files' unwind tables. A file is read only when some stack first leads into it.

mod address_space;
mod code_file;
mod eh_frame;
mod files;
mod generated;
mod guess;
mod memory_map;
mod messages;
mod pdata;
mod process;
mod registers;
mod symbol_ids;
#[cfg(test)]
mod tests;
mod walk;

pub use address_space::Sighting;
pub use memory_map::Mapping;
pub use messages::{Found, Report, Snapshot};

use crate::symbols::DebugFolders;
use address_space::AddressSpace;
use files::Files;
use framelight_capture::{Sample, Stack, Symbol, ThreadId};
use process::Process;
use std::collections::HashMap;
use std::time::SystemTime;
use symbol_ids::{SymbolIds, Tell};

/// So many ended processes are remembered, for stacks of theirs that are still on the way.
const ENDED_KEPT: usize = 64;

pub struct Unwinder {
    is_told_of_mappings: bool,
    started: SystemTime,
    processes: HashMap<u32, Process>,
    /// At this many processes, ended ones are forgotten.
    crowd: usize,
    files: Files,
    ids: SymbolIds,
}

impl Unwinder {
    pub fn new(is_told_of_mappings: bool) -> Self {
        Self {
            is_told_of_mappings,
            started: SystemTime::now(),
            processes: HashMap::new(),
            crowd: 2 * ENDED_KEPT,
            files: Files::new(DebugFolders::of_this_user()),
            ids: SymbolIds::default(),
        }
    }

    pub fn add(&mut self, report: Report, mut tell: impl FnMut(Found)) {
        let mut tell_symbol = |symbol| tell(Found::Symbol(symbol));
        match report {
            Report::Mapped(pid, mapping) => {
                let process = process_of(&mut self.processes, pid, self.started);
                process.running(&mut tell_symbol).map(mapping, None, &mut self.files);
            }
            Report::Seen(pid, sighting) => self.add_sighting(pid, sighting, &mut tell_symbol),
            Report::Forked { parent, child } => self.fork(parent, child, &mut tell_symbol),
            Report::Emptied(pid) => {
                if let Some(process) = self.processes.get_mut(&pid) {
                    process.empty(&mut tell_symbol);
                }
            }
            Report::Snapshot(snapshot) => {
                let stack = self.stack(&snapshot, &mut tell_symbol);
                let Snapshot { thread, time_ns, weight_ns, .. } = snapshot;
                tell(Found::Sample(thread, Sample { time_ns, weight_ns, stack }));
            }
            Report::Place(snapshot, address) => {
                let symbols = self.stack(&snapshot, &mut tell_symbol);
                let process = self.processes.get(&snapshot.thread.pid);
                let variable = address
                    .zip(process)
                    .and_then(|(address, process)| process.present.variable_at(address, &mut self.files));
                tell(Found::Stack(snapshot.thread, Stack { time_ns: snapshot.time_ns, symbols, variable }));
            }
        }
        self.forget_ended(&mut |symbol| tell(Found::Symbol(symbol)));
    }

    /// The ids of a snapshot's symbols, the innermost first, with inlined functions. It is never empty.
    /// `tell` gets each new symbol, and any earlier one that has a name by now.
    pub fn stack(&mut self, snapshot: &Snapshot, tell: &mut impl FnMut(Symbol)) -> Vec<u32> {
        let ThreadId { pid, tid } = snapshot.thread;
        let [instruction, ..] = snapshot.registers;
        let process = process_of(&mut self.processes, pid, self.started);
        if !self.is_told_of_mappings
            && process.is_reading_old()
            && let Some(sighting) = process.sight(tid)
        {
            process.add_sighting(sighting, false, &mut self.files, tell);
        }
        let space = process.space_with(instruction);
        let mut walked = walk::walk(snapshot, space, &mut self.files, &mut self.ids, tell);
        let is_map_complete = self.is_told_of_mappings && !space.is_wine && !walked.symbols.is_empty();
        if walked.is_map_lacking
            && !is_map_complete
            && let Some(sighting) = process.sight(tid)
        {
            process.add_sighting(sighting, self.is_told_of_mappings, &mut self.files, tell);
            let space = process.space_with(instruction);
            walked = walk::walk(snapshot, space, &mut self.files, &mut self.ids, tell);
        }
        if walked.symbols.is_empty() {
            let unknown = Symbol { library: "[unknown]".into(), ..Symbol::default() };
            walked.symbols.push(self.ids.shared(unknown, tell));
        }
        walked.symbols
    }

    /// Tells again the symbols whose names are known only now that the program has ended. If the user has
    /// set up debuginfod, this takes up to its time limit.
    pub fn finish(&mut self, tell: &mut impl FnMut(Symbol)) {
        for process in self.processes.values_mut() {
            process.name_late(tell);
        }
        self.files.name_by_debuginfod(tell);
    }

    fn add_sighting(&mut self, pid: u32, sighting: Sighting, tell: Tell) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.add_sighting(sighting, self.is_told_of_mappings, &mut self.files, tell);
        } else {
            let space = AddressSpace::sighted(pid, sighting, self.started, &mut self.files);
            self.processes.insert(pid, Process::new(pid, space, self.started));
        }
    }

    fn fork(&mut self, parent: u32, child: u32, tell: Tell) {
        let space = match self.processes.get(&parent) {
            Some(parent) => parent.present.fork(child, self.started),
            None => AddressSpace::new(child, self.started),
        };
        if let Some(process) = self.processes.get_mut(&child) {
            process.replace(space, tell);
        } else {
            self.processes.insert(child, Process::new(child, space, self.started));
        }
    }

    /// A script can start any number of processes.
    fn forget_ended(&mut self, tell: Tell) {
        if self.processes.len() < self.crowd {
            return;
        }
        let ended = self.processes.iter().filter(|(_, process)| process.has_ended());
        let mut ended: Vec<_> = ended.map(|(&pid, process)| (process.last_used, pid)).collect();
        ended.sort_unstable();
        for (_, pid) in ended.iter().rev().skip(ENDED_KEPT) {
            if let Some(mut process) = self.processes.remove(pid) {
                process.name_late(tell);
            }
        }
        self.crowd = self.processes.len() + ENDED_KEPT;
    }
}

fn process_of(processes: &mut HashMap<u32, Process>, pid: u32, earliest: SystemTime) -> &mut Process {
    let process =
        processes.entry(pid).or_insert_with(|| Process::new(pid, AddressSpace::new(pid, earliest), earliest));
    process.last_used = std::time::Instant::now();
    process
}
