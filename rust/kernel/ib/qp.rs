// SPDX-License-Identifier: GPL-2.0

//! Queue pairs and their states: what every transport has in common.

use super::{
    event,
    message::MAX_SEGMENTS,
    message_list::Orphans,
    pd::OWNER,
    recv_ring,
    Access,
    Cq,
    EventHandler,
    Pd,
    Peer,
    Retry,
    Srq,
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
use core::{
    marker::PhantomData,
    ptr, //
};

/// The states of a [`Qp`], in the order in which it goes through them.
pub mod state {
    /// Just created.
    pub enum Reset {}
    /// Bound to a port. Receives can be posted.
    pub enum Init {}
    /// Ready to receive.
    pub enum Rtr {}
    /// Ready to send.
    pub enum Rts {}
    /// Flushing whatever is posted.
    pub enum Failed {}
}

/// Marks a [`Qp`] that takes no receives from an [`Srq`].
pub enum NoSrq {}

/// The deepest queue, so that a request's place fits in its id.
pub(super) const MAX_DEPTH: u32 = 1 << 20;

/// The smallest MTU. hns refuses an inline message that is longer than the path's.
pub(super) const MAX_INLINE: u32 = 256;

/// QP numbers and packet sequence numbers have 24 bits.
pub(super) const MAX_NUMBER: u32 = (1 << 24) - 1;

/// The sizes of a [`Qp`].
#[derive(Clone, Copy, Debug)]
pub struct QpLimits {
    /// How many requests the send queue holds. Up to 2^20.
    pub send_depth: u32,
    /// How many requests the receive queue holds. Up to 2^20. A QP on an SRQ ignores it.
    pub recv_depth: u32,
    /// How many segments a send request gathers: 1 or 2.
    pub send_segments: u32,
    /// The longest message that is copied into its request, and so needs no DMA read. Up to 256.
    /// A device can grant more or less: see [`Qp::limits`].
    pub max_inline: u32,
}

/// Tells a [`Qp`] from the others that exist at the same time. A later one can have the same key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QpKey(pub(super) usize);

/// What dropped queues still had posted.
#[derive(Default)]
pub(super) struct Abandoned {
    pub(super) sends: SetOnce<Orphans>,
    pub(super) receives: SetOnce<recv_ring::Buffers>,
}

/// The objects that a QP is made from, beside its PD.
#[derive(Default)]
pub(super) struct Parts {
    pub(super) send_cq: Option<Arc<Cq>>,
    pub(super) recv_cq: Option<Arc<Cq>>,
    pub(super) srq: Option<Arc<Srq>>,
    pub(super) domain: Option<Arc<Xrcd>>,
    /// Its receives have a second segment.
    pub(super) scatters: bool,
}

impl Parts {
    #[inline]
    pub(super) fn on(send_cq: &Arc<Cq>, recv_cq: &Arc<Cq>) -> Self {
        Self {
            send_cq: Some(send_cq.clone()),
            recv_cq: Some(recv_cq.clone()),
            ..Self::default()
        }
    }
}

/// What a [`Qp`] shares with its queues. Dropping it destroys the QP.
///
/// # Invariants
///
/// `raw` is a QP that this value owns, made from `pd` and `parts`, and at least as large as
/// `limits`. Its context points to `handler`. It is null once [`Shared::release`] has run.
pub(super) struct Shared {
    pub(super) raw: *mut bindings::ib_qp,
    pub(super) limits: QpLimits,
    /// Fields are dropped after the QP is destroyed.
    pub(super) abandoned: Abandoned,
    handler: Arc<dyn EventHandler>,
    pub(super) parts: Parts,
    pub(super) pd: Arc<Pd>,
}

// SAFETY: Any task can use and destroy a QP.
unsafe impl Send for Shared {}

// SAFETY: A QP's send queue, its receive queue and its state can be used concurrently, and each
// of the three has one owner.
unsafe impl Sync for Shared {}

impl Shared {
    /// Drops a reference, and returns whether the QP was destroyed with it.
    #[inline]
    pub(super) fn destroy(this: Arc<Self>) -> bool {
        Arc::into_unique_or_drop(this).is_some_and(|mut last| last.release())
    }

    /// Only the last reference calls this, just before it goes.
    #[inline]
    fn release(&mut self) -> bool {
        let raw = core::mem::replace(&mut self.raw, ptr::null_mut());
        // SAFETY: The QP is ours, and nothing else refers to it.
        let result = unsafe { bindings::ib_destroy_qp_user(raw, ptr::null_mut()) };
        if crate::warn_on!(result != 0) {
            // The device may still use all of this.
            core::mem::forget((
                core::mem::take(&mut self.abandoned),
                core::mem::take(&mut self.parts),
                self.handler.clone(),
                self.pd.clone(),
            ));
        }
        result == 0
    }
}

impl Drop for Shared {
    #[inline]
    fn drop(&mut self) {
        if !self.raw.is_null() {
            self.release();
        }
    }
}

/// A queue pair of transport `T` in state `S`. `R` is [`OnSrq`](super::OnSrq) or [`NoSrq`].
///
/// The type has the last state that was asked for; the device can move the QP to the error state
/// at any time. A failed transition consumes the handle. The QP is destroyed once the handle and
/// both queues are gone.
///
/// Creating one fails with `EINVAL` if a size is zero or beyond the device's
/// [`Capabilities`](super::Capabilities), with `EXDEV` if a part is another device's, and with
/// `EOPNOTSUPP` if the device has no RoCE port.
///
/// # Examples
///
/// ```
/// use kernel::ib::{state, Access, MessageQueue, Peer, Qp, Rc, RecvRing, Retry};
///
/// fn connect(qp: Qp<Rc, state::Reset>, peer: &Peer) -> Result<(MessageQueue<(), ()>, RecvRing)> {
///     let retry = Retry { timeout: 14, count: 7, rnr_count: 7 };
///
///     let (qp, receives) = qp.init_ring(peer.path.port, Access::empty(), 256, 0)?;
///     let (_qp, sends) = qp.ready_to_receive(peer)?.ready_for_messages(0, retry)?;
///     Ok((sends, receives))
/// }
/// ```
pub struct Qp<T, S, R = NoSrq> {
    pub(super) shared: Arc<Shared>,
    /// 0 until one is chosen.
    pub(super) port: u32,
    _type: PhantomData<(T, S, R)>,
}

impl<T, S, R> Qp<T, S, R> {
    /// Returns the number by which the peer addresses this QP.
    #[inline]
    pub fn number(&self) -> u32 {
        // SAFETY: The QP is valid, and its number never changes.
        unsafe { (*self.shared.raw).qp_num }
    }

    /// Returns what [`RecvCompletion::qp`](super::RecvCompletion::qp) gives for this QP.
    #[inline]
    pub fn key(&self) -> QpKey {
        QpKey(self.shared.raw.addr())
    }

    /// Returns the sizes that were asked for, with the inline size that the device granted.
    #[inline]
    pub fn limits(&self) -> QpLimits {
        self.shared.limits
    }

    /// Moves the QP to the error state, in which the device flushes every request.
    ///
    /// Fails with `EINVAL` before INIT.
    pub fn fail(self) -> Result<Qp<T, state::Failed, R>> {
        self.modify(bindings::ib_qp_state_IB_QPS_ERR, 0, |_| ())
    }

    pub(super) fn apply(
        &mut self,
        state: bindings::ib_qp_state,
        mask: bindings::ib_qp_attr_mask,
        fill: impl FnOnce(&mut bindings::ib_qp_attr),
    ) -> Result {
        let mut attr: bindings::ib_qp_attr = pin_init::zeroed();
        attr.qp_state = state;
        fill(&mut attr);

        let mask = (mask | bindings::ib_qp_attr_mask_IB_QP_STATE) as c_int;
        // SAFETY: The QP is valid, `&mut self` rules out a concurrent change, and the pointers
        // in `attr` are null.
        to_result(unsafe { bindings::ib_modify_qp(self.shared.raw, &mut attr, mask) })
    }

    pub(super) fn modify<N>(
        mut self,
        state: bindings::ib_qp_state,
        mask: bindings::ib_qp_attr_mask,
        fill: impl FnOnce(&mut bindings::ib_qp_attr),
    ) -> Result<Qp<T, N, R>> {
        self.apply(state, mask, fill)?;
        Ok(Qp {
            shared: self.shared,
            port: self.port,
            _type: PhantomData,
        })
    }
}

impl<T, R> Qp<T, state::Reset, R> {
    /// `parts` must be those that user space gives for `kind`: drivers check little.
    pub(super) fn create<H: EventHandler>(
        pd: &Arc<Pd>,
        kind: bindings::ib_qp_type,
        port: u32,
        parts: Parts,
        mut limits: QpLimits,
        handler: Arc<H>,
    ) -> Result<Self> {
        let device = pd.device();
        let most = device.capabilities();
        if !most.roce {
            return Err(EOPNOTSUPP);
        }
        let receives = parts.recv_cq.is_some() && parts.srq.is_none();
        if !receives {
            limits.recv_depth = 0;
        }
        let depths = 1..=most.max_queue_depth.min(MAX_DEPTH);
        let segments = 1..=most.max_send_segments.min(MAX_SEGMENTS as u32);
        if !depths.contains(&limits.send_depth)
            || (receives && !depths.contains(&limits.recv_depth))
            || !segments.contains(&limits.send_segments)
            || (parts.scatters && most.max_recv_segments < 2)
            || limits.max_inline > MAX_INLINE
        {
            return Err(EINVAL);
        }

        // hns and mana ignore `IB_SEND_INLINE` on UD, and would take the CPU's address for theirs.
        let most_inline = match kind {
            bindings::ib_qp_type_IB_QPT_RC => device.sound_inline(),
            _ => 0,
        };
        let mut attr = bindings::ib_qp_init_attr {
            event_handler: Some(event::deliver::<H>),
            qp_context: Arc::as_ptr(&handler).cast_mut().cast(),
            send_cq: raw_or_null(&parts.send_cq, |cq| cq.raw_for(device))?,
            recv_cq: raw_or_null(&parts.recv_cq, |cq| cq.raw_for(device))?,
            srq: raw_or_null(&parts.srq, |srq| {
                device.require_same(srq.pd.device()).map(|()| srq.raw)
            })?,
            xrcd: raw_or_null(&parts.domain, |domain| domain.raw_for(device))?,
            cap: bindings::ib_qp_cap {
                max_send_wr: limits.send_depth,
                max_recv_wr: limits.recv_depth,
                max_send_sge: limits.send_segments,
                max_recv_sge: u32::from(receives) + u32::from(parts.scatters),
                max_inline_data: limits.max_inline.min(most_inline),
                max_rdma_ctxs: 0,
            },
            sq_sig_type: bindings::ib_sig_type_IB_SIGNAL_REQ_WR,
            qp_type: kind,
            port_num: port,
            ..pin_init::zeroed()
        };
        let domain = attr.xrcd;
        // SAFETY: The PD and the parts are valid and of one device. The context is the `H` that
        // the callback expects. `Shared` keeps them all alive until the QP has been destroyed.
        let raw = from_err_ptr(unsafe {
            bindings::ib_create_qp_kernel(pd.as_raw(), &mut attr, OWNER.as_char_ptr())
        })?;
        if !domain.is_null() {
            // The core sets this only for user space, and mlx4 follows it to modify or destroy.
            // SAFETY: The QP is valid, and nothing reads the field before the next verb on it.
            unsafe { (*raw).xrcd = domain };
        }

        limits.max_inline = attr.cap.max_inline_data.min(most_inline);
        // INVARIANT: The QP was just created from these parts, and a driver only rounds sizes up.
        let shared = Shared {
            raw,
            limits,
            abandoned: Abandoned::default(),
            handler,
            parts,
            pd: pd.clone(),
        };
        Ok(Self {
            shared: Arc::new(shared, GFP_KERNEL)?,
            port,
            _type: PhantomData,
        })
    }

    /// Takes a QP of a connected transport to INIT.
    pub(super) fn bind(mut self, port: u32, access: Access) -> Result<Qp<T, state::Init, R>> {
        const MASK: bindings::ib_qp_attr_mask = bindings::ib_qp_attr_mask_IB_QP_PKEY_INDEX
            | bindings::ib_qp_attr_mask_IB_QP_PORT
            | bindings::ib_qp_attr_mask_IB_QP_ACCESS_FLAGS;

        self.shared.pd.device().port(port)?.require_roce()?;
        self.port = port;
        self.modify(bindings::ib_qp_state_IB_QPS_INIT, MASK, |attr| {
            attr.port_num = port;
            attr.qp_access_flags = u32::from(access) as c_int;
        })
    }
}

impl<T, R> Qp<T, state::Init, R> {
    /// Takes a QP of a connected transport to RTR. All but an XRC initiator respond to requests.
    pub(super) fn connect(self, peer: &Peer, responds: bool) -> Result<Qp<T, state::Rtr, R>> {
        const MASK: bindings::ib_qp_attr_mask = bindings::ib_qp_attr_mask_IB_QP_AV
            | bindings::ib_qp_attr_mask_IB_QP_PATH_MTU
            | bindings::ib_qp_attr_mask_IB_QP_DEST_QPN
            | bindings::ib_qp_attr_mask_IB_QP_RQ_PSN;
        const RESPONDER: bindings::ib_qp_attr_mask =
            bindings::ib_qp_attr_mask_IB_QP_MAX_DEST_RD_ATOMIC
                | bindings::ib_qp_attr_mask_IB_QP_MIN_RNR_TIMER;

        peer.path.check()?;
        if peer.path.port != self.port
            || peer.min_rnr_timer > 31
            || peer.qp_number.max(peer.first_psn) > MAX_NUMBER
        {
            return Err(EINVAL);
        }
        let mask = if responds { MASK | RESPONDER } else { MASK };
        self.modify(bindings::ib_qp_state_IB_QPS_RTR, mask, |attr| {
            attr.ah_attr = peer.path.to_raw();
            attr.path_mtu = peer.mtu as bindings::ib_mtu;
            attr.dest_qp_num = peer.qp_number;
            attr.rq_psn = peer.first_psn;
            attr.max_dest_rd_atomic = 1;
            attr.min_rnr_timer = peer.min_rnr_timer;
        })
    }
}

impl<T, R> Qp<T, state::Rtr, R> {
    /// Takes a QP of a connected transport to RTS.
    pub(super) fn start(self, first_psn: u32, retry: Retry) -> Result<Qp<T, state::Rts, R>> {
        const MASK: bindings::ib_qp_attr_mask = bindings::ib_qp_attr_mask_IB_QP_SQ_PSN
            | bindings::ib_qp_attr_mask_IB_QP_TIMEOUT
            | bindings::ib_qp_attr_mask_IB_QP_RETRY_CNT
            | bindings::ib_qp_attr_mask_IB_QP_RNR_RETRY
            | bindings::ib_qp_attr_mask_IB_QP_MAX_QP_RD_ATOMIC;

        if retry.timeout > 31 || retry.count > 7 || retry.rnr_count > 7 || first_psn > MAX_NUMBER {
            return Err(EINVAL);
        }
        self.modify(bindings::ib_qp_state_IB_QPS_RTS, MASK, |attr| {
            attr.sq_psn = first_psn;
            attr.timeout = retry.timeout;
            attr.retry_cnt = retry.count;
            attr.rnr_retry = retry.rnr_count;
            attr.max_rd_atomic = 1;
        })
    }
}

fn raw_or_null<P, C>(
    part: &Option<Arc<P>>,
    raw: impl FnOnce(&P) -> Result<*mut C>,
) -> Result<*mut C> {
    part.as_deref().map_or(Ok(ptr::null_mut()), raw)
}
