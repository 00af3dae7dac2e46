// SPDX-License-Identifier: GPL-2.0

//! Finds the handler of a received message.

use crate::{
    conn::cdc,
    sizes::SHORT_MESSAGE, //
};
use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        SetOnce,
        SpinLock, //
    }, //
};

const FIRST_OPTIONAL_LLC: u8 = 0x80;

/// What to do with one type of message.
pub(crate) struct Route<T> {
    pub(crate) handler: T,
    pub(crate) shortest: u16,
    pub(crate) longest: u16,
}

/// Who gets a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recipient<T> {
    /// The connection that a CDC message names.
    Connection,
    Host(T),
}

/// Why a message has no handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unrouted {
    UnknownType,
    BadLength,
    /// No fault: a peer may send an LLC type that is optional, and that we do not know.
    Optional,
}

/// A route for each value of a message's first byte.
pub(crate) struct Routes<T>([SetOnce<Route<T>>; 256]);

impl<T: Copy> Routes<T> {
    pub(crate) const fn new() -> Self {
        Self([const { SetOnce::new() }; 256])
    }

    /// Fails with `EEXIST` if the type has a route, or is that of CDC.
    pub(crate) fn add(&self, message_type: u8, route: Route<T>) -> Result {
        match message_type != cdc::TYPE && self.0[usize::from(message_type)].populate(route) {
            true => Ok(()),
            false => Err(EEXIST),
        }
    }

    /// Finds the handler of a message of `len` bytes that starts with `head`.
    pub(crate) fn find(&self, head: &[u8], len: usize) -> Result<Recipient<T>, Unrouted> {
        let message_type = *head.first().ok_or(Unrouted::BadLength)?;
        if message_type == cdc::TYPE {
            let fits = (cdc::SHORTEST..=SHORT_MESSAGE).contains(&len);
            return fits
                .then_some(Recipient::Connection)
                .ok_or(Unrouted::BadLength);
        }
        match self.0[usize::from(message_type)].as_ref() {
            Some(route) if (route.shortest.into()..=route.longest.into()).contains(&len) => {
                Ok(Recipient::Host(route.handler))
            }
            Some(_) => Err(Unrouted::BadLength),
            None if message_type >= FIRST_OPTIONAL_LLC => Err(Unrouted::Optional),
            None => Err(Unrouted::UnknownType),
        }
    }
}

/// What the links of a group share.
#[pin_data]
pub(crate) struct Group {
    /// Taken only by pollers, which already have bottom halves off.
    #[pin]
    dispatching: SpinLock<()>,
}

impl Group {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            dispatching <- new_spinlock!((), "smc_wr::Group::dispatching"),
        })
    }

    /// Runs a handler while no other link of the group runs one this way.
    pub(crate) fn alone(&self, handler: impl FnOnce()) {
        let _alone = self.dispatching.lock();
        handler();
    }
}
