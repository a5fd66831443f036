//! The operators that stand for calls of cairo.

use super::calls::Argument::{self, Data, Word};
use super::calls::Object;
use super::machine::{Item, Machine};
use super::operators::{GETTERS, OPTIONS, keeps_subject};
use super::pixels;
use super::scanner::{Outcome, inflated};
use framelight_api::{FUNCTIONS, Group, Handle, Kind, Scalar, added, cairo};
use std::collections::BTreeMap;
use std::io::Write;
use std::rc::Rc;

type Members = BTreeMap<Rc<str>, Item>;

fn object(item: &Item, kind: Handle) -> Outcome<&Rc<Object>> {
    match item {
        Item::Object(object) if object.kind == kind => Ok(object),
        _ => Err(format!("it needs a {kind:?}").to_lowercase()),
    }
}

fn members(item: &Item) -> Outcome<&Members> {
    if let Item::Dictionary(members, _) = item { Ok(members) } else { Err("it needs a dictionary".into()) }
}

fn whole(members: &Members, key: &str, usual: u32) -> u32 {
    members.get(key).and_then(|item| item.number().ok()).map_or(usual, |number| number.ceil() as u32)
}

fn bytes<'a>(members: &'a Members, key: &str) -> Option<&'a [u8]> {
    if let Item::Bytes(bytes) = members.get(key)? { Some(bytes) } else { None }
}

fn numbers(item: &Item) -> Outcome<Vec<f64>> {
    match item {
        Item::Matrix(values) => Ok(values.to_vec()),
        Item::Array(items, _) => items.iter().map(Item::number).collect(),
        _ => Err("it needs an array or a matrix".into()),
    }
}

fn matrix(item: &Item) -> Outcome<[f64; 6]> {
    numbers(item)?.try_into().map_err(|_| "it needs six numbers".into())
}

