//! What a source can count, and how the counts of segments make that of a range.

use alloc::string::String;
use alloc::vec::Vec;
use strum::{FromRepr, IntoStaticStr};

#[derive(Clone, Copy, Debug, PartialEq, FromRepr, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Category {
    Work,
    Timing,
    Activity,
    Throughput,
}

impl Category {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// How the values of a range's segments make the value of the range.
#[derive(Clone, Copy, Debug, PartialEq, FromRepr)]
pub enum RollUp {
    Sum,
    /// A range has a value only if it is one segment.
    Own,
    /// Weighted by duration, for segments that do not overlap.
    Mean,
    Most,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Counter {
    pub name: String,
    pub unit: String,
    pub description: String,
    pub category: Category,
    pub roll_up: RollUp,
    /// For a unit's throughput, the sub-units of which it is the highest.
    pub parts: Vec<String>,
}

impl Counter {
    pub fn new(name: &str, unit: &str, description: &str, category: Category, roll_up: RollUp) -> Self {
        let [name, unit, description] = [name, unit, description].map(|text| text.replace(['\t', '\n'], " "));
        Self { name, unit, description, category, roll_up, parts: Vec::new() }
    }

    pub fn to_line(&self) -> String {
        let Self { name, unit, description, category, roll_up, parts } = self;
        alloc::format!(
            "{name}\t{unit}\t{description}\t{}\t{}\t{}\n",
            *category as u8,
            *roll_up as u8,
            parts.join(" ")
        )
    }

    pub fn parse(line: &str) -> Option<Self> {
        let [name, unit, description, category, roll_up, parts] = line.split('\t').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let roll_up = RollUp::from_repr(roll_up.parse().ok()?)?;
        let category = Category::from_repr(category.parse().ok()?)?;
        Some(Self {
            parts: parts.split_whitespace().map(Into::into).collect(),
            ..Self::new(name, unit, description, category, roll_up)
        })
    }
}

/// Why there is no value.
#[derive(Clone, Copy, Debug, PartialEq, FromRepr)]
pub enum Gap {
    Failed,
    NoWork,
    Taken,
    Split,
    OtherLevel,
    Unfinished,
    NotAllowed,
    LeftOut,
    Mesh,
}

impl Gap {
    pub fn from_number(number: u64) -> Self {
        Self::from_repr(number as usize).unwrap_or(Self::Failed)
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Failed => "the driver gave no value",
            Self::NoWork => "it gave the GPU no work",
            Self::Taken => "the program was using such a query itself",
            Self::Split => "its work cannot be measured in one piece, and the pieces may not be added",
            Self::OtherLevel => "the pass measured another level of nesting",
            Self::Unfinished => "the result did not come in time",
            Self::NotAllowed => "no query could be used there",
            Self::LeftOut => "a kernel was left out by --kernel or --launches",
            Self::Mesh => "it may draw with mesh shaders, which have no such count",
        }
    }
}

pub type Value = Result<f64, Gap>;

/// A gap travels as a NaN.
pub fn to_bytes(values: &[Value]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| {
            value.map_or_else(|gap| f64::NAN.to_bits() | gap as u64, f64::to_bits).to_le_bytes()
        })
        .collect()
}

pub fn from_bytes(bytes: &[u8]) -> Vec<Value> {
    let value = |value: f64| {
        if value.is_finite() { Ok(value) } else { Err(Gap::from_number(value.to_bits() & 0xff)) }
    };
    bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes).map(value).collect()
}

/// The segments of one range, so far.
#[derive(Clone, Default)]
pub struct Tally {
    values: Vec<Value>,
    segments: u64,
    weight: f64,
    gap: Option<Gap>,
}

impl Tally {
    pub fn add(&mut self, counters: &[Counter], segment: &[Value], weight: f64) {
        self.values.resize(counters.len(), Ok(0.0));
        self.segments += 1;
        self.weight += weight;
        for (place, (so_far, counter)) in self.values.iter_mut().zip(counters).enumerate() {
            let more = segment.get(place).copied().unwrap_or(Err(Gap::Failed));
            *so_far = so_far.and_then(|so_far| match counter.roll_up {
                _ if self.segments == 1 => more,
                RollUp::Sum => Ok(so_far + more?),
                RollUp::Most => Ok(so_far.max(more?)),
                RollUp::Mean if self.weight > 0.0 => Ok(so_far + (more? - so_far) * weight / self.weight),
                RollUp::Mean | RollUp::Own => more.and(Err(Gap::Split)),
            });
        }
    }

    /// Some of its work was not measured.
    pub fn spoil(&mut self, gap: Gap) {
        self.gap.get_or_insert(gap);
    }

    pub fn values(&self, counters: &[Counter]) -> Vec<Value> {
        let of_nothing =
            |counter: &Counter| if counter.roll_up == RollUp::Sum { Ok(0.0) } else { Err(Gap::NoWork) };
        let value = |(place, counter)| {
            self.gap.map_or(self.values.get(place).copied().unwrap_or(of_nothing(counter)), Err)
        };
        counters.iter().enumerate().map(value).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_may_be_added_is_added() {
        let counters = [RollUp::Sum, RollUp::Own, RollUp::Mean, RollUp::Most]
            .map(|roll_up| Counter::new("a\tb", "", "", Category::Work, roll_up));
        assert!(counters.iter().all(|counter| {
            Counter::parse(counter.to_line().trim_end_matches('\n')).as_ref() == Some(counter)
        }));
        let mut tally = Tally::default();
        tally.add(&counters, &[Ok(10.0); 4], 3.0);
        assert_eq!(tally.values(&counters), [Ok(10.0); 4]);
        tally.add(&counters, &[Ok(2.0); 4], 1.0);
        assert_eq!(
            from_bytes(&to_bytes(&tally.values(&counters))),
            [Ok(12.0), Err(Gap::Split), Ok(8.0), Ok(10.0)]
        );
    }
}
