//! The buffers, images and other objects whose contents a snapshot reads, by the program's handles.

use super::recordings::{Destination, LayoutChange, Recording};
use super::{Batch, Command, Shape, Signal, Subresource};
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use ash::vk::{self, Handle, ImageAspectFlags as Aspect};
use framelight_structures::native::{at, find, list, list_at};

/// Where a resource lies.
#[derive(Clone, Copy)]
pub struct Binding {
    pub memory: u64,
    pub offset: u64,
}

pub struct Buffer {
    pub device: u64,
    pub bytes: u64,
    /// In the bits of `VkBufferUsageFlags2`.
    pub usage: u64,
    /// The usage is given by a structure in its chain.
    pub has_wide_usage: bool,
    pub binding: Option<Binding>,
}

/// Who may use an image just now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Program,
    /// It is a swapchain's, and is not acquired.
    Display,
    /// It has been acquired, and no submit has waited for this semaphore yet. That is null if there is only a fence.
    Arriving(u64),
}

pub struct Image {
    pub device: u64,
    pub shape: Shape,
    pub usage: vk::ImageUsageFlags,
    pub is_linear: bool,
    pub is_bound: bool,
    pub is_of_swapchain: bool,
    pub holder: Holder,
    /// As they are once all that has been submitted is done. See [`Shape::layout_place`].
    pub layouts: Vec<vk::ImageLayout>,
}

#[derive(Clone, Copy)]
pub struct View {
    pub image: u64,
    pub format: vk::Format,
    pub range: vk::ImageSubresourceRange,
}

pub struct Swapchain {
    shape: Shape,
    usage: vk::ImageUsageFlags,
    pub images: Vec<u64>,
}

pub struct Timeline {
    pub device: u64,
    /// The highest value that has been signalled, or submitted to be.
    promised: u64,
}

#[derive(Default)]
pub struct Resources {
    pub buffers: BTreeMap<u64, Buffer>,
    pub images: BTreeMap<u64, Image>,
    pub views: BTreeMap<u64, View>,
    pub swapchains: BTreeMap<u64, Swapchain>,
    pub timelines: BTreeMap<u64, Timeline>,
    /// Each event that the host may read, with its device.
    pub events: BTreeMap<u64, u64>,
    pub framebuffers: BTreeMap<u64, Vec<u64>>,
    /// The layouts in which a render pass leaves each attachment's colour or depth, and its stencil.
    pub(super) final_layouts: BTreeMap<u64, Vec<[vk::ImageLayout; 2]>>,
    pub(super) recordings: BTreeMap<u64, Recording>,
    /// What submits wait for, and nothing has promised yet.
    early_waits: Vec<Signal>,
    awaits_host_event: bool,
}

impl Image {
    fn new(device: u64, shape: Shape, usage: vk::ImageUsageFlags, layout: vk::ImageLayout) -> Self {
        Self {
            device,
            shape,
            usage,
            is_linear: false,
            is_bound: false,
            is_of_swapchain: false,
            holder: Holder::Program,
            layouts: alloc::vec![layout; shape.layout_count()],
        }
    }

    fn change_layout(&mut self, range: vk::ImageSubresourceRange, layout: vk::ImageLayout) {
        let span = |first: u32, count: u32, all: u32| first..first.saturating_add(count).min(all);
        // The layers of a view of a 3D image are its slices, which have one layout.
        let is_3d = self.shape.extent.depth > 1;
        let layers =
            if is_3d { 0..1 } else { span(range.base_array_layer, range.layer_count, self.shape.layers) };
        let has_stencil = range.aspect_mask.contains(Aspect::STENCIL);
        let has_other = range.aspect_mask != Aspect::STENCIL;
        for level in span(range.base_mip_level, range.level_count, self.shape.levels) {
            for layer in layers.clone() {
                let place = self.shape.layout_place(Subresource { aspect: Aspect::COLOR, level, layer });
                if has_other {
                    self.layouts[place] = layout;
                }
                if has_stencil {
                    self.layouts[place + 1] = layout;
                }
            }
        }
    }
}

