//! Opens a capture and hands out its blocks.

use crate::encoding::container::{self, PREAMBLE_BYTES, Preamble, Records, VERSION, kind};
use crate::model::api_name::ApiName;
use crate::model::facts::Facts;
use crate::model::ids::{CallId, FrameNumber};
use crate::model::names::{Names, Tables};
use crate::model::summary::{Summary, ThreadId};
use crate::model::threads::built_in_tracks;
use crate::read::block::Block;
use crate::read::frame_ends::FrameEnds;
use crate::read::index::Index;
use crate::read::payloads::Payloads;
use crate::read::whole_file::WholeFile;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{path}: {cause}; check the path and its permissions")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{path}: not a regular file; give the path of a capture, and save a piped one to a file first")]
    NotAFile { path: PathBuf },
    #[error("{path}: this is a folder; give one capture")]
    Folder { path: PathBuf },
    #[error("{path}: the file is empty; record again, with room on the disk")]
    Empty { path: PathBuf },
    #[error(
        "{path}: not a framelight capture, an apitrace or cairo-trace file, a u_trace log, a .gsttrace or an Intel OA recording; make one with `framelight record -- PROGRAM`"
    )]
    Foreign { path: PathBuf },
    #[error(
        "{path}: capture format {found} is newer than this build reads (up to {VERSION}); \
         upgrade framelight to open it"
    )]
    TooNew { path: PathBuf, found: u32 },
}

pub struct Capture {
    records: Records,
    blocks: Vec<(u64, Summary)>,
    packs: Vec<u64>,
    names: Names,
    facts: Facts,
    whole_file: WholeFile,
    damage: Mutex<Vec<String>>,
}

impl Capture {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        /// Enough to get past a first sector that was overwritten.
        const SEARCH_BYTES: u64 = 1 << 20;
        let unreadable = |cause| OpenError::Unreadable { path: path.into(), cause };
        let metadata = path.metadata().map_err(unreadable)?;
        if metadata.is_dir() {
            return Err(OpenError::Folder { path: path.into() });
        } else if !metadata.is_file() {
            return Err(OpenError::NotAFile { path: path.into() });
        } else if metadata.len() == 0 {
            return Err(OpenError::Empty { path: path.into() });
        }
        let records = Records { file: File::open(path).map_err(unreadable)?, bytes: metadata.len() };

        let mut damage = Vec::new();
        match container::read_preamble(&records.read(0, PREAMBLE_BYTES as usize).map_err(unreadable)?) {
            Preamble::Version(found) if found > VERSION => {
                return Err(OpenError::TooNew { path: path.into(), found });
            }
            Preamble::Version(_) => {}
            Preamble::Foreign if records.next_header(0, SEARCH_BYTES).is_none() => {
                return Err(OpenError::Foreign { path: path.into() });
            }
            _ => damage.push("the first bytes of the file are damaged".to_owned()),
        }
        let Index { tables, packs, mut blocks } =
            Index::read(&records).unwrap_or_else(|| Index::scan(&records, &mut damage));

        let mut names = Names::default();
        let mut facts = Facts::default();
        for offset in tables {
            let Some(tables) =
                records.payload(offset, kind::TABLES).and_then(|payload| Tables::decode(&payload))
            else {
                damage.push(format!(
                    "the name table at byte {offset} is damaged; its second copy is used if intact"
                ));
                continue;
            };
            tables.add_to(&mut names, &mut facts);
        }
        // A window of a longer run has the totals of the whole run, which would mislead.
        if facts.window.as_ref().is_some_and(|window| window.from_ns > 0) {
            facts.counter_totals = None;
        }
        damage.extend(facts.missing.iter().cloned());

