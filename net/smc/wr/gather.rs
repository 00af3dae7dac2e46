// SPDX-License-Identifier: GPL-2.0

//! When data waits for more, to share a message, a doorbell and the peer's interrupt with it.
//!
//! It waits for two reasons, and only while one holds:
//!
//! - Its task is about to write again; see [`bursts`].
//! - It answers a request, on a connection that queues behind others anyway ([`rhythm`]), and
//!   another connection has an unread request, whose answer can go with it.
//!
//! A task that finds nothing to read ends the wait, and failing that a timer does; see [`hold`].

pub(crate) mod bursts;
pub(crate) mod hold;
pub(crate) mod rhythm;

pub(crate) use bursts::Task;
pub(crate) use rhythm::{
    Patience,
    Rhythm, //
};

use bursts::Bursts;
use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
    time::{
        Delta,
        Instant,
        Monotonic, //
    }, //
};

/// Each wait for an answer that does not come is blamed on this many connections' readers.
const READERS_PER_WAIT: i32 = 2;

/// What is known of a write that may wait.
#[derive(Clone, Copy)]
pub(crate) struct Write {
    task: Task,
    now: Delta,
    period: Delta,
    has_more: bool,
    /// There if it is an answer: its connection's first write since data came.
    answers: Option<Patience>,
}

/// What a link's readers, writers and poller share without its lock. A race costs at most a wait
/// for the timer, or a doorbell.
pub(crate) struct Gathering {
    epoch: Instant<Monotonic>,
    bursts: Bursts,
    /// Counts the messages with data that have come, and their answers.
    messages: Atomic<u32>,
    /// How many connections have unread data, and so are expected to answer.
    unread: Atomic<i32>,
    /// Goes up whenever `unread` is reset, so that no reader is taken off a count it is not in.
    era: Atomic<u32>,
    /// How many of `unread` have been waited for in vain.
    blamed: Atomic<i32>,
    /// Of the writes that are held: their number, and the task that is to add to them, or 0.
    gathered: Atomic<u32>,
    expected: Atomic<Task>,
    /// From when a write may put the timer off, or 0 while nothing is held.
    extend_at: Atomic<i64>,
    is_busy_polled: Atomic<bool>,
}

impl Gathering {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            epoch: Instant::now(),
            bursts: Bursts::new()?,
            messages: Atomic::new(0),
            unread: Atomic::new(0),
            era: Atomic::new(0),
            blamed: Atomic::new(0),
            gathered: Atomic::new(0),
            expected: Atomic::new(0),
            extend_at: Atomic::new(0),
            is_busy_polled: Atomic::new(false),
        })
    }

    fn beat(&self, rhythm: &mut Rhythm) -> Patience {
        let now = self.messages.load(Relaxed).wrapping_add(1);
        self.messages.store(now, Relaxed);
        rhythm.beat(now)
    }

    /// Notes that data has come for a connection.
    #[inline]
    pub(crate) fn arrived(&self, rhythm: &mut Rhythm) -> Patience {
        if rhythm.unread_in.is_none() {
            rhythm.unread_in = Some(self.era.load(Relaxed));
            // A reader that races with a reset can leave the count below zero.
            if self.unread.fetch_add(1, Relaxed) < 0 {
                self.unread.store(1, Relaxed);
            }
        }
        rhythm.owes_answer = true;
        self.beat(rhythm)
    }

    /// Notes that `task` has read from a connection.
    pub(crate) fn read(&self, rhythm: &mut Rhythm, task: Task) {
        self.bursts.end(task);
        self.leave(rhythm);
    }

    /// Stops counting on an answer from a connection.
    pub(crate) fn leave(&self, rhythm: &mut Rhythm) {
        if rhythm.unread_in.take() == Some(self.era.load(Relaxed)) {
            self.unread.add(-1, Relaxed);
        }
    }

    pub(crate) fn has_unread(&self) -> bool {
        self.unread.load(Relaxed) > 0
    }

    /// Notes a wait for answers that did not come. The readers may only be queueing for a CPU, so
    /// it takes several such waits to give up on many. They count again once they have read.
    fn count_vain_wait(&self) {
        let blamed = self.blamed.fetch_add(READERS_PER_WAIT, Relaxed);
        if blamed.saturating_add(READERS_PER_WAIT) >= self.unread.load(Relaxed) {
            self.era.add(1, Relaxed);
            self.unread.store(0, Relaxed);
            self.blamed.store(0, Relaxed);
        }
    }

    /// Notes whether a socket spins for what arrives. Nothing waits then.
    pub(crate) fn set_busy_polled(&self, is_busy_polled: bool) {
        self.is_busy_polled.store(is_busy_polled, Relaxed);
    }

    /// Notes a write that may wait for `period`. One that `has_more` says so itself.
    #[inline(always)]
    pub(crate) fn wrote(
        &self,
        rhythm: &mut Rhythm,
        task: Task,
        period: Option<Delta>,
        has_more: bool,
    ) -> Option<Write> {
        let answers = core::mem::take(&mut rhythm.owes_answer).then(|| self.beat(rhythm));
        let period = period.filter(|_| !self.is_busy_polled.load(Relaxed))?;
        let now = self.epoch.elapsed();
        let has_more = has_more || self.bursts.wrote(task, now, period);
        // The CPU time of sending all that is held is charged to the task that happens to do it,
        // which the CPU scheduler then makes wait for as long. With a thread for each connection
        // that shows as tail latency, so such answers go only in pairs.
        let answers = answers.map(|patience| match self.bursts.serves_others(task, rhythm) {
            true => patience,
            false => patience.min(hold::PATIENCE_PER_ANSWER),
        });
        Some(Write {
            task,
            now,
            period,
            has_more,
            answers,
        })
    }

    /// Returns whether a write to a ready connection joins the hold, without the send lock.
    pub(crate) fn absorbs(&self, write: Write) -> bool {
        let is_held = write.now.as_nanos() < self.extend_at.load(Relaxed);
        let absorbs = is_held && write.has_more && write.answers.is_none();
        if absorbs {
            self.count(write);
        }
        absorbs
    }

    /// Notes a write that is held, and returns how many are.
    fn count(&self, write: Write) -> u32 {
        let gathered = self.gathered.load(Relaxed).saturating_add(1);
        self.gathered.store(gathered, Relaxed);
        let expected = if write.has_more { write.task } else { 0 };
        self.expected.store(expected, Relaxed);
        gathered
    }

    /// Notes that `task` has found nothing to read, and returns whether that may end a hold.
    pub(crate) fn paused(&self, task: Task) -> bool {
        !self.bursts.paused(task) && self.extend_at.load(Relaxed) != 0
    }
}
