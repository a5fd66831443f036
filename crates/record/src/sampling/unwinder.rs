//! Turns a copy of a stack into symbols, by the files' own tables for unwinding.

use super::{Found, Report, Snapshot};
use crate::symbols::{self, Symbols};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, Module, Unwinder as _};
use framelight_capture::{Sample, Symbol};
use object::{Object, ObjectSection, ObjectSegment};
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

const DEEPEST: usize = 256;

/// Code in a process.
#[derive(Clone, PartialEq)]
pub struct Mapping {
    pub span: Range<u64>,
    pub offset: u64,
    pub path: PathBuf,
}

/// What unwinding needs of a file.
struct Tables {
    /// Where each segment lies in the file, and its own address.
    segments: Vec<(Range<u64>, u64)>,
    sections: ExplicitModuleSectionInfo<Rc<[u8]>>,
}

impl Tables {
    fn read(path: &Path) -> Option<Self> {
        let cache = symbols::open(path)?;
        let file = object::File::parse(&cache).ok()?;
        let span = |name| {
            file.section_by_name(name).map(|section| section.address()..section.address() + section.size())
        };
        let data = |name| Some(file.section_by_name(name)?.data().ok()?.into());
        let sections = ExplicitModuleSectionInfo {
            text_svma: span(".text"),
            got_svma: span(".got"),
            eh_frame_svma: span(".eh_frame"),
            eh_frame: data(".eh_frame"),
            eh_frame_hdr_svma: span(".eh_frame_hdr"),
            eh_frame_hdr: data(".eh_frame_hdr"),
            ..Default::default()
        };
        let segments = file.segments().map(|segment| (segment.file_range(), segment.address()));
        Some(Self {
            segments: segments.map(|((start, bytes), address)| (start..start + bytes, address)).collect(),
            sections,
        })
    }
}

#[derive(Clone, Default)]
struct Process {
    /// By their starts, each with how far its file has been moved, once that has been read.
    mappings: BTreeMap<u64, (Mapping, Option<u64>)>,
    unwinder: UnwinderX86_64<Rc<[u8]>>,
}

impl Process {
    fn map(&mut self, new: Mapping) {
        if self.mappings.get(&new.span.start).is_none_or(|(known, _)| *known != new) {
            let overlaps =
                |(old, _): &(Mapping, _)| old.span.start < new.span.end && new.span.start < old.span.end;
            self.mappings
                .values()
                .filter(|old| overlaps(old))
                .for_each(|(old, _)| self.unwinder.remove_module(old.span.start));
            self.mappings.retain(|_, old| !overlaps(old));
            self.mappings.insert(new.span.start, (new, None));
        }
    }

    fn read_mappings(&mut self, pid: u32) {
        let parse = |line: &str| {
            let (fields, number) =
                (line.splitn(6, ' ').collect::<Vec<_>>(), |text| u64::from_str_radix(text, 16).ok());
            let (start, end) =
                fields.first().filter(|_| fields.len() >= 5 && fields[1].contains('x'))?.split_once('-')?;
            Some(Mapping {
                span: number(start)?..number(end)?,
                offset: number(fields[2])?,
                path: fields.get(5).map_or("", |path| path.trim_start()).into(),
            })
        };
        std::fs::read_to_string(format!("/proc/{pid}/maps"))
            .unwrap_or_default()
            .lines()
            .filter_map(parse)
            .for_each(|mapping| self.map(mapping));
    }

    fn find(&mut self, address: u64) -> Option<&mut (Mapping, Option<u64>)> {
        self.mappings
            .range_mut(..=address)
            .next_back()
            .map(|(_, found)| found)
            .filter(|(mapping, _)| mapping.span.contains(&address))
    }

