//! Asks the driver whether it found a pipeline in the cache, with `VK_EXT_pipeline_creation_feedback`.
//!
//! These functions stand between the shims and the layer below, so the call is recorded with the program's own
//! create infos. The driver gets copies, each with a request for feedback at the head of its chain. Where the
//! program has made such a request itself, its answer is only read.

use super::layer::function_below;
use super::{chained, list};
use crate::core::marks::remark;
use crate::core::thread::Thread;
use crate::core::{guard, process};
use alloc::vec::Vec;
use ash::vk;
use core::ffi::{CStr, c_void};
use framelight_wire::remark::Observation;

pub const EXTENSION: &CStr = ash::ext::pipeline_creation_feedback::NAME;

/// A count beyond this is one that the driver ignores, and that may hold anything.
const MOST_STAGES: u32 = 1 << 16;

type Request = vk::PipelineCreationFeedbackCreateInfo<'static>;

trait CreateInfo: Copy {
    const FUNCTION: &CStr;
    fn chain(&mut self) -> &mut *const c_void;
    fn stages(&self) -> u32;
}

impl CreateInfo for vk::GraphicsPipelineCreateInfo<'static> {
    const FUNCTION: &CStr = c"vkCreateGraphicsPipelines";

    fn chain(&mut self) -> &mut *const c_void {
        &mut self.p_next
    }

    fn stages(&self) -> u32 {
        self.stage_count
    }
}

impl CreateInfo for vk::ComputePipelineCreateInfo<'static> {
    const FUNCTION: &CStr = c"vkCreateComputePipelines";

    fn chain(&mut self) -> &mut *const c_void {
        &mut self.p_next
    }

    fn stages(&self) -> u32 {
        1
    }
}

impl CreateInfo for vk::RayTracingPipelineCreateInfoKHR<'static> {
    const FUNCTION: &CStr = c"vkCreateRayTracingPipelinesKHR";

    fn chain(&mut self) -> &mut *const c_void {
        &mut self.p_next
    }

    fn stages(&self) -> u32 {
        self.stage_count
    }
}

/// Copies of a call's create infos, and all that they point to besides the program's own structures.
struct Extended<I> {
    infos: Vec<I>,
    /// For each info, where the driver puts its answer about the whole pipeline.
    answers: Vec<*const vk::PipelineCreationFeedback>,
    /// Each has its answers: the pipeline's, then one for each stage, which older drivers write without asking.
    own: Vec<(Request, Vec<vk::PipelineCreationFeedback>)>,
}

impl<I: CreateInfo> Extended<I> {
    /// # Safety
    /// The infos are valid.
    unsafe fn of(infos: &[I]) -> Self {
        // With all its room from the start, `own` never moves.
        let mut extended =
            Self { infos: infos.to_vec(), answers: Vec::new(), own: Vec::with_capacity(infos.len()) };
        for info in &mut extended.infos {
            let kind = vk::StructureType::PIPELINE_CREATION_FEEDBACK_CREATE_INFO;
            // SAFETY: the caller's promise.
            let programs = unsafe { chained::<Request>(*info.chain(), kind).next().map(|found| *found) };
            if let Some(programs) = programs {
                extended.answers.push(programs.p_pipeline_creation_feedback);
                continue;
            }
            let stages = if info.stages() <= MOST_STAGES { info.stages() } else { 0 };
            let mut answers = alloc::vec![vk::PipelineCreationFeedback::default(); 1 + stages as usize];
            let first = answers.as_mut_ptr();
            let request = Request {
                p_next: *info.chain(),
                p_pipeline_creation_feedback: first,
                pipeline_stage_creation_feedback_count: stages,
                p_pipeline_stage_creation_feedbacks: first.wrapping_add(1),
                ..Request::default()
            };
            extended.answers.push(first);
            extended.own.push((request, answers));
            if let Some((request, _)) = extended.own.last() {
                *info.chain() = core::ptr::from_ref(request).cast();
            }
        }
        extended
    }

