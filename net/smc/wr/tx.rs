// SPDX-License-Identifier: GPL-2.0

//! A link's sending side: its slots, the device's queue, and the connections that wait for both.
//!
//! A slot is its own work requests. Sealing it puts in a receipt, which comes out once, when the
//! device is done with it.

pub(crate) mod lanes;
pub(crate) mod pool;
pub(crate) mod queue;
pub(crate) mod slots;
pub(crate) mod window;

pub(crate) use slots::{
    Kind,
    Label,
    Sealed,
    Slot, //
};
