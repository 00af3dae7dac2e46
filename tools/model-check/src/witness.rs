// SPDX-License-Identifier: GPL-2.0

//! The rest of SMC, as a simple model of what a link owes it.

use crate::{
    conn::cdc::{
        self,
        Cdc, //
    },
    flow::{
        Flow,
        Owner, //
    },
    host::{
        Host,
        LinkStatus,
        Settings, //
    },
    link::{
        send::Receipt,
        Polled, //
    },
    monitor::{
        Counter,
        Event, //
    },
    record::Record,
    rig::{
        Rig,
        HEAD,
        LLC, //
    },
    tx::{
        Kind,
        Sealed,
        Slot, //
    }, //
};
use kernel::{
    bindings,
    ib,
    model::{
        self,
        Carried,
        Fault,
        Signal,
        WaitQueue, //
    },
    prelude::*,
    sync::Arc,
    time::Delta, //
};
use std::{
    cell::{
        Cell,
        RefCell, //
    },
    collections::HashSet,
    rc::Rc, //
};

/// Its receipt is the number of its message, from 1.
pub(crate) type Taken = Slot<Receipt<Witness>>;

/// One link, and what it is held to.
pub(crate) struct Link {
    rig: Rc<Rig>,
    pub(crate) layer: RefCell<Option<Arc<Polled<Witness>>>>,
    pub(crate) qp: u32,
    pub(crate) status: Signal<LinkStatus>,
    /// The addresses of the slots that senders have.
    taken: RefCell<HashSet<usize>>,
    numbered: Cell<u32>,
    record: RefCell<Record>,
    /// Makes a step of a send handler, and of asking whether all have run.
    handlers: WaitQueue,
    /// How many more times a handler is to send.
    pub(crate) replies: Cell<u32>,
    failed_sends: Cell<u32>,
    /// The messages that no handler may get, by [`crate::rx::dispatch::Unrouted`].
    pub(crate) unrouted: RefCell<[u64; 3]>,
    overwritten: Cell<u64>,
    probed: Cell<bool>,
    pub(crate) is_down: Cell<bool>,
    is_ending: Cell<bool>,
    settled: Cell<bool>,
    pub(crate) closed: Cell<bool>,
    pub(crate) is_freed: Cell<bool>,
}

impl Link {
    pub(crate) fn new(rig: Rc<Rig>, qp: u32) -> Self {
        Self {
            rig,
            layer: RefCell::default(),
            qp,
            status: Signal::new("the link's status", LinkStatus::Sendable),
            taken: RefCell::default(),
            numbered: Cell::default(),
            record: RefCell::default(),
            handlers: WaitQueue::new("the send handlers"),
            replies: Cell::default(),
            failed_sends: Cell::default(),
            unrouted: RefCell::default(),
            overwritten: Cell::default(),
            probed: Cell::default(),
            is_down: Cell::default(),
            is_ending: Cell::default(),
            settled: Cell::default(),
            closed: Cell::default(),
            is_freed: Cell::default(),
        }
    }

    pub(crate) fn layer(&self) -> Arc<Polled<Witness>> {
        self.layer.borrow().clone().expect("an open link")
    }

    /// Returns a connection that began on this link, by its number there. Opening it takes steps.
    pub(crate) fn flow(&self, number: u32) -> Rc<Flow> {
        let token = self.qp * 1000 + number;
        self.rig.flow(token).unwrap_or_else(|| {
            let flow = Flow::open(&self.rig, self.rig.link(self.qp as usize), token);
            self.rig.flows.borrow_mut().insert(token, flow.clone());
            flow
        })
    }

    pub(crate) fn flows(&self) -> Vec<Rc<Flow>> {
        let flows = self.rig.flows.borrow();
        flows.values().filter(|f| f.is_on(self)).cloned().collect()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.is_down.get() || self.is_ending.get()
    }

    pub(crate) fn count(&self, counter: Counter) -> u64 {
        self.layer().snapshot().counters.get(counter)
    }

    /// Returns how many messages are owed a handler call.
    pub(crate) fn unfinished(&self) -> usize {
        self.record.borrow().owed().len()
    }

    pub(crate) fn take(&self, kind: Kind, atomic: bool) -> Result<Taken> {
        let mut slot = self.layer().take_slot(kind, atomic)?;
        let alone = self.taken.borrow_mut().insert(slot.bytes().as_ptr().addr());
        assert!(alone, "a slot has two owners");
        let zeroed = *slot.bytes() == vec![0; kind.capacity()];
        assert!(zeroed, "a slot is not zeroed, or not of the size asked for");
        Ok(slot)
    }

    fn next_number(&self) -> u32 {
        self.numbered.update(|number| number + 1);
        self.numbered.get()
    }

