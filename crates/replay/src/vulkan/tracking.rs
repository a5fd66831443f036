//! Follows the program's objects by its own handles, for snapshots and for telling what is bound.

use framelight_api::{Function, added};
use framelight_history::{Call, Calls, History};
use framelight_snapshot::vulkan::{Batch, Command, Resources};
use framelight_structures::decoder::{AsRecorded, Decoder};

#[derive(Default)]
pub struct Tracking {
    pub history: History,
    pub resources: Resources,
    decoder: Decoder,
}

impl Tracking {
    /// Takes a call that has succeeded.
    pub fn add(&mut self, function: &Function, call: Call) {
        self.history.add(call, &mut Vec::new());
        self.follow_resources(function, call);
        if usize::from(call.function) == added::VK_IMAGE
            && let Some(image) = self.resources.images.get_mut(&call.word(function, 0))
            && let Some(layouts) = call.attachment(function, 2)
        {
            for (layout, &bytes) in image.layouts.iter_mut().zip(layouts.kept.as_chunks().0) {
                *layout = ash::vk::ImageLayout::from_raw(i32::from_le_bytes(bytes));
            }
        }
    }

    pub fn follow_resources(&mut self, function: &Function, call: Call) {
        let command = Command::of(call.function.into());
        let is_needed = command != Command::Other && (!function.is_command || command.concerns_resources());
        if !is_needed || self.decoder.decode(function, call.inputs, call.outputs, &mut AsRecorded).is_err() {
            return;
        }
        let words = &self.decoder.words;
        let status = ash::vk::Result::from_raw(
            self.decoder.result.filter(|_| function.returns_status()).unwrap_or(0) as i32,
        );
        // SAFETY: the call has been decoded.
        unsafe {
            if command.is_submit() {
                self.resources.submit(&Batch::all_of(command, words));
            } else {
                self.resources.before(command, words);
                self.resources.after(command, words, status);
            }
        }
    }

    pub fn follow_all(&mut self, calls: &Calls) {
        for call in calls.iter() {
            if let Some(function) = framelight_api::function(call.function.into()) {
                self.follow_resources(function, call);
            }
        }
    }

    /// Those of every image, in the order of their handles.
    pub fn layouts(&self) -> Vec<Vec<ash::vk::ImageLayout>> {
        self.resources.images.values().map(|image| image.layouts.clone()).collect()
    }

    /// No image may have been made or destroyed since they were taken.
    pub fn restore_layouts(&mut self, layouts: Vec<Vec<ash::vk::ImageLayout>>) {
        for (image, layouts) in self.resources.images.values_mut().zip(layouts) {
            image.layouts = layouts;
        }
    }

    /// With the program's handles. It is empty for a call that is no submit.
    pub fn batches(&mut self, function: &Function, call: Call) -> Vec<Batch> {
        let command = Command::of(call.function.into());
        if !command.is_submit()
            || self.decoder.decode(function, call.inputs, call.outputs, &mut AsRecorded).is_err()
        {
            return Vec::new();
        }
        // SAFETY: the call has been decoded.
        unsafe { Batch::all_of(command, &self.decoder.words) }
    }
}
