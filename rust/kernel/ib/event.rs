// SPDX-License-Identifier: GPL-2.0

//! Asynchronous events.

use crate::{
    bindings,
    fmt,
    prelude::*, //
};

/// Something that happened to an object outside of any request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event(bindings::ib_event_type);

impl Event {
    /// The CQ overflowed or broke.
    pub const CQ_ERROR: Self = Self(bindings::ib_event_type_IB_EVENT_CQ_ERR);
    /// The QP broke, and is now in the error state.
    pub const QP_FATAL: Self = Self(bindings::ib_event_type_IB_EVENT_QP_FATAL);
    /// The peer sent an invalid request, and the QP is now in the error state.
    pub const QP_REQUEST_ERROR: Self = Self(bindings::ib_event_type_IB_EVENT_QP_REQ_ERR);
    /// The peer broke an access rule, and the QP is now in the error state.
    pub const QP_ACCESS_ERROR: Self = Self(bindings::ib_event_type_IB_EVENT_QP_ACCESS_ERR);

    /// Returns whether the object is of no further use.
    pub fn is_fatal(self) -> bool {
        matches!(
            self,
            Self::CQ_ERROR | Self::QP_FATAL | Self::QP_REQUEST_ERROR | Self::QP_ACCESS_ERROR
        )
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: `ib_event_msg()` returns a static C string for every value.
        unsafe { CStr::from_char_ptr(bindings::ib_event_msg(self.0)) }.fmt(f)
    }
}

/// Receives the events of an object.
pub trait EventHandler: Send + Sync + 'static {
    /// Handles an event.
    ///
    /// It can be called in hard-IRQ context and under the driver's locks, so it must neither sleep
    /// nor call a verb.
    fn event(&self, event: Event);
}

/// Passes an event from C to its handler.
///
/// # Safety
///
/// `event` must be valid, and `context` must point to a live `H`.
pub(super) unsafe extern "C" fn deliver<H: EventHandler>(
    event: *mut bindings::ib_event,
    context: *mut c_void,
) {
    // SAFETY: The caller guarantees that both pointers are valid.
    let (handler, event) = unsafe { (&*context.cast::<H>(), (*event).event) };
    handler.event(Event(event));
}