    /// Fills the whole slot, so that the next owner would see what is left behind.
    fn fill(&self, slot: &mut Taken, released: u32) -> u32 {
        let (message, number) = (slot.bytes(), self.next_number());
        self.taken.borrow_mut().remove(&message.as_ptr().addr());
        message.fill(number as u8 | 1);
        message[0] = LLC;
        message[4..8].copy_from_slice(&released.to_be_bytes());
        message[8..12].copy_from_slice(&number.to_be_bytes());
        number
    }

    pub(crate) fn give_back(&self, mut slot: Taken) {
        self.fill(&mut slot, 0);
        self.layer().return_slot(slot);
    }

    /// Has `send` send an LLC message. It names the token whose RMB is `released`, or 0.
    fn submit(
        &self,
        mut slot: Taken,
        released: u32,
        send: impl FnOnce(&Polled<Witness>, Sealed<Receipt<Witness>>) -> Result,
    ) -> Result {
        let number = self.fill(&mut slot, released);
        let len = slot.bytes().len() - 4;
        let message = Carried::Message(slot.bytes()[..len].to_vec());
        self.record.borrow_mut().offer(number, message);
        let sealed = slot.seal(len, Receipt::control(number));

        let has_ended = self.closed.get() || self.settled.get();
        let result = send(&self.layer(), sealed);
        let accepted = result != Err(ENOLINK);
        assert!(
            !(accepted && has_ended),
            "a link took a message after its end"
        );
        self.record.borrow_mut().answer(number, accepted);
        result
    }

    fn send_naming(&self, slot: Taken, released: u32) -> Result {
        self.submit(slot, released, |layer, message| {
            layer.send_control(message).map(drop)
        })
    }

    pub(crate) fn send_control(&self, slot: Taken) -> Result {
        self.send_naming(slot, 0)
    }

    /// Waits for a slot, and sends an LLC message.
    pub(crate) fn ping(&self) -> Result {
        self.send_control(self.take(Kind::Control, false)?)
    }

    /// Tells the peer that it may free the RMB of `flow`.
    pub(crate) fn release_region(&self, slot: Taken, flow: &Flow) -> Result {
        flow.revoke();
        self.send_naming(slot, flow.token)
    }

    /// Sends behind what is held, and holds the link to its word that the message arrived.
    pub(crate) fn send_last(&self, slot: Taken) -> Result {
        let number = (self.numbered.get() + 1).to_be_bytes();
        self.submit(slot, 0, |layer, message| layer.send_last(message, 2_000))?;
        self.check_carried(
            |c| matches!(c, Carried::Message(m) if m[0] == LLC && m[8..12] == number),
        );
        Ok(())
    }

    pub(crate) fn register(&self) -> Result {
        let key = self.next_number();
        let mut region = bindings::ib_mr { rkey: key };
        // SAFETY: The model device reads only the key.
        let request = unsafe { ib::Registration::from_raw(&mut region, ib::Access::default()) };
        let receipt = crate::link::send::Receipt::control(Default::default());
        (self.layer()).register(|slot| slot.register(request, receipt))?;
        self.check_carried(|carried| *carried == Carried::Registration { key });
        Ok(())
    }

    fn check_carried(&self, is_it: impl Fn(&Carried) -> bool) {
        let has_it = |wire: &[(Carried, Delta)]| wire.iter().rev().any(|(c, _)| is_it(c));
        let carried = self.rig.nic.with_wire(self.qp, has_it);
        assert!(carried, "success for a request that was not carried out");
    }

    fn in_handler(&self) {
        assert!(model::in_atomic(), "a handler with bottom halves on");
        assert!(!self.closed.get(), "a handler call after closing");
    }

    fn reply(&self) {
        if let Some(left) = self.replies.get().checked_sub(1) {
            self.replies.set(left);
            if let Ok(slot) = self.take(Kind::Data, true) {
                let _ = self.send_control(slot);
            }
        }
    }

    /// Returns whether a CDC message has reached its socket, if it has one.
    fn has_heard(&self, message: &[u8]) -> bool {
        let cdc = Cdc::decode(message).unwrap_or_default();
        let heard = self.rig.flow(cdc.token).map(|it| it.news.get().produced);
        heard.is_none_or(|it| (it.wrap, it.count) >= (cdc.produced.wrap, cdc.produced.count))
    }

