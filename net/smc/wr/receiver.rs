// SPDX-License-Identifier: GPL-2.0

//! Where a link's receives come from.

use crate::{
    counters::Counters,
    ring::Ring,
    shared_ring::Share, //
};
use kernel::{
    ib,
    prelude::*, //
};

pub(crate) enum Receiver {
    Own(Ring),
    Shared(Share),
}

impl Receiver {
    /// Returns how many buffers the link has to itself.
    pub(crate) fn buffers(&self) -> usize {
        match self {
            Self::Own(ring) => ring.buffers(),
            Self::Shared(_) => 0,
        }
    }

    #[inline]
    pub(crate) fn complete(
        &mut self,
        completion: ib::RecvCompletion,
    ) -> Result<(ib::RecvBuffer, ib::Status), ib::Unexpected> {
        match self {
            Self::Own(ring) => ring.complete(completion),
            Self::Shared(share) => share.complete(completion),
        }
    }

    /// Takes back the buffer of a message, and returns how many buffers it posted.
    ///
    /// A link that is `ending` needs no more receives.
    #[inline]
    pub(crate) fn recycle(
        &mut self,
        buffer: ib::RecvBuffer,
        ending: bool,
        counters: &mut Counters,
    ) -> Result<usize> {
        match self {
            Self::Own(_) if ending => Ok(0),
            Self::Own(ring) => ring.recycle(buffer, counters),
            Self::Shared(share) => share.recycle(buffer, counters),
        }
    }

    /// Ends a round of polling, and returns whether the link has begun to flood.
    #[inline]
    pub(crate) fn end_round(&mut self, dry: bool, counters: &mut Counters) -> bool {
        match self {
            Self::Own(ring) => {
                if dry {
                    ring.end_burst();
                }
                false
            }
            Self::Shared(share) => share.end_round(dry, counters),
        }
    }

    /// Forgets the load from before the last call.
    pub(crate) fn trim(&mut self) {
        match self {
            Self::Own(ring) => ring.trim(),
            Self::Shared(share) => share.trim(),
        }
    }

    /// Returns whether the link takes more than its part of a shared ring.
    pub(crate) fn is_flooding(&self) -> bool {
        matches!(self, Self::Shared(share) if share.is_flooding())
    }

    /// Notes that the QP is about to take receives.
    pub(crate) fn start(&mut self) {
        if let Self::Shared(share) = self {
            share.start();
        }
    }

    /// Notes that the QP will take no more receives.
    pub(crate) fn start_draining(&mut self) {
        if let Self::Shared(share) = self {
            share.start_draining();
        }
    }

    /// Returns whether every receive that the QP took has come back.
    pub(crate) fn is_drained(&self) -> bool {
        match self {
            Self::Own(ring) => ring.is_drained(),
            Self::Shared(share) => share.is_drained(),
        }
    }
}
