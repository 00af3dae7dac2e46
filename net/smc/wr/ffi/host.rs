// SPDX-License-Identifier: GPL-2.0

//! The calls from the layer to the rest of SMC.

use super::{
    socket::SocketRef,
    to_c_string, //
};
use crate::{
    host::{
        Host,
        LinkStatus,
        Settings, //
    },
    monitor::Event,
    rx::dispatch::{
        Group,
        Route,
        Routes, //
    }, //
};
use kernel::{
    bindings,
    error::from_result,
    ib,
    prelude::*,
    revocable::Revocable,
    sync::{
        Arc,
        Completion, //
    },
    time::Delta,
    tracepoint::declare_trace, //
};

pub(super) static ROUTES: Routes<Handler> = Routes::new();

declare_trace! {
    unsafe fn smc_wr_post(qpn: u32, requests: u32, send: bool);
    unsafe fn smc_wr_completion(qpn: u32, send: bool, status: u32, len: u32);
    unsafe fn smc_wr_slot_wait(qpn: u32, usecs: u64, result: c_int);
    unsafe fn smc_wr_poll(qpn: u32, completions: u32);
    unsafe fn smc_wr_link_error(qpn: u32, cause: *const c_char);
}

/// # Invariants
///
/// It points to a static handler, which reads no more of a message than the length that it is
/// given, and neither writes nor keeps it.
#[derive(Clone, Copy)]
pub(super) struct Handler(*const bindings::smc_wr_rx_handler);

// SAFETY: The handler is static, and can be called on any CPU.
unsafe impl Send for Handler {}

// SAFETY: The handler is never changed.
unsafe impl Sync for Handler {}

/// # Invariants
///
/// It has no handler, or one that may be called once with its `priv`. Only sending makes such a
/// receipt, inside a sealed slot, and it cannot be copied.
#[derive(Default)]
#[repr(C)]
pub(super) struct Receipt {
    raw: bindings::smc_wr_receipt,
    _signal: Option<Signal>,
}

impl Receipt {
    /// Makes one that has no handler, and completes `gone` when it is dropped.
    pub(super) fn signalling(gone: Arc<Completion>) -> Self {
        Self {
            raw: Default::default(),
            _signal: Some(Signal(gone)),
        }
    }
}

struct Signal(Arc<Completion>);

impl Drop for Signal {
    fn drop(&mut self) {
        self.0.complete_all();
    }
}

/// # Invariants
///
/// It is valid for as long as this exists.
struct RawLink(*mut bindings::smc_link);

// SAFETY: The glue's callbacks can be called on any CPU.
unsafe impl Send for RawLink {}

// SAFETY: They can also run at once, but for the handlers that `received` runs under a lock.
unsafe impl Sync for RawLink {}

/// Dropping it ends all calls to a link's [`Owner`], and waits for an RCU grace period.
pub(super) struct Lease(Arc<Revocable<RawLink>>);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.revoke();
    }
}

/// The `smc_link` of a link. Connections and callbacks can keep this for longer than C keeps that.
///
/// # Invariants
///
/// `group` is that of its link group.
pub(super) struct Owner {
    link: Arc<Revocable<RawLink>>,
    group: Arc<Group>,
}

impl Owner {
    /// # Safety
    ///
    /// `link` must be of `group`, and stay valid until the lease has been dropped.
    pub(super) unsafe fn new(
        link: *mut bindings::smc_link,
        group: Arc<Group>,
    ) -> Result<(Self, Lease)> {
        // INVARIANT: The lease drops the `RawLink`, and the caller guarantees the rest.
        let link = Arc::pin_init(Revocable::new(RawLink(link)), GFP_KERNEL)?;
        let lease = Lease(link.clone());
        Ok((Self { link, group }, lease))
    }

    /// Gives `call` a valid link, unless the lease has ended. It must not sleep.
    fn with_link<T>(&self, call: impl FnOnce(*mut bindings::smc_link) -> T) -> Option<T> {
        self.link.try_access_with(|link| call(link.0))
    }

    /// Fills in what only C knows of the link, and returns whether there still is one.
    pub(super) fn describe(&self, state: &mut bindings::smc_wr_link_state) -> bool {
        // SAFETY: Both are valid.
        (self.with_link(|link| unsafe { bindings::smc_wr_glue_describe(link, state) })).is_some()
    }
}

impl Host for Owner {
    type Socket = SocketRef;
    type Receipt = Receipt;
    type Handler = Handler;

