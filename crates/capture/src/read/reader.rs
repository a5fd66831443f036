//! Opens a capture, finished or still growing, and hands out its blocks.

mod growing;

use crate::encoding::container::{self, PREAMBLE_BYTES, Preamble, Records, VERSION, kind};
use crate::model::api_name::ApiName;
use crate::model::facts::Facts;
use crate::model::ids::{CallId, FrameNumber};
use crate::model::names::{Names, Tables};
use crate::model::summary::{Summary, ThreadId};
use crate::model::threads::built_in_tracks;
use crate::read::block::Block;
use crate::read::frame_ends::FrameEnds;
use crate::read::index::{Index, ScanPlace};
use crate::read::payloads::Payloads;
use crate::read::whole_file::WholeFile;
use growing::{Growth, is_being_written};
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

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
        "{path}: still recording, with nothing written yet; a flight recorder writes this file at the end, and a window at `framelight control save`"
    )]
    NotYetWritten { path: PathBuf },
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
    /// Only while a recorder is writing the file.
    growth: Option<Growth>,
    /// What was given in place of the recording's own.
    target_frame_ns: Option<u64>,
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
        }
        let file = Arc::new(File::open(path).map_err(unreadable)?);
        // The length is read afterwards, so that a recording which ends in between does not look cut short.
        let is_growing = is_being_written(&file);
        let records = Records { bytes: file.metadata().map_err(unreadable)?.len(), file };
        if is_growing && records.bytes < PREAMBLE_BYTES {
            return Err(OpenError::NotYetWritten { path: path.into() });
        } else if records.bytes == 0 {
            return Err(OpenError::Empty { path: path.into() });
        }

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
        let mut growth = None;
        let index = Index::read(&records).unwrap_or_else(|| {
            let mut place = ScanPlace::START;
            let index = Index::scan(&records, &mut place, &mut damage);
            if is_growing {
                growth = Some(Growth { place, now_ns: 0 });
            } else {
                damage.push(place.reason());
            }
            index
        });
        let mut capture = Self {
            records,
            blocks: Vec::new(),
            packs: Vec::new(),
            names: Names::default(),
            facts: Facts::default(),
            whole_file: WholeFile::default(),
            damage: Mutex::new(damage),
            growth,
            target_frame_ns: None,
        };
        capture.add(index);
        capture.read_clock();
        Ok(capture)
    }

    /// Takes in the file's next records.
    fn add(&mut self, Index { tables, packs, mut blocks }: Index) {
        for offset in tables {
            match self.records.payload(offset, kind::TABLES).and_then(|payload| Tables::decode(&payload)) {
                Some(tables) => tables.add_to(&mut self.names, &mut self.facts),
                None => self.note_damage(format!(
                    "the name table at byte {offset} is damaged; its second copy is used if intact"
                )),
            }
        }
        // A part of a longer run has the totals of the whole run, which would mislead.
        let is_later_window = self.facts.window.as_ref().is_some_and(|window| window.from_ns > 0);
        if is_later_window || self.facts.paused_ns(&(0..self.facts.detached_ns.unwrap_or(u64::MAX))) > 0 {
            self.facts.counter_totals = None;
        }
        self.facts.recording.target_frame_ns = self.target_frame_ns.or(self.facts.recording.target_frame_ns);
        for message in &self.facts.missing {
            self.note_damage(message.clone());
        }

        let whole_file = &mut self.whole_file;
        whole_file.is_untimed = self.facts.recording.untimed;
        let added = self.names.functions().filter(|(_, known)| known.api == ApiName::Added);
        whole_file.added = added.map(|(id, _)| id).collect();
        let mut first_uncounted = self.blocks.len();
        for (_, summary) in &mut blocks {
            let returns = std::mem::take(&mut summary.returns);
            whole_file.returns.extend(returns.into_iter().map(|late| (late.call, late)));
            if summary.is_paused {
                summary.calls.start = summary.calls.end;
                summary.frames.clear();
            }
            for span in &summary.frames {
                let source = span.progress.1.source();
                // A better kind of frame numbers the earlier ones anew.
                if whole_file.sources.insert(span.pid, source).is_some_and(|earlier| earlier != source) {
                    first_uncounted = 0;
                }
            }
        }
        self.packs.extend(packs);
        self.blocks.extend(blocks);
        self.count_frames(first_uncounted);
    }

    fn count_frames(&mut self, first_block: usize) {
        for (_, summary) in &mut self.blocks[first_block..] {
            self.whole_file.choose_frames(summary);
            self.whole_file.frames.extend(summary.frames.iter().map(|span| (span.pid, span.after.0)));
        }
    }

    /// Takes this in place of the recording's own `target_frame_ns`.
    pub fn set_target_frame_ns(&mut self, target_frame_ns: u64) {
        self.target_frame_ns = Some(target_frame_ns);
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
        self.count_frames(0);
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

    /// When the capture begins: at 0, unless it is a window of a longer run or began with a pause.
    pub fn start_ns(&self) -> u64 {
        let from_ns = self.facts.window.as_ref().map_or(0, |window| window.from_ns);
        let pause = self.facts.pauses.values().find(|pause| pause.span_ns().contains(&from_ns));
        pause.and_then(|pause| pause.till_ns).unwrap_or(from_ns)
    }

    /// From starting the program to its end, or to now if it is still being recorded. Failing both, it is to the
    /// last thing that was written.
    pub fn duration_ns(&self) -> u64 {
        let ends = self
            .facts
            .exits
            .values()
            .map(|exit| exit.time_ns)
            .chain(self.facts.window.iter().map(|window| window.till_ns))
            .chain(self.facts.counter_totals.iter().map(|totals| totals.end_ns));
        let mut end_ns = ends.chain(self.facts.detached_ns).max().unwrap_or(0);
        if let Some((_, last)) = self.blocks.last() {
            end_ns = end_ns.max(last.last_start_ns);
            if !self.facts.exits.values().any(|exit| exit.launched) && self.facts.detached_ns.is_none() {
                end_ns = end_ns.max(last.written_ns.unwrap_or(0));
            }
        }
        end_ns.max(self.growth.as_ref().map_or(0, |growth| growth.now_ns))
    }

    /// The time from its start to its end, without its pauses.
    pub fn recorded_ns(&self) -> u64 {
        let span_ns = self.start_ns()..self.duration_ns();
        span_ns.end.saturating_sub(span_ns.start).saturating_sub(self.facts.paused_ns(&span_ns))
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

    /// The frames of a process that the capture holds, in order. One from mid-run or from `trim` lacks the others.
    pub fn held_frames(&self, pid: u32) -> Vec<std::ops::Range<FrameNumber>> {
        let mut held = Vec::<std::ops::Range<FrameNumber>>::new();
        for span in self.summaries().flat_map(|summary| &summary.frames) {
            if span.pid != pid || span.before >= span.after {
                continue;
            }
            match held.last_mut() {
                Some(last) if last.end == span.before => last.end = span.after,
                _ => held.push(span.before..span.after),
            }
        }
        held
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

    /// `None` if there is no such block, if it stands for a pause, or if it is damaged, which [`Capture::damage`]
    /// then tells. Either way the run is not known to go on unbroken.
    pub fn block(&self, number: usize) -> Option<Block> {
        if self.summary(number)?.is_paused {
            return None;
        }
        let mut block = self.decode(number)?;
        block.begins_part = self.facts.recording.pauses_between_frames() && self.follows_pause(number);
        Some(block)
    }

    /// For a list of calls. That of a trimmed capture has the calls too that its frames depend on.
    pub fn listed_block(&self, number: usize) -> Option<Block> {
        let lists_set_up = self.facts.recording.trimmed && self.facts.passes.is_none();
        if lists_set_up { self.decode(number) } else { self.block(number) }
    }

    /// Whether no call lies between a pause and this block.
    fn follows_pause(&self, number: usize) -> bool {
        let mut earlier = self.blocks[..number].iter().rev().map(|(_, summary)| summary);
        let nearest = earlier.find(|summary| summary.is_paused || !summary.calls.is_empty());
        nearest.is_some_and(|summary| summary.is_paused)
    }

    /// What was kept of a pause: the calls that created, named and destroyed objects. They count for nothing else,
    /// and the block's summary does not list them.
    pub fn paused_block(&self, number: usize) -> Option<Block> {
        if self.summary(number)?.is_paused { self.decode(number) } else { None }
    }

    fn decode(&self, number: usize) -> Option<Block> {
        let (offset, summary) = self.blocks.get(number)?;
        let payload = self.records.payload(*offset, kind::BLOCK);
        let block = payload.and_then(|payload| Block::decode(&payload, &self.names, &self.whole_file));
        let block = block.filter(|block| summary.is_paused || block.call_ids() == summary.calls);
        if block.is_none() {
            let message = match CallId::each(summary.calls.clone()).next_back() {
                Some(last) => {
                    format!("calls {} to {last} are missing: their block is damaged", summary.calls.start)
                }
                None => format!("the block at byte {offset} is damaged; it held no calls"),
            };
            self.note_damage(message);
        }
        block
    }

    /// Every intact block.
    pub fn blocks(&self) -> impl Iterator<Item = Block> {
        (0..self.blocks.len()).filter_map(|number| self.block(number))
    }

    /// The blocks that a replay runs. In a capture that was made in mid-run, each pause ends with the calls that
    /// restore what the next frames need.
    pub fn replayed_block(&self, number: usize) -> Option<Block> {
        self.decode(number)
    }

    pub fn replayed_blocks(&self) -> impl Iterator<Item = Block> {
        (0..self.blocks.len()).filter_map(|number| self.replayed_block(number))
    }

    /// What is missing, as far as the file has been read.
    pub fn damage(&self) -> Vec<String> {
        self.lock_damage().clone()
    }

    fn lock_damage(&self) -> MutexGuard<'_, Vec<String>> {
        self.damage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note_damage(&self, message: String) {
        let mut damage = self.lock_damage();
        if !damage.contains(&message) {
            damage.push(message);
        }
    }
}
