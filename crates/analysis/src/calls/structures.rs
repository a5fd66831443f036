//! The structures behind a call's pointers, as text and as JSON.

use super::describe::{Namer, Shown, write_list, write_quoted};
use crate::units;
use framelight_capture::{Call, Meaning, Node, Number};
use serde_json::{Map, Value as Json, json};
use std::fmt::Write;

const CHAIN: &str = "pNext";

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A chain is written link after link, with `->` between them, and an empty one is left out.
pub(super) fn write(out: &mut String, namer: Namer, node: &Node) {
    match node {
        Node::Null => out.push_str("NULL"),
        Node::NotFollowed(address) => _ = write!(out, "{address:#x} (not read)"),
        Node::Number { number, meaning, name } => {
            Shown::of(*number, meaning, *name).write(out);
            namer.write(out, meaning, *number);
        }
        Node::Text(text) => write_quoted(out, text),
        Node::Data { bytes, kept: [], .. } => _ = write!(out, "data ({bytes} bytes)"),
        Node::Data { kept, .. } => {
            let words: Vec<_> = kept.chunks(size_of::<u32>()).map(hex).collect();
            _ = write!(out, "<{}>", words.join(" "));
        }
        Node::Counted(count) => _ = write!(out, "{{… {count} items}}"),
        Node::UnknownLink(structure_type) => _ = write!(out, "{{sType = {structure_type}, …}}"),
        Node::List(items) => {
            out.push('{');
            write_list(out, items.iter(), |out, item| write(out, namer, item));
            out.push('}');
        }
        Node::Structure { members, .. } => {
            let shown = members
                .iter()
                .filter(|(_, member)| !matches!(member, Node::Chain(links) if links.is_empty()));
            out.push('{');
            write_list(out, shown, |out, (name, member)| {
                out.push_str(&units::printable(name));
                out.push_str(" = ");
                write(out, namer, member);
            });
            out.push('}');
        }
        Node::Chain(links) => {
            for (index, link) in links.iter().enumerate() {
                if index > 0 {
                    out.push_str(" -> ");
                }
                write(out, namer, link);
            }
        }
    }
}

pub(super) fn for_each_number(node: &Node, visit: &mut impl FnMut(&Meaning, Number)) {
    match node {
        Node::Number { number, meaning, .. } => visit(meaning, *number),
        Node::Structure { members, .. } => {
            for (_, member) in members {
                for_each_number(member, visit);
            }
        }
        _ => {
            for item in node.items() {
                for_each_number(item, visit);
            }
        }
    }
}

fn node_json(node: &Node) -> Json {
    match node {
        Node::Null => Json::Null,
        Node::NotFollowed(address) => Shown::Address(*address).json(),
        Node::Number { number, meaning, name } => Shown::of(*number, meaning, *name).json(),
        Node::Text(text) => json!(String::from_utf8_lossy(text)),
        Node::Data { bytes, kept: [], .. } => json!({ "bytes": bytes }),
        Node::Data { bytes, kept, .. } => json!({ "bytes": bytes, "hex": hex(kept) }),
        Node::Counted(count) => json!({ "count": count }),
        Node::UnknownLink(structure_type) => json!({ "sType": structure_type, CHAIN: null }),
        Node::List(items) => items.iter().map(node_json).collect(),
        Node::Structure { members, .. } => Json::Object(
            members.iter().map(|(name, member)| ((*name).to_owned(), node_json(member))).collect(),
        ),
        Node::Chain(links) => chain_json(links),
    }
}

/// Each link is the `pNext` of the one before it, as in memory.
fn chain_json(links: &[Node]) -> Json {
    let mut rest = Json::Null;
    for link in links.iter().rev() {
        let mut own = node_json(link);
        if let Some(next) = own.get_mut(CHAIN) {
            *next = rest;
        }
        rest = own;
    }
    rest
}

/// An object keyed by the parameters' names, or `None` if no pointer led to anything.
pub fn structures_json(call: &Call) -> Option<Json> {
    let mut structures = Map::new();
    for value in call.arguments() {
        if let Some(tree) = call.names.tree(&value) {
            structures.insert(value.param.name.clone(), node_json(&tree));
        }
    }
    if structures.is_empty() { None } else { Some(Json::Object(structures)) }
}
