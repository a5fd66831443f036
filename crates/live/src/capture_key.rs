//! The key that captures a frame in mid-run, and the overlay's lines that name it.

use crate::keys::Keys;
use crate::overlay::{Row, show};
use framelight_analysis::units::counted;
use framelight_import::bugle::Key;
use framelight_record::Standing;
use framelight_wire::control::Control;
use std::collections::HashMap;

pub struct CaptureKey {
    name: String,
    keys: Keys<()>,
    has_overlay: bool,
    /// By pid: the number of captures that its overlay tells of.
    shown: HashMap<u32, u64>,
    captures: u64,
}

impl CaptureKey {
    /// `name` is as in a chain, such as `F12` or `C-A-F`. Without an X server there is no key.
    pub fn new(name: &str, has_overlay: bool) -> anyhow::Result<Self> {
        let Some(key) = Key::parse(name) else {
            anyhow::bail!(
                "{name} is no key; give the name of an X keysym, such as F12, or C-F12 with Control"
            );
        };
        let has_display = std::env::var_os("DISPLAY").is_some_and(|display| !display.is_empty());
        let bindings = if has_display { vec![(key, ())] } else { Vec::new() };
        let name = if has_display { name } else { "`framelight control capture`" };
        Ok(Self {
            name: name.into(),
            keys: Keys::new(bindings),
            has_overlay,
            shown: HashMap::new(),
            captures: 0,
        })
    }

    pub(crate) fn was_pressed(&mut self, standing: Standing) -> bool {
        if standing.captures > std::mem::replace(&mut self.captures, standing.captures) {
            log::info!("{} so far", counted(self.captures, "capture"));
        }
        !self.keys.pressed().is_empty()
    }

    pub(crate) fn update_overlays(&mut self, controls: &[(u32, &Control)]) {
        for (pid, control) in controls.iter().filter(|_| self.has_overlay) {
            if self.shown.insert(*pid, self.captures) != Some(self.captures) {
                let hint = Row::Text(format!("{} captures a frame", self.name));
                show(control, &[hint, Row::Dim(format!("{} so far", counted(self.captures, "capture")))]);
            }
        }
    }
}