    /// Takes arrivals off the record, and returns whether the next that a handler is owed is `got`.
    fn is_next(&self, got: Option<(u8, &[u8])>) -> bool {
        let (nic, setup) = (&self.rig.nic, self.rig.setup);
        while let Some(message) = nic.next_arrival(self.qp) {
            let was_in_tail = setup.has_tail() && message.len() > HEAD;
            let is_in_doubt =
                || nic.longest_arrival(self.qp) > HEAD || nic.struck().contains(&Fault::FailPoll);
            match setup.routes.expect(&message) {
                Err(why) => self.unrouted.borrow_mut()[why as usize] += 1,
                Ok(cdc::TYPE) if self.has_heard(&message) => (),
                Ok(handler) if got == Some((handler, &message)) => return true,
                Ok(_) if was_in_tail && is_in_doubt() => self.overwritten.update(|n| n + 1),
                Ok(_) => return false,
            }
        }
        got.is_none()
    }

    /// Checks a link on which nothing went wrong, once all has come to rest.
    pub(crate) fn check_healthy(&self) {
        assert!(!self.is_down.get(), "a healthy link went down");
        assert_eq!(self.failed_sends.get(), 0, "a healthy link failed a send");
        assert_eq!(self.unfinished(), 0, "sends or their completions were lost");
        assert!(self.is_next(None), "a receive completion was lost");
        assert_eq!(self.rig.nic.undelivered(self.qp), 0, "the ring ran dry");
        let snapshot = self.layer().snapshot();
        assert_eq!(snapshot.slots_in_use, 0, "slots leaked");
        let dropped = snapshot.counters.get(Counter::RxOverwritten);
        assert_eq!(dropped, self.overwritten.get());
        self.flows().iter().for_each(|flow| flow.check_healthy());
    }

    /// Gives the link up as a failover does.
    pub(crate) fn settle(&self) {
        self.is_ending.set(true);
        self.status.update(|_| LinkStatus::Gone);
        self.layer().wake_senders();
        self.layer().settle(false);
        self.settled.set(true);
        self.handlers.step();
        assert_eq!(self.unfinished(), 0, "a handler call is still to come");
    }

    pub(crate) fn close(&self) {
        self.is_ending.set(true);
        self.layer().close();
        self.closed.set(true);

        let nic = &self.rig.nic;
        nic.with_wire(self.qp, |wire| self.record.borrow_mut().check_closed(wire));
        if !nic.struck().iter().any(|fault| fault.loses_completions()) {
            assert!(self.is_next(None), "closing dropped a message");
        }
    }
}

pub(crate) struct Witness(pub(crate) Rc<Link>);

// SAFETY: All tasks run on one thread.
unsafe impl Send for Witness {}

// SAFETY: As above.
unsafe impl Sync for Witness {}

impl Drop for Witness {
    fn drop(&mut self) {
        model::might_sleep();
        self.0.is_freed.set(true);
    }
}

impl Host for Witness {
    type Socket = Owner;
    type Receipt = u32;
    /// The type of message that it was registered for.
    type Handler = u8;

    fn status(&self) -> LinkStatus {
        self.0.status.read()
    }

    fn link_down(&self) {
        self.0.is_down.set(true);
    }

    fn sent(&self, number: u32, status: ib::Status) {
        let (link, rig) = (&self.0, &self.0.rig);
        link.handlers.step();
        link.in_handler();
        if status.is_success() {
            assert_eq!(link.failed_sends.get(), 0, "a success after a failure");
        } else {
            link.failed_sends.update(|count| count + 1);
        }
        // A registration has the default receipt.
        if number != 0 {
            let (succeeded, punctual) = (status.is_success(), rig.is_punctual.get());
            rig.nic.with_wire(link.qp, |wire| {
                (link.record.borrow_mut()).finish(number, succeeded, wire, punctual)
            });
            link.reply();
        }
    }

    fn received(&self, handler: u8, message: &[u8]) {
        let (link, rig) = (&self.0, &self.0.rig);
        link.in_handler();
        let as_arrived = link.is_next(Some((handler, message)));
        assert!(as_arrived, "a handler did not get the next valid message");

        if handler == LLC {
            rig.group.alone(|| {
                rig.dispatching.update(|busy| {
                    assert!(!busy, "two links of a group dispatch at once");
                    true
                });
                rig.dispatching.update(|_| false);
            });
        }
        link.reply();
    }

    fn heard(&self) {}

    fn is_draining(&self) -> bool {
        self.0.rig.is_draining.get()
    }

    fn probe_spares(&self) {
        self.0.probed.set(true);
    }

    fn has_heard_spare(&self, _: Delta) -> bool {
        self.0.probed.get() && self.0.rig.setup.has_spare
    }

    fn is_soft_roce(&self) -> bool {
        false
    }

    fn settings(&self) -> Settings {
        Settings {
            deferral: self.0.rig.setup.deferral,
            failover_timeout: Some(Delta::from_secs(3)),
            stall_timeout: Some(Delta::from_secs(30)),
        }
    }

    fn trace(_: u32, _: Event<'_>) {}
}
