// SPDX-License-Identifier: GPL-2.0

//! What the tests have in common.

use crate::recorder::Recorder;
use kernel::{
    ib::{
        self,
        state,
        Qp,
        Rc,
        Status, //
    },
    io::poll::read_poll_timeout,
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    },
    time::{
        delay::fsleep,
        Delta, //
    }, //
};

pub(crate) const DEPTH: u32 = 4;
/// Of a receive buffer. It takes several packets.
pub(crate) const CAPACITY: usize = 3000;
pub(crate) const MTU: ib::Mtu = ib::Mtu::Bytes1024;

pub(crate) const LIMITS: ib::QpLimits = ib::QpLimits {
    send_depth: DEPTH,
    recv_depth: DEPTH,
    send_segments: 1,
    max_inline: 32,
};

pub(crate) const RETRY: ib::Retry = ib::Retry {
    timeout: 18,
    count: 7,
    rnr_count: 7,
};

/// A message's receipt is its length.
pub(crate) type Sends<T = Rc> = ib::MessageQueue<(), usize, T>;
pub(crate) type Message<T = Rc> = ib::Message<(), usize, T>;
pub(crate) type Sealed<T = Rc> = ib::Outgoing<(), usize, T>;
pub(crate) type List<T = Rc> = ib::MessageList<(), usize, T>;
pub(crate) type Pool = ib::RecvRing<ib::OnSrq>;

/// Waits until `attempt` gives something.
pub(crate) fn wait_for<T>(attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let (pause, limit) = (Delta::from_millis(1), Delta::from_secs(20));
    read_poll_timeout(attempt, Option::is_some, pause, limit)?.ok_or(ETIMEDOUT)
}

pub(crate) fn wait_until(condition: impl Fn() -> bool) -> Result {
    wait_for(|| Ok(condition().then_some(())))
}

/// Gives what should not happen the time to.
pub(crate) fn settle() {
    fsleep(Delta::from_millis(50));
}

/// Messages of different lengths differ from their first byte on.
pub(crate) fn pattern(len: usize) -> impl Iterator<Item = u8> {
    (len..2 * len).map(|n| (n % 251) as u8 + 1)
}

pub(crate) fn is_message(bytes: &[u8], len: usize) -> bool {
    bytes.iter().copied().eq(pattern(len))
}

/// Returns a buffer that starts with the message of `len` bytes, and has one byte more.
pub(crate) fn message<T>(queue: &Sends<T>, len: usize) -> Result<Message<T>> {
    let mut message = queue.message(len + 1, (), GFP_KERNEL)?;
    (message.bytes().iter_mut().zip(pattern(len))).for_each(|(to, byte)| *to = byte);
    Ok(message)
}

/// Empties `messages`, and returns whether they had these receipts.
pub(crate) fn are<T>(mut messages: List<T>, lengths: &[usize]) -> bool {
    let receipts = core::iter::from_fn(|| Some(messages.pop()?.finish().1));
    receipts.eq(lengths.iter().copied())
}

/// The CQs of one QP.
pub(crate) struct Cqs {
    pub(crate) send: Arc<ib::Cq>,
    pub(crate) recv: Arc<ib::Cq>,
}

impl Cqs {
    pub(crate) fn poll(cq: &ib::Cq) -> Result<Option<ib::Completion>> {
        Ok(cq.poll(&mut ib::CompletionBatch::<1>::new())?.next())
    }

    pub(crate) fn sent(&self) -> Result<ib::SendCompletion> {
        match wait_for(|| Self::poll(&self.send))? {
            ib::Completion::Send(completion) => Ok(completion),
            ib::Completion::Recv(_) => Err(EPROTO),
        }
    }

    pub(crate) fn received(&self) -> Result<ib::RecvCompletion> {
        match wait_for(|| Self::poll(&self.recv))? {
            ib::Completion::Recv(completion) => Ok(completion),
            ib::Completion::Send(_) => Err(EPROTO),
        }
    }

