// SPDX-License-Identifier: GPL-2.0

//! Send and receive queues.

use crate::{
    memory::{Domain, Region},
    port::Port,
    table::Id,
};
use kernel::{
    ib::provider::{Event, RecvRequest, Segment, Signal},
    prelude::*,
};

/// `width` items for each slot of a queue.
struct Columns<T> {
    items: KVVec<T>,
    width: usize,
}

impl<T: Copy + Default> Columns<T> {
    fn new(depth: u32, width: u32) -> Result<Self> {
        let len = depth.checked_mul(width).ok_or(ENOMEM)?;
        Ok(Self {
            items: KVVec::from_elem(T::default(), len as usize, GFP_KERNEL)?,
            width: width as usize,
        })
    }

    #[inline]
    fn get(&self, slot: u32, len: u32) -> &[T] {
        let start = slot as usize * self.width;
        self.items.get(start..start + len as usize).unwrap_or(&[])
    }

    #[inline]
    fn get_mut(&mut self, slot: u32) -> &mut [T] {
        let start = slot as usize * self.width;
        let row = self.items.get_mut(start..start + self.width);
        row.unwrap_or(&mut [])
    }
}

/// Requests in posting order. As on hardware, a request that is done keeps its place until its
/// completion, or a later one, has been polled.
pub(crate) struct Ring<E> {
    entries: KVVec<E>,
    segments: Columns<Segment>,
    /// The slot of the oldest request that is not done.
    front: u32,
    /// The slot that the next post fills.
    back: u32,
    /// How many requests are not done.
    waiting: u32,
    /// How many requests hold a place.
    held: u32,
}

impl<E: Copy + Default> Ring<E> {
    pub(crate) fn new(depth: u32, segments: u32) -> Result<Self> {
        Ok(Self {
            entries: KVVec::from_elem(E::default(), depth as usize, GFP_KERNEL)?,
            segments: Columns::new(depth, segments)?,
            front: 0,
            back: 0,
            waiting: 0,
            held: 0,
        })
    }

    #[inline]
    pub(crate) fn depth(&self) -> u32 {
        self.entries.len() as u32
    }

    pub(crate) fn max_segments(&self) -> u32 {
        self.segments.width as u32
    }

    #[inline]
    fn after(&self, slot: u32) -> u32 {
        if slot + 1 == self.depth() {
            0
        } else {
            slot + 1
        }
    }

    #[inline]
    fn check_room(&self) -> Result {
        (self.held < self.depth()).then_some(()).ok_or(ENOMEM)
    }

    #[inline]
    fn push(&mut self, entry: E, segments: &[Segment]) -> Result {
        self.check_room()?;
        let row = self.segments.get_mut(self.back);
        match (row, segments) {
            // Spares the usual request a call of `memcpy`.
            ([to, ..], [only]) => *to = *only,
            (row, _) => (row.get_mut(..segments.len()).ok_or(EINVAL)?).copy_from_slice(segments),
        }
        *self.entries.get_mut(self.back as usize).ok_or(EINVAL)? = entry;
        self.back = self.after(self.back);
        self.waiting += 1;
        self.held += 1;
        Ok(())
    }

    /// Returns the oldest request that is not done.
    #[inline]
    pub(crate) fn front(&self) -> Option<&E> {
        (self.entries.get(self.front as usize)).filter(|_| self.waiting != 0)
    }

    #[inline]
    pub(crate) fn front_segments(&self, count: u32) -> &[Segment] {
        self.segments.get(self.front, count)
    }

    /// Marks the oldest request as done, and returns it.
    #[inline]
    pub(crate) fn pop(&mut self) -> Option<E> {
        let entry = *self.front()?;
        self.front = self.after(self.front);
        self.waiting -= 1;
        Some(entry)
    }

    /// Frees the places of `count` requests that are done.
    #[inline]
    pub(crate) fn release(&mut self, count: u32) {
        self.held = self.held.saturating_sub(count);
    }

    pub(crate) fn clear(&mut self) {
        (self.front, self.back, self.waiting, self.held) = (0, 0, 0, 0);
    }
}

