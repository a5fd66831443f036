//! Languages whose runtimes generate code: which switch names that code, and which names are the program's.

use framelight_capture::Symbol;
use std::fmt;

#[derive(Debug, PartialEq)]
pub struct NamesSwitch {
    pub runtime: &'static str,
    /// What the user does, completing "To name the functions that Java runs, …".
    pub remedy: &'static str,
    /// How the names of the runtime's files start.
    files: &'static [&'static str],
}

const SWITCHES: [NamesSwitch; 7] = [
    NamesSwitch {
        runtime: "Java",
        remedy: "start it with `-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit \
                 -XX:+PreserveFramePointer`",
        files: &["libjvm.so"],
    },
    NamesSwitch { runtime: ".NET", remedy: "set `DOTNET_PerfMapEnabled=1`", files: &["libcoreclr.so"] },
    NamesSwitch { runtime: "Mono", remedy: "set `MONO_ENV_OPTIONS=--jitmap`", files: &["mono-sgen", "mono"] },
    NamesSwitch {
        runtime: "Chromium",
        remedy: "start it with `--no-sandbox --js-flags=--perf-basic-prof,--interpreted-frames-native-stack`",
        files: &["chromium", "chrome", "electron", "libcef.so"],
    },
    NamesSwitch {
        runtime: "Node.js",
        remedy: "start it with `--perf-basic-prof --interpreted-frames-native-stack`",
        files: &["node", "nodejs", "libnode.so"],
    },
    NamesSwitch {
        runtime: "Python",
        remedy: "set `PYTHONPERFSUPPORT=1` (Python 3.12 or later)",
        files: &["python", "python3", "libpython3"],
    },
    NamesSwitch {
        runtime: "LuaJIT",
        remedy: "use a LuaJIT that was built with `-DLUAJIT_USE_PERFTOOLS`",
        files: &["luajit", "libluajit"],
    },
];

impl NamesSwitch {
    /// A version may follow the name, as in `python3.12`, but `nodebug.so` is not Node.js.
    fn has_file(&self, library: &str) -> bool {
        let mut endings = self.files.iter().filter_map(|start| library.strip_prefix(start));
        endings.any(|ending| ending.is_empty() || ending.starts_with(['.', '-']))
    }
}

impl fmt::Display for NamesSwitch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "To name the functions that {} runs, {}.", self.runtime, self.remedy)
    }
}

/// The switch for the first of these libraries that is a runtime. Give a stack's with the innermost first.
pub fn switch_for_names<'a>(libraries: impl IntoIterator<Item = &'a str>) -> Option<&'static NamesSwitch> {
    libraries.into_iter().find_map(|library| SWITCHES.iter().find(|switch| switch.has_file(library)))
}

/// How the names start that Java, V8 and .NET give to their own helper code.
const STUBS: [&str; 10] = [
    "Interpreter",
    "StubRoutines",
    "I2C/C2I",
    "vtable ",
    "itable ",
    "Builtin:",
    "BytecodeHandler:",
    "Handler:",
    "Stub:",
    "stub<",
];

fn is_stub(function: &str) -> bool {
    // A Java method's name starts with the type that it returns, which can be any word, and has a dot.
    STUBS.iter().any(|start| function.starts_with(start)) && !function.contains('.')
}

/// The innermost function of a stack that the program has written in its runtime's language. What lies
/// inside it is mostly the runtime at work, such as Python's interpreter or Java's routine for a sine.
pub fn script_function<'a>(stack: impl IntoIterator<Item = &'a Symbol>) -> Option<&'a Symbol> {
    let mut generated = stack.into_iter().filter(|symbol| symbol.library == Symbol::GENERATED);
    generated.find(|symbol| symbol.function.as_deref().is_some_and(|function| !is_stub(function)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runtime_is_known_by_its_file_with_any_version() {
        let runtime = |library| switch_for_names(["libc.so.6", library]).map(|switch| switch.runtime);
        assert_eq!(runtime("libjvm.so"), Some("Java"));
        assert_eq!(runtime("libnode.so.108"), Some("Node.js"));
        assert_eq!(runtime("python3.12"), Some("Python"));
        assert_eq!(runtime("libluajit-5.1.so.2.1.0"), Some("LuaJIT"));
        assert_eq!(runtime("monopoly"), None);
    }

    #[test]
    fn a_runtimes_own_stubs_are_passed_over() {
        let stack = ["StubRoutines (1)", "InterpreterState Game.plan()", "Interpreter"].map(|name| Symbol {
            function: Some(name.into()),
            library: "[generated code]".into(),
            ..Symbol::default()
        });
        assert_eq!(script_function(&stack), Some(&stack[1]));
        assert_eq!(script_function(&stack[2..]), None);
    }

    #[test]
    fn the_manual_lists_every_switch() {
        let manual = include_str!("../../../../docs/sampling.md");
        for switch in &SWITCHES {
            for literal in switch.remedy.split('`').skip(1).step_by(2) {
                assert!(manual.contains(literal), "{literal}");
            }
        }
    }
}
