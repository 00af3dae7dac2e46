// SPDX-License-Identifier: GPL-2.0

//! What netlink reads and writes.

use super::{
    to_c_string,
    DeviceBox, //
};
use crate::{
    device::steering,
    monitor::Counters, //
};
use kernel::{
    bindings::{
        self,
        smc_wr_rs_device, //
    },
    error::from_result,
    prelude::*,
    types::ForeignOwnable, //
};

static_assert!(Counters::LEN <= bindings::SMC_WR_RS_MAX_COUNTERS as usize);
static_assert!(steering::MAX_ENTRIES == bindings::SMC_WR_RS_MAX_STEERING as usize);

fn copy_into<T>(array: &mut [T], values: impl Iterator<Item = T>) {
    for (place, value) in array.iter_mut().zip(values) {
        *place = value;
    }
}

/// # Safety
///
/// `device` must be live, and `state` initialised and writable.
#[export]
unsafe extern "C" fn smc_wr_rs_device_state(
    device: *mut smc_wr_rs_device,
    state: *mut bindings::smc_wr_device_state,
) {
    // SAFETY: The caller guarantees that both are valid.
    let (device, state) = unsafe { (DeviceBox::borrow(device.cast()), &mut *state) };
    let links = device.links.lock();
    copy_into(&mut state.counters, links.totals().values());
    state.shared_recv_buffers = links.shared_receives();

    let steering = device.steering.lock();
    state.steering_len = steering.table().len() as u32;
    copy_into(&mut state.steering, steering.table().iter().copied());
}

/// Describes the link with the lowest QP number from `qp_num` on, if there is one.
///
/// # Safety
///
/// `device` must be live, and `state` initialised and writable.
#[export]
unsafe extern "C" fn smc_wr_rs_link_state(
    device: *mut smc_wr_rs_device,
    qp_num: u32,
    state: *mut bindings::smc_wr_link_state,
) -> bool {
    // SAFETY: The caller guarantees that both are valid.
    let (device, state) = unsafe { (DeviceBox::borrow(device.cast()), &mut *state) };
    let links = device.links.lock();
    let Some(link) = (links.first_from(qp_num)).filter(|link| link.host.describe(state)) else {
        return false;
    };

    let snapshot = link.snapshot();
    copy_into(&mut state.counters, snapshot.counters.values());
    state.qp_num = link.qp_number();
    state.slots = snapshot.slots;
    state.slots_in_use = snapshot.slots_in_use;
    state.recv_buffers = snapshot.recv_buffers;
    state.cq_size = snapshot.cq_size;
    state.vector = snapshot.vector;
    state.recv_buffers_max = snapshot.recv_buffers_max;
    state.send_window = snapshot.send_window;
    state.cpu = snapshot.cpu;
    state.active_flows = snapshot.active_flows;
    state.moderation = snapshot.moderation;
    state.flooding = snapshot.flooding.into();
    true
}

/// Names a counter of a state, unless it is not to be shown with this `value`.
///
/// # Safety
///
/// `name` must have room for `SMC_WR_RS_NAME_SIZE` bytes.
#[export]
unsafe extern "C" fn smc_wr_rs_counter_name(index: u32, value: u64, name: *mut c_char) -> bool {
    const SIZE: usize = bindings::SMC_WR_RS_NAME_SIZE as usize;

    let Some(found) = Counters::name(index as usize, value) else {
        return false;
    };
    let text = to_c_string(fmt!("{}", found));
    // SAFETY: The caller guarantees the room.
    unsafe { name.cast::<[c_char; SIZE]>().write(text) };
    true
}

/// # Safety
///
/// `device` must be live, and `table` an aligned array of `len` entries that does not change.
#[export]
unsafe extern "C" fn smc_wr_rs_steer(
    device: *mut smc_wr_rs_device,
    table: *const u32,
    len: u32,
) -> c_int {
    // SAFETY: The caller guarantees that both are valid.
    let (device, table) = unsafe {
        let table = core::slice::from_raw_parts(table, len as usize);
        (DeviceBox::borrow(device.cast()), table)
    };
    from_result(|| device.steering.lock().set(table).map(|()| 0))
}
