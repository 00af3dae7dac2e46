// SPDX-License-Identifier: GPL-2.0

//! The free slots of a link, and the claims of those who wait for one.
//!
//! A slot that is returned while someone waits is promised to the waiters, so no newcomer can
//! overtake them. The caller wakes one waiter for each promise, oldest first.

use kernel::{
    bitmap::BitmapVec,
    prelude::*, //
};

/// Something that has a place of its own in a [`Pool`].
pub(crate) trait Indexed {
    fn index(&self) -> usize;
}

/// Whether the caller must wake the oldest waiter.
#[must_use]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wake {
    Nobody,
    One,
}

/// `unclaimed + promised` items are free, and `waiting + promised` callers wait. Of `unclaimed` and
/// `waiting`, one is always zero.
pub(crate) struct Pool<T> {
    /// The lowest free slot goes first, so a quiet link keeps few in the cache.
    free: BitmapVec,
    items: KVVec<Option<T>>,
    least: usize,
    /// One more than the highest index that was taken since the last trim.
    needed: usize,
    unclaimed: usize,
    promised: usize,
    waiting: usize,
}

impl<T: Indexed> Pool<T> {
    /// Fills a pool with `make(0)` to `make(least - 1)`, and leaves room to grow to `most`.
    pub(crate) fn new(
        least: usize,
        most: usize,
        mut make: impl FnMut(usize) -> Result<T>,
    ) -> Result<Self> {
        let mut free = BitmapVec::new(most.max(least), GFP_KERNEL)?;
        let mut items = KVVec::with_capacity(free.len(), GFP_KERNEL)?;
        for index in 0..least {
            items.push_within_capacity(Some(make(index)?))?;
            free.set_bit(index);
        }
        Ok(Self {
            free,
            items,
            least,
            needed: 0,
            unclaimed: least,
            promised: 0,
            waiting: 0,
        })
    }

    /// Returns how many items there are, free or not.
    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }

    pub(crate) fn in_use(&self) -> usize {
        self.len() - self.unclaimed - self.promised
    }

    /// Makes one more item and hands it out, unless the pool is at its limit or someone waits.
    pub(crate) fn grow(&mut self, make: impl FnOnce(usize) -> Result<T>) -> Option<T> {
        if self.len() == self.free.len() || self.waiting != 0 {
            return None;
        }
        let item = make(self.len()).ok()?;
        self.items.push_within_capacity(None).ok()?;
        self.needed = self.len();
        Some(item)
    }

    /// Drops the items that the pool grew by and that nobody has taken since the last call.
    pub(crate) fn trim(&mut self) {
        let keep = core::mem::take(&mut self.needed).max(self.least);
        while self.len() > keep && self.unclaimed != 0 && matches!(self.items.last(), Some(Some(_)))
        {
            self.items.pop();
            self.free.clear_bit(self.items.len());
            self.unclaimed -= 1;
        }
    }

    /// Takes an item that is promised to nobody.
    #[inline]
    pub(crate) fn take(&mut self) -> Option<T> {
        self.unclaimed = self.unclaimed.checked_sub(1)?;
        self.remove_lowest()
    }

    /// Returns an item. One that is not missing from this pool is dropped.
    #[inline(always)]
    pub(crate) fn put(&mut self, item: T) -> Wake {
        let index = item.index();
        let Some(place @ None) = self.items.get_mut(index) else {
            return Wake::Nobody;
        };
        *place = Some(item);
        self.free.set_bit(index);

        if self.waiting == 0 {
            self.unclaimed += 1;
            return Wake::Nobody;
        }
        self.waiting -= 1;
        self.promised += 1;
        Wake::One
    }

    /// Becomes a waiter, after [`Pool::take`] has failed.
    pub(crate) fn start_waiting(&mut self) {
        self.waiting += 1;
    }

    /// Takes a promised item, which ends the wait.
    pub(crate) fn take_promised(&mut self) -> Option<T> {
        self.promised = self.promised.checked_sub(1)?;
        self.remove_lowest()
    }

    /// Ends a wait empty-handed. The caller may have used up a wake-up, which must be passed on.
    pub(crate) fn stop_waiting(&mut self) -> Wake {
        if self.waiting > 0 {
            self.waiting -= 1;
        } else if self.promised > 0 {
            self.promised -= 1;
            self.unclaimed += 1;
        }
        match self.promised {
            0 => Wake::Nobody,
            _ => Wake::One,
        }
    }

    #[inline]
    fn remove_lowest(&mut self) -> Option<T> {
        let index = self.free.next_bit(0)?;
        self.free.clear_bit(index);
        self.needed = self.needed.max(index + 1);
        self.items.get_mut(index)?.take()
    }
}
