//! What Intel's equations need to know of a GPU: its clocks, and which of its parts are enabled.
//!
//! A GPU is made of slices, a slice of subslices (later called Xe cores), and a subslice of execution units
//! (later called vector engines). Any of these may be fused off, and the equations divide by what is left.

use super::chips::Chip;

/// From DG2 on the kernel tells of one flat slice, where the equations have slices of this many cores.
const CORES_PER_SLICE: usize = 4;
/// A mask of slices, of subslices or of execution units must fit 64 bits.
const MAX_MASK_BITS: usize = 64;

#[derive(Clone, Default)]
pub struct Topology {
    /// For each slice, the mask of its subslices that are enabled.
    pub slices: Vec<u64>,
    pub execution_units: u32,
}

fn read_mask(masks: &[u8], offset: usize, bits: usize) -> Option<u64> {
    let mut mask = 0;
    for bit in 0..bits {
        let byte = masks.get(offset + bit / 8)?;
        mask |= u64::from(byte >> (bit % 8) & 1) << bit;
    }
    Some(mask)
}

fn has_bit(mask: u64, bit: usize) -> bool {
    mask >> bit & 1 == 1
}

impl Topology {
    /// Parses a `drm_i915_query_topology_info`, which xe's recordings have too.
    pub fn parse(block: &[u8]) -> Option<Self> {
        let (header, masks) = block.split_first_chunk::<16>()?;
        let [_flags, slices, subslices, units, subslice_offset, subslice_stride, unit_offset, unit_stride] =
            std::array::from_fn(|index| usize::from(u16::from_le_bytes(header.as_chunks().0[index])));
        if slices > MAX_MASK_BITS || subslices > MAX_MASK_BITS || units > MAX_MASK_BITS {
            return None;
        }
        let slice_mask = read_mask(masks, 0, slices)?;
        let mut topology = Self::default();
        for slice in 0..slices {
            let subslice_mask = if has_bit(slice_mask, slice) {
                read_mask(masks, subslice_offset + slice * subslice_stride, subslices)?
            } else {
                0
            };
            for subslice in (0..subslices).filter(|&subslice| has_bit(subslice_mask, subslice)) {
                let offset = unit_offset + (slice * subslices + subslice) * unit_stride;
                topology.execution_units += read_mask(masks, offset, units)?.count_ones();
            }
            topology.slices.push(subslice_mask);
        }
        Some(topology)
    }
}

#[derive(Clone, Copy)]
pub struct EngineCounts {
    pub compute: u64,
    pub copy: u64,
}

#[derive(Clone, Default)]
pub struct Device {
    /// The PCI device id.
    pub id: u32,
    pub revision: u32,
    /// The frequency of the reports' timestamps.
    pub timestamp_hz: u64,
    /// The limits of the GPU's own clock.
    pub min_hz: u64,
    pub max_hz: u64,
    pub topology: Topology,
    /// Only xe tells these, and recordings do not keep them.
    pub engines: Option<EngineCounts>,
}

/// The value of one of the equations' variables that describe the device.
pub(super) enum Constant {
    Known(u128),
    Unknown,
}

/// Puts masks side by side in one number, `stride` bits apart.
fn pack(masks: impl Iterator<Item = u64>, stride: u32) -> u128 {
    let mut packed = 0;
    for (index, mask) in (0..).zip(masks) {
        packed |= u128::from(mask).checked_shl(index * stride).unwrap_or(0);
    }
    packed
}

/// Answers a name such as `GtSlice1` or `GtSlice1XeCore2`, which asks whether that part is enabled.
fn is_part_enabled(name: &str, slices: &[u64]) -> Option<bool> {
    let part = name.strip_prefix("GtSlice")?;
    let cores_of = |slice: &str| Some(slices.get(slice.parse::<usize>().ok()?).copied().unwrap_or(0));
    match part.split_once("XeCore") {
        Some((slice, core)) => Some(cores_of(slice)?.checked_shr(core.parse().ok()?)? & 1 == 1),
        None => Some(cores_of(part)? != 0),
    }
}

impl Device {
    pub(super) fn chip(&self) -> Option<Chip> {
        Chip::of(self.id, self.topology.execution_units)
    }

    /// Ten times the graphics version. An id that is not known is taken for a recent chip's.
    pub(super) fn generation(&self) -> u32 {
        self.chip().map_or(120, |chip| chip.generation)
    }

    pub fn name(&self) -> String {
        format!("Intel {} ({:#06x})", self.chip().map_or("GPU", |chip| chip.name), self.id)
    }

    /// The mask of each slice's subslices, as the equations divide the GPU.
    fn slices(&self) -> Vec<u64> {
        match self.topology.slices[..] {
            [flat] if self.generation() >= 125 => {
                let firsts = (0..MAX_MASK_BITS).step_by(CORES_PER_SLICE);
                firsts.map(|first| flat >> first & ((1 << CORES_PER_SLICE) - 1)).collect()
            }
            _ => self.topology.slices.clone(),
        }
    }

    fn threads_per_execution_unit(&self) -> u128 {
        match self.chip() {
            Some(Chip { name: "bxt" | "glk", .. }) => 6,
            Some(Chip { generation: 125.., .. }) => 8,
            _ => 7,
        }
    }

    /// Returns `None` if the name is not one that describes the device.
    pub(super) fn constant(&self, name: &str) -> Option<Constant> {
        let slices = self.slices();
        let masks = slices.iter().copied();
        let value = match name {
            "GpuTimestampFrequency" => self.timestamp_hz.into(),
            "GpuMinFrequency" => self.min_hz.into(),
            "GpuMaxFrequency" => self.max_hz.into(),
            "EuCoresTotalCount" | "VectorEngineTotalCount" => self.topology.execution_units.into(),
            "EuSubslicesTotalCount" | "XeCoreTotalCount" => {
                masks.map(|mask| u128::from(mask.count_ones())).sum()
            }
            "EuSlicesTotalCount" | "SliceTotalCount" => masks.filter(|&mask| mask != 0).count() as u128,
            "SliceMask" => pack(masks.map(|mask| u64::from(mask != 0)), 1),
            "SubsliceMask" | "DualSubsliceMask" | "XeCoreMask" => {
                pack(masks, if self.generation() < 110 { 3 } else { 8 })
            }
            "EuThreadsCount" | "VectorEngineThreadsCount" => self.threads_per_execution_unit(),
            "SkuRevisionId" => self.revision.into(),
            "QueryMode" => 0,
            "ComputeEngineTotalCount" | "CopyEngineTotalCount" if self.engines.is_none() => {
                return Some(Constant::Unknown);
            }
            "ComputeEngineTotalCount" => self.engines?.compute.into(),
            "CopyEngineTotalCount" => self.engines?.copy.into(),
            _ => is_part_enabled(name, &slices)?.into(),
        };
        Some(Constant::Known(value))
    }
}
