// SPDX-License-Identifier: GPL-2.0

//! Requests on memory that C code owns.

use crate::{
    bindings,
    prelude::*, //
};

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

/// The most segments that one request gathers.
pub(super) const MAX_SEGMENTS: usize = 2;

/// An RDMA WRITE from memory that C code owns.
///
/// # Invariants
///
/// `count` is at most `MAX_SEGMENTS`, and the first `count` of `segments` meet the requirements
/// of [`Write::from_raw`].
pub struct Write {
    pub(super) segments: [bindings::ib_sge; MAX_SEGMENTS],
    pub(super) count: usize,
    pub(super) inline: bool,
    pub(super) remote_address: u64,
    pub(super) remote_key: u32,
}

impl Write {
    /// Takes the target and `IB_SEND_INLINE` from a request that C code prepared, and the source
    /// from the first `wr.wr.num_sge` of `segments`.
    ///
    /// Fails with `EINVAL` unless that is one or two.
    ///
    /// # Safety
    ///
    /// The device of the queue that the result is staged on must be allowed to read those segments,
    /// until the request has completed or the QP has been destroyed. With `IB_SEND_INLINE` they
    /// must be CPU addresses, which are readable for as long.
    #[inline]
    pub unsafe fn from_raw(
        wr: &bindings::ib_rdma_wr,
        segments: &[bindings::ib_sge; MAX_SEGMENTS],
    ) -> Result<Self> {
        let count = wr.wr.num_sge as usize;
        if !(1..=MAX_SEGMENTS).contains(&count) {
            return Err(EINVAL);
        }

        // INVARIANT: `count` was checked, and the caller guarantees the rest.
        Ok(Self {
            segments: *segments,
            count,
            inline: wr.wr.send_flags & bindings::ib_send_flags_IB_SEND_INLINE as c_int != 0,
            remote_address: wr.remote_addr,
            remote_key: wr.rkey,
        })
    }

    /// Returns how many bytes it writes.
    #[inline]
    pub fn size(&self) -> u64 {
        let second = if self.count > 1 {
            self.segments[1].length
        } else {
            0
        };
        u64::from(self.segments[0].length) + u64::from(second)
    }
}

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
    ///   staged on. It must stay so until the request has completed or the QP has been destroyed.
    /// - It must be sound for the device and the peer to use its memory as `access` allows.
    #[inline]
    pub unsafe fn from_raw(mr: *mut bindings::ib_mr, access: Access) -> Self {
        // SAFETY: The caller guarantees that `mr` is valid.
        let key = unsafe { (*mr).rkey };
        // INVARIANT: The caller guarantees them.
        Self { mr, key, access }
    }
}
