//! A key with its modifiers, written like `C-A-S-F12`.

#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    /// Control, Alt and Shift.
    pub modifiers: [bool; 3],
    /// The name of an X keysym.
    pub name: String,
}

impl Key {
    pub fn parse(mut text: &str) -> Option<Self> {
        let mut modifiers = [false; 3];
        while let Some((prefix, rest)) = text.split_once('-') {
            modifiers[["C", "A", "S"].iter().position(|known| prefix.eq_ignore_ascii_case(known))?] = true;
            text = rest;
        }
        (!text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
            .then(|| Self { modifiers, name: text.into() })
    }
}
