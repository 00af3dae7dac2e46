// SPDX-License-Identifier: GPL-2.0

//! What a network namespace remembers.
//!
//! Only the constructor may sleep. None of these may be called with interrupts off.

use super::into_c;
use crate::peer::{
    reason::{
        Outcome,
        Reason, //
    },
    service::Usage,
    table::{
        Address,
        Key, //
    },
    Contact,
    Peers,
    Present, //
};
use kernel::{
    bindings::{
        self,
        smc_wr_contact,
        smc_wr_rs_peers, //
    },
    prelude::*,
    sync::{
        new_spinlock_bh,
        SpinLockBh, //
    },
    time::{
        Instant,
        Monotonic, //
    },
    types::ForeignOwnable, //
};

#[pin_data]
struct Shared {
    #[pin]
    peers: SpinLockBh<Peers>,
    epoch: Instant<Monotonic>,
}

type SharedBox = Pin<KBox<Shared>>;

/// # Safety
///
/// `shared` must be live.
pub(super) unsafe fn locked<T>(
    shared: *mut smc_wr_rs_peers,
    work: impl FnOnce(&mut Peers, Present) -> T,
) -> T {
    // SAFETY: Live tables came from `SharedBox::into_foreign`.
    let shared = unsafe { SharedBox::borrow(shared.cast()) };
    let present = Present {
        now: shared.epoch.elapsed().as_millis().unsigned_abs(),
        // SAFETY: It only reads a module parameter.
        short_on_tcp: unsafe { bindings::smc_wr_glue_short_conns_on_tcp() },
    };
    let mut peers = shared.peers.lock();
    work(&mut peers, present)
}

/// Like [`locked`], with a contact that is then written back.
///
/// # Safety
///
/// `shared` must be live, and `raw` initialised and the caller's alone.
unsafe fn with_contact<T>(
    shared: *mut smc_wr_rs_peers,
    raw: *mut smc_wr_contact,
    work: impl FnOnce(&mut Peers, &mut Contact, Present) -> T,
) -> T {
    // SAFETY: The caller guarantees that it is valid, and that nobody else uses it.
    let raw = unsafe { &mut *raw };
    let mut contact = Contact {
        key: Key {
            port: raw.port,
            is_server: raw.is_server,
            address: raw.addr,
        },
        tcp_reason: (raw.tcp_reason != 0).then_some(Reason(raw.tcp_reason)),
        probes: raw.probes,
        counted: raw.counted,
        counted_for_port: raw.counted_for_port,
        opened: raw.opened,
    };
    let work = |peers: &mut Peers, present| work(peers, &mut contact, present);
    // SAFETY: The caller guarantees that the tables are live.
    let result = unsafe { locked(shared, work) };
    raw.tcp_reason = contact.tcp_reason.unwrap_or_default().0;
    raw.probes = contact.probes;
    raw.counted = contact.counted;
    raw.counted_for_port = contact.counted_for_port;
    raw.opened = contact.opened;
    result
}

/// # Safety
///
/// Must be called in process context.
#[export]
unsafe extern "C" fn smc_wr_rs_peers_new() -> *mut smc_wr_rs_peers {
    into_c(|| {
        let peers = Peers::new()?;
        let shared = pin_init!(Shared {
            peers <- new_spinlock_bh!(peers),
            epoch: Instant::now(),
        });
        KBox::pin_init(shared, GFP_KERNEL)
    })
}

/// # Safety
///
/// `shared` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_peers_free(shared: *mut smc_wr_rs_peers) {
    // SAFETY: Live tables came from `SharedBox::into_foreign`, and this is their destructor.
    drop(unsafe { SharedBox::from_foreign(shared.cast()) });
}

/// Sets `tcp_reason`, if the connection is to use TCP.
///
/// # Safety
///
/// `shared` must be live, and `contact` initialised and the caller's alone.
#[export]
unsafe extern "C" fn smc_wr_rs_peer_begin(
    shared: *mut smc_wr_rs_peers,
    contact: *mut smc_wr_contact,
) {
    let begin = |peers: &mut Peers, contact: &mut Contact, present| {
        *contact = peers.begin(contact.key, present);
    };
    // SAFETY: The caller guarantees the same.
    unsafe { with_contact(shared, contact, begin) }
}

