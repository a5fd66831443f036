//! Sorts a profile's tree of ranges, and chooses the rows for a short listing.

use super::measured::{Measured, MeasuredPath};
use framelight_capture::RangeKind;

/// What the ranges of one parent are sorted by.
#[derive(Clone, Default)]
pub enum Column {
    #[default]
    Total,
    Runs,
    /// The order in which they first ran.
    Order,
    Metric(String),
}

impl Column {
    /// The greatest comes first. The frame heads the list, and a range with no value ends it.
    fn weight(&self, range: &MeasuredPath) -> f64 {
        if range.kind == RangeKind::Frame.name() {
            return f64::INFINITY;
        }
        let value = match self {
            Self::Total => range.total_ns,
            Self::Runs => Some(range.runs as f64),
            Self::Order => Some(-(range.order as f64)),
            Self::Metric(name) => range.values.get(name).copied(),
        };
        value.unwrap_or(f64::NEG_INFINITY)
    }
}

/// For each row, the places of its ancestors from the outermost, and then its own.
fn lineages(ranges: &[MeasuredPath]) -> Vec<Vec<usize>> {
    let mut lineage = Vec::new();
    let mut lineages = Vec::new();
    for (place, range) in ranges.iter().enumerate() {
        lineage.truncate(range.depth);
        lineage.push(place);
        lineages.push(lineage.clone());
    }
    lineages
}

impl Measured {
    /// The places of all rows, by that column alone.
    fn ranking(&self) -> Vec<usize> {
        let mut places: Vec<_> = (0..self.ranges.len()).collect();
        places.sort_by(|&a, &b| {
            let [a, b] = [&self.ranges[a], &self.ranges[b]];
            self.sorted_by.weight(b).total_cmp(&self.sorted_by.weight(a)).then(a.order.cmp(&b.order))
        });
        places
    }

    /// Each range stays before those inside it.
    pub fn sort(&mut self, column: &Column) {
        self.sorted_by = column.clone();
        let mut ranks = vec![0; self.ranges.len()];
        for (rank, place) in self.ranking().into_iter().enumerate() {
            ranks[place] = rank;
        }
        let mut rows = Vec::new();
        for (lineage, range) in lineages(&self.ranges).into_iter().zip(self.ranges.drain(..)) {
            let key: Vec<_> = lineage.into_iter().map(|place| ranks[place]).collect();
            rows.push((key, range));
        }
        rows.sort_by(|(a, _), (b, _)| a.cmp(b));
        self.ranges = rows.into_iter().map(|(_, range)| range).collect();
    }

    /// Whether a row only sums the draws of a label that has nothing else, and so says the same as that.
    fn repeats_parent(&self, place: usize) -> bool {
        let range = &self.ranges[place];
        let is_first_child = place > 0 && self.ranges[place - 1].depth < range.depth;
        let is_last = self.ranges.get(place + 1).is_none_or(|next| next.depth < range.depth);
        range.sums_draws() && is_first_child && is_last
    }

    /// About `limit` rows that rank highest, with their ancestors, in the tree's order. It also returns how many
    /// there are to choose from.
    pub fn highest(&self, limit: usize) -> (Vec<&MeasuredPath>, usize) {
        let lineages = lineages(&self.ranges);
        let mut candidates = self.ranking();
        candidates.retain(|&place| !self.repeats_parent(place));
        let mut chosen = std::collections::BTreeSet::<usize>::new();
        for &place in &candidates {
            if chosen.len() < limit {
                chosen.extend(&lineages[place]);
            }
        }
        (chosen.into_iter().map(|place| &self.ranges[place]).collect(), candidates.len())
    }
}
