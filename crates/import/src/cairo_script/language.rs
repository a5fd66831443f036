//! The operators that call no function of cairo: the stack, arithmetic, containers and control.

use super::Outcome;
use super::item::{Array, Dictionary, Item};
use super::machine::{BYTES_PER_STEP, MAX_OPERANDS, Machine};
use super::scanner::{self, Token};
use super::strings::{from_ascii85, from_zlib};
use std::cmp::Ordering;
use std::rc::Rc;

/// Moving so many operands is about as much work as running an operator.
const OPERANDS_PER_STEP: usize = 16;

pub fn shifted(value: i64, shift: i64) -> Option<i64> {
    let bits = shift.unsigned_abs() as u32;
    Some(if shift < 0 { value.wrapping_shr(bits) } else { value.wrapping_shl(bits) })
}

pub fn negated(number: &Item) -> Outcome<Item> {
    match *number {
        Item::Integer(value) => Ok(Item::Integer(value.wrapping_neg())),
        _ => Ok(Item::Real(-number.number()? as f32)),
    }
}

/// Numbers have an order among themselves, and so have strings and names.
fn order(left: &Item, right: &Item) -> Option<Ordering> {
    if left.is_number() && right.is_number() {
        return left.number().ok()?.partial_cmp(&right.number().ok()?);
    }
    Some(left.text()?.cmp(right.text()?))
}

fn are_equal(left: &Item, right: &Item) -> bool {
    match (left, right) {
        (Item::Null, Item::Null) | (Item::Mark, Item::Mark) => true,
        (Item::Array(a) | Item::Procedure(a), Item::Array(b) | Item::Procedure(b)) => Rc::ptr_eq(a, b),
        (Item::Dictionary(a), Item::Dictionary(b)) => Rc::ptr_eq(a, b),
        (Item::Matrix(a), Item::Matrix(b)) => Rc::ptr_eq(a, b),
        (Item::Object(a), Item::Object(b)) => Rc::ptr_eq(a, b),
        _ => order(left, right) == Some(Ordering::Equal),
    }
}

fn no_answer() -> String {
    "it divides by zero, or its result is too large".into()
}

