// SPDX-License-Identifier: GPL-2.0

//! The model device, as a test sees it.

use super::{
    dma,
    hardware::{
        Hardware,
        Qp, //
    },
    task,
    Carried,
    Fault,
    Posted,
    Spin,
    Task,
    Totals,
    WaitQueue, //
};
use crate::{
    bindings::*,
    ib,
    prelude::*,
    sync::atomic::{
        AtomicFlag,
        Relaxed, //
    },
    time::Delta, //
};
use core::cell::{
    Cell,
    RefCell,
    UnsafeCell, //
};
use std::rc::Rc;

/// What differs between devices.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    pub driver: rdma_driver_id,
    pub max_inline: u32,
    pub recv_segments: u32,
    pub coherent: bool,
    pub moderates: bool,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            driver: rdma_driver_id_RDMA_DRIVER_MLX5,
            max_inline: 0,
            recv_segments: 2,
            coherent: false,
            moderates: false,
        }
    }
}

/// What a device puts in `bad_wr` when it refuses a request.
#[derive(Clone, Copy, PartialEq)]
pub enum Blame {
    Request,
    Nothing,
    /// A pointer that is not in the chain.
    Stranger,
}

/// An RDMA device that panics when it is misused. Its QPs are numbered from 0.
pub struct Nic {
    raw: UnsafeCell<ib_device>,
    pub(super) profile: Profile,
    hardware: RefCell<Hardware>,
    lock: Spin,
    /// Held while an interrupt is handled.
    pub(crate) interrupting: Spin,
    doorbell: WaitQueue,
    pub(super) last_receive: WaitQueue,
    /// References to the device, PDs, CQs, QPs and SRQs.
    pub(super) objects: Cell<u32>,
    /// How many more times a page cannot be mapped.
    pub refused_mappings: Cell<u32>,
    pub blame: Cell<Blame>,
    worker: Cell<Option<Task>>,
    removed: Cell<bool>,
}

thread_local!(static NIC: RefCell<Option<Rc<Nic>>> = const { RefCell::new(None) });

impl Nic {
    /// Makes the one device of this run. It does nothing by itself until [`Nic::start`].
    pub fn new(profile: Profile) -> Rc<Self> {
        let mut raw: ib_device = pin_init::zeroed();
        let (attrs, ops, present): (_, _, verb) = (&mut raw.attrs, &mut raw.ops, Some(|| ()));
        (attrs.max_qp_wr, attrs.max_cqe, attrs.max_srq_wr) = (1 << 14, 1 << 15, 1 << 14);
        (attrs.max_send_sge, attrs.max_srq_sge) = (2, 1);
        (attrs.max_recv_sge, ops.driver_id) = (profile.recv_segments, profile.driver);
        (attrs.max_srq, raw.num_comp_vectors) = (1, 1);
        attrs.cq_caps = ib_cq_caps {
            max_cq_moderation_count: 64,
            max_cq_moderation_period: 64,
        };
        (ops.create_srq, ops.post_srq_recv, ops.destroy_srq) = (present, present, present);
        ops.modify_cq = present;
        raw.name[..5].copy_from_slice(b"model");

        let nic = Rc::new(Self {
            raw: raw.into(),
            profile,
            hardware: RefCell::default(),
            lock: Spin::new("the device"),
            interrupting: Spin::new("an interrupt handler"),
            doorbell: WaitQueue::new("a doorbell"),
            last_receive: WaitQueue::new("the last receive"),
            objects: Cell::new(0),
            refused_mappings: Cell::new(0),
            blame: Cell::new(Blame::Request),
            worker: Cell::new(None),
            removed: Cell::new(false),
        });
        NIC.set(Some(nic.clone()));
        nic
    }

    pub fn get() -> Rc<Self> {
        NIC.with_borrow(Clone::clone).expect("a device")
    }

    pub fn device(&self) -> &ib::Device {
        // SAFETY: It lives as long as `self`.
        unsafe { ib::Device::from_raw(self.raw.get()) }
    }

    /// Takes one step on the device.
    pub(super) fn step<R>(&self, f: impl FnOnce(&mut Hardware) -> R) -> R {
        assert!(!task::in_interrupt(), "an interrupt handler called a verb");
        let _held = self.lock.lock();
        let mut hardware = self.hardware.borrow_mut();
        let result = f(&mut hardware);
        if hardware.has_work() || self.removed.get() {
            self.doorbell.wake_all();
        }
        result
    }

    /// Starts the task that carries out requests and raises interrupts.
    pub fn start(self: &Rc<Self>) {
        let nic = self.clone();
        self.worker.set(Some(task::spawn(move || {
            while !nic.removed.get() {
                nic.work();
            }
        })));
    }

    fn work(&self) {
        let (interrupt, busy) = self.step(|hardware| {
            hardware.work();
            if hardware.qps.iter().any(|qp| qp.last_receive_reached) {
                self.last_receive.wake_all();
            }
            (hardware.interrupts.pop_front(), hardware.has_work())
        });
        match interrupt {
            Some(cq) => self.interrupt(cq),
            None if busy || self.removed.get() => (),
            None => {
                let timeout = self.hardware.borrow().next_resumption();
                self.doorbell.wait(timeout);
            }
        }
    }

