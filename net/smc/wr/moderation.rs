// SPDX-License-Identifier: GPL-2.0

//! How long a link's CQ holds back its interrupt.

use crate::batching::BUSY_FLOWS;
use kernel::{
    dim::RdmaDim,
    prelude::*, //
};

/// The CQ interrupts after this many completions, or this long after the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Moderation {
    pub(crate) count: u16,
    pub(crate) period_us: u16,
}

/// The completions to gather at each of DIM's levels.
const COUNTS: [u16; RdmaDim::LEVELS] = [8, 8, 12, 12, 16, 16, 24, 24, 32];

/// Within what every device with moderation can do.
const PERIOD_US: u16 = 64;

impl Moderation {
    /// A few connections that wait for replies would only sit out the period, so they get none.
    pub(crate) fn at(level: usize, flows: u32) -> Self {
        match COUNTS.get(level) {
            Some(&count) if flows >= BUSY_FLOWS => Self {
                count,
                period_us: PERIOD_US,
            },
            _ => Self::default(),
        }
    }
}

/// Picks the moderation of one CQ.
pub(crate) struct Moderator {
    dim: Pin<KBox<RdmaDim>>,
    wanted: Moderation,
}

impl Moderator {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            dim: RdmaDim::new()?,
            wanted: Moderation::default(),
        })
    }

    pub(crate) fn wanted(&self) -> Moderation {
        self.wanted
    }

    /// Notes what one interrupt brought, and returns whether another moderation is now wanted.
    #[inline]
    pub(crate) fn sample(&mut self, completions: u32, flows: u32) -> bool {
        let level = match flows >= BUSY_FLOWS {
            true => self.dim.as_mut().sample(completions.into()),
            false => 0,
        };
        let wanted = Moderation::at(level, flows);
        core::mem::replace(&mut self.wanted, wanted) != wanted
    }
}
