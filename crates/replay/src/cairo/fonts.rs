//! Font faces, from the files that a capture holds or else by name from those that are installed.

use super::library::{Cairo, terminated, text};
use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64;

/// Faces last through all passes, as they would in a program that draws the same again.
pub struct Fonts {
    folder: PathBuf,
    freetype: u64,
    known: HashMap<Vec<u8>, Option<u64>>,
}

impl Fonts {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), freetype: 0, known: HashMap::new() }
    }

    /// `key` tells one face from another, and `file` is read only for a new one.
    pub fn face(
        &mut self,
        c: &Cairo,
        key: Vec<u8>,
        pattern: &[u8],
        [index, flags]: [u64; 2],
        file: impl FnOnce() -> Option<Vec<u8>>,
    ) -> Option<u64> {
        let face = self.known.entry(key).or_insert_with(|| {
            let path = file().and_then(|bytes| save(&self.folder, &bytes));
            if !pattern.is_empty() {
                return by_pattern(c, pattern, path);
            }
            if self.freetype == 0 && c.FT_Init_FreeType(&mut self.freetype) != 0 {
                return None;
            }
            let mut face = 0;
            c.FT_New_Face(self.freetype, &path?[0], index, &mut face);
            if face == 0 {
                return None;
            }
            Some(c.cairo_ft_font_face_create_for_ft_face(face, flags as u32))
        });
        Some(c.cairo_font_face_reference((*face)?))
    }
}

/// Writes a font's file, and returns its path as a C string.
fn save(folder: &Path, bytes: &[u8]) -> Option<Vec<u8>> {
    let path = folder.join(format!("font-{:016x}", xxh3_64(bytes)));
    if !path.exists() {
        std::fs::write(&path, bytes).ok()?;
    }
    Some(terminated(path.as_os_str().as_bytes()))
}

/// fontconfig no longer reads character sets as it wrote them before 2014. cairo's interpreter then drops
/// the name from there on.
fn parse(c: &Cairo, name: &[u8]) -> Option<u64> {
    const CHARSET: &[u8] = b":charset=";
    let parse = |name| Some(c.FcNameParse(&terminated(name)[0])).filter(|&pattern| pattern != 0);
    parse(name).or_else(|| parse(&name[..name.windows(CHARSET.len()).position(|part| part == CHARSET)?]))
}

fn by_pattern(c: &Cairo, name: &[u8], path: Option<Vec<u8>>) -> Option<u64> {
    let key = &b"file\0"[0];
    let mut named = 0;
    let pattern = parse(c, name)?;
    c.FcPatternGetString(pattern, key, 0, &mut named);
    // SAFETY: it is null, or the pattern's own string.
    if path.is_some() || !Path::new(&unsafe { text(named) }).is_file() {
        c.FcPatternDel(pattern, key);
    }
    if let Some(path) = path {
        c.FcPatternAddString(pattern, key, &path[0]);
    }
    let face = c.cairo_ft_font_face_create_for_pattern(pattern);
    c.FcPatternDestroy(pattern);
    Some(face)
}
