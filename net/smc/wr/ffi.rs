// SPDX-License-Identifier: GPL-2.0

//! The functions of `smc_wr_rs.h`: the only unsafe code of the layer.
//!
//! A pointer to a device, a group, a link, a connection or the tables of peers is *live*
//! from its constructor until its destructor is called. A slot is *taken* from
//! `smc_wr_rs_take_llc_slot()` until it is sent or returned, on the link that it came from.

mod conn;
mod device;
mod host;
mod link;
mod monitor;
mod peer;
mod rmb;
mod socket;
mod tx;
mod watch;

use crate::{
    device::{
        Attached,
        Device, //
    },
    link::{
        connection::Connections,
        Polled, //
    },
    rx::dispatch::Group, //
};
use host::{
    Lease,
    Owner, //
};
use kernel::{
    bindings::smc_wr_rs_link,
    fmt::{
        self,
        Write as _, //
    },
    prelude::*,
    str::Formatter,
    sync::Arc,
    types::ForeignOwnable, //
};

/// What the links of a group share.
struct LinkGroup {
    dispatch: Arc<Group>,
    connections: Arc<Connections<Owner>>,
}

/// The lease goes last, since closing the link calls its owner.
struct LeasedLink {
    attached: Attached<Owner>,
    _lease: Lease,
}

type GroupBox = KBox<LinkGroup>;
type DeviceBox = Pin<KBox<Device<Owner>>>;
type LinkBox = KBox<LeasedLink>;

/// Returns as much of `text` as fits, and a NUL.
fn to_c_string<const N: usize>(text: fmt::Arguments<'_>) -> [c_char; N] {
    let mut buffer = [0; N];
    if let Some((_, room)) = buffer.split_last_mut() {
        let _ = Formatter::new(room).write_fmt(text);
    }
    buffer
}

/// Hands an object to C, or an `ERR_PTR()`.
fn into_c<T: ForeignOwnable, C>(make: impl FnOnce() -> Result<T>) -> *mut C {
    make().map_or_else(Error::to_ptr, |object| object.into_foreign().cast())
}

/// # Safety
///
/// `link` must be live for `'a`.
unsafe fn borrow<'a>(link: *mut smc_wr_rs_link) -> &'a Arc<Polled<Owner>> {
    // SAFETY: A live link came from `LinkBox::into_foreign`.
    &unsafe { LinkBox::borrow(link.cast()) }.attached.link
}
