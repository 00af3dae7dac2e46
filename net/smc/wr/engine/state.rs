// SPDX-License-Identifier: GPL-2.0

//! A snapshot of a link, for monitoring.

use super::Engine;
use crate::{
    counters::{
        Counter,
        Counters, //
    },
    host::Host,
    slot::Kind, //
};
use kernel::sync::atomic::Relaxed;

/// The values of a link that go up and down.
pub(crate) struct Gauges([(&'static str, u32); 10]);

impl Gauges {
    /// Users' tools depend on the names.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&'static str, u32)> + '_ {
        self.0.iter().copied()
    }
}

impl<H: Host> Engine<H> {
    pub(crate) fn gauges(&self) -> Gauges {
        let poller = self.polling.lock();
        let recv_buffers = poller.queues.as_ref().map_or(0, |q| q.receiver.buffers());
        let mut sender = self.sending.lock();
        let flows = sender.batcher.flows();
        let slots = sender.pool(Kind::Shared);

        Gauges([
            ("send_slots", slots.len() as u32),
            ("send_slots_max", self.sizes.slots.most),
            ("send_slots_in_use", slots.in_use() as u32),
            ("recv_buffers", recv_buffers as u32),
            ("recv_buffers_max", self.sizes.receives.most),
            ("cq_entries", self.sizes.cq_entries()),
            ("vector", self.vector),
            ("cpu", poller.cpu),
            ("active_flows", flows),
            ("moderation", self.moderation.load(Relaxed)),
        ])
    }

    /// Adds this link's counts to `total`.
    pub(crate) fn add_counters_to(&self, total: &mut Counters) {
        total.merge(&self.polling.lock().counters);
        total.merge(&self.sending.lock().counters);
        total.add(Counter::Interrupts, self.interrupts.load(Relaxed));
    }
}
