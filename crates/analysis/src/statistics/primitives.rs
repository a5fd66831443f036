//! Counts batches and triangles from the arguments of OpenGL's draws.

use framelight_api::{Role, gl};
use framelight_capture::{Call, Form};
use std::collections::HashMap;

/// Batches and triangles, as far as they are known.
pub type Sums = [Option<f64>; 2];

#[derive(Clone, Copy)]
pub enum Rule {
    Draw,
    Begin,
    Vertex,
    /// It is a vertex if its index is 0.
    Attribute,
    End,
    Rectangle,
    NewList,
    EndList,
    CallList,
    CallLists,
}

impl Rule {
    pub fn of(function: &str) -> Option<Self> {
        let name = function.strip_prefix("gl")?;
        let has_values = |start| {
            name.strip_prefix(start).is_some_and(|rest: &str| {
                rest.trim_start_matches(['I', 'L', 'P']).starts_with(['1', '2', '3', '4'])
            })
        };
        Some(match name {
            "Begin" => Self::Begin,
            "End" => Self::End,
            "NewList" => Self::NewList,
            "EndList" => Self::EndList,
            "CallList" => Self::CallList,
            "CallLists" => Self::CallLists,
            _ if ["Vertex", "EvalCoord", "EvalPoint"].into_iter().any(has_values)
                || name.starts_with("ArrayElement") =>
            {
                Self::Vertex
            }
            _ if has_values("VertexAttrib") => Self::Attribute,
            _ if name.starts_with("Rect") => Self::Rectangle,
            _ if Role::of(function) == Role::Draw && name != "DrawPixels" => Self::Draw,
            _ => return None,
        })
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

fn of_draw(call: &Call) -> Sums {
    let number = |name| Some(i64::from(call.named(name)?.number.word() as i32).max(0));
    let repeats =
        ["drawcount", "primcount", "instancecount"].into_iter().find_map(number).unwrap_or(1) as f64;
    let is_multiple = call.signature.name.starts_with("glMulti");
    let counted = number("mode").zip(call.named("count")).and_then(|(mode, count)| match count.param.form {
        Form::Value => Some(triangles(mode as u32, count.number.word() as i32 as i64) * repeats),
        _ => count
            .is_whole()
            .then(|| count.elements().map(|count| triangles(mode as u32, count.word() as i32 as i64)).sum()),
    });
    [call.named("maxdrawcount").is_none().then_some(if is_multiple { repeats } else { 1.0 }), counted]
}

#[derive(Default)]
struct Thread {
    /// The mode, and the vertices so far.
    primitive: Option<(u32, i64)>,
    /// The name of the list that is being compiled, whether it also runs, and its sums.
    list: Option<(u64, bool, Sums)>,
}

#[derive(Default)]
pub struct Primitives {
    threads: HashMap<u32, Thread>,
    lists: HashMap<u64, Sums>,
}

impl Primitives {
    pub fn only_compiles(&self, tid: u32) -> bool {
        self.threads.get(&tid).is_some_and(|thread| matches!(thread.list, Some((_, false, _))))
    }

    /// What the call draws.
    pub fn add(&mut self, rule: Rule, call: &Call) -> Option<Sums> {
        const NOTHING: Sums = [Some(0.0); 2];
        let thread = self.threads.entry(call.thread.tid).or_default();
        let sums = match rule {
            Rule::Draw => Some(of_draw(call)),
            Rule::Rectangle => Some([Some(1.0), Some(2.0)]),
            Rule::End => {
                thread.primitive.take().map(|(mode, vertices)| [Some(1.0), Some(triangles(mode, vertices))])
            }
            Rule::CallList => self.lists.get(&call.word(0)?).copied(),
            // The names are not kept. As a rule they are a font's bitmaps.
            Rule::CallLists => (!self.lists.is_empty()).then_some([None; 2]),
            _ => None,
        };
        match rule {
            Rule::Begin => thread.primitive = Some((call.word(0)? as u32, 0)),
            Rule::Attribute if call.word(0) != Some(0) => {}
            Rule::Vertex | Rule::Attribute => thread.primitive.as_mut()?.1 += 1,
            Rule::NewList => {
                thread.list = Some((call.word(0)?, call.word(1) != Some(gl::COMPILE.into()), NOTHING))
            }
            Rule::EndList => match thread.list.take()? {
                (name, _, sums) if sums == NOTHING => _ = self.lists.remove(&name),
                (name, _, sums) => _ = self.lists.insert(name, sums),
            },
            _ => {}
        }
        let Some((_, runs, stored)) = &mut thread.list else { return sums };
        stored
            .iter_mut()
            .zip(sums?)
            .for_each(|(total, more)| *total = total.zip(more).map(|(total, more)| total + more));
        sums.filter(|_| *runs)
    }
}
