//! What a snapshot cannot ask of OpenGL: how contexts, surfaces, programs and display lists were made.

use crate::store::{Serial, Store};
use crate::{Call, Calls, Piece};
use framelight_api::{
    CallClass, FUNCTION_COUNT, Function, Hook, Kind, Meaning, Object, ObjectAction, Replay, WindowAction,
    added,
};
use framelight_snapshot::gl::makes_program;
use framelight_wire::attachment::Attachment;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// What the history does with a function's calls, outside a display list.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    None,
    Window(WindowAction),
    DescribesSurface,
    MakesProgram,
    PixelStore,
    NewList,
    EndList,
    DeleteLists,
}

impl Role {
    fn of(number: usize, function: &Function) -> Self {
        match function.hook {
            _ if number == added::SURFACE => Self::DescribesSurface,
            _ if makes_program(function) => Self::MakesProgram,
            _ if function.class == CallClass::PixelStore => Self::PixelStore,
            _ if function.name == "glDeleteLists" => Self::DeleteLists,
            Hook::NewList => Self::NewList,
            Hook::EndList => Self::EndList,
            _ => function
                .effects()
                .window_system
                .filter(|_| number < FUNCTION_COUNT)
                .map_or(Self::None, Self::Window),
        }
    }
}

#[derive(Clone, Copy)]
struct Context {
    object: Serial,
    /// The contexts that share objects have the serial of the first of them.
    group: Serial,
}

#[derive(Default)]
struct Thread {
    /// Stands for the call that made a context current, which every call in that context needs.
    current: Option<Serial>,
    group: Serial,
    /// Stands for the thread's last `eglBindAPI`.
    api: Option<Serial>,
    /// The last call for each setting, since a list keeps pixels as they were unpacked.
    pixel_store: BTreeMap<u64, Calls>,
    open_list: Option<(u64, Calls)>,
}

#[derive(Default)]
pub struct History {
    store: Store<()>,
    /// By function, once it has been seen.
    roles: Vec<Option<Role>>,
    threads: FxHashMap<u32, Thread>,
    open_lists: usize,
    contexts: FxHashMap<u64, Context>,
    surfaces: FxHashMap<u64, Serial>,
    /// These two are by group and name.
    programs: BTreeMap<(Serial, u64), Serial>,
    lists: BTreeMap<(Serial, u64), Serial>,
}

fn names_program(kind: Kind) -> bool {
    kind.element().is_some_and(|element| element.meaning == Meaning::Name(Object::Program))
}

/// The shaders and programs that a call names, of which the first is the one that it changes.
fn program_names(function: &Function, call: Call) -> Vec<u64> {
    let mut names = Vec::new();
    if function.result.is_some_and(names_program) {
        names.push(call.result(function));
    }
    for (position, param) in function.params.iter().enumerate().filter(|(_, param)| names_program(param.kind))
    {
        if matches!(param.kind, Kind::Value(_)) {
            names.push(call.word(function, position));
            continue;
        }
        // Only `glShaderBinary` has a list, which is its first attachment.
        let mut attachments = call.inputs.get(crate::calls::scalar_bytes(function)..).unwrap_or_default();
        let list = Attachment::take(&mut attachments).map_or(&[][..], |list| list.kept);
        names.extend(list.as_chunks().0.iter().map(|&name| u64::from(u32::from_le_bytes(name))));
    }
    names
}

impl History {
    #[inline]
    pub fn add(&mut self, function: &Function, call: Call, pieces: &mut Vec<Piece>) {
        let number = usize::from(call.function);
        if self.roles.len() <= number {
            self.roles.resize(number + 1, None);
        }
        let role = *self.roles[number].get_or_insert_with(|| Role::of(number, function));
        if role != Role::None || self.open_lists > 0 {
            self.follow(role, function, call, pieces);
            self.store.sweep_if_due();
        }
    }

    fn follow(&mut self, role: Role, function: &Function, call: Call, pieces: &mut Vec<Piece>) {
        let word = |position| call.word(function, position);
        let thread = self.threads.entry(call.tid).or_default();
        if role == Role::PixelStore {
            thread.pixel_store.insert(word(0), Calls::of(call, pieces));
        }
        match (role, &mut thread.open_list) {
            (Role::Window(action), _) => self.follow_window_system(action, function, call),
            (Role::DescribesSurface, _) => {
                let surface = self.surface(word(0));
                let entry = self.store.add_entry(Calls::of(call, pieces), Vec::new());
                self.store.note(surface, 0, entry);
            }
            (Role::MakesProgram, _) => self.follow_program(function, call, pieces),
            (Role::NewList, None) => {
                let mut calls = Calls::default();
                for setting in thread.pixel_store.values() {
                    calls.append(setting);
                }
                calls.push(call, pieces);
                thread.open_list = Some((word(0), calls));
                self.open_lists += 1;
            }
            (Role::EndList, _) => self.end_list(call),
            (Role::DeleteLists, _) => {
                let names = (thread.group, word(0))..(thread.group, word(0) + word(1));
                let deleted: Vec<_> = self.lists.range(names).map(|(&key, _)| key).collect();
                for object in deleted.iter().filter_map(|key| self.lists.remove(key)) {
                    self.store.kill(object);
                }
            }
            // Objects that are made meanwhile are no part of the list, and the snapshot has them.
            (_, Some((_, calls)))
                if function.replay == Replay::Run && !function.effects().creates_or_deletes() =>
            {
                calls.push(call, pieces)
            }
            _ => {}
        }
    }

