//! Paths through made-up histories. Times are in milliseconds, and thread 1 presents at 100.

use super::*;
use crate::cause::{Cause, Times};
use framelight_api::Work;
use framelight_capture::{CallId, Flow, ThreadId, ThreadState, Wait, WaitKind};
use std::collections::HashMap;

const MS: u64 = 1_000_000;
/// So that a thread can have been active for longer than a frame.
const ORIGIN_NS: u64 = 1000 * MS;

fn at(ms: u64) -> u64 {
    ORIGIN_NS + ms * MS
}

fn thread(tid: u32) -> ThreadId {
    ThreadId { pid: 1, tid }
}

/// A wait that ends as it is woken, or by itself if `waker` is 0.
fn wait(kind: WaitKind, start_ms: u64, end_ms: u64, waker: u32) -> Wait {
    let flow = (waker != 0).then_some(Flow { from: thread(waker), time_ns: at(end_ms) });
    Wait {
        start_ns: at(start_ms),
        end_ns: at(end_ms),
        kind,
        object: None,
        timed_out: waker == 0,
        in_call: false,
        role: framelight_capture::WaitRole::Task,
        waker: flow,
    }
}

#[derive(Default)]
struct World(HashMap<ThreadId, History>);

impl Histories for World {
    fn of(&self, thread: ThreadId) -> Option<(&History, CallTime)> {
        Some((self.0.get(&thread)?, CallTime::default()))
    }
}

impl World {
    /// The thread runs whenever it is not in one of these waits.
    fn with(mut self, tid: u32, waits: &[Wait]) -> Self {
        let history = self.0.entry(thread(tid)).or_default();
        let state = |start_ns, end_ns, running_percent| ThreadState {
            start_ns,
            end_ns,
            running_percent,
            runnable_percent: 0,
        };
        let mut done_ns = 0;
        for wait in waits {
            history.add_state(state(done_ns, wait.start_ns, 100));
            history.add_state(state(wait.start_ns, wait.end_ns, 0));
            history.add_wait(wait.clone());
            done_ns = wait.end_ns;
        }
        history.add_state(state(done_ns, at(200), 100));
        self
    }

    fn calling(mut self, tid: u32, work: Work, cause: Cause, start_ms: u64, end_ms: u64) -> Self {
        let long = LongCall {
            id: CallId(7),
            work,
            span_ns: at(start_ms)..at(end_ms),
            time: Times::of(cause, (end_ms - start_ms) * MS),
        };
        self.0
            .entry(thread(tid))
            .or_default()
            .add_calls(CallTime { long: Some(long), ..CallTime::default() });
        self
    }

    /// The largest cause, the threads of the chain that leads to it, and its milliseconds.
    fn verdict(&self) -> (Cause, Vec<u32>, u64) {
        let path = critical_path(self, thread(1), at(0)..at(100));
        assert_eq!(path.time().total(), 100 * MS);
        assert!(path.segments.windows(2).all(|pair| pair[0].span_ns.start == pair[1].span_ns.end));
        let (cause, _) = path.time().ranked()[0];
        let culprit = path.culprit(cause).unwrap();
        (cause, culprit.chain.iter().map(|&link| path.links[link].thread.tid).collect(), culprit.ns / MS)
    }
}

use WaitKind::{Condition, Mutex, Poll, Read, Sleep, Start};

#[test]
fn a_chain_of_waits_ends_at_the_thread_that_worked_and_not_at_a_busier_one() {
    let world = World::default()
        .with(1, &[wait(Condition, 2, 98, 2)])
        .with(2, &[wait(Condition, 0, 2, 1), wait(Condition, 10, 90, 3)])
        .with(3, &[wait(Condition, 0, 10, 2)])
        .with(4, &[]);
    assert_eq!(world.verdict(), (Cause::AppCpu, vec![1, 2, 3], 80));
    let compiling = world.calling(3, Work::Compile, Cause::ShaderCompile, 15, 85);
    assert_eq!(compiling.verdict(), (Cause::ShaderCompile, vec![1, 2, 3], 70));
}

#[test]
fn a_lock_leads_to_what_its_holder_waited_for() {
    let world = World::default().with(1, &[wait(Mutex, 10, 95, 2)]).with(2, &[wait(Read, 5, 90, 0)]);
    assert_eq!(world.verdict(), (Cause::AppBlocked, vec![1, 2], 80));
}

#[test]
fn the_slower_stage_of_a_pipeline_gets_the_whole_frame() {
    let world = World::default().with(1, &[wait(Condition, 70, 100, 2)]).with(2, &[]);
    assert_eq!(world.verdict(), (Cause::AppCpu, vec![1, 2], 100));
}

