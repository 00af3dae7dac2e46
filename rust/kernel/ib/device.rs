// SPDX-License-Identifier: GPL-2.0

//! RDMA devices and what they can do.

use crate::{
    bindings,
    fmt,
    prelude::*,
    str::BStr,
    sync::aref::AlwaysRefCounted,
    types::Opaque, //
};
use core::ptr::NonNull;

/// A registered RDMA device.
///
/// An [`ARef<Device>`](crate::sync::aref::ARef) holds up the device's unregistration, so a user
/// must drop it, and everything made from the device, when it is told of the removal.
///
/// # Invariants
///
/// It is a valid `struct ib_device` whose registration count is above zero.
#[repr(transparent)]
pub struct Device(Opaque<bindings::ib_device>);

// SAFETY: Any task can drop a registration reference.
unsafe impl Send for Device {}

// SAFETY: The verbs may be called concurrently, and the fields that are read here are fixed at
// registration, but for the name.
unsafe impl Sync for Device {}

// SAFETY: Unregistration waits for the count to reach zero before it frees anything.
unsafe impl AlwaysRefCounted for Device {
    #[inline]
    fn inc_ref(&self) {
        // SAFETY: By the type invariants the device is valid and its count is above zero.
        unsafe { bindings::ib_device_get(self.as_raw()) };
    }

    #[inline]
    unsafe fn dec_ref(this: NonNull<Self>) {
        // SAFETY: The caller owns a registration reference.
        unsafe { bindings::ib_device_put(this.as_ptr().cast()) };
    }
}

impl Device {
    /// Borrows a device from C.
    ///
    /// # Safety
    ///
    /// For `'a`, `raw` must be a valid device whose registration count is above zero. That holds
    /// from the start of a client's `add` callback to the end of its `remove` callback.
    #[inline]
    pub unsafe fn from_raw<'a>(raw: *mut bindings::ib_device) -> &'a Self {
        // INVARIANT: The caller guarantees them.
        // SAFETY: `Self` is transparent, and the caller guarantees that `raw` is valid for `'a`.
        unsafe { &*raw.cast() }
    }

    #[inline]
    pub(super) fn as_raw(&self) -> *mut bindings::ib_device {
        self.0.get()
    }

    /// Returns the device's present name.
    pub fn name(&self) -> DeviceName {
        // SAFETY: The device is valid. The read is volatile because a rename can race with it, and
        // any mix of the two names is a valid array.
        DeviceName(unsafe { (&raw const (*self.as_raw()).name).read_volatile() })
    }

    /// Returns the device's features and limits.
    pub fn capabilities(&self) -> Capabilities {
        let raw = self.as_raw();
        // SAFETY: The device is valid, and these fields do not change while it is registered.
        let (attrs, ops, ports) = unsafe { (&(*raw).attrs, &(*raw).ops, (*raw).phys_port_cnt) };
        let extensions = bindings::ib_device_cap_flags_IB_DEVICE_MEM_MGT_EXTENSIONS as u64;

        Capabilities {
            // SAFETY: The device is valid.
            kernel_verbs: unsafe { bindings::ib_device_has_kverbs(raw) },
            // SAFETY: The device is valid, and has data for each port from 1 to `ports`.
            roce: (1..=ports).any(|port| unsafe { bindings::rdma_protocol_roce(raw, port) }),
            fast_registration: attrs.device_cap_flags & extensions != 0
                && ops.alloc_mr.is_some()
                && ops.map_mr_sg.is_some(),
            max_queue_depth: attrs.max_qp_wr,
            max_send_segments: attrs.max_send_sge,
            max_recv_segments: attrs.max_recv_sge,
            max_cq_entries: attrs.max_cqe,
            // SAFETY: The device is valid, and this field does not change while it is registered.
            completion_vectors: unsafe { (*raw).num_comp_vectors }.try_into().unwrap_or(0),
        }
    }

    /// Returns whether the device moderates CQs, and has `adaptive-moderation` turned on.
    pub fn wants_adaptive_moderation(&self) -> bool {
        // SAFETY: The device is valid.
        unsafe { bindings::ib_device_uses_dim(self.as_raw()) }
    }

    /// Fails for a port that the device does not have. Drivers index their tables by it.
    pub(super) fn require_port(&self, port: u32) -> Result {
        // SAFETY: The device is valid, and this field does not change while it is registered.
        match (1..=unsafe { (*self.as_raw()).phys_port_cnt }).contains(&port) {
            true => Ok(()),
            false => Err(EINVAL),
        }
    }

    /// Fails for a device that serves only user space: its verbs may be null pointers.
    pub(super) fn require_kernel_verbs(&self) -> Result {
        // SAFETY: The device is valid.
        match unsafe { bindings::ib_device_has_kverbs(self.as_raw()) } {
            true => Ok(()),
            false => Err(EOPNOTSUPP),
        }
    }
}

/// A copy of a device's name.
#[derive(Clone, Copy)]
pub struct DeviceName([c_char; bindings::IB_DEVICE_NAME_MAX as usize]);

impl DeviceName {
    /// Returns the name without its terminating NUL.
    pub fn as_bytes(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

impl fmt::Display for DeviceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        BStr::from_bytes(self.as_bytes()).fmt(f)
    }
}

/// What a [`Device`] can do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Capabilities {
    /// The kernel can use it, and not only user space.
    pub kernel_verbs: bool,
    /// At least one port speaks RoCE.
    pub roce: bool,
    /// It can register memory with a work request.
    pub fast_registration: bool,
    /// The most requests that a send or receive queue can hold.
    pub max_queue_depth: u32,
    /// The most segments that a send request can gather.
    pub max_send_segments: u32,
    /// The most segments that a receive request can scatter to.
    pub max_recv_segments: u32,
    /// The most completions that a CQ can hold.
    pub max_cq_entries: u32,
    /// How many interrupt vectors CQs can be spread over.
    pub completion_vectors: u32,
}