fn packed(values: &[f64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// A glyph that follows on from the last has no x, and in place of its y, how much further right it lies.
fn glyphs(item: &Item) -> Outcome<Vec<u8>> {
    let Item::Array(items, _) = item else { return Err("it needs an array of glyphs".into()) };
    let (mut records, mut place, mut items) = (Vec::new(), [0.0; 2], items.iter().peekable());
    while let Some(item) = items.next() {
        let indices: Vec<u64> = match item {
            Item::Bytes(bytes) => bytes.iter().map(|&byte| byte.into()).collect(),
            Item::Array(..) => numbers(item)?.into_iter().map(|index| index as u64).collect(),
            _ => {
                match items.next_if(|next| next.number().is_ok()) {
                    Some(y) => place = [item.number()?, y.number()?],
                    None => place[usize::from(place[0].is_nan())] += item.number()?,
                }
                continue;
            }
        };
        for index in indices {
            records.extend(
                index
                    .to_le_bytes()
                    .into_iter()
                    .chain(packed(&std::mem::replace(&mut place, [f64::NAN, 0.0]))),
            );
        }
    }
    Ok(records)
}

impl<W: Write> Machine<W> {
    pub fn draw(&mut self, name: &str) -> Outcome<()> {
        let made = match name {
            "identity" => Item::Matrix([1.0, 0.0, 0.0, 1.0, 0.0, 0.0]),
            "matrix" if matches!(self.stack.last(), Some(Item::Array(..))) => {
                Item::Matrix(matrix(&self.take::<1>()?[0])?)
            }
            "matrix" => Item::Matrix(matrix(&Item::Array(self.take::<6>()?.into(), 1))?),
            "image" | "surface" => self
                .take()
                .and_then(|[described]| self.surface(members(&described)?, name == "image"))
                .map(Item::Object)?,
            "font" => self.take().and_then(|[described]| Ok(self.face(members(&described)?)))?,
            "filter" => match self.take()? {
                [Item::Bytes(bytes), _] => Item::Bytes(inflated(&bytes).map_or(bytes, Into::into)),
                _ => return Err("it needs a string".into()),
            },
            "get" => {
                let [Item::Literal(key)] = self.take()? else { return Err("it needs a /name".into()) };
                let (_, function) = GETTERS
                    .iter()
                    .find(|(known, _)| **known == *key)
                    .ok_or(format!("it cannot give /{key} without drawing"))?;
                let cr = object(&self.stack[self.last(1)?], Handle::Context)?.address;
                self.calls.call_named(function, &[Word(cr)]).map_or(Item::Null, Item::Object)
            }
            "record" => {
                let [content, bounds] = self.take()?;
                let bounds = numbers(&bounds).map(|given| {
                    packed(&[&[0.0; 2][..if given.len() == 2 { 2 } else { 0 }], &given].concat())
                })?;
                let arguments = [
                    Word(content.number()? as u64),
                    if bounds.len() == 32 { Data(&bounds) } else { Word(0) },
                ];
                self.calls
                    .call_named("cairo_recording_surface_create", &arguments)
                    .inspect(|made| made.shape.set([cairo::RECORDING, 0, 0]))
                    .map_or(Item::Null, Item::Object)
            }
            "map-to-image" => self.map()?,
            _ => return self.draw_on_subject(name),
        };
        self.stack.push(made);
        Ok(())
    }

    fn draw_on_subject(&mut self, name: &str) -> Outcome<()> {
        match name {
            // These would write files, or only matter to one that is written.
            "write-to-png" | "write-to-script" => self.take::<1>().map(drop),
            "set-mime-data" => self.take::<2>().map(drop),
            "set-source-image" | "unmap-image" => self.take().and_then(|[image]| self.paste(&image)),
            "set" => match self.take()? {
                [Item::Literal(key), value] => {
                    self.stack.push(value);
                    self.plain(&format!("set-{key}"))
                }
                _ => Err("it needs a /name".into()),
            },
            "similar" => {
                let start = self.last(3)?;
                self.stack[start..].rotate_right(1);
                self.call(framelight_api::find(b"cairo_surface_create_similar").unwrap_or_default())
            }
            "g" | "a" => {
                let [value] = self.take()?;
                let colour = if name == "g" {
                    [value.clone(), value.clone(), value, Item::Real(1.0)]
                } else {
                    [Item::Real(0.0), Item::Real(0.0), Item::Real(0.0), value]
                };
                self.stack.extend(colour);
                self.plain("rgba")
            }
            "set-dash" => {
                let [dashes, offset] = self.take()?;
                let (dashes, cr) =
                    (numbers(&dashes)?, object(&self.stack[self.last(1)?], Handle::Context)?.address);
                self.calls.call_named(
                    "cairo_set_dash",
                    &[
                        Word(cr),
                        Data(&packed(&dashes)),
                        Word(dashes.len() as u64),
                        Word(offset.number()?.to_bits()),
                    ],
                );
                Ok(())
            }
            "show-text-glyphs" => {
                let [_, shown, _, _] = self.take()?;
                self.stack.push(shown);
                self.plain("show-glyphs")
            }
            "translate"
                if self.last(3).is_ok_and(|start| object(&self.stack[start], Handle::Pattern).is_ok()) =>
            {
                // cairo-trace does this only to a new pattern, whose matrix is the identity.
                let [x, y] = self.take()?;
                self.stack.push(Item::Matrix([1.0, 0.0, 0.0, 1.0, x.number()?, y.number()?]));
                self.plain("set-matrix")
            }
            _ => self.plain(name),
        }
    }

    fn plain(&mut self, name: &str) -> Outcome<()> {
        let numbers = self.plain.get(name).ok_or_else(|| format!("there is no operator `{name}`"))?;
        let fits = |&&number: &&usize| {
            let params = FUNCTIONS[number].params;
            params
                .first()
                .and_then(|first| first.kind.handle())
                .zip(self.last(params.len()).ok())
                .is_some_and(|(kind, start)| object(&self.stack[start], kind).is_ok())
        };
        self.call(*numbers.iter().find(fits).unwrap_or(&numbers[0]))
    }

    fn call(&mut self, number: usize) -> Outcome<()> {
        let function = &FUNCTIONS[number];
        let has_glyphs = function.position("num_glyphs").is_some();
        let start = self.last(function.params.len() - usize::from(has_glyphs))?;
        let (operands, mut given, mut options) = (self.stack.split_off(start), Vec::new(), None);
        for (param, operand) in function.params.iter().zip(&operands) {
            given.push(match (param.kind, param.kind.handle(), operand) {
                (_, Some(Handle::Options), _) => Ok(options.insert(self.options(members(operand)?)).address),
                // A font that the script could not describe.
                (_, Some(_), Item::Null) => Ok(0),
                (_, Some(kind), _) => Ok(object(operand, kind)?.address),
                (Kind::Value(value), ..) if value.scalar == Scalar::F64 => Ok(operand.number()?.to_bits()),
                (Kind::Value(_), ..) => Ok(operand.number()? as i64 as u64),
                (Kind::Text { .. }, _, Item::Bytes(text)) => Err(text.to_vec()),
                (Kind::Text { .. }, ..) => return Err("it needs a string".into()),
                (Kind::In(..), ..) => Err(packed(&matrix(operand)?)),
                _ => Err(glyphs(operand)?),
            });
        }
        let count = given
            .last()
            .and_then(|last| last.as_ref().err())
            .filter(|_| has_glyphs)
            .map(|records| Word((records.len() / cairo::GLYPH_BYTES) as u64));
        let arguments: Vec<Argument> = given
            .iter()
            .map(|given| given.as_ref().map_or_else(|data| Data(data), |&word| Word(word)))
            .chain(count)
            .collect();
        let result = self.calls.call(number, &arguments);
        if let (Some(made), Some(Item::Object(subject))) = (&result, operands.first()) {
            let side = |name| {
                function.position(name).and_then(|place| operands[place].number().ok()).unwrap_or(0.0) as u32
            };
            made.shape.set([
                if function.name.ends_with("image") { cairo::IMAGE } else { subject.shape.get()[0] },
                side("width"),
                side("height"),
            ]);
            (made.kind == Handle::Context).then(|| self.calls.note_target(subject));
        }
        self.stack.extend(
            operands.into_iter().take(keeps_subject(function).into()).chain(result.map(Item::Object)),
        );
        Ok(())
    }

    fn options(&mut self, members: &Members) -> Rc<Object> {
        let options = self.calls.object(Handle::Options);
        let words = OPTIONS.map(|key| u64::from(whole(members, key, 0)));
        self.calls.add(
            added::CAIRO_OPTIONS,
            &[options.address].into_iter().chain(words).chain([0]).map(Word).collect::<Vec<_>>(),
        );
        options
    }

    fn face(&mut self, members: &Members) -> Item {
        let (face, [pattern, file]) =
            (self.calls.object(Handle::Face), ["pattern", "source"].map(|key| bytes(members, key)));
        let ([index, flags], data) =
            (["index", "flags"].map(|key| Word(whole(members, key, 0).into())), |given: Option<_>| {
                given.map_or(Word(0), Data)
            });
        self.calls.add(
            added::CAIRO_FACE,
            &[
                Word(face.address),
                data(pattern),
                index,
                flags,
                data(file),
                Word(file.map_or(0, <[u8]>::len) as u64),
            ],
        );
        Item::Object(face)
    }

    fn describe(&mut self, backend: u32, content: u32, format: u32, [width, height]: [u32; 2]) -> Rc<Object> {
        let surface = self.calls.object(Handle::Surface);
        surface.shape.set([backend, width, height]);
        self.calls.add(
            added::CAIRO_SURFACE,
            &[surface.address, backend.into(), content.into(), format.into(), width.into(), height.into()]
                .map(Word),
        );
        surface
    }

    fn surface(&mut self, members: &Members, is_image: bool) -> Outcome<Rc<Object>> {
        let (content, mut size) = (
            whole(members, "content", cairo::COLOR_ALPHA),
            ["width", "height"].map(|key| whole(members, key, 0)),
        );
        let (mut format, mut data) = (whole(members, "format", cairo::ARGB32), None);
        if size.iter().any(|&side| side > cairo::LONGEST_SIDE) {
            return Err(format!("it takes sides of up to {} pixels", cairo::LONGEST_SIDE));
        }
        match (bytes(members, "source"), bytes(members, "mime-type")) {
            (Some(file), Some(b"image/png")) => {
                (format, (size, data)) = (
                    cairo::ARGB32,
                    pixels::from_png(file)
                        .map(|(size, data)| (size, Some(data)))
                        .ok_or("it has a damaged PNG file")?,
                )
            }
            (Some(raw), None) => {
                data = Some(pixels::from_script(raw, format, size).ok_or("it has too few pixels")?)
            }
            _ => {}
        }
        let is_named = |&&(value, _): &&(u32, &str)| matches!(members.get("type"), Some(Item::Literal(name)) if name.eq_ignore_ascii_case(cairo::short_name(Group::CairoSurfaceType, value)));
        let backend = Group::CairoSurfaceType
            .members()
            .iter()
            .find(is_named)
            .map_or(cairo::SCRIPT, |&(value, _)| value);
        let surface = if is_image {
            self.describe(cairo::IMAGE, cairo::content_of(format), format, size)
        } else {
            self.describe(backend, content, cairo::format_for(content), size)
        };
        if let Some(data) = data {
            let words = [
                surface.address,
                0,
                0,
                format.into(),
                size[0].into(),
                size[1].into(),
                cairo::row_bytes(format, size[0]).unwrap_or(0) as u64,
            ];
            self.calls.add(
                added::CAIRO_PIXELS,
                &words
                    .into_iter()
                    .map(Word)
                    .chain([Data(&data), Word(data.len() as u64)])
                    .collect::<Vec<_>>(),
            );
        }
        for (key, function) in [
            ("device-offset", "cairo_surface_set_device_offset"),
            ("device-scale", "cairo_surface_set_device_scale"),
        ] {
            if let Some(&[x, y]) = members.get(key).map(numbers).transpose()?.as_deref() {
                self.calls.call_named(function, &[surface.address, x.to_bits(), y.to_bits()].map(Word));
            }
        }
        Ok(surface)
    }

    /// The image starts as a copy of that part of the surface.
    fn map(&mut self) -> Outcome<Item> {
        let [bounds] = self.take()?;
        let surface = object(&self.stack[self.last(1)?], Handle::Surface)?.clone();
        let [_, width, height] = surface.shape.get().map(f64::from);
        let [x, y, width, height] = numbers(&bounds)?.try_into().unwrap_or([0.0, 0.0, width, height]);
        let image =
            self.describe(cairo::IMAGE, cairo::COLOR_ALPHA, cairo::ARGB32, [width as u32, height as u32]);
        self.calls.call_named(
            "cairo_surface_set_device_offset",
            &[image.address, (-x).to_bits(), (-y).to_bits()].map(Word),
        );
        self.calls.add(added::CAIRO_COPY, &[image.address, surface.address].map(Word));
        Ok(Item::Object(image))
    }

    fn paste(&mut self, image: &Item) -> Outcome<()> {
        let surfaces =
            [object(&self.stack[self.last(1)?], Handle::Surface)?, object(image, Handle::Surface)?];
        self.calls.add(added::CAIRO_COPY, &surfaces.map(|surface| Word(surface.address)));
        Ok(())
    }
}
