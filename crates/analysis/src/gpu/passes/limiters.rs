//! Finds each range's *limiter*: the unit of the GPU, or the stage of the pipeline, that sets its time.
//!
//! On NVIDIA's GPUs, "speed of light" counters give each unit's throughput as a share of its peak. For OpenGL and
//! Vulkan on any GPU, experiments replay the range with one stage starved at a time, and the stage whose absence
//! saves most is the limiter. The rules themselves are in `framelight_formulas`.

use super::FIRST_FRAME;
use super::pass::Run;
use crate::units::{duration, percent};
use framelight_capture::{Limiter, Metric, RangeKind, Reading};
use framelight_formulas::experiments::{self, Experiment, Trial};
use framelight_formulas::speed_of_light::{self, Unit};
use framelight_gpu_queries::{cupti, portable};
use rustc_hash::FxHashMap;

/// What the experiments found for one run of a range.
#[derive(Clone, Copy)]
struct Timings {
    /// The least time over the rounds, by experiment.
    ns: [f64; 6],
    /// The program's own time between the range's calls.
    own_ns: f64,
    has_textures: bool,
}

impl Timings {
    fn mean(runs: &[Self]) -> Self {
        let count = runs.len() as f64;
        Self {
            ns: std::array::from_fn(|experiment| {
                runs.iter().map(|run| run.ns[experiment]).sum::<f64>() / count
            }),
            own_ns: runs.iter().map(|run| run.own_ns).sum::<f64>() / count,
            has_textures: runs.iter().any(|run| run.has_textures),
        }
    }
}

const GAIN: &str = "experiment.gain";

/// The throughput and the name of a unit's busiest sub-unit. `None` if reading any of them failed.
fn busiest<'a>(run: &Run, unit: &'a Metric) -> Option<(f64, &'a str)> {
    let mut parts = Vec::new();
    for part in &unit.parts {
        if let Some(value) = run.value(part) {
            parts.push((value.ok()?, part.as_str()));
        }
    }
    parts.into_iter().max_by(|(a, _), (b, _)| a.total_cmp(b))
}

/// A range of several kernels has figures only for sub-units. This gives each unit that of its busiest.
pub fn fill_units(run: &mut Run, metrics: &[Metric]) {
    for unit in metrics {
        if let Some((percent, _)) = busiest(run, unit)
            && let Some(reading) =
                run.readings.iter_mut().find(|reading| reading.name == unit.name && reading.value.is_err())
        {
            reading.value = Ok(percent);
        }
    }
}

