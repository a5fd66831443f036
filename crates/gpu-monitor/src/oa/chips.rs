//! Tells from a PCI id which of Intel's chips a GPU is.

#[derive(Clone, Copy)]
pub struct Chip {
    /// The name that the chip has in its file of definitions, `oa-NAME.xml`.
    pub name: &'static str,
    /// Ten times the graphics version.
    pub generation: u32,
}

/// A chip's name, its generation, and its ids and ranges of ids in hexadecimal.
#[rustfmt::skip]
const IDS: [(&str, u32, &str); 24] = [
    ("chv", 80, "22B0-22B3"),
    ("sklgt2", 90, "1912 1913 1915-1917 191A 191B 191D 191E 1921"),
    ("sklgt3", 90, "1923 1926 1927 192B 192D"),
    ("sklgt4", 90, "192A 1932 193A 193B 193D"),
    ("bxt", 90, "0A84 1A84 1A85 5A84 5A85"),
    ("glk", 90, "3184 3185"),
    ("kblgt2", 90, "5912 5916 5917 591A-591E 5921 87C0"),
    ("kblgt3", 90, "5923 5926 5927"),
    ("cflgt2", 90, "3E91 3E92 3E94 3E96 3E98 3E9A 3E9B 3EA0 3EA3 3EA9 87CA 9B41 9BC0 9BC2 9BC4-9BC6 9BC8 9BCA-9BCC 9BE6 9BF6"),
    ("cflgt3", 90, "3EA2 3EA5-3EA8"),
    ("icl", 110, "8A50-8A54 8A56-8A5D 8A71"),
    ("ehl", 110, "4541 4551 4555 4557 4570 4571 4E51 4E55 4E57 4E61 4E71"),
    ("tglgt1", 120, "9A60 9A68 9A70"),
    ("tglgt2", 120, "9A40 9A49 9A59 9A78 9AC0 9AC9 9AD9 9AF8"),
    ("rkl", 120, "4C8A-4C8C 4C90 4C9A"),
    ("dg1", 120, "4905-4909"),
    ("adl", 120, "4626 4628 462A 4680 4682 4688 468A 468B 4690 4692 4693 46A0-46A3 46A6 46A8 46AA 46B0-46B3 46C0-46C3 46D0-46D4 A720 A721 A780-A783 A788-A78B A7A0 A7A1 A7A8-A7AD"),
    ("acmgt1", 125, "5693-5695 56A5 56A6 56B0 56B1 56BA-56BD 56C1"),
    ("acmgt2", 125, "5696 5697 56A3 56A4 56B2 56B3"),
    ("acmgt3", 125, "5690-5692 56A0-56A2 56BE-56C0 56C2"),
    ("mtlgt2", 127, "7D40 7D45 7D55 7D60 7DD5"),
    ("arlgt1", 127, "7D41 7D51 7D67 7DD1 B640"),
    ("lnl", 200, "6420 64A0 64B0"),
    ("bmg", 200, "E202 E20B-E20D E210-E212 E215 E216"),
];

fn list_has_id(list: &str, id: u32) -> bool {
    list.split(' ').any(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        match (u32::from_str_radix(first, 16), u32::from_str_radix(last, 16)) {
            (Ok(first), Ok(last)) => (first..=last).contains(&id),
            _ => false,
        }
    })
}

/// The ids of Haswell and Broadwell follow a pattern: a family, a size from GT1 to GT3, and a market.
fn haswell_or_broadwell(id: u32) -> Option<Chip> {
    let family = id >> 8;
    let size = id >> 4 & 0xf;
    let market = id & 0xf;
    if size > 2 || !matches!(market, 0x2 | 0x6 | 0xa | 0xb | 0xd | 0xe) {
        return None;
    }
    match family {
        0x04 | 0x0a | 0x0c | 0x0d => Some(Chip { name: "hsw", generation: 75 }),
        0x16 => Some(Chip { name: "bdw", generation: 80 }),
        _ => None,
    }
}

impl Chip {
    pub fn of(id: u32, execution_units: u32) -> Option<Self> {
        let Some(&(name, generation, _)) = IDS.iter().find(|(_, _, list)| list_has_id(list, id)) else {
            return haswell_or_broadwell(id);
        };
        // The two sizes of these chips share their ids.
        let name = match name {
            "mtlgt2" if execution_units > 64 => "mtlgt3",
            "arlgt1" if execution_units > 64 => "arlgt2",
            _ => name,
        };
        Some(Self { name, generation })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_found_alone_in_a_range_or_by_its_pattern() {
        let name = |id, execution_units| Chip::of(id, execution_units).map(|chip| chip.name);
        assert_eq!([0x1912, 0x1915, 0x1917].map(|id| name(id, 24)), [Some("sklgt2"); 3]);
        assert_eq!([0x1914, 0x1918, 0x0432].map(|id| name(id, 24)), [None; 3]);
        assert_eq!([0x0412, 0x1616].map(|id| name(id, 24)), [Some("hsw"), Some("bdw")]);
        assert_eq!([64, 128].map(|units| name(0x7d55, units)), [Some("mtlgt2"), Some("mtlgt3")]);
    }
}
