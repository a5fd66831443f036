//! Counts batches and triangles from the arguments of OpenGL's draws.

use framelight_api::{Geometry, gl};
use framelight_capture::{Call, Form};
use std::collections::HashMap;

/// What some calls draw. Each is `None` if their arguments do not tell.
#[derive(Clone, Copy, PartialEq)]
pub struct Sums {
    pub batches: Option<f64>,
    pub triangles: Option<f64>,
}

impl Sums {
    const NOTHING: Self = Self { batches: Some(0.0), triangles: Some(0.0) };
    const UNKNOWN: Self = Self { batches: None, triangles: None };

    fn one_batch(triangles: f64) -> Self {
        Self { batches: Some(1.0), triangles: Some(triangles) }
    }

    fn plus(self, other: Self) -> Self {
        let sum = |a: Option<f64>, b: Option<f64>| Some(a? + b?);
        Self { batches: sum(self.batches, other.batches), triangles: sum(self.triangles, other.triangles) }
    }
}

fn triangles(mode: u32, vertices: i64) -> f64 {
    let count = match mode {
        gl::TRIANGLES => vertices / 3,
        gl::TRIANGLE_STRIP | gl::TRIANGLE_FAN | gl::POLYGON | gl::QUAD_STRIP => vertices - 2,
        gl::QUADS => vertices / 4 * 2,
        gl::TRIANGLES_ADJACENCY => vertices / 6,
        gl::TRIANGLE_STRIP_ADJACENCY => vertices / 2 - 2,
        _ => 0,
    };
    count.max(0) as f64
}

fn of_draw(call: &Call, is_multiple: bool) -> Sums {
    let number = |name| Some(i64::from(call.named(name)?.number.word() as i32).max(0));
    let repeats =
        ["drawcount", "primcount", "instancecount"].into_iter().find_map(number).unwrap_or(1) as f64;
    let counted = number("mode").zip(call.named("count")).and_then(|(mode, count)| match count.param.form {
        Form::Value => Some(triangles(mode as u32, count.number.word() as i32 as i64) * repeats),
        _ => count
            .is_whole()
            .then(|| count.elements().map(|count| triangles(mode as u32, count.word() as i32 as i64)).sum()),
    });
    let batches = if call.named("maxdrawcount").is_some() {
        // The real count is in a buffer.
        None
    } else if is_multiple {
        Some(repeats)
    } else {
        Some(1.0)
    };
    Sums { batches, triangles: counted }
}

/// What is being drawn between `glBegin` and `glEnd`.
struct Primitive {
    mode: u32,
    vertices: i64,
}

/// A display list that is being compiled.
struct List {
    name: u64,
    /// Its calls also run as they are compiled.
    executes: bool,
    sums: Sums,
}

#[derive(Default)]
struct Thread {
    primitive: Option<Primitive>,
    list: Option<List>,
}

#[derive(Default)]
pub struct Primitives {
    threads: HashMap<u32, Thread>,
    /// The display lists that draw anything, by name.
    lists: HashMap<u64, Sums>,
}

impl Primitives {
    pub fn only_compiles(&self, tid: u32) -> bool {
        self.threads.get(&tid).and_then(|thread| thread.list.as_ref()).is_some_and(|list| !list.executes)
    }

    /// Follows a call, and returns what it draws now.
    pub fn add(&mut self, geometry: Geometry, call: &Call) -> Option<Sums> {
        let thread = self.threads.entry(call.thread.tid).or_default();
        let sums = match geometry {
            Geometry::Draw | Geometry::MultiDraw => of_draw(call, geometry == Geometry::MultiDraw),
            Geometry::Rectangle => Sums::one_batch(2.0),
            Geometry::Begin => {
                thread.primitive = Some(Primitive { mode: call.word(0)? as u32, vertices: 0 });
                return None;
            }
            Geometry::Attribute if call.word(0) != Some(0) => return None,
            Geometry::Vertex | Geometry::Attribute => {
                thread.primitive.as_mut()?.vertices += 1;
                return None;
            }
            Geometry::End => {
                let Primitive { mode, vertices } = thread.primitive.take()?;
                Sums::one_batch(triangles(mode, vertices))
            }
            Geometry::NewList => {
                let executes = call.word(1) != Some(gl::COMPILE.into());
                thread.list = Some(List { name: call.word(0)?, executes, sums: Sums::NOTHING });
                return None;
            }
            Geometry::EndList => {
                let list = thread.list.take()?;
                if list.sums == Sums::NOTHING {
                    self.lists.remove(&list.name);
                } else {
                    self.lists.insert(list.name, list.sums);
                }
                return None;
            }
            Geometry::CallList => *self.lists.get(&call.word(0)?)?,
            // The names are not kept. As a rule they are a font's bitmaps, which draw no triangles.
            Geometry::CallLists if self.lists.is_empty() => return None,
            Geometry::CallLists => Sums::UNKNOWN,
        };
        let Some(list) = &mut thread.list else { return Some(sums) };
        list.sums = list.sums.plus(sums);
        list.executes.then_some(sums)
    }
}
