//! The timestamp queries of a device, handed out to any number of threads without a lock.
//!
//! A *slot* is one query, and slots are numbered across all of the device's query pools. They are handed out
//! a *page* at a time to a [`Cursor`]. Each command pool has its own, so its buffers take their slots one
//! after another, and many small buffers share a page. A buffer's slots form [`Run`]s. A page is free again
//! once no cursor, no command buffer and no unread submit holds it.
//!
//! The last pages of each query pool are a reserve for the stamps that time a frame. So when the limit is
//! reached, or the driver will make no more pools, labels and draws lose their times first.

use crate::core::marks::Priority;
use crate::core::once_box::OnceBox;
use alloc::boxed::Box;
use alloc::vec::Vec;
use ash::vk;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

const PAGE_SLOTS: u32 = 64;
const POOL_PAGES: u32 = 64;
pub const POOL_SLOTS: u32 = POOL_PAGES * PAGE_SLOTS;
const MOST_POOLS: usize = 256;
/// A bit for each page of a pool that is not in the reserve.
const ORDINARY_PAGES: u64 = u64::MAX >> 8;

/// Slots in a row. One that a command buffer holds lies within a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub first: u32,
    pub count: u32,
}

impl Run {
    fn page(self) -> u32 {
        self.first / PAGE_SLOTS
    }

    /// A bit for each of its slots in its page.
    fn mask(self) -> u64 {
        (u64::MAX >> (PAGE_SLOTS - self.count)) << (self.first % PAGE_SLOTS)
    }

    /// Whether the slot comes next, and in the same page.
    fn leads_to(self, slot: u32) -> bool {
        slot == self.first + self.count && !slot.is_multiple_of(PAGE_SLOTS)
    }
}

/// Joins runs that follow each other in one query pool, so that one command copies or resets them.
pub fn joined(runs: &[Run]) -> impl Iterator<Item = Run> {
    let follows = |left: &Run, right: &Run| {
        right.first == left.first + left.count && !right.first.is_multiple_of(POOL_SLOTS)
    };
    runs.chunk_by(follows)
        .map(|row| Run { first: row[0].first, count: row.iter().map(|run| run.count).sum() })
}

/// The next slot of a page that it holds. At a multiple of the page's size, it holds none.
#[derive(Default)]
struct Position(AtomicU32);

/// One thread at a time uses it. It is aligned so that two threads' cursors share no cache line.
#[derive(Default)]
#[repr(align(64))]
pub struct Cursor {
    ordinary: Position,
    reserved: Position,
}

#[repr(align(64))]
struct Page {
    holders: AtomicU32,
    /// A bit for each slot that must be reset before it is next written.
    stale: AtomicU64,
    /// At the first slot of each run, the last submit of it whose stamps are unread, or 0.
    users: [AtomicU64; PAGE_SLOTS as usize],
}

struct Pool {
    handle: vk::QueryPool,
    /// A bit for each page that nobody holds.
    free: AtomicU64,
    pages: Box<[Page]>,
}

impl Pool {
    fn new(handle: vk::QueryPool) -> Self {
        let page = || Page {
            holders: AtomicU32::new(0),
            stale: AtomicU64::new(u64::MAX),
            users: core::array::from_fn(|_| AtomicU64::new(0)),
        };
        let pages = core::iter::repeat_with(page).take(POOL_PAGES as usize).collect();
        Self { handle, free: AtomicU64::new(u64::MAX), pages }
    }

    /// Takes the first of the `wanted` pages that is free.
    fn take_page(&self, wanted: u64) -> Option<u32> {
        let without_first = |free: u64| Some(free & !1u64.checked_shl((free & wanted).trailing_zeros())?);
        let free = self.free.fetch_update(Acquire, Relaxed, without_first).ok()?;
        let page = (free & wanted).trailing_zeros();
        self.pages[page as usize].holders.store(1, Relaxed);
        Some(page)
    }
}

pub struct Slots {
    /// Those that have been made come first.
    pools: Box<[OnceBox<Pool>]>,
    /// No ordinary page is to be had until one is released.
    is_exhausted: AtomicBool,
}

