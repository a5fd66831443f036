//! Formats numbers for people, and makes text from a profiled program safe to print.

use std::borrow::Cow;

fn three_figures(value: f64, unit: &str) -> String {
    let decimals = match value {
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {unit}")
}

pub fn duration(ns: u64) -> String {
    match ns {
        0..1000 => format!("{ns} ns"),
        1000..999_500 => three_figures(ns as f64 / 1e3, "µs"),
        999_500..999_500_000 => three_figures(ns as f64 / 1e6, "ms"),
        _ => three_figures(ns as f64 / 1e9, "s"),
    }
}

pub fn bytes(count: u64) -> String {
    match count.checked_ilog2().unwrap_or(0) / 10 {
        0 => format!("{count} B"),
        1 => three_figures(count as f64 / 1024.0, "KiB"),
        2 => three_figures(count as f64 / (1 << 20) as f64, "MiB"),
        _ => three_figures(count as f64 / (1 << 30) as f64, "GiB"),
    }
}

pub fn rate(frames_per_second: f64) -> String {
    if frames_per_second >= 999.5 {
        format!("{} fps", number(frames_per_second.round() as u64))
    } else {
        three_figures(frames_per_second, "fps")
    }
}

/// A count with commas between the thousands.
pub fn number(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", number(count / 1000), count % 1000),
    }
}

/// A count and its noun, as in `1 call` or `2 calls`.
pub fn counted(count: u64, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", number(count))
}

/// As in "once" and "3 times".
pub fn times(count: u64) -> String {
    if count == 1 { "once".into() } else { counted(count, "time") }
}

/// A counter's value, with its unit.
pub fn quantity(value: f64, unit: &str) -> String {
    let scaled = |unit: &str| {
        let power = (value.abs().max(1.0).log10() / 3.0).min(4.0) as i32;
        let prefix = ["", "k", "M", "G", "T"][power as usize];
        let text = three_figures(value / 1000f64.powi(power), &format!("{prefix}{unit}"));
        text.trim_end().to_owned()
    };
    match unit {
        "ns" if value >= 0.0 => duration(value.round() as u64),
        "us" if value >= 0.0 => duration((value * 1e3).round() as u64),
        "bytes" if value >= 0.0 => bytes(value as u64),
        "percent" => format!("{value:.1}%"),
        "hz" => scaled("Hz"),
        "1/s" => scaled("/s"),
        "bytes/s" => scaled("B/s"),
        "W" | "V" | "A" | "°C" | "rpm" | "gbps" => format!("{value:.1} {unit}"),
        _ if value.fract() == 0.0 && (0.0..1e9).contains(&value) => number(value as u64),
        _ => scaled(""),
    }
}

pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.0}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// Whether a character could steer a terminal, break a line or reorder the text round it.
pub fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text from a profiled program, made safe for one line of a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    // Unlike `all`, `fold` has no early exit, so the compiler vectorises it.
    let is_plain_ascii = text.bytes().fold(true, |is_plain, byte| is_plain & (b' '..=b'~').contains(&byte));
    if is_plain_ascii || !text.contains(is_unprintable) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_unprintable(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_adds_a_figure() {
        let shown = [999, 9_996, 99_960, 999_600, 16_666_667, 12_340_000_000].map(duration);
        assert_eq!(shown, ["999 ns", "10.0 µs", "100 µs", "1.00 ms", "16.7 ms", "12.3 s"]);
        assert_eq!((number(1_002_003), bytes(16 << 20)), ("1,002,003".into(), "16.0 MiB".into()));
    }

    #[test]
    fn escape_sequences_become_text() {
        assert_eq!(printable("é\x1b[2J\n\u{202e}"), "é\\u{1b}[2J\\n\\u{202e}");
    }
}
