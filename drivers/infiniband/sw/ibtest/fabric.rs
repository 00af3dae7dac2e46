// SPDX-License-Identifier: GPL-2.0

//! Every object of every test device.

use crate::{
    clock::Clock, cq::Cq, memory::Region, port::Port, qp::Qp, queue::RecvQueue, table::Table,
};
use kernel::prelude::*;

const MAX_DEVICES: u32 = 256;
/// Of each kind, for all devices together.
pub(crate) const MAX_QUEUES: u32 = 4096;
pub(crate) const MAX_REGIONS: u32 = 65536;

/// Objects name each other by number. The core keeps an object alive while another is attached to
/// it, so only a peer or a region can be missing.
pub(crate) struct Fabric {
    pub(crate) ports: Table<Port>,
    pub(crate) regions: Table<Region>,
    pub(crate) cqs: Table<Cq>,
    pub(crate) qps: Table<Qp>,
    pub(crate) recv_queues: Table<RecvQueue>,
    pub(crate) clock: Clock,
    pub(crate) last_domain: u64,
}

impl Fabric {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            ports: Table::new(MAX_DEVICES)?,
            regions: Table::new(MAX_REGIONS)?,
            cqs: Table::new(MAX_QUEUES)?,
            qps: Table::new(MAX_QUEUES)?,
            // Queue pairs' own, and shared ones.
            recv_queues: Table::new(2 * MAX_QUEUES)?,
            // Completion queues and queue pairs.
            clock: Clock::new(2 * MAX_QUEUES)?,
            last_domain: 0,
        })
    }
}
