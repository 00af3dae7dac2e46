// SPDX-License-Identifier: GPL-2.0

//! The sending side of a link: what its send lock protects. Nothing here sleeps or calls out.

use crate::{
    batching::Batcher,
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
    sizes::{
        Depth,
        MAX_WRITES, //
    },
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
    prelude::*,
    sync::aref::ARef, //
};

/// A place in the send queue. It is never reused, so a late completion cannot pass for a later one.
#[derive(Clone, Copy)]
pub(crate) struct Ticket(u64);

/// A message that is done with. Its slot is free again.
pub(crate) struct Retired<D: Draft> {
    pub(crate) receipt: D::Receipt,
    pub(crate) kind: Kind,
    pub(crate) wake: Wake,
}

/// After any of its methods fails to post, the caller must set `broken` before it unlocks: part of
/// a chain may be left in the queue, with no completion to come for it.
pub(crate) struct Sender<D> {
    /// There from RTS until the link is closed.
    queue: Option<ib::SendQueue<ib::Rc>>,
    /// By [`Kind`].
    pools: [Pool<KBox<Slot<D>>>; 3],
    /// The slots of sent messages, in the order in which their buffers come back.
    pending: Fifo<KBox<Slot<D>>>,
    pub(crate) batcher: Batcher,
    /// The end of the last chain that the device took whole.
    signalled: u64,
    /// How many requests are known to have been carried out. It stops at the first error.
    succeeded: u64,
    errored: bool,
    /// Nothing more may be posted.
    pub(crate) broken: bool,
    /// How many callers wait on a [`Ticket`], or for the slots to be free.
    pub(crate) watchers: u32,
    pub(crate) counters: Counters,
    device: ARef<ib::Device>,
}

impl<D: Draft> Sender<D> {
    pub(crate) fn new(device: &ib::Device, slots: Depth, long_messages: bool) -> Result<Self> {
        let pool = |kind, depth: Depth| {
            let make = |index| Slot::new(device, kind, index, GFP_KERNEL);
            Pool::new(depth.least as usize, depth.most as usize, make)
        };

        Ok(Self {
            queue: None,
            pools: [
                pool(Kind::Shared, slots)?,
                pool(Kind::Control, Depth::fixed(1))?,
                pool(Kind::Long, Depth::fixed(long_messages.into()))?,
            ],
            pending: Fifo::new(slots.most as usize + 2)?,
            batcher: Batcher::default(),
            signalled: 0,
            succeeded: 0,
            errored: false,
            broken: false,
            watchers: 0,
            counters: Counters::new(),
            device: device.into(),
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
        &mut self.pools[kind as usize]
    }

    /// Makes one more shared slot, if the link may have it and memory is at hand.
    pub(crate) fn grow(&mut self) -> Option<KBox<Slot<D>>> {
        self.pools[Kind::Shared as usize]
            .grow(|index| Slot::new(&self.device, Kind::Shared, index, GFP_NOWAIT))
    }

    /// Sends the slot's writes and `len` bytes of its message, now or with the next chain.
    #[inline]
    pub(crate) fn send(
        &mut self,
        mut slot: KBox<Slot<D>>,
        len: usize,
        on_post: impl FnOnce(u32),
    ) -> Result<Ticket, (Error, KBox<Slot<D>>)> {
        match self.submit(&mut slot, len, on_post) {
            Ok(ticket) => {
                // The table has room for every slot.
                let _ = self.pending.push(slot);
                Ok(ticket)
            }
            Err(error) => Err((error, slot)),
        }
    }

    /// On failure, the slot has its buffer back.
    #[inline]
    fn submit(
        &mut self,
        slot: &mut Slot<D>,
        len: usize,
        on_post: impl FnOnce(u32),
    ) -> Result<Ticket> {
        let queue = self
            .queue
            .as_mut()
            .filter(|_| !self.broken)
            .ok_or(ENOLINK)?;
        let flow = D::flow(slot.message());
        let mut write_bytes = 0;
        for index in 0..MAX_WRITES {
            let Some(write) = slot.draft.write(index) else {
                break;
            };
            write_bytes += write.size();
            queue.stage_write(write)?;
            self.counters.count(Counter::WriteRequests);
        }
        let buffer = slot.buffer.take().ok_or(EINVAL)?;
        if let Err(rejected) = queue.stage_send(buffer, len) {
            slot.buffer = Some(rejected.buffer);
            return Err(rejected.error);
        }
        self.counters.count(Counter::SendRequests);
        let ticket = Ticket(queue.staged());

        if slot.kind != Kind::Shared {
            // Connections that come and go look like many, but wait for LLC replies one by one.
            self.batcher.forget_flows();
        } else if self.batcher.holds_back(flow, write_bytes) {
            return Ok(ticket);
        }
        if let Err(error) = self.post(on_post) {
            // This message is last in the chain. Any that waited before it are flushed by closing.
            slot.buffer = self.queue.as_mut().and_then(ib::SendQueue::unstage);
            return Err(error);
        }
        Ok(ticket)
    }

    pub(crate) fn register(
        &mut self,
        registration: ib::Registration,
        on_post: impl FnOnce(u32),
    ) -> Result<Ticket> {
        let queue = self
            .queue
            .as_mut()
            .filter(|_| !self.broken)
            .ok_or(ENOLINK)?;
        queue.stage_registration(registration)?;
        self.counters.count(Counter::RegRequests);
        self.post(on_post)?;
        Ok(Ticket(self.signalled))
    }

    /// Posts all that is staged as one chain, and tells `on_post` its length.
    #[inline]
    fn post(&mut self, on_post: impl FnOnce(u32)) -> Result {
        let queue = self.queue.as_mut().ok_or(ENOLINK)?;
        if let Err(error) = queue.post() {
            self.counters.count(Counter::PostErrors);
            return Err(error);
        }
        on_post((queue.posted() - self.signalled) as u32);
        self.signalled = queue.posted();
        self.batcher.posted();
        self.counters.count(Counter::SendDoorbells);
        Ok(())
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

    /// Posts the messages that waited for the chain that has just completed.
    #[inline]
    pub(crate) fn post_waiting(&mut self, on_post: impl FnOnce(u32)) -> Result {
        match self.batcher.completed() && !self.broken {
            true => self.post(on_post),
            false => Ok(()),
        }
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

    /// Returns whether any slot is taken or pending.
    pub(crate) fn has_slots_in_use(&self) -> bool {
        self.pools.iter().any(|pool| pool.in_use() != 0)
    }

    /// Returns whether a request at or before `ticket` has yet to complete.
    pub(crate) fn is_outstanding(&self, ticket: Ticket) -> bool {
        self.queue
            .as_ref()
            .is_some_and(|q| q.completed() < ticket.0)
    }

    pub(crate) fn has_succeeded(&self, ticket: Ticket) -> bool {
        self.succeeded >= ticket.0
    }

    /// Returns the number of the oldest request that the device owes a completion for.
    pub(crate) fn oldest_owed(&self) -> Option<u64> {
        let completed = self.queue.as_ref()?.completed();
        (completed < self.signalled).then_some(completed)
    }
}
