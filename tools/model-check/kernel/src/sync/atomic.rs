// SPDX-License-Identifier: GPL-2.0

//! Atomics.
//!
//! Each operation is a step, and they are sequentially consistent. After
//! [`model::weaken_atomics`] they are loom's, from their next use, and so as weak as their
//! orderings allow. They cannot be loom's from the start, because `new` is `const`.

use crate::model;
use core::{
    cell::{
        Cell,
        OnceCell, //
    },
    sync::atomic::Ordering, //
};
use loom::sync::atomic::AtomicU64;

pub use Ordering::{
    Acquire,
    Relaxed,
    Release,
    SeqCst as Full, //
};

pub trait Word: Copy + Into<u64> {
    fn cut(word: u64) -> Self;
}

impl Word for bool {
    fn cut(word: u64) -> Self {
        word != 0
    }
}

impl Word for u32 {
    fn cut(word: u64) -> Self {
        word as Self
    }
}

impl Word for u64 {
    fn cut(word: u64) -> Self {
        word
    }
}

pub struct Atomic<T> {
    value: Cell<T>,
    weak: OnceCell<AtomicU64>,
}

// SAFETY: All tasks run on one thread.
unsafe impl<T> Sync for Atomic<T> {}

pub type AtomicFlag = Atomic<bool>;

impl<T: Word> Atomic<T> {
    pub const fn new(value: T) -> Self {
        Self {
            value: Cell::new(value),
            weak: OnceCell::new(),
        }
    }

    pub fn load(&self, ordering: Ordering) -> T {
        let (Ok(value) | Err(value)) = self.update(Relaxed, ordering, |_| None);
        value
    }

    pub fn store(&self, value: T, ordering: Ordering) {
        self.xchg(value, ordering);
    }

    pub fn xchg(&self, value: T, ordering: Ordering) -> T {
        self.change(ordering, |_| value.into())
    }

    pub fn add(&self, amount: T, ordering: Ordering) {
        self.fetch_add(amount, ordering);
    }

    pub fn fetch_add(&self, amount: T, ordering: Ordering) -> T {
        self.change(ordering, |old| old.wrapping_add(amount.into()))
    }

    pub fn fetch_sub(&self, amount: T, ordering: Ordering) -> T {
        self.change(ordering, |old| old.wrapping_sub(amount.into()))
    }

    pub fn cmpxchg(&self, old: T, new: T, ordering: Ordering) -> Result<T, T> {
        let (old, new) = (old.into(), new.into());
        match self.weak() {
            Some(weak) => model::switch(|| weak.compare_exchange(old, new, ordering, Relaxed))
                .map(T::cut)
                .map_err(T::cut),
            None => self.update(ordering, Relaxed, |now| (now == old).then_some(new)),
        }
    }

    fn change(&self, ordering: Ordering, to: impl Fn(u64) -> u64) -> T {
        let (Ok(old) | Err(old)) = self.update(ordering, Relaxed, |old| Some(to(old)));
        old
    }

    fn update(
        &self,
        set: Ordering,
        get: Ordering,
        to: impl Fn(u64) -> Option<u64>,
    ) -> Result<T, T> {
        let to = |old| to(old).map(T::cut);
        if let Some(weak) = self.weak() {
            let old = model::switch(|| weak.fetch_update(set, get, |old| to(old).map(T::into)));
            return old.map(T::cut).map_err(T::cut);
        }
        model::step_on_memory();
        let old = self.value.get();
        to(old.into()).map(|new| self.value.replace(new)).ok_or(old)
    }

    fn weak(&self) -> Option<&AtomicU64> {
        let make = || AtomicU64::new(self.value.get().into());
        model::atomics_are_weak().then(|| self.weak.get_or_init(make))
    }
}
