// SPDX-License-Identifier: GPL-2.0

//! Unreliable datagram queue pairs, and the addresses that they send to.

use super::{
    qp::{
        Parts,
        MAX_NUMBER, //
    },
    state,
    Arrival,
    Cq,
    EventHandler,
    Message,
    MessageQueue,
    Outgoing,
    Path,
    Pd,
    Qp,
    QpLimits,
    RecvRing,
    Rejected, //
};
use crate::{
    bindings,
    error::from_err_ptr,
    prelude::*,
    sync::Arc, //
};

/// The bytes that a UD QP puts before a payload, for the packet's network header.
const HEADER: u32 = 40;

/// The unreliable datagram transport.
pub enum Ud {}

impl Qp<Ud, state::Reset> {
    /// Creates a UD QP on `port`. It never sends inline, whatever `limits` says.
    pub fn datagram<H: EventHandler>(
        pd: &Arc<Pd>,
        send_cq: &Arc<Cq>,
        recv_cq: &Arc<Cq>,
        port: u32,
        limits: QpLimits,
        handler: Arc<H>,
    ) -> Result<Self> {
        pd.device().port(port)?.require_roce()?;
        let (kind, parts) = (bindings::ib_qp_type_IB_QPT_UD, Parts::on(send_cq, recv_cq));
        Self::create(pd, kind, port, parts, limits, handler)
    }

    /// Sets the key that a datagram must have to be received, and gives a ring for those of up to
    /// `capacity` bytes.
    #[inline]
    pub fn init_ring(
        self,
        queue_key: u32,
        capacity: u32,
    ) -> Result<(Qp<Ud, state::Init>, RecvRing)> {
        const MASK: bindings::ib_qp_attr_mask = bindings::ib_qp_attr_mask_IB_QP_PKEY_INDEX
            | bindings::ib_qp_attr_mask_IB_QP_PORT
            | bindings::ib_qp_attr_mask_IB_QP_QKEY;

        let head = capacity.checked_add(HEADER).ok_or(EINVAL)?;
        let (ring, port) = (RecvRing::of_qp(self.shared.clone(), head, 0)?, self.port);
        let qp = self.modify(bindings::ib_qp_state_IB_QPS_INIT, MASK, |attr| {
            attr.port_num = port;
            attr.qkey = queue_key;
        })?;
        Ok((qp, ring))
    }
}

impl Qp<Ud, state::Init> {
    /// Starts receiving.
    #[inline]
    pub fn ready_to_receive(self) -> Result<Qp<Ud, state::Rtr>> {
        self.modify(bindings::ib_qp_state_IB_QPS_RTR, 0, |_| ())
    }
}

impl Qp<Ud, state::Rtr> {
    /// Starts sending.
    #[expect(clippy::type_complexity)]
    pub fn ready_for_messages<L: Send + 'static, R: Send + 'static>(
        self,
    ) -> Result<(Qp<Ud, state::Rts>, MessageQueue<L, R, Ud>)> {
        const MASK: bindings::ib_qp_attr_mask = bindings::ib_qp_attr_mask_IB_QP_SQ_PSN;

        let queue = MessageQueue::new(self.shared.clone())?;
        let qp = self.modify(bindings::ib_qp_state_IB_QPS_RTS, MASK, |_| ())?;
        Ok((qp, queue))
    }
}

/// Where a datagram goes.
#[derive(Clone)]
pub struct Destination {
    /// The route there.
    pub address: Arc<AddressHandle>,
    /// The number of the QP there.
    pub qp_number: u32,
    /// The key that was given to that QP.
    pub queue_key: u32,
}

impl<L, R> MessageQueue<L, R, Ud> {
    /// Makes `message` ready to send its first `len` bytes to `to`. Success will mean that they
    /// left, not that they arrived.
    ///
    /// The message keeps the address until [`Message::take_address`], or until it is sealed again
    /// or dropped. Those two sleep if they drop the last reference to it.
    ///
    /// Drops the receipt, and fails with:
    ///
    /// - `EMSGSIZE` if `len` is 0, or more than the buffer has or the address's MTU allows.
    /// - `EXDEV` if the message is another queue's, or the address another PD's or port's.
    /// - `EINVAL` if the QP number has more than 24 bits.
    #[expect(clippy::type_complexity)]
    pub fn seal_datagram(
        &self,
        mut message: Message<L, R, Ud>,
        len: usize,
        to: &Destination,
        receipt: R,
    ) -> Result<Outgoing<L, R, Ud>, Rejected<Message<L, R, Ud>>> {
        if let Err(error) = self.check(&mut message, len, to) {
            let buffer = message;
            return Err(Rejected { error, buffer });
        }
        let parts = message.0.as_ptr();
        // SAFETY: The parts are valid and ours, and every member of the union is initialised. They
        // keep the handle, which fits their queue, for as long as the request names it.
        unsafe {
            (*parts).address = Some(to.address.clone());
            let request = &mut (*parts).last.datagram;
            (request.ah, request.port_num) = (to.address.raw, to.address.port);
            (request.remote_qpn, request.remote_qkey) = (to.qp_number, to.queue_key);
            (*parts).receipt.write(receipt);
            Ok(message.into_send(len))
        }
    }

