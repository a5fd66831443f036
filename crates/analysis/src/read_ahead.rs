//! Decodes blocks on a second thread while the first folds them.

use framelight_capture::{Block, Capture};
use std::sync::mpsc::sync_channel;

/// Below this, starting a thread takes longer than it saves.
const FEWEST_BLOCKS: usize = 16;

/// Gives every block in order, and `None` for each one that is damaged.
pub fn for_each_block(capture: &Capture, mut visit: impl FnMut(Option<Block>)) {
    let count = capture.summaries().len();
    if count < FEWEST_BLOCKS {
        return (0..count).map(|number| capture.block(number)).for_each(visit);
    }
    // Decoding takes longer than folding, so this thread decodes a share too.
    let is_own = |number: usize| number.is_multiple_of(4);
    std::thread::scope(|scope| {
        let (sender, receiver) = sync_channel(6);
        scope.spawn(move || {
            (0..count)
                .filter(|&number| !is_own(number))
                .all(|number| sender.send(capture.block(number)).is_ok())
        });
        for number in 0..count {
            visit(if is_own(number) { capture.block(number) } else { receiver.recv().ok().flatten() });
        }
    });
}
