// SPDX-License-Identifier: GPL-2.0

//! The sending side of a link: what its send lock protects. Nothing here sleeps or calls out.

use crate::{
    counters::{
        Counter,
        Counters, //
    },
    fifo::Fifo,
    host::Draft,
    pool::{
        Pool,
        Wake, //
    },
    sizes::MAX_WRITES,
    slot::{
        Kind,
        Slot, //
    }, //
};
use kernel::{
    ib::{
        self,
        Status, //
    },
    prelude::*, //
};

/// The RDMA WRITEs that go before a message.
pub(crate) type Writes = [Option<ib::Write>; MAX_WRITES];

/// A place in the send queue. It is never reused, so a late completion cannot pass for a later one.
#[derive(Clone, Copy)]
pub(crate) struct Ticket(u64);

/// A message that is done with. Its slot is free again.
pub(crate) struct Retired<D: Draft> {
    pub(crate) receipt: D::Receipt,
    pub(crate) kind: Kind,
    pub(crate) wake: Wake,
}

pub(crate) struct Sender<D> {
    /// There from RTS until the link is closed.
    queue: Option<ib::SendQueue<ib::Rc>>,
    short: Pool<KBox<Slot<D>>>,
    long: Pool<KBox<Slot<D>>>,
    /// The slots of posted messages, in the order in which their buffers come back.
    pending: Fifo<KBox<Slot<D>>>,
    /// How many requests are known to have been carried out. It stops at the first error.
    succeeded: u64,
    errored: bool,
    /// Nothing more may be posted.
    pub(crate) broken: bool,
    /// How many callers wait on a [`Ticket`].
    pub(crate) watchers: u32,
    pub(crate) counters: Counters,
}

impl<D: Draft> Sender<D> {
    pub(crate) fn new(device: &ib::Device, slots: usize, long_messages: bool) -> Result<Self> {
        let pool = |kind, len| Pool::new(len, |index| Slot::new(device, kind, index));

        Ok(Self {
            queue: None,
            short: pool(Kind::Short, slots)?,
            long: pool(Kind::Long, long_messages.into())?,
            pending: Fifo::new(slots + usize::from(long_messages))?,
            succeeded: 0,
            errored: false,
            broken: false,
            watchers: 0,
            counters: Counters::new(),
        })
    }

    pub(crate) fn start(&mut self, queue: ib::SendQueue<ib::Rc>) {
        self.queue = Some(queue);
    }

    /// Gives up the queue, to be dropped outside the lock. [`Sender::abandon_oldest`] comes next.
    pub(crate) fn take_queue(&mut self) -> Option<ib::SendQueue<ib::Rc>> {
        self.queue.take()
    }

    #[inline]
    pub(crate) fn pool(&mut self, kind: Kind) -> &mut Pool<KBox<Slot<D>>> {
        match kind {
            Kind::Short => &mut self.short,
            Kind::Long => &mut self.long,
        }
    }

    /// Posts `writes` and the first `len` bytes of the message as one chain.
    #[inline]
    pub(crate) fn post_message(
        &mut self,
        mut slot: KBox<Slot<D>>,
        len: usize,
        writes: Writes,
    ) -> Result<Ticket, (Error, KBox<Slot<D>>)> {
        let mut write_count = 0;
        let posted = self.post(|queue| {
            for write in writes.into_iter().flatten() {
                queue.stage_write(write)?;
                write_count += 1;
            }
            let buffer = slot.buffer.take().ok_or(EINVAL)?;
            queue.stage_send(buffer, len).map_err(|rejected| {
                slot.buffer = Some(rejected.buffer);
                rejected.error
            })
        });

        match posted {
            Ok(ticket) => {
                self.counters.add(Counter::WriteRequests, write_count);
                self.counters.count(Counter::SendRequests);
                // The table has room for every slot.
                let _ = self.pending.push(slot);
                Ok(ticket)
            }
            Err((error, buffer)) => {
                slot.buffer = slot.buffer.take().or(buffer);
                Err((error, slot))
            }
        }
    }

    pub(crate) fn post_registration(&mut self, registration: ib::Registration) -> Result<Ticket> {
        let ticket = self
            .post(|queue| queue.stage_registration(registration))
            .map_err(|(error, _)| error)?;
        self.counters.count(Counter::RegRequests);
        Ok(ticket)
    }

    /// Posts a chain with at most one buffer, in its last request. A failure gives that back.
    ///
    /// WRITEs that the device took from a failed chain keep their room until a flush, so the caller
    /// must set `broken` before it unlocks.
    #[inline]
    fn post(
        &mut self,
        stage: impl FnOnce(&mut ib::SendQueue<ib::Rc>) -> Result,
    ) -> Result<Ticket, (Error, Option<ib::SendBuffer>)> {
        let (Some(queue), false) = (&mut self.queue, self.broken) else {
            return Err((ENOLINK, None));
        };
        if let Err(error) = stage(queue).and_then(|()| queue.post()) {
            self.counters.count(Counter::PostErrors);
            let buffer = queue.unstage();
            queue.unstage();
            return Err((error, buffer));
        }
        self.counters.count(Counter::SendDoorbells);
        Ok(Ticket(queue.posted()))
    }

    /// Takes a completion, and returns the status for the messages that it lets retire.
    #[inline]
    pub(crate) fn complete(
        &mut self,
        completion: ib::SendCompletion,
    ) -> Result<Status, ib::Unexpected> {
        let queue = self.queue.as_mut().ok_or(ib::Unexpected::Unknown)?;
        let status = queue.complete(completion)?;
        self.counters.count(Counter::SendCompletions);

        if !status.is_success() {
            self.errored = true;
        } else if self.errored {
            // Whatever the device says, this message may describe data that never arrived.
            return Ok(Status::FLUSHED);
        } else {
            self.succeeded = queue.completed();
        }
        Ok(status)
    }

    #[inline]
    pub(crate) fn can_retire(&self) -> bool {
        self.queue.as_ref().is_some_and(ib::SendQueue::can_reclaim)
    }

    /// Frees the slot of the oldest completed message.
    #[inline]
    pub(crate) fn retire(&mut self) -> Option<Retired<D>> {
        let buffer = self.queue.as_mut()?.reclaim()?;
        let mut slot = self.pending.pop()?;
        slot.buffer = Some(buffer);

        let (receipt, kind) = (slot.draft.receipt(), slot.kind);
        let wake = self.pool(kind).put(slot);
        Some(Retired {
            receipt,
            kind,
            wake,
        })
    }

    /// Drops the oldest pending slot, whose buffer went with the QP.
    pub(crate) fn abandon_oldest(&mut self) -> Option<D::Receipt> {
        Some(self.pending.pop()?.draft.receipt())
    }

    /// Returns the place of the last posted request.
    pub(crate) fn last_ticket(&self) -> Ticket {
        Ticket(self.queue.as_ref().map_or(0, ib::SendQueue::posted))
    }

    /// Returns whether the device holds a request at or before `ticket`.
    pub(crate) fn is_outstanding(&self, ticket: Ticket) -> bool {
        self.queue
            .as_ref()
            .is_some_and(|q| q.completed() < ticket.0)
    }

    pub(crate) fn has_succeeded(&self, ticket: Ticket) -> bool {
        self.succeeded >= ticket.0
    }

    /// Returns the number of the oldest request that the device holds.
    pub(crate) fn oldest_outstanding(&self) -> Option<u64> {
        let queue = self.queue.as_ref()?;
        (queue.completed() != queue.posted()).then(|| queue.completed())
    }
}
