//! Decodes and digests blocks on other threads while this one folds them in order.

use framelight_capture::{Block, Capture};
use std::sync::mpsc::sync_channel;

/// Below this, starting threads takes longer than it saves.
const FEWEST_BLOCKS: usize = 16;
/// The fold cannot keep up with more.
const MOST_WORKERS: usize = 3;

/// Gives every block with its digest, and `None` for each one that is damaged.
pub fn for_each_block<T: Send>(
    capture: &Capture,
    digest: impl Fn(&Block) -> T + Sync,
    visit: impl FnMut(Option<(T, Block)>),
) {
    let count = capture.summaries().len();
    let read = |number| capture.block(number).map(|block| (digest(&block), block));
    if count < FEWEST_BLOCKS {
        return (0..count).map(read).for_each(visit);
    }
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS);
    std::thread::scope(|scope| {
        let start = |first| {
            let (sender, receiver) = sync_channel(4);
            scope.spawn(move || {
                (first..count).step_by(workers).all(|number| sender.send(read(number)).is_ok())
            });
            receiver
        };
        let receivers: Vec<_> = (0..workers).map(start).collect();
        receivers.iter().cycle().take(count).map(|receiver| receiver.recv().ok().flatten()).for_each(visit);
    });
}
