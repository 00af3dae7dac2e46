// SPDX-License-Identifier: GPL-2.0

//! For how long a link keeps the connections that are ready from the device.

use super::{
    Gathering,
    Patience,
    Task,
    Write, //
};
use kernel::{
    sync::atomic::Relaxed,
    time::Delta, //
};

/// More answers than this share no doorbell, so that the peer has work while we make the rest.
pub(crate) const MOST_ANSWERS: u32 = 32;

/// An answer waits for one other in this many of its patience. Half of the connections are then
/// at each end.
pub(super) const PATIENCE_PER_ANSWER: u32 = 2;

/// A period's wait is repaid if it gathers this many writes.
pub(crate) const WORTH_WAITING: u32 = 5;

/// How often the timer is put off while writes keep coming.
pub(crate) const MOST_EXTENSIONS: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// All that is ready goes now.
    Flush,
    Wait,
    /// It waits, and the caller must set the timer to this.
    WaitFor(Delta),
}

/// What the send lock protects.
#[derive(Default)]
pub(crate) struct Hold {
    /// How often the timer has been set. Nothing is held while it is zero.
    periods: u32,
    answers: u32,
    /// For how many more answers those that are held can wait.
    left: Patience,
    answered_at: i64,
}

impl Hold {
    pub(crate) fn is_on(&self) -> bool {
        self.periods != 0
    }

    /// Returns whether another hold is likely to follow this one at once.
    pub(crate) fn has_sequel(&self, shared: &Gathering) -> bool {
        self.answers > 1 && shared.has_unread()
    }

    fn awaits_answers(&self, shared: &Gathering) -> bool {
        self.left != 0 && shared.has_unread()
    }

    /// Decides on a write to a connection, which `was_ready` before.
    #[inline]
    pub(crate) fn offer(&mut self, shared: &Gathering, write: Write, was_ready: bool) -> Verdict {
        let (now, period) = (write.now.as_nanos(), write.period.as_nanos());
        // Answers that come slowly must put the timer off sooner.
        let mut ahead = 0;
        if let Some(patience) = write.answers {
            let gap = now - core::mem::replace(&mut self.answered_at, now);
            let others = if self.answers == 0 {
                patience
            } else {
                ahead = (2 * gap - period / 3).max(0);
                self.left
            };
            self.left = others.saturating_sub(1).min(patience / PATIENCE_PER_ANSWER);
            self.answers += 1;
        }
        let is_answer = write.answers.is_some() || was_ready;
        if self.answers >= MOST_ANSWERS
            || !(write.has_more || is_answer && self.awaits_answers(shared))
        {
            return Verdict::Flush;
        }
        let gathered = shared.count(write);
        if now + ahead < shared.extend_at.load(Relaxed) {
            return Verdict::Wait;
        }
        if self.periods > MOST_EXTENSIONS {
            return Verdict::Flush;
        }
        if write.has_more && gathered < WORTH_WAITING * self.periods {
            shared.extend_at.store(i64::MAX, Relaxed);
            return Verdict::Wait;
        }
        // While a third is left, so that a write is likely to come in time.
        shared.extend_at.store(now + period * 2 / 3, Relaxed);
        self.periods += 1;
        Verdict::WaitFor(write.period)
    }

    /// Returns whether all is to go, now that `task` has nothing more to do.
    pub(crate) fn ends_with(&self, shared: &Gathering, task: Task) -> bool {
        if ![0, task].contains(&shared.expected.load(Relaxed)) {
            return false;
        }
        shared.expected.store(0, Relaxed);
        !self.awaits_answers(shared)
    }

    /// Learns from a wait that the timer has had to end.
    pub(crate) fn timed_out(&self, shared: &Gathering) {
        match shared.expected.load(Relaxed) {
            0 => shared.forget_unread(),
            _ if shared.gathered.load(Relaxed) >= WORTH_WAITING => (),
            task => shared.turns.disappointed(task),
        }
    }

    /// Notes that all has gone, and returns whether anything was held.
    #[inline]
    pub(crate) fn end(&mut self, shared: &Gathering) -> bool {
        let was_on = core::mem::take(self).is_on();
        if was_on {
            shared.extend_at.store(0, Relaxed);
            shared.gathered.store(0, Relaxed);
        }
        was_on
    }
}
