//! The three kinds of submit, in one form.

use super::Command;
use alloc::vec::Vec;
use ash::vk::{self, Handle};
use core::ffi::c_void;
use framelight_structures::native::{find, list, list_at};

/// A semaphore, with a value that counts only if it is a timeline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Signal {
    pub semaphore: u64,
    pub value: u64,
}

#[derive(Default)]
pub struct Batch {
    pub waits: Vec<Signal>,
    pub command_buffers: Vec<u64>,
    pub signals: Vec<Signal>,
}

fn signals(semaphores: &[vk::Semaphore], values: &[u64]) -> Vec<Signal> {
    let values = values.iter().copied().chain(core::iter::repeat(0));
    semaphores
        .iter()
        .zip(values)
        .map(|(semaphore, value)| Signal { semaphore: semaphore.as_raw(), value })
        .collect()
}

impl Batch {
    /// # Safety
    /// `chain` is that of a valid submit.
    unsafe fn with_values(
        chain: *const c_void,
        waits: &[vk::Semaphore],
        signalled: &[vk::Semaphore],
    ) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let values = find::<vk::TimelineSemaphoreSubmitInfo>(chain).copied().unwrap_or_default();
            Self {
                waits: signals(
                    waits,
                    list(values.p_wait_semaphore_values, values.wait_semaphore_value_count),
                ),
                command_buffers: Vec::new(),
                signals: signals(
                    signalled,
                    list(values.p_signal_semaphore_values, values.signal_semaphore_value_count),
                ),
            }
        }
    }

    /// # Safety
    /// The info is valid.
    unsafe fn of_first_kind(info: &vk::SubmitInfo) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let waits = list(info.p_wait_semaphores, info.wait_semaphore_count);
            let signals = list(info.p_signal_semaphores, info.signal_semaphore_count);
            let command_buffers = list(info.p_command_buffers.cast(), info.command_buffer_count).to_vec();
            Self { command_buffers, ..Self::with_values(info.p_next, waits, signals) }
        }
    }

    /// # Safety
    /// The info is valid.
    unsafe fn of_second_kind(info: &vk::SubmitInfo2) -> Self {
        let signal =
            |info: &vk::SemaphoreSubmitInfo| Signal { semaphore: info.semaphore.as_raw(), value: info.value };
        // SAFETY: the caller's promise.
        unsafe {
            let buffers = list(info.p_command_buffer_infos, info.command_buffer_info_count);
            Self {
                waits: list(info.p_wait_semaphore_infos, info.wait_semaphore_info_count)
                    .iter()
                    .map(signal)
                    .collect(),
                command_buffers: buffers.iter().map(|info| info.command_buffer.as_raw()).collect(),
                signals: list(info.p_signal_semaphore_infos, info.signal_semaphore_info_count)
                    .iter()
                    .map(signal)
                    .collect(),
            }
        }
    }

    /// # Safety
    /// The info is valid.
    unsafe fn of_sparse(info: &vk::BindSparseInfo) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let waits = list(info.p_wait_semaphores, info.wait_semaphore_count);
            Self::with_values(info.p_next, waits, list(info.p_signal_semaphores, info.signal_semaphore_count))
        }
    }

    /// It is empty for a command that is no submit.
    ///
    /// # Safety
    /// `words` are valid arguments of `command`.
    pub unsafe fn all_of(command: Command, words: &[u64]) -> Vec<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            match command {
                Command::QueueSubmit => {
                    list_at(words[2], words[1]).iter().map(|info| Self::of_first_kind(info)).collect()
                }
                Command::QueueSubmit2 => {
                    list_at(words[2], words[1]).iter().map(|info| Self::of_second_kind(info)).collect()
                }
                Command::QueueBindSparse => {
                    list_at(words[2], words[1]).iter().map(|info| Self::of_sparse(info)).collect()
                }
                _ => Vec::new(),
            }
        }
    }
}
