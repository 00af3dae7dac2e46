// SPDX-License-Identifier: GPL-2.0

//! A send queue for messages that carry their own requests.

use super::{
    qp::Shared,
    request_id::{
        QueueId,
        TAG_MASK, //
    },
    Message,
    MessageList,
    Outgoing,
    SendBuffer,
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
    mem::ManuallyDrop,
    ptr, //
};

const SIGNALED: c_int = bindings::ib_send_flags_IB_SEND_SIGNALED as c_int;

/// The send queue of an RC [`Qp`](super::Qp), for [`Message`]s.
///
/// Unlike a [`SendQueue`](super::SendQueue) it copies nothing and has no table, so any number of
/// messages can wait outside it, in whatever order their owner likes.
///
/// End it with [`MessageQueue::close`]. Dropping it leaks the messages that the device holds.
///
/// # Invariants
///
/// - Messages are numbered, modulo 2^32. `held` has those from `reclaimed` to `posted`, and the
///   device holds none before `completed`.
/// - `room` and the requests of `held` add up to no more than the QP's depth.
///
/// # Examples
///
/// ```
/// use kernel::ib::{MessageList, MessageQueue, SendCompletion};
///
/// fn greet(queue: &mut MessageQueue<(), u32>) -> Result {
///     let mut message = queue.message(5, (), GFP_KERNEL)?;
///     message.bytes().copy_from_slice(b"hello");
///
///     let mut waiting = MessageList::new();
///     waiting.push(message.seal(5, 7));
///     queue.post(&mut waiting, 0).map(drop)
/// }
///
/// fn reap(queue: &mut MessageQueue<(), u32>, completion: SendCompletion) -> Result<u32> {
///     queue.complete(completion)?;
///     let (_to_use_again, receipt) = queue.reclaim().ok_or(EAGAIN)?.finish();
///     Ok(receipt)
/// }
/// ```
pub struct MessageQueue<L, R> {
    held: ManuallyDrop<MessageList<L, R>>,
    reclaimed: u32,
    completed: u32,
    posted: u32,
    /// The messages of a chain that the device refused, for which no completion need come.
    refused: u32,
    room: u32,
    id: QueueId,
    qp: Arc<Shared>,
}

impl<L, R> MessageQueue<L, R> {
    pub(super) fn new(qp: Arc<Shared>) -> Result<Self> {
        // INVARIANT: The queue is empty.
        Ok(Self {
            held: ManuallyDrop::default(),
            reclaimed: 0,
            completed: 0,
            posted: 0,
            refused: 0,
            room: qp.limits.send_depth,
            id: QueueId::for_sends()?,
            qp,
        })
    }

    /// Makes a message of `capacity` zeroed bytes for this queue. It goes inline if they all fit.
    pub fn message(&self, capacity: usize, label: L, flags: Flags) -> Result<Message<L, R>> {
        self.message_with_scratch(capacity, 0, label, flags)
    }

    /// Like [`MessageQueue::message`], with room for copies of `scratch` bytes of writes. That is
    /// quicker than mapping them, above all behind an IOMMU, and lets the shortest go inline.
    pub fn message_with_scratch(
        &self,
        capacity: usize,
        scratch: usize,
        label: L,
        flags: Flags,
    ) -> Result<Message<L, R>> {
        let len = capacity.checked_add(scratch).ok_or(EINVAL)?;
        let buffer = SendBuffer::with_flags(self.qp.pd.device(), len, flags)?;
        let home = (self.id, self.qp.pd.local_dma_key());
        Message::new(home, buffer, capacity as u32, self.qp.limits, label, flags)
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
    pub fn post(&mut self, waiting: &mut MessageList<L, R>, reserve: u32) -> Result<u32> {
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
                if (*parts).queue != self.id {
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
        if self.refused != 0 {
            return Err(EIO);
        }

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
            self.refused = number.wrapping_sub(self.posted);
        }
        // INVARIANT: The chain has moved to `held`.
        self.posted = number;
        self.room -= offered - room;
        result.map(|()| offered - room)
    }

    /// Completes a request, and with it the ones before it. Returns how it ended.
    ///
    /// After an error, the earlier requests may or may not have been carried out.
    #[inline]
    pub fn complete(&mut self, completion: SendCompletion) -> Result<Status, Unexpected> {
        let tag = self.id.tag_of(completion.id).ok_or(Unexpected::Unknown)?;
        let before = (tag >> 1).wrapping_sub(self.completed) & (TAG_MASK >> 1);
        if before >= self.posted.wrapping_sub(self.completed) {
            return Err(Unexpected::Unknown);
        }
        // INVARIANT: A send queue completes in order, and a message with its last request.
        self.completed = self.completed.wrapping_add(before + (tag & 1));
        Ok(completion.status)
    }

    /// Takes back the oldest completed message, and frees its room.
    #[inline]
    pub fn reclaim(&mut self) -> Option<Outgoing<L, R>> {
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
    /// The QP's handle and its receive queue must be gone. If they are not, or if the driver fails
    /// to destroy it, the messages are leaked.
    pub fn close(self) -> MessageList<L, R> {
        match Shared::destroy(self.qp) {
            true => ManuallyDrop::into_inner(self.held),
            false => MessageList::new(),
        }
    }
}
