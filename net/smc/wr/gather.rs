// SPDX-License-Identifier: GPL-2.0

//! When data waits for more, to share a message, a doorbell and the peer's interrupt with it.
//!
//! It waits for two reasons, and only while one holds:
//!
//! - Its task is about to write again; see [`turns`].
//! - It is an answer of a connection that does not mind ([`rhythm`]), and another connection has
//!   unread data, whose answer can go with it.
//!
//! A task that finds nothing to read ends the wait, and failing that a timer does; see [`hold`].

pub(crate) mod hold;
pub(crate) mod rhythm;
pub(crate) mod turns;

pub(crate) use rhythm::{
    Patience,
    Rhythm, //
};
pub(crate) use turns::Task;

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
use turns::Turns;

/// Readers that have stalled cost one wait for this many.
const READERS_PER_WAIT: i32 = 2;

/// What is known of a write that may wait.
#[derive(Clone, Copy)]
pub(crate) struct Write {
    task: Task,
    now: Delta,
    period: Delta,
    has_more: bool,
    /// It is its connection's first since data came.
    answers: Option<Patience>,
}

/// What a link's readers, writers and poller share without its lock. A race costs at most a wait
/// for the timer, or a doorbell.
pub(crate) struct Gathering {
    epoch: Instant<Monotonic>,
    turns: Turns,
    /// Counts the messages with data that have come, and their answers.
    messages: Atomic<u32>,
    /// The connections that have had data in this era, and have not read since.
    unread: Atomic<i32>,
    era: Atomic<u32>,
    /// How many of them it has waited for in vain.
    awaited: Atomic<i32>,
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
            turns: Turns::new()?,
            messages: Atomic::new(0),
            unread: Atomic::new(0),
            era: Atomic::new(0),
            awaited: Atomic::new(0),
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
            // A reader can race with the start of an era.
            if self.unread.fetch_add(1, Relaxed) < 0 {
                self.unread.store(1, Relaxed);
            }
        }
        rhythm.owes_answer = true;
        self.beat(rhythm)
    }

    /// Notes that `task` has read from a connection.
    #[inline]
    pub(crate) fn read(&self, rhythm: &mut Rhythm, task: Task) {
        self.turns.end(task);
        self.leave(rhythm);
    }

    /// Stops counting on an answer from a connection.
    #[inline]
    pub(crate) fn leave(&self, rhythm: &mut Rhythm) {
        if rhythm.unread_in.take() == Some(self.era.load(Relaxed)) {
            self.unread.add(-1, Relaxed);
        }
    }

    pub(crate) fn has_unread(&self) -> bool {
        self.unread.load(Relaxed) > 0
    }

    /// Notes a wait for readers that did not answer. They may only be in line for a CPU, so many
    /// are not all given up at once. One that is counts again only once it has read.
    fn forget_unread(&self) {
        let awaited = self.awaited.fetch_add(READERS_PER_WAIT, Relaxed);
        if awaited.saturating_add(READERS_PER_WAIT) >= self.unread.load(Relaxed) {
            self.era.add(1, Relaxed);
            self.unread.store(0, Relaxed);
            self.awaited.store(0, Relaxed);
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
        let has_more = has_more || self.turns.wrote(task, now, period);
        // The scheduler charges a whole batch to one task. With a thread for each connection, that
        // one then waits for as many rounds, so theirs go only in pairs.
        let answers = answers.map(|patience| match self.turns.serves_others(task, rhythm) {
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

    /// Returns whether a write to a connection that is ready can wait with no more ado.
    #[inline]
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
    #[inline]
    pub(crate) fn paused(&self, task: Task) -> bool {
        !self.turns.paused(task) && self.extend_at.load(Relaxed) != 0
    }
}
