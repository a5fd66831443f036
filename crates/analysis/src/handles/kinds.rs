//! The kinds of objects: OpenGL's few, and those of Vulkan's that a capture mentions.

use framelight_api::{Api, Object, gl};

/// Stands for a name in a [`Kinds`]. OpenGL's are the same in all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind(u16);

const GL_KINDS: [(&str, Object); 12] = [
    ("buffer", Object::Buffer),
    ("texture", Object::Texture),
    ("program", Object::Program),
    ("shader", Object::Program),
    ("renderbuffer", Object::Renderbuffer),
    ("sampler", Object::Sampler),
    ("sync", Object::Sync),
    ("framebuffer", Object::Framebuffer),
    ("vertex-array", Object::VertexArray),
    ("query", Object::Query),
    ("pipeline", Object::Pipeline),
    ("transform-feedback", Object::TransformFeedback),
];

impl Kind {
    pub const BUFFER: Self = Self(0);
    pub const TEXTURE: Self = Self(1);
    pub const PROGRAM: Self = Self(2);
    pub const SHADER: Self = Self(3);
    pub const RENDERBUFFER: Self = Self(4);

    /// `None` for what is only a part of an object, such as a uniform's location.
    pub fn of_gl(object: Object) -> Option<Self> {
        GL_KINDS.iter().position(|&(_, known)| known == object).map(|place| Self(place as u16))
    }

    /// The kind that an enum of `glObjectLabel` or `glLabelObjectEXT` names.
    pub fn of_identifier(identifier: u32) -> Option<Self> {
        Self::of_gl(match identifier {
            gl::SHADER | gl::SHADER_OBJECT_EXT => return Some(Self::SHADER),
            gl::BUFFER | gl::BUFFER_OBJECT_EXT => Object::Buffer,
            gl::TEXTURE => Object::Texture,
            gl::PROGRAM | gl::PROGRAM_OBJECT_EXT => Object::Program,
            gl::RENDERBUFFER => Object::Renderbuffer,
            gl::SAMPLER => Object::Sampler,
            gl::FRAMEBUFFER => Object::Framebuffer,
            gl::VERTEX_ARRAY | gl::VERTEX_ARRAY_OBJECT_EXT => Object::VertexArray,
            gl::QUERY | gl::QUERY_OBJECT_EXT => Object::Query,
            gl::PROGRAM_PIPELINE | gl::PROGRAM_PIPELINE_OBJECT_EXT => Object::Pipeline,
            gl::TRANSFORM_FEEDBACK => Object::TransformFeedback,
            _ => return None,
        })
    }

    /// Tells the kinds of one [`Kinds`] apart.
    pub fn number(self) -> u32 {
        self.0.into()
    }

    pub fn api(self) -> Api {
        if self.gl_name().is_some() { Api::Gl } else { Api::Vulkan }
    }

    pub fn gl_name(self) -> Option<&'static str> {
        Some(GL_KINDS.get(usize::from(self.0))?.0)
    }

    pub fn is_per_context(self) -> bool {
        GL_KINDS.get(usize::from(self.0)).is_some_and(|(_, object)| object.is_per_context())
    }

    /// The kind among whose handles this one's are found. Shaders and programs share their names.
    pub fn namespace(self) -> Self {
        if self == Self::SHADER { Self::PROGRAM } else { self }
    }
}

#[derive(Clone, Default)]
pub struct Kinds {
    /// Those that follow OpenGL's.
    vulkan: Vec<String>,
}

/// The extensions' suffixes, which only some names of a type have.
const AUTHORS: [&str; 9] = ["KHR", "EXT", "NV", "NVX", "AMD", "ARM", "INTEL", "FUCHSIA", "QCOM"];

/// Turns `VkImageView` into `image-view`, and `VkSwapchainKHR` into `swapchain`.
fn name_of_type(type_name: &str) -> String {
    let stem = type_name.trim_start_matches("Vk");
    let stem = AUTHORS.iter().find_map(|author| stem.strip_suffix(author)).unwrap_or(stem);
    if stem == "DeviceMemory" {
        return "memory".into();
    }
    let mut name = String::new();
    for letter in stem.chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('-');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

/// Turns `VK_OBJECT_TYPE_IMAGE_VIEW` or `VK_DEBUG_REPORT_OBJECT_TYPE_IMAGE_VIEW_EXT` into `image-view`.
fn name_of_enum(enum_name: &str) -> Option<String> {
    let (_, stem) = enum_name.split_once("OBJECT_TYPE_")?;
    if stem.starts_with("DEVICE_MEMORY") {
        return Some("memory".into());
    }
    let words: Vec<_> = stem.split('_').filter(|word| !AUTHORS.contains(word)).collect();
    Some(words.join("-").to_ascii_lowercase())
}

impl Kinds {
    pub fn name(&self, kind: Kind) -> &str {
        kind.gl_name().unwrap_or_else(|| &self.vulkan[usize::from(kind.0) - GL_KINDS.len()])
    }

    fn find(&self, name: &str) -> Option<Kind> {
        let place = self.vulkan.iter().position(|known| known == name)?;
        Some(Kind((GL_KINDS.len() + place) as u16))
    }

    /// `None` once there are far more than Vulkan has, which only a made-up capture can bring about.
    fn add(&mut self, name: String) -> Option<Kind> {
        const MOST_KINDS: usize = 1000;
        if self.find(&name).is_none() && self.vulkan.len() < MOST_KINDS {
            self.vulkan.push(name.clone());
        }
        self.find(&name)
    }

    /// For a type of Vulkan's handles, such as `VkImage`.
    pub fn add_type(&mut self, type_name: &str) -> Option<Kind> {
        self.add(name_of_type(type_name))
    }

    /// For a value of `VkObjectType` or `VkDebugReportObjectTypeEXT`.
    pub fn add_enum(&mut self, enum_name: &str) -> Option<Kind> {
        self.add(name_of_enum(enum_name)?)
    }

    /// Whether handles of this type of Vulkan's are of that kind.
    pub fn is_of_type(&self, kind: Kind, type_name: &str) -> bool {
        kind.api() == Api::Vulkan && self.name(kind) == name_of_type(type_name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_and_its_two_enums_are_one_kind() {
        for (name, type_name, enum_stem) in [
            ("image-view", "VkImageView", "IMAGE_VIEW"),
            ("memory", "VkDeviceMemory", "DEVICE_MEMORY"),
            ("swapchain", "VkSwapchainKHR", "SWAPCHAIN_KHR"),
            ("buffer", "VkBuffer", "BUFFER"),
        ] {
            let mut kinds = Kinds::default();
            let kind = kinds.add_type(type_name).unwrap();
            assert_eq!((kinds.name(kind), kind.api()), (name, Api::Vulkan));
            assert_eq!(kinds.add_enum(&format!("VK_OBJECT_TYPE_{enum_stem}")), Some(kind));
            assert_eq!(kinds.add_enum(&format!("VK_DEBUG_REPORT_OBJECT_TYPE_{enum_stem}_EXT")), Some(kind));
        }
    }
}
