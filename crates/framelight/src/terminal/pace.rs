//! The report's lines about the pace, the display and input.

use super::{DIM, Screen, paint};
use framelight_analysis::report::{Latency, Report};
use framelight_analysis::units::{counted, duration, number, rate};

pub fn draw(screen: &mut Screen, report: &Report) {
    let Some(typical) = &report.typical_frame else { return };
    let pace = &report.pace;
    let mut line = |label: &str, parts: Vec<String>| {
        if !parts.is_empty() {
            screen.paragraph(&format!("  {}  ", paint(DIM, format!("{label:<17}"))), &parts.join(" · "));
        }
    };

    let mut parts = vec![format!("limiter {}", typical.limiter.name())];
    if let Some(ns) = pace.target_ns {
        parts.push(format!("target {}", rate(1e9 / ns as f64)));
    }
    if let Some(ns) = pace.refresh_ns {
        parts.push(format!("display {:.1} Hz", 1e9 / ns as f64));
    }
    match (pace.swap_interval, pace.present_mode) {
        (Some(interval), _) => parts.push(format!("swap interval {interval}")),
        (None, Some(mode)) => parts.push(format!("present mode {mode}")),
        (None, None) => {}
    }
    line("Pace", parts);

    let mut parts = Vec::new();
    if let Some((displayed, dropped)) = pace.displayed_frames.zip(pace.dropped_frames) {
        parts.push(format!("{} shown, {} dropped", counted(displayed, "frame"), number(dropped)));
    }
    if let Some(latency) = &pace.present_to_display {
        parts.push(format!("present to display {}", spread(latency)));
    }
    line("On the screen", parts);

    let mut parts = Vec::new();
    if let Some(latency) = &pace.input_latency {
        parts.push(format!("{} answered", counted(latency.count, "input")));
        parts.push(format!("to present {}", spread(latency)));
    }
    if let Some(latency) = &pace.input_to_display {
        parts.push(format!("to display {}", spread(latency)));
    }
    line("Input latency", parts);
}

fn spread(latency: &Latency) -> String {
    format!("{} (99th percentile {})", duration(latency.median_ns), duration(latency.p99_ns))
}
