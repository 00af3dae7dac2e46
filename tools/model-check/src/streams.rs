// SPDX-License-Identifier: GPL-2.0

//! Two transports beside two plain byte streams, over links that fail in every way that they can.
//!
//! The reader gets exactly the bytes, or a reset for which there is a cause.

mod end;

use crate::conn::{
    cdc::{
        Cdc,
        Flags, //
    },
    cursor::{
        Cursor,
        Rmb, //
    }, //
};
use end::End;
use kernel::{
    model::{
        self,
        Random, //
    },
    time::Delta, //
};

struct Pair<'a> {
    random: &'a Random,
    ends: [End; 2],
    /// The CQs of links that have failed are not polled for now.
    is_lagging: bool,
}

impl<'a> Pair<'a> {
    fn new(random: &'a Random, sizes: &[u32]) -> Self {
        let [a, b] = [(); 2].map(|()| Rmb::new(random.pick(sizes)).unwrap());
        let ends = [End::new(1, a, b), End::new(2, b, a)];
        let is_lagging = false;
        Self {
            random,
            ends,
            is_lagging,
        }
    }

    fn either(&mut self) -> (&mut End, &mut End) {
        let [a, b] = &mut self.ends;
        match self.random.one_in(2) {
            true => (a, b),
            false => (b, a),
        }
    }

    /// Has a program, a link or a device take one step.
    fn step(&mut self, rarity: usize) {
        let (random, is_lagging) = (self.random, self.is_lagging);
        let (end, peer) = self.either();
        match random.below(20) {
            0..=2 => end.write(random, peer.size()),
            3 | 4 => end.read(random.within(1..=end.size()).into()),
            5..=8 => end.serve(random),
            9..=13 => end.carry(peer),
            14 | 15 => end.complete(),
            16..=18 if is_lagging => end.deliver(peer.link, peer),
            16..=18 => end.deliver(random.below(peer.link + 1), peer),
            _ => match random.below(rarity) {
                0 | 1 => end.trim(),
                2 | 3 => end.reclaim(),
                4 => end.shut(random.pick(&[Flags::DONE_WRITING, Flags::CLOSED, Flags::ABORTED])),
                _ => end.push(),
            },
        }
    }

    /// Has an end leave its link, in whose CQ the peer has yet to find data that is given up.
    fn overtake(&mut self, failing: usize) {
        let [end, peer] = self.ends.get_disjoint_mut([failing, 1 - failing]).unwrap();
        end.write(self.random, peer.size());
        end.send_all(self.random, peer);
        end.trim();
        end.fail_over();
        self.is_lagging = true;
    }

    /// Lets all arrive, and has the programs read it.
    fn drain(&mut self) {
        let (random, [a, b]) = (self.random, &mut self.ends);
        let catch_up = |end: &mut End, peer: &mut End| {
            end.push();
            end.catch_up(random, peer)
        };
        let comes_to_rest = (0..1_000).any(|_| !(catch_up(a, b) | catch_up(b, a)));
        assert!(comes_to_rest, "the messages never end");
    }

    fn finish(mut self) {
        self.drain();
        self.ends.iter_mut().for_each(End::hear_of_move);
        self.drain();
        model::sleep(Delta::from_secs(1));
        self.ends.iter_mut().for_each(End::check_order);
        let [a, b] = &self.ends;
        a.check_against(b);
        b.check_against(a);
        self.ends.into_iter().for_each(End::close);
        assert_eq!(model::pages_in_use(), 0, "pages leaked");
    }
}

const SIZES: &[u32] = &[4, 8, 64, 64, 16 << 10];

/// Corks, urgent bytes, loans, trims and closes on links that work.
pub(crate) fn healthy(random: Random) {
    let mut pair = Pair::new(&random, SIZES);
    let rarity = random.pick(&[20, 200]);
    (0..1_000).for_each(|_| pair.step(rarity));
    pair.finish();
}

/// The same, while links fail. A device may have acknowledged what it then dropped.
pub(crate) fn failover(random: Random) {
    let mut pair = Pair::new(&random, SIZES);
    let (rarity, calm) = (random.pick(&[6, 20, 1_000]), random.pick(&[10, 100]));
    for _ in 0..random.within(1..=8) {
        (0..random.below(calm)).for_each(|_| pair.step(rarity));
        let failing = random.below(2);
        pair.is_lagging = false;
        match random.below(3) {
            0 => pair.ends[failing].begin_dropping(),
            1 => pair.overtake(failing),
            _ => (),
        }
        (0..random.below(calm)).for_each(|_| pair.step(rarity));
        pair.ends[failing].fail_over();
    }
    (0..random.below(calm)).for_each(|_| pair.step(rarity));
    pair.finish();
}

/// Sequence numbers and cursors go all the way round, with a failover now and then.
pub(crate) fn wraps(random: Random) {
    let mut pair = Pair::new(&random, &[4]);
    for nth in 0..66_000 {
        let [a, b] = &mut pair.ends;
        a.copy(4, 4);
        if nth % 3_000 == 0 {
            // The other end's last data is ever longer ago.
            b.copy(u32::from(nth == 0), 4);
            a.fail_over();
            b.fail_over();
        }
        pair.drain();
    }
    pair.finish();
}

/// A peer's cursor counts if it can be true, is passed over if it is old, and else resets.
pub(crate) fn hostile(random: Random) {
    let mut pair = Pair::new(&random, SIZES);
    (0..random.below(300)).for_each(|_| pair.step(usize::MAX));
    let [end, peer] = &mut pair.ends;
    let rings = [end.size(), peer.size()].map(|size| Rmb::new(size).unwrap());

    for _ in 0..20 {
        let [read, _, announced] = end.transport.sender.positions();
        let bounds = [
            (end.received, end.read + rings[0].size()),
            (read, announced),
        ];
        let (mut is_true, mut named) = (true, [0; 2]);
        let [produced, consumed] = [0, 1].map(|which| {
            let (ring, (known, most)) = (rings[which], bounds[which]);
            let is_false = random.one_in(20);
            let position = match is_false {
                true => most + random.pick(&[1, ring.size(), 1_000 * ring.size()]),
                false => most.saturating_sub(random.below(3 * ring.size() as usize) as u64),
            };
            (is_true, named[which]) = (is_true && !is_false, position.max(known));
            match is_false && random.one_in(2) {
                true => Cursor {
                    count: random.pick(&[ring.size() as u32 + 1, u32::MAX]),
                    ..ring.cursor(known)
                },
                false => ring.cursor(position),
            }
        });
        let cdc = Cdc {
            sequence: end.transport.last_received().wrapping_add(1),
            token: 0,
            produced,
            consumed,
            flags: Flags(random.bits() as u16 & !(Flags::VALIDATION.0 | Flags::ENDINGS.0)),
        };
        let before = end.transport.news();
        let outcome = end.transport.receive(&cdc, 0);
        assert_eq!(outcome.is_ok(), is_true, "a wrong verdict on {cdc:?}");
        if !is_true {
            assert_eq!(end.transport.receive(&cdc, 0), Ok(false));
            assert_eq!(end.transport.news(), before, "a false cursor counted");
            break;
        }
        end.received = named[0];
        assert_eq!(end.transport.news().produced, rings[0].cursor(named[0]));
        assert_eq!(end.transport.sender.positions()[0], named[1]);
        end.write(&random, peer.size());
        end.serve(&random);
    }
    pair.ends.into_iter().for_each(End::close);
    assert_eq!(model::pages_in_use(), 0, "pages leaked");
}
