// SPDX-License-Identifier: GPL-2.0

//! Devices and link groups.

use super::{
    into_c,
    DeviceBox,
    GroupBox,
    LinkGroup,
    Owner, //
};
use crate::{
    conn::table::Table,
    device::{
        admission::Lacks,
        Device, //
    },
    rx::dispatch::Group, //
};
use kernel::{
    bindings::{
        self,
        smc_wr_rs_device,
        smc_wr_rs_group, //
    },
    ib,
    prelude::*,
    sync::Arc,
    types::ForeignOwnable, //
};

/// # Safety
///
/// Must be called from a client's `add` callback for `device`.
#[export]
unsafe extern "C" fn smc_wr_rs_admit(device: *mut bindings::ib_device) -> bool {
    // SAFETY: The device is registered during the callback.
    let device = unsafe { ib::Device::from_raw(device) };
    let Some(lacks) = Lacks::of(&device.capabilities()) else {
        return true;
    };
    pr_notice!("ib device {} declined: lacks {}\n", device.name(), lacks);
    false
}

/// # Safety
///
/// The client's `remove` callback for `device` must not have returned.
#[export]
unsafe extern "C" fn smc_wr_rs_device_new(
    device: *mut bindings::ib_device,
) -> *mut smc_wr_rs_device {
    // SAFETY: The caller guarantees that the device is registered.
    let device = unsafe { ib::Device::from_raw(device) };
    into_c(|| Device::<Owner>::new(device))
}

/// # Safety
///
/// `device` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_device_free(device: *mut smc_wr_rs_device) {
    // SAFETY: A live device came from `DeviceBox::into_foreign`, and this is its destructor.
    drop(unsafe { DeviceBox::from_foreign(device.cast()) });
}

/// # Safety
///
/// Must be called in process context.
#[export]
unsafe extern "C" fn smc_wr_rs_group_new() -> *mut smc_wr_rs_group {
    into_c(|| {
        let shared = LinkGroup {
            dispatch: Arc::pin_init(Group::new(), GFP_KERNEL)?,
            connections: Arc::pin_init(Table::new(), GFP_KERNEL)?,
        };
        Ok(GroupBox::new(shared, GFP_KERNEL)?)
    })
}

/// # Safety
///
/// `group` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_group_free(group: *mut smc_wr_rs_group) {
    // SAFETY: A live group came from `GroupBox::into_foreign`, and this is its destructor.
    drop(unsafe { GroupBox::from_foreign(group.cast()) });
}
