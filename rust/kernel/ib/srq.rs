// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use super::{
    event,
    qp::MAX_DEPTH,
    recv_ring::Buffers,
    Cq,
    EventHandler,
    OnSrq,
    Pd,
    RecvRing,
    Xrcd, //
};
use crate::{
    bindings,
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::{
        Arc,
        SetOnce, //
    }, //
};

/// What a device says of an SRQ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SrqState {
    /// How many requests the device has room for. It may have rounded the depth up.
    pub depth: u32,
    /// The armed limit, or 0.
    pub limit: u32,
}

/// A pool of receives that several QPs take from.
///
/// A receive completes on the receive CQ of the QP that took it, so that CQ needs room for the
/// whole pool. A QP that fails flushes none of the pool, and one that is destroyed takes its
/// unpolled completions with it. Their buffers are then out of use until the SRQ is gone, which
/// [`Qp::wait_for_last_receive`](super::Qp::wait_for_last_receive) helps to avoid.
///
/// # Invariants
///
/// `raw` is an SRQ that this value owns, in `pd` and `xrc`, with room for `depth` requests. Its
/// context points to `handler`, and its driver has the verbs to post to it and destroy it.
///
/// # Examples
///
/// ```
/// use kernel::ib::{EventHandler, OnSrq, Pd, RecvRing, Srq};
/// use kernel::sync::Arc;
///
/// fn pool(pd: &Arc<Pd>, handler: Arc<impl EventHandler>) -> Result<(Arc<Srq>, RecvRing<OnSrq>)> {
///     let (srq, mut ring) = Srq::new(pd, 64, 256, handler)?;
///     ring.post()?;
///     srq.arm_limit(16)?;
///     Ok((srq, ring))
/// }
/// ```
pub struct Srq {
    pub(super) raw: *mut bindings::ib_srq,
    depth: u32,
    /// What a dropped ring still had posted. Fields are dropped after the SRQ is destroyed.
    pub(super) abandoned: SetOnce<Buffers>,
    handler: Arc<dyn EventHandler>,
    xrc: Option<(Arc<Xrcd>, Arc<Cq>)>,
    pub(super) pd: Arc<Pd>,
}

// SAFETY: Any task can use and destroy an SRQ.
unsafe impl Send for Srq {}

// SAFETY: The verbs may be called concurrently on one SRQ.
unsafe impl Sync for Srq {}

impl Srq {
    /// Creates an SRQ of `depth` requests, and its ring of buffers of `capacity` bytes.
    ///
    /// Fails with `EOPNOTSUPP` if the device has no SRQs, and with `EINVAL` if a size is zero or
    /// `depth` is beyond its [`Capabilities`](super::Capabilities) or 2^20.
    pub fn new<H: EventHandler>(
        pd: &Arc<Pd>,
        depth: u32,
        capacity: u32,
        handler: Arc<H>,
    ) -> Result<(Arc<Self>, RecvRing<OnSrq>)> {
        let srq = Arc::new(Self::create(pd, depth, None, handler)?, GFP_KERNEL)?;
        let ring = RecvRing::of_srq(srq.clone(), capacity)?;
        Ok((srq, ring))
    }

    pub(super) fn create<H: EventHandler>(
        pd: &Arc<Pd>,
        depth: u32,
        xrc: Option<(Arc<Xrcd>, Arc<Cq>)>,
        handler: Arc<H>,
    ) -> Result<Self> {
        let device = pd.device();
        match device.capabilities().max_srq_depth {
            0 => return Err(EOPNOTSUPP),
            most if !(1..=most.min(MAX_DEPTH)).contains(&depth) => return Err(EINVAL),
            _ => (),
        }

        let mut attr = bindings::ib_srq_init_attr {
            event_handler: Some(event::deliver::<H>),
            srq_context: Arc::as_ptr(&handler).cast_mut().cast(),
            attr: bindings::ib_srq_attr {
                max_wr: depth,
                max_sge: 1,
                srq_limit: 0,
            },
            srq_type: bindings::ib_srq_type_IB_SRQT_BASIC,
            ..pin_init::zeroed()
        };
        if let Some((domain, cq)) = &xrc {
            attr.srq_type = bindings::ib_srq_type_IB_SRQT_XRC;
            attr.ext.cq = cq.raw_for(device)?;
            attr.ext.__bindgen_anon_1.xrc.xrcd = domain.raw_for(device)?;
        }
        // SAFETY: The driver has the verb, and the PD, the CQ and the domain are valid and of one
        // device. The context is the `H` that the callback expects. `Self` keeps them all alive
        // until the SRQ has been destroyed.
        let raw = from_err_ptr(unsafe {
            let none = core::ptr::null_mut();
            bindings::ib_create_srq_user(pd.as_raw(), &mut attr, none, none.cast())
        })?;

        // INVARIANT: The SRQ was just created from these parts, a driver only rounds sizes up, and
        // `max_srq_depth` is zero unless it has the verbs.
        Ok(Self {
            raw,
            depth,
            abandoned: SetOnce::new(),
            handler,
            xrc,
            pd: pd.clone(),
        })
    }

    /// Returns the depth that was asked for.
    #[inline]
    pub fn depth(&self) -> u32 {
        self.depth
    }

    /// Asks the device for the SRQ's state. It sleeps.
    #[inline]
    pub fn query(&self) -> Result<SrqState> {
        let mut attr: bindings::ib_srq_attr = pin_init::zeroed();
        // SAFETY: The SRQ is valid, and the core checks that the driver has the verb.
        to_result(unsafe { bindings::ib_query_srq(self.raw, &mut attr) })?;
        Ok(SrqState {
            depth: attr.max_wr,
            limit: attr.srq_limit,
        })
    }

    /// Asks for one [`Event::SRQ_LIMIT`](super::Event::SRQ_LIMIT), once a message leaves fewer
    /// than `limit` receives posted. It sleeps.
    ///
    /// Fails with `EINVAL` if `limit` is zero or above the depth.
    #[inline]
    pub fn arm_limit(&self, limit: u32) -> Result {
        if !(1..=self.depth).contains(&limit) {
            return Err(EINVAL);
        }
        let mut attr = bindings::ib_srq_attr {
            srq_limit: limit,
            ..pin_init::zeroed()
        };
        // SAFETY: The SRQ is valid, and the core checks that the driver has the verb.
        to_result(unsafe {
            bindings::ib_modify_srq(self.raw, &mut attr, bindings::ib_srq_attr_mask_IB_SRQ_LIMIT)
        })
    }
}

impl Drop for Srq {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: The SRQ is ours, and its ring and every QP on it held a reference to `self`.
        let result = unsafe { bindings::ib_destroy_srq_user(self.raw, core::ptr::null_mut()) };
        if crate::warn_on!(result != 0) {
            // The device may still use all of this.
            core::mem::forget((
                core::mem::take(&mut self.abandoned),
                self.handler.clone(),
                self.xrc.take(),
                self.pd.clone(),
            ));
        }
    }
}
