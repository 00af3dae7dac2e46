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

/// An answer waits for its patience divided by this many other answers. At 2, each end is working
/// on half of the connections, and neither idles.
pub(super) const PATIENCE_PER_ANSWER: u32 = 2;

/// A period's wait is repaid if it gathers this many writes.
pub(crate) const WORTH_WAITING: u32 = 5;

/// How often the timer is put off while writes keep coming.
pub(crate) const MOST_EXTENSIONS: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// All that is ready goes now.
    Send,
    /// This connection goes now, and the others wait on.
    Pass,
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
    pub(crate) fn expects_another(&self, gathering: &Gathering) -> bool {
        self.answers > 1 && gathering.has_unread()
    }

    fn awaits_answers(&self, gathering: &Gathering) -> bool {
        self.left != 0 && gathering.has_unread()
    }

    /// Returns whether `write` is a quick one that has met an event loop's answers. If it sent them
    /// too, its task would pay for their CPU time, and then wait that much longer to run.
    fn is_passed_by(&self, gathering: &Gathering, write: Write) -> bool {
        let is_quick = !write.has_more && write.answers.unwrap_or(0) <= PATIENCE_PER_ANSWER;
        let is_for_a_pair = self.answers + self.left <= 2;
        is_quick && !is_for_a_pair && self.awaits_answers(gathering)
    }

    /// Decides on a write to a connection, which `was_ready` before.
    #[inline(always)]
    pub(crate) fn offer(
        &mut self,
        gathering: &Gathering,
        write: Write,
        was_ready: bool,
    ) -> Verdict {
        if !was_ready && self.is_passed_by(gathering, write) {
            return Verdict::Pass;
        }
        let (now, period) = (write.now.as_nanos(), write.period.as_nanos());
        // The timer is put off early if the next two answers would otherwise come too late.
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
            || !(write.has_more || is_answer && self.awaits_answers(gathering))
        {
            return Verdict::Send;
        }
        let gathered = gathering.count(write);
        if now + ahead < gathering.extend_at.load(Relaxed) {
            return Verdict::Wait;
        }
        if self.periods > MOST_EXTENSIONS {
            return Verdict::Send;
        }
        if write.has_more && gathered < WORTH_WAITING * self.periods {
            // Too few writes came to repay another period, so let the timer expire.
            gathering.extend_at.store(i64::MAX, Relaxed);
            return Verdict::Wait;
        }
        // Putting it off starts while a third is left, so that a write is likely to come in time.
        gathering.extend_at.store(now + period * 2 / 3, Relaxed);
        self.periods += 1;
        Verdict::WaitFor(write.period)
    }

    /// Returns whether all is to go, now that `task` has nothing more to do.
    pub(crate) fn ends_with(&self, gathering: &Gathering, task: Task) -> bool {
        if ![0, task].contains(&gathering.expected.load(Relaxed)) {
            return false;
        }
        gathering.expected.store(0, Relaxed);
        !self.awaits_answers(gathering)
    }

    /// Learns from a wait that the timer has had to end.
    pub(crate) fn timed_out(&self, gathering: &Gathering) {
        match gathering.expected.load(Relaxed) {
            0 => gathering.count_vain_wait(),
            _ if gathering.gathered.load(Relaxed) >= WORTH_WAITING => (),
            task => gathering.bursts.disappointed(task),
        }
    }

    /// Notes that all has gone, and returns whether anything was held.
    pub(crate) fn end(&mut self, gathering: &Gathering) -> bool {
        let was_on = core::mem::take(self).is_on();
        if was_on {
            gathering.extend_at.store(0, Relaxed);
            gathering.gathered.store(0, Relaxed);
        }
        was_on
    }
}
