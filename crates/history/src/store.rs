//! Objects, the calls that each needs, and the objects that those calls need in turn.
//!
//! A pipeline outlives its shader modules, and a program its shaders. So an object that has been destroyed stays
//! for as long as a living one leads to it, together with the call that destroyed it. Its handle may have been
//! used again since, and the calls are kept in their order so that each still means the same object.

use crate::Calls;
use rustc_hash::{FxHashMap, FxHashSet};

/// Numbers objects and entries in the order in which they came.
pub type Serial = u64;

/// What is not needed is swept out when it could be as much as all the rest, and at least this.
const LEAST_GARBAGE_BYTES: usize = 1 << 20;
/// What an entry or an object takes, beside its calls.
const OVERHEAD_BYTES: usize = 200;
/// An object with more notes than this loses the older half.
const MOST_NOTES: usize = 16_384;

pub struct Entry {
    pub calls: Calls,
    pub needs: Vec<Serial>,
}

pub struct Object<Key> {
    pub key: Key,
    is_alive: bool,
    /// The first is the one that made it.
    entries: Vec<Serial>,
    /// Entries that a later one of the same topic replaces, and that end with the object.
    notes: FxHashMap<u64, Serial>,
}

pub struct Store<Key> {
    pub next: Serial,
    entries: FxHashMap<Serial, Entry>,
    objects: FxHashMap<Serial, Object<Key>>,
    needed_bytes: usize,
    added_bytes: usize,
}

impl<Key> Default for Store<Key> {
    fn default() -> Self {
        Self {
            next: 0,
            entries: FxHashMap::default(),
            objects: FxHashMap::default(),
            needed_bytes: 0,
            added_bytes: 0,
        }
    }
}

impl<Key> Store<Key> {
    pub fn add_object(&mut self, key: Key) -> Serial {
        self.next += 1;
        self.added_bytes += OVERHEAD_BYTES;
        self.objects.insert(
            self.next,
            Object { key, is_alive: true, entries: Vec::new(), notes: FxHashMap::default() },
        );
        self.next
    }

    /// It must be given to an object before the next entry is added.
    pub fn add_entry(&mut self, calls: Calls, needs: Vec<Serial>) -> Serial {
        self.next += 1;
        self.added_bytes += OVERHEAD_BYTES + calls.bytes();
        self.entries.insert(self.next, Entry { calls, needs });
        self.next
    }

    pub fn attach(&mut self, object: Serial, entry: Serial) {
        if let Some(object) = self.objects.get_mut(&object) {
            object.entries.push(entry);
        }
    }

    pub fn has_note(&self, object: Serial, topic: u64) -> bool {
        self.objects.get(&object).is_some_and(|object| object.notes.contains_key(&topic))
    }

    pub fn note(&mut self, object: Serial, topic: u64, entry: Serial) {
        let Some(Object { notes, .. }) = self.objects.get_mut(&object) else { return };
        notes.insert(topic, entry);
        if notes.len() > MOST_NOTES {
            let mut serials: Vec<_> = notes.values().copied().collect();
            let (_, &mut middle, _) = serials.select_nth_unstable(MOST_NOTES / 2);
            notes.retain(|_, serial| *serial >= middle);
        }
    }

    pub fn kill(&mut self, object: Serial) {
        if let Some(object) = self.objects.get_mut(&object) {
            object.is_alive = false;
            object.notes = FxHashMap::default();
        }
    }

    pub fn object(&self, serial: Serial) -> Option<&Object<Key>> {
        self.objects.get(&serial)
    }

    /// The entry that made an object.
    pub fn origin(&self, object: Serial) -> Option<&Entry> {
        self.entries.get(self.objects.get(&object)?.entries.first()?)
    }

    /// Call this between one call's changes and the next one's.
    #[inline]
    pub fn sweep_if_due(&mut self) {
        if self.added_bytes > self.needed_bytes + LEAST_GARBAGE_BYTES {
            self.sweep();
        }
    }

    fn sweep(&mut self) {
        let living = self.objects.iter().filter(|(_, object)| object.is_alive);
        let mut unvisited: Vec<_> = living.map(|(&serial, _)| serial).collect();
        let mut needed: FxHashSet<_> = unvisited.iter().copied().collect();
        while let Some(serial) = unvisited.pop() {
            let Some(object) = self.objects.get(&serial) else { continue };
            for own in object.entries.iter().chain(object.notes.values()) {
                if let Some(entry) = self.entries.get(own).filter(|_| needed.insert(*own)) {
                    unvisited.extend(entry.needs.iter().filter(|&&other| needed.insert(other)));
                }
            }
        }
        self.objects.retain(|serial, _| needed.contains(serial));
        self.entries.retain(|serial, _| needed.contains(serial));
        let call_bytes: usize = self.entries.values().map(|entry| entry.calls.bytes()).sum();
        self.needed_bytes = call_bytes + OVERHEAD_BYTES * needed.len();
        self.added_bytes = 0;
    }

    pub fn write(&mut self, out: &mut Calls) {
        self.sweep();
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_unstable_by_key(|&(&serial, _)| serial);
        for (_, entry) in entries {
            out.append(&entry.calls);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Call;

    /// The call is told by its function.
    fn entry(store: &mut Store<()>, function: u16, needs: &[Serial]) -> Serial {
        let call = Call { tid: 1, id: None, function, is_added: false, inputs: &[], outputs: &[] };
        store.add_entry(Calls::of(call, &mut Vec::new()), needs.to_vec())
    }

    fn made(store: &mut Store<()>, function: u16, needs: &[Serial]) -> Serial {
        let object = store.add_object(());
        let entry = entry(store, function, needs);
        store.attach(object, entry);
        object
    }

    fn written(store: &mut Store<()>) -> Vec<u16> {
        let mut calls = Calls::default();
        store.write(&mut calls);
        calls.iter().map(|call| call.function).collect()
    }

    #[test]
    fn a_dead_object_stays_with_its_end_for_as_long_as_a_living_one_needs_it() {
        let mut store = Store::default();
        let module = made(&mut store, 1, &[]);
        let name = entry(&mut store, 2, &[]);
        store.note(module, 0, name);
        let pipeline = made(&mut store, 3, &[module]);
        let end = entry(&mut store, 4, &[]);
        store.attach(module, end);
        store.kill(module);
        assert_eq!(written(&mut store), [1, 3, 4]);
        store.kill(pipeline);
        assert_eq!(written(&mut store), []);
    }

    #[test]
    fn objects_that_come_and_go_take_bounded_memory() {
        let mut store = Store::default();
        let device = made(&mut store, 1, &[]);
        for _ in 0..100_000 {
            let buffer = made(&mut store, 2, &[device]);
            store.kill(buffer);
            store.sweep_if_due();
        }
        assert!(store.entries.len() < LEAST_GARBAGE_BYTES / OVERHEAD_BYTES);
    }
}
