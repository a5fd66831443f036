//! Released commands, flags and the values that they choose among.
//!
//! The parser is asked rather than the help, so a flag may be hidden or become an alias.

use super::{framelight, released_lines};
use crate::support::Lab;

/// Nothing is run: the parser stops at `--help` or at the missing value, unless a word before is wrong.
fn is_understood(lab: &Lab, line: &str) -> bool {
    match line.strip_suffix(" VALUE") {
        Some(without_value) => framelight(lab, without_value).err.contains("a value is required for"),
        None => framelight(lab, &format!("{line} --help")).status == Some(0),
    }
}

#[test]
fn every_released_command_flag_and_choice_is_understood() {
    let lab = Lab::new();
    let mut lost = released_lines("commands.txt");
    lost.retain(|line| !is_understood(&lab, line));
    assert!(lost.is_empty(), "these are no longer understood:\n{}", lost.join("\n"));
}

#[test]
fn what_was_never_released_is_not_understood() {
    let lab = Lab::new();
    for line in [
        "absent",
        "counters absent",
        "completions absent",
        "record --absent",
        "record --absent VALUE",
        "record --quiet VALUE",
        "record --gpu absent",
        "query --absent",
        "monitor -Z",
    ] {
        assert!(!is_understood(&lab, line), "{line}");
    }
}
