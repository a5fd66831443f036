//! A named formula over counters, and how its value is shown.

use crate::counters::{CounterNames, Readings};
use crate::expression::Expression;
use crate::scanner::{Mistake, Place, Text};
use crate::statistics_file;
use std::rc::Rc;

/// What is taken of a counter over an interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aspect {
    Difference,
    Average,
    Start,
    End,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Counter {
    pub aspect: Aspect,
    /// Its first `*` matches any text.
    pub name: String,
    pub place: Place,
}

#[derive(Clone)]
pub struct Statistic {
    pub name: String,
    pub formula: Expression<Counter>,
    pub precision: usize,
    pub label: String,
    /// The top of its graph.
    pub max: Option<f64>,
    pub substitutes: Vec<(f64, String)>,
    pub source: Rc<Text>,
}

/// A statistic for one match of its wildcard.
pub struct Instance {
    pub statistic: Rc<Statistic>,
    pub label: String,
    matched: Option<String>,
    formula: Expression<(Aspect, usize)>,
}

impl Statistic {
    /// One for each match for which all its counters exist, in order of the matches.
    pub fn instances(self: &Rc<Self>, names: &CounterNames) -> Vec<Instance> {
        let mut matches = match self.formula.variables().find_map(|counter| counter.name.split_once('*')) {
            Some((start, end)) => names
                .all()
                .iter()
                .filter_map(|name| name.strip_prefix(start)?.strip_suffix(end))
                .map(Some)
                .collect(),
            None => vec![None],
        };
        matches.sort_unstable();
        let instance = |matched: Option<&str>| {
            let fill = |text: &str| text.replacen('*', matched.unwrap_or("*"), 1);
            let formula =
                self.formula.bind(|counter| Some((counter.aspect, names.find(&fill(&counter.name))?)))?;
            Some(Instance {
                statistic: self.clone(),
                label: fill(&self.label),
                matched: matched.map(Into::into),
                formula,
            })
        };
        matches.into_iter().filter_map(instance).collect()
    }
}

impl Instance {
    pub fn value(&self, from: &Readings, to: &Readings) -> Option<f64> {
        self.formula.evaluate(|&(aspect, counter)| to.since(from, aspect, counter))
    }

    /// The number, or its substitute, and the label.
    pub fn text(&self, value: f64) -> String {
        let shown = match self.statistic.substitutes.iter().find(|(known, _)| (known - value).abs() < 1e-9) {
            Some((_, text)) => text.replacen('*', self.matched.as_deref().unwrap_or("*"), 1),
            None => format!("{:.*}", self.statistic.precision, value + 0.0),
        };
        if self.label.is_empty() { shown } else { format!("{shown} {}", self.label) }
    }
}

pub struct Statistics(Vec<Rc<Statistic>>);

impl Statistics {
    /// The built-in ones, and then those of a file, which replace any of the same name.
    pub fn load(file: Option<Text>) -> Result<Self, Box<Mistake>> {
        let mut all = Self(Vec::new());
        for text in [Text::new("built-in statistics", include_str!("built_in.txt"))].into_iter().chain(file) {
            all.0.extend(statistics_file::parse(text.into())?.into_iter().map(Rc::new));
        }
        Ok(all)
    }

    /// Letter case matters only where it tells two apart.
    pub fn find(&self, name: &str) -> Option<&Rc<Statistic>> {
        let latest = || self.0.iter().rev();
        latest()
            .find(|known| known.name == name)
            .or_else(|| latest().find(|known| known.name.eq_ignore_ascii_case(name)))
    }

    pub fn names(&self) -> Vec<&str> {
        let mut seen = std::collections::HashSet::new();
        self.0.iter().map(|known| known.name.as_str()).filter(|&name| seen.insert(name)).collect()
    }
}