pub fn by_speed_of_light(run: &Run, metrics: &[Metric]) -> Option<Limiter> {
    let unit = |name| {
        Some(Unit {
            percent: run.value(name)?.ok()?,
            busiest: metrics
                .iter()
                .find(|metric| metric.name == name)
                .and_then(|unit| Some(busiest(run, unit)?.1)),
        })
    };
    let (name, evidence) = speed_of_light::judge(
        unit(cupti::COMPUTE)?,
        unit(cupti::MEMORY)?,
        run.value(cupti::WAVES).and_then(Result::ok),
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
        "compute" => (
            Experiment::NoFragments,
            Experiment::NoDraws,
            "dispatch less, or make the compute shaders cheaper",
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
    let replay_ns = ns[Experiment::Baseline as usize] as u64;
    // The program's own time is left out if it would not show in a percentage.
    let has_own_time = own_ns >= replay_ns as f64 / 100.0;
    let whole_ns = if has_own_time { replay_ns + own_ns as u64 } else { replay_ns };
    let gain_ns = whole_ns.min(gain_ns as u64);
    let opening = if has_own_time {
        format!(
            "It takes {}: {} in the program's own code, and {} in the driver and the GPU. The latter is",
            duration(whole_ns),
            duration(own_ns as u64),
            duration(replay_ns)
        )
    } else {
        format!("It takes {},", shown(Experiment::Baseline))
    };
    format!(
        "{opening} {} and {}. Up to {} of the {} ({}) is there to win: {advice}.",
        shown(first),
        shown(second),
        duration(gain_ns),
        duration(whole_ns),
        percent(gain_ns, whole_ns)
    )
}

/// The timings of each range that took part in every experiment, by its id.
fn timings_by_range(trials: &[Vec<Trial>; 6], running_share: f64) -> FxHashMap<u64, Timings> {
    let untried = Timings { ns: [f64::INFINITY; 6], own_ns: 0.0, has_textures: false };
    let mut by_range = FxHashMap::default();
    for (experiment, trials) in trials.iter().enumerate() {
        for trial in trials {
            let timings = by_range.entry(trial.range).or_insert(untried);
            timings.ns[experiment] = timings.ns[experiment].min(trial.ns as f64);
            timings.own_ns = trial.between_calls_ns as f64 * running_share;
            timings.has_textures |= trial.has_textures;
        }
    }
    by_range.retain(|_, timings| timings.ns.iter().all(|ns| ns.is_finite()));
    by_range
}

/// Adds the experiments' times to the runs' readings, and returns the limiters by the id of the range.
///
/// One run of a range is too noisy to judge, so all that have the same path are judged together. A draw is
/// judged only with those that have the same place among the draws of its range.
pub fn by_experiments(
    runs: &mut [Run],
    trials: &[Vec<Trial>; 6],
    running_share: f64,
    shares_the_cpu: bool,
) -> FxHashMap<u64, Limiter> {
    let timings = timings_by_range(trials, running_share);
    let mut by_path = FxHashMap::<_, Vec<&mut Run>>::default();
    for run in runs.iter_mut().filter(|run| timings.contains_key(&run.range.id)) {
        let place = (run.range.kind == RangeKind::Draw).then_some(run.key.occurrence);
        by_path.entry((run.range.path.clone(), place)).or_default().push(run);
    }
    let mut limiters = FxHashMap::default();
    for runs in by_path.into_values() {
        // The first frame is left out, unless it is the only one.
        let first_frame = runs[0].range.frame;
        let has_later_frames = runs.iter().any(|run| run.range.frame != first_frame);
        let is_judged = |run: &Run| !has_later_frames || run.range.frame != first_frame;
        let judged: Vec<_> =
            runs.iter().filter(|run| is_judged(run)).map(|run| timings[&run.range.id]).collect();
        let Timings { ns, own_ns, has_textures } = Timings::mean(&judged);
        let (name, gain_ns) = experiments::judge(ns, own_ns, has_textures, shares_the_cpu);
        // No experiment starves a dispatch, so its time is among what is left when all else is gone.
        let has_dispatches = runs.iter().any(|run| {
            run.value(portable::DISPATCHES).is_some_and(|count| count.is_ok_and(|count| count > 0.0))
        });
        let left_ns = ns[Experiment::NoDraws as usize];
        let is_compute = name == "cpu" && has_dispatches && left_ns > gain_ns / 2.0;
        let (name, gain_ns) = if is_compute { ("compute", left_ns) } else { (name, gain_ns) };
        let limiter = Limiter { name: name.into(), evidence: evidence(name, ns, own_ns, gain_ns) };
        for run in runs {
            let values = timings[&run.range.id].ns.into_iter().chain([gain_ns.round()]);
            for (metric, ns) in experiment_metrics().zip(values) {
                let value = if is_judged(run) { Ok(ns) } else { Err(FIRST_FRAME.into()) };
                run.readings.push(Reading { name: metric.name, value });
            }
            limiters.insert(run.range.id, limiter.clone());
        }
    }
    limiters
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gain_is_told_as_a_part_of_a_whole_that_includes_the_programs_own_time() {
        let ns = [400e3, 390e3, 380e3, 300e3, 200e3, 100e3];
        assert_eq!(
            evidence("cpu", ns, 400e3, 600e3),
            "It takes 800 µs: 400 µs in the program's own code, and 400 µs in the driver and the GPU. The latter is \
             200 µs with no fragments and one triangle a draw and 100 µs with no draws. Up to 600 µs of the 800 µs \
             (75%) is there to win: `record --sample` shows where the program's own time goes."
        );
    }
}
