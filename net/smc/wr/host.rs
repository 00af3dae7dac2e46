// SPDX-License-Identifier: GPL-2.0

//! What the layer needs from the rest of SMC.
//!
//! The rest of SMC is C, so its memory safety rests on the engine calling these methods only as
//! their documentation says. The types do not enforce that; the model checks assert it.

use crate::trace::Event;
use kernel::ib::{
    Status,
    Write, //
};

/// How the rest of SMC sees a link.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LinkStatus {
    Sendable,
    /// Still sendable, but its group is ending, so nobody may wait for a slot.
    Terminating,
    Gone,
}

/// The part of a slot that belongs to the sender.
pub(crate) trait Draft: Send + 'static {
    /// What outlives the slot, for [`Host::sent`].
    type Receipt;

    fn new() -> Self;

    /// Removes what the last sender left.
    fn clear(&mut self);

    fn receipt(&self) -> Self::Receipt;

    /// Returns one of the RDMA WRITEs that go before the message, of a slot that is being sent.
    /// It is staged at once, ahead of that message.
    fn write(&self, index: usize) -> Option<Write>;

    /// Returns a number that tells the connection of `message` from most others.
    fn flow(message: &[u8]) -> u32;
}

/// The owner of one link.
pub(crate) trait Host: Send + Sync + 'static {
    type Draft: Draft;

    /// Selects what [`Host::received`] does with a type of message.
    type Handler: Copy + Send + Sync + 'static;

    /// Called under the send lock.
    fn status(&self) -> LinkStatus;

    /// Schedules the link's removal. Called in any context, and more than once.
    fn link_down(&self);

    /// Called once for each posted message, in order, with bottom halves off. It may send.
    fn sent(&self, receipt: <Self::Draft as Draft>::Receipt, status: Status);

    /// Called once for each valid message, in order, with bottom halves off. It may send.
    fn received(&self, handler: Self::Handler, message: &[u8]);

    /// Called in any context. It must cost nothing while nobody is tracing.
    fn trace(qp_number: u32, event: Event<'_>);
}
