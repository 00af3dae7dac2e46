// SPDX-License-Identifier: GPL-2.0

//! The C verbs, on the model device.

use super::{
    dma,
    hardware::{
        Cq,
        Hardware,
        Qp,
        Receives, //
    },
    task::might_sleep,
    Blame,
    Carried,
    Fault,
    Nic,
    Posted, //
};
use crate::{
    bindings::{
        self as c, //
        comp_handler,
        completion,
        event_handler,
        ib_cq,
        ib_cq_init_attr,
        ib_device,
        ib_pd,
        ib_qp,
        ib_qp_attr,
        ib_qp_init_attr,
        ib_rdma_wr,
        ib_recv_wr,
        ib_reg_wr,
        ib_send_wr,
        ib_srq,
        ib_srq_attr,
        ib_srq_init_attr,
        ib_wc,
    },
    prelude::*,
    sync::atomic::{
        AtomicFlag,
        Relaxed, //
    }, //
    time::Delta,
};
use core::slice;
use std::collections::VecDeque;

type Unused = *mut c_void;

/// Borrows what the shipping code passed, which its own SAFETY comments vouch for.
fn at<'a, T>(pointer: *const T) -> &'a mut T {
    // SAFETY: See above. No two of these borrows overlap in use.
    unsafe { &mut *pointer.cast_mut() }
}

fn count_object(change: i32) {
    let objects = &Nic::get().objects;
    objects.set(objects.get().strict_add_signed(change));
}

/// A verb that sleeps, and that makes or destroys `objects`.
fn slow<R>(objects: i32, verb: impl FnOnce(&mut Hardware) -> R) -> R {
    might_sleep();
    count_object(objects);
    Nic::get().step(verb)
}

pub unsafe fn ib_device_get(_: *mut ib_device) {
    count_object(1);
}

pub unsafe fn ib_device_put(_: *mut ib_device) {
    count_object(-1);
}

pub unsafe fn ib_device_has_kverbs(_: *mut ib_device) -> bool {
    true
}

pub unsafe fn ib_device_uses_dim(_: *mut ib_device) -> bool {
    Nic::get().profile.moderates
}

pub unsafe fn ib_event_msg(_: u32) -> *const u8 {
    c"an event".as_char_ptr()
}

pub unsafe fn ib_wc_status_msg(_: u32) -> *const u8 {
    c"an error status".as_char_ptr()
}

pub unsafe fn __ib_alloc_pd(_: *mut ib_device, _: u32, _: *const u8) -> *mut ib_pd {
    slow(1, |_| Box::into_raw(Box::new(pin_init::zeroed())))
}

pub unsafe fn ib_dealloc_pd_user(pd: *mut ib_pd, _: Unused) -> c_int {
    // SAFETY: It came from a box.
    slow(-1, |_| drop(unsafe { Box::from_raw(pd) }));
    0
}

pub unsafe fn __ib_create_cq(
    _: *mut ib_device,
    handler: comp_handler,
    _: event_handler,
    context: *mut c_void,
    attr: &ib_cq_init_attr,
    _: *const u8,
) -> *mut ib_cq {
    slow(1, |hardware| {
        let (cqe, index) = (attr.cqe as c_int, hardware.cqs.len());
        let cq = hardware.cqs.push_mut(Cq {
            raw: None,
            handler,
            context,
            entries: VecDeque::new(),
            room: attr.cqe as usize,
            armed: false,
            sequence: false,
            driver_sequence: AtomicFlag::new(false).into(),
        });
        &raw mut **cq.raw.insert(Box::new(ib_cq { cqe, index }))
    })
}

/// As on hns, it does not wait for a running handler.
pub unsafe fn ib_destroy_cq_user(cq: *mut ib_cq, _: Unused) -> c_int {
    let index = at(cq).index;
    slow(-1, |hardware| {
        let in_use = |qp: &Qp| qp.raw.is_some() && [qp.send_cq, qp.recv_cq].contains(&index);
        assert!(!hardware.qps.iter().any(in_use), "a CQ went before its QP");
        hardware.cqs[index].raw = None;
    });
    0
}

pub unsafe fn rdma_set_cq_moderation(_: *mut ib_cq, _: u16, _: u16) -> c_int {
    slow(0, |_| 0)
}

pub unsafe fn ib_poll_cq(cq: *mut ib_cq, most: c_int, batch: *mut ib_wc) -> c_int {
    Nic::get().step(|hardware| {
        hardware.totals.polls += 1;
        if hardware.strikes(Fault::FailPoll) {
            return EIO.to_errno();
        }
        let entries = &mut hardware.cqs[at(cq).index].entries;
        let count = entries.len().min(most as usize);
        for (place, (entry, qp, freed)) in entries.drain(..count).enumerate() {
            *at(batch.wrapping_add(place)) = entry;
            hardware.qps[qp].occupied -= freed;
        }
        count as c_int
    })
}

