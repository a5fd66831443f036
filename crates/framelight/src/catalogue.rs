//! What each source of range counters offers, and how it would plan some of them. A driver or a vendor's
//! library may crash or hang, so each is asked in a child process.

use crate::scene;
use anyhow::{Context, anyhow, bail};
use clap::ValueEnum;
use framelight_capture::Metric;
use framelight_gpu_queries::cupti::{Cupti, Host, Kind, Purpose};
use framelight_gpu_queries::gl::{Meters, Timing};
use framelight_gpu_queries::{Source, plan, vulkan};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::Read;
use std::process::{Command, Stdio};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Gl,
    Vulkan,
    Cuda,
}

impl Api {
    pub fn name(self) -> &'static str {
        ["gl", "vulkan", "cuda"][self as usize]
    }
}

#[derive(Clone, Default, clap::Args)]
pub struct Question {
    /// One of NVIDIA's, such as GH100; it needs CUPTI, but no GPU
    #[arg(long, value_name = "NAME")]
    pub chip: Option<String>,
    /// For sampling against time with `record --counters`, which has other metrics on NVIDIA's chips
    #[arg(long)]
    pub sampling: bool,
    /// Collect at most this many counters at once
    #[arg(long, value_name = "N")]
    pub counters_per_pass: Option<std::num::NonZeroUsize>,
}

#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub source: Api,
    pub device: String,
    /// How many metrics NVIDIA's chips have of each kind.
    pub kinds: BTreeMap<String, usize>,
    /// Those that were asked about, or all.
    pub metrics: Vec<Metric>,
    pub passes: u64,
    /// The counters of each pass. CUPTI does not tell.
    pub plan: Option<Vec<Vec<String>>>,
}

#[derive(clap::Args)]
pub struct Child {
    source: Api,
    #[command(flatten)]
    question: Question,
    #[arg(last = true)]
    names: Vec<String>,
}

impl Child {
    fn offer(&self, device: String, source: &dyn Source) -> Offer {
        let (counters, wanted) = (source.counters(), source.find(&self.names));
        let planned = plan(source, &wanted, self.question.counters_per_pass.map_or(usize::MAX, Into::into));
        let metrics = counters
            .iter()
            .enumerate()
            .filter(|(place, _)| self.names.is_empty() || planned.iter().any(|pass| pass.contains(place)));
        let named = planned
            .iter()
            .map(|pass| pass.iter().map(|&place| counters[place].name.clone()).collect())
            .collect();
        Offer {
            source: self.source,
            device,
            kinds: BTreeMap::new(),
            metrics: metrics.map(|(_, counter)| framelight_vocabulary::metric_of(counter)).collect(),
            passes: planned.len().max(1) as u64,
            plan: Some(named),
        }
    }

    fn offer_of_cupti(&self) -> Result<Offer, String> {
        let cupti = Cupti::open()?;
        let chips = || Host::chips(&cupti).map(|chips| chips.join(", ")).unwrap_or_default();
        let own_chip = || {
            cupti
                .start_driver()
                .and_then(|()| cupti.chip_of(0))
                .map_err(|failure| format!("{failure}; with no GPU, --chip takes one of {}", chips()))
        };
        let host = Host::open(
            cupti,
            &self.question.chip.clone().map_or_else(own_chip, Ok)?,
            if self.question.sampling { Purpose::Sampling } else { Purpose::Ranges },
            &[],
        )?;
        let kinds = [Kind::Counter, Kind::Ratio, Kind::Throughput]
            .map(|kind| (kind.name().into(), host.bases.iter().filter(|(_, own)| *own == kind).count()));
        let names: Vec<_> = self.names.iter().filter(|name| !name.starts_with("gpu.")).cloned().collect();
        let (metrics, passes) = match &self.names[..] {
            [] => (
                host.bases
                    .iter()
                    .map(|(base, kind)| {
                        framelight_vocabulary::metric_of(
                            &host.describe(&Host::usual_name(base, *kind), *kind),
                        )
                    })
                    .collect(),
                1,
            ),
            _ if names.is_empty() => (Vec::new(), 1),
            _ => (
                names
                    .iter()
                    .map(|name| Ok(framelight_vocabulary::metric_of(&host.counter(name)?)))
                    .collect::<Result<_, String>>()?,
                host.configure(&names)?.1,
            ),
        };
        Ok(Offer {
            source: self.source,
            device: host.chip.clone(),
            kinds: kinds.into(),
            metrics,
            passes,
            plan: None,
        })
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
                let lookup = Some(scene::library("libvulkan.so.1", "libvulkan1")?(c"vkGetInstanceProcAddr"))
                    .filter(|&address| address != 0)
                    .context("the Vulkan loader is broken")?;
                // SAFETY: it is the loader's function of that name.
                let devices = unsafe { vulkan::Device::all(std::mem::transmute_copy(&lookup)) };
                let devices = devices.map_err(|error| anyhow!("Vulkan has no driver that works here ({error}); on Debian or Ubuntu, run `sudo apt install mesa-vulkan-drivers`"))?;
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
pub fn ask(source: Api, question: &Question, names: &[String]) -> anyhow::Result<Vec<Offer>> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["catalogue", source.name()])
        .args(question.chip.iter().map(|chip| format!("--chip={chip}")))
        .args(question.sampling.then_some("--sampling"));
    command
        .args(question.counters_per_pass.map(|most| format!("--counters-per-pass={most}")))
        .arg("--")
        .args(names);
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (mut pipe, (sender, receiver)) =
        (child.stdout.take().context("the output is piped")?, std::sync::mpsc::channel());
    std::thread::spawn(move || {
        let mut text = String::new();
        sender.send(pipe.read_to_string(&mut text).map(|_| text))
    });
    let text = receiver.recv_timeout(PATIENCE).ok().and_then(Result::ok).unwrap_or_default();
    let status = child.kill().and_then(|()| child.wait())?;
    match text.lines().last().and_then(|line| serde_json::from_str::<Result<_, String>>(line).ok()) {
        Some(answer) => answer.map_err(anyhow::Error::msg),
        None if source == Api::Cuda => bail!(
            "CUPTI ended with {status}; without a GPU, use one of 12.9 to 13.1, as from `pip install nvidia-cuda-cupti==13.0.85`"
        ),
        None => bail!("the driver ended with {status} when it was asked for its counters"),
    }
}
