//! buGLe's chains: finding their files, and turning one into what the probe and the log have to do.

mod log_file;
mod logger;
mod statistics;

pub use logger::Logger;
pub use statistics::{KnownStatistics, ShownStatistics};

use anyhow::{Context, anyhow};
use framelight_capture::Capture;
use framelight_formulas::{Text, suggest};
use framelight_import::bugle::{Chain, Filterset, Value};
use framelight_wire::options::Options;
use std::path::PathBuf;

pub fn named_by_environment() -> Option<String> {
    std::env::var("BUGLE_CHAIN").ok().filter(|name| !name.is_empty())
}

fn chosen_file(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn usual_file(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("HOME").unwrap_or_default()).join(".bugle").join(name)
}

pub fn load(name: &str) -> anyhow::Result<Chain> {
    let path = chosen_file("BUGLE_FILTERS").unwrap_or_else(|| usual_file("filters"));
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
    Ok(chain)
}

/// What a filterset asks of the probe.
pub(crate) struct ProbeOptions {
    pub needed: Options,
    /// The part of that which the set's key switches on and off.
    pub switched: Options,
}

pub(crate) fn probe_options(set: &Filterset) -> ProbeOptions {
    let fixed = |needed| ProbeOptions { needed, switched: Options::NONE };
    let switchable = |needed| ProbeOptions { needed, switched: needed };
    match set.name {
        "error" | "showerror" | "logdebug" => fixed(Options::ERRORS),
        "extoverride" | "contextattribs" => fixed(Options::OVERRIDES),
        "checks" => ProbeOptions {
            needed: Options::ERRORS | Options::CHECKS | Options::SKIPS,
            switched: Options::SKIPS,
        },
        "stats_fragments" => switchable(Options::FRAGMENTS),
        "showstats" => switchable(Options::OVERLAY),
        "wireframe" => switchable(Options::WIREFRAME),
        "frontbuffer" => switchable(Options::FRONT_BUFFER),
        "screenshot" if set.is_on("video") => switchable(Options::VIDEO),
        "screenshot" => switchable(Options::STILLS),
        _ => fixed(Options::NONE),
    }
}

/// What the chain tells the probe to hide from the program, or to change in its contexts.
pub(crate) fn overrides(chain: &Chain) -> String {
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
        log::info!("the filterset {} acts while recording; {advice}", set.name);
    }
}
