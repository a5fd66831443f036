//! Hashes what the program reads back.

use crate::core::attachments;
use crate::core::call::Call;
use crate::core::memory::Memory;
use crate::core::thread::Thread;
use crate::gl::tracker::ContextState;
use crate::gl::tracker::pixels::{Direction, layout};
use framelight_api::sizes::Layout;
use framelight_api::{Kind, Size, added};
use xxhash_rust::xxh3::Xxh3Default;

/// Lets replay tell whether it reads back the same.
pub fn add_hash_of(thread: Thread, memory: Memory, address: u64, layout: Layout) -> Option<()> {
    let span = memory.whole(address, layout.bytes()?)?;
    let mut hasher = Xxh3Default::new();
    // SAFETY: the program has not yet had its call back, so the memory is still there.
    for row in layout.rows_in(unsafe { span.as_slice() }) {
        hasher.update(row);
    }
    let Layout { offset, row_bytes, row_stride, rows, image_stride, images } = layout;
    attachments::add(
        thread,
        added::READBACK,
        &[hasher.digest(), offset, row_bytes, row_stride, rows, image_stride, images],
        &[],
    );
    Some(())
}

pub fn add_hash(thread: Thread, state: &ContextState, call: Call) -> Option<()> {
    let (size, address) =
        call.function.params.iter().zip(call.words).find_map(|(param, &word)| match param.kind {
            Kind::Readback(size) => Some((size, word)),
            _ => None,
        })?;
    let layout = match size {
        Size::Bytes(position) => Layout::of_bytes(call.size(position)?),
        _ => layout(state, Direction::Pack, size, call)?,
    };
    add_hash_of(thread, call.memory, address, layout)
}
