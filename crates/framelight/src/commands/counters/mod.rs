pub mod catalogue;
mod install;

use super::print_json;
use super::profile::checked_metrics;
use crate::terminal::{self, BOLD, Screen};
use anyhow::Context;
use catalogue::{Api, CatalogueOptions, Offer};
use framelight_analysis::gpu::passes::counters_for;
use framelight_analysis::units::counted;
use framelight_capture::Metric;
use framelight_formulas::derived;
use framelight_gpu_monitor::{Machine, Sets};
use framelight_gpu_queries::{EVERYTHING, cupti, portable};
use serde_json::json;

/// Lists the GPU metrics that can be measured, and says how many passes they need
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
        /// Only metrics whose name or description contains this text
        text: Option<String>,
        #[command(flatten)]
        sources: Sources,
    },
    /// Says how many passes some metrics need
    Plan {
        /// The metrics' names, separated by commas; or `all`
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
    /// Only the counters of this API
    #[arg(long, value_name = "API", conflicts_with = "chip")]
    source: Option<Api>,
    #[command(flatten)]
    options: CatalogueOptions,
}

/// Why a source offers no counters.
#[derive(serde::Serialize)]
struct Refusal {
    source: Api,
    reason: String,
}

impl Sources {
    /// The one source to ask, if the flags or the metrics' names settle that.
    fn only(&self, names: &[String]) -> Option<Api> {
        let needs_cupti = self.options.chip.is_some() || names.iter().any(|name| cupti::is_its_name(name));
        self.source.or(needs_cupti.then_some(Api::Cuda))
    }

    /// The offers, and why each other source has none. A refusal is an error if only one source was asked.
    fn ask(&self, names: &[String]) -> anyhow::Result<(Vec<Offer>, Vec<Refusal>)> {
        if let Some(only) = self.only(names) {
            return Ok((catalogue::ask(only, &self.options, names)?, Vec::new()));
        }
        let mut sources = vec![Api::Gl, Api::Vulkan];
        if names.is_empty() {
            sources.push(Api::Cuda);
        }
        let mut offers = Vec::new();
        let mut refusals = Vec::new();
        for source in sources {
            match catalogue::ask(source, &self.options, names) {
                Ok(more) => offers.extend(more),
                Err(error) => refusals.push(Refusal { source, reason: error.to_string() }),
            }
        }
        Ok((offers, refusals))
    }
}

/// The metrics that are there with any driver, since framelight measures or derives them itself.
fn built_in_metrics() -> Vec<Metric> {
    let derived = derived::all().into_iter().map(|derived| Metric {
        name: derived.name.into(),
        unit: derived.unit.into(),
        description: derived.description.into(),
        category: derived.category.into(),
        ..Metric::default()
    });
    [portable::TIME, portable::DRAWS, portable::DISPATCHES]
        .iter()
        .map(|name| framelight_vocabulary::metric_of(&portable::counter(name)))
        .chain(derived)
        .collect()
}

/// What `counters list` shows.
struct Listing {
    built_in: Vec<Metric>,
    offers: Vec<Offer>,
    refusals: Vec<Refusal>,
    /// The sets of counters for sampling a whole GPU.
    sets: Sets,
}

impl Listing {
    fn gather(sources: &Sources) -> anyhow::Result<Self> {
        let (offers, refusals) = sources.ask(&[])?;
        if sources.only(&[]).is_some() {
            return Ok(Self { built_in: Vec::new(), offers, refusals, sets: Sets::default() });
        }
        let sets = Machine::at(None)?
            .sets(None)
            .unwrap_or_else(|error| Sets { refusal: Some(error.to_string()), ..Sets::default() });
        Ok(Self { built_in: built_in_metrics(), offers, refusals, sets })
    }

    fn keep_matching(&mut self, text: &str) {
        let text = text.to_lowercase();
        let matches = |metric: &Metric| {
            format!("{} {}", metric.name, metric.description).to_lowercase().contains(&text)
        };
        self.built_in.retain(matches);
        for offer in &mut self.offers {
            offer.metrics.retain(matches);
        }
        for set in &mut self.sets.sets {
            set.counters.retain(matches);
        }
    }

