// SPDX-License-Identifier: GPL-2.0

//! What the stand-ins run on.
//!
//! Tasks are coroutines on one thread, and switch only at a *step*: taking a lock, an atomic
//! operation, a wait, a wake-up, a timer or a verb. Either loom or a seed picks the next task.
//!
//! The clock moves only while every task sleeps. So a wait that times out was never going to be
//! woken, and that is a failure unless [`allow_timeouts`] was called.

pub(crate) mod dma;
mod hardware;
pub(crate) mod napi;
mod nic;
pub(crate) mod pages;
mod random;
mod task;
pub(crate) mod timer;
pub(crate) mod verbs;
mod wait;

use std::{
    env,
    sync::LazyLock, //
};

pub use hardware::{
    Carried,
    Fault,
    Posted,
    Totals, //
};
pub use napi::{
    busy_poll,
    is_busy_polled, //
};
pub use nic::{
    Blame,
    Nic,
    Profile, //
};
pub use pages::{
    pages_in_use,
    Pages, //
};
pub use random::Random;
pub use task::*;
pub use timer::expire_timers;
pub use wait::*;

/// Returns whether this is the bug of `bugs.toml` that `$PLANTED` selects.
pub fn is_planted(bug: usize) -> bool {
    static PLANTED: LazyLock<Option<usize>> =
        LazyLock::new(|| env::var("PLANTED").ok()?.parse().ok());
    *PLANTED == Some(bug)
}
