//! Which API a function or a context belongs to.

use serde::{Deserialize, Serialize};
use std::fmt;

/// The file stores the name, so a capture from a later release may have one that is not known here.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::AsRefStr, strum::EnumString,
)]
#[serde(from = "String", into = "String")]
#[strum(serialize_all = "kebab-case")]
pub enum ApiName {
    Gl,
    Egl,
    Glx,
    Vulkan,
    Cairo,
    /// The program's own tracepoints.
    Sdk,
    /// The events of a log of Mesa's.
    UTrace,
    /// A call that another tool added to its file, and that has an id there.
    Added,
    #[strum(default, transparent)]
    Other(String),
}

impl ApiName {
    pub fn as_str(&self) -> &str {
        self.as_ref()
    }

    /// OpenGL itself, or one of its window systems.
    pub fn is_opengl(&self) -> bool {
        matches!(self, Self::Gl | Self::Egl | Self::Glx)
    }
}

impl From<String> for ApiName {
    fn from(name: String) -> Self {
        name.parse().unwrap_or(Self::Other(name))
    }
}

impl From<ApiName> for String {
    fn from(api: ApiName) -> Self {
        api.as_str().into()
    }
}

impl fmt::Display for ApiName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_keep_their_released_spelling_and_an_unknown_one_comes_back() {
        let text = r#"["gl","egl","glx","vulkan","cairo","sdk","u-trace","added","webgpu"]"#;
        let apis: Vec<ApiName> = serde_json::from_str(text).unwrap();
        assert_eq!(apis.iter().position(|api| matches!(api, ApiName::Other(_))), Some(8));
        assert_eq!(serde_json::to_string(&apis).unwrap(), text);
    }
}