impl Slots {
    pub fn new() -> Self {
        Self {
            pools: core::iter::repeat_with(OnceBox::new).take(MOST_POOLS).collect(),
            is_exhausted: AtomicBool::new(false),
        }
    }

    fn made_pools(&self) -> impl Iterator<Item = &Pool> {
        self.pools.iter().map_while(OnceBox::get)
    }

    pub fn query_pools(&self) -> impl Iterator<Item = vk::QueryPool> {
        self.made_pools().map(|pool| pool.handle)
    }

    #[inline]
    fn pool_of(&self, page: u32) -> &Pool {
        self.pools[(page / POOL_PAGES) as usize].get().expect("a slot comes from a pool")
    }

    #[inline]
    fn page(&self, page: u32) -> &Page {
        &self.pool_of(page).pages[(page % POOL_PAGES) as usize]
    }

    /// The query pool and the query that a slot stands for.
    #[inline]
    pub fn query(&self, slot: u32) -> (vk::QueryPool, u32) {
        (self.pool_of(slot / PAGE_SLOTS).handle, slot % POOL_SLOTS)
    }

    fn take_page(&self, wanted: u64) -> Option<u32> {
        let mut pools = (0..).zip(self.made_pools());
        pools.find_map(|(number, pool)| Some(number * POOL_PAGES + pool.take_page(wanted)?))
    }

    #[cold]
    fn take_ordinary_page(&self, driver: &impl QueryPools) -> Option<u32> {
        while !self.is_exhausted.load(Relaxed) {
            let vacancy = self.pools.iter().find(|place| place.get().is_none());
            if let Some(page) = self.take_page(ORDINARY_PAGES) {
                return Some(page);
            }
            match vacancy.and_then(|place| Some((place, driver.create()?))) {
                Some((place, handle)) => {
                    // Another thread may have made one meanwhile.
                    if place.set(Box::new(Pool::new(handle))).is_err() {
                        driver.destroy(handle);
                    }
                }
                None => self.is_exhausted.store(true, Relaxed),
            }
        }
        None
    }

    #[inline]
    fn advance(&self, position: &Position, take_page: impl FnOnce() -> Option<u32>) -> Option<u32> {
        let mut slot = position.0.load(Relaxed);
        if slot.is_multiple_of(PAGE_SLOTS) {
            slot = take_page()? * PAGE_SLOTS;
        }
        position.0.store(slot + 1, Relaxed);
        Some(slot)
    }

    /// Takes a slot, and adds it to a command buffer's runs.
    #[inline]
    pub fn take(
        &self,
        cursor: &Cursor,
        priority: Priority,
        driver: &impl QueryPools,
        runs: &mut Runs,
    ) -> Option<u32> {
        let mut slot = self.advance(&cursor.ordinary, || self.take_ordinary_page(driver));
        if slot.is_none() && priority == Priority::Frame {
            slot = self.advance(&cursor.reserved, || self.take_page(!ORDINARY_PAGES));
        }
        let slot = slot?;
        runs.add_slot(self, slot);
        if (slot + 1).is_multiple_of(PAGE_SLOTS) {
            // The cursor has left the page.
            self.release_page(slot / PAGE_SLOTS);
        }
        Some(slot)
    }

    /// Gives up the pages that a cursor is in.
    pub fn rewind(&self, cursor: &Cursor) {
        for position in [&cursor.ordinary, &cursor.reserved] {
            let slot = position.0.swap(0, Relaxed);
            if !slot.is_multiple_of(PAGE_SLOTS) {
                self.release_page(slot / PAGE_SLOTS);
            }
        }
    }

    /// Keeps the run from being handed out again. Somebody holds it already.
    pub fn hold(&self, run: Run) {
        self.page(run.page()).holders.fetch_add(1, Relaxed);
    }

    pub fn release(&self, run: Run) {
        self.release_page(run.page());
    }

    fn release_page(&self, page: u32) {
        if self.page(page).holders.fetch_sub(1, AcqRel) != 1 {
            return;
        }
        let bit = 1 << (page % POOL_PAGES);
        self.pool_of(page).free.fetch_or(bit, Release);
        if bit & ORDINARY_PAGES != 0 && self.is_exhausted.load(Relaxed) {
            self.is_exhausted.store(false, Relaxed);
        }
    }

