// SPDX-License-Identifier: GPL-2.0

//! The CDC message of RFC 7609, A.4, which repeats a connection's whole state.

use super::cursor::Cursor;
use core::ops::{
    BitAnd,
    BitOr, //
};
use zerocopy::{
    network_endian::{
        U16,
        U32, //
    },
    FromBytes as _,
    IntoBytes as _, //
};
use zerocopy_derive::{
    FromBytes,
    Immutable,
    IntoBytes, //
};

pub(crate) const TYPE: u8 = 0xfe;

pub(crate) const LEN: usize = 44;

/// Its length without the reserved bytes at the end, which may be missing.
pub(crate) const SHORTEST: usize = size_of::<WireCdc>();

/// The producer's flags, and then those of the connection's state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Flags(pub(crate) u16);

impl Flags {
    pub(crate) const NONE: Self = Self(0);
    /// The sender has filled the RMB.
    pub(crate) const BLOCKED: Self = Self(0x8000);
    pub(crate) const URGENT_COMING: Self = Self(0x4000);
    /// The last byte before the producer cursor is urgent.
    pub(crate) const URGENT: Self = Self(0x2000);
    pub(crate) const WANTS_CURSOR: Self = Self(0x1000);
    /// It has no state, and only names a message that the receiver must have had.
    pub(crate) const VALIDATION: Self = Self(0x0800);
    pub(crate) const DONE_WRITING: Self = Self(0x80);
    pub(crate) const CLOSED: Self = Self(0x40);
    pub(crate) const ABORTED: Self = Self(0x20);

    /// After either, its sender neither reads nor writes.
    pub(crate) const GONE: Self = Self(Self::CLOSED.0 | Self::ABORTED.0);
    pub(crate) const ENDINGS: Self = Self(Self::GONE.0 | Self::DONE_WRITING.0);

    pub(crate) fn has(self, any: Self) -> bool {
        self & any != Self::NONE
    }

    pub(crate) fn when(self, condition: bool) -> Self {
        Self(if condition { self.0 } else { 0 })
    }
}

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Flags {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cdc {
    pub(crate) sequence: u16,
    /// By which its receiver knows the connection.
    pub(crate) token: u32,
    pub(crate) produced: Cursor,
    pub(crate) consumed: Cursor,
    pub(crate) flags: Flags,
}

#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct WireCursor {
    reserved: U16,
    wrap: U16,
    count: U32,
}

/// Reserved bytes follow, up to [`LEN`].
#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct WireCdc {
    message_type: u8,
    len: u8,
    sequence: U16,
    token: U32,
    produced: WireCursor,
    consumed: WireCursor,
    flags: U16,
}

impl From<WireCursor> for Cursor {
    fn from(wire: WireCursor) -> Self {
        Self {
            wrap: wire.wrap.get(),
            count: wire.count.get(),
        }
    }
}

impl From<Cursor> for WireCursor {
    fn from(cursor: Cursor) -> Self {
        Self {
            reserved: U16::ZERO,
            wrap: cursor.wrap.into(),
            count: cursor.count.into(),
        }
    }
}

impl Cdc {
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let (wire, _reserved) = WireCdc::read_from_prefix(bytes).ok()?;
        (wire.message_type == TYPE && usize::from(wire.len) == LEN).then(|| Self {
            sequence: wire.sequence.get(),
            token: wire.token.get(),
            produced: wire.produced.into(),
            consumed: wire.consumed.into(),
            flags: Flags(wire.flags.get()),
        })
    }

    pub(crate) fn encode(&self) -> [u8; LEN] {
        let wire = WireCdc {
            message_type: TYPE,
            len: LEN as u8,
            sequence: self.sequence.into(),
            token: self.token.into(),
            produced: self.produced.into(),
            consumed: self.consumed.into(),
            flags: self.flags.0.into(),
        };
        let mut bytes = [0; LEN];
        bytes[..SHORTEST].copy_from_slice(wire.as_bytes());
        bytes
    }
}

/// Returns whether the sequence number `first` comes before `second`.
pub(crate) fn precedes(first: u16, second: u16) -> bool {
    (first.wrapping_sub(second) as i16) < 0
}
