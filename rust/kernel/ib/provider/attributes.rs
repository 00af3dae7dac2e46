// SPDX-License-Identifier: GPL-2.0

//! What a device says that it can do.

use crate::{bindings, page::PAGE_SIZE};

/// What a port speaks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// RoCE in Ethernet frames.
    RoceV1,
    /// RoCE in UDP datagrams.
    RoceV2,
    /// Either, with a GID of each kind for every address.
    RoceV1AndV2,
    /// usNIC. Such a device has no data-path verbs, so the core hides it from kernel consumers.
    Usnic,
}

/// The sizes that a device allows. Zero means that it lacks the feature.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Requests in one queue of a queue pair.
    pub qp_depth: u32,
    /// Segments in a send request.
    pub send_segments: u32,
    /// Segments in a receive request.
    pub recv_segments: u32,
    /// Entries in a completion queue.
    pub cq_depth: u32,
    /// Requests in a shared receive queue.
    pub srq_depth: u32,
    /// Segments in a request of a shared receive queue.
    pub srq_segments: u32,
    /// Pages in one fast registration.
    pub fast_reg_pages: u32,
    /// Completions that moderation can gather.
    pub moderation_count: u16,
    /// Microseconds that moderation can wait.
    pub moderation_period_us: u16,
}

/// The fixed properties of a device.
#[derive(Clone, Copy)]
pub struct Attributes {
    /// What its port speaks.
    pub protocol: Protocol,
    /// The sizes that it allows.
    pub limits: Limits,
    /// Whether it has XRC domains.
    pub xrc: bool,
    /// Whether it starts with `adaptive-moderation` on.
    pub adaptive_moderation: bool,
    /// How many queues of each kind it can hold.
    pub max_queues: u32,
    /// How many memory regions it can hold.
    pub max_regions: u32,
    /// How many completion vectors it has. Vector `n` interrupts CPU `n`, wrapping around.
    pub vectors: u32,
}

impl Attributes {
    pub(super) fn describe(&self, to: &mut bindings::ib_device_attr) {
        let limits = &self.limits;
        let flag = |present: bool, flag| if present { flag } else { 0 };

        let flags = bindings::ib_device_cap_flags_IB_DEVICE_PORT_ACTIVE_EVENT
            | bindings::ib_device_cap_flags_IB_DEVICE_RC_RNR_NAK_GEN
            | flag(self.xrc, bindings::ib_device_cap_flags_IB_DEVICE_XRC)
            | flag(
                limits.fast_reg_pages != 0,
                bindings::ib_device_cap_flags_IB_DEVICE_MEM_MGT_EXTENSIONS,
            );
        to.device_cap_flags = flags as u64;
        to.kernel_cap_flags = bindings::ib_kernel_cap_flags_IBK_ALLOW_USER_UNREG.into();
        to.max_mr_size = u64::MAX;
        to.page_size_cap = !(PAGE_SIZE as u64 - 1);
        to.max_pkeys = 1;
        to.max_pd = i32::MAX as u32;
        to.max_ah = i32::MAX as u32;
        to.max_mr = self.max_regions;
        to.max_fast_reg_page_list_len = limits.fast_reg_pages;
        to.max_qp = self.max_queues;
        to.max_qp_wr = limits.qp_depth;
        to.max_send_sge = limits.send_segments;
        to.max_recv_sge = limits.recv_segments;
        to.max_cq = self.max_queues;
        to.max_cqe = limits.cq_depth;
        to.cq_caps.max_cq_moderation_count = limits.moderation_count;
        to.cq_caps.max_cq_moderation_period = limits.moderation_period_us;
        if limits.srq_depth != 0 {
            to.max_srq = self.max_queues;
            to.max_srq_wr = limits.srq_depth;
            to.max_srq_sge = limits.srq_segments;
        }
    }
}

impl Protocol {
    pub(super) fn core_flags(self) -> u32 {
        const V1: u32 = bindings::RDMA_CORE_CAP_PROT_ROCE | bindings::RDMA_CORE_CAP_ETH_AH;
        const V2: u32 =
            bindings::RDMA_CORE_CAP_PROT_ROCE_UDP_ENCAP | bindings::RDMA_CORE_CAP_ETH_AH;

        match self {
            Self::RoceV1 => V1,
            Self::RoceV2 => V2,
            Self::RoceV1AndV2 => V1 | V2,
            Self::Usnic => bindings::RDMA_CORE_CAP_PROT_USNIC,
        }
    }
}
