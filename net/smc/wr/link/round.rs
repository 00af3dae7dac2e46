// SPDX-License-Identifier: GPL-2.0

//! Polling a link's two CQs, from NAPI.
//!
//! An interrupt, a timer or a socket that busy-polls starts a round:
//!
//! ```ignore
//! let arrived = link.collect(rx, ..)?;    // takes the receive CQ's completions
//! link.reap(.., &mut calls);              // frees slots, and posts what waited for them
//! for ended in calls { link.hand_back(ended) }
//! link.deliver(rx, ..);                   // so a reply finds its request finished
//! if round.complete(arrived, deferral) { rx.cq.arm()?; }
//! ```

use super::{
    send::{
        Finished,
        Outlook, //
    },
    Link,
    Polled, //
};
use crate::{
    host::Host,
    monitor::{
        Counter,
        Counters,
        Event, //
    },
    poll::{
        Direction,
        Poller, //
    },
    sizes::BATCH, //
};
use kernel::{
    cpu::CpuId,
    ib,
    net::napi::{
        Poll,
        Round, //
    },
    prelude::*,
    time::Delta, //
};

/// How long a socket with `SO_PREFER_BUSY_POLL` has to come back before interrupts do.
const BUSY_POLL_GRACE: Delta = Delta::from_micros(200);

impl<H: Host> Poll for Link<H> {
    const WEIGHT: u16 = BATCH as u16;

    fn poll(link: &Polled<H>, round: &mut Round<'_>) {
        let poller = &mut *link.poller.lock();
        poller.cpu = CpuId::current().as_u32();
        let completions = link.poll_both(poller, round).unwrap_or_else(|error| {
            round.complete(0, None);
            link.cq_failed(&mut link.tx.lock(), error);
            0
        }) as u16;
        link.trace(Event::Poll { completions });
        if poller.closing {
            link.flushed.notify_all();
        }
    }
}

impl<H: Host> Link<H> {
    /// Returns how many completions it took.
    fn poll_both(
        self: &Polled<H>,
        poller: &mut Poller<Finished<H>>,
        round: &mut Round<'_>,
    ) -> Result<usize> {
        let Some(rx) = &mut poller.rx else {
            round.complete(0, None);
            return Ok(0);
        };
        let (batch, counters, closing) = (&mut *poller.batch, &mut poller.counters, poller.closing);
        let budget = BATCH.min(round.budget().into());
        let arrived = self.collect(rx, budget, batch, counters)?;

        let busy_polling = round.is_busy_polling();
        let deferral = match busy_polling {
            true => Some(BUSY_POLL_GRACE),
            false if arrived == 0 || poller.moderation != 0 => None,
            false => poller.deferral.next(),
        };
        let outlook = Outlook {
            arrived,
            polls_again: arrived == budget || deferral.is_some(),
            closing,
        };
        let finished = self.reap(batch, outlook, &mut poller.calls);
        for ended in poller.calls.drain_all() {
            self.hand_back(ended);
        }

        let dry = arrived < budget;
        let mut changed = false;
        if arrived != 0 {
            self.gathering.set_busy_polled(busy_polling);
            let last = self.deliver(rx, batch, closing, counters);
            if last.is_some() {
                self.host.heard();
            }
            poller.deferral.note(arrived as u32, last.unwrap_or(0));
            changed = poller.deferral.review(|| self.host.settings().deferral);
        }
        if rx.end_round(dry, counters) || changed {
            self.kick_watchdog();
        }

        counters.add(Counter::BusyPolls, busy_polling.into());
        if dry && finished < BATCH {
            counters.add(
                Counter::Deferrals,
                (deferral.is_some() && !busy_polling).into(),
            );
            if round.complete(arrived as u16, deferral) {
                self.arm(Direction::Receive, &rx.cq, counters)?;
            }
        }
        Ok(arrived + finished)
    }

    /// Has the next completion on `cq` start a round, and any that is there already.
    #[inline(always)]
    pub(super) fn arm(
        self: &Polled<H>,
        direction: Direction,
        cq: &ib::Cq,
        counters: &mut Counters,
    ) -> Result {
        if self.interrupts.arm(direction, cq, counters)? {
            self.schedule();
        }
        Ok(())
    }

    /// Has the device put off the receive interrupt while the link would, if it is set to. Sleeps.
    pub(super) fn moderate(&self) {
        let poller = self.poller.lock();
        let Some(rx) = &poller.rx else { return };
        let (count, period_us) = poller.deferral.moderation(rx.cq.device());
        let cq = (count != poller.moderation).then(|| rx.cq.clone());
        drop(poller);

        // A device that refuses only goes on interrupting as it did.
        if cq.is_some_and(|cq| cq.set_moderation(count, period_us).is_ok()) {
            self.poller.lock().moderation = count;
        }
    }

    #[cold]
    pub(super) fn unexpected(&self, why: ib::Unexpected, counters: &mut Counters) {
        counters.count(Counter::StrayCompletions);
        match why {
            ib::Unexpected::Unknown => self.warn(fmt!("dropped a completion of no request")),
            ib::Unexpected::OutOfOrder => {
                self.fail(&mut self.tx.lock(), fmt!("a completion is missing"))
            }
        }
    }
}
