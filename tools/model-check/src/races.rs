// SPDX-License-Identifier: GPL-2.0

//! Small races, which loom runs in every order.
//!
//! A wait that only its time-out ends fails the run, and so does a handler call that never comes.

use crate::{
    counters::Counter,
    holds::Holds,
    host::LinkStatus,
    rig::{
        Rig,
        Setup,
        CDC,
        LLC, //
    },
    sizes::Depth,
    slot::Kind,
    traffic::make_busy,
    witness::{
        Link,
        Shape,
        Taken, //
    }, //
};
use kernel::{
    model::{
        self,
        Fault,
        Task, //
    },
    prelude::*,
    sync::Arc, //
};
use loom::cell::UnsafeCell;
use std::rc::Rc;

fn one_link() -> (Rc<Rig>, Rc<Link>) {
    let rig = Rig::new(Setup::default());
    (rig.clone(), rig.link(0))
}

fn beside(link: &Rc<Link>, body: impl FnOnce(&Link) + 'static) -> Task {
    let link = link.clone();
    model::spawn(move || body(&link))
}

fn take_both_slots(link: &Link) -> [Taken; 2] {
    [(); 2].map(|()| link.take(Kind::Shared, true).unwrap())
}

fn waiter_that_fails(link: &Rc<Link>) -> Task {
    beside(link, |link| {
        let error = link.take(Kind::Shared, false).err();
        assert!(matches!(error, Some(EPIPE | EBUSY)), "got {error:?}");
    })
}

/// Waits for `tasks`, and ends the part whose orders are explored.
fn join(tasks: impl IntoIterator<Item = Task>) {
    model::stop_exploring();
    tasks.into_iter().for_each(|task| task.join());
}

fn finish_healthy(rig: &Rig) {
    rig.links().iter().for_each(|link| link.check_healthy());
    rig.finish();
}

/// Completions arrive while the poller runs dry, completes and arms.
pub(crate) fn arming() {
    let (rig, link) = one_link();
    model::start_exploring();
    link.send_plain().unwrap();
    rig.peer_sends(&link, CDC, 0);
    join([]);
    finish_healthy(&rig);
}

/// One slot comes back while two senders begin to wait, and goes round.
pub(crate) fn returned_slots() {
    let (rig, link) = one_link();
    let [kept, returned] = take_both_slots(&link);
    let borrow = |link: &Link| link.give_back(link.take(Kind::Shared, false).unwrap());
    model::start_exploring();
    let waiters = [beside(&link, borrow), beside(&link, borrow)];
    link.give_back(returned);
    join(waiters);
    link.give_back(kept);
    finish_healthy(&rig);
}

/// A completion frees the one slot for a waiter, while its handler tries to take it.
pub(crate) fn completed_slots() {
    let (rig, link) = one_link();
    let [kept, sent] = take_both_slots(&link);
    link.replies.set(1);
    model::start_exploring();
    let waiter = beside(&link, |link| {
        link.give_back(link.take(Kind::Shared, false).unwrap())
    });
    link.send(sent, Shape::default()).unwrap();
    join([waiter]);
    link.give_back(kept);
    finish_healthy(&rig);
}

/// A waiter is woken for a slot, sees the link gone, and leaves. Only it can wake the next.
pub(crate) fn leaving_waiter() {
    let (rig, link) = one_link();
    let [kept, returned] = take_both_slots(&link);
    model::start_exploring();
    let waiters = [waiter_that_fails(&link), waiter_that_fails(&link)];
    link.status.update(|_| LinkStatus::Gone);
    link.give_back(returned);
    join(waiters);
    drop(kept);
    rig.finish();
}

/// The group begins to terminate while senders begin to wait.
pub(crate) fn terminating() {
    let (rig, link) = one_link();
    let slots = take_both_slots(&link);
    model::start_exploring();
    let waiters = [waiter_that_fails(&link), waiter_that_fails(&link)];
    link.status.update(|_| LinkStatus::Terminating);
    link.engine().wake_senders();
    join(waiters);
    slots.into_iter().for_each(|slot| link.give_back(slot));
    finish_healthy(&rig);
}

/// A waiter's time runs out as a slot comes back. The other must not be left asleep.
pub(crate) fn slot_timeout() {
    let (rig, link) = one_link();
    let [kept, returned] = take_both_slots(&link);
    let borrow = |link: &Link| match link.take(Kind::Shared, false) {
        Ok(slot) => link.give_back(slot),
        Err(error) => assert!(error == EPIPE && link.is_down.get()),
    };
    let waiters = [beside(&link, borrow), beside(&link, borrow)];
    model::start_exploring();
    model::time_out("short_slot_freed");
    link.give_back(returned);
    join(waiters);
    link.give_back(kept);
    assert_eq!(link.engine().gauges().send_slots_in_use, 0);
    rig.finish();
}

