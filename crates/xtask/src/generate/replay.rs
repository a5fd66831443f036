//! What running a call again takes: its objects, its bulk data, and whether it can be done.

use super::by_name::{contains_any, starts_with_any};
use super::hook::Replay;
use super::registry::{Command, Declaration};

/// These bring in memory, images or handles from outside the calls.
const FROM_OUTSIDE: [&str; 22] = [
    "EGLImageTarget",
    "ImportMemory",
    "ImportSemaphore",
    "ImportSync",
    "StorageMem",
    "StorageExternal",
    "SignalSemaphore",
    "WaitSemaphore",
    "VDPAU",
    "VkImage",
    "HandleResident",
    "HandleNonResident",
    "Handleui64",
    "BufferResident",
    "AddressRange",
    "ObjectBufferATI",
    "BindTexImage",
    "UseXFont",
    "CopyContext",
    "VideoCapture",
    "MapTexture2D",
    "glXCopyImage",
];

/// A replay repeats these of Vulkan's questions, since later calls use their answers or rely on what they told.
const NEEDED_ANSWERS: [&str; 12] = [
    "vkGetAccelerationStructureDeviceAddress",
    "vkGetBufferDeviceAddress",
    "vkGetDescriptorEXT",
    "vkGetDescriptorSetLayoutBindingOffset",
    "vkGetDescriptorSetLayoutSize",
    "vkGetDeviceQueue",
    "vkGetEventStatus",
    "vkGetFenceStatus",
    "vkGetImageSubresourceLayout",
    "vkGetQueryPoolResults",
    "vkGetRayTracingShaderGroupHandlesKHR",
    "vkGetSemaphoreCounterValue",
];

/// Vulkan's commands with these in their names change no picture, or do what added calls tell of.
const WITHOUT_EFFECT: [&str; 32] = [
    "AntiLag",
    "Checkpoint",
    "CopyImageToMemory",
    "DebugMarkerSetObject",
    "DebugUtilsObject",
    "Deferred",
    "DescriptorSetWithTemplate",
    "DescriptorUpdateTemplate",
    "Display",
    "FullScreenExclusive",
    "HdrMetadata",
    "ImportFence",
    "ImportSemaphore",
    "Latency",
    "LocalDimming",
    "MapMemory",
    "MappedMemoryRanges",
    "MemoryPriority",
    "OutOfBand",
    "PerfHint",
    "PerformanceApi",
    "PerformanceConfiguration",
    "PipelineCache",
    "PresentTiming",
    "PrivateData",
    "ProfilingLock",
    "RegisterDeviceEvent",
    "ReleaseSwapchainImages",
    "TrimCommandPool",
    "UnmapMemory",
    "ValidationCache",
    "WaitForPresent",
];

/// These need data or queues that a capture does not hold.
const NOT_HELD: [&str; 17] = [
    "BindSparse",
    "CuFunction",
    "CuLaunch",
    "CuModule",
    "Cuda",
    "DataGraph",
    "Gpa",
    "Micromap",
    "OpticalFlow",
    "PipelineBinar",
    "SharedSwapchains",
    "Tensor",
    "Video",
    "vkBindAccelerationStructureMemory",
    "vkBuildAccelerationStructures",
    "vkCopyAccelerationStructure",
    "vkCopyMemoryToAccelerationStructure",
];

fn vulkan_class(command: &Command, has_unknown_input: bool) -> Replay {
    let name = command.proto.name.as_str();
    let subject = command.params.first().and_then(|first| first.handle.as_deref());
    let is_of_device = matches!(subject, Some("VkDevice" | "VkQueue" | "VkCommandBuffer"));
    match name {
        "vkCreateInstance" | "vkCreateDevice" | "vkGetSwapchainImagesKHR" => Replay::Run,
        _ if starts_with_any(name, &NEEDED_ANSWERS) => Replay::Run,
        _ if !is_of_device || name.starts_with("vkGet") || contains_any(name, &WITHOUT_EFFECT) => {
            Replay::Skip
        }
        _ if has_unknown_input || contains_any(name, &NOT_HELD) => Replay::Unsupported,
        _ => Replay::Run,
    }
}

/// `has_unknown_input` is for a pointer whose memory is read, and whose size there is no rule for.
pub fn class(command: &Command, reads_back: bool, has_unknown_input: bool) -> Replay {
    let name = command.proto.name.as_str();
    let asks = starts_with_any(name, &["glGet", "glIs", "glAre", "glCheck"]);
    // These answer into a buffer object, or with a number that later calls use.
    let answers = ["GetQueryObject", "GetQueryBufferObject", "GetUniformLocation", "GetUniformBlockIndex"];
    let is_needed = reads_back
        || contains_any(name, &answers)
        || ["glGetProgramResourceLocation", "glGetProgramResourceIndex"].contains(&name);
    match command.api {
        "Vulkan" => vulkan_class(command, has_unknown_input),
        _ if asks && !is_needed => Replay::Skip,
        _ if contains_any(name, &FROM_OUTSIDE) => Replay::Unsupported,
        "Gl" if contains_any(name, &["DebugMessageCallback", "GREMEDY"]) => Replay::Skip,
        "Gl" if has_unknown_input => Replay::Unsupported,
        "Gl" => Replay::Run,
        _ => Replay::Skip,
    }
}

