// SPDX-License-Identifier: GPL-2.0

//! The queues of the model device, and what it does with them by itself.

use super::{
    dma,
    task, //
};
use crate::{
    bindings::*,
    prelude::*,
    sync::atomic::AtomicFlag,
    time::Delta, //
};
use std::{
    collections::VecDeque,
    rc::Rc, //
};

const SUCCESS: ib_wc_status = ib_wc_status_IB_WC_SUCCESS;
const FLUSHED: ib_wc_status = ib_wc_status_IB_WC_WR_FLUSH_ERR;

/// What the device can do wrong, once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// It takes a chain only up to this request.
    RefuseSend,
    RefuseReceive,
    /// The request ends with an error, and the QP flushes the others.
    FailSend,
    FailReceive,
    /// A receive succeeds with more bytes than its buffer has.
    OverlongReceive,
    RepeatCompletion,
    LoseCompletion,
    FailPoll,
    FailArm,
    /// The QP cannot be moved to the error state.
    RefuseToFlush,
    /// From now on it completes nothing.
    Freeze,
}

impl Fault {
    pub const ALL: [Self; 11] = [
        Self::RefuseSend,
        Self::RefuseReceive,
        Self::FailSend,
        Self::FailReceive,
        Self::OverlongReceive,
        Self::RepeatCompletion,
        Self::LoseCompletion,
        Self::FailPoll,
        Self::FailArm,
        Self::RefuseToFlush,
        Self::Freeze,
    ];

    /// Returns whether completions may now never be seen, so that only time-outs end the waits.
    pub fn loses_completions(self) -> bool {
        use Fault::*;
        matches!(
            self,
            LoseCompletion | FailPoll | FailArm | RefuseToFlush | Freeze
        )
    }
}

/// What a send request did.
#[derive(Clone, Debug, PartialEq)]
pub enum Carried {
    Message(Vec<u8>),
    Write { address: u64, key: u32, len: u32 },
    Registration { key: u32 },
}

/// A request that the device holds.
pub struct Posted {
    pub id: u64,
    pub signalled: bool,
    /// The buffers that it reads or writes later.
    pub(super) segments: Vec<ib_sge>,
    /// The bytes that came with it.
    pub(super) inline: Vec<u8>,
    /// What it does, unless it is a SEND or a receive.
    pub(super) content: Option<Carried>,
}

impl Posted {
    pub(super) fn release(&self) {
        match self.content {
            Some(_) => dma::count_readers(&self.segments, -1),
            None => dma::release(&self.segments),
        }
    }
}

/// Sees what a QP carries, and the bytes of that. It takes no step, and may return an answer.
pub(super) type Peer = Box<dyn Fn(u32, &Carried, &[u8]) -> Option<Vec<u8>>>;

/// What the device has seen, under the names of the layer's counters.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub send_requests: u64,
    pub write_requests: u64,
    pub reg_requests: u64,
    pub recv_requests: u64,
    pub send_doorbells: u64,
    pub recv_doorbells: u64,
    pub interrupts: u64,
    pub polls: u64,
    pub arms: u64,
}

pub(super) struct Cq {
    pub(super) raw: Option<Box<ib_cq>>,
    pub(super) handler: comp_handler,
    pub(super) context: *mut c_void,
    /// Each with the QP and the amount of its send queue that polling it frees.
    pub(super) entries: VecDeque<(ib_wc, usize, usize)>,
    /// How many entries it may hold: its size, and one for each that was made up.
    pub(super) room: usize,
    pub(super) armed: bool,
    /// Whether there has been an odd number of interrupts.
    pub(super) sequence: bool,
    /// The driver's copy of that, which it keeps with no ordering.
    pub(super) driver_sequence: Rc<AtomicFlag>,
}

pub(super) struct Receives {
    pub(super) depth: usize,
    pub(super) segments: usize,
    pub(super) posted: VecDeque<Posted>,
}

