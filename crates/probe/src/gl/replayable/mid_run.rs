//! Begins and ends captures in mid-run at OpenGL's presents, and takes each context's snapshot.
//!
//! Only the current context can be asked anything. So any other has its snapshot before its first call in the capture.

use super::{Blocks, mappings, surfaces};
use crate::core::attachments::{self, Added};
use crate::core::call::Call;
use crate::core::mid_run::{self, Ending};
use crate::core::sys::Lock;
use crate::core::thread::Thread;
use crate::gl::tracker::{self, ContextState, with_context};
use alloc::collections::BTreeSet;
use core::ffi::CStr;
use framelight_api::added;
use framelight_snapshot::gl::{self as snapshot, Driver};
use xxhash_rust::xxh3::Xxh3Default;

/// The groups whose shared objects a capture has, each with that capture's edition.
static SAVED_GROUPS: Lock<BTreeSet<(u32, u64)>> = Lock::new(BTreeSet::new());

pub fn snapshot_if_due(thread: Thread, state: &mut ContextState) {
    let edition = mid_run::edition();
    if state.snapshot_edition == edition || state.in_primitive || state.in_list {
        return;
    }
    state.snapshot_edition = edition;
    state.blocks = Blocks::default();
    let with_shared = SAVED_GROUPS.with(|saved| {
        saved.retain(|&(own, _)| own == edition);
        saved.insert((edition, state.group))
    });
    if with_shared {
        mappings::take_in_all(state.group);
    }
    surfaces::look_again(thread, state);
    // SAFETY: the type is only that of an address.
    let find = |name: &CStr| unsafe { state.gl.driver.function::<usize>(name) }.unwrap_or(0);
    // SAFETY: the context is current, and is neither inside `glBegin` nor compiling a list.
    let driver = unsafe { Driver::new(&find) };
    let surface = (state.surfaces.draw != 0).then(|| state.surfaces.size.map(|side| side as u32));
    snapshot::take(&driver, with_shared, surface, &mut Added(thread));
}

/// Lets replay tell whether the snapshot had all that the frame needs.
pub fn add_picture_hash(thread: Thread, state: &ContextState, present: Call) {
    let Some((width, pixels)) = tracker::surfaces::picture(state, present) else { return };
    let mut hasher = Xxh3Default::new();
    for row in pixels.chunks(width as usize).rev() {
        let colours: alloc::vec::Vec<u8> =
            row.iter().flat_map(|&[red, green, blue, _]| [red, green, blue]).collect();
        hasher.update(&colours);
    }
    attachments::add(thread, added::PICTURE, &[hasher.digest()], &[]);
}

pub fn after_present(thread: Thread) {
    if let Some(due) = mid_run::end_frame(thread, Ending::GlPresent) {
        due.begin(thread, || {
            with_context(|state| snapshot_if_due(thread, state));
        });
    }
}
