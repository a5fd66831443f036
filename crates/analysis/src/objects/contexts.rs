//! Which OpenGL context each thread has, and which contexts share objects.

use super::object::Ending;
use framelight_api::Hook;
use framelight_capture::{Call, Facts, ThreadId};
use rustc_hash::FxHashMap;

struct Context<C> {
    pid: u32,
    display: u64,
    handle: u64,
    group: usize,
    is_destroyed: bool,
    state: C,
}

#[derive(Default)]
struct Group<G> {
    members: usize,
    state: G,
}

/// Keeps a `C` for each context, and a `G` for each share group. A free place in either list is used again.
#[derive(Default)]
pub struct Contexts<C, G> {
    contexts: Vec<Option<Context<C>>>,
    groups: Vec<Group<G>>,
    current: FxHashMap<ThreadId, usize>,
    /// The last answer of `current`.
    cached: Option<(ThreadId, Option<usize>)>,
}

pub struct Current<'a, C, G> {
    pub context: &'a mut C,
    pub group: &'a mut G,
    /// Whether the group has another context.
    pub is_shared: bool,
}

/// What was kept for a context that is gone.
pub struct Gone<C, G> {
    pub pid: u32,
    pub context: C,
    /// If it was the last of its group.
    pub group: Option<G>,
}

fn free_place<T: Default>(list: &mut Vec<T>, is_free: impl Fn(&T) -> bool) -> usize {
    if let Some(place) = list.iter().position(is_free) {
        return place;
    }
    list.push(T::default());
    list.len() - 1
}

/// Whether [`Contexts::follow`] does anything with calls that have this hook.
pub fn concerns_contexts(hook: Hook) -> bool {
    matches!(
        hook,
        Hook::CreateContext | Hook::MakeCurrent { .. } | Hook::DestroyContext { .. } | Hook::Terminate
    )
}

impl<C: Default, G: Default> Contexts<C, G> {
    #[inline]
    pub fn current(&mut self, thread: ThreadId) -> Option<Current<'_, C, G>> {
        if self.cached.is_none_or(|(known, _)| known != thread) {
            self.cached = Some((thread, self.current.get(&thread).copied()));
        }
        let context = self.contexts[self.cached?.1?].as_mut()?;
        let group = &mut self.groups[context.group];
        Some(Current { context: &mut context.state, group: &mut group.state, is_shared: group.members > 1 })
    }

    pub fn states(&mut self) -> impl Iterator<Item = &mut C> {
        self.contexts.iter_mut().flatten().map(|context| &mut context.state)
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
        self.contexts[place] =
            Some(Context { pid, display, handle, group, is_destroyed: false, state: C::default() });
        place
    }

    fn end(&mut self, place: usize) -> Option<Gone<C, G>> {
        let context = self.contexts[place].take()?;
        let group = &mut self.groups[context.group];
        group.members -= 1;
        let group = if group.members == 0 { Some(std::mem::take(&mut group.state)) } else { None };
        Some(Gone { pid: context.pid, context: context.state, group })
    }

    fn destroy(&mut self, pid: u32, is_ended: impl Fn(&Context<C>) -> bool) {
        for context in self.contexts.iter_mut().flatten() {
            if context.pid == pid && is_ended(context) {
                context.is_destroyed = true;
            }
        }
    }

    /// Returns the contexts that end with this call. A destroyed one lasts while a thread has it.
    pub fn follow(&mut self, hook: Hook, call: &Call) -> Vec<Gone<C, G>> {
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
            _ => return Vec::new(),
        }
        self.cached = None;
        let mut gone = Vec::new();
        for place in 0..self.contexts.len() {
            if self.contexts[place].as_ref().is_some_and(|known| known.is_destroyed)
                && self.current.values().all(|&held| held != place)
            {
                gone.extend(self.end(place));
            }
        }
        gone
    }

    /// It runs another program.
    pub fn forget_process(&mut self, pid: u32) {
        self.current.retain(|thread, _| thread.pid != pid);
        self.cached = None;
    }

    /// Ends every context, as the capture does.
    pub fn finish(mut self, facts: &Facts) -> Vec<(Gone<C, G>, Ending)> {
        let mut gone = Vec::new();
        for place in 0..self.contexts.len() {
            let Some(context) = &self.contexts[place] else { continue };
            let ending =
                if context.is_destroyed { Ending::Owner } else { Ending::of_process(facts, context.pid) };
            gone.extend(self.end(place).map(|context| (context, ending)));
        }
        gone
    }
}
