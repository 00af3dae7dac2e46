// SPDX-License-Identifier: GPL-2.0

//! The receive queue of a QP.

use super::{
    qp::{
        Shared,
        MAX_DEPTH, //
    },
    request_id::QueueId,
    RecvBuffer,
    RecvCompletion,
    Rejected,
    Status,
    Unexpected, //
};
use crate::{
    bindings,
    error::to_result,
    prelude::*,
    sync::Arc, //
};
use core::ptr;

/// A request and the buffer that it owns.
pub(super) struct Entry {
    request: bindings::ib_recv_wr,
    segment: bindings::ib_sge,
    /// The entry's index, plus [`MAX_DEPTH`] for each use, so that a repeated completion is told
    /// from the next one.
    tag: u32,
    posted: bool,
    buffer: Option<RecvBuffer>,
}

// SAFETY: The pointers in a request are followed only by the driver, during a post.
unsafe impl Send for Entry {}

// SAFETY: Nothing is changed through a shared reference.
unsafe impl Sync for Entry {}

/// The receive queue of a [`Qp`](super::Qp).
///
/// Buffers are staged one by one, and [`RecvQueue::post`] hands them all to the device with one
/// doorbell. Each comes back with its own completion.
///
/// # Invariants
///
/// - Each index of `entries` is in `free`, is in `staged`, or has `posted` set: just one of these.
///   Both lists have room for every index.
/// - The device holds no request whose entry does not have `posted` set.
pub struct RecvQueue {
    entries: KVVec<Entry>,
    free: KVVec<u32>,
    staged: KVVec<u32>,
    id: QueueId,
    qp: Arc<Shared>,
}

impl RecvQueue {
    pub(super) fn new(qp: Arc<Shared>) -> Result<Self> {
        let depth = qp.limits.recv_depth;
        let mut entries = KVVec::with_capacity(depth as usize, GFP_KERNEL)?;
        let mut free = KVVec::with_capacity(depth as usize, GFP_KERNEL)?;
        for index in 0..depth {
            free.push_within_capacity(depth - 1 - index)?;
            entries.push_within_capacity(Entry {
                request: bindings::ib_recv_wr {
                    num_sge: 1,
                    ..pin_init::zeroed()
                },
                segment: bindings::ib_sge {
                    lkey: qp.pd.local_dma_key(),
                    ..pin_init::zeroed()
                },
                tag: index,
                posted: false,
                buffer: None,
            })?;
        }

        // INVARIANT: Every index is free.
        Ok(Self {
            entries,
            free,
            staged: KVVec::with_capacity(depth as usize, GFP_KERNEL)?,
            id: QueueId::for_receives()?,
            qp,
        })
    }

    /// Returns how many buffers wait for the next [`RecvQueue::post`].
    #[inline]
    pub fn staged(&self) -> usize {
        self.staged.len()
    }

    /// Returns how many buffers the device holds.
    #[inline]
    pub fn outstanding(&self) -> usize {
        self.entries.len() - self.free.len() - self.staged.len()
    }

    /// Stages a buffer.
    ///
    /// Fails with `ENOSPC` if the queue is full, and `EXDEV` if the buffer is another device's.
    #[inline]
    pub fn stage(&mut self, mut buffer: RecvBuffer) -> Result<(), Rejected<RecvBuffer>> {
        let placed = buffer
            .give_to_device(self.qp.pd.device())
            .and_then(|address| Ok((address, self.free.pop().ok_or(ENOSPC)?)));
        let (address, index) = match placed {
            Ok(placed) => placed,
            Err(error) => return Err(Rejected { error, buffer }),
        };

        // INVARIANT: The index moves from `free` to `staged`, which has room for it.
        let _ = self.staged.push_within_capacity(index);
        // SAFETY: `free` holds only indices of `entries`.
        let entry = unsafe { self.entries.get_unchecked_mut(index as usize) };
        entry.tag = entry.tag.wrapping_add(MAX_DEPTH);
        entry.request.__bindgen_anon_1.wr_id = self.id.request(entry.tag).0;
        entry.segment.addr = address;
        entry.segment.length = buffer.capacity() as u32;
        entry.buffer = Some(buffer);
        Ok(())
    }

    /// Hands the staged buffers to the device.
    ///
    /// On an error, the device keeps the buffers before the one it refused. The others are still
    /// staged: post them again, or take them back with [`RecvQueue::unstage`].
    pub fn post(&mut self) -> Result {
        let entries = self.entries.as_mut_ptr();
        let mut first = ptr::null_mut();
        for &index in self.staged.iter().rev() {
            // SAFETY: `staged` holds only indices of `entries`, which is not borrowed.
            unsafe {
                let entry = entries.add(index as usize);
                (*entry).posted = true;
                (*entry).request.sg_list = &raw mut (*entry).segment;
                (*entry).request.next = first;
                first = &raw mut (*entry).request;
            }
        }
        if first.is_null() {
            return Ok(());
        }

        // Some drivers leave this alone when they refuse a chain as a whole.
        let mut refused = first.cast_const();
        // SAFETY: The QP is valid and has reached INIT. The chain is well formed, fits the queue,
        // and names only buffers that stay here until their completion or the QP's end.
        let result = to_result(unsafe { bindings::ib_post_recv(self.qp.raw, first, &mut refused) });

        // INVARIANT: What the device took leaves `staged`, and the rest loses `posted`.
        match result {
            Ok(()) => self.staged.clear(),
            Err(_) => self.keep_staged_from(refused),
        }
        result
    }

    /// Takes back the buffer that was staged last.
    pub fn unstage(&mut self) -> Option<RecvBuffer> {
        let index = self.staged.pop()?;
        // INVARIANT: The index moves from `staged` to `free`, which has room for it.
        let _ = self.free.push_within_capacity(index);
        self.entries.get_mut(index as usize)?.buffer.take()
    }

    /// Completes a request. Returns its buffer, which holds the message, and how it ended.
    #[inline]
    pub fn complete(
        &mut self,
        completion: RecvCompletion,
    ) -> Result<(RecvBuffer, Status), Unexpected> {
        let id = self.id;
        let index = id.tag_of(completion.id).ok_or(Unexpected::Unknown)? % MAX_DEPTH;
        let entry = self
            .entries
            .get_mut(index as usize)
            .filter(|entry| entry.posted && id.request(entry.tag).0 == completion.id.0)
            .ok_or(Unexpected::Unknown)?;
        let mut buffer = entry.buffer.take().ok_or(Unexpected::Unknown)?;

        // INVARIANT: The device has finished with the request, and `free` has room for its index.
        entry.posted = false;
        let _ = self.free.push_within_capacity(index);

        let mut status = completion.status;
        if status.is_success() && buffer.take_from_device(completion.len as usize).is_err() {
            status = Status::LOCAL_LENGTH;
        }
        Ok((buffer, status))
    }

    /// For a pointer that is not in the chain, the device is taken to hold all of it.
    #[cold]
    fn keep_staged_from(&mut self, refused: *const bindings::ib_recv_wr) {
        let mut reached = false;
        self.staged.retain(|&mut index| {
            if let Some(entry) = self.entries.get_mut(index as usize) {
                reached |= ptr::eq(&entry.request, refused);
                entry.posted = !reached;
            }
            reached
        });
    }
}

impl Drop for RecvQueue {
    fn drop(&mut self) {
        // A QP has only ever one receive queue, so the place is free.
        let entries = core::mem::take(&mut self.entries);
        self.qp.abandoned_receives.populate(entries);
    }
}
