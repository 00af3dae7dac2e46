// SPDX-License-Identifier: GPL-2.0

//! Whether a task that has written is about to write again.
//!
//! A task's *turn* is the writes that it makes on a link between two reads or pauses. Programs
//! repeat themselves, so a turn is taken to be as long as the last ones. One that goes on beyond
//! that is a stream. A task whose data waits in vain is not believed for a while.
//!
//! It is only an estimate, so it takes no lock, and tasks may share an entry.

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

/// How many writes go at once after the first wrong guess, and after many.
const LEAST_DISTRUST: u16 = 16;
const MOST_DISTRUST: u16 = 2048;

/// A task's ID.
pub(crate) type Task = u32;

#[derive(Clone, Copy, Default)]
struct Habit {
    /// Tells the tasks of one entry apart.
    owner: u8,
    /// The writes of this turn, of the last, and of the shorter of the last two.
    writes: u8,
    last: u8,
    usual: u8,
    /// How many more guesses are not acted on, and how many that was at first.
    ignored: u16,
    distrust: u16,
}

impl Habit {
    fn pack(self) -> u64 {
        let turns = u32::from_le_bytes([self.owner, self.writes, self.last, self.usual]);
        u64::from(turns) | (u64::from(self.ignored) << 32) | (u64::from(self.distrust) << 48)
    }

    fn unpack(packed: u64) -> Self {
        let [owner, writes, last, usual, ..] = packed.to_le_bytes();
        Self {
            owner,
            writes,
            last,
            usual,
            ignored: (packed >> 32) as u16,
            distrust: (packed >> 48) as u16,
        }
    }

    fn end_turn(&mut self) {
        if self.writes != 0 {
            self.usual = self.writes.min(self.last);
            self.last = core::mem::take(&mut self.writes);
        }
    }

    /// Notes a write that comes `gap` after the last, and returns whether another is to follow.
    fn write(&mut self, gap: Delta, period: Delta) -> bool {
        if gap > period * 2 {
            self.end_turn();
        }
        self.writes = self.writes.saturating_add(1);
        let usual = self.usual.max(1);
        let guess = match self.writes < usual {
            true => gap < QUIET,
            false => gap < period && (self.writes > usual || self.writes == u8::MAX),
        };
        let count = match self.ignored {
            0 => &mut self.distrust,
            _ => &mut self.ignored,
        };
        *count = count.saturating_sub(guess.into());
        guess && self.ignored == 0
    }
}

struct Entry {
    habit: Atomic<u64>,
    wrote_at: Atomic<i64>,
}

pub(crate) struct Turns(KVec<Entry>);

impl Turns {
    pub(crate) fn new() -> Result<Self> {
        let mut entries = KVec::with_capacity(ENTRIES as usize, GFP_KERNEL)?;
        for _ in 0..ENTRIES {
            let (habit, wrote_at) = (Atomic::new(0), Atomic::new(-QUIET.as_nanos()));
            entries.push_within_capacity(Entry { habit, wrote_at })?;
        }
        Ok(Self(entries))
    }

    fn change<T: Default>(&self, task: Task, change: impl FnOnce(&mut Habit, &Entry) -> T) -> T {
        let Some(entry) = self.0.get((task % ENTRIES) as usize) else {
            return T::default();
        };
        let (owner, mut habit) = (
            (task / ENTRIES) as u8,
            Habit::unpack(entry.habit.load(Relaxed)),
        );
        if habit.owner != owner {
            habit = Habit {
                owner,
                ..Habit::default()
            };
        }
        let result = change(&mut habit, entry);
        entry.habit.store(habit.pack(), Relaxed);
        result
    }

    /// Notes a write at the time `now`, and returns whether another is due within `period`.
    #[inline]
    pub(crate) fn wrote(&self, task: Task, now: Delta, period: Delta) -> bool {
        self.change(task, |habit, entry| {
            let gap = now - Delta::from_nanos(entry.wrote_at.load(Relaxed));
            entry.wrote_at.store(now.as_nanos(), Relaxed);
            habit.write(gap, period)
        })
    }

    #[inline]
    pub(crate) fn end(&self, task: Task) {
        self.change(task, |habit, _| habit.end_turn());
    }

    /// Notes that the task's data has waited for writes that did not come.
    pub(crate) fn disappointed(&self, task: Task) {
        self.change(task, |habit, _| {
            habit.distrust = (habit.distrust * 2 + LEAST_DISTRUST).min(MOST_DISTRUST);
            habit.ignored = habit.distrust;
        });
    }
}
