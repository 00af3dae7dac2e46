// SPDX-License-Identifier: GPL-2.0

//! Lending slots to LLC and to registrations.

use super::{
    send::{
        Receipt,
        Tx, //
    },
    Link,
    Polled, //
};
use crate::{
    host::{
        Host,
        LinkStatus, //
    },
    monitor::{
        Counter,
        Counters,
        Event, //
    },
    tx::{
        Kind,
        Slot, //
    }, //
};
use kernel::{
    prelude::*,
    time::{
        Instant,
        Monotonic, //
    }, //
};

impl<H: Host> Link<H> {
    /// Takes a zeroed slot.
    ///
    /// An `atomic` caller, or any caller while the group terminates, gets `EBUSY` if none is free
    /// and `ENOLINK` if the link is gone. Others wait, or get `EPIPE` if none comes.
    pub(crate) fn take_slot(
        self: &Polled<H>,
        kind: Kind,
        atomic: bool,
    ) -> Result<Slot<Receipt<H>>> {
        let mut slot = self.find_slot(kind, atomic)?;
        slot.bytes().fill(0);
        Ok(slot)
    }

    /// Frees a slot that was not sent.
    pub(crate) fn return_slot(self: &Polled<H>, slot: Slot<Receipt<H>>) {
        let tx = &mut *self.tx.lock();
        self.free_slot(tx, slot);
        self.transmit(tx);
    }

    pub(super) fn free_slot(&self, tx: &mut Tx<H>, slot: Slot<Receipt<H>>) {
        tx.slots.put(slot);
        self.wake_waiters(tx);
    }

    fn status(&self, tx: &Tx<H>) -> LinkStatus {
        if tx.broken {
            // The host ignores a failure while it is setting the link up, so report it again.
            self.host.link_down();
        }
        match tx.ended {
            true => LinkStatus::Gone,
            false => self.host.status(),
        }
    }

    /// Signals do not end the wait. Nobody would send the message again.
    fn find_slot(self: &Polled<H>, kind: Kind, atomic: bool) -> Result<Slot<Receipt<H>>> {
        let tx = &mut self.tx.lock();
        if let Some(slot) = (!tx.ended).then(|| tx.slots.take(kind)).flatten() {
            return Ok(slot);
        }
        let status = self.status(tx);
        if tx.queue.is_none() || status == LinkStatus::Gone {
            return Err(if atomic { ENOLINK } else { EPIPE });
        } else if kind == Kind::Long && !tx.config.sizes.long_messages {
            return Err(EINVAL);
        } else if atomic || status != LinkStatus::Sendable {
            tx.counters.count(Counter::SlotBusy);
            return Err(EBUSY);
        }

        tx.counters.count(Counter::SlotWaits);
        let (since, mut slot) = (Instant::now(), None);
        let in_time = self.wait_for_progress(tx, |tx| {
            self.status(tx) != LinkStatus::Sendable || {
                slot = tx.slots.take(kind);
                slot.is_some()
            }
        });
        if !in_time {
            tx.counters.count(Counter::SlotTimeouts);
            self.fail(tx, fmt!("no send slot, and no send completes"));
        }
        let result = slot.as_ref().map(drop).ok_or(EPIPE);
        self.count_slot_wait(&mut tx.counters, since, result);
        slot.ok_or(EPIPE)
    }

    #[cold]
    pub(super) fn count_slot_wait(
        &self,
        counters: &mut Counters,
        since: Instant<Monotonic>,
        result: Result,
    ) {
        let micros = since.elapsed().as_micros_ceil() as u64;
        counters.count_wait(micros);
        self.trace(Event::SlotWait { micros, result });
    }
}
