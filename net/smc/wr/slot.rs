// SPDX-License-Identifier: GPL-2.0

//! Send slots.

use crate::{
    host::Draft,
    pool::Indexed, //
};
use kernel::{
    alloc::Flags,
    bindings,
    ib,
    prelude::*, //
};

/// What a slot is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Any short message.
    Shared,
    /// The one that is kept for LLC, so that data cannot hold up link management.
    Control,
    /// The long LLC messages of SMC-Rv2.
    Long,
}

impl Kind {
    pub(crate) const fn capacity(self) -> usize {
        match self {
            Self::Shared | Self::Control => bindings::SMC_WR_RS_SHORT_SIZE as usize,
            Self::Long => bindings::SMC_WR_RS_LONG_SIZE as usize,
        }
    }
}

/// The right to send one message, and the room to write it in.
///
/// It is always boxed, and moves from its pool to a sender, to the pending table, and back.
pub(crate) struct Slot<D> {
    pub(crate) draft: D,
    /// In the send queue while the slot is pending.
    pub(crate) buffer: Option<ib::SendBuffer>,
    pub(crate) kind: Kind,
    index: usize,
}

impl<D: Draft> Slot<D> {
    pub(crate) fn new(
        device: &ib::Device,
        kind: Kind,
        index: usize,
        flags: Flags,
    ) -> Result<KBox<Self>> {
        let slot = Self {
            draft: D::new(),
            buffer: Some(ib::SendBuffer::with_flags(device, kind.capacity(), flags)?),
            kind,
            index,
        };
        Ok(KBox::new(slot, flags | __GFP_NOWARN)?)
    }

    #[inline]
    pub(crate) fn message(&mut self) -> &mut [u8] {
        self.buffer.as_deref_mut().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        const SHORT: usize = Kind::Shared.capacity();

        self.draft.clear();
        // With the length known, the usual case is a few stores instead of a call.
        match <&mut [u8; SHORT]>::try_from(self.message()) {
            Ok(short) => *short = [0; SHORT],
            Err(_) => self.message().fill(0),
        }
    }
}

impl<D> Indexed for KBox<Slot<D>> {
    #[inline]
    fn index(&self) -> usize {
        self.index
    }
}
