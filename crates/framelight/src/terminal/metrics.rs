//! A list of metrics with their units and descriptions.

use super::{DIM, Screen, paint};
use framelight_analysis::units::printable;
use framelight_capture::Metric;

pub fn draw(screen: &mut Screen, title: &str, remark: &str, metrics: &[Metric]) {
    screen.heading(&printable(title), remark);
    for Metric { name, unit, description, category, sums, .. } in metrics {
        let mut traits = vec![category.as_str(), unit];
        if *sums {
            traits.push("sums");
        }
        traits.retain(|word| !word.is_empty());
        let traits = paint(DIM, format!("{:<24}", printable(&traits.join(", "))));
        screen.line(&format!("  {:<28}  {traits}  {}", printable(name), printable(description)));
    }
}
