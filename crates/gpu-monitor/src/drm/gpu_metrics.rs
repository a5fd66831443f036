//! Parses amdgpu's `gpu_metrics`, a binary file with all of a GPU's sensors.
//!
//! The file is one of the structures `gpu_metrics_vF_R` of the kernel's `kgd_pp_interface.h`. Its header
//! gives its size, its format F and its revision R. Format 1 is for discrete cards, and the others are for
//! APUs. Fields move between revisions, so each has a table of offsets here. A field that the firmware does
//! not fill is all ones.

use std::collections::BTreeMap;

/// The groups of bits in `indep_throttle_status`, which means the same on every chip.
const THROTTLES: [(u64, &str); 4] =
    [(0xffff, "power"), (0xffff << 16, "current"), (0xffff << 32, "temperature"), (0xff << 56, "other")];
/// RDNA 3 nearly always sets this bit, even when it is cold and idle.
const HOTSPOT_BIT: u64 = 1 << 36;
/// Cards begin to throttle at a junction temperature of 100 to 110 °C.
const MIN_HOTSPOT_LIMIT_CELSIUS: f64 = 100.0;

#[derive(Default)]
pub struct GpuMetrics {
    pub sensors: BTreeMap<String, f64>,
    /// It is `None` if this version of the file does not tell.
    pub throttled_by: Option<Vec<String>>,
}

/// Where a sensor may be. A clock has a current and an average field, of which either may stay at 0.
type Offsets = &'static [usize];

struct Field {
    sensor: &'static str,
    offsets: Offsets,
    bytes: usize,
    /// The factor from the file's unit to the sensor's.
    scale: f64,
}

fn field(sensor: &'static str, offsets: Offsets, scale: f64) -> Field {
    Field { sensor, offsets, bytes: 2, scale }
}

struct DiscreteLayout {
    edge_temperature: Offsets,
    junction_temperature: Offsets,
    memory_temperature: Offsets,
    busy: Offsets,
    memory_busy: Offsets,
    power: Offsets,
    clock: Offsets,
    memory_clock: Offsets,
    fan: Offsets,
}

struct ApuLayout {
    gfx_temperature: Offsets,
    soc_temperature: Offsets,
    busy: Offsets,
    busy_scale: f64,
    power: Offsets,
    gfx_power: Offsets,
    power_bytes: usize,
    clock: Offsets,
    memory_clock: Offsets,
}

const V1_0: DiscreteLayout = DiscreteLayout {
    edge_temperature: &[16],
    junction_temperature: &[18],
    memory_temperature: &[20],
    busy: &[28],
    memory_busy: &[30],
    power: &[34],
    clock: &[54, 40],
    memory_clock: &[58, 44],
    fan: &[72],
};
const V1_1: DiscreteLayout = DiscreteLayout {
    edge_temperature: &[4],
    junction_temperature: &[6],
    memory_temperature: &[8],
    busy: &[16],
    memory_busy: &[18],
    power: &[22],
    ..V1_0
};
const V1_4: DiscreteLayout = DiscreteLayout {
    edge_temperature: &[],
    junction_temperature: &[4],
    memory_temperature: &[6],
    busy: &[12],
    memory_busy: &[14],
    power: &[10],
    clock: &[240],
    memory_clock: &[280],
    fan: &[],
};
const V1_5: DiscreteLayout = DiscreteLayout { clock: &[312], memory_clock: &[352], ..V1_4 };
const V2_0: ApuLayout = ApuLayout {
    gfx_temperature: &[16],
    soc_temperature: &[18],
    busy: &[40],
    busy_scale: 1.0,
    power: &[44],
    gfx_power: &[50],
    power_bytes: 2,
    clock: &[80, 68],
    memory_clock: &[84, 72],
};
const V2_1: ApuLayout = ApuLayout {
    gfx_temperature: &[4],
    soc_temperature: &[6],
    busy: &[28],
    power: &[40],
    gfx_power: &[46],
    clock: &[76, 64],
    memory_clock: &[80, 68],
    ..V2_0
};
const V2_4: ApuLayout = ApuLayout { busy_scale: 0.01, ..V2_1 };
const V3_0: ApuLayout = ApuLayout {
    busy: &[42],
    power: &[112],
    gfx_power: &[124],
    power_bytes: 4,
    clock: &[174],
    memory_clock: &[186],
    ..V2_1
};

