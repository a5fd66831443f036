//! The quick way through the commonest commands, such as `vkCmdDraw`, `vkCmdSetViewport` and `vkCmdPushConstants`.
//!
//! A frame has thousands of these, and the general path costs twice what they need. Each of their pointers leads
//! to a short list of plain numbers, whose length is another argument, and the layer does nothing about them but
//! count the draws. So each gets a [`Plan`] at compile time, and a copy of [`try_call`] that only follows it.
//!
//! The records are the same as those of the general path, which takes any call that is out of the ordinary.
//! Nothing here can panic, so it needs no guard.

use super::device;
use crate::core::attachments::ARRAY_BYTES;
use crate::core::memory::Span;
use crate::core::process;
use crate::core::scalars::{Arguments, Scalar};
use crate::core::thread::{Marker, Thread};
use framelight_api::structures::{Direction, Length, Step};
use framelight_api::{Count, FUNCTIONS, Function, Hook, Kind, Meaning, Vk};
use framelight_wire::attachment::{self, Attachment, SIZED_HEADER_BYTES};
use framelight_wire::structure::Mark;

const MOST_LISTS: usize = 4;
/// What an encoded structure has before its items: a mark and their count.
const COUNT_BYTES: usize = 5;

#[derive(Clone, Copy)]
struct List {
    /// The places of the pointer and of the count among the arguments.
    pointer: usize,
    count: usize,
    item_bytes: usize,
    /// It is recorded as an encoded structure, and not as an array.
    is_encoded: bool,
}

impl List {
    const fn of(pointer: usize, kind: Kind) -> Option<Self> {
        let (count, item_bytes) = match kind {
            Kind::In(element, Count::Times(count, 1)) => {
                let item_bytes = element.scalar.bytes();
                return Some(Self { pointer, count: count as usize, item_bytes, is_encoded: false });
            }
            Kind::Structure(path, Direction::In) => match path.split() {
                Some((Step::Data(Length::Of(count)), _)) => (count, 1),
                Some((Step::List(Length::Of(count)), item))
                    if item.steps.is_empty() && item.element.is_flat() =>
                {
                    (count, item.element.bytes())
                }
                _ => return None,
            },
            _ => return None,
        };
        Some(Self { pointer, count: count.offset as usize / size_of::<u64>(), item_bytes, is_encoded: true })
    }

    #[inline(always)]
    fn is_short(self, words: &[u64]) -> bool {
        words[self.count] <= (ARRAY_BYTES / self.item_bytes) as u64
    }

    /// Writes its attachment at `to`, and returns where that ends.
    ///
    /// # Safety
    /// The program is making a call with these arguments, the list is short, and there is room for it.
    #[inline(always)]
    unsafe fn put(self, words: &[u64], mut to: *mut u8) -> *mut u8 {
        let address = words[self.pointer];
        let count = words[self.count] as usize;
        let bytes = count * self.item_bytes;
        // SAFETY: the caller's promise. A command's pointers are valid for their counts.
        unsafe {
            if address == 0 {
                return put_bytes(to, attachment::UNKNOWN);
            }
            let total = if self.is_encoded { COUNT_BYTES + bytes } else { bytes };
            to = put_bytes(to, Attachment::header(total as u64, total as u32));
            if self.is_encoded {
                to = put_bytes(to, [Mark::Items as u8]);
                to = put_bytes(to, (count as u32).to_le_bytes());
            }
            // Most lists have one item, which has a constant size and so needs no loop.
            if count == 1 {
                Span::trusted(address, self.item_bytes).copy_to(to);
            } else {
                Span::trusted(address, bytes).copy_to(to);
            }
            to.add(bytes)
        }
    }
}

/// # Safety
/// As for [`List::put`].
#[inline(always)]
unsafe fn put_if_any(list: Option<List>, words: &[u64], to: *mut u8) -> *mut u8 {
    match list {
        // SAFETY: the caller's promise.
        Some(list) => unsafe { list.put(words, to) },
        None => to,
    }
}

/// # Safety
/// `to` has room for the bytes.
#[inline(always)]
unsafe fn put_bytes<const N: usize>(to: *mut u8, bytes: [u8; N]) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe {
        to.cast::<[u8; N]>().write(bytes);
        to.add(N)
    }
}

#[derive(Clone, Copy)]
struct Plan {
    lists: [Option<List>; MOST_LISTS],
    /// The most that their attachments take.
    most_bytes: usize,
    is_draw: bool,
}

