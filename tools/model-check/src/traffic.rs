// SPDX-License-Identifier: GPL-2.0

//! Whole links under random work, faults and schedules.

use crate::{
    batching::BUSY_FLOWS,
    counters::Counter,
    rig::{
        Rig,
        Setup,
        CDC,
        LLC, //
    },
    sizes::{
        refill_batch,
        Depth,
        Sizes, //
    },
    slot::Kind,
    witness::{
        Link,
        Shape, //
    }, //
};
use kernel::{
    model::{
        self,
        Fault,
        Profile,
        Random,
        Task,
        WaitQueue, //
    },
    prelude::*, //
};
use std::rc::Rc;

/// Sends from so many connections that the link begins to batch.
pub(crate) fn make_busy(link: &Link) {
    for flow in 0..64 {
        let slot = link.take(Kind::Shared, false).unwrap();
        link.send(
            slot,
            Shape {
                flow,
                writes: [0; 2],
            },
        )
        .unwrap();
    }
    model::settle();
}

pub(crate) fn random_setup(random: &Random) -> Setup {
    let depth = |room: &[u32]| {
        let least = random.pick(&[2, 2, 3, 8, 16]);
        let most = least + random.pick(room);
        Depth { least, most }
    };
    Setup {
        profile: Profile {
            max_inline: random.pick(&[0, 64]),
            moderates: random.one_in(2),
        },
        sizes: Sizes {
            slots: depth(&[0, 0, 1, 60]),
            receives: depth(&[0, 5, 120]),
        },
        long_messages: random.one_in(2),
        shared: random.one_in(3).then(|| random.pick(&[2, 5, 16, 80])),
        links: random.pick(&[1, 1, 2]),
        chores: true,
        ..Setup::default()
    }
}

/// Lets other tasks get on, without waiting for them to rest.
fn dawdle(steps: usize) {
    let nothing = WaitQueue::new("nothing");
    (0..steps).for_each(|_| nothing.step());
}

fn task(random: &Random, link: &Rc<Link>, body: impl FnOnce(&Random, &Link) + 'static) -> Task {
    let (random, link) = (Random::new(random.bits()), link.clone());
    model::spawn(move || body(&random, &link))
}

/// Does one thing that a sender does.
fn act(random: &Random, link: &Link, setup: Setup, flows: u32) -> Result {
    let shape = || Shape {
        flow: random.within(1..=flows) as u8,
        writes: [(); 2].map(|()| random.pick(&[0, 0, 1, 100, 100, 100, 100, 5000])),
    };
    let message_only = Shape::default();
    match random.below(40) {
        0 => link.register(),
        1 => link.send_and_wait(link.take(Kind::Shared, false)?, shape()),
        2 => link.send_and_wait(link.take(Kind::Control, false)?, message_only),
        3 => link
            .send(link.take(Kind::Control, false)?, message_only)
            .map(drop),
        4 if setup.long_messages => link
            .send(link.take(Kind::Long, false)?, message_only)
            .map(drop),
        5 | 6 => link
            .take(Kind::Shared, false)
            .map(|slot| link.give_back(slot)),
        7..=10 => match link.take(Kind::Shared, true) {
            Err(EBUSY) => Ok(()),
            slot => link.send(slot?, shape()).map(drop),
        },
        _ => link
            .send(link.take(Kind::Shared, false)?, shape())
            .map(drop),
    }
}

/// Causes what a link must take in its stride.
fn meddle(random: &Random, link: &Link) {
    for _ in 0..random.below(12) {
        dawdle(random.below(100));
        match random.below(5) {
            0 => model::wake_spuriously(random.pick(&["short_slot_freed", "progressed"])),
            1 => model::time_out("periodic work"),
            2 => model::set_memory_short(random.one_in(2)),
            3 => link.replies.update(|replies| replies + 10),
            _ => link.engine().wake_senders(),
        }
    }
}

/// Runs the senders and the peer of each link for a while. A failure ends a sender if `faulty`.
fn bout(random: &Random, rig: &Rc<Rig>, setup: Setup, faulty: bool) {
    let (mut tasks, flows) = (Vec::new(), random.pick(&[1, 60, 60]));
    for link in rig.links() {
        for _ in 0..random.within(1..=4) {
            tasks.push(task(random, &link, move |random, link| {
                let outcome =
                    (0..random.below(60)).try_for_each(|_| act(random, link, setup, flows));
                assert!(faulty || outcome.is_ok(), "a sender got {outcome:?}");
            }));
        }
        let peer = rig.clone();
        tasks.push(task(random, &link, move |random, link| {
            for _ in 0..random.pick(&[0, 3, 30, 120]) {
                peer.peer_sends(link, random.pick(&[CDC, CDC, LLC]), random.bits() as u32);
            }
        }));
        tasks.push(task(random, &link, meddle));
        if faulty && random.one_in(3) {
            tasks.push(task(random, &link, |random, link| {
                dawdle(random.below(500));
                match random.one_in(2) {
                    true => link.close(),
                    false => link.settle(),
                }
            }));
        }
    }
    tasks.iter().for_each(Task::join);
    model::settle();
}

