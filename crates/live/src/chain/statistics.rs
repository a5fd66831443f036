//! The statistics that exist, and those that have been chosen.

use anyhow::{Context, anyhow};
use framelight_formulas::{CounterNames, Instance, Readings, Statistic, Statistics, Text, suggest};
use framelight_import::bugle::{Chain, Value};
use std::cell::OnceCell;
use std::io::ErrorKind;
use std::rc::Rc;

/// The file is read only if a statistic is asked for.
#[derive(Default)]
pub struct KnownStatistics(OnceCell<Statistics>);

impl KnownStatistics {
    pub fn get(&self) -> anyhow::Result<&Statistics> {
        if let Some(known) = self.0.get() {
            return Ok(known);
        }
        let chosen = super::chosen_file("BUGLE_STATISTICS");
        let is_chosen = chosen.is_some();
        let path = chosen.unwrap_or_else(|| super::usual_file("statistics"));
        let file = match Text::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound && !is_chosen => None,
            read => Some(read.with_context(|| {
                format!(
                    "{}: cannot read the statistics (BUGLE_STATISTICS names another file)",
                    path.display()
                )
            })?),
        };
        let loaded = Statistics::load(file)?;
        Ok(self.0.get_or_init(|| loaded))
    }

    /// The inner error is a suggestion.
    fn find(&self, name: &str) -> anyhow::Result<Result<Rc<Statistic>, String>> {
        let known = self.get()?;
        Ok(known.find(name).cloned().ok_or_else(|| suggest(name, known.names())))
    }

    pub fn named(&self, names: &[String]) -> anyhow::Result<Vec<Rc<Statistic>>> {
        names
            .iter()
            .map(|name| {
                self.find(name)?
                    .map_err(|suggestion| anyhow!("there is no statistic \"{name}\"; {suggestion}"))
            })
            .collect()
    }

    /// Those that some of a filterset's options name.
    pub fn of_set(
        &self,
        chain: Option<&Chain>,
        set: &str,
        options: &[&str],
    ) -> anyhow::Result<Vec<Rc<Statistic>>> {
        let Some((file, set)) = chain.and_then(|chain| Some((&chain.file, chain.set(set)?))) else {
            return Ok(Vec::new());
        };
        let mut found = Vec::new();
        for setting in set.settings.iter().filter(|setting| options.contains(&setting.name)) {
            let Value::Text(name) = &setting.value else { continue };
            found.push(self.find(name)?.map_err(|suggestion| {
                file.mistake(setting.place, format!("there is no statistic \"{name}\""), suggestion)
            })?);
        }
        Ok(found)
    }
}

pub struct ShownStatistics {
    pub statistics: Vec<Rc<Statistic>>,
    instances: Vec<Instance>,
    /// How many counters there were when `instances` was made. A wildcard matches more as functions are first called.
    counters: usize,
}

impl ShownStatistics {
    pub fn new(statistics: Vec<Rc<Statistic>>) -> Self {
        Self { statistics, instances: Vec::new(), counters: 0 }
    }

    /// Those that have a value over the interval.
    pub fn values<'a>(
        &'a mut self,
        names: &CounterNames,
        from: &'a Readings,
        to: &'a Readings,
    ) -> impl Iterator<Item = (&'a Instance, f64)> + use<'a> {
        if self.counters != names.all().len() {
            self.counters = names.all().len();
            self.instances =
                self.statistics.iter().flat_map(|statistic| statistic.instances(names)).collect();
        }
        self.instances.iter().filter_map(|instance| Some((instance, instance.value(from, to)?)))
    }
}
