//! How sure one can be of a difference between two sets of runs. Frames of one run share its luck, so it is
//! runs that are counted.

use statrs::distribution::{ContinuousCDF, StudentsT};

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn variance(values: &[f64]) -> Option<f64> {
    let middle = mean(values);
    (values.len() > 1)
        .then(|| values.iter().map(|value| (value - middle).powi(2)).sum::<f64>() / (values.len() - 1) as f64)
}

#[derive(Clone, Copy)]
pub struct Chance {
    /// The 95% confidence interval of the difference of the means.
    pub interval: [f64; 2],
    /// That of so large a difference in that direction, if nothing had changed.
    pub probability: f64,
}

/// The chance that every run of one side lies beyond every run of the other, if they do. One wild run hides a
/// difference from Welch's test, but not from this.
fn of_separation(before: &[f64], after: &[f64]) -> f64 {
    let is_below = |low: &[f64], high: &[f64]| low.iter().all(|low| high.iter().all(|high| low < high));
    let orders: f64 = (1..=before.len()).map(|taken| (after.len() + taken) as f64 / taken as f64).product();
    if is_below(before, after) || is_below(after, before) { 1.0 / orders } else { 1.0 }
}

/// By Welch's test. A side with one run is taken to be as noisy as the other, and with one a side nothing is known.
pub fn of_difference(before: &[f64], after: &[f64]) -> Option<Chance> {
    let (difference, counts) = (mean(after) - mean(before), [before.len() as f64, after.len() as f64]);
    let (error, freedom) = match [variance(before), variance(after)] {
        [Some(first), Some(second)] => {
            let [first, second] = [first / counts[0], second / counts[1]];
            (
                first + second,
                (first + second).powi(2)
                    / (first.powi(2) / (counts[0] - 1.0) + second.powi(2) / (counts[1] - 1.0)),
            )
        }
        [first, second] => {
            (first.or(second)? * (1.0 / counts[0] + 1.0 / counts[1]), counts[0] + counts[1] - 2.0)
        }
    };
    let rounding = 1e-9 * mean(before).abs();
    let Some(t) =
        StudentsT::new(0.0, 1.0, freedom).ok().filter(|_| error.sqrt() > rounding && error.is_finite())
    else {
        return Some(Chance {
            interval: [difference; 2],
            probability: if difference.abs() > rounding { 0.0 } else { 0.5 },
        });
    };
    let margin = t.inverse_cdf(0.975) * error.sqrt();
    Some(Chance {
        interval: [difference - margin, difference + margin],
        probability: t.sf(difference.abs() / error.sqrt()).min(of_separation(before, after)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_welchs() {
        // R: t.test(extra ~ group, data = sleep)
        let found = of_difference(
            &[0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0],
            &[1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4],
        )
        .unwrap();
        let [low, high] = found.interval;
        assert!(
            [low + 0.2054832, high - 3.3654832, 2.0 * found.probability - 0.07939]
                .iter()
                .all(|error| error.abs() < 1e-4)
        );
    }

    #[test]
    fn one_wild_run_hides_nothing_and_exact_counts_have_no_noise() {
        assert!(
            (of_difference(&[10.0, 10.1, 9.9, 10.2, 10.0], &[12.0, 12.1, 11.9, 40.0, 12.0])
                .unwrap()
                .probability
                - 1.0 / 252.0)
                .abs()
                < 1e-12
        );
        assert_eq!(
            [3.0, 4.0].map(|after| of_difference(&[3.0; 3], &[after; 3]).unwrap().probability),
            [0.5, 0.0]
        );
        assert!(of_difference(&[1.0], &[9.0]).is_none());
    }
}
