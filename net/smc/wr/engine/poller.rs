// SPDX-License-Identifier: GPL-2.0

//! Polling a link's CQ, and handling what it holds.

use super::{
    Engine,
    Polled, //
};
use crate::{
    counters::{
        Counter,
        Counters, //
    },
    dispatch::Malformed,
    host::Host,
    moderation::Moderator,
    receiver::Receiver,
    trace::Event, //
};
use kernel::{
    cpu::CpuId,
    ib::{
        self,
        Status, //
    },
    irq_poll::{
        Poll,
        Round, //
    },
    prelude::*,
    sync::{
        atomic::Relaxed,
        rcu,
        Arc, //
    }, //
};

const BATCH: usize = 16;

/// The queues that the poller works on.
pub(super) struct Queues {
    pub(super) receiver: Receiver,
    pub(super) cq: Arc<ib::Cq>,
    pub(super) batch: KBox<ib::CompletionBatch<BATCH>>,
    pub(super) moderator: Option<Moderator>,
    /// The sender's estimate of the active connections, as of its last completion.
    pub(super) flows: u32,
    pub(super) since_interrupt: u32,
}

impl Queues {
    /// Returns whether the CQ's moderation is to change.
    #[inline]
    pub(super) fn sample_moderation(&mut self) -> bool {
        let (completions, flows) = (core::mem::take(&mut self.since_interrupt), self.flows);
        self.moderator
            .as_mut()
            .is_some_and(|m| m.sample(completions, flows))
    }
}

/// What the polling lock protects.
pub(super) struct Poller {
    /// There until the link is closed.
    pub(super) queues: Option<Queues>,
    /// The link is being closed, so flushes are expected and no receive is posted.
    pub(super) closing: bool,
    /// Where the last round ran.
    pub(super) cpu: u32,
    pub(super) counters: Counters,
}

impl Poller {
    pub(super) const fn new() -> Self {
        Self {
            queues: None,
            closing: false,
            cpu: 0,
            counters: Counters::new(),
        }
    }
}

/// Takes the device's callbacks, which may only schedule.
pub(super) struct Interrupts<H: Host>(pub(super) Arc<Polled<H>>);

impl<H: Host> ib::CompletionHandler for Interrupts<H> {
    fn notify(&self) {
        self.0.interrupts.add(1, Relaxed);
        self.0.schedule();
    }
}

impl<H: Host> ib::EventHandler for Interrupts<H> {
    fn event(&self, event: ib::Event) {
        // A QP that the driver failed to destroy can raise events after the host is gone.
        let _reader = rcu::read_lock();
        if event.is_fatal() && !self.0.stopped.load(Relaxed) {
            self.0.report_failure(fmt!("{}", event));
            self.0.outside.host.link_down();
        }
    }
}

impl<H: Host> Poll for Engine<H> {
    const BUDGET: u16 = 4 * BATCH as u16;

    fn poll(&self, round: &mut Round<'_>) -> u16 {
        let mut poller = self.polling.lock();
        poller.cpu = CpuId::current().as_u32();
        let mut done = 0;
        if let Err(error) = self.poll_until_dry(&mut poller, round, &mut done) {
            round.complete();
            poller.counters.count(Counter::PollErrors);
            self.fail(&mut self.sending.lock(), fmt!("the CQ failed: {:?}", error));
        }
        self.trace(Event::Poll { completions: done });
        if poller.closing {
            self.flushed.notify_all();
        }
        done
    }
}

impl<H: Host> Engine<H> {
    #[inline]
    fn poll_until_dry(&self, poller: &mut Poller, round: &mut Round<'_>, done: &mut u16) -> Result {
        let (counters, closing) = (&mut poller.counters, poller.closing);
        let Some(queues) = &mut poller.queues else {
            round.complete();
            return Ok(());
        };

        let mut dry = false;
        while *done < Self::BUDGET {
            counters.count(Counter::Polls);
            let completions = queues.cq.poll(&mut *queues.batch)?;
            let count = completions.len();
            *done += count as u16;
            queues.since_interrupt = queues.since_interrupt.saturating_add(count as u32);

            for completion in completions {
                let handled = match completion {
                    ib::Completion::Send(sent) => {
                        self.handle_send(sent, &mut queues.flows, counters, closing)
                    }
                    ib::Completion::Recv(received) => {
                        self.handle_recv(received, &mut queues.receiver, counters, closing)
                    }
                };
                if let Err(why) = handled {
                    self.unexpected(why, counters);
                }
            }

            if count < BATCH {
                round.complete();
                counters.count(Counter::Arms);
                dry = !queues.cq.arm()?;
                if !dry {
                    round.reschedule();
                }
                break;
            }
        }
        if queues.receiver.end_round(dry, counters) | (dry && queues.sample_moderation()) {
            self.kick_chores();
        }
        Ok(())
    }

