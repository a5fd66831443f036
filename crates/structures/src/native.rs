//! Reads Vulkan's structures where they lie in this process's memory.

use ash::vk;
use core::ffi::c_void;
use core::ptr::NonNull;

/// # Safety
/// `word` is a valid pointer to a `T`, as Vulkan requires of the argument that it came from.
pub unsafe fn at<'a, T>(word: u64) -> &'a T {
    // SAFETY: the caller's promise.
    unsafe { &*(word as *const T) }
}

/// # Safety
/// Unless `count` is 0 or `first` is null, `first` points to that many.
pub unsafe fn list<'a, T>(first: *const T, count: u32) -> &'a [T] {
    if count == 0 || first.is_null() {
        &[]
    } else {
        // SAFETY: the caller's promise.
        unsafe { core::slice::from_raw_parts(first, count as usize) }
    }
}

/// The same for two arguments of a call.
///
/// # Safety
/// As for [`list`].
pub unsafe fn list_at<'a, T>(first: u64, count: u64) -> &'a [T] {
    // SAFETY: the caller's promise.
    unsafe { list(first as *const T, count as u32) }
}

/// # Safety
/// Unless `first` is 0, it points to that many bytes.
pub unsafe fn bytes_at<'a>(first: u64, count: u64) -> &'a [u8] {
    if first == 0 {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { core::slice::from_raw_parts(first as *const u8, count as usize) }
}

/// # Safety
/// `next` begins a valid chain, in which a structure of that type is a `T`.
pub unsafe fn chained<T>(
    next: *const c_void,
    wanted: vk::StructureType,
) -> impl Iterator<Item = *mut T> + use<T> {
    let first = NonNull::new(next.cast_mut().cast::<vk::BaseOutStructure>());
    // SAFETY: the caller's promise.
    let links = core::iter::successors(first, |link| NonNull::new(unsafe { link.as_ref() }.p_next));
    // SAFETY: the same.
    links.filter(move |link| unsafe { link.as_ref() }.s_type == wanted).map(|link| link.as_ptr().cast())
}

/// The first `T` in a chain.
///
/// # Safety
/// `next` begins a valid chain, which outlives the result.
pub unsafe fn find<'a, T: vk::TaggedStructure>(next: *const c_void) -> Option<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { chained::<T>(next, T::STRUCTURE_TYPE).next().map(|found| &*found) }
}
