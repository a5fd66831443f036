//! Chooses the source on this machine that has the requested counters.

use crate::drm::sysfs::Card;
use crate::error::Error;
use crate::nvidia::PmSampling;
use crate::oa::stream::{self, OaStream};
use crate::sensors::{self, Sensors};
use crate::source::{self, CounterRequest, CounterSource, SENSORS_SET, Sets};
use framelight_gpu_queries::cupti;

fn intel_card(device: Option<&str>) -> Option<Card> {
    Card::all().into_iter().find(|card| {
        matches!(&*card.driver, "i915" | "xe") && device.is_none_or(|device| card.is_called(device))
    })
}

/// Lists a GPU's sensors and, if the GPU is Intel's, its sets of metrics.
pub fn sets(device: Option<&str>) -> Result<Sets, Error> {
    let mut sets = vec![Sensors::open(device, 1)?.set().clone()];
    let mut refusal = None;
    if let Some(card) = intel_card(device) {
        match stream::sets(&card) {
            Ok(intel_sets) => sets.extend(intel_sets),
            Err(error) => refusal = Some(error.to_string()),
        }
    }
    Ok(Sets { sets, refusal })
}

pub fn open(request: &CounterRequest) -> Result<Box<dyn CounterSource>, Error> {
    let mut request = request.normalized();
    let needs_cupti = request.names.iter().any(|name| cupti::is_its_name(name));
    let needs_oa = request.set.is_some()
        || request.context.is_some()
        || request.names.iter().any(|name| !sensors::is_sensor(name));
    let source: Box<dyn CounterSource> = if needs_cupti {
        Box::new(PmSampling::open(&request)?)
    } else if needs_oa && let Some(card) = intel_card(request.device.as_deref()) {
        Box::new(OaStream::open(&card, &mut request)?)
    } else {
        Box::new(Sensors::open(request.device.as_deref(), request.period_ns)?)
    };
    if let Some(set) = request.set
        && source.set().name == SENSORS_SET
    {
        return Err(Error::GpuHasNoSets { device: source.set().device.clone(), set });
    }
    source::select(source, &request.names)
}
