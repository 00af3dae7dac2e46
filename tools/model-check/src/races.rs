// SPDX-License-Identifier: GPL-2.0

//! Small races on a link, which loom runs in every order.
//!
//! A wait that only its time-out ends fails the run, and so does a handler call that never comes.

use crate::{
    host::LinkStatus,
    monitor::Counter,
    rig::{
        Rig,
        Setup, //
    },
    sizes::Sizes,
    tx::Kind,
    witness::{
        Link,
        Taken, //
    }, //
};
use kernel::{
    bindings,
    model::{
        self,
        Fault,
        Task, //
    },
    prelude::*,
    time::Delta, //
};
use std::rc::Rc;

/// Returns the first link, which has a connection.
pub(crate) fn link_with(change: impl FnOnce(&mut Setup)) -> (Rc<Rig>, Rc<Link>) {
    let mut setup = Setup::default();
    change(&mut setup);
    let rig = Rig::new(setup);
    rig.link(0).flow(1);
    (rig.clone(), rig.link(0))
}

pub(crate) fn one_link() -> (Rc<Rig>, Rc<Link>) {
    link_with(|_| ())
}

pub(crate) fn beside(link: &Rc<Link>, body: impl FnOnce(&Link) + 'static) -> Task {
    let link = link.clone();
    model::spawn(move || body(&link))
}

pub(crate) fn take_both_slots(link: &Link) -> [Taken; 2] {
    [(); 2].map(|()| link.take(Kind::Data, true).unwrap())
}

fn waiter_that_fails(link: &Rc<Link>) -> Task {
    beside(link, |link| {
        let error = link.take(Kind::Data, false).err();
        assert!(matches!(error, Some(EPIPE | EBUSY)), "got {error:?}");
    })
}

/// Waits for `tasks`, and ends the part whose orders are explored.
pub(crate) fn join(tasks: impl IntoIterator<Item = Task>) {
    model::stop_exploring();
    tasks.into_iter().for_each(|task| task.join());
}

/// Checks that nothing was lost, and that each CQ still interrupts.
fn finish_armed(rig: &Rig, link: &Link) {
    link.check_healthy();
    link.ping().unwrap();
    model::settle();
    link.check_healthy();
    rig.peer_writes(link, 1);
    model::settle();
    rig.finish_healthy();
}

fn arm(driver: bindings::rdma_driver_id) {
    let (rig, link) = link_with(|setup| setup.profile.driver = driver);
    model::start_exploring();
    link.ping().unwrap();
    rig.peer_writes(&link, 1);
    rig.peer_writes(&link, 1);
    join([]);
    finish_armed(&rig, &link);
}

/// Completions arrive on both CQs while the poller runs dry, completes and arms.
pub(crate) fn arming() {
    arm(bindings::rdma_driver_id_RDMA_DRIVER_MLX5);
}

/// The same, where a CQ that reports missed completions is not armed.
pub(crate) fn arming_bnxt() {
    arm(bindings::rdma_driver_id_RDMA_DRIVER_BNXT_RE);
}

/// A sender counts on a deferred round, whose timer can expire at any point.
pub(crate) fn deferral() {
    let (rig, link) = link_with(|setup| {
        setup.sizes = Sizes::exactly(4, 64, false);
        setup.deferral = Some(Delta::from_micros(20));
    });
    rig.make_busy(&link);
    let deferrals = link.count(Counter::Deferrals);
    model::start_exploring();
    rig.peer_writes(&link, 5);
    model::expire_timers();
    link.ping().unwrap();
    join([]);
    assert!(link.count(Counter::Deferrals) > deferrals);
    finish_armed(&rig, &link);
}

/// Sockets take the poller from the softirq and give it back, with and without a grace.
pub(crate) fn busy_poll() {
    let (rig, link) = one_link();
    rig.is_punctual.set(false);
    model::start_exploring();
    for prefer in [true, false] {
        rig.peer_writes(&link, 1);
        link.send_control(link.take(Kind::Control, true).unwrap())
            .unwrap();
        model::busy_poll(link.layer().id(), 1, 1, prefer);
    }
    join([]);
    finish_armed(&rig, &link);
}

/// A write counts on the timer of the one before it, just as that expires.
pub(crate) fn lazy_completion() {
    let (rig, link) = one_link();
    let flows = [1, 2].map(|number| link.flow(number));
    model::settle();
    flows[0].write(8).unwrap();
    loom::explore();
    let timer = beside(&link, |_| model::expire_timers());
    flows[1].write(8).unwrap();
    join([timer]);
    rig.finish_healthy();
}

/// A second long message lands in the tail while the first is copied out of it.
pub(crate) fn long_messages() {
    let (rig, link) = link_with(|setup| setup.sizes.long_messages = true);
    model::start_exploring();
    (0..2).for_each(|_| rig.peer_sends(&link, 100));
    join([]);
    rig.finish_healthy();
}

