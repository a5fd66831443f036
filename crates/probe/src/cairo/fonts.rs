//! Describes fonts for replay, with their files.

use super::library::*;
use crate::core::attachments;
use crate::core::call::Call;
use crate::core::contents::{self, Contents};
use crate::core::memory::{Memory, Span};
use crate::core::thread::Thread;
use framelight_api::added;

/// Places among the words of FreeType's `FT_FaceRec`.
const FACE_INDEX: usize = 1;
const FACE_STREAM: usize = 24;

pub fn describe_options(thread: Thread, options: u64) {
    let getters = [
        cairo_font_options_get_antialias,
        cairo_font_options_get_subpixel_order,
        cairo_font_options_get_hint_style,
        cairo_font_options_get_hint_metrics,
    ];
    let [antialias, order, style, metrics] = getters.map(|get| u64::from(get(options)));
    attachments::add(
        thread,
        added::CAIRO_OPTIONS,
        &[options, antialias, order, style, metrics, cairo_font_options_get_variations(options)],
        &[],
    );
}

fn add_face(thread: Thread, face: u64, pattern: u64, [index, flags]: [u64; 2], file: Option<Span>) {
    let whole = file.map(|file| (4, Contents::stored(thread, file)));
    attachments::add(
        thread,
        added::CAIRO_FACE,
        &[face, pattern, index, flags, 0, file.map_or(0, |file| file.len() as u64)],
        whole.as_slice(),
    );
}

/// FreeType maps a font's file, if it was not given it in memory.
fn of_freetype(memory: Memory, face: u64) -> Option<(u64, Span<'static>)> {
    let stream = memory.element(face, FACE_STREAM, 8)?;
    let file = contents::storable(memory, memory.element(stream, 0, 8)?, memory.element(stream, 1, 8)?)?;
    Some((memory.element(face, FACE_INDEX, 8)?, file))
}

fn with_file(path: u64, action: impl FnOnce(Option<Span>)) {
    // SAFETY: the path is null or fontconfig's C string. The mapping is this function's own.
    unsafe {
        let file =
            if path == 0 { -1 } else { libc::open(path as *const _, libc::O_RDONLY | libc::O_CLOEXEC) };
        let bytes = libc::lseek(file, 0, libc::SEEK_END).max(0) as usize;
        let start = libc::mmap(core::ptr::null_mut(), bytes, libc::PROT_READ, libc::MAP_PRIVATE, file, 0);
        libc::close(file);
        action(
            (start != libc::MAP_FAILED).then(|| Span::of(core::slice::from_raw_parts(start.cast(), bytes))),
        );
        libc::munmap(start, bytes);
    }
}

pub fn describe_face(thread: Thread, call: Call, face: u64) {
    let Call { words, memory, .. } = call;
    let function = call.function.name;
    if function == "cairo_ft_font_face_create_for_ft_face" {
        if let Some((index, file)) = of_freetype(memory, words[0]) {
            add_face(thread, face, 0, [index, words[1]], Some(file));
        }
    } else if function == "cairo_ft_font_face_create_for_pattern" {
        let pattern = FcPatternDuplicate(words[0]);
        let mut path = 0;
        let mut freetype = 0;
        FcPatternGetString(words[0], &b"file\0"[0], 0, &mut path);
        FcPatternGetFTFace(words[0], &b"ftface\0"[0], 0, &mut freetype);
        // The first two are long, and only matter for choosing a font.
        for name in [&b"charset\0"[..], b"lang\0", b"ftface\0"] {
            FcPatternDel(pattern, &name[0]);
        }
        let name = FcNameUnparse(pattern);
        match of_freetype(memory, freetype) {
            Some((index, file)) => add_face(thread, face, name, [index, 0], Some(file)),
            None => with_file(path, |file| add_face(thread, face, name, [0; 2], file)),
        }
        FcPatternDestroy(pattern);
        // SAFETY: the name is the caller's to free.
        unsafe { libc::free(name as *mut _) };
    }
}
