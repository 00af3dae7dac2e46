// SPDX-License-Identifier: GPL-2.0

//! What a link needs done in process context: four times a second, and when it asks.

use super::{
    open::RNR_TIMER,
    stall::{
        Sample,
        Stall, //
    },
    Link,
    Polled, //
};
use crate::{
    host::{
        Host,
        LinkStatus, //
    },
    monitor::Counter, //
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

/// Short enough to see a silence, try the spare twice and fail over, all within a second.
const PERIOD: Msecs = 250;

/// Each time may cost a TCP segment for every connection.
const DOUBT_EVERY: Delta = Delta::from_millis(950);

/// What was not needed for this long is given back.
const TRIM_AFTER: Delta = Delta::from_secs(2);

/// A busy link can ask for many ticks, and not each is to visit all its connections.
const INSPECT_AFTER: Delta = Delta::from_millis(500);

/// 1.28 ms. When a shared ring runs out, the other links' peers try again long before a flood.
const FLOOD_RNR_TIMER: u8 = 14;

pub(super) type Running<H> = Pin<KBox<Periodic<Watchdog<H>>>>;

pub(super) struct Watchdog<H: Host> {
    link: Arc<Polled<H>>,
    stall: Option<Stall>,
    doubted: Instant<Monotonic>,
    throttled: bool,
    /// The time of the last trim, and the completions until then.
    trimmed: (Instant<Monotonic>, u64),
    inspected: Instant<Monotonic>,
}

impl<H: Host> Link<H> {
    /// The watchdog and the link refer to each other until [`Link::stop_watchdog`].
    pub(crate) fn start_watchdog(link: &Arc<Polled<H>>) -> Result {
        let watchdog = Watchdog {
            link: link.clone(),
            stall: None,
            doubted: Instant::now(),
            throttled: false,
            trimmed: (Instant::now(), 0),
            inspected: Instant::now(),
        };
        let watchdog = start_periodic!(watchdog, msecs_to_jiffies(PERIOD), "smc_wr::Watchdog")?;
        *link.watchdog.lock() = Some(watchdog);
        Ok(())
    }

    pub(crate) fn stop_watchdog(&self) {
        let watchdog = self.watchdog.lock().take();
        drop(watchdog);
    }

    #[cold]
    pub(crate) fn kick_watchdog(&self) {
        if let Some(watchdog) = &*self.watchdog.lock() {
            watchdog.kick();
        }
    }
}

impl<H: Host> Tick for Watchdog<H> {
    fn tick(&mut self) {
        let received = self
            .link
            .poller
            .lock()
            .counters
            .get(Counter::RecvCompletions);
        let tx = self.link.tx.lock();
        let sample = Sample {
            now: Instant::now(),
            sent: tx.progress(),
            received,
            usual_delay: tx.usual_delay(),
        };
        let stall = self.stall.take();
        self.stall = (tx.is_owed()).then(|| stall.unwrap_or_else(|| Stall::new(sample)));
        drop(tx);

        let host = &self.link.host;
        if sample.now - self.doubted >= DOUBT_EVERY {
            self.doubted = sample.now;
            if self.stall.is_some() {
                host.doubt_peer();
            }
        }
        if let Some(time) = self.stall.as_mut().and_then(|s| s.overdue(host, sample)) {
            let mut tx = self.link.tx.lock();
            tx.counters.count(Counter::SendStalls);
            if host.status() == LinkStatus::Sendable {
                let cause = fmt!("no send completed for {} ms", time.as_millis());
                self.link.fail(&mut tx, cause);
            } else {
                // No news: the link is going anyway, and its peer may have gone first.
                self.link.stop_sending(&mut tx);
                host.link_down();
            }
        }
        if self.link.tx.lock().is_broken() {
            // Messages that the device never took get their handlers only from this.
            return self.link.close();
        }
        self.inspect(sample);

        // Closing must be the last user of the CQ.
        let mut qp = self.link.qp.lock();
        self.link.moderate();

        let flooding = (self.link.poller.lock().rx.as_ref()).is_some_and(|rx| rx.is_flooding());
        let timer = if flooding { FLOOD_RNR_TIMER } else { RNR_TIMER };
        if flooding != self.throttled && qp.set_rnr_timer(timer).is_ok() {
            self.throttled = flooding;
        }
    }
}

impl<H: Host> Watchdog<H> {
    fn inspect(&mut self, sample: Sample) {
        let (then, completions) = self.trimmed;
        let trims = sample.now - then >= TRIM_AFTER;
        if !trims && sample.now - self.inspected < INSPECT_AFTER {
            return;
        }
        self.inspected = sample.now;
        let link = &self.link;
        let connections = link.connections.iter();
        let active = connections.filter(|c| c.inspect(link, trims));
        link.active_connections
            .store(active.count() as u32, Relaxed);
        if !trims {
            return;
        }
        let idle = completions == sample.completions();
        self.trimmed = (sample.now, sample.completions());
        self.link.poller.lock().trim(idle);
    }
}
