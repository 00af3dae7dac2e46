// SPDX-License-Identifier: GPL-2.0

//! What the links of one RDMA device share: completion vectors, a ring of receives, and totals.

pub(crate) mod admission;
pub(crate) mod steering;

use crate::{
    host::Host,
    link::{
        connection::Connections,
        Config,
        Link,
        Polled, //
    },
    monitor::{
        Counters,
        Log, //
    },
    rx::{
        dispatch::Routes,
        shared::SharedRing, //
    },
    sizes::{
        shared_depth,
        Depth,
        Sizes, //
    }, //
};
use kernel::{
    ib,
    new_mutex,
    prelude::*,
    sync::{
        aref::ARef,
        Arc,
        Mutex, //
    }, //
};
use steering::Steering;

/// The links that a device has and had, and the ring that its next link would share.
pub(crate) struct Links<H: Host> {
    live: KVec<Arc<Polled<H>>>,
    gone: Counters,
    shared_ring: Option<Arc<SharedRing>>,
}

impl<H: Host> Links<H> {
    fn vectors(&self) -> impl Iterator<Item = u32> + '_ {
        self.live.iter().map(|link| link.tx.lock().config.vector)
    }

    fn count_on(&self, vector: u32) -> usize {
        self.vectors().filter(|&other| other == vector).count()
    }

    /// Returns the link with the lowest QP number from `qp_number` on.
    pub(crate) fn first_from(&self, qp_number: u32) -> Option<&Polled<H>> {
        let later = self.live.iter().filter(|l| l.qp_number() >= qp_number);
        // Of two with one number, the older is closed.
        later.rev().min_by_key(|l| l.qp_number()).map(|l| &**l)
    }

    pub(crate) fn shared_receives(&self) -> u32 {
        self.shared_ring.as_ref().map_or(0, |ring| ring.depth())
    }

    pub(crate) fn totals(&self) -> Counters {
        let mut total = self.gone.clone();
        for link in &self.live {
            total.merge(&link.snapshot().counters);
        }
        total
    }
}

/// What the rest of SMC asks of a new link.
pub(crate) struct Request {
    pub(crate) port: u32,
    pub(crate) slots: Depth,
    pub(crate) receives: Depth,
    /// SMC-Rv2.
    pub(crate) long_messages: bool,
    /// How many receives the device's links are to share, or 0.
    pub(crate) shared_receives: u32,
}

/// A link on its device. Dropping it closes the link, and sleeps.
pub(crate) struct Attached<H: Host> {
    pub(crate) link: Arc<Polled<H>>,
    pub(crate) pd: Arc<ib::Pd>,
    links: Arc<Mutex<Links<H>>>,
}

impl<H: Host> Drop for Attached<H> {
    fn drop(&mut self) {
        self.link.stop_watchdog();
        self.link.close();

        let mut links = self.links.lock();
        links.gone.merge(&self.link.snapshot().counters);
        links.live.retain(|other| !Arc::ptr_eq(other, &self.link));
    }
}

#[pin_data]
pub(crate) struct Device<H: Host> {
    pub(crate) links: Arc<Mutex<Links<H>>>,
    log: Arc<Log>,
    #[pin]
    pub(crate) steering: Mutex<Steering>,
    ib: ARef<ib::Device>,
}

impl<H: Host> Device<H> {
    pub(crate) fn new(ib: &ib::Device) -> Result<Pin<KBox<Self>>> {
        let links = Links {
            live: KVec::new(),
            gone: Counters::new(),
            shared_ring: None,
        };
        let steering = Steering::new(ib.capabilities().completion_vectors)?;
        let device = try_pin_init!(Self {
            links: Arc::pin_init(new_mutex!(links, "smc_wr::Device::links"), GFP_KERNEL)?,
            log: Arc::pin_init(Log::new(ib.name()), GFP_KERNEL)?,
            steering <- new_mutex!(steering, "smc_wr::Device::steering"),
            ib: ib.into(),
        });
        KBox::pin_init(device, GFP_KERNEL)
    }

    /// Makes a link. If the device cannot give what it should have, it gets a vector that is known
    /// to work, and failing that only what the C layer would ask for.
    pub(crate) fn attach(
        &self,
        host: H,
        routes: &'static Routes<H::Handler>,
        connections: Arc<Connections<H>>,
        request: Request,
    ) -> Result<Attached<H>> {
        let (slots, receives, long) = (request.slots, request.receives, request.long_messages);
        let best = Config {
            port: request.port,
            vector: self.pick_vector(),
            sizes: Sizes::new(slots, receives, long, Sizes::has_tail(&self.ib)),
        };
        let modest = Config {
            vector: 0,
            sizes: Sizes::exactly(slots.value, receives.value, long),
            ..best
        };
        let shared = match receives.chosen {
            true => None,
            false => self.shared_ring(request.shared_receives).ok().flatten(),
        };

        let attached = Attached {
            link: Link::new(host, routes, connections, self.log.clone())?,
            pd: ib::Pd::new(&self.ib)?,
            links: self.links.clone(),
        };
        let (link, pd) = (&attached.link, &attached.pd);
        let opened = link.open(pd, best, shared.clone());
        let opened = opened.or_else(|error| match self.proven_vector() {
            vector if vector == best.vector => Err(error),
            vector => link.open(pd, Config { vector, ..best }, shared),
        });
        opened.or_else(|_| link.open(pd, modest, None))?;

        self.links.lock().live.push(link.clone(), GFP_KERNEL)?;
        Link::start_watchdog(link)?;
        Ok(attached)
    }

    fn pick_vector(&self) -> u32 {
        let links = self.links.lock();
        self.steering.lock().pick(|vector| links.count_on(vector))
    }

    /// Returns the least loaded of the vectors in use. mlx5 makes one on demand, which can fail.
    fn proven_vector(&self) -> u32 {
        let links = self.links.lock();
        let least = links.vectors().min_by_key(|&vector| links.count_on(vector));
        least.unwrap_or(0)
    }

    /// Returns a ring of about `wanted` receives, or none for 0 or if the device has no SRQs
    /// that a link can leave cleanly.
    ///
    /// Links keep the ring that they were made with.
    fn shared_ring(&self, wanted: u32) -> Result<Option<Arc<SharedRing>>> {
        let depth = shared_depth(wanted, &self.ib.capabilities());
        let depth = depth.filter(|_| self.ib.reports_last_receive());
        let links = &mut *self.links.lock();
        links
            .shared_ring
            .take_if(|ring| Some(ring.depth()) != depth || ring.is_spoiled());
        if let (None, Some(depth)) = (&links.shared_ring, depth) {
            links.shared_ring = Some(SharedRing::new(&self.ib, depth, &mut links.gone)?);
        }
        Ok(links.shared_ring.clone())
    }
}
