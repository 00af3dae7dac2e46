// SPDX-License-Identifier: GPL-2.0

//! The receive queue of a QP or an SRQ.

use super::{
    buffer::Mapping,
    qp::{
        Shared,
        MAX_DEPTH, //
    },
    request_id::{
        QueueId,
        RequestId,
        TAG_MASK, //
    },
    NoSrq,
    OnSrq,
    Pd,
    RecvCompletion,
    Rejected,
    Srq,
    Status,
    Unexpected, //
};
use crate::{
    bindings,
    error::to_result,
    prelude::*,
    sync::Arc, //
};
use core::{
    marker::PhantomData,
    ptr, //
};

type Request = bindings::ib_recv_wr;

/// # Invariants
///
/// It stays in its box, and `request` points to `segments`.
struct Receive {
    request: Request,
    segments: [bindings::ib_sge; 2],
    head: Mapping<false>,
    /// Of the last message, or 0 if that failed.
    len: u32,
    status: Status,
    /// On an SRQ, where its place in the ring does not tell: the device holds it.
    is_posted: bool,
}

// SAFETY: The pointers in a request are followed only during a post.
unsafe impl Send for Receive {}

// SAFETY: Nothing is changed through a shared reference.
unsafe impl Sync for Receive {}

impl Receive {
    /// Returns the id that it was last posted with.
    #[inline]
    fn id(&self) -> RequestId {
        // SAFETY: Any bits are a valid `u64`.
        RequestId(unsafe { self.request.__bindgen_anon_1.wr_id })
    }

    /// Gives its head to the device, and returns its request, which `next` follows.
    #[inline]
    fn link(&mut self, id: RequestId, next: *mut Request) -> *mut Request {
        self.head.sync_for_device(self.len as usize);
        self.request.__bindgen_anon_1.wr_id = id.0;
        self.request.next = next;
        &raw mut self.request
    }

    /// Takes its head back from the device, with a message of up to `longest` bytes.
    #[inline]
    fn complete(&mut self, completion: RecvCompletion, longest: u32) {
        (self.status, self.len) = (completion.status, completion.len);
        if !completion.status.is_success() || completion.len > longest {
            self.fail();
        }
        self.head.sync_for_cpu(self.len as usize);
    }

    /// Disowns a message that has an error status, or that cannot have fitted.
    #[cold]
    fn fail(&mut self) {
        if self.status.is_success() {
            self.status = Status::LOCAL_LENGTH;
        }
        self.len = 0;
    }
}

/// All that the device writes to.
#[derive(Default)]
pub(super) struct Buffers {
    /// A place is empty while its receive is out as a [`RecvBuffer`].
    receives: KVVec<Option<KBox<Receive>>>,
    tail: Option<Mapping<false>>,
}

/// What takes the requests. Each has only ever one ring.
enum Owner {
    Qp(Arc<Shared>),
    Srq(Arc<Srq>),
}

/// A message in a [`RecvRing`].
pub struct Arrival<'a> {
    /// All of it, or as much as a head holds.
    pub head: &'a [u8],
    /// The length of the whole.
    pub len: usize,
}

/// A receive that an SRQ's [`RecvRing`] has lent out. If it is dropped, the ring has one less.
pub struct RecvBuffer(KBox<Receive>);

impl RecvBuffer {
    /// Returns its message, which is empty if the receive failed.
    #[inline]
    pub fn message(&self) -> &[u8] {
        // SAFETY: The device had finished with it, and it is posted only from its ring.
        unsafe { self.0.head.bytes(self.0.len as usize) }
    }
}

