// SPDX-License-Identifier: GPL-2.0

//! The free slots of a link.

use kernel::prelude::*;

const BITS: usize = u64::BITS as usize;

/// Something that has a place of its own in a [`Pool`].
pub(crate) trait Indexed {
    fn index(&self) -> usize;
}

pub(crate) struct Pool<T> {
    /// The lowest free slot goes first, so a quiet link keeps few in the cache.
    free: KVec<u64>,
    items: KVVec<Option<T>>,
    in_use: usize,
}

impl<T: Indexed> Pool<T> {
    pub(crate) const fn empty() -> Self {
        Self {
            free: KVec::new(),
            items: KVVec::new(),
            in_use: 0,
        }
    }

    /// Fills a pool with `make(0)` to `make(len - 1)`.
    pub(crate) fn new(len: usize, mut make: impl FnMut(usize) -> Result<T>) -> Result<Self> {
        let mut pool = Self {
            free: KVec::from_elem(0, len.div_ceil(BITS), GFP_KERNEL)?,
            items: KVVec::with_capacity(len, GFP_KERNEL)?,
            in_use: len,
        };
        for index in 0..len {
            pool.items.push_within_capacity(None)?;
            pool.put(make(index)?);
        }
        Ok(pool)
    }

    /// Returns how many items there are, free or not.
    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }

    pub(crate) fn in_use(&self) -> usize {
        self.in_use
    }

    pub(crate) fn take(&mut self) -> Option<T> {
        let (place, word) = self.free.iter_mut().enumerate().find(|(_, w)| **w != 0)?;
        let index = place * BITS + word.trailing_zeros() as usize;
        *word &= *word - 1;
        self.in_use += 1;
        self.items.get_mut(index)?.take()
    }

    /// Returns an item. One that is not missing from this pool is dropped.
    #[inline]
    pub(crate) fn put(&mut self, item: T) {
        let index = item.index();
        if let (Some(place @ None), Some(word)) =
            (self.items.get_mut(index), self.free.get_mut(index / BITS))
        {
            place.get_or_insert(item);
            *word |= 1 << (index % BITS);
            self.in_use -= 1;
        }
    }
}
