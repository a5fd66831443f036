//! A quick way to record the commonest commands that have pointers, such as `vkCmdSetViewport`,
//! `vkCmdPushConstants` and `vkCmdBindDescriptorSets`.
//!
//! Each of their pointers leads to a short list of plain numbers, whose length is another argument. That needs no
//! walk through the tables. They are read once for each function to make its [`Plan`], and a call then only
//! copies. The record is the same as the one that `arguments` would write. Nothing here can panic, so it needs
//! no guard.

use crate::core::attachments::ARRAY_BYTES;
use crate::core::memory::Memory;
use crate::core::stream::RecordWriter;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use framelight_api::structures::{Direction, Field, Length, Step};
use framelight_api::{Count, FUNCTION_COUNT, FUNCTIONS, Function, Kind};
use framelight_wire::attachment::{self, Attachment, SIZED_HEADER_BYTES};
use framelight_wire::structure::Mark;
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

const MOST_LISTS: usize = 2;
/// What an encoded structure has before its items: a mark and their count.
const COUNT_BYTES: usize = 5;
/// The most that [`Plan::put`] writes.
pub const MOST_BYTES: usize = MOST_LISTS * (SIZED_HEADER_BYTES + COUNT_BYTES + ARRAY_BYTES);

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct List {
    /// The places of the pointer and of the count among the arguments.
    pointer: u8,
    count: u8,
    /// 0 if there is no such list.
    item_bytes: u8,
    /// 1 if it is recorded as an encoded structure, and 0 if as an array.
    is_encoded: u8,
}

impl List {
    fn of(pointer: usize, kind: Kind) -> Option<Self> {
        let position = |field: Field| u8::try_from(usize::from(field.offset) / size_of::<u64>()).ok();
        let (count, item_bytes, is_encoded) = match kind {
            Kind::In(element, Count::Times(count, 1)) => (count, element.scalar.bytes(), false),
            Kind::Structure(&path, Direction::In) => match path.split()? {
                (Step::Data(Length::Of(field)), _) => (position(field)?, 1, true),
                (Step::List(Length::Of(field)), item) if item.is_flat() => {
                    (position(field)?, item.bytes(), true)
                }
                _ => return None,
            },
            _ => return None,
        };
        let item_bytes = u8::try_from(item_bytes).ok().filter(|&bytes| bytes > 0)?;
        Some(Self { pointer: pointer as u8, count, item_bytes, is_encoded: is_encoded.into() })
    }

    /// Its address and its count in a call, unless it is long, or null when it should have items.
    #[inline(always)]
    fn in_call(self, words: &[u64]) -> Option<(u64, usize)> {
        let address = *words.get(usize::from(self.pointer))?;
        let count = *words.get(usize::from(self.count))?;
        let is_short = count.saturating_mul(self.item_bytes.into()) <= ARRAY_BYTES as u64;
        (is_short && (address != 0 || count == 0)).then_some((address, count as usize))
    }
}

/// The lists of one function. With none, the function cannot be recorded this way.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Plan([List; MOST_LISTS]);

/// Each function's plan with its bits inverted, so that 0 is one that has not been made.
static PLANS: [AtomicU64; FUNCTION_COUNT] = [const { AtomicU64::new(0) }; FUNCTION_COUNT];

impl Plan {
    #[cold]
    fn make(function: &Function) -> Option<Self> {
        let mut plan = Self::default();
        let mut lists = plan.0.iter_mut();
        for (position, param) in function.params.iter().enumerate() {
            if !matches!(param.kind, Kind::Value(_)) {
                *lists.next()? = List::of(position, param.kind)?;
            }
        }
        Some(plan)
    }

    #[inline(always)]
    fn lists(&self) -> impl Iterator<Item = List> {
        self.0.iter().copied().take_while(|list| list.item_bytes > 0)
    }

    /// `None` unless this call of the Vulkan command with that number has only short lists.
    #[inline(never)]
    pub fn for_call(number: usize, words: &[u64]) -> Option<Self> {
        let kept = PLANS.get(number)?;
        if kept.load(Relaxed) == 0 {
            let made: u64 = transmute!(Self::make(FUNCTIONS.get(number)?).unwrap_or_default());
            kept.store(!made, Relaxed);
        }
        let plan: Self = transmute!(!kept.load(Relaxed));
        (plan.0[0].item_bytes > 0 && plan.lists().all(|list| list.in_call(words).is_some())).then_some(plan)
    }

    /// Writes the attachments.
    ///
    /// # Safety
    /// The program is making the call that this plan was given for.
    #[inline(never)]
    pub unsafe fn put(self, out: &mut RecordWriter, words: &[u64]) {
        // SAFETY: a command's pointers are valid for their counts.
        let memory = unsafe { Memory::trusted() };
        for list in self.lists() {
            let (address, count) = list.in_call(words).unwrap_or_default();
            let bytes = count * usize::from(list.item_bytes);
            let items = memory.readable_part(address, bytes);
            if address == 0 || items.len() < bytes {
                out.put(&attachment::UNKNOWN);
                continue;
            }
            let total = items.len() + usize::from(list.is_encoded) * COUNT_BYTES;
            out.put_computed(Attachment::header(total as u64, total as u32));
            if list.is_encoded == 1 {
                let [a, b, c, d] = (count as u32).to_le_bytes();
                out.put_computed([Mark::Items as u8, a, b, c, d]);
            }
            out.put_span(items);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::{TestPool, address, call};
    use crate::core::thread::Thread;

    #[test]
    fn every_command_with_a_plan_gets_the_attachments_that_the_encoder_gives() {
        let items: [u8; ARRAY_BYTES] = core::array::from_fn(|place| place as u8);
        let mut compared = Vec::new();
        for (number, function) in FUNCTIONS.iter().enumerate().filter(|(_, function)| function.is_command) {
            for (count, pointer) in [(0, 0), (0, address(&items)), (1, address(&items)), (3, address(&items))]
            {
                let word = |kind| if matches!(kind, Kind::Value(_)) { count } else { pointer };
                let words: Vec<u64> = function.params.iter().map(|param| word(param.kind)).collect();
                let Some(plan) = Plan::for_call(number, &words) else { continue };
                let pool = TestPool::new(1);
                let thread = Thread::writing_to(pool.stream());
                assert!(super::super::arguments::enter(thread, call(function.name, &words)));
                let slow = pool.fragments().pop().unwrap().1;
                // SAFETY: the pointers are valid for these counts.
                let put = |out: &mut RecordWriter| unsafe { plan.put(out, &words) };
                assert!(thread.enter_briefly(number, (0u8,), MOST_BYTES, put));
                assert_eq!(pool.fragments().pop().unwrap().1, slow, "{} with {count}", function.name);
                compared.push(function.name);
            }
        }
        for name in ["vkCmdSetViewport", "vkCmdPushConstants", "vkCmdBindDescriptorSets"] {
            assert!(compared.contains(&name), "{name}");
        }
    }
}
