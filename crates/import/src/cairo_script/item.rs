//! The values of a script. Arrays, dictionaries and matrices are shared, so a change shows in every copy.

use super::Outcome;
use super::calls::Object;
use super::state::Matrix;
use framelight_api::Handle;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

#[derive(Clone)]
pub enum Item {
    Null,
    Mark,
    /// A truth value is 0 or 1.
    Integer(i64),
    Real(f32),
    /// `/name`
    Literal(Rc<str>),
    /// A name in a procedure, which is looked up when it runs.
    Name(Rc<str>),
    /// The number is its index in `OPERATORS`.
    Operator(usize),
    /// An operator of a binary script.
    Opcode(u8),
    Bytes(Rc<Vec<u8>>),
    Array(Rc<Array>),
    Procedure(Rc<Array>),
    Dictionary(Rc<Dictionary>),
    Matrix(Rc<Cell<Matrix>>),
    Object(Rc<Object>),
}

pub struct Array {
    pub items: RefCell<Vec<Item>>,
    /// The user fonts whose glyphs it holds.
    pub fonts: RefCell<Vec<Rc<Object>>>,
}

#[derive(Default)]
pub struct Dictionary {
    pub members: RefCell<BTreeMap<Rc<str>, Item>>,
}

/// Frees what a container held, in a loop. A script can nest containers deeper than recursion could follow.
fn free(items: impl Iterator<Item = Item>) {
    thread_local! {
        static WAITING: RefCell<Vec<Item>> = const { RefCell::new(Vec::new()) };
        static IS_FREEING: Cell<bool> = const { Cell::new(false) };
    }
    WAITING.with_borrow_mut(|waiting| waiting.extend(items.filter(Item::may_hold_others)));
    if IS_FREEING.replace(true) {
        return;
    }
    while let Some(item) = WAITING.with_borrow_mut(Vec::pop) {
        drop(item);
    }
    IS_FREEING.set(false);
}

impl Array {
    pub fn new(items: Vec<Item>) -> Rc<Self> {
        Rc::new(Self { items: items.into(), fonts: RefCell::default() })
    }

    pub fn get(&self, index: usize) -> Option<Item> {
        self.items.borrow().get(index).cloned()
    }

    pub fn clear(&self) {
        free(self.items.take().into_iter().chain(self.fonts.take().into_iter().map(Item::Object)));
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        self.clear();
    }
}

impl Dictionary {
    pub fn get(&self, key: &str) -> Option<Item> {
        self.members.borrow().get(key).cloned()
    }

    pub fn whole(&self, key: &str) -> Option<u32> {
        Some(self.get(key)?.integer().ok()? as u32)
    }

    pub fn bytes(&self, key: &str) -> Option<Rc<Vec<u8>>> {
        self.get(key)?.bytes().ok().cloned()
    }

    /// An array of exactly so many numbers.
    pub fn numbers<const N: usize>(&self, key: &str) -> Option<[f64; N]> {
        self.get(key)?.numbers().ok()?.try_into().ok()
    }

    pub fn clear(&self) {
        free(self.members.take().into_values());
    }
}

impl Drop for Dictionary {
    fn drop(&mut self) {
        self.clear();
    }
}

impl From<bool> for Item {
    fn from(truth: bool) -> Self {
        Self::Integer(truth.into())
    }
}

impl From<Matrix> for Item {
    fn from(matrix: Matrix) -> Self {
        Self::Matrix(Rc::new(matrix.into()))
    }
}

impl Item {
    pub fn may_hold_others(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Procedure(_) | Self::Dictionary(_) | Self::Object(_))
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Integer(_) | Self::Real(_))
    }

    pub fn number(&self) -> Outcome<f64> {
        match *self {
            Self::Integer(value) => Ok(value as f64),
            Self::Real(value) => Ok(value.into()),
            _ => Err("it needs a number".into()),
        }
    }

    pub fn integer(&self) -> Outcome<i64> {
        match *self {
            Self::Integer(value) => Ok(value),
            _ => Ok(self.number()? as i64),
        }
    }

    pub fn count(&self) -> Outcome<usize> {
        self.integer()?.try_into().map_err(|_| "it needs a number that is not negative".into())
    }

    pub fn key(&self) -> Outcome<&Rc<str>> {
        if let Self::Literal(name) = self { Ok(name) } else { Err("it needs a /name".into()) }
    }

    pub fn bytes(&self) -> Outcome<&Rc<Vec<u8>>> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err("it needs a string".into()) }
    }

    /// The bytes of a string or a /name.
    pub fn text(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            Self::Literal(name) => Some(name.as_bytes()),
            _ => None,
        }
    }

    pub fn array(&self) -> Outcome<&Rc<Array>> {
        match self {
            Self::Array(array) | Self::Procedure(array) => Ok(array),
            _ => Err("it needs an array".into()),
        }
    }

    pub fn procedure(&self) -> Outcome<&Rc<Array>> {
        if let Self::Procedure(body) = self { Ok(body) } else { Err("it needs a procedure".into()) }
    }

    pub fn dictionary(&self) -> Outcome<&Rc<Dictionary>> {
        if let Self::Dictionary(members) = self { Ok(members) } else { Err("it needs a dictionary".into()) }
    }

    pub fn numbers(&self) -> Outcome<Vec<f64>> {
        self.array()?.items.borrow().iter().map(Self::number).collect()
    }

    pub fn matrix(&self) -> Outcome<Matrix> {
        if let Self::Matrix(matrix) = self {
            return Ok(matrix.get());
        }
        let values = self.numbers().ok().and_then(|values| values.try_into().ok());
        values.map(Matrix).ok_or_else(|| "it needs a matrix, or an array of six numbers".into())
    }

    pub fn is_a(&self, kind: Handle) -> bool {
        matches!(self, Self::Object(object) if object.kind == kind)
    }

    pub fn object(&self, kind: Handle) -> Outcome<&Rc<Object>> {
        match self {
            Self::Object(object) if object.kind == kind => Ok(object),
            _ => Err(format!("it needs a {kind:?}").to_lowercase()),
        }
    }
}
