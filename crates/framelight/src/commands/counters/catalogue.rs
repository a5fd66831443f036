//! Asks each source of range counters which metrics it offers, and in how many passes it can collect some.
//!
//! A driver or a vendor's library may crash or hang, so the asking is done in a child process: [`ask`] runs
//! the hidden command `framelight catalogue`, which is [`Child`], and reads its answer as JSON.

use crate::scene;
use anyhow::{Context, anyhow, bail, ensure};
use clap::ValueEnum;
use framelight_capture::Metric;
use framelight_gpu_queries::cupti::{Cupti, Host, Kind, Purpose};
use framelight_gpu_queries::gl::{Meters, Timing};
use framelight_gpu_queries::{Source, plan, vulkan};
use framelight_vocabulary::metric_of;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::Read;
use std::process::{Command, Stdio};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Gl,
    Vulkan,
    Cuda,
}

impl Api {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gl => "gl",
            Self::Vulkan => "vulkan",
            Self::Cuda => "cuda",
        }
    }
}

#[derive(Clone, Default, clap::Args)]
pub struct CatalogueOptions {
    /// An NVIDIA chip, such as GH100; this needs CUPTI, but no GPU
    #[arg(long, value_name = "NAME")]
    pub chip: Option<String>,
    /// Use the metrics of periodic sampling (`record --counters`), which on NVIDIA differ from those of
    /// `profile`
    #[arg(long)]
    pub sampling: bool,
    /// Collect at most this many counters at once
    #[arg(long, value_name = "N")]
    pub counters_per_pass: Option<std::num::NonZeroUsize>,
}

/// What one device offers.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub source: Api,
    pub device: String,
    /// For an NVIDIA chip, how many metrics it has of each kind.
    pub kinds: BTreeMap<String, usize>,
    /// The metrics that were asked about, or all of them.
    pub metrics: Vec<Metric>,
    pub passes: u64,
    /// The counters of each pass. CUPTI does not say which they are.
    pub plan: Option<Vec<Vec<String>>>,
}

#[derive(clap::Args)]
pub struct Child {
    source: Api,
    #[command(flatten)]
    options: CatalogueOptions,
    #[arg(last = true)]
    names: Vec<String>,
}

impl Child {
    fn offer(&self, device: String, source: &dyn Source) -> Offer {
        let counters = source.counters();
        let wanted = source.find(&self.names);
        let planned = plan(source, &wanted, self.options.counters_per_pass.map_or(usize::MAX, Into::into));
        let metrics = counters
            .iter()
            .enumerate()
            .filter(|(index, _)| self.names.is_empty() || planned.iter().any(|pass| pass.contains(index)));
        let named = planned
            .iter()
            .map(|pass| pass.iter().map(|&index| counters[index].name.clone()).collect())
            .collect();
        Offer {
            source: self.source,
            device,
            kinds: BTreeMap::new(),
            metrics: metrics.map(|(_, counter)| metric_of(counter)).collect(),
            passes: planned.len().max(1) as u64,
            plan: Some(named),
        }
    }

    fn offer_of_cupti(&self) -> Result<Offer, String> {
        let cupti = Cupti::open()?;
        let chip = match &self.options.chip {
            Some(chip) => chip.clone(),
            None => cupti.start_driver().and_then(|()| cupti.chip_of(0)).map_err(|failure| {
                let chips = Host::chips(&cupti).unwrap_or_default().join(", ");
                format!("{failure}; with no GPU, --chip takes one of {chips}")
            })?,
        };
        let purpose = if self.options.sampling { Purpose::Sampling } else { Purpose::Ranges };
        let host = Host::open(cupti, &chip, purpose, &[])?;

        let mut kinds = BTreeMap::new();
        for kind in [Kind::Counter, Kind::Ratio, Kind::Throughput] {
            kinds.insert(kind.name().into(), host.bases.iter().filter(|(_, other)| *other == kind).count());
        }
        let mut metrics = Vec::new();
        if self.names.is_empty() {
            for (base, kind) in &host.bases {
                metrics.push(metric_of(&host.describe(&Host::usual_name(base, *kind), *kind)));
            }
        }
        // The portable metrics, whose names begin with `gpu.`, do not come from CUPTI.
        let names: Vec<_> = self.names.iter().filter(|name| !name.starts_with("gpu.")).cloned().collect();
        for name in &names {
            metrics.push(metric_of(&host.counter(name)?));
        }
        let passes = if names.is_empty() { 1 } else { host.configure(&names)?.1 };
        Ok(Offer { source: self.source, device: host.chip.clone(), kinds, metrics, passes, plan: None })
    }

    fn offers(&self) -> anyhow::Result<Vec<Offer>> {
        Ok(match self.source {
            Api::Gl => {
                // SAFETY: the context stays current for the rest of this process.
                let meters = unsafe { Meters::open(&scene::make_desktop_context()?, Timing::Elsewhere) }
                    .context("the driver lacks OpenGL's queries")?;
                vec![self.offer(meters.renderer.clone(), &meters)]
            }
            Api::Vulkan => {
                let lookup = scene::library("libvulkan.so.1", "libvulkan1")?(c"vkGetInstanceProcAddr");
                ensure!(lookup != 0, "the Vulkan loader is broken");
                // SAFETY: it is the loader's function of that name.
                let devices = unsafe { vulkan::Device::all(std::mem::transmute_copy(&lookup)) };
                let devices = devices.map_err(|error| {
                    anyhow!(
                        "Vulkan has no driver that works here ({error}); on Debian or Ubuntu, run \
                         `sudo apt install mesa-vulkan-drivers`"
                    )
                })?;
                devices.iter().map(|device| self.offer(device.name.clone(), device)).collect()
            }
            Api::Cuda => vec![self.offer_of_cupti().map_err(anyhow::Error::msg)?],
        })
    }

    pub fn run(self) -> anyhow::Result<()> {
        println!("{}", serde_json::to_string(&self.offers().map_err(|error| format!("{error:#}")))?);
        Ok(())
    }
}

/// With no `names`, each offer has all of its source's metrics.
pub fn ask(source: Api, options: &CatalogueOptions, names: &[String]) -> anyhow::Result<Vec<Offer>> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["catalogue", source.name()]);
    if let Some(chip) = &options.chip {
        command.arg(format!("--chip={chip}"));
    }
    if options.sampling {
        command.arg("--sampling");
    }
    if let Some(most) = options.counters_per_pass {
        command.arg(format!("--counters-per-pass={most}"));
    }
    command.arg("--").args(names);
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut pipe = child.stdout.take().context("the output is piped")?;
    // Another thread reads, so that this one can give up.
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let mut text = String::new();
        sender.send(pipe.read_to_string(&mut text).map(|_| text))
    });
    let text = receiver.recv_timeout(TIMEOUT).ok().and_then(Result::ok).unwrap_or_default();
    let status = child.kill().and_then(|()| child.wait())?;
    // The driver may have printed something before the answer.
    match text.lines().last().and_then(|line| serde_json::from_str::<Result<_, String>>(line).ok()) {
        Some(answer) => answer.map_err(anyhow::Error::msg),
        None if source == Api::Cuda => bail!(
            "CUPTI ended with {status}; without a GPU, use one of 12.9 to 13.1, as from `pip install \
             nvidia-cuda-cupti==13.0.85`"
        ),
        None => bail!("the driver ended with {status} when it was asked for its counters"),
    }
}
