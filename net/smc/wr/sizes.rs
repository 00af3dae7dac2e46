// SPDX-License-Identifier: GPL-2.0

//! How large a link's queues are. Each has room for all that can be on it, so none overflows.

use kernel::{
    ib::Capabilities,
    prelude::*, //
};

/// A message follows up to this many RDMA WRITEs, because the peer's ring buffer wraps.
pub(crate) const MAX_WRITES: usize = 2;

/// An RDMA WRITE gathers up to this many segments, because the local ring buffer wraps.
pub(crate) const SEND_SEGMENTS: u32 = 2;

const REQUESTS_PER_SLOT: u32 = MAX_WRITES as u32 + 1;

/// One LLC message, one long message and two memory registrations: the next can be posted while
/// the poller has yet to free the last one's place, behind messages whose handlers are running.
const RESERVED_REQUESTS: u32 = 4;

/// The least that the sysctls allow.
const MIN_DEPTH: u32 = 2;

/// A slot for each connection that a link can have.
const MOST_SLOTS: u32 = 255;

/// Room for two messages from each connection of the peer.
const MOST_RECEIVES: u32 = 512;

/// How many slots or receives a link has. It starts with the least, and grows under load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Depth {
    pub(crate) least: u32,
    pub(crate) most: u32,
}

impl Depth {
    pub(crate) const fn fixed(depth: u32) -> Self {
        Self {
            least: depth,
            most: depth,
        }
    }

    pub(crate) fn of_slots(depth: u32, fixed: bool) -> Self {
        Self::fixed(depth).raise(if fixed { depth } else { MOST_SLOTS })
    }

    pub(crate) fn of_receives(depth: u32, fixed: bool) -> Self {
        Self::fixed(depth).raise(if fixed { depth } else { MOST_RECEIVES })
    }

    fn raise(self, most: u32) -> Self {
        Self {
            most: self.most.max(most),
            ..self
        }
    }

    fn limit(self, room: u32) -> Result<Self> {
        let (least, most) = (self.least.min(room), self.most.min(room));
        match least >= MIN_DEPTH {
            true => Ok(Self { least, most }),
            false => Err(EINVAL),
        }
    }
}

/// The depths of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sizes {
    pub(crate) slots: Depth,
    pub(crate) receives: Depth,
}

impl Sizes {
    const SMALLEST: Self = Self {
        slots: Depth::fixed(MIN_DEPTH),
        receives: Depth::fixed(MIN_DEPTH),
    };

    pub(crate) fn smallest_fits(device: &Capabilities) -> bool {
        Self::SMALLEST.fit(device).is_ok()
    }

    /// Cuts the depths down to what `device` can hold. Fails if one falls below the minimum.
    pub(crate) fn fit(self, device: &Capabilities) -> Result<Self> {
        let least_sends = Self::SMALLEST.send_depth();
        let recv_room = (device.max_cq_entries / 2)
            .min(device.max_cq_entries.saturating_sub(least_sends))
            .min(device.max_queue_depth);
        let receives = self.receives.limit(recv_room)?;

        let send_room = device
            .max_queue_depth
            .min(device.max_cq_entries - receives.most);
        let slot_room = send_room.saturating_sub(RESERVED_REQUESTS) / REQUESTS_PER_SLOT;
        Ok(Self {
            slots: self.slots.limit(slot_room)?,
            receives,
        })
    }

    pub(crate) fn send_depth(self) -> u32 {
        self.slots.most * REQUESTS_PER_SLOT + RESERVED_REQUESTS
    }

    /// A flush completes every request, signalled or not.
    pub(crate) fn cq_entries(self) -> u32 {
        self.send_depth() + self.receives.most
    }
}

/// Cuts a shared ring down to what `device` and each link's CQ can hold, if it can have one.
pub(crate) fn shared_depth(wanted: u32, device: &Capabilities) -> Option<u32> {
    let sizes = Sizes {
        receives: Depth::fixed(wanted.min(device.max_srq_depth)),
        ..Sizes::SMALLEST
    };
    Some(sizes.fit(device).ok()?.receives.most)
}

/// How many receives of a ring to gather for one doorbell. The peer must still find the other 3/4.
pub(crate) fn refill_batch(ring: usize) -> usize {
    (ring / 4).clamp(1, 32)
}
