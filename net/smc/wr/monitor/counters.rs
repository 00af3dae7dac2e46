// SPDX-License-Identifier: GPL-2.0

//! Event counts. They are plain integers, under the lock that the event is handled with anyway.

use kernel::{
    error::Result, //
    fmt,
    ib::Status,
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
    SlotWaitMicros => "slot_wait_us",
    SlotWait10 => "slot_wait_le_10us",
    SlotWait100 => "slot_wait_le_100us",
    SlotWait1000 => "slot_wait_le_1000us",
    SlotWait10000 => "slot_wait_le_10000us",
    SlotWait100000 => "slot_wait_le_100000us",
    SlotWait1000000 => "slot_wait_le_1000000us",
    SlotWaitLonger => "slot_wait_inf",
    SlotTimeouts => "slot_timeouts",
    SendStalls => "send_stalls",
    RecvFloods => "recv_floods",
    PostErrors => "post_errors",
    PollErrors => "poll_errors",
    RxUnknownType => "rx_unknown_type",
    RxBadLength => "rx_bad_length",
    StrayCompletions => "stray_completions",
    RxOverwritten => "rx_overwritten",
    SendBacklogged => "send_backlogged",
    Deferrals => "deferrals",
    BusyPolls => "busy_polls",
}

/// A count of each event, and of each error status. Counts wrap.
#[derive(Clone)]
pub(crate) struct Counters {
    events: [u64; NAMES.len()],
    errors: [u64; Status::NAMES.len()],
}

impl Counters {
    pub(crate) const LEN: usize = NAMES.len() + Status::NAMES.len();

    pub(crate) const fn new() -> Self {
        Self {
            events: [0; NAMES.len()],
            errors: [0; Status::NAMES.len()],
        }
    }

    pub(crate) fn add(&mut self, counter: Counter, amount: u64) {
        let count = &mut self.events[counter as usize];
        *count = count.wrapping_add(amount);
    }

    pub(crate) fn count(&mut self, counter: Counter) {
        self.add(counter, 1);
    }

    pub(crate) fn get(&self, counter: Counter) -> u64 {
        self.events[counter as usize]
    }

    /// Counts a wait for a slot in the one bucket that it falls in.
    pub(crate) fn count_wait(&mut self, micros: u64) {
        self.add(Counter::SlotWaitMicros, micros);
        self.count(match micros {
            0..=10 => Counter::SlotWait10,
            11..=100 => Counter::SlotWait100,
            101..=1_000 => Counter::SlotWait1000,
            1_001..=10_000 => Counter::SlotWait10000,
            10_001..=100_000 => Counter::SlotWait100000,
            100_001..=1_000_000 => Counter::SlotWait1000000,
            _ => Counter::SlotWaitLonger,
        });
    }

    /// Counts a post of receives, and passes its result on.
    pub(crate) fn count_receives(&mut self, posted: Result<usize>) -> Result<usize> {
        self.add(Counter::RecvRequests, posted.unwrap_or(0) as u64);
        self.count(posted.map_or(Counter::PostErrors, |_| Counter::RecvDoorbells));
        posted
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

    /// Yields every count: the events, and then the errors.
    pub(crate) fn values(&self) -> impl Iterator<Item = u64> + '_ {
        self.events.iter().chain(&self.errors).copied()
    }

    /// Names one of [`Counters::values`], unless it is of an error that has not happened.
    pub(crate) fn name(index: usize, count: u64) -> Option<Name> {
        match index.checked_sub(NAMES.len()) {
            None => Some(Name("", NAMES.get(index)?)),
            Some(_) if count == 0 => None,
            Some(status) => Some(Name("error_", Status::NAMES.get(status)?)),
        }
    }
}

/// A prefix, and the rest.
pub(crate) struct Name(&'static str, &'static str);

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.0, self.1)
    }
}
