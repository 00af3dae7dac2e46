// SPDX-License-Identifier: GPL-2.0

//! Finds the handler of a received message.

use core::ops::RangeInclusive;
use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        SetOnce,
        SpinLock, //
    }, //
};

/// What to do with one type of message.
pub(crate) struct Route<T> {
    pub(crate) handler: T,
    pub(crate) lengths: RangeInclusive<usize>,
    /// The handler must not run for two links of a group at once.
    pub(crate) serialize: bool,
}

/// Why a message has no handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Malformed {
    UnknownType,
    BadLength,
}

/// A route for each value of a message's first byte.
pub(crate) struct Routes<T>([SetOnce<Route<T>>; 256]);

impl<T> Routes<T> {
    pub(crate) const fn new() -> Self {
        Self([const { SetOnce::new() }; 256])
    }

    /// Fails with `EEXIST` if the type has a route.
    pub(crate) fn add(&self, message_type: u8, route: Route<T>) -> Result {
        match self.0[usize::from(message_type)].populate(route) {
            true => Ok(()),
            false => Err(EEXIST),
        }
    }

    #[inline]
    pub(crate) fn find(&self, message: &[u8]) -> Result<&Route<T>, Malformed> {
        let message_type = *message.first().ok_or(Malformed::BadLength)?;
        let route = self.0[usize::from(message_type)]
            .as_ref()
            .ok_or(Malformed::UnknownType)?;
        match route.lengths.contains(&message.len()) {
            true => Ok(route),
            false => Err(Malformed::BadLength),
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

    /// Runs a handler, alone in the group if its route asks for that.
    #[inline]
    pub(crate) fn dispatch<T: Copy>(&self, route: &Route<T>, run: impl FnOnce(T)) {
        let _alone = route.serialize.then(|| self.dispatching.lock());
        run(route.handler);
    }
}
