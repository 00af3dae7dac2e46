// SPDX-License-Identifier: GPL-2.0

//! What the links of one RDMA device share.

use crate::{
    counters::Counters,
    engine::Polled,
    host::Host,
    log::Log, //
};
use kernel::{
    debugfs,
    fmt,
    ib,
    new_mutex,
    prelude::*,
    str::CString,
    sync::{
        aref::ARef,
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        Mutex, //
    }, //
};

/// The links that a device has and had, for its totals.
pub(crate) struct Ledger<H: Host> {
    live: KVec<Arc<Polled<H>>>,
    gone: Counters,
}

impl<H: Host> Ledger<H> {
    pub(crate) fn add(&mut self, engine: &Arc<Polled<H>>) -> Result {
        Ok(self.live.push(engine.clone(), GFP_KERNEL)?)
    }

    pub(crate) fn remove(&mut self, engine: &Arc<Polled<H>>) {
        engine.add_counters_to(&mut self.gone);
        self.live.retain(|other| !Arc::ptr_eq(other, engine));
    }
}

struct CountersFile<H: Host>(Arc<Mutex<Ledger<H>>>);

impl<H: Host> debugfs::Writer for CountersFile<H> {
    fn write(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ledger = self.0.lock();
        let mut total = ledger.gone.clone();
        for engine in &ledger.live {
            engine.add_counters_to(&mut total);
        }
        writeln!(f, "links {}", ledger.live.len())?;
        fmt::Display::fmt(&total, f)
    }
}

pub(crate) struct Device<H: Host> {
    _counters_file: Pin<KBox<debugfs::File<CountersFile<H>>>>,
    pub(crate) directory: debugfs::Dir,
    pub(crate) ledger: Arc<Mutex<Ledger<H>>>,
    pub(crate) log: Arc<Log>,
    links_made: Atomic<u32>,
    pub(crate) ib: ARef<ib::Device>,
}

impl<H: Host> Device<H> {
    pub(crate) fn new(root: &debugfs::Dir, ib: &ib::Device) -> Result<Self> {
        let name = ib.name();
        let directory = root.subdir(&CString::try_from_fmt(fmt!("{}", name))?);
        let ledger = Ledger {
            live: KVec::new(),
            gone: Counters::new(),
        };
        let ledger = Arc::pin_init(new_mutex!(ledger, "smc_wr::Device::ledger"), GFP_KERNEL)?;
        let file = directory.read_only_file(c"counters", CountersFile(ledger.clone()));

        Ok(Self {
            _counters_file: KBox::pin_init(file, GFP_KERNEL)?,
            directory,
            ledger,
            log: Arc::pin_init(Log::new(name), GFP_KERNEL)?,
            links_made: Atomic::new(0),
            ib: ib.into(),
        })
    }

    /// Picks the completion vector of a new link.
    pub(crate) fn next_vector(&self) -> u32 {
        let vectors = self.ib.capabilities().completion_vectors;
        self.links_made.fetch_add(1, Relaxed) % vectors.max(1)
    }
}
