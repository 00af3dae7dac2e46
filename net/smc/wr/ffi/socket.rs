// SPDX-License-Identifier: GPL-2.0

//! The calls from a connection to its socket.

use crate::{
    conn::News,
    host::Socket, //
};
use core::ptr::NonNull;
use kernel::bindings;

/// # Invariants
///
/// It owns a reference to `smc`.
pub(super) struct SocketRef {
    smc: *mut bindings::smc_sock,
    /// A socket whose handshake fails can get another connection.
    token: u32,
}

// SAFETY: The glue's callbacks can be called on any CPU, and take the socket's spinlock.
unsafe impl Send for SocketRef {}

impl SocketRef {
    /// # Safety
    ///
    /// The caller must hold a reference to `smc`.
    pub(super) unsafe fn new(smc: *mut bindings::smc_sock, token: u32) -> Self {
        // INVARIANT: This takes another.
        // SAFETY: The caller holds one.
        unsafe { bindings::smc_wr_glue_sock_hold(smc) };
        Self { smc, token }
    }
}

impl Clone for SocketRef {
    fn clone(&self) -> Self {
        // SAFETY: It owns a reference.
        unsafe { Self::new(self.smc, self.token) }
    }
}

impl Drop for SocketRef {
    fn drop(&mut self) {
        // SAFETY: It owns a reference.
        unsafe { bindings::smc_wr_glue_sock_put(self.smc) };
    }
}

impl Socket for SocketRef {
    type Notice = Notice;

    fn arrived(&self, news: News, napi_id: u32) {
        let [prod_flags, state_flags] = news.flags.0.to_be_bytes();
        let news = bindings::smc_wr_news {
            token: self.token,
            serial: news.serial,
            napi_id,
            count: news.produced.count,
            wrap: news.produced.wrap,
            prod_flags,
            state_flags,
        };
        // SAFETY: The socket is valid, and the cursor is a checked one within its RMB.
        unsafe { bindings::smc_wr_glue_arrived(self.smc, &news) };
    }

    fn progressed(&self) {
        // SAFETY: The socket is valid.
        unsafe { bindings::smc_wr_glue_progressed(self.smc) };
    }

    fn reset(&self) {
        // SAFETY: The socket is valid.
        unsafe { bindings::smc_wr_glue_reset(self.smc, self.token) };
    }

    fn charge(&self, pages: u32, force: bool) -> bool {
        // SAFETY: The socket is valid.
        unsafe { bindings::smc_wr_glue_charge(self.smc, pages, force) }
    }

    fn uncharge(&self, pages: u32) {
        // SAFETY: The socket is valid.
        unsafe { bindings::smc_wr_glue_uncharge(self.smc, pages) };
    }
}

/// # Invariants
///
/// It owns a reference to the notification of a send with `MSG_ZEROCOPY`.
pub(super) struct Notice(NonNull<bindings::ubuf_info>);

// SAFETY: Such a reference can be dropped on any CPU.
unsafe impl Send for Notice {}

impl Notice {
    /// # Safety
    ///
    /// The caller must give up a reference to `notification`.
    pub(super) unsafe fn new(notification: NonNull<bindings::ubuf_info>) -> Self {
        // INVARIANT: The caller guarantees it.
        Self(notification)
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        // SAFETY: It owns a reference.
        unsafe { bindings::smc_wr_glue_notify(self.0.as_ptr()) };
    }
}
