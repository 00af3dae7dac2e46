// SPDX-License-Identifier: GPL-2.0

//! The callbacks for domains, address handles and queues.
//!
//! # Safety
//!
//! Only the RDMA core calls these, through the operations of a `T`'s device. So their pointers
//! are valid, and their objects belong to that device and have the sizes that [`Verbs::install`]
//! gave. The core fills in its own part of an object before it calls for it to be created, uses
//! it only if that succeeds, and calls for it to be destroyed once, after every other use.

#![expect(clippy::missing_safety_doc, reason = "the callbacks share one")]

use super::{
    completion::ChecksIds,
    device::provider,
    object::Object,
    region::Region,
    request::{post_recvs, post_sends},
    signal::{Connection, Queue},
    Attributes, Completions, Notify, Path, Provider, QpCaps, QpChange, QpInit, QpTag, SrqSettings,
    Transport,
};
use crate::{
    bindings::{self, ib_ah, ib_cq, ib_pd, ib_qp, ib_recv_wr, ib_send_wr, ib_srq, ib_udata},
    error::from_result,
    prelude::*,
};
use core::{marker::PhantomData, ptr::NonNull, slice};

pub(super) type PdObject<T> = Object<ib_pd, <T as Provider>::Pd>;
pub(super) type AhObject = Object<ib_ah, Path>;
type CqObject<T> = Object<ib_cq, (<T as Provider>::Cq, Connection)>;
type SrqObject<T> = Object<ib_srq, (<T as Provider>::Srq, Connection)>;
type QpObject<T> = Object<ib_qp, (<T as Provider>::Qp, Connection)>;

fn errno(verb: impl FnOnce() -> Result) -> c_int {
    from_result(|| verb().map(|()| 0))
}

pub(super) struct Verbs<T>(PhantomData<T>);

impl<T: Provider> Verbs<T> {
    /// Sets the operations that a device with `attributes` has, and leaves the others null.
    pub(super) fn install(ops: &mut bindings::ib_device_ops, attributes: &Attributes) {
        let limits = &attributes.limits;

        ops.size_ib_pd = PdObject::<T>::SIZE;
        ops.alloc_pd = Some(Self::alloc_pd);
        ops.dealloc_pd = Some(Self::dealloc_pd);
        Region::<T>::install(ops, limits.fast_reg_pages != 0);

        ops.size_ib_ah = AhObject::SIZE;
        ops.create_ah = Some(Self::create_ah);
        ops.destroy_ah = Some(Self::destroy_ah);

        ops.size_ib_cq = CqObject::<T>::SIZE;
        ops.create_cq = Some(Self::create_cq);
        ops.poll_cq = Some(Self::poll_cq);
        ops.req_notify_cq = Some(Self::req_notify_cq);
        ops.destroy_cq = Some(Self::destroy_cq);
        if limits.moderation_count != 0 {
            ops.modify_cq = Some(Self::modify_cq);
        }

        ops.size_ib_qp = QpObject::<T>::SIZE;
        ops.create_qp = Some(Self::create_qp);
        ops.query_qp = Some(Self::query_qp);
        ops.modify_qp = Some(Self::modify_qp);
        ops.post_send = Some(Self::post_send);
        ops.post_recv = Some(Self::post_recv);
        ops.destroy_qp = Some(Self::destroy_qp);

        if limits.srq_depth != 0 {
            ops.size_ib_srq = SrqObject::<T>::SIZE;
            ops.create_srq = Some(Self::create_srq);
            ops.query_srq = Some(Self::query_srq);
            ops.modify_srq = Some(Self::modify_srq);
            ops.post_srq_recv = Some(Self::post_srq_recv);
            ops.destroy_srq = Some(Self::destroy_srq);
        }

        if attributes.xrc {
            ops.size_ib_xrcd = size_of::<bindings::ib_xrcd>();
            ops.alloc_xrcd = Some(Self::alloc_xrcd);
            ops.dealloc_xrcd = Some(Self::dealloc_xrcd);
        }
    }

