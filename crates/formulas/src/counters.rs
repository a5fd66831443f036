//! Counters as running totals, of which any two readings give an interval.
//!
//! Nothing is kept of the time between two readings, yet a formula may ask for a counter's average over it.
//! So a reading also has the sum of each amount times the time at which it was added. An amount `a` that was
//! added at `t` has put `a * (now - t)` under the counter's graph, so the whole area is `total * now` less
//! that sum.

use std::collections::HashMap;

/// What a formula takes of a counter over an interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aspect {
    Difference,
    Average,
    Start,
    End,
}

/// Numbers counters in order of first use.
#[derive(Default)]
pub struct CounterNames {
    names: Vec<String>,
    numbers: HashMap<String, usize>,
}

impl CounterNames {
    pub fn add(&mut self, name: &str) -> usize {
        if let Some(number) = self.find(name) {
            return number;
        }
        let number = self.names.len();
        self.names.push(name.into());
        self.numbers.insert(name.into(), number);
        number
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.numbers.get(name).copied()
    }

    pub fn all(&self) -> &[String] {
        &self.names
    }
}

#[derive(Clone, Copy, Default)]
struct Reading {
    total: f64,
    /// The sum of each amount times its time.
    moment: f64,
    /// How many amounts were unknown.
    gaps: u64,
}

/// Every counter at one moment.
#[derive(Clone, Default)]
pub struct Readings {
    pub seconds: f64,
    readings: Vec<Reading>,
}

impl Readings {
    /// An unknown amount leaves every interval that covers it without a value.
    #[inline]
    pub fn add(&mut self, counter: usize, amount: Option<f64>, seconds: f64) {
        if counter >= self.readings.len() {
            self.readings.resize(counter + 1, Reading::default());
        }
        let reading = &mut self.readings[counter];
        match amount {
            Some(amount) => {
                reading.total += amount;
                reading.moment += amount * seconds;
            }
            None => reading.gaps += 1,
        }
    }

    /// Takes one counter's reading from `other`.
    pub fn copy(&mut self, counter: usize, other: &Self) {
        self.add(counter, Some(0.0), 0.0);
        self.readings[counter] = other.get(counter);
    }

    fn get(&self, counter: usize) -> Reading {
        self.readings.get(counter).copied().unwrap_or_default()
    }

    /// A counter's value over the interval from `earlier` to these readings.
    pub fn since(&self, earlier: &Self, aspect: Aspect, counter: usize) -> Option<f64> {
        let start = earlier.get(counter);
        let end = self.get(counter);
        let area = |reading: Reading, seconds: f64| reading.total * seconds - reading.moment;
        match aspect {
            Aspect::Difference => (start.gaps == end.gaps).then_some(end.total - start.total),
            Aspect::Start => (start.gaps == 0).then_some(start.total),
            Aspect::End => (end.gaps == 0).then_some(end.total),
            Aspect::Average => (end.gaps == 0).then(|| {
                (area(end, self.seconds) - area(start, earlier.seconds)) / (self.seconds - earlier.seconds)
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Aspect::*;

    #[test]
    fn the_average_weighs_each_value_by_how_long_it_held_and_a_gap_spoils_its_interval() {
        let mut now = Readings { seconds: 1.0, ..Readings::default() };
        now.add(0, Some(2.0), 0.5);
        let earlier = now.clone();
        now.add(0, Some(4.0), 4.0);
        now.seconds = 5.0;
        assert_eq!(
            [Start, End, Difference, Average].map(|aspect| now.since(&earlier, aspect, 0)),
            [2.0, 6.0, 4.0, 3.0].map(Some)
        );
        now.add(0, None, 5.0);
        assert_eq!((now.since(&earlier, Difference, 0), now.since(&now, Difference, 0)), (None, Some(0.0)));
    }
}