/// Completions that are there already bring no interrupt. bnxt_re does not even arm a CQ then.
///
/// As on hns and mlx5, the device ignores an arming with the sequence of an earlier interrupt.
pub unsafe fn ib_req_notify_cq(cq: *mut ib_cq, flags: c::ib_cq_notify_flags) -> c_int {
    let nic = Nic::get();
    let sequence = nic.driver_sequence(at(cq).index).load(Relaxed);
    nic.step(|hardware| {
        hardware.totals.arms += 1;
        if hardware.strikes(Fault::FailArm) {
            return EIO.to_errno();
        }
        let cq = &mut hardware.cqs[at(cq).index];
        let reports = flags & c::ib_cq_notify_flags_IB_CQ_REPORT_MISSED_EVENTS != 0;
        let missed = reports && !cq.entries.is_empty();
        let is_bnxt = nic.profile.driver == c::rdma_driver_id_RDMA_DRIVER_BNXT_RE;
        cq.armed |= sequence == cq.sequence && !(missed && is_bnxt);
        missed.into()
    })
}

fn new_receives(hardware: &mut Hardware, depth: u32, segments: u32) -> usize {
    hardware.receives.push(Receives {
        depth: depth as usize,
        segments: segments as usize,
        posted: VecDeque::new(),
    });
    hardware.receives.len() - 1
}

pub unsafe fn ib_create_qp_kernel(
    _: *mut ib_pd,
    attr: &mut ib_qp_init_attr,
    _: *const u8,
) -> *mut ib_qp {
    if attr.cap.max_inline_data > Nic::get().profile.max_inline {
        return EINVAL.to_ptr();
    }
    assert!(attr.cap.max_recv_sge <= Nic::get().profile.recv_segments);
    slow(1, |hardware| {
        let (index, shares) = (hardware.qps.len(), !attr.srq.is_null());
        let receives = match shares {
            true => at(attr.srq).index,
            false => new_receives(hardware, attr.cap.max_recv_wr, attr.cap.max_recv_sge),
        };
        let qp = hardware.qps.push_mut(Qp {
            raw: None,
            state: c::ib_qp_state_IB_QPS_RESET,
            send_cq: at(attr.send_cq).index,
            recv_cq: at(attr.recv_cq).index,
            limits: attr.cap,
            sends: VecDeque::new(),
            occupied: 0,
            unreported: 0,
            receives,
            shares,
            taken: None,
            last_receive_reached: false,
            inbox: VecDeque::new(),
            arrived: VecDeque::new(),
            wire: Vec::new(),
            resumes: Delta::ZERO,
            has_begun_write: false,
        });
        &raw mut **qp.raw.insert(Box::new(ib_qp {
            qp_num: index as u32,
            xrcd: attr.xrcd,
            srq_completion: completion { qp: index },
            index,
        }))
    })
}

pub unsafe fn ib_modify_qp(qp: *mut ib_qp, attr: &mut ib_qp_attr, _: c_int) -> c_int {
    slow(0, |hardware| {
        let refuses = match attr.qp_state {
            c::ib_qp_state_IB_QPS_ERR => hardware.strikes(Fault::RefuseToFlush),
            _ => hardware.qps[at(qp).index].state == c::ib_qp_state_IB_QPS_ERR,
        };
        if refuses {
            return EINVAL.to_errno();
        }
        hardware.qps[at(qp).index].state = attr.qp_state;
        0
    })
}

pub unsafe fn ib_destroy_qp_user(qp: *mut ib_qp, _: Unused) -> c_int {
    slow(-1, |hardware| {
        let qp = &mut hardware.qps[at(qp).index];
        qp.raw = None;
        qp.sends
            .drain(..)
            .chain(qp.taken.take())
            .for_each(|request| request.release());
        if !qp.shares {
            drop_receives(&mut hardware.receives[qp.receives]);
        }
        0
    })
}

fn drop_receives(receives: &mut Receives) {
    receives
        .posted
        .drain(..)
        .for_each(|request| request.release());
}

pub unsafe fn wait_for_completion_timeout(reached: *mut completion, mut left: c_ulong) -> c_ulong {
    let nic = Nic::get();
    while left != 0
        && !slow(0, |hardware| {
            hardware.qps[at(reached).qp].last_receive_reached
        })
    {
        left = nic.last_receive.wait_for_event(left);
    }
    left
}

pub unsafe fn complete(_: *mut completion) {}

pub unsafe fn ib_create_srq_user(
    _: *mut ib_pd,
    attr: &mut ib_srq_init_attr,
    _: Unused,
    _: Unused,
) -> *mut ib_srq {
    let index = slow(1, |hardware| {
        new_receives(hardware, attr.attr.max_wr, attr.attr.max_sge)
    });
    Box::into_raw(Box::new(ib_srq { index }))
}

pub unsafe fn ib_destroy_srq_user(srq: *mut ib_srq, _: Unused) -> c_int {
    // SAFETY: It came from a box.
    let srq = unsafe { Box::from_raw(srq) };
    slow(-1, |hardware| {
        drop_receives(&mut hardware.receives[srq.index])
    });
    0
}