    fn status(&self) -> LinkStatus {
        // SAFETY: The link is valid.
        match self.with_link(|link| unsafe { bindings::smc_wr_glue_status(link) }) {
            Some(bindings::smc_wr_link_status_SMC_WR_LINK_SENDABLE) => LinkStatus::Sendable,
            Some(bindings::smc_wr_link_status_SMC_WR_LINK_TERMINATING) => LinkStatus::Terminating,
            _ => LinkStatus::Gone,
        }
    }

    fn link_down(&self) {
        // SAFETY: The link is valid.
        self.with_link(|link| unsafe { bindings::smc_wr_glue_link_down(link) });
    }

    fn sent(&self, mut receipt: Receipt, status: ib::Status) {
        if let Some(handler) = receipt.raw.handler {
            let private = (&raw mut receipt.raw.priv_).cast();
            // SAFETY: The link is valid, and this uses up the receipt's one call.
            self.with_link(|link| unsafe { handler(private, link, status.as_raw()) });
        }
    }

    fn received(&self, handler: Handler, message: &[u8]) {
        let (data, len) = (message.as_ptr(), message.len() as u32);
        self.with_link(|link| {
            // SAFETY: The link, the handler and the message are valid. LLC flows have no lock
            // against a group's other links, so it runs alone.
            (self.group)
                .alone(|| unsafe { bindings::smc_wr_glue_received(link, handler.0, data, len) })
        });
    }

    fn heard(&self) {
        // SAFETY: The link is valid.
        self.with_link(|link| unsafe { bindings::smc_wr_glue_heard(link) });
    }

    fn is_draining(&self) -> bool {
        // SAFETY: The link is valid.
        self.with_link(|link| unsafe { bindings::smc_wr_glue_is_draining(link) }) == Some(true)
    }

    fn probe_spares(&self) {
        // SAFETY: The link is valid.
        self.with_link(|link| unsafe { bindings::smc_wr_glue_probe_spares(link) });
    }

    fn has_heard_spare(&self, time: Delta) -> bool {
        let ms = time.as_millis().try_into().unwrap_or(u32::MAX);
        // SAFETY: The link is valid.
        self.with_link(|link| unsafe { bindings::smc_wr_glue_heard_spare(link, ms) }) == Some(true)
    }

    fn doubt_peer(&self) {
        // SAFETY: The link is valid.
        self.with_link(|link| unsafe { bindings::smc_wr_glue_doubt_peer(link) });
    }

    fn is_soft_roce(&self) -> bool {
        // SAFETY: The link is valid.
        self.with_link(|link| unsafe { bindings::smc_wr_glue_is_soft_roce(link) }) == Some(true)
    }

    fn settings(&self) -> Settings {
        let mut raw = bindings::smc_wr_settings::default();
        // SAFETY: The pointer is valid for writing.
        unsafe { bindings::smc_wr_glue_settings(&mut raw) };
        let time = |value: u32, unit: fn(i64) -> Delta| (value != 0).then(|| unit(value.into()));
        Settings {
            deferral: time(raw.defer_usecs, Delta::from_micros),
            failover_timeout: time(raw.failover_timeout_ms, Delta::from_millis),
            stall_timeout: time(raw.stall_timeout_ms, Delta::from_millis),
        }
    }

    #[inline(always)]
    fn trace(qpn: u32, event: Event<'_>) {
        // SAFETY: The tracepoints take numbers, and one string that ends in a NUL.
        unsafe {
            match event {
                Event::PostedSends(requests) => smc_wr_post(qpn, requests, true),
                Event::PostedReceives(requests) => smc_wr_post(qpn, requests, false),
                Event::Sent(status) => smc_wr_completion(qpn, true, status.as_raw(), 0),
                Event::Received { status, len } => {
                    smc_wr_completion(qpn, false, status.as_raw(), len as u32)
                }
                Event::SlotWait { micros, result } => {
                    smc_wr_slot_wait(qpn, micros, result.map_or_else(Error::to_errno, |()| 0))
                }
                Event::Poll { completions } => smc_wr_poll(qpn, completions.into()),
                Event::LinkError(cause) => {
                    smc_wr_link_error(qpn, to_c_string::<80>(cause).as_ptr())
                }
            }
        }
    }
}

/// # Safety
///
/// `handler` must meet the invariants of [`Handler`].
#[export]
unsafe extern "C" fn smc_wr_rs_register(
    message_type: u8,
    handler: *const bindings::smc_wr_rx_handler,
    shortest: u16,
    longest: u16,
) -> c_int {
    let route = Route {
        // INVARIANT: The caller guarantees them.
        handler: Handler(handler),
        shortest,
        longest,
    };
    from_result(|| ROUTES.add(message_type, route).map(|()| 0))
}
