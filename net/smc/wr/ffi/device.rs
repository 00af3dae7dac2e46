// SPDX-License-Identifier: GPL-2.0

//! The layer, its devices and its link groups.

use super::{
    into_c,
    DeviceBox,
    GroupBox,
    LinkGroup, //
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
        smc_wr_rs_group,
        smc_wr_rs_layer, //
    },
    debugfs,
    ib,
    prelude::*,
    sync::Arc,
    types::ForeignOwnable, //
};

type LayerBox = KBox<debugfs::Dir>;

/// # Safety
///
/// Must be called in process context.
#[export]
unsafe extern "C" fn smc_wr_rs_init() -> *mut smc_wr_rs_layer {
    into_c(|| Ok(LayerBox::new(debugfs::Dir::new(c"smc_wr"), GFP_KERNEL)?))
}

/// # Safety
///
/// `layer` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_exit(layer: *mut smc_wr_rs_layer) {
    // SAFETY: A live layer came from `LayerBox::into_foreign`, and this is its destructor.
    drop(unsafe { LayerBox::from_foreign(layer.cast()) });
}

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
/// `layer` must be live, and the client's `remove` callback for `device` must not have returned.
#[export]
unsafe extern "C" fn smc_wr_rs_device_new(
    layer: *mut smc_wr_rs_layer,
    device: *mut bindings::ib_device,
) -> *mut smc_wr_rs_device {
    // SAFETY: The caller guarantees that the layer is live and that the device is registered.
    let (root, device) = unsafe { (LayerBox::borrow(layer.cast()), ib::Device::from_raw(device)) };
    into_c(|| Ok(DeviceBox::new(Device::new(root, device)?, GFP_KERNEL)?))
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
