//! Describes JSON by the paths and types of its members, in lines such as `report .capture.calls number`.

use super::{assert_keeps, fixture, store_if_released};
use serde_json::Value;
use std::collections::BTreeSet;

/// The keys of these objects are data, which depends on the capture, the driver or a judgement.
const KEYED_BY_DATA: [&str; 4] = ["args", "time_ns", "parameters", "uniforms"];

#[derive(Default)]
pub struct Members {
    pub lines: BTreeSet<String>,
}

impl Members {
    pub fn add(&mut self, source: &str, value: &Value) {
        self.add_at(&format!("{source} "), value);
    }

    #[track_caller]
    pub fn assert_keeps(&self, list: &str) {
        // A path with no type is worth storing only if no line gives it one.
        let mut text = String::new();
        let mut lines = self.lines.iter().peekable();
        while let Some(line) = lines.next() {
            if !lines.peek().is_some_and(|next| next.starts_with(&format!("{line} "))) {
                text += &format!("{line}\n");
            }
        }
        store_if_released(&fixture("released").join(list), &text);
        assert_keeps(list, &self.lines);
    }

    fn add_at(&mut self, path: &str, value: &Value) {
        // The line with no type lets a member that was only ever null gain a value.
        self.lines.insert(path.trim_end().to_owned());
        let kind = match value {
            Value::Null => return,
            Value::Bool(_) => "boolean",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        self.lines.insert(format!("{} {kind}", path.trim_end()));

        if let Value::Array(elements) = value {
            for element in elements {
                self.add_at(&format!("{path}[]"), element);
            }
        }
        let name = path.rsplit('.').next().unwrap();
        if let Value::Object(members) = value
            && !KEYED_BY_DATA.contains(&name)
        {
            for (name, member) in members {
                self.add_at(&format!("{path}.{name}"), member);
            }
        }
    }
}
