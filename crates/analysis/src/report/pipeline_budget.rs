//! The figures of a pipeline that a budget can limit.

use crate::gstreamer::Pipeline;
use crate::units::{duration, number};

/// Why a figure was not measured.
type Missing = String;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PipelineFigure {
    Dropped,
    Late,
    Latency,
    /// The CPU time of all elements, and their share of one core.
    Cpu,
    CpuLoad,
    /// One element's time for a buffer, and its share of one core.
    Element,
    ElementLoad,
}

impl PipelineFigure {
    pub fn named(name: &str, subject: &str, is_percentage: bool) -> Option<Self> {
        Some(match name {
            "dropped" => Self::Dropped,
            "late" => Self::Late,
            "latency" => Self::Latency,
            "cpu" if is_percentage => Self::CpuLoad,
            "cpu" => Self::Cpu,
            "element:" if subject.is_empty() => return None,
            "element:" if is_percentage => Self::ElementLoad,
            "element:" => Self::Element,
            _ => return None,
        })
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::Latency | Self::Cpu | Self::Element)
    }

    pub fn is_load(self) -> bool {
        matches!(self, Self::CpuLoad | Self::ElementLoad)
    }

    fn of(self, pipeline: Option<&Pipeline>, name: &str) -> Result<f64, Missing> {
        let pipeline = pipeline
            .filter(|pipeline| !pipeline.links.is_empty())
            .ok_or("that needs a GStreamer pipeline through which data flowed")?;
        let load = |ns: u64| 100.0 * ns as f64 / pipeline.duration_ns.max(1) as f64;
        let worst = |figure: &dyn Fn(usize) -> Option<f64>| {
            let figures = elements_named(pipeline, name)?.into_iter().filter_map(figure);
            figures.reduce(f64::max).ok_or_else(|| format!("no buffer passed through {name}"))
        };
        match self {
            Self::Dropped => Ok(pipeline.dropped as f64),
            Self::Late => Ok(pipeline.late as f64),
            Self::Latency => {
                let worst_ns = pipeline.latencies.iter().map(|latency| latency.p99_ns).max();
                Ok(worst_ns.ok_or("no buffer could be followed from a source to a sink")? as f64)
            }
            Self::Cpu => Ok(pipeline.cpu.elements_ns as f64),
            Self::CpuLoad => Ok(load(pipeline.cpu.elements_ns)),
            Self::Element => worst(&|element| Some(pipeline.time_per_buffer_ns(element)? as f64)),
            Self::ElementLoad => worst(&|element| Some(load(pipeline.time_ns(element)))),
        }
    }
}

/// The figure's value, and a clause that tells it. `name` is an element's name, path or factory.
pub fn measure(figure: PipelineFigure, pipeline: Option<&Pipeline>, name: &str) -> (Option<f64>, String) {
    let value = match figure.of(pipeline, name) {
        Ok(value) => value,
        Err(reason) => return (None, format!("it was not measured; {reason}")),
    };
    let text = match figure {
        PipelineFigure::Dropped | PipelineFigure::Late => number(value as u64),
        PipelineFigure::Latency => format!("{} at the 99th percentile", duration(value as u64)),
        PipelineFigure::Cpu => duration(value as u64),
        PipelineFigure::Element => format!("{} for each buffer", duration(value as u64)),
        PipelineFigure::CpuLoad => format!("{value:.1}% of one core"),
        PipelineFigure::ElementLoad => format!("{value:.1}% of one core, in CPU time or busy time"),
    };
    (Some(value), format!("it is {text}"))
}

/// Those with that name or path or, if there is none, those of that factory.
fn elements_named(pipeline: &Pipeline, name: &str) -> Result<Vec<usize>, Missing> {
    let all = || pipeline.elements.iter().enumerate();
    let mut found: Vec<_> =
        all().filter(|(_, element)| element.name == name || element.path == name).collect();
    if found.is_empty() {
        found = all().filter(|(_, element)| element.kind() == name).collect();
    }
    if found.is_empty() {
        return Err(format!("no element has the name, path or factory {name}"));
    }
    Ok(found.into_iter().map(|(index, _)| index).collect())
}
