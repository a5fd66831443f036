//! Gives shared names to the elements of a service that builds a pipeline for each job.
//!
//! GStreamer numbers them `pipeline0`, `pipeline1` and so on, so each would have a row that is too small to
//! tell anything. Instead they become `pipeline*`, and the elements that have the same place in each job share
//! a row too.

use framelight_capture::{Element, ElementId, Facts};
use rustc_hash::{FxHashMap, FxHashSet};

/// A capture with no more elements than this has no groups.
const MOST_ELEMENTS: usize = 500;
/// One factory's elements may have this many numbered names.
const MOST_NAMES: usize = 50;
/// Up to this many of one factory in one bin are told apart by their order. More are jobs themselves.
const MOST_SIBLINGS: usize = 16;

#[derive(Default)]
pub struct Groups(FxHashMap<ElementId, String>);

fn kind_of(element: &Element) -> &str {
    element.factory.as_deref().or(element.type_name.as_deref()).unwrap_or_default()
}

impl Groups {
    pub fn of(facts: &Facts) -> Self {
        let mut groups = Self::default();
        if facts.elements.len() <= MOST_ELEMENTS {
            return groups;
        }
        let numbered =
            || facts.elements.values().filter(|element| element.name.contains(|c: char| c.is_ascii_digit()));
        let mut names = FxHashMap::<_, FxHashSet<_>>::default();
        for element in numbered() {
            names.entry(kind_of(element)).or_default().insert(&element.name);
        }
        let mut families = FxHashMap::<_, Vec<_>>::default();
        for element in numbered().filter(|element| names[kind_of(element)].len() > MOST_NAMES) {
            families.entry((element.pid, element.parent, kind_of(element))).or_default().push(element.id);
        }
        for ((_, _, kind), siblings) in families {
            let is_told_apart = (2..=MOST_SIBLINGS).contains(&siblings.len());
            for (number, id) in (1..).zip(siblings) {
                let name = if is_told_apart { format!("{kind}*{number}") } else { format!("{kind}*") };
                groups.0.insert(id, name);
            }
        }
        groups
    }

    pub fn name_of(&self, element: ElementId) -> Option<&str> {
        self.0.get(&element).map(String::as_str)
    }
}
