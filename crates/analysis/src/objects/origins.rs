//! Finds the stack that led to an object.
//!
//! The probe copies the stack for only some of the calls at each *site*. A call with no copy of its own is given
//! the part that all the site's copies have in common, from the inside out. So where two paths share a site, it is
//! never put on the wrong one, provided that each path has been copied once.

use super::object::{Change, Watcher};
use crate::explain::Place;
use framelight_capture::{Call, Facts, Origin};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

/// Later ones still narrow what their sites have in common.
const MOST_COPIES: usize = 1 << 18;

/// Stacks are ids of symbols, the innermost first.
#[derive(Default)]
pub struct Origins {
    /// Each distinct stack once.
    stacks: FxHashSet<Rc<[u32]>>,
    /// By process, site and copy.
    copies: FxHashMap<(u32, u32, u32), Rc<[u32]>>,
    /// By process and site.
    common: FxHashMap<(u32, u32), Vec<u32>>,
}

impl Origins {
    pub fn stack(&self, pid: u32, Origin { site, copy }: Origin) -> &[u32] {
        match self.copies.get(&(pid, site, copy)) {
            Some(own) => own,
            None => self.common.get(&(pid, site)).map_or(&[], Vec::as_slice),
        }
    }

    pub fn place(&self, facts: &Facts, pid: u32, origin: Origin) -> Place {
        Place::of_creation(facts, self.stack(pid, origin))
    }
}

impl Watcher for Origins {
    fn watch(&mut self, change: &Change, _: Option<&Call>) {
        let &Change::Stack { pid, stack } = change else { return };
        let symbols = &stack.symbols[..];
        let common = self.common.entry((pid, stack.origin.site)).or_insert_with(|| symbols.into());
        common.truncate(common.iter().zip(symbols).take_while(|(known, new)| known == new).count());
        if self.copies.len() < MOST_COPIES {
            let shared = self.stacks.get(symbols).cloned().unwrap_or_else(|| symbols.into());
            self.stacks.insert(shared.clone());
            self.copies.insert((pid, stack.origin.site, stack.origin.copy), shared);
        }
    }
}
