//! Takes bytes for one thread's records, as if a program had written them to its pool. For fuzzing.

use crate::decode::merge;
use crate::decode::process::Process;
use crate::timebase::Timebase;
use framelight_capture::{Vocabulary, Writer};
use framelight_wire::clock::TickSource;
use framelight_wire::pool::{CHUNK_CAPACITY, Owner, Pool};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, ftruncate, memfd_create};
use std::io::{self, Write};

const MOST_CHUNKS: usize = 8;

pub fn transcribe(records: &[u8], vocabulary: Box<dyn Vocabulary>, out: impl Write) -> io::Result<()> {
    let memory = memfd_create("pool", MemfdFlags::ALLOW_SEALING)?;
    ftruncate(&memory, Pool::bytes_for(MOST_CHUNKS) as u64)?;
    fcntl_add_seals(&memory, SealFlags::SHRINK)?;
    let mut process = Process::attach(std::process::id(), &memory)?;
    let mut writer = Writer::new(out, vocabulary)?;
    for (sequence, bytes) in (0..).zip(records.chunks(CHUNK_CAPACITY)) {
        let Some(chunk) = process.pool().claim(Owner { stream: 1, sequence, tid: 1 }) else { break };
        // SAFETY: the chunk has that much room, and was just claimed.
        unsafe { chunk.data().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        chunk.commit(bytes.len());
        chunk.seal();
    }
    let timebase = Timebase::new(TickSource::Monotonic);
    process.collect_chunks();
    merge::drain(&mut process.streams().collect::<Vec<_>>(), &timebase, &mut writer);
    process.finish(&timebase, &mut writer);
    writer.finish().map(drop)
}
