//! Names what a slow compile was about: the pipeline or the program, its shaders, and the cache.

use super::sentence::quoted;
use crate::calls::{remark_on, with_call};
use crate::handles::{Kind, Labels};
use framelight_api::{Creates, Meaning, Object, Purpose};
use framelight_capture::{ApiName, Call, CallId, Capture, Node, Observation, Topic};
use serde::Serialize;
use std::fmt;

/// A pipeline for ray tracing may have thousands.
const MOST_SHADERS: usize = 6;

#[derive(Clone, Copy, PartialEq, Serialize, ts_rs::TS)]
#[serde(rename_all = "lowercase")]
pub enum CacheOutcome {
    Hit,
    Miss,
    /// The program gave no pipeline cache.
    Unused,
    Unknown,
}

#[derive(Serialize, ts_rs::TS)]
pub struct CompiledShader {
    pub stage: Option<String>,
    /// OpenGL's name for it.
    pub handle: Option<String>,
    pub label: Option<String>,
    /// Only Vulkan has a choice of them.
    pub entry_point: Option<String>,
}

#[derive(Serialize, ts_rs::TS)]
pub struct Compiled {
    /// `pipeline`, `program`, `shader` or `shader-module`.
    pub kind: &'static str,
    /// As `dump` shows it.
    pub handle: Option<String>,
    pub label: Option<String>,
    /// The first few, of `shader_count`.
    pub shaders: Vec<CompiledShader>,
    pub shader_count: usize,
    /// Only for Vulkan's pipelines.
    pub cache: Option<CacheOutcome>,
}

/// Turns `VK_SHADER_STAGE_CLOSEST_HIT_BIT_KHR` into `closest hit`.
fn stage_name(stage: &Node) -> Option<String> {
    let (name, _) = stage.name()?.strip_prefix("VK_SHADER_STAGE_")?.split_once("_BIT")?;
    Some(name.replace('_', " ").to_lowercase())
}

fn text(node: &Node, member: &str) -> Option<String> {
    Some(String::from_utf8_lossy(node.member(member)?.text()?).into())
}

/// For a stage of a pipeline, or a shader object's create info.
fn vulkan_shader(call: &Call, labels: &Labels, stage: &Node) -> CompiledShader {
    let of_module =
        || labels.of_vulkan(call, "VkShaderModule", stage.member("module")?.word()?).map(String::from);
    let chained = || text(stage.chained("VkDebugUtilsObjectNameInfoEXT")?, "pObjectName");
    CompiledShader {
        stage: stage.member("stage").and_then(stage_name),
        handle: None,
        label: of_module().or_else(chained),
        entry_point: text(stage, "pName"),
    }
}

impl Compiled {
    /// What the call with this id compiles, links or asks about.
    pub fn by_call(capture: &Capture, labels: &Labels, id: CallId) -> Option<Self> {
        with_call(capture, id, |call| match call.signature.api {
            ApiName::Vulkan => Self::of_vulkan(capture, labels, &call),
            _ => Self::of_gl(labels, &call),
        })?
    }

    /// The program or the shader is the call's first argument.
    fn of_gl(labels: &Labels, call: &Call) -> Option<Self> {
        let first = framelight_api::named(&call.signature.name)?.params.first()?;
        if first.kind.element()?.meaning != Meaning::Name(Object::Program) {
            return None;
        }
        let name = call.word(0)?;
        let identity = labels.gl_identity(call, Kind::PROGRAM, name)?;
        let all = identity.shaders.as_deref().unwrap_or_default();
        let shaders = all.iter().take(MOST_SHADERS).map(|shader| CompiledShader {
            stage: shader.stage.map(String::from),
            handle: Some(shader.handle.to_string()),
            label: shader.label.as_deref().map(String::from),
            entry_point: None,
        });
        Some(Self {
            kind: if all.iter().any(|shader| shader.handle == name) { "shader" } else { "program" },
            handle: Some(name.to_string()),
            label: identity.label.as_deref().map(String::from),
            shaders: shaders.collect(),
            shader_count: all.len(),
            cache: None,
        })
    }