    #[inline]
    unsafe fn cq<'a>(cq: *mut ib_cq) -> (&'a T, &'a T::Cq) {
        // SAFETY: The caller passes a live queue of a `T`.
        unsafe { (provider((*cq).device), &CqObject::<T>::data(cq).0) }
    }

    #[inline]
    unsafe fn srq<'a>(srq: *mut ib_srq) -> (&'a T, &'a T::Srq) {
        // SAFETY: The caller passes a live queue of a `T`.
        unsafe { (provider((*srq).device), &SrqObject::<T>::data(srq).0) }
    }

    #[inline]
    unsafe fn qp<'a>(qp: *mut ib_qp) -> (&'a T, &'a T::Qp) {
        // SAFETY: The caller passes a live queue pair of a `T`.
        unsafe { (provider((*qp).device), &QpObject::<T>::data(qp).0) }
    }

    unsafe extern "C" fn alloc_pd(pd: *mut ib_pd, _: *mut ib_udata) -> c_int {
        // SAFETY: `pd` is being created on a `T`.
        errno(|| unsafe {
            PdObject::<T>::fill(pd, provider::<T>((*pd).device).create_pd()?);
            Ok(())
        })
    }

    unsafe extern "C" fn dealloc_pd(pd: *mut ib_pd, _: *mut ib_udata) -> c_int {
        // SAFETY: `pd` is being destroyed.
        drop(unsafe { PdObject::<T>::take(pd) });
        0
    }

    unsafe extern "C" fn alloc_xrcd(xrcd: *mut bindings::ib_xrcd, _: *mut ib_udata) -> c_int {
        // SAFETY: `xrcd` is being created on a `T`.
        errno(|| unsafe { provider::<T>((*xrcd).device) }.create_xrcd())
    }

    extern "C" fn dealloc_xrcd(_: *mut bindings::ib_xrcd, _: *mut ib_udata) -> c_int {
        0
    }

    unsafe extern "C" fn create_ah(
        ah: *mut ib_ah,
        init: *mut bindings::rdma_ah_init_attr,
        _: *mut ib_udata,
    ) -> c_int {
        // SAFETY: `ah` is being created on a `T`, and the core holds the source GID.
        errno(|| unsafe {
            provider::<T>((*ah).device).create_ah()?;
            AhObject::fill(ah, Path::from_raw(&*(*init).ah_attr)?);
            Ok(())
        })
    }

    extern "C" fn destroy_ah(_: *mut ib_ah, _flags: u32) -> c_int {
        0
    }

    unsafe extern "C" fn create_cq(
        cq: *mut ib_cq,
        init: *const bindings::ib_cq_init_attr,
        _: *mut bindings::uverbs_attr_bundle,
    ) -> c_int {
        // SAFETY: `cq` is being created on a `T`.
        let (device, init) = unsafe { (provider::<T>((*cq).device), &*init) };
        errno(|| {
            if init.flags != 0 {
                return Err(EOPNOTSUPP);
            }
            if init.comp_vector >= device.attributes().vectors {
                return Err(EINVAL);
            }
            // SAFETY: The connection is dropped on failure, or else by `destroy_cq`.
            let (connection, signal) = unsafe { Connection::new(Queue::Cq(cq), init.comp_vector) }?;
            let (data, depth) = device.create_cq(init.cqe, signal)?;
            // SAFETY: `cq` is being created, and these parts of it are the driver's to set.
            unsafe {
                (*cq).cqe = depth.try_into().unwrap_or(c_int::MAX);
                CqObject::<T>::fill(cq, (data, connection));
            }
            Ok(())
        })
    }

    unsafe extern "C" fn modify_cq(cq: *mut ib_cq, count: u16, period_us: u16) -> c_int {
        // SAFETY: `cq` is live.
        let (device, cq) = unsafe { Self::cq(cq) };
        errno(|| device.moderate_cq(cq, count, period_us))
    }

    unsafe extern "C" fn poll_cq(cq: *mut ib_cq, room: c_int, wc: *mut bindings::ib_wc) -> c_int {
        if room <= 0 {
            return 0;
        }
        // SAFETY: `cq` is live.
        let ((device, data), checks_ids) = unsafe { (Self::cq(cq), ChecksIds::of(cq)) };
        // SAFETY: The consumer lends an array of `room` entries.
        let entries = unsafe { slice::from_raw_parts_mut(wc.cast(), room as usize) };
        let mut out = Completions {
            checks_ids,
            entries,
            len: 0,
        };
        from_result(|| device.poll_cq(data, &mut out).map(|()| out.len as c_int))
    }

    unsafe extern "C" fn req_notify_cq(
        cq: *mut ib_cq,
        flags: bindings::ib_cq_notify_flags,
    ) -> c_int {
        // SAFETY: `cq` is live.
        let (device, cq) = unsafe { Self::cq(cq) };
        let notify = match flags & bindings::ib_cq_notify_flags_IB_CQ_SOLICITED_MASK {
            bindings::ib_cq_notify_flags_IB_CQ_SOLICITED => Notify::Solicited,
            _ => Notify::Next,
        };
        let report = flags & bindings::ib_cq_notify_flags_IB_CQ_REPORT_MISSED_EVENTS != 0;
        from_result(|| Ok(c_int::from(device.arm_cq(cq, notify)? && report)))
    }

    unsafe extern "C" fn destroy_cq(cq: *mut ib_cq, _: *mut ib_udata) -> c_int {
        // SAFETY: `cq` still has its data.
        unsafe { CqObject::<T>::data(cq) }.1.disconnect();
        // SAFETY: `cq` is being destroyed, and no handler is left to use it.
        let (device, (data, _connection)) =
            unsafe { (provider::<T>((*cq).device), CqObject::<T>::take(cq)) };
        device.destroy_cq(data);
        0
    }

    unsafe extern "C" fn create_srq(
        srq: *mut ib_srq,
        init: *mut bindings::ib_srq_init_attr,
        _: *mut ib_udata,
    ) -> c_int {
        // SAFETY: `srq` is being created in a live domain of a `T`.
        let (device, pd, init) = unsafe {
            let pd = PdObject::<T>::data((*srq).pd);
            (provider::<T>((*srq).device), pd, &mut *init)
        };
        errno(|| {
            match init.srq_type {
                bindings::ib_srq_type_IB_SRQT_BASIC => (),
                bindings::ib_srq_type_IB_SRQT_XRC if device.attributes().xrc => (),
                _ => return Err(EOPNOTSUPP),
            }
            let asked = SrqSettings {
                depth: init.attr.max_wr,
                segments: init.attr.max_sge,
                limit: 0,
            };
            // SAFETY: The connection is dropped on failure, or else by `destroy_srq`.
            let (connection, signal) = unsafe { Connection::new(Queue::Srq(srq), 0) }?;
            let (data, number) = device.create_srq(pd, asked, signal)?;
            if let Ok(granted) = device.query_srq(&data) {
                granted.describe(&mut init.attr);
            }
            // SAFETY: `srq` is being created, and these parts of it are the driver's to set.
            unsafe {
                (*srq).ext.__bindgen_anon_1.xrc.srq_num = number;
                SrqObject::<T>::fill(srq, (data, connection));
            }
            Ok(())
        })
    }

    unsafe extern "C" fn query_srq(srq: *mut ib_srq, attr: *mut bindings::ib_srq_attr) -> c_int {
        // SAFETY: `srq` is live, and `attr` is lent for the answer.
        let ((device, srq), attr) = unsafe { (Self::srq(srq), &mut *attr) };
        errno(|| device.query_srq(srq).map(|found| found.describe(attr)))
    }

    unsafe extern "C" fn modify_srq(
        srq: *mut ib_srq,
        attr: *mut bindings::ib_srq_attr,
        mask: bindings::ib_srq_attr_mask,
        _: *mut ib_udata,
    ) -> c_int {
        if mask != bindings::ib_srq_attr_mask_IB_SRQ_LIMIT {
            return EINVAL.to_errno();
        }
        // SAFETY: `srq` is live, and `attr` is valid.
        let ((device, srq), limit) = unsafe { (Self::srq(srq), (*attr).srq_limit) };
        errno(|| device.set_srq_limit(srq, limit))
    }

    unsafe extern "C" fn post_srq_recv(
        srq: *mut ib_srq,
        first: *const ib_recv_wr,
        bad: *mut *const ib_recv_wr,
    ) -> c_int {
        // SAFETY: `srq` is live, and these are the arguments of `ib_post_srq_recv`.
        unsafe {
            let (device, srq) = Self::srq(srq);
            post_recvs(first, bad, |chain| device.post_srq_recv(srq, chain))
        }
    }

    unsafe extern "C" fn destroy_srq(srq: *mut ib_srq, _: *mut ib_udata) -> c_int {
        // SAFETY: `srq` still has its data.
        unsafe { SrqObject::<T>::data(srq) }.1.disconnect();
        // SAFETY: `srq` is being destroyed, and no handler is left to use it.
        let (device, (data, _connection)) =
            unsafe { (provider::<T>((*srq).device), SrqObject::<T>::take(srq)) };
        device.destroy_srq(data);
        0
    }

    unsafe extern "C" fn create_qp(
        qp: *mut ib_qp,
        init: *mut bindings::ib_qp_init_attr,
        _: *mut ib_udata,
    ) -> c_int {
        // SAFETY: `qp` is being created on a `T`.
        let (raw, pd, init) = unsafe { ((*qp).device, (*qp).pd, &mut *init) };
        // SAFETY: `raw` is the live device of a `T`.
        let device = unsafe { provider::<T>(raw) };
        let find_cq = |cq: *mut ib_cq| match NonNull::new(cq) {
            None => Ok(None),
            // SAFETY: Consumers name live queues, and one of this device is one of a `T`.
            Some(_) => unsafe { ((*cq).device == raw).then(|| Self::cq(cq).1) }
                .map(Some)
                .ok_or(EINVAL),
        };
        let find_srq = |srq: *mut ib_srq| match NonNull::new(srq) {
            None => Ok(None),
            // SAFETY: As for completion queues.
            Some(_) => unsafe { ((*srq).device == raw).then(|| Self::srq(srq).1) }
                .map(Some)
                .ok_or(EINVAL),
        };
        errno(|| {
            if init.create_flags != 0 || !init.rwq_ind_tbl.is_null() || pd.is_null() {
                return Err(EOPNOTSUPP);
            }
            // SAFETY: The connection is dropped on failure, or else by `destroy_qp`.
            let (connection, signal) = unsafe { Connection::new(Queue::Qp(qp), 0) }?;
            let (data, number) = device.create_qp(QpInit {
                transport: Transport::from_raw(init.qp_type)?,
                // SAFETY: The core took the device from `pd`, which is live.
                pd: unsafe { PdObject::<T>::data(pd) },
                send_cq: find_cq(init.send_cq)?,
                recv_cq: find_cq(init.recv_cq)?,
                srq: find_srq(init.srq)?,
                caps: QpCaps::from_raw(&init.cap),
                signal_all: init.sq_sig_type == bindings::ib_sig_type_IB_SIGNAL_ALL_WR,
                tag: QpTag(NonNull::new(qp).ok_or(EINVAL)?),
                signal,
            })?;
            if let Ok((granted, _)) = device.query_qp(&data) {
                granted.describe(&mut init.cap);
            }
            // SAFETY: `qp` is being created, and these parts of it are the driver's to set.
            unsafe {
                (*qp).qp_num = number;
                QpObject::<T>::fill(qp, (data, connection));
            }
            Ok(())
        })
    }

    unsafe extern "C" fn query_qp(
        qp: *mut ib_qp,
        attr: *mut bindings::ib_qp_attr,
        _mask: c_int,
        init: *mut bindings::ib_qp_init_attr,
    ) -> c_int {
        // SAFETY: `qp` is live.
        let (device, data) = unsafe { Self::qp(qp) };
        errno(|| {
            let (caps, settings) = device.query_qp(data)?;
            // SAFETY: Both are lent for the answer, and are initialised here before any use.
            let (attr, init) = unsafe {
                attr.write(Default::default());
                init.write(Default::default());
                (*init).qp_type = (*qp).qp_type;
                (&mut *attr, &mut *init)
            };
            settings.describe(attr);
            caps.describe(&mut attr.cap);
            caps.describe(&mut init.cap);
            Ok(())
        })
    }

    unsafe extern "C" fn modify_qp(
        qp: *mut ib_qp,
        attr: *mut bindings::ib_qp_attr,
        mask: c_int,
        _: *mut ib_udata,
    ) -> c_int {
        let mask = mask as bindings::ib_qp_attr_mask;
        // SAFETY: `qp` is live, and `attr` is valid.
        let ((device, data), kind, attr) = unsafe { (Self::qp(qp), (*qp).qp_type, &*attr) };
        errno(|| {
            let path = (mask & bindings::ib_qp_attr_mask_IB_QP_AV != 0)
                // SAFETY: When the path is being set, the core holds its source GID.
                .then(|| unsafe { Path::from_raw(&attr.ah_attr) })
                .transpose()?;
            let change = QpChange {
                attr,
                mask,
                transport: Transport::from_raw(kind)?,
                path,
            };
            device.modify_qp(data, &change)
        })
    }

    unsafe extern "C" fn post_send(
        qp: *mut ib_qp,
        first: *const ib_send_wr,
        bad: *mut *const ib_send_wr,
    ) -> c_int {
        // SAFETY: `qp` is live, and these are the arguments of `ib_post_send`.
        unsafe {
            let (device, data) = Self::qp(qp);
            post_sends(qp, first, bad, |chain| device.post_send(data, chain))
        }
    }

    unsafe extern "C" fn post_recv(
        qp: *mut ib_qp,
        first: *const ib_recv_wr,
        bad: *mut *const ib_recv_wr,
    ) -> c_int {
        // SAFETY: `qp` is live, and these are the arguments of `ib_post_recv`.
        unsafe {
            let (device, qp) = Self::qp(qp);
            post_recvs(first, bad, |chain| device.post_recv(qp, chain))
        }
    }

    unsafe extern "C" fn destroy_qp(qp: *mut ib_qp, _: *mut ib_udata) -> c_int {
        // SAFETY: `qp` still has its data.
        unsafe { QpObject::<T>::data(qp) }.1.disconnect();
        // SAFETY: `qp` is being destroyed, and no handler is left to use it.
        let (device, (data, _connection)) =
            unsafe { (provider::<T>((*qp).device), QpObject::<T>::take(qp)) };
        device.destroy_qp(data);
        0
    }
}
