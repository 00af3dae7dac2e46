// SPDX-License-Identifier: GPL-2.0

//! Whole links under random work, faults and schedules.

use crate::{
    conn::cdc::Flags,
    flow::Flow,
    link::connection::Limits,
    monitor::Counter,
    rig::{
        Rig,
        Setup,
        BUSY_FLOWS,
        ENDLESS_RMB,
        HEAD,
        PERIOD, //
    },
    sizes::{
        refill_threshold,
        Sizes, //
    },
    tx::Kind,
    witness::Link, //
};
use kernel::{
    bindings,
    model::{
        self,
        Fault,
        Profile,
        Random,
        Task,
        WaitQueue, //
    },
    prelude::*,
    time::Delta, //
};
use std::rc::Rc;

pub(crate) fn random_setup(random: &Random) -> Setup {
    Setup {
        profile: Profile {
            driver: random.pick(&[
                bindings::rdma_driver_id_RDMA_DRIVER_MLX5,
                bindings::rdma_driver_id_RDMA_DRIVER_HNS,
                bindings::rdma_driver_id_RDMA_DRIVER_BNXT_RE,
            ]),
            max_inline: random.pick(&[0, 64, 256]),
            recv_segments: random.pick(&[1, 2, 2]),
            coherent: random.one_in(3),
            moderates: random.one_in(3),
        },
        sizes: Sizes {
            slots: random.pick(&[2, 2, 3, 8, 64]),
            requests: random.pick(&[10, 11, 22, 127]),
            receives: random.pick(&[2, 3, 8, 100]),
            long_messages: random.one_in(2),
        },
        shared: random.one_in(3).then(|| random.pick(&[2, 5, 16, 80])),
        links: random.pick(&[1, 1, 2]),
        watchdog: true,
        has_spare: random.one_in(2),
        deferral: random.one_in(2).then_some(Delta::from_micros(20)),
        rmb: random.pick(&[16 << 10, 256 << 10, ENDLESS_RMB, ENDLESS_RMB]),
        period: (!random.one_in(4)).then_some(PERIOD),
        limits: Limits {
            buffered: random.pick(&[16 << 10, 4 << 20]),
            unsent: random.pick(&[0, 20_000, u32::MAX, u32::MAX]),
        },
        most_pages: random.pick(&[0, 9, u32::MAX, u32::MAX]),
        ..Setup::default()
    }
}

fn random_rig(random: &Random, setup: Setup) -> Rc<Rig> {
    let rig = Rig::new(setup);
    if random.one_in(4) {
        rig.make_busy(&rig.link(0));
    }
    if random.one_in(3) {
        rig.slow_down(1);
    }
    rig
}

/// Lets other tasks get on, without waiting for them to rest.
pub(crate) fn dawdle(steps: usize) {
    let nothing = WaitQueue::new("nothing");
    (0..steps).for_each(|_| nothing.step());
}

pub(crate) fn task(
    random: &Random,
    link: &Rc<Link>,
    body: impl FnOnce(&Random, &Link) + 'static,
) -> Task {
    let (random, link) = (Random::new(random.bits()), link.clone());
    model::spawn(move || body(&random, &link))
}

/// What the senders of a link have in common for a while.
#[derive(Clone, Copy)]
struct Load {
    flows: u32,
    sizes: &'static [u32],
    long_messages: bool,
}

/// Does one thing that a sender does.
fn act(random: &Random, link: &Link, load: Load) -> Result {
    let (flow, len) = (
        link.flow(random.within(1..=load.flows)),
        random.pick(load.sizes),
    );
    let take = |kind| link.take(kind, false);
    match random.below(70) {
        0 => link.register(),
        1 => link.send_last(take(random.pick(&[Kind::Data, Kind::Control]))?),
        2 if load.flows > 1 => link.release_region(take(Kind::Control)?, &flow),
        3 | 4 => link.ping(),
        5 if load.long_messages => link.send_control(take(Kind::Long)?),
        6 | 7 => take(Kind::Data).map(|slot| link.give_back(slot)),
        _ => use_socket(random, &flow, len),
    }
}

