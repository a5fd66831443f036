//! Starves one stage of the GPU, by changing the calls as they are decoded. The pictures are then wrong.
//!
//! Every draw is still made, with less to do, so that each experiment has the same ranges.

use crate::callers::Words;
use ash::vk;
use framelight_api::{Function, Hook, StructureId, Vk};
use framelight_formulas::experiments::Experiment;
use framelight_snapshot::vulkan::Command;
use rspirv::binary::Assemble;
use rspirv::dr::{Block, Function as SpirvFunction, Instruction, Module, Operand};
use rspirv::spirv::{ExecutionModel, Op};
use rustc_hash::{FxHashMap, FxHashSet};

const ONE_PIXEL: vk::Extent2D = vk::Extent2D { width: 1, height: 1 };

pub struct Starver {
    experiment: Experiment,
    /// Some fragment shader reads a texture.
    pub has_textures: bool,
    /// The code that stands in for the program's in the call that is being made.
    code: Vec<Vec<u32>>,
    /// The pipelines that have been bound, and whether one of them has yet to run.
    bound: FxHashSet<u64>,
    pub is_cold: bool,
}

fn new_id(module: &mut Module) -> Option<u32> {
    let header = module.header.as_mut()?;
    header.bound += 1;
    Some(header.bound - 1)
}

/// The functions at which a module's fragment shaders begin.
fn fragment_entries(module: &Module) -> Vec<u32> {
    let fragment = Operand::ExecutionModel(ExecutionModel::Fragment);
    module
        .entry_points
        .iter()
        .filter(|entry| entry.operands.first() == Some(&fragment))
        .filter_map(|entry| entry.operands.get(1)?.id_ref_any())
        .collect()
}

/// Makes an empty function the entry point in place of `old`.
fn bypass(module: &mut Module, old: u32) -> Option<()> {
    let mut function = SpirvFunction::new();
    let original = module.functions.iter().find(|function| function.def_id() == Some(old))?;
    let mut definition = original.def.clone()?;
    function.end = original.end.clone();
    let new = new_id(module)?;
    definition.result_id = Some(new);
    function.def = Some(definition);
    let label = Instruction::new(Op::Label, None, Some(new_id(module)?), Vec::new());
    function.blocks.push(Block {
        label: Some(label),
        instructions: vec![Instruction::new(Op::Return, None, None, Vec::new())],
    });
    module.functions.push(function);
    for operand in
        module.entry_points.iter_mut().chain(&mut module.execution_modes).flat_map(|own| &mut own.operands)
    {
        if *operand == Operand::IdRef(old) {
            *operand = Operand::IdRef(new);
        }
    }
    Some(())
}

/// Makes every lookup in a texture one of its first texel. Returns whether there is any.
fn fix_coordinates(module: &mut Module) -> bool {
    let types: FxHashMap<_, _> =
        module.all_inst_iter().filter_map(|own| own.result_id.zip(own.result_type)).collect();
    let mut zeros = FxHashMap::default();
    let mut functions = std::mem::take(&mut module.functions);
    for instruction in functions
        .iter_mut()
        .flat_map(|function| &mut function.blocks)
        .flat_map(|block| &mut block.instructions)
    {
        let is_lookup = ["ImageSample", "ImageFetch", "ImageGather", "ImageDrefGather"]
            .iter()
            .any(|start| instruction.class.opname.starts_with(start));
        if is_lookup
            && let Some(Operand::IdRef(coordinates)) = instruction.operands.get_mut(1)
            && let Some(&kind) = types.get(coordinates)
        {
            *coordinates = *zeros.entry(kind).or_insert_with(|| {
                let zero = new_id(module);
                module.types_global_values.push(Instruction::new(
                    Op::ConstantNull,
                    Some(kind),
                    zero,
                    Vec::new(),
                ));
                zero.unwrap_or(0)
            });
        }
    }
    module.functions = functions;
    !zeros.is_empty()
}

impl Starver {
    pub fn new(experiment: Experiment) -> Self {
        Self {
            experiment,
            has_textures: false,
            code: Vec::new(),
            bound: FxHashSet::default(),
            is_cold: false,
        }
    }

