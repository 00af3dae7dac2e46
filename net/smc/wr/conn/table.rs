// SPDX-License-Identifier: GPL-2.0

//! A link group's connections, by their tokens.

use kernel::{
    new_spinlock_bh,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        SpinLockBh, //
    }, //
};

/// A group has 255 keys, and so as many connections. This leaves room for those that are ending.
pub(crate) const MOST_CONNECTIONS: usize = 512;

#[pin_data]
pub(crate) struct Table<C> {
    /// Sorted.
    #[pin]
    entries: SpinLockBh<KVec<(u32, Arc<C>)>>,
    /// Where a token with these low bits was last found.
    hints: KVec<Atomic<i16>>,
    holds: Atomic<i32>,
}

impl<C> Table<C> {
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            entries <- new_spinlock_bh!(KVec::new(), "smc_wr::Table::entries"),
            hints: {
                let mut hints = KVec::with_capacity(MOST_CONNECTIONS, GFP_KERNEL)?;
                for _ in 0..MOST_CONNECTIONS {
                    hints.push_within_capacity(Atomic::new(0))?;
                }
                hints
            },
            holds: Atomic::new(0),
        })
    }

    /// Notes that a link has begun to hold back data of theirs, or has ceased to.
    pub(crate) fn note_hold(&self, has_begun: bool) {
        self.holds.add(if has_begun { 1 } else { -1 }, Relaxed);
    }

    pub(crate) fn has_holds(&self) -> bool {
        self.holds.load(Relaxed) != 0
    }

    /// Fails with `EEXIST` if the token is in use, and `ENOSPC` if the table is full. Sleeps.
    pub(crate) fn insert(&self, token: u32, connection: Arc<C>) -> Result {
        loop {
            let mut entries = self.entries.lock();
            let Err(place) = entries.binary_search_by_key(&token, |entry| entry.0) else {
                return Err(EEXIST);
            };
            let len = entries.len();
            if len >= MOST_CONNECTIONS {
                return Err(ENOSPC);
            }
            if len < entries.capacity() {
                return Ok(entries.insert_within_capacity(place, (token, connection))?);
            }
            drop(entries);

            let mut larger = KVec::with_capacity((2 * len).max(4), GFP_KERNEL)?;
            let mut entries = self.entries.lock();
            if larger.capacity() > entries.capacity() {
                for entry in entries.drain_all() {
                    larger.push_within_capacity(entry)?;
                }
                core::mem::swap(&mut *entries, &mut larger);
            }
        }
    }

    pub(crate) fn remove(&self, token: u32) -> Option<Arc<C>> {
        let mut entries = self.entries.lock();
        let place = entries.binary_search_by_key(&token, |entry| entry.0);
        Some(entries.remove(place.ok()?).ok()?.1)
    }

    #[inline(always)]
    pub(crate) fn get(&self, token: u32) -> Option<Arc<C>> {
        let hint = self.hints.get(token as usize % MOST_CONNECTIONS)?;
        let entries = self.entries.lock();
        let hinted = entries.get(hint.load(Relaxed) as usize);
        if let Some((_, connection)) = hinted.filter(|entry| entry.0 == token) {
            return Some(connection.clone());
        }
        let place = entries.binary_search_by_key(&token, |entry| entry.0).ok()?;
        hint.store(place as i16, Relaxed);
        Some(entries.get(place)?.1.clone())
    }

    /// Yields each connection that is there all along, with the table unlocked.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Arc<C>> + '_ {
        let mut last = None;
        core::iter::from_fn(move || {
            let entries = self.entries.lock();
            let place = entries.partition_point(|entry| Some(entry.0) <= last);
            let (token, connection) = entries.get(place)?;
            last = Some(*token);
            Some(connection.clone())
        })
    }
}