pub(super) struct Qp {
    pub(super) raw: Option<Box<ib_qp>>,
    pub(super) state: ib_qp_state,
    pub(super) send_cq: usize,
    pub(super) recv_cq: usize,
    pub(super) limits: ib_qp_cap,
    pub(super) sends: VecDeque<Posted>,
    /// As on real devices, a request takes up room until a completion for it has been polled.
    pub(super) occupied: usize,
    pub(super) unreported: usize,
    /// Its place in [`Hardware::receives`].
    pub(super) receives: usize,
    pub(super) shares: bool,
    /// The receive that it has taken from an SRQ, and not yet completed.
    pub(super) taken: Option<Posted>,
    pub(super) last_receive_reached: bool,
    /// What the peer has yet to deliver.
    pub(super) inbox: VecDeque<Vec<u8>>,
    /// The messages whose receives were reported to have succeeded.
    pub(super) arrived: VecDeque<Vec<u8>>,
    /// What it has carried out, and when.
    pub(super) wire: Vec<(Carried, Delta)>,
    /// It sends nothing before this: the wire is busy with its oldest request, or out of order.
    pub(super) resumes: Delta,
    pub(super) has_begun_write: bool,
}

impl Qp {
    fn cq(&self, for_sends: bool) -> usize {
        match for_sends {
            true => self.send_cq,
            false => self.recv_cq,
        }
    }
}

#[derive(Default)]
pub(super) struct Hardware {
    pub(super) cqs: Vec<Cq>,
    pub(super) qps: Vec<Qp>,
    pub(super) receives: Vec<Receives>,
    /// The CQs whose interrupts are on their way.
    pub(super) interrupts: VecDeque<usize>,
    /// Each with how many chances it lets pass.
    pub(super) planned: Vec<(Fault, u32)>,
    pub(super) struck: Vec<Fault>,
    pub(super) totals: Totals,
    /// How long a byte of an RDMA WRITE takes.
    pub(super) byte_time: Delta,
    pub(super) peer: Option<Peer>,
    turn: usize,
}

/// One thing that a QP can do.
#[derive(Clone, Copy)]
enum Job {
    Send,
    Receive,
    Flush,
}

impl Hardware {
    pub(super) fn strikes(&mut self, fault: Fault) -> bool {
        let mut strikes = false;
        self.planned.retain_mut(|(planned, chances)| {
            let due = *planned == fault && *chances == 0;
            *chances -= u32::from(*planned == fault && !due);
            strikes |= due;
            !due
        });
        if strikes {
            self.struck.push(fault);
            if fault.loses_completions() {
                task::allow_timeouts();
            }
        }
        strikes
    }

    /// The QPs, and their two directions, take turns.
    fn next_job(&self) -> Option<(usize, usize, Job)> {
        let turns = 2 * self.qps.len();
        if self.struck.contains(&Fault::Freeze) {
            return None;
        }
        (1..=turns).find_map(|offset| {
            let turn = (self.turn + offset) % turns;
            let qp = &self.qps[turn / 2];
            let failed = qp.state == ib_qp_state_IB_QPS_ERR;
            let can_take = qp.taken.is_some() || !self.receives[qp.receives].posted.is_empty();
            let job = match (turn % 2, failed) {
                _ if qp.raw.is_none() => None,
                (0, false) if qp.resumes > task::now() => None,
                (0, _) => (!qp.sends.is_empty()).then_some(Job::Send),
                (_, true) if qp.shares => (!qp.last_receive_reached).then_some(Job::Flush),
                (_, true) => can_take.then_some(Job::Flush),
                (_, false) => (can_take && !qp.inbox.is_empty()).then_some(Job::Receive),
            };
            Some((turn, turn / 2, job?))
        })
    }

    pub(super) fn has_work(&self) -> bool {
        !self.interrupts.is_empty() || self.next_job().is_some()
    }

    /// Returns how long it is until a QP that waits for the wire goes on.
    pub(super) fn next_resumption(&self) -> Option<Delta> {
        let waits = self.qps.iter().map(|qp| qp.resumes - task::now());
        waits.filter(|&wait| wait > Delta::ZERO).min()
    }

    pub(super) fn work(&mut self) {
        let Some((turn, qp, job)) = self.next_job() else {
            return;
        };
        self.turn = turn;
        match job {
            _ if self.strikes(Fault::Freeze) => (),
            Job::Send => self.send(qp),
            Job::Receive => self.receive(qp),
            Job::Flush => self.flush_receive(qp),
        }
    }

    /// Takes a QP's oldest request, unless the wire needs time for it.
    fn next_send(&mut self, index: usize) -> Option<Posted> {
        let qp = &mut self.qps[index];
        if let Some(Carried::Write { len, .. }) = qp.sends.front()?.content {
            qp.has_begun_write ^= self.byte_time != Delta::ZERO;
            if qp.has_begun_write {
                qp.resumes = task::now() + self.byte_time * len.into();
                return None;
            }
        }
        qp.sends.pop_front()
    }

