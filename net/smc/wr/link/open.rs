// SPDX-License-Identifier: GPL-2.0

//! Creating a link's queues, and connecting them to the peer.

use super::{
    callbacks::Callbacks,
    queue_pair::{
        retry,
        QueuePair,
        Stage, //
    },
    Link,
    Polled, //
};
use crate::{
    host::Host,
    monitor::Counters,
    poll::Direction,
    rx::{
        shared::SharedRing,
        Rx, //
    },
    sizes::{
        Sizes,
        LONG_MESSAGE,
        SEND_SEGMENTS,
        SHORT_MESSAGE, //
    }, //
};
use kernel::{
    ib::{
        self,
        Qp, //
    },
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    }, //
};

/// How long a peer waits when it finds no receive: 0.06 ms.
pub(super) const RNR_TIMER: u8 = 5;

/// Data of up to this size travels in its request, which saves the device fetching it. It is the
/// most that fits mlx5's smallest request.
const INLINE_WRITE: u32 = 120;

/// A cache line, which a receive has to itself anyway.
const HEAD: u32 = 64;

/// What a link's queues are made with.
#[derive(Clone, Copy, Default)]
pub(crate) struct Config {
    pub(crate) port: u32,
    pub(crate) vector: u32,
    pub(crate) sizes: Sizes,
}

impl<H: Host> Link<H> {
    /// Creates the queues and posts the receives.
    ///
    /// The queues and the link refer to each other until [`Link::close`]. After a failure there
    /// are none, and it can be tried again.
    pub(crate) fn open(
        self: &Arc<Polled<H>>,
        pd: &Arc<ib::Pd>,
        mut config: Config,
        shared: Option<Arc<SharedRing>>,
    ) -> Result {
        let device = pd.device();
        if let Some(ring) = &shared {
            // One link can take them all, so its CQ needs the room.
            config.sizes.receives = ring.depth();
        }
        let sizes = config.sizes.fit(&device.capabilities())?;
        config.sizes = sizes;

        // A flush completes every request, signalled or not, and a CQ must have room for that.
        let cq = |direction, entries| -> Result<_> {
            let callbacks = Arc::new(Callbacks(self.clone(), direction), GFP_KERNEL)?;
            let cq = ib::Cq::new(device, entries, config.vector, callbacks.clone())?;
            Ok((cq, callbacks))
        };
        let (send_cq, _) = cq(Direction::Send, sizes.requests)?;
        let (recv_cq, events) = cq(Direction::Receive, sizes.receives)?;
        let limits = |max_inline| ib::QpLimits {
            send_depth: sizes.requests,
            recv_depth: sizes.receives,
            send_segments: SEND_SEGMENTS,
            max_inline,
        };
        let access = ib::Right::LocalWrite | ib::Right::RemoteWrite;
        let mut counters = Counters::new();

        let (number, qp, rx) = match shared {
            None => {
                let (head, tail) = match (sizes.long_messages, Sizes::has_tail(device)) {
                    (false, _) => (SHORT_MESSAGE as u32, 0),
                    (true, true) => (HEAD, LONG_MESSAGE as u32 - HEAD),
                    (true, false) => (LONG_MESSAGE as u32, 0),
                };
                let create = if tail == 0 { Qp::new } else { Qp::with_tail };
                let qp = inlining(|n| create(pd, &send_cq, &recv_cq, limits(n), events.clone()))?;
                let (qp, ring) = qp.init_ring(config.port, access, head, tail)?;
                let rx = Rx::own(recv_cq, ring, tail != 0, &mut counters)?;
                (qp.number(), QueuePair::Own(Stage::Init(qp)), rx)
            }
            Some(ring) => {
                let qp = inlining(|n| {
                    Qp::with_srq(pd, &send_cq, &recv_cq, &ring.srq, limits(n), events.clone())
                })?;
                let number = qp.number();
                let qp = QueuePair::Shared(Stage::Init(qp.init(config.port, access)?));
                (number, qp, Rx::shared(recv_cq, ring)?)
            }
        };
        let calls = KVVec::with_capacity(sizes.most_in_flight(), GFP_KERNEL)?;
        self.qp_number.store(number, Relaxed);

        *self.qp.lock() = qp;
        let mut poller = self.poller.lock();
        poller.open(rx, calls, counters);
        self.tx.lock().open(send_cq, config);
        // The first round arms the CQ.
        self.schedule();
        Ok(())
    }

    /// Starts receiving from the QP `qp_number` at the end of `path`.
    pub(crate) fn connect(
        &self,
        path: ib::Path,
        mtu: ib::Mtu,
        qp_number: u32,
        first_psn: u32,
    ) -> Result {
        let mut qp = self.qp.lock();
        if let Some(rx) = &mut self.poller.lock().rx {
            rx.start();
        }
        qp.connect(&ib::Peer {
            path,
            mtu,
            qp_number,
            first_psn,
            min_rnr_timer: RNR_TIMER,
        })
    }

    /// Starts sending.
    pub(crate) fn start(self: &Polled<H>, first_psn: u32) -> Result {
        let mut qp = self.qp.lock();
        self.start_sending(qp.start(first_psn, retry(self.host.is_soft_roce()))?)
    }
}

/// Makes a QP that sends small writes inline, or at least messages, if the device has such. No
/// capability says so.
fn inlining<Q>(create: impl Fn(u32) -> Result<Q>) -> Result<Q> {
    create(INLINE_WRITE)
        .or_else(|_| create(SHORT_MESSAGE as u32))
        .or_else(|_| create(0))
}