/// The receives of a [`Qp`](super::Qp), or with `S` as [`OnSrq`] those of an [`Srq`].
///
/// The ring owns their buffers and requests, and posts them again and again. No method sleeps.
///
/// A QP's receives are posted, completed, taken and posted again, and every step keeps the order.
/// Each has a *head* of its own. What does not fit there goes into one *tail* that they share, so
/// rare long messages cost no room in every receive. A long message overwrites the tail of the one
/// before it: see [`RecvRing::read_tail`].
///
/// An SRQ's complete in any order, on the CQs of its QPs, and have no tail. Each is lent out as a
/// [`RecvBuffer`], so pollers that share the ring under a lock need not hold that while they read.
///
/// # Invariants
///
/// - `buffers.receives` is as long as the owner's depth. From a receive's completion to its next
///   post, its head is synced for the CPU, up to its `len`.
/// - On a QP, from the index `oldest` on, round the ring, `completed` receives are completed and
///   not taken. The device holds the next `posted`, and none of the rest.
/// - On an SRQ, the device holds the `posted` that have `is_posted` set. `returned` has the index
///   of each other one that is not lent out, and room for all. A receive's tag is its index, plus
///   `MAX_DEPTH` for each use, so that a repeated completion is told from the next one.
///
/// # Examples
///
/// ```
/// use kernel::ib::{RecvCompletion, RecvRing};
///
/// fn first_byte(ring: &mut RecvRing, completion: RecvCompletion) -> Result<u8> {
///     ring.complete(completion)?;
///     let arrival = ring.take().ok_or(EAGAIN)?.map_err(|_| EIO)?;
///     let first = arrival.head.first().copied().ok_or(ENODATA)?;
///     ring.post()?;
///     Ok(first)
/// }
/// ```
pub struct RecvRing<S = NoSrq> {
    buffers: Buffers,
    oldest: usize,
    completed: usize,
    posted: usize,
    /// How many receives have ever completed, and so the tag of the next.
    serial: u32,
    returned: KVVec<u32>,
    /// The most bytes of a head, and of a whole message.
    head_len: u32,
    longest: u32,
    /// How many of `posted` the device said that it did not take.
    refused: usize,
    id: QueueId,
    owner: Owner,
    _kind: PhantomData<S>,
}

impl<S> RecvRing<S> {
    fn new(owner: Owner, head_len: u32, tail_len: u32) -> Result<Self> {
        let (pd, depth): (&Pd, _) = match &owner {
            Owner::Qp(qp) => (&qp.pd, qp.limits.recv_depth),
            Owner::Srq(srq) => (&srq.pd, srq.depth()),
        };
        let (id, lkey) = (QueueId::for_receives()?, pd.local_dma_key());
        let map = |len: u32| Mapping::new(pd.device(), len as usize, GFP_KERNEL);
        let segment = |addr, length| bindings::ib_sge { addr, length, lkey };
        let tail = (tail_len != 0).then(|| map(tail_len)).transpose()?;
        let second = segment(tail.as_ref().map_or(0, |tail| tail.address), tail_len);

        let mut receives = KVVec::with_capacity(depth as usize, GFP_KERNEL)?;
        for index in 0..depth {
            let head = map(head_len)?;
            let receive = Receive {
                request: pin_init::zeroed(),
                segments: [segment(head.address, head_len), second],
                head,
                len: 0,
                status: Status::SUCCESS,
                is_posted: false,
            };
            let mut receive = KBox::new(receive, GFP_KERNEL)?;
            // INVARIANT: This makes the request point to its segments.
            receive.request.sg_list = receive.segments.as_mut_ptr();
            receive.request.num_sge = 1 + c_int::from(tail.is_some());
            receive.request.__bindgen_anon_1.wr_id = id.request(index).0;
            receives.push_within_capacity(Some(receive))?;
        }

        // INVARIANT: None is posted. `of_srq` fills in `returned`.
        Ok(Self {
            buffers: Buffers { receives, tail },
            oldest: 0,
            completed: 0,
            posted: 0,
            serial: 0,
            returned: KVVec::new(),
            head_len,
            longest: head_len.checked_add(tail_len).ok_or(EINVAL)?,
            refused: 0,
            id,
            owner,
            _kind: PhantomData,
        })
    }

    /// Returns how many receives there are.
    #[inline]
    pub fn depth(&self) -> usize {
        self.buffers.receives.len()
    }

    /// Returns whether the device owes a completion.
    #[inline]
    pub fn is_owed(&self) -> bool {
        self.posted > self.refused
    }

    /// Returns whether `completion` names this ring, for when several share a CQ.
    #[inline]
    pub fn owns(&self, completion: &RecvCompletion) -> bool {
        self.id.tag_of(completion.id).is_some()
    }

    /// Posts a chain. An error comes with how many requests the device took, unless it blames one
    /// that is not in the chain.
    ///
    /// # Safety
    ///
    /// `first` must start a chain of this ring's receives, none of which the device holds.
    #[inline]
    unsafe fn hand_over(&self, first: *const Request) -> Result<(), (Error, Option<usize>)> {
        // Some drivers leave this alone when they refuse a chain as a whole.
        let mut refused = first;
        // SAFETY: The owner is a QP that has reached INIT and has no SRQ, or an SRQ whose driver
        // has the verb. The chain fits it, and names only buffers that stay in the ring until their
        // completion or the owner's end.
        let result = to_result(unsafe {
            match &self.owner {
                Owner::Qp(qp) => bindings::ib_post_recv(qp.raw, first, &mut refused),
                Owner::Srq(srq) => bindings::ib_post_srq_recv(srq.raw, first, &mut refused),
            }
        });
        // SAFETY: The chain is as it was.
        result.map_err(|error| (error, unsafe { place_in_chain(first, refused) }))
    }
}

