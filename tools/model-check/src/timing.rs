// SPDX-License-Identifier: GPL-2.0

//! Who waits for how long, by the model's clock.

use crate::{
    link::sizes::Sizes,
    monitor::Counter,
    rig::{
        Rig,
        Setup, //
    },
    traffic::task,
    tx::Kind,
    witness::{
        Data,
        Link, //
    }, //
};
use kernel::{
    model::{
        self,
        Carried,
        Random,
        Task, //
    },
    time::Delta, //
};

fn watched(has_spare: bool) -> Setup {
    Setup {
        sizes: Sizes {
            requests: 127,
            ..Sizes::exactly(200, 8, false)
        },
        watchdog: true,
        has_spare,
        ..Setup::default()
    }
}

/// Returns how long the message that `send` sends takes to cross the wire.
fn delay_of(rig: &Rig, link: &Link, flow: u32, send: impl FnOnce()) -> Delta {
    let (since, start) = (model::now(), rig.nic.with_wire(link.qp, <[_]>::len));
    send();
    let is_it = |c: &Carried| matches!(c, Carried::Message(m) if m[4..8] == flow.to_be_bytes());
    let find = |wire: &[(Carried, Delta)]| Some(wire[start..].iter().find(|c| is_it(&c.0))?.1);
    loop {
        model::settle();
        if let Some(time) = rig.nic.with_wire(link.qp, find) {
            return time - since;
        }
    }
}

/// A lone connection is neither deferred nor held, even on a link that was busy just before.
pub(crate) fn lone_echo(random: Random) {
    let rig = Rig::new(Setup {
        deferral: Some(Delta::from_micros(20)),
        ..watched(false)
    });
    let link = rig.link(0);
    rig.make_busy(&link);
    let deferrals = link.count(Counter::Deferrals);
    assert!(deferrals != 0, "the link was not busy");

    for _ in 0..random.within(70..=140) {
        rig.peer_writes(&link, 99);
        model::sleep(Delta::from_micros(1));
        let posted = rig.nic.totals().send_requests;
        link.write(99, 100).unwrap();
        assert!(
            rig.nic.totals().send_requests > posted,
            "a lone answer was held"
        );
    }
    let deferred = link.count(Counter::Deferrals) - deferrals;
    // A round decides on its deferral before it has seen whose message it found.
    assert!(deferred <= 1, "a lone connection was deferred");
    rig.rest();
    rig.finish_healthy();
}

/// Bulk senders keep a slow wire full for longer than every time-out, beside a spare link.
///
/// The link stays up, and neither LLC nor a quiet connection waits for all that they have sent.
pub(crate) fn slow_wire(random: Random) {
    const PEERS_PATIENCE: Delta = Delta::from_secs(2);
    let rig = Rig::new(watched(true));
    let link = rig.link(0);
    // From 1 MB/s down to 250 kB/s, and 50 s in all.
    let nanos = random.within(1_000..=4_000);
    rig.slow_down(nanos.into());
    let bytes = (50_000_000_000 / 600 / u64::from(nanos)) as u32;

    // A sender waits for its slot for as long as others get theirs.
    model::allow_timeouts();
    let bulk = |flow| {
        task(&random, &link, move |_, link| {
            (0..100).for_each(|_| link.write(flow, bytes).unwrap())
        })
    };
    let quiet = link.take(Kind::Shared, true).unwrap();
    let senders: Vec<_> = (1..=6).map(bulk).collect();

    model::sleep(Delta::from_millis(random.within(0..=20_000).into()));
    let slot = link.take(Kind::Control, false).unwrap();
    let control = delay_of(&rig, &link, 0, || link.send_control(slot).unwrap());
    let data = Data::of(99, 100);
    let small = delay_of(&rig, &link, 99, || link.send(quiet, data).unwrap());
    let since = model::now();
    link.register().unwrap();
    let delays = [control, small, model::now() - since];
    assert!(
        delays.iter().all(|&d| d < PEERS_PATIENCE),
        "it waited behind data: {delays:?}"
    );

    senders.iter().for_each(Task::join);
    rig.rest();
    rig.finish_healthy();
}

/// The wire carries nothing for a while. Only a spare, or the stall time-out, ends the link.
pub(crate) fn outage(random: Random) {
    let has_spare = random.one_in(2);
    let rig = Rig::new(watched(has_spare));
    let link = rig.link(0);
    let limit = if has_spare { 3_000 } else { 30_000 };
    // The watchdog begins to count at its next tick.
    let outlasts = random.one_in(2);
    let time = if outlasts { limit - 1 } else { limit + 251 };

    model::sleep(Delta::from_millis(random.within(0..=3_000).into()));
    rig.pause(&link, Delta::from_millis(time));
    for flow in 0..random.within(1..=100) {
        link.write(flow % 4, random.pick(&[0, 100, 100_000]))
            .unwrap();
    }
    rig.rest();

    assert_eq!(link.unfinished(), 0, "a handler call is still to come");
    assert_eq!(
        link.count(Counter::SendStalls),
        u64::from(!outlasts),
        "a wrong verdict"
    );
    match outlasts {
        true => rig.finish_healthy(),
        false => rig.finish(),
    }
}
