//! A capture's own description of a function: enough to decode and print its calls.

use super::api_name::ApiName;
use super::structure::Member;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    pub name: String,
    pub api: ApiName,
    pub params: Vec<Param>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Param>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Param {
    pub name: String,
    /// The type of the value or, for an array, of its elements.
    #[serde(rename = "type")]
    pub scalar: Scalar,
    #[serde(default, skip_serializing_if = "is_default")]
    pub meaning: Meaning,
    #[serde(default, skip_serializing_if = "is_default")]
    pub form: Form,
    /// Its attachment was taken after the call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: bool,
    /// It has an attachment from before the call, and may have a later one that replaces it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_rewritten: bool,
    /// What a pointer of the form `Structure` leads to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Box<Member>>,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scalar {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Meaning {
    #[default]
    Number,
    Boolean,
    Address,
    /// A handle of this type, such as `VkImage`. The type is `Any` if another member gives it.
    Handle(String),
    /// An enum or a mask, named in this group.
    Named(String),
    /// An element of a list of pairs whose keys are named in this group.
    Attribute(String),
    /// Named in the group `setting`, together with the parameter at this position.
    Setting(u8),
}

/// All forms but `Value` are an address with an attachment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    #[default]
    Value,
    Array,
    Text,
    Texts,
    Payload,
    Structure,
}

impl Meaning {
    /// Whether another run of the program would most likely have another value.
    pub fn is_address(&self) -> bool {
        matches!(self, Self::Address | Self::Handle(_))
    }
}

impl Scalar {
    pub fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }
}

impl Param {
    /// An input whose values have no names.
    pub fn plain(name: &str, scalar: Scalar, form: Form) -> Self {
        Self {
            name: name.into(),
            scalar,
            meaning: Meaning::Number,
            form,
            output: false,
            is_rewritten: false,
            target: None,
        }
    }

    /// The type that the call itself passes.
    pub fn passed(&self) -> Scalar {
        if self.form == Form::Value { self.scalar } else { Scalar::U64 }
    }
}

/// The sizes of a row's two parts, where they are the same for every call.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub inputs: Option<usize>,
    pub outputs: Option<usize>,
}

impl Signature {
    pub fn position(&self, param: &str) -> Option<usize> {
        self.params.iter().position(|candidate| candidate.name == param)
    }

    /// Where the scalar of the parameter at `position` begins in a row's inputs.
    pub(crate) fn offset(&self, position: usize) -> usize {
        self.params.iter().take(position).map(|param| param.passed().bytes()).sum()
    }

    pub fn layout(&self) -> Layout {
        let attached =
            |output| self.params.iter().any(|param| param.form != Form::Value && param.output == output);
        let result = match &self.result {
            None => Some(0),
            Some(result) => (result.form == Form::Value).then(|| result.scalar.bytes()),
        };
        let is_rewritten = self.params.iter().any(|param| param.is_rewritten);
        Layout {
            inputs: (!attached(false)).then(|| self.offset(self.params.len())),
            outputs: result.filter(|_| !attached(true) && !is_rewritten),
        }
    }
}
