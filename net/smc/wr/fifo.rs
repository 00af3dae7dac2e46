// SPDX-License-Identifier: GPL-2.0

//! A bounded queue that never allocates once it is made.

use kernel::prelude::*;

pub(crate) struct Fifo<T> {
    /// A power of two of them, so that the positions can wrap.
    cells: KVVec<Option<T>>,
    head: usize,
    tail: usize,
}

impl<T> Fifo<T> {
    /// Makes room for at least `capacity` items.
    pub(crate) fn new(capacity: usize) -> Result<Self> {
        let len = capacity.checked_next_power_of_two().ok_or(EINVAL)?;
        let mut cells = KVVec::with_capacity(len, GFP_KERNEL)?;
        for _ in 0..len {
            cells.push_within_capacity(None)?;
        }
        Ok(Self {
            cells,
            head: 0,
            tail: 0,
        })
    }

    /// Gives the item back if the queue is full.
    #[inline]
    pub(crate) fn push(&mut self, item: T) -> Result<(), T> {
        match self.cell(self.tail) {
            Some(cell @ None) => *cell = Some(item),
            _ => return Err(item),
        }
        self.tail = self.tail.wrapping_add(1);
        Ok(())
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<T> {
        let item = self.cell(self.head)?.take()?;
        self.head = self.head.wrapping_add(1);
        Some(item)
    }

    #[inline]
    fn cell(&mut self, position: usize) -> Option<&mut Option<T>> {
        let index = position & self.cells.len().wrapping_sub(1);
        self.cells.get_mut(index)
    }
}
