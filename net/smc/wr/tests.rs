// SPDX-License-Identifier: GPL-2.0

//! Unit tests of the parts that need no RDMA device.

mod bookkeeping;
mod limits;
mod pacing;
mod queueing;
mod routing;
mod slots;
mod stalls;
mod steering;
mod wire;

/// A seeded xorshift generator, so that a failure repeats.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        self.0 as usize % bound
    }
}
