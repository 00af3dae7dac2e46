// SPDX-License-Identifier: GPL-2.0

//! Messages that carry their own work requests.

use super::{
    buffer::SendBuffer,
    request_id::QueueId,
    AddressHandle,
    Fragment,
    QpLimits,
    Rc,
    Region,
    Registration,
    RemoteAddress, //
};
use crate::{
    alloc::Flags,
    bindings,
    prelude::*,
    sync::Arc, //
};
use core::{
    marker::PhantomData,
    mem::{
        ManuallyDrop,
        MaybeUninit, //
    },
    ops::Range,
    ptr::NonNull, //
};

/// The most segments that one request gathers.
pub(super) const MAX_SEGMENTS: usize = 2;

const MAX_WRITES: usize = 2;
const SOLICITED: c_int = bindings::ib_send_flags_IB_SEND_SOLICITED as c_int;
const INLINE: c_int = bindings::ib_send_flags_IB_SEND_INLINE as c_int;
const FENCE: c_int = bindings::ib_send_flags_IB_SEND_FENCE as c_int;

/// Each member starts with a `struct ib_send_wr`, whose opcode says which it is.
#[repr(C)]
pub(super) union LastRequest {
    pub(super) header: bindings::ib_send_wr,
    registration: bindings::ib_reg_wr,
    write: bindings::ib_rdma_wr,
    pub(super) datagram: bindings::ib_ud_wr,
}

/// It points into itself, so it is reached only through raw pointers, a field at a time.
///
/// The fields leave no padding, so that it fits 512 bytes with a receipt of 80 and a label of 4.
#[repr(C)]
pub(super) struct Parts<L, R> {
    /// First, so that its address is that of the whole.
    pub(super) receipt: MaybeUninit<R>,
    pub(super) next: Option<NonNull<Self>>,
    pub(super) first: *mut bindings::ib_send_wr,
    pub(super) requests: u32,
    /// How many of `writes` are in use, and their bytes.
    write_count: u32,
    write_bytes: u32,
    label: L,
    /// Where the last of them ends at the peer.
    write_end: u64,
    max_inline: u32,
    max_segments: u16,
    /// This spares a look into the buffer.
    syncs: bool,
    has_sources: bool,
    pub(super) queue: QueueId,
    local_key: u32,
    /// The flags of the SEND.
    flags: c_int,
    /// The message has the start of the buffer, and copies of short writes follow up to `used`.
    capacity: u32,
    used: u32,
    buffer: SendBuffer,
    pub(super) last: LastRequest,
    segment: bindings::ib_sge,
    pub(super) writes: [bindings::ib_rdma_wr; MAX_WRITES],
    write_segments: [[bindings::ib_sge; MAX_SEGMENTS]; MAX_WRITES],
    /// What each segment has mapped, if it does not read the buffer.
    sources: [[Option<Fragment>; MAX_SEGMENTS]; MAX_WRITES],
    /// What the last request names, or an earlier one did.
    pub(super) region: Option<Region>,
    pub(super) address: Option<Arc<AddressHandle>>,
}

/// A buffer with the requests that send it: a SEND, and room for two RDMA WRITEs before that.
///
/// They are built once, by [`MessageQueue::message`](super::MessageQueue::message), and used again
/// and again. The label `L` is the owner's, and stays for the message's life. A receipt `R` goes in
/// when the message is sealed, and comes out once, when the device no longer holds it. `T` is the
/// transport, and only [`Rc`] has WRITEs.
///
/// # Invariants
///
/// It owns `Parts` from a [`KBox`], whose requests point to their own segments. The device holds
/// none of them, and the CPU has the buffer.
pub struct Message<L, R, T = Rc>(pub(super) NonNull<Parts<L, R>>, PhantomData<T>);

// SAFETY: It owns its label, and the pointers in its requests are followed only during a post.
unsafe impl<L: Send, R: Send, T> Send for Message<L, R, T> {}

