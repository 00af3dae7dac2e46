// SPDX-License-Identifier: GPL-2.0

//! Posting requests, and waiting for them.

use super::{
    Engine,
    Polled, //
};
use crate::{
    host::Host,
    sender::{
        Sender,
        Ticket, //
    },
    slot::Slot,
    trace::Event, //
};
use kernel::{
    ib,
    prelude::*,
    sync::SpinLockBhGuard,
    time::{
        msecs_to_jiffies,
        Jiffies,
        Msecs, //
    }, //
};

const REGISTRATION_TIMEOUT: Msecs = 5_000;

/// The peer waits only 2 s for the LLC message that follows [`Engine::settle`].
const SETTLE_TIMEOUT: Msecs = 500;

/// A link that has failed is given only as long as a working one would need.
const SETTLE_TIMEOUT_FAILED: Msecs = 20;

/// What became of a request that was waited for.
enum Outcome {
    Succeeded,
    Failed,
    TimedOut,
}

impl<H: Host> Engine<H> {
    /// Posts the slot's writes, and then `len` bytes of its message.
    ///
    /// A failure frees the slot and takes the link down, and [`Host::sent`] is not called. If the
    /// message waits for a later chain and that fails, it is called as for a flush.
    #[inline]
    pub(crate) fn send(&self, slot: KBox<Slot<H::Draft>>, len: usize) -> Result<Ticket> {
        let mut sender = self.sending.lock();
        sender
            .send(slot, len, self.trace_post())
            .map_err(|(error, slot)| {
                self.free_slot(&mut sender, slot);
                self.post_failed(&mut sender, error)
            })
    }

    /// Waits for a message. Fails with `ENODATA` on a time-out, and `EIO` if it did not arrive.
    pub(crate) fn wait_until_sent(&self, ticket: Ticket, timeout: Jiffies) -> Result {
        match self.wait_for(ticket, timeout) {
            Outcome::Succeeded => Ok(()),
            Outcome::Failed => Err(EIO),
            Outcome::TimedOut => Err(ENODATA),
        }
    }

    /// Registers memory. On return, whatever the result, the device is done with the request.
    pub(crate) fn register(self: &Polled<H>, registration: ib::Registration) -> Result {
        let _alone = self.registering.lock();
        let mut sender = self.sending.lock();
        let posted = (sender.register(registration, self.trace_post()))
            .map_err(|error| self.post_failed(&mut sender, error));
        drop(sender);

        let timeout = msecs_to_jiffies(REGISTRATION_TIMEOUT);
        let error = match posted.map(|ticket| self.wait_for(ticket, timeout)) {
            Ok(Outcome::Succeeded) => return Ok(()),
            Ok(Outcome::Failed) => EIO,
            Ok(Outcome::TimedOut) => EPIPE,
            Err(error) => error,
        };
        self.fail(&mut self.sending.lock(), fmt!("memory registration failed"));
        self.close();
        Err(error)
    }

    /// Ends the sending of a link that is no longer sendable, before its connections move.
    ///
    /// On return every message has had its [`Host::sent`], and no other will be posted. If that
    /// takes long the path is dead, and the link is closed. Otherwise it goes on receiving.
    pub(crate) fn settle(self: &Polled<H>, failed: bool) {
        let timeout = match failed {
            true => SETTLE_TIMEOUT_FAILED,
            false => SETTLE_TIMEOUT,
        };
        let mut sender = self.sending.lock();
        let left = msecs_to_jiffies(timeout);
        self.wait_while(&mut sender, left, |s| !s.broken && s.has_slots_in_use());
        // A refused chain can leave its writes posted, although its slot is free.
        let settled = !sender.broken && !sender.has_slots_in_use();
        drop(sender);

        if settled {
            // A slot is free before its handler runs, which the poller does under this lock.
            drop(self.polling.lock());
        } else {
            self.close();
        }
    }

    #[inline]
    pub(super) fn trace_post(&self) -> impl FnOnce(u32) + '_ {
        |requests| self.trace(Event::PostedSends(requests))
    }

    #[cold]
    pub(super) fn post_failed(&self, sender: &mut Sender<H::Draft>, error: Error) -> Error {
        self.fail(sender, fmt!("posting a request failed: {:?}", error));
        error
    }

    fn wait_while(
        &self,
        sender: &mut SpinLockBhGuard<'_, Sender<H::Draft>>,
        mut left: Jiffies,
        condition: impl Fn(&Sender<H::Draft>) -> bool,
    ) {
        sender.watchers += 1;
        while condition(sender) && left != 0 {
            left = self.progressed.wait_timeout(sender, left);
        }
        sender.watchers -= 1;
    }

    fn wait_for(&self, ticket: Ticket, timeout: Jiffies) -> Outcome {
        let mut sender = self.sending.lock();
        self.wait_while(&mut sender, timeout, |s| s.is_outstanding(ticket));

        if sender.has_succeeded(ticket) {
            Outcome::Succeeded
        } else if sender.is_outstanding(ticket) {
            Outcome::TimedOut
        } else {
            Outcome::Failed
        }
    }
}
