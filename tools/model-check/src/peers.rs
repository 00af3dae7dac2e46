// SPDX-License-Identifier: GPL-2.0

//! What namespaces remember, with both ends of each connection played against each other.

use crate::peer::{
    reason::{
        Outcome,
        Reason, //
    },
    service::Usage,
    table::{
        Expiring,
        Key,
        Millis,
        Table,
        CAPACITY, //
    },
    Contact,
    Peers,
    Present,
    Record, //
};
use kernel::model::Random;
use std::collections::{
    BTreeMap,
    VecDeque, //
};

const SECOND: Millis = 1000;
const MINUTE: Millis = 60 * SECOND;
const PORT: u16 = 80;
const SERVER: u32 = 0xc000_0265;

const ONE_REQUEST: Usage = Usage {
    messages: 2,
    bytes: 2000,
};

pub(crate) fn key(host: u32, port: u16, is_server: bool) -> Key {
    let address = std::net::Ipv4Addr::from(host).to_ipv6_mapped().octets();
    Key {
        port,
        is_server,
        address,
    }
}

fn records(peers: &Peers, present: Present) -> Vec<Record> {
    let next = |last: &(usize, Record)| peers.record(last.0 + 1, present);
    let all = std::iter::successors(peers.record(0, present), next);
    all.map(|(_, record)| record).collect()
}

/// A server, and clients that are numbered from 0.
struct World {
    server: Peers,
    clients: Vec<Peers>,
    present: Present,
}

struct Connection {
    client: usize,
    /// The client's, and the server's.
    contacts: [Contact; 2],
    outcomes: [Outcome; 2],
    /// What each end reports in place of its outcome.
    reasons: [Option<Reason>; 2],
}

impl Connection {
    fn is_smc(&self) -> bool {
        self.outcomes == [Outcome::SmcR; 2]
    }

    fn assert_smc_or_short(&self) {
        let is_short = self.reasons == [Some(Reason::SHORT); 2];
        assert!(self.is_smc() || is_short, "it says {:x?}", self.reasons);
    }
}

impl World {
    fn new(clients: usize, random: &Random) -> Self {
        Self {
            server: Peers::new().unwrap(),
            clients: (0..clients).map(|_| Peers::new().unwrap()).collect(),
            present: Present {
                now: random.pick(&[0, random.bits() >> 24]),
                short_on_tcp: true,
            },
        }
    }

    /// If both ends go ahead, the handshake is to end as `tried`.
    fn dial(&mut self, client: usize, tried: Outcome) -> Connection {
        let ours = self.clients[client].begin(key(SERVER, PORT, false), self.present);
        let mut theirs = Contact {
            key: key(client as u32 + 1, PORT, true),
            ..Contact::default()
        };
        let outcomes = if ours.tcp_reason.is_some() || self.server.withholds(PORT, self.present) {
            [Outcome::NoOffer; 2]
        } else {
            theirs = self.server.begin(theirs.key, self.present);
            theirs.tcp_reason.map_or([tried; 2], |reason| {
                [(Reason::PEER_DECLINED, reason), (reason, Reason(0))]
                    .map(|(ours, theirs)| Outcome::of_fallback(ours, theirs))
            })
        };
        Connection {
            client,
            contacts: [ours, theirs],
            outcomes,
            reasons: [None; 2],
        }
    }

    fn settle(&mut self, mut connection: Connection) -> Connection {
        let ends = [&mut self.clients[connection.client], &mut self.server];
        for (end, peers) in ends.into_iter().enumerate() {
            let (contact, outcome) = (&mut connection.contacts[end], connection.outcomes[end]);
            connection.reasons[end] = peers.settle(contact, outcome, self.present);
        }
        connection
    }

    fn open(&mut self, client: usize) -> Connection {
        let connection = self.dial(client, Outcome::SmcR);
        self.settle(connection)
    }

    fn close(&mut self, connection: &mut Connection, usage: Usage) {
        let [ours, theirs] = &mut connection.contacts;
        self.clients[connection.client].close(ours, usage, self.present.now);
        self.server.close(theirs, usage, self.present.now);
    }

    fn visit(&mut self, client: usize, usage: Usage) -> Connection {
        let mut connection = self.open(client);
        self.close(&mut connection, usage);
        connection
    }
}

impl Expiring for Millis {
    fn expiry(&self) -> Millis {
        *self
    }
}

