//! The links of a `pNext` chain.

use crate::Program;
use ash::vk;
use core::mem::offset_of;

/// The `sType` and the `pNext` of a structure in a chain.
pub fn link_header(program: &impl Program, address: u64) -> Option<(vk::StructureType, u64)> {
    let header = program.bytes(address, size_of::<vk::BaseInStructure>())?;
    let structure_type = i32::from_le_bytes(*header.first_chunk()?);
    let next = u64::from_le_bytes(*header[offset_of!(vk::BaseInStructure, p_next)..].first_chunk()?);
    Some((vk::StructureType::from_raw(structure_type), next))
}
