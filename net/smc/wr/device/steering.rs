// SPDX-License-Identifier: GPL-2.0

//! Which completion vector a new link gets.

use kernel::prelude::*;

pub(crate) const MAX_ENTRIES: usize = 256;

/// An indirection table. A link keeps its vector for life, which keeps its messages in order.
pub(crate) struct Steering {
    /// A power of two of them, each below `vectors`.
    table: KVec<u32>,
    vectors: u32,
}

impl Steering {
    /// Spreads links evenly.
    pub(crate) fn new(vectors: u32) -> Result<Self> {
        let len = (vectors as usize).clamp(1, MAX_ENTRIES).next_power_of_two();
        let mut table = KVec::with_capacity(len, GFP_KERNEL)?;
        for entry in 0..len as u32 {
            table.push_within_capacity(entry % vectors.max(1))?;
        }
        Ok(Self { table, vectors })
    }

    pub(crate) fn table(&self) -> &[u32] {
        &self.table
    }

    /// Replaces the table.
    ///
    /// Fails with `EINVAL` unless its length is a power of two up to [`MAX_ENTRIES`], and with
    /// `ERANGE` if it names a vector that the device lacks.
    pub(crate) fn set(&mut self, entries: &[u32]) -> Result {
        if !entries.len().is_power_of_two() || entries.len() > MAX_ENTRIES {
            return Err(EINVAL);
        }
        if entries.iter().any(|&vector| vector >= self.vectors) {
            return Err(ERANGE);
        }
        let mut table = KVec::new();
        table.extend_from_slice(entries, GFP_KERNEL)?;
        self.table = table;
        Ok(())
    }

    /// Returns the vector that has the fewest links for its share of the table.
    ///
    /// Taking the entries in turn would skip half of them, since a group's second link is often
    /// made only to be refused.
    pub(crate) fn pick(&self, links_on: impl Fn(u32) -> usize) -> u32 {
        let load = |&vector: &u32| {
            let share = self.table.iter().filter(|&&v| v == vector).count();
            links_on(vector).saturating_mul(MAX_ENTRIES) / share.max(1)
        };
        self.table.iter().copied().min_by_key(load).unwrap_or(0)
    }
}
