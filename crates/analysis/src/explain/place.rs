//! Picks the place in the program's code that stands for some stacks.

use crate::threads::runtimes::{script_function, switch_for_names};
use framelight_capture::{Facts, Symbol};
use std::collections::{HashMap, HashSet};

/// A function stands for the stacks if it is on this many hundredths of them.
const MAJORITY_PERCENT: u64 = 60;

/// Libraries that every program passes through on its way to a wait or a driver.
const PLUMBING_LIBRARIES: &[&str] = &[
    "ntdll.",
    "kernelbase.dll",
    "kernel32.dll",
    "opengl32.",
    "winevulkan.",
    "winex11.",
    "libc.so",
    "libm.so",
    "libpthread",
    "libstdc++",
    "libc++",
    "libgcc_s",
    "ld-linux",
    "[vdso]",
    "libglib-2.0",
    "libvulkan.so",
    "libGL.so",
    "libGLX.so",
    "libGLdispatch",
    "libEGL.so",
    "libOpenGL.so",
];
/// The same kind of code, where it is compiled into the program.
const PLUMBING_FUNCTIONS: [&str; 7] =
    ["std::", "core::", "alloc::", "<std::", "<core::", "<alloc::", "__gthread_"];
const PLUMBING_FOLDERS: [&str; 2] = ["/usr/include/", "/rustc/"];

/// Layers, bindings, allocators and translators, which make objects only because their caller asked for one.
const WRAPPER_LIBRARIES: &[&str] = &[
    "libVkLayer",
    "libMangoHud",
    "libGLES",
    "libepoxy",
    "libwgpu",
    "libwebgpu",
    "libdxvk",
    "libvkd3d",
    "vulkan-1.dll",
    "wined3d.dll",
    "win32u.",
    "d3d8.dll",
    "d3d9.dll",
    "d3d10",
    "d3d11.dll",
    "d3d12",
    "dxgi.dll",
];
const WRAPPER_FUNCTIONS: &[&str] = &[
    "wgpu",
    "ash::",
    "glow::",
    "gl::",
    "glium::",
    "vulkano::",
    "gpu_alloc",
    "gpu_descriptor::",
    "vk::",
    "vma",
    "Vma",
    "dawn::",
    "dxvk::",
];
/// What passes a script's call on to a library.
const BRIDGE_LIBRARIES: &[&str] = &["libffi", "_cffi_backend", "_ctypes"];

fn starts_with_any(text: Option<&str>, starts: &[&str]) -> bool {
    text.is_some_and(|text| starts.iter().any(|start| text.starts_with(start)))
}

fn is_wrapper(symbol: &Symbol) -> bool {
    // A Rust method's name starts with its type in brackets.
    let function = symbol.function.as_deref().map(|name| name.trim_start_matches('<'));
    starts_with_any(Some(&symbol.library), WRAPPER_LIBRARIES) || starts_with_any(function, WRAPPER_FUNCTIONS)
}

/// Whether it is an interpreter's own code, which is the same whatever the script does.
fn is_interpreter(symbol: &Symbol) -> bool {
    starts_with_any(Some(&symbol.library), BRIDGE_LIBRARIES)
        || symbol.library == Symbol::GENERATED
        || switch_for_names([&*symbol.library]).is_some()
}

fn is_plumbing(symbol: &Symbol) -> bool {
    symbol.library == Symbol::PROBE
        || starts_with_any(Some(&symbol.library), PLUMBING_LIBRARIES)
        || starts_with_any(symbol.function.as_deref(), &PLUMBING_FUNCTIONS)
        || starts_with_any(symbol.file.as_deref(), &PLUMBING_FOLDERS)
}

/// Identifies a function, whatever the line within it.
fn function_key(symbol: &Symbol) -> (&str, Option<&str>, Option<u64>) {
    (&symbol.library, symbol.function.as_deref(), symbol.offset)
}

#[derive(Clone, Default)]
pub struct Place {
    /// The most usual stack through the place, the innermost first. It is empty if the place is not known.
    pub stack: Vec<Symbol>,
    /// The index in `stack` of the function to name.
    named: Option<usize>,
}

impl Place {
    /// `stacks` have weights, and their innermost symbols first. The place is the innermost of the program's
    /// own functions that most of them have in common, with the most usual stack through it.
    pub fn of(facts: &Facts, stacks: &[(u64, &[u32])]) -> Self {
        let resolve = |ids: &[u32]| ids.iter().filter_map(|id| facts.symbols.get(id)).collect::<Vec<_>>();
        let mut weights = HashMap::<&[u32], u64>::new();
        for &(weight, ids) in stacks {
            *weights.entry(ids).or_default() += weight;
        }
        let mut inclusive = HashMap::<_, u64>::new();
        for (ids, weight) in &weights {
            for key in resolve(ids).into_iter().map(function_key).collect::<HashSet<_>>() {
                *inclusive.entry(key).or_default() += weight;
            }
        }
        let whole: u64 = weights.values().sum();
        let is_common = |symbol: &&Symbol| inclusive[&function_key(symbol)] * 100 >= whole * MAJORITY_PERCENT;

        let mut best = None;
        for (ids, &weight) in &weights {
            let stack = resolve(ids);
            let common = || stack.iter().copied().filter(is_common);
            let named = script_function(common()).or_else(|| common().find(|symbol| !is_plumbing(symbol)));
            // Of two common functions, the one that is on fewer stacks is further in.
            let rarity = named.map(|symbol| std::cmp::Reverse(inclusive[&function_key(symbol)]));
            let position = named.and_then(|named| stack.iter().position(|symbol| symbol.id == named.id));
            best = best.max(Some((rarity, weight, *ids, position)));
        }
        let Some((_, _, ids, named)) = best else { return Self::default() };
        Self { stack: resolve(ids).into_iter().cloned().collect(), named }
    }

