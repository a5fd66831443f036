//! Shares counters out among the fewest passes.

use crate::counter::Counter;
use crate::request::{EVERYTHING, Request};
use alloc::string::String;
use alloc::vec::Vec;

/// How many questions the search for a better plan may put to a source.
const PATIENCE: usize = 20_000;

pub trait Source {
    fn counters(&self) -> &[Counter];
    /// Whether one pass can collect all of these, which are places in `counters`.
    fn fits(&self, chosen: &[usize]) -> bool;

    /// The places of those that it has, in its own order.
    fn find(&self, names: &[String]) -> Vec<usize> {
        let is_wanted =
            |counter: &Counter| names.iter().any(|name| *name == counter.name || name == EVERYTHING);
        self.counters()
            .iter()
            .enumerate()
            .filter(|(_, counter)| is_wanted(counter))
            .map(|(place, _)| place)
            .collect()
    }
}

struct Search<'a> {
    fits: &'a dyn Fn(&[usize]) -> bool,
    patience: usize,
    passes: Vec<Vec<usize>>,
    best: Option<Vec<Vec<usize>>>,
}

impl Search<'_> {
    fn is_hopeless(&self) -> bool {
        self.best.as_ref().is_some_and(|best| self.passes.len() >= best.len() || self.patience == 0)
    }

    /// The first plan that it finds puts each counter in the first pass with room.
    fn place(&mut self, counters: &[usize]) {
        let Some((&counter, rest)) = counters.split_first() else {
            self.best = Some(self.passes.clone());
            return;
        };
        for pass in 0..self.passes.len() {
            if self.is_hopeless() {
                return;
            }
            self.patience = self.patience.saturating_sub(1);
            self.passes[pass].push(counter);
            if (self.fits)(&self.passes[pass]) {
                self.place(rest);
            }
            self.passes[pass].pop();
        }
        self.passes.push(alloc::vec![counter]);
        if !self.is_hopeless() {
            self.place(rest);
        }
        self.passes.pop();
    }
}

/// No pass has more than `most` counters. One that fits no pass is left out.
pub fn plan(source: &dyn Source, wanted: &[usize], most: usize) -> Vec<Vec<usize>> {
    let fits = |chosen: &[usize]| chosen.len() <= most && source.fits(chosen);
    let mut search = Search { fits: &fits, patience: PATIENCE, passes: Vec::new(), best: None };
    search.place(&wanted.iter().copied().filter(|&counter| fits(&[counter])).collect::<Vec<_>>());
    search.best.unwrap_or_default()
}

/// What one run collects of a request.
#[derive(Clone, Default)]
pub struct Choice {
    pub places: Vec<usize>,
    /// Those counters, and then the wanted ones that are left for other runs.
    pub offered: Vec<Counter>,
}

impl Choice {
    pub fn new(source: &dyn Source, request: &Request) -> Self {
        let wanted = source.find(&request.names);
        let places = plan(source, &wanted, request.most_counters).into_iter().next().unwrap_or_default();
        let others = wanted.iter().filter(|place| !places.contains(place));
        Self {
            offered: places.iter().chain(others).map(|&place| source.counters()[place].clone()).collect(),
            places,
        }
    }

    pub fn taken(&self) -> &[Counter] {
        &self.offered[..self.places.len()]
    }

    pub fn to_text(&self) -> String {
        self.offered.iter().map(Counter::to_line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// Counter N needs so many of ten slots.
    struct Slots(Vec<usize>);

    impl Source for Slots {
        fn counters(&self) -> &[Counter] {
            &[]
        }

        fn fits(&self, chosen: &[usize]) -> bool {
            chosen.iter().map(|&counter| self.0[counter]).sum::<usize>() <= 10
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn counters_that_fill_some_passes_exactly_get_no_more(
            (passes, needs) in prop::collection::vec(1..10usize, 1..5).prop_flat_map(|firsts| {
                (Just(firsts.len()), Just(firsts.iter().flat_map(|&first| [first, 10 - first]).collect::<Vec<_>>()).prop_shuffle())
            })
        ) {
            let (wanted, source): (Vec<_>, _) = ((0..needs.len()).collect(), Slots(needs));
            let planned = plan(&source, &wanted, usize::MAX);
            let mut placed = planned.concat();
            placed.sort_unstable();
            prop_assert!(planned.iter().all(|pass| source.fits(pass)));
            prop_assert_eq!((planned.len(), plan(&source, &wanted, 1).len(), &placed), (passes, wanted.len(), &wanted));
        }
    }
}
