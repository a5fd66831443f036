//! Places the glyphs of a script, which leaves out the place of one that follows on from the last.

use super::held::Held;
use super::library::Cairo;
use framelight_api::Handle;
use rustc_hash::FxHashMap;
use std::rc::Rc;

const MOST_FONTS: usize = 64;

struct Font {
    /// While it is held, its address means no other font.
    _held: Held,
    advances: FxHashMap<u64, [f64; 2]>,
}

/// How far each glyph moves the pen, for the scaled fonts that were used of late.
#[derive(Default)]
pub struct Advances {
    fonts: FxHashMap<u64, Font>,
}

impl Advances {
    /// A glyph without a place has no x, and in place of its y, how much further right it lies.
    pub fn place(&mut self, c: &Rc<Cairo>, cr: u64, glyphs: &mut [u64]) {
        let glyphs: &mut [[u64; 3]] = glyphs.as_chunks_mut().0;
        let has_no_place = |glyph: &[u64; 3]| f64::from_bits(glyph[1]).is_nan();
        if !glyphs.iter().any(has_no_place) {
            return;
        }
        if self.fonts.len() >= MOST_FONTS {
            self.fonts.clear();
        }
        let scaled_font = c.cairo_get_scaled_font(cr);
        let font = self.fonts.entry(scaled_font).or_insert_with(|| Font {
            _held: Held::new(c, Handle::Font, c.cairo_scaled_font_reference(scaled_font)),
            advances: FxHashMap::default(),
        });
        for place in 1..glyphs.len() {
            if !has_no_place(&glyphs[place]) {
                continue;
            }
            let last = glyphs[place - 1];
            let [right, down] = *font.advances.entry(last[0]).or_insert_with(|| {
                let mut extents = [0.0; 6];
                c.cairo_scaled_font_glyph_extents(scaled_font, &last, 1, &mut extents);
                [extents[4], extents[5]]
            });
            let [index, _, further] = glyphs[place];
            let x = f64::from_bits(last[1]) + right + f64::from_bits(further);
            let y = f64::from_bits(last[2]) + down;
            glyphs[place] = [index, x.to_bits(), y.to_bits()];
        }
    }
}
