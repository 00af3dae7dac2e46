// SPDX-License-Identifier: GPL-2.0

//! Access rights, and the request that grants them.

use crate::bindings;

crate::impl_flags!(
    /// What may be done to memory beyond reading it locally.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Access(u32);

    /// One right in an [`Access`].
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Right {
        /// The local device may write it. Remote writes need this too.
        LocalWrite = bindings::ib_access_flags_IB_ACCESS_LOCAL_WRITE,
        /// The peer may write it.
        RemoteWrite = bindings::ib_access_flags_IB_ACCESS_REMOTE_WRITE,
        /// The peer may read it.
        RemoteRead = bindings::ib_access_flags_IB_ACCESS_REMOTE_READ,
    }
);

/// A request to make valid a memory region that C code owns.
///
/// # Invariants
///
/// `mr` meets the requirements of [`Registration::from_raw`].
pub struct Registration {
    pub(super) mr: *mut bindings::ib_mr,
    pub(super) key: u32,
    pub(super) access: Access,
}

impl Registration {
    /// Prepares to register `mr` under its present key.
    ///
    /// # Safety
    ///
    /// - `mr` must be a mapped fast-registration region, in the PD of the queue that the result is
    ///   posted to. It must stay so until the request has completed or the QP has been destroyed.
    /// - It must be sound for the device and the peer to use its memory as `access` allows.
    #[inline]
    pub unsafe fn from_raw(mr: *mut bindings::ib_mr, access: Access) -> Self {
        // SAFETY: The caller guarantees that `mr` is valid.
        let key = unsafe { (*mr).rkey };
        // INVARIANT: The caller guarantees them.
        Self { mr, key, access }
    }
}
