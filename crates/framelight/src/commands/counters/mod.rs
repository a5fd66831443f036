mod install;

use super::print_json;
use super::profile::checked_metrics;
use crate::catalogue::{self, Api, Offer, Question};
use crate::terminal::{self, BOLD, DIM, Screen, Stream, paint};
use anyhow::Context;
use framelight_analysis::gpu::passes::counters_for;
use framelight_analysis::units::{counted, printable};
use framelight_capture::Metric;
use framelight_formulas::derived;
use framelight_gpu_monitor::{Machine, Sets};
use framelight_gpu_queries::{EVERYTHING, cupti, portable};
use serde_json::json;
use std::io::Write;

/// Says what can be measured, and in how many passes
#[derive(clap::Args)]
pub struct Counters {
    #[command(subcommand)]
    action: Action,
    /// Print the results as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Lists the metrics of each source on this machine, or of one of NVIDIA's chips
    List {
        /// Only those with this in their names or descriptions
        text: Option<String>,
        #[command(flatten)]
        sources: Sources,
    },
    /// Says how many passes some metrics need
    Plan {
        /// Their names, with commas between; or `all`
        #[arg(long, value_name = "LIST", value_delimiter = ',', required = true)]
        metrics: Vec<String>,
        #[command(flatten)]
        sources: Sources,
    },
    /// Installs Intel's definitions of the metrics, which come with Mesa's source
    Install {
        /// A folder or an archive of Mesa's source [default: the distribution's source package]
        #[arg(value_hint = clap::ValueHint::AnyPath)]
        source: Option<std::path::PathBuf>,
    },
}

#[derive(clap::Args)]
struct Sources {
    /// Ask only this one
    #[arg(long, value_name = "API", conflicts_with = "chip")]
    source: Option<Api>,
    #[command(flatten)]
    question: Question,
}

type Refusals = Vec<(Api, String)>;

impl Sources {
    fn only(&self, names: &[String]) -> Option<Api> {
        self.source.or((self.question.chip.is_some() || names.iter().any(|name| cupti::is_its_name(name)))
            .then_some(Api::Cuda))
    }

    /// The offers, and why each other source has none. That is an error if it is the only one that was asked.
    fn ask(&self, names: &[String]) -> anyhow::Result<(Vec<Offer>, Refusals)> {
        if let Some(only) = self.only(names) {
            return Ok((catalogue::ask(only, &self.question, names)?, Vec::new()));
        }
        let (mut offers, mut refusals) = (Vec::new(), Vec::new());
        for source in [Api::Gl, Api::Vulkan, Api::Cuda]
            .into_iter()
            .filter(|&source| names.is_empty() || source != Api::Cuda)
        {
            catalogue::ask(source, &self.question, names)
                .map_or_else(|error| refusals.push((source, error.to_string())), |more| offers.extend(more));
        }
        Ok((offers, refusals))
    }
}

/// Those that need no source.
fn own_metrics() -> Vec<Metric> {
    let derived = derived::all().into_iter().map(|own| Metric {
        name: own.name.into(),
        unit: own.unit.into(),
        description: own.description.into(),
        category: own.category.into(),
        ..Metric::default()
    });
    [portable::TIME, portable::DRAWS, portable::DISPATCHES]
        .iter()
        .map(|name| framelight_vocabulary::metric_of(&portable::counter(name)))
        .chain(derived)
        .collect()
}

pub fn draw_metrics(screen: &mut Screen, title: &str, remark: &str, metrics: &[Metric]) {
    screen.heading(&printable(title), remark);
    for Metric { name, unit, description, category, sums, .. } in metrics {
        let traits: Vec<_> = [&**category, unit, if *sums { "sums" } else { "" }]
            .into_iter()
            .filter(|word| !word.is_empty())
            .collect();
        screen.line(&format!(
            "  {:<28}  {}  {}",
            printable(name),
            paint(DIM, format!("{:<24}", printable(&traits.join(", ")))),
            printable(description)
        ));
    }
}