impl Plan {
    /// `None` for a command that always takes the general path.
    const fn of(function: &Function) -> Option<Self> {
        let is_draw = matches!(function.hook, Hook::Vulkan(Vk::CmdDraw));
        if function.has_outputs || !is_draw && !matches!(function.hook, Hook::None) {
            return None;
        }
        let mut plan = Self { lists: [None; MOST_LISTS], most_bytes: 0, is_draw };
        let mut lists = 0;
        let mut position = 0;
        while position < function.params.len() {
            let kind = function.params[position].kind;
            // A replayable recording may have to add what lies at a bare address.
            if !matches!(kind, Kind::Value(value) if !matches!(value.meaning, Meaning::Address)) {
                let list = List::of(position, kind);
                if list.is_none() || lists == MOST_LISTS {
                    return None;
                }
                plan.lists[lists] = list;
                plan.most_bytes += SIZED_HEADER_BYTES + COUNT_BYTES + ARRAY_BYTES;
                lists += 1;
            }
            position += 1;
        }
        Some(plan)
    }

    #[inline(always)]
    fn has_short_lists(&self, words: &[u64]) -> bool {
        let mut are_short = true;
        for list in &self.lists {
            are_short &= list.is_none_or(|list| list.is_short(words));
        }
        are_short
    }

    /// Records the entry, and returns whether that could be done at once.
    ///
    /// # Safety
    /// The program is making a call of the plan's function, which has that number, and its lists are short.
    #[inline(always)]
    unsafe fn enter(&self, thread: Thread, number: usize, arguments: impl Arguments, words: &[u64]) -> bool {
        // SAFETY: the caller's promise, and short lists take no more than `most_bytes`.
        unsafe {
            thread.enter_at_once(
                number,
                arguments,
                self.most_bytes,
                #[inline(always)]
                |to| self.put_lists(words, to),
            )
        }
    }

    /// # Safety
    /// As for [`List::put`], for each list.
    #[inline(always)]
    unsafe fn put_lists(&self, words: &[u64], mut to: *mut u8) -> *mut u8 {
        // The compiler would not unroll a loop, and each list's numbers would then not be constants.
        let [first, second, third, fourth] = self.lists;
        // SAFETY: the caller's promise.
        unsafe {
            to = put_if_any(first, words, to);
            to = put_if_any(second, words, to);
            to = put_if_any(third, words, to);
            put_if_any(fourth, words, to)
        }
    }
}

/// Makes and records a call, or returns `None` with nothing done if it needs the general path.
///
/// # Safety
/// The program is calling the command with that number, and `real` is its real function.
#[inline(always)]
pub unsafe fn try_call<const NUMBER: usize, A: Arguments, R: Scalar>(arguments: A, real: usize) -> Option<R> {
    let plan = const { &Plan::of(&FUNCTIONS[NUMBER]) }.as_ref()?;
    let words = arguments.words();
    let words = words.as_ref();
    if process::is_paused() || !plan.has_short_lists(words) {
        return None;
    }
    let mut drawing = None;
    if plan.is_draw {
        // SAFETY: the program is recording that buffer on this thread.
        drawing = Some(
            unsafe { device::cached_recording(words[0]) }.filter(|recording| recording.only_counts_draw())?,
        );
    }
    let mut marker = Marker::new();
    let thread = Thread::begin_outermost_call(&mut marker)?;
    // SAFETY: the caller's promise.
    if !unsafe { plan.enter(thread, NUMBER, arguments, words) } {
        thread.end_call();
        return None;
    }
    if let Some(recording) = drawing {
        recording.count_draw();
    }
    // SAFETY: the caller's promise.
    let result: R = unsafe { arguments.call(real) };
    thread.leave(result);
    thread.end_call();
    Some(result)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::{TestPool, address, call};

    #[test]
    fn every_command_with_a_plan_gets_the_attachments_that_the_encoder_gives() {
        let items: [u8; ARRAY_BYTES] = core::array::from_fn(|place| place as u8);
        let mut compared = Vec::new();
        for (number, function) in FUNCTIONS.iter().enumerate().filter(|(_, function)| function.is_command) {
            let Some(plan) = Plan::of(function).filter(|_| !function.plain) else { continue };
            for (count, pointer) in
                [(0, 0), (2, 0), (0, address(&items)), (1, address(&items)), (3, address(&items))]
            {
                let word = |kind| if matches!(kind, Kind::Value(_)) { count } else { pointer };
                let words: Vec<u64> = function.params.iter().map(|param| word(param.kind)).collect();
                if !plan.has_short_lists(&words) {
                    continue;
                }
                let pool = TestPool::new(1);
                let thread = Thread::writing_to(pool.stream());
                assert!(super::super::arguments::enter(thread, call(function.name, &words)));
                let general = pool.fragments().pop().unwrap().1;
                // The quick way gives up whenever a reading of the CPU time is due.
                // SAFETY: the pointers are valid for these counts.
                while !unsafe { plan.enter(thread, number, (0u8,), &words) } {
                    thread.write_usage();
                }
                assert_eq!(pool.fragments().pop().unwrap().1, general, "{} with {count}", function.name);
                compared.push(function.name);
            }
        }
        for name in
            ["vkCmdSetViewport", "vkCmdPushConstants", "vkCmdBindDescriptorSets", "vkCmdBindVertexBuffers2"]
        {
            assert!(compared.contains(&name), "{name}");
        }
    }
}
