// SPDX-License-Identifier: GPL-2.0

//! A link, from its creation to its end.
//!
//! ```ignore
//! let link = Link::new(host, &ROUTES, connections, log)?;
//! link.open(&pd, config, None)?;          // CQs and a QP, with its receives posted
//! Link::start_watchdog(&link)?;
//! link.connect(path, mtu, peer_qp, psn)?; // it receives
//! link.start(psn)?;                       // it sends
//! link.settle(false);                     // all is sent, so its connections can move
//! link.close();                           // the device has let go, whatever it thinks
//! link.stop_watchdog();
//! ```
//!
//! Locks, outermost first: `registering`, `qp`, `poller`, whatever a handler takes, `tx`, a
//! connection's, `watchdog`. Nothing is taken under a shared ring's lock or the table's.

mod callbacks;
mod close;
pub(crate) mod connection;
mod open;
mod queue_pair;
mod receive;
mod round;
pub(crate) mod scheduler;
pub(crate) mod send;
mod slots;
mod snapshot;
pub(crate) mod stall;
mod wait;
mod watchdog;

pub(crate) use open::Config;

use crate::{
    conn::order::LinkId,
    gather::Gathering,
    host::Host,
    monitor::{
        Event,
        Log, //
    },
    poll::{
        Interrupts,
        Poller, //
    },
    rx::dispatch::Routes, //
};
use connection::Connections;
use kernel::{
    fmt,
    net::napi::Napi,
    new_condvar,
    new_mutex,
    new_spinlock_bh,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        CondVar,
        Mutex,
        SpinLockBh, //
    }, //
};
use queue_pair::QueuePair;
use send::{
    Finished,
    Tx, //
};

/// A link with the NAPI instance that drives it.
pub(crate) type Polled<H> = Napi<Link<H>>;

#[pin_data]
pub(crate) struct Link<H: Host> {
    pub(crate) host: H,
    routes: &'static Routes<H::Handler>,
    /// Those of its whole group. The peer can send for any of them here.
    connections: Arc<Connections<H>>,
    active_connections: Atomic<u32>,
    gathering: Gathering,
    interrupts: Interrupts,
    log: Arc<Log>,
    qp_number: Atomic<u32>,

    /// There is one slot for registrations.
    #[pin]
    registering: Mutex<()>,
    #[pin]
    qp: Mutex<QueuePair>,

    #[pin]
    poller: SpinLockBh<Poller<Finished<H>>>,
    /// With `poller`: a closing link has had a round of completions.
    #[pin]
    flushed: CondVar,

    #[pin]
    pub(crate) tx: SpinLockBh<Tx<H>>,
    /// With `tx`: messages have completed, a slot is free, or the link is no longer of use.
    #[pin]
    progressed: CondVar,

    #[pin]
    watchdog: SpinLockBh<Option<watchdog::Running<H>>>,
}

impl<H: Host> Link<H> {
    /// Makes a link that has no queues yet.
    pub(crate) fn new(
        host: H,
        routes: &'static Routes<H::Handler>,
        connections: Arc<Connections<H>>,
        log: Arc<Log>,
    ) -> Result<Arc<Polled<H>>> {
        let link = try_pin_init!(Self {
            host,
            routes,
            connections,
            active_connections: Atomic::new(0),
            gathering: Gathering::new()?,
            interrupts: Interrupts::new(),
            log,
            qp_number: Atomic::new(0),
            registering <- new_mutex!((), "smc_wr::Link::registering"),
            qp <- new_mutex!(QueuePair::GONE, "smc_wr::Link::qp"),
            poller <- new_spinlock_bh!(Poller::new()?, "smc_wr::Link::poller"),
            flushed <- new_condvar!("smc_wr::Link::flushed"),
            tx <- new_spinlock_bh!(Tx::new()?, "smc_wr::Link::tx"),
            progressed <- new_condvar!("smc_wr::Link::progressed"),
            watchdog <- new_spinlock_bh!(None, "smc_wr::Link::watchdog"),
        });
        Arc::pin_init(Napi::new(link), GFP_KERNEL)
    }

    pub(crate) fn qp_number(&self) -> u32 {
        self.qp_number.load(Relaxed)
    }

    fn key(&self) -> LinkId {
        core::ptr::from_ref(self).addr()
    }

    #[inline(always)]
    pub(crate) fn trace(&self, event: Event<'_>) {
        H::trace(self.qp_number(), event);
    }

    pub(crate) fn warn(&self, what: fmt::Arguments<'_>) {
        self.log.warn(self.qp_number(), what);
    }

    #[cold]
    pub(crate) fn report_failure(&self, cause: fmt::Arguments<'_>) {
        self.trace(Event::LinkError(cause));
        self.warn(fmt!("taking the link down: {}", cause));
    }

    /// Stops all sending and takes the link down. Only the first cause is logged.
    #[cold]
    pub(crate) fn fail(&self, tx: &mut Tx<H>, cause: fmt::Arguments<'_>) {
        if self.stop_sending(tx) {
            self.kick_watchdog();
            self.report_failure(cause);
        } else if core::mem::take(&mut tx.lacks_cause) {
            self.report_failure(cause);
        }
        self.host.link_down();
    }

    /// Like [`Link::fail`], but logs nothing if this is only how a link shows that its device is
    /// being removed or reset, or that it has failed for a cause that is yet to be read.
    #[cold]
    pub(crate) fn fail_with(&self, tx: &mut Tx<H>, is_symptom: bool, cause: fmt::Arguments<'_>) {
        if !is_symptom {
            return self.fail(tx, cause);
        }
        if self.stop_sending(tx) {
            self.kick_watchdog();
            self.trace(Event::LinkError(cause));
            tx.lacks_cause = true;
        }
        self.host.link_down();
    }
}
