//! Counts the samples that pass the depth test in each frame, by occlusion queries that are read late.

use crate::core::call::Call;
use crate::core::marks::{poll_briefly, remark};
use crate::core::thread::Thread;
use crate::gl::tracker::StateQueries;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use framelight_api::gl;
use framelight_wire::remark::Observation;

const MOST_WAITING: usize = 64;
static PRESENTS: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct Counter {
    running: Option<u32>,
    /// A context has one occlusion query at a time, so a program that uses its own gets no count.
    has_given_way: bool,
    /// Each with the number of its frame's present.
    waiting: VecDeque<(u32, u64)>,
    spare: Vec<u32>,
}

impl Counter {
    pub fn begin(&mut self, gl: &StateQueries) {
        let is_free = || gl.has(15, u8::MAX) && gl.current_query(gl::SAMPLES_PASSED) == 0;
        if self.running.is_none() && !self.has_given_way && self.waiting.len() < MOST_WAITING && is_free() {
            let query = self.spare.pop().unwrap_or_else(|| gl.new_query());
            gl.glBeginQuery(gl::SAMPLES_PASSED, query);
            self.running = Some(query);
        }
    }

    pub fn give_way(&mut self, gl: &StateQueries, call: Call) {
        if [gl::SAMPLES_PASSED, gl::ANY_SAMPLES_PASSED, gl::ANY_SAMPLES_PASSED_CONSERVATIVE]
            .contains(&call.token(0))
        {
            if self.running.take().is_some() {
                gl.glEndQuery(gl::SAMPLES_PASSED);
            }
            self.has_given_way = true;
            self.waiting.clear();
        }
    }

    pub fn end_frame(&mut self, gl: &StateQueries) {
        let presents = PRESENTS.fetch_add(1, Relaxed) + 1;
        if let Some(query) = self.running.take() {
            gl.glEndQuery(gl::SAMPLES_PASSED);
            self.waiting.push_back((query, presents));
        }
    }

    /// Polls for a bounded time, since no result may be had after this.
    pub fn collect_last(&mut self, thread: Thread, gl: &StateQueries) {
        poll_briefly(|| {
            self.collect(thread, gl);
            self.waiting.is_empty()
        });
    }

    pub fn collect(&mut self, thread: Thread, gl: &StateQueries) {
        // A bound query buffer would turn the pointer for a result into an offset.
        let can_read = || !gl.has(44, u8::MAX) || gl.number(gl::QUERY_BUFFER_BINDING) == 0;
        while let Some(&(query, presents)) = self.waiting.front()
            && can_read()
            && gl.of_query(query, gl::QUERY_RESULT_AVAILABLE) != 0
        {
            let samples = gl.of_query(query, gl::QUERY_RESULT).into();
            remark(
                thread,
                Observation::Fragments { samples, frames_ago: PRESENTS.load(Relaxed) - presents },
                &[],
            );
            self.waiting.pop_front();
            self.spare.push(query);
        }
    }
}