    pub(super) fn driver_sequence(&self, cq: usize) -> Rc<AtomicFlag> {
        self.hardware.borrow().cqs[cq].driver_sequence.clone()
    }

    /// The completion can be polled before its interrupt comes.
    fn interrupt(&self, index: usize) {
        let _held = self.interrupting.lock();
        let mut hardware = self.hardware.borrow_mut();
        let cq = &mut hardware.cqs[index];
        let Some((raw, handler)) = cq.raw.as_deref_mut().zip(cq.handler) else {
            return;
        };
        let (raw, context) = (&raw mut *raw, cq.context);
        cq.sequence ^= true;
        let sequence = cq.sequence;
        hardware.totals.interrupts += 1;
        drop(hardware);
        self.driver_sequence(index).store(sequence, Relaxed);
        // SAFETY: The handler lives until an RCU grace period, which waits for `interrupting`.
        task::as_interrupt(|| unsafe { handler(raw, context) });
    }

    /// Ends the device's task, and checks that nothing is left of what was made on it.
    pub fn remove(&self) {
        assert_eq!(self.remove_leaking(), (0, 0), "mappings or pages leaked");
    }

    /// The same, but returns how many mappings and pages are left.
    pub fn remove_leaking(&self) -> (usize, usize) {
        self.step(|_| self.removed.set(true));
        if let Some(worker) = self.worker.take() {
            worker.join();
        }
        self.hardware.borrow_mut().peer = None;
        assert_eq!(self.objects.get(), 0, "objects of the device leaked");
        (dma::write_off(), super::pages::write_off())
    }

    /// Has `fault` strike after `chances` have passed.
    pub fn plan(&self, fault: Fault, chances: u32) {
        self.step(|hardware| hardware.planned.push((fault, chances)));
    }

    /// Has `peer` see what each QP carries, with its bytes. It takes no step, and may answer.
    pub fn set_peer(&self, peer: impl Fn(u32, &Carried, &[u8]) -> Option<Vec<u8>> + 'static) {
        self.hardware.borrow_mut().peer = Some(Box::new(peer));
    }

    /// Has the peer send a message. It tries until it finds a receive.
    pub fn peer_sends(&self, qp: u32, message: Vec<u8>) {
        self.step(|hardware| hardware.qps[qp as usize].inbox.push_back(message));
    }

    /// Has each byte of an RDMA WRITE take `time`. Nothing must be posted.
    pub fn set_byte_time(&self, time: Delta) {
        self.step(|hardware| hardware.byte_time = time);
    }

    /// Has a QP send nothing for `time`.
    pub fn pause(&self, qp: u32, time: Delta) {
        self.step(|hardware| hardware.qps[qp as usize].resumes = task::now() + time);
        self.doorbell.wake_all();
    }

    /// Puts a completion of any content on one of a QP's CQs.
    pub fn make_up(&self, qp: u32, on_send_cq: bool, entry: ib_wc) {
        self.step(|hardware| hardware.make_up(qp as usize, on_send_cq, entry));
    }

    /// Takes over the posted sends, for a test that makes up their completions.
    pub fn take_sends(&self, qp: u32) -> Vec<Posted> {
        let qp = &mut self.hardware.borrow_mut().qps[qp as usize];
        qp.occupied = 0;
        qp.sends.drain(..).inspect(Posted::release).collect()
    }

    /// As [`Nic::take_sends`].
    pub fn take_receives(&self, qp: u32) -> Vec<Posted> {
        let mut hardware = self.hardware.borrow_mut();
        let index = hardware.qps[qp as usize].receives;
        let posted = hardware.receives[index].posted.drain(..);
        posted.inspect(Posted::release).collect()
    }

    // Looking at the device is no step.

    pub fn struck(&self) -> Vec<Fault> {
        self.hardware.borrow().struck.clone()
    }

    pub fn waits_for_wire(&self) -> bool {
        let hardware = self.hardware.borrow();
        let is_due = |qp: &Qp| qp.resumes == task::now() && !qp.sends.is_empty();
        hardware.next_resumption().is_some() || hardware.qps.iter().any(is_due)
    }

    pub fn totals(&self) -> Totals {
        self.hardware.borrow().totals
    }

    pub fn with_wire<R>(&self, qp: u32, f: impl FnOnce(&[(Carried, Delta)]) -> R) -> R {
        f(&self.hardware.borrow().qps[qp as usize].wire)
    }

    /// Takes the oldest message that has arrived, off the record.
    pub fn next_arrival(&self, qp: u32) -> Option<Vec<u8>> {
        self.hardware.borrow_mut().qps[qp as usize]
            .arrived
            .pop_front()
    }

    /// Returns the length of the longest message that is still on the record.
    pub fn longest_arrival(&self, qp: u32) -> usize {
        let arrived = &self.hardware.borrow().qps[qp as usize].arrived;
        arrived.iter().map(Vec::len).max().unwrap_or(0)
    }

    /// Returns how many messages the peer has not been able to deliver.
    pub fn undelivered(&self, qp: u32) -> usize {
        self.hardware.borrow().qps[qp as usize].inbox.len()
    }

    /// Returns how many receives a QP can take.
    pub fn posted_receives(&self, qp: u32) -> usize {
        let hardware = self.hardware.borrow();
        hardware.receives[hardware.qps[qp as usize].receives]
            .posted
            .len()
    }
}