/// Each resource that a call binds to memory.
///
/// # Safety
/// `words` are valid arguments of `command`.
pub unsafe fn bindings(command: Command, words: &[u64]) -> Vec<(u64, Binding)> {
    let binding = |memory: vk::DeviceMemory, offset| Binding { memory: memory.as_raw(), offset };
    // SAFETY: the caller's promise.
    unsafe {
        match command {
            Command::BindBufferMemory | Command::BindImageMemory => {
                alloc::vec![(words[1], Binding { memory: words[2], offset: words[3] })]
            }
            Command::BindBufferMemory2 => list_at::<vk::BindBufferMemoryInfo>(words[2], words[1])
                .iter()
                .map(|info| (info.buffer.as_raw(), binding(info.memory, info.memory_offset)))
                .collect(),
            Command::BindImageMemory2 => list_at::<vk::BindImageMemoryInfo>(words[2], words[1])
                .iter()
                .map(|info| (info.image.as_raw(), binding(info.memory, info.memory_offset)))
                .collect(),
            _ => Vec::new(),
        }
    }
}

/// What a call of either kind of acquire gives.
pub struct Acquired {
    pub swapchain: u64,
    pub semaphore: u64,
    pub fence: u64,
    pub index: usize,
}

impl Acquired {
    /// # Safety
    /// `words` are the arguments of an acquire, which has given an image.
    pub unsafe fn of(command: Command, words: &[u64]) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            if command == Command::AcquireNextImage {
                let index = *at::<u32>(words[5]) as usize;
                return Self { swapchain: words[1], semaphore: words[3], fence: words[4], index };
            }
            let info = at::<vk::AcquireNextImageInfoKHR>(words[1]);
            Self {
                swapchain: info.swapchain.as_raw(),
                semaphore: info.semaphore.as_raw(),
                fence: info.fence.as_raw(),
                index: *at::<u32>(words[2]) as usize,
            }
        }
    }

    /// A timeout is a success that gives no image.
    pub fn is_given_by(status: vk::Result) -> bool {
        status == vk::Result::SUCCESS || status == vk::Result::SUBOPTIMAL_KHR
    }
}

impl Resources {
    /// Forgets what a call destroys. This must come before the driver can give the handle to another object.
    ///
    /// # Safety
    /// `words` are valid arguments of `command`.
    pub unsafe fn before(&mut self, command: Command, words: &[u64]) {
        let handle = words.get(1).unwrap_or(&0);
        match command {
            Command::DestroyBuffer => drop(self.buffers.remove(handle)),
            Command::DestroyImage => drop(self.images.remove(handle)),
            Command::DestroyImageView => drop(self.views.remove(handle)),
            Command::DestroyFramebuffer => drop(self.framebuffers.remove(handle)),
            Command::DestroyRenderPass => drop(self.final_layouts.remove(handle)),
            Command::DestroyEvent => drop(self.events.remove(handle)),
            Command::DestroySemaphore => {
                self.timelines.remove(handle);
                self.early_waits.retain(|wait| wait.semaphore != *handle);
            }
            Command::DestroySwapchain => {
                for image in self.swapchains.remove(handle).into_iter().flat_map(|swapchain| swapchain.images)
                {
                    self.images.remove(&image);
                }
            }
            Command::FreeCommandBuffers => {
                // SAFETY: the caller's promise.
                for freed in unsafe { list_at::<u64>(words[3], words[2]) } {
                    self.recordings.remove(freed);
                }
            }
            Command::DestroyCommandPool => self.recordings.retain(|_, recording| recording.pool != *handle),
            Command::DestroyDevice => {
                self.buffers.retain(|_, buffer| buffer.device != words[0]);
                self.images.retain(|_, image| image.device != words[0]);
                self.timelines.retain(|_, timeline| timeline.device != words[0]);
                self.events.retain(|_, device| *device != words[0]);
            }
            Command::QueuePresent => {
                // SAFETY: the caller's promise.
                for handle in unsafe { self.presented(at(words[1])) } {
                    self.set_holder(handle, Holder::Display);
                }
            }
            _ => {}
        }
    }

