// SPDX-License-Identifier: GPL-2.0

//! LLC's slots, and sending them.
//!
//! A taken slot is *filled* if its handler, if any, may be called once with its private area. If
//! sending fails, the handler is not called.

use super::{
    borrow,
    host,
    Owner, //
};
use crate::{
    link::send,
    tx::{
        Kind,
        Sealed,
        Slot, //
    }, //
};
use core::ptr::null_mut;
use kernel::{
    bindings::{
        self,
        smc_wr_receipt,
        smc_wr_rs_link,
        smc_wr_rs_tx_handler, //
    },
    error::from_result,
    ib,
    prelude::*,
    sync::{
        Arc,
        Completion, //
    }, //
};

type Receipt = send::Receipt<Owner>;

const TX_SIZE: u32 = bindings::SMC_WR_RS_TX_SIZE;

/// # Safety
///
/// `slot` must be taken and filled, and C must not use it again.
unsafe fn seal(slot: *mut smc_wr_receipt, len: u32) -> Sealed<Receipt> {
    // INVARIANT: The receipt of a filled slot is a valid `Receipt`.
    // SAFETY: A taken slot is from `Slot::into_raw`, and the caller guarantees the rest.
    unsafe { Sealed::from_raw(slot.cast(), len as usize) }
}

/// Tells C where the parts of a slot are, or gives it null pointers and an error.
///
/// # Safety
///
/// `link` must be live, and `message` and `slot` writable.
#[export]
unsafe extern "C" fn smc_wr_rs_take_llc_slot(
    link: *mut smc_wr_rs_link,
    handler: smc_wr_rs_tx_handler,
    message: *mut *mut c_void,
    is_long: bool,
    slot: *mut *mut smc_wr_receipt,
    atomic: bool,
) -> c_int {
    let kind = if is_long { Kind::Long } else { Kind::Control };
    // SAFETY: The caller guarantees the link and both results. The slot's receipt is ours to write,
    // and starts with an `smc_wr_receipt`.
    from_result(|| unsafe {
        (*message, *slot) = (null_mut(), null_mut());
        let raw = borrow(link).take_slot(kind, atomic)?.into_raw();
        raw.receipt.write(Receipt::control(Default::default()));
        (*message, *slot) = (raw.bytes.cast(), raw.receipt.cast());
        (**slot).handler = handler;
        Ok(0)
    })
}

/// # Safety
///
/// `link` must be live. `slot` must be taken from it and filled, and C must not use it again.
#[export]
unsafe extern "C" fn smc_wr_rs_return_slot(link: *mut smc_wr_rs_link, slot: *mut smc_wr_receipt) {
    // SAFETY: The link is live, and a taken slot is from `Slot::into_raw`.
    unsafe { borrow(link).return_slot(Slot::from_raw(slot.cast())) };
}

/// # Safety
///
/// As for [`smc_wr_rs_return_slot`].
#[export]
unsafe extern "C" fn smc_wr_rs_send_control(
    link: *mut smc_wr_rs_link,
    slot: *mut smc_wr_receipt,
    len: u32,
) -> c_int {
    // SAFETY: The caller guarantees what both functions require.
    let (link, message) = unsafe { (borrow(link), seal(slot, len)) };
    from_result(|| link.send_control(message).map(|_| 0))
}

/// # Safety
///
/// As for [`smc_wr_rs_return_slot`].
#[export]
unsafe extern "C" fn smc_wr_rs_send_last(
    link: *mut smc_wr_rs_link,
    slot: *mut smc_wr_receipt,
    timeout: c_ulong,
) -> c_int {
    // SAFETY: The caller guarantees what both functions require.
    let (link, message) = unsafe { (borrow(link), seal(slot, TX_SIZE)) };
    from_result(|| link.send_last(message, timeout).map(|()| 0))
}

/// # Safety
///
/// `link` must be live. Until this returns, `mr` must be a mapped fast-registration region in the
/// link's PD. The peer must be allowed to write its memory for as long as the region exists.
#[export]
unsafe extern "C" fn smc_wr_rs_register_mr(
    link: *mut smc_wr_rs_link,
    mr: *mut bindings::ib_mr,
) -> c_int {
    let access = ib::Right::LocalWrite | ib::Right::RemoteWrite;
    // SAFETY: The caller guarantees that the link is live.
    let link = unsafe { borrow(link) };
    from_result(|| {
        let gone = Arc::pin_init(Completion::new(), GFP_KERNEL)?;
        let receipt = Receipt::control(host::Receipt::signalling(gone.clone()));
        let result = link.register(|slot| {
            // SAFETY: The caller keeps `mr` as this requires until we return, which is after the
            // receipt has gone. A message gives that up only once it has completed, was never
            // posted, or has had its QP destroyed as far as the driver can.
            slot.register(unsafe { ib::Registration::from_raw(mr, access) }, receipt)
        });
        gone.wait_for_completion();
        result.map(|()| 0)
    })
}

/// # Safety
///
/// `link` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_wake_senders(link: *mut smc_wr_rs_link) {
    // SAFETY: The caller guarantees that the link is live.
    unsafe { borrow(link) }.wake_senders();
}