fn use_socket(random: &Random, flow: &Rc<Flow>, len: u32) -> Result {
    match random.below(16) {
        0 => flow.read(),
        1 => flow.pause(),
        2 => flow.flush()?,
        3 => flow.write_corked(len)?,
        4 | 5 => flow.lend(len)?,
        _ => flow.write(len)?,
    }
    Ok(())
}

/// Causes what a link must take in its stride.
fn meddle(random: &Random, rig: &Rig, link: &Link) {
    for _ in 0..random.below(16) {
        dawdle(random.below(100));
        match random.below(9) {
            0 => model::wake_spuriously("progressed"),
            1 => model::time_out("periodic work"),
            2 => model::set_memory_short(random.one_in(2)),
            3 => link.replies.update(|replies| replies + 20),
            4 | 5 => model::expire_timers(),
            6 => {
                let prefer = !rig.is_punctual.get() && random.one_in(2);
                let (rounds, budget) = (random.within(1..=4), random.pick(&[1, 8, 64]));
                model::busy_poll(link.layer().id(), rounds, budget, prefer);
            }
            7 if !rig.is_punctual.get() => rig.nic.refused_mappings.set(random.within(0..=1)),
            _ => link.layer().wake_senders(),
        }
    }
}

fn play_peer(random: &Random, rig: &Rig, link: &Link, load: Load) {
    for nth in 0..random.pick(&[0, 3, 30, 120]) {
        let len = random.pick(&[44, HEAD, HEAD + 1, 8192]);
        match random.below(12) {
            0 => rig.peer_sends(link, 44),
            1 if load.long_messages => rig.peer_sends(link, len),
            _ => rig.peer_writes(link, 1 + nth % load.flows),
        }
    }
}

