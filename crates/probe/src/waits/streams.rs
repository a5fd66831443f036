//! Waits in stdio. Its functions reach the kernel without passing through `read` and `write`, so they
//! need hooks of their own. Most calls only touch the stream's buffer, and those go straight on.

use super::descriptors::{read_from, write_to};
use super::hooks::Call;
use super::timing::Ended;
use framelight_wire::waits::Outcome;

/// With fewer bytes than this in the buffer, a line may well need more.
const LONG_LINE_BYTES: usize = 256;

/// The start of glibc's `FILE`, which its headers make public for the sake of `getc_unlocked`.
#[repr(C)]
struct File {
    flags: i32,
    read_position: usize,
    read_end: usize,
    read_base: usize,
    write_base: usize,
    write_position: usize,
    write_end: usize,
    other_pointers: [usize; 7],
    fd: i32,
}

/// Reads a field of a stream, without its lock. A stale value only costs the record of one wait.
macro_rules! field {
    ($stream:expr, $field:ident) => {
        // SAFETY: the real function is about to use the same stream.
        unsafe { (&raw const (*($stream as *const File)).$field).read_volatile() }
    };
}

/// stdio keeps its errors in the stream, and the end of a file is a wake like any other.
fn done(_: &Ended) -> Outcome {
    Outcome::Done
}

#[inline(always)]
fn read_stream(call: Call, stream: usize, wanted_bytes: usize) -> usize {
    #[inline(never)]
    fn refill(call: Call, stream: usize) -> usize {
        match field!(stream, fd) {
            // It is a stream in memory.
            ..0 => call.forward(),
            fd => read_from(call, fd, done),
        }
    }
    if wanted_bytes == 0 {
        return call.forward();
    }
    let end = field!(stream, read_end);
    let position = field!(stream, read_position);
    if end.saturating_sub(position) >= wanted_bytes { call.forward() } else { refill(call, stream) }
}

fn write_stream(call: Call, stream: usize) -> usize {
    match field!(stream, fd) {
        ..0 => call.forward(),
        fd => write_to(call, fd, done),
    }
}

/// `STREAM` is the position of that argument. The size and the count come just before it.
#[inline(always)]
pub fn read_items<const STREAM: usize>(call: Call) -> usize {
    let bytes = call.arguments[STREAM - 2].saturating_mul(call.arguments[STREAM - 1]);
    read_stream(call, call.arguments[STREAM], bytes)
}

#[inline(always)]
pub fn read_line<const STREAM: usize>(call: Call) -> usize {
    read_stream(call, call.arguments[STREAM], LONG_LINE_BYTES)
}

#[inline(always)]
pub fn read_byte(call: Call) -> usize {
    read_stream(call, call.arguments[0], 1)
}

#[inline(always)]
pub fn write_items(call: Call) -> usize {
    let [_, size, count, stream, ..] = call.arguments;
    let bytes = size.saturating_mul(count);
    if bytes == 0 {
        return call.forward();
    }
    let end = field!(stream, write_end);
    let position = field!(stream, write_position);
    if end.saturating_sub(position) >= bytes { call.forward() } else { write_stream(call, stream) }
}

/// `fflush` and `fclose`.
pub fn flush(call: Call) -> usize {
    let stream = call.arguments[0];
    if stream == 0 {
        return call.forward();
    }
    let position = field!(stream, write_position);
    let base = field!(stream, write_base);
    if position > base { write_stream(call, stream) } else { call.forward() }
}
