// SPDX-License-Identifier: GPL-2.0

//! Whether a task that has written is about to write again.
//!
//! A task's *burst* is the writes that it makes on a link in quick succession, between two reads.
//! Programs repeat themselves, so a burst is taken to be as long as the last ones. One that goes on
//! beyond that is a stream. A task whose data waits in vain is not believed for a while.
//!
//! It is only an estimate, so it takes no lock, and tasks may share an entry.

use super::{
    hold::WORTH_WAITING,
    Rhythm, //
};
use core::ptr;
use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
    time::Delta, //
};

/// Task IDs are handed out in sequence, so a program's threads seldom meet.
const ENTRIES: u32 = 64;

/// After this long without a write, the next one goes at once.
pub(crate) const QUIET: Delta = Delta::from_millis(1);

/// A task's distrust is how many guesses are ignored after a wrong one. A wrong guess doubles it
/// and adds this, and any other takes one off, so it stays low for a task that is seldom preempted.
const DISTRUST_STEP: u32 = 16;
const MOST_DISTRUST: u32 = 2048;

/// A task's ID.
pub(crate) type Task = u32;

/// A burst of this many writes may be of any length.
const ENDLESS: u32 = 1024;

struct Habit {
    task: Atomic<Task>,
    /// The writes of this burst, of the last, and of the shorter of the last two.
    writes: Atomic<u32>,
    last: Atomic<u32>,
    usual: Atomic<u32>,
    /// How many more guesses are not acted on.
    ignored: Atomic<u32>,
    distrust: Atomic<u32>,
    wrote_at: Atomic<i64>,
    /// After how many writes of this burst it first found nothing to read, or 0.
    paused_at: Atomic<u32>,
    /// Its last burst went on after that, as an event loop's does that tries to read after writing.
    goes_on: Atomic<bool>,
    /// The low bits of the address of the connection that it last answered, or 0.
    answered: Atomic<u32>,
}

impl Habit {
    #[inline(always)]
    fn end_burst(&self) {
        let writes = self.writes.load(Relaxed);
        if writes != 0 {
            self.usual
                .store(writes.min(self.last.load(Relaxed)).max(1), Relaxed);
            self.last.store(writes, Relaxed);
            self.writes.store(0, Relaxed);
            let paused_at = self.paused_at.load(Relaxed);
            self.goes_on
                .store((1..writes).contains(&paused_at), Relaxed);
            self.paused_at.store(0, Relaxed);
        }
    }

    /// Ends a burst that a silence has followed. That may only be the task's preemption, or the
    /// reader's time on the CPU once the data has gone. Sending there again would then bring the
    /// same silence, for ever. So a long burst's length is believed only if it comes twice.
    fn end_in_silence(&self) {
        let (writes, last) = (self.writes.load(Relaxed), self.last.load(Relaxed));
        self.end_burst();
        if writes != last && writes.min(last) >= WORTH_WAITING {
            self.usual.store(ENDLESS, Relaxed);
        }
    }

    #[cold]
    fn pass_to(&self, task: Task) {
        self.task.store(task, Relaxed);
        self.usual.store(1, Relaxed);
        self.paused_at.store(0, Relaxed);
        self.goes_on.store(false, Relaxed);
        self.answered.store(0, Relaxed);
        for count in [&self.writes, &self.last, &self.ignored, &self.distrust] {
            count.store(0, Relaxed);
        }
        self.wrote_at.store(-QUIET.as_nanos(), Relaxed);
    }

    /// Returns whether to act on a guess. Each one makes up a little for those that were wrong.
    fn is_believed(&self) -> bool {
        let is_believed = self.ignored.load(Relaxed) == 0;
        let count = if is_believed {
            &self.distrust
        } else {
            &self.ignored
        };
        count.store(count.load(Relaxed).saturating_sub(1), Relaxed);
        is_believed
    }
}

pub(crate) struct Bursts(KVec<Habit>);

impl Bursts {
    pub(crate) fn new() -> Result<Self> {
        let mut habits = KVec::with_capacity(ENTRIES as usize, GFP_KERNEL)?;
        for _ in 0..ENTRIES {
            habits.push_within_capacity(Habit {
                task: Atomic::new(0),
                writes: Atomic::new(0),
                last: Atomic::new(0),
                usual: Atomic::new(1),
                ignored: Atomic::new(0),
                distrust: Atomic::new(0),
                wrote_at: Atomic::new(0),
                paused_at: Atomic::new(0),
                goes_on: Atomic::new(false),
                answered: Atomic::new(0),
            })?;
        }
        Ok(Self(habits))
    }

    fn own(&self, task: Task) -> Option<&Habit> {
        let habit = self.0.get((task % ENTRIES) as usize);
        habit.filter(|habit| habit.task.load(Relaxed) == task)
    }

    /// Notes a write at the time `now`, and returns whether another is due within `period`.
    #[inline(always)]
    pub(crate) fn wrote(&self, task: Task, now: Delta, period: Delta) -> bool {
        let Some(habit) = self.0.get((task % ENTRIES) as usize) else {
            return false;
        };
        if habit.task.load(Relaxed) != task {
            habit.pass_to(task);
        }
        let gap = now.as_nanos() - habit.wrote_at.load(Relaxed);
        habit.wrote_at.store(now.as_nanos(), Relaxed);
        if gap > 2 * period.as_nanos() {
            habit.end_in_silence();
        }
        let writes = ENDLESS.min(habit.writes.load(Relaxed) + 1);
        habit.writes.store(writes, Relaxed);

        let usual = habit.usual.load(Relaxed);
        let within = if writes < usual { QUIET } else { period };
        (writes != usual || writes == ENDLESS) && gap < within.as_nanos() && habit.is_believed()
    }

    pub(crate) fn end(&self, task: Task) {
        if let Some(habit) = self.own(task) {
            habit.end_burst();
        }
    }

    /// Notes an answer on `connection`, and returns whether the task's last was on another.
    pub(crate) fn serves_others(&self, task: Task, connection: &Rhythm) -> bool {
        self.own(task).is_some_and(|habit| {
            let (last, this) = (
                habit.answered.load(Relaxed),
                ptr::from_ref(connection).addr(),
            );
            habit.answered.store(this as u32, Relaxed);
            last != 0 && last != this as u32
        })
    }

    /// Notes that the task has found nothing to read, and returns whether it will write on.
    pub(crate) fn paused(&self, task: Task) -> bool {
        self.own(task).is_some_and(|habit| {
            let writes = habit.writes.load(Relaxed);
            if habit.paused_at.load(Relaxed) == 0 {
                habit.paused_at.store(writes, Relaxed);
            }
            habit.goes_on.load(Relaxed) && (1..habit.usual.load(Relaxed)).contains(&writes)
        })
    }

    /// Notes that the task's data has waited for writes that did not come.
    pub(crate) fn disappointed(&self, task: Task) {
        if let Some(habit) = self.own(task) {
            let distrust = MOST_DISTRUST.min(habit.distrust.load(Relaxed) * 2 + DISTRUST_STEP);
            habit.distrust.store(distrust, Relaxed);
            habit.ignored.store(distrust - DISTRUST_STEP, Relaxed);
        }
    }
}