/// The kind of object that a parameter names, as a variant of `Object`.
pub fn object(command: &Command, declaration: &Declaration) -> Option<String> {
    let function = command.proto.name.as_str();
    let name = declaration.name.as_str();
    let is_assembly = function.starts_with("glNamedProgram")
        || function.starts_with("glGetNamedProgram")
        || function.contains("Program")
            && !function.contains("Uniform")
            && (function.ends_with("ARB") || function.ends_with("NV"));
    let kind_at = |param| Some(format!("OfKind({})", command.position(param)?));
    let object = match (declaration.class.as_deref(), name) {
        _ if command.api != "Gl" => return None,
        _ if declaration.base == "GLhandleARB" => "Program",
        _ if declaration.base == "GLsync" || name == "ptr" && function.contains("ObjectPtrLabel") => "Sync",
        (Some("program"), _) if is_assembly => return None,
        (Some("program" | "shader"), _) => "Program",
        (Some("buffer"), _) => "Buffer",
        (Some("texture"), _) => "Texture",
        (Some("renderbuffer"), _) => "Renderbuffer",
        (Some("sampler"), _) => "Sampler",
        (Some("framebuffer"), _) => "Framebuffer",
        (Some("vertex array"), _) => "VertexArray",
        (Some("query"), _) => "Query",
        (Some("program pipeline"), _) => "Pipeline",
        (Some("transform feedback"), _) => "TransformFeedback",
        (_, "id") if function.starts_with("glBeginConditionalRender") => "Query",
        (_, "location") if function.contains("Uniform") => "Location",
        (_, "uniformBlockIndex") => "UniformBlock",
        (_, "storageBlockIndex") => "StorageBlock",
        (_, "srcName") => return kind_at("srcTarget"),
        (_, "dstName") => return kind_at("dstTarget"),
        (_, "name") if function.starts_with("glObjectLabel") => return kind_at("identifier"),
        (_, "object") if function == "glLabelObjectEXT" => return kind_at("type"),
        _ => return None,
    };
    Some(object.into())
}

/// The `Kind` of a pointer to bulk data.
pub fn payload(command: &Command, declaration: &Declaration) -> Option<String> {
    let function = command.proto.name.as_str();
    let name = declaration.name.as_str();
    let at = |name: &str| command.position(name).filter(|&at| command.params[at].stars == 0);
    let any = |names: &[&str]| names.iter().find_map(|name| at(name));
    let extents: Vec<_> = ["width", "height", "depth"].into_iter().filter_map(at).collect();
    let is_bulk = ["data", "pixels", "bits", "image", "img", "table", "binary"].contains(&name)
        && (declaration.base.as_str(), declaration.stars) == ("void", 1);
    let size = match (name, at("format").zip(at("type"))) {
        _ if command.api != "Gl" || declaration.stars == 0 => return None,
        ("pointer", _) if declaration.is_const && declaration.stars == 1 && at("stride").is_some() => {
            "Vertices".into()
        }
        ("indices", _) if declaration.base == "void" && declaration.stars == 1 => {
            format!("Indices {{ count: {}, component: {} }}", at("count")?, at("type")?)
        }
        ("indices", _) if declaration.base == "void" => format!(
            "IndexLists {{ counts: {}, component: {}, draws: {} }}",
            command.position("count")?,
            at("type")?,
            any(&["drawcount", "primcount"])?
        ),
        ("indirect", _) if !function.ends_with("NV") => {
            let count = at("stride").filter(|_| !function.contains("Count")).map(|stride| stride - 1);
            format!(
                "Indirect {{ bytes: {}, count: {count:?} }}",
                if function.contains("Elements") { 20 } else { 16 }
            )
        }
        ("lists", _) if function == "glCallLists" => "Lists { count: 0, component: 1 }".into(),
        ("bitmap" | "mask" | "pattern", _) if contains_any(function, &["glBitmap", "PolygonStipple"]) => {
            format!("Bitmap {{ extents: &{extents:?} }}")
        }
        _ if !is_bulk => return None,
        (_, Some((format, component))) if function.starts_with("glClear") => {
            format!("Pixel {{ format: {format}, component: {component} }}")
        }
        (_, Some((format, component))) if !extents.is_empty() => {
            format!("Pixels {{ format: {format}, component: {component}, extents: &{extents:?} }}")
        }
        (_, Some((format, component))) if at("level").is_some() => {
            format!("Level {{ format: {format}, component: {component} }}")
        }
        _ if function.starts_with("glCompressed") => {
            format!("Compressed {{ bytes: {}, extents: &{extents:?} }}", at("imageSize")?)
        }
        _ => format!("Bytes({})", any(&["imageSize", "size", "length"])?),
    };
    Some(format!("{}({size})", if declaration.is_const { "Payload" } else { "Readback" }))
}
