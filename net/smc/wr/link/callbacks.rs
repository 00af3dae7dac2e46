// SPDX-License-Identifier: GPL-2.0

//! Taking the device's callbacks, which may only schedule.

use super::Polled;
use crate::{
    host::Host,
    poll::Direction, //
};
use kernel::{
    ib,
    prelude::*,
    sync::Arc, //
};

/// Of one CQ, and of the QP.
pub(super) struct Callbacks<H: Host>(pub(super) Arc<Polled<H>>, pub(super) Direction);

impl<H: Host> ib::CompletionHandler for Callbacks<H> {
    fn notify(&self) {
        let Self(link, direction) = self;
        link.interrupts.take(*direction);
        link.schedule();
    }
}

impl<H: Host> ib::EventHandler for Callbacks<H> {
    fn event(&self, event: ib::Event) {
        if event.is_fatal() && !self.0.interrupts.ignores_events() {
            self.0.report_failure(fmt!("{}", event));
            self.0.host.link_down();
        }
    }
}
