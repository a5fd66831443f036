//! Sends the recorder the picture of a frame that is about to be presented.

use crate::core::call::Call;
use crate::core::process;
use crate::core::thread::Thread;
use crate::gl::tracker::{ContextState, surfaces};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use framelight_wire::options::Options;
use framelight_wire::record::PictureRows;

const ROWS_AT_ONCE: u64 = 16;
static STILLS_TAKEN: AtomicU32 = AtomicU32::new(0);

pub fn send(thread: Thread, state: &ContextState, present: Call) {
    let is_asked = || {
        let asked = process::with_control(|control| Some(control.stills.load(Relaxed)));
        asked.is_some_and(|asked| STILLS_TAKEN.swap(asked, Relaxed) != asked)
    };
    let is_wanted =
        state.filters.is_active(Options::VIDEO) || state.filters.is_active(Options::STILLS) && is_asked();
    let Some((width, pixels)) = is_wanted.then(|| surfaces::picture(state, present)).flatten() else {
        return;
    };
    let height = pixels.len() as u64 / width;
    for (number, rows) in (0..).zip(pixels.chunks((width * ROWS_AT_ONCE) as usize)) {
        thread
            .send_text(PictureRows { width, height, first_row: number * ROWS_AT_ONCE }, rows.as_flattened());
    }
}
