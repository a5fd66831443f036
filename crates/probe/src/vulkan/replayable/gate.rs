//! Keeps other threads away from queues and resources while a snapshot reads them.

use crate::core::{guard, sys};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32};
use framelight_api::{Function, Kind, Meaning, VulkanHandle};
use framelight_snapshot::vulkan::Command;
use framelight_wire::clock::monotonic_ns;

/// A call that has not returned by then may be waiting for the very thread that takes the snapshot.
const PATIENCE_NS: u64 = 5_000_000_000;

static IS_CLOSED: AtomicBool = AtomicBool::new(false);
static CALLS_INSIDE: AtomicU32 = AtomicU32::new(0);

pub fn concerns(function: &Function, command: Command) -> bool {
    use Command::*;
    let subject = function.params.first().map(|first| first.kind);
    let is_of_queue = matches!(subject, Some(Kind::Value(value)) if value.meaning == Meaning::VulkanHandle(VulkanHandle::VkQueue));
    is_of_queue
        || matches!(
            command,
            BindBufferMemory
                | BindBufferMemory2
                | BindImageMemory
                | BindImageMemory2
                | CopyMemoryToImage
                | DestroyBuffer
                | DestroyDevice
                | DestroyEvent
                | DestroyImage
                | DestroySemaphore
                | DestroySwapchain
                | DeviceWaitIdle
                | FreeMemory
                | MapMemory
                | MapMemory2
                | SetEvent
                | SignalSemaphore
                | TransitionImageLayout
                | UnmapMemory
                | UnmapMemory2
        )
}

pub fn enter() {
    loop {
        CALLS_INSIDE.fetch_add(1, SeqCst);
        if !IS_CLOSED.load(SeqCst) {
            return;
        }
        leave();
        while IS_CLOSED.load(SeqCst) {
            guard::abandon_if_failed();
            sys::nap();
        }
    }
}

pub fn leave() {
    CALLS_INSIDE.fetch_sub(1, SeqCst);
}

/// `action` is told whether every such call has ended.
pub fn while_closed(action: impl FnOnce(bool)) {
    IS_CLOSED.store(true, SeqCst);
    let deadline_ns = monotonic_ns() + PATIENCE_NS;
    while CALLS_INSIDE.load(SeqCst) > 0 && monotonic_ns() < deadline_ns {
        sys::nap();
    }
    action(CALLS_INSIDE.load(SeqCst) == 0);
    IS_CLOSED.store(false, SeqCst);
}

pub fn forget_parent() {
    IS_CLOSED.store(false, SeqCst);
    CALLS_INSIDE.store(0, SeqCst);
}
