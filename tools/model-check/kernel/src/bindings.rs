// SPDX-License-Identifier: GPL-2.0

//! The C types and constants that the shipping files name, with only the fields that they use.
//!
//! The functions are the model's.

#![allow(non_camel_case_types, non_upper_case_globals)]

use crate::prelude::*;

pub use crate::model::{
    dma::verbs::*,
    napi::api::*,
    pages::api::*,
    timer::api::*,
    verbs::*, //
};

pub const SMC_WR_RS_SHORT_SIZE: u32 = 48;
pub const SMC_WR_RS_LONG_SIZE: u32 = 8192;
pub const IB_DEVICE_NAME_MAX: u32 = 64;

/// Names constants as bindgen does, and numbers them with `$value` of their place in the list.
macro_rules! constants {
    ($($type:ident = $value:path: $($name:ident)*;)*) => {$(
        pub type $type = u32;
        constants!(@ $type $value, 0, $($name)*);
    )*};
    (@ $type:ident $value:path, $place:expr,) => {};
    (@ $type:ident $value:path, $place:expr, $name:ident $($rest:ident)*) => {
        macros::paste!(pub const [<$type _ $name>]: $type = $value($place););
        constants!(@ $type $value, $place + 1, $($rest)*);
    };
}

const fn from_zero(place: u32) -> u32 {
    place
}

const fn from_one(place: u32) -> u32 {
    place + 1
}

const fn bit(place: u32) -> u32 {
    1 << place
}

constants! {
    ib_access_flags = bit: IB_ACCESS_LOCAL_WRITE IB_ACCESS_REMOTE_WRITE IB_ACCESS_REMOTE_READ;
    ib_ah_flags = bit: IB_AH_GRH;
    ib_cq_notify_flags = bit: IB_CQ_NEXT_COMP IB_CQ_REPORT_MISSED_EVENTS;
    ib_device_cap_flags = bit: IB_DEVICE_XRC IB_DEVICE_MEM_MGT_EXTENSIONS;
    ib_event_type = from_zero: IB_EVENT_CQ_ERR IB_EVENT_QP_FATAL IB_EVENT_QP_REQ_ERR
        IB_EVENT_QP_ACCESS_ERR IB_EVENT_DEVICE_FATAL IB_EVENT_PORT_ACTIVE IB_EVENT_PORT_ERR
        IB_EVENT_LID_CHANGE IB_EVENT_PKEY_CHANGE IB_EVENT_SM_CHANGE IB_EVENT_SRQ_ERR
        IB_EVENT_SRQ_LIMIT_REACHED IB_EVENT_QP_LAST_WQE_REACHED IB_EVENT_CLIENT_REREGISTER
        IB_EVENT_GID_CHANGE;
    ib_mtu = from_one: IB_MTU_256 IB_MTU_512 IB_MTU_1024 IB_MTU_2048 IB_MTU_4096;
    ib_qp_attr_mask = bit: IB_QP_STATE IB_QP_ACCESS_FLAGS IB_QP_PKEY_INDEX IB_QP_PORT IB_QP_AV
        IB_QP_PATH_MTU IB_QP_TIMEOUT IB_QP_RETRY_CNT IB_QP_RNR_RETRY IB_QP_RQ_PSN
        IB_QP_MAX_QP_RD_ATOMIC IB_QP_MIN_RNR_TIMER IB_QP_SQ_PSN IB_QP_MAX_DEST_RD_ATOMIC
        IB_QP_DEST_QPN;
    ib_qp_state = from_zero: IB_QPS_RESET IB_QPS_INIT IB_QPS_RTR IB_QPS_RTS IB_QPS_ERR;
    ib_qp_type = from_one: IB_QPT_RC;
    ib_send_flags = bit: IB_SEND_FENCE IB_SEND_SIGNALED IB_SEND_SOLICITED IB_SEND_INLINE;
    ib_sig_type = from_one: IB_SIGNAL_REQ_WR;
    ib_srq_attr_mask = bit: IB_SRQ_LIMIT;
    ib_srq_type = from_zero: IB_SRQT_BASIC IB_SRQT_XRC;
    ib_wc_status = from_zero: IB_WC_SUCCESS IB_WC_LOC_LEN_ERR IB_WC_LOC_QP_OP_ERR
        IB_WC_LOC_EEC_OP_ERR IB_WC_LOC_PROT_ERR IB_WC_WR_FLUSH_ERR IB_WC_MW_BIND_ERR
        IB_WC_BAD_RESP_ERR IB_WC_LOC_ACCESS_ERR IB_WC_REM_INV_REQ_ERR IB_WC_REM_ACCESS_ERR
        IB_WC_REM_OP_ERR IB_WC_RETRY_EXC_ERR IB_WC_RNR_RETRY_EXC_ERR IB_WC_LOC_RDD_VIOL_ERR
        IB_WC_REM_INV_RD_REQ_ERR IB_WC_REM_ABORT_ERR IB_WC_INV_EECN_ERR IB_WC_INV_EEC_STATE_ERR
        IB_WC_FATAL_ERR IB_WC_RESP_TIMEOUT_ERR IB_WC_GENERAL_ERR;
    ib_wr_opcode = from_zero: IB_WR_RDMA_WRITE IB_WR_SEND IB_WR_REG_MR;
    rdma_driver_id = from_one: RDMA_DRIVER_BNXT_RE RDMA_DRIVER_ERDMA RDMA_DRIVER_HNS
        RDMA_DRIVER_IONIC RDMA_DRIVER_IRDMA RDMA_DRIVER_MLX4 RDMA_DRIVER_MLX5 RDMA_DRIVER_QEDR
        RDMA_DRIVER_RXE;
    rdma_ah_attr_type = from_one: RDMA_AH_ATTR_TYPE_ROCE;
}

