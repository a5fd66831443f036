//! The probe as a Vulkan layer.
//!
//! `layer` hands the loader a shim for each function of the layer below. A command buffer's marks
//! gather in its `recording`, and move to its `queue` at each submit. The layer's own calls go
//! straight to the layer below, and are never recorded.
//!
//! A command buffer is recorded once and may be submitted many times, in any order and to any queue. So
//! nothing is reported while it is recorded. Its marks wait beside it, and timestamp queries are added to
//! its commands. Each submit then reports the marks again, and is followed by a submit of the layer's own,
//! which copies the timestamps out before the buffer can overwrite them.
//!
//! Threads that record share nothing but atomic counters: see `command_buffers`, `handles` and `slots`.

pub mod arguments;
mod command_buffers;
mod contents;
mod counter_readback;
mod counters;
mod device;
mod display_timing;
mod follow_ups;
mod for_replay;
mod frame_range;
mod handles;
mod layer;
mod overlay;
mod overlay_pixels;
mod pipeline_feedback;
mod queue;
pub mod quick;
mod recording;
mod render_passes;
pub mod replayable;
mod segments;
mod slots;
mod submit_resources;
mod swapchains;
mod timestamps;
mod unknown_commands;

use crate::core::marks::LONGEST_LABEL;
use crate::core::module::Module;
use crate::core::presents;
use crate::core::process;
use crate::core::sys::KeepErrno;
use crate::core::thread::Thread;
use ash::vk::{self, Handle};
use device::{device_of, with_device, with_queue, with_recording};
use framelight_api::Vk;
use framelight_structures::native::{at, chained, list};
use framelight_wire::record::{Present, Submit};
use framelight_wire::tracepoint::Scope;

pub const MODULE: Module = Module { in_forked_child, ..Module::DEFAULT };

/// # Safety
/// Only in the child of a fork.
unsafe fn in_forked_child() {
    // SAFETY: the caller's promise.
    unsafe {
        device::forget_devices();
        swapchains::forget_parent();
        render_passes::forget_parent();
        replayable::forget_parent();
    }
}

/// Both kinds of label begin alike.
///
/// # Safety
/// `info` points to one of them, and the result is not kept past the program's call.
unsafe fn label<'a>(info: u64) -> &'a [u8] {
    // SAFETY: the caller's promise, and Vulkan requires the name to be a string.
    unsafe {
        let name = at::<vk::DebugUtilsLabelEXT>(info).p_label_name;
        if name.is_null() { &[] } else { list(name.cast(), libc::strnlen(name, LONGEST_LABEL) as u32) }
    }
}

/// # Safety
/// The program is submitting these batches of buffers to that queue.
#[inline(never)]
unsafe fn submit<Batch: Iterator<Item = vk::CommandBuffer>>(
    thread: Thread,
    handle: u64,
    batches: impl Iterator<Item = Batch> + Clone,
) {
    let mut draws = 0;
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(device) = device_of(handle)
            && let Some(queue) = device.queue(handle)
        {
            let contents =
                |buffer: vk::CommandBuffer| Some(&device.buffers.finished(buffer.as_raw())?.contents);
            draws = queue.before_submit(thread, device, batches.map(|batch| batch.filter_map(contents)));
        }
    }
    thread.send(Submit { queue: handle, draws });
}

/// # Safety
/// `words` are the arguments of `vkCmdExecuteCommands`, and the result is not kept past that call.
unsafe fn secondaries<'a>(words: &[u64]) -> impl Iterator<Item = &'a recording::Recording> {
    // SAFETY: the caller's promise.
    unsafe {
        let device = device_of(words[0]);
        let handles = list(words[2] as *const u64, words[1] as u32).iter();
        handles.filter_map(move |&handle| device?.buffers.finished(handle))
    }
}

/// # Safety
/// `words` are valid arguments of `command`.
#[inline(always)]
pub unsafe fn before(thread: Thread, command: Vk, words: &[u64]) {
    // SAFETY: the caller's promise.
    unsafe {
        match command {
            Vk::CmdDraw => with_recording(words[0], |recording| recording.before_draw()),
            Vk::CmdBindPipeline if process::request().is_none() => {}
            _ => before_others(thread, command, words),
        }
    }
}

/// # Safety
/// `words` are valid arguments of `command`, which has returned.
#[inline(always)]
pub unsafe fn after(thread: Thread, command: Vk, words: &[u64], succeeded: bool) {
    // SAFETY: the caller's promise.
    unsafe {
        match command {
            Vk::CmdDraw | Vk::CmdDrawMesh => with_recording(words[0], |recording| recording.after_draw()),
            Vk::CmdBindPipeline | Vk::CmdTransfer => {}
            _ => after_others(thread, command, words, succeeded),
        }
    }
}

