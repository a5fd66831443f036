//! What differs between two states.

use super::State;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// The keys that lead to it, as in `["parameters", "GL_VIEWPORT"]`.
    pub path: Vec<String>,
    /// Null where there was no such thing.
    pub before: Value,
    pub after: Value,
}

/// These say where a state was taken or saved, and are no part of it.
const INCIDENTAL: [&str; 4] = ["call", "frame", "file", "values_file"];

fn compare(path: &mut Vec<String>, before: &Value, after: &Value, found: &mut Vec<Change>) {
    // A uniform may have any name.
    let is_incidental = |path: &[String], key: &str| {
        INCIDENTAL.contains(&key) && path.first().is_none_or(|part| part != "uniforms")
    };
    match (before, after) {
        (Value::Object(old), Value::Object(new)) => {
            for key in new.keys().chain(old.keys().filter(|key| !new.contains_key(*key))) {
                if !is_incidental(path, key) {
                    path.push(key.clone());
                    compare(path, &before[key], &after[key], found);
                    path.pop();
                }
            }
        }
        _ if before == after => {}
        _ => found.push(Change { path: path.clone(), before: before.clone(), after: after.clone() }),
    }
}

impl State {
    pub fn changes_since(&self, earlier: &Self) -> Vec<Change> {
        changes(&json!(earlier), &json!(self))
    }
}

fn changes(before: &Value, after: &Value) -> Vec<Change> {
    let mut found = Vec::new();
    compare(&mut Vec::new(), before, after, &mut found);
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_differs_is_told_and_a_uniform_may_be_called_frame() {
        let before = json!({ "call": 1, "uniforms": { "frame": 1, "same": [2], "gone": 3 } });
        let found = changes(&before, &json!({ "call": 2, "uniforms": { "frame": 2, "same": [2] } }));
        let found: Vec<_> = found.into_iter().map(|change| (change.path.join("."), change.after)).collect();
        assert_eq!(found, [("uniforms.frame".into(), json!(2)), ("uniforms.gone".into(), Value::Null)]);
    }
}
