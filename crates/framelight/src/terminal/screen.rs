//! Lays out headings, paragraphs and tables to a width.

use super::{BOLD, DIM, Table, paint};
use anstyle::Style;
use framelight_analysis::units::printable;
use textwrap::core::display_width;
use textwrap::{Options, WordSplitter};

pub struct Screen {
    pub columns: usize,
    text: String,
}

impl Screen {
    pub fn new(columns: usize) -> Self {
        Self { columns, text: String::new() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Adds a line as it is, so the text must already be safe to print.
    pub fn line(&mut self, line: &str) {
        self.text.push_str(line);
        self.text.push('\n');
    }

    pub fn blank(&mut self) {
        self.line("");
    }

    pub fn heading(&mut self, title: &str, remark: &str) {
        self.blank();
        self.styled(&format!("{}  ", paint(BOLD, title)), DIM, remark);
    }

    /// Wraps `text` beside `label`, and makes it safe to print.
    pub fn paragraph(&mut self, label: &str, text: &str) {
        self.styled(label, Style::new(), text);
    }

    pub fn styled(&mut self, label: &str, style: Style, text: &str) {
        let indent = display_width(label);
        let options = Options::new(self.columns.saturating_sub(indent).max(30))
            .word_splitter(WordSplitter::NoHyphenation)
            .break_words(false);
        for (number, line) in textwrap::wrap(&printable(text), options).into_iter().enumerate() {
            let margin = if number == 0 { label.to_owned() } else { " ".repeat(indent) };
            if line.is_empty() {
                self.line(margin.trim_end());
            } else {
                self.line(&(margin + &paint(style, line)));
            }
        }
    }

    pub fn advice(&mut self, indent: usize, text: &str) {
        self.paragraph(&format!("{:indent$}→ ", ""), text);
    }

    /// One line, cut to the screen and made safe to print.
    pub fn clipped(&mut self, label: &str, style: Style, text: &str) {
        let room = self.columns.saturating_sub(display_width(label)).max(30);
        let mut text = printable(text).into_owned();
        if text.chars().count() > room {
            text = text.chars().take(room - 1).chain(['…']).collect();
        }
        self.line(&format!("{label}{}", paint(style, text)));
    }

    /// Adds a table, whose first row is its header.
    pub fn table(&mut self, mut table: Table) {
        for (number, line) in table.take_lines().enumerate() {
            self.line(&format!("  {}", if number == 0 { paint(DIM, line) } else { line }));
        }
    }
}