/// A message decides to wait for a chain just as that completes.
pub(crate) fn batching() {
    let (rig, link) = one_link();
    make_busy(&link);
    let slots = take_both_slots(&link);
    model::start_exploring();
    for slot in slots {
        link.send(slot, Shape::default()).unwrap();
    }
    join([]);
    finish_healthy(&rig);
}

/// A sender and a registration begin to wait as their completions come.
pub(crate) fn watchers() {
    let (rig, link) = one_link();
    let slot = link.take(Kind::Control, true).unwrap();
    model::start_exploring();
    let registrar = beside(&link, |link| link.register().unwrap());
    link.send_and_wait(slot, Shape::default()).unwrap();
    join([registrar]);
    finish_healthy(&rig);
}

/// A link closes under a sender that waits for its completion, and a message on its way in.
pub(crate) fn close() {
    let (rig, link) = one_link();
    let slot = link.take(Kind::Shared, true).unwrap();
    model::start_exploring();
    let sender = beside(&link, |link| _ = link.send_and_wait(slot, Shape::default()));
    rig.peer_sends(&link, CDC, 0);
    link.close();
    join([sender]);
    rig.finish();
}

/// A link is given up while one sender posts and another returns its slot.
pub(crate) fn settling() {
    let (rig, link) = one_link();
    let [sent, returned] = take_both_slots(&link);
    model::start_exploring();
    let sender = beside(&link, |link| {
        link.send(sent, Shape::default()).unwrap();
        link.give_back(returned);
    });
    link.settle();
    join([sender]);
    finish_healthy(&rig);
}

/// A link is given up while a chain of two messages completes.
pub(crate) fn settling_chain() {
    let mut setup = Setup::default();
    setup.sizes.slots = Depth::fixed(3);
    let rig = Rig::new(setup);
    let link = rig.link(0);
    make_busy(&link);
    (0..3).for_each(|_| _ = link.send_plain().unwrap());
    loom::explore();
    link.settle();
    join([]);
    finish_healthy(&rig);
}

/// A post fails behind one that succeeded, and the chores close the link by themselves.
pub(crate) fn failed_post() {
    let rig = Rig::new(Setup {
        chores: true,
        ..Setup::default()
    });
    let link = rig.link(0);
    let [first, second] = take_both_slots(&link);
    rig.nic.plan(Fault::RefuseSend, 2);
    let waiter = beside(&link, |link| _ = link.send_plain());
    model::start_exploring();
    link.send(first, Shape::default()).unwrap();
    let writes = [8, 8];
    link.send(second, Shape { flow: 0, writes }).err().unwrap();
    join([waiter]);
    assert!(link.is_down.get());
    assert_eq!(link.engine().gauges().recv_buffers, 0, "it is still open");
    rig.finish();
}

/// Two links of a group get an LLC message each.
pub(crate) fn group() {
    let rig = Rig::new(Setup {
        links: 2,
        ..Setup::default()
    });
    model::start_exploring();
    for link in rig.links() {
        rig.peer_sends(&link, LLC, 0);
    }
    join([]);
    finish_healthy(&rig);
}

/// A link closes while it takes a receive from a shared ring, which must stay whole.
pub(crate) fn shared_close() {
    let rig = Rig::new(Setup {
        shared: Some(2),
        ..Setup::default()
    });
    let link = rig.link(0);
    model::start_exploring();
    rig.peer_sends(&link, CDC, 0);
    link.close();
    join([]);
    assert_eq!(
        rig.nic.posted_receives(link.qp),
        2,
        "the ring lost a buffer"
    );
    assert!(!rig.ring.borrow().as_ref().unwrap().is_spoiled());
    assert_eq!(rig.counters().get(Counter::StrayCompletions), 0);
    rig.finish();
}

/// Teardown frees what the holders of a link read. Loom fails any order in which they overlap.
pub(crate) fn holds() {
    model::weaken_atomics();
    let holds: Arc<Holds> = Arc::pin_init(Holds::new(), GFP_KERNEL).unwrap();
    let memory = Rc::new(UnsafeCell::new(()));
    assert!(holds.try_get());
    holds.put();

    model::start_exploring();
    let users = [(); 2].map(|()| {
        let (holds, memory) = (holds.clone(), memory.clone());
        model::spawn(move || {
            if holds.try_get() {
                memory.with(|_| ());
                holds.put();
            }
        })
    });
    holds.close();
    holds.wait();
    memory.with_mut(|_| ());
    assert!(!holds.try_get());
    join(users);
}