    fn check(&self, message: &mut Message<L, R, Ud>, len: usize, to: &Destination) -> Result {
        self.require_own(message)?;
        // SAFETY: The QP is valid, and its port is not set again after INIT.
        let port = unsafe { (*self.qp.raw).port };
        if !Arc::ptr_eq(&self.qp.pd, &to.address.pd) || port != to.address.port {
            return Err(EXDEV);
        }
        // mana warns of a send with no segment. A device drops a long one and reports success.
        if !(1..=message.bytes().len().min(to.address.mtu)).contains(&len) {
            return Err(EMSGSIZE);
        }
        (to.qp_number <= MAX_NUMBER).then_some(()).ok_or(EINVAL)
    }
}

impl<L, R> Message<L, R, Ud> {
    /// Takes out the address that it was last sealed with.
    pub fn take_address(&mut self) -> Option<Arc<AddressHandle>> {
        // SAFETY: The parts are valid and ours, and the device holds none of their requests.
        unsafe { (*self.0.as_ptr()).address.take() }
    }
}

impl<'a> Arrival<'a> {
    /// Returns the payload of what has arrived on a UD QP, without the network header before it.
    #[inline]
    pub fn datagram(&self) -> &'a [u8] {
        self.head.get(HEADER as usize..).unwrap_or_default()
    }
}

/// A [`Path`] in the form that a device needs for a datagram.
///
/// # Invariants
///
/// `raw` is an address handle in `pd` that this value owns. It starts at `port`.
pub struct AddressHandle {
    raw: *mut bindings::ib_ah,
    port: u32,
    mtu: usize,
    pd: Arc<Pd>,
}

// SAFETY: Any task can use and destroy an address handle.
unsafe impl Send for AddressHandle {}

// SAFETY: An address handle never changes.
unsafe impl Sync for AddressHandle {}

impl AddressHandle {
    /// Creates a handle for the QPs in `pd`, with the MTU that its port has now.
    ///
    /// Fails with `EOPNOTSUPP` if the device has no handles or the port does not speak RoCE.
    #[inline]
    pub fn new(pd: &Arc<Pd>, path: &Path) -> Result<Arc<Self>> {
        const FLAGS: u32 = bindings::rdma_create_ah_flags_RDMA_CREATE_AH_SLEEPABLE;

        path.check()?;
        let port = pd.device().port(path.port)?;
        port.require_roce()?;
        if !pd.device().capabilities().address_handles {
            return Err(EOPNOTSUPP);
        }
        let mtu = port.query()?.mtu.bytes();
        // SAFETY: The PD is valid, the attributes are of the port's kind, and their pointer is
        // null.
        let raw = unsafe { bindings::rdma_create_ah(pd.as_raw(), &mut path.to_raw(), FLAGS) };
        // INVARIANT: The handle was just created in `pd`, from `path`.
        let handle = Self {
            raw: from_err_ptr(raw)?,
            port: path.port,
            mtu,
            pd: pd.clone(),
        };
        Ok(Arc::new(handle, GFP_KERNEL)?)
    }
}

impl Drop for AddressHandle {
    #[inline]
    fn drop(&mut self) {
        const FLAGS: u32 = bindings::rdma_destroy_ah_flags_RDMA_DESTROY_AH_SLEEPABLE;

        // SAFETY: The handle is ours, the driver has the verb, and every message that used the
        // handle held a reference to `self`.
        let result =
            unsafe { bindings::rdma_destroy_ah_user(self.raw, FLAGS, core::ptr::null_mut()) };
        if crate::warn_on!(result != 0) {
            core::mem::forget(self.pd.clone());
        }
    }
}