/// A map without a bound. The table may forget, but only when it is crowded, and never errs.
pub(crate) fn table(random: Random) {
    let (mut table, mut map) = (Table::<Millis>::new().unwrap(), BTreeMap::new());
    let (hosts, stride) = (random.pick(&[16, 200, 5000]), random.pick(&[1, 256, 65536]));
    for now in 0..8000 {
        let host = random.within(1..=hosts) * stride;
        let (key, known) = (key(host, PORT, false), map.entry(host).or_insert(0));
        let found = table.get(key, now).copied();
        let wanted = (now < *known).then_some(*known);
        assert!(found == wanted || found.is_none() && hosts > 200);
        if random.one_in(10) {
            table.remove(key);
            *known = 0;
        } else {
            let entry = table.get_or_insert(key, now).unwrap();
            assert_eq!(*entry, found.unwrap_or(0));
            *known = now + Millis::from(random.within(1..=hosts));
            *entry = *known;
        }
    }
    assert!(table.iter_from(0, 0).count() <= CAPACITY);
    assert_eq!(table.iter_from(0, 8000 + Millis::from(hosts)).count(), 0);
}

/// While RoCE is blocked, one connection at a time waits, ever more seldom. Then SMC-R returns.
pub(crate) fn outage(random: Random) {
    const STEP: Millis = 250;
    let mut world = World::new(2, &random);
    let mended = world.present.now + Millis::from(random.within(1..=40)) * MINUTE;
    let mut waiting = VecDeque::<(Millis, Connection)>::new();
    let (mut failed, mut pause) = (None, 10 * SECOND);
    let time_out = random.pick(&[2 * SECOND, 4 * SECOND]);

    loop {
        world.present.now += STEP;
        let now = world.present.now;
        while let Some((_, connection)) = waiting.pop_front_if(|(end, _)| *end <= now) {
            world.settle(connection);
            failed = failed.or(Some(now));
        }
        assert!(world.open(1).is_smc(), "another host suffers");
        let tried = match now < mended {
            true => Outcome::RoceFailed,
            false => Outcome::SmcR,
        };
        let connection = world.dial(0, tried);
        if connection.outcomes[0] == Outcome::RoceFailed {
            if let Some(since) = failed.take() {
                assert_eq!(now - since, pause, "the pause was wrong");
                pause = (2 * pause).min(5 * MINUTE);
            } else {
                assert!(pause == 10 * SECOND, "two probes at once");
            }
            waiting.push_back((now + time_out, connection));
            continue;
        }
        let connection = world.settle(connection);
        if connection.is_smc() {
            break;
        }
        assert_eq!(connection.reasons[0], Some(Reason::ROCE_BROKEN));
        assert!(now < mended + 5 * MINUTE + time_out, "it never returns");
    }
    assert!((0..10).all(|_| world.open(0).is_smc()));
    assert!(records(&world.clients[0], world.present).is_empty());

    // A client that has forgotten is told by the server, and waits no longer than that does.
    let connection = world.dial(0, Outcome::RoceFailed);
    world.settle(connection);
    world.clients[0].forget(Some(key(SERVER, 0, false).address));
    assert_eq!(world.open(0).outcomes[0], Outcome::RocePaused);
    assert_eq!(world.open(0).outcomes[0], Outcome::NoOffer);
    world.present.now += 10 * SECOND;
    assert!(world.open(0).is_smc());
}

/// A server's fault costs only its own port, and a probe that proves nothing is not used up.
pub(crate) fn bad_server(random: Random) {
    let (outcome, reason, pause) = random.pick(&[
        (Outcome::Silent, Reason::KNOWN_SILENT, 10 * SECOND),
        (Outcome::NotSmc, Reason::KNOWN_NOT_SMC, 5 * MINUTE),
    ]);
    let mut world = World::new(1, &random);
    let (peers, present) = (&mut world.clients[0], &mut world.present);
    let (bad, good) = (key(SERVER, PORT, false), key(SERVER, PORT + 1, false));
    let mut contact = peers.begin(bad, *present);
    peers.settle(&mut contact, outcome, *present);

    present.now += pause - 1;
    let mut contact = peers.begin(good, *present);
    assert_eq!(contact.tcp_reason, None);
    peers.settle(&mut contact, Outcome::SmcR, *present);
    assert_eq!(peers.begin(bad, *present).tcp_reason, Some(reason));

    present.now += 1;
    for _ in 0..10 {
        let mut probe = peers.begin(bad, *present);
        assert_eq!(probe.tcp_reason, None);
        assert_eq!(peers.begin(bad, *present).tcp_reason, Some(reason));
        match random.below(3) {
            0 => peers.close(&mut probe, Usage::default(), present.now),
            1 => assert_eq!(peers.settle(&mut probe, Outcome::Other, *present), None),
            _ => present.now += 5 * SECOND,
        }
    }
    present.now += 5 * MINUTE;
    assert!(records(peers, *present).is_empty());
}

