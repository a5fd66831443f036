//! Scans the words, strings and comments of files that people type, and describes mistakes in them.
//!
//! Such files are often pasted together from web pages and word processors. So any line ending will do,
//! invisible spaces are skipped, and curly quotes count as quotes.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;

const MAX_BYTES: u64 = 1 << 20;
/// These come with pasted text, and with files that were joined.
const ZERO_WIDTH_SPACES: [char; 2] = ['\u{200b}', '\u{feff}'];
const OPENING_QUOTES: [char; 5] = ['"', '“', '”', '„', '«'];
const CLOSING_QUOTES: [char; 4] = ['"', '”', '“', '»'];

/// A file's name and content.
pub struct Text {
    name: String,
    content: String,
}

/// A place in a `Text`, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Place(usize);

#[derive(Debug, thiserror::Error)]
pub struct Mistake {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub problem: String,
    pub suggestion: String,
    /// The part of the line round the mistake, and how many of its characters come before the mistake.
    pub excerpt: (String, usize),
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, column, problem, suggestion, .. } = self;
        write!(f, "{file}:{line}:{column}: {problem} (line {line}, column {column}); {suggestion}")
    }
}

impl Text {
    pub fn new(name: &str, content: &str) -> Self {
        Self { name: name.into(), content: content.replace("\r\n", "\n").replace('\r', "\n") }
    }

    /// The file may be UTF-8, UTF-16 with a byte-order mark, or Windows-1252.
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(io::Error::other("it is larger than the limit of 1 MiB"));
        }
        Ok(Self::new(&path.display().to_string(), &framelight_files::text::decode(&bytes)))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn mistake(
        &self,
        Place(offset): Place,
        problem: impl Into<String>,
        suggestion: impl Into<String>,
    ) -> Box<Mistake> {
        /// The excerpt has up to this many characters on each side of the mistake.
        const SHOWN: usize = 60;
        let (before, after) = self.content.split_at(offset);
        let line_before = before.rsplit('\n').next().unwrap_or_default();
        let line_after = after.split('\n').next().unwrap_or_default();
        let column = line_before.chars().count();
        let excerpt =
            line_before.chars().skip(column.saturating_sub(SHOWN)).chain(line_after.chars().take(SHOWN));
        Box::new(Mistake {
            file: self.name.clone(),
            line: before.matches('\n').count() + 1,
            column: column + 1,
            problem: problem.into(),
            suggestion: suggestion.into(),
            excerpt: (excerpt.map(|c| if c.is_control() { ' ' } else { c }).collect(), column.min(SHOWN)),
        })
    }
}

/// The known name that `typed` most likely stands for.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.to_lowercase().chars().take(200).collect();
    let scored = known
        .into_iter()
        .map(|name| (strsim::normalized_damerau_levenshtein(&typed, &name.to_lowercase()), name));
    scored.filter(|&(likeness, _)| likeness >= 0.5).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// Suggests the closest of the known names or, if none is close, lists them all.
pub fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str> + Clone) -> String {
    if let Some(name) = closest(typed, known.clone()) {
        return format!("did you mean \"{name}\"?");
    }
    let quoted: Vec<_> = known.into_iter().map(|name| format!("\"{name}\"")).collect();
    format!("choose among {}", quoted.join(", "))
}

pub struct Scanner<'a> {
    pub text: &'a Text,
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a Text) -> Self {
        Self { text, rest: &text.content }
    }

    /// Skips blanks and comments, and returns where the next token begins.
    pub fn place(&mut self) -> Place {
        loop {
            self.rest =
                self.rest.trim_start_matches(|c: char| c.is_whitespace() || ZERO_WIDTH_SPACES.contains(&c));
            match self.rest.strip_prefix('#') {
                Some(comment) => self.rest = comment.split_once('\n').map_or("", |(_, rest)| rest),
                None => return Place(self.text.content.len() - self.rest.len()),
            }
        }
    }

    pub fn is_at_end(&mut self) -> bool {
        self.place();
        self.rest.is_empty()
    }

    /// Takes the next character if it is one of these.
    pub fn symbol(&mut self, symbols: &[char]) -> bool {
        self.place();
        let Some(rest) = self.rest.strip_prefix(symbols) else { return false };
        self.rest = rest;
        true
    }

    /// The characters from here on that `belongs` accepts, if there are any. They are not taken.
    pub fn peek(&mut self, belongs: impl Fn(char) -> bool) -> Option<&'a str> {
        self.place();
        self.rest.split(|c| !belongs(c)).next().filter(|run| !run.is_empty())
    }

    pub fn take(&mut self, belongs: impl Fn(char) -> bool) -> Option<&'a str> {
        let run = self.peek(belongs)?;
        self.rest = &self.rest[run.len()..];
        Some(run)
    }

    /// Takes a string in straight or curly quotes, if one comes next.
    pub fn string(&mut self) -> Result<Option<String>, Box<Mistake>> {
        let start = self.place();
        let Some(inside) = self.rest.strip_prefix(OPENING_QUOTES) else { return Ok(None) };
        // Between straight quotes, curly ones are text.
        let is_straight =
            self.rest.starts_with('"') && inside.split('\n').next().is_some_and(|line| line.contains('"'));
        let mut string = String::new();
        let mut characters = inside.chars();
        while let Some(character) = characters.next().filter(|&character| character != '\n') {
            match character {
                '\\' => match characters.next() {
                    // A backslash at the end of a line joins the next line to it.
                    Some('\n') | None => {}
                    Some(escaped) => string.push(escaped),
                },
                _ if character == '"' || !is_straight && CLOSING_QUOTES.contains(&character) => {
                    self.rest = characters.as_str();
                    return Ok(Some(string));
                }
                _ => string.push(character),
            }
        }
        Err(self.text.mistake(start, "this string is not closed on its line", "end it with \""))
    }

    /// Makes the mistake of finding something else where `wanted` should come.
    pub fn expected(&mut self, wanted: &str, suggestion: impl Into<String>) -> Box<Mistake> {
        let found = match self.peek(|c| !c.is_whitespace()) {
            Some(word) => format!("`{}`", word.chars().take(30).collect::<String>()),
            None => "the end of the file".into(),
        };
        self.text.mistake(self.place(), format!("expected {wanted}, but found {found}"), suggestion)
    }
}
