//! Stack samples: time by library and by function, the function behind a stretch, and flame graphs.

use crate::scope::Scope;
use crate::threads::runtimes::script_function;
use framelight_capture::{Block, Capture, EventKind, Facts, Sample, Sampling, Symbol, ThreadId};
use serde::Serialize;
use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

/// A sample may be written this much later than one that was taken after it.
const DISORDER_NS: u64 = 100_000_000;
const MOST_FUNCTIONS: usize = 1000;
/// A flame graph leaves out what has less than one part in this many.
const FINEST_SHARE: u64 = 2000;
/// A thread with no name has a box of its own if it has at least one part in this many.
const UNNAMED_THREAD_SHARE: u64 = 100;

pub fn in_block(block: &Block) -> impl Iterator<Item = (ThreadId, &Sample)> {
    block.events.iter().filter_map(|event| match &event.kind {
        EventKind::Sample(sample) => Some((block.threads[usize::from(event.thread)], &**sample)),
        _ => None,
    })
}

/// The sample's symbols, the innermost first.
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
    if capture.facts().symbols.is_empty() {
        return;
    }
    // Format 1 has no index of the samples' times, so the search starts a block before the span's calls.
    let first = capture.seek(|summary| summary.last_start_ns < span_ns.start).saturating_sub(1);
    // A block with no calls has no time of its own.
    let first = capture
        .summary(first)
        .map_or(first, |found| capture.seek(|summary| summary.last_start_ns < found.last_start_ns));
    for block in (first..capture.summaries().len()).filter_map(|number| capture.block(number)) {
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

#[derive(Clone, Serialize, ts_rs::TS)]
pub struct LibraryCost {
    pub library: String,
    pub cpu_ns: u64,
}

/// A function and its self time. Its `file` and `line` are where most of that time went.
#[derive(Clone, Serialize, ts_rs::TS)]
pub struct HotFunction {
    pub function: Option<String>,
    pub library: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub cpu_ns: u64,
    #[serde(skip)]
    pub text: String,
}

/// Self time by library and by function, the costliest first. Code has the self time of the samples in which
/// it was innermost.
#[derive(Clone, Serialize, ts_rs::TS)]
pub struct Profile {
    pub cpu_ns: u64,
    pub libraries: Vec<LibraryCost>,
    pub functions: Vec<HotFunction>,
}

/// Self time by symbol id.
#[derive(Default)]
pub struct SampleTotals(HashMap<u32, u64>);

impl SampleTotals {
    pub fn add_block(&mut self, block: &Block, scope: &Scope) {
        for (thread, sample) in in_block(block) {
            if scope.has(thread.pid, sample.time_ns) {
                self.add(sample.stack.first(), sample);
            }
        }
    }

    fn add(&mut self, symbol: Option<&u32>, sample: &Sample) {
        if let Some(&id) = symbol {
            *self.0.entry(id).or_default() += sample.weight_ns;
        }
    }

    pub fn profile(&self, facts: &Facts) -> Option<Profile> {
        let mut symbols: Vec<_> =
            self.0.iter().filter_map(|(id, &ns)| Some((ns, facts.symbols.get(id)?))).collect();
        symbols.sort_by_key(|&(ns, symbol)| (std::cmp::Reverse(ns), symbol.id));
        let mut libraries = BTreeMap::<_, u64>::new();
        let mut functions = BTreeMap::new();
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
#[derive(Serialize, ts_rs::TS)]
pub struct Flame {
    pub depth: usize,
    pub name: String,
    pub library: String,
    /// From the graph's left edge.
    pub offset_ns: u64,
    pub cpu_ns: u64,
}

/// The boxes of a flame graph, each before those that lie on it. The boxes at depth 0 are threads, by name.
pub fn flames(capture: &Capture, scope: &Scope) -> Vec<Flame> {
    let mut flames = Vec::<Flame>::new();
    // The indices of the previous stack's boxes. The stacks are sorted, so like beginnings are neighbours.
    let mut open = Vec::<usize>::new();
    let mut offset_ns = 0;
    for (path, cpu_ns) in time_by_stack(capture, scope) {
        let shared = open
            .iter()
            .zip(&path)
            .take_while(|&(&index, (name, library))| {
                flames[index].name == *name && flames[index].library == *library
            })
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
        for &index in &open {
            flames[index].cpu_ns += cpu_ns;
        }
        offset_ns += cpu_ns;
    }
    flames.retain(|flame| flame.cpu_ns > offset_ns / FINEST_SHARE);
    flames
}

/// A thread's name, and then each function with its library, the outermost first.
type NamedStack<'a> = Vec<(Cow<'a, str>, &'a str)>;

fn time_by_stack<'a>(capture: &'a Capture, scope: &Scope) -> BTreeMap<NamedStack<'a>, u64> {
    let facts = capture.facts();
    // Threads of one name are added up at once. The others wait here until their shares are known.
    let mut unnamed = HashMap::<ThreadId, BTreeMap<NamedStack, u64>>::new();
    let mut stacks = BTreeMap::new();
    let mut total_ns = 0;
    for_each_in(capture, &scope.span_ns, |thread, sample| {
        if !scope.has_process(thread.pid) {
            return;
        }
        let mut path = NamedStack::new();
        for symbol in sample.stack.iter().rev().filter_map(|id| facts.symbols.get(id)) {
            path.push((symbol.label(), &symbol.library));
        }
        // Code with no name is labelled by its library, and a run of such frames is one box.
        path.dedup_by(|inner, outer| inner == outer && inner.0 == inner.1);
        total_ns += sample.weight_ns;
        if let Some(name) = facts.threads.get(&thread) {
            path.insert(0, (name.into(), ""));
            *stacks.entry(path).or_default() += sample.weight_ns;
        } else {
            *unnamed.entry(thread).or_default().entry(path).or_default() += sample.weight_ns;
        }
    });
    for (thread, own_stacks) in unnamed {
        // Each of a thousand short threads would be too narrow to draw.
        let is_minor = own_stacks.values().sum::<u64>() < total_ns / UNNAMED_THREAD_SHARE;
        let name = if is_minor { "other threads".into() } else { format!("thread {}", thread.tid) };
        for (mut path, cpu_ns) in own_stacks {
            path.insert(0, (name.clone().into(), ""));
            *stacks.entry(path).or_default() += cpu_ns;
        }
    }
    stacks
}