/// The places in a [`Message`] that C code fills in.
pub struct RawMessage<R> {
    /// Uninitialised. It also stands for the whole message.
    pub receipt: *mut R,
    /// The buffer.
    pub bytes: *mut u8,
}

impl<L, R, T> Message<L, R, T> {
    pub(super) fn new(
        (queue, local_key): (QueueId, u32),
        buffer: SendBuffer,
        capacity: u32,
        limits: QpLimits,
        label: L,
        flags: Flags,
    ) -> Result<Self> {
        let inline = capacity <= limits.max_inline;
        let parts = Parts {
            receipt: MaybeUninit::uninit(),
            next: None,
            first: core::ptr::null_mut(),
            requests: 0,
            write_count: 0,
            write_bytes: 0,
            write_end: 0,
            max_inline: limits.max_inline,
            max_segments: limits.send_segments.min(MAX_SEGMENTS as u32) as u16,
            queue,
            label,
            local_key,
            flags: SOLICITED | if inline { INLINE } else { 0 },
            capacity,
            used: capacity,
            syncs: buffer.needs_sync(),
            last: LastRequest {
                datagram: pin_init::zeroed(),
            },
            segment: bindings::ib_sge {
                addr: buffer.address(inline),
                length: 0,
                lkey: local_key,
            },
            buffer,
            writes: pin_init::zeroed(),
            write_segments: pin_init::zeroed(),
            sources: Default::default(),
            has_sources: false,
            region: None,
            address: None,
        };
        let parts = KBox::into_raw(KBox::new(parts, flags | __GFP_NOWARN)?);
        // INVARIANT: This makes the requests point to their segments.
        // SAFETY: The pointer is from a box, so it is valid and not null.
        unsafe {
            for index in 0..MAX_WRITES {
                let write = &mut (*parts).writes[index].wr;
                write.opcode = bindings::ib_wr_opcode_IB_WR_RDMA_WRITE;
                write.sg_list = (&raw mut (*parts).write_segments[index]).cast();
            }
            Ok(Self(NonNull::new_unchecked(parts), PhantomData))
        }
    }

    /// Returns the owner's label.
    #[inline]
    pub fn label(&self) -> &L {
        // SAFETY: The parts are valid, and only `&mut self` changes the label.
        unsafe { &(*self.0.as_ptr()).label }
    }

    /// Returns the buffer, which keeps what it last held.
    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: The parts are valid and ours, and the CPU has the buffer.
        let (buffer, len) =
            unsafe { (&mut (*self.0.as_ptr()).buffer, (*self.0.as_ptr()).capacity) };
        buffer.get_mut(..len as usize).unwrap_or_default()
    }

    /// Seals it, with a SEND of up to `len` bytes as its last request.
    ///
    /// # Safety
    ///
    /// The receipt must be initialised. On UD, the last request must have its destination.
    #[inline]
    pub(super) unsafe fn into_send(self, len: usize) -> Outgoing<L, R, T> {
        let parts = self.0.as_ptr();
        // INVARIANT: This makes the chain, and the caller guarantees the rest.
        // SAFETY: The parts are valid and ours.
        unsafe {
            let len = len.min((*parts).capacity as usize);
            if (*parts).syncs {
                (*parts).buffer.give_to_device((*parts).used as usize);
            }
            (*parts).segment.length = len as u32;
            let send = &raw mut (*parts).last.header;
            (*send).opcode = bindings::ib_wr_opcode_IB_WR_SEND;
            (*send).send_flags = (*parts).flags;
            // Some devices read a length of zero as 2 GiB.
            (*send).num_sge = (len != 0).into();
            (*send).sg_list = &raw mut (*parts).segment;
            chain(parts, (*parts).write_count);
        }
        Outgoing(ManuallyDrop::new(self))
    }

    #[inline]
    fn clear_writes(&mut self) {
        let parts = self.0.as_ptr();
        // SAFETY: The parts are valid and ours.
        unsafe {
            ((*parts).write_count, (*parts).write_bytes) = (0, 0);
            (*parts).used = (*parts).capacity;
            if core::mem::take(&mut (*parts).has_sources) {
                self.unmap_sources();
            }
        }
    }

    #[inline(never)]
    fn unmap_sources(&mut self) {
        let parts = self.0.as_ptr();
        // SAFETY: The parts are valid and ours, so the device is done with each source, which is
        // mapped at its segment's address.
        unsafe {
            let segments = (*parts).write_segments.as_flattened();
            for (source, segment) in (*parts).sources.as_flattened_mut().iter_mut().zip(segments) {
                if let Some(source) = source.take() {
                    source.unmap((*parts).buffer.device(), segment.addr);
                }
            }
        }
    }
}

