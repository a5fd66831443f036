//! Warns of software rendering and of indirect rendering.

use super::{Finding, kind};
use framelight_capture::Context;
use std::collections::BTreeMap;

pub fn is_software(renderer: &str) -> bool {
    let renderer = renderer.to_lowercase();
    ["llvmpipe", "softpipe", "swrast", "swiftshader", "software rasterizer", "swr ("]
        .iter()
        .any(|name| renderer.contains(name))
}

/// One finding for each problem and renderer, with a count of the contexts that have it.
pub fn about_contexts<'a>(contexts: impl Iterator<Item = &'a Context>) -> Vec<Finding> {
    let mut findings = BTreeMap::new();
    for context in contexts {
        let renderer = &context.renderer;
        let mut add = |kind, message: &str, advice: &str| {
            let new = || Finding { count: 0, ..Finding::warning(kind, renderer, message, advice) };
            findings.entry((kind, renderer)).or_insert_with(new).count += 1;
        };
        if is_software(renderer) {
            add(
                kind::SOFTWARE_RENDERER,
                &format!("The CPU is doing the rendering, as {renderer}."),
                "If there is a GPU, `framelight doctor` says why it is not used.",
            );
        }
        if context.direct == Some(false) {
            add(
                kind::INDIRECT_RENDERING,
                "Rendering is indirect: every command goes through the X server, which is slow and offers \
                 only old OpenGL.",
                "Unset LIBGL_ALWAYS_INDIRECT, ask for a direct context, and run on a local display rather \
                 than over `ssh -X`.",
            );
        }
    }
    findings.into_values().collect()
}
