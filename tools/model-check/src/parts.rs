// SPDX-License-Identifier: GPL-2.0

//! The parts that need no device, each beside a simpler thing that must behave the same.

use crate::{
    conn::table::{
        Table,
        MOST_CONNECTIONS, //
    },
    monitor::{
        Counter,
        Counters, //
    },
    sizes::{
        shared_depth,
        Depth,
        Sizes, //
    },
    tx::{
        lanes::Lanes,
        pool::{
            Indexed,
            Pool, //
        }, //
    }, //
};
use kernel::{
    ib::{
        Capabilities,
        Status, //
    },
    model::Random,
    prelude::*,
    sync::Arc, //
};
use std::collections::BTreeSet;

impl Indexed for usize {
    fn index(&self) -> usize {
        *self
    }
}

/// A set of free items.
pub(crate) fn pool(random: Random) {
    let len = random.pick(&[0, 1, 3, 70]);
    let mut pool = Pool::new(len, Ok).unwrap();
    let (mut free, mut taken): (BTreeSet<_>, _) = ((0..len).collect(), Vec::new());

    for _ in 0..300 {
        if taken.is_empty() || !random.one_in(3) {
            let item = pool.take();
            assert_eq!(item, free.pop_first());
            taken.extend(item);
        } else {
            let item = taken.swap_remove(random.below(taken.len()));
            free.insert(item);
            (0..2).for_each(|_| pool.put(item));
        }
        assert_eq!((pool.len(), pool.in_use()), (len, taken.len()));
    }
}

/// Connections with long writes get equal turns. Newcomers neither starve them, nor wait for them.
pub(crate) fn lanes(random: Random) {
    const NEWCOMER: usize = usize::MAX;
    let mut turns = vec![0; random.within(1..=8) as usize];
    let mut lanes = Lanes::new(8).unwrap();
    (0..turns.len()).for_each(|bulk| lanes.push_again(bulk).unwrap());
    let (most_writes, mut writes) = (random.within(1..=4), 0u32);

    for _ in 0..200 {
        lanes.push(NEWCOMER).unwrap();
        lanes.release();
        let mut passed = 0;
        loop {
            let turn = lanes.next(writes < most_writes, writes != 0).unwrap();
            if turn.connection == NEWCOMER {
                break;
            }
            (writes, passed) = (writes + 1, passed + 1);
            turns[turn.connection] += 1;
            lanes.push_again(turn.connection).unwrap();
        }
        assert!(passed <= 1, "a newcomer waited for {passed} long writes");
        writes = writes.saturating_sub(random.within(0..=2));
    }
    let (least, most) = (turns.iter().min().unwrap(), turns.iter().max().unwrap());
    assert!(*least != 0 && most - least <= 1, "unfair shares: {turns:?}");
}

/// A set of tokens, many of which have the same low bits.
pub(crate) fn table(random: Random) {
    let table = Arc::pin_init(Table::new(), GFP_KERNEL).unwrap();
    let (mut tokens, range) = (BTreeSet::new(), random.pick(&[8, 2000]));
    for _ in 0..2_000 {
        let token = random.within(0..=range) << random.pick(&[0, 16]);
        let known = tokens.get(&token).copied();
        assert_eq!(table.get(token).map(|found| *found), known);
        if random.one_in(3) {
            assert_eq!(table.remove(token).map(|found| *found), known);
            tokens.remove(&token);
        } else if table
            .insert(token, Arc::new(token, GFP_KERNEL).unwrap())
            .is_ok()
        {
            assert!(tokens.insert(token) && tokens.len() <= MOST_CONNECTIONS);
        } else {
            assert!(known.is_some() || tokens.len() == MOST_CONNECTIONS);
        }
    }
    assert!(table.iter().map(|found| *found).eq(tokens));
}

/// Wide sums, of which counters keep the low 64 bits.
pub(crate) fn counters(random: Random) {
    let (mut total, mut polls, mut micros, mut waits) = (Counters::new(), 0u128, 0u128, 0);
    for _ in 0..20 {
        let mut part = Counters::new();
        for _ in 0..random.within(1..=4) {
            let amount = random.pick(&[0, 1, u64::MAX, random.bits() >> random.below(64)]);
            part.add(Counter::Polls, amount);
            part.count(Counter::Polls);
            part.count_wait(amount);
            part.count_error(Status::FLUSHED);
            polls += u128::from(amount) + 1;
            micros += u128::from(amount);
            waits += 1;
        }
        total.merge(&part);
    }

    let sum = |prefix: &str| -> u64 {
        let named = total.values().enumerate().filter(|&(index, value)| {
            Counters::name(index, value).is_some_and(|name| name.to_string().starts_with(prefix))
        });
        named.map(|(_, value)| value).sum()
    };
    assert_eq!(
        (sum("polls"), sum("slot_wait_us")),
        (polls as u64, micros as u64)
    );
    assert_eq!(sum("slot_wait_le_") + sum("slot_wait_inf"), waits);
    assert_eq!(sum("error_flushed"), waits);
}

/// The sizes fit the device, are cut only if they must be, and are refused only if none would fit.
pub(crate) fn sizes(random: Random) {
    let limit = || (random.bits() as u32) >> random.below(32);
    let device = Capabilities {
        max_queue_depth: limit(),
        max_cq_entries: limit(),
        max_srq_depth: limit(),
        ..Capabilities::default()
    };
    let value = || random.pick(&[2, 2048, random.within(2..=2048)]);
    let [slots, receives] = [value(), value()].map(|value| Depth {
        value,
        chosen: random.one_in(2),
    });
    let wanted = Sizes::new(slots, receives, random.one_in(2), random.one_in(2));
    // Two writes and a message a slot, and room for LLC and registrations.
    assert!(wanted.requests >= 3 * slots.value + 4 && wanted.receives >= receives.value);
    assert!(!slots.chosen || wanted.slots == slots.value);
    assert!(!receives.chosen || wanted.receives == receives.value);

    let room = device.max_queue_depth.min(device.max_cq_entries);
    let Ok(sizes) = wanted.fit(&device) else {
        return assert!(room < 10, "{device:?} was refused");
    };
    assert!(sizes.requests >= 10 && sizes.receives >= 2);
    assert!(sizes.requests.max(sizes.receives) <= room);
    assert!(sizes == wanted || wanted.requests.max(wanted.receives) > room);

    // A link must be able to take the whole of a shared ring.
    if let Some(receives) = shared_depth(value(), &device) {
        assert!(receives <= device.max_srq_depth);
        let sizes = Sizes { receives, ..wanted }.fit(&device).unwrap();
        assert_eq!(sizes.receives, receives);
    }
}
