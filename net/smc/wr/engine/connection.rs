// SPDX-License-Identifier: GPL-2.0

//! Creating a link's queues, and connecting them to the peer.

use super::{
    poller::{
        Interrupts,
        Queues, //
    },
    queue_pair::{
        QueuePair,
        Stage, //
    },
    Engine,
    Polled,
    Surroundings, //
};
use crate::{
    counters::Counters,
    host::Host,
    moderation::Moderator,
    receiver::Receiver,
    ring::Ring,
    sender::Sender,
    shared_ring::{
        Share,
        SharedRing, //
    },
    sizes::{
        Depth,
        Sizes,
        SEND_SEGMENTS, //
    },
    slot::Kind, //
};
use kernel::{
    ib::{
        self,
        Qp, //
    },
    irq_poll::IrqPoll,
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    }, //
};

/// How long a peer waits when it finds no receive: 0.06 ms.
pub(super) const RNR_TIMER: u8 = 5;

/// Data of up to about this size travels in its request, which saves the device fetching it.
const INLINE_WRITE: u32 = 128;

/// What a link is made with.
#[derive(Clone, Copy)]
pub(crate) struct Config {
    pub(crate) port: u32,
    pub(crate) sizes: Sizes,
    /// SMC-Rv2.
    pub(crate) long_messages: bool,
    /// How many receives its device's links are to share, unless this one must have its own.
    pub(crate) shared_receives: Option<u32>,
}

impl<H: Host> Engine<H> {
    /// Creates the queues and posts the receives. Returns the longest inline request too.
    ///
    /// The queues and the engine refer to each other until [`Engine::close`].
    pub(crate) fn open(
        outside: Surroundings<H>,
        pd: &Arc<ib::Pd>,
        vector: u32,
        mut config: Config,
        shared: Option<Arc<SharedRing>>,
    ) -> Result<(Arc<Polled<H>>, u32)> {
        let device = pd.device();
        if let Some(ring) = &shared {
            // One link can take them all, so its CQ needs the room.
            config.sizes.receives = Depth::fixed(ring.depth());
        }
        let sizes = config.sizes.fit(&device.capabilities())?;
        let sender = Sender::new(device, sizes.slots, config.long_messages)?;
        let engine = Arc::pin_init(
            IrqPoll::new(Self::new(outside, sizes, vector, sender)),
            GFP_KERNEL,
        )?;

        let interrupts = Arc::new(Interrupts(engine.clone()), GFP_KERNEL)?;
        let cq = ib::Cq::new(device, sizes.cq_entries(), vector, interrupts.clone())?;
        let limits = |max_inline| ib::QpLimits {
            send_depth: sizes.send_depth(),
            recv_depth: sizes.receives.most,
            send_segments: SEND_SEGMENTS,
            max_inline,
        };
        let access = ib::Right::LocalWrite | ib::Right::RemoteWrite;
        let mut counters = Counters::new();

        let (number, max_inline, qp, receiver) = match shared {
            None => {
                let qp = inlining(|n| Qp::new(pd, &cq, &cq, limits(n), interrupts.clone()))?;
                let (qp, queue) = qp.init(config.port, access)?;
                let longest = match config.long_messages {
                    true => Kind::Long.capacity(),
                    false => Kind::Shared.capacity(),
                };
                let ring = Ring::new(device, queue, sizes.receives, longest, &mut counters)?;
                let (number, inline) = (qp.number(), qp.limits().max_inline);
                let qp = QueuePair::Own(Stage::Init(qp));
                (number, inline, qp, Receiver::Own(ring))
            }
            Some(ring) => {
                let qp = inlining(|n| {
                    Qp::with_srq(pd, &cq, &cq, &ring.srq, limits(n), interrupts.clone())
                })?;
                let (number, inline) = (qp.number(), qp.limits().max_inline);
                let qp = QueuePair::Shared(Stage::Init(qp.init(config.port, access)?));
                (number, inline, qp, Receiver::Shared(Share::new(ring)))
            }
        };
        engine.qp_number.store(number, Relaxed);

        let queues = Queues {
            receiver,
            cq,
            batch: KBox::zeroed(GFP_KERNEL)?,
            moderator: device
                .wants_adaptive_moderation()
                .then(Moderator::new)
                .transpose()?,
            flows: 0,
            since_interrupt: 0,
        };

        *engine.qp.lock() = qp;
        let mut poller = engine.polling.lock();
        poller.queues = Some(queues);
        poller.counters = counters;
        drop(poller);
        // The first round arms the CQ.
        engine.schedule();
        Ok((engine, max_inline))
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
        if let Some(queues) = &mut self.polling.lock().queues {
            queues.receiver.start();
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
    pub(crate) fn start(&self, first_psn: u32) -> Result {
        let mut qp = self.qp.lock();
        let queue = qp.start(first_psn)?;
        self.sending.lock().start(queue);
        Ok(())
    }
}

/// Makes a QP that sends small writes inline, or at least messages, if the device has such. No
/// capability says so.
fn inlining<Q>(create: impl Fn(u32) -> Result<Q>) -> Result<Q> {
    create(INLINE_WRITE)
        .or_else(|_| create(Kind::Shared.capacity() as u32))
        .or_else(|_| create(0))
}
