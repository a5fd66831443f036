//! Turns copies of stacks into lists of symbols.
//!
//! A copy is three registers and the top of the stack. To step from a frame to its caller, the unwinder needs
//! the unwind tables of the file that the frame's code came from, and so it must know what the process had
//! mapped. But a copy may have waited for seconds in a queue, and by then the process may have run another
//! program or ended, and its files may have been rebuilt. So the unwinder keeps its own account of each process.
//!
//! - `process` and `address_space` know what is mapped where, from the kernel's reports or from `/proc`.
//! - `files` opens the file behind a mapping, when a stack first leads into it. A `code_file` caches what has
//!   been worked out about its addresses, for all the processes that share it.
//! - `walk` steps from frame to frame: by `eh_frame` in an ELF file, by `pdata` in a PE file under Wine, and by a
//!   checked `guess` where there are no tables, as in `generated` code.
//!
//! A stack is a list of ids. Each id's symbol is emitted before the first stack that uses it, and again if its
//! name becomes known only later.

mod address_space;
mod code_file;
mod eh_frame;
mod files;
mod generated;
mod guess;
mod memory_map;
mod pdata;
mod process;
mod registers;
mod snapshot;
mod symbol_ids;
#[cfg(test)]
mod tests;
mod walk;

pub use address_space::MapsReading;
pub use memory_map::{Mapping, read_maps};
pub use snapshot::{Snapshot, StartRegisters};

use crate::symbols::DebugFolders;
use address_space::AddressSpace;
use files::Files;
use framelight_capture::{CreationStack, Origin, Sample, Stack, Symbol, ThreadId};
use process::Process;
use std::collections::HashMap;
use std::time::SystemTime;
use symbol_ids::{SymbolIds, SymbolSink};

/// So many ended processes are remembered, for stacks of theirs that are still on the way.
const ENDED_KEPT: usize = 64;

pub enum Input {
    Sample(Snapshot),
    /// The stack of a wait or a call, with the address of the lock or the like that the thread waited for.
    Stack {
        snapshot: Snapshot,
        waited_on: Option<u64>,
    },
    /// The stack of a call that created objects.
    Creation {
        snapshot: Snapshot,
        origin: Origin,
    },
    /// The process with this pid has mapped some code.
    Mapped(u32, Mapping),
    /// `/proc` said this of the process with this pid.
    Maps(u32, MapsReading),
    Forked {
        parent: u32,
        child: u32,
    },
    /// The process with this pid has ended, or runs another program.
    ExecOrExit(u32),
}

pub enum Output {
    Symbol(Symbol),
    Sample(ThreadId, Sample),
    Stack(ThreadId, Stack),
    Creation(ThreadId, CreationStack),
}

pub struct Unwinder {
    /// If the kernel does not report them, `/proc` has to be read now and then.
    kernel_reports_mappings: bool,
    started: SystemTime,
    processes: HashMap<u32, Process>,
    /// At this many processes, ended ones are forgotten.
    cleanup_threshold: usize,
    files: Files,
    ids: SymbolIds,
}

impl Unwinder {
    pub fn new(kernel_reports_mappings: bool) -> Self {
        Self {
            kernel_reports_mappings,
            started: SystemTime::now(),
            processes: HashMap::new(),
            cleanup_threshold: 2 * ENDED_KEPT,
            files: Files::new(DebugFolders::of_this_user()),
            ids: SymbolIds::default(),
        }
    }

    pub fn add(&mut self, input: Input, mut emit: impl FnMut(Output)) {
        let mut emit_symbol = |symbol| emit(Output::Symbol(symbol));
        match input {
            Input::Mapped(pid, mapping) => {
                let process = process_of(&mut self.processes, pid, self.started);
                process.running(&mut emit_symbol).map(mapping, None, &mut self.files);
            }
            Input::Maps(pid, reading) => self.add_reading(pid, reading, &mut emit_symbol),
            Input::Forked { parent, child } => self.fork(parent, child, &mut emit_symbol),
            Input::ExecOrExit(pid) => {
                if let Some(process) = self.processes.get_mut(&pid) {
                    process.note_exec_or_exit(&mut emit_symbol);
                }
            }
            Input::Sample(snapshot) => {
                let stack = self.stack(&snapshot, &mut emit_symbol);
                let Snapshot { thread, time_ns, weight_ns, .. } = snapshot;
                emit(Output::Sample(thread, Sample { time_ns, weight_ns, stack }));
            }
            Input::Stack { snapshot, waited_on } => {
                let symbols = self.stack(&snapshot, &mut emit_symbol);
                let variable = waited_on.and_then(|address| self.variable_at(snapshot.thread.pid, address));
                emit(Output::Stack(snapshot.thread, Stack { time_ns: snapshot.time_ns, symbols, variable }));
            }
            Input::Creation { snapshot, origin } => {
                let symbols = self.stack(&snapshot, &mut emit_symbol);
                emit(Output::Creation(snapshot.thread, CreationStack { origin, symbols }));
            }
        }
        self.forget_ended(&mut |symbol| emit(Output::Symbol(symbol)));
    }

