//! What the equations need to know of a GPU.

use super::chips::Chip;

/// From DG2 on the kernel tells of one flat slice, where the equations have slices of this many cores.
const CORES_IN_A_SLICE: usize = 4;
const MOST_SLICES: usize = 64;

#[derive(Clone, Default)]
pub struct Topology {
    /// For each slice, a mask of its subslices.
    pub slices: Vec<u64>,
    pub execution_units: u32,
}

impl Topology {
    /// i915's block, which recordings of xe have too.
    pub fn parse(block: &[u8]) -> Option<Self> {
        let (head, masks) = block.split_first_chunk::<16>()?;
        let [_, slices, subslices, units, subslice_offset, subslice_stride, unit_offset, unit_stride] =
            std::array::from_fn(|place| usize::from(u16::from_le_bytes(head.as_chunks().0[place])));
        (slices <= MOST_SLICES && subslices <= 64 && units <= 64).then_some(())?;
        let mask = |offset: usize, bits: usize| {
            (0..bits).try_fold(0u64, |mask, bit| {
                Some(mask | u64::from(masks.get(offset + bit / 8)? >> (bit % 8) & 1) << bit)
            })
        };
        let mut topology = Self::default();
        for slice in 0..slices {
            let own = if mask(0, slices)? >> slice & 1 == 1 {
                mask(subslice_offset + slice * subslice_stride, subslices)?
            } else {
                0
            };
            for subslice in (0..subslices).filter(|subslice| own >> subslice & 1 == 1) {
                topology.execution_units +=
                    mask(unit_offset + (slice * subslices + subslice) * unit_stride, units)?.count_ones();
            }
            topology.slices.push(own);
        }
        Some(topology)
    }
}

#[derive(Clone, Default)]
pub struct Device {
    pub id: u32,
    pub revision: u32,
    /// That of the reports' timestamps.
    pub timestamp_hz: u64,
    pub least_hz: u64,
    pub most_hz: u64,
    pub topology: Topology,
    /// Of compute and of copy. Recordings do not tell.
    pub engines: Option<[u64; 2]>,
}

impl Device {
    pub(super) fn chip(&self) -> Option<Chip> {
        Chip::of(self.id, self.topology.execution_units)
    }

    /// An id that is not known is taken for a recent chip's.
    pub(super) fn generation(&self) -> u32 {
        self.chip().map_or(120, |chip| chip.generation)
    }

    pub fn name(&self) -> String {
        format!("Intel {} ({:#06x})", self.chip().map_or("GPU", |chip| chip.name), self.id)
    }

    /// `None` if there is no such variable, and `Some(None)` if its value is not known.
    pub(super) fn variable(&self, name: &str) -> Option<Option<u128>> {
        let generation = self.generation();
        let slices: Vec<u64> = match self.topology.slices[..] {
            [flat] if generation >= 125 => (0..64)
                .step_by(CORES_IN_A_SLICE)
                .map(|first| flat >> first & ((1 << CORES_IN_A_SLICE) - 1))
                .collect(),
            _ => self.topology.slices.clone(),
        };
        let packed = |stride: u32, bits: fn(u64) -> u64| {
            (0..).zip(&slices).fold(0, |mask, (slice, &own)| {
                mask | u128::from(bits(own)).checked_shl(slice * stride).unwrap_or(0)
            })
        };
        Some(Some(match name {
            "GpuTimestampFrequency" => self.timestamp_hz.into(),
            "GpuMinFrequency" => self.least_hz.into(),
            "GpuMaxFrequency" => self.most_hz.into(),
            "EuCoresTotalCount" | "VectorEngineTotalCount" => self.topology.execution_units.into(),
            "EuSubslicesTotalCount" | "XeCoreTotalCount" => {
                slices.iter().map(|own| u128::from(own.count_ones())).sum()
            }
            "EuSlicesTotalCount" | "SliceTotalCount" => {
                slices.iter().filter(|&&own| own != 0).count() as u128
            }
            "SliceMask" => packed(1, |own| (own != 0).into()),
            "SubsliceMask" | "DualSubsliceMask" | "XeCoreMask" => {
                packed(if generation < 110 { 3 } else { 8 }, |own| own)
            }
            "EuThreadsCount" | "VectorEngineThreadsCount"
                if self.chip().is_some_and(|chip| ["bxt", "glk"].contains(&chip.name)) =>
            {
                6
            }
            "EuThreadsCount" | "VectorEngineThreadsCount" => 7 + u128::from(generation >= 125),
            "SkuRevisionId" => self.revision.into(),
            "QueryMode" => 0,
            "ComputeEngineTotalCount" | "CopyEngineTotalCount" => {
                return Some(self.engines.map(|counts| counts[usize::from(name.starts_with("Copy"))].into()));
            }
            _ => {
                let place = name.strip_prefix("GtSlice")?;
                let (slice, core) =
                    place.split_once("XeCore").map_or((place, None), |(slice, core)| (slice, Some(core)));
                let own = slices.get(slice.parse::<usize>().ok()?).copied().unwrap_or(0);
                core.map_or(Some(own != 0), |core| Some(own.checked_shr(core.parse().ok()?)? & 1 == 1))?
                    .into()
            }
        }))
    }
}
