// SPDX-License-Identifier: GPL-2.0

//! The size of an RMB. Neither of these sleeps, or may be called with interrupts off.

use super::peer::locked;
use crate::peer::{
    rmb::{
        extra,
        Intake,
        Memory, //
    },
    table::Key,
    Peers,
    Present, //
};
use kernel::{
    bindings::{
        smc_wr_rmb_grant,
        smc_wr_rs_peers, //
    },
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};

/// See [`Memory::extra`]. Namespaces that choose at once can each overshoot by one RMB.
static HOST_EXTRA: Atomic<u64> = Atomic::new(0);

fn key_of(grant: &smc_wr_rmb_grant) -> Key {
    Key {
        port: grant.port,
        is_server: grant.is_server,
        address: grant.addr,
    }
}

/// Sets `size`. `room` is [`Memory::room`].
///
/// # Safety
///
/// `shared` must be live, and `grant` initialised and the caller's alone.
#[export]
unsafe extern "C" fn smc_wr_rs_rmb_grant(
    shared: *mut smc_wr_rs_peers,
    grant: *mut smc_wr_rmb_grant,
    room: u64,
) {
    // SAFETY: The caller guarantees that it is valid, and that nobody else uses it.
    let grant = unsafe { &mut *grant };
    let choose = |peers: &mut Peers, present: Present| {
        let memory = Memory {
            room,
            extra: HOST_EXTRA.load(Relaxed),
        };
        grant.size = peers.rmbs.grant(key_of(grant), memory, present.now);
        grant.since = present.now;
        HOST_EXTRA.add(extra(grant.size), Relaxed);
    };
    // SAFETY: The caller guarantees that the tables are live.
    unsafe { locked(shared, choose) }
}

/// Takes a grant back, and clears its `size`.
///
/// # Safety
///
/// `shared` must be live, and `grant` initialised and the caller's alone.
#[export]
unsafe extern "C" fn smc_wr_rs_rmb_release(
    shared: *mut smc_wr_rs_peers,
    grant: *mut smc_wr_rmb_grant,
    bytes: u64,
    peak: u32,
) {
    // SAFETY: The caller guarantees that it is valid, and that nobody else uses it.
    let grant = unsafe { &mut *grant };
    let size = core::mem::take(&mut grant.size);
    HOST_EXTRA.fetch_sub(extra(size), Relaxed);
    let learn = |peers: &mut Peers, present: Present| {
        let intake = Intake {
            bytes,
            peak,
            lifetime: present.now.saturating_sub(grant.since),
        };
        peers.rmbs.release(key_of(grant), size, intake, present.now);
    };
    // SAFETY: The caller guarantees that the tables are live.
    unsafe { locked(shared, learn) }
}
