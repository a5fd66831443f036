//! Writes the table of effects. Functions with the same effects share a row, which is named after the first.

use super::effects;
use super::function::Function;
use std::collections::{BTreeSet, HashMap};

/// The rows that `framelight_api::added` uses.
const NAMED_ROWS: [(&str, &str); 2] =
    [("Nothing", "Effects::NONE"), ("Kept", "Effects { trim: Trim::Keep, ..Effects::NONE }")];

pub struct Rows {
    /// Each row's name and its Rust expression, in order.
    rows: Vec<(String, String)>,
    /// By expression.
    names: HashMap<String, String>,
}

impl Rows {
    pub fn new(functions: &[Function]) -> Self {
        let mut rows = Self { rows: Vec::new(), names: HashMap::new() };
        for (name, expression) in NAMED_ROWS {
            rows.add(name, expression.into());
        }
        for function in functions {
            rows.add(&function.name, effects::of(function));
        }
        rows
    }

    fn add(&mut self, name: &str, expression: String) {
        if !self.names.contains_key(&expression) {
            self.names.insert(expression.clone(), name.into());
            self.rows.push((name.into(), expression));
        }
    }

    pub fn name_for(&self, function: &Function) -> &str {
        &self.names[&effects::of(function)]
    }

    /// The variants of `State` that the rows mention.
    fn states(&self) -> BTreeSet<&str> {
        let mentions = self.rows.iter().flat_map(|(_, expression)| expression.split("State::").skip(1));
        mentions.filter_map(|rest| rest.split([',', ')']).next()).collect()
    }

    pub fn table(&self) -> String {
        let states: String = self.states().iter().map(|state| format!("{state},\n")).collect();
        let names: String = self.rows.iter().map(|(name, _)| format!("{name},\n")).collect();
        let rows: String = self.rows.iter().map(|(name, row)| format!("/* {name} */ {row},\n")).collect();
        format!(
            "use crate::effects::*;\nuse crate::purpose::*;\n\n\
             /// A piece of OpenGL's state, named after the functions that set it.\n\
             #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]\npub enum State {{\n{states}}}\n\n\
             /// A row of `EFFECTS`, named after the first function that has it.\n\
             #[derive(Clone, Copy, Debug)]\n#[allow(non_camel_case_types)]\npub(crate) enum Like {{\n{names}}}\n\n\
             pub(crate) static EFFECTS: [Effects; {}] = [\n{rows}];\n",
            self.rows.len()
        )
    }
}