/// # Safety
///
/// `request` must start a valid chain.
#[cold]
unsafe fn place_in_chain(mut request: *const Request, wanted: *const Request) -> Option<usize> {
    let mut place = 0;
    while !request.is_null() {
        if request == wanted {
            return Some(place);
        }
        // SAFETY: The caller guarantees that each request is valid.
        request = unsafe { (*request).next };
        place += 1;
    }
    None
}

impl RecvRing {
    /// `tail_len` must be 0 unless the QP takes two segments.
    #[inline]
    pub(super) fn of_qp(qp: Arc<Shared>, head_len: u32, tail_len: u32) -> Result<Self> {
        Self::new(Owner::Qp(qp), head_len, tail_len)
    }

    /// Returns how many receives wait for the next post.
    #[inline]
    pub fn idle(&self) -> usize {
        self.depth() - self.completed - self.posted
    }

    /// Hands the idle receives to the device with one doorbell, and returns how many they were.
    ///
    /// After an error, the device may have taken some, and the ring posts nothing more.
    pub fn post(&mut self) -> Result<usize> {
        let (count, depth, id) = (self.idle(), self.depth(), self.id);
        if self.refused != 0 {
            return Err(EIO);
        }
        let mut first = ptr::null_mut();
        // Backwards from the last, which is the one before the oldest.
        let mut index = self.oldest;
        let mut tag = self.serial.wrapping_add((self.posted + count) as u32);
        for _ in 0..count {
            index = index.checked_sub(1).unwrap_or(depth - 1);
            tag = tag.wrapping_sub(1);
            // SAFETY: The index is below the depth.
            first = unsafe { self.at(index) }.link(id.request(tag), first);
        }
        if first.is_null() {
            return Ok(0);
        }

        // INVARIANT: The device is taken to hold them all, whatever it answers.
        self.posted += count;
        // SAFETY: The chain has the receives that were idle.
        let Err((error, taken)) = (unsafe { self.hand_over(first) }) else {
            return Ok(count);
        };
        self.refused = count - taken.unwrap_or(0);
        Err(error)
    }

    /// Completes the oldest posted receive, for [`RecvRing::take`].
    #[inline]
    pub fn complete(&mut self, completion: RecvCompletion) -> Result<(), Unexpected> {
        if completion.id.0 != self.id.request(self.serial).0 || self.posted == 0 {
            return Err(self.misfit(completion));
        }
        let (index, longest) = (self.index(self.completed), self.longest);
        // SAFETY: The index is below the depth.
        unsafe { self.at(index) }.complete(completion, longest);
        // INVARIANT: The device has finished with it, and its head is synced.
        self.posted -= 1;
        self.completed += 1;
        self.serial = self.serial.wrapping_add(1);
        Ok(())
    }

    /// Takes the oldest completed receive: its message, or how it failed.
    #[inline]
    pub fn take(&mut self) -> Option<Result<Arrival<'_>, Status>> {
        self.completed = self.completed.checked_sub(1)?;
        let index = self.oldest;
        // INVARIANT: It becomes the last of the idle ones.
        self.oldest = self.index(1);

        // SAFETY: The index is below the depth.
        let receive = unsafe { self.at(index) };
        let len = receive.len as usize;
        Some(match receive.status {
            Status::SUCCESS => Ok(Arrival {
                // SAFETY: The device does not hold it, and cannot while `self` is borrowed.
                head: unsafe { receive.head.bytes(len) },
                len,
            }),
            error => Err(error),
        })
    }

    /// Copies the start of the tail into `to`. Fails with `EINVAL` if it has too few bytes.
    ///
    /// They are the rest of a long message only if no later one has begun to arrive. To find one
    /// that has arrived, complete all that the CQ has, and then ask [`RecvRing::has_long_message`].
    pub fn read_tail(&mut self, to: &mut [u8]) -> Result {
        self.buffers.tail.as_mut().ok_or(EINVAL)?.copy_out(0, to)
    }

    /// Returns whether a message that is completed, and not yet taken, reaches into the tail.
    pub fn has_long_message(&self) -> bool {
        let receives = &self.buffers.receives;
        let mut waiting =
            (0..self.completed).filter_map(|nth| receives.get(self.index(nth))?.as_ref());
        waiting.any(|receive| receive.len > self.head_len)
    }

    #[cold]
    fn misfit(&self, completion: RecvCompletion) -> Unexpected {
        let skipped = |tag: u32| (tag.wrapping_sub(self.serial) & TAG_MASK) as usize;
        match self.id.tag_of(completion.id).map(skipped) {
            Some(skipped) if skipped < self.posted => Unexpected::OutOfOrder,
            _ => Unexpected::Unknown,
        }
    }

    /// # Safety
    ///
    /// `index` must be below the depth.
    #[inline]
    unsafe fn at(&mut self, index: usize) -> &mut Receive {
        // SAFETY: The caller guarantees the index, and a QP's ring lends no receive out.
        unsafe {
            self.buffers
                .receives
                .get_unchecked_mut(index)
                .as_deref_mut()
                .unwrap_unchecked()
        }
    }

    /// Returns an index below the depth, for an `nth` of at most the depth.
    #[inline]
    fn index(&self, nth: usize) -> usize {
        let index = self.oldest + nth;
        index.checked_sub(self.depth()).unwrap_or(index)
    }
}

