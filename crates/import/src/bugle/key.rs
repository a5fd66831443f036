//! A key with its modifiers, written like `C-A-S-F12`.

#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    /// Whether Control, Alt and Shift are held, in that order.
    pub modifiers: [bool; 3],
    /// The name of an X keysym.
    pub name: String,
}

impl Key {
    pub fn parse(mut text: &str) -> Option<Self> {
        let mut modifiers = [false; 3];
        while let Some((prefix, rest)) = text.split_once('-') {
            let index = ["C", "A", "S"].iter().position(|known| prefix.eq_ignore_ascii_case(known))?;
            modifiers[index] = true;
            text = rest;
        }
        let is_keysym = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if is_keysym { Some(Self { modifiers, name: text.into() }) } else { None }
    }
}
