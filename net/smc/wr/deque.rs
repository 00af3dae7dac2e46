// SPDX-License-Identifier: GPL-2.0

//! A first-in, first-out queue that can be indexed.

use kernel::{
    alloc::Flags,
    prelude::*, //
};

/// Its places are a ring, whose size is a power of two.
pub(crate) struct Deque<T> {
    places: KVec<Option<T>>,
    first: usize,
    len: usize,
}

impl<T> Deque<T> {
    pub(crate) const fn new() -> Self {
        Self {
            places: KVec::new(),
            first: 0,
            len: 0,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn is_full(&self) -> bool {
        self.len == self.places.len()
    }

    /// Gives it room for `capacity` items, or for those that it has if they are more.
    pub(crate) fn resize(&mut self, capacity: usize, flags: Flags) -> Result {
        let (capacity, len) = (capacity.max(self.len).next_power_of_two(), self.len);
        if capacity == self.places.len() {
            return Ok(());
        }
        let mut places = KVec::with_capacity(capacity, flags)?;
        for _ in 0..capacity {
            places.push_within_capacity(self.pop())?;
        }
        (self.places, self.first, self.len) = (places, 0, len);
        Ok(())
    }

    fn place(&self, index: usize) -> usize {
        self.first.wrapping_add(index) & self.places.len().wrapping_sub(1)
    }

    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        let place = self.places.get(self.place(index));
        place.filter(|_| index < self.len)?.as_ref()
    }

    pub(crate) fn last_mut(&mut self) -> Option<&mut T> {
        let place = self.place(self.len.checked_sub(1)?);
        self.places.get_mut(place)?.as_mut()
    }

    /// Fails with `ENOSPC` if it is full.
    #[inline(always)]
    pub(crate) fn push(&mut self, item: T) -> Result {
        let place = self.place(self.len);
        let Some(place @ None) = self.places.get_mut(place) else {
            return Err(ENOSPC);
        };
        place.get_or_insert(item);
        self.len += 1;
        Ok(())
    }

    /// As [`Deque::push`], but ahead of the others.
    pub(crate) fn push_front(&mut self, item: T) -> Result {
        let first = self.place(usize::MAX);
        let Some(place @ None) = self.places.get_mut(first) else {
            return Err(ENOSPC);
        };
        *place = Some(item);
        (self.first, self.len) = (first, self.len + 1);
        Ok(())
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        let item = self.places.get_mut(self.first)?.take()?;
        (self.first, self.len) = (self.place(1), self.len - 1);
        Some(item)
    }

    pub(crate) fn pop_if(&mut self, is_due: impl FnOnce(&T) -> bool) -> Option<T> {
        self.get(0).filter(|first| is_due(first))?;
        self.pop()
    }
}
