// SPDX-License-Identifier: GPL-2.0

//! The rest of SMC, as a simple model of what a link owes it.

use crate::{
    engine::Polled,
    host::{
        Draft,
        Host,
        LinkStatus, //
    },
    rig::Rig,
    sender::Ticket,
    slot::{
        Kind,
        Slot, //
    },
    trace::Event, //
};
use kernel::{
    bindings,
    ib,
    model::{
        self,
        Carried,
        Signal, //
    },
    prelude::*,
    sync::Arc, //
};
use std::{
    cell::{
        Cell,
        RefCell, //
    },
    collections::{
        HashSet,
        VecDeque, //
    },
    rc::Rc, //
};

/// Holds the number of its message, from 1, and the lengths of its writes.
pub(crate) struct Numbered(u32, [u32; 2]);

impl Draft for Numbered {
    type Receipt = u32;

    fn new() -> Self {
        Self(0, [0; 2])
    }

    fn clear(&mut self) {
        *self = Self::new();
    }

    fn receipt(&self) -> u32 {
        self.0
    }

    fn write(&self, index: usize) -> Option<ib::Write> {
        let length = self.1.into_iter().filter(|&len| len != 0).nth(index)?;
        let mut request: bindings::ib_rdma_wr = pin_init::zeroed();
        (request.wr.num_sge, request.remote_addr) = (1, self.0.into());
        let segments = [bindings::ib_sge {
            length,
            ..pin_init::zeroed()
        }; 2];
        // SAFETY: The model device reads no memory for a write.
        unsafe { ib::Write::from_raw(&request, &segments) }.ok()
    }

    fn flow(message: &[u8]) -> u32 {
        message[4].into()
    }
}

pub(crate) type Taken = KBox<Slot<Numbered>>;

/// What to send.
#[derive(Clone, Copy, Default)]
pub(crate) struct Shape {
    pub(crate) flow: u8,
    /// The lengths of the RDMA WRITEs before it. 0 is none.
    pub(crate) writes: [u32; 2],
}

/// One link, and the record that it is held to.
pub(crate) struct Link {
    rig: Rc<Rig>,
    pub(crate) engine: RefCell<Option<Arc<Polled<Witness>>>>,
    pub(crate) qp: u32,
    pub(crate) status: Signal<LinkStatus>,
    /// The addresses of the slots that senders have.
    taken: RefCell<HashSet<usize>>,
    numbered: Cell<u32>,
    /// The messages that are owed a handler call, oldest first.
    owed: RefCell<VecDeque<(u32, Carried)>>,
    /// What the wire should carry, but for registrations.
    expected: RefCell<Vec<Carried>>,
    /// How many more times a handler is to send.
    pub(crate) replies: Cell<u32>,
    pub(crate) failed_sends: Cell<u32>,
    /// The messages that no handler may get, by [`crate::dispatch::Malformed`].
    pub(crate) malformed: RefCell<[u64; 2]>,
    pub(crate) is_down: Cell<bool>,
    settled: Cell<bool>,
    pub(crate) closed: Cell<bool>,
}

impl Link {
    pub(crate) fn new(rig: Rc<Rig>, qp: u32) -> Self {
        Self {
            rig,
            engine: RefCell::default(),
            qp,
            status: Signal::new("the link's status", LinkStatus::Sendable),
            taken: RefCell::default(),
            numbered: Cell::default(),
            owed: RefCell::default(),
            expected: RefCell::default(),
            replies: Cell::default(),
            failed_sends: Cell::default(),
            malformed: RefCell::default(),
            is_down: Cell::default(),
            settled: Cell::default(),
            closed: Cell::default(),
        }
    }

    pub(crate) fn engine(&self) -> Arc<Polled<Witness>> {
        self.engine.borrow().clone().expect("an engine")
    }

    pub(crate) fn take(&self, kind: Kind, atomic: bool) -> Result<Taken> {
        let mut slot = self.engine().take_slot(kind, atomic)?;
        let alone = self
            .taken
            .borrow_mut()
            .insert(slot.message().as_ptr().addr());
        assert!(alone, "a slot has two owners");
        let zeroed = slot.draft.0 == 0 && slot.message() == vec![0; kind.capacity()];
        assert!(zeroed, "a slot is not zeroed, or not of the size asked for");
        Ok(slot)
    }

    /// Fills the whole slot, so that the next owner would see what is left behind.
    fn fill(&self, slot: &mut Taken, flow: u8) {
        self.taken
            .borrow_mut()
            .remove(&slot.message().as_ptr().addr());
        let number = self.numbered.get() + 1;
        self.numbered.set(number);
        slot.draft.0 = number;
        let message = slot.message();
        message.fill(number as u8 | 1);
        message[..4].copy_from_slice(&number.to_be_bytes());
        message[4] = flow;
    }

    pub(crate) fn give_back(&self, mut slot: Taken) {
        self.fill(&mut slot, 0);
        self.engine().return_slot(slot);
    }

    pub(crate) fn send(&self, mut slot: Taken, shape: Shape) -> Result<Ticket> {
        self.fill(&mut slot, shape.flow);
        let (number, len) = (slot.draft.0, slot.message().len() - 4);
        let message = Carried::Message(slot.message()[..len].to_vec());
        let address = u64::from(number);
        slot.draft.1 = shape.writes;

        let result = self.engine().send(slot, len);

        // Unlocking is no step, so the record is in the order of the send lock.
        let mut expected = self.expected.borrow_mut();
        let lengths = shape.writes.into_iter().filter(|&len| len != 0);
        expected.extend(lengths.map(|len| Carried::Write { address, len }));
        if result.is_ok() {
            let has_ended = self.closed.get() || self.settled.get();
            assert!(!has_ended, "a link took a message after its end");
            expected.push(message.clone());
            self.owed.borrow_mut().push_back((number, message));
        }
        result
    }

