// SPDX-License-Identifier: GPL-2.0

//! Giving a link up, and closing it.

use super::{
    queue_pair::QueuePair,
    Link,
    Polled, //
};
use crate::host::Host;
use kernel::{
    ib::Status,
    prelude::*,
    time::{
        msecs_to_jiffies,
        Msecs, //
    }, //
};

/// The peer waits only 2 s for the LLC message that follows [`Link::settle`].
const SETTLE_TIMEOUT: Msecs = 500;

/// A link that has failed is given only as long as a working one would need.
const SETTLE_TIMEOUT_FAILED: Msecs = 20;

/// How long a device has to flush a QP. After that, destroying the QP takes the requests back.
const DRAIN_TIMEOUT: Msecs = 1_000;

impl<H: Host> Link<H> {
    /// Ends the sending of a link that is no longer sendable, before its connections move.
    ///
    /// On return every message has been finished, and no other will be posted. If that
    /// takes long the path is dead, and the link is closed. Otherwise it goes on receiving.
    pub(crate) fn settle(self: &Polled<H>, failed: bool) {
        let timeout = match failed {
            true => SETTLE_TIMEOUT_FAILED,
            false => SETTLE_TIMEOUT,
        };
        if self.wait_until_idle(msecs_to_jiffies(timeout)) {
            // A slot is free before its handler runs, which the poller does under this lock.
            drop(self.poller.lock());
            self.vacate();
        } else {
            self.close();
        }
    }

    /// Lets go of its connections, if it has ended.
    fn vacate(&self) {
        let mut tx = self.tx.lock();
        if tx.ended {
            self.end_hold(&mut tx);
            tx.scheduler.clear();
            drop(tx);
            (self.connections.iter()).for_each(|connection| connection.leave(self));
        }
    }

    /// Destroys the queues, in bounded time, whatever the device and the peer do.
    ///
    /// When any call returns, the device uses none of the link's memory, the poller has stopped,
    /// every message has been finished, and no connection refers to the link.
    pub(crate) fn close(self: &Polled<H>) {
        let mut qp = self.qp.lock();
        if core::mem::replace(&mut self.poller.lock().closing, true) {
            return;
        }
        self.stop_sending(&mut self.tx.lock());

        // bnxt_re can report the error state that is asked for here as a fatal event.
        self.interrupts.ignore_events();
        if qp.fail().is_ok() {
            self.drain(&qp);
        }
        self.stop();

        // These sleep. The send queue is the QP's last user, and the QP its CQs'.
        let rx = self.poller.lock().rx.take();
        drop((core::mem::replace(&mut *qp, QueuePair::GONE), rx));
        let mut unfinished = self.destroy_send_queue();

        while let Some(message) = unfinished.pop() {
            // Handlers expect the poller's context.
            let _poller = self.poller.lock();
            if let Some(ended) = self.finish(message.finish().1, Status::FLUSHED) {
                self.hand_back(ended);
            }
        }
        self.vacate();
    }

    /// Lets the poller deliver what the peer already knows to have arrived.
    fn drain(self: &Polled<H>, qp: &QueuePair) {
        let mut left = msecs_to_jiffies(DRAIN_TIMEOUT);
        let stopped = qp.wait_for_last_receive(left);
        let mut poller = self.poller.lock();
        match (stopped, &mut poller.rx) {
            (Ok(()), Some(rx)) => rx.start_draining(),
            _ => left = 0,
        }
        // A CQ may not be armed.
        self.schedule();

        while poller.rx.as_ref().is_some_and(|rx| !rx.is_drained()) || self.tx.lock().is_owed() {
            if left == 0 {
                self.warn(fmt!("not flushed after {} ms", DRAIN_TIMEOUT));
                return;
            }
            left = self.flushed.wait_timeout(&mut poller, left);
        }
    }
}
