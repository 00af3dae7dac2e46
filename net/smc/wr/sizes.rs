// SPDX-License-Identifier: GPL-2.0

//! How large a link's queues are.

use kernel::{
    bindings,
    ib::{
        Capabilities,
        CompletionBatch,
        Device, //
    },
    prelude::*, //
};

pub(crate) const SHORT_MESSAGE: usize = bindings::SMC_WR_RS_SHORT_SIZE as usize;

/// Of SMC-Rv2's LLC.
pub(crate) const LONG_MESSAGE: usize = bindings::SMC_WR_RS_LONG_SIZE as usize;

/// The most completions that a round takes from each CQ.
pub(crate) const BATCH: usize = 32;

pub(crate) type Batch = CompletionBatch<BATCH>;

/// An RDMA WRITE gathers up to this many parts of a send buffer.
pub(crate) const SEND_SEGMENTS: u32 = 2;

/// A message follows up to two RDMA WRITEs, because the peer's RMB wraps.
pub(crate) const REQUESTS_PER_SLOT: u32 = 3;

/// The part of a send queue that data leaves to LLC and registrations.
pub(crate) const RESERVED_REQUESTS: u32 = 4;

/// The least and the most that the sysctls allow.
const MIN_DEPTH: u32 = 2;
const MAX_DEPTH: u32 = 2048;

/// As many as the usual send queue holds, with one write each.
const USUAL_SLOTS: u32 = 64;

/// Drivers add one to a CQ's size, and round that up to a power of two.
const USUAL_REQUESTS: u32 = 127;
const USUAL_RECEIVES: u32 = 255;

/// What a sysctl says of a depth.
#[derive(Clone, Copy)]
pub(crate) struct Depth {
    pub(crate) value: u32,
    /// Someone wrote it.
    pub(crate) chosen: bool,
}

/// The depths of a link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sizes {
    pub(crate) slots: u32,
    /// Of the send queue.
    pub(crate) requests: u32,
    pub(crate) receives: u32,
    pub(crate) long_messages: bool,
}

impl Sizes {
    /// Just what the sysctls say, as in the C layer.
    pub(crate) fn exactly(slots: u32, receives: u32, long_messages: bool) -> Self {
        let slots = slots.min(MAX_DEPTH);
        Self {
            slots,
            requests: slots * REQUESTS_PER_SLOT + RESERVED_REQUESTS,
            receives,
            long_messages,
        }
    }

    /// Raises the depths that nobody chose. Receives that take 8 KiB each are not raised.
    pub(crate) fn new(slots: Depth, receives: Depth, long_messages: bool, has_tail: bool) -> Self {
        let mut sizes = Self::exactly(slots.value, receives.value, long_messages);
        if !slots.chosen {
            sizes.slots = sizes.slots.max(USUAL_SLOTS);
            sizes.requests = sizes.requests.max(USUAL_REQUESTS);
        }
        if !receives.chosen && (has_tail || !long_messages) {
            sizes.receives = sizes.receives.max(USUAL_RECEIVES);
        }
        sizes
    }

    /// Returns whether a link's receives can share the room for long messages.
    pub(crate) fn has_tail(device: &Device) -> bool {
        device.capabilities().max_recv_segments >= 2
    }

    pub(crate) fn smallest_fits(device: &Capabilities) -> bool {
        Self::exactly(MIN_DEPTH, MIN_DEPTH, false)
            .fit(device)
            .is_ok()
    }

    /// Cuts the queues down to what `device` can hold. Fails if that is too little.
    pub(crate) fn fit(self, device: &Capabilities) -> Result<Self> {
        let room = device.max_queue_depth.min(device.max_cq_entries);
        if room < MIN_DEPTH * REQUESTS_PER_SLOT + RESERVED_REQUESTS {
            return Err(EINVAL);
        }
        Ok(Self {
            requests: self.requests.min(room),
            receives: self.receives.min(room),
            ..self
        })
    }

    /// Returns how many messages the send queue can hold. Three slots are reserved.
    pub(crate) fn most_in_flight(self) -> usize {
        self.requests.min(self.slots + 3) as usize
    }

    /// Returns how many messages may have bulk writes, so that small ones still find room.
    pub(crate) fn most_bulk_messages(self) -> u32 {
        let for_data = self.requests.saturating_sub(RESERVED_REQUESTS) / REQUESTS_PER_SLOT;
        (for_data.min(self.slots) * 3 / 4).max(1)
    }
}

/// Cuts a shared ring down to what `device` and each link's CQ can hold, if it can have one.
pub(crate) fn shared_depth(wanted: u32, device: &Capabilities) -> Option<u32> {
    let sizes = Sizes::exactly(MIN_DEPTH, wanted.min(device.max_srq_depth), false);
    Some(sizes.fit(device).ok()?.receives).filter(|&depth| depth >= MIN_DEPTH)
}

/// How many receives of a ring to gather for one doorbell. The peer must still find the other 3/4.
pub(crate) fn refill_threshold(ring: usize) -> usize {
    (ring / 4).clamp(1, 32)
}
