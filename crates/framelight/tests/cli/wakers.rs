//! The wakers that are inferred, beside the kernel's own record of who woke whom.

use crate::support::{FRAMELIGHT, Lab};
use std::collections::HashMap;

/// The probe reads the clock a little before it sleeps and a little after it has woken.
const SLACK_NS: i64 = 5000;

/// For each thread, when it was woken by `CLOCK_MONOTONIC`, and by which thread.
fn kernels_wakes(lab: &Lab) -> HashMap<i64, Vec<(i64, i64)>> {
    let script = lab.run(&["perf", "script", "-i", "perf.data", "--ns", "-F", "tid,time,trace"]).exits(0);
    let parse = |line: &str| {
        let mut words = line.split_whitespace();
        let waker = words.next()?.parse().ok()?;
        let time_ns = words.next()?.replace(['.', ':'], "").parse().ok()?;
        let woken = words.rev().find_map(|word| word.strip_prefix("pid="))?.parse().ok()?;
        Some((woken, (time_ns, waker)))
    };
    let mut wakes = HashMap::<_, Vec<_>>::new();
    for (woken, wake) in script.out.lines().filter_map(parse) {
        wakes.entry(woken).or_default().push(wake);
    }
    wakes
}

#[test]
#[ignore = "heavy, and needs root to trace the scheduler: ./x test --all"]
fn nineteen_of_twenty_wakers_are_the_kernels_given_tracing() {
    // A thread that is preempted on its way to sleep may never sleep, and the kernel then records no wake.
    let lab = Lab::undisturbed().with_x();
    let engine = lab.workload("engine");
    let mpv =
        "mpv --no-config --vo=gpu --gpu-context=x11egl --gpu-sw=yes --ao=null --frames=60 av://lavfi:testsrc";
    let pipeline = "gst-launch-1.0 videotestsrc num-buffers=60 ! queue ! videoconvert ! queue ! glimagesink";
    for program in [&format!("{engine} 1"), "gtk4-demo --run=fishbowl --autoquit", mpv, pipeline] {
        let script = format!(
            "mount -t tracefs tracefs /sys/kernel/tracing && exec perf record -q -a -k CLOCK_MONOTONIC -m 2048 \
             -e sched:sched_waking -o perf.data -- \"$0\" record -q -o out.frl -- {program}"
        );
        lab.run(&["unshare", "--mount", "sh", "-c", &script, FRAMELIGHT]).exits(0);
        let wakes = kernels_wakes(&lab);
        let origin_ns = lab.report()["capture"]["origin_monotonic_ns"].as_i64().unwrap();
        // A new thread's first run has another event.
        let waits = lab.rows(
            "SELECT tid, start_ns, start_ns + dur_ns, waker_tid FROM waits
             WHERE dur_ns > 1000000 AND waker_tid IS NOT NULL AND kind != 'start'",
        );
        let waits: Vec<[i64; 4]> = serde_json::from_value(waits).unwrap();
        let agrees = |&&[tid, start_ns, end_ns, waker]: &&[i64; 4]| {
            let span_ns = origin_ns + start_ns - SLACK_NS..origin_ns + end_ns + SLACK_NS;
            wakes
                .get(&tid)
                .is_some_and(|own| own.iter().any(|wake| span_ns.contains(&wake.0) && wake.1 == waker))
        };
        let agreeing = waits.iter().filter(agrees).count();
        println!("{agreeing} of {} agree in {program}", waits.len());
        assert!(
            waits.len() >= 50 && agreeing * 20 >= waits.len() * 19,
            "{agreeing} of {} in {program}",
            waits.len()
        );
    }
}
