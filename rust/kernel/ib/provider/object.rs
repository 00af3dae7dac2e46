// SPDX-License-Identifier: GPL-2.0

//! A driver's data behind a structure of the RDMA core.

use crate::{prelude::*, types::Opaque};

/// The core allocates this, zeroed, from its size in `struct ib_device_ops`, and frees it. `data`
/// is live from [`Self::fill`] to [`Self::take`].
#[repr(C)]
pub(super) struct Object<C, D> {
    raw: Opaque<C>,
    data: D,
}

impl<C, D> Object<C, D> {
    pub(super) const SIZE: usize = {
        assert!(align_of::<D>() <= align_of::<u64>());
        size_of::<Self>()
    };

    /// # Safety
    ///
    /// `raw` must start an allocation of [`Self::SIZE`] bytes whose data nothing else uses.
    pub(super) unsafe fn fill(raw: *mut C, data: D) {
        // SAFETY: By the safety requirement.
        unsafe { (&raw mut (*raw.cast::<Self>()).data).write(data) }
    }

    /// # Safety
    ///
    /// `raw` must have been filled, and must not be taken during `'a`.
    #[inline]
    pub(super) unsafe fn data<'a>(raw: *mut C) -> &'a D {
        // SAFETY: By the safety requirement.
        unsafe { &(*raw.cast::<Self>()).data }
    }

    /// # Safety
    ///
    /// `raw` must have been filled, and its data must not be used again.
    pub(super) unsafe fn take(raw: *mut C) -> D {
        // SAFETY: By the safety requirement.
        unsafe { (&raw const (*raw.cast::<Self>()).data).read() }
    }
}
