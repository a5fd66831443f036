//! Stack samples: time by library and by function, the function behind a stretch, and flame graphs.

use crate::scope::Scope;
use crate::threads::runtimes::script_function;
use framelight_capture::{Block, Capture, EventKind, Facts, Sample, Sampling, Symbol, ThreadId};
use serde::Serialize;
use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

/// Samples are written in nearly the order of their times.
const DISORDER_NS: u64 = 100_000_000;
const MOST_FUNCTIONS: usize = 1000;
/// A flame graph leaves out what has less than one part in this many.
const FINEST_SHARE: u64 = 2000;

pub fn in_block(block: &Block) -> impl Iterator<Item = (ThreadId, &Sample)> {
    block.events.iter().filter_map(|event| match &event.kind {
        EventKind::Sample(sample) => Some((block.threads[usize::from(event.thread)], &**sample)),
        _ => None,
    })
}

/// The innermost first.
pub fn stack<'a>(facts: &'a Facts, sample: &'a Sample) -> impl DoubleEndedIterator<Item = &'a Symbol> {
    sample.stack.iter().filter_map(|id| facts.symbols.get(id))
}

/// The samples that were taken in the span.
pub(crate) fn for_each_in(capture: &Capture, span_ns: &Range<u64>, mut visit: impl FnMut(ThreadId, &Sample)) {
    let mut visit_block = |block: &Block| {
        for (thread, sample) in in_block(block).filter(|(_, sample)| span_ns.contains(&sample.time_ns)) {
            visit(thread, sample);
        }
    };
    if capture.facts().recording.sampling.is_some() {
        for block in capture.blocks_telling_of(span_ns).into_iter().filter_map(|number| capture.block(number))
        {
            visit_block(&block);
        }
        return;
    }
    // Format 1 has no index of their times.
    let first = capture.seek(|summary| summary.last_start_ns < span_ns.start).saturating_sub(1);
    // A block with no calls has no time of its own.
    let first = capture
        .summary(first)
        .map_or(first, |found| capture.seek(|summary| summary.last_start_ns < found.last_start_ns));
    for block in (first..capture.summaries().len())
        .filter(|_| !capture.facts().symbols.is_empty())
        .filter_map(|number| capture.block(number))
    {
        visit_block(&block);
        if in_block(&block).any(|(_, sample)| sample.time_ns > span_ns.end.saturating_add(DISORDER_NS)) {
            break;
        }
    }
}

/// Whether the whole run was sampled, as by `--sample`, and not only its overdue frames.
pub fn covers_whole_run(facts: &Facts) -> bool {
    match facts.recording.sampling {
        Some(sampling) => sampling == Sampling::Always,
        None => !facts.symbols.is_empty(),
    }
}

#[derive(Clone, Serialize)]
pub struct LibraryCost {
    pub library: String,
    pub cpu_ns: u64,
}

/// Its `file` and `line` are where most of its own time went.
#[derive(Clone, Serialize)]
pub struct HotFunction {
    pub function: Option<String>,
    pub library: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub cpu_ns: u64,
    #[serde(skip)]
    pub text: String,
}

/// Own time: that of the samples in which it was innermost. The costliest come first.
#[derive(Clone, Serialize)]
pub struct Profile {
    pub cpu_ns: u64,
    pub libraries: Vec<LibraryCost>,
    pub functions: Vec<HotFunction>,
}

/// By symbol.
#[derive(Default)]
pub struct SampleTotals(HashMap<u32, u64>);

impl SampleTotals {
    pub fn add_block(&mut self, block: &Block, scope: &Scope) {
        in_block(block)
            .filter(|(thread, sample)| scope.has(thread.pid, sample.time_ns))
            .for_each(|(_, sample)| self.add(sample.stack.first(), sample));
    }

    fn add(&mut self, symbol: Option<&u32>, sample: &Sample) {
        symbol.into_iter().for_each(|&id| *self.0.entry(id).or_default() += sample.weight_ns);
    }

