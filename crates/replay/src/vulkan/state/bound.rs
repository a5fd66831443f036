//! Works out what is bound at a command, from the commands before it.

use super::super::tracking::Tracking;
use super::arguments::{Arguments, Members, settings};
use super::{Place, hook_of};
use crate::state::Settings;
use ash::vk::{self, DescriptorType, ImageAspectFlags as Aspect, PipelineBindPoint as Point};
use framelight_api::{Vk, VulkanHandle};
use framelight_capture::Node;
use framelight_history::Call;
use framelight_history::vulkan::Set;
use framelight_snapshot::vulkan::Command;
use framelight_structures::decoder::{AsRecorded, Decoder};
use framelight_structures::native::{at, list, list_at};
use std::collections::BTreeMap;

/// No device has more bytes of push constants.
const MOST_PUSHED_BYTES: usize = 1 << 16;

pub struct Attachment {
    /// Such as `color 0`.
    pub role: String,
    pub view: u64,
    pub aspect: Aspect,
    /// A colour attachment that the pass clears as it begins.
    pub is_cleared: bool,
}

#[derive(Clone, Copy)]
pub struct BufferRange {
    pub buffer: u64,
    pub offset: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct BoundSet {
    pub set: Set,
    /// By binding and element.
    pub dynamic_offsets: BTreeMap<(u32, u32), u64>,
    pub is_pushed: bool,
}

/// What graphics, compute and ray tracing each have of their own.
#[derive(Default)]
pub struct Program {
    pub pipeline: u64,
    /// Shader objects, by their stages.
    pub shaders: BTreeMap<u64, u64>,
    pub sets: BTreeMap<u32, BoundSet>,
    /// The sets that lie in descriptor buffers, each with its pipeline layout and its address.
    pub sets_in_memory: BTreeMap<u32, (u64, u64)>,
}

#[derive(Default)]
pub struct Bound {
    programs: BTreeMap<Point, Program>,
    /// That of the latest draw, dispatch or bind.
    pub point: Point,
    /// The arguments of the latest call of each function that sets state, and those of the command itself.
    pub parameters: Settings,
    /// By what they are bound to.
    pub buffers: BTreeMap<String, BufferRange>,
    pub pushed: Vec<u8>,
    /// Those of the latest pass, even if it has ended.
    pub attachments: Vec<Attachment>,
    /// That pass's left, top, width and height.
    pub area: [i64; 4],
    /// These are addresses.
    pub resource_heap: u64,
    pub sampler_heap: u64,
    descriptor_buffers: Vec<u64>,
    /// The attachments of each subpass that is yet to come, with the next one last.
    subpasses: Vec<Vec<Attachment>>,
}

fn point_of_stages(stages: u64) -> Vec<Point> {
    use vk::ShaderStageFlags as Stage;
    let stages = Stage::from_raw(stages as u32);
    let points = [
        (Stage::ALL_GRAPHICS | Stage::TASK_EXT | Stage::MESH_EXT, Point::GRAPHICS),
        (Stage::COMPUTE, Point::COMPUTE),
        (
            Stage::RAYGEN_KHR | Stage::ANY_HIT_KHR | Stage::CLOSEST_HIT_KHR | Stage::MISS_KHR,
            Point::RAY_TRACING_KHR,
        ),
    ];
    points.into_iter().filter(|&(own, _)| stages.intersects(own)).map(|(_, point)| point).collect()
}

/// The first form of a command names a bind point, and the second names stages.
fn points_of(arguments: &Node) -> Vec<Point> {
    match arguments.part("pipelineBindPoint").word() {
        Some(point) => vec![Point::from_raw(point as i32)],
        None => point_of_stages(arguments.number("stageFlags")),
    }
}

fn add_attachment(attachments: &mut Vec<Attachment>, role: String, view: u64, aspect: Aspect) {
    if view != 0 {
        attachments.push(Attachment { role, view, aspect, is_cleared: false });
    }
}

fn area_of(info: &Node) -> [i64; 4] {
    let area = info.part("renderArea");
    [("offset", "x"), ("offset", "y"), ("extent", "width"), ("extent", "height")]
        .map(|(part, side)| (area.part(part).number(side) as i32).into())
}

/// `described` has the attachment's `loadOp`.
fn note_clear(attachments: &mut [Attachment], view: u64, described: &Node) {
    for attachment in attachments.iter_mut().filter(|attachment| attachment.view == view) {
        attachment.is_cleared = described.number("loadOp") == vk::AttachmentLoadOp::CLEAR.as_raw() as u64;
    }
}

fn rendering_attachments(info: &Node) -> Vec<Attachment> {
    let mut attachments = Vec::new();
    for (index, color) in info.part("pColorAttachments").items().iter().enumerate() {
        add_attachment(&mut attachments, format!("color {index}"), color.number("imageView"), Aspect::COLOR);
        if info.number("flags") & u64::from(vk::RenderingFlags::RESUMING.as_raw()) == 0 {
            note_clear(&mut attachments, color.number("imageView"), color);
        }
        if color.number("resolveMode") != 0 {
            add_attachment(
                &mut attachments,
                format!("resolve {index}"),
                color.number("resolveImageView"),
                Aspect::COLOR,
            );
        }
    }
    add_attachment(
        &mut attachments,
        "depth".into(),
        info.part("pDepthAttachment").number("imageView"),
        Aspect::DEPTH,
    );
    add_attachment(
        &mut attachments,
        "stencil".into(),
        info.part("pStencilAttachment").number("imageView"),
        Aspect::STENCIL,
    );
    attachments
}

fn subpass_attachments(subpass: &Node, views: &[u64]) -> Vec<Attachment> {
    let view = |reference: &Node| {
        reference.part("attachment").word().and_then(|index| views.get(index as usize)).copied().unwrap_or(0)
    };
    let mut attachments = Vec::new();
    for (role, member) in [("color", "pColorAttachments"), ("resolve", "pResolveAttachments")] {
        for (index, reference) in subpass.part(member).items().iter().enumerate() {
            add_attachment(&mut attachments, format!("{role} {index}"), view(reference), Aspect::COLOR);
        }
    }
    for (role, aspect) in [("depth", Aspect::DEPTH), ("stencil", Aspect::STENCIL)] {
        add_attachment(&mut attachments, role.into(), view(subpass.part("pDepthStencilAttachment")), aspect);
    }
    attachments
}

impl Bound {
    pub fn at<'a>(arguments: &Arguments<'a>, tracking: &'a Tracking, place: &'a Place) -> Self {
        let mut bound = Self::default();
        let mut last = None;
        for stop in &place.stops {
            // A secondary inherits only the pass.
            bound = Self { attachments: bound.attachments, ..Self::default() };
            for call in stop.calls.iter().take(stop.count) {
                bound.follow(arguments, tracking, call);
                last = Some(call);
            }
        }
        if let Some(own @ Node::Structure { name, .. }) = last.map(|call| arguments.of(call)).as_ref() {
            bound.parameters.insert((*name).into(), settings(own).into());
            if name.contains("Indirect") && own.number("buffer") != 0 {
                let bytes =
                    Some(own.number("stride") * own.number("drawCount").max(own.number("maxDrawCount")))
                        .filter(|&bytes| bytes > 0);
                let range = BufferRange {
                    buffer: own.number("buffer"),
                    offset: own.number("offset"),
                    bytes: bytes.unwrap_or(vk::WHOLE_SIZE),
                };
                bound.buffers.insert("indirect".into(), range);
            }
        }
        if bound.point != Point::GRAPHICS {
            bound.attachments.clear();
            bound.buffers.retain(|name, _| name == "indirect");
        }
        bound
    }

