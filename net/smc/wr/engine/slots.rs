// SPDX-License-Identifier: GPL-2.0

//! Taking, waiting for and returning slots.

use super::Engine;
use crate::{
    counters::Counter,
    host::{
        Host,
        LinkStatus, //
    },
    pool::Wake,
    sender::Sender,
    slot::{
        Kind,
        Slot, //
    },
    trace::Event, //
};
use kernel::{
    prelude::*,
    sync::{
        CondVar,
        SpinLockBhGuard, //
    },
    time::{
        msecs_to_jiffies,
        Instant,
        Monotonic,
        Msecs, //
    }, //
};

const SLOT_TIMEOUT: Msecs = 10_000;

impl<H: Host> Engine<H> {
    /// Takes a zeroed slot.
    ///
    /// An `atomic` caller, or any caller while the group terminates, gets `EBUSY` if none is free
    /// and `ENOLINK` if the link is gone. Others wait their turn, or get `EPIPE` if it never comes.
    #[inline]
    pub(crate) fn take_slot(&self, kind: Kind, atomic: bool) -> Result<KBox<Slot<H::Draft>>> {
        let mut sender = self.sending.lock();
        let status = self.status(&sender);
        if status == LinkStatus::Gone {
            return Err(if atomic { ENOLINK } else { EPIPE });
        }

        let mut slot = match sender.pool(kind).take() {
            Some(slot) => slot,
            None => {
                let may_wait = !atomic && status == LinkStatus::Sendable;
                self.find_slot(&mut sender, kind, may_wait)?
            }
        };
        drop(sender);
        slot.clear();
        Ok(slot)
    }

    /// Frees a slot that was not sent.
    pub(crate) fn return_slot(&self, slot: KBox<Slot<H::Draft>>) {
        self.free_slot(&mut self.sending.lock(), slot);
    }

    /// Makes those who wait for a slot look at the link's status again.
    pub(crate) fn wake_senders(&self) {
        // A waiter that saw the old status is asleep by the time the lock is free.
        let _sender = self.sending.lock();
        self.wake_slot_waiters();
    }

    pub(super) fn wake_slot_waiters(&self) {
        self.short_slot_freed.notify_all();
        self.long_slot_freed.notify_all();
    }

    pub(super) fn free_slot(&self, sender: &mut Sender<H::Draft>, slot: KBox<Slot<H::Draft>>) {
        let kind = slot.kind;
        self.pass_on(kind, sender.pool(kind).put(slot));
        self.tell_watchers(sender);
    }

    #[inline]
    pub(super) fn pass_on(&self, kind: Kind, wake: Wake) {
        if wake == Wake::One {
            self.slot_freed(kind).notify_one();
        }
    }

    #[inline]
    fn slot_freed(&self, kind: Kind) -> &CondVar {
        match kind {
            Kind::Shared | Kind::Control => &self.short_slot_freed,
            Kind::Long => &self.long_slot_freed,
        }
    }

    #[inline]
    fn status(&self, sender: &Sender<H::Draft>) -> LinkStatus {
        if sender.broken {
            // The host ignores this for a link that is still being set up, so say it again.
            self.outside.host.link_down();
            return LinkStatus::Gone;
        }
        self.outside.host.status()
    }

    /// Finds a slot when none of `kind` is free.
    #[inline(never)]
    fn find_slot(
        &self,
        sender: &mut SpinLockBhGuard<'_, Sender<H::Draft>>,
        mut kind: Kind,
        may_wait: bool,
    ) -> Result<KBox<Slot<H::Draft>>> {
        if kind != Kind::Long {
            kind = Kind::Shared;
            if let Some(slot) = sender.pool(kind).take().or_else(|| sender.grow()) {
                return Ok(slot);
            }
        }
        if sender.pool(kind).len() == 0 {
            return Err(EINVAL);
        }
        if !may_wait {
            sender.counters.count(Counter::SlotBusy);
            return Err(EBUSY);
        }

        sender.counters.count(Counter::SlotWaits);
        let since = Instant::<Monotonic>::now();
        let slot = self.wait_for_slot(sender, kind);
        let micros = since.elapsed().as_micros_ceil() as u64;
        sender.counters.count_wait(micros);
        let result = slot.as_ref().map(|_| ()).map_err(|error| *error);
        self.trace(Event::SlotWait { micros, result });
        slot
    }

    /// Signals do not end the wait. Nobody would send the message again, and the close of a killed
    /// process must reach the peer too.
    fn wait_for_slot(
        &self,
        sender: &mut SpinLockBhGuard<'_, Sender<H::Draft>>,
        kind: Kind,
    ) -> Result<KBox<Slot<H::Draft>>> {
        sender.pool(kind).start_waiting();

        let mut left = msecs_to_jiffies(SLOT_TIMEOUT);
        loop {
            left = self.slot_freed(kind).wait_timeout(sender, left);
            if self.status(sender) != LinkStatus::Sendable {
                break;
            }
            if let Some(slot) = sender.pool(kind).take_promised() {
                return Ok(slot);
            }
            if left == 0 {
                sender.counters.count(Counter::SlotTimeouts);
                self.fail(sender, fmt!("no send slot for {} ms", SLOT_TIMEOUT));
                break;
            }
        }
        self.pass_on(kind, sender.pool(kind).stop_waiting());
        Err(EPIPE)
    }
}