    /// Returns whether the run must be reset before it is written. If so, the caller sees to that.
    pub fn take_staleness(&self, run: Run) -> bool {
        let stale = &self.page(run.page()).stale;
        let is_stale = stale.load(Relaxed) & run.mask() != 0;
        if is_stale {
            stale.fetch_and(!run.mask(), Relaxed);
        }
        is_stale
    }

    pub fn make_stale(&self, run: Run) {
        self.page(run.page()).stale.fetch_or(run.mask(), Relaxed);
    }

    /// The last submit of this run whose stamps are unread, or 0.
    pub fn user(&self, run: Run) -> &AtomicU64 {
        &self.page(run.page()).users[(run.first % PAGE_SLOTS) as usize]
    }
}

/// The driver's part.
pub trait QueryPools {
    /// A pool of [`POOL_SLOTS`] timestamps.
    fn create(&self) -> Option<vk::QueryPool>;
    /// The GPU is not using the pool.
    fn destroy(&self, pool: vk::QueryPool);
}

/// The runs that a command buffer holds, in the order of its stamps.
pub struct Runs {
    list: Vec<Run>,
    /// The last is not a secondary buffer's, and so may grow.
    owns_last: bool,
}

impl Runs {
    pub fn new() -> Self {
        Self { list: Vec::with_capacity(8), owns_last: false }
    }

    pub fn as_slice(&self) -> &[Run] {
        &self.list
    }

    #[inline]
    fn add_slot(&mut self, slots: &Slots, slot: u32) {
        match self.list.last_mut() {
            Some(last) if self.owns_last && last.leads_to(slot) => last.count += 1,
            _ => {
                let run = Run { first: slot, count: 1 };
                slots.hold(run);
                self.list.push(run);
                self.owns_last = true;
            }
        }
    }

    pub fn append(&mut self, slots: &Slots, secondary: &Self) {
        for &run in &secondary.list {
            slots.hold(run);
            self.list.push(run);
            self.owns_last = false;
        }
    }

    pub fn clear(&mut self, slots: &Slots) {
        for run in self.list.drain(..) {
            slots.release(run);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ash::vk::Handle;
    use std::collections::BTreeSet;

    /// It makes this many more pools.
    struct Driver(AtomicU64);

    impl QueryPools for Driver {
        fn create(&self) -> Option<vk::QueryPool> {
            self.0
                .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
                .ok()
                .map(vk::QueryPool::from_raw)
        }

        fn destroy(&self, _: vk::QueryPool) {
            self.0.fetch_add(1, Relaxed);
        }
    }

    #[test]
    fn frames_still_get_slots_when_details_do_not_and_released_pages_come_back() {
        let slots = Slots::new();
        let driver = Driver(AtomicU64::new(1));
        let cursor = Cursor::default();
        let mut runs = Runs::new();
        for _ in 0..2 {
            let mut take_all =
                |priority| core::iter::from_fn(|| slots.take(&cursor, priority, &driver, &mut runs)).count();
            assert_eq!((take_all(Priority::Detail), take_all(Priority::Frame)), (56 * 64, 8 * 64));
            assert_eq!(joined(runs.as_slice()).collect::<Vec<_>>(), [Run { first: 0, count: POOL_SLOTS }]);
            runs.clear(&slots);
        }
    }

    #[test]
    fn no_slot_is_given_to_two_threads() {
        let slots = Slots::new();
        let driver = Driver(AtomicU64::new(100));
        let record = || {
            let cursor = Cursor::default();
            let mut runs = Runs::new();
            let mut taken = Vec::new();
            for _ in 0..20 {
                runs.clear(&slots);
                taken.clear();
                taken.extend(
                    (0..3000).filter_map(|_| slots.take(&cursor, Priority::Detail, &driver, &mut runs)),
                );
            }
            taken
        };
        let all: BTreeSet<u32> = std::thread::scope(|scope| {
            [(); 4]
                .map(|()| scope.spawn(record))
                .into_iter()
                .flat_map(|thread| thread.join().unwrap())
                .collect()
        });
        assert_eq!(all.len(), 4 * 3000);
    }
}
