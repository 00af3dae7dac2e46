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

/// The size of an RMB, which is a power of two.
#[derive(Clone, Copy)]
pub(crate) struct Ring {
    shift: u32,
}

impl Ring {
    pub(crate) const SMALLEST: Self = Self { shift: 14 };

    pub(crate) fn new(size: u32) -> Result<Self> {
        let shift = size.is_power_of_two().then(|| size.ilog2());
        shift.map(|shift| Self { shift }).ok_or(EINVAL)
    }

    pub(crate) fn size(self) -> u64 {
        1 << self.shift
    }

    pub(crate) fn cursor(self, position: Position) -> Cursor {
        Cursor {
            wrap: (position >> self.shift) as u16,
            count: (position & (self.size() - 1)) as u32,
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
        let known = self.cursor(old);
        let wraps = cursor.wrap.wrapping_sub(known.wrap) as i16;
        let Ok(wraps) = u64::try_from(wraps) else {
            return Ok(old);
        };
        let new = old - u64::from(known.count) + (wraps << self.shift) + u64::from(cursor.count);
        match u64::from(cursor.count) <= self.size() && new <= most {
            true => Ok(new.max(old)),
            false => Err(Violation),
        }
    }
}