/// # Safety
/// As for [`before`].
#[inline(never)]
unsafe fn before_others(thread: Thread, command: Vk, words: &[u64]) {
    let _errno = KeepErrno::new();
    let handle = words[0];
    let is_inline = |contents: u64| contents as i32 == vk::SubpassContents::INLINE.as_raw();
    // SAFETY: each pointer is read as the type that the command gives it.
    unsafe {
        let begins_inline = |info| at::<vk::SubpassBeginInfo>(info).contents == vk::SubpassContents::INLINE;
        match command {
            Vk::CmdDispatch => {
                with_recording(handle, |recording| recording.before_work(Some(Scope::Dispatch)))
            }
            Vk::CmdExecuteCommands => {
                with_recording(handle, |recording| recording.before_secondaries(secondaries(words)))
            }
            Vk::CmdEndPass => with_recording(handle, |recording| recording.break_off()),
            Vk::CmdBeginQuery => with_recording(handle, |recording| {
                recording.cut();
                recording.segmenter.own_queries += 1;
            }),
            Vk::CmdEndQuery => with_recording(handle, |recording| {
                recording.segmenter.own_queries = recording.segmenter.own_queries.saturating_sub(1)
            }),
            Vk::CmdBindPipeline if words[1] as i32 == vk::PipelineBindPoint::GRAPHICS.as_raw() => {
                with_recording(handle, |recording| recording.segmenter.pipeline = words[2])
            }
            Vk::CreateQueryPool
                if at::<vk::QueryPoolCreateInfo>(words[1]).query_type != vk::QueryType::TIMESTAMP =>
            {
                with_device(handle, |device| device.forbid_spanning())
            }
            Vk::CmdDrawMesh => with_recording(handle, |recording| recording.before_mesh_draw()),
            Vk::CmdExecuteGenerated => with_recording(handle, |recording| recording.before_mesh_work(None)),
            Vk::CmdTransfer => with_recording(handle, |recording| recording.before_work(None)),
            Vk::CmdBeginLabel => with_recording(handle, |recording| recording.begin_label(label(words[1]))),
            Vk::CmdBeginRenderPass => with_recording(handle, |recording| {
                recording.begin_pass(is_inline(words[2]), Default::default())
            }),
            Vk::CmdBeginRenderPass2 => with_recording(handle, |recording| {
                recording.begin_pass(begins_inline(words[2]), Default::default())
            }),
            Vk::CmdNextSubpass => {
                with_recording(handle, |recording| recording.next_subpass(is_inline(words[1])))
            }
            Vk::CmdNextSubpass2 => {
                with_recording(handle, |recording| recording.next_subpass(begins_inline(words[1])))
            }
            Vk::CmdBeginRendering => {
                let info = at::<vk::RenderingInfo>(words[1]);
                let is_inline = !info.flags.contains(vk::RenderingFlags::CONTENTS_SECONDARY_COMMAND_BUFFERS);
                with_recording(handle, |recording| {
                    recording.begin_pass(is_inline && info.view_mask == 0, info.flags)
                });
            }
            Vk::EndCommandBuffer => with_recording(handle, |recording| recording.finish()),
            Vk::QueueBeginLabel => with_queue(handle, |queue| queue.label(thread, Some(label(words[1])))),
            Vk::QueueEndLabel => with_queue(handle, |queue| queue.label(thread, None)),
            Vk::QueueSubmit => {
                let batches = list(words[2] as *const vk::SubmitInfo, words[1] as u32).iter();
                let buffers = batches.map(|batch| list(batch.p_command_buffers, batch.command_buffer_count));
                submit(thread, handle, buffers.map(|buffers| buffers.iter().copied()));
            }
            Vk::QueueSubmit2 => {
                let batches = list(words[2] as *const vk::SubmitInfo2, words[1] as u32).iter();
                let infos =
                    batches.map(|batch| list(batch.p_command_buffer_infos, batch.command_buffer_info_count));
                submit(thread, handle, infos.map(|infos| infos.iter().map(|info| info.command_buffer)));
            }
            Vk::DestroyInstance if handle != 0 => device::forget_instance(thread, handle),
            Vk::QueuePresent => {
                with_device(handle, |device| device.end_frame(thread));
                let surface = swapchains::before_present(thread, at(words[1]));
                presents::note_present(surface);
                thread.send(Present { surface });
            }
            Vk::DestroySwapchain => swapchains::destroy(thread, words[1]),
            Vk::DestroyRenderPass => render_passes::remove(handle, words[1]),
            Vk::DestroySurface => swapchains::forget_window(words[1]),
            Vk::FreeCommandBuffers => {
                let freed = list(words[3] as *const u64, words[2] as u32);
                with_device(handle, |device| device.buffers.free(words[1], freed));
            }
            Vk::DestroyCommandPool => with_device(handle, |device| device.buffers.destroy_pool(words[1])),
            Vk::DestroyDevice if handle != 0 => device::destroy(thread, handle),
            _ => {}
        }
    }
}

