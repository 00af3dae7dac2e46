// SPDX-License-Identifier: GPL-2.0

//! What the stand-ins run on.
//!
//! Tasks are coroutines on one thread, and switch only at a *step*: taking a lock, an atomic
//! operation, a wait, a wake-up or a verb. Either loom or a seed picks the next task.
//!
//! The clock moves only while every task sleeps. So a wait that times out was never going to be
//! woken, and that is a failure unless [`allow_timeouts`] was called.

pub(crate) mod dma;
mod hardware;
mod nic;
mod random;
pub(crate) mod softirq;
mod task;
pub(crate) mod verbs;
mod wait;

pub use hardware::{
    Carried,
    Fault,
    Posted,
    Totals, //
};
pub use nic::{
    Nic,
    Profile, //
};
pub use random::Random;
pub use task::*;
pub use wait::*;