    fn end_list(&mut self, call: Call) {
        let thread = self.threads.entry(call.tid).or_default();
        let Some((name, mut calls)) = thread.open_list.take() else { return };
        self.open_lists -= 1;
        calls.push(call, &mut Vec::new());
        let object = self.store.add_object(());
        let entry = self.store.add_entry(calls, thread.current.into_iter().collect());
        self.store.attach(object, entry);
        if let Some(replaced) = self.lists.insert((thread.group, name), object) {
            self.store.kill(replaced);
        }
    }

    fn follow_program(&mut self, function: &Function, call: Call, pieces: &mut Vec<Piece>) {
        let Some(&Thread { current: Some(current), group, .. }) = self.threads.get(&call.tid) else { return };
        let names = program_names(function, call);
        let Some(&subject) = names.first().filter(|&&name| name != 0) else { return };
        if function.effects().creates_objects() {
            let object = self.store.add_object(());
            if let Some(replaced) = self.programs.insert((group, subject), object) {
                self.store.kill(replaced);
            }
        }
        let objects: Vec<_> =
            names.iter().filter_map(|&name| self.programs.get(&(group, name)).copied()).collect();
        let entry = self.store.add_entry(Calls::of(call, pieces), [&objects[..], &[current]].concat());
        let changed =
            if function.name == "glShaderBinary" { &objects[..] } else { &objects[..objects.len().min(1)] };
        for &object in changed {
            self.store.attach(object, entry);
        }
        if function.effects().objects == Some(ObjectAction::Delete)
            && let Some(object) = self.programs.remove(&(group, subject))
        {
            self.store.kill(object);
        }
    }

    fn surface(&mut self, handle: u64) -> Serial {
        *self.surfaces.entry(handle).or_insert_with(|| self.store.add_object(()))
    }

    /// An object that this call makes, and that has no other.
    fn stand_for(&mut self, call: Call, needs: Vec<Serial>) -> Serial {
        let object = self.store.add_object(());
        let entry = self.store.add_entry(Calls::of(call, &mut Vec::new()), needs);
        self.store.attach(object, entry);
        object
    }

    fn kill(&mut self, object: Option<Serial>) {
        if let Some(object) = object {
            self.store.kill(object);
        }
    }

    fn destroy_context(&mut self, handle: u64) {
        let Some(Context { object, group }) = self.contexts.remove(&handle) else { return };
        self.store.kill(object);
        if self.contexts.values().all(|other| other.group != group) {
            for shared in [&mut self.programs, &mut self.lists] {
                shared.retain(|&(own_group, _), &mut object| {
                    if own_group == group {
                        self.store.kill(object);
                    }
                    own_group != group
                });
            }
        }
    }

    fn make_current(&mut self, call: Call, context: Option<Context>, surfaces: &[u64]) {
        let mut needs: Vec<_> =
            surfaces.iter().filter(|&&handle| handle != 0).map(|&handle| self.surface(handle)).collect();
        needs.extend(context.map(|context| context.object));
        let object = self.stand_for(call, needs);
        let thread = self.threads.entry(call.tid).or_default();
        thread.group = context.map_or(0, |context| context.group);
        let replaced = thread.current.replace(object);
        self.kill(replaced);
    }

    fn follow_window_system(&mut self, action: WindowAction, function: &Function, call: Call) {
        let word = |position: usize| call.word(function, position);
        let result = call.result(function);
        if function.result.is_some() && result == 0 {
            return;
        }
        match action {
            WindowAction::CreateContext => {
                self.destroy_context(result);
                let position = ["share_context", "shareList", "share_list"]
                    .iter()
                    .find_map(|name| function.position(name));
                let shared = position.and_then(|position| self.contexts.get(&word(position))).copied();
                let api = self.threads.get(&call.tid).and_then(|thread| thread.api);
                let object =
                    self.stand_for(call, shared.map(|shared| shared.object).into_iter().chain(api).collect());
                self.contexts
                    .insert(result, Context { object, group: shared.map_or(object, |shared| shared.group) });
            }
            WindowAction::DestroyContext { context } => self.destroy_context(word(context.into())),
            WindowAction::MakeCurrent { context } => {
                let position = usize::from(context);
                self.make_current(
                    call,
                    self.contexts.get(&word(position)).copied(),
                    &[word(1), word(position - 1)],
                );
            }
            WindowAction::ReleaseThread => self.make_current(call, None, &[]),
            WindowAction::BindApi => {
                let object = self.stand_for(call, Vec::new());
                let replaced = self.threads.entry(call.tid).or_default().api.replace(object);
                self.kill(replaced);
            }
            WindowAction::CreateSurface { .. } => {
                let object = self.stand_for(call, Vec::new());
                let replaced = self.surfaces.insert(result, object);
                self.kill(replaced);
            }
            WindowAction::DestroySurface => {
                let object = self.surfaces.remove(&word(1));
                self.kill(object);
            }
        }
    }

    pub fn write(&mut self, out: &mut Calls) {
        self.store.write(out);
    }
}
