//! Finds Intel's definitions of the sets, which come with Mesa's source and not with framelight.

use super::{Device, Set};
use crate::Error;
use std::path::{Path, PathBuf};

/// The largest is 14 MiB.
const MOST_BYTES: u64 = 128 << 20;
const HOW: &str = "run `framelight counters install`, or set FRAMELIGHT_METRICS to Mesa's src/intel/perf";

pub fn installed_folder() -> PathBuf {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    variable("XDG_DATA_HOME")
        .unwrap_or_else(|| variable("HOME").unwrap_or_default().join(".local/share"))
        .join("framelight/metrics")
}

fn folder() -> PathBuf {
    std::env::var_os("FRAMELIGHT_METRICS")
        .filter(|folder| !folder.is_empty())
        .map_or_else(installed_folder, Into::into)
}

pub fn is_definition(path: &Path) -> bool {
    path.file_name()
        .and_then(|name| name.to_str())
        .is_some_and(|name| name.starts_with("oa-") && name.ends_with(".xml"))
}

/// One chip's file. Only the set that is wanted is parsed.
pub struct Definitions {
    path: PathBuf,
    text: String,
}

impl Definitions {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let refuse = |cause: &dyn std::fmt::Display| {
            Error(format!(
                "Intel's definitions of the metrics cannot be read from {}: {cause}; {HOW}",
                path.display()
            ))
        };
        let bytes = match path.metadata().map_err(|cause| refuse(&cause))? {
            file if !file.is_file() => return Err(refuse(&"it is no regular file")),
            file if file.len() > MOST_BYTES => {
                return Err(refuse(&format_args!("it is over {} MiB", MOST_BYTES >> 20)));
            }
            _ => std::fs::read(path).map_err(|cause| refuse(&cause))?,
        };
        Ok(Self { path: path.into(), text: framelight_files::text::decode(&bytes).into_owned() })
    }

    pub fn of(device: &Device) -> Result<Self, Error> {
        let chip = device.chip().ok_or_else(|| {
            Error(format!("Mesa has no metrics for {}; leave the set out for its sensors", device.name()))
        })?;
        Self::read(&folder().join(format!("oa-{}.xml", chip.name)))
    }

    /// Each set whose opening tag has this text.
    fn matching(&self, text: &str, device: &Device) -> impl Iterator<Item = Result<Set, Error>> {
        let elements = self
            .text
            .split_inclusive("</set>")
            .filter_map(|part| part.find("<set").map(|start| &part[start..]));
        let (text, parse) = (text.to_owned(), move |xml| {
            Set::parse(xml, device).map_err(|cause| Error(format!("{}: {cause}; {HOW}", self.path.display())))
        });
        elements.filter(move |xml| xml.split('>').next().is_some_and(|tag| tag.contains(&text))).map(parse)
    }

    pub fn sets(&self, device: &Device) -> Result<Vec<Set>, Error> {
        self.matching("", device).collect()
    }

    /// Whether it is whole, and has sets.
    pub fn check(&self) -> Result<(), Error> {
        let is_whole = self.text.contains("</set>") && self.text.trim_end().ends_with("</metrics>");
        is_whole.then_some(()).ok_or_else(|| {
            Error(format!("{} is cut short, or is none of Intel's files", self.path.display()))
        })
    }

    /// The set that a recording names. Its id is looked for in the other chips' files too.
    pub fn recorded(device: &Device, name: &str, uuid: &str) -> Result<Set, Error> {
        let by = |attribute: &str, value: &str, file: &Self| {
            file.matching(&format!("{attribute}=\"{value}\""), device).next()
        };
        let own = Self::of(device);
        let others = std::fs::read_dir(folder())
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| is_definition(path));
        let found =
            own.as_ref().ok().and_then(|own| by("guid", uuid, own).or_else(|| by("symbol_name", name, own)));
        let found = found.or_else(|| {
            others.filter_map(|path| Self::read(&path).ok()).find_map(|file| by("guid", uuid, &file))
        });
        found.unwrap_or_else(|| Err(own.err().unwrap_or(Error(format!("Intel's definitions have no set {name} for {}; install those of a later Mesa with `framelight counters install`", device.name())))))
    }
}
