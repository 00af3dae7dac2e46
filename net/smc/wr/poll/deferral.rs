// SPDX-License-Identifier: GPL-2.0

//! When a link polls on a timer, instead of taking an interrupt for each message.
//!
//! A timer costs more than an interrupt, so it must gather at least two messages. Those must also
//! be of connections that queue behind others anyway. For a lone one, it would only add delay.

use crate::gather::Patience;
use kernel::{
    ib,
    time::{
        Delta,
        Instant,
        Monotonic, //
    }, //
};

/// How many messages each judgement of the load is taken over.
pub(crate) const REVIEW_AFTER: u32 = 64;

/// The least patience of a connection that does not mind.
const PATIENT: Patience = 8;

/// A device that moderates interrupts at this many completions, if the period has not run out.
const MODERATION_COUNT: u16 = 16;

pub(crate) struct Deferral {
    since: Instant<Monotonic>,
    messages: u32,
    patient: u32,
    last_was_patient: bool,
    /// There if the last review found the link busy.
    period: Option<Delta>,
}

impl Deferral {
    pub(crate) fn new() -> Self {
        Self {
            since: Instant::now(),
            messages: 0,
            patient: 0,
            last_was_patient: false,
            period: None,
        }
    }

    /// Notes a round of this many `messages`, which the `last` stands for.
    pub(crate) fn note(&mut self, messages: u32, last: Patience) {
        self.last_was_patient = last >= PATIENT;
        self.messages += messages;
        self.patient += if self.last_was_patient { messages } else { 0 };
    }

    /// Returns how long to keep the interrupt off after a round that found messages.
    pub(crate) fn next(&self) -> Option<Delta> {
        self.period.filter(|_| self.last_was_patient)
    }

    /// Judges the load if it is time to, and returns whether deferral has begun or ended.
    pub(crate) fn review(&mut self, bound: impl FnOnce() -> Option<Delta>) -> bool {
        if self.messages < REVIEW_AFTER {
            return false;
        }
        let gap = Delta::from_nanos(self.since.elapsed() / Delta::from_nanos(self.messages.into()));
        let was_busy = self.period.is_some();
        let is_patient = self.patient * 4 >= self.messages * 3;
        let period = bound().filter(|&bound| is_patient && gap * 2 <= bound);
        *self = Self {
            last_was_patient: self.last_was_patient,
            period,
            ..Self::new()
        };
        period.is_some() != was_busy
    }

    /// Returns the count and the period that have `device` do the same, or zeros.
    pub(crate) fn moderation(&self, device: &ib::Device) -> (u16, u16) {
        let period = self.period.filter(|_| device.wants_adaptive_moderation());
        match period.and_then(|period| Some((period, device.capabilities().moderation?))) {
            Some((period, most)) => (
                MODERATION_COUNT.min(most.count),
                period.as_micros_ceil().min(most.period_us.into()) as u16,
            ),
            None => (0, 0),
        }
    }
}
