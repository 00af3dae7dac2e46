// SPDX-License-Identifier: GPL-2.0

//! One ring of receives for all the links of a device.

use crate::{
    monitor::{
        Counter,
        Counters, //
    },
    sizes::{
        refill_threshold,
        BATCH,
        LONG_MESSAGE, //
    }, //
};
use kernel::{
    ib,
    new_spinlock_bh,
    prelude::*,
    sync::{
        atomic::{
            AtomicFlag,
            Relaxed, //
        },
        Arc,
        SpinLockBh, //
    }, //
};

/// Set once the SRQ has failed or refused a post, or may have lost buffers with a link.
struct Spoiled(AtomicFlag);

impl ib::EventHandler for Spoiled {
    fn event(&self, event: ib::Event) {
        if event.is_fatal() {
            self.0.store(true, Relaxed);
        }
    }
}

/// It has a PD of its own, so that the links' peers still cannot use each other's keys.
#[pin_data]
pub(crate) struct SharedRing {
    #[pin]
    queue: SpinLockBh<ib::RecvRing<ib::OnSrq>>,
    pub(crate) srq: Arc<ib::Srq>,
    spoiled: Arc<Spoiled>,
}

impl SharedRing {
    pub(crate) fn new(
        device: &ib::Device,
        depth: u32,
        counters: &mut Counters,
    ) -> Result<Arc<Self>> {
        let spoiled = Arc::new(Spoiled(AtomicFlag::new(false)), GFP_KERNEL)?;
        let pd = ib::Pd::new(device)?;
        let (srq, mut queue) = ib::Srq::new(&pd, depth, LONG_MESSAGE as u32, spoiled.clone())?;
        counters.count_receives(queue.post())?;

        let ring = pin_init!(Self {
            queue <- new_spinlock_bh!(queue, "smc_wr::SharedRing::queue"),
            srq,
            spoiled,
        });
        Arc::pin_init(ring, GFP_KERNEL)
    }

    pub(crate) fn depth(&self) -> u32 {
        self.srq.depth()
    }

    fn spoil(&self) {
        self.spoiled.0.store(true, Relaxed);
    }

    /// Returns whether new links need a new ring.
    pub(crate) fn is_spoiled(&self) -> bool {
        self.spoiled.0.load(Relaxed)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Idle,
    Receiving,
    Draining,
    Drained,
}

/// One link's use of a [`SharedRing`].
pub(crate) struct Share {
    ring: Arc<SharedRing>,
    /// What this round has taken from the CQ.
    completed: KVVec<(ib::RecvBuffer, ib::Status)>,
    refill_threshold: usize,
    /// The messages since the CQ was last dry.
    burst: u32,
    flooding: bool,
    flooded_since_trim: bool,
    phase: Phase,
}

impl Share {
    pub(crate) fn new(ring: Arc<SharedRing>) -> Result<Self> {
        Ok(Self {
            completed: KVVec::with_capacity(BATCH, GFP_KERNEL)?,
            refill_threshold: refill_threshold(ring.depth() as usize),
            ring,
            burst: 0,
            flooding: false,
            flooded_since_trim: false,
            phase: Phase::Idle,
        })
    }

    /// Notes that the QP can now take receives, which only a drain is sure to bring back.
    pub(crate) fn start(&mut self) {
        self.phase = Phase::Receiving;
    }

    /// Takes up to [`BATCH`] completions before each [`Share::deliver`].
    #[inline(never)]
    pub(crate) fn complete(
        &mut self,
        completion: ib::RecvCompletion,
    ) -> Result<(), ib::Unexpected> {
        let received = self.ring.queue.lock().complete(completion)?;
        let _ = self.completed.push_within_capacity(received);
        Ok(())
    }

    /// Shows `each` the completed receives, and returns how many buffers it then posted.
    #[inline(never)]
    pub(crate) fn deliver(
        &mut self,
        counters: &mut Counters,
        mut each: impl FnMut(Result<&[u8], ib::Status>, &mut Counters),
    ) -> Result<usize> {
        for (buffer, status) in self.completed.iter() {
            let message = status.is_success().then(|| buffer.message());
            each(message.ok_or(*status), counters);
        }
        self.burst = self.burst.saturating_add(self.completed.len() as u32);

        let mut queue = self.ring.queue.lock();
        for (buffer, _) in self.completed.drain_all() {
            queue.give_back(buffer)?;
        }
        if queue.idle() < self.refill_threshold {
            return Ok(0);
        }
        // Only an arrival brings another post, so a ring that is refused can stay empty for good.
        (counters.count_receives(queue.post())).inspect_err(|_| self.ring.spoil())
    }

    /// Returns whether the link has begun to flood: to take over half of the ring in one burst.
    #[inline(never)]
    pub(crate) fn end_round(&mut self, dry: bool, counters: &mut Counters) -> bool {
        let floods = self.burst > self.ring.depth() / 2;
        if dry {
            self.burst = 0;
            if self.phase == Phase::Draining {
                self.phase = Phase::Drained;
            }
        }

        self.flooded_since_trim |= floods;
        let begins = floods && !core::mem::replace(&mut self.flooding, true);
        counters.add(Counter::RecvFloods, begins.into());
        begins
    }

    pub(crate) fn trim(&mut self) {
        self.flooding = core::mem::take(&mut self.flooded_since_trim);
    }

    pub(crate) fn is_flooding(&self) -> bool {
        self.flooding
    }

    pub(crate) fn start_draining(&mut self) {
        self.phase = Phase::Draining;
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.phase == Phase::Drained
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if matches!(self.phase, Phase::Receiving | Phase::Draining) {
            self.ring.spoil();
        }
    }
}
