// SPDX-License-Identifier: GPL-2.0

//! Sending: from the connections that are ready to the device, and its completions back.
//!
//! A message that was accepted has its receipt handled whatever happens then. One that is refused
//! has not.

use super::{
    connection::Connection,
    scheduler::Scheduler,
    Config,
    Link,
    Polled, //
};
use crate::{
    conn::{
        send::Mark,
        table::MOST_CONNECTIONS, //
    },
    gather::hold::Hold,
    host::{
        Host,
        Socket, //
    },
    monitor::{
        Counter,
        Counters,
        Event, //
    },
    poll::{
        is_fault,
        Direction, //
    },
    sizes::{
        Batch,
        BATCH, //
    },
    tx::{
        lanes::Lanes,
        queue::{
            Need,
            Queue,
            Ticket, //
        },
        slots::Slots,
        Label,
        Sealed, //
    }, //
};
use kernel::{
    ib::{
        self,
        Status, //
    },
    prelude::*,
    sync::Arc,
    time::Delta, //
};

/// The longest that a completion is left in the CQ when nobody waits for it.
pub(crate) const REAP_WITHIN: Delta = Delta::from_millis(5);

/// Who is told how a message ended.
#[repr(C)]
pub(crate) struct Receipt<H: Host> {
    /// First, so that its address is that of its slot.
    pub(crate) control: H::Receipt,
    pub(super) data: Option<(Arc<Connection<H>>, Option<Mark>)>,
}

impl<H: Host> Receipt<H> {
    /// For an LLC message or a registration.
    pub(crate) fn control(control: H::Receipt) -> Self {
        let data = None;
        Self { control, data }
    }
}

/// Who is to be called for a message that has ended, once the send lock is dropped.
pub(crate) enum Finished<H: Host> {
    Control(H::Receipt, Status),
    Awaited(H::Socket),
}

/// What a round of polling knows before it turns to the sends.
#[derive(Clone, Copy)]
pub(super) struct Outlook {
    pub(super) arrived: usize,
    /// Another round follows soon, with no interrupt.
    pub(super) polls_again: bool,
    pub(super) closing: bool,
}

/// What the send lock protects.
pub(crate) struct Tx<H: Host> {
    /// There from when the link starts until it is closed.
    pub(super) queue: Option<Queue<Receipt<H>>>,
    /// There from when the link is opened until it starts.
    cq: Option<Arc<ib::Cq>>,
    pub(super) slots: Slots<Receipt<H>>,
    pub(super) scheduler: Scheduler<H>,
    pub(super) hold: Hold,
    /// No more slots are handed out.
    pub(super) ended: bool,
    /// No more messages are accepted or posted either.
    pub(super) broken: bool,
    /// It broke, and the log does not say why.
    pub(super) lacks_cause: bool,
    /// How many callers wait on [`Link::progressed`].
    pub(super) waiters: u32,
    /// The last [`Ticket`] that is known to have been carried out.
    pub(super) succeeded: Ticket,
    pub(crate) config: Config,
    pub(super) counters: Counters,
}

impl<H: Host> Tx<H> {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            queue: None,
            cq: None,
            slots: Slots::empty(),
            scheduler: Scheduler::new(Lanes::new(MOST_CONNECTIONS)?),
            hold: Hold::default(),
            ended: false,
            broken: false,
            lacks_cause: false,
            waiters: 0,
            succeeded: Ticket::default(),
            config: Config::default(),
            counters: Counters::new(),
        })
    }

    pub(super) fn open(&mut self, cq: Arc<ib::Cq>, config: Config) {
        (self.cq, self.config) = (Some(cq), config);
    }

    pub(super) fn is_broken(&self) -> bool {
        self.broken
    }

    /// Returns whether the device owes a completion.
    pub(super) fn is_owed(&self) -> bool {
        self.queue.as_ref().is_some_and(Queue::is_owed)
    }

    /// Returns a count that moves whenever a send completes.
    pub(super) fn progress(&self) -> u64 {
        self.counters.get(Counter::SendCompletions)
    }

    /// Returns how long the last bulk write that was timed took.
    pub(super) fn usual_delay(&self) -> Delta {
        (self.queue.as_ref()).map_or(Delta::ZERO, |q| q.window.delay())
    }
}