    /// The file, and its own address. A file is read only when some stack first leads into it.
    fn locate(
        &mut self,
        address: u64,
        files: &mut HashMap<PathBuf, Option<Tables>>,
    ) -> Option<(PathBuf, Option<u64>)> {
        let (mapping, bias) = self.find(address)?;
        let (path, span) = (mapping.path.clone(), mapping.span.clone());
        if bias.is_none()
            && let Some(tables) = files.entry(path.clone()).or_insert_with(|| Tables::read(&path))
            && let offset = address - span.start + mapping.offset
            && let Some((part, own)) = tables.segments.iter().find(|(part, _)| part.contains(&offset))
        {
            let found = *bias.insert(address.wrapping_sub(own + offset - part.start));
            self.unwinder.add_module(Module::new(String::new(), span, found, tables.sections.clone()));
            return Some((path, Some(address.wrapping_sub(found))));
        }
        Some((path, bias.map(|bias| address.wrapping_sub(bias))))
    }
}

#[derive(Default)]
pub struct Unwinder {
    is_told_of_mappings: bool,
    processes: HashMap<u32, Process>,
    files: HashMap<PathBuf, Option<Tables>>,
    cache: CacheX86_64,
    symbols: Symbols,
    ids: HashMap<Symbol, u32>,
    /// The ids of the symbols at each place.
    places: HashMap<(PathBuf, Option<u64>), Vec<u32>>,
}

impl Unwinder {
    pub fn new(is_told_of_mappings: bool) -> Self {
        Self { is_told_of_mappings, ..Self::default() }
    }

    pub fn add(&mut self, report: Report, mut tell: impl FnMut(Found)) {
        match report {
            Report::Mapped(pid, mapping) => self.processes.entry(pid).or_default().map(mapping),
            Report::Forked { parent, child } => {
                _ = self.processes.insert(child, self.processes.get(&parent).cloned().unwrap_or_default())
            }
            Report::Emptied(pid) => _ = self.processes.remove(&pid),
            Report::Snapshot(snapshot) => {
                let stack = self
                    .unwind(&snapshot)
                    .into_iter()
                    .flat_map(|place| self.name(place, &mut tell))
                    .collect();
                tell(Found::Sample(
                    snapshot.thread,
                    Sample { time_ns: snapshot.time_ns, weight_ns: snapshot.weight_ns, stack },
                ));
            }
        }
    }

    fn unwind(
        &mut self,
        &Snapshot { thread, registers: [instruction, top, frame], ref stack, .. }: &Snapshot,
    ) -> Vec<(PathBuf, Option<u64>)> {
        let process = self.processes.entry(thread.pid).or_default();
        let mut read = |address: u64| {
            let word =
                address.checked_sub(top).and_then(|offset| stack.get(offset as usize..)?.first_chunk());
            word.copied().map(u64::from_ne_bytes).ok_or(())
        };
        let (mut places, mut registers) = (Vec::new(), UnwindRegsX86_64::new(instruction, top, frame));
        let mut next = Some(framehop::FrameAddress::from_instruction_pointer(instruction));
        while let Some(address) = next.filter(|_| places.len() < DEEPEST) {
            if process.find(address.address_for_lookup()).is_none()
                && (places.is_empty() || !self.is_told_of_mappings)
            {
                process.read_mappings(thread.pid);
            }
            let Some(place) = process.locate(address.address_for_lookup(), &mut self.files) else { break };
            places.push(place);
            let caller = process.unwinder.unwind_frame(address, &mut registers, &mut self.cache, &mut read);
            next = caller.ok().flatten().and_then(framehop::FrameAddress::from_return_address);
        }
        if places.is_empty() { vec![("[unknown]".into(), None)] } else { places }
    }

    fn name(&mut self, place: (PathBuf, Option<u64>), tell: &mut impl FnMut(Found)) -> Vec<u32> {
        let ids = self.places.entry(place).or_insert_with_key(|(path, address)| {
            let library = path
                .to_str()
                .filter(|name| name.starts_with('[') && !name.starts_with("[anon"))
                .unwrap_or(if path.exists() { "[unknown]" } else { "[generated code]" });
            let symbols = address.map_or_else(
                || vec![Symbol { library: library.into(), ..Symbol::default() }],
                |address| self.symbols.at(path, address),
            );
            let number = |symbol| {
                let id = self.ids.len() as u32;
                *self.ids.entry(symbol).or_insert_with_key(|symbol| {
                    tell(Found::Symbol(Symbol { id, ..symbol.clone() }));
                    id
                })
            };
            symbols.into_iter().map(number).collect()
        });
        ids.clone()
    }
}