    /// Waits for the next thing to arrive.
    pub(crate) fn take<'a>(
        &self,
        ring: &'a mut ib::RecvRing,
    ) -> Result<Result<ib::Arrival<'a>, Status>> {
        ring.complete(self.received()?)?;
        ring.take().ok_or(EBADE)
    }

    /// Checks that the next thing to arrive is the message of `len` bytes.
    pub(crate) fn expect(&self, ring: &mut ib::RecvRing, len: usize) -> Result {
        check!((self.take(ring)?).is_ok_and(|it| it.len == len && is_message(it.head, len)));
        Ok(())
    }

    /// The same for a QP on an SRQ.
    pub(crate) fn expect_lent(&self, pool: &mut Pool, len: usize) -> Result<ib::RecvBuffer> {
        let (buffer, status) = pool.complete(self.received()?)?;
        check!(status.is_success() && is_message(buffer.message(), len));
        Ok(buffer)
    }
}

/// One end of an RC connection.
pub(crate) struct End<R = ib::NoSrq> {
    pub(crate) qp: Qp<Rc, state::Rts, R>,
    pub(crate) sends: Sends,
    pub(crate) waiting: List,
    pub(crate) cqs: Cqs,
}

impl<R> End<R> {
    /// Adds messages of these lengths to those that wait.
    pub(crate) fn queue(&mut self, lengths: &[usize]) -> Result {
        for &len in lengths {
            self.waiting.push(message(&self.sends, len)?.seal(len, len));
        }
        Ok(())
    }

    /// Posts those that fit, and returns how many requests they have.
    pub(crate) fn post(&mut self) -> Result<u32> {
        self.sends.post(&mut self.waiting, 0)
    }

    /// Posts those that fit, and waits for their completion.
    pub(crate) fn finish(&mut self) -> Result<Status> {
        self.post()?;
        Ok(self.sends.complete(self.cqs.sent()?)?)
    }

    /// Posts one message, and waits until it is back.
    pub(crate) fn carry_out(&mut self, sealed: Sealed) -> Result<(Message, Status)> {
        self.waiting.push(sealed);
        let status = self.finish()?;
        Ok((self.sends.reclaim().ok_or(EBADE)?.finish().0, status))
    }

    /// Sends the message of `len` bytes, and waits until the peer has it.
    pub(crate) fn send(&mut self, len: usize) -> Result {
        self.queue(&[len])?;
        check!(self.finish()?.is_success());
        check!(self
            .sends
            .reclaim()
            .is_some_and(|sent| sent.finish().1 == len));
        Ok(())
    }
}

/// A connection, and the ring of its second end, of which nothing is posted yet.
pub(crate) struct Pair {
    pub(crate) from: End,
    pub(crate) to: End,
    pub(crate) receives: ib::RecvRing,
}

pub(crate) struct Fixture {
    pub(crate) pd: Arc<ib::Pd>,
    pub(crate) events: Arc<Recorder>,
    pub(crate) gid: ib::Gid,
    other: Option<ARef<ib::Device>>,
}

impl Fixture {
    pub(crate) fn new(
        device: &ib::Device,
        other: Option<ARef<ib::Device>>,
        events: Arc<Recorder>,
    ) -> Result<Self> {
        Ok(Self {
            gid: device
                .port(1)?
                .gids()
                .find(ib::Gid::is_ipv4)
                .ok_or(EADDRNOTAVAIL)?,
            pd: ib::Pd::new(device)?,
            events,
            other,
        })
    }

    pub(crate) fn device(&self) -> &ib::Device {
        self.pd.device()
    }

    /// The same on another device.
    pub(crate) fn foreign(&self) -> Result<Self> {
        Self::new(
            self.other.as_ref().ok_or(ENODEV)?,
            None,
            self.events.clone(),
        )
    }

