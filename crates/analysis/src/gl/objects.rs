//! Objects that are used after they were deleted, and those that never are deleted.

use super::tallies::{Case, Ending, Site, Tallies};
use framelight_api::{Api, Function, Kind, Meaning, Object};
use framelight_capture::{Call, Form, Value};
use roaring::RoaringTreemap;
use rustc_hash::FxHashMap;

/// Forgetting only hides a later use.
const MOST_DELETED: usize = 1 << 15;
/// Of each kind. Beyond these, only the names of the living objects are kept, at about a bit each.
const MOST_WITH_CALL: usize = 1 << 13;

type Name = (Object, u64);

/// The objects of one kind that have not been deleted.
#[derive(Default)]
struct Living {
    pid: u32,
    /// By name, the call that made each.
    with_call: FxHashMap<u64, Site>,
    others: RoaringTreemap,
}

impl Living {
    fn add(&mut self, name: u64, site: Site, tallies: &Tallies) {
        self.remove(name);
        self.pid = site.pid;
        if self.with_call.len() < MOST_WITH_CALL {
            self.with_call.insert(name, site);
        } else if tallies.is_in_scope(site) {
            self.others.insert(name);
        }
    }

    /// Returns whether it was there.
    fn remove(&mut self, name: u64) -> bool {
        self.with_call.remove(&name).is_some() || self.others.remove(name)
    }

    fn leak(self, case: Case, tallies: &mut Tallies) {
        let mut sites: Vec<_> = self.with_call.into_values().collect();
        sites.sort_unstable_by_key(|site| site.call);
        for site in sites {
            tallies.add(case, site, String::new);
        }
        if !self.others.is_empty() {
            tallies.entry(self.pid, case, String::new).count += self.others.len();
        }
    }
}

#[derive(Default)]
pub struct Objects {
    /// By kind and noun, since shaders and programs are of one kind.
    alive: FxHashMap<(Object, &'static str), Living>,
    /// Each with the call that deleted it.
    deleted: FxHashMap<Name, u64>,
    /// A deleted name that this call bound. Old OpenGL then makes a new object, and the rest refuse.
    revived: Option<(u64, Name, u64)>,
    /// Kinds of which a list of names was cut short.
    uncertain: Vec<Object>,
}

impl Objects {
    /// That call has failed.
    pub fn undo(&mut self, call: u64) {
        self.deleted.extend(
            self.revived.take_if(|revived| revived.0 == call).map(|(_, name, deleter)| (name, deleter)),
        );
    }

    /// Returns whether it was alive.
    fn remove(&mut self, (object, name): Name) -> bool {
        self.alive.iter_mut().any(|(&(kind, _), living)| kind == object && living.remove(name))
    }

    pub fn leak(self, ending: Ending, tallies: &mut Tallies) {
        for ((object, noun), living) in self.alive {
            if !self.uncertain.contains(&object) {
                living.leak(Case::Leak(noun, ending), tallies);
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Make,
    Delete,
    Bind,
    Use,
}

/// The names in a function's calls: each one's position (none for the result), its kind and its noun.
pub struct Rule(Action, Vec<(Option<usize>, Object, &'static str)>);

fn noun(object: Object, function: &str) -> Option<&'static str> {
    Some(match object {
        Object::Buffer => "buffer",
        Object::Texture => "texture",
        Object::Program if function.starts_with("glCreateShader") && !function.contains("Program") => {
            "shader"
        }
        Object::Program => "program",
        Object::Renderbuffer => "renderbuffer",
        Object::Sampler => "sampler",
        Object::Sync => "sync",
        Object::Framebuffer => "framebuffer",
        Object::VertexArray => "vertex-array",
        Object::Query => "query",
        Object::Pipeline => "pipeline",
        Object::TransformFeedback => "transform-feedback",
        Object::Location | Object::UniformBlock | Object::StorageBlock | Object::OfKind(_) => return None,
    })
}

impl Rule {
    pub fn of(function: &Function) -> Option<Self> {
        let name = function
            .name
            .strip_prefix("gl")
            .filter(|name| function.api == Api::Gl && !name.starts_with("Is"))?;
        let action = match name {
            _ if name.starts_with("Gen") && !name.starts_with("Generate")
                || name.starts_with("Create")
                || name.starts_with("FenceSync") =>
            {
                Action::Make
            }
            _ if name.starts_with("Delete") => Action::Delete,
            _ if name.starts_with("Bind") || name.starts_with("BeginQuery") => Action::Bind,
            _ => Action::Use,
        };
        let params = function.params.iter().enumerate().map(|(position, param)| (Some(position), param.kind));
        let named = |(position, kind): (Option<usize>, Kind)| {
            let (Kind::Value(element) | Kind::In(element, _) | Kind::Out(element, _)) = kind else {
                return None;
            };
            let Meaning::Name(object) = element.meaning else { return None };
            let is_output = position.is_none() || kind.is_output();
            (is_output == (action == Action::Make)).then_some((
                position,
                object,
                noun(object, function.name)?,
            ))
        };
        let names: Vec<_> =
            params.chain(function.result.map(|kind| (None, kind))).filter_map(named).collect();
        (!names.is_empty()).then_some(Self(action, names))
    }

    pub fn apply(&self, call: &Call, [own, shared]: [&mut Objects; 2], tallies: &mut Tallies) {
        use Object::*;
        for &(position, object, noun) in &self.1 {
            let Some(value) =
                position.map_or_else(|| call.result(), |position| call.arguments().nth(position))
            else {
                continue;
            };
            let objects =
                if matches!(object, Framebuffer | VertexArray | Query | Pipeline | TransformFeedback) {
                    &mut *own
                } else {
                    &mut *shared
                };
            if value.total_bytes().is_some() && !value.is_whole() && !objects.uncertain.contains(&object) {
                objects.uncertain.push(object);
                objects.deleted.retain(|name, _| name.0 != object);
            }
            names(&value).for_each(|name| self.apply_to(call, (object, name), noun, objects, tallies));
        }
    }

    fn apply_to(
        &self,
        call: &Call,
        name: Name,
        noun: &'static str,
        objects: &mut Objects,
        tallies: &mut Tallies,
    ) {
        match self.0 {
            Action::Make => {
                objects.deleted.remove(&name);
                objects.alive.entry((name.0, noun)).or_default().add(name.1, Site::of(call), tallies);
            }
            Action::Delete => {
                if objects.deleted.len() >= MOST_DELETED {
                    objects.deleted.clear();
                }
                // A program or a shader lives on while it is in use.
                if objects.remove(name) && name.0 != Object::Program && !objects.uncertain.contains(&name.0) {
                    objects.deleted.insert(name, call.id);
                }
            }
            Action::Bind | Action::Use => {
                let Some(&deleter) = objects.deleted.get(&name) else { return };
                tallies.add(Case::UseAfterDelete(noun), Site::of(call), || {
                    format!("{noun} {}, which call {deleter} had deleted", name.1)
                });
                if self.0 == Action::Bind {
                    objects.deleted.remove(&name);
                    objects.revived = Some((call.id, name, deleter));
                }
            }
        }
    }
}

fn names<'a>(value: &Value<'a>) -> impl Iterator<Item = u64> + use<'a> {
    let own = (value.param.form == Form::Value).then_some(value.number);
    own.into_iter().chain(value.elements()).map(|number| number.word()).filter(|&name| name != 0)
}
