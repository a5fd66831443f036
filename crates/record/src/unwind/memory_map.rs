//! What a process has mapped where, from the kernel's reports and from `/proc/PID/maps`.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Code in a process.
#[derive(Clone, Debug, PartialEq)]
pub struct Mapping {
    pub span: Range<u64>,
    pub offset: u64,
    /// The name as the kernel words it: a path, `[vdso]`, `//anon` or nothing.
    pub path: PathBuf,
}

impl Mapping {
    /// The path, without the mark of a deleted file.
    pub fn plain_path(&self) -> &Path {
        without_deleted_mark(&self.path)
    }

    pub fn is_deleted(&self) -> bool {
        self.plain_path() != self.path
    }

    pub fn file_name(&self) -> &[u8] {
        self.plain_path().file_name().unwrap_or_default().as_bytes()
    }

    pub fn is_vdso(&self) -> bool {
        self.path.as_os_str() == "[vdso]"
    }

    pub fn is_file(&self) -> bool {
        let path = self.path.as_os_str().as_bytes();
        let anonymous: [&[u8]; 4] = [b"//", b"/dev/", b"/SYSV", b"/anon_hugepage"];
        let is_anonymous = anonymous.iter().any(|start| path.starts_with(start));
        path.starts_with(b"/dev/shm/") || (path.starts_with(b"/") && !is_anonymous)
    }

    pub fn is_memfd(&self) -> bool {
        self.path.as_os_str().as_bytes().starts_with(b"/memfd:")
    }

    pub fn is_loader(&self) -> bool {
        self.file_name().starts_with(b"ld-linux") || self.file_name().starts_with(b"ld-musl")
    }

    /// A runtime maps its jitdump file as code, only so that a profiler learns of it.
    pub fn is_jitdump(&self) -> bool {
        self.file_name().starts_with(b"jit-") && self.file_name().ends_with(b".dump")
    }

    /// Wine's half of `ntdll.dll`.
    pub fn is_wine(&self) -> bool {
        self.file_name() == b"ntdll.so"
    }
}

pub fn without_deleted_mark(path: &Path) -> &Path {
    let bytes = path.as_os_str().as_bytes();
    Path::new(OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)))
}

/// A line of `/proc/PID/maps`.
#[derive(Debug, PartialEq)]
pub struct MapsLine {
    pub mapping: Mapping,
    pub is_executable: bool,
    pub inode: u64,
}

fn parse_line(line: &[u8]) -> Option<MapsLine> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || std::str::from_utf8(fields.next()?).ok();
    let hexadecimal = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = text()?.split_once('-')?;
    let is_executable = text()?.contains('x');
    let offset = hexadecimal(text()?)?;
    let _device = text()?;
    let inode = text()?.parse().ok()?;
    let path = OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into();
    let mapping = Mapping { span: hexadecimal(start)?..hexadecimal(end)?, offset, path };
    Some(MapsLine { mapping, is_executable, inode })
}

/// The id is that of a process or of any of its threads. The list is empty once that has ended.
pub fn read_maps(id: u32) -> Vec<MapsLine> {
    let text = std::fs::read(format!("/proc/{id}/maps")).unwrap_or_default();
    text.split(|&byte| byte == b'\n').filter_map(parse_line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_line_keeps_its_path_whatever_bytes_that_has(start: u64, end: u64, offset: u64, inode: u64, name: Vec<u8>) {
            let path = [b"/", &name[..]].concat();
            let fields = format!("{start:08x}-{end:08x} r-xp {offset:08x} fe:01 {inode}      ");
            let mapping = Mapping { span: start..end, offset, path: OsStr::from_bytes(&path).into() };
            let line = parse_line(&[fields.as_bytes(), &path].concat());
            prop_assert_eq!(line, Some(MapsLine { mapping, is_executable: true, inode }));
        }
    }
}
