//! Occlusion and pipeline-statistics queries.

use super::{Context, Find, Meter, functions};
use crate::counter::{Counter, Gap, Value};
use crate::plan::Source;
use crate::portable;
use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use framelight_api::gl;

functions! {
    glBeginQuery(u32, u32);
    glDeleteQueries(i32, &u32);
    glEndQuery(u32);
    glGenQueries(i32, &mut u32);
    glGetQueryObjectui64v(u32, u32, &mut u64);
    glGetQueryObjectuiv(u32, u32, &mut u32);
    glGetQueryiv(u32, u32, &mut u32);
}

struct Queries {
    functions: Functions,
    version: u8,
    counters: Vec<Counter>,
    targets: Vec<u32>,
    /// A query for each chosen counter, unless the program had its own running.
    segments: VecDeque<Vec<Option<u32>>>,
}

pub(super) fn open(find: Find, context: &Context) -> Option<Box<dyn Meter>> {
    let version = Some(context.desktop_version).filter(|&version| version >= 15)?;
    let all = [
        (portable::SAMPLES, gl::SAMPLES_PASSED),
        (portable::VERTICES, gl::VERTICES_SUBMITTED),
        (portable::PRIMITIVES, gl::PRIMITIVES_SUBMITTED),
        (portable::FRAGMENTS, gl::FRAGMENT_SHADER_INVOCATIONS),
    ];
    let count = if version >= 46 || context.has("GL_ARB_pipeline_statistics_query") { all.len() } else { 1 };
    let (counters, targets) =
        all[..count].iter().map(|&(name, target)| (portable::counter(name), target)).unzip();
    Some(Box::new(Queries {
        functions: Functions::find(find)?,
        version,
        counters,
        targets,
        segments: VecDeque::new(),
    }))
}

impl Queries {
    /// The three kinds of occlusion query share one place.
    fn is_free(&self, target: u32) -> bool {
        let rivals = [(33, gl::ANY_SAMPLES_PASSED), (43, gl::ANY_SAMPLES_PASSED_CONSERVATIVE)].into_iter();
        let rivals = rivals.filter(|&(version, _)| target == gl::SAMPLES_PASSED && self.version >= version);
        rivals.map(|(_, rival)| rival).chain([target]).all(|target| {
            let mut current = 0;
            // SAFETY: by the invariant, and the context has that target.
            unsafe { (self.functions.glGetQueryiv)(target, gl::CURRENT_QUERY, &mut current) };
            current == 0
        })
    }
}

impl Source for Queries {
    fn counters(&self) -> &[Counter] {
        &self.counters
    }

    fn fits(&self, _: &[usize]) -> bool {
        true
    }
}

impl Meter for Queries {
    fn begin(&mut self, chosen: &[usize]) {
        let mut queries = Vec::new();
        for &place in chosen {
            let target = self.targets[place];
            if !self.is_free(target) {
                queries.push(None);
                continue;
            }
            let mut query = 0;
            // SAFETY: by the invariant, and no query of that target is running.
            unsafe {
                (self.functions.glGenQueries)(1, &mut query);
                (self.functions.glBeginQuery)(target, query);
            }
            queries.push(Some(query));
        }
        self.segments.push_back(queries);
    }

    fn end(&mut self, chosen: &[usize]) {
        for (&place, _) in
            chosen.iter().zip(self.segments.back().into_iter().flatten()).filter(|(_, query)| query.is_some())
        {
            // SAFETY: by the invariant.
            unsafe { (self.functions.glEndQuery)(self.targets[place]) };
        }
    }

    fn read(&mut self, _: &[usize]) -> Vec<Value> {
        // SAFETY: by the invariant. The query is this meter's own, and has ended.
        let result = |query| unsafe {
            let f = self.functions;
            let mut wide = 0;
            let mut narrow = 0;
            match self.version {
                33.. => (f.glGetQueryObjectui64v)(query, gl::QUERY_RESULT, &mut wide),
                _ => (f.glGetQueryObjectuiv)(query, gl::QUERY_RESULT, &mut narrow),
            }
            (f.glDeleteQueries)(1, &query);
            wide as f64 + f64::from(narrow)
        };
        self.segments
            .pop_front()
            .into_iter()
            .flatten()
            .map(|query| query.map(result).ok_or(Gap::Taken))
            .collect()
    }
}
