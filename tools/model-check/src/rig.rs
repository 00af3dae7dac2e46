// SPDX-License-Identifier: GPL-2.0

//! A link group on the model device.

use crate::{
    counters::Counters,
    dispatch::{
        Group,
        Malformed,
        Route,
        Routes, //
    },
    engine::{
        Config,
        Engine,
        Surroundings, //
    },
    log::Log,
    shared_ring::SharedRing,
    sizes::{
        Depth,
        Sizes, //
    },
    witness::{
        Link,
        Witness, //
    }, //
};
use kernel::{
    ib,
    model::{
        Nic,
        Profile,
        Signal, //
    },
    prelude::*,
    sync::Arc, //
};
use std::{
    cell::RefCell,
    ops::RangeInclusive,
    rc::Rc,
    sync::LazyLock, //
};

pub(crate) const CDC: u8 = 0xfe;
pub(crate) const LLC: u8 = 0x01;

pub(crate) const PEER: ib::Peer = ib::Peer {
    path: ib::Path {
        port: 1,
        source_gid_index: 0,
        dest_gid: [0; 16],
        dest_mac: [0; 6],
        hop_limit: 1,
    },
    mtu: ib::Mtu::Bytes1024,
    qp_number: 0,
    first_psn: 0,
    min_rnr_timer: 0,
};

/// A type of message, its lengths, and whether it is serialised.
pub(crate) type Rule = (u8, RangeInclusive<usize>, bool);

/// The layer's routes, and the list that they were made from.
pub(crate) struct Routing {
    routes: Routes<u8>,
    pub(crate) rules: Vec<Rule>,
}

impl Routing {
    /// The first rule for a type holds.
    pub(crate) fn new(rules: Vec<Rule>) -> &'static Self {
        let this = Box::leak(Box::new(Self {
            routes: Routes::new(),
            rules,
        }));
        for (place, (handler, lengths, serialize)) in this.rules.iter().cloned().enumerate() {
            let is_new = this.rules[..place].iter().all(|rule| rule.0 != handler);
            let route = Route {
                handler,
                lengths,
                serialize,
            };
            assert_eq!(this.routes.add(handler, route).is_ok(), is_new);
        }
        this
    }

    fn rule(&self, message_type: u8) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.0 == message_type)
    }

    pub(crate) fn expect(&self, message: &[u8]) -> Result<u8, Malformed> {
        match message.first().map(|&first| self.rule(first)) {
            Some(None) => Err(Malformed::UnknownType),
            Some(Some(rule)) if rule.1.contains(&message.len()) => Ok(rule.0),
            _ => Err(Malformed::BadLength),
        }
    }

    pub(crate) fn is_serialized(&self, message_type: u8) -> bool {
        self.rule(message_type).is_some_and(|rule| rule.2)
    }
}

pub(crate) static USUAL_ROUTES: LazyLock<&Routing> =
    LazyLock::new(|| Routing::new(vec![(CDC, 44..=44, false), (LLC, 44..=8192, true)]));

#[derive(Clone, Copy)]
pub(crate) struct Setup {
    pub(crate) profile: Profile,
    pub(crate) sizes: Sizes,
    pub(crate) long_messages: bool,
    /// The depth of a shared ring.
    pub(crate) shared: Option<u32>,
    pub(crate) links: u32,
    pub(crate) chores: bool,
    pub(crate) routes: &'static Routing,
}

impl Default for Setup {
    /// The least of everything.
    fn default() -> Self {
        Self {
            profile: Profile::default(),
            sizes: Sizes {
                slots: Depth::fixed(2),
                receives: Depth::fixed(2),
            },
            long_messages: false,
            shared: None,
            links: 1,
            chores: false,
            routes: *USUAL_ROUTES,
        }
    }
}

pub(crate) struct Rig {
    pub(crate) nic: Rc<Nic>,
    pub(crate) routes: &'static Routing,
    /// A serialised handler is running.
    pub(crate) dispatching: Signal<bool>,
    pub(crate) ring: RefCell<Option<Arc<SharedRing>>>,
    /// What making the shared ring counted.
    counters: Counters,
    links: RefCell<Vec<Rc<Link>>>,
}

impl Rig {
    /// Starts a task for the device, one for each link's poller, and one for each link's chores.
    pub(crate) fn new(setup: Setup) -> Rc<Self> {
        let nic = Nic::new(setup.profile);
        nic.start();
        let mut counters = Counters::new();
        let make_ring = |depth| SharedRing::new(nic.device(), depth, &mut counters).unwrap();
        let rig = Rc::new(Self {
            ring: setup.shared.map(make_ring).into(),
            nic,
            routes: setup.routes,
            dispatching: Signal::new("a serialised handler", false),
            counters,
            links: RefCell::default(),
        });

        let group = Arc::pin_init(Group::new(), GFP_KERNEL).unwrap();
        for qp in 0..setup.links {
            let link = Rc::new(Link::new(rig.clone(), qp));
            rig.open(&link, &group, setup).unwrap();
            rig.links.borrow_mut().push(link);
        }
        rig
    }

    fn open(&self, link: &Rc<Link>, group: &Arc<Group>, setup: Setup) -> Result {
        let device = self.nic.device();
        let outside = Surroundings {
            host: Witness(link.clone()),
            routes: &self.routes.routes,
            group: group.clone(),
            log: Arc::pin_init(Log::new(device.name()), GFP_KERNEL)?,
        };
        let config = Config {
            port: 1,
            sizes: setup.sizes,
            long_messages: setup.long_messages,
            shared_receives: setup.shared,
        };
        let ring = self.ring.borrow().clone();
        let (engine, _) = Engine::open(outside, &ib::Pd::new(device)?, 0, config, ring)?;
        link.engine.replace(Some(engine.clone()));
        if setup.chores {
            Engine::start_chores(&engine)?;
        }
        engine.connect(PEER.path, PEER.mtu, 0, 0)?;
        engine.start(0)
    }

    pub(crate) fn link(&self, index: usize) -> Rc<Link> {
        self.links.borrow()[index].clone()
    }

    pub(crate) fn links(&self) -> Vec<Rc<Link>> {
        self.links.borrow().clone()
    }

    /// Has the peer of `link` send a valid message that is like no other of this `number`.
    pub(crate) fn peer_sends(&self, link: &Link, message_type: u8, number: u32) {
        let mut message = vec![message_type; 44];
        message[40..].copy_from_slice(&number.to_be_bytes());
        self.nic.peer_sends(link.qp, message);
    }

    pub(crate) fn counters(&self) -> Counters {
        let mut total = self.counters.clone();
        for link in self.links() {
            link.engine().add_counters_to(&mut total);
        }
        total
    }

    /// Closes and frees all, and checks that nothing is left.
    pub(crate) fn finish(&self) {
        for link in self.links.take() {
            link.engine().stop_chores();
            link.close();
            drop(link.engine.take());
        }
        drop(self.ring.take());
        self.nic.remove();
    }
}
