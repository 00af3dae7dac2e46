// SPDX-License-Identifier: GPL-2.0

//! The CDC message of RFC 7609, A.4, which repeats a connection's whole state.

use super::cursor::Cursor;
use core::ops::{
    BitAnd,
    BitOr, //
};

/// Its first byte.
pub(crate) const TYPE: u8 = 0xfe;

/// Its length, which is also its second byte.
pub(crate) const LEN: usize = 44;

/// Its length without the reserved bytes at the end, which may be missing.
pub(crate) const SHORTEST: usize = 26;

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

/// Takes the next field.
fn field<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    let (field, after) = rest.split_first_chunk()?;
    *rest = after;
    Some(*field)
}

impl Cursor {
    fn decode(bytes: [u8; 8]) -> Self {
        let whole = u64::from_be_bytes(bytes);
        Self {
            wrap: (whole >> 32) as u16,
            count: whole as u32,
        }
    }

    fn encode(self) -> [u8; 8] {
        ((u64::from(self.wrap) << 32) | u64::from(self.count)).to_be_bytes()
    }
}

impl Cdc {
    #[inline]
    pub(crate) fn decode(mut bytes: &[u8]) -> Option<Self> {
        let rest = &mut bytes;
        field(rest).filter(|head| *head == [TYPE, LEN as u8])?;
        Some(Self {
            sequence: u16::from_be_bytes(field(rest)?),
            token: u32::from_be_bytes(field(rest)?),
            produced: Cursor::decode(field(rest)?),
            consumed: Cursor::decode(field(rest)?),
            flags: Flags(u16::from_be_bytes(field(rest)?)),
        })
    }

    #[inline]
    pub(crate) fn encode(&self) -> [u8; LEN] {
        let mut bytes = [0; LEN];
        let mut rest = &mut bytes[..];
        let mut put = |field: &[u8]| {
            if let Some((place, after)) =
                core::mem::take(&mut rest).split_at_mut_checked(field.len())
            {
                place.copy_from_slice(field);
                rest = after;
            }
        };
        put(&[TYPE, LEN as u8]);
        put(&self.sequence.to_be_bytes());
        put(&self.token.to_be_bytes());
        put(&self.produced.encode());
        put(&self.consumed.encode());
        put(&self.flags.0.to_be_bytes());
        bytes
    }
}

/// Returns whether the sequence number `first` comes before `second`.
pub(crate) fn precedes(first: u16, second: u16) -> bool {
    (first.wrapping_sub(second) as i16) < 0
}
