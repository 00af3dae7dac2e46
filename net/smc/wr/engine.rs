// SPDX-License-Identifier: GPL-2.0

//! The part of a link that its senders, its poller and its chores share.
//!
//! Locks, outermost first: `registering`, `qp`, `polling`, whatever a handler takes, `sending`,
//! `chores`. A shared ring's lock is taken under `polling`, and nothing is taken under it.

mod chores;
mod connection;
mod poller;
mod queue_pair;
mod slots;
mod state;
mod submit;
mod teardown;

pub(crate) use connection::Config;

use crate::{
    dispatch::{
        Group,
        Routes, //
    },
    host::Host,
    log::Log,
    sender::Sender,
    sizes::Sizes,
    trace::Event, //
};
use chores::Running;
use kernel::{
    fmt,
    irq_poll::IrqPoll,
    new_condvar,
    new_mutex,
    new_spinlock_bh,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            AtomicFlag,
            Relaxed, //
        },
        Arc,
        CondVar,
        Mutex,
        SpinLockBh, //
    }, //
};
use poller::Poller;
use queue_pair::QueuePair;

/// An engine with the softirq poller that drives it.
pub(crate) type Polled<H> = IrqPoll<Engine<H>>;

/// What an engine takes from outside its link.
pub(crate) struct Surroundings<H: Host> {
    pub(crate) host: H,
    pub(crate) routes: &'static Routes<H::Handler>,
    pub(crate) group: Arc<Group>,
    pub(crate) log: Arc<Log>,
}

#[pin_data]
pub(crate) struct Engine<H: Host> {
    outside: Surroundings<H>,
    sizes: Sizes,
    vector: u32,
    qp_number: Atomic<u32>,
    /// How many completions the CQ is set to gather.
    moderation: Atomic<u32>,
    /// Counted in hard-IRQ context, where neither spinlock can be taken.
    interrupts: Atomic<u64>,
    /// Set a grace period before [`Engine::close`] returns.
    stopped: AtomicFlag,

    /// The send queue has room for one registration.
    #[pin]
    registering: Mutex<()>,
    #[pin]
    qp: Mutex<QueuePair>,

    #[pin]
    polling: SpinLockBh<Poller>,
    /// With `polling`: a closing link has had a round of completions.
    #[pin]
    flushed: CondVar,

    #[pin]
    sending: SpinLockBh<Sender<H::Draft>>,
    /// With `sending`: a slot of that kind is promised, or the link is no longer of use.
    #[pin]
    short_slot_freed: CondVar,
    #[pin]
    long_slot_freed: CondVar,
    /// With `sending`: requests have completed, a slot is free, or the send queue is gone.
    #[pin]
    progressed: CondVar,

    #[pin]
    chores: SpinLockBh<Option<Running<H>>>,
}

impl<H: Host> Engine<H> {
    fn new(
        outside: Surroundings<H>,
        sizes: Sizes,
        vector: u32,
        sender: Sender<H::Draft>,
    ) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            outside,
            sizes,
            vector,
            qp_number: Atomic::new(0),
            moderation: Atomic::new(0),
            interrupts: Atomic::new(0),
            stopped: AtomicFlag::new(false),
            registering <- new_mutex!((), "smc_wr::Engine::registering"),
            qp <- new_mutex!(QueuePair::GONE, "smc_wr::Engine::qp"),
            polling <- new_spinlock_bh!(Poller::new(), "smc_wr::Engine::polling"),
            flushed <- new_condvar!("smc_wr::Engine::flushed"),
            sending <- new_spinlock_bh!(sender, "smc_wr::Engine::sending"),
            short_slot_freed <- new_condvar!("smc_wr::Engine::short_slot_freed"),
            long_slot_freed <- new_condvar!("smc_wr::Engine::long_slot_freed"),
            progressed <- new_condvar!("smc_wr::Engine::progressed"),
            chores <- new_spinlock_bh!(None, "smc_wr::Engine::chores"),
        })
    }

    pub(crate) fn qp_number(&self) -> u32 {
        self.qp_number.load(Relaxed)
    }

    pub(crate) fn vector(&self) -> u32 {
        self.vector
    }

    pub(crate) fn host(&self) -> &H {
        &self.outside.host
    }

    #[inline(always)]
    fn trace(&self, event: Event<'_>) {
        H::trace(self.qp_number(), event);
    }

    #[inline]
    fn tell_watchers(&self, sender: &Sender<H::Draft>) {
        if sender.watchers != 0 {
            self.progressed.notify_all();
        }
    }

    #[cold]
    fn report_failure(&self, cause: fmt::Arguments<'_>) {
        self.trace(Event::LinkError(cause));
        self.warn(fmt!("taking the link down: {}", cause));
    }

    fn warn(&self, what: fmt::Arguments<'_>) {
        self.outside.log.warn(self.qp_number(), what);
    }

    /// Stops all sending and takes the link down. Only the first cause is logged.
    #[cold]
    fn fail(&self, sender: &mut Sender<H::Draft>, cause: fmt::Arguments<'_>) {
        if !core::mem::replace(&mut sender.broken, true) {
            self.report_failure(cause);
            self.kick_chores();
        }
        self.outside.host.link_down();
        self.wake_slot_waiters();
    }
}
