//! Makes the program's pipelines and shader objects fit for trials, and sets what they no longer hold when they are
//! bound.

use super::super::gpu::Gpu;
use super::draw_state::{DrawState, Switches};
use super::spirv::Shader;
use crate::callers::Words;
use ash::prelude::VkResult;
use ash::vk::{self, DynamicState, Handle, ShaderStageFlags as Stage, TaggedStructure};
use framelight_api::Function;
use framelight_structures::native::{at, bytes_at, chained, find, list, list_at};
use rustc_hash::FxHashMap;
use std::ffi::CStr;

/// From the last that may make the vertices to the first.
const VERTEX_STAGES: [Stage; 3] = [Stage::GEOMETRY, Stage::TESSELLATION_EVALUATION, Stage::VERTEX];

/// What a pipeline, a library or a shader object was made with.
#[derive(Default)]
struct Made {
    state: DrawState,
    /// What the program itself made dynamic.
    dynamic: Vec<DynamicState>,
}

/// What the call that is being made points to, in place of the program's.
#[derive(Default)]
struct Substitutes {
    code: Vec<Vec<u32>>,
    modules: Vec<vk::ShaderModule>,
    dynamic_states: Vec<Vec<DynamicState>>,
    dynamic_infos: Vec<vk::PipelineDynamicStateCreateInfo<'static>>,
    /// For each object that it makes.
    made: Vec<Made>,
}

/// Its maps are by this run's handles.
#[derive(Default)]
pub struct Inspector {
    /// That of the command buffer which is being recorded again.
    pub(super) state: DrawState,
    modules: FxHashMap<u64, Vec<u32>>,
    pipelines: FxHashMap<u64, Made>,
    shaders: FxHashMap<u64, Made>,
    substitutes: Substitutes,
}

/// # Safety
/// `first` is 0 or points to that many, which were decoded and so may be written to.
pub(super) unsafe fn decoded<'a, T>(first: u64, count: u64) -> &'a mut [T] {
    if first == 0 {
        return &mut [];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(first as *mut T, count as u32 as usize) }
}

/// Learns a vertex stage's inputs and outputs. If it is the last, this returns the code that writes them out.
fn learn_stage(
    gpu: &Gpu,
    state: &mut DrawState,
    code: &[u32],
    stage: Stage,
    name: &CStr,
    is_last: bool,
) -> Option<Vec<u32>> {
    if is_last {
        state.outputs = Some(None);
    }
    let shader = Shader::parse(code, stage, name.to_bytes())?;
    if stage == Stage::VERTEX {
        state.input_names = Some(shader.input_names());
    }
    if !is_last || !gpu.has_extension(ash::ext::transform_feedback::NAME) {
        return None;
    }
    let (code, outputs) = shader.with_feedback(stage)?;
    state.outputs = Some(Some(outputs));
    Some(code)
}

impl Inspector {
    /// # Safety
    /// The stages have been decoded.
    unsafe fn prepare_stages(
        &mut self,
        gpu: &Gpu,
        device: &ash::Device,
        stages: &mut [vk::PipelineShaderStageCreateInfo],
        state: &mut DrawState,
    ) -> VkResult<()> {
        let last = VERTEX_STAGES.into_iter().find(|&wanted| stages.iter().any(|stage| stage.stage == wanted));
        if last.is_none() && stages.iter().any(|stage| stage.stage == Stage::MESH_EXT) {
            state.outputs = Some(None);
        }
        for stage in
            stages.iter_mut().filter(|stage| VERTEX_STAGES.contains(&stage.stage) && !stage.p_name.is_null())
        {
            // SAFETY: the caller's promise, and the new code is kept until the call has been made.
            unsafe {
                let inline = chained::<vk::ShaderModuleCreateInfo>(
                    stage.p_next,
                    vk::ShaderModuleCreateInfo::STRUCTURE_TYPE,
                )
                .next();
                let code = match inline {
                    Some(info) => list((*info).p_code, ((*info).code_size / 4) as u32),
                    None => self.modules.get(&stage.module.as_raw()).map_or(&[][..], Vec::as_slice),
                };
                let name = CStr::from_ptr(stage.p_name);
                let Some(new) = learn_stage(gpu, state, code, stage.stage, name, Some(stage.stage) == last)
                else {
                    continue;
                };
                if let Some(info) = inline {
                    (*info).p_code = new.as_ptr();
                    (*info).code_size = size_of_val(&new[..]);
                    self.substitutes.code.push(new);
                } else {
                    stage.module = device
                        .create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&new), None)?;
                    self.substitutes.modules.push(stage.module);
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// The infos have been decoded.
    unsafe fn prepare_pipelines(
        &mut self,
        gpu: &Gpu,
        device: &ash::Device,
        infos: &mut [vk::GraphicsPipelineCreateInfo],
    ) -> VkResult<()> {
        for info in infos.iter_mut() {
            let mut made = Made::default();
            // SAFETY: the caller's promise.
            unsafe {
                let libraries = find::<vk::PipelineLibraryCreateInfoKHR>(info.p_next)
                    .map_or(&[][..], |link| list(link.p_libraries, link.library_count));
                for library in libraries.iter().filter_map(|library| self.pipelines.get(&library.as_raw())) {
                    made.state.take(&library.state);
                    made.dynamic.extend(&library.dynamic);
                }
                let own = info
                    .p_dynamic_state
                    .as_ref()
                    .map_or(&[][..], |own| list(own.p_dynamic_states, own.dynamic_state_count));
                made.dynamic.extend(own);
                made.state.take(&DrawState::of_pipeline(info, &made.dynamic));
                self.prepare_stages(
                    gpu,
                    device,
                    decoded(info.p_stages as u64, info.stage_count.into()),
                    &mut made.state,
                )?;
                let has = |state| {
                    own.contains(&state)
                        || state == DynamicState::SCISSOR
                            && made.dynamic.contains(&DynamicState::SCISSOR_WITH_COUNT)
                };
                let all: Vec<_> = own
                    .iter()
                    .copied()
                    .chain(Switches::DYNAMIC.into_iter().filter(|&state| !has(state)))
                    .collect();
                self.substitutes.dynamic_infos.push(vk::PipelineDynamicStateCreateInfo {
                    dynamic_state_count: all.len() as u32,
                    p_dynamic_states: all.as_ptr(),
                    ..Default::default()
                });
                self.substitutes.dynamic_states.push(all);
            }
            self.substitutes.made.push(made);
        }
        for (info, dynamic) in infos.iter_mut().zip(&self.substitutes.dynamic_infos) {
            info.p_dynamic_state = dynamic;
        }
        Ok(())
    }

    /// # Safety
    /// The info has been decoded.
    unsafe fn prepare_shader(&mut self, gpu: &Gpu, info: &mut vk::ShaderCreateInfoEXT) {
        let mut made = Made::default();
        if VERTEX_STAGES.contains(&info.stage)
            && info.code_type == vk::ShaderCodeTypeEXT::SPIRV
            && !info.p_name.is_null()
        {
            // SAFETY: the caller's promise.
            let (bytes, name) =
                unsafe { (bytes_at(info.p_code as u64, info.code_size as u64), CStr::from_ptr(info.p_name)) };
            let code: Vec<_> = bytes.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word)).collect();
            let may_be_last = info.next_stage.is_empty() || info.next_stage.contains(Stage::FRAGMENT);
            if let Some(new) = learn_stage(gpu, &mut made.state, &code, info.stage, name, may_be_last) {
                info.p_code = new.as_ptr().cast();
                info.code_size = size_of_val(&new[..]);
                self.substitutes.code.push(new);
            }
        }
        self.substitutes.made.push(made);
    }

