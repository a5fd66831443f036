//! A chip's catalogue of metrics, its configurations and their values. None of this needs a GPU.
//!
//! Invariant: `object` is alive until the value is dropped.

use super::library::{Cupti, Failure, Names, terminated, text_at};
use super::{OF_PEAK, breakdown};
use crate::counter::{Category, Counter, Gap, RollUp, Value};
use alloc::format;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Ranges,
    Sampling,
}

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Counter,
    Ratio,
    Throughput,
}

impl Kind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

pub struct Host {
    pub chip: String,
    /// Names without their suffixes.
    pub bases: Vec<(String, Kind)>,
    cupti: Cupti,
    object: u64,
}

/// # Safety
/// There are that many C strings.
unsafe fn texts(first: u64, count: u64) -> Vec<String> {
    // SAFETY: the caller's promise.
    (0..count as usize).map(|place| unsafe { text_at((first as *const u64).add(place).read()) }).collect()
}

/// Some names have a dotted prefix.
fn split(name: &str) -> (&str, &str) {
    let quantity = name.find("__").unwrap_or(0);
    name.split_at(name[quantity..].find('.').map_or(name.len(), |dot| quantity + dot))
}

impl Host {
    pub fn chips(cupti: &Cupti) -> Result<Vec<String>, Failure> {
        // SAFETY: it fills both fields.
        unsafe {
            cupti
                .block("cuptiProfilerHostGetSupportedChips", 32, [0; 2])
                .map(|[count, names]| texts(names, count))
        }
    }

    /// `availability` is a device's image of its counters, or is empty.
    pub fn open(cupti: Cupti, chip: &str, purpose: Purpose, availability: &[u8]) -> Result<Self, Failure> {
        let chips = Self::chips(&cupti)?;
        let chip = chips
            .iter()
            .find(|known| known.eq_ignore_ascii_case(chip))
            .ok_or_else(|| format!("this CUPTI knows no chip {chip}; it has {}", chips.join(", ")))?;
        let name = terminated(chip);
        let image = if availability.is_empty() { 0 } else { availability.as_ptr() as u64 };
        // SAFETY: the name and the image outlive the call, and each list is as long as it says.
        unsafe {
            let [.., object] = cupti.block(
                "cuptiProfilerHostInitialize",
                48,
                [purpose as u64, name.as_ptr() as u64, image, 0],
            )?;
            let mut host = Self { chip: chip.clone(), bases: Vec::new(), cupti, object };
            for kind in [Kind::Counter, Kind::Ratio, Kind::Throughput] {
                let [.., names, count] =
                    cupti.block("cuptiProfilerHostGetBaseMetrics", 48, [object, kind as u64, 0, 0])?;
                host.bases.extend(texts(names, count).into_iter().map(|base| (base, kind)));
            }
            Ok(host)
        }
    }

    /// The most usual form of a metric.
    pub fn usual_name(base: &str, kind: Kind) -> String {
        let suffix = match kind {
            Kind::Counter => ".sum",
            Kind::Ratio => ".pct",
            Kind::Throughput => OF_PEAK,
        };
        format!("{base}{suffix}")
    }

    /// CUPTI's own error for a wrong name says nothing, so it is checked here.
    pub fn check(&self, name: &str) -> Result<Kind, Failure> {
        let (base, suffix) = split(name);
        let chip = &self.chip;
        let &(_, kind) = self.bases.iter().find(|(known, _)| known == base).ok_or_else(|| format!("{chip} has no metric {base}; `framelight counters list --chip {chip}` names those that it has"))?;
        let text = terminated(base);
        // SAFETY: by the invariant, and the list is as long as it says.
        let suffixes = unsafe {
            self.cupti
                .block(
                    "cuptiProfilerHostGetSubMetrics",
                    56,
                    [self.object, kind as u64, text.as_ptr() as u64, 0, 0],
                )
                .map(|[.., count, first]| texts(first, count))
        }?;
        let is_known =
            suffixes.iter().any(|known| known.trim_start_matches('.') == suffix.trim_start_matches('.'));
        is_known.then_some(kind).ok_or_else(|| {
            format!("{name} needs one of that metric's suffixes, as in {}", Self::usual_name(base, kind))
        })
    }

