// SPDX-License-Identifier: GPL-2.0

//! Receiving: from a completion to its connection or its handler, and back to the device.

use super::{
    Link,
    Polled, //
};
use crate::{
    conn::cdc::Cdc,
    gather::Patience,
    host::Host,
    monitor::{
        Counter,
        Counters,
        Event, //
    },
    poll::is_fault,
    rx::{
        dispatch::{
            Recipient,
            Unrouted, //
        },
        Receives,
        Rx, //
    },
    sizes::{
        refill_threshold,
        Batch,
        BATCH, //
    }, //
};
use kernel::{
    ib::{
        self,
        Status, //
    },
    prelude::*, //
};

/// Who gets a message, its head, and its length.
type Routed<'a, H> = (Recipient<<H as Host>::Handler>, &'a [u8], usize);

impl<H: Host> Link<H> {
    /// Takes up to `budget` completions for [`Link::deliver`], and returns how many there were.
    pub(super) fn collect(
        &self,
        rx: &mut Rx,
        budget: usize,
        batch: &mut Batch,
        counters: &mut Counters,
    ) -> Result<usize> {
        let cq = &rx.cq;
        match &mut rx.receives {
            Receives::Own { ring, .. } => {
                self.poll_receives(cq, budget, batch, counters, |c| ring.complete(c))
            }
            Receives::Shared(share) => {
                self.poll_receives(cq, budget, batch, counters, |c| share.complete(c))
            }
        }
    }

    fn poll_receives(
        &self,
        cq: &ib::Cq,
        budget: usize,
        batch: &mut Batch,
        counters: &mut Counters,
        mut complete: impl FnMut(ib::RecvCompletion) -> Result<(), ib::Unexpected>,
    ) -> Result<usize> {
        counters.count(Counter::Polls);
        let completions = cq.poll_at_most(budget, batch)?;
        let count = completions.len();
        for completion in completions {
            let taken = match completion {
                ib::Completion::Recv(received) => complete(received),
                ib::Completion::Send(_) => Err(ib::Unexpected::Unknown),
            };
            if let Err(why) = taken {
                self.unexpected(why, counters);
            }
        }
        Ok(count)
    }

    /// Runs the handlers of what was collected, and returns the patience of the connection
    /// that had the last message, if one had any.
    ///
    /// A link that is `closing` refills only a shared ring.
    pub(super) fn deliver(
        self: &Polled<H>,
        rx: &mut Rx,
        batch: &mut Batch,
        closing: bool,
        counters: &mut Counters,
    ) -> Option<Patience> {
        let mut last = None;
        let posted = match &mut rx.receives {
            Receives::Own { ring, whole } => {
                let mut refills = !closing;
                while let Some(arrival) = ring.take() {
                    refills &= arrival.is_ok();
                    let arrival = arrival.map(|arrival| (arrival.head, arrival.len));
                    let Some((handler, head, len)) = self.route(arrival, closing, counters) else {
                        continue;
                    };
                    if head.len() == len {
                        last = self.dispatch(handler, head).or(last);
                    } else if let (Recipient::Host(handler), Some(message)) =
                        (handler, whole.get_mut(..len))
                    {
                        let (start, rest) = message.split_at_mut(head.len());
                        start.copy_from_slice(head);
                        if self.read_tail(&rx.cq, ring, rest, batch, counters) {
                            self.host.received(handler, message);
                        }
                    }
                }
                match refills && ring.idle() >= refill_threshold(ring.depth()) {
                    true => counters.count_receives(ring.post()),
                    false => Ok(0),
                }
            }
            Receives::Shared(share) => share.deliver(counters, |arrival, counters| {
                let arrival = arrival.map(|message| (message, message.len()));
                if let Some((handler, message, _)) = self.route(arrival, closing, counters) {
                    last = self.dispatch(handler, message).or(last);
                }
            }),
        };
        match posted {
            Ok(0) => (),
            Ok(posted) => self.trace(Event::PostedReceives(posted as u32)),
            Err(error) => {
                let cause = fmt!("posting a receive failed: {:?}", error);
                self.fail_with(&mut self.tx.lock(), error == EIO, cause);
            }
        }
        last
    }

    /// Finds the handler for the head and the length of a message, or deals with why it has none.
    #[inline(always)]
    fn route<'a>(
        &self,
        arrival: Result<(&'a [u8], usize), Status>,
        closing: bool,
        counters: &mut Counters,
    ) -> Option<Routed<'a, H>> {
        counters.count(Counter::RecvCompletions);
        let (head, len) = arrival
            .inspect_err(|&status| self.receive_failed(status, closing, counters))
            .ok()?;
        let status = Status::SUCCESS;
        self.trace(Event::Received { status, len });
        let found = self.routes.find(head, len);
        let found = found.inspect_err(|&why| self.unrouted(why, head, len, counters));
        Some((found.ok()?, head, len))
    }

    #[inline(always)]
    fn dispatch(
        self: &Polled<H>,
        target: Recipient<H::Handler>,
        message: &[u8],
    ) -> Option<Patience> {
        if let Recipient::Host(handler) = target {
            self.host.received(handler, message);
            return None;
        }
        let cdc = Cdc::decode(message)?;
        let connection = self.connections.get(cdc.token);
        Some(connection.map_or(0, |connection| connection.receive(self, &cdc)))
    }

    /// Copies out the rest of a long message, and returns whether it is that message's.
    ///
    /// A peer sends such a message only in an exchange that waits for our answer. If one sends a
    /// second all the same, the first is dropped.
    #[cold]
    fn read_tail(
        &self,
        cq: &ib::Cq,
        ring: &mut ib::RecvRing,
        rest: &mut [u8],
        batch: &mut Batch,
        counters: &mut Counters,
    ) -> bool {
        let mut outcome = ring.read_tail(rest).map(|()| BATCH);
        // Nothing is posted meanwhile, so only a device that makes completions up outlasts this.
        for _ in 0..=ring.depth() / BATCH {
            if outcome == Ok(BATCH) {
                outcome = self.poll_receives(cq, BATCH, batch, counters, |c| ring.complete(c));
            }
        }
        if let Err(error) = outcome {
            self.cq_failed(&mut self.tx.lock(), error);
        } else if ring.has_long_message() {
            counters.count(Counter::RxOverwritten);
            self.warn(fmt!("dropped a message that the next one overwrote"));
        } else {
            return true;
        }
        false
    }

    #[cold]
    fn receive_failed(&self, status: Status, closing: bool, counters: &mut Counters) {
        self.trace(Event::Received { status, len: 0 });
        if is_fault(status, closing) {
            counters.count_error(status);
            let cause = fmt!("a receive failed: {}", status);
            self.fail_with(&mut self.tx.lock(), status == Status::FLUSHED, cause);
        }
    }

    #[cold]
    fn unrouted(&self, why: Unrouted, head: &[u8], len: usize, counters: &mut Counters) {
        let (counter, fault) = match why {
            Unrouted::Optional => return,
            Unrouted::UnknownType => (Counter::RxUnknownType, "unknown type"),
            Unrouted::BadLength => (Counter::RxBadLength, "wrong length"),
        };
        counters.count(counter);
        let first = head.first().copied().unwrap_or(0);
        self.warn(fmt!(
            "dropped a message of {}: type {:#04x}, {} bytes",
            fault,
            first,
            len
        ));
    }
}
