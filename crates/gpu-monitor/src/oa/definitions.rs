//! Finds Intel's definitions of the sets, which come with Mesa's source and not with framelight.

use super::device::Device;
use super::set::Set;
use crate::error::Error;
use std::io;
use std::path::{Path, PathBuf};

/// Intel's largest file has 14 MiB.
const MAX_BYTES: u64 = 128 << 20;

/// Where `framelight counters install` puts the definitions.
pub fn installed_folder() -> PathBuf {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    variable("XDG_DATA_HOME")
        .unwrap_or_else(|| variable("HOME").unwrap_or_default().join(".local/share"))
        .join("framelight/metrics")
}

fn folder() -> PathBuf {
    match std::env::var_os("FRAMELIGHT_METRICS") {
        Some(folder) if !folder.is_empty() => folder.into(),
        _ => installed_folder(),
    }
}

pub fn is_definition(path: &Path) -> bool {
    path.file_name()
        .and_then(|name| name.to_str())
        .is_some_and(|name| name.starts_with("oa-") && name.ends_with(".xml"))
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is no regular file"));
    }
    if metadata.len() > MAX_BYTES {
        return Err(io::Error::other(format!("it is over {} MiB", MAX_BYTES >> 20)));
    }
    std::fs::read(path)
}

/// One chip's file. It is large, so it is cut into sets as text, and only a set that is wanted is parsed.
pub struct Definitions {
    path: PathBuf,
    text: String,
}

impl Definitions {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let bytes =
            read_bounded(path).map_err(|cause| Error::ReadDefinitions { path: path.into(), cause })?;
        Ok(Self { path: path.into(), text: framelight_files::text::decode(&bytes).into_owned() })
    }

    pub fn of(device: &Device) -> Result<Self, Error> {
        let chip = device.chip().ok_or_else(|| Error::UnknownChip { device: device.name() })?;
        Self::read(&folder().join(format!("oa-{}.xml", chip.name)))
    }

    /// Checks that the file is whole, and that it has sets.
    pub fn check(&self) -> Result<(), Error> {
        if !self.text.contains("</set>") || !self.text.trim_end().ends_with("</metrics>") {
            return Err(Error::IncompleteDefinitions { path: self.path.clone() });
        }
        Ok(())
    }

    pub fn sets(&self, device: &Device) -> Result<Vec<Set>, Error> {
        self.set_elements().map(|xml| self.parse_set(xml, device)).collect()
    }

    /// Finds the set that a recording names. Its id is looked for in the other chips' files too.
    pub fn find_recorded_set(device: &Device, name: &str, uuid: &str) -> Result<Set, Error> {
        let own = Self::of(device);
        if let Ok(own) = &own
            && let Some(xml) =
                own.find_element("guid", uuid).or_else(|| own.find_element("symbol_name", name))
        {
            return own.parse_set(xml, device);
        }
        for entry in std::fs::read_dir(folder()).into_iter().flatten().flatten() {
            let path = entry.path();
            if is_definition(&path)
                && let Ok(other) = Self::read(&path)
                && let Some(xml) = other.find_element("guid", uuid)
            {
                return other.parse_set(xml, device);
            }
        }
        // If the chip's own file could not be read, that is the more useful thing to say.
        own?;
        Err(Error::UndefinedSet { device: device.name(), set: name.into() })
    }

    /// The text of each `<set>` element.
    fn set_elements(&self) -> impl Iterator<Item = &str> {
        self.text.split_inclusive("</set>").filter_map(|part| Some(&part[part.find("<set")?..]))
    }

    /// Finds the first set with this value in an attribute whose name ends in `attribute`.
    fn find_element(&self, attribute: &str, value: &str) -> Option<&str> {
        let wanted = format!("{attribute}=\"{value}\"");
        self.set_elements().find(|xml| xml.split('>').next().is_some_and(|tag| tag.contains(&wanted)))
    }

    fn parse_set(&self, xml: &str, device: &Device) -> Result<Set, Error> {
        Set::parse(xml, device)
            .map_err(|problem| Error::MalformedDefinitions { path: self.path.clone(), problem })
    }
}
