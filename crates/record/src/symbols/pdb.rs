//! Names from the PDB file that lies beside a Windows program.

use super::mapped_file::open_regular;
use super::readable::{SourceFrame, readable_name};
use object::Object;
use pdb_addr2line::pdb::PDB;
use pdb_addr2line::{ContextPdbData, TypeFormatterFlags};
use std::fs::File;
use std::path::Path;

type Streams = ContextPdbData<'static, 'static, File>;
type Context<'a> = pdb_addr2line::Context<'a, 'static>;

self_cell::self_cell!(
    pub struct Pdb {
        owner: Streams,
        #[not_covariant]
        dependent: Context,
    }
);

fn open_with_guid(path: &Path, guid: [u8; 16]) -> Option<PDB<'static, File>> {
    let mut pdb = PDB::open(open_regular(path)?).ok()?;
    if pdb.pdb_information().ok()?.guid.to_bytes_le() == guid { Some(pdb) } else { None }
}

impl Pdb {
    pub fn beside(object: &object::File, path: &Path) -> Option<Self> {
        let link = object.pdb_info().ok()??;
        // The link holds a path on the machine that built the program.
        let linked = String::from_utf8_lossy(link.path());
        let candidates =
            [path.with_file_name(linked.rsplit(['/', '\\']).next()?), path.with_extension("pdb")];
        let pdb = candidates.iter().find_map(|candidate| open_with_guid(candidate, link.guid()))?;
        let flags = TypeFormatterFlags::default() | TypeFormatterFlags::NO_ARGUMENTS;
        let streams = Streams::try_from_pdb(pdb).ok()?;
        Self::try_new(streams, |streams| streams.make_context_with_formatter_flags(flags)).ok()
    }

    /// The offset counts from the image's base.
    pub fn frames_at(&self, offset: u32) -> Option<Vec<SourceFrame>> {
        self.with_dependent(|_, context| {
            let found = context.find_frames(offset).ok()??;
            let frames = found.frames.into_iter().map(|frame| SourceFrame {
                function: frame.function.as_deref().map(readable_name),
                file: frame.file.map(|file| file.replace('\\', "/")),
                line: frame.line,
            });
            Some(frames.collect())
        })
    }
}
