//! A call's arguments as one tree, by their names in the specification.

use crate::inspection::float;
use crate::state::Settings;
use framelight_capture::{Form, Meaning, Names, Node, Number, Row, Signature};
use framelight_history::Call;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

pub struct Arguments<'a> {
    names: &'a Names,
    /// By the function's number in the table.
    signatures: FxHashMap<usize, &'a Signature>,
}

impl<'a> Arguments<'a> {
    pub fn new(names: &'a Names) -> Self {
        let numbered = names
            .functions()
            .filter_map(|(_, signature)| Some((framelight_api::number_of(&signature.name)?, signature)));
        Self { names, signatures: numbered.collect() }
    }

    /// A structure with the function's name, which has the arguments as its members.
    pub fn of(&self, call: Call<'a>) -> Node<'a> {
        let Some(signature) = self.signatures.get(&usize::from(call.function)) else { return Node::Null };
        let mut members = Vec::new();
        for value in (Row { inputs: call.inputs, outputs: call.outputs }).arguments(signature) {
            let number = |(index, number)| Node::Number {
                number,
                meaning: &value.param.meaning,
                name: self.names.name_of(&value, number, index),
            };
            let node = match value.param.form {
                Form::Value => number((0, value.number)),
                Form::Array => Node::List(value.elements().enumerate().map(number).collect()),
                _ => self.names.tree(&value).unwrap_or(Node::Null),
            };
            members.push((value.param.name.as_str(), node));
        }
        Node::Structure { name: &signature.name, members }
    }
}

/// Reads members that may be absent, as those of a null pointer are.
pub trait Members<'a> {
    fn part(&self, name: &str) -> &Node<'a>;

    /// For a command's arguments: the structure that has them all, as in `vkCmdCopyImage2`, or else themselves.
    fn later_form(&self) -> &Node<'a>;

    /// It is 0 for one that is absent.
    fn number(&self, name: &str) -> u64 {
        self.part(name).word().unwrap_or(0)
    }

    fn numbers(&self, name: &str) -> Vec<u64> {
        self.part(name).items().iter().filter_map(Node::word).collect()
    }
}

impl<'a> Members<'a> for Node<'a> {
    fn part(&self, name: &str) -> &Node<'a> {
        static ABSENT: Node = Node::Null;
        self.member(name).unwrap_or(&ABSENT)
    }

    fn later_form(&self) -> &Node<'a> {
        match self {
            Node::Structure { members, .. } if members.len() == 2 => &members[1].1,
            other => other,
        }
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A structure's members, and after them the links of its chain by their names. What is null is left out.
pub fn settings(node: &Node) -> Settings {
    let mut settings = Settings::new();
    let Node::Structure { members, .. } = node else { return settings };
    for (name, member) in
        members.iter().filter(|(name, _)| !["sType", "pNext", "commandBuffer"].contains(name))
    {
        settings.insert((*name).into(), value(member));
    }
    for link in node.part("pNext").items() {
        if let Node::Structure { name, .. } = link {
            settings.insert((*name).into(), value(link));
        }
    }
    settings.retain(|_, value| !value.is_null());
    settings
}

pub fn value(node: &Node) -> Value {
    match node {
        Node::Number { name: Some(name), .. } => json!(name),
        Node::Number { number, meaning: Meaning::Boolean, .. } => json!(number.word() != 0),
        Node::Number { number, meaning: Meaning::Handle(_) | Meaning::Address, .. } => {
            json!(Some(number.word()).filter(|&word| word != 0).map(|word| format!("{word:#x}")))
        }
        Node::Number { number, .. } => match *number {
            Number::Signed(value) => json!(value),
            Number::Unsigned(value) => json!(value),
            Number::Single(value) => float(value),
            Number::Double(value) => json!(value),
        },
        Node::Text(text) => json!(String::from_utf8_lossy(text)),
        Node::Data { bytes, kept: [], .. } => json!(format!("{bytes} bytes")),
        Node::Data { kept, .. } => json!(hex(kept)),
        Node::Structure { .. } => settings(node).into(),
        // Structures are keyed by their places, so that a change in one is told as such.
        Node::List(items) if matches!(items.first(), Some(Node::Structure { .. })) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), value(item))).collect()
        }
        Node::List(items) if !items.is_empty() => items.iter().map(value).collect(),
        _ => Value::Null,
    }
}
