//! Arithmetic over variables of any kind. It is kept in postfix order, so neither its length nor its depth
//! needs recursion.

/// A count stays exact: Intel's equations multiply it by a billion before they divide.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Whole(u128),
    Real(f64),
}

impl Value {
    pub fn real(self) -> f64 {
        match self {
            // Converting 64 bits is one instruction, and converting 128 is a call.
            Self::Whole(whole) => u64::try_from(whole).map_or_else(|_| whole as f64, |small| small as f64),
            Self::Real(real) => real,
        }
    }

    /// A real number is rounded down, and a negative one becomes 0.
    pub fn whole(self) -> u128 {
        match self {
            Self::Whole(whole) => whole,
            Self::Real(real) => real as u128,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Other(fn(Value, Value) -> Value),
}

impl Operator {
    #[inline]
    fn apply(self, left: Value, right: Value) -> Value {
        match self {
            Self::Add => Value::Real(left.real() + right.real()),
            Self::Subtract => Value::Real(left.real() - right.real()),
            Self::Multiply => Value::Real(left.real() * right.real()),
            Self::Divide => Value::Real(left.real() / right.real()),
            Self::Other(apply) => apply(left, right),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Step<V> {
    Number(Value),
    Variable(V),
    Negate,
    Apply(Operator),
}

#[derive(Clone, Debug)]
pub struct Expression<V>(pub Vec<Step<V>>);

impl<V> Expression<V> {
    pub fn variables(&self) -> impl Iterator<Item = &V> {
        self.0
            .iter()
            .filter_map(|step| if let Step::Variable(variable) = step { Some(variable) } else { None })
    }

    /// Replaces every variable. Returns `None` if one has no replacement.
    pub fn bind<W>(&self, mut replace: impl FnMut(&V) -> Option<W>) -> Option<Expression<W>> {
        let steps = self.0.iter().map(|step| match *step {
            Step::Number(number) => Some(Step::Number(number)),
            Step::Variable(ref variable) => replace(variable).map(Step::Variable),
            Step::Negate => Some(Step::Negate),
            Step::Apply(operator) => Some(Step::Apply(operator)),
        });
        steps.collect::<Option<_>>().map(Expression)
    }

    /// Returns `None` if a variable is unknown or the result is not finite, as after a division by zero.
    pub fn evaluate(&self, value: impl Fn(&V) -> Option<f64>) -> Option<f64> {
        self.evaluate_on(&mut Vec::new(), |variable| value(variable).map(Value::Real)).map(Value::real)
    }

    /// As [`Self::evaluate`], but whole numbers stay exact. The caller lends a stack, which saves allocations.
    pub fn evaluate_on(&self, stack: &mut Vec<Value>, value: impl Fn(&V) -> Option<Value>) -> Option<Value> {
        stack.clear();
        for step in &self.0 {
            let next = match step {
                Step::Number(number) => *number,
                Step::Variable(variable) => value(variable)?,
                Step::Negate => Value::Real(-stack.pop()?.real()),
                Step::Apply(operator) => {
                    let right = stack.pop()?;
                    let left = stack.pop()?;
                    operator.apply(left, right)
                }
            };
            stack.push(next);
        }
        stack.pop().filter(|result| result.real().is_finite())
    }
}
