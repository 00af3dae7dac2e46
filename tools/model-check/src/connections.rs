// SPDX-License-Identifier: GPL-2.0

//! Small races between connections and their links, which loom runs in every order.

use crate::{
    conn::cdc::{
        Cdc,
        Flags, //
    },
    flow::Flow,
    races::{
        beside,
        join,
        link_with,
        one_link,
        take_both_slots, //
    },
    rig::{
        Rig,
        PERIOD, //
    },
    sizes::Sizes,
    tx::Kind,
    witness::Link, //
};
use kernel::{
    model,
    time::Delta, //
};
use std::rc::Rc;

/// A write that fills a new link's window.
const LARGE: u32 = 256 << 10;

/// Returns a link that has just begun to hold a write of its first connection. It has two.
fn holding_link() -> (Rc<Rig>, Rc<Link>, Rc<Flow>) {
    let (rig, link) =
        link_with(|s| (s.sizes, s.period) = (Sizes::exactly(8, 2, false), Some(PERIOD)));
    let flow = link.flow(1);
    link.flow(2).task.set(flow.task.get());
    model::settle();
    let is_held = (0..8).any(|_| {
        flow.write(8).unwrap();
        model::sleep(Delta::from_nanos(1));
        flow.is_waiting()
    });
    assert!(is_held, "no write was held");
    (rig, link, flow)
}

/// Writes come while the poller gives their connection its turn, for a slot that has come free.
pub(crate) fn turn() {
    let (rig, link) = one_link();
    let (flow, kept) = (link.flow(1), link.take(Kind::Data, true).unwrap());
    model::settle();
    flow.write(8).unwrap();
    loom::explore();
    (0..2).for_each(|_| flow.write(8).unwrap());
    join([]);
    link.give_back(kept);
    rig.finish_healthy();
}

/// A connection finds no slot just as LLC gives one back, and no completion is to come.
pub(crate) fn starved_turn() {
    let (rig, link) = one_link();
    let [kept, returned] = take_both_slots(&link);
    model::start_exploring();
    let writer = beside(&link, |link| link.flow(1).write(8).unwrap());
    link.give_back(returned);
    join([writer]);
    link.flow(1).check_healthy();
    link.give_back(kept);
    rig.finish_healthy();
}

/// A socket begins to wait for its data, and then for its close, as their completions come.
pub(crate) fn watch() {
    let (rig, link) = one_link();
    model::settle();
    link.flow(1).write(8).unwrap();
    loom::explore();
    link.flow(1).shut().unwrap();
    join([]);
    rig.finish_healthy();
}

/// A writer finds its buffer full as the peer makes room in its RMB.
pub(crate) fn credit() {
    let (rig, link) = link_with(|setup| (setup.rmb, setup.limits.buffered) = (16, 16));
    model::start_exploring();
    link.flow(1).write(33).unwrap();
    join([]);
    rig.finish_healthy();
}

/// Writes decide to join a hold, with and without the link's lock, just as its timer ends it.
pub(crate) fn hold() {
    let (rig, link, flow) = holding_link();
    loom::explore();
    let timer = beside(&link, |_| model::expire_timers());
    flow.write(8).unwrap();
    link.flow(2).write(8).unwrap();
    join([timer]);
    rig.finish_healthy();
}

/// A completion needs the link's timer just as that has expired, and has yet to end a hold.
pub(crate) fn hold_timer() {
    let (rig, link, _) = holding_link();
    let slot = link.take(Kind::Data, true).unwrap();
    loom::explore();
    let timer = beside(&link, |_| model::expire_timers());
    link.give_back(slot);
    join([timer]);
    rig.finish_healthy();
}

/// A link's last message follows the data that is held, whether or not the timer comes first.
pub(crate) fn last_message() {
    let (rig, link, flow) = holding_link();
    let slot = link.take(Kind::Control, true).unwrap();
    loom::explore();
    let timer = beside(&link, |_| model::expire_timers());
    link.send_last(slot).unwrap();
    assert!(!flow.is_waiting(), "it passed data that it must follow");
    join([timer]);
    rig.finish_healthy();
}

/// An RMB is released while the window opens for the writes that wait to reach it.
pub(crate) fn revoke() {
    let (rig, link) = link_with(|setup| setup.sizes = Sizes::exactly(4, 2, false));
    let control = link.take(Kind::Control, true).unwrap();
    let flow = link.flow(1);
    model::settle();
    rig.pause(&link, Delta::from_millis(1));
    flow.write(2 * LARGE).unwrap();
    rig.pause(&link, Delta::ZERO);
    loom::explore();
    link.release_region(control, &flow).unwrap();
    join([]);
    rig.finish_healthy();
}

/// The peer takes its RMB back under a write from lent pages, which the device still reads.
pub(crate) fn loan() {
    let (rig, link) = link_with(|setup| setup.profile.coherent = true);
    let flow = link.flow(1);
    model::start_exploring();
    flow.lend(5_000).unwrap();
    flow.revoke();
    join([]);
    rig.finish_healthy();
}

/// A link closes on a write that is held, under a writer that then waits, and under LLC.
pub(crate) fn close_held() {
    let (rig, link, _) = holding_link();
    let slot = link.take(Kind::Control, true).unwrap();
    loom::explore();
    let writer = beside(&link, |link| {
        let _ = link.send_control(slot);
        let flow = link.flow(2);
        let _ = flow.write(8).and_then(|()| flow.flush());
    });
    link.close();
    join([writer]);
    rig.finish();
}

/// A socket writes and closes while its link settles, and it moves to another.
pub(crate) fn moving() {
    let (rig, link) = link_with(|setup| setup.links = 2);
    let (flow, spare) = (link.flow(1), rig.link(1));
    rig.fails_over.set(true);
    model::start_exploring();
    let writer = beside(&link, |link| {
        link.flow(1).write(8).unwrap();
        link.flow(1).flush().unwrap();
    });
    link.settle();
    flow.move_to(spare);
    join([writer]);
    rig.finish_healthy();
}

/// A connection moves to a link that settles or closes just then, and must not be left on it.
pub(crate) fn attach() {
    let (rig, first) = link_with(|setup| setup.links = 2);
    let (flow, link) = (first.flow(1), rig.link(1));
    first.settle();
    model::start_exploring();
    let mover = beside(&first, {
        let (flow, link) = (flow.clone(), link.clone());
        move |_| flow.move_to(link)
    });
    link.settle();
    link.close();
    join([mover]);
    assert!(
        flow.connection().is_quiet(),
        "it waits for a link that has ended"
    );
    rig.finish();
}

/// A validation, and the message after it, overtake the one that it names on the other link.
pub(crate) fn two_links() {
    let (rig, old) = link_with(|setup| setup.links = 2);
    let (flow, new) = (old.flow(1), rig.link(1));
    let [first, second] = [10, 10].map(|len| flow.remote.borrow_mut().send(len));
    let validation = Cdc {
        flags: Flags::VALIDATION,
        ..first
    };
    rig.peer_says(&new, validation);
    model::start_exploring();
    rig.peer_says(&old, first);
    rig.peer_says(&new, second);
    join([]);
    assert_eq!(flow.news.get().produced, second.produced, "news was lost");
    rig.finish_healthy();
}
