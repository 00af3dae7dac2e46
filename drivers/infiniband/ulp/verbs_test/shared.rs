// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use crate::fixture::{
    is_message,
    settle,
    wait_until,
    Cqs,
    Fixture,
    CAPACITY,
    DEPTH, //
};
use kernel::{
    ib::{
        self,
        Event, //
    },
    prelude::*,
    time::msecs_to_jiffies, //
};

pub(crate) fn limits(t: &Fixture) -> Result {
    let (srq, mut queue) = t.srq(DEPTH)?;
    check_fails!(t.srq(0), EINVAL);
    check_fails!(t.srq(t.device().capabilities().max_srq_depth + 1), EINVAL);
    check_fails!(srq.arm_limit(0), EINVAL);
    check_fails!(srq.arm_limit(DEPTH + 1), EINVAL);
    let state = srq.query()?;
    check!(state.depth >= DEPTH && state.limit == 0);

    check_fails!(ib::Srq::new(&t.pd, DEPTH, 0, t.events.clone()), EINVAL);
    check!(queue.depth() == DEPTH as usize && !queue.is_owed());
    check!(queue.post()? == DEPTH as usize && queue.post()? == 0);

    // A ring takes back only its own buffers, and one that it refuses keeps its message.
    let [mut a, b] = t.pair_on(&srq)?;
    a.send(100)?;
    let mut buffer = b.cqs.expect_lent(&mut queue, 100)?;
    for other in [t, &t.foreign()?] {
        let rejected = other.srq(DEPTH)?.1.give_back(buffer).err().ok_or(EBADE)?;
        buffer = rejected.buffer;
        check!(rejected.error == EXDEV && is_message(buffer.message(), 100));
    }
    check!(queue.idle() == 0 && queue.give_back(buffer).is_ok() && queue.idle() == 1);
    Ok(())
}

/// Two QPs take from one pool, and their completions are handled out of order.
pub(crate) fn sharing(t: &Fixture) -> Result {
    let (srq, mut queue) = t.srq(2)?;
    let [mut a, mut b] = t.pair_on(&srq)?;
    check!(a.qp.key() != b.qp.key());

    for len in [1, CAPACITY - 1, 100] {
        check!(queue.post()? == 2);
        a.send(len)?;
        b.send(len + 1)?;
        for (end, len) in [(&a, len + 1), (&b, len)] {
            let completion = end.cqs.received()?;
            check!(queue.owns(&completion) && completion.qp() == end.qp.key());
            let (buffer, status) = queue.complete(completion)?;
            check!(status.is_success() && is_message(buffer.message(), len));
            queue.give_back(buffer)?;
        }
    }
    Ok(())
}

pub(crate) fn limit_event(t: &Fixture) -> Result {
    let (srq, mut queue) = t.srq(DEPTH)?;
    let [mut a, b] = t.pair_on(&srq)?;
    queue.post()?;
    srq.arm_limit(DEPTH - 1)?;
    check!(srq.query()?.limit == DEPTH - 1);

    for events in [0, 1, 1] {
        a.send(1)?;
        b.cqs.expect_lent(&mut queue, 1)?;
        wait_until(|| t.events.count(Event::SRQ_LIMIT) >= events)?;
        settle();
        check!(t.events.count(Event::SRQ_LIMIT) == events);
    }
    check!(srq.query()?.limit == 0);
    Ok(())
}

/// A QP that fails gives back what it took, and leaves the rest of the pool to the others.
pub(crate) fn drain(t: &Fixture) -> Result {
    let (srq, mut queue) = t.srq(DEPTH)?;
    let ([mut a, b], [mut c, d]) = (t.pair_on(&srq)?, t.pair_on(&srq)?);
    queue.post()?;
    a.send(100)?;
    check!(t.events.count(Event::LAST_RECEIVE) == 0);

    let failed = b.qp.fail()?;
    failed.wait_for_last_receive(msecs_to_jiffies(20_000))?;
    failed.wait_for_last_receive(0)?;
    wait_until(|| t.events.count(Event::LAST_RECEIVE) != 0)?;
    b.cqs.expect_lent(&mut queue, 100)?;
    check!(Cqs::poll(&b.cqs.recv)?.is_none());
    drop((failed, b.sends));

    for len in 1..DEPTH as usize {
        c.send(len)?;
        d.cqs.expect_lent(&mut queue, len)?;
    }
    check!(!queue.is_owed());
    Ok(())
}

/// The QPs keep the SRQ, and the SRQ keeps its buffers. One that is lent out outlives them all.
pub(crate) fn dropped(t: &Fixture) -> Result {
    let (srq, mut queue) = t.srq(DEPTH)?;
    let [mut a, b] = t.pair_on(&srq)?;
    queue.post()?;
    a.send(100)?;
    let lent = b.cqs.expect_lent(&mut queue, 100)?;
    drop((srq, queue));
    a.send(CAPACITY)?;
    drop((a, b));
    check!(is_message(lent.message(), 100));
    Ok(())
}

/// The device must refuse the second receive request.
pub(crate) fn refused(t: &Fixture) -> Result {
    let (srq, mut queue) = t.srq(DEPTH)?;
    let [mut a, b] = t.pair_on(&srq)?;
    check_fails!(queue.post(), ENOMEM);
    check!(queue.is_owed() && queue.idle() == DEPTH as usize - 1);
    check!(queue.post()? == DEPTH as usize - 1);
    for len in 100..100 + DEPTH as usize {
        a.send(len)?;
        b.cqs.expect_lent(&mut queue, len)?;
    }
    Ok(())
}
