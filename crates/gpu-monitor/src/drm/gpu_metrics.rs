//! amdgpu's `gpu_metrics`: a structure whose layout goes by its version.

use std::collections::BTreeMap;

const THROTTLES: [(u64, &str); 4] =
    [(0xffff, "power"), (0xffff << 16, "current"), (0xffff << 32, "temperature"), (0xff << 56, "other")];

/// RDNA 3 nearly always sets this bit, even when it is cold and idle.
const HOTSPOT_BIT: u64 = 1 << 36;
/// In degrees Celsius. Cards begin to throttle at a junction temperature of 100 to 110.
const LOWEST_HOTSPOT_LIMIT: f64 = 100.0;

type Sensors = BTreeMap<String, f64>;
/// A sensor's name, the offsets to try, its bytes, and what makes its unit.
type Field = (&'static str, &'static [usize], usize, f64);

/// With the offset of the throttling bits that all chips share.
#[rustfmt::skip]
fn layout(version: [u8; 2]) -> Option<(Vec<Field>, Option<usize>)> {
    let discrete = |temperatures: [&'static [usize]; 3], busy, memory_busy, power, clock, memory_clock, fan| vec![
        ("temperature.edge", temperatures[0], 2, 1.0), ("temperature.junction", temperatures[1], 2, 1.0), ("temperature.mem", temperatures[2], 2, 1.0),
        ("busy", busy, 2, 1.0), ("memory_busy", memory_busy, 2, 1.0), ("power", power, 2, 1.0), ("clock", clock, 2, 1e6), ("memory_clock", memory_clock, 2, 1e6), ("fan", fan, 2, 1.0),
    ];
    let integrated = |[gfx, soc, busy, power, gfx_power, clock, memory_clock]: [&'static [usize]; 7], power_bytes| vec![
        ("temperature.edge", gfx, 2, 0.01), ("temperature.soc", soc, 2, 0.01), ("busy", busy, 2, if version == [2, 4] { 0.01 } else { 1.0 }),
        ("power", power, power_bytes, 1e-3), ("power.gfx", gfx_power, power_bytes, 1e-3), ("clock", clock, 2, 1e6), ("memory_clock", memory_clock, 2, 1e6),
    ];
    Some(match version {
        [1, 0] => (discrete([&[16], &[18], &[20]], &[28], &[30], &[34], &[54, 40], &[58, 44], &[72]), None),
        [1, revision @ 1..=3] => (discrete([&[4], &[6], &[8]], &[16], &[18], &[22], &[54, 40], &[58, 44], &[72]), (revision == 3).then_some(112)),
        [1, 4] => (discrete([&[], &[4], &[6]], &[12], &[14], &[10], &[240], &[280], &[]), None),
        [1, 5] => (discrete([&[], &[4], &[6]], &[12], &[14], &[10], &[312], &[352], &[]), None),
        [2, 0] => (integrated([&[16], &[18], &[40], &[44], &[50], &[80, 68], &[84, 72]], 2), None),
        [2, revision @ 1..=4] => (integrated([&[4], &[6], &[28], &[40], &[46], &[76, 64], &[80, 68]], 2), (revision > 1).then_some(120)),
        [3, 0] => (integrated([&[4], &[6], &[42], &[112], &[124], &[174], &[186]], 4), None),
        _ => return None,
    })
}

/// Its sensors and, if it tells, what throttles it. `None` for a version that is not known, or a file that is cut.
pub fn parse(file: &[u8]) -> Option<(Sensors, Option<Vec<String>>)> {
    let &[low, high, format, revision] = file.first_chunk()?;
    let (file, (fields, throttles)) =
        (file.get(..u16::from_le_bytes([low, high]).into())?, layout([format, revision])?);
    let at = |offset: usize, bytes: usize| {
        let field =
            file.get(offset..offset + bytes).filter(|field| field.iter().any(|&byte| byte != 0xff))?;
        Some(field.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    };
    // Either of a clock's two fields may be dead.
    let value = |(name, offsets, bytes, scale): Field| {
        let values = || offsets.iter().filter_map(|&offset| at(offset, bytes));
        Some((name.into(), values().find(|&value| value != 0).or(values().next())? as f64 * scale))
    };
    let sensors: Sensors = fields.into_iter().filter_map(value).collect();
    let is_cool = sensors.get("temperature.junction").is_some_and(|&degrees| degrees < LOWEST_HOTSPOT_LIMIT);
    let reasons = |bits: u64| {
        let bits = if is_cool { bits & !HOTSPOT_BIT } else { bits };
        THROTTLES.iter().filter(|(mask, _)| bits & mask != 0).map(|&(_, name)| name.into()).collect()
    };
    Some((sensors, throttles.and_then(|offset| at(offset, 8)).map(reasons)))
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
            assert_eq!(parse(&file).unwrap().1.unwrap(), expected);
        }
    }
}