/// # Safety
/// As for [`after`].
#[inline(never)]
unsafe fn after_others(thread: Thread, command: Vk, words: &[u64], succeeded: bool) {
    let _errno = KeepErrno::new();
    let handle = words[0];
    // SAFETY: each pointer is read as the type that the command gives it, and outputs only on success.
    unsafe {
        match command {
            Vk::CmdDispatch => with_recording(handle, |recording| recording.after_work(Scope::Dispatch)),
            Vk::CmdEndPass => with_recording(handle, |recording| recording.end_pass()),
            Vk::CmdEndLabel => with_recording(handle, |recording| recording.end_label()),
            Vk::CmdExecuteCommands => with_recording(handle, |recording| {
                for secondary in secondaries(words) {
                    recording.append(secondary);
                }
            }),
            Vk::QueuePresent => {
                thread.write_usage();
                swapchains::after_present(thread, at(words[1]));
            }
            Vk::QueueSubmit | Vk::QueueSubmit2 => {
                thread.write_usage();
                with_queue(handle, |queue| queue.after_submit(thread, succeeded));
            }
            Vk::Wait => with_device(handle, |device| {
                device.collect(thread);
            }),
            Vk::GetDeviceQueue => with_device(handle, |device| {
                device.add_queue(thread, *at(words[3]), words[1] as u32, Default::default())
            }),
            Vk::GetDeviceQueue2 => {
                let info = at::<vk::DeviceQueueInfo2>(words[1]);
                with_device(handle, |device| {
                    device.add_queue(thread, *at(words[2]), info.queue_family_index, info.flags)
                });
            }
            _ if !succeeded => {}
            Vk::CreateSwapchain => swapchains::create(handle, at(words[1]), *at(words[3])),
            Vk::GetRefreshCycleDuration => swapchains::set_refresh(
                words[1],
                at::<vk::RefreshCycleDurationGOOGLE>(words[2]).refresh_duration,
            ),
            Vk::GetPastPresentationTiming => {
                swapchains::add_results(thread, words[1], list(words[3] as *const _, *at(words[2])))
            }
            Vk::BeginCommandBuffer => with_recording(handle, |recording| {
                let info = at::<vk::CommandBufferBeginInfo>(words[1]);
                let continues = recording.is_secondary
                    && info.flags.contains(vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE);
                let inherited = if continues { (*info.p_inheritance_info).p_next } else { core::ptr::null() };
                let mut rendering = chained::<vk::CommandBufferInheritanceRenderingInfo>(
                    inherited,
                    vk::StructureType::COMMAND_BUFFER_INHERITANCE_RENDERING_INFO,
                );
                recording.start(
                    info.flags,
                    continues,
                    rendering.any(|rendering| (*rendering).view_mask != 0),
                );
                let inherits = |from: &vk::CommandBufferInheritanceInfo| {
                    from.occlusion_query_enable != 0 || !from.pipeline_statistics.is_empty()
                };
                recording.segmenter.own_queries =
                    u32::from(recording.is_secondary && inherits(&*info.p_inheritance_info));
            }),
            Vk::CreateCommandPool => with_device(handle, |device| {
                device.buffers.add_pool(*at(words[3]), device.abilities(at(words[1])))
            }),
            Vk::AllocateCommandBuffers => {
                let info = at::<vk::CommandBufferAllocateInfo>(words[1]);
                with_device(handle, |device| {
                    if info.level == vk::CommandBufferLevel::SECONDARY {
                        device.forbid_spanning();
                    }
                    device.buffers.allocate(info, list(words[2] as *const u64, info.command_buffer_count));
                });
            }
            Vk::CreateRenderPass | Vk::CreateRenderPass2 => {
                let is_multiview = if command == Vk::CreateRenderPass {
                    render_passes::add(handle, *at(words[3]), at(words[1]));
                    let next = at::<vk::RenderPassCreateInfo>(words[1]).p_next;
                    chained::<()>(next, vk::StructureType::RENDER_PASS_MULTIVIEW_CREATE_INFO).next().is_some()
                } else {
                    let info = at::<vk::RenderPassCreateInfo2>(words[1]);
                    render_passes::add2(handle, *at(words[3]), info);
                    list(info.p_subpasses, info.subpass_count).iter().any(|subpass| subpass.view_mask != 0)
                };
                with_device(handle, |device| device.timestamps.note_multiview(is_multiview));
            }
            _ => {}
        }
    }
}