    #[inline]
    fn handle_send(
        &self,
        completion: ib::SendCompletion,
        flows: &mut u32,
        counters: &mut Counters,
        closing: bool,
    ) -> Result<(), ib::Unexpected> {
        let mut sender = self.sending.lock();
        let status = sender.complete(completion)?;
        self.trace(Event::Sent(status));
        if is_news(status, closing) {
            counters.count_error(status);
            self.fail(&mut sender, fmt!("a send failed: {}", status));
        }
        if let Err(error) = sender.post_waiting(self.trace_post()) {
            self.post_failed(&mut sender, error);
        }
        *flows = sender.batcher.flows();
        self.tell_watchers(&sender);

        while let Some(retired) = sender.retire() {
            let more = sender.can_retire();
            if !more {
                self.tell_watchers(&sender);
            }
            // The handler may send.
            drop(sender);
            self.pass_on(retired.kind, retired.wake);
            self.outside.host.sent(retired.receipt, status);
            if !more {
                break;
            }
            sender = self.sending.lock();
        }
        Ok(())
    }

    #[inline]
    fn handle_recv(
        &self,
        completion: ib::RecvCompletion,
        receiver: &mut Receiver,
        counters: &mut Counters,
        closing: bool,
    ) -> Result<(), ib::Unexpected> {
        let (buffer, status) = receiver.complete(completion)?;
        counters.count(Counter::RecvCompletions);
        let len = buffer.message().len() as u32;
        self.trace(Event::Received { status, len });
        if status.is_success() {
            self.deliver(buffer.message(), counters);
        } else if is_news(status, closing) {
            counters.count_error(status);
            self.fail(
                &mut self.sending.lock(),
                fmt!("a receive failed: {}", status),
            );
        }

        match receiver.recycle(buffer, closing || !status.is_success(), counters) {
            Ok(0) => (),
            Ok(posted) => self.trace(Event::PostedReceives(posted as u32)),
            Err(error) => {
                let mut sender = self.sending.lock();
                self.fail(&mut sender, fmt!("posting a receive failed: {:?}", error));
            }
        }
        Ok(())
    }

    #[inline]
    fn deliver(&self, message: &[u8], counters: &mut Counters) {
        let outside = &self.outside;
        match outside.routes.find(message) {
            Ok(route) => outside
                .group
                .dispatch(route, |handler| outside.host.received(handler, message)),
            Err(why) => self.malformed(why, message, counters),
        }
    }

    #[cold]
    fn malformed(&self, why: Malformed, message: &[u8], counters: &mut Counters) {
        let (counter, fault) = match why {
            Malformed::UnknownType => (Counter::RxUnknownType, "unknown type"),
            Malformed::BadLength => (Counter::RxBadLength, "wrong length"),
        };
        counters.count(counter);
        let (first, len) = (message.first().copied().unwrap_or(0), message.len());
        self.warn(fmt!(
            "dropped a message of {}: type {:#04x}, {} bytes",
            fault,
            first,
            len
        ));
    }

    #[cold]
    fn unexpected(&self, why: ib::Unexpected, counters: &mut Counters) {
        counters.count(Counter::StrayCompletions);
        match why {
            ib::Unexpected::Unknown => self.warn(fmt!("dropped a completion of no request")),
            ib::Unexpected::OutOfOrder => {
                self.fail(&mut self.sending.lock(), fmt!("a completion is missing"))
            }
        }
    }
}

/// Returns whether `status` is an error other than the flush that closing a link asks for.
#[inline]
fn is_news(status: Status, closing: bool) -> bool {
    !(status.is_success() || (closing && status == Status::FLUSHED))
}