impl RecvRing<OnSrq> {
    #[inline]
    pub(super) fn of_srq(srq: Arc<Srq>, capacity: u32) -> Result<Self> {
        let depth = srq.depth();
        let mut ring = Self::new(Owner::Srq(srq), capacity, 0)?;
        ring.returned.reserve(depth as usize, GFP_KERNEL)?;
        (0..depth).try_for_each(|index| ring.returned.push_within_capacity(index))?;
        Ok(ring)
    }

    /// Returns how many receives wait for the next post.
    #[inline]
    pub fn idle(&self) -> usize {
        self.returned.len()
    }

    /// Hands the idle receives to the device with one doorbell, and returns how many they were.
    ///
    /// After an error, those that the device did not take are still idle, and can be posted again:
    /// other QPs depend on the ring.
    pub fn post(&mut self) -> Result<usize> {
        let (count, mut first) = (self.idle(), ptr::null_mut());
        for &index in self.returned.iter().rev() {
            if let Some(Some(receive)) = self.buffers.receives.get_mut(index as usize) {
                let tag = (receive.id().0 as u32).wrapping_add(MAX_DEPTH);
                receive.is_posted = true;
                first = receive.link(self.id.request(tag), first);
            }
        }
        if first.is_null() {
            return Ok(0);
        }

        // INVARIANT: What the device takes leaves `returned`, and the rest loses `is_posted`.
        self.posted += count;
        // SAFETY: The chain has the receives that were idle.
        let Err((error, taken)) = (unsafe { self.hand_over(first) }) else {
            self.returned.clear();
            return Ok(count);
        };
        self.keep_idle_from(taken.unwrap_or(count));
        Err(error)
    }

    #[cold]
    fn keep_idle_from(&mut self, taken: usize) {
        let mut place = 0;
        self.returned.retain(|&mut index| {
            place += 1;
            if let Some(Some(receive)) = self.buffers.receives.get_mut(index as usize) {
                receive.is_posted = place <= taken;
            }
            place > taken
        });
        self.posted -= self.returned.len();
    }

    /// Completes any posted receive. Lends out its buffer, and returns how it ended.
    #[inline]
    pub fn complete(
        &mut self,
        completion: RecvCompletion,
    ) -> Result<(RecvBuffer, Status), Unexpected> {
        let (id, longest) = (completion.id, self.longest);
        let mut receive = (self.place_of(id))
            .and_then(|place| place.take_if(|it| it.is_posted && it.id().0 == id.0))
            .ok_or(Unexpected::Unknown)?;
        // INVARIANT: The device has finished with it, and its head is synced.
        receive.complete(completion, longest);
        receive.is_posted = false;
        self.posted -= 1;
        let status = receive.status;
        Ok((RecvBuffer(receive), status))
    }

    /// Takes a buffer back, for the next post. Fails with `EXDEV` if it is another ring's.
    #[inline]
    pub fn give_back(&mut self, buffer: RecvBuffer) -> Result<(), Rejected<RecvBuffer>> {
        let id = buffer.0.id();
        let Some(place) = self.place_of(id) else {
            let error = EXDEV;
            return Err(Rejected { error, buffer });
        };
        // INVARIANT: Its place has been empty since it left, and `returned` has room for all.
        place.get_or_insert(buffer.0);
        let _ = self.returned.push_within_capacity(id.0 as u32 % MAX_DEPTH);
        Ok(())
    }

    #[inline]
    fn place_of(&mut self, id: RequestId) -> Option<&mut Option<KBox<Receive>>> {
        let index = self.id.tag_of(id)? % MAX_DEPTH;
        self.buffers.receives.get_mut(index as usize)
    }
}

impl<S> Drop for RecvRing<S> {
    fn drop(&mut self) {
        let abandoned = match &self.owner {
            Owner::Qp(qp) => &qp.abandoned.receives,
            Owner::Srq(srq) => &srq.abandoned,
        };
        // The owner has only ever one ring, so the place is free.
        abandoned.populate(core::mem::take(&mut self.buffers));
    }
}
