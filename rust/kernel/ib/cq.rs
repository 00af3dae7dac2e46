// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use super::{
    event,
    Completion,
    Device,
    EventHandler, //
};
use crate::{
    bindings,
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::{
        aref::ARef,
        rcu,
        Arc, //
    }, //
};

/// The owner's name of every [`Cq`]. The core keeps the pointer, and nothing else is given it, so
/// its address proves that a CQ is one of these.
pub(super) static MARK: [c_char; 8] = *b"rust_ib\0";

/// Is told when an armed [`Cq`] gets a completion.
pub trait CompletionHandler: EventHandler {
    /// Handles the notification, which also disarms the CQ.
    ///
    /// It can be called in hard-IRQ context and under the driver's CQ lock, so it may only
    /// schedule the polling.
    fn notify(&self);
}

/// The most that [`Cq::set_moderation`] takes on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModerationLimits {
    /// In completions.
    pub count: u16,
    /// In microseconds.
    pub period_us: u16,
}

/// A completion queue.
///
/// It must have an entry for every request that its queues can hold, since a flush completes
/// them all at once. An overflow is fatal to the CQ.
///
/// Dropping it waits for an RCU grace period.
///
/// # Invariants
///
/// `raw` is a CQ of `device` that this value owns. Its context points to `_handler`.
pub struct Cq {
    raw: *mut bindings::ib_cq,
    _handler: Arc<dyn EventHandler>,
    device: ARef<Device>,
}

// SAFETY: Any task can use and destroy a CQ.
unsafe impl Send for Cq {}

// SAFETY: Drivers serialise the verbs on one CQ.
unsafe impl Sync for Cq {}

impl Cq {
    /// Creates a CQ of at least `entries`, which interrupts on `vector`. It starts disarmed.
    ///
    /// Fails with `EINVAL` if either is beyond the device's [`Capabilities`](super::Capabilities),
    /// and with `EOPNOTSUPP` if the device has no RoCE port.
    pub fn new<H: CompletionHandler>(
        device: &Device,
        entries: u32,
        vector: u32,
        handler: Arc<H>,
    ) -> Result<Arc<Self>> {
        device.require_kernel_verbs()?;
        let limits = device.capabilities();
        // mana's Ethernet-only device would make one with no number, and ring that when armed.
        if !limits.roce {
            return Err(EOPNOTSUPP);
        }
        if !(1..=limits.max_cq_entries).contains(&entries) || vector >= limits.completion_vectors {
            return Err(EINVAL);
        }

        let mut cq = Self::create(device, entries, vector, handler.clone())?;
        // SAFETY: The CQ is valid, and nothing resizes it.
        let granted = unsafe { (*cq.raw).cqe } as u32;
        // hns rounds up to a power of two, and then promises one entry less. mana reports nothing.
        if (1..entries).contains(&granted) && entries < limits.max_cq_entries {
            cq = Self::create(device, entries + 1, vector, handler)?;
        }
        Ok(Arc::new(cq, GFP_KERNEL)?)
    }

    /// `device` must have kernel verbs.
    fn create<H: CompletionHandler>(
        device: &Device,
        entries: u32,
        vector: u32,
        handler: Arc<H>,
    ) -> Result<Self> {
        let attr = bindings::ib_cq_init_attr {
            cqe: entries,
            comp_vector: vector,
            ..pin_init::zeroed()
        };
        // SAFETY: The device is registered and has kernel verbs. The context is the `H` that both
        // callbacks expect, and `_handler` keeps it alive until the CQ has been destroyed.
        let raw = from_err_ptr(unsafe {
            bindings::__ib_create_cq(
                device.as_raw(),
                Some(notify::<H>),
                Some(event::deliver::<H>),
                Arc::as_ptr(&handler).cast_mut().cast(),
                &attr,
                MARK.as_ptr(),
            )
        })?;
        // INVARIANT: The CQ was just created on `device`, with `handler` as its context.
        Ok(Self {
            raw,
            _handler: handler,
            device: device.into(),
        })
    }

