// SPDX-License-Identifier: GPL-2.0

//! The bookkeeping of a queue on which every request has a completion of its own.

use super::{
    qp::MAX_DEPTH,
    request_id::{
        QueueId,
        RequestId, //
    },
    Unexpected, //
};
use crate::{
    bindings,
    error::to_result,
    prelude::*, //
};
use core::ptr;

/// How much a queue has handed to its device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PostCounts {
    /// The requests that the device took.
    pub requests: u64,
    /// The posts in which it took any.
    pub doorbells: u64,
}

/// A C work request with one segment.
pub(super) trait Request: Zeroable {
    fn set_id(&mut self, id: RequestId);

    fn link(&mut self, segment: *mut bindings::ib_sge, next: *mut Self);
}

/// A request `R`, and what it keeps from being freed.
pub(super) struct Entry<R, H> {
    pub(super) request: R,
    pub(super) segment: bindings::ib_sge,
    /// The entry's index, plus [`MAX_DEPTH`] for each use, so that a repeated completion is told
    /// from the next one.
    tag: u32,
    posted: bool,
    held: Option<H>,
}

// SAFETY: The pointers in a request are followed only by the driver, during a post.
unsafe impl<R: Request, H: Send> Send for Entry<R, H> {}

// SAFETY: Nothing is changed through a shared reference.
unsafe impl<R: Request, H: Sync> Sync for Entry<R, H> {}

/// Requests that are staged, posted as a chain, and completed in any order.
///
/// # Invariants
///
/// - Each index of `entries` is in `free`, is in `staged`, or has `posted` set: just one of these.
///   Both lists have room for every index.
/// - The device holds no request whose entry does not have `posted` set.
pub(super) struct Table<R, H> {
    entries: KVVec<Entry<R, H>>,
    free: KVVec<u32>,
    staged: KVVec<u32>,
    id: QueueId,
    pub(super) counts: PostCounts,
}

impl<R: Request, H> Table<R, H> {
    /// `depth` is at most [`MAX_DEPTH`], and every segment is under `local_key`.
    pub(super) fn new(id: QueueId, depth: u32, local_key: u32) -> Result<Self> {
        let mut entries = KVVec::with_capacity(depth as usize, GFP_KERNEL)?;
        let mut free = KVVec::with_capacity(depth as usize, GFP_KERNEL)?;
        for index in 0..depth {
            free.push_within_capacity(depth - 1 - index)?;
            entries.push_within_capacity(Entry {
                request: pin_init::zeroed(),
                segment: bindings::ib_sge {
                    lkey: local_key,
                    ..pin_init::zeroed()
                },
                tag: index,
                posted: false,
                held: None,
            })?;
        }

        // INVARIANT: Every index is free.
        Ok(Self {
            entries,
            free,
            staged: KVVec::with_capacity(depth as usize, GFP_KERNEL)?,
            id,
            counts: PostCounts::default(),
        })
    }

    #[inline]
    pub(super) fn staged(&self) -> usize {
        self.staged.len()
    }

    #[inline]
    pub(super) fn outstanding(&self) -> usize {
        self.entries.len() - self.free.len() - self.staged.len()
    }

    #[inline]
    pub(super) fn owns(&self, id: RequestId) -> bool {
        self.id.tag_of(id).is_some()
    }

    /// Stages a request that `fill` prepares. If the queue is full, `held` comes back untouched.
    #[inline]
    pub(super) fn stage(
        &mut self,
        mut held: H,
        fill: impl FnOnce(&mut Entry<R, H>, &mut H),
    ) -> Result<(), H> {
        let Some(index) = self.free.pop() else {
            return Err(held);
        };
        // INVARIANT: The index moves from `free` to `staged`, which has room for it.
        let _ = self.staged.push_within_capacity(index);
        // SAFETY: `free` holds only indices of `entries`.
        let entry = unsafe { self.entries.get_unchecked_mut(index as usize) };
        entry.tag = entry.tag.wrapping_add(MAX_DEPTH);
        entry.request.set_id(self.id.request(entry.tag));
        fill(entry, &mut held);
        entry.held = Some(held);
        Ok(())
    }

