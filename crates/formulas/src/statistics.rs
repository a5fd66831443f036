//! The statistics that can be asked for by name.

use crate::scanner::{Mistake, Text};
use crate::statistic::Statistic;
use crate::statistics_file;
use std::collections::HashSet;
use std::rc::Rc;

/// A later statistic hides an earlier one of the same name.
pub struct Statistics(Vec<Rc<Statistic>>);

impl Statistics {
    /// Loads the built-in statistics, and then those of the user's file.
    pub fn load(file: Option<Text>) -> Result<Self, Box<Mistake>> {
        let built_in = Text::new("built-in statistics", include_str!("built_in.txt"));
        let mut all = statistics_file::parse(built_in.into())?;
        if let Some(file) = file {
            all.extend(statistics_file::parse(file.into())?);
        }
        Ok(Self(all.into_iter().map(Rc::new).collect()))
    }

    /// Letter case matters only where it tells two names apart.
    pub fn find(&self, name: &str) -> Option<&Rc<Statistic>> {
        let exact = self.0.iter().rfind(|known| known.name == name);
        exact.or_else(|| self.0.iter().rfind(|known| known.name.eq_ignore_ascii_case(name)))
    }

    pub fn names(&self) -> Vec<&str> {
        let mut seen = HashSet::new();
        let mut names = Vec::new();
        for Statistic { name, .. } in self.0.iter().map(Rc::as_ref) {
            if seen.insert(name) {
                names.push(name.as_str());
            }
        }
        names
    }
}
