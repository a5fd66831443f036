//! The survey's part that follows objects, for the findings about them and for their names.

use crate::findings::Finding;
use crate::handles::Labels;
use crate::objects::{Growth, Inventory, LabelRecorder, Origins, Watcher};
use crate::scope::Scope;
use framelight_capture::{Block, Capture};

pub(super) struct ObjectFold<'a> {
    capture: &'a Capture,
    scope: &'a Scope,
    inventory: Inventory<'a>,
    growth: Growth<'a>,
    origins: Origins,
    labels: LabelRecorder,
}

impl<'a> ObjectFold<'a> {
    pub fn new(capture: &'a Capture, scope: &'a Scope) -> Self {
        Self {
            capture,
            scope,
            inventory: Inventory::new(capture, scope.has_checks(capture) && !scope.skips_gl_checks),
            growth: Growth::new(capture, scope),
            origins: Origins::default(),
            labels: LabelRecorder::new(capture.names()),
        }
    }

    /// Takes every block in order, with `None` for one that is damaged. `leaks` hears of every change too.
    pub fn add(&mut self, block: Option<&Block>, leaks: &mut dyn Watcher) {
        let watchers =
            &mut [&mut self.growth as &mut dyn Watcher, &mut self.origins, &mut self.labels, leaks];
        if self.scope.skips_gl_checks {
            self.inventory.skim(block, watchers);
        } else {
            self.inventory.add(block, watchers);
        }
    }

    pub fn finish(mut self, leaks: &mut dyn Watcher) -> (Vec<Finding>, Labels) {
        self.inventory.finish(&mut [&mut self.growth as &mut dyn Watcher, leaks]);
        let kinds = &self.inventory.kinds;
        (self.growth.findings(self.capture, kinds, &self.origins), self.labels.finish(kinds))
    }
}