pub unsafe fn ib_query_srq(_: *mut ib_srq, _: &mut ib_srq_attr) -> c_int {
    EOPNOTSUPP.to_errno()
}

pub unsafe fn ib_modify_srq(_: *mut ib_srq, _: &mut ib_srq_attr, _: u32) -> c_int {
    EOPNOTSUPP.to_errno()
}

fn read_send(wr: *const ib_send_wr, limits: c::ib_qp_cap, totals: &mut super::Totals) -> Posted {
    let header = *at(wr);
    let has = |flag| header.send_flags as u32 & flag != 0;
    assert!(header.num_sge as u32 <= limits.max_send_sge);
    // SAFETY: A request has that many segments.
    let segments = unsafe { slice::from_raw_parts(header.sg_list, header.num_sge as usize) };
    let len = segments.iter().map(|segment| segment.length).sum();

    let content = match header.opcode {
        c::ib_wr_opcode_IB_WR_RDMA_WRITE => {
            totals.write_requests += 1;
            let write = at(wr.cast::<ib_rdma_wr>());
            let (address, key) = (write.remote_addr, write.rkey);
            Some(Carried::Write { address, key, len })
        }
        c::ib_wr_opcode_IB_WR_REG_MR => {
            totals.reg_requests += 1;
            let key = at(wr.cast::<ib_reg_wr>()).key;
            Some(Carried::Registration { key })
        }
        _ => {
            totals.send_requests += 1;
            None
        }
    };
    let (inline, segments) = match has(c::ib_send_flags_IB_SEND_INLINE) {
        true => (segments, &[][..]),
        false => (&[][..], segments),
    };
    assert!(inline.is_empty() || len <= limits.max_inline_data);
    // SAFETY: An inline segment has a CPU address.
    let read = |s: &c::ib_sge| unsafe { slice::from_raw_parts(s.addr as *const u8, s.length as _) };
    match content {
        Some(_) => dma::count_readers(segments, 1),
        None => dma::hold(segments),
    }
    Posted {
        id: header.__bindgen_anon_1.wr_id,
        signalled: has(c::ib_send_flags_IB_SEND_SIGNALED),
        segments: segments.to_vec(),
        inline: inline.iter().map(read).collect::<Vec<_>>().concat(),
        content,
    }
}

fn refuse<T>(wr: *const T, refused: *mut *const T) -> c_int {
    match Nic::get().blame.get() {
        Blame::Request if !refused.is_null() => *at(refused) = wr,
        Blame::Stranger if !refused.is_null() => *at(refused) = core::ptr::dangling(),
        _ => (),
    }
    ENOMEM.to_errno()
}

pub unsafe fn ib_post_send(
    qp: *mut ib_qp,
    mut wr: *const ib_send_wr,
    refused: *mut *const ib_send_wr,
) -> c_int {
    Nic::get().step(|hardware| {
        while !wr.is_null() {
            if hardware.strikes(Fault::RefuseSend) {
                return refuse(wr, refused);
            }
            let qp = &mut hardware.qps[at(qp).index];
            assert!(qp.state >= c::ib_qp_state_IB_QPS_RTS, "a send before RTS");
            assert!(
                qp.occupied < qp.limits.max_send_wr as usize,
                "a send queue overran"
            );
            qp.occupied += 1;
            qp.sends
                .push_back(read_send(wr, qp.limits, &mut hardware.totals));
            wr = at(wr).next;
        }
        hardware.totals.send_doorbells += 1;
        0
    })
}

fn post_receives(
    hardware: &mut Hardware,
    index: usize,
    mut wr: *const ib_recv_wr,
    refused: *mut *const ib_recv_wr,
) -> c_int {
    while !wr.is_null() {
        if hardware.strikes(Fault::RefuseReceive) {
            return refuse(wr, refused);
        }
        let (receives, count) = (&mut hardware.receives[index], at(wr).num_sge as usize);
        assert!(count <= receives.segments);
        // SAFETY: A request has that many segments.
        let segments = unsafe { slice::from_raw_parts(at(wr).sg_list, count) };
        assert!(
            receives.posted.len() < receives.depth,
            "a receive queue overran"
        );
        dma::hold(segments);
        receives.posted.push_back(Posted {
            id: at(wr).__bindgen_anon_1.wr_id,
            signalled: true,
            segments: segments.to_vec(),
            inline: Vec::new(),
            content: None,
        });
        hardware.totals.recv_requests += 1;
        wr = at(wr).next;
    }
    hardware.totals.recv_doorbells += 1;
    0
}

pub unsafe fn ib_post_recv(
    qp: *mut ib_qp,
    wr: *const ib_recv_wr,
    refused: *mut *const ib_recv_wr,
) -> c_int {
    Nic::get()
        .step(|hardware| post_receives(hardware, hardware.qps[at(qp).index].receives, wr, refused))
}

pub unsafe fn ib_post_srq_recv(
    srq: *mut ib_srq,
    wr: *const ib_recv_wr,
    refused: *mut *const ib_recv_wr,
) -> c_int {
    Nic::get().step(|hardware| post_receives(hardware, at(srq).index, wr, refused))
}
