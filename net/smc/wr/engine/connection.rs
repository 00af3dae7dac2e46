// SPDX-License-Identifier: GPL-2.0

//! Creating a link's queues, and connecting them to the peer.

use super::{
    poller::{
        Interrupts,
        Queues, //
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
    sender::Sender,
    sizes::{
        Sizes,
        SEND_SEGMENTS, //
    },
    slot::Kind, //
};
use kernel::{
    ib::{
        self,
        state,
        Qp,
        Rc, //
    },
    irq_poll::IrqPoll,
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    }, //
};

/// 0.06 ms.
const MIN_RNR_TIMER: u8 = 5;

/// SMC has no receive credits, so a sender that finds no receive must keep trying.
const RETRY: ib::Retry = ib::Retry {
    timeout: 15,
    count: 7,
    rnr_count: 7,
};

/// What a link is made with.
#[derive(Clone, Copy)]
pub(crate) struct Config {
    pub(crate) port: u32,
    pub(crate) sizes: Sizes,
    /// SMC-Rv2.
    pub(crate) long_messages: bool,
}

pub(super) enum QpState {
    Init(Qp<Rc, state::Init>),
    Receiving(Qp<Rc, state::Rtr>),
    Sending(Qp<Rc, state::Rts>),
    Gone,
}

impl QpState {
    pub(super) fn take(&mut self) -> Self {
        core::mem::replace(self, Self::Gone)
    }
}

impl<H: Host> Engine<H> {
    /// Creates the queues and posts the receives. Returns the longest inline request too.
    ///
    /// The queues and the engine refer to each other until [`Engine::close`].
    pub(crate) fn open(
        outside: Surroundings<H>,
        pd: &Arc<ib::Pd>,
        vector: u32,
        config: Config,
    ) -> Result<(Arc<Polled<H>>, u32)> {
        let device = pd.device();
        let sizes = config.sizes.fit(&device.capabilities())?;
        let sender = Sender::new(device, sizes.slots, config.long_messages)?;
        let engine = Arc::pin_init(
            IrqPoll::new(Self::new(outside, sizes, vector, sender)),
            GFP_KERNEL,
        )?;

        let interrupts = Arc::new(Interrupts(engine.clone()), GFP_KERNEL)?;
        let cq = ib::Cq::new(device, sizes.cq_entries(), vector, interrupts.clone())?;
        let create_qp = |max_inline| {
            let limits = ib::QpLimits {
                send_depth: sizes.send_depth(),
                recv_depth: sizes.receives.most,
                send_segments: SEND_SEGMENTS,
                max_inline,
            };
            Qp::new(pd, &cq, &cq, limits, interrupts.clone())
        };
        // No capability gives the inline size, so the only way to know is to ask.
        let qp = create_qp(Kind::Shared.capacity() as u32).or_else(|_| create_qp(0))?;
        let max_inline = qp.limits().max_inline;
        engine.qp_number.store(qp.number(), Relaxed);

        let (qp, queue) = qp.init(config.port, ib::Right::LocalWrite | ib::Right::RemoteWrite)?;
        let longest = match config.long_messages {
            true => Kind::Long,
            false => Kind::Shared,
        };
        let mut counters = Counters::new();
        let queues = Queues {
            receiver: Receiver::new(
                device,
                queue,
                sizes.receives,
                longest.capacity(),
                &mut counters,
            )?,
            cq,
            batch: KBox::zeroed(GFP_KERNEL)?,
            moderator: device
                .wants_adaptive_moderation()
                .then(Moderator::new)
                .transpose()?,
            flows: 0,
            since_interrupt: 0,
        };

        *engine.qp.lock() = QpState::Init(qp);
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
        let mut state = self.qp.lock();
        match state.take() {
            QpState::Init(qp) => {
                *state = QpState::Receiving(qp.ready_to_receive(&ib::Peer {
                    path,
                    mtu,
                    qp_number,
                    first_psn,
                    min_rnr_timer: MIN_RNR_TIMER,
                })?);
                Ok(())
            }
            other => {
                *state = other;
                Err(ENOLINK)
            }
        }
    }

    /// Starts sending.
    pub(crate) fn start(&self, first_psn: u32) -> Result {
        let mut state = self.qp.lock();
        match state.take() {
            QpState::Receiving(qp) => {
                let (qp, queue) = qp.ready_to_send(first_psn, RETRY)?;
                self.sending.lock().start(queue);
                *state = QpState::Sending(qp);
                Ok(())
            }
            other => {
                *state = other;
                Err(ENOLINK)
            }
        }
    }
}