fn check_ring_is_full(rig: &Rig, link: &Link, setup: Setup) {
    let buffers = setup.shared.unwrap_or(link.engine().gauges().recv_buffers) as usize;
    let missing = buffers - rig.nic.posted_receives(link.qp);
    assert!(
        missing < refill_batch(buffers),
        "{missing} of {buffers} receives are not posted"
    );
}

fn check_counters(rig: &Rig) {
    let (counters, device) = (rig.counters(), rig.nic.totals());
    for (counter, seen) in [
        (Counter::SendRequests, device.send_requests),
        (Counter::WriteRequests, device.write_requests),
        (Counter::RegRequests, device.reg_requests),
        (Counter::RecvRequests, device.recv_requests),
        (Counter::SendDoorbells, device.send_doorbells),
        (Counter::SendCompletions, device.send_doorbells),
        (Counter::RecvDoorbells, device.recv_doorbells),
        (Counter::Interrupts, device.interrupts),
        (Counter::Polls, device.polls),
        (Counter::Arms, device.arms),
        (Counter::StrayCompletions, 0),
    ] {
        assert_eq!(
            counters.get(counter),
            seen,
            "counter {} of\n{counters}",
            counter as usize
        );
    }
}

/// Every message gets through with no time-out, and the counters agree with the device.
pub(crate) fn healthy(random: Random) {
    let setup = random_setup(&random);
    let rig = Rig::new(setup);
    for _ in 0..2 {
        bout(&random, &rig, setup, false);
        for link in rig.links() {
            link.check_healthy();
            check_ring_is_full(&rig, &link, setup);
        }
        check_counters(&rig);
        // Long enough for the chores to trim, or for them to do so during the next bout.
        model::sleep(random.pick(&[2_100, 6_000]));
    }
    rig.finish();
}

/// Whatever the device does, and whenever a link closes, each message has its one handler call.
pub(crate) fn faults(random: Random) {
    let setup = random_setup(&random);
    let rig = Rig::new(setup);
    if random.one_in(2) {
        make_busy(&rig.link(0));
    }
    for _ in 0..random.pick(&[0, 1, 1, 1, 2, 3]) {
        let chances = random.pick(&[1, 10, 100]);
        rig.nic
            .plan(random.pick(&Fault::ALL), random.below(chances) as u32);
    }
    bout(&random, &rig, setup, true);

    let struck = rig.nic.struck();
    let is_down = rig.links().iter().any(|link| link.is_down.get());
    if struck.iter().all(|&fault| fault == Fault::RepeatCompletion) {
        // Sending on a closed link is no fault of the device.
        let is_closed = |link: &Rc<Link>| link.closed.get();
        assert!(
            !is_down || rig.links().iter().any(is_closed),
            "down for {struck:?}"
        );
    } else if !struck.iter().any(|fault| fault.loses_completions()) {
        assert!(is_down, "no link went down for {struck:?}");
    }

    rig.links().iter().for_each(|link| link.close());
    let struck = rig.nic.struck();
    let is_sound = rig
        .ring
        .borrow()
        .as_ref()
        .is_some_and(|ring| !ring.is_spoiled());
    if is_sound
        && !struck.contains(&Fault::LoseCompletion)
        && !struck.contains(&Fault::RefuseReceive)
    {
        check_ring_is_full(&rig, &rig.link(0), setup);
    }
    rig.finish();
}

/// Every slot carries the most that it can while registrations go on. The queue must have room.
pub(crate) fn full_queue(random: Random) {
    let rig = Rig::new(Setup {
        long_messages: true,
        ..Setup::default()
    });
    let link = rig.link(0);
    make_busy(&link);

    let mut tasks = Vec::new();
    for kind in [Kind::Shared, Kind::Shared, Kind::Control, Kind::Long] {
        tasks.push(task(&random, &link, move |_, link| {
            let writes = [u32::from(kind == Kind::Shared); 2];
            for flow in 0..30 {
                let slot = link.take(kind, false).unwrap();
                link.send(slot, Shape { flow, writes }).unwrap();
            }
        }));
    }
    (0..30).for_each(|_| link.register().unwrap());
    tasks.iter().for_each(Task::join);
    model::settle();
    link.check_healthy();
    rig.finish();
}

/// A link that makes connections waits for LLC replies, so it must not count as busy.
pub(crate) fn churn(_: Random) {
    let rig = Rig::new(Setup::default());
    let link = rig.link(0);
    let flows = || {
        let gauges = link.engine().gauges();
        let found = gauges.named().find(|(name, _)| *name == "active_flows");
        found.unwrap().1
    };
    make_busy(&link);
    assert!(flows() >= BUSY_FLOWS);
    let slot = link.take(Kind::Control, false).unwrap();
    link.send_and_wait(slot, Shape::default()).unwrap();
    assert_eq!(flows(), 0);
    rig.finish();
}
