//! What the user changes in a replay: shaders, and what is drawn in place of the pictures.

use crate::Error;
use indexmap::IndexMap;
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::fmt;
use xxhash_rust::xxh3::xxh3_64;

/// The code that stands in for the program's shaders, by the ids of those.
pub type Replacements = IndexMap<String, Vec<u8>>;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Overlay {
    Overdraw,
    Wireframe,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Edits {
    pub shaders: Replacements,
    pub overlay: Option<Overlay>,
}

/// What names a shader: the start of a hash of its source or its SPIR-V, which is the same in every capture.
pub(crate) fn shader_id(code: &[u8]) -> String {
    format!("{:08x}", xxh3_64(code) >> 32)
}

/// The user's source without its `#line` directives, so that the compiler counts lines as an editor does.
pub(crate) fn with_own_lines(source: &[u8]) -> String {
    let mut plain = String::new();
    for line in String::from_utf8_lossy(source).trim_start_matches('\u{feff}').lines() {
        let directive = line.trim_start().strip_prefix('#');
        if directive.is_none_or(|directive| !directive.trim_start().starts_with("line")) {
            plain.push_str(line);
        }
        plain.push('\n');
    }
    plain
}

/// One line of a compiler's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mistake {
    /// The first is 1.
    pub line: Option<u32>,
    pub message: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            Some(line) => write!(out, "line {line}: {}", self.message),
            None => out.write_str(&self.message),
        }
    }
}

fn mistakes_in(log: &str) -> Vec<Mistake> {
    // Mesa writes `0:12(5): `, glslang and AMD `ERROR: 0:12: `, and NVIDIA `0(12) : `.
    let place =
        Regex::new(r"^(?:[A-Z]+: )?\d+(?::(\d+)(?:\(\d+\))?|\((\d+)\) ):\s*(.*)").expect("it is valid");
    let mut mistakes = Vec::new();
    for text in log.lines().map(str::trim).filter(|text| !text.is_empty()) {
        mistakes.push(match place.captures(text) {
            Some(found) => Mistake {
                line: found.get(1).or(found.get(2)).and_then(|line| line.as_str().parse().ok()),
                message: found[3].into(),
            },
            None => Mistake { line: None, message: text.into() },
        });
    }
    // The others then only say that there were errors.
    if mistakes.iter().any(|mistake| mistake.line.is_some()) {
        mistakes
            .retain(|mistake| mistake.line.is_some() && !mistake.message.ends_with("compilation terminated"));
    }
    mistakes
}

impl Error {
    pub(crate) fn compiling(id: &str, log: &str) -> Self {
        Self::Shader { id: id.into(), mistakes: mistakes_in(log) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compilers_log_gives_its_lines() {
        for log in
            ["0:12(5): no x\n", "stdin\nERROR: 0:12: no x \nERROR: 1 compilation errors.", "0(12) : no x"]
        {
            assert_eq!(mistakes_in(log), [Mistake { line: Some(12), message: "no x".into() }], "{log}");
        }
        assert_eq!(mistakes_in("error: no main"), [Mistake { line: None, message: "error: no main".into() }]);
    }

    #[test]
    fn a_source_keeps_its_lines_however_it_was_saved() {
        assert_eq!(with_own_lines("\u{feff}a\r\n # line 1\r\nb".as_bytes()), "a\n\nb\n");
    }
}