/// One slot comes back while two senders begin to wait, and goes round.
pub(crate) fn returned_slots() {
    let (rig, link) = one_link();
    let [kept, returned] = take_both_slots(&link);
    let borrow = |link: &Link| link.give_back(link.take(Kind::Data, false).unwrap());
    model::start_exploring();
    let waiters = [beside(&link, borrow), beside(&link, borrow)];
    link.give_back(returned);
    join(waiters);
    link.give_back(kept);
    rig.finish_healthy();
}

/// A completion frees the one slot for a waiter, while its handler tries to take it.
pub(crate) fn completed_slots() {
    let (rig, link) = one_link();
    let [kept, sent] = take_both_slots(&link);
    link.replies.set(1);
    model::start_exploring();
    let waiter = beside(&link, |link| {
        link.give_back(link.take(Kind::Data, false).unwrap())
    });
    link.send_control(sent).unwrap();
    join([waiter]);
    link.give_back(kept);
    rig.finish_healthy();
}

/// LLC finds its own slot in use and the others taken. It must not wait for those.
pub(crate) fn control_slot() {
    let (rig, link) = one_link();
    let slots = take_both_slots(&link);
    let first = link.take(Kind::Control, true).unwrap();
    model::start_exploring();
    let second = beside(&link, |link| {
        link.give_back(link.take(Kind::Control, false).unwrap())
    });
    link.send_control(first).unwrap();
    join([second]);
    slots.into_iter().for_each(|slot| link.give_back(slot));
    rig.finish_healthy();
}

/// A waiter is woken for a slot, sees the link gone, and leaves. The next must not sleep on.
pub(crate) fn leaving_waiter() {
    let (rig, link) = one_link();
    let [kept, returned] = take_both_slots(&link);
    model::start_exploring();
    // One that finds a slot free does not ask for the status.
    let borrow = |link: &Link| _ = link.take(Kind::Data, false).map(|s| link.give_back(s));
    let waiters = [beside(&link, borrow), beside(&link, borrow)];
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
    link.layer().wake_senders();
    join(waiters);
    slots.into_iter().for_each(|slot| link.give_back(slot));
    rig.finish_healthy();
}

/// A waiter's time runs out as a slot comes back. The other must not be left asleep.
pub(crate) fn slot_timeout() {
    let (rig, link) = one_link();
    let [kept, returned] = take_both_slots(&link);
    let borrow = |link: &Link| match link.take(Kind::Data, false) {
        Ok(slot) => link.give_back(slot),
        Err(error) => assert!(error == EPIPE && link.is_down.get()),
    };
    let waiters = [beside(&link, borrow), beside(&link, borrow)];
    model::start_exploring();
    model::time_out("progressed");
    link.give_back(returned);
    join(waiters);
    link.give_back(kept);
    assert_eq!(link.layer().snapshot().slots_in_use, 0);
    rig.finish();
}

/// A sender and a registration begin to wait as their completions come.
pub(crate) fn watchers() {
    let (rig, link) = one_link();
    let slot = link.take(Kind::Control, true).unwrap();
    model::start_exploring();
    let registrar = beside(&link, |link| link.register().unwrap());
    link.send_last(slot).unwrap();
    join([registrar]);
    rig.finish_healthy();
}

/// A link closes under a sender that waits for its completion, and a message on its way in.
pub(crate) fn close() {
    let (rig, link) = one_link();
    let slot = link.take(Kind::Data, true).unwrap();
    model::start_exploring();
    let sender = beside(&link, |link| _ = link.send_last(slot));
    rig.peer_writes(&link, 1);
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
        link.send_control(sent).unwrap();
        link.give_back(returned);
    });
    link.settle();
    join([sender]);
    rig.finish_healthy();
}

/// A post fails behind one that succeeded, and the watchdog closes the link by itself.
pub(crate) fn failed_post() {
    let (rig, link) = link_with(|setup| setup.watchdog = true);
    let [first, second] = take_both_slots(&link);
    rig.nic.plan(Fault::RefuseSend, 2);
    rig.is_punctual.set(false);
    link.flow(1).write(8).unwrap();
    let waiter = beside(&link, |link| assert!(link.flow(1).flush().is_err()));
    model::start_exploring();
    link.send_control(first).unwrap();
    link.give_back(second);
    join([waiter]);
    assert!(link.is_down.get());
    assert_eq!(link.unfinished(), 0, "a handler call is still to come");
    assert_eq!(link.layer().snapshot().recv_buffers, 0, "it is still open");
    rig.finish();
}

/// Two links of a group get an LLC message each.
pub(crate) fn group() {
    let (rig, _) = link_with(|setup| setup.links = 2);
    model::start_exploring();
    for link in rig.links() {
        rig.peer_sends(&link, 44);
    }
    join([]);
    rig.finish_healthy();
}

/// A link closes while it takes a receive from a shared ring, which must stay whole.
pub(crate) fn shared_close() {
    let (rig, link) = link_with(|setup| setup.shared = Some(2));
    model::start_exploring();
    rig.peer_writes(&link, 1);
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
