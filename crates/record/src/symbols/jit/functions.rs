//! The functions that a log has described so far. Their names stay in the file until they are asked for.

use crate::span_map::SpanMap;
use crate::symbols::readable::LONGEST_NAME;

/// Entries beyond this many in one log are ignored.
const MAX_FUNCTIONS: usize = 1 << 20;

/// Where a function's name is in the log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Name {
    pub position: u64,
    pub bytes: u16,
}

impl Name {
    pub fn new(position: u64, bytes: usize) -> Self {
        Self { position, bytes: bytes.min(LONGEST_NAME * 4) as u16 }
    }
}

#[derive(Default)]
pub struct Functions(SpanMap<Name>);

impl Functions {
    pub fn add(&mut self, start: u64, bytes: u64, name: Name) {
        if self.0.len() < MAX_FUNCTIONS {
            self.0.insert(start..start.saturating_add(bytes), name);
        }
    }

    pub fn name_at(&self, address: u64) -> Option<Name> {
        self.0.get(address).map(|(_, &name)| name)
    }
}