/// # Safety
///
/// `shared` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_peer_withholds(shared: *mut smc_wr_rs_peers, port: u16) -> bool {
    // SAFETY: The caller guarantees the same.
    unsafe { locked(shared, |peers, present| peers.withholds(port, present)) }
}

/// # Safety
///
/// `shared` must be live, and `contact` initialised and the caller's alone.
#[export]
unsafe extern "C" fn smc_wr_rs_peer_connected(
    shared: *mut smc_wr_rs_peers,
    contact: *mut smc_wr_contact,
    is_smcd: bool,
) {
    let outcome = match is_smcd {
        true => Outcome::SmcD,
        false => Outcome::SmcR,
    };
    let settle =
        |peers: &mut Peers, contact: &mut Contact, present| peers.settle(contact, outcome, present);
    // SAFETY: The caller guarantees the same.
    unsafe { with_contact(shared, contact, settle) };
}

/// Returns the reason to report.
///
/// # Safety
///
/// `shared` must be live, and `contact` initialised and the caller's alone.
#[export]
unsafe extern "C" fn smc_wr_rs_peer_fell_back(
    shared: *mut smc_wr_rs_peers,
    contact: *mut smc_wr_contact,
    reason: u32,
    diagnosis: u32,
) -> u32 {
    let outcome = Outcome::of_fallback(Reason(reason), Reason(diagnosis));
    let settle =
        |peers: &mut Peers, contact: &mut Contact, present| peers.settle(contact, outcome, present);
    // SAFETY: The caller guarantees the same.
    unsafe { with_contact(shared, contact, settle) }.map_or(reason, |truer| truer.0)
}

/// # Safety
///
/// `shared` must be live, and `contact` initialised and the caller's alone.
#[export]
unsafe extern "C" fn smc_wr_rs_peer_closed(
    shared: *mut smc_wr_rs_peers,
    contact: *mut smc_wr_contact,
    messages: u64,
    bytes: u64,
) {
    let close = |peers: &mut Peers, contact: &mut Contact, present: Present| {
        peers.close(contact, Usage { messages, bytes }, present.now);
    };
    // SAFETY: The caller guarantees the same.
    unsafe { with_contact(shared, contact, close) }
}

/// Describes the first entry from `position` on, if there is one.
///
/// # Safety
///
/// `shared` must be live, and `out` writable.
#[export]
unsafe extern "C" fn smc_wr_rs_peer_record(
    shared: *mut smc_wr_rs_peers,
    position: u32,
    out: *mut bindings::smc_wr_peer_record,
) -> bool {
    let find = |peers: &mut Peers, present| peers.record(position as usize, present);
    // SAFETY: The caller guarantees that the tables are live.
    let Some((position, record)) = (unsafe { locked(shared, find) }) else {
        return false;
    };
    let record = bindings::smc_wr_peer_record {
        addr: record.key.address,
        port: record.key.port,
        is_server: record.key.is_server,
        on_tcp: record.on_tcp,
        position: position as u32,
        reason: record.reason.0,
        pause_ms: record.pause_left as u32,
        failures: record.failures,
        opened: record.opened,
        closed_short: record.short,
    };
    // SAFETY: The caller guarantees that it is writable.
    unsafe { out.write(record) };
    true
}

/// Forgets one peer, or with NULL everything.
///
/// # Safety
///
/// `shared` must be live, and `address` NULL or 16 readable bytes.
#[export]
unsafe extern "C" fn smc_wr_rs_peer_forget(shared: *mut smc_wr_rs_peers, address: *const u8) {
    // SAFETY: The caller guarantees the bytes, and an array of them needs no alignment.
    let address = unsafe { address.cast::<Address>().as_ref() }.copied();
    // SAFETY: The caller guarantees that the tables are live.
    unsafe { locked(shared, |peers, _| peers.forget(address)) }
}