    /// Carries out requests up to the next completion.
    fn send(&mut self, index: usize) {
        while let Some(request) = self.next_send(index) {
            let status = match self.qps[index].state == ib_qp_state_IB_QPS_ERR {
                true => FLUSHED,
                false if self.strikes(Fault::FailSend) => ib_wc_status_IB_WC_RETRY_EXC_ERR,
                false => SUCCESS,
            };
            let qp = &mut self.qps[index];
            request.release();
            qp.unreported += 1;
            if status == SUCCESS {
                let bytes = [request.inline, dma::gather(&request.segments)].concat();
                let carried = (request.content).unwrap_or_else(|| Carried::Message(bytes.clone()));
                if let Some(peer) = &self.peer {
                    qp.inbox.extend(peer(index as u32, &carried, &bytes));
                }
                qp.wire.push((carried, task::now()));
            }
            if request.signalled || status != SUCCESS {
                let freed = core::mem::take(&mut qp.unreported);
                self.complete(index, request.id, status, 0, freed);
                return;
            }
        }
    }

    fn receive(&mut self, index: usize) {
        let qp = &mut self.qps[index];
        if qp.taken.is_none() {
            qp.taken = self.receives[qp.receives].posted.pop_front();
            if qp.shares {
                return;
            }
        }
        let (request, message) = qp.taken.take().zip(qp.inbox.pop_front()).expect("a job");
        let room: u32 = request.segments.iter().map(|segment| segment.length).sum();
        request.release();

        if message.len() > room as usize || self.strikes(Fault::FailReceive) {
            self.complete(index, request.id, ib_wc_status_IB_WC_LOC_LEN_ERR, 0, 0);
        } else if self.strikes(Fault::OverlongReceive) {
            self.complete(index, request.id, SUCCESS, room + 1, 0);
        } else if self.complete(index, request.id, SUCCESS, message.len() as u32, 0) {
            dma::scatter(&request.segments, &message);
            self.qps[index].arrived.push_back(message);
        }
    }

    /// A QP on an SRQ flushes only what it has taken.
    fn flush_receive(&mut self, index: usize) {
        let qp = &mut self.qps[index];
        let request = match qp.shares {
            true => qp.taken.take(),
            false => self.receives[qp.receives].posted.pop_front(),
        };
        qp.last_receive_reached = qp.shares;
        if let Some(request) = request {
            request.release();
            self.complete(index, request.id, FLUSHED, 0, 0);
        }
    }

    /// Returns whether the completion reached the CQ. One of a send has `freed` some of its queue.
    fn complete(
        &mut self,
        qp: usize,
        id: u64,
        status: ib_wc_status,
        len: u32,
        freed: usize,
    ) -> bool {
        let mut entry: ib_wc = pin_init::zeroed();
        (entry.__bindgen_anon_1.wr_id, entry.status, entry.byte_len) = (id, status, len);
        if status != SUCCESS {
            // Both are undefined.
            (entry.opcode, entry.byte_len) = (u32::MAX, 44);
            self.qps[qp].state = ib_qp_state_IB_QPS_ERR;
        }
        if self.strikes(Fault::LoseCompletion) {
            self.qps[qp].unreported += freed;
            return false;
        }
        let is_send = freed != 0;
        self.report(qp, is_send, entry, freed);
        if self.strikes(Fault::RepeatCompletion) {
            self.make_up(qp, is_send, entry);
        }
        true
    }

    pub(super) fn make_up(&mut self, qp: usize, on_send_cq: bool, entry: ib_wc) {
        self.cqs[self.qps[qp].cq(on_send_cq)].room += 1;
        self.report(qp, on_send_cq, entry, 0);
    }

    fn report(&mut self, qp: usize, on_send_cq: bool, entry: ib_wc, freed: usize) {
        let index = self.qps[qp].cq(on_send_cq);
        let cq = &mut self.cqs[index];
        assert!(cq.entries.len() < cq.room, "a CQ overran");
        cq.entries.push_back((entry, qp, freed));
        if core::mem::take(&mut cq.armed) {
            self.interrupts.push_back(index);
        }
    }
}
