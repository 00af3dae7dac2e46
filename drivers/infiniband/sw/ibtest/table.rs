// SPDX-License-Identifier: GPL-2.0

//! Numbered objects.

use core::marker::PhantomData;
use kernel::prelude::*;

/// The number of a `T` in its [`Table`].
pub(crate) struct Id<T>(pub(crate) u32, PhantomData<fn() -> T>);

impl<T> Id<T> {
    pub(crate) const fn new(number: u32) -> Self {
        Self(number, PhantomData)
    }
}

impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

/// Numbers 0 and 1 are not given out: as queue pair numbers they mean management traffic.
const FIRST: u32 = 2;

/// A fixed number of slots. It neither allocates nor frees, so it can be used under a spinlock.
pub(crate) struct Table<T> {
    slots: KVVec<Option<KBox<T>>>,
    /// Numbers are given out in turn, so that a stale one rarely names a new object.
    next: u32,
}

impl<T> Table<T> {
    pub(crate) fn new(capacity: u32) -> Result<Self> {
        let len = (FIRST + capacity) as usize;
        let mut slots = KVVec::with_capacity(len, GFP_KERNEL)?;
        for _ in 0..len {
            slots.push(None, GFP_KERNEL)?;
        }
        Ok(Self { slots, next: FIRST })
    }

    /// Gives `item` back if the table is full.
    pub(crate) fn insert(&mut self, item: KBox<T>) -> Result<Id<T>, KBox<T>> {
        for number in Iterator::chain(self.next..self.slots.len() as u32, FIRST..self.next) {
            if let Some(slot @ None) = self.slots.get_mut(number as usize) {
                *slot = Some(item);
                self.next = number + 1;
                return Ok(Id::new(number));
            }
        }
        Err(item)
    }

    pub(crate) fn remove(&mut self, id: Id<T>) -> Option<KBox<T>> {
        self.slots.get_mut(id.0 as usize)?.take()
    }

    #[inline]
    pub(crate) fn get(&self, id: Id<T>) -> Result<&T> {
        let slot = self.slots.get(id.0 as usize);
        slot.and_then(Option::as_deref).ok_or(EINVAL)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: Id<T>) -> Result<&mut T> {
        let slot = self.slots.get_mut(id.0 as usize);
        slot.and_then(Option::as_deref_mut).ok_or(EINVAL)
    }

    /// Returns every number that may be in use, without borrowing the table.
    pub(crate) fn ids(&self) -> impl Iterator<Item = Id<T>> {
        (FIRST..self.slots.len() as u32).map(Id::new)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().filter_map(Option::as_deref)
    }
}
