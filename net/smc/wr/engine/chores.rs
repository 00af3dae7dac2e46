// SPDX-License-Identifier: GPL-2.0

//! What a link needs done in process context: now and then, or when the engine asks.

use super::{
    connection::RNR_TIMER,
    Engine,
    Polled, //
};
use crate::{
    counters::Counter,
    host::Host,
    moderation::Moderation,
    slot::Kind, //
};
use kernel::{
    periodic::{
        start_periodic,
        Periodic,
        Tick, //
    },
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    },
    time::{
        msecs_to_jiffies,
        Delta,
        Instant,
        Monotonic,
        Msecs, //
    }, //
};

const PERIOD: Msecs = 2_500;

/// What was not needed for this long is given back.
const TRIM_AFTER: Delta = Delta::from_secs(2);

/// Retries can go on for ever, and closing a socket or a group waits for its sends with no limit.
const STALL_TIMEOUT: Delta = Delta::from_secs(10);

/// 1.28 ms. When a shared ring runs out, the other links' peers try again long before a flood.
const FLOOD_RNR_TIMER: u8 = 14;

pub(super) type Running<H> = Pin<KBox<Periodic<Chores<H>>>>;

pub(super) struct Chores<H: Host> {
    engine: Arc<Polled<H>>,
    moderation: Moderation,
    throttled: bool,
    /// The oldest request that is owed a completion, and when it was first seen to be that.
    oldest: Option<(u64, Instant<Monotonic>)>,
    trimmed: Instant<Monotonic>,
    sent_when_trimmed: u64,
}

impl<H: Host> Engine<H> {
    /// The chores and the engine refer to each other until [`Engine::stop_chores`].
    pub(crate) fn start_chores(engine: &Arc<Polled<H>>) -> Result {
        let chores = Chores {
            engine: engine.clone(),
            moderation: Moderation::default(),
            throttled: false,
            oldest: None,
            trimmed: Instant::now(),
            sent_when_trimmed: 0,
        };
        let chores = start_periodic!(chores, msecs_to_jiffies(PERIOD), "smc_wr::Chores")?;
        *engine.chores.lock() = Some(chores);
        Ok(())
    }

    pub(crate) fn stop_chores(&self) {
        let chores = self.chores.lock().take();
        drop(chores);
    }

    #[cold]
    pub(super) fn kick_chores(&self) {
        if let Some(chores) = &*self.chores.lock() {
            chores.kick();
        }
    }
}

impl<H: Host> Tick for Chores<H> {
    fn tick(&mut self) {
        self.watch_for_stall();
        if self.engine.sending.lock().broken {
            // Messages that the device never took get their handlers only from this.
            self.engine.close();
            return;
        }
        if self.trimmed.elapsed() >= TRIM_AFTER {
            self.trim();
        }
        self.moderate();
        self.throttle();
    }
}

impl<H: Host> Chores<H> {
    fn watch_for_stall(&mut self) {
        let mut sender = self.engine.sending.lock();
        self.oldest = sender.oldest_owed().map(|request| match self.oldest {
            Some((before, since)) if before == request => (request, since),
            _ => (request, Instant::now()),
        });

        if self
            .oldest
            .is_some_and(|(_, since)| since.elapsed() >= STALL_TIMEOUT)
        {
            sender.counters.count(Counter::SendStalls);
            let limit = STALL_TIMEOUT.as_millis();
            self.engine
                .fail(&mut sender, fmt!("no send completed for {} ms", limit));
        }
    }

    fn trim(&mut self) {
        self.trimmed = Instant::now();
        let mut poller = self.engine.polling.lock();
        let mut sender = self.engine.sending.lock();
        sender.pool(Kind::Shared).trim();

        let sent = sender.counters.get(Counter::SendRequests);
        let idle = core::mem::replace(&mut self.sent_when_trimmed, sent) == sent;
        if idle {
            sender.batcher.forget_flows();
        }
        if let Some(queues) = &mut poller.queues {
            queues.receiver.trim();
            if idle {
                queues.flows = 0;
                queues.sample_moderation();
            }
        }
    }

    fn throttle(&mut self) {
        let mut qp = self.engine.qp.lock();
        let poller = self.engine.polling.lock();
        let flooding = poller
            .queues
            .as_ref()
            .is_some_and(|q| q.receiver.is_flooding());
        drop(poller);

        let timer = if flooding { FLOOD_RNR_TIMER } else { RNR_TIMER };
        if flooding != self.throttled && qp.set_rnr_timer(timer).is_ok() {
            self.throttled = flooding;
        }
    }

    fn moderate(&mut self) {
        // Closing must be the last user of the CQ.
        let _open = self.engine.qp.lock();
        let change = self
            .engine
            .polling
            .lock()
            .queues
            .as_ref()
            .and_then(|queues| {
                let wanted = queues.moderator.as_ref()?.wanted();
                (wanted != self.moderation).then(|| (wanted, queues.cq.clone()))
            });
        let Some((wanted, cq)) = change else { return };

        // A device that refuses only goes on interrupting as it did.
        if cq.set_moderation(wanted.count, wanted.period_us).is_ok() {
            self.moderation = wanted;
            self.engine.moderation.store(wanted.count.into(), Relaxed);
        }
    }
}