/// Runs the senders and the peer of each link for a while. A failure ends a sender if `faulty`.
fn bout(random: &Random, rig: &Rc<Rig>, faulty: bool) {
    let load = Load {
        flows: random.pick(&[1, 3, BUSY_FLOWS, BUSY_FLOWS]),
        sizes: random.pick(&[
            &[1, 100][..],
            &[100, 500, 4096, 4097],
            &[1, 100, 100, 200_000],
        ]),
        long_messages: rig.setup.sizes.long_messages,
    };
    let mut tasks = Vec::new();
    for link in rig.links() {
        (1..=load.flows).for_each(|number| drop(link.flow(number)));
        for _ in 0..random.below(5) {
            tasks.push(task(random, &link, move |random, link| {
                let acts = random.pick(&[2, 10, 60]);
                let outcome = (0..random.below(acts)).try_for_each(|_| act(random, link, load));
                assert!(faulty || outcome.is_ok(), "a sender got {outcome:?}");
            }));
        }
        let (peer, meddler) = (rig.clone(), rig.clone());
        tasks.push(task(random, &link, move |random, link| {
            play_peer(random, &peer, link, load)
        }));
        tasks.push(task(random, &link, move |random, link| {
            meddle(random, &meddler, link)
        }));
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
    rig.rest();
}

fn check_ring_is_full(rig: &Rig, link: &Link) {
    let own = link.layer().snapshot().recv_buffers;
    let buffers = rig.setup.shared.unwrap_or(own) as usize;
    let missing = buffers - rig.nic.posted_receives(link.qp);
    assert!(
        missing < refill_threshold(buffers),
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
        assert_eq!(counters.get(counter), seen, "counter {}", counter as usize);
    }
}

/// Every message gets through with no time-out, and the counters agree with the device.
pub(crate) fn healthy(random: Random) {
    let rig = random_rig(&random, random_setup(&random));
    for _ in 0..2 {
        bout(&random, &rig, false);
        for link in rig.links() {
            link.check_healthy();
            check_ring_is_full(&rig, &link);
        }
        check_counters(&rig);
        // Long enough for the watchdog to trim, or for it to do so during the next bout.
        let idle = random.pick(&[0, 2_100, 7_000]);
        model::sleep(Delta::from_millis(idle));
        let is_kept = idle == 7_000 && model::pages_in_use() != 0;
        assert!(!is_kept, "an idle connection has pages");
    }
    rig.finish();
}

/// Whatever the device does, and whenever a link closes, each message has its one handler call.
pub(crate) fn faults(random: Random) {
    let rig = random_rig(&random, random_setup(&random));
    rig.is_punctual.set(false);
    for _ in 0..random.pick(&[0, 1, 1, 1, 2, 3]) {
        let chances = random.pick(&[1, 10, 100]);
        rig.nic
            .plan(random.pick(&Fault::ALL), random.below(chances) as u32);
    }
    bout(&random, &rig, true);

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
    assert!(
        !(is_sound && struck.contains(&Fault::RefuseReceive)),
        "new links would get a ring that may be empty"
    );
    if is_sound && !struck.contains(&Fault::LoseCompletion) {
        check_ring_is_full(&rig, &rig.link(0));
    }
    rig.finish();
}

/// A link fails or is given up under writers, whose data all arrives on the spare.
pub(crate) fn failover(random: Random) {
    let setup = Setup {
        links: 2,
        ..random_setup(&random)
    };
    let rig = random_rig(&random, setup);
    let (link, spare) = (rig.link(0), rig.link(1));
    rig.is_punctual.set(false);
    rig.fails_over.set(true);
    let writer = |number| {
        let flow = link.flow(number);
        task(&random, &link, move |random, _| {
            for _ in 0..random.below(20) {
                use_socket(random, &flow, random.pick(&[1, 100, 5_000, 50_000])).unwrap();
            }
            flow.flush().unwrap();
        })
    };
    let writers: Vec<_> = (1..=random.within(1..=3)).map(writer).collect();

    dawdle(random.below(1_000));
    if random.one_in(2) {
        // Settling runs out of time, and closes the link.
        model::allow_timeouts();
        rig.pause(&link, Delta::from_secs(1));
    }
    link.settle();
    for flow in link.flows() {
        flow.move_to(spare.clone());
    }
    writers.iter().for_each(Task::join);
    rig.rest();
    spare.check_healthy();
    rig.finish();
}

/// Data fills the send queue of a stalled wire. LLC and a registration must still find room.
pub(crate) fn full_queue(random: Random) {
    let mut sizes = Sizes::exactly(30, 2, true);
    sizes.requests = random.within(10..=30);
    let rig = Rig::new(Setup {
        sizes,
        ..Setup::default()
    });
    let link = rig.link(0);
    rig.pause(&link, Delta::from_millis(100));

    for flow in (1..=30).map(|number| link.flow(number)) {
        match random.one_in(3) {
            true => flow.connection().tell(Flags::NONE),
            false => flow.write(1).unwrap(),
        }
    }
    let before = rig.nic.totals();
    for kind in [Kind::Control, Kind::Long] {
        link.send_control(link.take(kind, true).unwrap()).unwrap();
    }
    let registrar = task(&random, &link, |_, link| {
        assert!(link.register().is_ok() || link.has_ended())
    });
    model::settle();
    let after = rig.nic.totals();
    let posted = (
        after.send_requests - before.send_requests,
        after.reg_requests,
    );
    assert_eq!(posted, (2, 1), "data left no room");

    // More finds no room, and must have its handler call even if the link closes first.
    while let Ok(slot) = link.take(Kind::Data, true) {
        link.send_control(slot).unwrap();
    }
    if random.one_in(2) {
        link.close();
        registrar.join();
        return rig.finish();
    }
    registrar.join();
    rig.rest();
    rig.finish_healthy();
}
