// SPDX-License-Identifier: GPL-2.0

//! Work that repeats in process context until it is dropped.
//!
//! C header: [`include/linux/workqueue.h`](srctree/include/linux/workqueue.h)

use crate::{
    bindings,
    container_of,
    prelude::*,
    sync::LockClassKey,
    time::Jiffies,
    types::Opaque, //
};
use core::cell::UnsafeCell;

const ANY_CPU: c_int = bindings::wq_misc_consts_WORK_CPU_UNBOUND as c_int;

/// Calls [`Periodic::start`] with the given name, and lock classes of the caller's own.
#[macro_export]
macro_rules! start_periodic {
    ($data:expr, $period:expr, $name:literal) => {
        $crate::periodic::Periodic::start(
            $data,
            $period,
            $crate::c_str!($name),
            $crate::static_lock_class!(),
            $crate::static_lock_class!(),
        )
    };
}
pub use start_periodic;

/// What a [`Periodic`] runs.
pub trait Tick: Send + 'static {
    /// Runs once a period, and after [`Periodic::kick`]. It may sleep.
    fn tick(&mut self);
}

/// Calls [`Tick::tick`] on an unbound workqueue, with a fixed pause before each call.
///
/// Dropping it waits for a running call, so it sleeps, and `tick` must not drop it.
///
/// # Invariants
///
/// `work` is initialised, with `Periodic::run` as its function. Only that uses `data`.
///
/// # Examples
///
/// ```
/// use kernel::periodic::{start_periodic, Tick};
/// use kernel::sync::{Arc, Completion};
///
/// struct Countdown(u32, Arc<Completion>);
///
/// impl Tick for Countdown {
///     fn tick(&mut self) {
///         self.0 = self.0.saturating_sub(1);
///         if self.0 == 0 {
///             self.1.complete_all();
///         }
///     }
/// }
///
/// let zero = Arc::pin_init(Completion::new(), GFP_KERNEL)?;
/// let _every_jiffy = start_periodic!(Countdown(3, zero.clone()), 1, "every_jiffy")?;
/// zero.wait_for_completion();
///
/// let zero = Arc::pin_init(Completion::new(), GFP_KERNEL)?;
/// let hardly_ever = start_periodic!(Countdown(1, zero.clone()), 1 << 28, "hardly_ever")?;
/// hardly_ever.kick();
/// zero.wait_for_completion();
/// # Ok::<(), Error>(())
/// ```
#[pin_data(PinnedDrop)]
pub struct Periodic<T: Tick> {
    data: UnsafeCell<T>,
    period: Jiffies,
    #[pin]
    work: Opaque<bindings::delayed_work>,
}

// SAFETY: `T` is `Send`, and any task can cancel a work item.
unsafe impl<T: Tick> Send for Periodic<T> {}

// SAFETY: A shared reference gives no access to the `T`, and any task can queue a work item.
unsafe impl<T: Tick> Sync for Periodic<T> {}

impl<T: Tick> Periodic<T> {
    /// Starts calling `data` every `period` jiffies. [`start_periodic!`] supplies the keys.
    #[inline]
    pub fn start(
        data: T,
        period: Jiffies,
        name: &'static CStr,
        work_key: Pin<&'static LockClassKey>,
        timer_key: Pin<&'static LockClassKey>,
    ) -> Result<Pin<KBox<Self>>> {
        let name = name.as_char_ptr();

        let this = KBox::pin_init(
            pin_init!(Self {
                data: UnsafeCell::new(data),
                period,
                // INVARIANT: The two calls initialise what `INIT_DELAYED_WORK()` does.
                // SAFETY: `ffi_init` passes a pointer that is valid for writes, and the name and
                // the keys are static.
                work <- Opaque::ffi_init(|slot: *mut bindings::delayed_work| unsafe {
                    let (work, timer) = (&raw mut (*slot).work, &raw mut (*slot).timer);
                    let expire = bindings::delayed_work_timer_fn;
                    let flags = bindings::TIMER_IRQSAFE;

                    bindings::init_work_with_key(
                        work, Some(Self::run), false, name, work_key.as_ptr());
                    bindings::timer_init_key(timer, Some(expire), flags, name, timer_key.as_ptr());
                }),
            }),
            GFP_KERNEL,
        )?;
        this.enqueue();
        Ok(this)
    }

    /// Has the next call start now, or as soon as the running one ends. Works in any context.
    pub fn kick(&self) {
        // SAFETY: As in `enqueue`.
        unsafe {
            bindings::mod_delayed_work_on(ANY_CPU, bindings::system_dfl_wq, self.work.get(), 0)
        };
    }

    fn enqueue(&self) {
        // SAFETY: `work` is initialised and pinned, and `drop` disables it and waits for it. The
        // system workqueues never go away.
        unsafe {
            bindings::queue_delayed_work_on(
                ANY_CPU,
                bindings::system_dfl_wq,
                self.work.get(),
                self.period,
            )
        };
    }

    /// # Safety
    ///
    /// Only the workqueue may call this, for the `work` of a `Periodic<T>`.
    unsafe extern "C" fn run(work: *mut bindings::work_struct) {
        // SAFETY: `work` is in a `Periodic<T>`, whose `drop` waits for this function to return.
        let this = unsafe {
            let work = container_of!(work, bindings::delayed_work, work);
            &*container_of!(Opaque::cast_from(work).cast_mut(), Self, work)
        };
        // SAFETY: Only this function uses `data`, and a work item never runs twice at once.
        unsafe { &mut *this.data.get() }.tick();
        this.enqueue();
    }
}

#[pinned_drop]
impl<T: Tick> PinnedDrop for Periodic<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: `work` is initialised.
        unsafe { bindings::disable_delayed_work_sync(self.work.get()) };
    }
}
