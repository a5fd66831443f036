//! GPU ranges with custom timestamps, in two stages: they gather in a [`Buffer`], and reach the capture
//! each time that it is submitted to a [`Queue`].

use crate::table::{self, Table, table};
use std::ffi::c_void;

/// How to get timestamps from the GPU. None of these may wait for it.
pub trait Timestamps {
    type Commands;
    /// Adds a command that stores the time in `slot`. A buffer's slots count from 0.
    fn write(&self, commands: &mut Self::Commands, slot: u32);
    /// What that submission stored in `slot`, in nanoseconds, once it has.
    fn read(&self, submission: u64, slot: u32) -> Option<u64>;
    /// The GPU's clock now, in nanoseconds.
    fn now(&self) -> u64;
}

fn clock<T: Timestamps>(timestamps: &T) -> table::Clock {
    unsafe extern "C" fn write<T: Timestamps>(user: *mut c_void, commands: *mut c_void, slot: u32) {
        // SAFETY: `user` is the `T` that a queue or a buffer borrows, and `commands` came from `begin` or `end`.
        unsafe { (*user.cast::<T>()).write(&mut *commands.cast(), slot) }
    }
    unsafe extern "C" fn read<T: Timestamps>(
        user: *mut c_void,
        submission: u64,
        slot: u32,
        ns: *mut u64,
    ) -> bool {
        // SAFETY: `user` as above.
        let Some(time) = (unsafe { (*user.cast::<T>()).read(submission, slot) }) else { return false };
        // SAFETY: the probe gives a place for the result.
        unsafe { ns.write(time) };
        true
    }
    unsafe extern "C" fn now<T: Timestamps>(user: *mut c_void) -> u64 {
        // SAFETY: `user` as above.
        unsafe { (*user.cast::<T>()).now() }
    }
    table::Clock {
        user: std::ptr::from_ref(timestamps).cast_mut().cast(),
        write: write::<T>,
        read: read::<T>,
        now: now::<T>,
    }
}

/// Invariant, here and in [`Buffer`]: the pointer is the probe's live object, owned by this value.
pub struct Queue<'a, T>(Option<(&'static Table, *mut c_void)>, std::marker::PhantomData<&'a T>);

pub struct Buffer<'a, T>(Option<(&'static Table, *mut c_void)>, std::marker::PhantomData<&'a T>);

impl<'a, T: Timestamps> Queue<'a, T> {
    pub fn new(timestamps: &'a T) -> Self {
        // SAFETY: the callbacks' pointer is borrowed for as long as the queue lives.
        Self(
            table().map(|table| (table, unsafe { (table.queue_new)(&clock(timestamps)) })),
            std::marker::PhantomData,
        )
    }

    /// Call it just before the GPU gets the commands. `submission` comes back in [`Timestamps::read`].
    pub fn submit(&mut self, buffer: &Buffer<T>, submission: u64) {
        if let (Some((table, queue)), Some((_, buffer))) = (self.0, buffer.0) {
            // SAFETY: by the invariant.
            unsafe { (table.submit)(queue, buffer, submission) };
        }
    }

    /// Reads the timestamps that are ready. Submitting and dropping do so too.
    pub fn poll(&mut self) {
        if let Some((table, queue)) = self.0 {
            // SAFETY: by the invariant.
            unsafe { (table.queue_poll)(queue) };
        }
    }
}

impl<T> Drop for Queue<'_, T> {
    fn drop(&mut self) {
        if let Some((table, queue)) = self.0 {
            // SAFETY: by the invariant.
            unsafe { (table.queue_free)(queue) };
        }
    }
}

impl<'a, T: Timestamps> Buffer<'a, T> {
    pub fn new(timestamps: &'a T) -> Self {
        // SAFETY: the callbacks' pointer is borrowed for as long as the buffer lives.
        Self(
            table().map(|table| (table, unsafe { (table.buffer_new)(&clock(timestamps)) })),
            std::marker::PhantomData,
        )
    }

    pub fn begin(&mut self, commands: &mut T::Commands, name: &str) {
        let commands = std::ptr::from_mut(commands).cast();
        if let Some((table, buffer)) = self.0 {
            // SAFETY: by the invariant.
            unsafe { (table.buffer_begin)(buffer, commands, name.as_ptr(), name.len() as i64) };
        }
    }

    pub fn end(&mut self, commands: &mut T::Commands) {
        let commands = std::ptr::from_mut(commands).cast();
        if let Some((table, buffer)) = self.0 {
            // SAFETY: by the invariant.
            unsafe { (table.buffer_end)(buffer, commands) };
        }
    }
}

impl<T> Drop for Buffer<'_, T> {
    fn drop(&mut self) {
        if let Some((table, buffer)) = self.0 {
            // SAFETY: by the invariant.
            unsafe { (table.buffer_free)(buffer) };
        }
    }
}