    /// The same in another PD.
    pub(crate) fn sibling(&self) -> Result<Self> {
        Self::new(self.device(), None, self.events.clone())
    }

    pub(crate) fn path(&self) -> ib::Path {
        self.gid.path_to(self.gid.address, self.gid.mac)
    }

    pub(crate) fn peer(&self, qp_number: u32) -> ib::Peer {
        ib::Peer {
            path: self.path(),
            mtu: MTU,
            qp_number,
            first_psn: 0,
            min_rnr_timer: 20,
        }
    }

    pub(crate) fn cq(&self, entries: u32, vector: u32) -> Result<Arc<ib::Cq>> {
        ib::Cq::new(self.device(), entries, vector, self.events.clone())
    }

    pub(crate) fn cqs(&self) -> Result<Cqs> {
        Ok(Cqs {
            send: self.cq(DEPTH, 0)?,
            recv: self.cq(2 * DEPTH, 0)?,
        })
    }

    pub(crate) fn srq(&self, depth: u32) -> Result<(Arc<ib::Srq>, Pool)> {
        ib::Srq::new(&self.pd, depth, CAPACITY as u32, self.events.clone())
    }

    pub(crate) fn qp(&self, cqs: &Cqs, limits: ib::QpLimits) -> Result<Qp<Rc, state::Reset>> {
        Qp::new(&self.pd, &cqs.send, &cqs.recv, limits, self.events.clone())
    }

    pub(crate) fn qp_on(
        &self,
        cqs: &Cqs,
        srq: &Arc<ib::Srq>,
    ) -> Result<Qp<Rc, state::Reset, ib::OnSrq>> {
        Qp::with_srq(
            &self.pd,
            &cqs.send,
            &cqs.recv,
            srq,
            LIMITS,
            self.events.clone(),
        )
    }

    fn connect<R>(&self, qp: Qp<Rc, state::Init, R>, cqs: Cqs, peer: u32) -> Result<End<R>> {
        let (qp, sends) = qp
            .ready_to_receive(&self.peer(peer))?
            .ready_for_messages(0, RETRY)?;
        let waiting = List::new();
        Ok(End {
            qp,
            sends,
            waiting,
            cqs,
        })
    }

    pub(crate) fn pair(&self) -> Result<Pair> {
        self.pair_into(self.cqs()?, CAPACITY as u32, 0)
    }

    /// The second end has these CQs, and a ring with these sizes.
    pub(crate) fn pair_into(&self, to_cqs: Cqs, head: u32, tail: u32) -> Result<Pair> {
        let (access, from_cqs) = (ib::Right::LocalWrite | ib::Right::RemoteWrite, self.cqs()?);
        let (from, _) = self.qp(&from_cqs, LIMITS)?.init_ring(1, access, 1, 0)?;
        let create = if tail == 0 { Qp::new } else { Qp::with_tail };
        let to = create(
            &self.pd,
            &to_cqs.send,
            &to_cqs.recv,
            LIMITS,
            self.events.clone(),
        )?;
        let (to, receives) = to.init_ring(1, access, head, tail)?;
        let from_number = from.number();
        Ok(Pair {
            from: self.connect(from, from_cqs, to.number())?,
            to: self.connect(to, to_cqs, from_number)?,
            receives,
        })
    }

    pub(crate) fn pair_on(&self, srq: &Arc<ib::Srq>) -> Result<[End<ib::OnSrq>; 2]> {
        let (a_cqs, b_cqs) = (self.cqs()?, self.cqs()?);
        let a = self.qp_on(&a_cqs, srq)?.init(1, ib::Access::empty())?;
        let b = self.qp_on(&b_cqs, srq)?.init(1, ib::Access::empty())?;
        let (to_a, to_b) = (a.number(), b.number());
        Ok([self.connect(a, a_cqs, to_b)?, self.connect(b, b_cqs, to_a)?])
    }
}
