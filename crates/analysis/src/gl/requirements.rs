//! The least that a driver must offer for a program's calls, enums and shaders.

use crate::calls::functions::FunctionCost;
use framelight_api::{Provider, gl};
use framelight_capture::{ApiName, Call, Capture, Data, Form, Payloads};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Serialize, ts_rs::TS)]
pub struct Requirements {
    /// By `gl`, `gles`, `glx` or `egl`: a version such as `3.3`.
    pub versions: BTreeMap<&'static str, String>,
    pub extensions: BTreeSet<&'static str>,
}

/// The number after `#version` in a call that gives a shader's source.
pub(crate) fn glsl_version(call: &Call, payloads: &mut Payloads) -> Option<u32> {
    let strings = call.arguments().find(|value| value.param.form == Form::Texts)?;
    // A plain capture has only the start of a long source.
    let source = payloads.of(&strings).unwrap_or(Data::Inline(strings.kept()));
    let lines = source.split(|&byte| byte == b'\n' || byte == 0);
    let mut directives = lines.filter_map(|line| line.trim_ascii_start().strip_prefix(b"#"));
    let rest = directives.find_map(|directive| directive.trim_ascii_start().strip_prefix(b"version"))?;
    std::str::from_utf8(rest.trim_ascii_start().get(..3)?).ok()?.parse().ok()
}

fn version_for_glsl(glsl: u32) -> String {
    let tenths = match glsl {
        0 => 10,
        100 | 110 => 20,
        120 => 21,
        130..=150 => glsl / 10 + 17,
        _ => glsl / 10,
    };
    format!("{}.{}", tenths / 10, tenths % 10)
}

impl Requirements {
    /// `None` for a program that makes no call of OpenGL.
    pub(crate) fn of(capture: &Capture, functions: &[FunctionCost], glsl: u32) -> Option<Self> {
        functions.iter().find(|function| function.api == ApiName::Gl)?;
        let mut versions = capture
            .facts()
            .contexts
            .iter()
            .filter(|context| context.api != ApiName::Vulkan)
            .map(|context| &context.version)
            .peekable();
        let (own, embedded) = match versions.peek().copied() {
            Some(first) if versions.all(|version| version.starts_with("OpenGL ES")) => {
                ("gles", if first.starts_with("OpenGL ES-C") { "gles1" } else { "gles2" })
            }
            _ => ("gl", "gl"),
        };
        let family = |api| match api {
            "glx" | "egl" => Some(api),
            _ => (api == embedded || api == "glcore" && own == "gl").then_some(own),
        };
        // A texture unit is GL_TEXTURE0 plus a number. Past the 32 that have names, that is another enum's value.
        let is_high_unit = |group: &str, key: u64| group == "TextureUnit" && key > gl::TEXTURE31.into();
        let is_enum = |(group, key, name): &(String, u64, String)| {
            name.starts_with("GL_") && !group.ends_with('|') && !is_high_unit(group, *key)
        };
        let enums: Vec<_> = capture
            .names()
            .values()
            .into_iter()
            .filter(is_enum)
            .map(|(_, key, _)| format!("{:x}", key as u32))
            .collect();
        let mut used: BTreeMap<_, _> = functions
            .iter()
            .map(|function| function.name.as_str())
            .chain(enums.iter().map(String::as_str))
            .map(|name| (name, Vec::new()))
            .collect();
        for (provider, family) in
            Provider::all().filter_map(|provider| Some((provider, provider.apis().find_map(family)?)))
        {
            for member in provider.members() {
                if let Some(providers) = used.get_mut(member) {
                    providers.push((provider, family));
                }
            }
        }

        let mut needs =
            Self { versions: [(own, version_for_glsl(glsl))].into(), extensions: BTreeSet::new() };
        // Commands come first: an enum of a later version may also belong to an extension that they need.
        let (commands, enums): (Vec<_>, Vec<_>) = used.into_iter().partition(|(name, _)| name.contains("gl"));
        for (_, providers) in commands.into_iter().chain(enums) {
            needs.add(&providers);
        }
        Some(needs)
    }

    fn add(&mut self, providers: &[(Provider, &'static str)]) {
        let is_met = providers.iter().any(|(provider, _)| self.extensions.contains(provider.name));
        match providers.first().filter(|_| !is_met) {
            Some(&(provider, family)) if provider.is_version() => {
                let version = self.versions.entry(family).or_default();
                *version = provider.name.max(version.as_str()).into();
            }
            Some((provider, _)) => {
                self.extensions.insert(provider.name);
            }
            None => {}
        }
    }
}
