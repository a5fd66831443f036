//! Writes the function table, the probe's shims and the replayer's callers, one function a line.

use super::emit_effects::Rows;
use super::function::Function;
use super::hook::Hook;
use super::hooks;

const IMPORTS: &str = "\
use super::effects::Like;
use crate::Api::*;
use crate::Count::*;
use crate::Kind::*;
use crate::Meaning::*;
use crate::Scalar::*;
use crate::Size::*;
use crate::structures::spelling::{NOTHING, f, path, s, v};
use crate::structures::{Direction as D, Length as L, Step as St};
use crate::{CairoHook as C, CallClass as Class, Function as F, Group as G, Handle as H, Hook, Kind, Meaning, Object as O, Param, Replay as R, Scalar, StructureId as S, Type, Vk, VulkanHandle as V};

const fn p(name: &'static str, kind: Kind) -> Param { Param { name, kind } }
const fn t(scalar: Scalar, meaning: Meaning) -> Type { Type { scalar, meaning } }
";

pub fn table(functions: &[Function], effects: &Rows) -> String {
    let mut text = format!(
        "{IMPORTS}\npub const FUNCTION_COUNT: usize = {};\n\n\
         /// Sorted by name.\npub static FUNCTIONS: [F; FUNCTION_COUNT] = [\n",
        functions.len()
    );
    for function in functions {
        let Function { name, api, hook, replay, result, params, .. } = function;
        let hook = match hook {
            Hook::Vulkan(command) => format!("Vulkan(Vk::{command:?})"),
            Hook::Cairo(action) => format!("Cairo(C::{action:?})"),
            other => format!("{other:?}"),
        };
        let class = hooks::class(function);
        let like = effects.name_for(function);
        let result = result.as_ref().map_or("None".into(), |result| format!("Some({})", result.kind));
        let params: Vec<_> =
            params.iter().map(|param| format!("p({:?}, {})", param.name, param.kind)).collect();
        text += &format!(
            "F::new({name:?}, {api}, Hook::{hook}, R::{replay:?}, Class::{class:?}, Like::{like}, {result}, &[{}]),\n",
            params.join(", ")
        );
    }
    text + "];\n"
}

pub fn shims(functions: &[Function]) -> String {
    let mut text = String::from("shims! {\n");
    for (number, function) in functions.iter().enumerate() {
        let params = ('a'..).zip(&function.params).map(|(name, param)| format!("{name}: {}", param.carrier));
        let result = function.result.as_ref().map_or("()", |result| result.carrier);
        // A layer is reached through the loader's tables, so Vulkan's names are not exported.
        let linkage = if function.api == "Vulkan" { "inline(never)" } else { "unsafe(no_mangle)" };
        let is_command = function.params.first().is_some_and(|first| first.kind.contains("VkCommandBuffer"));
        let intercept =
            if is_command { format!("intercept_command::<{number}>") } else { "intercept".into() };
        text += &format!(
            "{number} #[{linkage}] {}({}) -> {result} = {intercept};\n",
            function.name,
            params.collect::<Vec<_>>().join(", ")
        );
    }
    text + "}\n"
}

/// A caller for each signature, and which of them each function has.
pub fn callers(functions: &[Function]) -> String {
    let signature = |function: &Function| {
        let params =
            function.params.iter().enumerate().map(|(place, param)| format!("{place}: {}", param.carrier));
        let result = function.result.as_ref().map_or("()", |result| result.carrier);
        format!("({}) -> {result};\n", params.collect::<Vec<_>>().join(", "))
    };
    let replayed = || {
        functions
            .iter()
            .map(|function| ["Gl", "Cairo", "Vulkan"].contains(&function.api).then(|| signature(function)))
    };
    let signatures: Vec<_> =
        replayed().flatten().collect::<std::collections::BTreeSet<_>>().into_iter().collect();
    let places: Vec<_> = replayed()
        .map(|own| own.and_then(|own| signatures.binary_search(&own).ok()).unwrap_or(0).to_string())
        .collect();
    let rows: String = places.chunks(32).map(|row| row.join(",") + ",\n").collect();
    format!(
        "callers! {{\n{}}}\n\nstatic SIGNATURES: [u16; FUNCTION_COUNT] = [\n{rows}];\n",
        signatures.concat()
    )
}
