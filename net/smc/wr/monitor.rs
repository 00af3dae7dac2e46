// SPDX-License-Identifier: GPL-2.0

//! What a link tells of itself: counters, tracepoints and warnings.
//!
//! ```ignore
//! tx.counters.count(Counter::SendDoorbells); // under the lock that is held anyway
//! link.trace(Event::PostedSends(requests));
//! ```

mod counters;
mod log;
mod trace;

pub(crate) use counters::{
    Counter,
    Counters, //
};
pub(crate) use log::Log;
pub(crate) use trace::Event;