/// What a request in a send queue does.
#[derive(Clone, Copy, Default)]
pub(crate) enum Work {
    #[default]
    Send,
    SendTo {
        peer: u32,
        qkey: u32,
    },
    Write {
        address: u64,
        key: u32,
    },
    Register(Id<Region>),
    Invalidate(u32),
}

#[derive(Clone, Copy, Default)]
pub(crate) struct SendEntry {
    pub(crate) id: u64,
    pub(crate) work: Work,
    /// The bytes of data, wherever they are.
    pub(crate) len: u32,
    /// Zero if the data is inline.
    pub(crate) segments: u32,
    pub(crate) signalled: bool,
    pub(crate) solicited: bool,
}

/// The size of a global routing header, which precedes each datagram in its receive buffer.
pub(crate) const HEADER_LEN: usize = 40;

pub(crate) struct SendQueue {
    pub(crate) ring: Ring<SendEntry>,
    inline: Columns<u8>,
    headers: Columns<u8>,
    /// Requests that are done and that no completion covers yet.
    pub(crate) unreported: u32,
}

impl SendQueue {
    pub(crate) fn new(depth: u32, segments: u32, inline: u32, datagrams: bool) -> Result<Self> {
        Ok(Self {
            ring: Ring::new(depth, segments)?,
            inline: Columns::new(depth, inline)?,
            headers: Columns::new(depth, if datagrams { HEADER_LEN as u32 } else { 0 })?,
            unreported: 0,
        })
    }

    /// Returns where the next request's inline data goes, or `ENOMEM` if the queue is full.
    #[inline]
    pub(crate) fn next_inline(&mut self) -> Result<&mut [u8]> {
        self.ring.check_room()?;
        Ok(self.inline.get_mut(self.ring.back))
    }

    pub(crate) fn next_header(&mut self) -> Result<&mut [u8; HEADER_LEN]> {
        let header = self.headers.get_mut(self.ring.back);
        header.try_into().map_err(|_| EINVAL)
    }

    #[inline]
    pub(crate) fn push(&mut self, entry: SendEntry, segments: &[Segment]) -> Result {
        self.ring.push(entry, segments)
    }

    /// Returns the inline data of `entry`, the oldest request.
    #[inline]
    pub(crate) fn front_inline(&self, entry: &SendEntry) -> &[u8] {
        match entry.segments {
            0 => self.inline.get(self.ring.front, entry.len),
            _ => &[],
        }
    }

    pub(crate) fn front_header(&self) -> &[u8] {
        self.headers.get(self.ring.front, HEADER_LEN as u32)
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct RecvEntry {
    pub(crate) id: u64,
    pub(crate) segments: u32,
}

/// A queue pair's own receive queue, or a shared one.
pub(crate) struct RecvQueue {
    pub(crate) port: Id<Port>,
    pub(crate) domain: Domain,
    pub(crate) ring: Ring<RecvEntry>,
    /// Only a shared queue has one.
    pub(crate) signal: Option<Signal>,
    pub(crate) limit: u32,
    pub(crate) failed: bool,
}

impl RecvQueue {
    pub(crate) fn new(
        port: Id<Port>,
        domain: Domain,
        ring: Ring<RecvEntry>,
        signal: Option<Signal>,
    ) -> Self {
        Self {
            port,
            domain,
            ring,
            signal,
            limit: 0,
            failed: false,
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, request: &RecvRequest) -> Result {
        let segments = request.segments();
        let entry = RecvEntry {
            id: request.id(),
            segments: segments.len() as u32,
        };
        self.ring.push(entry, segments)
    }

    /// Takes the oldest receive for a message.
    #[inline]
    pub(crate) fn consume(&mut self) -> Option<RecvEntry> {
        let entry = self.ring.pop()?;
        if self.ring.waiting < self.limit {
            self.limit = 0;
            self.raise(Event::SrqLimitReached);
        }
        Some(entry)
    }

    pub(crate) fn raise(&self, event: Event) {
        if let Some(signal) = &self.signal {
            signal.raise(event);
        }
    }
}
