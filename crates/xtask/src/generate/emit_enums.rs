//! Writes GL's constants, and the tables that give a value its name.

use super::registry::{Enumerant, Registry};
use std::collections::{BTreeMap, BTreeSet};

const APIS: [&str; 5] = ["Gl", "Egl", "Glx", "Vulkan", "Cairo"];
/// Groups that `setting_name` needs, though no parameter has them.
const SETTING_GROUPS: [&str; 2] = ["TextureSwizzle", "TextureCompareMode"];

type Table<'a> = BTreeMap<u64, &'a str>;

pub fn constants(registry: &Registry) -> String {
    let named =
        registry.enums.iter().filter_map(|member| Some((member.name.strip_prefix("GL_")?, member.value)));
    let unique: BTreeMap<_, _> = named.filter(|(name, _)| name.starts_with(char::is_alphabetic)).collect();
    let lines = unique.iter().map(|(name, value)| format!("pub const {name}: u32 = {value:#x};\n"));
    format!(
        "//! GL's enums, without the `GL_` prefix.\n#![allow(non_upper_case_globals)]\n\n{}",
        lines.collect::<String>()
    )
}

/// Lower is better: the core name, then Khronos's extensions, then shared ones, then a vendor's.
fn rank(name: &str) -> u8 {
    const VENDORS: &str = "3DFX 3DL AMD ANDROID ANGLE APPLE ARM ATI DMP FJ GREMEDY HI HP IBM IMG INGR INTEL MESA MESAX \
                           NOK NV NVX OML OVR PGI QCOM REND S3 SGI SGIS SGIX SUN SUNX VIV WIN WL";
    match name.rsplit('_').next().unwrap_or_default() {
        "ARB" | "KHR" => 1,
        "EXT" | "OES" => 2,
        suffix if VENDORS.split_whitespace().any(|vendor| vendor == suffix) => 3,
        _ => 0,
    }
}

fn best_names<'a>(members: impl Iterator<Item = &'a Enumerant>) -> Table<'a> {
    let mut table = Table::new();
    for member in members {
        let best = table.entry(member.value).or_insert(&member.name);
        if rank(&member.name) < rank(best) || *best == "GL_FALSE" || *best == "GL_TRUE" {
            *best = &member.name;
        }
    }
    table
}

/// The groups that a generated table names, as in `Enum(G::VkFormat)`.
fn mentioned_groups(table: &str) -> impl Iterator<Item = &str> {
    table.split("(G::").skip(1).filter_map(|rest| rest.split(')').next())
}

/// Has the groups that these other tables mention.
pub fn groups(registry: &Registry, tables: &[&str]) -> String {
    let mentioned = tables.iter().flat_map(|table| mentioned_groups(table));
    let used: BTreeSet<&str> = mentioned.chain(APIS).chain(SETTING_GROUPS).collect();
    let api_wide: BTreeMap<_, _> = APIS
        .map(|api| {
            (api, best_names(registry.enums.iter().filter(|member| member.api == api && member.api_wide)))
        })
        .into();

    let mut arms = String::new();
    for &group in &used {
        let members =
            || registry.enums.iter().filter(move |member| member.groups.iter().any(|name| name == group));
        let api = members().next().map_or(group, |member| member.api);
        // A few of Vulkan's groups are reserved, and have no member yet.
        let api = if group.starts_with("Vk") { "Vulkan" } else { api };
        let mut own = best_names(members());
        own.retain(|value, name| {
            api_wide[api].get(value).is_none_or(|shared| {
                let is_bit = members().any(|member| member.is_bit);
                is_bit || shared != name && rank(name) <= rank(shared)
            })
        });
        let own: Vec<_> = own.iter().map(|(value, name)| format!("({value:#x}, {name:?})")).collect();
        arms += &format!("Self::{group} => (&[{}], {}),\n", own.join(", "), api.to_uppercase());
    }

    let variants: String = used.iter().map(|group| format!("{group},\n")).collect();
    let mut text = format!(
        "type Table = &'static [(u64, &'static str)];\n\n\
         /// A set of values that a parameter takes. Those named after an API are its whole space.\n\
         #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]\n#[allow(clippy::enum_variant_names)]\npub enum Group {{\n{variants}}}\n\n\
         impl Group {{\n\
         /// The names that are the group's own, and those of its API. Both are sorted by value.\n\
         pub(crate) fn tables(self) -> (Table, Table) {{\nmatch self {{\n{arms}}}\n}}\n}}\n"
    );
    for (api, table) in &api_wide {
        let rows: String = table.iter().map(|(value, name)| format!("({value:#x}, {name:?}),\n")).collect();
        text += &format!("\nstatic {}: Table = &[\n{rows}];\n", api.to_uppercase());
    }
    text
}
