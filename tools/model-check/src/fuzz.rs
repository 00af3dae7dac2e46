// SPDX-License-Identifier: GPL-2.0

//! Whatever a peer may send to a link.

use crate::{
    monitor::Counter,
    rig::{
        Rig,
        Routing,
        Setup,
        HEAD, //
    },
    traffic::random_setup, //
};
use kernel::{
    bindings::ib_wc,
    model::{
        self,
        Random, //
    },
    prelude::*, //
};

/// A completion of `id` that is as likely to succeed as not, with noise in every other field.
pub(crate) fn entry(random: &Random, id: u64, len: u32) -> ib_wc {
    let mut entry: ib_wc = pin_init::zeroed();
    entry.__bindgen_anon_1.wr_id = id;
    entry.status = random.pick(&[0, 0, random.within(1..=30), random.bits() as u32]);
    (entry.opcode, entry.byte_len) = (random.bits() as u32, len);
    (entry.qp, entry.src_qp) = (random.bits() as *mut _, random.bits() as u32);
    entry
}

/// Random routes and messages, among completions of no request, on a link that must stay up.
pub(crate) fn dispatch(random: Random) {
    let mut setup = Setup {
        links: 1,
        ..random_setup(&random)
    };
    let capacity = if setup.sizes.long_messages || setup.shared.is_some() {
        8192
    } else {
        48
    };
    let length = || {
        random.pick(&[
            0,
            1,
            44,
            HEAD.min(capacity),
            capacity,
            random.below(capacity),
        ])
    };
    let rule = |_| {
        let message_type = random.pick(&[0, 255, random.bits() as u8, random.bits() as u8]);
        (message_type, length()..=length())
    };
    setup.routes = Routing::new((0..random.within(1..=20)).map(rule).collect());
    let rig = Rig::new(setup);
    let (link, rules) = (rig.link(0), &setup.routes.rules);

    let mut strays = 0;
    for _ in 0..200 {
        let (message_type, lengths) = &rules[random.below(rules.len())];
        let edge = random.pick(&[*lengths.start(), *lengths.end(), length()]);
        let len = edge.saturating_add_signed(random.pick(&[-1, 0, 0, 1]));
        let mut message = random.bytes(len.min(capacity));
        if let Some(first) = message.first_mut().filter(|_| !random.one_in(4)) {
            *first = *message_type;
        }
        rig.nic.peer_sends(link.qp, message);

        if random.one_in(10) {
            // No queue has so high a serial number.
            let id = random.bits() | 1 << 63;
            rig.nic.make_up(
                link.qp,
                random.one_in(2),
                entry(&random, id, length() as u32),
            );
            strays += 1;
        }
    }
    // The send CQ is polled only while it owes a completion.
    link.ping().unwrap();
    model::settle();

    link.check_healthy();
    let counters = rig.counters();
    let dropped = [Counter::RxUnknownType, Counter::RxBadLength].map(|c| counters.get(c));
    assert_eq!(dropped, link.unrouted.borrow()[..2]);
    assert_eq!(counters.get(Counter::StrayCompletions), strays);
    assert_eq!(counters.get(Counter::RecvCompletions), 200);
    rig.finish();
}
