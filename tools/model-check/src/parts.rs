// SPDX-License-Identifier: GPL-2.0

//! The parts that need no device, each beside a simpler thing that must behave the same.

use crate::{
    batching::Batcher,
    counters::{
        Counter,
        Counters, //
    },
    fifo::Fifo,
    pool::{
        Indexed,
        Pool,
        Wake, //
    },
    sizes::{
        shared_depth,
        Depth,
        Sizes, //
    }, //
};
use kernel::{
    ib::{
        Capabilities,
        Status, //
    },
    model::Random, //
};
use std::collections::{
    BTreeSet,
    VecDeque, //
};

/// Moves the `COUNT` private positions of an empty queue, which all stand at `from`, to `to`.
///
/// Counting up to where they wrap would take too long, and the shipping files have no hook for
/// tests. `T` must be made of whole words, and no other of them may be `from`.
pub(crate) fn move_positions<const COUNT: usize, T>(queue: &mut T, from: u64, to: u64) {
    let words = (&raw mut *queue).cast::<u64>();
    let mut moved = 0;
    for index in 0..size_of::<T>() / size_of::<u64>() {
        // SAFETY: The word is within `queue`, and one that is `from` is an integer.
        unsafe {
            if words.add(index).read_volatile() == from {
                words.add(index).write(to);
                moved += 1;
            }
        }
    }
    assert_eq!(moved, COUNT, "the queue has other positions than it had");
}

impl Indexed for usize {
    fn index(&self) -> usize {
        *self
    }
}

/// A set of free items, and a count of those who wait.
pub(crate) fn pool(random: Random) {
    let least = random.below(4);
    let most = least + random.below(4);
    let mut pool = Pool::new(least, most, Ok).unwrap();
    let (mut free, mut taken): (BTreeSet<_>, _) = ((0..least).collect(), Vec::new());
    let mut waiters = 0;

    for _ in 0..300 {
        match random.below(8) {
            0 | 1 => {
                let item = pool.take();
                let is_spare = free.len() > waiters;
                assert_eq!(item, is_spare.then(|| free.pop_first()).flatten());
                let len = free.len() + taken.len();
                let item = item.or_else(|| {
                    let grown = pool.grow(Ok);
                    assert_eq!(grown, (len < most && free.len() >= waiters).then_some(len));
                    grown
                });
                taken.extend(item);
                if item.is_none() {
                    pool.start_waiting();
                    waiters += 1;
                }
            }
            2 | 3 if !taken.is_empty() => {
                let item = taken.swap_remove(random.below(taken.len()));
                assert_eq!(pool.put(item) == Wake::One, waiters > free.len());
                free.insert(item);
                assert_eq!(pool.put(item), Wake::Nobody, "an item came back twice");
            }
            4 | 5 if waiters > 0 => {
                let item = pool.take_promised();
                assert_eq!(item, free.pop_first());
                waiters -= usize::from(item.is_some());
                taken.extend(item);
            }
            6 if waiters > 0 => {
                waiters -= 1;
                let is_owed = waiters > 0 && !free.is_empty();
                assert_eq!(pool.stop_waiting() == Wake::One, is_owed);
            }
            7 => {
                let promised = waiters.min(free.len());
                pool.trim();
                free.retain(|&item| item < pool.len());
                assert!(pool.len() >= least && free.len() >= promised);
            }
            _ => (),
        }
        assert_eq!(
            (pool.len(), pool.in_use()),
            (free.len() + taken.len(), taken.len())
        );
    }
}