    /// Chains the staged requests, and gives `verb` the first and a place for the one it refuses.
    #[inline]
    pub(super) fn post(&mut self, verb: impl FnOnce(*const R, *mut *const R) -> c_int) -> Result {
        let entries = self.entries.as_mut_ptr();
        let mut first = ptr::null_mut();
        for &index in self.staged.iter().rev() {
            // SAFETY: `staged` holds only indices of `entries`, which is not borrowed.
            unsafe {
                let entry = entries.add(index as usize);
                (*entry).posted = true;
                (*entry).request.link(&raw mut (*entry).segment, first);
                first = &raw mut (*entry).request;
            }
        }
        if first.is_null() {
            return Ok(());
        }

        // Some drivers leave this alone when they refuse a chain as a whole.
        let mut refused = first.cast_const();
        let result = to_result(verb(first, &mut refused));

        // INVARIANT: What the device took leaves `staged`, and the rest loses `posted`.
        let offered = self.staged.len();
        match result {
            Ok(()) => self.staged.clear(),
            Err(_) => self.keep_staged_from(refused),
        }
        let taken = offered - self.staged.len();
        self.counts.requests += taken as u64;
        self.counts.doorbells += u64::from(taken != 0);
        result
    }

    /// Takes back the request that was staged last.
    pub(super) fn unstage(&mut self) -> Option<H> {
        let index = self.staged.pop()?;
        // INVARIANT: The index moves from `staged` to `free`, which has room for it.
        let _ = self.free.push_within_capacity(index);
        self.entries.get_mut(index as usize)?.held.take()
    }

    /// Takes back the request that the device has completed as `id`.
    #[inline]
    pub(super) fn complete(&mut self, id: RequestId) -> Result<H, Unexpected> {
        let queue = self.id;
        let index = queue.tag_of(id).ok_or(Unexpected::Unknown)? % MAX_DEPTH;
        let entry = self
            .entries
            .get_mut(index as usize)
            .filter(|entry| entry.posted && queue.request(entry.tag).0 == id.0)
            .ok_or(Unexpected::Unknown)?;
        let held = entry.held.take().ok_or(Unexpected::Unknown)?;

        // INVARIANT: The device has finished with the request, and `free` has room for its index.
        entry.posted = false;
        let _ = self.free.push_within_capacity(index);
        Ok(held)
    }

    /// Empties the table. The caller must keep the result until the device has let go.
    pub(super) fn abandon(&mut self) -> KVVec<Entry<R, H>> {
        // INVARIANT: No index is left.
        self.free.clear();
        self.staged.clear();
        core::mem::take(&mut self.entries)
    }

    /// For a pointer that is not in the chain, the device is taken to hold all of it.
    #[cold]
    fn keep_staged_from(&mut self, refused: *const R) {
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

#[macros::kunit_tests(rust_ib_table)]
mod tests {
    use super::*;

    type Numbers = Table<bindings::ib_recv_wr, u32>;

    fn staged(count: u32) -> Result<Numbers> {
        let mut table = Numbers::new(QueueId::for_receives()?, count, 0)?;
        for number in 0..count {
            table.stage(number, |_, _| ()).map_err(|_| ENOSPC)?;
        }
        Ok(table)
    }

    #[test]
    fn chain_refused_in_silence_stays_staged() -> Result {
        let mut table = staged(3)?;
        assert_eq!(table.post(|_, _| EIO.to_errno()), Err(EIO));
        assert_eq!((table.staged(), table.outstanding()), (3, 0));
        assert_eq!(table.counts, PostCounts::default());
        Ok(())
    }

    #[test]
    fn stray_bad_request_frees_nothing() -> Result {
        let mut table = staged(3)?;
        let result = table.post(|_, refused| {
            // SAFETY: `refused` is valid for writing during the call.
            unsafe { refused.write(ptr::null()) };
            EIO.to_errno()
        });
        assert_eq!(result, Err(EIO));
        assert_eq!((table.unstage(), table.outstanding()), (None, 3));
        Ok(())
    }

    #[test]
    fn completion_counts_once_and_only_after_the_post() -> Result {
        let mut table = staged(1)?;
        let id = table.id.request(MAX_DEPTH);
        assert_eq!(table.complete(id), Err(Unexpected::Unknown));
        table.post(|_, _| 0)?;
        assert_eq!(table.complete(id), Ok(0));

        assert_eq!(table.stage(1, |_, _| ()), Ok(()));
        table.post(|_, _| 0)?;
        assert_eq!(table.complete(id), Err(Unexpected::Unknown));
        Ok(())
    }
}
