// SPDX-License-Identifier: GPL-2.0

//! The life of a link.

use super::{
    borrow,
    host::ROUTES,
    into_c,
    DeviceBox,
    GroupBox,
    LeasedLink,
    LinkBox,
    Owner, //
};
use crate::{
    device::Request,
    sizes::Depth, //
};
use kernel::{
    bindings::{
        self,
        smc_wr_rs_device,
        smc_wr_rs_group,
        smc_wr_rs_link, //
    },
    error::from_result,
    ib,
    prelude::*,
    types::ForeignOwnable, //
};

/// # Safety
///
/// `device` and `group` must be live, `config` readable and `info` writable. `owner` must be
/// a link of `group`, and stay valid until [`smc_wr_rs_link_free`] returns.
#[export]
unsafe extern "C" fn smc_wr_rs_link_new(
    device: *mut smc_wr_rs_device,
    group: *mut smc_wr_rs_group,
    owner: *mut bindings::smc_link,
    config: *const bindings::smc_wr_link_config,
    info: *mut bindings::smc_wr_link_info,
) -> *mut smc_wr_rs_link {
    // SAFETY: The caller guarantees that all three are valid.
    let (device, group, config) = unsafe {
        let group = GroupBox::borrow(group.cast());
        (DeviceBox::borrow(device.cast()), group, *config)
    };
    let depth = |value, chosen| Depth { value, chosen };
    let request = Request {
        port: config.port,
        slots: depth(config.send_slots, config.slots_chosen),
        receives: depth(config.recv_buffers, config.buffers_chosen),
        long_messages: config.v2,
        shared_receives: config.shared_buffers,
    };

    into_c(|| {
        // SAFETY: The caller guarantees that `owner` is of that group. The lease is dropped here on
        // a failure, and otherwise by `smc_wr_rs_link_free`.
        let (owner, _lease) = unsafe { Owner::new(owner, group.dispatch.clone()) }?;
        let attached = device.attach(owner, &ROUTES, group.connections.clone(), request)?;
        let made = bindings::smc_wr_link_info {
            pd: attached.pd.as_raw(),
            qp_num: attached.link.qp_number(),
        };
        // SAFETY: The caller guarantees that `info` is writable.
        unsafe { info.write(made) };
        Ok(LinkBox::new(LeasedLink { attached, _lease }, GFP_KERNEL)?)
    })
}

/// # Safety
///
/// `link` must be live, and `peer` readable.
#[export]
unsafe extern "C" fn smc_wr_rs_link_connect(
    link: *mut smc_wr_rs_link,
    peer: *const bindings::smc_wr_peer,
) -> c_int {
    // SAFETY: The caller guarantees that both are valid.
    let (link, peer) = unsafe { (borrow(link), *peer) };
    let path = ib::Path {
        port: peer.port,
        source_gid_index: peer.sgid_index,
        dest_gid: peer.gid,
        dest_mac: peer.mac,
        hop_limit: peer.hop_limit,
        traffic_class: peer.traffic_class,
        service_level: peer.service_level,
    };
    from_result(|| {
        link.connect(path, peer.mtu.try_into()?, peer.qp_num, peer.psn)?;
        Ok(0)
    })
}

/// # Safety
///
/// `link` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_link_start(link: *mut smc_wr_rs_link, psn: u32) -> c_int {
    // SAFETY: The caller guarantees that the link is live.
    from_result(|| unsafe { borrow(link) }.start(psn).map(|()| 0))
}

/// # Safety
///
/// `link` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_settle(link: *mut smc_wr_rs_link, failed: bool) {
    // SAFETY: The caller guarantees that the link is live.
    unsafe { borrow(link) }.settle(failed);
}

/// # Safety
///
/// `link` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_link_stop(link: *mut smc_wr_rs_link) {
    // SAFETY: The caller guarantees that the link is live.
    unsafe { borrow(link) }.close();
}

/// Waits for an RCU grace period.
///
/// # Safety
///
/// `link` must be live, and no other call on it may be running.
#[export]
unsafe extern "C" fn smc_wr_rs_link_free(link: *mut smc_wr_rs_link) {
    // SAFETY: A live link came from `LinkBox::into_foreign`, and this is its destructor.
    drop(unsafe { LinkBox::from_foreign(link.cast()) });
}
