// SPDX-License-Identifier: GPL-2.0

//! UD QPs.

use crate::fixture::{
    is_message,
    Cqs,
    Fixture,
    DEPTH,
    LIMITS,
    MTU, //
};
use kernel::{
    ib::{
        self,
        Qp, //
    },
    prelude::*, //
};

const QUEUE_KEY: u32 = 0x5ec;

pub(crate) struct Socket {
    sends: ib::DatagramQueue,
    receives: ib::RecvQueue,
    cqs: Cqs,
    here: ib::Destination,
}

impl Socket {
    pub(crate) fn new(t: &Fixture) -> Result<Self> {
        let cqs = t.cqs()?;
        let qp = Qp::datagram(&t.pd, &cqs.send, &cqs.recv, 1, LIMITS, t.events.clone())?;
        let (qp, mut receives) = qp.init(QUEUE_KEY)?;
        t.post_receives(&mut receives, DEPTH)?;
        let (qp, sends) = qp.ready_to_receive()?.ready_to_send()?;
        let here = ib::Destination {
            address: ib::AddressHandle::new(&t.pd, &t.path())?,
            qp_number: qp.number(),
            queue_key: QUEUE_KEY,
        };
        Ok(Self {
            sends,
            receives,
            cqs,
            here,
        })
    }

    fn stage(&mut self, t: &Fixture, len: usize, to: &ib::Destination) -> Result {
        let (buffer, to) = (t.message(len)?, to.clone());
        Ok(self.sends.stage(ib::Datagram { buffer, len, to })?)
    }

    fn expect_sent(&mut self, len: usize) -> Result {
        let completion = self.cqs.sent()?;
        check!(self.sends.owns(&completion));
        let (datagram, status) = self.sends.complete(completion)?;
        check!(status.is_success() && datagram.len == len);
        Ok(())
    }

    fn expect(&mut self, len: usize, from: &Self) -> Result {
        let completion = self.cqs.received()?;
        check!(completion.source_qp() == Some(from.here.qp_number));
        let (buffer, status) = self.receives.complete(completion)?;
        check!(status.is_success() && is_message(buffer.datagram(), len));
        Ok(())
    }
}

pub(crate) fn exchange(t: &Fixture) -> Result {
    let (mut a, mut b) = (Socket::new(t)?, Socket::new(t)?);
    let wrong_key = ib::Destination {
        queue_key: QUEUE_KEY + 1,
        ..b.here.clone()
    };
    // Only the queue has this one once the requests are staged.
    let to = ib::Destination {
        address: ib::AddressHandle::new(&t.pd, &t.path())?,
        ..b.here.clone()
    };
    let lengths = [1, 2, MTU.bytes()];
    a.stage(t, 7, &wrong_key)?;
    lengths.iter().try_for_each(|&len| a.stage(t, len, &to))?;
    drop(to);
    a.sends.post()?;
    check!((a.sends.counts().requests, a.sends.counts().doorbells) == (4, 1));

    a.expect_sent(7)?;
    for len in lengths {
        a.expect_sent(len)?;
        b.expect(len, &a)?;
    }
    check!(a.sends.outstanding() == 0);

    // The QP outlives its send queue, and keeps the buffer and the address.
    b.stage(t, 100, &a.here)?;
    b.sends.post()?;
    let source = b.here.qp_number;
    drop((b.sends, b.here));
    let completion = a.cqs.received()?;
    check!(completion.source_qp() == Some(source));
    check!(is_message(
        a.receives.complete(completion)?.0.datagram(),
        100
    ));
    Ok(())
}

pub(crate) fn rejects(t: &Fixture) -> Result {
    let (mut a, foreign) = (Socket::new(t)?, t.foreign()?);
    let here = a.here.clone();
    check_fails!(a.stage(t, 0, &here), EMSGSIZE);
    check_fails!(a.stage(t, MTU.bytes() + 1, &here), EMSGSIZE);
    check_fails!(a.stage(&foreign, 1, &here), EXDEV);
    for other in [&foreign, &t.sibling()?] {
        let mut to = here.clone();
        to.address = ib::AddressHandle::new(&other.pd, &other.path())?;
        check_fails!(a.stage(t, 1, &to), EXDEV);
    }
    let mut to = here.clone();
    to.qp_number = 1 << 24;
    check_fails!(a.stage(t, 1, &to), EINVAL);

    (0..DEPTH).try_for_each(|_| a.stage(t, 1, &here))?;
    check_fails!(a.stage(t, 1, &here), ENOSPC);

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
    [1, 2, 3]
        .iter()
        .try_for_each(|&len| a.stage(t, len, &b.here))?;
    check_fails!(a.sends.post(), ENOMEM);
    check!(a.sends.outstanding() == 1 && a.sends.unstage().is_some_and(|last| last.len == 3));
    a.sends.post()?;
    for len in [1, 2] {
        a.expect_sent(len)?;
        b.expect(len, &a)?;
    }
    Ok(())
}
