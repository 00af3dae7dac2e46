// SPDX-License-Identifier: GPL-2.0

//! A link's QP, whatever its state and wherever its receives come from.

use kernel::{
    ib::{
        self,
        state,
        NoSrq,
        OnSrq,
        Qp,
        Rc, //
    },
    prelude::*,
    time::Jiffies, //
};

/// An adapter gives up after eight time-outs, and a QP's cannot be changed later. Eight of 537 ms
/// outlast an outage of 3 s. rxe goes on for ever, so it can resend a lost packet after 134 ms.
pub(super) const fn retry(is_soft_roce: bool) -> ib::Retry {
    ib::Retry {
        timeout: if is_soft_roce { 15 } else { 17 },
        count: 7,
        // SMC has no receive credits, so a sender that finds no receive must keep trying.
        rnr_count: 7,
    }
}

pub(super) enum Stage<R> {
    Init(Qp<Rc, state::Init, R>),
    Receiving(Qp<Rc, state::Rtr, R>),
    Sending(Qp<Rc, state::Rts, R>),
    Failed(Qp<Rc, state::Failed, R>),
    Gone,
}

impl<R> Stage<R> {
    fn take(&mut self) -> Self {
        core::mem::replace(self, Self::Gone)
    }

    fn refuse<T>(&mut self, unchanged: Self) -> Result<T> {
        *self = unchanged;
        Err(ENOLINK)
    }

    fn connect(&mut self, peer: &ib::Peer) -> Result {
        match self.take() {
            Self::Init(qp) => qp
                .ready_to_receive(peer)
                .map(|qp| *self = Self::Receiving(qp)),
            other => self.refuse(other),
        }
    }

    fn start<L: Send + 'static, T: Send + 'static>(
        &mut self,
        first_psn: u32,
        retry: ib::Retry,
    ) -> Result<ib::MessageQueue<L, T>> {
        match self.take() {
            Self::Receiving(qp) => {
                let (qp, queue) = qp.ready_for_messages(first_psn, retry)?;
                *self = Self::Sending(qp);
                Ok(queue)
            }
            other => self.refuse(other),
        }
    }

    fn fail(&mut self) -> Result {
        let failed = match self.take() {
            Self::Receiving(qp) => qp.fail(),
            Self::Sending(qp) => qp.fail(),
            // It was never connected, so there is no message to deliver.
            other => self.refuse(other),
        };
        failed.map(|qp| *self = Self::Failed(qp))
    }
}

pub(super) enum QueuePair {
    Own(Stage<NoSrq>),
    Shared(Stage<OnSrq>),
}

impl QueuePair {
    pub(super) const GONE: Self = Self::Own(Stage::Gone);

    pub(super) fn connect(&mut self, peer: &ib::Peer) -> Result {
        match self {
            Self::Own(stage) => stage.connect(peer),
            Self::Shared(stage) => stage.connect(peer),
        }
    }

    pub(super) fn start<L: Send + 'static, T: Send + 'static>(
        &mut self,
        first_psn: u32,
        retry: ib::Retry,
    ) -> Result<ib::MessageQueue<L, T>> {
        match self {
            Self::Own(stage) => stage.start(first_psn, retry),
            Self::Shared(stage) => stage.start(first_psn, retry),
        }
    }

    /// Moves a connected QP to the error state. Fails if no flush is to be expected.
    pub(super) fn fail(&mut self) -> Result {
        match self {
            Self::Own(stage) => stage.fail(),
            Self::Shared(stage) => stage.fail(),
        }
    }

    /// Waits until a failed QP takes no more receives from a shared ring.
    pub(super) fn wait_for_last_receive(&self, timeout: Jiffies) -> Result {
        match self {
            Self::Shared(Stage::Failed(qp)) => qp.wait_for_last_receive(timeout),
            _ => Ok(()),
        }
    }

    /// Sets how long the peer waits when it finds the shared ring empty.
    pub(super) fn set_rnr_timer(&mut self, timer: u8) -> Result {
        match self {
            Self::Shared(Stage::Sending(qp)) => qp.set_rnr_timer(timer),
            _ => Err(ENOLINK),
        }
    }
}
