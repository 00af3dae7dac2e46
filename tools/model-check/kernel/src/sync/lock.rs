// SPDX-License-Identifier: GPL-2.0

//! Locks and condition variables, which check the context that they are used in.

use crate::{
    model::{
        self,
        Signal,
        Spin,
        SpinHeld,
        WaitQueue, //
    },
    time::Jiffies, //
};
use core::{
    cell::UnsafeCell,
    ops::{
        Deref,
        DerefMut, //
    }, //
};

/// How a [`Lock`] keeps others out.
pub trait Backend {
    type Held<'a>
    where
        Self: 'a;

    fn new(name: &'static str) -> Self;

    fn acquire(&self) -> Self::Held<'_>;
}

/// A spinlock that turns bottom halves off if `BH`, and otherwise needs them to be off already.
pub struct Spinning<const BH: bool>(Spin);

impl<const BH: bool> Backend for Spinning<BH> {
    type Held<'a> = SpinHeld<'a>;

    fn new(name: &'static str) -> Self {
        Self(Spin::new(name))
    }

    fn acquire(&self) -> SpinHeld<'_> {
        assert!(!model::in_interrupt(), "an interrupt took a spinlock");
        assert!(BH || model::in_atomic(), "a softirq could deadlock");
        self.0.lock()
    }
}

pub struct Sleeping(Signal<bool>);

pub struct SleepingHeld<'a>(&'a Signal<bool>);

impl Backend for Sleeping {
    type Held<'a> = SleepingHeld<'a>;

    fn new(name: &'static str) -> Self {
        Self(Signal::new(name, false))
    }

    fn acquire(&self) -> SleepingHeld<'_> {
        self.0.wait(|held| !held);
        self.0.set_quietly(true);
        SleepingHeld(&self.0)
    }
}

impl Drop for SleepingHeld<'_> {
    fn drop(&mut self) {
        self.0.update(|_| false);
    }
}

pub struct Lock<T, B> {
    backend: B,
    data: UnsafeCell<T>,
}

// SAFETY: Only the holder of the lock reaches the data.
unsafe impl<T: Send, B> Sync for Lock<T, B> {}

pub type Mutex<T> = Lock<T, Sleeping>;
pub type SpinLock<T> = Lock<T, Spinning<false>>;
pub type SpinLockBh<T> = Lock<T, Spinning<true>>;
pub type SpinLockBhGuard<'a, T> = Guard<'a, T, Spinning<true>>;

impl<T, B: Backend> Lock<T, B> {
    pub fn new(data: T, name: &'static str) -> Self {
        let (backend, data) = (B::new(name), data.into());
        Self { backend, data }
    }

    pub fn lock(&self) -> Guard<'_, T, B> {
        let held = Some(self.backend.acquire());
        Guard { lock: self, held }
    }
}

pub struct Guard<'a, T, B: Backend> {
    lock: &'a Lock<T, B>,
    held: Option<B::Held<'a>>,
}

impl<T, B: Backend> Deref for Guard<'_, T, B> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: The lock is held.
        unsafe { &*self.lock.data.get() }
    }
}

impl<T, B: Backend> DerefMut for Guard<'_, T, B> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: The lock is held.
        unsafe { &mut *self.lock.data.get() }
    }
}

/// Wakes the oldest waiter first, and passes over one whose time has run out.
pub struct CondVar(WaitQueue);

impl CondVar {
    pub fn new(name: &'static str) -> Self {
        Self(WaitQueue::new(name))
    }

    /// It is for spinlocks only: releasing one is no step, so no wake-up can come in between.
    pub fn wait_timeout<T>(&self, guard: &mut SpinLockBhGuard<'_, T>, jiffies: Jiffies) -> Jiffies {
        self.0.step();
        guard.held = None;
        model::might_sleep();
        let left = self.0.wait_for_event(jiffies);
        guard.held = Some(guard.lock.backend.acquire());
        left
    }

    pub fn notify_one(&self) {
        self.0.step();
        self.0.wake_oldest();
    }

    pub fn notify_all(&self) {
        self.0.step();
        self.0.wake_all();
    }
}

#[macro_export]
macro_rules! new_condvar {
    ($name:literal) => {
        $crate::sync::CondVar::new($name)
    };
}

#[macro_export]
macro_rules! new_mutex {
    ($data:expr, $name:literal) => {
        $crate::sync::Mutex::new($data, $name)
    };
}

#[macro_export]
macro_rules! new_spinlock {
    ($data:expr, $name:literal) => {
        $crate::sync::SpinLock::new($data, $name)
    };
}

#[macro_export]
macro_rules! new_spinlock_bh {
    ($data:expr, $name:literal) => {
        $crate::sync::SpinLockBh::new($data, $name)
    };
}
