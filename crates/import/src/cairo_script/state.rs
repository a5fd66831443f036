//! What a script can ask about cairo's objects. cairo is not there while a script is read, so the
//! answers are worked out from the calls.

use super::item::{Dictionary, Item};
use framelight_api::cairo;
use std::cell::Cell;
use std::rc::Rc;

const EXTEND_NONE: u32 = 0;
const EXTEND_PAD: u32 = 3;
const FILTER_GOOD: u32 = 1;
const LINEAR: u32 = 2;
const RADIAL: u32 = 3;

/// `xx`, `yx`, `xy`, `yy`, `x0` and `y0`.
#[derive(Clone, Copy)]
pub struct Matrix(pub [f64; 6]);

impl Matrix {
    pub const IDENTITY: Self = Self([1.0, 0.0, 0.0, 1.0, 0.0, 0.0]);

    /// The matrix of `translate`, `scale`, `rotate` or `transform` with these operands.
    pub fn of(operator: &str, operands: &[Item]) -> Option<Self> {
        let number = |index: usize| operands.get(index)?.number().ok();
        Some(match operator {
            "translate" => Self([1.0, 0.0, 0.0, 1.0, number(0)?, number(1)?]),
            "scale" => Self([number(0)?, 0.0, 0.0, number(1)?, 0.0, 0.0]),
            "rotate" => {
                let (sine, cosine) = number(0)?.sin_cos();
                Self([cosine, sine, -sine, cosine, 0.0, 0.0])
            }
            _ => operands.first()?.matrix().ok()?,
        })
    }

    fn distance(self, [x, y]: [f64; 2]) -> [f64; 2] {
        let [xx, yx, xy, yy, ..] = self.0;
        [xx * x + xy * y, yx * x + yy * y]
    }

    fn point(self, point: [f64; 2]) -> [f64; 2] {
        let [x, y] = self.distance(point);
        [x + self.0[4], y + self.0[5]]
    }

    /// The matrix that applies this one and then `next`.
    pub fn then(self, next: Self) -> Self {
        let [xx, yx, xy, yy, x0, y0] = self.0;
        let [xx, yx] = next.distance([xx, yx]);
        let [xy, yy] = next.distance([xy, yy]);
        let [x0, y0] = next.point([x0, y0]);
        Self([xx, yx, xy, yy, x0, y0])
    }

    /// A matrix that has no inverse stays as it is.
    pub fn inverse(self) -> Self {
        let [xx, yx, xy, yy, x0, y0] = self.0;
        let determinant = xx * yy - yx * xy;
        if determinant == 0.0 {
            return self;
        }
        Self([yy, -yx, -xy, xx, xy * y0 - yy * x0, yx * x0 - xx * y0].map(|value| value / determinant))
    }
}

pub struct Surface {
    pub backend: u32,
    pub format: u32,
    pub size: [u32; 2],
    pub device_offset: Cell<[f64; 2]>,
    pub device_scale: Cell<[f64; 2]>,
    /// The dictionary from which the surface was made.
    pub dictionary: Option<Rc<Dictionary>>,
}

impl Surface {
    pub fn new(backend: u32, format: u32, size: [u32; 2]) -> Self {
        Self {
            backend,
            format,
            size,
            device_offset: Cell::default(),
            device_scale: Cell::new([1.0; 2]),
            dictionary: None,
        }
    }
}

pub struct Pattern {
    pub kind: u32,
    pub matrix: Cell<Matrix>,
    pub extend: Cell<u32>,
    pub filter: Cell<u32>,
}

impl Pattern {
    fn new(kind: u32) -> Rc<Self> {
        let extend = if kind == cairo::SURFACE { EXTEND_NONE } else { EXTEND_PAD };
        Rc::new(Self {
            kind,
            matrix: Matrix::IDENTITY.into(),
            extend: extend.into(),
            filter: FILTER_GOOD.into(),
        })
    }
}

/// What `save` keeps.
#[derive(Clone)]
struct Settings {
    matrix: Matrix,
    source: Rc<Pattern>,
    font: Option<Rc<Dictionary>>,
}

pub struct Context {
    target: Rc<Surface>,
    settings: Settings,
    saved: Vec<Settings>,
    /// The current point, in device space. It is unknown after text, since that takes the font to measure.
    point: Option<[f64; 2]>,
    /// Where the sub-path began, if there is one.
    start: Option<[f64; 2]>,
}

impl Context {
    pub fn new(target: Rc<Surface>) -> Self {
        let settings = Settings { matrix: Matrix::IDENTITY, source: Pattern::new(cairo::SOLID), font: None };
        Self { target, settings, saved: Vec::new(), point: None, start: None }
    }

    pub fn current_point(&self) -> Option<[f64; 2]> {
        if self.start.is_none() {
            return Some([0.0; 2]);
        }
        // cairo keeps a path in 256ths of a pixel.
        let point = self.point?.map(|value| (value * 256.0).round_ties_even() / 256.0);
        Some(self.settings.matrix.inverse().point(point))
    }

    fn go_to(&mut self, point: [f64; 2], begins_sub_path: bool) {
        self.point = Some(self.settings.matrix.point(point));
        if begins_sub_path || self.start.is_none() {
            self.start = self.point;
        }
    }

