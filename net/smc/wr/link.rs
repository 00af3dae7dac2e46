// SPDX-License-Identifier: GPL-2.0

//! A link, from its creation to its end.

use crate::{
    debug_files::LinkFile,
    device::{
        Device,
        Ledger, //
    },
    dispatch::{
        Group,
        Routes, //
    },
    engine::{
        Config,
        Engine,
        Polled,
        Surroundings, //
    },
    holds::Holds,
    host::Host, //
};
use kernel::{
    debugfs,
    ib,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    }, //
};

/// Closes an engine when dropped, and moves its counts to its device's.
struct Opened<H: Host> {
    engine: Arc<Polled<H>>,
    ledger: Arc<Mutex<Ledger<H>>>,
}

impl<H: Host> Drop for Opened<H> {
    fn drop(&mut self) {
        self.engine.stop_chores();
        self.engine.close();
        self.ledger.lock().remove(&self.engine);
    }
}

/// Dropping it sleeps, and ends all calls to its host. The fields are in teardown order.
#[pin_data]
pub(crate) struct Link<H: Host> {
    #[pin]
    pub(crate) holds: Holds,
    _file: Pin<KBox<debugfs::File<LinkFile<H>>>>,
    opened: Opened<H>,
    pub(crate) max_inline: u32,
    pub(crate) pd: Arc<ib::Pd>,
}

impl<H: Host> Link<H> {
    pub(crate) fn new(
        host: H,
        routes: &'static Routes<H::Handler>,
        device: &Device<H>,
        group: Arc<Group>,
        config: Config,
    ) -> Result<Pin<KBox<Self>>> {
        let outside = Surroundings {
            host,
            routes,
            group,
            log: device.log.clone(),
        };
        let pd = ib::Pd::new(&device.ib)?;
        let vector = device.pick_vector();
        let shared = match config.shared_receives {
            Some(wanted) => device.shared_ring(wanted)?,
            None => None,
        };
        let (engine, max_inline) = Engine::open(outside, &pd, vector, config, shared)?;
        let opened = Opened {
            engine,
            ledger: device.ledger.clone(),
        };
        let engine = &opened.engine;
        let name = device.ledger.lock().add(engine)?;

        Engine::start_chores(engine)?;
        let file = device
            .directory
            .read_only_file(&name, LinkFile(engine.clone()));
        let file = KBox::pin_init(file, GFP_KERNEL)?;

        KBox::pin_init(
            pin_init!(Self {
                holds <- Holds::new(),
                _file: file,
                opened,
                max_inline,
                pd,
            }),
            GFP_KERNEL,
        )
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Polled<H> {
        &self.opened.engine
    }

    /// Closes the link and waits for its users. Closing ends whatever they are waiting for.
    pub(crate) fn stop(&self) {
        self.holds.close();
        self.engine().close();
        self.holds.wait();
    }
}