impl Counters {
    fn list(&self, text: Option<&str>, sources: &Sources, screen: &mut Screen) -> anyhow::Result<()> {
        let ((mut offers, refusals), mut own) =
            (sources.ask(&[])?, if sources.only(&[]).is_some() { Vec::new() } else { own_metrics() });
        let has_text = |metric: &Metric| {
            text.is_none_or(|text| {
                format!("{} {}", metric.name, metric.description)
                    .to_lowercase()
                    .contains(&text.to_lowercase())
            })
        };
        let Sets { mut sets, refusal } = match sources.only(&[]) {
            Some(_) => Sets::default(),
            None => Machine::at(None)?
                .sets(None)
                .unwrap_or_else(|error| Sets { refusal: Some(error.to_string()), ..Sets::default() }),
        };
        offers
            .iter_mut()
            .map(|offer| &mut offer.metrics)
            .chain([&mut own])
            .chain(sets.iter_mut().map(|set| &mut set.counters))
            .for_each(|metrics| metrics.retain(has_text));
        if self.json {
            let sources: Vec<_> = offers.iter().map(|offer| json!({ "source": offer.source, "device": offer.device, "kinds": offer.kinds, "metrics": offer.metrics })).collect();
            let unavailable: Vec<_> = refusals
                .iter()
                .map(|(source, reason)| json!({ "source": source, "reason": reason }))
                .collect();
            return print_json(
                &json!({ "everywhere": own, "sources": sources, "unavailable": unavailable, "sets": sets, "no_sets": refusal }),
            );
        }
        (!own.is_empty()).then(|| draw_metrics(screen, "Everywhere", "", &own));
        for Offer { source, device, kinds, metrics, .. } in
            offers.iter().filter(|offer| !offer.metrics.is_empty())
        {
            let kinds: Vec<_> = kinds.iter().map(|(kind, &count)| counted(count as u64, kind)).collect();
            draw_metrics(screen, &format!("{}: {device}", source.name()), &kinds.join(", "), metrics);
        }
        text.filter(|_| screen.text().is_empty()).inspect(|text| {
            screen.paragraph("", &format!("No metric has \"{text}\" in its name or description."))
        });
        refusals.iter().for_each(|(source, reason)| screen.heading(source.name(), reason));
        for set in sets.iter().filter(|set| !set.counters.is_empty()) {
            draw_metrics(
                screen,
                &format!("{}: {}", set.name, set.device),
                "for `monitor` and `record --counters`",
                &set.counters,
            );
        }
        refusal.iter().for_each(|reason| screen.heading("sets", reason));
        Ok(())
    }

    fn plan(&self, metrics: &[String], sources: &Sources, screen: &mut Screen) -> anyhow::Result<()> {
        let (names, own) = (counters_for(&checked_metrics(metrics)?), own_metrics());
        let (offers, refusals) = sources.ask(&names)?;
        let reasons = || refusals.iter().map(|(_, reason)| &**reason).collect::<Vec<_>>().join("; ");
        let offer = offers
            .into_iter()
            .rev()
            .max_by_key(|offer| offer.metrics.len())
            .with_context(|| format!("there is no source of counters here: {}", reasons()))?;
        let is_known = |name: &&String| {
            *name == EVERYTHING || own.iter().chain(&offer.metrics).any(|metric| metric.name == **name)
        };
        if let Some(unknown) = names.iter().find(|name| !is_known(name)) {
            anyhow::bail!(
                "{} has no counter {unknown}; `framelight counters list` names those that there are",
                offer.device
            );
        }
        if self.json {
            return print_json(&offer);
        }
        screen.styled("", BOLD, &format!("{} on {}.", counted(offer.passes, "pass"), offer.device));
        (1..)
            .zip(offer.plan.iter().flatten())
            .for_each(|(number, pass)| screen.paragraph(&format!("  {number}  "), &pass.join(", ")));
        if offer.source != Api::Cuda && offer.metrics.iter().any(|metric| !metric.sums) {
            terminal::note(
                "a metric that may not be summed takes its pass again for each level of nested ranges",
            );
        }
        Ok(())
    }

    pub fn run(self) -> anyhow::Result<()> {
        let mut out = anstream::stdout();
        let mut screen = Screen::new(out.columns());
        match &self.action {
            Action::List { text, sources } => self.list(text.as_deref(), sources, &mut screen)?,
            Action::Install { source } => {
                let (count, folder) = install::from(source.as_deref())?;
                if self.json {
                    return print_json(&json!({ "files": count, "folder": folder }));
                }
                screen.paragraph(
                    "",
                    &format!("Installed the metrics of {} in {}.", counted(count, "chip"), folder.display()),
                );
            }
            Action::Plan { metrics, sources } => self.plan(metrics, sources, &mut screen)?,
        }
        Ok(out.write_all(screen.text().as_bytes())?)
    }
}