    /// The ids of a snapshot's symbols, the innermost first, with inlined functions. It is never empty.
    /// `emit` gets each new symbol, and any earlier one that has a name by now.
    pub fn stack(&mut self, snapshot: &Snapshot, emit: &mut impl FnMut(Symbol)) -> Vec<u32> {
        let ThreadId { pid, tid } = snapshot.thread;
        let instruction = snapshot.registers.instruction_pointer;
        let process = process_of(&mut self.processes, pid, self.started);
        if !self.kernel_reports_mappings
            && process.is_reading_old()
            && let Some(reading) = process.read_maps(tid)
        {
            process.add_reading(reading, false, &mut self.files, emit);
        }
        let space = process.space_with(instruction);
        let mut walked = walk::walk(snapshot, space, &mut self.files, &mut self.ids, emit);
        // If the walk met an address that is not known, a fresh reading of `/proc` may get it further.
        let is_map_complete = self.kernel_reports_mappings && !space.is_wine && !walked.symbols.is_empty();
        if walked.is_map_lacking
            && !is_map_complete
            && let Some(reading) = process.read_maps(tid)
        {
            process.add_reading(reading, self.kernel_reports_mappings, &mut self.files, emit);
            let space = process.space_with(instruction);
            walked = walk::walk(snapshot, space, &mut self.files, &mut self.ids, emit);
        }
        if walked.symbols.is_empty() {
            let unknown = Symbol { library: "[unknown]".into(), ..Symbol::default() };
            walked.symbols.push(self.ids.shared(unknown, emit));
        }
        walked.symbols
    }

    /// Emits again the symbols whose names are known only now that the program has ended. If the user has
    /// set up debuginfod, this takes up to its time limit.
    pub fn finish(&mut self, emit: &mut impl FnMut(Symbol)) {
        for process in self.processes.values_mut() {
            process.name_late(emit);
        }
        self.files.name_by_debuginfod(emit);
    }

    fn variable_at(&mut self, pid: u32, address: u64) -> Option<String> {
        self.processes.get(&pid)?.present.variable_at(address, &mut self.files)
    }

    fn add_reading(&mut self, pid: u32, reading: MapsReading, emit: SymbolSink) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.add_reading(reading, self.kernel_reports_mappings, &mut self.files, emit);
        } else {
            let space = AddressSpace::from_reading(pid, reading, self.started, &mut self.files);
            self.processes.insert(pid, Process::new(pid, space, self.started));
        }
    }

    fn fork(&mut self, parent: u32, child: u32, emit: SymbolSink) {
        let space = match self.processes.get(&parent) {
            Some(parent) => parent.present.fork(child, self.started),
            None => AddressSpace::new(child, self.started),
        };
        if let Some(process) = self.processes.get_mut(&child) {
            process.replace(space, emit);
        } else {
            self.processes.insert(child, Process::new(child, space, self.started));
        }
    }

    /// A script can start any number of processes, so only the most recently used of the ended ones are kept.
    fn forget_ended(&mut self, emit: SymbolSink) {
        if self.processes.len() < self.cleanup_threshold {
            return;
        }
        let ended = self.processes.iter().filter(|(_, process)| process.has_ended());
        let mut ended: Vec<_> = ended.map(|(&pid, process)| (process.last_used, pid)).collect();
        ended.sort_unstable();
        for (_, pid) in ended.iter().rev().skip(ENDED_KEPT) {
            if let Some(mut process) = self.processes.remove(pid) {
                process.name_late(emit);
            }
        }
        self.cleanup_threshold = self.processes.len() + ENDED_KEPT;
    }
}

fn process_of(processes: &mut HashMap<u32, Process>, pid: u32, earliest: SystemTime) -> &mut Process {
    let process =
        processes.entry(pid).or_insert_with(|| Process::new(pid, AddressSpace::new(pid, earliest), earliest));
    process.last_used = std::time::Instant::now();
    process
}
