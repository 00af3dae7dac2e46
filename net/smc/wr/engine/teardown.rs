// SPDX-License-Identifier: GPL-2.0

//! Closing a link.

use super::{
    queue_pair::QueuePair,
    Engine,
    Polled, //
};
use crate::host::Host;
use kernel::{
    ib::Status,
    prelude::*,
    sync::atomic::Relaxed,
    time::{
        msecs_to_jiffies,
        Msecs, //
    }, //
};

/// How long a device has to flush a QP. After that, destroying the QP takes the requests back.
const DRAIN_TIMEOUT: Msecs = 1_000;

impl<H: Host> Engine<H> {
    /// Destroys the queues, in bounded time, whatever the device and the peer do.
    ///
    /// When any call returns, the device uses none of the link's memory, the poller has stopped,
    /// and every posted message has had its [`Host::sent`].
    pub(crate) fn close(self: &Polled<H>) {
        let mut qp = self.qp.lock();
        if core::mem::replace(&mut self.polling.lock().closing, true) {
            return;
        }
        self.sending.lock().broken = true;
        self.wake_slot_waiters();

        if qp.fail().is_ok() {
            self.drain(&qp);
        }
        self.stopped.store(true, Relaxed);
        self.stop();

        // Dropping these sleeps, and destroys the QP, its buffers and the CQ, in that order.
        let queues = self.polling.lock().queues.take();
        let send_queue = self.sending.lock().take_queue();
        drop((
            core::mem::replace(&mut *qp, QueuePair::GONE),
            send_queue,
            queues,
        ));

        self.flush_pending();
    }

    /// Lets the poller deliver what the peer already knows to have arrived.
    fn drain(self: &Polled<H>, qp: &QueuePair) {
        let mut left = msecs_to_jiffies(DRAIN_TIMEOUT);
        let stopped = qp.wait_for_last_receive(left);
        let mut poller = self.polling.lock();
        match (stopped, &mut poller.queues) {
            (Ok(()), Some(queues)) => queues.receiver.start_draining(),
            _ => left = 0,
        }
        // The CQ may not be armed, after an error or a lost interrupt.
        self.schedule();

        while poller
            .queues
            .as_ref()
            .is_some_and(|q| !q.receiver.is_drained())
            || self.sending.lock().oldest_owed().is_some()
        {
            if left == 0 {
                self.warn(fmt!("not flushed after {} ms", DRAIN_TIMEOUT));
                return;
            }
            left = self.flushed.wait_timeout(&mut poller, left);
        }
    }

    /// Does for the messages that never completed what a flush would have done.
    fn flush_pending(&self) {
        self.progressed.notify_all();
        loop {
            // Handlers expect the poller's context.
            let _poller = self.polling.lock();
            let Some(receipt) = self.sending.lock().abandon_oldest() else {
                break;
            };
            self.outside.host.sent(receipt, Status::FLUSHED);
        }
    }
}
