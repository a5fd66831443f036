//! Tells of the other Vulkan layers that the program's calls went through.

use super::Survey;
use crate::findings::{Finding, kind};
use crate::units::duration;
use framelight_capture::Facts;

pub(super) fn find(facts: &Facts, survey: &Survey) -> Vec<Finding> {
    let mut findings = Vec::new();
    for name in facts.layer_names(|pid| survey.scope.has_process(pid)) {
        let mut message = format!(
            "The Vulkan layer {name} was active. Its own calls are not recorded, and its time is inside the \
             program's calls."
        );
        if let Some(&ns) = survey.frames.layer_sleeps_ns.get(name.as_str()) {
            message += &format!(" It slept there for {}.", duration(ns));
        }
        let advice = "To measure the program and the driver alone, record without that layer.";
        findings.push(Finding::note(kind::OTHER_LAYER, name, message, advice));
    }
    findings
}
