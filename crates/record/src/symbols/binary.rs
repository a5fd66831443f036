//! The layout of a program or a library: ELF, or a Windows PE file that Wine has loaded.
//!
//! An address here is the one that the file's own tables use, wherever a process has loaded the file.

use super::mapped_file::{MappedFile, without_panic};
use object::{Architecture, Object, ObjectSection, ObjectSegment, SegmentFlags};
use std::ops::Range;

pub enum Format {
    Elf {
        eh_frame: Option<Range<u64>>,
        eh_frame_hdr: Option<Range<u64>>,
    },
    Pe {
        /// The address of the header. Unwind tables and PDB files count from it.
        image_base: u64,
        pdata: Option<Range<u64>>,
    },
}

struct Segment {
    address: u64,
    in_file: Range<u64>,
    is_code: bool,
}

pub struct Binary {
    pub file: MappedFile,
    pub format: Format,
    segments: Vec<Segment>,
}

fn span(start: u64, bytes: u64) -> Range<u64> {
    start..start.saturating_add(bytes)
}

fn format_of(object: &object::File) -> Option<Format> {
    match object {
        object::File::Elf64(_) | object::File::Elf32(_) => {
            let section =
                |name| object.section_by_name(name).map(|found| span(found.address(), found.size()));
            Some(Format::Elf { eh_frame: section(".eh_frame"), eh_frame_hdr: section(".eh_frame_hdr") })
        }
        object::File::Pe64(pe) if object.architecture() == Architecture::X86_64 => {
            let image_base = object.relative_address_base();
            let directory = pe.data_directory(object::pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION);
            let pdata = directory.map(|directory| {
                let (start, bytes) = directory.address_range();
                span(image_base.wrapping_add(start.into()), bytes.into())
            });
            Some(Format::Pe { image_base, pdata })
        }
        _ => None,
    }
}

fn segments_of(object: &object::File) -> Vec<Segment> {
    let mut segments = Vec::new();
    for segment in object.segments() {
        let (start, bytes) = segment.file_range();
        let is_code = match segment.flags() {
            SegmentFlags::Elf { p_flags } => p_flags & object::elf::PF_X != 0,
            SegmentFlags::Coff { characteristics } => {
                characteristics & object::pe::IMAGE_SCN_MEM_EXECUTE != 0
            }
            _ => false,
        };
        segments.push(Segment { address: segment.address(), in_file: span(start, bytes), is_code });
    }
    segments
}

impl Binary {
    pub fn parse(file: MappedFile) -> Option<Self> {
        without_panic(|| {
            let object = file.object()?;
            let format = format_of(&object)?;
            let segments = segments_of(&object);
            Some(Self { file, format, segments })
        })
    }

    /// The address of the byte at this position in the file.
    pub fn address_of(&self, position: u64) -> Option<u64> {
        let segment = self.segments.iter().find(|segment| segment.in_file.contains(&position))?;
        segment.address.checked_add(position - segment.in_file.start)
    }

    fn segment_at(&self, address: u64) -> Option<&Segment> {
        self.segments.iter().find(|segment| {
            span(segment.address, segment.in_file.end - segment.in_file.start).contains(&address)
        })
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.segment_at(address).is_some_and(|segment| segment.is_code)
    }

    /// The bytes from the address to the end of its segment.
    pub fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let segment = self.segment_at(address)?;
        let start = segment.in_file.start + (address - segment.address);
        self.file.bytes()?.get(start as usize..segment.in_file.end as usize)
    }

    pub fn bytes_in(&self, addresses: &Range<u64>) -> Option<&[u8]> {
        self.bytes_from(addresses.start)?.get(..(addresses.end - addresses.start) as usize)
    }

    /// What an offset in this file counts from, as in `game.exe+0x1a40`.
    pub fn base(&self) -> u64 {
        match self.format {
            Format::Elf { .. } => 0,
            Format::Pe { image_base, .. } => image_base,
        }
    }

    /// The build id, in hexadecimal.
    pub fn build_id(&self) -> Option<String> {
        without_panic(|| Some(hexadecimal(self.file.object()?.build_id().ok()??)))
    }
}

pub(super) fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
