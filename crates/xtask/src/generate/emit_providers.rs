//! Writes which version or extension brings each command and each enum, a provider a line.

use super::registry::Registry;
use std::collections::{BTreeSet, HashMap};

/// Versions come first, the oldest before the rest, and then extensions, the most widely had first.
pub fn table(registry: &Registry) -> String {
    let of_gl = registry.enums.iter().filter(|member| member.api == "Gl" && member.api_wide);
    let values: HashMap<_, _> = of_gl.map(|member| (&member.name, member.value)).collect();
    let mut providers: Vec<_> = registry.providers.iter().collect();
    providers.sort_by_key(|provider| match provider.name.split('_').nth(1) {
        None => 0,
        Some("ARB" | "KHR" | "OES") => 1,
        Some("EXT") => 2,
        Some(_) => 3,
    });
    let lines = providers.into_iter().filter_map(|provider| {
        let spelt = |name: &String| {
            if name.starts_with(char::is_lowercase) {
                Some(name.clone())
            } else {
                Some(format!("{:x}", values.get(name)?))
            }
        };
        let members: Vec<_> =
            provider.members.iter().filter_map(spelt).collect::<BTreeSet<_>>().into_iter().collect();
        (!members.is_empty()).then(|| format!("{} {} {}\n", provider.apis, provider.name, members.join(" ")))
    });
    lines.collect()
}
