// SPDX-License-Identifier: GPL-2.0

//! Work that runs in hard-IRQ context.
//!
//! C header: [`include/linux/irq_work.h`](srctree/include/linux/irq_work.h)

use crate::{
    bindings,
    prelude::*,
    sync::rcu,
    types::Opaque, //
};

/// What an [`IrqWork`] runs.
pub trait Handler: Send + Sync + 'static {
    /// Runs in hard-IRQ context, or in a per-CPU thread under `CONFIG_PREEMPT_RT`.
    ///
    /// Work that is queued on several CPUs may run on them at once.
    fn run(&self);
}

/// A software interrupt. Dropping it waits for the handler, and so may sleep.
///
/// # Invariants
///
/// `work` is initialised, and its function is `Self::callback`.
///
/// # Examples
///
/// ```
/// use kernel::irq_work::{Handler, IrqWork};
/// use kernel::sync::{atomic::{Atomic, Relaxed}, Arc};
///
/// struct Count(Arc<Atomic<u32>>);
///
/// impl Handler for Count {
///     fn run(&self) {
///         self.0.add(1, Relaxed);
///     }
/// }
///
/// let runs = Arc::new(Atomic::new(0), GFP_KERNEL)?;
/// let work = KBox::pin_init(IrqWork::new(Count(runs.clone())), GFP_KERNEL)?;
/// assert!(work.queue_on(0));
/// drop(work);
/// assert_eq!(runs.load(Relaxed), 1);
/// # Ok::<(), Error>(())
/// ```
#[pin_data(PinnedDrop)]
pub struct IrqWork<T: Handler> {
    #[pin]
    work: Opaque<bindings::irq_work>,
    #[pin]
    handler: T,
}

// SAFETY: An `irq_work` may be waited for and freed on any thread, and `T` is `Send`.
unsafe impl<T: Handler> Send for IrqWork<T> {}

// SAFETY: Queueing claims the `irq_work` atomically, and `T` is `Sync`.
unsafe impl<T: Handler> Sync for IrqWork<T> {}

impl<T: Handler> IrqWork<T> {
    /// Creates work that is not queued.
    pub fn new(handler: impl PinInit<T>) -> impl PinInit<Self> {
        pin_init!(Self {
            // INVARIANT: This initialises `work` with `callback`.
            work <- Opaque::ffi_init(|slot| {
                // SAFETY: `slot` is valid for writes.
                unsafe { bindings::init_irq_work(slot, Some(Self::callback)) }
            }),
            handler <- handler,
        })
    }

    /// Returns the handler.
    #[inline]
    pub fn handler(&self) -> &T {
        &self.handler
    }

    /// Interrupts `cpu`, or the current CPU if `cpu` is not online.
    ///
    /// Returns `false` if the work was pending already. Any context but NMI may call this.
    #[inline]
    pub fn queue_on(&self, cpu: u32) -> bool {
        queue_on(&self.work, cpu)
    }

    /// # Safety
    ///
    /// `work` must be the `work` field of a live `Self`.
    unsafe extern "C" fn callback(work: *mut bindings::irq_work) {
        // SAFETY: By the safety requirement. `drop` waits for this function.
        let this = unsafe { &*crate::container_of!(Opaque::cast_from(work), Self, work) };
        this.handler.run();
    }
}

// Modules cannot link to `irq_work_queue_on`, so this must not be inlined into them.
#[inline(never)]
fn queue_on(work: &Opaque<bindings::irq_work>, cpu: u32) -> bool {
    // SAFETY: The only caller passes the work of an `IrqWork`, which is initialised and pinned,
    // and is waited for before it is freed.
    unsafe { bindings::irq_work_queue_near(work.get(), cpu) }
}

#[pinned_drop]
impl<T: Handler> PinnedDrop for IrqWork<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: `work` is initialised by the type invariant.
        unsafe { bindings::irq_work_sync(self.work.get()) };
        // Of two runs that overlap on two CPUs, the first to end marks the work as idle.
        rcu::synchronize_rcu();
    }
}
