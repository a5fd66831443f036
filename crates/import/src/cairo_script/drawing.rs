//! Turns operands into calls of cairo, and has the operators on contexts, patterns and matrices.

use super::Outcome;
use super::calls::Argument::{self, Data, Word};
use super::calls::Object;
use super::fonts::glyph_records;
use super::item::{Array, Item};
use super::machine::{BYTES_PER_STEP, Machine};
use super::operators::{GETTERS, keeps_subject};
use super::state::{self, Matrix, State, dictionary_of, pattern_of, surface_of};
use framelight_api::{FUNCTIONS, Function, Handle, Kind, Scalar, cairo};
use std::rc::Rc;

fn number_of(function: &str) -> Outcome<usize> {
    framelight_api::find(function.as_bytes()).ok_or_else(|| format!("it has no function {function}"))
}

/// The count of glyphs is no operand.
fn takes_glyphs(function: &Function) -> bool {
    function.params.last().is_some_and(|last| last.name == "num_glyphs")
}

impl Machine<'_> {
    /// Calls the function whose first argument is of the first operand's kind, or else the first of them.
    pub fn call_one_of(&mut self, numbers: &[usize]) -> Outcome<()> {
        let fits = |number: &&usize| {
            let params = FUNCTIONS[**number].params;
            let subject = self.start_of_last(params.len()).ok().and_then(|start| self.stack.get(start));
            let kind = params.first().and_then(|first| first.kind.handle());
            subject.zip(kind).is_some_and(|(subject, kind)| subject.is_a(kind))
        };
        let number = numbers.iter().find(fits).or(numbers.first()).ok_or("it has no function")?;
        self.call(*number)
    }

    pub fn call_named(&mut self, function: &str) -> Outcome<()> {
        self.call(number_of(function)?)
    }

    /// Calls a function with operands from the stack.
    fn call(&mut self, number: usize) -> Outcome<()> {
        let function = &FUNCTIONS[number];
        if !self.new_glyphs.is_empty() && (takes_glyphs(function) || function.position("utf8").is_some()) {
            self.define_glyphs()?;
        }
        let start = self.start_of_last(function.params.len() - usize::from(takes_glyphs(function)))?;
        let operands = self.stack.split_off(start);
        let result = self.call_with(number, &operands)?;
        if keeps_subject(function)
            && let Some(subject) = operands.into_iter().next()
        {
            self.stack.push(subject);
        }
        if let Some(made) = result {
            self.push(Item::Object(made))?;
        }
        Ok(())
    }

    /// Calls a function with operands that are not on the stack. Returns the object that it gives, or null.
    pub fn invoke(&mut self, function: &str, operands: &[Item]) -> Outcome<Item> {
        Ok(self.call_with(number_of(function)?, operands)?.map_or(Item::Null, Item::Object))
    }

    /// Wherever a surface is wanted, a context stands for its target.
    pub fn as_surface(&mut self, operand: &Item) -> Outcome<Item> {
        if operand.is_a(Handle::Context) {
            return self.invoke("cairo_get_target", std::slice::from_ref(operand));
        }
        operand.object(Handle::Surface)?;
        Ok(operand.clone())
    }

    fn call_with(&mut self, number: usize, operands: &[Item]) -> Outcome<Option<Rc<Object>>> {
        let function = &FUNCTIONS[number];
        if let [subject, rest @ ..] = operands
            && subject.is_a(Handle::Context)
            && function.params[0].kind.handle() == Some(Handle::Surface)
        {
            let target = self.as_surface(subject)?;
            return self.call_with(number, &[&[target], rest].concat());
        }

        let mut arguments = Vec::with_capacity(function.params.len());
        let mut options = None;
        for (param, operand) in function.params.iter().zip(operands) {
            let argument = match (param.kind, param.kind.handle()) {
                (_, Some(Handle::Options)) => {
                    Word(options.insert(self.options(operand.dictionary()?)).address)
                }
                // The script has null for a font that it could not describe.
                (_, Some(_)) if matches!(operand, Item::Null) => Argument::NULL,
                (_, Some(kind)) => Word(operand.object(kind)?.address),
                (Kind::Value(value), _) if value.scalar == Scalar::F64 => Word(operand.number()?.to_bits()),
                (Kind::Value(_), _) => Word(operand.integer()? as u64),
                (Kind::Text { .. }, _) => Data(operand.bytes()?.as_slice().into()),
                (Kind::In(..), _) => Argument::doubles(&operand.matrix()?.0),
                _ => Data(glyph_records(operand.array()?)?.into()),
            };
            if let Data(data) = &argument {
                let members = operand.array().map_or(0, |array| array.items.borrow().len());
                self.spend_in_procedure(members + data.len() / BYTES_PER_STEP)?;
            }
            arguments.push(argument);
        }
        if takes_glyphs(function)
            && let Some(Data(records)) = arguments.last()
        {
            arguments.push(Word((records.len() / cairo::GLYPH_BYTES) as u64));
        }

        let result = self.calls.call(number, &arguments);
        let state = state::follow(function.name, operands);
        if let Some(made) = &result {
            made.state.replace(state.unwrap_or_default());
            if made.kind == Handle::Context
                && let [subject @ Item::Object(target)] = operands
                && let Some(surface) = surface_of(subject)
            {
                self.calls.note_target(target.address, &surface);
            }
        }
        Ok(result)
    }

    /// Makes a solid pattern: black with an alpha for the operator `a`, or a grey for `g`.
    pub fn shade(&mut self, is_alpha: bool) -> Outcome<()> {
        let [value] = self.take()?;
        let colour = if is_alpha {
            [Item::Real(0.0), Item::Real(0.0), Item::Real(0.0), value]
        } else {
            [value.clone(), value.clone(), value, Item::Real(1.0)]
        };
        let pattern = self.invoke("cairo_pattern_create_rgba", &colour)?;
        self.push(pattern)
    }

    pub fn set_dash(&mut self) -> Outcome<()> {
        let [dashes, offset] = self.take()?;
        let dashes = dashes.numbers()?;
        self.spend_in_procedure(dashes.len())?;
        let cr = self.peek(0)?.object(Handle::Context)?.address;
        let arguments = [
            Word(cr),
            Argument::doubles(&dashes),
            Word(dashes.len() as u64),
            Word(offset.number()?.to_bits()),
        ];
        self.calls.call_named("cairo_set_dash", &arguments);
        Ok(())
    }

    /// Sets a property of a pattern. On a context, it is set on the context's source.
    pub fn set_on_pattern(&mut self, function: &str) -> Outcome<()> {
        let [value] = self.take()?;
        let mut subject = self.peek(0)?.clone();
        if subject.is_a(Handle::Context) {
            subject = self.invoke("cairo_get_source", &[subject])?;
        }
        self.invoke(function, &[subject, value]).map(drop)
    }

    pub fn matrix(&mut self) -> Outcome<()> {
        let values = if self.peek(0)?.is_number() {
            Item::Array(Array::new(self.take::<6>()?.into()))
        } else {
            let [array] = self.take()?;
            array
        };
        self.push(values.matrix()?.into())
    }

    pub fn invert(&mut self) -> Outcome<()> {
        let [matrix] = self.take()?;
        self.push(matrix.matrix()?.inverse().into())
    }

    /// Sets the matrix of a context or a pattern, or replaces a matrix.
    pub fn set_matrix(&mut self) -> Outcome<()> {
        match self.peek(1)? {
            Item::Matrix(subject) => {
                subject.set(self.peek(0)?.matrix()?);
                self.discard(1)
            }
            subject if subject.is_a(Handle::Pattern) => self.call_named("cairo_pattern_set_matrix"),
            _ => self.call_named("cairo_set_matrix"),
        }
    }

    /// Applies `translate`, `scale`, `rotate` or `transform` to a context, a pattern or a matrix.
    pub fn transform(&mut self, operator: &str, operand_count: usize) -> Outcome<()> {
        let subject = self.peek(operand_count)?;
        let old = match (subject, pattern_of(subject)) {
            (Item::Matrix(matrix), _) => matrix.get(),
            (_, Some(pattern)) => pattern.matrix.get(),
            _ => return self.call_named(&["cairo_", operator].concat()),
        };
        let operands = self.stack.split_off(self.start_of_last(operand_count)?);
        let change = Matrix::of(operator, &operands).ok_or("it has operands of the wrong kind")?;
        self.push(change.then(old).into())?;
        self.set_matrix()
    }

    pub fn get_from_object(&mut self, key: &str) -> Outcome<()> {
        let subject = self.peek(0)?.clone();
        if subject.is_a(Handle::Context) {
            return self.get_from_context(subject, key);
        }
        let integer = |value: u32| Some(Item::Integer(value.into()));
        let member = match (key, pattern_of(&subject), surface_of(&subject)) {
            ("type", Some(pattern), _) => integer(pattern.kind),
            ("extend", Some(pattern), _) => integer(pattern.extend.get()),
            ("filter", Some(pattern), _) => integer(pattern.filter.get()),
            ("matrix", Some(pattern), _) => Some(pattern.matrix.get().into()),
            ("type", _, Some(surface)) => integer(surface.backend),
            ("content", _, Some(surface)) => integer(cairo::content_of(surface.format)),
            _ => dictionary_of(&subject).and_then(|dictionary| dictionary.get(key)),
        };
        self.push(member.ok_or_else(|| format!("it finds no /{key}"))?)
    }

    fn get_from_context(&mut self, cr: Item, key: &str) -> Outcome<()> {
        if let Some((_, function)) = GETTERS.iter().find(|(known, _)| *known == key) {
            let member = self.invoke(function, &[cr])?;
            return self.push(member);
        }
        let point = match &*cr.object(Handle::Context)?.state.borrow() {
            State::Context(context) if key == "current-point" => context.current_point(),
            _ => return Err(format!("it finds no /{key}")),
        };
        for value in point.ok_or("it cannot tell where text ends without drawing it")? {
            self.push(Item::Real(value as f32))?;
        }
        Ok(())
    }
}