    pub fn program(&self) -> Option<&Program> {
        self.programs.get(&self.point)
    }

    pub fn has_descriptors_in_memory(&self) -> bool {
        self.resource_heap != 0 || self.sampler_heap != 0 || !self.descriptor_buffers.is_empty()
    }

    fn place_sets(&mut self, info: &Node) {
        let places = info.numbers("pBufferIndices").into_iter().zip(info.numbers("pOffsets"));
        for (number, (buffer, offset)) in (info.number("firstSet") as u32..=u32::MAX).zip(places) {
            let address =
                self.descriptor_buffers.get(buffer as usize).map_or(0, |start| start.wrapping_add(offset));
            for point in points_of(info) {
                self.programs
                    .entry(point)
                    .or_default()
                    .sets_in_memory
                    .insert(number, (info.number("layout"), address));
            }
        }
    }

    pub fn follow<'a>(&mut self, all: &Arguments<'a>, tracking: &'a Tracking, call: Call<'a>) {
        use Command::*;
        let command = Command::of(call.function.into());
        let Some(name) = framelight_api::function(call.function.into()).map(|function| function.name) else {
            return;
        };
        match hook_of(call) {
            Some(Vk::CmdDraw | Vk::CmdDrawMesh) => self.point = Point::GRAPHICS,
            Some(Vk::CmdDispatch) => {
                self.point = if name.contains("TraceRays") { Point::RAY_TRACING_KHR } else { Point::COMPUTE }
            }
            _ => {}
        }
        let is_setting = name.starts_with("vkCmdSet") && !name.contains("Event");
        if command == Other && !is_setting {
            return;
        }
        let arguments = all.of(call);
        let info = arguments.later_form();
        match command {
            CmdSetDescriptorBufferOffsets | CmdSetDescriptorBufferOffsets2 => self.place_sets(info),
            _ if is_setting => drop(self.parameters.insert(name.into(), settings(&arguments).into())),
            CmdBindPipeline => {
                self.point = Point::from_raw(arguments.number("pipelineBindPoint") as i32);
                let program = self.programs.entry(self.point).or_default();
                program.pipeline = arguments.number("pipeline");
                program.shaders.clear();
            }
            CmdBindShaders => self.bind_shaders(&arguments),
            CmdBindDescriptorSets | CmdBindDescriptorSets2 => self.bind_sets(tracking, info),
            CmdPushDescriptorSet | CmdPushDescriptorSet2 => drop(self.push_set(call, info)),
            CmdBindDescriptorBuffers => {
                self.descriptor_buffers =
                    arguments.part("pBindingInfos").items().iter().map(|own| own.number("address")).collect()
            }
            CmdBindResourceHeap => self.resource_heap = info.part("heapRange").number("address"),
            CmdBindSamplerHeap => self.sampler_heap = info.part("heapRange").number("address"),
            CmdPushConstants | CmdPushConstants2 => self.push(info.number("offset"), info.part("pValues")),
            CmdPushData => self.push(info.number("offset"), info.part("data").part("address")),
            CmdBindVertexBuffers | CmdBindVertexBuffers2 => self.bind_vertex_buffers(&arguments),
            CmdBindIndexBuffer | CmdBindIndexBuffer2 => {
                let bytes = arguments.part("size").word().unwrap_or(vk::WHOLE_SIZE);
                self.buffers.insert(
                    "index".into(),
                    BufferRange {
                        buffer: arguments.number("buffer"),
                        offset: arguments.number("offset"),
                        bytes,
                    },
                );
                self.parameters.insert(name.into(), settings(&arguments).into());
            }
            CmdBeginRendering => {
                self.attachments = rendering_attachments(info);
                self.area = area_of(info);
                self.parameters.insert(name.into(), settings(info).into());
            }
            CmdBeginRenderPass | CmdBeginRenderPass2 => {
                self.begin_pass(all, tracking, arguments.part("pRenderPassBegin"));
                self.parameters.insert(name.into(), settings(arguments.part("pRenderPassBegin")).into());
            }
            CmdNextSubpass | CmdNextSubpass2 => self.attachments = self.subpasses.pop().unwrap_or_default(),
            _ => {}
        }
    }

    fn bind_shaders(&mut self, arguments: &Node) {
        let shaders = arguments.numbers("pShaders").into_iter().chain(std::iter::repeat(0));
        for (stage, shader) in arguments.numbers("pStages").into_iter().zip(shaders) {
            for point in point_of_stages(stage) {
                self.point = point;
                let program = self.programs.entry(point).or_default();
                program.pipeline = 0;
                program.shaders.insert(stage, shader);
            }
        }
    }

    fn bind_sets(&mut self, tracking: &Tracking, info: &Node) {
        for point in points_of(info) {
            let mut offsets = info.numbers("pDynamicOffsets").into_iter();
            for (number, handle) in
                (info.number("firstSet") as u32..=u32::MAX).zip(info.numbers("pDescriptorSets"))
            {
                let set = tracking.history.vulkan.sets.get(&handle).cloned().unwrap_or_default();
                let mut dynamic_offsets = BTreeMap::new();
                for (&binding, layout) in &set.layout.0 {
                    if matches!(
                        layout.kind,
                        DescriptorType::UNIFORM_BUFFER_DYNAMIC | DescriptorType::STORAGE_BUFFER_DYNAMIC
                    ) {
                        dynamic_offsets
                            .extend((0..layout.count).map(|element| (binding, element)).zip(&mut offsets));
                    }
                }
                self.programs
                    .entry(point)
                    .or_default()
                    .sets
                    .insert(number, BoundSet { set, dynamic_offsets, is_pushed: false });
            }
        }
    }

    fn push_set(&mut self, call: Call, info: &Node) -> Option<()> {
        let function = framelight_api::function(call.function.into())?;
        let mut decoder = Decoder::default();
        decoder.decode(function, call.inputs, call.outputs, &mut AsRecorded).ok()?;
        // SAFETY: the call has been decoded, and its info is not null if it names any bind point.
        unsafe {
            for point in points_of(info) {
                let writes = if Command::of(call.function.into()) == Command::CmdPushDescriptorSet {
                    list_at::<vk::WriteDescriptorSet>(decoder.words[5], decoder.words[4])
                } else {
                    let info = at::<vk::PushDescriptorSetInfoKHR>(decoder.words[1]);
                    list(info.p_descriptor_writes, info.descriptor_write_count)
                };
                let bound = self
                    .programs
                    .entry(point)
                    .or_default()
                    .sets
                    .entry(info.number("set") as u32)
                    .or_default();
                if !bound.is_pushed {
                    *bound = BoundSet { is_pushed: true, ..BoundSet::default() };
                }
                for write in writes {
                    bound.set.write(write, 0);
                }
            }
        }
        Some(())
    }

    fn push(&mut self, offset: u64, data: &Node) {
        let Node::Data { kept, .. } = data else { return };
        let span = offset as usize..offset as usize + kept.len();
        if span.end <= MOST_PUSHED_BYTES {
            self.pushed.resize(self.pushed.len().max(span.end), 0);
            self.pushed[span].copy_from_slice(kept);
        }
    }

    fn bind_vertex_buffers(&mut self, arguments: &Node) {
        let sizes = arguments.numbers("pSizes");
        let pairs = arguments.numbers("pBuffers").into_iter().zip(arguments.numbers("pOffsets"));
        for (index, (buffer, offset)) in pairs.enumerate() {
            let name = format!("vertex binding {}", arguments.number("firstBinding") + index as u64);
            if let Some(stride) = arguments.numbers("pStrides").get(index) {
                self.parameters.insert(format!("stride of {name}"), (*stride).into());
            }
            self.buffers.insert(
                name,
                BufferRange { buffer, offset, bytes: sizes.get(index).copied().unwrap_or(vk::WHOLE_SIZE) },
            );
        }
    }

    fn begin_pass<'a>(&mut self, all: &Arguments<'a>, tracking: &'a Tracking, info: &Node) {
        let given = info.chained("VkRenderPassAttachmentBeginInfo").map(|link| link.numbers("pAttachments"));
        let own = || tracking.resources.framebuffers.get(&info.number("framebuffer")).cloned();
        let views = given.filter(|views| !views.is_empty()).or_else(own).unwrap_or_default();
        let origin = tracking.history.vulkan.origin((VulkanHandle::VkRenderPass, info.number("renderPass")));
        let creation = origin.map_or(Node::Null, |origin| all.of(origin.call));
        let subpasses = creation.part("pCreateInfo").part("pSubpasses").items();
        self.subpasses = subpasses.iter().rev().map(|subpass| subpass_attachments(subpass, &views)).collect();
        self.attachments = self.subpasses.pop().unwrap_or_default();
        self.area = area_of(info);
        for (&view, described) in views.iter().zip(creation.part("pCreateInfo").part("pAttachments").items())
        {
            note_clear(&mut self.attachments, view, described);
        }
    }
}
