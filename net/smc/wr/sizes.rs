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

/// One long message and one memory registration.
const RESERVED_REQUESTS: u32 = 2;

/// The least that the sysctls allow.
const MIN_DEPTH: u32 = 2;

/// The depths of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sizes {
    pub(crate) send_slots: u32,
    pub(crate) recv_buffers: u32,
}

impl Sizes {
    const SMALLEST: Self = Self {
        send_slots: MIN_DEPTH,
        recv_buffers: MIN_DEPTH,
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
        let recv_buffers = self.recv_buffers.min(recv_room);

        let send_room = device
            .max_queue_depth
            .min(device.max_cq_entries - recv_buffers);
        let slot_room = send_room.saturating_sub(RESERVED_REQUESTS) / REQUESTS_PER_SLOT;
        let send_slots = self.send_slots.min(slot_room);

        if send_slots < MIN_DEPTH || recv_buffers < MIN_DEPTH {
            return Err(EINVAL);
        }
        Ok(Self {
            send_slots,
            recv_buffers,
        })
    }

    pub(crate) fn send_depth(self) -> u32 {
        self.send_slots * REQUESTS_PER_SLOT + RESERVED_REQUESTS
    }

    /// A flush completes every request, signalled or not.
    pub(crate) fn cq_entries(self) -> u32 {
        self.send_depth() + self.recv_buffers
    }

    /// How many receives to gather for one doorbell. The peer must still find the other 7/8.
    pub(crate) fn refill_batch(self) -> usize {
        (self.recv_buffers as usize / 8).clamp(1, 16)
    }
}
