//! The state after a call. As JSON, it is what `state --json` prints.

mod changes;
mod files;
pub(crate) mod members;

pub use changes::Change;
pub use files::Files;

use framelight_capture::{CallId, FrameNumber};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Values by the names that the API's specification gives them. Some are groups of more.
pub type Settings = Map<String, Value>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct State {
    pub call: CallId,
    /// `None` after the last present.
    pub frame: Option<FrameNumber>,
    pub parameters: Settings,
    /// Only Vulkan has these.
    #[serde(flatten)]
    pub bindings: Option<Bindings>,
    /// The source of each stage.
    pub shaders: IndexMap<String, String>,
    /// What `replay --shader` calls each of them.
    pub shader_ids: IndexMap<String, String>,
    pub uniforms: Settings,
    pub buffers: IndexMap<String, Buffer>,
    pub textures: IndexMap<String, Picture>,
    pub framebuffer: IndexMap<String, Picture>,
    /// What differs from the state at the call `since`, if that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Vec<Change>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<CallId>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bindings {
    /// What it was made from, with the parts of its libraries.
    pub pipeline: Settings,
    /// Those that the shaders use, by names such as `set 0, binding 1`.
    pub descriptors: IndexMap<String, Descriptor>,
    pub push_constants: Option<PushConstants>,
}

/// Handles are in hexadecimal, with their labels. What does not apply to its type is left out.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Descriptor {
    #[serde(rename = "type")]
    pub kind: String,
    /// What the shaders call it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variable: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buffer: Option<String>,
    /// With its dynamic offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampler: Option<Value>,
    /// An inline uniform block's bytes, in hexadecimal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<String>,
    /// Why it cannot be shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
}

/// Their types are not known, so each four bytes are given both ways.
#[derive(Clone, Serialize, Deserialize)]
pub struct PushConstants {
    pub hex: String,
    pub floats: Vec<Value>,
    pub integers: Vec<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Buffer {
    pub bound_to: Vec<String>,
    pub bytes: Option<u64>,
    /// In Vulkan, only a part of a buffer is bound: these are its handle, and where that part begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    #[serde(flatten)]
    pub contents: Option<BufferContents>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BufferContents {
    pub hash: String,
    /// Its name in the folder, if there is one.
    pub file: Option<String>,
}

/// Its planes lie one above the other, from the top: for each layer, each sample.
#[derive(Clone, Serialize, Deserialize)]
pub struct Picture {
    pub width: u32,
    pub height: u32,
    pub depth: u32,
    /// Absent if there is one, or if the picture is their mean.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<u32>,
    /// How many a buffer has. They wrap at `width`, and zeros fill the last row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub texels: Option<u64>,
    pub format: String,
    /// Why it has no contents.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
    #[serde(flatten)]
    pub contents: Option<PictureContents>,
    /// OpenGL's name for a texture, or Vulkan's handle for an image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Value>,
    /// What `pixel --target` calls a colour attachment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PictureContents {
    pub channels: usize,
    pub hash: String,
    /// The names in the folder, if there is one, of a PNG and of the exact values.
    pub file: Option<String>,
    pub values_file: Option<String>,
}
