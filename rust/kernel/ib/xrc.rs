// SPDX-License-Identifier: GPL-2.0

//! The extended reliable connected transport, as far as the kernel's verbs go.
//!
//! The objects can be created and connected, but have no queue to post to. The kernel has no send
//! request that names the remote SRQ, and hns and mlx5 look for the completion of an XRC receive
//! in a receive queue that the QP does not have.

use super::{
    qp::Parts,
    state,
    Access,
    Cq,
    Device,
    EventHandler,
    Pd,
    Peer,
    Qp,
    QpLimits,
    Retry,
    Srq,
    SrqState, //
};
use crate::{
    bindings,
    error::from_err_ptr,
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    }, //
};
use core::ptr;

/// The requesting end of an XRC connection.
pub enum XrcInitiator {}

/// The responding end of an XRC connection.
pub enum XrcTarget {}

/// Nothing is ever posted, but hns refuses a kernel QP without a send queue, even a target.
const LIMITS: QpLimits = QpLimits {
    send_depth: 1,
    recv_depth: 0,
    send_segments: 1,
    max_inline: 0,
};

/// An XRC domain: the SRQs that a target QP can reach.
///
/// # Invariants
///
/// `raw` is a domain of `device` that this value owns.
pub struct Xrcd {
    raw: *mut bindings::ib_xrcd,
    device: ARef<Device>,
}

// SAFETY: Any task can use and free a domain.
unsafe impl Send for Xrcd {}

// SAFETY: The verbs may be called concurrently on one domain.
unsafe impl Sync for Xrcd {}

impl Xrcd {
    /// Allocates a domain. Fails with `EOPNOTSUPP` on a device without XRC.
    #[inline]
    pub fn new(device: &Device) -> Result<Arc<Self>> {
        require_xrc(device)?;
        // SAFETY: The device is registered and has the verbs. The inode and user data are optional.
        let raw = unsafe {
            bindings::ib_alloc_xrcd_user(device.as_raw(), ptr::null_mut(), ptr::null_mut())
        };
        // INVARIANT: The domain was just allocated on `device`.
        let domain = Self {
            raw: from_err_ptr(raw)?,
            device: device.into(),
        };
        Ok(Arc::new(domain, GFP_KERNEL)?)
    }

    /// Returns the domain for an object on `device` to be in.
    pub(super) fn raw_for(&self, device: &Device) -> Result<*mut bindings::ib_xrcd> {
        device.require_same(&self.device).map(|()| self.raw)
    }
}

impl Drop for Xrcd {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: The domain is ours, and whatever was made in it held a reference to `self`.
        let result = unsafe { bindings::ib_dealloc_xrcd_user(self.raw, ptr::null_mut()) };
        crate::warn_on!(result != 0);
    }
}

/// An SRQ in an XRC domain.
pub struct XrcSrq(Srq);

impl XrcSrq {
    /// Creates an SRQ of `depth` requests in `domain`, which completes on `cq`.
    ///
    /// Fails as [`Srq::new`] does, and with `EXDEV` if a part is another device's.
    pub fn new<H: EventHandler>(
        pd: &Arc<Pd>,
        domain: &Arc<Xrcd>,
        cq: &Arc<Cq>,
        depth: u32,
        handler: Arc<H>,
    ) -> Result<Self> {
        Srq::create(pd, depth, Some((domain.clone(), cq.clone())), handler).map(Self)
    }

    /// Returns the number by which an initiator addresses this SRQ.
    ///
    /// Returns `None` on hns, which tells only user space.
    pub fn number(&self) -> Option<u32> {
        // SAFETY: The SRQ is valid and of type XRC, and its number never changes.
        let number = unsafe { (*self.0.raw).ext.__bindgen_anon_1.xrc.srq_num };
        (number != 0).then_some(number)
    }

    /// Asks the device for the SRQ's state. It sleeps.
    #[inline]
    pub fn query(&self) -> Result<SrqState> {
        self.0.query()
    }
}

// Each end gets only the CQs that user space would give it: hns puts a QP on the list of every CQ
// that it is given, but takes it off by its type.

impl Qp<XrcInitiator, state::Reset> {
    /// Creates an XRC initiator QP. Fails with `EOPNOTSUPP` on a device without XRC.
    pub fn xrc_initiator<H: EventHandler>(
        pd: &Arc<Pd>,
        send_cq: &Arc<Cq>,
        handler: Arc<H>,
    ) -> Result<Self> {
        require_xrc(pd.device())?;
        let parts = Parts {
            send_cq: Some(send_cq.clone()),
            ..Parts::default()
        };
        let kind = bindings::ib_qp_type_IB_QPT_XRC_INI;
        Self::create(pd, kind, 0, parts, LIMITS, handler)
    }

    /// Binds the QP to `port`.
    #[inline]
    pub fn init(self, port: u32) -> Result<Qp<XrcInitiator, state::Init>> {
        self.bind(port, Access::empty())
    }
}

impl Qp<XrcInitiator, state::Init> {
    /// Connects the QP to the target `peer`.
    #[inline]
    pub fn ready_to_receive(self, peer: &Peer) -> Result<Qp<XrcInitiator, state::Rtr>> {
        self.connect(peer, false)
    }
}

impl Qp<XrcInitiator, state::Rtr> {
    /// Takes the QP to RTS. There is no send queue to hand out.
    #[inline]
    pub fn ready_to_send(
        self,
        first_psn: u32,
        retry: Retry,
    ) -> Result<Qp<XrcInitiator, state::Rts>> {
        self.start(first_psn, retry)
    }
}

impl Qp<XrcTarget, state::Reset> {
    /// Creates an XRC target QP in `domain`.
    pub fn xrc_target<H: EventHandler>(
        pd: &Arc<Pd>,
        domain: &Arc<Xrcd>,
        handler: Arc<H>,
    ) -> Result<Self> {
        let parts = Parts {
            domain: Some(domain.clone()),
            ..Parts::default()
        };
        let kind = bindings::ib_qp_type_IB_QPT_XRC_TGT;
        Self::create(pd, kind, 0, parts, LIMITS, handler)
    }

    /// Binds the QP to `port`. The peer gets no access to registered memory.
    #[inline]
    pub fn init(self, port: u32) -> Result<Qp<XrcTarget, state::Init>> {
        self.bind(port, Access::empty())
    }
}

impl Qp<XrcTarget, state::Init> {
    /// Connects the QP to the initiator `peer`. A target needs no further state.
    #[inline]
    pub fn ready_to_receive(self, peer: &Peer) -> Result<Qp<XrcTarget, state::Rtr>> {
        self.connect(peer, true)
    }
}

fn require_xrc(device: &Device) -> Result {
    device.capabilities().xrc.then_some(()).ok_or(EOPNOTSUPP)
}
