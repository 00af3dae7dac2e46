// SPDX-License-Identifier: GPL-2.0

//! The work-request layer of SMC-R.
//!
//! It owns each link's queues: it hands out send slots, posts requests, polls completions and
//! dispatches received messages. Only [`ffi`] is unsafe, and only it knows that the rest of SMC is
//! C; the other modules see that as a [`host::Host`].
//!
//! Documentation/networking/smc-wr/architecture.rst has the lock order and the contexts.

mod ffi;

#[forbid(unsafe_code)]
mod admission;
#[forbid(unsafe_code)]
mod batching;
#[forbid(unsafe_code)]
mod counters;
#[forbid(unsafe_code)]
mod debug_files;
#[forbid(unsafe_code)]
mod device;
#[forbid(unsafe_code)]
mod dispatch;
#[forbid(unsafe_code)]
mod engine;
#[forbid(unsafe_code)]
mod fifo;
#[forbid(unsafe_code)]
mod holds;
#[forbid(unsafe_code)]
mod host;
#[forbid(unsafe_code)]
mod link;
#[forbid(unsafe_code)]
mod log;
#[forbid(unsafe_code)]
mod moderation;
#[forbid(unsafe_code)]
mod pool;
#[forbid(unsafe_code)]
mod receiver;
#[forbid(unsafe_code)]
mod ring;
#[forbid(unsafe_code)]
mod sender;
#[forbid(unsafe_code)]
mod shared_ring;
#[forbid(unsafe_code)]
mod sizes;
#[forbid(unsafe_code)]
mod slot;
#[forbid(unsafe_code)]
mod steering;
#[forbid(unsafe_code)]
mod trace;

#[cfg(CONFIG_SMC_WR_KUNIT_TEST)]
#[forbid(unsafe_code)]
mod tests;

/// `module!` would define this, but the crate is only a part of its module.
const __LOG_PREFIX: &[u8] = b"smc\0";
