//! What a handle stands for: the kind of its object, and what that object was called at the time.

mod kinds;
mod labels;

pub use kinds::{Kind, Kinds};
pub use labels::{HandleKey, Identity, Labels, Shader, SpaceId, ThreadSpaces};
