//! A reference to one of cairo's objects.

use super::library::Cairo;
use framelight_api::{Function, Handle, Kind};
use std::rc::Rc;

pub struct Held {
    cairo: Rc<Cairo>,
    pub kind: Handle,
    pub object: u64,
}

impl Held {
    /// Takes over a reference that the caller has.
    pub fn new(cairo: &Rc<Cairo>, kind: Handle, object: u64) -> Self {
        Self { cairo: cairo.clone(), kind, object }
    }

    /// The object that a function gave, if it gives one. What a getter gives is only lent.
    pub fn result(cairo: &Rc<Cairo>, function: &Function, made: u64) -> Option<Self> {
        let kind = function.result.and_then(Kind::handle)?;
        let object = match kind {
            _ if !function.effects().lends_result => made,
            Handle::Surface => cairo.cairo_surface_reference(made),
            Handle::Pattern => cairo.cairo_pattern_reference(made),
            Handle::Face => cairo.cairo_font_face_reference(made),
            _ => cairo.cairo_scaled_font_reference(made),
        };
        Some(Self::new(cairo, kind, object))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let c = &self.cairo;
        match self.kind {
            Handle::Context => c.cairo_destroy(self.object),
            Handle::Surface => c.cairo_surface_destroy(self.object),
            Handle::Pattern => c.cairo_pattern_destroy(self.object),
            Handle::Face => c.cairo_font_face_destroy(self.object),
            Handle::Font => c.cairo_scaled_font_destroy(self.object),
            Handle::Options => c.cairo_font_options_destroy(self.object),
        }
    }
}
