// SPDX-License-Identifier: GPL-2.0

//! The sizes that RMBs get, over all the namespaces of a host.

use crate::{
    peer::{
        rmb::{
            extra,
            Intake,
            Memory,
            Sizes, //
        },
        table::{
            Key,
            Millis, //
        },
    },
    peers::key, //
};
use kernel::model::Random;

const KIB: u32 = 1 << 10;
const MIB: u32 = 1 << 20;
const MINUTE: Millis = 60_000;

const HEALTH_CHECK: Intake = Intake {
    bytes: 200,
    peak: 200,
    lifetime: 2,
};

/// Its reader kept up, so only the rate tells.
const TRANSFER: Intake = Intake {
    bytes: 1 << 30,
    peak: 4 * KIB,
    lifetime: 1000,
};

struct Host {
    namespaces: Vec<Sizes>,
    memory: Memory,
    now: Millis,
}

struct Connection(usize, Key, u32);

impl Host {
    fn new(namespaces: usize) -> Self {
        let (room, extra) = (1 << 40, 0);
        Self {
            namespaces: (0..namespaces).map(|_| Sizes::new().unwrap()).collect(),
            memory: Memory { room, extra },
            now: 0,
        }
    }

    fn open(&mut self, namespace: usize, key: Key) -> Connection {
        let size = self.namespaces[namespace].grant(key, self.memory, self.now);
        assert!(size.is_power_of_two() && (64 * KIB..=MIB).contains(&size));
        self.memory.extra += extra(size);
        Connection(namespace, key, size)
    }

    fn close(&mut self, Connection(namespace, key, size): Connection, intake: Intake) -> u32 {
        self.memory.extra -= extra(size);
        self.namespaces[namespace].release(key, size, intake, self.now);
        size
    }

    /// Returns the size that the connection had.
    fn serve(&mut self, key: Key, intake: Intake) -> u32 {
        let connection = self.open(0, key);
        self.close(connection, intake)
    }
}

/// Whatever came before, 10,000 connections take at most 128 KiB each, and give it all back.
pub(crate) fn idle_crowd(random: Random) {
    let (namespaces, ports) = (random.pick(&[1, 100]), random.pick(&[1, 30, 3000]));
    let mut host = Host::new(namespaces);
    let open = |host: &mut Host| {
        let key = key(1, random.within(1..=ports) as u16, random.one_in(2));
        host.open(random.below(namespaces), key)
    };
    for _ in 0..random.pick(&[0, 5000]) {
        let connection = open(&mut host);
        host.close(connection, TRANSFER);
    }
    let crowd: Vec<_> = (0..10_000).map(|_| open(&mut host)).collect();
    let close = |connection| u64::from(host.close(connection, TRANSFER));
    let total: u64 = crowd.into_iter().map(close).sum();
    assert!(total <= 10_000 * 128 * 1024, "the crowd took {total} bytes");
    assert!(open(&mut host).2 >= 256 * KIB, "the budget is still spent");
}

/// Bulk data gets the largest size, which health checks take away only slowly.
pub(crate) fn learning(random: Random) {
    let mut host = Host::new(1);
    let is_server = random.one_in(2);
    // A server's callers are one service.
    let service = || {
        key(
            if is_server { random.within(1..=99) } else { 1 },
            80,
            is_server,
        )
    };
    let full = |size| Intake {
        bytes: 1 << 24,
        peak: size,
        lifetime: 10 * MINUTE,
    };
    let bulk = random.pick(&[TRANSFER, full(256 * KIB)]);
    assert_eq!(host.serve(service(), bulk), 256 * KIB);
    assert_eq!(host.serve(key(1, 81, is_server), bulk), 256 * KIB);

    let interval = random.pick(&[500, 2000, MINUTE]);
    for _ in 0..3 {
        for _ in 0..59 * MINUTE / interval {
            host.now += interval;
            host.serve(service(), HEALTH_CHECK);
        }
        assert_eq!(host.serve(service(), bulk), MIB, "health checks shrank it");
    }

    // Much data in small pieces, as on a connection of a pool, needs no large RMB.
    let light = random.pick(&[HEALTH_CHECK, full(KIB)]);
    let mut last = MIB;
    for _ in 0..1200 {
        host.now += MINUTE;
        let size = host.serve(service(), light);
        assert!(size == last || size == last / 2);
        last = size;
    }
    assert_eq!(last, 64 * KIB);
    for size in [64 * KIB, 256 * KIB, MIB] {
        assert_eq!(host.serve(service(), full(size)), size);
    }
}

/// No order of calls overflows a count, or takes much of what memory is left.
pub(crate) fn any_order(random: Random) {
    let (mut host, mut open) = (Host::new(1), Vec::new());
    let ports = random.pick(&[2, 3000]);
    let number = || random.bits() >> random.below(64);
    for _ in 0..10_000 {
        host.now = (host.now + random.pick(&[0, 1, 2, 100 * MINUTE])).saturating_sub(1);
        host.memory.room = number();
        if random.one_in(500) {
            host.namespaces[0].forget(|_| true);
        } else if open.is_empty() || random.one_in(2) {
            let connection = host.open(0, key(1, random.within(1..=ports) as u16, false));
            let size = u64::from(connection.2);
            assert!(
                size == 64 << 10 || size <= host.memory.room / 16,
                "too greedy"
            );
            open.push(connection);
        } else {
            let intake = Intake {
                bytes: number(),
                peak: number() as u32,
                lifetime: number(),
            };
            host.close(open.swap_remove(random.below(open.len())), intake);
        }
    }
}
