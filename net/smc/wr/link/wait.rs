// SPDX-License-Identifier: GPL-2.0

//! Waiting for sends.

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
    monitor::Counter,
    tx::{
        queue::Ticket,
        Kind,
        Sealed,
        Slot, //
    }, //
};
use kernel::{
    prelude::*,
    sync::SpinLockBhGuard,
    time::{
        msecs_to_jiffies,
        Jiffies,
        Msecs, //
    }, //
};

pub(super) type Guard<'a, H> = SpinLockBhGuard<'a, Tx<H>>;

/// A caller that cannot be interrupted, and that holds locks, gives up after this long in which no
/// send has completed. The C layer gives up no later, whatever completes.
const NO_PROGRESS_TIMEOUT: Msecs = 10_000;

impl<H: Host> Tx<H> {
    fn is_finished(&self, ticket: Ticket) -> bool {
        !self.queue.as_ref().is_some_and(|q| q.finished < ticket)
    }
}

impl<H: Host> Link<H> {
    /// Sends an LLC message behind the data that is held, and waits for it.
    ///
    /// Fails with `ENODATA` on a time-out, and `EIO` if it did not arrive.
    pub(crate) fn send_last(
        self: &Polled<H>,
        message: Sealed<Receipt<H>>,
        timeout: Jiffies,
    ) -> Result {
        let mut tx = self.tx.lock();
        self.send_held(&mut tx);
        let ticket = self.push_control(&mut tx, message, Counter::SendRequests)?;
        match self.wait_at_most(&mut tx, timeout, |tx| tx.is_finished(ticket)) {
            _ if tx.succeeded >= ticket => Ok(()),
            true => Err(EIO),
            false => Err(ENODATA),
        }
    }

    /// Has `seal` make a registration of a slot, and waits until the device is done with that.
    pub(crate) fn register(
        self: &Polled<H>,
        seal: impl FnOnce(Slot<Receipt<H>>) -> Sealed<Receipt<H>>,
    ) -> Result {
        let _alone = self.registering.lock();
        let request = seal(self.take_slot(Kind::Registration, false)?);
        let mut tx = self.tx.lock();
        let ticket = self.push_control(&mut tx, request, Counter::RegRequests)?;

        let in_time = self.wait_for_progress(&mut tx, |tx| tx.is_finished(ticket));
        if tx.succeeded >= ticket {
            return Ok(());
        }
        self.fail(&mut tx, fmt!("memory registration failed"));
        drop(tx);
        self.close();
        Err(if in_time { EIO } else { EPIPE })
    }

    /// Returns whether all slots came back in time. A link that is gone hands out no more.
    pub(crate) fn wait_until_idle(self: &Polled<H>, timeout: Jiffies) -> bool {
        let mut tx = self.tx.lock();
        tx.ended |= self.host.status() == LinkStatus::Gone;
        self.expedite(&mut tx);
        self.wait_at_most(&mut tx, timeout, |tx| tx.broken || tx.slots.are_all_free()) && !tx.broken
    }

    /// Makes those who wait for a slot look at the link's status again.
    pub(crate) fn wake_senders(&self) {
        // A waiter that saw the old status is asleep by the time the lock is free.
        let _tx = self.tx.lock();
        self.progressed.notify_all();
    }

    pub(super) fn wake_waiters(&self, tx: &Tx<H>) {
        if tx.waiters != 0 {
            self.progressed.notify_all();
        }
    }

    /// Has [`Link::progressed`] notified during `wait`.
    fn as_waiter<'a>(
        &self,
        tx: &mut Guard<'a, H>,
        wait: impl FnOnce(&mut Guard<'a, H>) -> bool,
    ) -> bool {
        tx.waiters += 1;
        let in_time = wait(tx);
        tx.waiters -= 1;
        in_time
    }

    /// Waits until `is_over`, or the link breaks. Returns false if no send completes.
    pub(super) fn wait_for_progress(
        &self,
        tx: &mut Guard<'_, H>,
        mut is_over: impl FnMut(&mut Tx<H>) -> bool,
    ) -> bool {
        let (mut left, mut progress) = (msecs_to_jiffies(NO_PROGRESS_TIMEOUT), tx.progress());
        self.as_waiter(tx, |tx| {
            while !tx.broken {
                left = self.progressed.wait_timeout(tx, left);
                if is_over(tx) {
                    break;
                }
                if core::mem::replace(&mut progress, tx.progress()) != progress {
                    left = msecs_to_jiffies(NO_PROGRESS_TIMEOUT);
                } else if left == 0 {
                    return false;
                }
            }
            true
        })
    }

    fn wait_at_most(
        &self,
        tx: &mut Guard<'_, H>,
        mut left: Jiffies,
        is_over: impl Fn(&Tx<H>) -> bool,
    ) -> bool {
        self.as_waiter(tx, |tx| {
            while !is_over(tx) && left != 0 {
                left = self.progressed.wait_timeout(tx, left);
            }
            is_over(tx)
        })
    }
}