    /// Waits for a slot, and sends.
    pub(crate) fn send_plain(&self) -> Result<Ticket> {
        self.send(self.take(Kind::Shared, false)?, Shape::default())
    }

    /// Sends, and holds the link to its word that the message arrived.
    pub(crate) fn send_and_wait(&self, slot: Taken, shape: Shape) -> Result {
        let number = self.numbered.get() + 1;
        let ticket = self.send(slot, shape)?;
        self.engine().wait_until_sent(ticket, 2_000)?;
        self.check_carried(|c| matches!(c, Carried::Message(m) if m[..4] == number.to_be_bytes()));
        Ok(())
    }

    pub(crate) fn register(&self) -> Result {
        let key = self.numbered.get() + 1;
        self.numbered.set(key);
        let mut region = bindings::ib_mr { rkey: key };
        // SAFETY: The model device reads only the key.
        let request = unsafe { ib::Registration::from_raw(&mut region, ib::Access::default()) };
        self.engine().register(request)?;
        self.check_carried(|carried| *carried == Carried::Registration { key });
        Ok(())
    }

    fn check_carried(&self, is_it: impl Fn(&Carried) -> bool) {
        let carried = self
            .rig
            .nic
            .with_wire(self.qp, |wire| wire.iter().rev().any(is_it));
        assert!(carried, "success for a request that was not carried out");
    }

    fn in_handler(&self) {
        assert!(model::in_atomic(), "a handler with bottom halves on");
        assert!(!self.closed.get(), "a handler call after closing");
    }

    fn reply(&self) {
        if let Some(left) = self.replies.get().checked_sub(1) {
            self.replies.set(left);
            if let Ok(slot) = self.take(Kind::Shared, true) {
                let _ = self.send(slot, Shape::default());
            }
        }
    }

    /// Takes the next message that a handler is owed, with that handler.
    fn next_valid(&self) -> Option<(u8, Vec<u8>)> {
        loop {
            let message = self.rig.nic.next_arrival(self.qp)?;
            match self.rig.routes.expect(&message) {
                Ok(handler) => return Some((handler, message)),
                Err(why) => self.malformed.borrow_mut()[why as usize] += 1,
            }
        }
    }

    /// Checks a link on which nothing went wrong, once all has come to rest.
    pub(crate) fn check_healthy(&self) {
        assert!(!self.is_down.get(), "a healthy link went down");
        assert_eq!(self.failed_sends.get(), 0, "a healthy link failed a send");
        assert_eq!(self.owed.borrow().len(), 0, "send completions were lost");
        assert_eq!(self.next_valid(), None, "a receive completion was lost");
        assert_eq!(self.rig.nic.undelivered(self.qp), 0, "the ring ran dry");
        assert_eq!(self.engine().gauges().send_slots_in_use, 0, "slots leaked");
    }

    /// Gives the link up as a failover does.
    pub(crate) fn settle(&self) {
        self.status.update(|_| LinkStatus::Gone);
        self.engine().wake_senders();
        self.engine().settle(false);
        self.settled.set(true);
        assert_eq!(
            self.owed.borrow().len(),
            0,
            "a handler call is still to come"
        );
    }

    pub(crate) fn close(&self) {
        self.engine().close();
        self.closed.set(true);

        assert_eq!(self.owed.borrow().len(), 0, "messages had no handler call");
        if !self.rig.nic.struck().iter().any(|f| f.loses_completions()) {
            assert_eq!(self.next_valid(), None, "closing dropped a message");
        }
        self.rig.nic.with_wire(self.qp, |wire| {
            let wire = wire
                .iter()
                .filter(|c| !matches!(c, Carried::Registration { .. }));
            let expected = self.expected.borrow();
            let as_sent = wire
                .enumerate()
                .all(|(n, carried)| expected.get(n) == Some(carried));
            assert!(as_sent, "the wire did not carry what was sent, in order");
        });
    }
}

pub(crate) struct Witness(pub(crate) Rc<Link>);

// SAFETY: All tasks run on one thread.
unsafe impl Send for Witness {}

// SAFETY: As above.
unsafe impl Sync for Witness {}

impl Host for Witness {
    type Draft = Numbered;
    /// The type of message that it was registered for.
    type Handler = u8;

    fn status(&self) -> LinkStatus {
        self.0.status.read()
    }

    fn link_down(&self) {
        self.0.is_down.set(true);
    }

    fn sent(&self, number: u32, status: ib::Status) {
        let link = &self.0;
        link.in_handler();
        let oldest = link.owed.borrow_mut().pop_front();
        let (owed, message) = oldest.expect("a second handler call for a message");
        assert_eq!(number, owed, "send handlers out of order");

        if status.is_success() {
            assert_eq!(link.failed_sends.get(), 0, "a success after a failure");
            link.check_carried(|carried| *carried == message);
        } else {
            link.failed_sends.update(|count| count + 1);
        }
        link.reply();
    }

    fn received(&self, handler: u8, message: &[u8]) {
        let (link, rig) = (&self.0, &self.0.rig);
        link.in_handler();
        let as_arrived = link.next_valid() == Some((handler, message.to_vec()));
        assert!(as_arrived, "a handler did not get the next valid message");

        if rig.routes.is_serialized(handler) {
            rig.dispatching.update(|busy| {
                assert!(!busy, "two links of a group dispatch at once");
                true
            });
            rig.dispatching.update(|_| false);
        }
        link.reply();
    }

    fn trace(_: u32, _: Event<'_>) {}
}
