// SPDX-License-Identifier: GPL-2.0

//! Queue pairs and their states.

use super::{
    event,
    pd::OWNER,
    recv_queue,
    request::MAX_SEGMENTS,
    send_queue,
    Access,
    Cq,
    EventHandler,
    Pd,
    Peer,
    RecvQueue,
    Retry,
    SendQueue, //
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
use core::marker::PhantomData;

/// The reliable connected transport.
pub enum Rc {}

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

/// The deepest queue, so that a request's place fits in its id.
pub(super) const MAX_DEPTH: u32 = 1 << 20;

/// The sizes of a [`Qp`].
#[derive(Clone, Copy, Debug)]
pub struct QpLimits {
    /// How many requests the send queue holds. Up to 2^20.
    pub send_depth: u32,
    /// How many requests the receive queue holds. Up to 2^20.
    pub recv_depth: u32,
    /// How many segments a send request gathers: 1 or 2.
    pub send_segments: u32,
    /// The longest message that is copied into its request, and so needs no DMA read.
    pub max_inline: u32,
}

/// What a [`Qp`] shares with its queues. Dropping it destroys the QP.
///
/// # Invariants
///
/// `raw` is a QP that this value owns, in `pd` and on `_cqs`, and at least as large as `limits`.
/// Its context points to `_handler`.
pub(super) struct Shared {
    pub(super) raw: *mut bindings::ib_qp,
    pub(super) limits: QpLimits,
    /// What a dropped queue still had posted. Fields are dropped after the QP is destroyed.
    pub(super) abandoned_sends: SetOnce<KVVec<send_queue::Entry>>,
    pub(super) abandoned_receives: SetOnce<KVVec<recv_queue::Entry>>,
    _handler: Arc<dyn EventHandler>,
    _cqs: [Arc<Cq>; 2],
    pub(super) pd: Arc<Pd>,
}

// SAFETY: Any task can use and destroy a QP.
unsafe impl Send for Shared {}

// SAFETY: A QP's send queue, its receive queue and its state can be used concurrently, and each
// of the three has one owner.
unsafe impl Sync for Shared {}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: The QP is ours, and nothing else refers to it.
        let result = unsafe { bindings::ib_destroy_qp_user(self.raw, core::ptr::null_mut()) };
        if crate::warn_on!(result != 0) {
            // The device may still use all of this.
            core::mem::forget((
                core::mem::take(&mut self.abandoned_sends),
                core::mem::take(&mut self.abandoned_receives),
                self._handler.clone(),
                self._cqs.clone(),
                self.pd.clone(),
            ));
        }
    }
}

/// A queue pair of transport `T` in state `S`.
///
/// The type has the last state that was asked for; the device can move the QP to the error state
/// at any time. A failed transition consumes the handle. The QP is destroyed once the handle and
/// both queues are gone.
///
/// # Examples
///
/// ```
/// use kernel::ib::{state, Access, Peer, Qp, Rc, RecvQueue, Retry, SendQueue};
///
/// fn connect(qp: Qp<Rc, state::Reset>, peer: &Peer) -> Result<(SendQueue<Rc>, RecvQueue)> {
///     let retry = Retry { timeout: 14, count: 7, rnr_count: 7 };
///
///     let (qp, receives) = qp.init(peer.path.port, Access::empty())?;
///     let (_qp, sends) = qp.ready_to_receive(peer)?.ready_to_send(0, retry)?;
///     Ok((sends, receives))
/// }
/// ```
pub struct Qp<T, S> {
    shared: Arc<Shared>,
    _type: PhantomData<(T, S)>,
}

impl<T, S> Qp<T, S> {
    /// Returns the number by which the peer addresses this QP.
    #[inline]
    pub fn number(&self) -> u32 {
        // SAFETY: The QP is valid, and its number never changes.
        unsafe { (*self.shared.raw).qp_num }
    }

    /// Returns the sizes that were asked for, with the inline size that the device granted.
    #[inline]
    pub fn limits(&self) -> QpLimits {
        self.shared.limits
    }

    /// Moves the QP to the error state, in which the device flushes every request.
    pub fn fail(self) -> Result<Qp<T, state::Failed>> {
        self.modify(bindings::ib_qp_state_IB_QPS_ERR, 0, |_| ())
    }

    fn modify<N>(
        self,
        state: bindings::ib_qp_state,
        mask: bindings::ib_qp_attr_mask,
        fill: impl FnOnce(&mut bindings::ib_qp_attr),
    ) -> Result<Qp<T, N>> {
        let mut attr: bindings::ib_qp_attr = pin_init::zeroed();
        attr.qp_state = state;
        fill(&mut attr);

        let mask = (mask | bindings::ib_qp_attr_mask_IB_QP_STATE) as c_int;
        // SAFETY: The QP is valid, owning `self` rules out a concurrent change, and the pointers
        // in `attr` are null.
        to_result(unsafe { bindings::ib_modify_qp(self.shared.raw, &mut attr, mask) })?;
        Ok(Qp {
            shared: self.shared,
            _type: PhantomData,
        })
    }
}