    /// Follows any call but a submit, once it has succeeded with this status.
    ///
    /// # Safety
    /// `words` are valid arguments of `command`.
    pub unsafe fn after(&mut self, command: Command, words: &[u64], status: vk::Result) {
        let device = words[0];
        // SAFETY: the caller's promise. Each of these creates has its info second, and its result fourth.
        unsafe {
            let made = || *at::<u64>(words[3]);
            match command {
                Command::CreateBuffer => self.add_buffer(device, at(words[1]), made()),
                Command::CreateImage => {
                    let info = at::<vk::ImageCreateInfo>(words[1]);
                    let mut image = Image::new(device, Shape::of(info), info.usage, info.initial_layout);
                    image.is_linear = info.tiling == vk::ImageTiling::LINEAR;
                    self.images.insert(made(), image);
                }
                Command::CreateImageView => {
                    let info = at::<vk::ImageViewCreateInfo>(words[1]);
                    let view = View {
                        image: info.image.as_raw(),
                        format: info.format,
                        range: info.subresource_range,
                    };
                    self.views.insert(made(), view);
                }
                Command::CreateFramebuffer => {
                    let info = at::<vk::FramebufferCreateInfo>(words[1]);
                    let is_imageless = info.flags.contains(vk::FramebufferCreateFlags::IMAGELESS);
                    let count = if is_imageless { 0 } else { info.attachment_count };
                    self.framebuffers.insert(made(), list(info.p_attachments.cast(), count).to_vec());
                }
                Command::CreateRenderPass => {
                    let info = at::<vk::RenderPassCreateInfo>(words[1]);
                    let attachments = list(info.p_attachments, info.attachment_count).iter();
                    self.final_layouts.insert(made(), attachments.map(|own| [own.final_layout; 2]).collect());
                }
                Command::CreateRenderPass2 => self.add_render_pass2(at(words[1]), made()),
                Command::CreateSemaphore => {
                    let kind =
                        find::<vk::SemaphoreTypeCreateInfo>(at::<vk::SemaphoreCreateInfo>(words[1]).p_next);
                    if let Some(kind) = kind.filter(|kind| kind.semaphore_type == vk::SemaphoreType::TIMELINE)
                    {
                        self.timelines.insert(made(), Timeline { device, promised: kind.initial_value });
                    }
                }
                Command::CreateEvent if at::<vk::EventCreateInfo>(words[1]).flags.is_empty() => {
                    self.events.insert(made(), device);
                }
                Command::CreateSwapchain => {
                    let info = at::<vk::SwapchainCreateInfoKHR>(words[1]);
                    let shape = Shape::of_swapchain(info);
                    self.swapchains
                        .insert(made(), Swapchain { shape, usage: info.image_usage, images: Vec::new() });
                }
                Command::GetSwapchainImages => {
                    self.add_swapchain_images(device, words[1], list(words[3] as *const u64, *at(words[2])))
                }
                Command::BindBufferMemory | Command::BindBufferMemory2 => {
                    for (handle, binding) in bindings(command, words) {
                        if let Some(buffer) = self.buffers.get_mut(&handle) {
                            buffer.binding = Some(binding);
                        }
                    }
                }
                Command::BindImageMemory | Command::BindImageMemory2 => {
                    for (handle, _) in bindings(command, words) {
                        if let Some(image) = self.images.get_mut(&handle) {
                            image.is_bound = true;
                        }
                    }
                }
                Command::AcquireNextImage | Command::AcquireNextImage2 if Acquired::is_given_by(status) => {
                    let Acquired { swapchain, semaphore, index, .. } = Acquired::of(command, words);
                    if let Some(image) = self.swapchain_image(swapchain, index) {
                        self.set_holder(image, Holder::Arriving(semaphore));
                    }
                }
                Command::TransitionImageLayout => {
                    for info in list_at::<vk::HostImageLayoutTransitionInfoEXT>(words[2], words[1]) {
                        let image = info.image.as_raw();
                        self.change_layout(LayoutChange {
                            image,
                            range: info.subresource_range,
                            layout: info.new_layout,
                        });
                    }
                }
                Command::SignalSemaphore => {
                    let info = at::<vk::SemaphoreSignalInfo>(words[1]);
                    self.promise(Signal { semaphore: info.semaphore.as_raw(), value: info.value });
                }
                Command::SetEvent => self.awaits_host_event = false,
                _ => self.follow_recording(command, words),
            }
        }
    }

    /// # Safety
    /// The info is valid.
    unsafe fn add_buffer(&mut self, device: u64, info: &vk::BufferCreateInfo, handle: u64) {
        // SAFETY: the caller's promise.
        let wide = unsafe { find::<vk::BufferUsageFlags2CreateInfoKHR>(info.p_next) };
        let usage = wide.map_or(info.usage.as_raw().into(), |wide| wide.usage.as_raw());
        let buffer =
            Buffer { device, bytes: info.size, usage, has_wide_usage: wide.is_some(), binding: None };
        self.buffers.insert(handle, buffer);
    }

    /// # Safety
    /// The info is valid.
    unsafe fn add_render_pass2(&mut self, info: &vk::RenderPassCreateInfo2, handle: u64) {
        let mut layouts = Vec::new();
        // SAFETY: the caller's promise.
        unsafe {
            for attachment in list(info.p_attachments, info.attachment_count) {
                let stencil = find::<vk::AttachmentDescriptionStencilLayout>(attachment.p_next);
                let stencil = stencil.map_or(attachment.final_layout, |own| own.stencil_final_layout);
                layouts.push([attachment.final_layout, stencil]);
            }
        }
        self.final_layouts.insert(handle, layouts);
    }

