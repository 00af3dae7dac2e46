// SPDX-License-Identifier: GPL-2.0

//! Counts the users of a link, so that teardown can shut out new ones and wait for the rest.

use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Full,
            Relaxed, //
        },
        Completion, //
    }, //
};

const CLOSED: u32 = 1 << 31;

#[pin_data]
pub(crate) struct Holds {
    /// The flag and the count are one word, so nothing comes between the check and the increment.
    state: Atomic<u32>,
    #[pin]
    released: Completion,
}

impl Holds {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            state: Atomic::new(0),
            released <- Completion::new(),
        })
    }

    /// Takes a hold, unless [`Holds::close`] was called.
    #[inline]
    pub(crate) fn try_get(&self) -> bool {
        self.add_if_open(1).is_some()
    }

    #[inline]
    pub(crate) fn put(&self) {
        if self.state.fetch_sub(1, Full) == CLOSED + 1 {
            self.released.complete_all();
        }
    }

    pub(crate) fn close(&self) {
        if self.add_if_open(CLOSED) == Some(0) {
            self.released.complete_all();
        }
    }

    /// Waits for the last hold after [`Holds::close`].
    pub(crate) fn wait(&self) {
        self.released.wait_for_completion();
    }

    /// Returns the count from before.
    #[inline]
    fn add_if_open(&self, amount: u32) -> Option<u32> {
        let mut state = self.state.load(Relaxed);
        while state & CLOSED == 0 {
            match self.state.cmpxchg(state, state + amount, Acquire) {
                Ok(before) => return Some(before),
                Err(now) => state = now,
            }
        }
        None
    }
}
