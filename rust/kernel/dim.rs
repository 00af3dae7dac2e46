// SPDX-License-Identifier: GPL-2.0

//! Dynamic interrupt moderation.
//!
//! C header: [`include/linux/dim.h`](srctree/include/linux/dim.h)

use crate::{
    bindings,
    container_of,
    prelude::*,
    static_lock_class,
    sync::LockClassKey,
    types::Opaque, //
};

/// Searches for the level of moderation at which a CQ completes the most.
///
/// Dropping it sleeps.
///
/// # Invariants
///
/// `dim` is initialised, with `RdmaDim::resume` as the function of its work item.
///
/// # Examples
///
/// ```
/// use kernel::dim::RdmaDim;
///
/// let mut dim = RdmaDim::new()?;
/// assert_eq!(dim.as_mut().sample(1), 0);
/// assert!((0..1000).all(|n| dim.as_mut().sample(n) < RdmaDim::LEVELS));
/// # Ok::<(), Error>(())
/// ```
#[pin_data(PinnedDrop)]
pub struct RdmaDim {
    #[pin]
    dim: Opaque<bindings::dim>,
}

// SAFETY: A `struct dim` is not tied to a task.
unsafe impl Send for RdmaDim {}

impl RdmaDim {
    /// How many levels there are. Level 0 is the least moderation.
    pub const LEVELS: usize = bindings::RDMA_DIM_PARAMS_NUM_PROFILES as usize;

    /// Starts a search at level 0.
    pub fn new() -> Result<Pin<KBox<Self>>> {
        let key: Pin<&LockClassKey> = static_lock_class!();
        // INVARIANT: Zero is the initial state of every field but for these two.
        // SAFETY: `ffi_init` passes a pointer that is valid for writes. The name and the key are
        // static.
        let dim = Opaque::ffi_init(|dim: *mut bindings::dim| unsafe {
            let (work, name) = (&raw mut (*dim).work, c"RdmaDim".as_char_ptr());
            dim.write_bytes(0, 1);
            (*dim).tune_state = bindings::dim_tune_state_DIM_GOING_RIGHT as u8;
            bindings::init_work_with_key(work, Some(Self::resume), false, name, key.as_ptr());
        });
        KBox::pin_init(pin_init!(Self { dim <- dim }), GFP_KERNEL)
    }

    /// Records the `completions` of one interrupt, and returns the level to use. Does not sleep.
    #[inline]
    pub fn sample(self: Pin<&mut Self>, completions: u64) -> usize {
        let dim = self.dim.get();
        // SAFETY: `dim` is initialised and pinned, and `&mut` rules out a second sample. The work
        // item writes only `state`, as it does in C, and `drop` waits for it.
        unsafe {
            bindings::rdma_dim(dim, completions);
            (*dim).profile_ix.into()
        }
    }

    /// The search pauses after each step until its work item has run.
    ///
    /// # Safety
    ///
    /// Only the workqueue may call this, for the work item of an `RdmaDim`.
    unsafe extern "C" fn resume(work: *mut bindings::work_struct) {
        // SAFETY: `work` is in a `struct dim` that outlives this call. `rdma_dim()` does not write
        // the state between queueing the work and seeing this store.
        unsafe {
            let state = &raw mut (*container_of!(work, bindings::dim, work)).state;
            state.write_volatile(bindings::dim_state_DIM_START_MEASURE as u8);
        }
    }
}

#[pinned_drop]
impl PinnedDrop for RdmaDim {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The work item is initialised.
        unsafe { bindings::cancel_work_sync(&raw mut (*self.dim.get()).work) };
    }
}
