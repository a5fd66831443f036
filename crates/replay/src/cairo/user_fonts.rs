//! User fonts, whose glyphs are drawn by calls of cairo.
//!
//! cairo asks for a glyph when it needs it, for each size and perhaps more than once, on a context of its
//! own. So the calls on a glyph's context are not run where the capture has them. They are kept as steps,
//! with the objects that they use, and so are the calls on whatever those steps give.

use super::advances::Advances;
use super::held::Held;
use super::library::Cairo;
use crate::callers::{MOST_WORDS, Target};
use framelight_api::{Function, Handle};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;

const SUCCESS: u32 = 0;
const USER_FONT_ERROR: u32 = 27;
const USER_FONT_TYPE: u32 = 4;

/// Its address names a face's `UserFont` among cairo's user data.
static KEY: i32 = 0;

thread_local! {
    /// cairo's callbacks have no argument that leads to the library.
    static LIBRARY: RefCell<Option<Rc<Cairo>>> = const { RefCell::new(None) };
}

pub enum Argument {
    Word(u64),
    Object(Rc<Held>),
    /// The glyph's context or what an earlier step gave, by its address in the capture.
    Local(Handle, u64),
    Memory(Vec<u64>),
}

pub struct Step {
    pub function: &'static Function,
    pub target: Target,
    pub arguments: Vec<Argument>,
    /// The address in the capture of what it gives.
    pub result: u64,
}

pub struct Glyph {
    /// The address of its context in the capture.
    context: u64,
    extents: Option<[f64; 6]>,
    pub steps: RefCell<Vec<Step>>,
}

struct UserFont {
    extents: Option<[f64; 5]>,
    /// By glyph. Without them, a character is its own glyph.
    characters: Option<Vec<u32>>,
    glyphs: RefCell<FxHashMap<u64, Rc<Glyph>>>,
}

impl Glyph {
    /// `None` if a step lacks an object.
    fn draw(&self, c: &Rc<Cairo>, cr: u64) -> Option<()> {
        let mut locals = FxHashMap::default();
        locals.insert(self.context, Held::new(c, Handle::Context, c.cairo_reference(cr)));
        for step in self.steps.borrow().iter() {
            let mut words = [0; MOST_WORDS];
            let mut placed_glyphs = Vec::new();
            for (place, (param, argument)) in step.function.params.iter().zip(&step.arguments).enumerate() {
                words[place] = match argument {
                    Argument::Word(word) => *word,
                    Argument::Object(held) => held.object,
                    Argument::Local(kind, address) => {
                        locals.get(address).filter(|held| held.kind == *kind)?.object
                    }
                    Argument::Memory(glyphs) if param.name == "glyphs" => {
                        placed_glyphs.clone_from(glyphs);
                        Advances::default().place(c, words[0], &mut placed_glyphs);
                        placed_glyphs.as_ptr() as u64
                    }
                    Argument::Memory(memory) => memory.as_ptr() as u64,
                };
            }
            // SAFETY: the caller is the function's own, and the step holds its objects and its memory.
            let made = unsafe { step.target.call(&words) };
            if let Some(held) = Held::result(c, step.function, made) {
                locals.insert(step.result, held);
            }
        }
        Some(())
    }
}

/// Runs `action` if the face is one of those that `create` made.
fn with_font<R>(c: &Cairo, face: u64, action: impl FnOnce(&UserFont) -> Option<R>) -> Option<R> {
    let font = c.cairo_font_face_get_user_data(face, &KEY) as *const UserFont;
    // SAFETY: only `create` sets data under this key, and it lasts as long as the face, which is held.
    action(unsafe { font.as_ref() }?)
}

/// Answers a callback of cairo's with a status.
fn answer(scaled_font: u64, action: impl FnOnce(&Rc<Cairo>, &UserFont) -> Option<()>) -> u32 {
    let Some(c) = LIBRARY.with_borrow(Clone::clone) else { return USER_FONT_ERROR };
    let face = c.cairo_scaled_font_get_font_face(scaled_font);
    with_font(&c, face, |font| action(&c, font)).map_or(USER_FONT_ERROR, |()| SUCCESS)
}

extern "C" fn initialise(scaled_font: u64, _cr: u64, extents: &mut [f64; 5]) -> u32 {
    answer(scaled_font, |_, font| {
        *extents = font.extents.unwrap_or(*extents);
        Some(())
    })
}

extern "C" fn find_glyph(scaled_font: u64, character: u64, index: &mut u64) -> u32 {
    answer(scaled_font, |_, font| {
        *index = match &font.characters {
            Some(characters) => characters.iter().position(|&own| u64::from(own) == character)? as u64,
            None => character,
        };
        Some(())
    })
}

extern "C" fn render(scaled_font: u64, index: u64, cr: u64, extents: &mut [f64; 6]) -> u32 {
    answer(scaled_font, |c, font| {
        let Some(glyph) = font.glyphs.borrow().get(&index).cloned() else { return Some(()) };
        *extents = glyph.extents.unwrap_or(*extents);
        glyph.draw(c, cr)
    })
}

unsafe extern "C" fn free(font: u64) {
    // SAFETY: cairo calls this once, with the box that `create` gave it.
    drop(unsafe { Box::from_raw(font as *mut UserFont) });
}

pub fn create(c: &Rc<Cairo>, extents: Option<[f64; 5]>, characters: Option<Vec<u32>>) -> Held {
    LIBRARY.set(Some(c.clone()));
    let font = Box::new(UserFont { extents, characters, glyphs: RefCell::default() });
    let face = c.cairo_user_font_face_create();
    c.cairo_font_face_set_user_data(face, &KEY, Box::into_raw(font) as u64, free);
    c.cairo_user_font_face_set_init_func(face, initialise);
    c.cairo_user_font_face_set_unicode_to_glyph_func(face, find_glyph);
    c.cairo_user_font_face_set_render_glyph_func(face, render);
    Held::new(c, Handle::Face, face)
}

/// The glyph has no steps yet. `None` if the face is no user font.
pub fn add_glyph(
    c: &Cairo,
    face: u64,
    index: u64,
    context: u64,
    extents: Option<[f64; 6]>,
) -> Option<Rc<Glyph>> {
    with_font(c, face, |font| {
        let glyph = Rc::new(Glyph { context, extents, steps: RefCell::default() });
        font.glyphs.borrow_mut().insert(index, glyph.clone());
        Some(glyph)
    })
}

/// A glyph may not use one, since cairo would wait for ever if that led back to the glyph's own font.
pub fn is_user_font(c: &Cairo, held: &Held) -> bool {
    match held.kind {
        Handle::Face => c.cairo_font_face_get_type(held.object) == USER_FONT_TYPE,
        Handle::Font => c.cairo_scaled_font_get_type(held.object) == USER_FONT_TYPE,
        _ => false,
    }
}
