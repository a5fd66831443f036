//! What OpenGL's calls do to objects.

use super::bindings::Bindings;
use super::images::{Image, split_target};
use super::object::{Change, Creation, Detail, FirstUse, Object, Reporter};
use super::space::{Limits, Space};
use crate::handles::{Kind, Shader};
use framelight_api::{Function, Meaning, ObjectAction, ObjectUpdate, gl};
use framelight_capture::{Call, CallId, Form, Value};

/// A real program has one or two for each stage.
const MOST_ATTACHED: usize = 64;

#[derive(Default)]
pub struct Context {
    pub bindings: Bindings,
    pub objects: Space,
}

/// A parameter or a result that holds names of objects.
struct Operand {
    /// `None` for the result.
    position: Option<usize>,
    kind: Kind,
}

/// What a function does to objects, and where its calls name them.
pub struct Rule {
    action: Option<ObjectAction>,
    update: Option<ObjectUpdate>,
    operands: Vec<Operand>,
}

impl Rule {
    /// `None` if its calls need not be looked at, but for what they bind.
    pub fn of(function: &Function, has_checks: bool) -> Option<Self> {
        let effects = function.effects();
        let creates = effects.creates_objects();
        let operand = |(position, kind): (Option<usize>, framelight_api::Kind)| {
            let Meaning::Name(object) = kind.element()?.meaning else { return None };
            let is_output = position.is_none() || kind.is_output();
            let is_shader = effects.objects == Some(ObjectAction::CreateShader);
            let kind = if is_shader { Kind::SHADER } else { Kind::of_gl(object)? };
            (is_output == creates).then_some(Operand { position, kind })
        };
        let params = function.params.iter().enumerate().map(|(position, param)| (Some(position), param.kind));
        let result = function.result.map(|kind| (None, kind));
        let operands: Vec<_> = params.chain(result).filter_map(operand).collect();

        let is_wanted = |action: &_| has_checks || !matches!(action, ObjectAction::Bind | ObjectAction::Use);
        let action = effects.objects.filter(is_wanted).filter(|_| !operands.is_empty());
        let update = effects
            .object_update
            .filter(|update| !matches!(update, ObjectUpdate::Bind | ObjectUpdate::SelectTextureUnit));
        (action.is_some() || update.is_some()).then_some(Self { action, update, operands })
    }
}

fn names<'a>(value: &Value<'a>) -> impl Iterator<Item = u64> + use<'a> {
    let own = (value.param.form == Form::Value).then_some(value.number);
    own.into_iter().chain(value.elements()).map(|number| number.word()).filter(|&name| name != 0)
}

fn stage_name(shader_type: u32) -> Option<&'static str> {
    Some(match shader_type {
        gl::VERTEX_SHADER => "vertex",
        gl::TESS_CONTROL_SHADER => "tessellation control",
        gl::TESS_EVALUATION_SHADER => "tessellation evaluation",
        gl::GEOMETRY_SHADER => "geometry",
        gl::FRAGMENT_SHADER => "fragment",
        gl::COMPUTE_SHADER => "compute",
        gl::TASK_SHADER_NV => "task",
        gl::MESH_SHADER_NV => "mesh",
        _ => return None,
    })
}

/// The object as one of a program's shaders.
pub fn as_shader(object: &Object) -> Shader {
    let stage = if let Detail::Shader(stage) = object.detail { Some(stage) } else { None };
    Shader { handle: object.key.handle, stage, label: object.label.clone() }
}

/// The call is about to give the object storage. An engine may have generated its name long before, for a pool.
fn note_first_use(object: &mut Object, call: &Call, frame_start: CallId, created: &mut Vec<(Kind, u64)>) {
    if object.bytes.is_some() || object.first_use.is_some() {
        return;
    }
    if object.created.is_some_and(|created| created.call < frame_start) {
        object.first_use = Some(Box::new(FirstUse { call: Creation::by(call), origin: None }));
    }
    created.push((object.key.kind, object.key.handle));
}

/// One call, with the context that its thread has.
pub struct GlCall<'a, 'b> {
    pub call: &'a Call<'a>,
    /// The first call of its frame.
    pub frame_start: CallId,
    pub context: &'a mut Context,
    pub shared: &'a mut Space,
    pub limits: Limits,
    pub reporter: &'a mut Reporter<'b>,
    /// Takes the objects that the call creates, or first gives storage.
    pub created: &'a mut Vec<(Kind, u64)>,
}

impl GlCall<'_, '_> {
    /// A call that has raised an error changes nothing, but may still have used a deleted name.
    pub fn apply(&mut self, rule: &Rule, has_failed: bool) {
        if let Some(action) = rule.action {
            for operand in &rule.operands {
                self.act(action, operand, has_failed);
            }
        }
        if let Some(update) = rule.update.filter(|_| !has_failed) {
            self.update(update, rule.operands.first());
        }
    }

    fn token(&self, param: &str) -> Option<u32> {
        Some(self.call.word(self.call.signature.position(param)?)? as u32)
    }

