mod parquet;
mod perfetto;
mod perfetto_tracks;

use super::{Source, Span};
use crate::terminal;
use anyhow::{Context, ensure};
use clap::ValueHint;
use framelight_analysis::sql::select_all;
use framelight_analysis::survey::{Scope, Survey};
use framelight_capture::Capture;
use framelight_formats::{apitrace, cairo_script, u_trace};
use framelight_viewer::graph;
use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Calls, frames, ranges, elements and waits, for the Perfetto UI and its trace processor
    Perfetto,
    /// Every table, added to the data set in the folder OUT, for DuckDB or Spark
    Parquet,
    /// One table for a spreadsheet, or all of them if OUT is a folder
    Csv,
    /// OpenGL calls, which apitrace can also replay if the capture is replayable
    Apitrace,
    /// A replayable capture's cairo, which cairo-perf-trace runs
    CairoScript,
    /// GPU ranges as Mesa's u_trace prints them
    UTrace,
    /// A GStreamer pipeline with its costs, for Graphviz
    Dot,
    /// The same as a picture
    Svg,
    /// framelight's own, which opens faster than another tool's file
    Frl,
}

/// Writes a capture in another tool's format
///
/// --from and --till narrow perfetto, dot and svg.
#[derive(clap::Args)]
pub struct Export {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    span: Span,
    #[arg(long, value_name = "FORMAT")]
    to: Format,
    /// Where to write it, replacing what is there; for parquet, the folder to add it to
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    output: PathBuf,
    /// For csv, which table [default: calls]
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// For parquet, a label for the capture in the table `captures`, such as a build's number
    #[arg(long, value_name = "TEXT")]
    tag: Option<String>,
}

impl Export {
    fn write_csv(&self, capture: &Arc<Capture>) -> anyhow::Result<()> {
        let mut database = super::query::open_database(capture, self.source.pid)?;
        let is_folder = self.output.is_dir() || self.output.to_string_lossy().ends_with('/');
        let known: Vec<_> = database.schema()?.into_iter().map(|(table, _)| table).collect();
        let wanted = self.table.as_deref().or((!is_folder).then_some("calls"));
        let tables: Vec<_> = known
            .iter()
            .filter(|table| wanted.is_none_or(|wanted| table.eq_ignore_ascii_case(wanted)))
            .collect();
        ensure!(
            !tables.is_empty(),
            "there is no table {}; choose among {}",
            wanted.unwrap_or_default(),
            known.join(", ")
        );
        let cannot_write = || format!("{}: cannot write it", self.output.display());
        is_folder.then(|| fs::create_dir_all(&self.output)).transpose().with_context(cannot_write)?;
        for table in tables {
            let mut out = BufWriter::new(
                File::create(if is_folder {
                    self.output.join(format!("{table}.csv"))
                } else {
                    self.output.clone()
                })
                .with_context(cannot_write)?,
            );
            super::query::write_csv(&mut database, &select_all(table), &mut out)?;
            out.flush()?;
        }
        Ok(())
    }

    pub fn run(mut self) -> anyhow::Result<()> {
        if self.output == Path::new("-") {
            self.output = "/dev/stdout".into();
        }
        let (Source { file, pid, .. }, scope) = (&self.source, self.span.scope(&self.source)?);
        self.source.read(|capture| {
            super::protect(file, "the capture", &self.output)?;
            let pipeline = || {
                Survey::run(capture, &scope).pipeline.with_context(|| {
                    format!(
                        "{}: there is no pipeline to draw; record a program that uses GStreamer",
                        file.display()
                    )
                })
            };
            ensure!(self.table.is_none() || matches!(self.to, Format::Csv), "--table goes with --to csv");
            ensure!(self.tag.is_none() || matches!(self.to, Format::Parquet), "--tag goes with --to parquet");
            ensure!(!matches!(self.to, Format::Parquet) || self.output.is_dir() || !self.output.exists(), "{}: a data set is a folder; give one of those", self.output.display());
            let create = || File::create(&self.output);
            ensure!(
                scope == Scope::of(*pid) || !matches!(self.to, Format::UTrace | Format::Apitrace | Format::CairoScript | Format::Parquet | Format::Csv),
                "that format takes the whole capture; leave out --from and --till"
            );
            ensure!(
                scope == Scope::of(None) || !matches!(self.to, Format::Frl),
                "that format takes the whole capture; leave out --pid, --from and --till, or use `trim`"
            );
            let written = match self.to {
                Format::Parquet => parquet::write(capture, file, *pid, self.tag.as_deref(), &self.output).map_err(io::Error::other),
                Format::Csv => return self.write_csv(capture),
                Format::Frl => create().and_then(|mut out| {
                    capture.file().rewind()?;
                    io::copy(&mut capture.file(), &mut out).map(drop)
                }),
                Format::UTrace => create().and_then(|out| u_trace::export(capture, *pid, BufWriter::new(out))),
                Format::Apitrace => {
                    let pid = self.source.process(capture)?;
                    if !capture.facts().recording.replayable {
                        terminal::note("apitrace can list these calls but not replay them; for that, record with --replayable");
                    }
                    create().and_then(|out| apitrace::export(capture, pid, BufWriter::new(out)))
                }
                Format::CairoScript => {
                    let has_cairo = capture.names().functions().any(|(_, function)| function.api == "cairo");
                    ensure!(has_cairo && capture.facts().recording.replayable, "{}: it has no cairo to run again; record a program that uses cairo, with --replayable", file.display());
                    let pid = self.source.process(capture)?;
                    let warn = |(function, count)| terminal::warning(format_args!("{function} cannot be written to a script, so its pictures may differ ({count} left out)"));
                    create().and_then(|out| cairo_script::export(capture, pid, BufWriter::new(out))).map(|left_out| left_out.into_iter().for_each(warn))
                }
                Format::Perfetto => create().and_then(|out| perfetto::write(capture, &scope, out)),
                Format::Dot => fs::write(&self.output, graph::dot(&pipeline()?)),
                Format::Svg => fs::write(&self.output, graph::svg(&pipeline()?)),
            };
            written.with_context(|| format!("{}: cannot write it", self.output.display()))
        })
    }
}
