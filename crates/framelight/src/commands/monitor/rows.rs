//! Writes samples as they come. A value that was lost is an empty cell, never 0.

use crate::commands::JsonArray;
use framelight_analysis::units::{printable, quantity};
use framelight_capture::{CounterSample, CounterSet, Metric};
use framelight_export::csv;
use serde_json::Value;
use std::io::{self, BufWriter, Write};

pub const TIMESTAMP: &str = "Timestamp";

pub enum Form {
    Table,
    Csv,
    Json(JsonArray),
}

pub struct Rows {
    out: BufWriter<Box<dyn Write>>,
    form: Form,
    /// Each with its place in a sample. The time has none.
    columns: Vec<(Metric, Option<usize>)>,
}

/// A count has no fraction, and other figures have six places at most.
fn plain(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < i64::MAX as f64 {
        (value as i64).into()
    } else {
        ((value * 1e6).round() / 1e6).into()
    }
}

impl Rows {
    pub fn new(out: BufWriter<Box<dyn Write>>, form: Form, set: &CounterSet, asked: &[String]) -> Self {
        let mut columns: Vec<_> = set.counters.iter().cloned().zip((0..).map(Some)).collect();
        let time = asked
            .iter()
            .position(|name| [TIMESTAMP, "all"].iter().any(|own| name.trim().eq_ignore_ascii_case(own)))
            .or(asked.is_empty().then_some(0));
        if let Some(place) = time {
            columns.insert(
                place.min(columns.len()),
                (Metric { name: TIMESTAMP.into(), unit: "ns".into(), ..Metric::default() }, None),
            );
        }
        Self { out, form, columns }
    }

    fn write(&mut self, cells: Vec<String>) -> io::Result<()> {
        let padded = |(cell, (metric, place)): (&String, &(Metric, Option<usize>))| {
            format!("{:>1$}", printable(cell), metric.name.len().max(if place.is_some() { 11 } else { 17 }))
        };
        match self.form {
            Form::Table => writeln!(
                self.out,
                "{}",
                cells.iter().zip(&self.columns).map(padded).collect::<Vec<_>>().join(", ")
            ),
            Form::Csv => csv::write_row(&mut self.out, cells),
            Form::Json(_) => Ok(()),
        }
    }

    fn figures(&mut self, value: impl Fn(&Metric, Option<usize>) -> Option<Value>) -> io::Result<()> {
        let values = self.columns.iter().map(|(metric, place)| (metric, place, value(metric, *place)));
        if let Form::Json(array) = &mut self.form {
            return array.push(
                &mut self.out,
                &values.map(|(metric, _, value)| (metric.name.clone(), value)).collect(),
            );
        }
        let cell =
            |(metric, place, value): (&Metric, &Option<usize>, Option<Value>)| match (&self.form, value) {
                (Form::Table, None) => "n/a".into(),
                (Form::Table, Some(value)) if place.is_some() => {
                    quantity(value.as_f64().unwrap_or(f64::NAN), &metric.unit)
                }
                (_, value) => value.map(|value| value.to_string()).unwrap_or_default(),
            };
        self.write(values.map(cell).collect())
    }

    /// With `maxima_ns`, a row of the highest values that so long a period can have follows the header.
    pub fn begin(&mut self, has_header: bool, maxima_ns: Option<u64>) -> io::Result<()> {
        if has_header {
            self.write(
                self.columns
                    .iter()
                    .map(|(metric, _)| csv::inert(printable(&metric.name).into_owned()))
                    .collect(),
            )?;
        }
        if has_header && matches!(self.form, Form::Table) {
            let symbol = |unit: &str| {
                [("percent", "%"), ("hz", "Hz"), ("bytes", "B")]
                    .into_iter()
                    .find(|(own, _)| *own == unit)
                    .map_or(unit, |(_, symbol)| symbol)
                    .to_owned()
            };
            self.write(
                self.columns.iter().map(|(metric, _)| format!("({})", symbol(&metric.unit))).collect(),
            )?;
        }
        if let Some(ns) = maxima_ns {
            self.figures(|metric, _| {
                Some(plain(metric.most? * if metric.sums { ns as f64 / 1e9 } else { 1.0 }))
            })?;
            matches!(self.form, Form::Table).then(|| writeln!(self.out)).transpose()?;
        }
        self.out.flush()
    }

    pub fn add(&mut self, samples: Vec<CounterSample>) -> io::Result<()> {
        samples.iter().try_for_each(|sample| {
            self.figures(|_, place| {
                place.map_or(Some(sample.start_ns.into()), |place| sample.value(place).map(plain))
            })
        })?;
        self.out.flush()
    }

    pub fn finish(mut self) -> io::Result<()> {
        if let Form::Json(array) = self.form {
            array.finish(&mut self.out)?;
        }
        self.out.flush()
    }
}