    fn act(&mut self, action: ObjectAction, &Operand { position, kind }: &Operand, has_failed: bool) {
        let call = self.call;
        let value = match position {
            Some(position) => call.arguments().nth(position),
            None => call.result(),
        };
        let Some(value) = value else { return };
        let space = if kind.is_per_context() { &mut self.context.objects } else { &mut *self.shared };
        if value.total_bytes().is_some() && !value.is_whole() {
            space.lose_track(call.thread.pid, kind, self.reporter);
        }
        for name in names(&value) {
            match action {
                ObjectAction::Bind => space.check_use((kind, name), !has_failed, self.reporter),
                ObjectAction::Use => space.check_use((kind, name), false, self.reporter),
                _ if has_failed => {}
                ObjectAction::Delete => space.delete(call, (kind, name), self.limits, self.reporter),
                ObjectAction::Create | ObjectAction::CreateShader | ObjectAction::Obtain => {
                    // These take the stage or the target first.
                    let first = call.word(0).unwrap_or(0) as u32;
                    let detail = match kind {
                        Kind::SHADER => stage_name(first).map_or(Detail::None, Detail::Shader),
                        Kind::TEXTURE if position == Some(2) => Detail::Image(Image::of_target(first).into()),
                        _ => Detail::None,
                    };
                    space.create(call, (kind, name), detail, self.limits, self.reporter);
                    self.created.push((kind, name));
                }
            }
        }
    }

    /// `named` is the first parameter that names an object.
    fn update(&mut self, update: ObjectUpdate, named: Option<&Operand>) -> Option<()> {
        match update {
            ObjectUpdate::BufferStorage => {
                let name =
                    self.token("buffer").or_else(|| self.context.bindings.other(self.token("target")?))?;
                let bytes = self.call.named("size")?.number.whole()?;
                let buffer = self.shared.get_or_add(
                    self.call,
                    (Kind::BUFFER, name.into()),
                    self.limits,
                    self.reporter,
                )?;
                note_first_use(buffer, self.call, self.frame_start, self.created);
                self.reporter.resize(buffer, Some(bytes));
                Some(())
            }
            ObjectUpdate::TextureLevel | ObjectUpdate::ImageStorage | ObjectUpdate::Mipmaps => {
                self.update_image(update)
            }
            ObjectUpdate::Label => self.label(named),
            ObjectUpdate::AttachShader | ObjectUpdate::DetachShader | ObjectUpdate::LinkProgram => {
                self.update_program(update)
            }
            _ => None,
        }
    }

    fn update_image(&mut self, update: ObjectUpdate) -> Option<()> {
        let (target, face) = split_target(self.token("target").unwrap_or(0));
        let bindings = &self.context.bindings;
        let (kind, name) = match (self.token("texture"), self.token("renderbuffer")) {
            (Some(name), _) => (Kind::TEXTURE, name),
            (_, Some(name)) => (Kind::RENDERBUFFER, name),
            _ if target == gl::RENDERBUFFER => (Kind::RENDERBUFFER, bindings.other(target)?),
            _ => (Kind::TEXTURE, bindings.texture(self.token("texunit"), target)?),
        };
        let object = self.shared.get_or_add(self.call, (kind, name.into()), self.limits, self.reporter)?;
        if !matches!(object.detail, Detail::Image(_)) {
            object.detail = Detail::Image(Box::default());
        }
        let Detail::Image(image) = &mut object.detail else { return None };
        if target != 0 {
            image.target = target;
        }
        match update {
            ObjectUpdate::TextureLevel => image.set_level(self.call, face),
            ObjectUpdate::Mipmaps => image.add_mipmaps(),
            _ => image.set_storage(self.call),
        }
        let bytes = image.bytes();
        note_first_use(object, self.call, self.frame_start, self.created);
        self.reporter.resize(object, bytes);
        Some(())
    }

    /// A sync object is labelled by a function of its own. Any other follows an enum for its kind.
    fn label(&mut self, named: Option<&Operand>) -> Option<()> {
        let call = self.call;
        let (kind, name) = match named {
            Some(sync) => (sync.kind, call.word(0)?),
            None => (Kind::of_identifier(call.word(0)? as u32)?, call.word(1)?),
        };
        let space = if kind.is_per_context() { &mut self.context.objects } else { &mut *self.shared };
        let object = space.get_or_add(call, (kind, name), self.limits, self.reporter)?;
        self.reporter.label(object, call.named("label")?.kept());
        Some(())
    }

    fn update_program(&mut self, update: ObjectUpdate) -> Option<()> {
        let name = self.call.word(0)?;
        let mut program = match &self.shared.get(Kind::PROGRAM, name)?.detail {
            Detail::Program(program) => program.clone(),
            _ => Box::default(),
        };
        match update {
            ObjectUpdate::AttachShader if program.attached.len() < MOST_ATTACHED => {
                program.attached.push(as_shader(self.shared.get(Kind::SHADER, self.call.word(1)?)?));
            }
            ObjectUpdate::DetachShader => {
                program.attached.retain(|shader| Some(shader.handle) != self.call.word(1))
            }
            ObjectUpdate::LinkProgram => {
                // A shader may have been named since it was attached, or deleted.
                for shader in &mut program.attached {
                    if let Some(object) = self.shared.get(Kind::SHADER, shader.handle) {
                        shader.label = object.label.clone();
                    }
                }
                program.linked = Some(program.attached[..].into());
            }
            _ => {}
        }
        let object = self.shared.get(Kind::PROGRAM, name)?;
        object.detail = Detail::Program(program);
        if update == ObjectUpdate::LinkProgram {
            self.reporter.tell(Change::Linked(object));
        }
        Some(())
    }
}
