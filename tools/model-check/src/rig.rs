// SPDX-License-Identifier: GPL-2.0

//! A link group on the model device.

use crate::{
    conn::cdc::{
        self,
        Cdc, //
    },
    flow::Flow,
    link::{
        self,
        connection::{
            Connections,
            Limits, //
        },
        Config, //
    },
    monitor::{
        Counters,
        Log, //
    },
    rx::{
        dispatch::{
            Group,
            Route,
            Routes,
            Unrouted, //
        },
        shared::SharedRing, //
    },
    sizes::{
        Sizes,
        SHORT_MESSAGE, //
    },
    witness::{
        Link,
        Witness, //
    }, //
};
use kernel::{
    ib,
    model::{
        self,
        Carried,
        Nic,
        Profile,
        Signal, //
    },
    prelude::*,
    sync::Arc,
    time::Delta, //
};
use std::{
    cell::{
        Cell,
        RefCell, //
    },
    collections::BTreeMap,
    ops::RangeInclusive,
    rc::Rc,
    sync::LazyLock, //
};

pub(crate) const LLC: u8 = 0x01;

/// How much of a message a receive has room for by itself, if its ring has a tail.
pub(crate) const HEAD: usize = 64;

/// How many connections a busy link has. They are numbered from 1.
pub(crate) const BUSY_FLOWS: u32 = 16;

/// For how long a write may wait, where it may.
pub(crate) const PERIOD: Delta = Delta::from_micros(50);

/// No run fills it, so the peer never says what it has read.
pub(crate) const ENDLESS_RMB: u32 = 1 << 30;

pub(crate) const PEER: ib::Peer = ib::Peer {
    path: ib::Path {
        port: 1,
        source_gid_index: 0,
        dest_gid: [0; 16],
        dest_mac: [0; 6],
        hop_limit: 1,
        traffic_class: 0,
        service_level: 0,
    },
    mtu: ib::Mtu::Bytes1024,
    qp_number: 0,
    first_psn: 0,
    min_rnr_timer: 0,
};

/// A type of message, and its lengths.
pub(crate) type Rule = (u8, RangeInclusive<usize>);

/// The layer's routes, and the list that they were made from.
pub(crate) struct Routing {
    routes: Routes<u8>,
    pub(crate) rules: Vec<Rule>,
}

impl Routing {
    /// The first rule for a type holds, and CDC has one from the start.
    pub(crate) fn new(mut rules: Vec<Rule>) -> &'static Self {
        rules.insert(0, (cdc::TYPE, cdc::SHORTEST..=SHORT_MESSAGE));
        let this = Box::leak(Box::new(Self {
            routes: Routes::new(),
            rules,
        }));
        for (place, (handler, lengths)) in this.rules.iter().cloned().enumerate().skip(1) {
            let is_new = this.rules[..place].iter().all(|rule| rule.0 != handler);
            let route = Route {
                handler,
                shortest: *lengths.start() as u16,
                longest: *lengths.end() as u16,
            };
            assert_eq!(this.routes.add(handler, route).is_ok(), is_new);
        }
        this
    }

    pub(crate) fn expect(&self, message: &[u8]) -> Result<u8, Unrouted> {
        let first = *message.first().ok_or(Unrouted::BadLength)?;
        match self.rules.iter().find(|rule| rule.0 == first) {
            Some(rule) if rule.1.contains(&message.len()) => Ok(first),
            Some(_) => Err(Unrouted::BadLength),
            None if first >= 0x80 => Err(Unrouted::Optional),
            None => Err(Unrouted::UnknownType),
        }
    }
}

pub(crate) static USUAL_ROUTES: LazyLock<&Routing> =
    LazyLock::new(|| Routing::new(vec![(LLC, 44..=8192)]));

#[derive(Clone, Copy)]
pub(crate) struct Setup {
    pub(crate) profile: Profile,
    pub(crate) sizes: Sizes,
    /// The depth of a shared ring.
    pub(crate) shared: Option<u32>,
    pub(crate) links: u32,
    pub(crate) watchdog: bool,
    /// A link's probe is answered.
    pub(crate) has_spare: bool,
    pub(crate) deferral: Option<Delta>,
    pub(crate) routes: &'static Routing,
    /// Of each connection: the size of both RMBs, and what its socket asks for and may have.
    pub(crate) rmb: u32,
    pub(crate) period: Option<Delta>,
    pub(crate) limits: Limits,
    pub(crate) most_pages: u32,
}

