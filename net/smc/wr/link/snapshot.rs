// SPDX-License-Identifier: GPL-2.0

//! What netlink reports of a link.

use super::Link;
use crate::{
    host::Host,
    monitor::{
        Counter,
        Counters, //
    }, //
};
use kernel::sync::atomic::Relaxed;

/// A link at one moment.
pub(crate) struct Snapshot {
    pub(crate) counters: Counters,
    pub(crate) slots: u32,
    pub(crate) slots_in_use: u32,
    pub(crate) send_window: u32,
    pub(crate) recv_buffers: u32,
    pub(crate) recv_buffers_max: u32,
    pub(crate) cq_size: u32,
    pub(crate) vector: u32,
    pub(crate) cpu: u32,
    pub(crate) active_flows: u32,
    pub(crate) moderation: u32,
    pub(crate) flooding: bool,
}

impl<H: Host> Link<H> {
    pub(crate) fn snapshot(&self) -> Snapshot {
        let active_flows = self.active_connections.load(Relaxed);
        let poller = self.poller.lock();
        let (rx, tx) = (poller.rx.as_ref(), self.tx.lock());
        let (sizes, slots) = (tx.config.sizes, &tx.slots.data);

        let mut counters = poller.counters.clone();
        counters.merge(&tx.counters);
        counters.add(Counter::Interrupts, self.interrupts.count());
        Snapshot {
            counters,
            slots: slots.len() as u32,
            slots_in_use: slots.in_use() as u32,
            send_window: tx.queue.as_ref().map_or(0, |q| q.window.limit()),
            recv_buffers: rx.map_or(0, |rx| rx.own_buffers()),
            recv_buffers_max: sizes.receives,
            cq_size: sizes.requests + sizes.receives,
            vector: tx.config.vector,
            cpu: poller.cpu,
            active_flows,
            moderation: poller.moderation.into(),
            flooding: rx.is_some_and(|rx| rx.is_flooding()),
        }
    }
}
