// SPDX-License-Identifier: GPL-2.0

//! What the layer needs from the rest of SMC.

use crate::{
    conn::News,
    monitor::Event, //
};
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

/// A reference to the owner of one connection.
pub(crate) trait Socket: Clone + Send + Unpin + 'static {
    /// Dropping it tells a program that the pages that it lent are its own again. That is done
    /// under the connection's lock.
    type Notice: Send + Unpin + 'static;

    /// Called with what the peer has said, and the NAPI instance that brought it. Two calls can
    /// come in the wrong order.
    fn arrived(&self, news: News, napi_id: u32);

    /// Called when something has been sent that the socket waited for.
    fn progressed(&self);

    /// Called when the connection cannot go on.
    fn reset(&self);

    /// Returns whether it may have `pages` more, which it always may by `force`. Sleeps.
    fn charge(&self, pages: u32, force: bool) -> bool;

    /// Called under the connection's lock too.
    fn uncharge(&self, pages: u32);
}

pub(crate) type Notice<H> = <<H as Host>::Socket as Socket>::Notice;

/// The owner of one link.
pub(crate) trait Host: Send + Sync + 'static {
    type Socket: Socket;

    /// The right to tell an LLC message's sender how it ended. The default one tells nobody.
    type Receipt: Default + Send + 'static;

    /// Selects what [`Host::received`] does with a type of message.
    type Handler: Copy + Send + Sync + 'static;

    /// Called under the send lock too.
    fn status(&self) -> LinkStatus;

    /// Schedules the link's removal. Called in any context, and more than once.
    fn link_down(&self);

    /// Called for each LLC message in the order of the wire, with bottom halves off. It may send.
    fn sent(&self, receipt: Self::Receipt, status: Status);

    /// Called for each valid LLC message, in order, with bottom halves off. It may send.
    fn received(&self, handler: Self::Handler, message: &[u8]);

    /// Notes that a CDC message has come.
    fn heard(&self);

    /// Returns whether a link that the group's connections have left may still bring messages.
    fn is_draining(&self) -> bool;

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
