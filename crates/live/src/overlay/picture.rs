//! Draws the overlay's picture.

use embedded_graphics::mono_font::{MonoTextStyle, iso_8859_1::FONT_6X13};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::Rectangle;
use embedded_graphics::text::{Baseline, Text};
use framelight_wire::control::{Control, OVERLAY_SIDE};
use std::collections::VecDeque;
use std::convert::Infallible;

pub const GRAPH_COLUMNS: usize = 100;
const COLUMN_WIDTH: u32 = 2;
const GRAPH_HEIGHT: u32 = 28;
const MARGIN: u32 = 4;

const GROUND: Rgb888 = Rgb888::new(20, 22, 28);
const GRAPH_GROUND: Rgb888 = Rgb888::new(36, 40, 50);
const BAR: Rgb888 = Rgb888::new(90, 170, 250);
const ALERT: Rgb888 = Rgb888::new(255, 180, 70);
const DIM: Rgb888 = Rgb888::new(150, 156, 168);

pub enum Row {
    Text(String),
    Dim(String),
    Alert(String),
    /// With the value at its top, if that is fixed.
    Graph(VecDeque<f32>, Option<f32>),
}

impl Row {
    fn size(&self) -> Size {
        match self {
            Self::Text(text) | Self::Dim(text) | Self::Alert(text) => Size::new(
                text.chars().count() as u32 * FONT_6X13.character_size.width,
                FONT_6X13.character_size.height,
            ),
            Self::Graph(..) => Size::new(GRAPH_COLUMNS as u32 * COLUMN_WIDTH, GRAPH_HEIGHT + MARGIN),
        }
    }

    fn draw(&self, canvas: &mut Canvas, corner: Point) -> Result<(), Infallible> {
        let mut write = |text, colour| {
            Text::with_baseline(text, corner, MonoTextStyle::new(&FONT_6X13, colour), Baseline::Top)
                .draw(canvas)
                .map(drop)
        };
        let (values, top) = match self {
            Self::Text(text) => return write(text, Rgb888::WHITE),
            Self::Dim(text) => return write(text, DIM),
            Self::Alert(text) => return write(text, ALERT),
            Self::Graph(values, top) => {
                (values, top.unwrap_or_else(|| values.iter().copied().fold(0.0, f32::max) * 1.1))
            }
        };
        let corner = corner + Size::new(0, MARGIN / 2);
        canvas
            .fill_solid(&Rectangle::new(corner, Size::new(self.size().width, GRAPH_HEIGHT)), GRAPH_GROUND)?;
        let first_column = GRAPH_COLUMNS.saturating_sub(values.len()) as u32;
        for (column, value) in (first_column..).zip(values) {
            let height = ((value / top * GRAPH_HEIGHT as f32) as u32).clamp(1, GRAPH_HEIGHT);
            let bar_corner = corner + Size::new(column * COLUMN_WIDTH, GRAPH_HEIGHT - height);
            canvas.fill_solid(&Rectangle::new(bar_corner, Size::new(COLUMN_WIDTH, height)), BAR)?;
        }
        Ok(())
    }
}

struct Canvas {
    size: Size,
    pixels: Vec<[u8; 4]>,
}

fn opaque(colour: Rgb888) -> [u8; 4] {
    [colour.r(), colour.g(), colour.b(), u8::MAX]
}

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        self.size
    }
}

impl DrawTarget for Canvas {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(&mut self, pixels: I) -> Result<(), Infallible> {
        let bounds = self.bounding_box();
        for Pixel(Point { x, y }, colour) in pixels.into_iter().filter(|pixel| bounds.contains(pixel.0)) {
            self.pixels[y as usize * self.size.width as usize + x as usize] = opaque(colour);
        }
        Ok(())
    }
}

/// What does not fit is cut off.
pub fn show(control: &Control, rows: &[Row]) {
    let content = rows
        .iter()
        .map(Row::size)
        .fold(Size::zero(), |all, row| Size::new(all.width.max(row.width), all.height + row.height));
    let longest_side = if rows.is_empty() { 0 } else { OVERLAY_SIDE as u32 };
    let size = (content + Size::new_equal(2 * MARGIN)).component_min(Size::new_equal(longest_side));
    let mut canvas = Canvas { size, pixels: vec![opaque(GROUND); (size.width * size.height) as usize] };
    let mut corner = Point::new_equal(MARGIN as i32);
    for row in rows {
        let Ok(()) = row.draw(&mut canvas, corner);
        corner.y += row.size().height as i32;
    }
    control.show(size.into(), &canvas.pixels);
}
