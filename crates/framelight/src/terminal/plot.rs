//! Frame times as a few rows of block characters.

use super::{BAD, DIM, Screen, paint};
use framelight_analysis::frames::Bar;
use framelight_analysis::units;

const ROWS: u64 = 3;
pub const LEVELS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MARGIN: usize = 10;

pub fn draw(screen: &mut Screen, bars: &[Bar]) {
    let width = bars.len().min(screen.columns - MARGIN - 2);
    // A column shows its worst frame, so that a spike survives.
    let column = |index: usize| {
        bars[index * bars.len() / width..(index + 1) * bars.len() / width].iter().copied().reduce(Bar::worse)
    };
    let columns: Vec<_> = (0..width).filter_map(column).collect();
    let top_ns = columns.iter().map(|bar| bar.dur_ns).max().unwrap_or(0).max(1);
    for row in (0..ROWS).rev() {
        let cell = |bar: &Bar| {
            let eighths = (bar.dur_ns as f64 / top_ns as f64 * (ROWS * 8) as f64).ceil().max(1.0) as u64;
            let block = LEVELS[eighths.saturating_sub(row * 8).min(8) as usize];
            if bar.cause.is_some() && block != ' ' { paint(BAD, block) } else { block.into() }
        };
        let label = match row {
            0 => "0".into(),
            _ if row == ROWS - 1 => units::duration(top_ns),
            _ => String::new(),
        };
        let cells: String = columns.iter().map(cell).collect();
        screen.line(&format!("{}{}", paint(DIM, format!("{label:>0$} │", MARGIN - 1)), cells.trim_end()));
    }
}