impl Default for Setup {
    /// The least link, and connections that wait for nothing else.
    fn default() -> Self {
        Self {
            profile: Profile::default(),
            sizes: Sizes::exactly(2, 2, false),
            shared: None,
            links: 1,
            watchdog: false,
            has_spare: false,
            deferral: None,
            routes: *USUAL_ROUTES,
            rmb: ENDLESS_RMB,
            period: None,
            limits: Limits {
                buffered: ENDLESS_RMB,
                unsent: u32::MAX,
            },
            most_pages: u32::MAX,
        }
    }
}

impl Setup {
    pub(crate) fn has_tail(self) -> bool {
        self.sizes.long_messages && self.shared.is_none() && self.profile.recv_segments > 1
    }
}

pub(crate) struct Rig {
    pub(crate) nic: Rc<Nic>,
    pub(crate) setup: Setup,
    pub(crate) group: Arc<Group>,
    pub(crate) connections: Arc<Connections<Witness>>,
    /// By token.
    pub(crate) flows: RefCell<BTreeMap<u32, Rc<Flow>>>,
    pub(crate) last_write: Cell<Delta>,
    /// The connections of a link that ends will be moved.
    pub(crate) fails_over: Cell<bool>,
    pub(crate) is_draining: Cell<bool>,
    /// A serialised handler is running.
    pub(crate) dispatching: Signal<bool>,
    /// Nothing but a link's own timer for sends can delay a message.
    pub(crate) is_punctual: Cell<bool>,
    pub(crate) ring: RefCell<Option<Arc<SharedRing>>>,
    /// What making the shared ring counted.
    counters: Counters,
    links: RefCell<Vec<Rc<Link>>>,
    numbered: Cell<u32>,
}

impl Rig {
    /// Starts a task for the device, and for each link's softirq and watchdog.
    pub(crate) fn new(setup: Setup) -> Rc<Self> {
        let nic = Nic::new(setup.profile);
        nic.start();
        let mut counters = Counters::new();
        let make_ring = |depth| SharedRing::new(nic.device(), depth, &mut counters).unwrap();
        let rig = Rc::new(Self {
            ring: setup.shared.map(make_ring).into(),
            nic,
            setup,
            group: Arc::pin_init(Group::new(), GFP_KERNEL).unwrap(),
            connections: Arc::pin_init(Connections::new(), GFP_KERNEL).unwrap(),
            flows: RefCell::default(),
            last_write: Cell::default(),
            fails_over: Cell::default(),
            is_draining: Cell::default(),
            dispatching: Signal::new("a serialised handler", false),
            is_punctual: setup.deferral.is_none().into(),
            counters,
            links: RefCell::default(),
            numbered: Cell::default(),
        });
        let peer = rig.clone();
        (rig.nic).set_peer(move |qp, carried, bytes| peer.carried(qp, carried, bytes));
        for qp in 0..setup.links {
            let link = Rc::new(Link::new(rig.clone(), qp));
            rig.open(&link).unwrap();
            rig.links.borrow_mut().push(link);
        }
        rig
    }

    fn open(&self, link: &Rc<Link>) -> Result {
        let (device, setup) = (self.nic.device(), self.setup);
        let log = Arc::pin_init(Log::new(device.name()), GFP_KERNEL)?;
        let (host, connections) = (Witness(link.clone()), self.connections.clone());
        let layer = link::Link::new(host, &setup.routes.routes, connections, log)?;
        link.layer.replace(Some(layer.clone()));
        let config = Config {
            port: 1,
            vector: 0,
            sizes: setup.sizes,
        };
        let ring = self.ring.borrow().clone();
        layer.open(&ib::Pd::new(device)?, config, ring)?;
        if setup.watchdog {
            link::Link::start_watchdog(&layer)?;
        }
        layer.connect(PEER.path, PEER.mtu, 0, 0)?;
        layer.start(0)
    }

