//! Arithmetic in doubles over variables of any kind. It is kept in postfix order, so neither its length
//! nor its depth needs recursion.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step<V> {
    Number(f64),
    Variable(V),
    Negate,
    Apply(Operator),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expression<V>(pub Vec<Step<V>>);

impl<V> Expression<V> {
    pub fn variables(&self) -> impl Iterator<Item = &V> {
        self.0
            .iter()
            .filter_map(|step| if let Step::Variable(variable) = step { Some(variable) } else { None })
    }

    /// The same over other variables, if each has one.
    pub fn bind<W>(&self, mut replace: impl FnMut(&V) -> Option<W>) -> Option<Expression<W>> {
        let steps = self.0.iter().map(|step| match *step {
            Step::Number(number) => Some(Step::Number(number)),
            Step::Variable(ref variable) => replace(variable).map(Step::Variable),
            Step::Negate => Some(Step::Negate),
            Step::Apply(operator) => Some(Step::Apply(operator)),
        });
        steps.collect::<Option<_>>().map(Expression)
    }

    /// `None` if it is not finite, as when it divides by zero or a variable is unknown.
    pub fn evaluate(&self, value: impl Fn(&V) -> Option<f64>) -> Option<f64> {
        let mut stack: Vec<f64> = Vec::new();
        for step in &self.0 {
            let next = match step {
                Step::Number(number) => *number,
                Step::Variable(variable) => value(variable)?,
                Step::Negate => -stack.pop()?,
                Step::Apply(operator) => match (stack.pop()?, stack.pop()?, operator) {
                    (right, left, Operator::Add) => left + right,
                    (right, left, Operator::Subtract) => left - right,
                    (right, left, Operator::Multiply) => left * right,
                    (right, left, Operator::Divide) => left / right,
                },
            };
            stack.push(next);
        }
        stack.pop().filter(|result| result.is_finite())
    }
}