#[test]
fn a_busy_thread_is_not_blamed_for_what_the_presenter_did_before_a_brief_wait() {
    let computing = World::default().with(1, &[wait(Condition, 95, 100, 2)]).with(2, &[]);
    assert_eq!(computing.verdict(), (Cause::AppCpu, vec![1], 95));
    let locking = World::default().with(1, &[wait(Mutex, 60, 100, 2)]).with(2, &[]);
    assert_eq!(locking.verdict(), (Cause::AppCpu, vec![1], 60));
    let sleeping = World::default()
        .with(1, &[wait(Sleep, 0, 90, 0), wait(Condition, 95, 100, 2)])
        .with(2, &[wait(Poll, 0, 1, 0)]);
    assert_eq!(sleeping.verdict(), (Cause::AppBlocked, vec![1], 90));
}

#[test]
fn a_presenter_that_ticks_on_a_timer_through_a_long_task_was_waiting_for_that_task() {
    let ticks = [wait(Poll, 0, 30, 0), wait(Poll, 31, 60, 0), wait(Poll, 61, 90, 0), wait(Poll, 91, 98, 2)];
    let world = World::default().with(1, &ticks).with(2, &[wait(Poll, 0, 8, 0)]);
    assert_eq!(world.verdict(), (Cause::AppCpu, vec![1, 2], 90));
    let sleeping = World::default().with(1, &ticks).with(2, &[wait(Poll, 0, 8, 0), wait(Sleep, 10, 97, 0)]);
    assert_eq!(sleeping.verdict(), (Cause::AppBlocked, vec![1, 2], 87));
    let never_resting = World::default().with(1, &ticks).with(2, &[]);
    assert_eq!(never_resting.verdict(), (Cause::AppBlocked, vec![1], 88));
}

#[test]
fn a_timed_wait_that_is_retried_until_it_is_woken_leads_to_the_waker() {
    let on = |object: &str, start_ms, end_ms, waker| Wait {
        object: Some(object.into()),
        ..wait(Condition, start_ms, end_ms, waker)
    };
    let verdict = |waits: &[Wait]| World::default().with(1, waits).with(2, &[]).verdict();
    assert_eq!(
        verdict(&[on("a", 0, 45, 0), on("a", 45, 90, 0), on("a", 90, 99, 2)]),
        (Cause::AppCpu, vec![1, 2], 99)
    );
    let for_another_thing = [on("a", 0, 45, 0), on("a", 45, 90, 0), on("b", 90, 99, 2)];
    assert_eq!(verdict(&for_another_thing), (Cause::AppBlocked, vec![1], 90));
}

#[test]
fn a_presenter_that_spins_before_it_sleeps_was_waiting_all_along() {
    let world = World::default().with(1, &[wait(Condition, 60, 98, 2)]).with(2, &[wait(Sleep, 8, 97, 0)]);
    assert_eq!(world.verdict(), (Cause::AppBlocked, vec![1, 2], 89));
}

#[test]
fn a_wait_for_the_gpu_is_not_followed_into_the_drivers_threads() {
    let fence = Wait { in_call: true, ..wait(Condition, 10, 90, 2) };
    let world = World::default().with(1, std::slice::from_ref(&fence)).with(2, &[]);
    assert_eq!(world.calling(1, Work::Sync, Cause::Gpu, 10, 90).verdict(), (Cause::Gpu, vec![1], 80));
    let world = World::default().with(1, &[fence]).with(2, &[]);
    assert_eq!(
        world.calling(1, Work::Other, Cause::Unknown, 10, 90).verdict(),
        (Cause::DriverCpu, vec![1, 2], 80)
    );
}

#[test]
fn the_time_before_a_thread_began_is_its_creators() {
    let world = World::default()
        .with(1, &[wait(Condition, 5, 100, 3)])
        .with(2, &[wait(Poll, 0, 5, 0)])
        .with(3, &[wait(Start, 79, 80, 2)]);
    assert_eq!(world.verdict(), (Cause::AppCpu, vec![1, 3, 2], 75));
}

#[test]
fn a_waker_of_which_nothing_is_known_is_unknown() {
    assert_eq!(
        World::default().with(1, &[wait(Condition, 10, 90, 2)]).verdict(),
        (Cause::Unknown, vec![1, 2], 80)
    );
}

#[test]
fn threads_that_claim_to_have_woken_each_other_end_the_walk() {
    let world =
        World::default().with(1, &[wait(Condition, 0, 100, 2)]).with(2, &[wait(Condition, 0, 100, 1)]);
    assert_eq!(world.verdict().0, Cause::AppBlocked);
}
