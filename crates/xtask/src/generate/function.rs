//! A function as the generator knows it, whichever registry it came from.

use super::by_name::{self, starts_with_any};
use super::hook::{Hook, Replay};
use super::purpose::{Purpose, Work};

/// A row of the table, from which the other columns are worked out.
pub struct Function {
    pub name: String,
    pub api: &'static str,
    pub hook: Hook,
    pub replay: Replay,
    /// What its registry's attributes say that its time is spent on.
    pub stated_work: Option<Work>,
    pub result: Option<Value>,
    pub params: Vec<Value>,
}

impl Function {
    pub fn is_gl(&self) -> bool {
        self.api == "Gl"
    }

    /// Its name without `gl`, and without the suffix of an extension that means the same.
    pub fn short_name(&self) -> &str {
        let stem = ["ARB", "EXT", "KHR", "OES"].iter().find_map(|suffix| self.name.strip_suffix(suffix));
        stem.unwrap_or(&self.name).trim_start_matches("gl")
    }

    pub fn purpose(&self) -> Purpose {
        let by_name = by_name::purpose(&self.name);
        Purpose { work: self.stated_work.unwrap_or(by_name.work), ..by_name }
    }

    pub fn creates_objects(&self) -> bool {
        let name = self.short_name();
        starts_with_any(name, &["Gen", "Create"]) && !name.starts_with("Generate")
    }

    pub fn names_objects(&self) -> bool {
        self.params.iter().chain(&self.result).any(|value| value.kind.contains("Name(O::"))
    }

    pub fn sets_vertex_pointer(&self) -> bool {
        self.params.iter().any(|param| param.kind == "Payload(Vertices)")
    }

    pub fn returns_cairo_object(&self) -> bool {
        self.result.as_ref().is_some_and(|result| result.kind.contains("Handle(H::"))
    }
}

/// A parameter or a result.
pub struct Value {
    pub name: String,
    /// Its `Kind`, spelt as a Rust expression.
    pub kind: String,
    /// The Rust type that carries it through a call.
    pub carrier: &'static str,
}

impl Value {
    pub fn is_readback(&self) -> bool {
        self.kind.starts_with("Readback")
    }
}
