//! CUDA, OpenCL and NVTX. Each of them loads the probe by a variable of the environment, and hands it its hooks.

mod activity;
mod cuda;
mod nvtx;
mod opencl;
mod opencl_functions;

use crate::core::marks;
use crate::core::module::Module;
use crate::core::sys::{KeepErrno, Lock};
use crate::core::thread::with_thread;
use alloc::collections::BTreeMap;
use framelight_wire::record::Record;

pub const MODULE: Module = Module { in_forked_child: cuda::forget_parent, ..Module::DEFAULT };

fn send(record: impl Record, text: &[u8]) {
    let _errno = KeepErrno::new();
    with_thread(|thread| thread.send_text(record, text));
}

/// The number of a queue of work, which is known by these two words.
fn stream_of(queue: [u64; 2]) -> u64 {
    static KNOWN: Lock<BTreeMap<[u64; 2], u32>> = Lock::new(BTreeMap::new());
    KNOWN.with(|known| *known.entry(queue).or_insert_with(marks::new_stream)).into()
}
