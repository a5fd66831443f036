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

/// The texture that an entry of `textures` is a level or a face of.
fn texture_of(key: &str) -> &str {
    let ends = ["_POSITIVE_", "_NEGATIVE_", ", level = "].into_iter().filter_map(|part| key.find(part));
    &key[..ends.min().unwrap_or(key.len())]
}

/// An unbound texture takes all its levels with it, and in OpenGL its parameters, as a buffer does. Of all those
/// changes, this keeps only the first in `textures` or `buffers`.
fn merge_unbindings(changes: &mut Vec<Change>, after: &Value) {
    let gone_from = |part: &str| -> Vec<String> {
        let is_gone =
            |change: &&Change| change.after.is_null() && change.path.len() == 2 && change.path[0] == part;
        changes.iter().filter(is_gone).map(|change| change.path[1].clone()).collect()
    };
    let has_lost_buffer = !gone_from("buffers").is_empty();
    let mut unbound = gone_from("textures");
    let still_bound: Vec<_> =
        after["textures"].as_object().into_iter().flatten().map(|(key, _)| texture_of(key)).collect();
    unbound.retain(|key| !still_bound.contains(&texture_of(key)));
    let first_of = |texture: &str| unbound.iter().find(|key| texture_of(key) == texture);
    changes.retain(|change| {
        if !change.after.is_null() || !change.before.is_object() {
            return true;
        }
        let path: Vec<_> = change.path.iter().map(String::as_str).collect();
        let is_repetition = match path[..] {
            ["textures", key] => first_of(texture_of(key)).is_some_and(|first| first != key),
            ["parameters", target, ..] if target.ends_with("_BUFFER") => has_lost_buffer,
            ["parameters", unit] => unbound.iter().any(|key| key.starts_with(&format!("{unit}, "))),
            ["parameters", unit, target] => first_of(&format!("{unit}, {target}")).is_some(),
            _ => false,
        };
        !is_repetition
    });
}

impl State {
    pub fn changes_since(&self, earlier: &Self) -> Vec<Change> {
        changes(&json!(earlier), &json!(self))
    }
}

fn changes(before: &Value, after: &Value) -> Vec<Change> {
    let mut found = Vec::new();
    compare(&mut Vec::new(), before, after, &mut found);
    merge_unbindings(&mut found, after);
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
