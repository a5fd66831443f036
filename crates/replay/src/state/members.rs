//! Lists the members of uniform blocks, storage blocks and push constants, from their layout and their bytes.
//!
//! Names are as OpenGL gives them: `lights[2].colour` is one entry, and an array of numbers, vectors or matrices is one
//! entry with a list. A buffer may hold millions of elements, so long arrays are cut, and an entry such as
//! `weights[256...]` says how much is missing.

use super::Settings;
use crate::texels::{Channel, small_float};
use framelight_api::formats::Numeric;
use serde_json::{Value, json};

/// So many elements are shown of an array of numbers, vectors or matrices.
const MOST_ELEMENTS: usize = 256;
/// So many are shown of an array of structures or arrays, where each takes entries of its own.
pub const MOST_STRUCTURES: usize = 16;
/// Arrays within arrays multiply, so each member of a block ends after about this many values.
const MOST_VALUES: usize = 4096;

/// By way of its shortest decimal, and as an integer if it is one.
pub fn float(value: f32) -> Value {
    match value {
        _ if !value.is_finite() => json!(value.to_string()),
        _ if value.fract() == 0.0 && value.abs() < 1e9 => json!(value as i64),
        _ => json!(value.to_string().parse::<f64>().ok()),
    }
}

pub fn one_or_all(mut values: Vec<Value>) -> Value {
    if values.len() == 1 { values.remove(0) } else { values.into() }
}

#[derive(Clone, Copy)]
pub enum Scalar {
    Float,
    Signed,
    Unsigned,
    Bool,
    /// A buffer's address on the device.
    Address,
}

/// A number, a vector or a matrix.
#[derive(Clone, Copy)]
pub struct Numbers {
    pub scalar: Scalar,
    /// The size of one number: 1, 2, 4 or 8.
    pub bytes: usize,
    pub columns: usize,
    pub rows: usize,
    pub matrix_stride: usize,
    pub is_row_major: bool,
}

impl Numbers {
    pub fn single(scalar: Scalar, bytes: usize) -> Self {
        Self { scalar, bytes, columns: 1, rows: 1, matrix_stride: 0, is_row_major: false }
    }

    fn offset(&self, column: usize, row: usize) -> usize {
        if self.is_row_major && self.columns > 1 {
            row * self.matrix_stride + column * self.bytes
        } else {
            column * self.matrix_stride + row * self.bytes
        }
    }

    fn number(&self, memory: &[u8], offset: usize) -> Option<Value> {
        let bytes = memory.get(offset..)?.get(..self.bytes)?;
        let whole = Channel { shift: 0, bits: self.bytes as u32 * 8, numeric: Numeric::Unsigned };
        let word = whole.unsigned(bytes);
        Some(match (self.scalar, self.bytes) {
            (Scalar::Float, 2) => float(small_float(word, 16)),
            (Scalar::Float, 4) => float(f32::from_bits(word as u32)),
            (Scalar::Float, 8) => json!(f64::from_bits(word)),
            (Scalar::Signed, _) => json!(whole.signed(bytes)),
            (Scalar::Unsigned, _) => json!(word),
            (Scalar::Bool, _) => json!(word != 0),
            (Scalar::Address | Scalar::Float, _) => json!(format!("{word:#x}")),
        })
    }

    /// A matrix is a list of its columns. A number that lies beyond `memory` is null.
    pub fn value(&self, memory: &[u8]) -> Value {
        let column = |column| {
            one_or_all(
                (0..self.rows).map(|row| self.number(memory, self.offset(column, row)).into()).collect(),
            )
        };
        one_or_all((0..self.columns).map(column).collect())
    }
}

pub enum Layout {
    Numbers(Numbers),
    /// With no `count`, it goes on to the end of the buffer.
    Array {
        element: Box<Layout>,
        count: Option<usize>,
        stride: usize,
    },
    Structure(Vec<Member>),
}

pub struct Member {
    pub name: String,
    pub offset: usize,
    pub layout: Layout,
}

impl Layout {
    /// Where its last number ends.
    fn bytes(&self) -> usize {
        match self {
            Self::Numbers(own) => own.offset(own.columns.max(1) - 1, own.rows.max(1) - 1) + own.bytes,
            Self::Array { element, count, stride } => {
                count.unwrap_or(0).saturating_sub(1).saturating_mul(*stride).saturating_add(element.bytes())
            }
            Self::Structure(members) => {
                members.iter().map(|own| own.offset.saturating_add(own.layout.bytes())).max().unwrap_or(0)
            }
        }
    }

    /// How many of it fit whole in `room` bytes, `stride` apart.
    pub fn fitting(&self, room: usize, stride: usize) -> usize {
        room.checked_sub(self.bytes()).map_or(0, |rest| rest / stride.max(1) + 1)
    }

    /// Adds its entries to `uniforms`. It begins at the start of `memory`.
    pub fn list(&self, name: &str, memory: &[u8], uniforms: &mut Settings) {
        Lister { uniforms, values_left: MOST_VALUES }.add(name, self, memory);
    }
}

/// What lies from `offset` on, which may be nothing.
pub fn after(memory: &[u8], offset: usize) -> &[u8] {
    memory.get(offset..).unwrap_or_default()
}

/// Says so if only the first elements of an array are shown.
pub fn note_cut(uniforms: &mut Settings, name: &str, shown: usize, count: usize) {
    if shown < count {
        uniforms.insert(
            format!("{name}[{shown}...]"),
            format!("not shown: {} of {count} elements", count - shown).into(),
        );
    }
}

struct Lister<'a> {
    uniforms: &'a mut Settings,
    values_left: usize,
}

impl Lister<'_> {
    fn insert(&mut self, name: &str, value: Value, count: usize) {
        self.uniforms.insert(name.into(), value);
        self.values_left = self.values_left.saturating_sub(count);
    }

    fn add(&mut self, name: &str, layout: &Layout, memory: &[u8]) {
        match layout {
            Layout::Numbers(numbers) => self.insert(name, numbers.value(memory), 1),
            Layout::Structure(members) => {
                for member in members {
                    self.add(
                        &format!("{name}.{}", member.name),
                        &member.layout,
                        after(memory, member.offset),
                    );
                }
            }
            Layout::Array { element, count, stride } => {
                let count = count.unwrap_or_else(|| element.fitting(memory.len(), *stride));
                let mut shown = 0;
                if let Layout::Numbers(numbers) = **element {
                    shown = count.min(MOST_ELEMENTS);
                    let values = (0..shown).map(|index| numbers.value(after(memory, index * stride)));
                    self.insert(name, values.collect(), shown);
                } else {
                    while shown < count.min(MOST_STRUCTURES) && self.values_left > 0 {
                        self.add(&format!("{name}[{shown}]"), element, after(memory, shown * stride));
                        shown += 1;
                    }
                }
                note_cut(self.uniforms, name, shown, count);
            }
        }
    }
}
