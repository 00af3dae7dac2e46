// SPDX-License-Identifier: GPL-2.0

//! The 64 bits that travel from a request to its completion.
//!
//! They are numbers, never pointers, so a wrong one from a device can be checked and refused.

use crate::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};

/// How many low bits a queue has for telling its requests apart.
pub(super) const TAG_BITS: u32 = 28;
pub(super) const TAG_MASK: u32 = (1 << TAG_BITS) - 1;

const RECV_FLAG: u64 = 1 << TAG_BITS;
const SERIAL_SHIFT: u32 = TAG_BITS + 1;

/// Names 2^[`TAG_BITS`] requests of one queue, and is never given out again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct QueueId(u64);

impl QueueId {
    pub(super) fn for_sends() -> Result<Self> {
        // No id fits in 32 bits. So a zeroed completion belongs to no queue, and no request has
        // the id of bnxt_re's fence, 0x46454e43, whose completion that driver swallows.
        static NEXT: Atomic<u64> = Atomic::new(1 << (32 - SERIAL_SHIFT));

        match NEXT.fetch_add(1, Relaxed) {
            serial if serial <= u64::MAX >> SERIAL_SHIFT => Ok(Self(serial << SERIAL_SHIFT)),
            _ => Err(EOVERFLOW),
        }
    }

    pub(super) fn for_receives() -> Result<Self> {
        Ok(Self(Self::for_sends()?.0 | RECV_FLAG))
    }

    /// Returns the id of this queue's request with the low [`TAG_BITS`] of `tag`.
    #[inline]
    pub(super) fn request(self, tag: u32) -> RequestId {
        RequestId(self.0 | u64::from(tag & TAG_MASK))
    }

    /// Returns the tag of `id`, if it is one of this queue's.
    #[inline]
    pub(super) fn tag_of(self, id: RequestId) -> Option<u32> {
        let tag = id.0 ^ self.0;
        (tag <= TAG_MASK.into()).then_some(tag as u32)
    }
}

/// A `wr_id`.
#[derive(Clone, Copy)]
pub(super) struct RequestId(pub(super) u64);

impl RequestId {
    #[inline]
    pub(super) fn is_recv(self) -> bool {
        self.0 & RECV_FLAG != 0
    }
}

#[macros::kunit_tests(rust_ib_request_id)]
mod tests {
    use super::*;

    #[test]
    fn tag_comes_back_from_its_own_queue_only() -> Result {
        let (ours, other) = (QueueId::for_sends()?, QueueId::for_sends()?);
        for tag in [0, 1, TAG_MASK] {
            assert_eq!(ours.tag_of(ours.request(tag)), Some(tag));
            assert_eq!(other.tag_of(ours.request(tag)), None);
        }
        assert_eq!(ours.tag_of(RequestId(0)), None);
        Ok(())
    }

    #[test]
    fn no_id_fits_in_32_bits() -> Result {
        assert!(QueueId::for_sends()?.request(0).0 > u32::MAX.into());
        Ok(())
    }

    #[test]
    fn wide_tag_stays_in_its_queue_and_direction() -> Result {
        let (send, recv) = (QueueId::for_sends()?, QueueId::for_receives()?);
        assert_eq!(send.tag_of(send.request(u32::MAX)), Some(TAG_MASK));
        assert!(!send.request(u32::MAX).is_recv());
        assert!(recv.request(0).is_recv());
        Ok(())
    }
}