impl<H: Host> Link<H> {
    /// Makes the slots, for a QP that has reached RTS.
    pub(super) fn start_sending(
        self: &Polled<H>,
        device: ib::MessageQueue<Label, Receipt<H>>,
    ) -> Result {
        let sizes = self.tx.lock().config.sizes;
        let slots = Slots::new(&device, sizes)?;
        let mut tx = self.tx.lock();
        let cq = tx.cq.take().ok_or(ENOLINK)?;
        (tx.queue, tx.slots) = (Some(Queue::new(device, cq, sizes)), slots);
        self.transmit(&mut tx);
        Ok(())
    }

    /// Refuses all from now on, and returns whether that is new.
    pub(super) fn stop_sending(&self, tx: &mut Tx<H>) -> bool {
        tx.ended = true;
        self.progressed.notify_all();
        !core::mem::replace(&mut tx.broken, true)
    }

    /// Destroys the QP, and returns the messages that are left, in order. Sleeps.
    pub(super) fn destroy_send_queue(&self) -> ib::MessageList<Label, Receipt<H>> {
        let mut tx = self.tx.lock();
        let (queue, _cq) = (tx.queue.take(), tx.cq.take());
        self.progressed.notify_all();
        drop(tx);
        queue.map(Queue::close).unwrap_or_default()
    }

    /// Sends an LLC message, behind only the data that the device has.
    pub(crate) fn send_control(self: &Polled<H>, message: Sealed<Receipt<H>>) -> Result<Ticket> {
        self.push_control(&mut self.tx.lock(), message, Counter::SendRequests)
    }

    pub(super) fn push_control(
        self: &Polled<H>,
        tx: &mut Tx<H>,
        message: Sealed<Receipt<H>>,
        counter: Counter,
    ) -> Result<Ticket> {
        let Some(queue) = tx.queue.as_mut().filter(|_| !tx.broken) else {
            self.free_slot(tx, message.finish().0);
            // The host ignores a failure while it is setting the link up, so report it again.
            self.host.link_down();
            return Err(ENOLINK);
        };
        tx.counters.count(counter);
        let ticket = queue.push_control(message);
        self.transmit(tx);
        Ok(ticket)
    }

    /// Posts what may go, and sees to it that the completions will be polled.
    #[inline(never)]
    pub(super) fn transmit(self: &Polled<H>, tx: &mut Tx<H>) {
        if !tx.broken {
            if let Err(error) = self.post(tx) {
                tx.counters.count(Counter::PostErrors);
                let cause = fmt!("posting a request failed: {:?}", error);
                return self.fail_with(tx, error == EIO, cause);
            }
        }
        let Some(queue) = &tx.queue else { return };
        match queue.need(!tx.ended && tx.scheduler.is_backlogged()) {
            Need::Nothing => (),
            // A round sends what is held only if no timer is pending. Setting one now, when the
            // hold's may just have expired, would keep the data back for all of `REAP_WITHIN`.
            Need::Poll if tx.hold.is_on() || self.is_timer_pending() => (),
            Need::Poll => self.schedule_in(REAP_WITHIN),
            Need::Interrupt => {
                if let Err(error) = self.arm(Direction::Send, &queue.cq, &mut tx.counters) {
                    self.cq_failed(tx, error);
                }
            }
        }
    }

    fn post(&self, tx: &mut Tx<H>) -> Result {
        let Some(queue) = &mut tx.queue else {
            return Ok(());
        };
        self.count_doorbell(queue.post_control()?, &mut tx.counters);
        if !tx.ended && tx.scheduler.is_backlogged() {
            let served = (tx.scheduler).serve(self, queue, &mut tx.slots, &mut tx.counters);
            self.count_doorbell(queue.post_data()?, &mut tx.counters);
            served?;
        }
        Ok(())
    }

