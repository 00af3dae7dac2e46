// SPDX-License-Identifier: GPL-2.0

//! What the layer needs from the rest of SMC.

use crate::monitor::Event;
use kernel::{
    ib::Status,
    time::Delta, //
};

/// How the rest of SMC sees a link.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LinkStatus {
    Sendable,
    /// Still sendable, but its group is ending, so nobody may wait for a slot.
    Terminating,
    Gone,
}

/// What the administrator has chosen. `None` is never.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    /// The longest that a received message waits for an interrupt that is put off.
    pub(crate) deferral: Option<Delta>,
    /// How long a link may be silent while another of its group is not.
    pub(crate) failover_timeout: Option<Delta>,
    /// How long any link may complete no send.
    pub(crate) stall_timeout: Option<Delta>,
}

/// The owner of one link.
pub(crate) trait Host: Send + Sync + 'static {
    /// The right to tell a message's sender how it ended. The default one tells nobody.
    type Receipt: Default + Send + 'static;

    /// Selects what [`Host::received`] does with a type of message.
    type Handler: Copy + Send + Sync + 'static;

    /// Called under the send lock too.
    fn status(&self) -> LinkStatus;

    /// Schedules the link's removal. Called in any context, and more than once.
    fn link_down(&self);

    /// Called for each message in the order of the wire, with bottom halves off. It may send.
    fn sent(&self, receipt: Self::Receipt, status: Status);

    /// Called for each valid message, in order, with bottom halves off. It may send.
    fn received(&self, handler: Self::Handler, message: &[u8]);

    /// Asks the peer for a sign of life on each other link of the group.
    fn probe_spares(&self);

    /// Returns whether another link of the group has received anything in the last `time`.
    fn has_heard_spare(&self, time: Delta) -> bool;

    /// A completion is owed. If the peer's host has restarted, only its TCP will say so.
    fn doubt_peer(&self) {}

    /// Returns whether the device is rxe, which never gives up on a request.
    fn is_soft_roce(&self) -> bool;

    fn settings(&self) -> Settings;

    /// Called in any context. It must cost nothing while nobody is tracing.
    fn trace(qp_number: u32, event: Event<'_>);
}
