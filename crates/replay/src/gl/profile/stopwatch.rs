//! Times a segment of GPU work that runs alone: by timestamps or, failing those, by the wait for it.

use crate::gl::functions::Gl;
use framelight_api::gl;
use std::time::Instant;

pub struct Stopwatch {
    /// For the start and the end. `None` where timers do not exist, or do not follow the rendering, as on a
    /// software renderer.
    queries: Option<[u32; 2]>,
}

impl Stopwatch {
    pub fn new(gl: &Gl) -> Self {
        let renderer = gl.string(gl::RENDERER).unwrap_or_default();
        let is_software = renderer.starts_with("llvmpipe") || renderer.starts_with("softpipe");
        let timer_bits = gl.glGetQueryiv(gl::TIMESTAMP, gl::QUERY_COUNTER_BITS).first().unwrap_or(0);
        if timer_bits == 0 || is_software {
            return Self { queries: None };
        }
        let query = || gl.new_query().unwrap_or(0);
        Self { queries: Some([query(), query()]) }
    }

    pub fn start(&self, gl: &Gl) {
        if let Some([first, _]) = self.queries {
            gl.glQueryCounter(first, gl::TIMESTAMP);
        }
    }

    /// `end_others` comes between the last timestamp and the wait.
    pub fn stop(&self, gl: &Gl, end_others: impl FnOnce()) -> u64 {
        let start = Instant::now();
        if let Some([_, last]) = self.queries {
            gl.glQueryCounter(last, gl::TIMESTAMP);
        }
        end_others();
        gl.glFinish();
        let waited_ns = start.elapsed().as_nanos() as u64;
        // With a buffer bound there, a result's address would be taken for an offset.
        let buffer = gl.integer(gl::QUERY_BUFFER_BINDING);
        gl.glBindBuffer(gl::QUERY_BUFFER, 0);
        let stamp = |query| gl.glGetQueryObjectui64v(query, gl::QUERY_RESULT).wide();
        let timed_ns = self.queries.and_then(|[first, last]| stamp(last)?.checked_sub(stamp(first)?));
        gl.glBindBuffer(gl::QUERY_BUFFER, buffer);
        timed_ns.unwrap_or(waited_ns)
    }
}
