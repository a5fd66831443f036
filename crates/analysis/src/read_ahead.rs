//! Decodes blocks on worker threads while the calling thread visits them in order.
//!
//! A *digest* is whatever a caller can work out from one block alone. It runs on the workers too.

use framelight_capture::{Block, Capture};
use std::sync::mpsc::sync_channel;

/// With fewer blocks than this, starting threads takes longer than it saves.
const FEWEST_BLOCKS: usize = 16;
/// The visiting thread cannot keep up with more workers than this.
const MOST_WORKERS: usize = 3;

/// Gives every block with its digest, and `None` for each one that is damaged.
pub fn for_each_block<T: Send>(
    capture: &Capture,
    digest: impl Fn(&Block) -> T + Sync,
    mut visit: impl FnMut(Option<(T, Block)>),
) {
    let all: Vec<_> = (0..capture.summaries().len()).collect();
    let Ok(()) = try_for_each_of(capture, &all, digest, |read| {
        visit(read);
        Ok::<_, std::convert::Infallible>(())
    });
}

/// Gives every block, or `None` for one that is damaged, until `visit` fails.
pub fn try_for_each_block<E>(
    capture: &Capture,
    mut visit: impl FnMut(Option<Block>) -> Result<(), E>,
) -> Result<(), E> {
    let all: Vec<_> = (0..capture.summaries().len()).collect();
    try_for_each_of(capture, &all, |_| (), |read| visit(read.map(|((), block)| block)))
}

/// Gives the blocks with these numbers and their digests, until `visit` fails.
pub fn try_for_each_of<T: Send, E>(
    capture: &Capture,
    numbers: &[usize],
    digest: impl Fn(&Block) -> T + Sync,
    visit: impl FnMut(Option<(T, Block)>) -> Result<(), E>,
) -> Result<(), E> {
    let read = |&number: &usize| capture.block(number).map(|block| (digest(&block), block));
    try_for_each_read(numbers, read, visit)
}

/// Gives what `read` makes of each of these numbers, until `visit` fails.
pub fn try_for_each_read<T: Send, E>(
    numbers: &[usize],
    read: impl Fn(&usize) -> Option<T> + Sync,
    visit: impl FnMut(Option<T>) -> Result<(), E>,
) -> Result<(), E> {
    let read = &read;
    if numbers.len() < FEWEST_BLOCKS {
        return numbers.iter().map(read).try_for_each(visit);
    }
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS);
    std::thread::scope(|scope| {
        // The workers take the blocks in rotation, so reading their channels in rotation keeps the order.
        let mut receivers = Vec::new();
        for first in 0..workers {
            let (sender, receiver) = sync_channel(2);
            receivers.push(receiver);
            scope.spawn(move || {
                for number in numbers[first..].iter().step_by(workers) {
                    if sender.send(read(number)).is_err() {
                        break;
                    }
                }
            });
        }
        receivers
            .iter()
            .cycle()
            .take(numbers.len())
            .map(|receiver| receiver.recv().ok().flatten())
            .try_for_each(visit)
    })
}
