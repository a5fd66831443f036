//! A segment's time on the GPU: by timestamps or, on llvmpipe, which renders only when it is waited for, by that wait.

use super::{Context, Find, Meter, functions};
use crate::counter::{Counter, Gap, RollUp, Value};
use crate::plan::Source;
use crate::portable;
use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use framelight_api::gl;
use framelight_wire::clock::monotonic_ns;

functions! {
    glDeleteQueries(i32, &[u32; 2]);
    glFinish();
    glGenQueries(i32, &mut [u32; 2]);
    glGetQueryObjectui64v(u32, u32, &mut u64);
    glQueryCounter(u32, u32);
}

enum Segment {
    Waited(u64),
    Stamped([u32; 2]),
}

struct Clock {
    functions: Functions,
    counter: [Counter; 1],
    waits: bool,
    segments: VecDeque<Segment>,
}

pub(super) fn open(find: Find, context: &Context, waits: bool) -> Option<Box<dyn Meter>> {
    let has_timestamps = context.desktop_version >= 33 && !context.renderer.starts_with("softpipe");
    if !waits && !has_timestamps {
        return None;
    }
    // Segments that are each waited for cannot overlap.
    let counter = Counter {
        roll_up: if waits { RollUp::Sum } else { RollUp::Own },
        ..portable::counter(portable::TIME)
    };
    Some(Box::new(Clock {
        functions: Functions::find(find)?,
        counter: [counter],
        waits,
        segments: VecDeque::new(),
    }))
}

impl Source for Clock {
    fn counters(&self) -> &[Counter] {
        &self.counter
    }

    fn fits(&self, _: &[usize]) -> bool {
        true
    }
}

impl Meter for Clock {
    fn begin(&mut self, _: &[usize]) {
        let f = self.functions;
        let mut queries = [0; 2];
        // SAFETY: by the invariant.
        unsafe {
            if self.waits {
                (f.glFinish)();
                return self.segments.push_back(Segment::Waited(0));
            }
            (f.glGenQueries)(2, &mut queries);
            (f.glQueryCounter)(queries[0], gl::TIMESTAMP);
        }
        self.segments.push_back(Segment::Stamped(queries));
    }

    fn end(&mut self, _: &[usize]) {
        let f = self.functions;
        let start_ns = monotonic_ns();
        // SAFETY: by the invariant.
        unsafe {
            match self.segments.back_mut() {
                Some(Segment::Waited(ns)) => {
                    (f.glFinish)();
                    *ns = monotonic_ns() - start_ns;
                }
                Some(Segment::Stamped([_, last])) => (f.glQueryCounter)(*last, gl::TIMESTAMP),
                None => {}
            }
        }
    }

    fn read(&mut self, _: &[usize]) -> Vec<Value> {
        let f = self.functions;
        let mut first = 0;
        let mut last = 0;
        let ns = self.segments.pop_front().and_then(|segment| match segment {
            Segment::Waited(ns) => Some(ns),
            // SAFETY: by the invariant, and the queries are this meter's own.
            Segment::Stamped(queries) => unsafe {
                (f.glGetQueryObjectui64v)(queries[0], gl::QUERY_RESULT, &mut first);
                (f.glGetQueryObjectui64v)(queries[1], gl::QUERY_RESULT, &mut last);
                (f.glDeleteQueries)(2, &queries);
                last.checked_sub(first)
            },
        });
        alloc::vec![ns.map(|ns| ns as f64).ok_or(Gap::Failed)]
    }
}