    fn of_vulkan(capture: &Capture, labels: &Labels, call: &Call) -> Option<Self> {
        let output = call.arguments().last()?;
        let framelight_capture::Meaning::Handle(type_name) = &output.param.meaning else { return None };
        let feedback = remark_on(capture, call.id, Topic::PipelineCache).map(|remark| remark.observation());
        let (place, was_hit) = match feedback {
            Some(Observation::PipelineCache { slowest, was_hit }) => (slowest as usize, Some(was_hit)),
            // Nothing tells which of several took the time.
            _ if output.elements().count() > 1 => return None,
            _ => (0, None),
        };
        let infos = call.named("pCreateInfos").and_then(|infos| call.names.tree(&infos));
        let info = infos.as_ref().and_then(|infos| infos.items().get(place));
        let is_pipeline = Purpose::of(&call.signature.name).creates == Some(Creates::Pipelines);
        let stages = match info {
            None => &[],
            Some(info) if !is_pipeline => std::slice::from_ref(info),
            Some(info) => {
                info.member("stage").map(std::slice::from_ref).or(info.member("pStages").map(Node::items))?
            }
        };
        let has_cache = call.named("pipelineCache").is_some_and(|cache| cache.number.word() != 0);
        let cache = match was_hit {
            Some(true) => CacheOutcome::Hit,
            _ if !has_cache => CacheOutcome::Unused,
            Some(false) => CacheOutcome::Miss,
            None => CacheOutcome::Unknown,
        };
        let handle = output.elements().nth(place).map(|number| number.word()).filter(|&handle| handle != 0);
        Some(Self {
            kind: match info {
                _ if is_pipeline => "pipeline",
                Some(_) => "shader",
                None => "shader-module",
            },
            handle: handle.map(|handle| format!("{handle:#x}")),
            label: handle.and_then(|handle| labels.of_vulkan(call, type_name, handle)).map(String::from),
            shaders: stages
                .iter()
                .take(MOST_SHADERS)
                .map(|stage| vulkan_shader(call, labels, stage))
                .collect(),
            shader_count: stages.len(),
            cache: is_pipeline.then_some(cache),
        })
    }
}

/// Such as "fragment shader `water.frag` at `main`" or "vertex shader 5".
impl fmt::Display for CompiledShader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(stage) = &self.stage {
            write!(f, "{stage} ")?;
        }
        f.write_str("shader")?;
        if let Some(name) = self.label.as_deref().map(quoted).or(self.handle.clone()) {
            write!(f, " {name}")?;
        }
        match &self.entry_point {
            Some(entry_point) => write!(f, " at {}", quoted(entry_point)),
            None => Ok(()),
        }
    }
}

/// Such as "pipeline `water` (vertex shader at `main`, fragment shader at `main`), which was not in the cache".
impl fmt::Display for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [shader] = &self.shaders[..]
            && shader.handle.is_some()
            && shader.handle == self.handle
        {
            return shader.fmt(f);
        }
        match self.label.as_deref().map(quoted).or(self.handle.clone()) {
            Some(name) => write!(f, "{} {name}", self.kind)?,
            None => write!(f, "a {}", self.kind)?,
        }
        let mut shaders: Vec<_> = self.shaders.iter().map(ToString::to_string).collect();
        if self.shader_count > shaders.len() {
            shaders.push(format!("and {} more", self.shader_count - shaders.len()));
        }
        if !shaders.is_empty() {
            write!(f, " ({})", shaders.join(", "))?;
        }
        f.write_str(match self.cache {
            None => "",
            Some(CacheOutcome::Hit) => ", which was in the pipeline cache",
            Some(CacheOutcome::Miss) => ", which was not in the pipeline cache",
            Some(CacheOutcome::Unused) => ", built with no pipeline cache",
            Some(CacheOutcome::Unknown) => ", and whether it was in the pipeline cache is unknown",
        })
    }
}
