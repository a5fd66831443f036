//! `GL_AMD_performance_monitor`: groups of counters, each with a limit on how many run at once.

use super::{Context, Find, Meter, functions};
use crate::counter::{Category, Counter, Gap, RollUp, Value};
use crate::plan::Source;
use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec;
use alloc::vec::Vec;
use core::ptr::null_mut;
use framelight_api::gl;

const LONGEST_NAME: usize = 256;

functions! {
    glBeginPerfMonitorAMD(u32);
    glDeletePerfMonitorsAMD(i32, &u32);
    glEndPerfMonitorAMD(u32);
    glGenPerfMonitorsAMD(i32, &mut u32);
    glGetPerfMonitorCounterDataAMD(u32, u32, u32, *mut u32, &mut u32);
    glGetPerfMonitorCounterInfoAMD(u32, u32, u32, &mut u32);
    glGetPerfMonitorCounterStringAMD(u32, u32, usize, *mut i32, &mut [u8; LONGEST_NAME]);
    glGetPerfMonitorCountersAMD(u32, &mut u32, &mut u32, u32, *mut u32);
    glGetPerfMonitorGroupStringAMD(u32, usize, *mut i32, &mut [u8; LONGEST_NAME]);
    glGetPerfMonitorGroupsAMD(&mut u32, u32, *mut u32);
    glSelectPerfMonitorCountersAMD(u32, u8, u32, i32, &u32);
}

#[derive(Clone, Copy)]
struct Place {
    group: u32,
    id: u32,
    kind: u32,
    most_in_group: u32,
}

struct Monitors {
    functions: Functions,
    counters: Vec<Counter>,
    places: Vec<Place>,
    segments: VecDeque<u32>,
}

/// Asks for the count, and then for the items.
fn listed(mut ask: impl FnMut(&mut u32, u32, *mut u32)) -> Vec<u32> {
    let mut count = 0;
    ask(&mut count, 0, null_mut());
    let mut items = vec![0; count as usize];
    ask(&mut 0, count, items.as_mut_ptr());
    items
}

pub(super) fn open(find: Find, context: &Context) -> Option<Box<dyn Meter>> {
    if !context.has("GL_AMD_performance_monitor") {
        return None;
    }
    let f = Functions::find(find)?;
    let mut counters = Vec::new();
    let mut places = Vec::new();
    // SAFETY: by the invariant, and each answer has as much room as the driver is told.
    unsafe {
        for group in listed(|count, room, out| (f.glGetPerfMonitorGroupsAMD)(count, room, out)) {
            let mut most_in_group = 0;
            let mut title = [0; LONGEST_NAME];
            (f.glGetPerfMonitorGroupStringAMD)(group, LONGEST_NAME, null_mut(), &mut title);
            for id in listed(|count, room, out| {
                (f.glGetPerfMonitorCountersAMD)(group, count, &mut most_in_group, room, out)
            }) {
                let mut name = [0; LONGEST_NAME];
                let mut kind = 0;
                (f.glGetPerfMonitorCounterStringAMD)(group, id, LONGEST_NAME, null_mut(), &mut name);
                (f.glGetPerfMonitorCounterInfoAMD)(group, id, gl::COUNTER_TYPE_AMD, &mut kind);
                let (unit, category) = if kind == gl::PERCENTAGE_AMD {
                    ("percent", Category::Activity)
                } else {
                    ("count", Category::Work)
                };
                // The extension does not tell a count from a level, so none is added up.
                counters.push(Counter::new(
                    &crate::text(&name),
                    unit,
                    &alloc::format!("In the group {}", crate::text(&title)),
                    category,
                    RollUp::Own,
                ));
                places.push(Place { group, id, kind, most_in_group });
            }
        }
    }
    Some(Box::new(Monitors { functions: f, counters, places, segments: VecDeque::new() }))
}

impl Source for Monitors {
    fn counters(&self) -> &[Counter] {
        &self.counters
    }

    fn fits(&self, chosen: &[usize]) -> bool {
        let places = || chosen.iter().map(|&place| self.places[place]);
        places().all(|own| {
            places().filter(|other| other.group == own.group).count() <= own.most_in_group as usize
        })
    }
}

impl Meter for Monitors {
    fn begin(&mut self, chosen: &[usize]) {
        let f = self.functions;
        let mut monitor = 0;
        // SAFETY: by the invariant.
        unsafe {
            (f.glGenPerfMonitorsAMD)(1, &mut monitor);
            for &place in chosen {
                let Place { group, id, .. } = self.places[place];
                (f.glSelectPerfMonitorCountersAMD)(monitor, 1, group, 1, &id);
            }
            (f.glBeginPerfMonitorAMD)(monitor);
        }
        self.segments.push_back(monitor);
    }

    fn end(&mut self, _: &[usize]) {
        if let Some(&monitor) = self.segments.back() {
            // SAFETY: by the invariant.
            unsafe { (self.functions.glEndPerfMonitorAMD)(monitor) };
        }
    }

    fn read(&mut self, chosen: &[usize]) -> Vec<Value> {
        let f = self.functions;
        let monitor = self.segments.pop_front().unwrap_or(0);
        let mut data = vec![0; 4 * chosen.len()];
        let mut is_ready = 0;
        let mut bytes = 0;
        // SAFETY: by the invariant, and each answer has as much room as the driver is told.
        unsafe {
            (f.glGetPerfMonitorCounterDataAMD)(
                monitor,
                gl::PERFMON_RESULT_AVAILABLE_AMD,
                4,
                &mut is_ready,
                &mut 0,
            );
            if is_ready != 0 {
                let room = 4 * data.len() as u32;
                (f.glGetPerfMonitorCounterDataAMD)(
                    monitor,
                    gl::PERFMON_RESULT_AMD,
                    room,
                    data.as_mut_ptr(),
                    &mut bytes,
                );
            }
            (f.glDeletePerfMonitorsAMD)(1, &monitor);
        }
        let mut values = vec![Err(Gap::Failed); chosen.len()];
        let mut rest = &data[..data.len().min(bytes as usize / 4)];
        while let [group, id, low, further @ ..] = rest
            && let Some(found) = chosen
                .iter()
                .position(|&place| (self.places[place].group, self.places[place].id) == (*group, *id))
        {
            (values[found], rest) = match (self.places[chosen[found]].kind, further) {
                (gl::UNSIGNED_INT64_AMD, [high, further @ ..]) => {
                    (Ok((u64::from(*high) << 32 | u64::from(*low)) as f64), further)
                }
                (gl::FLOAT | gl::PERCENTAGE_AMD, _) => (Ok(f32::from_bits(*low).into()), further),
                _ => (Ok((*low).into()), further),
            };
        }
        values
    }
}