impl Qp<Rc, state::Reset> {
    /// Creates a QP.
    ///
    /// Fails with `EINVAL` if a size is zero or beyond the device's
    /// [`Capabilities`](super::Capabilities), and with `EXDEV` if a CQ is another device's.
    pub fn new<H: EventHandler>(
        pd: &Arc<Pd>,
        send_cq: &Arc<Cq>,
        recv_cq: &Arc<Cq>,
        limits: QpLimits,
        handler: Arc<H>,
    ) -> Result<Self> {
        let device = pd.device();
        let most = device.capabilities();
        let depths = 1..=most.max_queue_depth.min(MAX_DEPTH);
        let segments = 1..=most.max_send_segments.min(MAX_SEGMENTS as u32);
        if !depths.contains(&limits.send_depth)
            || !depths.contains(&limits.recv_depth)
            || !segments.contains(&limits.send_segments)
        {
            return Err(EINVAL);
        }

        let mut attr = bindings::ib_qp_init_attr {
            event_handler: Some(event::deliver::<H>),
            qp_context: Arc::as_ptr(&handler).cast_mut().cast(),
            send_cq: send_cq.raw_for(device)?,
            recv_cq: recv_cq.raw_for(device)?,
            cap: bindings::ib_qp_cap {
                max_send_wr: limits.send_depth,
                max_recv_wr: limits.recv_depth,
                max_send_sge: limits.send_segments,
                max_recv_sge: 1,
                max_inline_data: limits.max_inline,
                max_rdma_ctxs: 0,
            },
            sq_sig_type: bindings::ib_sig_type_IB_SIGNAL_REQ_WR,
            qp_type: bindings::ib_qp_type_IB_QPT_RC,
            ..pin_init::zeroed()
        };
        // SAFETY: The PD and the CQs are valid and of one device. The context is the `H` that the
        // callback expects. `Shared` keeps them all alive until the QP has been destroyed.
        let raw = from_err_ptr(unsafe {
            bindings::ib_create_qp_kernel(pd.as_raw(), &mut attr, OWNER.as_char_ptr())
        })?;

        // INVARIANT: The QP was just created from these parts, and a driver only rounds sizes up.
        let shared = Shared {
            raw,
            limits: QpLimits {
                max_inline: attr.cap.max_inline_data,
                ..limits
            },
            abandoned_sends: SetOnce::new(),
            abandoned_receives: SetOnce::new(),
            _handler: handler,
            _cqs: [send_cq.clone(), recv_cq.clone()],
            pd: pd.clone(),
        };
        Ok(Self {
            shared: Arc::new(shared, GFP_KERNEL)?,
            _type: PhantomData,
        })
    }

    /// Binds the QP to `port`, and says what the peer may do to registered memory through it.
    pub fn init(self, port: u32, access: Access) -> Result<(Qp<Rc, state::Init>, RecvQueue)> {
        const MASK: bindings::ib_qp_attr_mask = bindings::ib_qp_attr_mask_IB_QP_PKEY_INDEX
            | bindings::ib_qp_attr_mask_IB_QP_PORT
            | bindings::ib_qp_attr_mask_IB_QP_ACCESS_FLAGS;

        self.shared.pd.device().require_port(port)?;
        let queue = RecvQueue::new(self.shared.clone())?;
        let qp = self.modify(bindings::ib_qp_state_IB_QPS_INIT, MASK, |attr| {
            attr.port_num = port;
            attr.qp_access_flags = u32::from(access) as c_int;
        })?;
        Ok((qp, queue))
    }
}

impl Qp<Rc, state::Init> {
    /// Connects the QP to `peer`, and starts receiving.
    pub fn ready_to_receive(self, peer: &Peer) -> Result<Qp<Rc, state::Rtr>> {
        const MASK: bindings::ib_qp_attr_mask = bindings::ib_qp_attr_mask_IB_QP_AV
            | bindings::ib_qp_attr_mask_IB_QP_PATH_MTU
            | bindings::ib_qp_attr_mask_IB_QP_DEST_QPN
            | bindings::ib_qp_attr_mask_IB_QP_RQ_PSN
            | bindings::ib_qp_attr_mask_IB_QP_MAX_DEST_RD_ATOMIC
            | bindings::ib_qp_attr_mask_IB_QP_MIN_RNR_TIMER;

        self.shared.pd.device().require_port(peer.path.port)?;
        if peer.min_rnr_timer > 31 {
            return Err(EINVAL);
        }
        self.modify(bindings::ib_qp_state_IB_QPS_RTR, MASK, |attr| {
            attr.ah_attr = peer.path.to_raw();
            attr.path_mtu = peer.mtu as bindings::ib_mtu;
            attr.dest_qp_num = peer.qp_number;
            attr.rq_psn = peer.first_psn;
            attr.max_dest_rd_atomic = 1;
            attr.min_rnr_timer = peer.min_rnr_timer;
        })
    }
}

impl Qp<Rc, state::Rtr> {
    /// Starts sending, with `first_psn` as the sequence number of the first packet.
    pub fn ready_to_send(
        self,
        first_psn: u32,
        retry: Retry,
    ) -> Result<(Qp<Rc, state::Rts>, SendQueue<Rc>)> {
        const MASK: bindings::ib_qp_attr_mask = bindings::ib_qp_attr_mask_IB_QP_SQ_PSN
            | bindings::ib_qp_attr_mask_IB_QP_TIMEOUT
            | bindings::ib_qp_attr_mask_IB_QP_RETRY_CNT
            | bindings::ib_qp_attr_mask_IB_QP_RNR_RETRY
            | bindings::ib_qp_attr_mask_IB_QP_MAX_QP_RD_ATOMIC;

        if retry.timeout > 31 || retry.count > 7 || retry.rnr_count > 7 {
            return Err(EINVAL);
        }
        let queue = SendQueue::new(self.shared.clone())?;
        let qp = self.modify(bindings::ib_qp_state_IB_QPS_RTS, MASK, |attr| {
            attr.sq_psn = first_psn;
            attr.timeout = retry.timeout;
            attr.retry_cnt = retry.count;
            attr.rnr_retry = retry.rnr_count;
            attr.max_rd_atomic = 1;
        })?;
        Ok((qp, queue))
    }
}