    pub(crate) fn link(&self, index: usize) -> Rc<Link> {
        self.links.borrow()[index].clone()
    }

    pub(crate) fn links(&self) -> Vec<Rc<Link>> {
        self.links.borrow().clone()
    }

    pub(crate) fn flow(&self, token: u32) -> Option<Rc<Flow>> {
        self.flows.borrow().get(&token).cloned()
    }

    /// Shows the peer what a link has carried, and returns its answer.
    fn carried(&self, qp: u32, carried: &Carried, bytes: &[u8]) -> Option<Vec<u8>> {
        let known = |token| self.flow(token).expect("the wire is not as it was sent");
        match *carried {
            Carried::Write { address, key, .. } => {
                assert_eq!(key >> 16, qp, "a write with another link's key");
                (known(key & 0xffff).remote.borrow_mut()).write(address, bytes);
            }
            Carried::Message(_) if bytes[0] == LLC => {
                let released = self.flow(u32::from_be_bytes(*bytes[4..].first_chunk()?))?;
                released.remote.borrow_mut().is_released = true;
            }
            Carried::Message(_) => {
                let cdc = Cdc::decode(bytes).unwrap_or_default();
                return Some(known(cdc.token).carried(&cdc)?.encode().into());
            }
            Carried::Registration { .. } => (),
        }
        None
    }

    pub(crate) fn peer_says(&self, link: &Link, cdc: Cdc) {
        self.nic.peer_sends(link.qp, cdc.encode().into());
    }

    /// Has the peer of `link` write a byte to a connection.
    pub(crate) fn peer_writes(&self, link: &Link, flow: u32) {
        let cdc = link.flow(flow).remote.borrow_mut().send(1);
        self.peer_says(link, cdc);
    }

    /// Has it send a valid LLC message whose head and tail are like no other's.
    pub(crate) fn peer_sends(&self, link: &Link, len: usize) {
        self.numbered.update(|number| number + 1);
        let number = self.numbered.get();
        let mut message = vec![number as u8; len];
        message[0] = LLC;
        message[8..12].copy_from_slice(&number.to_be_bytes());
        self.nic.peer_sends(link.qp, message);
    }

    /// Has a new link receive so much that it defers.
    pub(crate) fn make_busy(&self, link: &Link) {
        let receive =
            |count| (0..count).for_each(|nth| self.peer_writes(link, 1 + nth % BUSY_FLOWS));
        // The first of these only shows how patient the connections are.
        receive(64);
        model::sleep(Delta::from_micros(100));
        for count in [64, 4] {
            receive(count);
            model::settle();
        }
    }

    /// Has each byte of an RDMA WRITE take this long.
    pub(crate) fn slow_down(&self, nanos: i64) {
        self.is_punctual.set(false);
        self.nic.set_byte_time(Delta::from_nanos(nanos));
    }

    pub(crate) fn pause(&self, link: &Link, time: Delta) {
        self.is_punctual.set(false);
        self.nic.pause(link.qp, time);
    }

    /// Returns when the wire, the tasks and the timers have nothing left to do.
    pub(crate) fn rest(&self) {
        model::settle();
        while self.nic.waits_for_wire() {
            model::settle();
        }
        model::settle();
    }

    pub(crate) fn counters(&self) -> Counters {
        let mut total = self.counters.clone();
        for link in self.links() {
            total.merge(&link.layer().snapshot().counters);
        }
        total
    }

    /// Closes and frees all, and checks that nothing is left.
    pub(crate) fn finish(&self) {
        for link in self.links.take() {
            link.layer().stop_watchdog();
            link.close();
            drop(link.layer.take());
            assert!(link.is_freed.get(), "a closed link is still referred to");
        }
        self.flows.take().values().for_each(|flow| flow.close());
        assert_eq!(self.connections.iter().count(), 0);
        drop(self.ring.take());
        self.nic.remove();
    }

    pub(crate) fn finish_healthy(&self) {
        self.links().iter().for_each(|link| link.check_healthy());
        self.finish();
    }
}
