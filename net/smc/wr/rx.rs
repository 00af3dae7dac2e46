// SPDX-License-Identifier: GPL-2.0

//! A link's receiving side: its ring of receives, and the handler for each type of message.

pub(crate) mod dispatch;
pub(crate) mod shared;

use crate::{
    monitor::Counters,
    sizes::LONG_MESSAGE, //
};
use kernel::{
    ib,
    prelude::*,
    sync::Arc, //
};
use shared::{
    Share,
    SharedRing, //
};

/// Where a link's receives come from.
pub(crate) enum Receives {
    Own {
        ring: ib::RecvRing,
        /// Where a long message's head and tail are joined.
        whole: KVVec<u8>,
    },
    Shared(Share),
}

/// The receiving side of a link.
pub(crate) struct Rx {
    pub(crate) receives: Receives,
    pub(crate) cq: Arc<ib::Cq>,
}

impl Rx {
    /// Posts all of `ring`.
    pub(crate) fn own(
        cq: Arc<ib::Cq>,
        mut ring: ib::RecvRing,
        has_tail: bool,
        counters: &mut Counters,
    ) -> Result<Self> {
        let whole = KVVec::zeroed(if has_tail { LONG_MESSAGE } else { 0 }, GFP_KERNEL)?;
        counters.count_receives(ring.post())?;
        let receives = Receives::Own { ring, whole };
        Ok(Self { receives, cq })
    }

    pub(crate) fn shared(cq: Arc<ib::Cq>, ring: Arc<SharedRing>) -> Result<Self> {
        let receives = Receives::Shared(Share::new(ring)?);
        Ok(Self { receives, cq })
    }

    fn share(&mut self) -> Option<&mut Share> {
        match &mut self.receives {
            Receives::Own { .. } => None,
            Receives::Shared(share) => Some(share),
        }
    }

    pub(crate) fn own_buffers(&self) -> u32 {
        match &self.receives {
            Receives::Own { ring, .. } => ring.depth() as u32,
            Receives::Shared(_) => 0,
        }
    }

    /// Ends a round of polling, and returns whether the link has begun to flood.
    pub(crate) fn end_round(&mut self, dry: bool, counters: &mut Counters) -> bool {
        self.share().is_some_and(|s| s.end_round(dry, counters))
    }

    /// Forgets the load from before the last call.
    pub(crate) fn trim(&mut self) {
        self.share().map(Share::trim);
    }

    /// Returns whether the link takes more than its part of a shared ring.
    pub(crate) fn is_flooding(&self) -> bool {
        matches!(&self.receives, Receives::Shared(share) if share.is_flooding())
    }

    /// Notes that the QP is about to take receives.
    pub(crate) fn start(&mut self) {
        self.share().map(Share::start);
    }

    /// Notes that the QP will take no more receives.
    pub(crate) fn start_draining(&mut self) {
        self.share().map(Share::start_draining);
    }

    /// Returns whether every receive that the QP took has come back.
    pub(crate) fn is_drained(&self) -> bool {
        match &self.receives {
            Receives::Own { ring, .. } => !ring.is_owed(),
            Receives::Shared(share) => share.is_drained(),
        }
    }
}