impl<L, R> Message<L, R> {
    /// Has the `range` of `source` written to `target` before the message is sent.
    ///
    /// Returns false if there is no room for that. There is for two writes, each of as many as two
    /// parts that follow one another at the peer. Fails with `EINVAL` for an empty or a wrong
    /// range, and with `ENOMEM` if the bytes cannot be mapped.
    #[inline(always)]
    pub fn add_write(
        &mut self,
        source: &Fragment,
        range: Range<u32>,
        target: RemoteAddress,
    ) -> Result<bool> {
        let (parts, len) = (self.0.as_ptr(), range.end.saturating_sub(range.start));
        // INVARIANT: A segment is put to use together with its source.
        // SAFETY: The parts are valid and ours.
        unsafe {
            let count = (*parts).write_count as usize;
            let joins = count.checked_sub(1).filter(|&last| {
                let write = &(*parts).writes[last];
                (target.key, target.address) == (write.rkey, (*parts).write_end)
                    && write.wr.send_flags & INLINE == 0
                    && write.wr.num_sge < (*parts).max_segments.into()
            });
            let index = joins.unwrap_or(count);
            if index >= MAX_WRITES || (*parts).max_segments == 0 {
                return Ok(false);
            }
            let write_bytes = (*parts).write_bytes.checked_add(len).ok_or(EINVAL)?;
            let place = joins.map_or(0, |_| {
                (*parts).writes[index].wr.num_sge as usize % MAX_SEGMENTS
            });
            let (buffer, used) = (&mut (*parts).buffer, (*parts).used as usize);
            let scratch = buffer.get_mut(used..used.saturating_add(len as usize));
            let (addr, flags) =
                if len != 0 && scratch.is_some_and(|to| source.copy_out(range.start, to)) {
                    let inline = joins.is_none() && len <= (*parts).max_inline;
                    (*parts).used += len;
                    (
                        buffer.address(inline) + used as u64,
                        if inline { INLINE } else { 0 },
                    )
                } else {
                    let source = source.part(range).ok_or(EINVAL)?;
                    let address = source.map(buffer.device())?;
                    (*parts).sources[index][place].get_or_insert(source);
                    (*parts).has_sources = true;
                    (address, 0)
                };

            let write = &mut (*parts).writes[index];
            if joins.is_none() {
                (write.remote_addr, write.rkey) = (target.address, target.key);
                write.wr.send_flags = flags;
                (*parts).write_count += 1;
            }
            write.wr.num_sge = place as c_int + 1;
            (*parts).write_segments[index][place] = bindings::ib_sge {
                addr,
                length: len,
                lkey: (*parts).local_key,
            };
            (*parts).write_bytes = write_bytes;
            (*parts).write_end = target.address.wrapping_add(len.into());
        }
        Ok(true)
    }

    /// Makes it ready to send the first `len` bytes of the buffer, or all if it has fewer.
    #[inline]
    pub fn seal(self, len: usize, receipt: R) -> Outgoing<L, R> {
        let raw = self.into_raw();
        // SAFETY: The message was just given up, and this writes its receipt.
        unsafe {
            raw.receipt.write(receipt);
            Outgoing::from_raw(raw.receipt, len)
        }
    }