    pub fn profile(&self, facts: &Facts) -> Option<Profile> {
        let mut symbols: Vec<_> =
            self.0.iter().filter_map(|(id, &ns)| Some((ns, facts.symbols.get(id)?))).collect();
        symbols.sort_by_key(|&(ns, symbol)| (std::cmp::Reverse(ns), symbol.id));
        let (mut libraries, mut functions) = (BTreeMap::<_, u64>::new(), BTreeMap::new());
        for &(ns, symbol) in &symbols {
            *libraries.entry(&symbol.library).or_default() += ns;
            let Symbol { function, library, file, line, .. } = symbol.clone();
            let hot = functions.entry((&symbol.library, &symbol.function)).or_insert(HotFunction {
                function,
                library,
                file,
                line,
                cpu_ns: 0,
                text: symbol.to_string(),
            });
            hot.cpu_ns += ns;
            // All of a library's unnamed code is one row, since offsets differ from build to build.
            if symbol.function.is_none() && hot.text != symbol.to_string() {
                hot.text = Symbol { offset: None, ..symbol.clone() }.to_string();
            }
        }
        let mut libraries: Vec<_> = libraries
            .into_iter()
            .map(|(library, cpu_ns)| LibraryCost { library: library.clone(), cpu_ns })
            .collect();
        let mut functions: Vec<_> = functions.into_values().collect();
        libraries.sort_by_key(|cost| std::cmp::Reverse(cost.cpu_ns));
        functions.sort_by_key(|cost| std::cmp::Reverse(cost.cpu_ns));
        functions.truncate(MOST_FUNCTIONS);
        (!symbols.is_empty()).then(|| Profile {
            cpu_ns: symbols.iter().map(|(ns, _)| ns).sum(),
            libraries,
            functions,
        })
    }
}

/// The function that most of these samples are in, outside recorded calls, and the time of all
/// those samples. Time in the C library, or in code with no name, goes to the nearest caller that has one.
pub fn busiest(facts: &Facts, samples: Vec<&Sample>) -> Option<(HotFunction, u64)> {
    let mut totals = SampleTotals::default();
    let is_own = |symbol: &&Symbol| {
        symbol.function.is_some()
            && !["libc.so", "libm.so", "libstdc++", "ld-linux"]
                .iter()
                .any(|start| symbol.library.starts_with(start))
    };
    for sample in samples {
        if stack(facts, sample).all(|symbol| symbol.library != Symbol::PROBE) {
            let named = script_function(stack(facts, sample)).or_else(|| stack(facts, sample).find(is_own));
            totals.add(named.map(|symbol| &symbol.id).or(sample.stack.first()), sample);
        }
    }
    totals.profile(facts).and_then(|profile| Some((profile.functions.into_iter().next()?, profile.cpu_ns)))
}

/// One box of a flame graph. It lies on the last one before it whose depth is less.
#[derive(Serialize)]
pub struct Flame {
    pub depth: usize,
    pub name: String,
    pub library: String,
    /// From the graph's left edge.
    pub offset_ns: u64,
    pub cpu_ns: u64,
}

/// The boxes at depth 0 are threads, by name.
pub fn flames(capture: &Capture, scope: &Scope) -> Vec<Flame> {
    let (facts, mut stacks) = (capture.facts(), BTreeMap::<Vec<(Cow<str>, &str)>, u64>::new());
    for_each_in(capture, &scope.span_ns, |thread, sample| {
        let name = facts.threads.get(&thread).map_or("other threads", String::as_str);
        let frames = sample
            .stack
            .iter()
            .rev()
            .filter_map(|id| facts.symbols.get(id))
            .map(|symbol| (symbol.label(), &*symbol.library));
        let mut path: Vec<_> = [(name.into(), "")].into_iter().chain(frames).collect();
        path.dedup_by(|inner, outer| inner == outer && inner.0 == inner.1);
        *stacks.entry(path).or_default() += if scope.has_process(thread.pid) { sample.weight_ns } else { 0 };
    });
    let (mut flames, mut open, mut offset_ns) = (Vec::<Flame>::new(), Vec::<usize>::new(), 0);
    for (path, cpu_ns) in stacks {
        let shared = open
            .iter()
            .zip(&path)
            .take_while(|&(&place, frame)| flames[place].name == frame.0 && flames[place].library == frame.1)
            .count();
        open.truncate(shared);
        for (name, library) in &path[shared..] {
            flames.push(Flame {
                depth: open.len(),
                name: name.to_string(),
                library: library.to_string(),
                offset_ns,
                cpu_ns: 0,
            });
            open.push(flames.len() - 1);
        }
        open.iter().for_each(|&place| flames[place].cpu_ns += cpu_ns);
        offset_ns += cpu_ns;
    }
    flames.retain(|flame| flame.cpu_ns > offset_ns / FINEST_SHARE);
    flames
}