/// A `VecDeque`, across the wrap of the positions.
pub(crate) fn fifo(random: Random) {
    const BEFORE: u64 = 77;
    let capacity = random.within(1..=20) as usize;
    let (mut fifo, mut plain) = (Fifo::new(capacity).unwrap(), VecDeque::new());
    for item in 0..BEFORE {
        assert_eq!((fifo.push(item), fifo.pop()), (Ok(()), Some(item)));
    }
    move_positions::<2, _>(&mut fifo, BEFORE, u64::MAX - random.below(40) as u64);

    for item in 0..400 {
        if random.one_in(2) {
            assert_eq!(fifo.pop(), plain.pop_front());
        } else if fifo.push(item).is_ok() {
            plain.push_back(item);
        } else {
            assert!(plain.len() >= capacity);
        }
    }
}

/// A message waits only behind a chain in flight, on a busy link, and not behind too many.
pub(crate) fn batcher(random: Random) {
    let (mut batcher, mut waiting, mut in_flight, mut waited) = (Batcher::default(), 0, 0, false);
    let (flows, pace) = (random.pick(&[1, 11, 255]), random.pick(&[3, 100]));

    for _ in 0..1000 {
        let posts = if in_flight > 0 && random.one_in(pace) {
            in_flight -= 1;
            assert_eq!(batcher.completed(), waiting > 0);
            waiting > 0
        } else {
            let bytes = random.pick(&[0, 4096, 4096 + u64::from(random.one_in(30))]);
            let waits = batcher.holds_back(random.within(1..=flows), bytes);
            waiting += u32::from(waits);
            waited |= waits;
            assert!(!waits || (in_flight > 0 && bytes <= 4096 && waiting < 32));
            !waits
        };
        if posts {
            batcher.posted();
            (waiting, in_flight) = (0, in_flight + 1);
        }
        assert!(batcher.flows() <= flows);
    }
    assert_eq!(waited, flows == 255);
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

    let text = total.to_string();
    let sum = |prefix: &str| -> u64 {
        let lines = text.lines().filter(|line| line.starts_with(prefix));
        lines
            .filter_map(|line| line.split_once(' ')?.1.parse::<u64>().ok())
            .sum()
    };
    assert_eq!(
        (sum("polls "), sum("slot_wait_us ")),
        (polls as u64, micros as u64)
    );
    assert_eq!(sum("slot_wait_le_") + sum("slot_wait_inf "), waits);
    assert_eq!(sum("error_flushed "), waits);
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
    let depth = || random.pick(&[2, 2048, random.within(2..=2048)]);
    let wanted = Sizes {
        slots: Depth::of_slots(depth(), random.one_in(2)),
        receives: Depth::of_receives(depth(), random.one_in(2)),
    };
    // Two writes and a message a slot; an LLC message, a long one and two registrations.
    let sends = |slots: u32| 3 * slots + 4;
    let fits = |slots, receives| {
        let deepest = sends(slots).max(receives);
        deepest <= device.max_queue_depth && sends(slots) + receives <= device.max_cq_entries
    };

    let Ok(sizes) = wanted.fit(&device) else {
        return assert!(!fits(2, 2), "{device:?} was refused");
    };
    for (got, asked) in [
        (sizes.slots, wanted.slots),
        (sizes.receives, wanted.receives),
    ] {
        assert!(2 <= got.least && got.most <= asked.most);
        assert_eq!(got.least, asked.least.min(got.most));
    }
    let (slots, receives) = (sizes.slots.most, sizes.receives.most);
    assert!(sizes.send_depth() >= sends(slots));
    assert!(sizes.cq_entries() >= sizes.send_depth() + receives);
    assert!(sizes.send_depth().max(receives) <= device.max_queue_depth);
    assert!(sizes.cq_entries() <= device.max_cq_entries);
    assert!(sizes == wanted || !fits(2 * wanted.slots.most, 2 * wanted.receives.most));

    // A link must be able to take the whole of a shared ring.
    if let Some(shared) = shared_depth(depth(), &device) {
        let receives = Depth::fixed(shared);
        assert!(shared <= device.max_srq_depth);
        assert_eq!(
            Sizes { receives, ..wanted }.fit(&device).unwrap().receives,
            receives
        );
    }
}
