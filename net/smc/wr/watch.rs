// SPDX-License-Identifier: GPL-2.0

//! When `SO_KEEPALIVE` and `TCP_USER_TIMEOUT` end a connection.
//!
//! TCP needs an answer from the peer's address for all that it sends. A link can outlive that
//! address, so its completions do not stand for those answers, and probes have to get them. A
//! connection ends no sooner than it would on TCP. Nothing here reads a clock or takes a lock.

pub(crate) type Millis = u64;

/// TCP starts the user's time-out at its first retransmission, which comes no sooner.
const FIRST_RETRANSMISSION: Millis = 200;

/// Linux answers a probe only if it has answered none for `tcp_invalid_ratelimit`, 500 ms.
const SHORTEST_PAUSE: Millis = 600;

/// Leaves time for a second probe.
const SHORTEST_TIMEOUT: Millis = 1_000;

/// While data flows, there are this many looks and probes in a user's time-out.
const LOOKS_PER_TIMEOUT: Millis = 8;

#[derive(Clone, Copy)]
pub(crate) struct Keepalive {
    pub(crate) idle: Millis,
    pub(crate) interval: Millis,
    pub(crate) count: u64,
}

impl Keepalive {
    /// The time from the first probe to the end, as in `tcp_keepalive_timer()`.
    fn probing(self, user_timeout: Option<Millis>) -> Millis {
        let interval = self.interval.max(1);
        let count = user_timeout.map_or(self.count, |timeout| {
            timeout.saturating_sub(self.idle).div_ceil(interval).max(1)
        });
        count * interval
    }
}

/// A connection as it is now, and its options.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub(crate) now: Millis,
    /// When the peer last answered where probes go.
    pub(crate) heard: Millis,
    /// When data was last sent or received.
    pub(crate) active: Millis,
    /// The bytes that have reached the peer's buffer.
    pub(crate) acked: u64,
    /// More have yet to, or are being sent at this moment.
    pub(crate) has_unacked: bool,
    pub(crate) user_timeout: Option<Millis>,
    pub(crate) keepalive: Option<Keepalive>,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) next_look: Option<Millis>,
    /// The next send must bring a look too.
    pub(crate) look_on_send: bool,
    pub(crate) probe: bool,
    /// A probe should have been answered by now.
    pub(crate) overdue: bool,
    pub(crate) timed_out: bool,
}

impl Plan {
    fn look_by(&mut self, time: Millis) {
        self.next_look = Some(self.next_look.map_or(time, |next| next.min(time)));
    }

    fn end_at(&mut self, deadline: Millis, now: Millis) {
        self.timed_out |= now >= deadline;
        self.look_by(deadline);
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Watch {
    pub(crate) acked: u64,
    pub(crate) heard: Millis,
    pub(crate) probed: Millis,
    /// Since when there has been data to deliver, and none has arrived.
    pub(crate) waiting_since: Option<Millis>,
    /// The first probe without an answer that went along with data, or for a keepalive.
    pub(crate) asked_for_data: Option<Millis>,
    pub(crate) asked_when_idle: Option<Millis>,
}

impl Watch {
    pub(crate) fn look(&mut self, sample: Sample) -> Plan {
        let now = sample.now;
        let has_moved = core::mem::replace(&mut self.acked, sample.acked) != sample.acked;
        let waiting_since = self.waiting_since.filter(|_| !has_moved).unwrap_or(now);
        self.waiting_since = sample.has_unacked.then_some(waiting_since);
        self.heard = self.heard.max(sample.heard);

        let mut plan = Plan::default();
        for asked in [&mut self.asked_for_data, &mut self.asked_when_idle] {
            *asked = asked.filter(|&time| self.heard < time);
            plan.overdue |= asked.is_some_and(|time| now >= time + FIRST_RETRANSMISSION);
        }
        match sample.user_timeout {
            Some(timeout) => self.time_data(timeout.max(SHORTEST_TIMEOUT), now, &mut plan),
            None => self.asked_for_data = None,
        }
        let stuck_at = waiting_since + FIRST_RETRANSMISSION;
        match sample.keepalive {
            // TCP sends no keepalive while it retransmits, or probes a closed window.
            Some(keepalive) if sample.has_unacked && now >= stuck_at => {
                self.asked_when_idle = None;
                plan.look_by(now + keepalive.idle.min(keepalive.interval));
            }
            Some(_) if sample.has_unacked && !has_moved => plan.look_by(stuck_at),
            Some(keepalive) => self.keep_alive(keepalive, sample, &mut plan),
            None => self.asked_when_idle = None,
        }
        if plan.probe {
            self.probed = now;
        }
        plan
    }

    fn time_data(&mut self, timeout: Millis, now: Millis, plan: &mut Plan) {
        let pause = (timeout / LOOKS_PER_TIMEOUT).max(SHORTEST_PAUSE);
        let has_data = self.waiting_since.is_some();
        if has_data && self.asked_when_idle.is_some() {
            self.asked_for_data.get_or_insert(now);
        }
        if now < self.probed + pause {
            plan.look_by(self.probed + pause);
        } else if has_data || self.asked_for_data.is_some() {
            // A probe that came after its data could meet an outage that the data did not.
            self.asked_for_data.get_or_insert(now);
            plan.probe = true;
            plan.look_by(now + pause);
        } else {
            plan.look_on_send = true;
        }
        for since in [self.waiting_since, self.asked_for_data]
            .into_iter()
            .flatten()
        {
            plan.end_at(since + FIRST_RETRANSMISSION + timeout, now);
        }
    }

    /// Data does not put a probe off, but it puts off the end, if it came before that probe.
    fn keep_alive(&mut self, keepalive: Keepalive, sample: Sample, plan: &mut Plan) {
        let now = sample.now;
        let due = match self.asked_when_idle {
            Some(_) => self.probed + keepalive.interval,
            None => self.heard + keepalive.idle,
        };
        if now >= due {
            self.asked_when_idle.get_or_insert(now);
            plan.probe = true;
            plan.look_by(now + keepalive.interval);
        } else {
            plan.look_by(due);
        }
        if let Some(asked) = self.asked_when_idle {
            // These probes can leave no pause for one that goes with data.
            plan.look_on_send |= sample.user_timeout.is_some() && self.asked_for_data.is_none();
            let start = asked.max(sample.active.min(asked) + keepalive.idle);
            plan.end_at(start + keepalive.probing(sample.user_timeout), now);
        }
    }
}
