// SPDX-License-Identifier: GPL-2.0

//! What a link's poller keeps between rounds, and when it wants an interrupt.

pub(crate) mod deferral;
mod interrupts;

pub(crate) use interrupts::{
    Direction,
    Interrupts, //
};

use crate::{
    monitor::Counters,
    rx::Rx,
    sizes::Batch, //
};
use deferral::Deferral;
use kernel::{
    ib::Status,
    prelude::*, //
};

/// What the poller's lock protects.
pub(crate) struct Poller<R> {
    /// There from when the link is opened until it is closed.
    pub(crate) rx: Option<Rx>,
    pub(crate) batch: KBox<Batch>,
    /// Handlers may send, so they run after the send lock is dropped. Empty between rounds.
    pub(crate) calls: KVVec<R>,
    pub(crate) deferral: Deferral,
    /// How many completions the receive CQ is set to gather, in place of deferral.
    pub(crate) moderation: u16,
    /// The link is being closed, so flushes are expected and no receive is posted.
    pub(crate) closing: bool,
    /// Where the last round ran.
    pub(crate) cpu: u32,
    pub(crate) counters: Counters,
}

impl<R> Poller<R> {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            rx: None,
            batch: KBox::zeroed(GFP_KERNEL)?,
            calls: KVVec::new(),
            deferral: Deferral::new(),
            moderation: 0,
            closing: false,
            cpu: 0,
            counters: Counters::new(),
        })
    }

    /// `calls` must have room for all that the send queue holds.
    pub(crate) fn open(&mut self, rx: Rx, calls: KVVec<R>, counters: Counters) {
        (self.rx, self.calls, self.counters) = (Some(rx), calls, counters);
    }

    /// Forgets the load from before the last call.
    pub(crate) fn trim(&mut self, idle: bool) {
        if idle {
            self.deferral = Deferral::new();
        }
        if let Some(rx) = &mut self.rx {
            rx.trim();
        }
    }
}

/// Returns whether `status` is an error other than the flush that closing a link asks for.
pub(crate) fn is_fault(status: Status, closing: bool) -> bool {
    !(status.is_success() || (closing && status == Status::FLUSHED))
}