    /// Makes it ready to carry out its writes, and send nothing. Gives it back if it has none.
    #[inline]
    pub fn seal_writes(self, receipt: R) -> Result<Outgoing<L, R>, Self> {
        let parts = self.0.as_ptr();
        // SAFETY: The parts are valid.
        let Some(others) = unsafe { (*parts).write_count }.checked_sub(1) else {
            return Err(self);
        };
        let outgoing = self.seal(0, receipt);
        // INVARIANT: A copy of the last write takes the place of the SEND.
        // SAFETY: The parts are valid and ours.
        unsafe {
            (*parts).last.write = (*parts).writes[others as usize % MAX_WRITES];
            chain(parts, others);
        }
        Ok(outgoing)
    }

    /// Makes it ready to register a region, in place of sending.
    pub fn register(self, registration: Registration, receipt: R) -> Outgoing<L, R> {
        let outgoing = self.seal(0, receipt);
        // INVARIANT: Those of `Registration` are what the request needs.
        // SAFETY: The parts are valid and ours, and every member of the union is initialised.
        let request = unsafe { &mut (*outgoing.parts().as_ptr()).last.registration };
        request.wr.opcode = bindings::ib_wr_opcode_IB_WR_REG_MR;
        // A completion ends all that was posted before. mana has a queue of its own for
        // registrations, and only a fence keeps one behind the sends.
        request.wr.send_flags = FENCE;
        request.mr = registration.mr;
        request.key = registration.key;
        request.access = u32::from(registration.access) as c_int;
        outgoing
    }

    /// Lends the message to C code.
    #[inline]
    pub fn into_raw(self) -> RawMessage<R> {
        let parts = ManuallyDrop::new(self).0.as_ptr();
        RawMessage {
            receipt: parts.cast(),
            // SAFETY: The parts are valid and ours.
            bytes: unsafe { (*parts).buffer.as_mut_ptr() },
        }
    }

    /// Takes back a message that is not to be sent. Whatever is in its receipt is not dropped.
    ///
    /// # Safety
    ///
    /// `receipt` must be from [`Message::into_raw`] of this type, and the caller must give up
    /// both pointers.
    #[inline]
    pub unsafe fn from_raw(receipt: *mut R) -> Self {
        // INVARIANT: They held when the message was lent, and the caller has kept them.
        // SAFETY: The receipt is at the start of the parts, whose address is not null.
        Self(
            unsafe { NonNull::new_unchecked(receipt.cast()) },
            PhantomData,
        )
    }
}

impl<L, R> Parts<L, R> {
    /// Leaves all that the requests name to the device for good. The buffer is then empty.
    ///
    /// # Safety
    ///
    /// `parts` must be valid and the caller's, and their queue must be gone.
    pub(super) unsafe fn leak_memory(parts: *mut Self) {
        // SAFETY: The caller guarantees that the parts are valid. With no queue to post them, the
        // requests are never read again.
        unsafe {
            (*parts).buffer.leak();
            core::mem::forget((
                core::mem::take(&mut (*parts).sources),
                (*parts).region.take(),
                (*parts).address.take(),
            ));
            ((*parts).capacity, (*parts).used) = (0, 0);
        }
    }
}

/// Makes a chain of the first `writes` writes, and the last request.
///
/// # Safety
///
/// `parts` must be valid and the caller's, and have that many writes in use.
#[inline]
unsafe fn chain<L, R>(parts: *mut Parts<L, R>, writes: u32) {
    // SAFETY: The caller guarantees that the parts are valid.
    unsafe {
        let mut first = &raw mut (*parts).last.header;
        for index in (0..MAX_WRITES.min(writes as usize)).rev() {
            (*parts).writes[index].wr.next = first;
            first = &raw mut (*parts).writes[index].wr;
        }
        ((*parts).first, (*parts).requests) = (first, writes + 1);
    }
}

impl<L, R, T> Drop for Message<L, R, T> {
    fn drop(&mut self) {
        self.clear_writes();
        // SAFETY: The parts came from a box, and nothing else refers to them.
        drop(unsafe { KBox::from_raw(self.0.as_ptr()) });
    }
}

