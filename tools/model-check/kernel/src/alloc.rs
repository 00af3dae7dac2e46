// SPDX-License-Identifier: GPL-2.0

//! Allocations that can fail, and that check their context.

use crate::{
    model,
    prelude::*, //
};
use core::ops::{
    BitOr,
    Deref,
    DerefMut, //
};

#[derive(Clone, Copy)]
pub struct Flags {
    sleeps: bool,
}

pub const GFP_KERNEL: Flags = Flags { sleeps: true };
pub const GFP_NOWAIT: Flags = Flags { sleeps: false };
pub const __GFP_NOWARN: Flags = Flags { sleeps: false };

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        let sleeps = self.sleeps || other.sleeps;
        Self { sleeps }
    }
}

impl Flags {
    pub(crate) fn as_raw(self) -> Self {
        self
    }

    pub(crate) fn allocate(self) -> Result {
        if self.sleeps {
            model::might_sleep();
        } else if model::memory_is_short() {
            return Err(ENOMEM);
        }
        Ok(())
    }
}

pub struct KBox<T>(Box<T>);

impl<T> KBox<T> {
    pub fn new(value: T, flags: Flags) -> Result<Self> {
        flags.allocate().map(|()| Self(Box::new(value)))
    }

    pub fn into_raw(this: Self) -> *mut T {
        Box::into_raw(this.0)
    }

    pub unsafe fn from_raw(raw: *mut T) -> Self {
        // SAFETY: The caller passes what `into_raw` gave.
        Self(unsafe { Box::from_raw(raw) })
    }

    pub fn zeroed(flags: Flags) -> Result<Self>
    where
        T: Zeroable,
    {
        Self::new(pin_init::zeroed(), flags)
    }

    pub fn pin_init<E>(init: impl PinInit<T, E>, flags: Flags) -> Result<Pin<Self>>
    where
        Error: From<E>,
    {
        let boxed = Self::new(init.build()?, flags)?;
        // SAFETY: A box does not move its content.
        Ok(unsafe { Pin::new_unchecked(boxed) })
    }
}

impl<T> Deref for KBox<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for KBox<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

/// Has exactly the capacity that was asked for, which is the least that the kernel's gives.
pub struct KVec<T>(Vec<T>);

pub type KVVec<T> = KVec<T>;

impl<T> KVec<T> {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn with_capacity(capacity: usize, flags: Flags) -> Result<Self> {
        flags.allocate()?;
        Ok(Self(Vec::with_capacity(capacity)))
    }

    pub fn push(&mut self, value: T, flags: Flags) -> Result {
        flags.allocate().map(|()| self.0.push(value))
    }

    pub fn push_within_capacity(&mut self, value: T) -> Result {
        if self.0.len() == self.0.capacity() {
            return Err(EINVAL);
        }
        self.0.push(value);
        Ok(())
    }

    pub fn from_elem(value: T, len: usize, flags: Flags) -> Result<Self>
    where
        T: Clone,
    {
        flags.allocate().map(|()| Self(vec![value; len]))
    }

    pub fn reserve(&mut self, more: usize, flags: Flags) -> Result {
        if self.0.capacity() - self.0.len() < more {
            flags.allocate()?;
            self.0.reserve_exact(more);
        }
        Ok(())
    }

    pub fn insert_within_capacity(&mut self, index: usize, value: T) -> Result {
        self.push_within_capacity(value)?;
        self.0[index..].rotate_right(1);
        Ok(())
    }

    pub fn remove(&mut self, index: usize) -> Result<T> {
        let is_there = index < self.0.len();
        is_there.then(|| self.0.remove(index)).ok_or(EINVAL)
    }

    pub fn retain(&mut self, keep: impl FnMut(&mut T) -> bool) {
        self.0.retain_mut(keep);
    }

    pub fn drain_all(&mut self) -> impl Iterator<Item = T> + '_ {
        self.0.drain(..)
    }
}

impl KVec<u8> {
    pub fn zeroed(len: usize, flags: Flags) -> Result<Self> {
        flags.allocate().map(|()| Self(vec![0; len]))
    }
}

impl<T> Default for KVec<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Deref for KVec<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for KVec<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}
