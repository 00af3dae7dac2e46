// SPDX-License-Identifier: GPL-2.0

//! When a message waits for others, to share a doorbell and a completion with them.
//!
//! The device sets the pace: a message waits only while a chain is in flight, and goes out when
//! that completes. There is no timer, and an idle link posts at once.

/// With fewer connections, waiting costs more than it saves.
pub(crate) const BUSY_FLOWS: u32 = 12;

/// A longer write gains nothing from sharing a doorbell, and must not find the wire idle.
const SMALL_WRITE: u64 = 4096;

/// The most messages that wait, so that the device starts on them while more are written.
const LONGEST_CHAIN: u32 = 32;

/// How many messages each estimate of the active connections is taken over.
const WINDOW: u32 = 64;

#[derive(Default)]
pub(crate) struct Batcher {
    /// Whenever this is not zero, neither is `in_flight`, so a completion will come.
    waiting: u32,
    in_flight: u32,
    /// A bit for each connection that has sent in this window. Several may share one.
    seen: u64,
    counted: u32,
    flows: u32,
}

impl Batcher {
    /// Notes a message of connection `flow`, and returns whether it is to wait.
    #[inline]
    pub(crate) fn holds_back(&mut self, flow: u32, write_bytes: u64) -> bool {
        self.seen |= 1 << (flow.wrapping_mul(0x9e37_79b9) >> 26);
        self.counted += 1;
        if self.counted == WINDOW {
            self.flows = core::mem::take(&mut self.seen).count_ones();
            self.counted = 0;
        }

        let wait = self.in_flight != 0
            && self.flows >= BUSY_FLOWS
            && write_bytes <= SMALL_WRITE
            && self.waiting < LONGEST_CHAIN - 1;
        self.waiting += u32::from(wait);
        wait
    }

    /// Notes that a chain was posted, with every message that waited.
    #[inline]
    pub(crate) fn posted(&mut self) {
        self.waiting = 0;
        self.in_flight += 1;
    }

    /// Notes that a chain has completed, and returns whether messages wait to be posted.
    #[inline]
    pub(crate) fn completed(&mut self) -> bool {
        self.in_flight = self.in_flight.saturating_sub(1);
        self.waiting != 0
    }

    /// Estimates how many connections are sending. It stays below 64, however many there are.
    #[inline]
    pub(crate) fn flows(&self) -> u32 {
        self.flows
    }

    /// Starts the estimate afresh.
    pub(crate) fn forget_flows(&mut self) {
        (self.seen, self.counted, self.flows) = (0, 0, 0);
    }
}
