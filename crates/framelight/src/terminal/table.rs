//! Columns with no borders, which can be printed in batches.

use textwrap::core::display_width;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Align {
    #[default]
    Left,
    Right,
}

#[derive(Default)]
pub struct Table {
    /// Each column's alignment and width. Widths only grow, so later batches line up with earlier ones as far
    /// as they can.
    columns: Vec<(Align, usize)>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A column of names, and then columns of figures.
    pub fn of_figures<'a>(header: impl IntoIterator<Item = &'a str>) -> Self {
        let mut table = Self::default();
        table.row(header.into_iter().map(Into::into));
        for column in 1..table.columns.len() {
            table.align(column, Align::Right);
        }
        table
    }

    fn column(&mut self, index: usize) -> &mut (Align, usize) {
        self.columns.resize(self.columns.len().max(index + 1), Default::default());
        &mut self.columns[index]
    }

    pub fn align(&mut self, column: usize, align: Align) {
        self.column(column).0 = align;
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        /// One very long cell should not pad all the others.
        const WIDEST: usize = 120;
        let cells: Vec<_> = cells.into_iter().collect();
        for (index, cell) in cells.iter().enumerate() {
            let (_, width) = self.column(index);
            *width = display_width(cell).min(WIDEST).max(*width);
        }
        self.rows.push(cells);
    }

    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// Formats and removes the rows that were added since the last call.
    pub fn take_lines(&mut self) -> impl Iterator<Item = String> {
        self.rows.drain(..).map(|cells| {
            let padded = cells.iter().zip(&self.columns).map(|(cell, &(align, width))| {
                let padding = " ".repeat(width.saturating_sub(display_width(cell)));
                if align == Align::Left { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
            });
            padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        })
    }
}
