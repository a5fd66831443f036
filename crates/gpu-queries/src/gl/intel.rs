//! `GL_INTEL_performance_query`: fixed sets of counters, of which one runs at a time.

use super::{Context, Find, Meter, functions};
use crate::counter::{Category, Counter, Gap, RollUp, Value};
use crate::plan::Source;
use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec;
use alloc::vec::Vec;
use framelight_api::gl;

const LONGEST_TEXT: usize = 1024;
type Text = [u8; LONGEST_TEXT];

functions! {
    glBeginPerfQueryINTEL(u32);
    glCreatePerfQueryINTEL(u32, &mut u32);
    glDeletePerfQueryINTEL(u32);
    glEndPerfQueryINTEL(u32);
    glGetFirstPerfQueryIdINTEL(&mut u32);
    glGetNextPerfQueryIdINTEL(u32, &mut u32);
    glGetPerfCounterInfoINTEL(u32, u32, usize, &mut Text, usize, &mut Text, &mut u32, &mut u32, &mut u32, &mut u32, &mut u64);
    glGetPerfQueryDataINTEL(u32, u32, u32, *mut u8, &mut u32);
    glGetPerfQueryInfoINTEL(u32, usize, &mut Text, &mut u32, &mut u32, &mut u32, &mut u32);
}

struct Set {
    id: u32,
    bytes: u32,
    /// The offset and the data type of each counter that it has, by its place.
    members: BTreeMap<usize, (u32, u32)>,
}

struct Sets {
    functions: Functions,
    /// One that is in several sets is here once.
    counters: Vec<Counter>,
    sets: Vec<Set>,
    segments: VecDeque<u32>,
}

pub(super) fn open(find: Find, context: &Context) -> Option<Box<dyn Meter>> {
    if !context.has("GL_INTEL_performance_query") {
        return None;
    }
    let f = Functions::find(find)?;
    let mut counters = Vec::new();
    let mut places = BTreeMap::new();
    let mut sets = Vec::new();
    let mut id = 0;
    // SAFETY: by the invariant, and each text has as much room as the driver is told.
    unsafe {
        (f.glGetFirstPerfQueryIdINTEL)(&mut id);
        while id != 0 {
            let mut set = Set { id, bytes: 0, members: BTreeMap::new() };
            let mut count = 0;
            let mut name = [0; LONGEST_TEXT];
            let mut about = [0; LONGEST_TEXT];
            (f.glGetPerfQueryInfoINTEL)(
                id,
                LONGEST_TEXT,
                &mut name,
                &mut set.bytes,
                &mut count,
                &mut 0,
                &mut 0,
            );
            for number in 1..=count {
                let mut offset = 0;
                let mut kind = 0;
                let mut data_type = 0;
                let mut most = 0;
                (f.glGetPerfCounterInfoINTEL)(
                    id,
                    number,
                    LONGEST_TEXT,
                    &mut name,
                    LONGEST_TEXT,
                    &mut about,
                    &mut offset,
                    &mut 0,
                    &mut kind,
                    &mut data_type,
                    &mut most,
                );
                let (unit, category, roll_up) = match kind {
                    gl::PERFQUERY_COUNTER_EVENT_INTEL => ("count", Category::Work, RollUp::Sum),
                    gl::PERFQUERY_COUNTER_DURATION_NORM_INTEL => ("percent", Category::Activity, RollUp::Own),
                    gl::PERFQUERY_COUNTER_DURATION_RAW_INTEL => ("ns", Category::Timing, RollUp::Own),
                    gl::PERFQUERY_COUNTER_THROUGHPUT_INTEL => ("", Category::Throughput, RollUp::Own),
                    _ => (if most == 100 { "percent" } else { "" }, Category::Activity, RollUp::Own),
                };
                let counter =
                    Counter::new(&crate::text(&name), unit, &crate::text(&about), category, roll_up);
                let place = *places.entry(counter.name.clone()).or_insert(counters.len());
                if place == counters.len() {
                    counters.push(counter);
                }
                set.members.insert(place, (offset, data_type));
            }
            (f.glGetNextPerfQueryIdINTEL)(core::mem::take(&mut id), &mut id);
            sets.push(set);
        }
    }
    Some(Box::new(Sets { functions: f, counters, sets, segments: VecDeque::new() }))
}

impl Sets {
    fn set_with(&self, chosen: &[usize]) -> Option<&Set> {
        self.sets.iter().find(|set| chosen.iter().rev().all(|place| set.members.contains_key(place)))
    }
}

impl Source for Sets {
    fn counters(&self) -> &[Counter] {
        &self.counters
    }

    fn fits(&self, chosen: &[usize]) -> bool {
        self.set_with(chosen).is_some()
    }
}

impl Meter for Sets {
    fn begin(&mut self, chosen: &[usize]) {
        let f = self.functions;
        let mut query = 0;
        // SAFETY: by the invariant.
        unsafe {
            (f.glCreatePerfQueryINTEL)(self.set_with(chosen).map_or(0, |set| set.id), &mut query);
            (f.glBeginPerfQueryINTEL)(query);
        }
        self.segments.push_back(query);
    }

    fn end(&mut self, _: &[usize]) {
        if let Some(&query) = self.segments.back() {
            // SAFETY: by the invariant.
            unsafe { (self.functions.glEndPerfQueryINTEL)(query) };
        }
    }

    fn read(&mut self, chosen: &[usize]) -> Vec<Value> {
        let f = self.functions;
        let query = self.segments.pop_front().unwrap_or(0);
        let Some(set) = self.set_with(chosen) else { return vec![Err(Gap::Failed); chosen.len()] };
        let mut data = vec![0; set.bytes as usize];
        let mut written = 0;
        // SAFETY: by the invariant, and the data has as much room as the driver is told.
        unsafe {
            (f.glGetPerfQueryDataINTEL)(
                query,
                gl::PERFQUERY_WAIT_INTEL,
                set.bytes,
                data.as_mut_ptr(),
                &mut written,
            );
            (f.glDeletePerfQueryINTEL)(query);
        }
        let value = |place| {
            let &(offset, data_type) = set.members.get(place).filter(|_| written > 0)?;
            let bytes = data.get(offset as usize..)?;
            Some(match data_type {
                gl::PERFQUERY_COUNTER_DATA_UINT64_INTEL => u64::from_le_bytes(*bytes.first_chunk()?) as f64,
                gl::PERFQUERY_COUNTER_DATA_DOUBLE_INTEL => f64::from_le_bytes(*bytes.first_chunk()?),
                gl::PERFQUERY_COUNTER_DATA_FLOAT_INTEL => f32::from_le_bytes(*bytes.first_chunk()?).into(),
                _ => u32::from_le_bytes(*bytes.first_chunk()?).into(),
            })
        };
        chosen.iter().map(|place| value(place).ok_or(Gap::Failed)).collect()
    }
}