/// A flood goes to TCP, both ends say why, and it comes back when its connections grow.
pub(crate) fn short(random: Random) {
    let mut world = World::new(2, &random);
    let (at_once, per_milli) = (random.pick(&[1, 4, 64]), random.pick(&[1, 20]));
    let (mut open, count) = (VecDeque::new(), random.within(1000..=3000));
    for number in 0..count {
        world.present.now += Millis::from(number % per_milli == 0);
        let connection = world.open(0);
        connection.assert_smc_or_short();
        assert!(number >= 64 || connection.is_smc(), "it decides too soon");
        let is_due = number >= 100.max(12 * at_once);
        assert!(!is_due || !connection.is_smc(), "{number} is on SMC-R");
        open.push_back(connection);
        if open.len() == at_once as usize {
            world.close(&mut open.pop_front().unwrap(), ONE_REQUEST);
        }
    }
    assert!(records(&world.clients[0], world.present)[0].on_tcp);

    match random.below(5) {
        0 => world.present.short_on_tcp = false,
        1 => world.present.now += SECOND,
        // The client keeps itself on TCP, and so gives the server no cause to turn others away.
        2 => {
            for _ in 0..2 * SECOND {
                world.present.now += 1;
                world.visit(0, ONE_REQUEST).assert_smc_or_short();
            }
            return assert!(world.open(1).is_smc(), "another client is left on TCP");
        }
        kind => {
            let (messages, bytes) = [(64, 64), (2, 256 << 10)][kind - 3];
            for _ in 0..400 {
                let connection = world.visit(0, Usage { messages, bytes });
                connection.assert_smc_or_short();
            }
        }
    }
    assert!(world.open(0).is_smc(), "it is still on TCP");
}

/// No client is busy enough to decide, but together they are.
pub(crate) fn many_clients(random: Random) {
    let clients = random.within(4..=7) as usize;
    let mut world = World::new(clients, &random);
    for number in 0..1000 {
        world.present.now += 6;
        let connection = world.visit(number % clients, ONE_REQUEST);
        connection.assert_smc_or_short();
        assert_eq!(connection.contacts[0].tcp_reason, None);
        assert!(number < 100 || !connection.is_smc(), "{number} is on SMC-R");
    }
    world.present.now += SECOND;
    assert!(world.open(0).is_smc(), "it is still on TCP");
}

/// A pool beside a health check stays on SMC-R, and so does a burst.
pub(crate) fn pool(random: Random) {
    let mut world = World::new(2, &random);
    let (checker, period) = (random.below(2), random.pick(&[20, 100, SECOND]));
    let mut pool = Vec::new();
    for _ in 0..1000 {
        world.present.now += period;
        assert!(world.visit(checker, ONE_REQUEST).is_smc(), "left on TCP");
        if random.one_in(300) {
            let size = random.pick(&[1, 20, 2000]);
            pool.extend((0..size).map(|_| world.open(0)));
            assert!(pool.iter().all(Connection::is_smc), "left on TCP");
        }
        if random.one_in(300) {
            world.present.now += SECOND;
            for mut idle in pool.drain(..) {
                world.close(&mut idle, ONE_REQUEST);
            }
        }
    }
}

/// No order of calls overflows a count or outlasts a limit, even if the clock is read late.
pub(crate) fn any_order(random: Random) {
    use Outcome::*;
    let mut world = World::new(0, &random);
    let (peers, mut present) = (&mut world.server, world.present);
    let (hosts, mut contacts) = (random.pick(&[2, 3000]), [Contact::default(); 50]);
    for _ in 0..10_000 {
        present.now = (present.now + random.pick(&[0, 1, 2, 3])).saturating_sub(1);
        let contact = &mut contacts[random.below(50)];
        let key = key(random.within(1..=hosts), PORT, random.one_in(2));
        let size = || random.pick(&[0, 0, 0, random.bits() >> random.below(64)]);
        match random.below(4) {
            0 => *contact = peers.begin(key, present),
            1 => {
                let any = [SmcD, NoOffer, RoceFailed, RocePaused, Silent, NotSmc, Other];
                peers.settle(contact, random.pick(&[SmcR, random.pick(&any)]), present);
            }
            2 => {
                let (messages, bytes) = (size(), size());
                peers.close(contact, Usage { messages, bytes }, present.now);
            }
            _ => _ = peers.withholds(PORT, present),
        }
    }
    for record in records(peers, present) {
        assert!(record.pause_left <= 5 * MINUTE + SECOND && record.opened.max(record.short) < 2048);
    }
    match random.one_in(2) {
        true => peers.forget(None),
        false => present.now += 11 * MINUTE,
    }
    assert!(records(peers, present).is_empty());
}
