//! Changes a call's inputs, as they are decoded, into those that suit this run.

use super::experiments::Starver;
use super::handles::Handles;
use super::relocation::Relocation;
use super::replacement::Replacer;
use ash::vk;
use framelight_api::{Group, Meaning, STRUCTURES, StructureId, VulkanHandle};
use framelight_capture::Payloads;
use framelight_structures::decoder::Translator;
use framelight_wire::attachment::Hash;
use rustc_hash::FxHashMap;

/// Structures with these in their names are about what a replay stands in for, or does without.
#[rustfmt::skip]
const DROPPED_LINKS: [&str; 24] = [
    "AntiLag", "CreationFeedback", "DebugUtilsObjectName", "Dedicated", "DeviceGroup", "Drm", "ExecutableProperties",
    "Export", "External", "Fault", "FrameBoundary", "FullScreen", "GlobalPriority", "Import", "Latency", "MapMemory",
    "MemoryPriority", "ModuleIdentifier", "Opaque", "Pageable", "PipelineBinary", "Present", "Swapchain", "ValidationCache",
];

/// By structure, whether it stays in a chain.
pub struct Links(Vec<bool>);

impl Default for Links {
    fn default() -> Self {
        Self(
            STRUCTURES
                .iter()
                .map(|structure| !DROPPED_LINKS.iter().any(|part| structure.name.contains(part)))
                .collect(),
        )
    }
}

impl Links {
    pub fn keeps(&self, id: StructureId) -> bool {
        self.0[id as usize]
    }
}

pub fn portable_layout(layout: vk::ImageLayout) -> vk::ImageLayout {
    let is_for_display =
        layout == vk::ImageLayout::PRESENT_SRC_KHR || layout == vk::ImageLayout::SHARED_PRESENT_KHR;
    if is_for_display { vk::ImageLayout::GENERAL } else { layout }
}

/// The changes that every replay makes to flags and enums.
pub fn portable_value(meaning: Meaning, word: u64) -> u64 {
    use vk::{ImageCreateFlags as Create, ImageUsageFlags as Usage};
    let (Meaning::Enum(group) | Meaning::Mask(group)) = meaning else { return word };
    let without = |bits: u32| word & !u64::from(bits);
    match group {
        Group::VkImageLayout => portable_layout(vk::ImageLayout::from_raw(word as i32)).as_raw() as u64,
        Group::VkSharingMode => vk::SharingMode::EXCLUSIVE.as_raw() as u64,
        // Every image can be read and restored, and has one whole allocation of its own.
        Group::VkImageUsageFlagBits if word != 0 => {
            without(Usage::TRANSIENT_ATTACHMENT.as_raw())
                | u64::from((Usage::TRANSFER_SRC | Usage::TRANSFER_DST).as_raw())
        }
        Group::VkImageCreateFlagBits => {
            let sparse = Create::SPARSE_BINDING | Create::SPARSE_RESIDENCY | Create::SPARSE_ALIASED;
            without((sparse | Create::DISJOINT | Create::PROTECTED).as_raw())
        }
        // A replay has no pipeline cache.
        Group::VkPipelineCreateFlagBits | Group::VkPipelineCreateFlagBits2 => {
            without(vk::PipelineCreateFlags::FAIL_ON_PIPELINE_COMPILE_REQUIRED.as_raw())
        }
        _ => word,
    }
}

pub struct Translation<'a> {
    pub handles: Handles,
    pub relocation: Relocation,
    pub payloads: Payloads<'a>,
    /// What lies at the program's pointers in its next copy from the host.
    pub host_data: FxHashMap<u64, Vec<u8>>,
    pub starver: Option<Starver>,
    pub replacer: Option<Replacer>,
    /// Command buffers may run more than once.
    pub repeats_commands: bool,
    /// Every attachment is stored, so that it can be looked at.
    pub stores_attachments: bool,
    /// The capture begins in mid-run, so its queries may never have been made.
    pub is_in_part: bool,
    /// These are about the call that is being decoded. It has data that shaders may read, its command buffer has
    /// that queue family, and a pass that it begins is not to be resumed.
    pub has_shader_data: bool,
    pub family: u32,
    pub ends_pass: bool,
    /// The call had a handle that stands for nothing here, and one of those is of a kind that is never rubbish.
    pub has_unknown_handle: bool,
    pub lacks_resource: bool,
    /// The call had this structure, which cannot be replayed.
    pub unsupported: Option<&'static str>,
    links: Links,
}

/// With one queue there is no transfer of ownership, and only its first half may change the layout.
macro_rules! keep_ownership {
    ($barrier:expr, $family:expr) => {{
        let source = std::mem::replace(&mut $barrier.src_queue_family_index, vk::QUEUE_FAMILY_IGNORED);
        let destination = std::mem::replace(&mut $barrier.dst_queue_family_index, vk::QUEUE_FAMILY_IGNORED);
        source != destination && source < vk::QUEUE_FAMILY_FOREIGN_EXT && destination == $family
    }};
}