    /// # Safety
    /// The call with these infos has returned from the driver, and not yet to the program.
    unsafe fn report(&self, thread: Thread) {
        use vk::PipelineCreationFeedbackFlags as Flags;
        // SAFETY: each points into `own`, or to the program's memory, which lasts through its call.
        let answers = (0..)
            .zip(&self.answers)
            .filter_map(|(place, &answer)| Some((place, unsafe { answer.as_ref() }?)));
        let valid = answers.filter(|(_, answer)| answer.flags.contains(Flags::VALID));
        if let Some((slowest, answer)) = valid.max_by_key(|(_, answer)| answer.duration) {
            let was_hit = answer.flags.contains(Flags::APPLICATION_PIPELINE_CACHE_HIT);
            remark(thread, Observation::PipelineCache { slowest, was_hit }, &[]);
        }
    }
}

/// Runs `create` with infos that ask for feedback or, if nothing is being recorded, with the program's own.
///
/// # Safety
/// `infos` points to so many valid ones.
unsafe fn with_feedback<I: CreateInfo>(
    infos: *const I,
    count: u32,
    create: impl FnOnce(*const I) -> vk::Result,
) -> vk::Result {
    let Some(thread) = Thread::existing().filter(|_| process::may_record()) else { return create(infos) };
    // SAFETY: the caller's promise.
    let Some(extended) = guard::run(|| unsafe { Extended::of(list(infos, count)) }) else {
        return create(infos);
    };
    let result = create(extended.infos.as_ptr());
    // SAFETY: the driver has just returned.
    guard::run(|| unsafe { extended.report(thread) });
    result
}

unsafe extern "C" fn create_pipelines<I: CreateInfo>(
    device: u64,
    cache: u64,
    count: u32,
    infos: *const I,
    allocator: usize,
    pipelines: usize,
) -> vk::Result {
    type Create<I> = unsafe extern "C" fn(u64, u64, u32, *const I, usize, usize) -> vk::Result;
    // SAFETY: the program passes valid arguments, and the function below has this one's type.
    unsafe {
        let Some(next) = function_below::<Create<I>>(device, I::FUNCTION) else {
            return vk::Result::ERROR_UNKNOWN;
        };
        with_feedback(infos, count, |infos| next(device, cache, count, infos, allocator, pipelines))
    }
}

unsafe extern "C" fn create_ray_tracing_pipelines<I: CreateInfo>(
    device: u64,
    deferral: u64,
    cache: u64,
    count: u32,
    infos: *const I,
    allocator: usize,
    pipelines: usize,
) -> vk::Result {
    type Create<I> = unsafe extern "C" fn(u64, u64, u64, u32, *const I, usize, usize) -> vk::Result;
    // SAFETY: the program passes valid arguments, and the function below has this one's type.
    unsafe {
        let Some(next) = function_below::<Create<I>>(device, I::FUNCTION) else {
            return vk::Result::ERROR_UNKNOWN;
        };
        let create = |infos| next(device, deferral, cache, count, infos, allocator, pipelines);
        // A deferred operation goes on reading the infos after the call, when the copies would be gone.
        if deferral == 0 { with_feedback(infos, count, create) } else { create(infos) }
    }
}

/// The function that takes the place of the one with this name, on a device that has the extension.
pub fn in_place_of(name: &CStr) -> Option<usize> {
    type Graphics = vk::GraphicsPipelineCreateInfo<'static>;
    type Compute = vk::ComputePipelineCreateInfo<'static>;
    type RayTracing = vk::RayTracingPipelineCreateInfoKHR<'static>;
    let functions = [
        (Graphics::FUNCTION, create_pipelines::<Graphics> as *const ()),
        (Compute::FUNCTION, create_pipelines::<Compute> as *const ()),
        (RayTracing::FUNCTION, create_ray_tracing_pipelines::<RayTracing> as *const ()),
    ];
    functions.into_iter().find(|&(own, _)| own == name).map(|(_, function)| function as usize)
}