/// A [`Message`] that is sealed. It can be posted once, and cannot be changed.
///
/// # Invariants
///
/// It owns `Parts` as a [`Message`] does, but their receipt is initialised and their buffer is the
/// device's. `first` starts a chain of `requests` that ends with `last`, each of which is sound for
/// the device of `queue` to carry out, for as long as that queue exists.
pub struct Outgoing<L, R, T = Rc>(ManuallyDrop<Message<L, R, T>>);

impl<L, R> Outgoing<L, R> {
    /// Seals a message that C code has filled in, to send up to `len` bytes.
    ///
    /// # Safety
    ///
    /// The requirements of [`Message::from_raw`] must hold, and the receipt must be initialised.
    #[inline]
    pub unsafe fn from_raw(receipt: *mut R, len: usize) -> Self {
        // SAFETY: The caller guarantees what both require. An RC QP has its destination.
        unsafe { Message::from_raw(receipt).into_send(len) }
    }
}

impl<L, R, T> Outgoing<L, R, T> {
    /// Returns the owner's label.
    #[inline]
    pub fn label(&self) -> &L {
        self.0.label()
    }

    /// Returns the owner's label, to be changed.
    #[inline]
    pub fn label_mut(&mut self) -> &mut L {
        // SAFETY: The parts are valid and ours.
        unsafe { &mut (*self.parts().as_ptr()).label }
    }

    /// Returns the whole buffer.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: The parts are valid, and nothing writes the buffer of a sealed message.
        let (buffer, len) = unsafe {
            (
                &(*self.parts().as_ptr()).buffer,
                (*self.parts().as_ptr()).capacity,
            )
        };
        buffer.get(..len as usize).unwrap_or_default()
    }

    /// Returns how much of a send queue it takes.
    #[inline]
    pub fn requests(&self) -> u32 {
        // SAFETY: The parts are valid.
        unsafe { (*self.parts().as_ptr()).requests }
    }

    /// Returns how many RDMA WRITEs it has.
    #[inline]
    pub fn writes(&self) -> u32 {
        // SAFETY: The parts are valid.
        unsafe { (*self.parts().as_ptr()).write_count }
    }

    /// Returns how many bytes they write.
    #[inline]
    pub fn write_bytes(&self) -> u32 {
        // SAFETY: The parts are valid.
        unsafe { (*self.parts().as_ptr()).write_bytes }
    }

    /// Opens the message again, with no writes, and takes out its receipt.
    #[inline]
    pub fn finish(self) -> (Message<L, R, T>, R) {
        let parts = self.into_parts();
        let raw = parts.as_ptr();
        // INVARIANT: The device holds no message that has an `Outgoing`, and this gives the buffer
        // back to the CPU.
        // SAFETY: The parts are valid and ours, and their receipt is read only here.
        unsafe {
            if (*raw).syncs {
                (*raw).buffer.take_from_device((*raw).used as usize);
            }
            let mut message = Message(parts, PhantomData);
            message.clear_writes();
            (message, (*raw).receipt.assume_init_read())
        }
    }

    #[inline]
    pub(super) fn parts(&self) -> NonNull<Parts<L, R>> {
        self.0 .0
    }

    #[inline]
    pub(super) fn into_parts(self) -> NonNull<Parts<L, R>> {
        ManuallyDrop::new(self).parts()
    }

    /// # Safety
    ///
    /// `parts` must be from [`Outgoing::into_parts`], and be taken back once, when the device does
    /// not hold their requests.
    #[inline]
    pub(super) unsafe fn from_parts(parts: NonNull<Parts<L, R>>) -> Self {
        // INVARIANT: The caller guarantees them.
        Self(ManuallyDrop::new(Message(parts, PhantomData)))
    }
}

impl<L, R, T> Drop for Outgoing<L, R, T> {
    fn drop(&mut self) {
        // SAFETY: The receipt is initialised, and this is the last use of it and of the message.
        unsafe {
            (*self.parts().as_ptr()).receipt.assume_init_drop();
            ManuallyDrop::drop(&mut self.0);
        }
    }
}
