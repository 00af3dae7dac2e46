// SPDX-License-Identifier: GPL-2.0

//! A bitmap that panics on an index out of range, as the kernel's hardened one does.

use crate::{
    alloc::Flags,
    prelude::*, //
};

pub struct BitmapVec(Vec<bool>);

#[expect(clippy::len_without_is_empty)]
impl BitmapVec {
    pub fn new(len: usize, flags: Flags) -> Result<Self> {
        flags.allocate().map(|()| Self(vec![false; len]))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn set_bit(&mut self, index: usize) {
        self.0[index] = true;
    }

    pub fn clear_bit(&mut self, index: usize) {
        self.0[index] = false;
    }

    pub fn next_bit(&self, start: usize) -> Option<usize> {
        assert!(start < self.len());
        (start..self.len()).find(|&index| self.0[index])
    }
}
