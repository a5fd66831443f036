//! The operators on fonts and glyphs.
//!
//! A user (Type 3) font draws each glyph with a procedure, which cairo's interpreter runs whenever cairo
//! asks for the glyph. A capture holds no procedures. So each runs once here, before the next text is
//! shown, on a context of its own. Replay keeps the calls on that context until cairo asks.

use super::Outcome;
use super::calls::Argument::{self, Data, Word};
use super::calls::Object;
use super::item::{Array, Dictionary, Item};
use super::machine::{BYTES_PER_STEP, Machine};
use super::operators::OPTIONS;
use super::state::{Context, State, Surface};
use super::strings::{LONGEST_STRING, too_long};
use framelight_api::{Handle, added, cairo};
use std::rc::Rc;

const USER_FONT_TYPE: u32 = 3;
const NO_CHARACTER: u32 = u32::MAX;

/// A glyph of a user font whose procedure has not run yet.
pub struct NewGlyph {
    face: Rc<Object>,
    index: usize,
    dictionary: Rc<Dictionary>,
}

/// Turns an array of glyphs and positions into records of an index, an x and a y.
///
/// A glyph that follows on from the last has no x, and in place of its y, how much further right it lies.
pub fn glyph_records(array: &Array) -> Outcome<Vec<u8>> {
    let mut records = Vec::new();
    let mut position = [0.0; 2];
    let mut put = |index: u64, position: &mut [f64; 2]| {
        if records.len() > LONGEST_STRING {
            return Err(too_long());
        }
        for word in [index, position[0].to_bits(), position[1].to_bits()] {
            records.extend_from_slice(&word.to_le_bytes());
        }
        *position = [f64::NAN, 0.0];
        Ok(())
    };
    let items = array.items.borrow();
    let mut items = items.iter().peekable();
    while let Some(item) = items.next() {
        match item {
            Item::Bytes(indices) => {
                for &index in indices.iter() {
                    put(index.into(), &mut position)?;
                }
            }
            Item::Array(indices) => {
                for index in indices.items.borrow().iter() {
                    let Item::Integer(index) = *index else { break };
                    put(index as u64, &mut position)?;
                }
            }
            Item::Integer(_) | Item::Real(_) => match items.next_if(|next| next.is_number()) {
                Some(y) => position = [item.number()?, y.number()?],
                None if position[0].is_nan() => position[1] += item.number()?,
                None => position[0] += item.number()?,
            },
            _ => {}
        }
    }
    Ok(records)
}

/// An encoding names each glyph by its character, as in `/uni0065` for `A`. The number is decimal.
fn characters(encoding: &Array) -> Vec<u8> {
    let character = |name: &Item| name.key().ok()?.strip_prefix("uni")?.parse().ok();
    let names = encoding.items.borrow();
    names.iter().flat_map(|name| character(name).unwrap_or(NO_CHARACTER).to_le_bytes()).collect()
}

fn metrics<const N: usize>(dictionary: &Dictionary) -> Argument<'static> {
    dictionary.numbers::<N>("metrics").map_or(Argument::NULL, |values| Argument::doubles(&values))
}