    fn json(&self) -> serde_json::Value {
        let source = |offer: &Offer| {
            json!({
                "source": offer.source,
                "device": offer.device,
                "kinds": offer.kinds,
                "metrics": offer.metrics,
            })
        };
        json!({
            "everywhere": self.built_in,
            "sources": self.offers.iter().map(source).collect::<Vec<_>>(),
            "unavailable": self.refusals,
            "sets": self.sets.sets,
            "no_sets": self.sets.refusal,
        })
    }

    fn draw(&self, screen: &mut Screen, text: Option<&str>) {
        if !self.built_in.is_empty() {
            terminal::metrics::draw(screen, "Everywhere", "", &self.built_in);
        }
        for Offer { source, device, kinds, metrics, .. } in &self.offers {
            if !metrics.is_empty() {
                let kinds: Vec<_> = kinds.iter().map(|(kind, &count)| counted(count as u64, kind)).collect();
                terminal::metrics::draw(
                    screen,
                    &format!("{}: {device}", source.name()),
                    &kinds.join(", "),
                    metrics,
                );
            }
        }
        if let Some(text) = text
            && screen.text().is_empty()
        {
            screen.paragraph("", &format!("No metric has \"{text}\" in its name or description."));
        }
        for Refusal { source, reason } in &self.refusals {
            screen.heading(source.name(), reason);
        }
        for set in self.sets.sets.iter().filter(|set| !set.counters.is_empty()) {
            let title = format!("{}: {}", set.name, set.device);
            terminal::metrics::draw(screen, &title, "for `monitor` and `record --counters`", &set.counters);
        }
        if let Some(reason) = &self.sets.refusal {
            screen.heading("sets", reason);
        }
    }
}

impl Counters {
    fn list(&self, text: Option<&str>, sources: &Sources) -> anyhow::Result<()> {
        let mut listing = Listing::gather(sources)?;
        if let Some(text) = text {
            listing.keep_matching(text);
        }
        if self.json {
            return print_json(&listing.json());
        }
        Ok(terminal::print(|screen| listing.draw(screen, text))?)
    }

    fn plan(&self, metrics: &[String], sources: &Sources) -> anyhow::Result<()> {
        let names = counters_for(&checked_metrics(metrics)?);
        let built_in = built_in_metrics();
        let (offers, refusals) = sources.ask(&names)?;
        let reasons = || refusals.iter().map(|refusal| &*refusal.reason).collect::<Vec<_>>().join("; ");
        // Of the devices that have the most of these metrics, this takes the first.
        let offer = offers
            .into_iter()
            .min_by_key(|offer| std::cmp::Reverse(offer.metrics.len()))
            .with_context(|| format!("there is no source of counters here: {}", reasons()))?;
        let is_known = |name: &&String| {
            *name == EVERYTHING || built_in.iter().chain(&offer.metrics).any(|metric| metric.name == **name)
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
        if offer.source != Api::Cuda && offer.metrics.iter().any(|metric| !metric.sums) {
            terminal::note(
                "a metric that may not be summed takes its pass again for each level of nested ranges",
            );
        }
        Ok(terminal::print(|screen| {
            screen.styled("", BOLD, &format!("{} on {}.", counted(offer.passes, "pass"), offer.device));
            for (number, pass) in (1..).zip(offer.plan.iter().flatten()) {
                screen.paragraph(&format!("  {number}  "), &pass.join(", "));
            }
        })?)
    }

    fn install(&self, source: Option<&std::path::Path>) -> anyhow::Result<()> {
        let (count, folder) = install::from(source)?;
        if self.json {
            return print_json(&json!({ "files": count, "folder": folder }));
        }
        let text = format!("Installed the metrics of {} in {}.", counted(count, "chip"), folder.display());
        Ok(terminal::print(|screen| screen.paragraph("", &text))?)
    }

    pub fn run(self) -> anyhow::Result<()> {
        match &self.action {
            Action::List { text, sources } => self.list(text.as_deref(), sources),
            Action::Plan { metrics, sources } => self.plan(metrics, sources),
            Action::Install { source } => self.install(source.as_deref()),
        }
    }
}
