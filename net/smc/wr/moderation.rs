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

/// Within what every device that has moderation and carries SMC-R can do.
const PERIOD_US: u16 = 128;

/// How many interrupts each judgement of the CPU's load is taken over.
const WINDOW: u16 = 256;

const IDLE_PID: i32 = 0;

/// Whether interrupts take time from other work.
#[derive(Default)]
pub(crate) struct Load {
    interrupts: u16,
    woke_cpu: u16,
    busy: bool,
}

impl Load {
    /// Notes an interrupt, and returns whether under a quarter of the last window's found it idle.
    #[inline]
    pub(crate) fn sample(&mut self, cpu_was_idle: bool) -> bool {
        self.interrupts += 1;
        self.woke_cpu += u16::from(cpu_was_idle);
        if self.interrupts == WINDOW {
            let busy = self.woke_cpu < WINDOW / 4;
            *self = Self {
                busy,
                ..Self::default()
            };
        }
        self.busy
    }
}

/// Picks the moderation of one CQ.
///
/// There is none for a few connections, which would only sit out the period, and none on a CPU
/// with time to spare, where it would add latency and save nothing.
pub(crate) struct Moderator {
    dim: Pin<KBox<RdmaDim>>,
    load: Load,
    wanted: Moderation,
}

impl Moderator {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            dim: RdmaDim::new()?,
            load: Load::default(),
            wanted: Moderation::default(),
        })
    }

    pub(crate) fn wanted(&self) -> Moderation {
        self.wanted
    }

    /// Notes what one interrupt brought, and returns whether another moderation is now wanted.
    #[inline]
    pub(crate) fn sample(&mut self, completions: u32, flows: u32) -> bool {
        let mut wanted = Moderation::default();
        if flows >= BUSY_FLOWS && self.load.sample(current!().pid() == IDLE_PID) {
            let level = self.dim.as_mut().sample(completions.into());
            wanted.count = COUNTS.get(level).copied().unwrap_or_default();
            wanted.period_us = PERIOD_US;
        }
        core::mem::replace(&mut self.wanted, wanted) != wanted
    }
}