    /// The place that asked for an object, on a stack with its innermost symbol first. That is the script's function
    /// if one has a name, or else the first code outside the wrappers. Where that is only an interpreter, the
    /// function of the wrapper that it called says more.
    pub fn of_creation(facts: &Facts, ids: &[u32]) -> Self {
        let stack: Vec<_> = ids.iter().filter_map(|id| facts.symbols.get(id)).cloned().collect();
        let own = stack.iter().position(|symbol| !is_plumbing(symbol) && !is_wrapper(symbol));
        let wrappers = &stack[..own.unwrap_or(stack.len())];
        let entry = wrappers.iter().rposition(|symbol| is_wrapper(symbol) && symbol.function.is_some());
        // A wrapper's own threads have no other code.
        let innermost = wrappers.iter().position(is_wrapper);
        let script =
            script_function(&stack).and_then(|script| stack.iter().position(|symbol| symbol.id == script.id));
        let named =
            script.or(own.filter(|&own| !is_interpreter(&stack[own]))).or(entry).or(own).or(innermost);
        Self { stack, named }
    }

    /// The same place, without any interpreter that called it and all beyond that, which say nothing of the script.
    pub fn inside_interpreter(&self) -> Self {
        let mut place = self.clone();
        let callers = self.named.map_or(0, |named| named + 1);
        if !self.is_in_script()
            && let Some(distance) = self.stack[callers..].iter().position(is_interpreter)
        {
            place.stack.truncate(callers + distance);
        }
        place
    }

    pub fn is_in_script(&self) -> bool {
        self.function().is_some_and(|symbol| symbol.library == Symbol::GENERATED && symbol.function.is_some())
    }

    pub fn function(&self) -> Option<&Symbol> {
        self.stack.get(self.named?)
    }

    /// The nearest named function further out, and whether that called the place's function directly.
    pub fn caller(&self) -> Option<(&Symbol, bool)> {
        let own = self.function()?;
        let outer = || {
            self.stack
                .iter()
                .skip(self.named.unwrap_or(0))
                .filter(|symbol| function_key(symbol) != function_key(own))
        };
        let caller = if own.library == Symbol::GENERATED && own.function.is_some() {
            script_function(outer())?
        } else {
            outer().find(|symbol| {
                symbol.function.as_ref().is_some_and(|name| name != "_start" && !name.starts_with('{'))
                    && !is_plumbing(symbol)
            })?
        };
        Some((caller, outer().next().is_some_and(|next| next.id == caller.id)))
    }

    /// Outermost first, joined by `;`.
    pub fn joined(&self) -> Option<String> {
        let labels: Vec<_> = self.stack.iter().rev().map(Symbol::label).collect();
        if labels.is_empty() { None } else { Some(labels.join(";")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts() -> Facts {
        let names = [
            ("main", "game"),
            ("update", "game"),
            ("plan", "game"),
            ("sin", "libm.so.6"),
            ("a", "game"),
            ("b", "game"),
        ];
        facts_of(&names)
    }

    fn facts_of(names: &[(&str, &str)]) -> Facts {
        let symbol = |(id, &(function, library)): (u32, &(&str, &str))| {
            (id, Symbol { id, function: Some(function.into()), library: library.into(), ..Symbol::default() })
        };
        Facts { symbols: (0..).zip(names).map(symbol).collect(), ..Facts::default() }
    }

    #[test]
    fn time_in_the_c_library_goes_to_its_caller() {
        let place = Place::of(&facts(), &[(8, &[3, 2, 1, 0]), (1, &[2, 1, 0]), (2, &[4, 1, 0])]);
        assert_eq!(place.joined().unwrap(), "main;update;plan;sin");
        assert_eq!(
            [place.function(), place.caller().map(|(caller, _)| caller)].map(|symbol| symbol.unwrap().id),
            [2, 1]
        );
    }

    #[test]
    fn an_object_is_made_by_the_code_that_called_the_wrappers() {
        let maker = |names: &[(&str, &str)]| {
            let ids: Vec<_> = (0..names.len() as u32).collect();
            Place::of_creation(&facts_of(names), &ids).function().unwrap().function.clone().unwrap()
        };
        let loader = ("vkCreateImage", "libvulkan.so.1");
        let hal = ("<wgpu_hal::vulkan::Device as wgpu_hal::Device>::create_texture", "game");
        assert_eq!(
            maker(&[loader, hal, ("core::ops::call_once", "game"), ("game::load", "game")]),
            "game::load"
        );
        let native =
            [loader, hal, ("wgpuDeviceCreateTexture", "libwgpu_native.so"), ("ffi_call", "libffi.so.8")];
        assert_eq!(maker(&native), "wgpuDeviceCreateTexture");
        assert_eq!(
            maker(&[&native[..], &[("py::draw:game.py", Symbol::GENERATED)]].concat()),
            "py::draw:game.py"
        );
    }

    #[test]
    fn time_that_is_spread_over_functions_goes_to_the_one_that_called_them_all() {
        let place = Place::of(&facts(), &[(4, &[2, 1, 0]), (3, &[4, 1, 0]), (3, &[5, 1, 0])]);
        assert_eq!(place.function().unwrap().id, 1);
    }
}
