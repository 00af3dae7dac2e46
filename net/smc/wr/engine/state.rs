// SPDX-License-Identifier: GPL-2.0

//! A snapshot of a link, for monitoring.

use super::Engine;
use crate::{
    counters::{
        Counter,
        Counters, //
    },
    host::Host,
    receiver::Receiver,
    slot::Kind, //
};
use kernel::sync::atomic::Relaxed;

/// The values of a link that go up and down.
pub(crate) struct Gauges {
    pub(crate) send_slots: u32,
    send_slots_max: u32,
    pub(crate) send_slots_in_use: u32,
    pub(crate) recv_buffers: u32,
    recv_buffers_max: u32,
    pub(crate) cq_entries: u32,
    pub(crate) vector: u32,
    cpu: u32,
    active_flows: u32,
    moderation: u32,
    flooding: bool,
}

impl Gauges {
    /// Users' tools depend on the names.
    pub(crate) fn named(&self) -> impl Iterator<Item = (&'static str, u32)> {
        [
            ("send_slots", self.send_slots),
            ("send_slots_max", self.send_slots_max),
            ("send_slots_in_use", self.send_slots_in_use),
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

impl<H: Host> Engine<H> {
    pub(crate) fn gauges(&self) -> Gauges {
        let poller = self.polling.lock();
        let receiver = poller.queues.as_ref().map(|queues| &queues.receiver);
        let mut sender = self.sending.lock();
        let active_flows = sender.batcher.flows();
        let slots = sender.pool(Kind::Shared);

        Gauges {
            send_slots: slots.len() as u32,
            send_slots_max: self.sizes.slots.most,
            send_slots_in_use: slots.in_use() as u32,
            recv_buffers: receiver.map_or(0, Receiver::buffers) as u32,
            recv_buffers_max: self.sizes.receives.most,
            cq_entries: self.sizes.cq_entries(),
            vector: self.vector,
            cpu: poller.cpu,
            active_flows,
            moderation: self.moderation.load(Relaxed),
            flooding: receiver.is_some_and(Receiver::is_flooding),
        }
    }

    /// Adds this link's counts to `total`.
    pub(crate) fn add_counters_to(&self, total: &mut Counters) {
        total.merge(&self.polling.lock().counters);
        total.merge(&self.sending.lock().counters);
        total.add(Counter::Interrupts, self.interrupts.load(Relaxed));
    }
}
