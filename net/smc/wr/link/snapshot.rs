// SPDX-License-Identifier: GPL-2.0

//! What netlink and debugfs print of a link.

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
    pub(crate) send_slots: u32,
    send_slots_max: u32,
    pub(crate) send_slots_in_use: u32,
    pub(crate) send_window: u32,
    pub(crate) recv_buffers: u32,
    pub(crate) recv_buffers_max: u32,
    pub(crate) cq_entries: u32,
    pub(crate) vector: u32,
    pub(crate) cpu: u32,
    pub(crate) active_flows: u32,
    pub(crate) moderation: u32,
    pub(crate) flooding: bool,
}

impl Snapshot {
    /// Yields the values that go up and down. Users' tools depend on the names.
    pub(crate) fn gauges(&self) -> impl Iterator<Item = (&'static str, u32)> {
        [
            ("send_slots", self.send_slots),
            ("send_slots_max", self.send_slots_max),
            ("send_slots_in_use", self.send_slots_in_use),
            ("send_window", self.send_window),
            ("recv_buffers", self.recv_buffers),
            ("recv_buffers_max", self.recv_buffers_max),
            ("cq_entries", self.cq_entries),
            ("vector", self.vector),
            ("cpu", self.cpu),
            ("active_flows", self.active_flows),
            ("moderation", self.moderation),
            ("flooding", self.flooding.into()),
        ]
        .into_iter()
    }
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
            send_slots: slots.len() as u32,
            send_slots_max: sizes.slots,
            send_slots_in_use: slots.in_use() as u32,
            send_window: tx.queue.as_ref().map_or(0, |q| q.window.limit()),
            recv_buffers: rx.map_or(0, |rx| rx.own_buffers()),
            recv_buffers_max: sizes.receives,
            cq_entries: sizes.requests + sizes.receives,
            vector: tx.config.vector,
            cpu: poller.cpu,
            active_flows,
            moderation: poller.moderation.into(),
            flooding: rx.is_some_and(|rx| rx.is_flooding()),
        }
    }
}
