// SPDX-License-Identifier: GPL-2.0

//! What the links of one RDMA device share.

use crate::{
    counters::Counters,
    debug_files::{
        CountersFile,
        SteeringFile, //
    },
    engine::Polled,
    host::Host,
    log::Log,
    shared_ring::SharedRing,
    sizes::shared_depth,
    steering::Steering, //
};
use kernel::{
    debugfs,
    ib,
    new_mutex,
    prelude::*,
    str::CString,
    sync::{
        aref::ARef,
        Arc,
        Mutex, //
    }, //
};

/// The links that a device has and had, and the ring that its next link would share.
pub(crate) struct Ledger<H: Host> {
    live: KVec<Arc<Polled<H>>>,
    gone: Counters,
    added: u64,
    shared_ring: Option<Arc<SharedRing>>,
}

impl<H: Host> Ledger<H> {
    pub(crate) fn links(&self) -> usize {
        self.live.len()
    }

    /// Returns the link with the lowest QP number from `qp_number` on.
    pub(crate) fn link_from(&self, qp_number: u32) -> Option<&Polled<H>> {
        let later = self.live.iter().filter(|e| e.qp_number() >= qp_number);
        // Of two with one number, the older is closed.
        later.rev().min_by_key(|e| e.qp_number()).map(|e| &**e)
    }

    pub(crate) fn shared_receives(&self) -> u32 {
        self.shared_ring.as_ref().map_or(0, |ring| ring.depth())
    }

    pub(crate) fn totals(&self) -> Counters {
        let mut total = self.gone.clone();
        for engine in &self.live {
            engine.add_counters_to(&mut total);
        }
        total
    }

    /// Returns a name for the link that no other has. A closed link's QP number can be reused.
    pub(crate) fn add(&mut self, engine: &Arc<Polled<H>>) -> Result<CString> {
        let number = engine.qp_number();
        let reused = self.live.iter().any(|other| other.qp_number() == number);
        self.live.push(engine.clone(), GFP_KERNEL)?;
        self.added = self.added.wrapping_add(1);
        match reused {
            true => CString::try_from_fmt(fmt!("link-{}.{}", number, self.added)),
            false => CString::try_from_fmt(fmt!("link-{}", number)),
        }
    }

    pub(crate) fn remove(&mut self, engine: &Arc<Polled<H>>) {
        engine.add_counters_to(&mut self.gone);
        self.live.retain(|other| !Arc::ptr_eq(other, engine));
    }
}

pub(crate) struct Device<H: Host> {
    _counters_file: Pin<KBox<debugfs::File<CountersFile<H>>>>,
    _steering_file: Pin<KBox<debugfs::File<SteeringFile>>>,
    pub(crate) directory: debugfs::Dir,
    pub(crate) ledger: Arc<Mutex<Ledger<H>>>,
    pub(crate) log: Arc<Log>,
    pub(crate) steering: Arc<Mutex<Steering>>,
    pub(crate) ib: ARef<ib::Device>,
}

impl<H: Host> Device<H> {
    pub(crate) fn new(root: &debugfs::Dir, ib: &ib::Device) -> Result<Self> {
        let name = ib.name();
        let directory = root.subdir(&CString::try_from_fmt(fmt!("{}", name))?);
        let ledger = Ledger {
            live: KVec::new(),
            gone: Counters::new(),
            added: 0,
            shared_ring: None,
        };
        let ledger = Arc::pin_init(new_mutex!(ledger, "smc_wr::Device::ledger"), GFP_KERNEL)?;
        let steering = Steering::new(ib.capabilities().completion_vectors)?;
        let steering = Arc::pin_init(new_mutex!(steering, "smc_wr::Device::steering"), GFP_KERNEL)?;

        let counters_file = directory.read_only_file(c"counters", CountersFile(ledger.clone()));
        let steering_file = directory.read_write_file(c"steering", SteeringFile(steering.clone()));
        Ok(Self {
            _counters_file: KBox::pin_init(counters_file, GFP_KERNEL)?,
            _steering_file: KBox::pin_init(steering_file, GFP_KERNEL)?,
            directory,
            ledger,
            log: Arc::pin_init(Log::new(name), GFP_KERNEL)?,
            steering,
            ib: ib.into(),
        })
    }

    pub(crate) fn pick_vector(&self) -> u32 {
        let live = &self.ledger.lock().live;
        let links_on = |vector| live.iter().filter(|e| e.vector() == vector).count();
        self.steering.lock().pick(links_on)
    }

    /// Returns a ring of about `wanted` receives, or none for 0 or if the device has no SRQs.
    ///
    /// Links keep the ring that they were made with.
    pub(crate) fn shared_ring(&self, wanted: u32) -> Result<Option<Arc<SharedRing>>> {
        let depth = shared_depth(wanted, &self.ib.capabilities());
        let ledger = &mut *self.ledger.lock();
        ledger
            .shared_ring
            .take_if(|ring| Some(ring.depth()) != depth || ring.is_spoiled());
        if let (None, Some(depth)) = (&ledger.shared_ring, depth) {
            ledger.shared_ring = Some(SharedRing::new(&self.ib, depth, &mut ledger.gone)?);
        }
        Ok(ledger.shared_ring.clone())
    }
}
