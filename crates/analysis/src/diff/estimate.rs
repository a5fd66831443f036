//! How far two sets of runs differ in one figure, and how sure one can be of that.
//!
//! The frames of one run share its luck, so the samples are runs, and the test is Student's t.
//!
//! A shared processor can be slow for a whole run, and one such run would swamp both the mean and the
//! variance. So times are compared by the trimmed t-test of Yuen and Dixon: the mean leaves out the
//! extreme runs, and the variance counts them as if they equalled the nearest run that is kept. Noise
//! only ever adds time, so only the slow end is trimmed.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// With fewer runs than this on a side, their variance says little.
pub const FEWEST_RUNS: usize = 3;
const TRIMMED_PERCENT: usize = 40;

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// One side's values of a figure, summed up.
pub struct Sample {
    pub mean: f64,
    /// How many runs the mean is of.
    kept: f64,
    /// The sum of the squared deviations.
    squares: f64,
}

impl Sample {
    /// There must be at least one value.
    pub fn whole(values: &[f64]) -> Self {
        Self::of_lowest(values, values.len())
    }

    /// Leaves out the highest values. There must be at least one value.
    pub fn trimmed(values: &[f64]) -> Self {
        let kept = values.len() - values.len() * TRIMMED_PERCENT / 100;
        Self::of_lowest(values, kept.max(FEWEST_RUNS).min(values.len()))
    }

    fn of_lowest(values: &[f64], kept: usize) -> Self {
        let mut winsorized = values.to_vec();
        winsorized.sort_by(f64::total_cmp);
        let highest_kept = winsorized[kept - 1];
        winsorized[kept..].fill(highest_kept);
        let centre = mean(&winsorized);
        let squares = winsorized.iter().map(|value| (value - centre).powi(2)).sum();
        Self { mean: mean(&winsorized[..kept]), kept: kept as f64, squares }
    }
}

#[derive(Clone, Copy)]
pub struct TTest {
    /// The 95% confidence interval of the difference of the means.
    pub interval: [f64; 2],
    /// The chance of so large a difference in that direction, if nothing had changed.
    pub p_value: f64,
}

impl TTest {
    /// With one run a side there is no variance, and so no test.
    pub fn of(before: &Sample, after: &Sample) -> Option<Self> {
        let freedom = before.kept + after.kept - 2.0;
        let t = StudentsT::new(0.0, 1.0, freedom).ok()?;
        let variance = (before.squares + after.squares) / freedom;
        let error = (variance * (1.0 / before.kept + 1.0 / after.kept)).sqrt();
        let difference = after.mean - before.mean;

        let rounding = 1e-9 * before.mean.abs();
        if !error.is_finite() {
            return None;
        }
        if error <= rounding {
            // Every run of a side has the same value, as with most counts.
            let p_value = if difference.abs() > rounding { 0.0 } else { 0.5 };
            return Some(Self { interval: [difference; 2], p_value });
        }
        let margin = t.inverse_cdf(0.975) * error;
        Some(Self {
            interval: [difference - margin, difference + margin],
            p_value: t.sf(difference.abs() / error),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_trimming_the_test_is_students() {
        // R: t.test(extra ~ group, data = sleep, var.equal = TRUE)
        let before = Sample::whole(&[0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]);
        let after = Sample::whole(&[1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]);
        let TTest { interval: [low, high], p_value } = TTest::of(&before, &after).unwrap();
        assert!((low + 0.203874).abs() < 1e-4, "{low}");
        assert!((high - 3.363874).abs() < 1e-4, "{high}");
        assert!((2.0 * p_value - 0.07919).abs() < 1e-4, "{p_value}");
    }

    #[test]
    fn the_two_slowest_of_five_runs_count_as_the_third_in_the_variance_and_not_in_the_mean() {
        let sample = Sample::trimmed(&[90.0, 1.0, 6.0, 40.0, 2.0]);
        assert_eq!(sample.mean, 3.0);
        // 1, 2, 6, 6 and 6 have a mean of 4.2.
        assert!((sample.squares - 24.8).abs() < 1e-9);
    }

    #[test]
    fn exact_counts_have_no_noise_and_single_runs_have_no_test() {
        let test = |before: &[f64], after: &[f64]| TTest::of(&Sample::whole(before), &Sample::whole(after));
        assert_eq!(test(&[3.0; 3], &[3.0; 3]).unwrap().p_value, 0.5);
        assert_eq!(test(&[3.0; 3], &[4.0; 3]).unwrap().p_value, 0.0);
        assert!(test(&[1.0], &[9.0]).is_none());
    }
}
