// SPDX-License-Identifier: GPL-2.0

//! Reliable connected queue pairs.

use super::{
    qp::Parts,
    state,
    Access,
    Cq,
    EventHandler,
    MessageQueue,
    Pd,
    Peer,
    Qp,
    QpLimits,
    RecvRing,
    Retry,
    Srq, //
};
use crate::{
    bindings,
    prelude::*,
    sync::Arc,
    time::Jiffies, //
};

const RC: bindings::ib_qp_type = bindings::ib_qp_type_IB_QPT_RC;

/// The reliable connected transport.
pub enum Rc {}

/// Marks a [`Qp`] that takes its receives from an [`Srq`], and so has no ring of its own.
pub enum OnSrq {}

impl Qp<Rc, state::Reset> {
    /// Creates an RC QP with a receive queue of its own.
    pub fn new<H: EventHandler>(
        pd: &Arc<Pd>,
        send_cq: &Arc<Cq>,
        recv_cq: &Arc<Cq>,
        limits: QpLimits,
        handler: Arc<H>,
    ) -> Result<Self> {
        Self::create(pd, RC, 0, Parts::on(send_cq, recv_cq), limits, handler)
    }

    /// Like [`Qp::new`], for a [`RecvRing`] with a tail. The device must take two receive segments.
    pub fn with_tail<H: EventHandler>(
        pd: &Arc<Pd>,
        send_cq: &Arc<Cq>,
        recv_cq: &Arc<Cq>,
        limits: QpLimits,
        handler: Arc<H>,
    ) -> Result<Self> {
        let parts = Parts {
            scatters: true,
            ..Parts::on(send_cq, recv_cq)
        };
        Self::create(pd, RC, 0, parts, limits, handler)
    }

    /// Binds the QP to `port`, and says what the peer may do to registered memory through it.
    /// Gives a ring whose heads and tail have these many bytes.
    ///
    /// Fails with `EINVAL` if `head` is 0, or if `tail` is not and the QP was made without one.
    #[inline]
    pub fn init_ring(
        self,
        port: u32,
        access: Access,
        head: u32,
        tail: u32,
    ) -> Result<(Qp<Rc, state::Init>, RecvRing)> {
        if tail != 0 && !self.shared.parts.scatters {
            return Err(EINVAL);
        }
        let ring = RecvRing::of_qp(self.shared.clone(), head, tail)?;
        Ok((self.bind(port, access)?, ring))
    }
}

impl Qp<Rc, state::Reset, OnSrq> {
    /// Creates an RC QP that takes its receives from `srq`.
    pub fn with_srq<H: EventHandler>(
        pd: &Arc<Pd>,
        send_cq: &Arc<Cq>,
        recv_cq: &Arc<Cq>,
        srq: &Arc<Srq>,
        limits: QpLimits,
        handler: Arc<H>,
    ) -> Result<Self> {
        let parts = Parts {
            srq: Some(srq.clone()),
            ..Parts::on(send_cq, recv_cq)
        };
        Self::create(pd, RC, 0, parts, limits, handler)
    }

    /// Binds the QP to `port`, and says what the peer may do to registered memory through it.
    #[inline]
    pub fn init(self, port: u32, access: Access) -> Result<Qp<Rc, state::Init, OnSrq>> {
        self.bind(port, access)
    }
}

impl<R> Qp<Rc, state::Init, R> {
    /// Connects the QP to `peer`, whose path must start at the QP's port, and starts receiving.
    pub fn ready_to_receive(self, peer: &Peer) -> Result<Qp<Rc, state::Rtr, R>> {
        self.connect(peer, true)
    }
}

impl<R> Qp<Rc, state::Rtr, R> {
    /// Starts sending, with `first_psn` as the sequence number of the first packet.
    #[expect(clippy::type_complexity)]
    pub fn ready_for_messages<L: Send + 'static, T: Send + 'static>(
        self,
        first_psn: u32,
        retry: Retry,
    ) -> Result<(Qp<Rc, state::Rts, R>, MessageQueue<L, T>)> {
        let queue = MessageQueue::new(self.shared.clone())?;
        Ok((self.start(first_psn, retry)?, queue))
    }
}

impl<R> Qp<Rc, state::Rts, R> {
    /// Changes [`Peer::min_rnr_timer`]. It sleeps, and a failure leaves the QP as it was.
    pub fn set_rnr_timer(&mut self, timer: u8) -> Result {
        if timer > 31 {
            return Err(EINVAL);
        }
        let mask = bindings::ib_qp_attr_mask_IB_QP_MIN_RNR_TIMER;
        self.apply(bindings::ib_qp_state_IB_QPS_RTS, mask, |attr| {
            attr.min_rnr_timer = timer;
        })
    }
}

impl Qp<Rc, state::Failed, OnSrq> {
    /// Waits for [`Event::LAST_RECEIVE`](super::Event::LAST_RECEIVE), unless it has come already.
    ///
    /// After that the QP takes nothing more from the SRQ. Poll its CQ until it is empty and has
    /// given the completion of the last send, and only then drop the QP.
    ///
    /// Fails with `ETIMEDOUT` after `timeout`. A device that has broken never sends the event,
    /// and nor do some drivers: see
    /// [`Device::reports_last_receive`](super::Device::reports_last_receive).
    pub fn wait_for_last_receive(&self, timeout: Jiffies) -> Result {
        // SAFETY: The QP is valid.
        let reached = unsafe { &raw mut (*self.shared.raw).srq_completion };
        let timeout = timeout.min(c_long::MAX as Jiffies);
        // SAFETY: The core initialised the completion, which lives as long as the QP.
        if unsafe { bindings::wait_for_completion_timeout(reached, timeout) } == 0 {
            return Err(ETIMEDOUT);
        }
        // The wait used the event up, and the next caller must see it too.
        // SAFETY: As above.
        unsafe { bindings::complete(reached) };
        Ok(())
    }
}