    /// Returns the device that the CQ is on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Takes up to `N` completions. After fewer, arm the CQ: any that is left then notifies.
    ///
    /// The buffers of a completion that is dropped stay in their queue.
    #[inline]
    pub fn poll<'a, const N: usize>(
        &self,
        batch: &'a mut CompletionBatch<N>,
    ) -> Result<impl ExactSizeIterator<Item = Completion> + use<'a, N>> {
        self.poll_at_most(N, batch)
    }

    /// Like [`Cq::poll`], but takes no more than `most`.
    #[inline]
    pub fn poll_at_most<'a, const N: usize>(
        &self,
        most: usize,
        batch: &'a mut CompletionBatch<N>,
    ) -> Result<impl ExactSizeIterator<Item = Completion> + use<'a, N>> {
        const { assert!(N <= c_int::MAX as usize) };

        let most = most.min(N) as c_int;
        // SAFETY: The CQ is valid, and the batch has room for `most` entries.
        let count = unsafe { bindings::ib_poll_cq(self.raw, most, batch.0.as_mut_ptr()) };
        let count = usize::try_from(count).map_err(|_| Error::from_errno(count))?;
        let filled = batch.0.get(..count).ok_or(EIO)?;
        Ok(filled.iter().map(Completion::decode))
    }

    /// Asks for one notification, at the next completion.
    ///
    /// Returns `true` if completions may have arrived before that took effect. They bring no
    /// notification, so the caller must poll again. It must then arm again too, because bnxt_re
    /// has not armed the CQ at all.
    #[inline]
    pub fn arm(&self) -> Result<bool> {
        const FLAGS: bindings::ib_cq_notify_flags = bindings::ib_cq_notify_flags_IB_CQ_NEXT_COMP
            | bindings::ib_cq_notify_flags_IB_CQ_REPORT_MISSED_EVENTS;

        // SAFETY: The CQ is valid.
        match unsafe { bindings::ib_req_notify_cq(self.raw, FLAGS) } {
            errno @ ..0 => Err(Error::from_errno(errno)),
            missed => Ok(missed > 0),
        }
    }

    /// Holds the notification back until `count` completions have come, or `period_us` has passed.
    ///
    /// Sleeps. Fails with `EOPNOTSUPP` if the device cannot, and with `EINVAL` beyond its
    /// [`Capabilities`](super::Capabilities).
    #[inline]
    pub fn set_moderation(&self, count: u16, period_us: u16) -> Result {
        let most = self.device.capabilities().moderation.ok_or(EOPNOTSUPP)?;
        if count > most.count || period_us > most.period_us {
            return Err(EINVAL);
        }
        // SAFETY: The CQ is valid.
        to_result(unsafe { bindings::rdma_set_cq_moderation(self.raw, count, period_us) })
    }

    /// Returns the CQ for a queue on `device` to complete on.
    pub(super) fn raw_for(&self, device: &Device) -> Result<*mut bindings::ib_cq> {
        device.require_same(&self.device).map(|()| self.raw)
    }
}

impl Drop for Cq {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: The CQ is ours, and every QP on it held a reference to `self`.
        let result = unsafe { bindings::ib_destroy_cq_user(self.raw, core::ptr::null_mut()) };
        if crate::warn_on!(result != 0) {
            core::mem::forget(self._handler.clone());
        }
        // hns notifies from a bottom half that it does not wait for, so the handler may be running.
        rcu::synchronize_rcu();
    }
}

/// # Safety
///
/// `context` must point to a live `H`.
unsafe extern "C" fn notify<H: CompletionHandler>(_: *mut bindings::ib_cq, context: *mut c_void) {
    // SAFETY: The caller guarantees that `context` is valid.
    unsafe { &*context.cast::<H>() }.notify();
}

/// Room for `N` completions, at about 72 bytes each.
pub struct CompletionBatch<const N: usize>([bindings::ib_wc; N]);

// SAFETY: The pointers in the entries are never followed.
unsafe impl<const N: usize> Send for CompletionBatch<N> {}

// SAFETY: An entry has only integers and raw pointers, for which zero is valid.
unsafe impl<const N: usize> Zeroable for CompletionBatch<N> {}

impl<const N: usize> CompletionBatch<N> {
    /// Creates a batch on the stack. Use [`KBox::zeroed`] for a large one.
    #[inline]
    pub fn new() -> Self {
        pin_init::zeroed()
    }
}

impl<const N: usize> Default for CompletionBatch<N> {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}