        let mut whole_file = WholeFile { is_untimed: facts.recording.untimed, ..WholeFile::default() };
        whole_file.added =
            names.functions().filter(|(_, known)| known.api == ApiName::Added).map(|(id, _)| id).collect();
        let spans = blocks.iter().flat_map(|(_, summary)| &summary.frames);
        whole_file.sources = spans.map(|span| (span.pid, span.progress.1.source())).collect();
        for (_, summary) in &mut blocks {
            whole_file
                .returns
                .extend(std::mem::take(&mut summary.returns).into_iter().map(|late| (late.call, late)));
        }
        let mut capture =
            Self { records, blocks, packs, names, facts, whole_file, damage: Mutex::new(damage) };
        capture.count_frames();
        Ok(capture)
    }

    fn count_frames(&mut self) {
        for (_, summary) in &mut self.blocks {
            self.whole_file.choose_frames(summary);
            self.whole_file.frames.extend(summary.frames.iter().map(|span| (span.pid, span.after.0)));
        }
    }

    /// Takes this in place of the recording's own `target_frame_ns`.
    pub fn set_target_frame_ns(&mut self, target_frame_ns: u64) {
        self.facts.recording.target_frame_ns = Some(target_frame_ns);
    }

    /// Makes each call of `function` the end of a frame, in every process that calls it. That takes a pass over
    /// the blocks, unless it was recorded so. Returns false, and changes nothing, if it is never called.
    pub fn end_frames_at(&mut self, function: &str) -> bool {
        let named = self.names.functions().filter(|(_, known)| known.name == function);
        let ids: Vec<_> = named.map(|(id, _)| id).collect();
        if ids.is_empty() {
            return false;
        }
        if self.facts.recording.frames_at.as_deref() == Some(function) {
            return true;
        }
        let mut frame_ends = HashMap::<u32, FrameEnds>::new();
        for block in self.blocks() {
            for index in (0..block.len()).filter(|&index| ids.contains(&block.functions[index])) {
                let pid = block.threads[usize::from(block.callers[index])].pid;
                frame_ends.entry(pid).or_default().push(block.call_id(index), block.starts[index]);
            }
        }
        if frame_ends.is_empty() {
            return false;
        }
        self.whole_file.frame_ends = frame_ends;
        self.facts.recording.frames_at = Some(function.into());
        self.count_frames();
        true
    }

    pub fn names(&self) -> &Names {
        &self.names
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// The kind and the payload of each intact record of tables, data or calls.
    pub(crate) fn records(&self) -> impl Iterator<Item = (u32, Vec<u8>)> {
        let next = |&offset: &u64| Some(offset + self.records.header(offset)?.record_bytes());
        std::iter::successors(Some(PREAMBLE_BYTES), next).filter_map(|offset| {
            let found = self.records.header(offset)?.kind;
            Some((found, self.records.payload(offset, found)?))
                .filter(|_| [kind::TABLES, kind::BLOCK, kind::PACK].contains(&found))
        })
    }

    pub fn payloads(&self) -> Payloads<'_> {
        Payloads::new(&self.records, &self.packs)
    }

    /// The open file, which may have no name.
    pub fn file(&self) -> &File {
        &self.records.file
    }

    pub fn file_bytes(&self) -> u64 {
        self.records.bytes
    }

    /// When the capture begins: at 0, unless it is a window that the flight recorder saved.
    pub fn start_ns(&self) -> u64 {
        self.facts.window.as_ref().map_or(0, |window| window.from_ns)
    }

    /// From starting the program to its end or, failing that, to its last call.
    pub fn duration_ns(&self) -> u64 {
        let ends = self
            .facts
            .exits
            .values()
            .map(|exit| exit.time_ns)
            .chain(self.facts.window.iter().map(|window| window.till_ns))
            .chain(self.facts.counter_totals.iter().map(|totals| totals.end_ns));
        ends.chain(self.blocks.last().map(|(_, last)| last.last_start_ns)).max().unwrap_or(0)
    }

    /// In order of call ids, which is also the order of start times.
    pub fn summaries(&self) -> impl ExactSizeIterator<Item = &Summary> + DoubleEndedIterator {
        self.blocks.iter().map(|(_, summary)| summary)
    }

    /// The number of the first block for which `is_before` is false.
    pub fn seek(&self, is_before: impl Fn(&Summary) -> bool) -> usize {
        self.blocks.partition_point(|(_, summary)| is_before(summary))
    }

    /// The blocks that may hold slices, points, stacks, samples or ranges of this time. Format 1 does not tell.
    pub fn blocks_telling_of(&self, span_ns: &std::ops::Range<u64>) -> Vec<usize> {
        let mut numbers = Vec::new();
        for (number, summary) in self.summaries().enumerate() {
            if let Some(events_ns) = &summary.events_ns
                && *events_ns.start() < span_ns.end
                && *events_ns.end() >= span_ns.start
            {
                numbers.push(number);
            }
        }
        numbers
    }

    pub fn summary(&self, number: usize) -> Option<&Summary> {
        Some(&self.blocks.get(number)?.1)
    }

    /// False for a capture made from a file with no times. Its times then only put the calls in order.
    pub fn is_timed(&self) -> bool {
        !self.facts.recording.untimed
    }

    /// How many frames a process presented.
    pub fn frames(&self, pid: u32) -> u64 {
        self.whole_file.frames.get(&pid).copied().unwrap_or(0)
    }

    /// Whether nothing better than its submits ends the process's frames.
    pub fn frames_are_submits(&self, pid: u32) -> bool {
        self.whole_file.frames_are_submits(pid)
    }

    /// A frame's number, if the process went on to present that frame.
    pub fn presented(&self, pid: u32, frame: FrameNumber) -> Option<FrameNumber> {
        (frame.0 < self.frames(pid)).then_some(frame)
    }

    /// Whether it has no process that made a call, no counters, and no track but those of threads.
    pub fn is_blank(&self) -> bool {
        let built_in = built_in_tracks();
        let has_own_track =
            self.facts.tracks.values().any(|track| built_in.iter().all(|known| known.table != track.table));
        self.pids().is_empty() && self.facts.counter_set.is_none() && !has_own_track
    }

    /// The processes that made calls or ran a pipeline.
    pub fn pids(&self) -> Vec<u32> {
        let mut pids: Vec<_> =
            self.whole_file.frames.keys().copied().filter(|&pid| pid != ThreadId::DEVICE.pid).collect();
        // Children that never made a call are sampled too, and their waits are followed.
        let has_samples = !self.facts.symbols.is_empty() && !self.facts.processes.is_empty();
        if has_samples || self.facts.recording.follows_waits {
            pids.retain(|pid| self.facts.processes.contains_key(pid));
        }
        pids.sort_unstable();
        pids
    }

    /// `None` if there is no such block or it is damaged, which [`Capture::damage`] then tells.
    pub fn block(&self, number: usize) -> Option<Block> {
        let (offset, summary) = self.blocks.get(number)?;
        let payload = self.records.payload(*offset, kind::BLOCK);
        let block = payload.and_then(|payload| Block::decode(&payload, &self.names, &self.whole_file));
        let block = block.filter(|block| block.call_ids() == summary.calls);
        if block.is_none() {
            let message = match CallId::each(summary.calls.clone()).next_back() {
                Some(last) => {
                    format!("calls {} to {last} are missing: their block is damaged", summary.calls.start)
                }
                None => format!("the block at byte {offset} is damaged; it held no calls"),
            };
            let mut damage = self.damage.lock().unwrap_or_else(PoisonError::into_inner);
            if !damage.contains(&message) {
                damage.push(message);
            }
        }
        block
    }

    /// Every intact block.
    pub fn blocks(&self) -> impl Iterator<Item = Block> {
        (0..self.blocks.len()).filter_map(|number| self.block(number))
    }

    /// What is missing, as far as the file has been read.
    pub fn damage(&self) -> Vec<String> {
        self.damage.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
