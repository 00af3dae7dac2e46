// SPDX-License-Identifier: GPL-2.0

//! Send slots.

use crate::{
    host::Draft,
    pool::Indexed, //
};
use kernel::{
    bindings,
    ib,
    prelude::*, //
};

/// The two sizes of message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// CDC, and LLC but for a few messages of SMC-Rv2.
    Short,
    Long,
}

impl Kind {
    pub(crate) const fn capacity(self) -> usize {
        match self {
            Self::Short => bindings::SMC_WR_RS_SHORT_SIZE as usize,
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
    pub(crate) fn new(device: &ib::Device, kind: Kind, index: usize) -> Result<KBox<Self>> {
        let slot = Self {
            draft: D::new(),
            buffer: Some(ib::SendBuffer::new(device, kind.capacity())?),
            kind,
            index,
        };
        Ok(KBox::new(slot, GFP_KERNEL)?)
    }

    #[inline]
    pub(crate) fn message(&mut self) -> &mut [u8] {
        self.buffer.as_deref_mut().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        const SHORT: usize = Kind::Short.capacity();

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
