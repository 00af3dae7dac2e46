// SPDX-License-Identifier: GPL-2.0

//! How many bytes of bulk writes the device is given at a time.
//!
//! Nothing can pass what the device holds, so that should be only what keeps the wire busy. One
//! write at a time is timed. The window grows while that takes less than twice as long as a write
//! that has the wire to itself, and shrinks otherwise.

use kernel::time::{
    Delta,
    Instant,
    Monotonic, //
};

const LEAST: u32 = 64 << 10;
const FIRST: u32 = 256 << 10;
const MOST: u32 = 64 << 20;

/// The longest turn of one connection.
const MOST_QUOTA: u32 = 128 << 10;

/// A timed write costs an interrupt, so unless others wait there is at most one in this time.
const TIMING_PERIOD: Delta = Delta::from_millis(1);

/// Covers the time from a completion to its poll, which varies more than a fast wire's.
const SLACK: Delta = Delta::from_micros(250);

/// A quarter of the time that the peer gives an LLC reply.
const LONGEST_DELAY: Delta = Delta::from_millis(500);

struct Timed {
    since: Instant<Monotonic>,
    /// How many messages have to leave before it has.
    place: u32,
    alone: bool,
}

pub(crate) struct Window {
    limit: u32,
    bytes: u64,
    messages: u32,
    most_messages: u32,
    timed: Option<Timed>,
    /// When the last timed write left, if none waited behind it.
    rested: Option<Instant<Monotonic>>,
    /// How long the last timed write took, and the last that was alone.
    delay: Delta,
    delay_alone: Delta,
}

impl Window {
    pub(crate) fn new(most_messages: u32) -> Self {
        Self {
            limit: FIRST,
            bytes: 0,
            messages: 0,
            most_messages,
            timed: None,
            rested: None,
            delay: Delta::ZERO,
            delay_alone: Delta::ZERO,
        }
    }

    pub(crate) fn limit(&self) -> u32 {
        self.limit
    }

    pub(crate) fn delay(&self) -> Delta {
        self.delay
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.messages == 0
    }

    /// Returns whether a completion must be polled as soon as it comes.
    pub(crate) fn is_timing(&self) -> bool {
        self.timed.is_some()
    }

    /// Returns how many bytes a connection may write in its turn.
    pub(crate) fn quota(&self) -> u64 {
        (self.limit / 2).min(MOST_QUOTA).into()
    }

    /// Returns whether one more message may enter, of whatever size.
    pub(crate) fn is_open(&self) -> bool {
        self.bytes < self.limit.into() && self.messages < self.most_messages
    }

    pub(crate) fn enter(&mut self, bytes: u32) {
        self.bytes += u64::from(bytes);
        self.messages += 1;
        if self.timed.is_none() && self.rested.is_none_or(|at| at.elapsed() >= TIMING_PERIOD) {
            self.timed = Some(Timed {
                since: Instant::now(),
                place: self.messages,
                alone: self.messages == 1,
            });
        }
    }

    /// Notes the end of the oldest message that entered.
    pub(crate) fn leave(&mut self, bytes: u32, others_wait: bool) {
        let is_in_the_way = others_wait && self.messages < self.most_messages;
        self.bytes -= u64::from(bytes);
        self.messages -= 1;
        let done = self.timed.take_if(|timed| {
            timed.place -= 1;
            timed.place == 0
        });
        if let Some(timed) = done {
            self.rested = (!others_wait).then(Instant::now);
            self.adjust(timed.since.elapsed(), timed.alone, is_in_the_way);
        }
    }

    pub(crate) fn adjust(&mut self, delay: Delta, alone: bool, is_in_the_way: bool) {
        self.delay = delay;
        if alone {
            self.delay_alone = delay;
        }
        if delay > (self.delay_alone * 2 + SLACK).min(LONGEST_DELAY) {
            self.limit = (self.limit - self.limit / 4).max(LEAST);
        } else if is_in_the_way {
            self.limit = (self.limit + self.limit / 2).min(MOST);
        }
    }
}
