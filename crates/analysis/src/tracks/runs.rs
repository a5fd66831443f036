//! Level of detail: what shares a pixel is joined into a *run*.
//!
//! A run keeps its most notable member, such as the longest slice or the highest value, so a spike
//! survives any amount of zooming out. Runs join in the same way as single things do, so an index can
//! keep short ones, and a query can join those further.

use std::ops::Range;

/// What is narrower than this many pixels is joined to its neighbours.
const NARROWEST_PIXELS: u64 = 2;

/// A span of time, drawn this many pixels wide.
pub struct Window {
    pub span_ns: Range<u64>,
    pub pixels: u64,
}

impl Window {
    /// No run of several things is longer than this.
    pub fn grain_ns(&self) -> u64 {
        self.span_ns.end.saturating_sub(self.span_ns.start) / (self.pixels / NARROWEST_PIXELS).max(1)
    }

    pub fn shows(&self, span: Range<u64>) -> bool {
        span.end >= self.span_ns.start && span.start <= self.span_ns.end
    }

    /// The places of the items, which are in order, that touch the window.
    pub fn places<T>(&self, items: &[T], span: impl Fn(&T) -> Range<u64>) -> Range<usize> {
        let first = items.partition_point(|item| span(item).end < self.span_ns.start);
        let count = items[first..].partition_point(|item| span(item).start <= self.span_ns.end);
        first..first + count
    }

    pub fn part<'a, T>(&self, items: &'a [T], span: impl Fn(&T) -> Range<u64>) -> &'a [T] {
        &items[self.places(items, span)]
    }
}

/// One thing on a timeline, or several that follow one another.
pub trait Run {
    fn span(&self) -> Range<u64>;
    /// Takes in one that comes later. The more notable of the two stands for both.
    fn join(&mut self, later: Self);

    /// Whether it would be no longer than `grain_ns` if it went on until `end_ns`.
    #[inline(always)]
    fn can_reach(&self, end_ns: u64, grain_ns: u64) -> bool {
        end_ns.saturating_sub(self.span().start) <= grain_ns
    }
}

/// Adds a run, joined to the last one if together they are no longer than `grain_ns`.
#[inline(always)]
pub fn push<T: Run>(runs: &mut Vec<T>, run: T, grain_ns: u64) {
    match runs.last_mut() {
        Some(last) if last.can_reach(run.span().end, grain_ns) => last.join(run),
        _ => runs.push(run),
    }
}

#[derive(Clone, Copy)]
pub struct SliceRun {
    pub start_ns: u64,
    pub end_ns: u64,
    pub count: u64,
    /// The time inside the slices.
    pub busy_ns: u64,
    pub longest_ns: u64,
    /// Whatever number finds the longest slice again.
    pub(super) longest: usize,
}

impl SliceRun {
    pub(super) fn of(span: Range<u64>, number: usize) -> Self {
        let ns = span.end - span.start;
        Self {
            start_ns: span.start,
            end_ns: span.end,
            count: 1,
            busy_ns: ns,
            longest_ns: ns,
            longest: number,
        }
    }
}

impl Run for SliceRun {
    fn span(&self) -> Range<u64> {
        self.start_ns..self.end_ns
    }

    fn join(&mut self, later: Self) {
        if later.longest_ns > self.longest_ns {
            self.longest_ns = later.longest_ns;
            self.longest = later.longest;
        }
        self.end_ns = later.end_ns;
        self.count += later.count;
        self.busy_ns = self.busy_ns.saturating_add(later.busy_ns);
    }
}

#[derive(Clone, Copy)]
pub struct PointRun {
    pub start_ns: u64,
    pub end_ns: u64,
    pub count: u64,
    /// How many of the points have no value.
    pub lost: u64,
    weighted_sum: f64,
    weight: f64,
    least: f64,
    most: f64,
}

impl PointRun {
    /// `weight` is how much the value counts towards a mean.
    pub(super) fn of(span: Range<u64>, value: Option<f64>, weight: f64) -> Self {
        let lost = Self {
            start_ns: span.start,
            end_ns: span.end,
            count: 1,
            lost: 1,
            weighted_sum: 0.0,
            weight: 0.0,
            least: f64::INFINITY,
            most: f64::NEG_INFINITY,
        };
        match value {
            Some(value) => {
                Self { lost: 0, weighted_sum: value * weight, weight, least: value, most: value, ..lost }
            }
            None => lost,
        }
    }

    /// The least and the most of the values, if there are any.
    pub fn bounds(&self) -> Option<(f64, f64)> {
        if self.lost == self.count { None } else { Some((self.least, self.most)) }
    }

    pub fn mean(&self) -> Option<f64> {
        let (least, most) = self.bounds()?;
        // Rounding must not move the mean of equal values.
        Some((self.weighted_sum / self.weight).max(least).min(most))
    }
}

impl Run for PointRun {
    fn span(&self) -> Range<u64> {
        self.start_ns..self.end_ns
    }

    fn join(&mut self, later: Self) {
        self.end_ns = later.end_ns;
        self.count += later.count;
        self.lost += later.lost;
        self.weighted_sum += later.weighted_sum;
        self.weight += later.weight;
        self.least = self.least.min(later.least);
        self.most = self.most.max(later.most);
    }
}