    /// Returns the address and the size of the code to use instead, if there is any.
    ///
    /// # Safety
    /// `code` is null or points to so many bytes, and is aligned for words.
    unsafe fn starve_shader(&mut self, code: *const u32, bytes: usize) -> Option<(*const u32, usize)> {
        if !matches!(self.experiment, Experiment::TrivialShader | Experiment::TinyTextures) {
            return None;
        }
        // SAFETY: the caller's promise.
        let mut module =
            rspirv::dr::load_words(unsafe { framelight_structures::native::list(code, (bytes / 4) as u32) })
                .ok()?;
        let entries = Some(fragment_entries(&module)).filter(|entries| !entries.is_empty())?;
        if self.experiment == Experiment::TinyTextures {
            self.has_textures |= fix_coordinates(&mut module);
        } else {
            entries.into_iter().try_for_each(|entry| bypass(&mut module, entry))?;
        }
        self.code.push(module.assemble());
        self.code.last().map(|words| (words.as_ptr(), size_of_val(&words[..])))
    }

    /// # Safety
    /// `start` points to a decoded structure of that type.
    pub unsafe fn structure(&mut self, id: StructureId, start: *mut u8) {
        let has_no_fragments = self.experiment.has_no_fragments();
        // SAFETY: the caller's promise.
        unsafe {
            match id {
                StructureId::VkShaderModuleCreateInfo => {
                    let info = &mut *start.cast::<vk::ShaderModuleCreateInfo>();
                    (info.p_code, info.code_size) = self
                        .starve_shader(info.p_code, info.code_size)
                        .unwrap_or((info.p_code, info.code_size));
                }
                StructureId::VkShaderCreateInfoEXT => {
                    let info = &mut *start.cast::<vk::ShaderCreateInfoEXT>();
                    if let Some((code, bytes)) = self.starve_shader(info.p_code.cast(), info.code_size) {
                        info.p_code = code.cast();
                        info.code_size = bytes;
                    }
                }
                // The loads, clears, resolves and stores of a pass are work on its pixels too.
                StructureId::VkRenderPassBeginInfo if has_no_fragments => {
                    (*start.cast::<vk::RenderPassBeginInfo>()).render_area.extent = ONE_PIXEL
                }
                StructureId::VkRenderingInfo if has_no_fragments => {
                    (*start.cast::<vk::RenderingInfo>()).render_area.extent = ONE_PIXEL
                }
                StructureId::VkPipelineViewportStateCreateInfo if has_no_fragments => {
                    let info = &*start.cast::<vk::PipelineViewportStateCreateInfo>();
                    empty_scissors(info.p_scissors as u64, info.scissor_count.into());
                }
                _ => {}
            }
        }
    }

    /// For a command that is about to be recorded. Returns whether it still is to be.
    ///
    /// # Safety
    /// The words have been decoded.
    pub unsafe fn command(&mut self, function: &Function, command: Command, words: &mut Words) -> bool {
        self.code.clear();
        if command == Command::CmdBindPipeline {
            self.is_cold |= self.bound.insert(words[2]);
        }
        if !self.experiment.has_no_fragments() {
            return true;
        }
        // SAFETY: the caller's promise.
        unsafe {
            match command {
                Command::CmdSetScissor => empty_scissors(words[3], words[2]),
                Command::CmdSetScissorWithCount => empty_scissors(words[2], words[1]),
                _ => {}
            }
        }
        if matches!(function.hook, Hook::Vulkan(Vk::CmdDraw | Vk::CmdDrawMesh))
            && self.experiment != Experiment::NoFragments
        {
            for (word, param) in words.iter_mut().zip(function.params) {
                let most = match param.name {
                    "vertexCount" | "indexCount" => 3,
                    "instanceCount" | "taskCount" | "groupCountX" | "groupCountY" | "groupCountZ" => 1,
                    // The size of each of these draws is in memory.
                    "drawCount" | "maxDrawCount" => 0,
                    _ => continue,
                };
                *word = if self.experiment == Experiment::NoDraws { 0 } else { (*word).min(most) };
            }
        }
        function.name != "vkCmdClearAttachments"
    }
}

/// # Safety
/// `first` is 0 or points to that many, which were decoded.
unsafe fn empty_scissors(first: u64, count: u64) {
    if first != 0 {
        // SAFETY: the caller's promise.
        unsafe { (first as *mut vk::Rect2D).write_bytes(0, count as usize) };
    }
}
