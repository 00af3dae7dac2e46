// SPDX-License-Identifier: GPL-2.0

//! The work-request layer of SMC-R.
//!
//! A [`link`] asks its connections ([`conn`]) for messages when it can send them, which [`gather`]
//! may put off. It joins the parts, which know nothing of it: [`tx`] has the slots, [`rx`] the
//! receives, [`poll`] the poller's state, and [`monitor`] counts. [`peer`] knows which connections
//! are better off on TCP, and [`watch`] which have timed out. Only [`ffi`] is unsafe, and only it
//! knows that the rest of SMC is C; the others see that as a [`host::Host`].
//!
//! An `inline` attribute is only on a function that runs for every message, and that a profile
//! otherwise shows as a call of its own.
//!
//! Documentation/networking/smc-wr/architecture.rst has the lock order and the contexts.

mod ffi;

#[forbid(unsafe_code)]
mod conn;
#[forbid(unsafe_code)]
mod deque;
#[forbid(unsafe_code)]
mod device;
#[forbid(unsafe_code)]
mod gather;
#[forbid(unsafe_code)]
mod host;
#[forbid(unsafe_code)]
mod link;
#[forbid(unsafe_code)]
mod monitor;
#[forbid(unsafe_code)]
mod peer;
#[forbid(unsafe_code)]
mod poll;
#[forbid(unsafe_code)]
mod rx;
#[forbid(unsafe_code)]
mod sizes;
#[forbid(unsafe_code)]
mod tx;
#[forbid(unsafe_code)]
mod watch;

#[cfg(CONFIG_SMC_WR_KUNIT_TEST)]
#[forbid(unsafe_code)]
mod tests;

/// `module!` would define this, but the crate is only a part of its module.
const __LOG_PREFIX: &[u8] = b"smc\0";
