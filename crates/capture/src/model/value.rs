//! Decodes a call's arguments and result from its row.

use crate::encoding::bytes::Input;
use crate::model::signature::{Form, Layout, Meaning, Param, Scalar, Signature};
use framelight_wire::attachment::{Attachment, Hash};

pub(crate) const SETTING_GROUP: &str = "setting";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Signed(i64),
    Unsigned(u64),
    Single(f32),
    Double(f64),
}

impl Number {
    #[inline]
    pub fn read(scalar: Scalar, bytes: &[u8]) -> Option<Self> {
        Some(match scalar {
            Scalar::I8 => Self::Signed((*bytes.first()? as i8).into()),
            Scalar::U8 => Self::Unsigned((*bytes.first()?).into()),
            Scalar::I16 => Self::Signed(i16::from_le_bytes(*bytes.first_chunk()?).into()),
            Scalar::U16 => Self::Unsigned(u16::from_le_bytes(*bytes.first_chunk()?).into()),
            Scalar::I32 => Self::Signed(i32::from_le_bytes(*bytes.first_chunk()?).into()),
            Scalar::U32 => Self::Unsigned(u32::from_le_bytes(*bytes.first_chunk()?).into()),
            Scalar::I64 => Self::Signed(i64::from_le_bytes(*bytes.first_chunk()?)),
            Scalar::U64 => Self::Unsigned(u64::from_le_bytes(*bytes.first_chunk()?)),
            Scalar::F32 => Self::Single(f32::from_le_bytes(*bytes.first_chunk()?)),
            Scalar::F64 => Self::Double(f64::from_le_bytes(*bytes.first_chunk()?)),
        })
    }

    /// As it is passed in a register: a float's bits, and an integer extended.
    pub fn word(self) -> u64 {
        match self {
            Self::Signed(value) => value as u64,
            Self::Unsigned(value) => value,
            Self::Single(value) => value.to_bits().into(),
            Self::Double(value) => value.to_bits(),
        }
    }

    /// The value, if it is a whole number that is not negative.
    pub fn whole(self) -> Option<u64> {
        match self {
            Self::Signed(value) => value.try_into().ok(),
            Self::Unsigned(value) => Some(value),
            Self::Single(value) => Self::Double(value.into()).whole(),
            Self::Double(value) => Some(value as u64).filter(|&whole| whole as f64 == value),
        }
    }
}

/// An argument or a result, with what is needed to name it.
#[derive(Clone, Copy, Debug)]
pub struct Value<'a> {
    pub param: &'a Param,
    /// The value itself or, for the other forms, the address.
    pub number: Number,
    attachment: Option<Attachment<'a>>,
    /// The value of the parameter that says what a setting sets.
    selector: Option<u64>,
}

impl<'a> Value<'a> {
    /// The size of the memory behind the pointer, if that is known.
    pub fn total_bytes(&self) -> Option<u64> {
        self.attachment.map(|attachment| attachment.total_bytes)
    }

    /// Whether all of that memory was kept.
    pub fn is_whole(&self) -> bool {
        self.attachment.is_some_and(|attachment| attachment.is_whole())
    }

    /// Whether any of that memory is in the capture, here or stored apart.
    pub fn has_data(&self) -> bool {
        !self.kept().is_empty() || !self.pieces().is_empty()
    }

    pub fn kept(&self) -> &'a [u8] {
        self.attachment.map_or(&[], |attachment| attachment.kept)
    }

    /// The pieces in which it is stored apart, if it is.
    pub fn pieces(&self) -> &'a [Hash] {
        self.attachment.map_or(&[], |attachment| attachment.pieces)
    }

    /// The kept elements of an array.
    pub fn elements(&self) -> impl Iterator<Item = Number> + use<'a> {
        let scalar = self.param.scalar;
        self.kept().chunks_exact(scalar.bytes()).filter_map(move |bytes| Number::read(scalar, bytes))
    }

    /// The kept strings of an array of strings.
    pub fn texts(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.kept().split_inclusive(|&byte| byte == 0).map(|text| text.strip_suffix(&[0]).unwrap_or(text))
    }

    /// The group and the key under which `number`, the element at `index`, may have a name.
    pub(crate) fn name_key(&self, number: Number, index: usize) -> Option<(&'a str, u64)> {
        match &self.param.meaning {
            Meaning::Named(group) => Some((group, number.whole()?)),
            Meaning::Attribute(group) if index.is_multiple_of(2) => Some((group, number.whole()?)),
            Meaning::Setting(_) => {
                let value = u32::try_from(number.whole()?).ok()?;
                Some((SETTING_GROUP, self.selector? << 32 | u64::from(value)))
            }
            _ => None,
        }
    }
}

/// The bytes of one call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Row<'a> {
    pub inputs: &'a [u8],
    /// Empty for a call that never returned.
    pub outputs: &'a [u8],
}

impl<'a> Row<'a> {
    pub(crate) fn take(input: &mut Input<'a>, layout: Layout) -> Option<Self> {
        let mut part = |fixed| match fixed {
            Some(bytes) => input.take(bytes),
            None => input.sized(),
        };
        Some(Self { inputs: part(layout.inputs)?, outputs: part(layout.outputs)? })
    }

    /// The scalar at `position`, without decoding the rest.
    pub fn scalar(&self, signature: &Signature, position: usize) -> Option<Number> {
        Number::read(signature.params.get(position)?.passed(), self.inputs.get(signature.offset(position)..)?)
    }

    /// The result, and the output attachments that follow it.
    fn split_outputs(&self, signature: &'a Signature) -> (Option<Value<'a>>, &'a [u8]) {
        let Some(param) = &signature.result else { return (None, self.outputs) };
        let Some((scalar, mut rest)) = self.outputs.split_at_checked(param.passed().bytes()) else {
            return (None, &[]);
        };
        let attachment = if param.form == Form::Value { None } else { Attachment::take(&mut rest) };
        let number = Number::read(param.passed(), scalar);
        (number.map(|number| Value { param, number, attachment, selector: None }), rest)
    }

    pub fn result(&self, signature: &'a Signature) -> Option<Value<'a>> {
        self.split_outputs(signature).0
    }

    pub fn arguments(&self, signature: &'a Signature) -> impl Iterator<Item = Value<'a>> + use<'a> {
        let row = *self;
        let mut scalars = self.inputs;
        let mut inputs = self.inputs.get(signature.offset(signature.params.len())..).unwrap_or_default();
        let mut outputs = self.split_outputs(signature).1;
        signature.params.iter().map_while(move |param| {
            let number = Number::read(param.passed(), scalars.split_off(..param.passed().bytes())?)?;
            let mut attachment = match param.form {
                Form::Value => None,
                _ => Attachment::take(if param.output { &mut outputs } else { &mut inputs }),
            };
            if param.is_rewritten {
                attachment = Attachment::take(&mut outputs).or(attachment);
            }
            let selector = match param.meaning {
                Meaning::Setting(position) => row.scalar(signature, position.into()).and_then(Number::whole),
                _ => None,
            };
            Some(Value { param, number, attachment, selector })
        })
    }
}
