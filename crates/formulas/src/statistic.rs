//! A named formula over counters, and how its value is shown.

use crate::counters::{Aspect, CounterNames, Readings};
use crate::expression::Expression;
use crate::scanner::{Place, Text};
use std::rc::Rc;

/// A use of a counter in a formula, such as `d("frames")`.
#[derive(Clone, Debug, PartialEq)]
pub struct Counter {
    pub aspect: Aspect,
    /// The first `*` in the name is a wildcard, which matches any text.
    pub name: String,
    pub place: Place,
}

#[derive(Clone)]
pub struct Statistic {
    pub name: String,
    pub formula: Expression<Counter>,
    /// How many decimals are shown.
    pub precision: usize,
    pub label: String,
    /// The top of the statistic's graph.
    pub max: Option<f64>,
    /// Each of these values is shown as its text.
    pub substitutes: Vec<(f64, String)>,
    pub source: Rc<Text>,
}

/// A statistic for one match of its wildcard.
pub struct Instance {
    pub statistic: Rc<Statistic>,
    pub label: String,
    /// The text that the wildcard stands for.
    matched: Option<String>,
    formula: Expression<(Aspect, usize)>,
}

impl Statistic {
    /// Makes an instance for each match of the wildcard for which all the counters exist, in alphabetical order.
    pub fn instances(self: &Rc<Self>, names: &CounterNames) -> Vec<Instance> {
        let Some((prefix, suffix)) =
            self.formula.variables().find_map(|counter| counter.name.split_once('*'))
        else {
            return self.instance(None, names).into_iter().collect();
        };
        let mut matches: Vec<_> =
            names.all().iter().filter_map(|name| name.strip_prefix(prefix)?.strip_suffix(suffix)).collect();
        matches.sort_unstable();
        matches.into_iter().filter_map(|matched| self.instance(Some(matched), names)).collect()
    }

    fn instance(self: &Rc<Self>, matched: Option<&str>, names: &CounterNames) -> Option<Instance> {
        let fill = |text: &str| text.replacen('*', matched.unwrap_or("*"), 1);
        let formula =
            self.formula.bind(|counter| Some((counter.aspect, names.find(&fill(&counter.name))?)))?;
        Some(Instance {
            statistic: self.clone(),
            label: fill(&self.label),
            matched: matched.map(Into::into),
            formula,
        })
    }
}

impl Instance {
    pub fn value(&self, from: &Readings, to: &Readings) -> Option<f64> {
        self.formula.evaluate(|&(aspect, counter)| to.since(from, aspect, counter))
    }

    /// Shows the number or its substitute, and then the label.
    pub fn text(&self, value: f64) -> String {
        let shown = match self.statistic.substitutes.iter().find(|(known, _)| (known - value).abs() < 1e-9) {
            Some((_, text)) => text.replacen('*', self.matched.as_deref().unwrap_or("*"), 1),
            // Adding 0 turns -0 into 0.
            None => format!("{:.*}", self.statistic.precision, value + 0.0),
        };
        if self.label.is_empty() { shown } else { format!("{shown} {}", self.label) }
    }
}