    /// `operands` are those after the context. Returns the state of what the call gives.
    fn follow(&mut self, function: &str, operands: &[Item]) -> Option<State> {
        let number = |index: usize| operands.get(index)?.number().ok();
        let pair = |index: usize| Some([number(index)?, number(index + 1)?]);
        match function {
            "line_to" => self.go_to(pair(0)?, false),
            "move_to" | "rectangle" => self.go_to(pair(0)?, true),
            "curve_to" => {
                self.go_to(pair(0)?, false);
                self.go_to(pair(4)?, false);
            }
            "rel_move_to" | "rel_line_to" | "rel_curve_to" => {
                let [right, down] = self.settings.matrix.distance(pair(operands.len() - 2)?);
                self.point = self.point.map(|[x, y]| [x + right, y + down]);
                if function == "rel_move_to" {
                    self.start = self.point.or(self.start);
                }
            }
            "arc" | "arc_negative" => {
                let [x, y] = pair(0)?;
                let radius = number(2)?;
                for angle in pair(3)? {
                    self.go_to([x + radius * angle.cos(), y + radius * angle.sin()], false);
                }
            }
            "close_path" => self.point = self.start,
            "new_path" | "new_sub_path" | "fill" | "stroke" | "clip" => self.start = None,
            "show_text" | "text_path" | "glyph_path" => {
                self.point = None;
                self.start = Some([0.0; 2]);
            }
            "save" | "push_group_with_content" => self.saved.push(self.settings.clone()),
            "restore" => self.settings = self.saved.pop()?,
            "pop_group" => {
                self.settings = self.saved.pop()?;
                let pattern = Pattern::new(cairo::SURFACE);
                pattern.matrix.set(self.settings.matrix);
                return Some(State::Pattern(pattern));
            }
            "translate" | "scale" | "rotate" | "transform" => {
                self.settings.matrix = Matrix::of(function, operands)?.then(self.settings.matrix)
            }
            "set_matrix" => self.settings.matrix = operands.first()?.matrix().ok()?,
            "set_source_rgb" | "set_source_rgba" => self.settings.source = Pattern::new(cairo::SOLID),
            "set_source" => self.settings.source = pattern_of(operands.first()?)?,
            "set_font_face" | "set_scaled_font" => self.settings.font = dictionary_of(operands.first()?),
            "select_font_face" => self.settings.font = None,
            "get_source" => return Some(State::Pattern(self.settings.source.clone())),
            "get_target" | "get_group_target" => return Some(State::Surface(self.target.clone())),
            "get_font_face" | "get_scaled_font" => return self.settings.font.clone().map(State::Font),
            _ => {}
        }
        None
    }
}

/// A script may hold one object of cairo's several times, and then they share this.
#[derive(Default)]
pub enum State {
    #[default]
    Unknown,
    Context(Box<Context>),
    Surface(Rc<Surface>),
    Pattern(Rc<Pattern>),
    /// The dictionary from which its face was made.
    Font(Rc<Dictionary>),
}

pub fn surface_of(item: &Item) -> Option<Rc<Surface>> {
    let Item::Object(object) = item else { return None };
    match &*object.state.borrow() {
        State::Surface(surface) => Some(surface.clone()),
        State::Context(context) => Some(context.target.clone()),
        _ => None,
    }
}

pub fn pattern_of(item: &Item) -> Option<Rc<Pattern>> {
    let Item::Object(object) = item else { return None };
    if let State::Pattern(pattern) = &*object.state.borrow() { Some(pattern.clone()) } else { None }
}

/// The dictionary from which a font or a surface was made.
pub fn dictionary_of(item: &Item) -> Option<Rc<Dictionary>> {
    let Item::Object(object) = item else { return None };
    match &*object.state.borrow() {
        State::Font(dictionary) => Some(dictionary.clone()),
        State::Surface(surface) => surface.dictionary.clone(),
        _ => None,
    }
}

/// Follows a call of cairo's, and returns the state of the object that it gives.
pub fn follow(function: &str, operands: &[Item]) -> Option<State> {
    let function = function.strip_prefix("cairo_")?;
    if let [Item::Object(subject), rest @ ..] = operands
        && let State::Context(context) = &mut *subject.state.borrow_mut()
    {
        return context.follow(function, rest);
    }
    let number = |index: usize| operands.get(index)?.number().ok();
    let whole = |index: usize| Some(number(index)? as u32);
    let pattern = |kind| Some(State::Pattern(Pattern::new(kind)));
    let surface = |backend, format, size_index: usize| {
        let size = [whole(size_index)?, whole(size_index + 1)?];
        Some(State::Surface(Surface::new(backend, format, size).into()))
    };
    let subject = operands.first().unwrap_or(&Item::Null);
    match function {
        "create" => return Some(State::Context(Context::new(surface_of(subject)?).into())),
        "surface_create_similar" => {
            return surface(surface_of(subject)?.backend, cairo::format_for(whole(1)?), 2);
        }
        "surface_create_similar_image" => return surface(cairo::IMAGE, whole(1)?, 2),
        "surface_create_for_rectangle" => {
            let whole_surface = surface_of(subject)?;
            return surface(whole_surface.backend, whole_surface.format, 3);
        }
        "surface_set_device_offset" => surface_of(subject)?.device_offset.set([number(1)?, number(2)?]),
        "surface_set_device_scale" => surface_of(subject)?.device_scale.set([number(1)?, number(2)?]),
        "pattern_create_rgb" | "pattern_create_rgba" => return pattern(cairo::SOLID),
        "pattern_create_for_surface" => return pattern(cairo::SURFACE),
        "pattern_create_linear" => return pattern(LINEAR),
        "pattern_create_radial" => return pattern(RADIAL),
        "pattern_create_mesh" => return pattern(cairo::MESH),
        "pattern_set_matrix" => pattern_of(subject)?.matrix.set(operands.get(1)?.matrix().ok()?),
        "pattern_set_extend" => pattern_of(subject)?.extend.set(whole(1)?),
        "pattern_set_filter" => pattern_of(subject)?.filter.set(whole(1)?),
        "scaled_font_create" => return dictionary_of(subject).map(State::Font),
        _ => {}
    }
    None
}
