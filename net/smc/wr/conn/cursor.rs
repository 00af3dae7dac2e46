// SPDX-License-Identifier: GPL-2.0

//! Places in a stream, and how the wire names them.

use kernel::prelude::*;

/// How many bytes of its stream come before a place.
pub(crate) type Position = u64;

/// A place in an RMB, and how often the stream has gone round that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cursor {
    pub(crate) wrap: u16,
    pub(crate) count: u32,
}

/// The peer has said what cannot be true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Violation;

/// A receive buffer, of which only the size is known here. That is a power of two.
#[derive(Clone, Copy)]
pub(crate) struct Rmb {
    size: u64,
    shift: u32,
}

impl Rmb {
    pub(crate) const SMALLEST: Self = Self {
        size: 1 << 14,
        shift: 14,
    };

    pub(crate) fn new(size: u32) -> Result<Self> {
        let shift = size.is_power_of_two().then(|| size.ilog2());
        shift
            .map(|shift| Self {
                size: size.into(),
                shift,
            })
            .ok_or(EINVAL)
    }

    pub(crate) fn size(self) -> u64 {
        self.size
    }

    pub(crate) fn cursor(self, position: Position) -> Cursor {
        Cursor {
            wrap: (position >> self.shift) as u16,
            count: (position & (self.size - 1)) as u32,
        }
    }

    /// Returns the place that `cursor` names, which was at `old` and cannot have passed `most`.
    ///
    /// A stock peer can repeat an older one after a failover, which then counts as `old`.
    pub(crate) fn follow(
        self,
        old: Position,
        cursor: Cursor,
        most: Position,
    ) -> Result<Position, Violation> {
        // A cursor has only the low bits of a position.
        let unknown_bits = u64::BITS - u16::BITS - self.shift;
        let named = (u64::from(cursor.wrap) << self.shift) + u64::from(cursor.count);
        let step = (named.wrapping_sub(old) << unknown_bits) as i64 >> unknown_bits;
        let new = old + step.max(0) as u64;
        match u64::from(cursor.count) <= self.size && new <= most {
            true => Ok(new),
            false => Err(Violation),
        }
    }
}
