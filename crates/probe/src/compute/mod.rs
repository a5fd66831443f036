//! CUDA, OpenCL and NVTX. Each of them loads the probe by a variable of the environment, and hands it its hooks.

mod activity;
mod cuda;
mod nvtx;
mod opencl;
mod opencl_functions;

pub use cuda::{Nesting, forget_parent};

use crate::core::sys::KeepErrno;
use crate::core::thread::with_thread;
use framelight_wire::compute::Step;
use framelight_wire::record::tag;

fn tell<const N: usize>(step: Step, numbers: [u64; N], text: &[u8]) {
    let _errno = KeepErrno::new();
    let mut words = [step as u64, 0, 0, 0, 0];
    words[1..=N].copy_from_slice(&numbers);
    with_thread(|thread, _| {
        thread.record(tag::COMPUTE, None, |out| {
            out.put(words.map(u64::to_le_bytes).as_flattened());
            out.put(text);
        });
    });
}

/// The number of a queue of work, which is known by these two words.
fn stream_of(queue: [u64; 2]) -> u64 {
    static KNOWN: crate::core::sys::Lock<alloc::collections::BTreeMap<[u64; 2], u32>> =
        crate::core::sys::Lock::new(alloc::collections::BTreeMap::new());
    KNOWN.with(|known| *known.entry(queue).or_insert_with(crate::core::marks::new_stream)).into()
}
