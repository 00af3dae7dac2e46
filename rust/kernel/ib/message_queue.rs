// SPDX-License-Identifier: GPL-2.0

//! The send queue of a QP.

use super::{
    buffer::SendBuffer,
    message::Parts,
    message_list::Orphans,
    qp::{
        Shared,
        MAX_DEPTH, //
    },
    request_id::{
        QueueId,
        RequestId,
        TAG_MASK, //
    },
    Message,
    MessageList,
    Outgoing,
    Rc,
    SendCompletion,
    Status,
    Unexpected, //
};
use crate::{
    alloc::Flags,
    bindings,
    error::to_result,
    prelude::*,
    sync::Arc, //
};
use core::{
    marker::PhantomData,
    ptr, //
};

const SIGNALED: c_int = bindings::ib_send_flags_IB_SEND_SIGNALED as c_int;

/// A queue takes new ids after this many messages. The longest chain still fits in the old ones.
const MESSAGES_PER_ID: u32 = 1 << 26;
const _: () = assert!(MESSAGES_PER_ID + MAX_DEPTH <= TAG_MASK >> 1);

/// The send queue of a [`Qp`](super::Qp) of transport `T`.
///
/// It copies nothing and has no table, so any number of [`Message`]s can wait outside it, in
/// whatever order their owner likes. The [module's overview](super) has an example.
///
/// [`MessageQueue::close`] gives back the messages that are left. A queue that is dropped leaves
/// them to the QP, which drops them, receipts and all, once the device has let go.
///
/// # Invariants
///
/// - Messages are numbered, modulo 2^32. `held` has those from `reclaimed` to `posted`, and the
///   device holds none before `completed`.
/// - No two messages are ever posted under one id, so a completion that its owner keeps cannot pass
///   for a later one. Those from number 0 on have ids from `id`, and the `earlier.1` before them
///   from `earlier.0`.
/// - `room` and the requests of `held` add up to no more than the QP's depth.
/// - `L` and `R` are `Send` and `'static`.
pub struct MessageQueue<L, R, T = Rc> {
    held: MessageList<L, R, T>,
    reclaimed: u32,
    completed: u32,
    posted: u32,
    /// Once `posted` reaches this, a post starts with [`MessageQueue::renumber`].
    limit: u32,
    /// The messages of a chain that the device refused, for which no completion need come.
    refused: u32,
    room: u32,
    id: QueueId,
    earlier: (QueueId, u32),
    /// The first `id`, which marks the queue's messages.
    name: QueueId,
    pub(super) qp: Arc<Shared>,
    /// Keeps the lifetimes in `L` and `R` from being shortened.
    _invariant: PhantomData<fn(L, R)>,
}

impl<L, R> MessageQueue<L, R> {
    /// Like [`MessageQueue::message`], with room for copies of `scratch` bytes of writes. That is
    /// quicker than mapping them, above all behind an IOMMU, and lets the shortest go inline.
    pub fn message_with_scratch(
        &self,
        capacity: usize,
        scratch: usize,
        label: L,
        flags: Flags,
    ) -> Result<Message<L, R>> {
        self.allocate(capacity, scratch, label, flags)
    }
}

impl<L, R, T> MessageQueue<L, R, T> {
    pub(super) fn new(qp: Arc<Shared>) -> Result<Self>
    where
        L: Send + 'static,
        R: Send + 'static,
    {
        let id = QueueId::for_sends()?;
        // INVARIANT: The queue is empty.
        Ok(Self {
            held: MessageList::new(),
            reclaimed: 0,
            completed: 0,
            posted: 0,
            limit: MESSAGES_PER_ID,
            refused: 0,
            room: qp.limits.send_depth,
            id,
            earlier: (id, 0),
            name: id,
            qp,
            _invariant: PhantomData,
        })
    }

    /// Makes a message of `capacity` zeroed bytes for this queue. It goes inline if they all fit.
    pub fn message(&self, capacity: usize, label: L, flags: Flags) -> Result<Message<L, R, T>> {
        self.allocate(capacity, 0, label, flags)
    }

    fn allocate(
        &self,
        capacity: usize,
        scratch: usize,
        label: L,
        flags: Flags,
    ) -> Result<Message<L, R, T>> {
        let len = capacity.checked_add(scratch).ok_or(EINVAL)?;
        let buffer = SendBuffer::new(self.qp.pd.device(), len, flags)?;
        let home = (self.name, self.qp.pd.local_dma_key());
        Message::new(home, buffer, capacity as u32, self.qp.limits, label, flags)
    }

    /// Fails with `EXDEV` if `message` is another queue's.
    pub(super) fn require_own(&self, message: &Message<L, R, T>) -> Result {
        // SAFETY: The parts of a message are valid.
        let queue = unsafe { (*message.0.as_ptr()).queue };
        (queue == self.name).then_some(()).ok_or(EXDEV)
    }

    /// Returns whether `completion` names this queue, for when several share a CQ.
    #[inline]
    pub fn owns(&self, completion: &SendCompletion) -> bool {
        self.number_of(completion.id).is_some()
    }

    /// Returns how many more requests the queue takes. A message has one, and one for each write.
    #[inline]
    pub fn room(&self) -> u32 {
        self.room
    }

    /// Returns whether the device owes a completion.
    #[inline]
    pub fn is_owed(&self) -> bool {
        self.posted.wrapping_sub(self.completed) > self.refused
    }

