// SPDX-License-Identifier: GPL-2.0

//! When a link that is owed a completion is given up.

use crate::host::{
    Host,
    LinkStatus, //
};
use kernel::time::{
    Delta,
    Instant,
    Monotonic, //
};

/// A link that is silent for this long has the others of its group tried.
const PROBE_AFTER: Delta = Delta::from_millis(200);

/// One answer may only mean that the outage reached the spare a little later.
const ANSWERS: u32 = 2;

/// After an outage that took in a spare too. The links do not come back from one all at once.
const ANSWERS_AFTER_OUTAGE: u32 = 7;

/// Soft-RoCE is also silent while its CPU has other work.
const SOFTWARE_LEEWAY: Delta = Delta::from_millis(2_250);

/// A group that is ending waits for its sends, and device removal and shutdown wait for that.
const ENDING_TIMEOUT: Delta = Delta::from_secs(3);

/// What the watchdog sees of a link.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub(crate) now: Instant<Monotonic>,
    /// The completions so far.
    pub(crate) sent: u64,
    pub(crate) received: u64,
    /// How long a bulk write has lately taken.
    pub(crate) usual_delay: Delta,
}

impl Sample {
    pub(crate) fn completions(&self) -> u64 {
        self.sent.wrapping_add(self.received)
    }
}

/// A count, and since when it has had that value.
struct Unchanged(u64, Instant<Monotonic>);

impl Unchanged {
    fn time(&mut self, count: u64, now: Instant<Monotonic>) -> Delta {
        if count != self.0 {
            *self = Self(count, now);
        }
        now - self.1
    }
}

/// The tries of a group's other links, during one silence of this one.
struct Probes {
    last: Instant<Monotonic>,
    /// How long after `last` to ask again if nothing is heard.
    repeat_after: Delta,
    answers: u32,
    missed: bool,
}

impl Probes {
    fn start(host: &impl Host, now: Instant<Monotonic>) -> Self {
        host.probe_spares();
        Self {
            last: now,
            repeat_after: PROBE_AFTER * 2,
            answers: 0,
            missed: false,
        }
    }

    /// Returns whether a spare has shown that it works, and still does.
    fn prove_spare(&mut self, host: &impl Host, now: Instant<Monotonic>) -> bool {
        let waited = now - self.last;
        if waited < PROBE_AFTER {
            return false;
        }
        if !host.has_heard_spare(waited) {
            self.missed = true;
            // A probe may have found no slot, or its answer a clock that lagged. But in an outage
            // each keeps a slot, so they grow rarer.
            if waited >= self.repeat_after {
                host.probe_spares();
                self.repeat_after = waited * 2;
            }
            return false;
        }
        host.probe_spares();
        (self.last, self.repeat_after) = (now, PROBE_AFTER * 2);
        self.answers = self.answers.saturating_add(1);
        match self.missed {
            false => self.answers >= ANSWERS,
            true => self.answers >= ANSWERS_AFTER_OUTAGE,
        }
    }
}

/// A link that has been owed a completion at every sample.
pub(crate) struct Stall {
    sent: Unchanged,
    sent_or_received: Unchanged,
    probes: Option<Probes>,
}

impl Stall {
    pub(crate) fn new(first: Sample) -> Self {
        Self {
            sent: Unchanged(first.sent, first.now),
            sent_or_received: Unchanged(first.completions(), first.now),
            probes: None,
        }
    }

    /// Returns for how long no send has completed, if that is reason to give the link up.
    ///
    /// A spare counts only once it has been heard, since an outage can take in every link.
    pub(crate) fn overdue(&mut self, host: &impl Host, sample: Sample) -> Option<Delta> {
        let stalled = self.sent.time(sample.sent, sample.now);
        let silent = self.sent_or_received.time(sample.completions(), sample.now);
        let settings = host.settings();
        let exceeds = |time, limit: Option<Delta>| limit.is_some_and(|limit| time >= limit);

        let mut has_spare = false;
        match &mut self.probes {
            probes if silent < PROBE_AFTER || settings.failover_timeout.is_none() => *probes = None,
            Some(probes) => has_spare = probes.prove_spare(host, sample.now),
            probes => *probes = Some(Probes::start(host, sample.now)),
        }
        // On a slow wire, one bulk write gives no sign for a while.
        let mut leeway = sample.usual_delay * 2;
        if host.is_soft_roce() {
            leeway += SOFTWARE_LEEWAY;
        }
        let fails_over = has_spare && exceeds(silent - leeway, settings.failover_timeout);

        let limit = match host.status() {
            LinkStatus::Sendable => settings.stall_timeout,
            LinkStatus::Terminating | LinkStatus::Gone => Some(ENDING_TIMEOUT),
        };
        (fails_over || exceeds(stalled, limit)).then_some(stalled)
    }
}
