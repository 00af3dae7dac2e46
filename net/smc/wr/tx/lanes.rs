// SPDX-License-Identifier: GPL-2.0

//! The connections that have something to send, in the order in which they are asked for it.
//!
//! Each starts in `fresh`. One that has more than a small write goes to `bulk`, where they go
//! round while the window is open. So a small message passes others' bulk data.

use crate::deque::Deque;
use kernel::prelude::*;

/// Whose turn it is.
pub(crate) struct Turn<C> {
    pub(crate) connection: C,
    /// It may make bulk writes.
    pub(crate) is_bulk: bool,
}

pub(crate) struct Lanes<C> {
    fresh: Deque<C>,
    /// How many of `fresh` are no longer held.
    released: usize,
    bulk: Deque<C>,
}

impl<C> Lanes<C> {
    pub(crate) fn new(capacity: usize) -> Result<Self> {
        let (mut fresh, mut bulk) = (Deque::new(), Deque::new());
        fresh.resize(capacity, GFP_KERNEL)?;
        bulk.resize(capacity, GFP_KERNEL)?;
        Ok(Self {
            fresh,
            released: 0,
            bulk,
        })
    }

    /// Adds a connection, which is held until [`Lanes::release`].
    pub(crate) fn push(&mut self, connection: C) -> Result {
        self.fresh.push(connection)
    }

    /// Adds one that passes those that are held. It passes none that has waited for a slot, so if
    /// there is any, all are released.
    pub(crate) fn push_past(&mut self, connection: C) -> Result {
        if self.released == 0 {
            self.fresh.push_front(connection)?;
            self.released = 1;
        } else {
            self.push(connection)?;
            self.release();
        }
        Ok(())
    }

    /// Adds one that has more to send than its turn took.
    pub(crate) fn push_again(&mut self, connection: C) -> Result {
        self.bulk.push(connection)
    }

    pub(crate) fn release(&mut self) {
        self.released = self.fresh.len();
    }

    /// Returns whether any would go if the device took more.
    pub(crate) fn is_backlogged(&self) -> bool {
        self.released != 0 || !self.bulk.is_empty()
    }

    /// Returns whether any may go, given whether the window `is_open`.
    pub(crate) fn has_next(&self, is_open: bool) -> bool {
        self.released != 0 || is_open && !self.bulk.is_empty()
    }

    /// Takes the next. Bulk writes go first only if none is under way, so neither lane starves.
    pub(crate) fn next(&mut self, is_open: bool, has_bulk_writes: bool) -> Option<Turn<C>> {
        let has_bulk = is_open && !self.bulk.is_empty();
        let (lane, is_bulk) = if has_bulk && (self.released == 0 || !has_bulk_writes) {
            (&mut self.bulk, true)
        } else {
            self.released = self.released.checked_sub(1)?;
            (&mut self.fresh, is_open && !has_bulk)
        };
        let connection = lane.pop()?;
        Some(Turn {
            connection,
            is_bulk,
        })
    }

    pub(crate) fn clear(&mut self) {
        while self.fresh.pop().or_else(|| self.bulk.pop()).is_some() {}
        self.released = 0;
    }
}