#[derive(Clone, Copy, PartialEq)]
pub enum dma_data_direction {
    DMA_TO_DEVICE,
    DMA_FROM_DEVICE,
}

macro_rules! structs {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        #[repr(C)]
        #[derive(Clone, Copy)]
        pub struct $name {
            $(pub $field: $type,)*
        }

        // SAFETY: Zero is valid for every field.
        unsafe impl Zeroable for $name {}
    )*};
}

pub type event_handler = Option<unsafe extern "C" fn(*mut ib_event, *mut c_void)>;
pub type comp_handler = Option<unsafe extern "C" fn(*mut ib_cq, *mut c_void)>;
/// The shipping files only ask whether a driver has the verb.
pub type verb = Option<fn()>;

// An `index` is the object's place in the model device.
structs! {
    ib_device {
        name: [u8; IB_DEVICE_NAME_MAX as usize], attrs: ib_device_attr, ops: ib_device_ops,
        num_comp_vectors: c_int
    }
    ib_device_attr {
        device_cap_flags: u64, max_qp_wr: u32, max_send_sge: u32, max_recv_sge: u32, max_cqe: u32,
        max_srq: u32, max_srq_wr: u32, max_srq_sge: u32, max_fast_reg_page_list_len: u32,
        cq_caps: ib_cq_caps, vendor_part_id: u32
    }
    ib_cq_caps { max_cq_moderation_count: u16, max_cq_moderation_period: u16 }
    ib_device_ops {
        create_srq: verb, post_srq_recv: verb, destroy_srq: verb, create_ah: verb, destroy_ah: verb,
        alloc_xrcd: verb, dealloc_xrcd: verb, modify_cq: verb, alloc_mr: verb, map_mr_sg: verb,
        driver_id: rdma_driver_id
    }
    ib_event { event: ib_event_type }
    ib_pd { local_dma_lkey: u32 }
    ib_mr { rkey: u32 }
    ib_xrcd { unused: u8 }

    ib_cq { cqe: c_int, index: usize }
    ib_cq_init_attr { cqe: u32, comp_vector: u32, flags: u32 }
    wr_id_union { wr_id: u64 }
    ib_wc {
        __bindgen_anon_1: wr_id_union, status: ib_wc_status, opcode: u32, byte_len: u32,
        qp: *mut ib_qp, src_qp: u32
    }

    completion { qp: usize }
    ib_qp { qp_num: u32, xrcd: *mut ib_xrcd, srq_completion: completion, index: usize }
    ib_qp_cap {
        max_send_wr: u32, max_recv_wr: u32, max_send_sge: u32, max_recv_sge: u32,
        max_inline_data: u32, max_rdma_ctxs: u32
    }
    ib_qp_init_attr {
        event_handler: event_handler, qp_context: *mut c_void, send_cq: *mut ib_cq,
        recv_cq: *mut ib_cq, srq: *mut ib_srq, xrcd: *mut ib_xrcd, cap: ib_qp_cap,
        sq_sig_type: ib_sig_type, qp_type: ib_qp_type, port_num: u32, create_flags: u32
    }
    ib_qp_attr {
        qp_state: ib_qp_state, port_num: u32, qp_access_flags: c_int, ah_attr: rdma_ah_attr,
        path_mtu: ib_mtu, dest_qp_num: u32, rq_psn: u32, sq_psn: u32, max_dest_rd_atomic: u8,
        max_rd_atomic: u8, min_rnr_timer: u8, timeout: u8, retry_cnt: u8, rnr_retry: u8
    }
    rdma_ah_attr {
        type_: rdma_ah_attr_type, port_num: u32, ah_flags: u8, grh: ib_global_route,
        sl: u8, __bindgen_anon_1: ah_union
    }
    ib_global_route { sgid_index: u8, dgid: ib_gid, hop_limit: u8, traffic_class: u8 }
    ib_gid { raw: [u8; 16] }
    ah_union { roce: roce_ah_attr }
    roce_ah_attr { dmac: [u8; 6] }

    ib_srq { index: usize }
    ib_srq_attr { max_wr: u32, max_sge: u32, srq_limit: u32 }
    ib_srq_init_attr {
        event_handler: event_handler, srq_context: *mut c_void, attr: ib_srq_attr,
        srq_type: ib_srq_type, ext: srq_extension
    }
    srq_extension { cq: *mut ib_cq, __bindgen_anon_1: srq_union }
    srq_union { xrc: srq_xrc }
    srq_xrc { xrcd: *mut ib_xrcd }

    ib_sge { addr: u64, length: u32, lkey: u32 }
    ib_recv_wr {
        next: *mut ib_recv_wr, __bindgen_anon_1: wr_id_union, sg_list: *mut ib_sge, num_sge: c_int
    }
    ib_send_wr {
        next: *mut ib_send_wr, __bindgen_anon_1: wr_id_union, sg_list: *mut ib_sge, num_sge: c_int,
        opcode: ib_wr_opcode, send_flags: c_int
    }
    ib_rdma_wr { wr: ib_send_wr, remote_addr: u64, rkey: u32 }
    ib_ud_wr { wr: ib_send_wr, destination: [u64; 3] }
    ib_reg_wr { wr: ib_send_wr, mr: *mut ib_mr, key: u32, access: c_int }
}
