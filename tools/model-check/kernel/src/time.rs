// SPDX-License-Identifier: GPL-2.0

//! The model's clock, on which a jiffy is a millisecond.

use crate::model;
use core::marker::PhantomData;

pub type Jiffies = usize;
pub type Msecs = u32;

pub fn msecs_to_jiffies(msecs: Msecs) -> Jiffies {
    msecs as Jiffies
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Delta(i64);

impl Delta {
    pub const fn from_secs(seconds: i64) -> Self {
        Self(seconds * 1000)
    }

    pub fn as_millis(self) -> i64 {
        self.0
    }

    pub fn as_micros_ceil(self) -> i64 {
        self.0 * 1000
    }
}

#[derive(Clone, Copy)]
pub enum Monotonic {}

#[derive(Clone, Copy)]
pub struct Instant<C>(Jiffies, PhantomData<C>);

impl<C> Instant<C> {
    pub fn now() -> Self {
        Self(model::now(), PhantomData)
    }

    pub fn elapsed(&self) -> Delta {
        Delta((model::now() - self.0) as i64)
    }
}
