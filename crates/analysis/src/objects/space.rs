//! The living objects of an OpenGL context or share group, and the names that were deleted.

use super::object::{Change, Creation, Detail, Ending, Object, Reporter};
use crate::handles::{HandleKey, Kind, SpaceId};
use framelight_capture::{Call, CallId};
use roaring::RoaringTreemap;
use rustc_hash::FxHashMap;

/// Forgetting only hides a later use.
const MOST_DELETED: usize = 1 << 15;

/// A kind's namespace, and a name in it.
type Name = (Kind, u64);

#[derive(Default)]
pub struct Space {
    pub id: SpaceId,
    living: FxHashMap<Name, Object>,
    /// The living objects beyond the limit, at about a bit each.
    unlisted: FxHashMap<Kind, RoaringTreemap>,
    /// Each with the call that deleted it. They are kept only for the checks.
    deleted: FxHashMap<Name, CallId>,
    /// The namespaces of which a list of names was cut short.
    uncertain: Vec<Kind>,
}

impl Space {
    pub fn get(&mut self, kind: Kind, name: u64) -> Option<&mut Object> {
        self.living.get_mut(&(kind.namespace(), name))
    }

    /// The same for a call that gives the object storage or a name, and so shows that it exists.
    pub fn get_or_add(
        &mut self,
        call: &Call,
        (kind, name): Name,
        limits: Limits,
        reporter: &mut Reporter,
    ) -> Option<&mut Object> {
        let is_known = self.living.contains_key(&(kind.namespace(), name))
            || self.unlisted.get(&kind).is_some_and(|names| names.contains(name));
        if !is_known && name != 0 && self.living.len() < limits.most_listed {
            let created =
                Some(Creation { is_implicit: true, ..Creation::by(call) }).filter(|_| !limits.has_gap);
            self.list(
                Object::new(call.thread.pid, HandleKey { space: self.id, kind, handle: name }, created),
                reporter,
            );
        }
        self.get(kind, name)
    }

    fn list(&mut self, object: Object, reporter: &mut Reporter) {
        reporter.tell(Change::Created(&object));
        self.living.insert((object.key.kind.namespace(), object.key.handle), object);
    }

    pub fn create(
        &mut self,
        call: &Call,
        (kind, name): Name,
        detail: Detail,
        limits: Limits,
        reporter: &mut Reporter,
    ) {
        let pid = call.thread.pid;
        self.deleted.remove(&(kind.namespace(), name));
        // If the name seems to be in use, its deletion was not seen.
        self.remove(pid, (kind.namespace(), name), Ending::Unknown, reporter);
        if self.living.len() < limits.most_listed {
            let key = HandleKey { space: self.id, kind, handle: name };
            self.list(Object { detail, ..Object::new(pid, key, Some(Creation::by(call))) }, reporter);
        } else {
            self.unlisted.entry(kind).or_default().insert(name);
            reporter.tell(Change::Unlisted { pid, kind, count: 1, ending: None });
        }
    }

    /// Returns whether it was alive.
    fn remove(&mut self, pid: u32, (namespace, name): Name, ending: Ending, reporter: &mut Reporter) -> bool {
        if let Some(object) = self.living.remove(&(namespace, name)) {
            reporter.tell(Change::Ended(&object, ending));
            return true;
        }
        for (&kind, names) in &mut self.unlisted {
            if kind.namespace() == namespace && names.remove(name) {
                reporter.tell(Change::Unlisted { pid, kind, count: 1, ending: Some(ending) });
                return true;
            }
        }
        false
    }

    pub fn delete(&mut self, call: &Call, name: Name, limits: Limits, reporter: &mut Reporter) {
        let was_alive = self.remove(call.thread.pid, name, Ending::Deleted, reporter);
        // A program or a shader lives on while it is in use.
        if was_alive && limits.has_checks && name.0 != Kind::PROGRAM && !self.uncertain.contains(&name.0) {
            if self.deleted.len() >= MOST_DELETED {
                self.deleted.clear();
            }
            self.deleted.insert(name, call.id);
        }
    }

    /// A call uses the name. If it binds a deleted one without an error, old OpenGL has made a new object.
    pub fn check_use(&mut self, (kind, name): Name, revives: bool, reporter: &mut Reporter) {
        let Some(&deleter) = self.deleted.get(&(kind, name)) else { return };
        reporter.tell(Change::UsedAfterDelete { kind, handle: name, deleter });
        if revives {
            self.deleted.remove(&(kind, name));
        }
    }

    /// Only the start of a list of names is in the capture.
    pub fn lose_track(&mut self, pid: u32, kind: Kind, reporter: &mut Reporter) {
        if !self.uncertain.contains(&kind) {
            self.uncertain.push(kind);
            self.deleted.retain(|name, _| name.0 != kind);
            reporter.tell(Change::Uncertain { pid, kind });
        }
    }

    /// Ends all of its objects, in the order in which they were made.
    pub fn end(self, pid: u32, ending: Ending, reporter: &mut Reporter) {
        let ending_of = |kind: Kind| if self.uncertain.contains(&kind) { Ending::Unknown } else { ending };
        let mut objects: Vec<_> = self.living.values().collect();
        objects
            .sort_unstable_by_key(|object| (object.created.map(|created| created.call), object.key.handle));
        for object in objects {
            reporter.tell(Change::Ended(object, ending_of(object.key.kind)));
        }
        for (&kind, names) in self.unlisted.iter().filter(|(_, names)| !names.is_empty()) {
            reporter.tell(Change::Unlisted { pid, kind, count: names.len(), ending: Some(ending_of(kind)) });
        }
    }
}

/// What every space of an inventory goes by.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The living objects of a space beyond this many are only counted.
    pub most_listed: usize,
    /// Whether to look for names that are used after they were deleted.
    pub has_checks: bool,
    /// Whether a part of the run so far is missing.
    pub has_gap: bool,
}
