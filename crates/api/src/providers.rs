//! Which version or extension brings each command and each enum.

#[derive(Clone, Copy)]
pub struct Provider {
    /// `gl`, `glcore`, `gles1`, `gles2`, `glx` or `egl`, with `|` between them.
    apis: &'static str,
    /// A version's number, or an extension's name.
    pub name: &'static str,
    members: &'static str,
}

impl Provider {
    /// Versions come first, the oldest before the rest, and then extensions, the most widely had first.
    pub fn all() -> impl Iterator<Item = Self> {
        include_str!("generated/providers.txt").lines().skip(1).filter_map(|line| {
            let (apis, rest) = line.split_once(' ')?;
            rest.split_once(' ').map(|(name, members)| Self { apis, name, members })
        })
    }

    pub fn is_version(self) -> bool {
        self.name.starts_with(|first: char| first.is_ascii_digit())
    }

    pub fn apis(self) -> impl Iterator<Item = &'static str> {
        self.apis.split('|')
    }

    /// Commands by name, and OpenGL's enums by their values in lower-case hexadecimal.
    pub fn members(self) -> impl Iterator<Item = &'static str> {
        self.members.split(' ')
    }
}
