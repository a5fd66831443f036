//! Gives ranges their limiters: from throughput counters, or from experiments.

use super::pass::Run;
use super::value;
use crate::units::{duration, percent};
use framelight_capture::{Limiter, Metric, Reading};
use framelight_formulas::experiments::{self, Experiment, Trial};
use framelight_formulas::speed_of_light::{self, Unit};
use framelight_gpu_queries::cupti;
use rustc_hash::FxHashMap;

/// A range's least time in each experiment, the program's own time, and whether it has textures.
type Least = ([f64; 6], f64, bool);

const GAIN: &str = "experiment.gain";

/// A unit's busiest sub-unit, if all of them have values.
fn busiest<'a>(run: &Run, unit: &'a Metric) -> Option<(f64, &'a str)> {
    let parts: Vec<_> = unit
        .parts
        .iter()
        .filter_map(|part| value(run, part).map(|value| Some((value.ok()?, &**part))))
        .collect::<Option<_>>()?;
    parts.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))
}

/// A range of several kernels has only its sub-units' figures.
pub fn fill_units(run: &mut Run, metrics: &[Metric]) {
    for unit in metrics {
        if let Some(((percent, _), own)) = busiest(run, unit)
            .zip(run.readings.iter_mut().find(|own| own.name == unit.name && own.value.is_err()))
        {
            own.value = Ok(percent);
        }
    }
}

pub fn by_speed_of_light(run: &Run, metrics: &[Metric]) -> Option<Limiter> {
    let unit = |name| {
        Some(Unit {
            percent: value(run, name)?.ok()?,
            busiest: metrics
                .iter()
                .find(|metric| metric.name == name)
                .and_then(|unit| Some(busiest(run, unit)?.1)),
        })
    };
    let (name, evidence) = speed_of_light::judge(
        unit(cupti::COMPUTE)?,
        unit(cupti::MEMORY)?,
        value(run, cupti::WAVES).and_then(Result::ok),
    );
    Some(Limiter { name: name.into(), evidence })
}

pub fn experiment_metrics() -> impl Iterator<Item = Metric> {
    let times = Experiment::ALL
        .map(Experiment::words)
        .map(|(name, how)| (name, format!("Its time in a replay, on the CPU and the GPU, {how}")));
    let metric = |(name, description): (&str, _)| Metric {
        name: name.into(),
        unit: "ns".into(),
        description,
        category: "timing".into(),
        ..Metric::default()
    };
    times
        .into_iter()
        .chain([(GAIN, "The most that a run of it would gain without its limiter".into())])
        .map(metric)
}

fn evidence(limiter: &str, ns: [f64; 6], own_ns: f64, gain_ns: f64) -> String {
    let shown = |experiment: Experiment| {
        format!("{} {}", duration(ns[experiment as usize] as u64), experiment.words().1)
    };
    let (first, second, advice) = match limiter {
        "cpu" => (
            Experiment::OneTriangle,
            Experiment::NoDraws,
            if own_ns > gain_ns / 2.0 {
                "`record --sample` shows where the program's own time goes"
            } else {
                "make fewer calls, by batching draws and sorting them by state"
            },
        ),
        "vertex" => (
            Experiment::NoFragments,
            Experiment::OneTriangle,
            "draw fewer vertices, or make their shader cheaper",
        ),
        "texture" => (
            Experiment::TinyTextures,
            Experiment::NoFragments,
            "use mipmaps, smaller or compressed textures, or fewer lookups",
        ),
        _ => (
            Experiment::TrivialShader,
            Experiment::NoFragments,
            "shade fewer pixels, or make their shader cheaper",
        ),
    };
    let ([gain, own], share) =
        ([gain_ns, own_ns].map(|ns| duration(ns as u64)), percent(gain_ns as u64, (ns[0] + own_ns) as u64));
    format!(
        "It takes {}, {} and {}, and the program's own code takes {own}. Up to {gain} ({share}) is there to win: {advice}.",
        shown(Experiment::Baseline),
        shown(first),
        shown(second)
    )
}

/// One run of a range is too noisy to judge, so all that have the same path are judged together.
pub fn by_experiments(
    runs: &mut [Run],
    trials: &[Vec<Trial>; 6],
    running_share: f64,
    shares_the_cpu: bool,
) -> FxHashMap<u64, Limiter> {
    let mut least = FxHashMap::<u64, ([f64; 6], f64, bool)>::default();
    for (experiment, trial) in trials
        .iter()
        .enumerate()
        .flat_map(|(experiment, trials)| trials.iter().map(move |trial| (experiment, trial)))
    {
        let (ns, own_ns, has_textures) = least.entry(trial.range).or_insert(([f64::INFINITY; 6], 0.0, false));
        (ns[experiment], *own_ns, *has_textures) = (
            ns[experiment].min(trial.ns as f64),
            trial.between_calls_ns as f64 * running_share,
            *has_textures || trial.has_textures,
        );
    }
    least.retain(|_, (ns, ..)| ns.iter().all(|ns| ns.is_finite()));
    let mut by_path = FxHashMap::<_, Vec<&mut Run>>::default();
    runs.iter_mut()
        .filter(|run| least.contains_key(&run.range.id))
        .for_each(|run| by_path.entry(run.range.path.clone()).or_default().push(run));
    let mut limiters = FxHashMap::default();
    for like in by_path.into_values() {
        let first_frame = like[0].range.frame;
        let has_later = like.iter().any(|run| run.range.frame != first_frame);
        let judged: Vec<_> = like
            .iter()
            .filter(|run| !has_later || run.range.frame != first_frame)
            .map(|run| least[&run.range.id])
            .collect();
        let mean = |of: &dyn Fn(&Least) -> f64| judged.iter().map(of).sum::<f64>() / judged.len() as f64;
        let (ns, own_ns) =
            (std::array::from_fn(|experiment| mean(&|run| run.0[experiment])), mean(&|run| run.1));
        let (name, gain_ns) = experiments::judge(ns, own_ns, judged.iter().any(|run| run.2), shares_the_cpu);
        for run in like {
            let values = least[&run.range.id].0.into_iter().chain([gain_ns.round()]);
            let is_judged = !has_later || run.range.frame != first_frame;
            let value =
                |ns| if is_judged { Ok(ns) } else { Err("the first frame also loads and compiles".into()) };
            run.readings.extend(
                experiment_metrics()
                    .zip(values)
                    .map(|(metric, ns)| Reading { name: metric.name, value: value(ns) }),
            );
            limiters.insert(
                run.range.id,
                Limiter { name: name.into(), evidence: evidence(name, ns, own_ns, gain_ns) },
            );
        }
    }
    limiters
}
