//! Finds the sleeps of a frame limiter that is a Vulkan layer, such as MangoHud's.
//!
//! Such a layer sleeps inside the program's present or acquire, where it would pass for a wait for the display.
//! The recorder names the library that asked for each sleep inside a call, and that tells the two apart.
//!
//! Only implicit layers count, which is how limiters and overlays are installed. An explicit layer is a
//! developer's tool, which may stand in for the driver or the window system.

use crate::threads::{History, overlap_ns};
use framelight_capture::{Facts, WaitKind};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct LayerSleep {
    /// The layer's name.
    pub layer: Arc<str>,
    pub ns: u64,
}

/// The names of the implicit layers, by their libraries.
#[derive(Default)]
pub struct ImplicitLayers(HashMap<String, Arc<str>>);

impl ImplicitLayers {
    pub fn update(&mut self, facts: &Facts) {
        for layer in &facts.layers {
            if layer.is_implicit && !self.0.contains_key(&layer.library) {
                self.0.insert(layer.library.clone(), layer.name.as_str().into());
            }
        }
    }

    /// The time that a thread slept in such layers during a frame, under the name of the first that slept.
    pub fn sleep_in(&self, history: &History, frame_ns: &Range<u64>) -> Option<LayerSleep> {
        let mut total = None;
        for wait in history.waits_in(frame_ns).filter(|wait| wait.in_call && wait.kind == WaitKind::Sleep) {
            if let Some(layer) = wait.object.as_ref().and_then(|library| self.0.get(library)) {
                let sleep = total.get_or_insert_with(|| LayerSleep { layer: layer.clone(), ns: 0 });
                sleep.ns += overlap_ns(&(wait.start_ns..wait.end_ns), frame_ns);
            }
        }
        total
    }
}
