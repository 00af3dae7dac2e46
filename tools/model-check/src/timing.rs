// SPDX-License-Identifier: GPL-2.0

//! Who waits for how long, by the model's clock.

use crate::{
    conn::{
        cdc::{
            Cdc,
            Flags, //
        },
        cursor::Cursor, //
    },
    monitor::Counter,
    rig::{
        Rig,
        Setup,
        PERIOD, //
    },
    sizes::Sizes,
    traffic::task,
    tx::Kind, //
};
use kernel::{
    model::{
        self,
        Random,
        Task, //
    },
    time::Delta, //
};

pub(crate) fn watched(has_spare: bool) -> Setup {
    Setup {
        sizes: Sizes {
            requests: 127,
            ..Sizes::exactly(200, 8, false)
        },
        watchdog: true,
        has_spare,
        period: Some(PERIOD),
        ..Setup::default()
    }
}

fn time_of(action: impl FnOnce()) -> Delta {
    let since = model::now();
    action();
    model::now() - since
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
        link.flow(99).read();
        link.flow(99).write(100).unwrap();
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

    // A wait for the wire is cut into parts.
    model::allow_timeouts();
    let bulk = |number| {
        let flow = link.flow(number);
        task(&random, &link, move |_, _| {
            (0..100).for_each(|_| flow.write(bytes).unwrap())
        })
    };
    let senders: Vec<_> = (1..=6).map(bulk).collect();

    model::sleep(Delta::from_millis(random.within(0..=20_000).into()));
    let (slot, quiet) = (link.take(Kind::Control, false).unwrap(), link.flow(99));
    let delays = [
        time_of(|| _ = link.send_last(slot)),
        time_of(|| quiet.write(100).and_then(|()| quiet.flush()).unwrap()),
        time_of(|| link.register().unwrap()),
    ];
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
    link.ping().unwrap();
    for flow in 0..random.within(1..=20) {
        let len = random.pick(&[1, 100, 100_000]);
        link.flow(1 + flow % 4).write(len).unwrap();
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

/// A validation names a message that is late, or lost. Only the loss resets the connection.
pub(crate) fn gap(random: Random) {
    let rig = Rig::new(Setup {
        links: 2,
        ..watched(false)
    });
    let (old, new) = (rig.link(0), rig.link(1));
    let flow = new.flow(1);
    let [first, second] = [10, 10].map(|len| flow.remote.borrow_mut().send(len));
    let is_draining = random.one_in(2);
    rig.is_draining.set(is_draining);

    // Just before the watchdog's tick.
    model::sleep(Delta::from_millis(990));
    let flags = Flags::VALIDATION;
    rig.peer_says(&new, Cdc { flags, ..first });
    rig.peer_says(&new, second);
    model::sleep(Delta::from_millis(if is_draining { 9_000 } else { 50 }));
    assert_eq!(
        flow.news.get().produced,
        Cursor::default(),
        "data passed a gap"
    );
    assert!(!flow.was_reset.get(), "it was reset too soon");

    let is_lost = random.one_in(2);
    if !is_lost {
        rig.peer_says(&old, first);
    }
    model::sleep(Delta::from_secs(3));
    assert_eq!(flow.was_reset.get(), is_lost, "a wrong verdict");
    assert_eq!(flow.news.get().produced == second.produced, !is_lost);
    // What was held counts as heard.
    while rig.nic.next_arrival(new.qp).is_some() {}
    rig.finish();
}

/// The peer has filled the RMB, and a reader that has taken a little of that waits for more.
pub(crate) fn blocked_peer(random: Random) {
    const RMB: u32 = 16 << 10;
    let rig = Rig::new(Setup {
        rmb: RMB,
        ..watched(false)
    });
    let (link, count) = (rig.link(0), random.within(1..=RMB / 16));
    let flow = link.flow(1);
    let filling = flow.remote.borrow_mut().send(RMB.into());
    rig.peer_says(&link, filling);
    model::settle();

    let says_so = random.one_in(2);
    (flow.connection()).consume(Cursor { wrap: 0, count }, says_so, 1);
    model::sleep(Delta::from_millis(if says_so { 1 } else { 2_000 }));
    let confirmed = flow.remote.borrow().confirmed;
    assert_eq!(confirmed, count.into(), "the peer stays blocked");
    rig.rest();
    rig.finish_healthy();
}
