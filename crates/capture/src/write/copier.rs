//! Writes a new capture from some of another's commands, with their names and their data.

use crate::model::event::EventKind;
use crate::model::facts::{Fact, Recording};
use crate::model::names::{FunctionId, Vocabulary};
use crate::model::signature::Signature;
use crate::model::structure::{Structure, StructureId, Structures};
use crate::model::summary::ThreadId;
use crate::read::call::{Command, Ending};
use crate::read::payloads::Payloads;
use crate::read::reader::Capture;
use crate::write::builder::ThreadWriter;
use crate::write::writer::Writer;
use std::collections::HashMap;
use std::io::{self, Write};

/// A capture's own names, with its function ids for numbers.
struct Inherited {
    functions: HashMap<FunctionId, Signature>,
    structures: Structures,
    values: HashMap<(String, u64), String>,
}

impl Vocabulary for Inherited {
    fn signature(&mut self, number: u16) -> Option<Signature> {
        self.functions.remove(&number)
    }

    fn value_name(&self, group: &str, key: u64) -> Option<String> {
        self.values.get(&(group.to_owned(), key)).cloned()
    }

    fn structure(&mut self, id: StructureId) -> Option<Structure> {
        self.structures.get(id).cloned()
    }

    fn structure_of_type(&self, structure_type: u32) -> Option<StructureId> {
        self.structures.id_of_type(structure_type)
    }
}

impl<W: Write> Writer<W> {
    /// Begins a capture that has some calls of one process of `source`.
    pub fn copy_facts(&mut self, source: &Capture, pid: u32, recording: Recording) {
        let facts = source.facts();
        self.fact(Fact::Recording(recording));
        if let Some(process) = facts.processes.get(&pid) {
            self.fact(Fact::Process(process.clone()));
        }
        for (thread, name) in facts.threads.iter().filter(|(thread, _)| thread.pid == pid) {
            self.fact(Fact::Thread { pid, tid: thread.tid, name: name.clone() });
        }
    }
}

pub struct Copier<'a, W> {
    pub writer: Writer<W>,
    source: &'a Capture,
    payloads: Payloads<'a>,
    threads: HashMap<ThreadId, ThreadWriter>,
}

impl<'a, W: Write> Copier<'a, W> {
    /// The copy has process `pid` alone, and none of its contexts.
    pub fn new(source: &'a Capture, pid: u32, recording: Recording, out: W) -> io::Result<Self> {
        let names = source.names();
        let functions = names.functions().map(|(id, signature)| (id, signature.clone())).collect();
        let values = names.values().into_iter().map(|(group, key, name)| ((group, key), name)).collect();
        let mut writer = Writer::new(
            out,
            Box::new(Inherited { functions, structures: names.structures.clone(), values }),
        )?;
        writer.copy_facts(source, pid, recording);
        Ok(Self { writer, source, payloads: source.payloads(), threads: HashMap::new() })
    }

    pub fn event(&mut self, thread: ThreadId, kind: EventKind) {
        self.writer.event(self.threads.entry(thread).or_insert_with(|| ThreadWriter::new(thread)), kind);
    }

    /// Writes it with the times that it has.
    pub fn copy(&mut self, command: &Command) {
        let signature = self.source.names().function(command.function);
        let Some((signature, function)) = signature.zip(self.writer.function(command.function)) else {
            return;
        };
        let mut hashes = Vec::new();
        for value in command.row.arguments(signature) {
            hashes.extend(value.pieces());
            if let Some(tree) = self.source.names().tree(&value) {
                tree.add_pieces(&mut hashes);
            }
        }
        for hash in hashes {
            if !self.writer.has_piece(hash)
                && let Some(piece) = self.payloads.piece(hash)
            {
                self.writer.piece(*hash, &piece);
            }
        }
        let thread = self.threads.entry(command.thread).or_insert_with(|| ThreadWriter::new(command.thread));
        let end_ns = match command.ending {
            _ if !command.has_id => return self.writer.add_call(thread, function, command.row.inputs),
            Ending::Returned { duration_ns } => Some(command.start_ns + duration_ns),
            Ending::Added => Some(command.start_ns),
            Ending::Never | Ending::Lost => None,
        };
        let boundary = command.presents.map(|surface| EventKind::Present { surface });
        match (end_ns, boundary) {
            (Some(end_ns), None) => self.writer.call(thread, function, command.start_ns, end_ns, command.row),
            (_, boundary) => {
                let call = self.writer.open(thread, function, command.start_ns, command.row.inputs, boundary);
                self.writer.close(thread, call, end_ns.map(|end_ns| (end_ns, command.row.outputs)));
            }
        }
    }
}
