//! What a pipeline or some shader objects were made from.

use super::arguments::{Arguments, Members, settings, value};
use super::bound::Program;
use super::in_memory::HeapMapping;
use crate::state::Settings;
use framelight_api::VulkanHandle;
use framelight_capture::{Node, Payloads};
use framelight_history::vulkan::{History, Origin};
use serde_json::Value;

/// Libraries of libraries are followed this deep.
const MOST_NESTING: usize = 8;

pub struct Stage {
    /// Such as `fragment`.
    pub name: String,
    pub entry: String,
    /// It is empty if the capture does not have it.
    pub code: Vec<u8>,
    pub mappings: Vec<HeapMapping>,
}

#[derive(Default)]
pub struct Pipeline {
    pub settings: Settings,
    pub stages: Vec<Stage>,
}

pub struct Describer<'a, 'b> {
    pub arguments: &'b Arguments<'a>,
    pub history: &'a History,
    pub payloads: Payloads<'a>,
}

/// A handle in hexadecimal, with its label.
pub fn handle_text(history: &History, kind: VulkanHandle, handle: u64) -> String {
    match history.label((kind, handle)) {
        Some(label) => format!("{handle:#x} \"{label}\""),
        None => format!("{handle:#x}"),
    }
}

/// `VK_SHADER_STAGE_RAYGEN_BIT_KHR` becomes `raygen`.
fn stage_name(stage: &Node) -> String {
    let name = stage.name().unwrap_or("unknown").trim_start_matches("VK_SHADER_STAGE_");
    name.split("_BIT").next().unwrap_or(name).replace('_', " ").to_lowercase()
}

impl<'a> Describer<'a, '_> {
    fn code(&mut self, info: &Node) -> Vec<u8> {
        let Node::Data { kept, pieces, .. } = info.part("pCode") else { return Vec::new() };
        let mut code = kept.to_vec();
        for piece in pieces.iter().map_while(|hash| self.payloads.piece(hash)) {
            code.extend_from_slice(&piece);
        }
        code
    }

    fn add_stage(&mut self, pipeline: &mut Pipeline, info: &Node, code: Vec<u8>) {
        let kind = stage_name(info.part("stage"));
        // Ray tracing has any number of each kind.
        let earlier = pipeline.stages.iter().filter(|stage| stage.name.starts_with(&kind)).count();
        let name = if earlier == 0 { kind } else { format!("{kind} {earlier}") };
        let entry = String::from_utf8_lossy(info.part("pName").text().unwrap_or_default()).into();
        let specialization = value(info.part("pSpecializationInfo"));
        if !specialization.is_null() {
            pipeline.settings.insert(format!("specialization of {name}"), specialization);
        }
        let mappings = info
            .chained("VkShaderDescriptorSetAndBindingMappingInfoEXT")
            .map_or(&[][..], |link| link.part("pMappings").items());
        pipeline.stages.push(Stage {
            name,
            entry,
            code,
            mappings: mappings.iter().map(HeapMapping::of).collect(),
        });
    }

    /// The info that an object was made from, among those of a call that may make several.
    fn with_info(&mut self, origin: Origin<'a>, action: impl FnOnce(&mut Self, &Node<'a>)) {
        let creation = self.arguments.of(origin.call);
        action(
            self,
            creation.part("pCreateInfos").items().get(origin.index).unwrap_or(creation.part("pCreateInfo")),
        );
    }

    fn add_pipeline(&mut self, pipeline: &mut Pipeline, origin: Origin<'a>, depth: usize) {
        self.with_info(origin, |this, info| {
            let libraries =
                info.chained("VkPipelineLibraryCreateInfoKHR").map(|link| link.numbers("pLibraries"));
            for library in libraries.unwrap_or_default().into_iter().filter(|_| depth < MOST_NESTING) {
                if let Some(library) = this.history.origin_within(origin, (VulkanHandle::VkPipeline, library))
                {
                    this.add_pipeline(pipeline, library, depth + 1);
                }
            }
            for (name, setting) in settings(info) {
                let is_about_parts =
                    name.contains("Library") || name.contains("Feedback") || name.starts_with("basePipeline");
                if !is_about_parts && !["stage", "stageCount", "pStages"].contains(&name.as_str()) {
                    merge(pipeline.settings.entry(name).or_insert(Value::Null), setting);
                }
            }
            for stage in info.part("pStages").items().iter().chain(info.member("stage")) {
                let mut code = stage
                    .chained("VkShaderModuleCreateInfo")
                    .map(|module| this.code(module))
                    .unwrap_or_default();
                if let Some(module) =
                    this.history.origin_within(origin, (VulkanHandle::VkShaderModule, stage.number("module")))
                {
                    this.with_info(module, |this, info| code = this.code(info));
                }
                this.add_stage(pipeline, stage, code);
            }
        });
    }

    pub fn describe(&mut self, program: &Program) -> Pipeline {
        let mut pipeline = Pipeline::default();
        if let Some(origin) = self.history.origin((VulkanHandle::VkPipeline, program.pipeline)) {
            pipeline.settings.insert(
                "handle".into(),
                handle_text(self.history, VulkanHandle::VkPipeline, program.pipeline).into(),
            );
            self.add_pipeline(&mut pipeline, origin, 0);
        }
        for &shader in program.shaders.values() {
            let Some(origin) = self.history.origin((VulkanHandle::VkShaderEXT, shader)) else { continue };
            self.with_info(origin, |this, info| {
                let handle = handle_text(this.history, VulkanHandle::VkShaderEXT, shader);
                pipeline.settings.insert(format!("{} shader", stage_name(info.part("stage"))), handle.into());
                let code = this.code(info);
                this.add_stage(&mut pipeline, info, code);
            });
        }
        pipeline
    }
}

/// Each library has its own part of a structure, and its own dynamic states.
fn merge(into: &mut Value, part: Value) {
    match (into, part) {
        (Value::Object(into), Value::Object(part)) => {
            for (name, value) in part {
                merge(into.entry(name).or_insert(Value::Null), value);
            }
            if let Some(count) = into.get("pDynamicStates").and_then(Value::as_array).map(Vec::len) {
                into.insert("dynamicStateCount".into(), count.into());
            }
        }
        (Value::Array(into), Value::Array(part))
            if part.iter().all(|item| item.as_str().is_some_and(|name| name.contains("DYNAMIC_STATE"))) =>
        {
            let new: Vec<_> = part.into_iter().filter(|item| !into.contains(item)).collect();
            into.extend(new);
        }
        (into, part) if part == 0 && !into.is_null() => {}
        (into, part) => *into = part,
    }
}
