// SPDX-License-Identifier: GPL-2.0

//! Asking for a link's interrupts, and taking them.

use crate::monitor::{
    Counter,
    Counters, //
};
use kernel::{
    ib,
    prelude::*,
    sync::atomic::{
        Acquire,
        Atomic,
        AtomicFlag,
        Relaxed,
        Release, //
    }, //
};

/// One of a link's two CQs.
#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Send,
    Receive,
}

/// What a link shares with hard-IRQ context, where none of its locks can be taken.
pub(crate) struct Interrupts {
    /// By [`Direction`]. While one is set, a completion on that CQ is sure to bring a round.
    ///
    /// A driver counts a notification just before it calls the handler, with a plain store, and
    /// the device ignores an arming that has an old count. So the handler releases the flag, and
    /// every other change acquires it.
    armed: [AtomicFlag; 2],
    count: Atomic<u64>,
    ignores_events: AtomicFlag,
}

impl Interrupts {
    pub(crate) fn new() -> Self {
        Self {
            armed: [AtomicFlag::new(false), AtomicFlag::new(false)],
            count: Atomic::new(0),
            ignores_events: AtomicFlag::new(false),
        }
    }

    pub(crate) fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    /// For a link that is being closed, whose QP is put into the error state on purpose.
    pub(crate) fn ignore_events(&self) {
        self.ignores_events.store(true, Relaxed);
    }

    pub(crate) fn ignores_events(&self) -> bool {
        self.ignores_events.load(Relaxed)
    }

    /// Asks for an interrupt for the next completion on `cq`. Returns whether one is there already,
    /// for which the caller must start a round.
    pub(crate) fn arm(
        &self,
        direction: Direction,
        cq: &ib::Cq,
        counters: &mut Counters,
    ) -> Result<bool> {
        let armed = &self.armed[direction as usize];
        if armed.load(Relaxed) || armed.xchg(true, Acquire) {
            return Ok(false);
        }
        counters.count(Counter::Arms);
        let has_missed = cq.arm()?;
        if has_missed {
            // bnxt_re has not armed it then.
            armed.xchg(false, Acquire);
        }
        Ok(has_missed)
    }

    /// Notes an interrupt, for which the caller must then start a round.
    pub(crate) fn take(&self, direction: Direction) {
        self.count.add(1, Relaxed);
        // Scheduling is a full barrier, so the round that follows sees this.
        self.armed[direction as usize].xchg(false, Release);
    }
}
