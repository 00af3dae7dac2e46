// SPDX-License-Identifier: GPL-2.0

//! Event counts. They are plain integers, under the lock that the event is handled with anyway.

use kernel::{
    fmt,
    ib::Status, //
};

macro_rules! counters {
    ($($variant:ident => $name:literal,)*) => {
        /// An event. Users' tools depend on the names.
        #[derive(Clone, Copy)]
        pub(crate) enum Counter {
            $($variant,)*
        }

        const NAMES: &[&str] = &[$($name,)*];
    };
}

counters! {
    SendRequests => "send_requests",
    WriteRequests => "write_requests",
    RegRequests => "reg_requests",
    RecvRequests => "recv_requests",
    SendDoorbells => "send_doorbells",
    RecvDoorbells => "recv_doorbells",
    SendCompletions => "send_completions",
    RecvCompletions => "recv_completions",
    Interrupts => "interrupts",
    Polls => "polls",
    Arms => "arms",
    SlotWaits => "slot_waits",
    SlotBusy => "slot_busy",
    SlotTimeouts => "slot_timeouts",
    SendStalls => "send_stalls",
    PostErrors => "post_errors",
    PollErrors => "poll_errors",
    RxUnknownType => "rx_unknown_type",
    RxBadLength => "rx_bad_length",
    StrayCompletions => "stray_completions",
}

/// A count of each event, and of each error status. Counts wrap.
#[derive(Clone)]
pub(crate) struct Counters {
    events: [u64; NAMES.len()],
    errors: [u64; Status::NAMES.len()],
}

impl Counters {
    pub(crate) const fn new() -> Self {
        Self {
            events: [0; NAMES.len()],
            errors: [0; Status::NAMES.len()],
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, counter: Counter, amount: u64) {
        let count = &mut self.events[counter as usize];
        *count = count.wrapping_add(amount);
    }

    #[inline]
    pub(crate) fn count(&mut self, counter: Counter) {
        self.add(counter, 1);
    }

    pub(crate) fn count_error(&mut self, status: Status) {
        if let Some(count) = self.errors.get_mut(status.index()) {
            *count = count.wrapping_add(1);
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        let ours = self.events.iter_mut().chain(&mut self.errors);
        for (count, amount) in ours.zip(other.events.iter().chain(&other.errors)) {
            *count = count.wrapping_add(*amount);
        }
    }
}

/// One `name value` a line, leaving out the errors that never happened.
impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, count) in NAMES.iter().zip(&self.events) {
            writeln!(f, "{name} {count}")?;
        }
        for (name, count) in Status::NAMES.iter().zip(&self.errors) {
            if *count != 0 {
                writeln!(f, "error_{name} {count}")?;
            }
        }
        Ok(())
    }
}
