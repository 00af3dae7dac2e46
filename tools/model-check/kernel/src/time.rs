// SPDX-License-Identifier: GPL-2.0

//! The model's clock, on which a jiffy is a millisecond.

use crate::model;
use core::{
    marker::PhantomData,
    ops::{
        Add,
        AddAssign,
        Div,
        Mul,
        Sub, //
    }, //
};

pub type Jiffies = usize;
pub type Msecs = u32;

pub fn msecs_to_jiffies(msecs: Msecs) -> Jiffies {
    msecs as Jiffies
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Delta(i64);

impl Delta {
    pub const ZERO: Self = Self(0);

    pub const fn from_nanos(nanos: i64) -> Self {
        Self(nanos)
    }

    pub const fn from_micros(micros: i64) -> Self {
        Self(micros * 1000)
    }

    pub const fn from_millis(millis: i64) -> Self {
        Self::from_micros(millis * 1000)
    }

    pub const fn from_secs(seconds: i64) -> Self {
        Self::from_millis(seconds * 1000)
    }

    pub fn as_nanos(self) -> i64 {
        self.0
    }

    pub fn as_micros_ceil(self) -> i64 {
        (self.0 + 999) / 1000
    }

    pub fn as_millis(self) -> i64 {
        self.0 / 1_000_000
    }

    pub fn as_millis_ceil(self) -> i64 {
        (self.0 + 999_999) / 1_000_000
    }
}

impl Add for Delta {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Delta {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Delta {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Mul<i64> for Delta {
    type Output = Self;

    fn mul(self, times: i64) -> Self {
        Self(self.0 * times)
    }
}

impl Div for Delta {
    type Output = i64;

    fn div(self, other: Self) -> i64 {
        self.0 / other.0
    }
}

#[derive(Clone, Copy)]
pub enum Monotonic {}

#[derive(Clone, Copy)]
pub struct Instant<C>(Delta, PhantomData<C>);

impl<C> Instant<C> {
    pub fn now() -> Self {
        Self(model::now(), PhantomData)
    }

    pub fn elapsed(&self) -> Delta {
        model::now() - self.0
    }
}

impl<C> Sub for Instant<C> {
    type Output = Delta;

    fn sub(self, earlier: Self) -> Delta {
        self.0 - earlier.0
    }
}