    /// Posts messages from the front of `waiting`, for as long as `reserve` requests stay free.
    ///
    /// They make one chain, with one doorbell and one completion. Returns how many requests it has.
    ///
    /// Fails with `EXDEV` if one is another queue's, and posts none then. After any other error the
    /// queue keeps the chain, of which the device may have taken a part, and posts nothing more.
    #[inline]
    pub fn post(&mut self, waiting: &mut MessageList<L, R, T>, reserve: u32) -> Result<u32> {
        if self.posted >= self.limit {
            self.renumber()?;
        }
        let offered = self.room.saturating_sub(reserve);
        let (mut room, mut number) = (offered, self.posted);
        let mut first = ptr::null_mut();
        let mut link = &raw mut first;
        let (mut next, mut last) = (waiting.head, None);

        while let Some(message) = next {
            let parts = message.as_ptr();
            // SAFETY: The list owns the parts, and is borrowed exclusively. `link` points to
            // `first`, or into the message before.
            unsafe {
                let Some(left) = room.checked_sub((*parts).requests) else {
                    break;
                };
                if (*parts).queue != self.name {
                    return Err(EXDEV);
                }
                // The low bit tells a message's last request from its writes.
                let id = self.id.request(number << 1).0;
                for write in &mut (*parts).writes {
                    write.wr.__bindgen_anon_1.wr_id = id;
                }
                (*parts).last.header.__bindgen_anon_1.wr_id = id | 1;
                *link = (*parts).first;
                link = &raw mut (*parts).last.header.next;
                (room, next) = (left, (*parts).next);
            }
            (number, last) = (number.wrapping_add(1), Some(message));
        }
        let Some(last) = last else { return Ok(0) };

        // SAFETY: `last` is in the list, and `link` points into it. The QP is valid and has reached
        // RTS. The chain fits the queue, and its messages, which are this queue's, stay in `held`
        // until their completion or the QP's end.
        let result = to_result(unsafe {
            *link = ptr::null_mut();
            (*last.as_ptr()).last.header.send_flags |= SIGNALED;
            waiting.move_to(last, &mut self.held);
            bindings::ib_post_send(self.qp.raw, first, ptr::null_mut())
        });
        if result.is_err() {
            (self.refused, self.limit) = (number.wrapping_sub(self.posted), 0);
        }
        // INVARIANT: The chain has moved to `held`.
        self.posted = number;
        self.room -= offered - room;
        result.map(|()| offered - room)
    }

    /// Takes new ids, and makes the next message number 0. Fails once a chain has been refused.
    #[cold]
    fn renumber(&mut self) -> Result {
        if self.refused != 0 {
            return Err(EIO);
        }
        let id = core::mem::replace(&mut self.id, QueueId::for_sends()?);
        let count = core::mem::take(&mut self.posted);
        // INVARIANT: All numbers move alike. The queue holds too few messages for any to have
        // the ids that are forgotten here.
        self.earlier = (id, count);
        self.completed = self.completed.wrapping_sub(count);
        self.reclaimed = self.reclaimed.wrapping_sub(count);
        Ok(())
    }

    /// Returns the number of the message that `id` stands for.
    #[inline]
    fn number_of(&self, id: RequestId) -> Option<u32> {
        if let Some(tag) = self.id.tag_of(id) {
            return Some(tag >> 1);
        }
        let (number, count) = (self.earlier.0.tag_of(id)? >> 1, self.earlier.1);
        (number < count).then_some(number.wrapping_sub(count))
    }

    /// Completes a request, and with it the ones before it. Returns how it ended.
    ///
    /// After an error, the earlier requests may or may not have been carried out.
    #[inline]
    pub fn complete(&mut self, completion: SendCompletion) -> Result<Status, Unexpected> {
        let number = self.number_of(completion.id).ok_or(Unexpected::Unknown)?;
        let before = number.wrapping_sub(self.completed);
        if before >= self.posted.wrapping_sub(self.completed) {
            return Err(Unexpected::Unknown);
        }
        let is_last = completion.id.0 as u32 & 1;
        // INVARIANT: A send queue completes in order, and a message with its last request.
        self.completed = self.completed.wrapping_add(before + is_last);
        Ok(completion.status)
    }

    /// Takes back the oldest completed message, and frees its room.
    #[inline]
    pub fn reclaim(&mut self) -> Option<Outgoing<L, R, T>> {
        if self.reclaimed == self.completed {
            return None;
        }
        let message = self.held.pop()?;
        // INVARIANT: The message has left `held`.
        self.reclaimed = self.reclaimed.wrapping_add(1);
        self.room += message.requests();
        Some(message)
    }

    /// Destroys the QP, and takes back every message that was not reclaimed. Sleeps.
    ///
    /// The QP's handle and its ring must be gone. If they are not, or if the driver fails to
    /// destroy it, the device may still read the messages that have not completed. Those come back
    /// with their labels and receipts but an empty buffer, and their memory is leaked. So is any
    /// region or address handle of theirs, and then the device can never be removed.
    pub fn close(mut self) -> MessageList<L, R, T> {
        let (left, qp) = (core::mem::take(&mut self.held), self.qp.clone());
        let completed = self.completed.wrapping_sub(self.reclaimed) as usize;
        drop(self);
        if !Shared::destroy(qp) {
            // SAFETY: The list owns the parts, and their queue is gone.
            unsafe {
                core::iter::successors(left.head, |parts| (*parts.as_ptr()).next)
                    .skip(completed)
                    .for_each(|parts| Parts::leak_memory(parts.as_ptr()));
            }
        }
        left
    }
}

impl<L, R, T> Drop for MessageQueue<L, R, T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariants.
        if let Some(orphans) = unsafe { Orphans::adopt(&mut self.held) } {
            // A QP has only ever one send queue, so the place is free.
            self.qp.abandoned.sends.populate(orphans);
        }
    }
}