    /// Kernels are measured one at a time, so their durations add up, and their rates have a weighted mean.
    pub fn describe(&self, name: &str, kind: Kind) -> Counter {
        let text = terminated(name);
        let (_, suffix) = split(name);
        // SAFETY: by the invariant, and it gives C strings.
        let found = unsafe {
            self.cupti
                .block(
                    "cuptiProfilerHostGetMetricProperties",
                    60,
                    [self.object, text.as_ptr() as u64, 0, 0, 0, 0],
                )
                .map(|[_, _, about, _, unit, _]| [text_at(about), text_at(unit)])
        };
        let [description, dimension] = found.unwrap_or_default();
        let unit = match &*dimension {
            _ if suffix.contains("pct") => "percent",
            "nsecond" | "nanosecond" | "nanoseconds" => "ns",
            "byte" => "bytes",
            other => other,
        };
        let (category, roll_up) = match (kind, suffix) {
            (Kind::Throughput, _) => (Category::Throughput, RollUp::Own),
            (Kind::Counter, ".sum") => {
                (if unit == "ns" { Category::Timing } else { Category::Work }, RollUp::Sum)
            }
            (Kind::Counter, _) if suffix.ends_with("_elapsed") || suffix.ends_with("per_second") => {
                (Category::Throughput, RollUp::Mean)
            }
            _ => (Category::Activity, RollUp::Own),
        };
        Counter::new(name, unit, &description, category, roll_up)
    }

    /// The same for a name that may be wrong, with a throughput's sub-units.
    pub fn counter(&self, name: &str) -> Result<Counter, Failure> {
        let kind = self.check(name)?;
        let (base, suffix) = split(name);
        let parts = if kind == Kind::Throughput && suffix == OF_PEAK {
            breakdown::parts(&self.cupti, &self.chip, base).unwrap_or_default()
        } else {
            Vec::new()
        };
        Ok(Counter {
            parts: parts.into_iter().map(|part| part + OF_PEAK).collect(),
            ..self.describe(name, kind)
        })
    }

    /// The configuration that collects these, and its passes. A host makes only one.
    pub fn configure(&self, names: &[String]) -> Result<(Vec<u8>, u64), Failure> {
        for name in names {
            self.check(name)?;
        }
        let names = Names::new(names);
        let c = &self.cupti;
        // SAFETY: by the invariant, and the image has the size that was asked for.
        unsafe {
            c.block("cuptiProfilerHostConfigAddMetrics", 40, [self.object, names.address(), names.count()])?;
            let [_, bytes] = c.block("cuptiProfilerHostGetConfigImageSize", 32, [self.object, 0])?;
            let mut image = vec![0; bytes as usize];
            c.block("cuptiProfilerHostGetConfigImage", 40, [self.object, bytes, image.as_mut_ptr() as u64])?;
            let [.., passes] =
                c.block("cuptiProfilerHostGetNumOfPasses", 40, [bytes, image.as_ptr() as u64, 0])?;
            Ok((image, passes))
        }
    }

    /// # Safety
    /// `data` is an image that CUPTI has filled, and has that range or sample. Anything else may hang it.
    pub(super) unsafe fn evaluate(
        &self,
        data: &[u8],
        index: u64,
        names: &Names,
    ) -> Result<Vec<Value>, Failure> {
        let mut values = vec![f64::NAN; names.count() as usize];
        let fields = [
            self.object,
            data.as_ptr() as u64,
            data.len() as u64,
            index,
            names.address(),
            names.count(),
            values.as_mut_ptr() as u64,
        ];
        // SAFETY: by the invariant and the caller's promise, and each name has a place for its value.
        unsafe { self.cupti.block("cuptiProfilerHostEvaluateToGpuValues", 72, fields) }?;
        Ok(values
            .into_iter()
            .map(|value| if value.is_finite() { Ok(value) } else { Err(Gap::Failed) })
            .collect())
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // SAFETY: by the invariant.
        let _ = unsafe { self.cupti.block("cuptiProfilerHostDeinitialize", 24, [self.object]) };
    }
}