impl DiscreteLayout {
    fn fields(&self) -> Vec<Field> {
        vec![
            field("temperature.edge", self.edge_temperature, 1.0),
            field("temperature.junction", self.junction_temperature, 1.0),
            field("temperature.mem", self.memory_temperature, 1.0),
            field("busy", self.busy, 1.0),
            field("memory_busy", self.memory_busy, 1.0),
            field("power", self.power, 1.0),
            field("clock", self.clock, 1e6),
            field("memory_clock", self.memory_clock, 1e6),
            field("fan", self.fan, 1.0),
        ]
    }
}

impl ApuLayout {
    fn fields(&self) -> Vec<Field> {
        vec![
            field("temperature.edge", self.gfx_temperature, 0.01),
            field("temperature.soc", self.soc_temperature, 0.01),
            field("busy", self.busy, self.busy_scale),
            Field { sensor: "power", offsets: self.power, bytes: self.power_bytes, scale: 1e-3 },
            Field { sensor: "power.gfx", offsets: self.gfx_power, bytes: self.power_bytes, scale: 1e-3 },
            field("clock", self.clock, 1e6),
            field("memory_clock", self.memory_clock, 1e6),
        ]
    }
}

fn fields_of(format: u8, revision: u8) -> Option<Vec<Field>> {
    Some(match (format, revision) {
        (1, 0) => V1_0.fields(),
        (1, 1..=3) => V1_1.fields(),
        (1, 4) => V1_4.fields(),
        (1, 5) => V1_5.fields(),
        (2, 0) => V2_0.fields(),
        (2, 1..=3) => V2_1.fields(),
        (2, 4) => V2_4.fields(),
        (3, 0) => V3_0.fields(),
        _ => return None,
    })
}

fn throttle_status_offset(format: u8, revision: u8) -> Option<usize> {
    match (format, revision) {
        (1, 3) => Some(112),
        (2, 2..=4) => Some(120),
        _ => None,
    }
}

/// Reads a little-endian number, unless the firmware has not filled it.
fn read_number(file: &[u8], offset: usize, bytes: usize) -> Option<u64> {
    let field = file.get(offset..offset + bytes)?;
    if field.iter().all(|&byte| byte == 0xff) {
        return None;
    }
    let mut padded = [0; 8];
    padded[..bytes].copy_from_slice(field);
    Some(u64::from_le_bytes(padded))
}

impl Field {
    fn read(&self, file: &[u8]) -> Option<f64> {
        let values: Vec<_> =
            self.offsets.iter().filter_map(|&offset| read_number(file, offset, self.bytes)).collect();
        let value = values.iter().find(|&&value| value != 0).or(values.first())?;
        Some(*value as f64 * self.scale)
    }
}

fn throttle_reasons(mut status: u64, junction_celsius: Option<f64>) -> Vec<String> {
    if junction_celsius.is_some_and(|degrees| degrees < MIN_HOTSPOT_LIMIT_CELSIUS) {
        status &= !HOTSPOT_BIT;
    }
    THROTTLES.iter().filter(|(bits, _)| status & bits != 0).map(|&(_, name)| name.into()).collect()
}

/// Returns `None` for a version that is not known, and for a file that is cut short.
pub fn parse(file: &[u8]) -> Option<GpuMetrics> {
    let &[size_low, size_high, format, revision] = file.first_chunk()?;
    let file = file.get(..u16::from_le_bytes([size_low, size_high]).into())?;
    let mut metrics = GpuMetrics::default();
    for field in fields_of(format, revision)? {
        if let Some(value) = field.read(file) {
            metrics.sensors.insert(field.sensor.into(), value);
        }
    }
    if let Some(offset) = throttle_status_offset(format, revision)
        && let Some(status) = read_number(file, offset, 8)
    {
        let junction_celsius = metrics.sensors.get("temperature.junction").copied();
        metrics.throttled_by = Some(throttle_reasons(status, junction_celsius));
    }
    Some(metrics)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hotspot_flag_counts_only_when_the_junction_is_hot() {
        for (degrees, expected) in [(54, &[][..]), (110, &["temperature"])] {
            let mut file = [0; 120];
            file[..4].copy_from_slice(&[120, 0, 1, 3]);
            file[6] = degrees;
            file[112..].copy_from_slice(&HOTSPOT_BIT.to_le_bytes());
            assert_eq!(parse(&file).unwrap().throttled_by.unwrap(), expected);
        }
    }
}