    fn add_swapchain_images(&mut self, device: u64, swapchain: u64, handles: &[u64]) {
        let Some(swapchain) = self.swapchains.get_mut(&swapchain) else { return };
        for &handle in handles.iter().skip(swapchain.images.len()) {
            let image = Image::new(device, swapchain.shape, swapchain.usage, vk::ImageLayout::UNDEFINED);
            self.images.insert(
                handle,
                Image { is_bound: true, is_of_swapchain: true, holder: Holder::Display, ..image },
            );
            swapchain.images.push(handle);
        }
    }

    fn swapchain_image(&self, swapchain: u64, index: usize) -> Option<u64> {
        self.swapchains.get(&swapchain)?.images.get(index).copied()
    }

    /// # Safety
    /// The info is valid.
    pub unsafe fn presented(&self, info: &vk::PresentInfoKHR) -> Vec<u64> {
        // SAFETY: the caller's promise.
        let (swapchains, indices) = unsafe {
            (list(info.p_swapchains, info.swapchain_count), list(info.p_image_indices, info.swapchain_count))
        };
        let pairs = swapchains.iter().zip(indices);
        pairs
            .filter_map(|(swapchain, &index)| self.swapchain_image(swapchain.as_raw(), index as usize))
            .collect()
    }

    fn set_holder(&mut self, image: u64, holder: Holder) {
        if let Some(image) = self.images.get_mut(&image) {
            image.holder = holder;
        }
    }

    fn change_layout(&mut self, LayoutChange { image, range, layout }: LayoutChange) {
        if let Some(image) = self.images.get_mut(&image) {
            image.change_layout(range, layout);
        }
    }

    fn promise(&mut self, signal: Signal) {
        if let Some(timeline) = self.timelines.get_mut(&signal.semaphore) {
            timeline.promised = timeline.promised.max(signal.value);
            self.early_waits.retain(|wait| wait.semaphore != signal.semaphore || wait.value > signal.value);
        }
    }

    /// Whether the GPU may be waiting for something that the program has yet to do. Waiting for it could then hang.
    pub fn may_be_blocked(&self) -> bool {
        self.awaits_host_event || !self.early_waits.is_empty()
    }

    /// The images of swapchains that the program takes over with this submit, each with the semaphore to wait for.
    pub fn arriving_with(&self, batches: &[Batch]) -> Vec<(u64, u64)> {
        let is_awaited =
            |semaphore| batches.iter().flat_map(|batch| &batch.waits).any(|wait| wait.semaphore == semaphore);
        let is_used = |image| {
            let recordings = batches
                .iter()
                .flat_map(|batch| &batch.command_buffers)
                .filter_map(|own| self.recordings.get(own));
            recordings.flat_map(|recording| &recording.layouts).any(|change| change.image == image)
        };
        let mut arriving = Vec::new();
        for &handle in self.swapchains.values().flat_map(|swapchain| &swapchain.images) {
            match self.images.get(&handle).map(|image| image.holder) {
                Some(Holder::Arriving(semaphore)) if is_awaited(semaphore) => {
                    arriving.push((handle, semaphore))
                }
                Some(Holder::Arriving(_)) if is_used(handle) => arriving.push((handle, 0)),
                _ => {}
            }
        }
        arriving
    }

    /// Follows a submit, and returns the parts of buffers that its copies will write.
    pub fn submit(&mut self, batches: &[Batch]) -> Vec<Destination> {
        for (image, _) in self.arriving_with(batches) {
            self.set_holder(image, Holder::Program);
        }
        let mut destinations = Vec::new();
        for batch in batches {
            for wait in &batch.waits {
                if self.timelines.get(&wait.semaphore).is_some_and(|timeline| timeline.promised < wait.value)
                {
                    self.early_waits.push(*wait);
                }
            }
            for &handle in &batch.command_buffers {
                destinations.extend(self.execute(handle));
            }
            for &signal in &batch.signals {
                self.promise(signal);
            }
        }
        destinations
    }

    /// Follows the execution of one command buffer.
    pub fn execute(&mut self, command_buffer: u64) -> Vec<Destination> {
        let Some(recording) = self.recordings.get(&command_buffer) else { return Vec::new() };
        self.awaits_host_event |= recording.awaits_host_event;
        for change in &recording.layouts {
            if let Some(image) = self.images.get_mut(&change.image) {
                image.change_layout(change.range, change.layout);
            }
        }
        recording.destinations.clone()
    }
}
