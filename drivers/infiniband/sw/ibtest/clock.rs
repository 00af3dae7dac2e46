// SPDX-License-Identifier: GPL-2.0

//! The one timer behind retries, moderation and delays.

use crate::{cq::Cq, fabric::Fabric, qp::Qp, table::Id};
use kernel::{
    impl_has_hr_timer,
    prelude::*,
    sync::{new_spinlock_irq, Arc, ArcBorrow, SpinLockIrq},
    time::{
        hrtimer::{
            AbsoluteMode, ArcHrTimerHandle, HrTimer, HrTimerCallback, HrTimerCallbackContext,
            HrTimerPointer, HrTimerRestart,
        },
        Delta, Instant, Monotonic,
    },
};

/// Nanoseconds since the module was loaded.
pub(crate) type Time = i64;

/// A queue that waits for a time.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sleeper {
    Cq(Id<Cq>),
    Qp(Id<Qp>),
}

pub(crate) struct Clock {
    epoch: Instant<Monotonic>,
    /// At most one alarm for each queue, so there is always room.
    alarms: KVVec<(Time, Sleeper)>,
    timer: Option<ArcHrTimerHandle<Shared>>,
    expires: Time,
}

impl Clock {
    pub(crate) fn new(queues: u32) -> Result<Self> {
        Ok(Self {
            epoch: Instant::now(),
            alarms: KVVec::with_capacity(queues as usize, GFP_KERNEL)?,
            timer: None,
            expires: Time::MAX,
        })
    }

    pub(crate) fn now(&self) -> Time {
        self.epoch.elapsed().as_nanos()
    }

    /// Wakes `sleeper` at `time`, unless it is to be woken sooner.
    pub(crate) fn wake(&mut self, sleeper: Sleeper, time: Time) {
        match self.alarms.iter_mut().find(|alarm| alarm.1 == sleeper) {
            Some(alarm) => alarm.0 = alarm.0.min(time),
            None => _ = self.alarms.push_within_capacity((time, sleeper)),
        }
        self.expire_by(time);
    }

    pub(crate) fn cancel(&mut self, sleeper: Sleeper) {
        self.alarms.retain(|alarm| alarm.1 != sleeper);
    }

    fn expire_by(&mut self, time: Time) {
        if let Some(timer) = self.timer.as_ref().filter(|_| time < self.expires) {
            timer.restart(self.epoch + Delta::from_nanos(time));
            self.expires = time;
        }
    }

    fn take_due(&mut self, now: Time) -> Option<Sleeper> {
        let index = self.alarms.iter().position(|alarm| alarm.0 <= now)?;
        self.alarms.remove(index).ok().map(|alarm| alarm.1)
    }
}

/// The fabric under its lock.
#[pin_data]
pub(crate) struct Shared {
    #[pin]
    pub(crate) fabric: SpinLockIrq<Fabric>,
    #[pin]
    timer: HrTimer<Self>,
}

impl_has_hr_timer! {
    impl HasHrTimer<Self> for Shared {
        mode: AbsoluteMode<Monotonic>,
        field: self.timer,
    }
}

impl HrTimerCallback for Shared {
    type Pointer<'a> = Arc<Self>;

    fn run(this: ArcBorrow<'_, Self>, _: HrTimerCallbackContext<'_, Self>) -> HrTimerRestart {
        let mut fabric = this.fabric.lock();
        let now = fabric.clock.now();
        while let Some(sleeper) = fabric.clock.take_due(now) {
            match sleeper {
                Sleeper::Cq(id) => fabric.wake_cq(id),
                Sleeper::Qp(id) => fabric.wake_qp(id),
            }
        }

        let clock = &mut fabric.clock;
        clock.expires = Time::MAX;
        if let Some(next) = clock.alarms.iter().map(|alarm| alarm.0).min() {
            clock.expire_by(next);
        }
        HrTimerRestart::NoRestart
    }
}

/// A fabric whose clock runs. The timer holds a reference to the fabric until this is dropped.
pub(crate) struct Running(Arc<Shared>);

impl Running {
    pub(crate) fn start() -> Result<Self> {
        let fabric = Fabric::new()?;
        let shared = pin_init!(Shared {
            fabric <- new_spinlock_irq!(fabric, "ib_test::Fabric"),
            timer <- HrTimer::new(),
        });
        let shared = Arc::pin_init(shared, GFP_KERNEL)?;
        let timer = shared.clone().start(Instant::now());
        shared.fabric.lock().clock.timer = Some(timer);
        Ok(Self(shared))
    }

    pub(crate) fn shared(&self) -> Arc<Shared> {
        self.0.clone()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let timer = self.0.fabric.lock().clock.timer.take();
        // This waits for the callback, which takes the lock.
        drop(timer);
    }
}
