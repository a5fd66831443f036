//! Times a piece of GPU work that runs alone: by timestamps or, failing those, by the wait for it.

use crate::gl::Gl;
use framelight_api::gl;
use std::time::Instant;

/// Its queries are absent where timers do not follow the rendering, as on a software renderer, or do not exist.
pub struct Stopwatch(Option<[u32; 2]>);

impl Stopwatch {
    pub fn new(gl: &Gl) -> Self {
        let query = || gl.word("glGenQueries", &[1]).unwrap_or(0);
        let renderer = gl.string(gl::RENDERER).unwrap_or_default();
        let has_timers =
            gl.word("glGetQueryiv", &[gl::TIMESTAMP, gl::QUERY_COUNTER_BITS]).is_some_and(|bits| bits > 0);
        Self(
            (has_timers && !renderer.starts_with("llvmpipe") && !renderer.starts_with("softpipe"))
                .then(|| [query(), query()]),
        )
    }

    pub fn start(&self, gl: &Gl) {
        self.0.inspect(|timers| _ = gl.run("glQueryCounter", &[timers[0], gl::TIMESTAMP]));
    }

    /// `end_others` comes between the last timestamp and the wait.
    pub fn stop(&self, gl: &Gl, end_others: impl FnOnce()) -> u64 {
        let start = Instant::now();
        self.0.inspect(|timers| _ = gl.run("glQueryCounter", &[timers[1], gl::TIMESTAMP]));
        end_others();
        gl.run("glFinish", &[]);
        let waited_ns = start.elapsed().as_nanos() as u64;
        // With a buffer bound there, a result's address would be taken for an offset.
        let buffer = gl.number(gl::QUERY_BUFFER_BINDING);
        gl.run("glBindBuffer", &[gl::QUERY_BUFFER, 0]);
        let stamp = |query| gl.wide("glGetQueryObjectui64v", &[query, gl::QUERY_RESULT]);
        let timed_ns = self.0.and_then(|[first, last]| stamp(last)?.checked_sub(stamp(first)?));
        gl.run("glBindBuffer", &[gl::QUERY_BUFFER, buffer]);
        timed_ns.unwrap_or(waited_ns)
    }
}
