//! Objects that are used after they were deleted, and those that never are deleted.

use super::tallies::{Case, Ending, Site, Tallies};
use framelight_api::{Function, Kind, Meaning, Object, ObjectAction};
use framelight_capture::{Call, CallId, Form, Value};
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

/// A call has bound a deleted name. Old OpenGL then makes a new object, and later versions refuse.
struct Revival {
    call: CallId,
    name: Name,
    /// The call that had deleted it.
    deleter: CallId,
}

#[derive(Default)]
pub struct Objects {
    /// By kind and noun, since shaders and programs are of one kind.
    alive: FxHashMap<(Object, &'static str), Living>,
    /// Each with the call that deleted it.
    deleted: FxHashMap<Name, CallId>,
    revived: Option<Revival>,
    /// Kinds of which a list of names was cut short.
    uncertain: Vec<Object>,
}

impl Objects {
    /// That call has failed.
    pub fn undo(&mut self, call: CallId) {
        if let Some(revival) = self.revived.take_if(|revival| revival.call == call) {
            self.deleted.insert(revival.name, revival.deleter);
        }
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

/// A parameter or a result that holds names of objects.
struct Operand {
    /// `None` for the result.
    position: Option<usize>,
    object: Object,
    noun: &'static str,
}

/// What a function does to objects, and where its calls name them.
pub struct Rule {
    action: ObjectAction,
    operands: Vec<Operand>,
}

fn noun(object: Object, action: ObjectAction) -> Option<&'static str> {
    Some(match object {
        Object::Buffer => "buffer",
        Object::Texture => "texture",
        Object::Program if action == ObjectAction::CreateShader => "shader",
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
        let action = function.effects().objects?;
        let creates = matches!(action, ObjectAction::Create | ObjectAction::CreateShader);
        let operand = |(position, kind): (Option<usize>, Kind)| {
            let (Kind::Value(element) | Kind::In(element, _) | Kind::Out(element, _)) = kind else {
                return None;
            };
            let Meaning::Name(object) = element.meaning else { return None };
            let is_output = position.is_none() || kind.is_output();
            if is_output != creates {
                return None;
            }
            Some(Operand { position, object, noun: noun(object, action)? })
        };
        let params = function.params.iter().enumerate().map(|(position, param)| (Some(position), param.kind));
        let result = function.result.map(|kind| (None, kind));
        let operands: Vec<_> = params.chain(result).filter_map(operand).collect();
        (!operands.is_empty()).then_some(Self { action, operands })
    }

    /// `own` has the objects of the call's context, and `shared` those of its share group.
    pub fn apply(&self, call: &Call, own: &mut Objects, shared: &mut Objects, tallies: &mut Tallies) {
        for &Operand { position, object, noun } in &self.operands {
            let value = match position {
                Some(position) => call.arguments().nth(position),
                None => call.result(),
            };
            let Some(value) = value else { continue };
            let objects = if object.is_per_context() { &mut *own } else { &mut *shared };
            let is_cut_short = value.total_bytes().is_some() && !value.is_whole();
            if is_cut_short && !objects.uncertain.contains(&object) {
                objects.uncertain.push(object);
                objects.deleted.retain(|name, _| name.0 != object);
            }
            for name in names(&value) {
                self.apply_to(call, (object, name), noun, objects, tallies);
            }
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
        match self.action {
            ObjectAction::Create | ObjectAction::CreateShader => {
                objects.deleted.remove(&name);
                objects.alive.entry((name.0, noun)).or_default().add(name.1, Site::of(call), tallies);
            }
            ObjectAction::Delete => {
                if objects.deleted.len() >= MOST_DELETED {
                    objects.deleted.clear();
                }
                // A program or a shader lives on while it is in use.
                if objects.remove(name) && name.0 != Object::Program && !objects.uncertain.contains(&name.0) {
                    objects.deleted.insert(name, call.id);
                }
            }
            ObjectAction::Bind | ObjectAction::Use => {
                let Some(&deleter) = objects.deleted.get(&name) else { return };
                tallies.add(Case::UseAfterDelete(noun), Site::of(call), || {
                    format!("{noun} {}, which call {deleter} had deleted", name.1)
                });
                if self.action == ObjectAction::Bind {
                    objects.deleted.remove(&name);
                    objects.revived = Some(Revival { call: call.id, name, deleter });
                }
            }
        }
    }
}

fn names<'a>(value: &Value<'a>) -> impl Iterator<Item = u64> + use<'a> {
    let own = (value.param.form == Form::Value).then_some(value.number);
    own.into_iter().chain(value.elements()).map(|number| number.word()).filter(|&name| name != 0)
}
