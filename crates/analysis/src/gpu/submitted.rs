//! Finds the calls behind Vulkan's draws. A draw's range begins at a submit, long after the call that recorded it.

use framelight_capture::{CallId, Capture, Command, FrameNumber, Names, Node, Signature};
use rustc_hash::FxHashMap;

/// The command buffers of a `vkQueueSubmit` or a `vkQueueSubmit2`, in order.
fn submitted_buffers(names: &Names, function: &Signature, command: &Command) -> Option<Vec<u64>> {
    let batches = names.tree(&command.row.arguments(function).nth(function.position("pSubmits")?)?)?;
    let mut buffers = Vec::new();
    for batch in batches.items() {
        if let Some(handles) = batch.member("pCommandBuffers") {
            buffers.extend(handles.items().iter().filter_map(Node::word));
        }
        if let Some(infos) = batch.member("pCommandBufferInfos") {
            buffers.extend(infos.items().iter().filter_map(|info| info.member("commandBuffer")?.word()));
        }
    }
    Some(buffers)
}

fn executed_buffers(function: &Signature, command: &Command) -> Option<Vec<u64>> {
    let handles = command.row.arguments(function).nth(function.position("pCommandBuffers")?)?;
    Some(handles.kept().as_chunks().0.iter().map(|&handle| u64::from_le_bytes(handle)).collect())
}

/// For each process and frame, the draws that its submits ran, in order.
pub fn draws_by_frame(capture: &Capture) -> FxHashMap<(u32, FrameNumber), Vec<CallId>> {
    let names = capture.names();
    let mut recorded = FxHashMap::<(u32, u64), Vec<CallId>>::default();
    let mut frames = FxHashMap::<_, Vec<CallId>>::default();
    for block in capture.replayed_blocks() {
        for command in block.commands(names).filter(|command| command.has_id) {
            let Some(function) = names.function(command.function) else { continue };
            let pid = command.thread.pid;
            let buffer = (pid, command.row.scalar(function, 0).map_or(0, |handle| handle.word()));
            let draws_of = |buffers: Option<Vec<u64>>| -> Vec<CallId> {
                let known = buffers.into_iter().flatten().filter_map(|handle| recorded.get(&(pid, handle)));
                known.flatten().copied().collect()
            };
            match function.name.as_str() {
                "vkBeginCommandBuffer" => recorded.entry(buffer).or_default().clear(),
                "vkCmdExecuteCommands" => {
                    let draws = draws_of(executed_buffers(function, &command));
                    recorded.entry(buffer).or_default().extend(draws);
                }
                name if name.starts_with("vkCmdDraw") => recorded.entry(buffer).or_default().push(command.id),
                name if name.starts_with("vkQueueSubmit") => {
                    let draws = draws_of(submitted_buffers(names, function, &command));
                    frames.entry((pid, command.frame)).or_default().extend(draws);
                }
                _ => {}
            }
        }
    }
    frames
}