    fn count_doorbell(&self, requests: u32, counters: &mut Counters) {
        if requests != 0 {
            counters.count(Counter::SendDoorbells);
            self.trace(Event::PostedSends(requests));
        }
    }

    /// Frees the slots of completed messages, and posts what waits.
    ///
    /// Returns how many completions it took. If that is a whole batch, the caller must poll again.
    pub(super) fn reap(
        self: &Polled<H>,
        batch: &mut Batch,
        outlook: Outlook,
        calls: &mut KVVec<Finished<H>>,
    ) -> usize {
        let tx = &mut *self.tx.lock();
        let mut count = 0;
        if let Some(queue) = tx.queue.as_mut().filter(|q| q.is_owed()) {
            tx.counters.count(Counter::Polls);
            match queue.cq.poll(batch) {
                Ok(completions) => {
                    count = completions.len();
                    for completion in completions {
                        self.complete(tx, completion, outlook.closing, calls);
                    }
                    self.wake_waiters(tx);
                }
                Err(error) => self.cq_failed(tx, error),
            }
        }

        let Some(queue) = &mut tx.queue else {
            return count;
        };
        queue.polls_again = outlook.polls_again || count == BATCH;
        if tx.hold.is_on() && !self.is_timer_pending() {
            tx.hold.timed_out(&self.gathering);
            self.send_held(tx);
            return count;
        }
        if outlook.closing || (outlook.arrived == 0 && count == 0) {
            // No reply has brought this round, so the sends need an interrupt of their own.
            queue.await_all();
        }
        if !queue.is_idle() || tx.scheduler.is_backlogged() {
            self.transmit(tx);
        }
        count
    }

    fn complete(
        &self,
        tx: &mut Tx<H>,
        completion: ib::Completion,
        closing: bool,
        calls: &mut KVVec<Finished<H>>,
    ) {
        let Some(queue) = &mut tx.queue else { return };
        let Some((reported, status)) = queue.complete(completion) else {
            return self.unexpected(ib::Unexpected::Unknown, &mut tx.counters);
        };
        tx.counters.count(Counter::SendCompletions);
        self.trace(Event::Sent(reported));

        let backlogged = tx.scheduler.is_backlogged();
        while let Some((slot, receipt)) = queue.reclaim(backlogged) {
            tx.slots.put(slot);
            if let Some(ended) = self.finish(receipt, status) {
                // There is room for all that the device can hold.
                let _ = calls.push_within_capacity(ended);
            }
        }
        if status.is_success() {
            tx.succeeded = queue.finished;
        } else if is_fault(reported, closing) {
            tx.counters.count_error(reported);
            let cause = fmt!("a send failed: {}", reported);
            self.fail_with(tx, reported == Status::FLUSHED, cause);
        }
    }

    #[inline(always)]
    pub(super) fn finish(&self, receipt: Receipt<H>, status: Status) -> Option<Finished<H>> {
        let Some((connection, mark)) = receipt.data else {
            return Some(Finished::Control(receipt.control, status));
        };
        let mark = mark.filter(|_| status.is_success());
        connection.completed(self, mark).map(Finished::Awaited)
    }

    /// Needs the poller's lock, and not the send lock.
    pub(super) fn hand_back(&self, ended: Finished<H>) {
        match ended {
            Finished::Control(receipt, status) => self.host.sent(receipt, status),
            Finished::Awaited(socket) => socket.progressed(),
        }
    }

    #[cold]
    pub(super) fn cq_failed(&self, tx: &mut Tx<H>, error: Error) {
        tx.counters.count(Counter::PollErrors);
        self.fail(tx, fmt!("the CQ failed: {:?}", error));
    }
}
