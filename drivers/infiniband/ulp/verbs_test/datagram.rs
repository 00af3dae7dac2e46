// SPDX-License-Identifier: GPL-2.0

//! UD QPs.

use crate::fixture::{
    are,
    is_message,
    message,
    Cqs,
    Fixture,
    List,
    Sends,
    DEPTH,
    LIMITS,
    MTU, //
};
use kernel::{
    ib::{
        self,
        Qp,
        Ud, //
    },
    prelude::*, //
};

const QUEUE_KEY: u32 = 0x5ec;

pub(crate) struct Socket {
    sends: Sends<Ud>,
    waiting: List<Ud>,
    receives: ib::RecvRing,
    cqs: Cqs,
    here: ib::Destination,
}

impl Socket {
    pub(crate) fn new(t: &Fixture) -> Result<Self> {
        let cqs = t.cqs()?;
        let qp = Qp::datagram(&t.pd, &cqs.send, &cqs.recv, 1, LIMITS, t.events.clone())?;
        check!(qp.limits().max_inline == 0);
        let (qp, mut receives) = qp.init_ring(QUEUE_KEY, MTU.bytes() as u32)?;
        receives.post()?;
        let (qp, sends) = qp.ready_to_receive()?.ready_for_messages()?;
        let here = ib::Destination {
            address: ib::AddressHandle::new(&t.pd, &t.path())?,
            qp_number: qp.number(),
            queue_key: QUEUE_KEY,
        };
        Ok(Self {
            sends,
            waiting: List::new(),
            receives,
            cqs,
            here,
        })
    }

    fn queue(&mut self, len: usize, to: &ib::Destination) -> Result {
        let message = message(&self.sends, len)?;
        (self.waiting).push(self.sends.seal_datagram(message, len, to, len)?);
        Ok(())
    }

    fn post(&mut self) -> Result<u32> {
        self.sends.post(&mut self.waiting, 0)
    }

    fn expect(&mut self, len: usize, from: u32) -> Result {
        let completion = self.cqs.received()?;
        check!(completion.source_qp() == Some(from));
        self.receives.complete(completion)?;
        let arrival = self.receives.take().ok_or(EBADE)?;
        check!(arrival.is_ok_and(|it| is_message(it.datagram(), len)));
        Ok(())
    }
}

pub(crate) fn exchange(t: &Fixture) -> Result {
    let (mut a, mut b) = (Socket::new(t)?, Socket::new(t)?);
    let wrong_key = ib::Destination {
        queue_key: QUEUE_KEY + 1,
        ..b.here.clone()
    };
    // Only the messages have this one once they are sealed.
    let to = ib::Destination {
        address: ib::AddressHandle::new(&t.pd, &t.path())?,
        ..b.here.clone()
    };
    let lengths = [1, 2, MTU.bytes()];
    a.queue(7, &wrong_key)?;
    lengths.iter().try_for_each(|&len| a.queue(len, &to))?;
    drop(to);
    check!(a.post()? == 4);

    while a.sends.is_owed() {
        let completion = a.cqs.sent()?;
        check!(a.sends.owns(&completion) && a.sends.complete(completion)?.is_success());
    }
    let (mut first, receipt) = a.sends.reclaim().ok_or(EBADE)?.finish();
    check!(receipt == 7 && first.take_address().is_some() && first.take_address().is_none());
    for len in lengths {
        check!(a.sends.reclaim().is_some_and(|sent| sent.finish().1 == len));
        b.expect(len, a.here.qp_number)?;
    }

    // The QP outlives its send queue, and keeps the buffer and the address.
    b.queue(100, &a.here)?;
    b.post()?;
    let source = b.here.qp_number;
    drop((b.sends, b.here));
    a.expect(100, source)
}

pub(crate) fn rejects(t: &Fixture) -> Result {
    let (mut a, foreign) = (Socket::new(t)?, t.foreign()?);
    let here = a.here.clone();
    check_fails!(a.queue(0, &here), EMSGSIZE);
    check_fails!(a.queue(MTU.bytes() + 1, &here), EMSGSIZE);
    check_fails!(
        a.sends.seal_datagram(message(&a.sends, 1)?, 3, &here, 3),
        EMSGSIZE
    );
    for other in [&foreign, &t.sibling()?] {
        let theirs = Socket::new(other)?;
        check_fails!(a.queue(1, &theirs.here), EXDEV);
        check_fails!(
            a.sends
                .seal_datagram(message(&theirs.sends, 1)?, 1, &here, 1),
            EXDEV
        );
    }
    let mut to = here.clone();
    to.qp_number = 1 << 24;
    check_fails!(a.queue(1, &to), EINVAL);

    (0..=DEPTH).try_for_each(|_| a.queue(1, &here))?;
    check!(a.post()? == DEPTH && !a.waiting.is_empty());

    let (mut path, cq) = (t.path(), &a.cqs.send);
    path.source_gid_index = u8::MAX;
    check!(ib::AddressHandle::new(&t.pd, &path).is_err());
    path.port = 2;
    check_fails!(ib::AddressHandle::new(&t.pd, &path), EINVAL);
    check_fails!(
        Qp::datagram(&t.pd, cq, cq, 2, LIMITS, t.events.clone()),
        EINVAL
    );
    Ok(())
}

/// The device must refuse the second send request.
pub(crate) fn refused(t: &Fixture) -> Result {
    let (mut a, mut b) = (Socket::new(t)?, Socket::new(t)?);
    (1..=3).try_for_each(|len| a.queue(len, &b.here))?;
    check_fails!(a.post(), ENOMEM);
    b.expect(1, a.here.qp_number)?;
    drop(a.receives);
    check!(are(a.sends.close(), &[1, 2, 3]) && Cqs::poll(&b.cqs.recv)?.is_none());
    Ok(())
}
