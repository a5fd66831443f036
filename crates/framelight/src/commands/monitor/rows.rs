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
    columns: Vec<Column>,
}

struct Column {
    metric: Metric,
    /// The counter's index in a sample. The timestamp has none.
    index: Option<usize>,
}

impl Column {
    fn width(&self) -> usize {
        let of_values = if self.index.is_some() { 11 } else { 17 };
        self.metric.name.len().max(of_values)
    }

    fn cell(&self, form: &Form, value: Option<Value>) -> String {
        match (form, value) {
            (Form::Table, None) => "n/a".into(),
            (Form::Table, Some(value)) if self.index.is_some() => {
                quantity(value.as_f64().unwrap_or(f64::NAN), &self.metric.unit)
            }
            (_, Some(value)) => value.to_string(),
            (_, None) => String::new(),
        }
    }
}

fn symbol(unit: &str) -> &str {
    match unit {
        "percent" => "%",
        "hz" => "Hz",
        "bytes" => "B",
        _ => unit,
    }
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
    /// `asked` are the names given to `--columns`, which say whether and where there is a timestamp.
    pub fn new(out: BufWriter<Box<dyn Write>>, form: Form, set: &CounterSet, asked: &[String]) -> Self {
        let mut columns = Vec::new();
        for (index, metric) in set.counters.iter().enumerate() {
            columns.push(Column { metric: metric.clone(), index: Some(index) });
        }
        let wants_time =
            |name: &String| [TIMESTAMP, "all"].iter().any(|word| name.trim().eq_ignore_ascii_case(word));
        let time_position = if asked.is_empty() { Some(0) } else { asked.iter().position(wants_time) };
        if let Some(position) = time_position {
            let metric = Metric { name: TIMESTAMP.into(), unit: "ns".into(), ..Metric::default() };
            columns.insert(position.min(columns.len()), Column { metric, index: None });
        }
        Self { out, form, columns }
    }

    /// Writes a row of text, which JSON has no place for.
    fn write_cells(&mut self, cells: Vec<String>) -> io::Result<()> {
        match self.form {
            Form::Table => {
                let pad =
                    |(cell, column): (&String, &Column)| format!("{:>1$}", printable(cell), column.width());
                let padded: Vec<_> = cells.iter().zip(&self.columns).map(pad).collect();
                writeln!(self.out, "{}", padded.join(", "))
            }
            Form::Csv => csv::write_row(&mut self.out, cells),
            Form::Json(_) => Ok(()),
        }
    }

    fn write_values(&mut self, value_of: impl Fn(&Column) -> Option<Value>) -> io::Result<()> {
        if let Form::Json(array) = &mut self.form {
            let members = self.columns.iter().map(|column| (column.metric.name.clone(), value_of(column)));
            return array.push(&mut self.out, &members.collect());
        }
        self.write_cells(
            self.columns.iter().map(|column| column.cell(&self.form, value_of(column))).collect(),
        )
    }

    /// With `maxima_ns`, a row of the highest values that so long a period can have follows the header.
    pub fn begin(&mut self, has_header: bool, maxima_ns: Option<u64>) -> io::Result<()> {
        let is_table = matches!(self.form, Form::Table);
        if has_header {
            let name = |column: &Column| csv::inert(printable(&column.metric.name).into_owned());
            self.write_cells(self.columns.iter().map(name).collect())?;
        }
        if has_header && is_table {
            let unit = |column: &Column| format!("({})", symbol(&column.metric.unit));
            self.write_cells(self.columns.iter().map(unit).collect())?;
        }
        if let Some(period_ns) = maxima_ns {
            self.write_values(|Column { metric, .. }| {
                // For a counter that sums, the most is that of one second.
                let scale = if metric.sums { period_ns as f64 / 1e9 } else { 1.0 };
                Some(plain(metric.most? * scale))
            })?;
            if is_table {
                writeln!(self.out)?;
            }
        }
        self.out.flush()
    }

    pub fn add(&mut self, samples: Vec<CounterSample>) -> io::Result<()> {
        for sample in samples {
            self.write_values(|column| match column.index {
                Some(index) => sample.value(index).map(plain),
                None => Some(sample.start_ns.into()),
            })?;
        }
        self.out.flush()
    }

    pub fn finish(mut self) -> io::Result<()> {
        if let Form::Json(array) = self.form {
            array.finish(&mut self.out)?;
        }
        self.out.flush()
    }
}
