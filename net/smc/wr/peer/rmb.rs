// SPDX-License-Identifier: GPL-2.0

//! The size of a connection's RMB.
//!
//! An RMB cannot change once the peer knows of it, so its size is a bet on what the service's
//! earlier connections did. The stakes are bounded: each service, and the host, has a budget for
//! what its open connections hold beyond [`BASE`] each.

use super::table::{
    Expiring,
    Key,
    Millis,
    Table, //
};
use kernel::prelude::*;

/// The default of `net.smc.rmem`, which needs no budget.
const BASE: u32 = 64 << 10;
/// For a service of which nothing is known.
const GUESS: u32 = 256 << 10;
const LARGEST: u32 = 1 << 20;

/// What may be held beyond [`BASE`], once a connection has its RMB.
#[derive(Clone, Copy)]
struct Budget {
    service: u64,
    host: u64,
}

const GUESS_EXTRA: u64 = extra(GUESS);

const FOR_GUESSES: Budget = Budget {
    service: 64 * GUESS_EXTRA,
    host: 512 * GUESS_EXTRA,
};

/// Sizes above [`GUESS`] get half of this, so that a large pool is not left with [`BASE`].
const FOR_KNOWN: Budget = Budget {
    service: 48 << 20,
    host: 384 << 20,
};

/// No RMB above [`BASE`] takes more than this fraction of the memory that is plentiful.
const ROOM_SHARE: u64 = 16;

/// A reader that keeps up never finds its RMB full, so this many bytes a millisecond count too.
const BULK_RATE: u64 = 100_000;

/// The size falls after this many connections in a row that needed less.
const LIGHT_RUN: u32 = 256;

/// A size that was needed holds this long, however many health checks come between two transfers.
const HOLD: Millis = 3_600_000;

/// A service without a connection for this long is forgotten.
const MEMORY: Millis = 24 * HOLD;

/// What an RMB of `size` counts against the budgets.
pub(crate) const fn extra(size: u32) -> u64 {
    size.saturating_sub(BASE) as u64
}

/// How the host's memory stands, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Memory {
    /// What RMBs can take before memory stops being plentiful.
    pub(crate) room: u64,
    /// The [`extra`] of every namespace's open connections.
    pub(crate) extra: u64,
}

/// What a connection received.
#[derive(Clone, Copy, Default)]
pub(crate) struct Intake {
    pub(crate) bytes: u64,
    /// The most that the reader found waiting.
    pub(crate) peak: u32,
    pub(crate) lifetime: Millis,
}

impl Intake {
    /// The size that would have served it, with room for the sender to run ahead.
    fn need(self) -> u32 {
        let need = match self.bytes / self.lifetime.max(1) >= BULK_RATE {
            true => self.bytes,
            false => self.bytes.min(4 * u64::from(self.peak)),
        };
        (need.clamp(BASE.into(), LARGEST.into()) as u32).next_power_of_two()
    }
}

struct Demand {
    size: u32,
    /// A connection has needed more than [`BASE`].
    is_known: bool,
    light_run: u32,
    hold_end: Millis,
    /// Of its open connections.
    extra: u64,
    expiry: Millis,
}

impl Default for Demand {
    fn default() -> Self {
        Self {
            size: GUESS,
            is_known: false,
            light_run: 0,
            hold_end: 0,
            extra: 0,
            expiry: 0,
        }
    }
}

impl Expiring for Demand {
    fn expiry(&self) -> Millis {
        self.expiry
    }
}

impl Demand {
    fn affords(&self, size: u32, memory: Memory) -> bool {
        let budget = match self.is_known {
            true => FOR_KNOWN,
            false => FOR_GUESSES,
        };
        let part = if size > GUESS { 2 } else { 1 };
        u64::from(size) <= memory.room / ROOM_SHARE
            && self.extra + extra(size) <= budget.service / part
            && memory.extra + extra(size) <= budget.host / part
    }

    fn learn(&mut self, need: u32, now: Millis) {
        self.is_known |= need > BASE;
        if need >= self.size {
            (self.size, self.light_run, self.hold_end) = (need, 0, now + HOLD);
            return;
        }
        self.light_run = LIGHT_RUN.min(self.light_run + 1);
        if self.light_run == LIGHT_RUN && now >= self.hold_end {
            // Each step costs new RMBs and keys, so a guess goes in one.
            self.size = if self.is_known { self.size / 2 } else { BASE };
            self.light_run = 0;
        }
    }
}

/// The demand of each server that we call, and of each of our ports.
pub(crate) struct Sizes(Table<Demand>);

impl Sizes {
    pub(crate) fn new() -> Result<Self> {
        Table::new().map(Self)
    }

    /// Chooses a size, which must come back through [`Self::release`].
    pub(crate) fn grant(&mut self, key: Key, memory: Memory, now: Millis) -> u32 {
        let Some(demand) = self.0.get_or_insert(service_of(key), now) else {
            return BASE;
        };
        let mut size = demand.size;
        while size > BASE && !demand.affords(size, memory) {
            size /= 2;
        }
        demand.extra += extra(size);
        demand.expiry = now + MEMORY;
        size
    }

    pub(crate) fn release(&mut self, key: Key, size: u32, intake: Intake, now: Millis) {
        if let Some(demand) = self.0.get_or_insert(service_of(key), now) {
            // The service may have been forgotten meanwhile.
            demand.extra = demand.extra.saturating_sub(extra(size));
            demand.learn(intake.need(), now);
            demand.expiry = now + MEMORY;
        }
    }

    pub(crate) fn forget(&mut self, is_meant: impl Fn(Key) -> bool) {
        self.0.remove_if(is_meant);
    }
}

/// A server learns from all of its callers.
fn service_of(key: Key) -> Key {
    match key.is_server {
        true => Key::listener(key.port),
        false => key,
    }
}
