use super::{FrameFlags, Source, Span};
use crate::terminal;
use anyhow::{Context, ensure};
use clap::ValueHint;
use framelight_analysis::scope::Scope;
use framelight_analysis::sql::{SqlError, select_all};
use framelight_analysis::survey::Survey;
use framelight_capture::{ApiName, Capture};
use framelight_export::output;
use framelight_export::{apitrace, cairo_script, csv, graph, parquet, perfetto, u_trace};
use framelight_import::Format as CaptureFormat;
use std::fs;
use std::io::{self, Seek};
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
/// --from and --till narrow perfetto, parquet, csv, dot and svg.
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
    fn write_csv(&self, capture: &Arc<Capture>, scope: &Scope) -> anyhow::Result<()> {
        let mut database = super::query::open_database(capture, scope)?;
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
        if is_folder {
            fs::create_dir_all(&self.output).with_context(|| output::cannot_write(&self.output))?;
        }
        let mut drafts = Vec::new();
        for table in tables {
            let path = if is_folder { self.output.join(format!("{table}.csv")) } else { self.output.clone() };
            let draft = output::create(&path, None)?;
            match csv::write_query(&mut database, &select_all(table), draft.file()) {
                Err(SqlError::Output(cause)) => return Err(cause).context(output::cannot_write(&path)),
                written => written?,
            }
            drafts.push((path, draft));
        }
        // Only now, so that a folder never mixes the tables of two captures.
        for (path, draft) in drafts {
            draft.finish().with_context(|| output::cannot_write(&path))?;
        }
        Ok(())
    }

    fn write_parquet(&self, capture: &Arc<Capture>, scope: &Scope) -> anyhow::Result<()> {
        let file = &self.source.file;
        let mut database = super::query::open_database(capture, scope)?;
        let origin = parquet::Origin { file, scope, tag: self.tag.as_deref() };
        let id = parquet::write(capture, &mut database, &origin, &self.output)
            .with_context(|| output::cannot_write(&self.output))?;
        terminal::note(format_args!("{} is the capture {id} in {}", file.display(), self.output.display()));
        Ok(())
    }

    fn write_perfetto(&self, capture: &Capture, scope: &Scope) -> anyhow::Result<()> {
        ensure!(
            !capture.is_blank(),
            "{}: nothing was recorded in it, so there is nothing to export",
            self.source.file.display()
        );
        output::write_with(&self.output, None, |out| {
            perfetto::write(capture, scope, out.get_ref().try_clone()?)
        })
    }

    fn write_u_trace(&self, capture: &Capture) -> anyhow::Result<()> {
        let draft = output::create(&self.output, Some(CaptureFormat::UTrace))?;
        let events = u_trace::export(capture, self.source.pid, io::BufWriter::new(draft.file()))
            .with_context(|| output::cannot_write(&self.output))?;
        ensure!(
            events > 0,
            "{}: it has no range with a GPU time, which is all that a u_trace log holds; those come from debug groups, labels and submits, recorded with GPU timers",
            self.source.file.display()
        );
        draft.finish().with_context(|| output::cannot_write(&self.output))
    }

    fn write_apitrace(&self, capture: &Capture) -> anyhow::Result<()> {
        let pid = self.source.process(capture)?;
        ensure!(
            capture.names().uses_opengl(),
            "{}: it has no calls of OpenGL, which is all that apitrace's format takes; try --to perfetto or csv",
            self.source.file.display()
        );
        ensure!(
            !capture.facts().recording.in_parts,
            "{}: it begins with a snapshot, which apitrace's format cannot hold; record the whole run, and `trim` that",
            self.source.file.display()
        );
        if !capture.facts().recording.replayable {
            terminal::note(
                "apitrace can list these calls but not replay them; for that, record with --replayable",
            );
        }
        output::write_with(&self.output, Some(CaptureFormat::Apitrace), |out| {
            apitrace::export(capture, pid, out)
        })
    }

    fn write_cairo_script(&self, capture: &Capture) -> anyhow::Result<()> {
        let has_cairo = capture.names().uses(ApiName::Cairo);
        ensure!(
            has_cairo && capture.facts().recording.replayable,
            "{}: it has no cairo to run again; record a program that uses cairo, with --replayable",
            self.source.file.display()
        );
        let pid = self.source.process(capture)?;
        let left_out = output::write_with(&self.output, Some(CaptureFormat::CairoScript), |out| {
            cairo_script::export(capture, pid, out)
        })?;
        for (function, count) in left_out {
            terminal::warning(format_args!(
                "{function} cannot be written to a script, so its pictures may differ ({count} left out)"
            ));
        }
        Ok(())
    }

    fn check_flags(&self, scope: &Scope) -> anyhow::Result<()> {
        ensure!(self.table.is_none() || matches!(self.to, Format::Csv), "--table goes with --to csv");
        ensure!(self.tag.is_none() || matches!(self.to, Format::Parquet), "--tag goes with --to parquet");
        ensure!(
            !matches!(self.to, Format::Parquet) || self.output.is_dir() || !self.output.exists(),
            "{}: a data set is a folder; give one of those",
            self.output.display()
        );
        ensure!(
            !scope.has_span() || !matches!(self.to, Format::Apitrace | Format::CairoScript | Format::UTrace),
            "that format takes the whole capture; leave out --from and --till"
        );
        ensure!(
            *scope == Scope::of(None) || !matches!(self.to, Format::Frl),
            "that format takes the whole capture; leave out --pid, --from and --till, or use `trim`"
        );
        ensure!(
            self.source.frames == FrameFlags::default() || !matches!(self.to, Format::Frl),
            "that format is a copy of the capture; leave out --target-fps and --frames-at"
        );
        Ok(())
    }

    pub fn run(mut self) -> anyhow::Result<()> {
        if self.output == Path::new("-") {
            self.output = "/dev/stdout".into();
        }
        let file = &self.source.file;
        let scope = self.span.scope(&self.source)?;
        self.source.read(|capture| {
            super::protect(file, "the capture", &self.output)?;
            self.check_flags(&scope)?;
            self.span.ensure_begins_in(capture, file)?;
            let pipeline = || {
                Survey::run(capture, &scope).pipeline.with_context(|| {
                    format!(
                        "{}: there is no pipeline to draw; record a program that uses GStreamer",
                        file.display()
                    )
                })
            };
            match self.to {
                Format::Parquet => self.write_parquet(capture, &scope),
                Format::Csv => self.write_csv(capture, &scope),
                Format::Frl => output::write_with(&self.output, Some(CaptureFormat::Frl), |out| {
                    capture.file().rewind()?;
                    io::copy(&mut capture.file(), out).map(drop)
                }),
                Format::UTrace => self.write_u_trace(capture),
                Format::Apitrace => self.write_apitrace(capture),
                Format::CairoScript => self.write_cairo_script(capture),
                Format::Perfetto => self.write_perfetto(capture, &scope),
                Format::Dot => output::write(&self.output, graph::dot(&pipeline()?)),
                Format::Svg => output::write(&self.output, graph::svg(&pipeline()?)),
            }
        })
    }
}
