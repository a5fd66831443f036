//! What the driver behind a context says about where the rendering happens.

use super::{Finding, kind};
use framelight_capture::Context;
use std::collections::BTreeMap;

pub fn is_software(renderer: &str) -> bool {
    let renderer = renderer.to_lowercase();
    ["llvmpipe", "softpipe", "swrast", "swiftshader", "software rasterizer", "swr ("]
        .iter()
        .any(|name| renderer.contains(name))
}

pub fn about_contexts<'a>(contexts: impl Iterator<Item = &'a Context>) -> Vec<Finding> {
    let mut findings = BTreeMap::new();
    for context in contexts {
        let renderer = &context.renderer;
        let software = is_software(renderer).then(|| {
            Finding::warning(
                kind::SOFTWARE_RENDERER,
                renderer,
                format!("The CPU is doing the rendering, as {renderer}."),
                "If there is a GPU, `framelight doctor` says why it is not used.",
            )
        });
        let indirect = (context.direct == Some(false)).then(|| {
            Finding::warning(
                kind::INDIRECT_RENDERING,
                renderer,
                "Rendering is indirect: every command goes through the X server, which is slow and offers only old OpenGL.",
                "Unset LIBGL_ALWAYS_INDIRECT, ask for a direct context, and run on a local display rather than over `ssh -X`.",
            )
        });
        for finding in [indirect, software].into_iter().flatten() {
            findings
                .entry((finding.kind, renderer))
                .and_modify(|known: &mut Finding| known.count += 1)
                .or_insert(finding);
        }
    }
    findings.into_values().collect()
}
