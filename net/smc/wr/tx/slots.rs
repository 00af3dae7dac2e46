// SPDX-License-Identifier: GPL-2.0

//! A link's slots.

use super::pool::{
    Indexed,
    Pool, //
};
use crate::sizes::{
    Sizes,
    LONG_MESSAGE,
    SHORT_MESSAGE, //
};
use kernel::{
    ib,
    prelude::*, //
};

/// Data of up to this size is copied into its slot, whose buffer then has 512 bytes.
const COPIED_WRITE: usize = 512 - SHORT_MESSAGE;

/// What a slot is for. A link has one each of the first three.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// LLC, so that data cannot hold up link management. While it is in use, one of data's does,
    /// if that takes no wait.
    Control,
    /// The long LLC messages of SMC-Rv2.
    Long,
    Registration,
    /// CDC, and the writes before it.
    Data,
}

impl Kind {
    pub(crate) const fn capacity(self) -> usize {
        match self {
            Self::Long => LONG_MESSAGE,
            _ => SHORT_MESSAGE,
        }
    }
}

/// How a sealed slot is accounted for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Small,
    Bulk,
    Control,
}

pub(crate) struct Label {
    kind: Kind,
    index: u16,
    pub(super) class: Class,
}

/// The right to send one message, and the requests and the buffer to do it with.
pub(crate) type Slot<R> = ib::Message<Label, R>;

/// A slot with its message and its receipt.
pub(crate) type Sealed<R> = ib::Outgoing<Label, R>;

impl<R> Indexed for Slot<R> {
    fn index(&self) -> usize {
        self.label().index.into()
    }
}

fn new_slot<R>(queue: &ib::MessageQueue<Label, R>, kind: Kind, index: usize) -> Result<Slot<R>> {
    let (index, class) = (index.try_into()?, Class::Small);
    let scratch = if kind == Kind::Data { COPIED_WRITE } else { 0 };
    queue.message_with_scratch(
        kind.capacity(),
        scratch,
        Label { kind, index, class },
        GFP_KERNEL,
    )
}

/// The slots that are free.
pub(crate) struct Slots<R> {
    pub(crate) data: Pool<Slot<R>>,
    /// By [`Kind`].
    reserved: [Option<Slot<R>>; 3],
    reserved_in_use: u32,
}

impl<R> Slots<R> {
    pub(crate) fn empty() -> Self {
        Self {
            data: Pool::empty(),
            reserved: [None, None, None],
            reserved_in_use: 0,
        }
    }

    pub(crate) fn new(queue: &ib::MessageQueue<Label, R>, sizes: Sizes) -> Result<Self> {
        let make = |kind, index| new_slot(queue, kind, index);
        Ok(Self {
            data: Pool::new(sizes.slots as usize, |index| make(Kind::Data, index))?,
            reserved: [
                Some(make(Kind::Control, 0)?),
                sizes
                    .long_messages
                    .then(|| make(Kind::Long, 0))
                    .transpose()?,
                Some(make(Kind::Registration, 0)?),
            ],
            reserved_in_use: 0,
        })
    }

    pub(crate) fn has_data_slot(&self) -> bool {
        self.data.in_use() < self.data.len()
    }

    pub(crate) fn take(&mut self, kind: Kind) -> Option<Slot<R>> {
        let reserved = self.reserved.get_mut(kind as usize).and_then(Option::take);
        self.reserved_in_use += u32::from(reserved.is_some());
        match kind {
            Kind::Control | Kind::Data => reserved.or_else(|| self.data.take()),
            Kind::Long | Kind::Registration => reserved,
        }
    }

    #[inline(always)]
    pub(crate) fn put(&mut self, slot: Slot<R>) {
        match self.reserved.get_mut(slot.label().kind as usize) {
            None => self.data.put(slot),
            Some(place) => self.reserved_in_use -= u32::from(place.replace(slot).is_none()),
        }
    }

    pub(crate) fn are_all_free(&self) -> bool {
        self.data.in_use() == 0 && self.reserved_in_use == 0
    }
}
