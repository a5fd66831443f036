//! What following waits costs, beside the program alone or beside `--waits off`.

use super::Bench;
use super::Target::{Above, Below};
use super::gl::{recorded, words};
use super::run::{Run, Runs, median};
use anyhow::Context;

/// Many short runs, so that the two of a round see the machine at the same speed.
const ROUNDS: usize = 31;
const ENGINE_ROUNDS: usize = 11;
const LOCK_BATCHES: u64 = 5000;
const PINGPONG_BATCHES: &str = "15";
const JOB_FRAMES: u64 = 500;

fn number(run: &Run, key: &str) -> anyhow::Result<f64> {
    Ok(run.printed(key).with_context(|| format!("the workload printed no {key}"))?.parse()?)
}

fn without_waits(bench: &Bench, program: &[String]) -> Vec<String> {
    [&bench.framelight(&["record", "--waits", "off", "-o", &bench.path("off.frl"), "--"]), program].concat()
}

/// What following waits adds to the time that a workload prints.
struct Added {
    ns: f64,
    percent: f64,
}

impl Added {
    /// Each is the median over the rounds of the difference within a round.
    fn between(rounds: usize, floor: Vec<String>, followed: Vec<String>) -> anyhow::Result<Self> {
        let [floor, followed] = Runs::interleaved(rounds, [floor, followed])?;
        let mut all_ns = Vec::new();
        let mut all_percent = Vec::new();
        for (floor, followed) in floor.0.iter().zip(&followed.0) {
            let floor_ns = number(floor, "median_ns")?;
            let added_ns = number(followed, "median_ns")? - floor_ns;
            all_ns.push(added_ns);
            all_percent.push(100.0 * added_ns / floor_ns);
        }
        Ok(Self { ns: median(all_ns), percent: median(all_percent) })
    }
}

pub fn following(bench: &mut Bench) -> anyhow::Result<()> {
    let locks = bench.workload("locks", &[LOCK_BATCHES]);
    let added = Added::between(ROUNDS, locks.clone(), recorded(bench, &locks))?;
    bench.report("Added to a free mutex's lock and unlock", "ns", added.ns, Below(5.0));

    for way in ["condition", "futex", "pipe"] {
        for placement in ["free", "pinned"] {
            let program =
                [bench.workload("pingpong", &[]), words(&[way, placement, PINGPONG_BATCHES])].concat();
            let added = Added::between(ROUNDS, program.clone(), recorded(bench, &program))?;
            let measure = format!("Added to a ping-pong by {way}, {placement}");
            bench.report(&measure, "%", added.percent, Below(5.0));
        }
    }

    let engine = bench.workload("engine", &[0]);
    let added = Added::between(ENGINE_ROUNDS, without_waits(bench, &engine), recorded(bench, &engine))?;
    bench.report("Added to a frame of engine", "%", added.percent, Below(2.0));

    file_growth(bench)
}

fn file_growth(bench: &mut Bench) -> anyhow::Result<()> {
    let jobs = bench.workload("jobs", &[JOB_FRAMES]);
    Run::of(&without_waits(bench, &jobs))?;
    let followed = Run::of(&recorded(bench, &jobs))?;
    let seconds = number(&followed, "seconds")?;
    let megabytes = |name| anyhow::Ok(std::fs::metadata(bench.path(name))?.len() as f64 / 1e6);
    let added_mb = megabytes("ours.frl")? - megabytes("off.frl")?;

    // The size means little unless the job system came near its million wakes a second.
    let wakes_per_second = number(&followed, "wakes")? / seconds;
    bench.report("Wakes in a second of the job system", "k", wakes_per_second / 1e3, Above(800.0));
    bench.report("Capture added by a second of it", "kB", 1e3 * added_mb / seconds, Below(1000.0));
    Ok(())
}
