// SPDX-License-Identifier: GPL-2.0

//! Rate limiting, for messages that someone else can provoke.
//!
//! C header: [`include/linux/ratelimit.h`](srctree/include/linux/ratelimit.h)

use crate::{
    bindings,
    prelude::*,
    types::Opaque, //
};

/// Lets through the kernel's default burst of events in each default interval.
///
/// # Invariants
///
/// `state` is an initialised `struct ratelimit_state`.
///
/// # Examples
///
/// ```
/// use kernel::ratelimit::RateLimit;
///
/// let limit = KBox::pin_init(RateLimit::new(c"example"), GFP_KERNEL)?;
/// assert!(limit.allow());
/// assert!((0..100).any(|_| !limit.allow()));
/// # Ok::<(), Error>(())
/// ```
#[pin_data]
pub struct RateLimit {
    #[pin]
    state: Opaque<bindings::ratelimit_state>,
    name: &'static CStr,
}

// SAFETY: The state is not tied to a task.
unsafe impl Send for RateLimit {}

// SAFETY: `___ratelimit()` does its own locking.
unsafe impl Sync for RateLimit {}

impl RateLimit {
    /// Creates a limit. The kernel prints `name` when it reports suppressed events.
    pub fn new(name: &'static CStr) -> impl PinInit<Self> {
        pin_init!(Self {
            // INVARIANT: `ratelimit_default_init()` initialises all of the state.
            // SAFETY: `ffi_init` passes a pointer that is valid for writes.
            state <- Opaque::ffi_init(|state| unsafe { bindings::ratelimit_default_init(state) }),
            name,
        })
    }

    /// Records an event, and returns whether it is within the limit. Works in any context.
    #[inline]
    pub fn allow(&self) -> bool {
        // SAFETY: The state is initialised, and the name is a C string.
        unsafe { bindings::___ratelimit(self.state.get(), self.name.as_char_ptr()) != 0 }
    }
}