impl<'a> Translation<'a> {
    pub fn new(payloads: Payloads<'a>) -> Self {
        Self {
            handles: Handles::default(),
            relocation: Relocation::default(),
            payloads,
            host_data: FxHashMap::default(),
            starver: None,
            replacer: None,
            repeats_commands: false,
            stores_attachments: false,
            is_in_part: false,
            has_shader_data: false,
            family: 0,
            ends_pass: false,
            has_unknown_handle: false,
            lacks_resource: false,
            unsupported: None,
            links: Links::default(),
        }
    }

    /// It is 0 for a handle that stands for nothing here.
    #[inline]
    pub fn real(&self, kind: VulkanHandle, recorded: u64) -> u64 {
        self.handles.get(&(kind, recorded)).map_or(0, |object| object.real)
    }
}

impl Translator for Translation<'_> {
    const READS_PIECES: bool = true;

    #[inline]
    fn value(&mut self, meaning: Meaning, word: u64) -> u64 {
        use vk::CommandBufferUsageFlags as Usage;
        match meaning {
            Meaning::VulkanHandle(_) | Meaning::Address if word == 0 => 0,
            Meaning::VulkanHandle(kind) => {
                let real = self.real(kind, word);
                if real == 0 {
                    self.has_unknown_handle = true;
                    self.lacks_resource |= matches!(
                        kind,
                        VulkanHandle::VkBuffer | VulkanHandle::VkImage | VulkanHandle::VkShaderModule
                    );
                }
                real
            }
            Meaning::Address => match self.host_data.get(&word) {
                Some(data) => data.as_ptr() as u64,
                None => self.relocation.forward.get(word).unwrap_or(word),
            },
            Meaning::Enum(Group::VkAttachmentStoreOp)
                if self.stores_attachments && word == vk::AttachmentStoreOp::DONT_CARE.as_raw() as u64 =>
            {
                vk::AttachmentStoreOp::STORE.as_raw() as u64
            }
            Meaning::Mask(Group::VkCommandBufferUsageFlagBits) if self.repeats_commands => {
                word & !u64::from(Usage::ONE_TIME_SUBMIT.as_raw())
                    | u64::from(Usage::SIMULTANEOUS_USE.as_raw())
            }
            Meaning::Mask(Group::VkQueryResultFlagBits) if self.is_in_part => {
                word & !u64::from(vk::QueryResultFlags::WAIT.as_raw())
            }
            _ => portable_value(meaning, word),
        }
    }

    fn structure(&mut self, id: StructureId, bytes: &mut [u8]) {
        let start = bytes.as_mut_ptr();
        // SAFETY: the bytes are those of a decoded structure of that type.
        unsafe {
            match id {
                StructureId::VkImageMemoryBarrier => {
                    let barrier = &mut *start.cast::<vk::ImageMemoryBarrier>();
                    if keep_ownership!(barrier, self.family) {
                        barrier.old_layout = barrier.new_layout;
                    }
                }
                StructureId::VkImageMemoryBarrier2 => {
                    let barrier = &mut *start.cast::<vk::ImageMemoryBarrier2>();
                    if keep_ownership!(barrier, self.family) {
                        barrier.old_layout = barrier.new_layout;
                    }
                }
                StructureId::VkBufferMemoryBarrier => {
                    _ = keep_ownership!(*start.cast::<vk::BufferMemoryBarrier>(), self.family)
                }
                StructureId::VkBufferMemoryBarrier2 => {
                    _ = keep_ownership!(*start.cast::<vk::BufferMemoryBarrier2>(), self.family)
                }
                StructureId::VkRenderingInfo if self.ends_pass => {
                    (*start.cast::<vk::RenderingInfo>()).flags &= !vk::RenderingFlags::SUSPENDING
                }
                StructureId::VkPipelineShaderStageModuleIdentifierCreateInfoEXT
                    if (*start.cast::<vk::PipelineShaderStageModuleIdentifierCreateInfoEXT>())
                        .identifier_size
                        > 0 =>
                {
                    self.unsupported = Some(id.structure().name)
                }
                StructureId::VkBindImageMemorySwapchainInfoKHR => {
                    self.unsupported = Some(id.structure().name)
                }
                _ => {}
            }
            if let Some(replacer) = &mut self.replacer {
                replacer.structure(id, start);
            }
            if let Some(starver) = &mut self.starver {
                starver.structure(id, start);
            }
        }
    }

    fn data(&mut self, bytes: &mut [u8]) {
        if self.has_shader_data {
            self.relocation.forward.rewrite_loose(bytes);
        }
    }

    fn keeps_link(&mut self, id: Option<StructureId>) -> bool {
        if id.is_none() {
            self.unsupported = Some("a structure that this release does not know");
        }
        id.is_some_and(|id| self.links.keeps(id))
    }

    fn read_piece(&mut self, hash: &Hash, into: &mut [u8]) -> bool {
        let Some(piece) = self.payloads.piece(hash).filter(|piece| piece.len() == into.len()) else {
            return false;
        };
        into.copy_from_slice(&piece);
        true
    }
}
