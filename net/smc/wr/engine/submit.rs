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
        Ticket,
        Writes, //
    },
    slot::Slot,
    trace::Event, //
};
use kernel::{
    ib,
    prelude::*,
    time::{
        msecs_to_jiffies,
        Jiffies,
        Msecs, //
    }, //
};

const REGISTRATION_TIMEOUT: Msecs = 5_000;

/// The peer waits only 2 s for the LLC message that follows [`Engine::finish_sends`].
const FINISH_TIMEOUT: Msecs = 500;

/// What became of a request that was waited for.
enum Outcome {
    Succeeded,
    Failed,
    TimedOut,
}

impl<H: Host> Engine<H> {
    /// Posts `writes` and then `len` bytes of the slot's message.
    ///
    /// A failure frees the slot and takes the link down, and [`Host::sent`] is not called. If the
    /// message waits for a later chain and that fails, it is called as for a flush.
    #[inline]
    pub(crate) fn send(
        &self,
        slot: KBox<Slot<H::Draft>>,
        len: usize,
        writes: Writes,
    ) -> Result<Ticket> {
        let mut sender = self.sending.lock();
        sender
            .send(slot, len, writes, self.trace_post())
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
        let ticket = {
            let mut sender = self.sending.lock();
            sender
                .register(registration, self.trace_post())
                .map_err(|error| self.post_failed(&mut sender, error))?
        };

        let error = match self.wait_for(ticket, msecs_to_jiffies(REGISTRATION_TIMEOUT)) {
            Outcome::Succeeded => return Ok(()),
            Outcome::Failed => EIO,
            Outcome::TimedOut => EPIPE,
        };
        self.fail(&mut self.sending.lock(), fmt!("memory registration failed"));
        self.close();
        Err(error)
    }

    /// Waits for all that has been posted on a link that its connections have left.
    ///
    /// If that takes long the path is dead, and the link is closed so that they can go on.
    pub(crate) fn finish_sends(self: &Polled<H>) {
        let ticket = self.sending.lock().last_ticket();
        if let Outcome::TimedOut = self.wait_for(ticket, msecs_to_jiffies(FINISH_TIMEOUT)) {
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

    fn wait_for(&self, ticket: Ticket, mut left: Jiffies) -> Outcome {
        let mut sender = self.sending.lock();
        sender.watchers += 1;
        while sender.is_outstanding(ticket) && left != 0 {
            left = self.progressed.wait_timeout(&mut sender, left);
        }
        sender.watchers -= 1;

        if sender.has_succeeded(ticket) {
            Outcome::Succeeded
        } else if sender.is_outstanding(ticket) {
            Outcome::TimedOut
        } else {
            Outcome::Failed
        }
    }
}