impl Machine<'_> {
    pub fn options(&mut self, dictionary: &Dictionary) -> Rc<Object> {
        let options = self.calls.object(Handle::Options);
        let mut arguments = vec![Word(options.address)];
        arguments.extend(OPTIONS.map(|key| Word(dictionary.whole(key).unwrap_or(0).into())));
        arguments.push(Argument::NULL);
        self.calls.add(added::CAIRO_OPTIONS, &arguments);
        options
    }

    pub fn font(&mut self) -> Outcome<()> {
        let [dictionary] = self.take()?;
        let dictionary = dictionary.dictionary()?;
        let face = self.calls.object(Handle::Face);
        face.state.replace(State::Font(dictionary.clone()));
        if dictionary.whole("type") == Some(USER_FONT_TYPE) {
            self.describe_user_face(&face, dictionary)?;
        } else {
            self.describe_face(&face, dictionary)?;
        }
        self.push(Item::Object(face))
    }

    /// The face has a name in fontconfig's form, or else a file.
    fn describe_face(&mut self, face: &Object, dictionary: &Dictionary) -> Outcome<()> {
        let pattern = dictionary.bytes("pattern");
        let file = dictionary.bytes("source").filter(|_| pattern.is_none());
        let given_bytes = pattern.as_ref().or(file.as_ref()).map_or(0, |given| given.len());
        self.spend_in_procedure(given_bytes / BYTES_PER_STEP)?;
        let arguments = [
            Word(face.address),
            pattern.as_ref().map_or(Argument::NULL, |pattern| Data(pattern.as_slice().into())),
            Word(dictionary.whole("index").unwrap_or(0).into()),
            Word(dictionary.whole("flags").unwrap_or(0).into()),
            file.as_ref().map_or(Argument::NULL, |file| Data(file.as_slice().into())),
            Word(file.as_ref().map_or(0, |file| file.len() as u64)),
        ];
        self.calls.add(added::CAIRO_FACE, &arguments);
        Ok(())
    }

    fn describe_user_face(&mut self, face: &Rc<Object>, dictionary: &Dictionary) -> Outcome<()> {
        let characters = match dictionary.get("encoding") {
            Some(encoding) => Some(characters(encoding.array()?)),
            None => None,
        };
        let length = characters.as_ref().map_or(0, Vec::len);
        self.spend_in_procedure(length)?;
        let characters = characters.map_or(Argument::NULL, |characters| Data(characters.into()));
        let arguments = [Word(face.address), metrics::<5>(dictionary), characters, Word(length as u64)];
        self.calls.add(added::CAIRO_USER_FACE, &arguments);

        let Some(glyphs) = dictionary.get("glyphs") else { return Ok(()) };
        self.note_cycle(&glyphs);
        let glyphs = glyphs.array()?;
        glyphs.fonts.borrow_mut().push(face.clone());
        for (index, glyph) in glyphs.items.borrow().iter().enumerate() {
            self.note_glyph(face, index, glyph)?;
        }
        Ok(())
    }

    /// The font's array of glyphs has a new member.
    pub fn note_glyph(&mut self, face: &Rc<Object>, index: usize, glyph: &Item) -> Outcome<()> {
        if let Item::Dictionary(dictionary) = glyph {
            self.new_glyphs.push(NewGlyph { face: face.clone(), index, dictionary: dictionary.clone() });
        }
        self.spend(1)
    }

    pub fn define_glyphs(&mut self) -> Outcome<()> {
        for NewGlyph { face, index, dictionary } in std::mem::take(&mut self.new_glyphs) {
            let render = dictionary.get("render").ok_or("it needs a /render in each glyph")?;
            let cr = self.calls.object(Handle::Context);
            let target = Surface::new(cairo::RECORDING, cairo::A8, [0; 2]);
            cr.state.replace(State::Context(Context::new(target.into()).into()));
            let address = cr.address;
            let arguments =
                [Word(face.address), Word(index as u64), Word(address), metrics::<6>(&dictionary)];
            self.calls.add(added::CAIRO_GLYPH, &arguments);
            self.push(Item::Object(cr.clone()))?;
            self.run_procedure(render.procedure()?)?;
            self.discard(1)?;
            self.calls.end_dropped_objects();
            // The procedure may have kept its context, but the glyph ends here.
            if Rc::strong_count(&cr) > 1 {
                self.calls.add(added::CAIRO_END, &[Word(address)]);
            }
            drop(cr);
            self.calls.end_dropped_objects();
        }
        Ok(())
    }

    /// The text and its clusters change no pixel.
    pub fn show_text_glyphs(&mut self) -> Outcome<()> {
        let [_text, glyphs, _clusters, _direction] = self.take()?;
        self.push(glyphs)?;
        self.call_named("cairo_show_glyphs")
    }
}
