// SPDX-License-Identifier: GPL-2.0

//! What gathering costs and gains, under the loads that suit it and those that fool it.
//!
//! Each write is also held to the bounds of [`Flow::carried`].

use crate::{
    flow::Flow,
    rig::{
        Rig,
        PERIOD, //
    },
    timing::watched,
    traffic::task,
    witness::Link, //
};
use kernel::{
    model::{
        self,
        Random,
        Task, //
    },
    time::Delta, //
};
use std::rc::Rc;

/// What a system call takes.
const CALL: Delta = Delta::from_micros(1);

fn new_link() -> (Rc<Rig>, Rc<Link>) {
    let rig = Rig::new(watched(false));
    (rig.clone(), rig.link(0))
}

fn write(flow: &Flow, count: u32) {
    for _ in 0..count {
        flow.write(64).unwrap();
        model::sleep(CALL);
    }
}

fn percent_of_period(percent: u32) -> Delta {
    Delta::from_nanos(PERIOD.as_nanos() * i64::from(percent) / 100)
}

/// Ends the run, and returns how many writes waited at least for `time`, and the messages sent.
fn finish(rig: &Rig, time: Delta) -> (usize, usize) {
    rig.rest();
    let (mut late, mut messages) = (0, 0);
    for flow in rig.link(0).flows() {
        late += flow.delays.borrow().iter().filter(|&&d| d >= time).count();
        messages += flow.remote.borrow().messages as usize;
    }
    rig.finish_healthy();
    (late, messages)
}

/// A write on a quiet connection goes at once, whatever its task has done before.
pub(crate) fn lone_write(random: Random) {
    let (rig, link) = new_link();
    let flow = link.flow(1);
    for _ in 0..20 {
        let burst = random.pick(&[0, 1, 2, 8]);
        for _ in 0..random.within(1..=4) {
            write(&flow, burst);
            flow.read();
        }
        model::sleep(Delta::from_millis(random.within(5..=50).into()));
        write(&flow, 1);
        assert!(!flow.is_waiting(), "a lone write was held");
    }
    finish(&rig, PERIOD);
}

/// Tasks write, read and pause as they like. Some sockets have no period, and so never wait.
pub(crate) fn any_load(random: Random) {
    let (rig, link) = new_link();
    let flows = random.pick(&[1, 4, 16]);
    for number in 1..=flows {
        (link.flow(number).period).set((!random.one_in(8)).then_some(PERIOD));
    }
    let user = |id| {
        let rig = rig.clone();
        task(&random, &link, move |random, link| {
            let slowest = random.pick(&[2, 20, 100, 300]);
            for _ in 0..150 {
                let number = random.within(1..=flows);
                let flow = link.flow(number);
                flow.task.set(id);
                match random.below(slowest as usize / 4 + 60) {
                    0 => flow.pause(),
                    1 => flow.read(),
                    2 | 3 => rig.peer_writes(link, number),
                    _ => flow.write(random.pick(&[1, 64, 1_000])).unwrap(),
                }
                model::sleep(percent_of_period(random.within(0..=slowest)));
            }
        })
    };
    let users: Vec<_> = (1..=random.within(1..=3)).map(user).collect();
    users.iter().for_each(Task::join);
    finish(&rig, PERIOD);
}

/// Nothing waits on a link that a socket busy-polls, even if the writer's own does not.
pub(crate) fn busy_poll(random: Random) {
    let (rig, link) = new_link();
    let polling = link.flow(1);
    while !polling.was_polled.get() {
        rig.peer_writes(&link, 1);
        model::busy_poll(link.layer().id(), random.within(1..=20), 8, false);
        model::settle();
    }
    write(&link.flow(2), 100);
    assert_eq!(finish(&rig, CALL).0, 0, "a write was held");
}

/// Bursts of one length are gathered, and once that is known their last write ends the wait.
pub(crate) fn bursts(random: Random) {
    const BURSTS: usize = 50;
    let (rig, link) = new_link();
    let (flow, len) = (link.flow(1), random.within(8..=30));
    for _ in 0..BURSTS {
        write(&flow, len);
        model::sleep(PERIOD * 4);
    }
    let (late, messages) = finish(&rig, PERIOD);
    let writes = BURSTS * len as usize;
    assert!(
        messages <= writes / 3,
        "{writes} writes took {messages} messages"
    );
    assert!(
        late <= writes / 10,
        "{late} of {writes} writes waited a period"
    );
}

/// A stream's reader shares its CPU, and so stops it after each message. It is preempted once.
pub(crate) fn preempted_stream(random: Random) {
    const WRITES: u32 = 3_000;
    let (rig, link) = new_link();
    let (flow, early) = (link.flow(1), random.within(8..=20));
    let (mut gathered, mut sent) = (0, 0);
    for _ in 0..WRITES {
        write(&flow, 1);
        gathered += 1;
        if !flow.is_waiting() || (sent, gathered) == (4, early) {
            if gathered >= 8 {
                model::sleep(PERIOD * 3);
            }
            (gathered, sent) = (0, sent + 1);
        }
    }
    let (_, messages) = finish(&rig, PERIOD);
    assert!(
        messages <= WRITES as usize / 40,
        "{WRITES} writes took {messages} messages"
    );
}

/// Writes come just often enough to look like a stream, and too seldom to repay a wait.
pub(crate) fn paced_stream(random: Random) {
    const WRITES: usize = 1_000;
    let (rig, link) = new_link();
    let (flow, gap) = (link.flow(1), percent_of_period(random.within(51..=99)));
    for _ in 0..WRITES {
        flow.write(64).unwrap();
        model::sleep(gap);
    }
    let (late, _) = finish(&rig, CALL);
    assert!(late <= WRITES / 20, "{late} of {WRITES} writes were held");
}

/// No burst tells how long the next is, and the task never says that it has paused.
pub(crate) fn irregular_bursts(random: Random) {
    const BURSTS: usize = 400;
    let (rig, link) = new_link();
    let (flow, mut late) = (link.flow(1), 0);
    for _ in 0..BURSTS {
        write(&flow, random.within(1..=4));
        late += usize::from(flow.is_waiting());
        model::sleep(PERIOD * 4);
    }
    finish(&rig, PERIOD);
    assert!(late <= BURSTS / 10, "{late} of {BURSTS} bursts were held");
}

/// A server answers many connections, while others have data that is read only now and then.
pub(crate) fn stalled_readers(random: Random) {
    const ROUNDS: usize = 100;
    const ANSWERED: u32 = 8;
    let (rig, link) = new_link();
    let stalled = ANSWERED + 1..=ANSWERED + random.within(1..=4);
    let mut late = 0;
    for _ in 0..ROUNDS {
        (1..=*stalled.end()).for_each(|number| rig.peer_writes(&link, number));
        model::sleep(CALL);
        for flow in (1..=ANSWERED).map(|number| link.flow(number)) {
            flow.task.set(1);
            flow.read();
            write(&flow, 1);
        }
        link.flow(1).pause();
        model::sleep(CALL);
        late += usize::from(link.flows().iter().any(|flow| flow.is_waiting()));
        model::sleep(PERIOD * 2);
        if random.one_in(25) {
            link.flow(random.within(stalled.clone())).read();
        }
    }
    finish(&rig, PERIOD);
    assert!(late <= ROUNDS / 8, "{late} of {ROUNDS} rounds were held");
}
