//! The code of one program in one process: from its start or `exec` to its end or next `exec`.

use super::code_file::CodeFile;
use super::files::{Files, Owner, Region};
use super::generated::{GeneratedCode, Identity};
use super::memory_map::{Mapping, MapsLine, read_maps};
use crate::span_map::SpanMap;
use crate::symbols::Format;
use std::rc::Rc;
use std::time::SystemTime;

/// What `/proc` said of a process at one moment.
pub struct MapsReading {
    lines: Vec<MapsLine>,
    has_own_mounts: bool,
    identity: Option<Identity>,
}

fn has_own_mounts(pid: u32) -> bool {
    let own = std::fs::read_link("/proc/self/ns/mnt").ok();
    std::fs::read_link(format!("/proc/{pid}/ns/mnt")).is_ok_and(|other| Some(other) != own)
}

impl MapsReading {
    /// Returns `None` if the process has ended.
    pub fn take(pid: u32, tid: u32) -> Option<Self> {
        // The first thread may end before the others, and then has no map.
        let (id, mut lines) =
            [pid, tid].into_iter().map(|id| (id, read_maps(id))).find(|(_, lines)| !lines.is_empty())?;
        let is_wine = lines.iter().any(|line| line.mapping.is_wine());
        lines.retain(|line| line.is_executable || (is_wine && may_be_pe_header(&line.mapping)));
        Some(Self { lines, has_own_mounts: has_own_mounts(id), identity: Identity::read(pid) })
    }
}

fn may_be_pe_header(mapping: &Mapping) -> bool {
    mapping.is_file() && mapping.offset == 0
}

/// What lies at an address.
pub enum Code {
    /// The number is the address as the file's own tables give it.
    InFile(Rc<CodeFile>, u64),
    /// The file is gone, or is no binary. The number is the position in it.
    Unreadable(Rc<Region>, u64),
    Generated,
}

pub struct AddressSpace {
    owner: Owner,
    regions: SpanMap<Rc<Region>>,
    /// The dynamic loader stays for as long as the program runs, and `exec` puts it somewhere else.
    loader: Option<Mapping>,
    pub is_wine: bool,
    pub generated: GeneratedCode,
}

impl AddressSpace {
    /// If the process has already ended, it is taken to have started after `earliest`.
    pub fn new(pid: u32, earliest: SystemTime) -> Self {
        let identity = Identity::read(pid).unwrap_or_else(|| Identity::assumed(pid, earliest));
        Self::with(Owner { pid, has_own_mounts: has_own_mounts(pid) }, identity)
    }

    fn with(owner: Owner, identity: Identity) -> Self {
        let generated = GeneratedCode::new(identity);
        Self { owner, regions: SpanMap::default(), loader: None, is_wine: false, generated }
    }

    pub fn from_reading(pid: u32, mut reading: MapsReading, earliest: SystemTime, files: &mut Files) -> Self {
        let identity = reading.identity.take().unwrap_or_else(|| Identity::assumed(pid, earliest));
        let mut space = Self::with(Owner { pid, has_own_mounts: reading.has_own_mounts }, identity);
        space.update(reading, files);
        space
    }

    /// The empty space of a program that this one starts. It stays in the sandbox, if there is one.
    pub fn successor(&self, pid: u32, earliest: SystemTime) -> Self {
        let mut space = Self::new(pid, earliest);
        space.owner.has_own_mounts |= self.owner.has_own_mounts;
        space
    }

    pub fn fork(&self, child: u32, earliest: SystemTime) -> Self {
        let mut space = self.successor(child, earliest);
        space.regions = self.regions.clone();
        space.loader = self.loader.clone();
        space.is_wine = self.is_wine;
        space
    }

    pub fn map(&mut self, mapping: Mapping, inode: Option<u64>, files: &mut Files) {
        if let Some((span, known)) = self.regions.get(mapping.span.start)
            && span == mapping.span
            && known.mapping == mapping
            && inode.is_some()
            && known.inode == inode
        {
            return;
        }
        if mapping.is_loader() && self.loader.is_none() {
            self.loader = Some(mapping.clone());
        }
        if mapping.is_jitdump() {
            self.generated.add_jitdump(self.owner.pid, &mapping.path);
        }
        self.is_wine |= mapping.is_wine();
        let region = Rc::new(Region::new(mapping, inode));
        // Such a file cannot be opened once the process has ended.
        if self.owner.has_own_mounts || (region.mapping.is_deleted() && !region.mapping.is_memfd()) {
            files.file_of(&region, self.owner);
        }
        self.regions.insert(region.mapping.span.clone(), region);
    }

    /// Whether the process still ran this program when the reading was taken.
    pub fn matches(&self, reading: &MapsReading) -> bool {
        self.loader.as_ref().is_none_or(|loader| {
            let mut mappings = reading.lines.iter().map(|line| &line.mapping);
            mappings.any(|mapping| mapping.is_loader() && mapping.span.contains(&loader.span.start))
        })
    }

    /// What has been unmapped is kept, since a stack that is still waiting may lead there.
    pub fn update(&mut self, reading: MapsReading, files: &mut Files) {
        self.owner.has_own_mounts = reading.has_own_mounts;
        for line in reading.lines {
            // A file that has been deleted since is best left as it was known.
            let is_known = self.regions.get(line.mapping.span.start).is_some_and(|(span, known)| {
                span == line.mapping.span
                    && known.mapping.path == line.mapping.plain_path()
                    && known.is_open()
            });
            if !(line.mapping.is_deleted() && is_known) {
                self.map(line.mapping, Some(line.inode), files);
            }
        }
    }

    pub fn contains(&self, address: u64) -> bool {
        self.regions.get(address).is_some()
    }

    /// Wine maps a PE file's header from the file, and often reads its sections into anonymous memory.
    fn in_pe_file(&self, address: u64, files: &mut Files) -> Option<Code> {
        let header = self.regions.below(address).find(|region| may_be_pe_header(&region.mapping))?;
        let file = files.file_of(header, self.owner)?;
        let Format::Pe { image_base, .. } = file.binary.format else { return None };
        let file_address = image_base.checked_add(address - header.mapping.span.start)?;
        if file.binary.is_code(file_address) { Some(Code::InFile(file, file_address)) } else { None }
    }

    /// The static variable at an address. A file's data follows its code, and is moved with it.
    pub fn variable_at(&self, address: u64, files: &mut Files) -> Option<String> {
        let region = self.regions.below(address).next()?;
        let file = files.file_of(region, self.owner)?;
        let code_start = file.binary.address_of(region.mapping.offset)?;
        file.variable_at(code_start.checked_add(address - region.mapping.span.start)?)
    }

    pub fn code_at(&self, address: u64, files: &mut Files) -> Option<Code> {
        let (_, region) = self.regions.get(address)?;
        let mapping = &region.mapping;
        let position = mapping.offset.wrapping_add(address - mapping.span.start);
        let file = files.file_of(region, self.owner);
        if let Some(file) = &file
            && let Format::Elf { .. } = file.binary.format
        {
            let file_address =
                file.binary.address_of(position).filter(|&file_address| file.binary.is_code(file_address))?;
            return Some(Code::InFile(file.clone(), file_address));
        }
        if self.is_wine
            && let Some(code) = self.in_pe_file(address, files)
        {
            return Some(code);
        }
        if mapping.is_file() && !mapping.is_memfd() {
            return Some(Code::Unreadable(region.clone(), position));
        }
        Some(Code::Generated)
    }
}
