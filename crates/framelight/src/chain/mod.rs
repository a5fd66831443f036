//! buGLe's chains: finding their files, and turning one into what the probe and the log have to do.

mod log;
mod logger;
mod shown;

pub use logger::Logger;
pub use shown::{Library, Shown};

use crate::terminal;
use anyhow::{Context, anyhow};
use framelight_capture::Capture;
use framelight_formulas::{Text, suggest};
use framelight_import::bugle::{Chain, Filterset, Value};
use framelight_wire::options::Options;
use std::path::PathBuf;

pub fn named_by_environment() -> Option<String> {
    std::env::var("BUGLE_CHAIN").ok().filter(|name| !name.is_empty())
}

/// The path in `variable`, or else the usual one; and whether it was the former.
fn locate(variable: &str, name: &str) -> (PathBuf, bool) {
    let usual =
        || (PathBuf::from(std::env::var_os("HOME").unwrap_or_default()).join(".bugle").join(name), false);
    std::env::var_os(variable).filter(|path| !path.is_empty()).map_or_else(usual, |path| (path.into(), true))
}

pub fn load(name: &str) -> anyhow::Result<Chain> {
    let (path, _) = locate("BUGLE_FILTERS", "filters");
    let file = Text::read(&path).with_context(|| {
        format!("{}: cannot read the chains (BUGLE_FILTERS names another file)", path.display())
    })?;
    let chain = Chain::read(file, name)?.map_err(|known| {
        let suggestion = if known.is_empty() {
            "the file has none".into()
        } else {
            suggest(name, known.iter().map(String::as_str))
        };
        anyhow!("{}: no such chain {name}; {suggestion}", path.display())
    })?;
    for warning in &chain.warnings {
        terminal::warning(warning);
        terminal::point_at(warning);
    }
    Ok(chain)
}

/// What a set needs of the probe, and the part of that which its key switches.
pub fn options(set: &Filterset) -> (Options, Options) {
    let switched = match set.name {
        "error" | "showerror" | "logdebug" => return (Options::ERRORS, Options::NONE),
        "extoverride" | "contextattribs" => return (Options::OVERRIDES, Options::NONE),
        "checks" => return (Options::ERRORS | Options::CHECKS | Options::SKIPS, Options::SKIPS),
        "stats_fragments" => Options::FRAGMENTS,
        "showstats" => Options::OVERLAY,
        "wireframe" => Options::WIREFRAME,
        "frontbuffer" => Options::FRONT_BUFFER,
        "screenshot" if set.is_on("video") => Options::VIDEO,
        "screenshot" => Options::STILLS,
        _ => Options::NONE,
    };
    (switched, switched)
}

/// The value of the probe's variable for them.
pub fn overrides(chain: &Chain) -> String {
    let settings = ["extoverride", "contextattribs"]
        .into_iter()
        .filter_map(|name| chain.set(name))
        .flat_map(|set| &set.settings);
    let words = settings.filter_map(|setting| match (setting.name, &setting.value) {
        (name, Value::Text(extension)) => {
            Some(format!("{}={}", if name == "enable" { "show" } else { "hide" }, extension.trim()))
        }
        ("version", Value::Number(version)) => Some(format!("version={}", (version * 10.0).round())),
        (name, Value::Number(number)) => {
            Some(format!("{}{name}={}", if *number < 0.0 { "no-" } else { "" }, number.abs()))
        }
        (_, Value::Key(_)) => None,
    });
    words.collect::<Vec<_>>().join(" ")
}

/// For a chain that runs over a finished capture.
pub fn warn_of_live_sets(chain: &Chain, capture: &Capture) {
    for set in &chain.sets {
        let advice = match set.name {
            "screenshot" => "use `framelight replay --screenshots`",
            "wireframe" | "frontbuffer" | "extoverride" | "contextattribs" => {
                "use `framelight record --chain`"
            }
            "showerror" | "checks" | "logdebug" if !capture.facts().recording.checked => {
                "it shows only what was found then, so use `framelight record --check`"
            }
            _ => continue,
        };
        terminal::note(format_args!("the filterset {} acts while recording; {advice}", set.name));
    }
}