    /// # Safety
    /// The words are the function's, and have been decoded.
    pub unsafe fn before_creation(
        &mut self,
        gpu: &Gpu,
        device: &ash::Device,
        function: &Function,
        words: &Words,
    ) -> VkResult<()> {
        self.substitutes = Substitutes::default();
        // SAFETY: the caller's promise.
        unsafe {
            match function.name {
                "vkCreateGraphicsPipelines" => {
                    self.prepare_pipelines(gpu, device, decoded(words[3], words[2]))?
                }
                "vkCreateShadersEXT" => {
                    for info in decoded(words[2], words[1]) {
                        self.prepare_shader(gpu, info);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// `handles` are those that the driver has given.
    ///
    /// # Safety
    /// As for [`Self::before_creation`].
    pub unsafe fn after_creation(
        &mut self,
        device: &ash::Device,
        function: &Function,
        words: &Words,
        handles: &[u64],
    ) {
        let substitutes = std::mem::take(&mut self.substitutes);
        let made = handles.iter().copied().zip(substitutes.made);
        // SAFETY: the caller's promise, and a pipeline no longer needs its modules.
        unsafe {
            match (function.name, handles) {
                ("vkCreateGraphicsPipelines", _) => self.pipelines.extend(made),
                ("vkCreateShadersEXT", _) => self.shaders.extend(made),
                ("vkCreateShaderModule", &[module]) if words[1] != 0 => {
                    let info = at::<vk::ShaderModuleCreateInfo>(words[1]);
                    self.modules.insert(module, list(info.p_code, (info.code_size / 4) as u32).into());
                }
                _ => {}
            }
            for module in substitutes.modules {
                device.destroy_shader_module(module, None);
            }
        }
    }

    /// # Safety
    /// The words are the function's, and it has just been recorded with them.
    pub unsafe fn after_command(
        &mut self,
        gpu: &Gpu,
        device: &ash::Device,
        function: &Function,
        words: &Words,
    ) {
        let mut switches = Switches::default();
        // SAFETY: the caller's promise.
        unsafe {
            match function.stem() {
                "vkCmdBindPipeline" if words[1] as i32 == vk::PipelineBindPoint::GRAPHICS.as_raw() => {
                    let Some(made) = self.pipelines.get(&words[2]) else { return };
                    switches = made.state.switches.set_by_pipeline(&made.dynamic);
                    self.state.take(&DrawState { switches: switches.clone(), ..made.state.clone() });
                }
                "vkCmdBindShaders" => {
                    let mut bound: Vec<_> = list_at::<Stage>(words[2], words[1])
                        .iter()
                        .zip(list_at::<u64>(words[3], words[1]))
                        .collect();
                    bound.sort();
                    for made in bound.into_iter().filter_map(|(_, shader)| self.shaders.get(shader)) {
                        self.state.take(&made.state);
                    }
                    // The program need not have set this, since it may not have enabled the feature.
                    if self.state.switches.colour_writes.is_none() {
                        switches.colour_writes = Switches::all_colours(true);
                        self.state.switches.colour_writes = Switches::all_colours(true);
                    }
                }
                stem => return self.state.follow(stem, words),
            }
            switches.record(&gpu.instance, device, Handle::from_raw(words[0]));
        }
    }
}
