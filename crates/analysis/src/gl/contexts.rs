//! Which context each thread has, and which contexts share objects.

use super::objects::Objects;
use super::redundancy::Settings;
use super::tallies::{Ending, Tallies};
use framelight_api::Hook;
use framelight_capture::{Call, Facts, Status, ThreadId};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Context {
    pid: u32,
    display: u64,
    handle: u64,
    group: usize,
    is_destroyed: bool,
    pub settings: Settings,
    pub objects: Objects,
}

#[derive(Default)]
pub struct Group {
    pub members: usize,
    pub objects: Objects,
}

/// A place that is free in either list is used again.
#[derive(Default)]
pub struct Contexts {
    contexts: Vec<Option<Context>>,
    groups: Vec<Group>,
    current: FxHashMap<ThreadId, usize>,
    /// The last answer of `current`.
    cached: Option<(ThreadId, Option<usize>)>,
    has_gap: bool,
}

fn free_place<T: Default>(list: &mut Vec<T>, is_free: impl Fn(&T) -> bool) -> usize {
    if let Some(place) = list.iter().position(is_free) {
        return place;
    }
    list.push(T::default());
    list.len() - 1
}

impl Contexts {
    #[inline]
    pub fn current(&mut self, thread: ThreadId) -> Option<(&mut Context, &mut Group)> {
        if self.cached.is_none_or(|(known, _)| known != thread) {
            self.cached = Some((thread, self.current.get(&thread).copied()));
        }
        let context = self.contexts[self.cached?.1?].as_mut()?;
        let group = &mut self.groups[context.group];
        Some((context, group))
    }

    fn find(&self, pid: u32, handle: u64) -> Option<usize> {
        self.contexts.iter().position(|known| {
            known
                .as_ref()
                .is_some_and(|known| (known.pid, known.handle, known.is_destroyed) == (pid, handle, false))
        })
    }

    fn create(&mut self, pid: u32, display: u64, handle: u64, shared: u64) -> usize {
        let group = self.find(pid, shared).and_then(|other| Some(self.contexts[other].as_ref()?.group));
        let group = group.unwrap_or_else(|| free_place(&mut self.groups, |group| group.members == 0));
        self.groups[group].members += 1;
        let place = free_place(&mut self.contexts, Option::is_none);
        self.contexts[place] = Some(Context { pid, display, handle, group, ..Context::default() });
        place
    }

    fn end(&mut self, place: usize, ending: Ending, tallies: &mut Tallies) {
        let Some(context) = self.contexts[place].take() else { return };
        let group = &mut self.groups[context.group];
        group.members -= 1;
        let shared = if group.members == 0 { Some(std::mem::take(&mut group.objects)) } else { None };
        // After a gap, what seems to be left may have been deleted in the part that is missing.
        if self.has_gap {
            return;
        }
        context.objects.leak(ending, tallies);
        if let Some(shared) = shared {
            shared.leak(ending, tallies);
        }
    }

    fn destroy(&mut self, pid: u32, is_ended: impl Fn(&Context) -> bool) {
        for context in self.contexts.iter_mut().flatten() {
            if context.pid == pid && is_ended(context) {
                context.is_destroyed = true;
            }
        }
    }

    pub fn follow(&mut self, hook: Hook, call: &Call, tallies: &mut Tallies) {
        let pid = call.thread.pid;
        let word = |position: u8| call.word(position.into()).unwrap_or(0);
        let result = || call.result().map_or(0, |result| result.number.word());
        match hook {
            Hook::CreateContext if result() != 0 => {
                self.destroy(pid, |known| known.handle == result());
                let shared =
                    ["share_context", "shareList", "share_list"].iter().find_map(|name| call.named(name));
                self.create(pid, word(0), result(), shared.map_or(0, |shared| shared.number.word()));
            }
            Hook::MakeCurrent { context } if result() != 0 => match word(context) {
                0 => {
                    self.current.remove(&call.thread);
                }
                handle => {
                    let place =
                        self.find(pid, handle).unwrap_or_else(|| self.create(pid, word(0), handle, 0));
                    self.current.insert(call.thread, place);
                }
            },
            Hook::DestroyContext { context } => self.destroy(pid, |known| known.handle == word(context)),
            Hook::Terminate => self.destroy(pid, |known| known.display == word(0)),
            _ => return,
        }
        self.cached = None;
        for place in 0..self.contexts.len() {
            if self.contexts[place].as_ref().is_some_and(|known| known.is_destroyed)
                && self.current.values().all(|&held| held != place)
            {
                self.end(place, Ending::Context, tallies);
            }
        }
    }

    /// It runs another program.
    pub fn forget_process(&mut self, pid: u32) {
        self.current.retain(|thread, _| thread.pid != pid);
        self.cached = None;
    }

    pub fn interrupt(&mut self) {
        *self = Self { has_gap: true, ..Self::default() };
    }

    pub fn finish(&mut self, facts: &Facts, tallies: &mut Tallies) {
        for place in 0..self.contexts.len() {
            let Some(context) = &self.contexts[place] else { continue };
            let ending = match facts.exits.get(&context.pid).and_then(|exit| exit.status) {
                _ if context.is_destroyed => Ending::Context,
                Some(Status::Code(_)) => Ending::Exit,
                _ => Ending::Stop,
            };
            self.end(place, ending, tallies);
        }
    }
}