impl Machine<'_> {
    pub fn exchange(&mut self) -> Outcome<()> {
        let start = self.start_of_last(2)?;
        self.stack.swap(start, start + 1);
        Ok(())
    }

    pub fn index(&mut self) -> Outcome<()> {
        let [above] = self.take()?;
        self.push(self.peek(above.count()?)?.clone())
    }

    pub fn copy(&mut self) -> Outcome<()> {
        let [count] = self.take()?;
        let count = count.count()?;
        let start = self.start_of_last(count)?;
        self.spend_in_procedure(count)?;
        for index in start..start + count {
            self.push(self.stack[index].clone())?;
        }
        Ok(())
    }

    pub fn roll(&mut self) -> Outcome<()> {
        let [count, turns] = self.take()?;
        let count = count.count()?;
        let start = self.start_of_last(count)?;
        self.spend_in_procedure(count / OPERANDS_PER_STEP)?;
        let turns = turns.integer()?.checked_rem_euclid(count as i64).unwrap_or(0);
        self.stack[start..].rotate_right(turns as usize);
        Ok(())
    }

    /// Two integers give an integer, and anything else a real.
    pub fn arithmetic(
        &mut self,
        on_integers: fn(i64, i64) -> Option<i64>,
        on_reals: fn(f64, f64) -> f64,
    ) -> Outcome<()> {
        let result = match self.take()? {
            [Item::Integer(a), Item::Integer(b)] => Item::Integer(on_integers(a, b).ok_or_else(no_answer)?),
            [a, b] => Item::Real(on_reals(a.number()?, b.number()?) as f32),
        };
        self.push(result)
    }

    pub fn on_integers(&mut self, operation: fn(i64, i64) -> Option<i64>) -> Outcome<()> {
        let [a, b] = self.take()?;
        self.push(Item::Integer(operation(a.integer()?, b.integer()?).ok_or_else(no_answer)?))
    }

    /// The operand is a number, or a string that spells one.
    pub fn convert(&mut self, conversion: fn(&Item) -> Outcome<Item>) -> Outcome<()> {
        self.spend_on_text(0)?;
        let [operand] = self.take()?;
        let number = match operand.text().and_then(scanner::number) {
            Some(Token::Integer(value)) => Item::Integer(value),
            Some(Token::Real(value)) => Item::Real(value),
            _ => operand,
        };
        self.push(conversion(&number)?)
    }

    fn spend_on_text(&mut self, above: usize) -> Outcome<()> {
        self.spend_in_procedure(self.peek(above)?.text().map_or(0, <[u8]>::len) / BYTES_PER_STEP)
    }

    pub fn equality(&mut self, wanted: bool) -> Outcome<()> {
        self.spend_on_text(0)?;
        let [left, right] = self.take()?;
        self.push((are_equal(&left, &right) == wanted).into())
    }

    pub fn compare(&mut self, holds: fn(Ordering) -> bool) -> Outcome<()> {
        self.spend_on_text(0)?;
        let [left, right] = self.take()?;
        let equal = are_equal(&left, &right).then_some(Ordering::Equal);
        let order = order(&left, &right).or(equal).ok_or("it needs two numbers or two strings")?;
        self.push(holds(order).into())
    }

    pub fn define(&mut self) -> Outcome<()> {
        let [key, value] = self.take()?;
        self.names.insert(key.key()?.clone(), value);
        Ok(())
    }

    pub fn undefine(&mut self) -> Outcome<()> {
        let [key] = self.take()?;
        self.names.remove(key.key()?);
        Ok(())
    }

    fn take_marked(&mut self) -> Outcome<Vec<Item>> {
        let mark =
            self.stack.iter().rposition(|item| matches!(item, Item::Mark)).ok_or("it closes nothing")?;
        let items = self.stack.split_off(mark + 1);
        self.stack.pop();
        Ok(items)
    }

    pub fn close_array(&mut self) -> Outcome<()> {
        let items = self.take_marked()?;
        self.push(Item::Array(Array::new(items)))
    }

    pub fn close_dictionary(&mut self) -> Outcome<()> {
        let dictionary = Dictionary::default();
        // cairo fills it from the end, so the first of two equal keys counts.
        for [key, value] in self.take_marked()?.as_chunks().0.iter().rev() {
            dictionary.members.borrow_mut().insert(key.key()?.clone(), value.clone());
        }
        self.push(Item::Dictionary(dictionary.into()))
    }

    /// The container stays on the stack.
    pub fn get(&mut self) -> Outcome<()> {
        let [key] = self.take()?;
        let member = match self.peek(0)? {
            Item::Dictionary(dictionary) => dictionary.get(key.key()?),
            Item::Array(array) | Item::Procedure(array) => array.get(key.count()?),
            _ => return self.get_from_object(key.key()?),
        };
        self.push(member.ok_or("it finds no such member")?)
    }

    pub fn set(&mut self) -> Outcome<()> {
        let [key, value] = self.take()?;
        let container = self.peek(0)?.clone();
        if value.may_hold_others() {
            self.note_cycle(&container);
        }
        match &container {
            Item::Dictionary(dictionary) => {
                dictionary.members.borrow_mut().insert(key.key()?.clone(), value);
                Ok(())
            }
            Item::Array(array) | Item::Procedure(array) => self.set_element(array, key.count()?, value),
            _ => {
                self.push(value)?;
                self.call_named(&format!("cairo_set_{}", self.setting(key.key()?)?))
            }
        }
    }

    /// The end of the name of the function by which `set` sets this key of a context.
    fn setting(&self, key: &str) -> Outcome<String> {
        let function = key.replace('-', "_");
        let is_operator = self.built_in.contains_key(format!("set-{key}").as_str());
        if is_operator && key != "dash" { Ok(function) } else { Err(format!("it cannot set /{key}")) }
    }

    /// The array grows to hold the element.
    fn set_element(&mut self, array: &Array, index: usize, value: Item) -> Outcome<()> {
        if index >= MAX_OPERANDS {
            return Err(format!("it takes arrays of up to {MAX_OPERANDS} members"));
        }
        let length = array.items.borrow().len();
        self.spend(index.saturating_sub(length))?;
        for face in array.fonts.borrow().iter() {
            self.note_glyph(face, index, &value)?;
        }
        let mut items = array.items.borrow_mut();
        items.resize(length.max(index + 1), Item::Null);
        items[index] = value;
        Ok(())
    }

    pub fn unset(&mut self) -> Outcome<()> {
        let [key] = self.take()?;
        self.peek(0)?.dictionary()?.members.borrow_mut().remove(key.key()?);
        Ok(())
    }

    pub fn filter(&mut self) -> Outcome<()> {
        let [name] = self.take()?;
        // No filter has parameters.
        if self.peek(0)?.dictionary().is_ok() {
            self.discard(1)?;
        }
        let [source] = self.take()?;
        let source = source.bytes()?;
        let decoded = match name.text() {
            Some(b"ascii85") => from_ascii85(source)?.into(),
            // A string that was packed as a token is plain by now.
            Some(b"deflate") => from_zlib(source).map_or_else(|_| source.clone(), Rc::new),
            _ => return Err("it knows only /ascii85 and /deflate".into()),
        };
        self.spend_in_procedure(source.len().max(decoded.len()) / BYTES_PER_STEP)?;
        self.push(Item::Bytes(decoded))
    }

    /// Fixes the meaning of the built-in names in a procedure.
    pub fn bind(&mut self) -> Outcome<()> {
        let body = self.peek(0)?.procedure()?.clone();
        self.bind_names(&body)
    }

    fn bind_names(&mut self, body: &Array) -> Outcome<()> {
        let length = body.items.borrow().len();
        self.spend(length)?;
        for index in 0..length {
            match body.get(index) {
                Some(Item::Name(name)) => {
                    if let Some(meaning) = self.built_in.get(&*name) {
                        body.items.borrow_mut()[index] = meaning.clone();
                    }
                }
                Some(Item::Procedure(inner)) => self.nested(|machine| machine.bind_names(&inner))?,
                _ => {}
            }
        }
        Ok(())
    }

    pub fn branch(&mut self, has_else: bool) -> Outcome<()> {
        if !has_else {
            self.push(Item::Procedure(Array::new(Vec::new())))?;
        }
        let [truth, then, otherwise] = self.take()?;
        let chosen = if truth.number()? == 0.0 { otherwise } else { then };
        self.run_procedure(chosen.procedure()?)
    }

    pub fn repeat(&mut self) -> Outcome<()> {
        let [count, body] = self.take()?;
        for _ in 0..count.count()? {
            self.run_procedure(body.procedure()?)?;
        }
        Ok(())
    }

    /// cairo's `for` goes on while the value is at most the last, whatever the sign of the step.
    pub fn count_up(&mut self) -> Outcome<()> {
        let [first, step, last, body] = self.take()?;
        let mut value = first.integer()?;
        while value <= last.integer()? {
            self.push(Item::Integer(value))?;
            self.run_procedure(body.procedure()?)?;
            value = value.saturating_add(step.integer()?);
        }
        Ok(())
    }
}
