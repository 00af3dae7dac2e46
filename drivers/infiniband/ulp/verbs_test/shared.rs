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
    ib::Event,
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

    check_fails!(queue.stage(t.foreign()?.room()?), EXDEV);
    t.post_receives(&mut queue, DEPTH)?;
    check_fails!(queue.stage(t.room()?), ENOSPC);
    check!((queue.counts().requests, queue.counts().doorbells) == (DEPTH.into(), 1));
    Ok(())
}

/// Two QPs take from one pool, and their completions are handled out of order.
pub(crate) fn sharing(t: &Fixture) -> Result {
    let (srq, mut queue) = t.srq(2)?;
    let [mut a, mut b] = t.pair_on(&srq)?;
    check!(a.qp.key() != b.qp.key());
    t.stage_receives(&mut queue, 2)?;

    for len in [1, CAPACITY - 1, 100] {
        queue.post()?;
        t.send(&mut a, len)?;
        t.send(&mut b, len + 1)?;
        for (end, len) in [(&a, len + 1), (&b, len)] {
            let completion = end.cqs.received()?;
            check!(queue.owns(&completion) && completion.qp() == end.qp.key());
            let (buffer, status) = queue.complete(completion)?;
            check!(status.is_success() && is_message(buffer.message(), len));
            queue.stage(buffer)?;
        }
    }
    Ok(())
}

pub(crate) fn limit_event(t: &Fixture) -> Result {
    let (srq, mut queue) = t.srq(DEPTH)?;
    let [mut a, b] = t.pair_on(&srq)?;
    t.post_receives(&mut queue, DEPTH)?;
    srq.arm_limit(DEPTH - 1)?;
    check!(srq.query()?.limit == DEPTH - 1);

    for events in [0, 1, 1] {
        t.send(&mut a, 1)?;
        b.cqs.expect(&mut queue, 1)?;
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
    t.post_receives(&mut queue, DEPTH)?;
    t.send(&mut a, 100)?;
    check!(t.events.count(Event::LAST_RECEIVE) == 0);

    let failed = b.qp.fail()?;
    failed.wait_for_last_receive(msecs_to_jiffies(20_000))?;
    failed.wait_for_last_receive(0)?;
    wait_until(|| t.events.count(Event::LAST_RECEIVE) != 0)?;
    b.cqs.expect(&mut queue, 100)?;
    check!(Cqs::poll(&b.cqs.recv)?.is_none());
    drop((failed, b.sends));

    for len in 1..DEPTH as usize {
        t.send(&mut c, len)?;
        d.cqs.expect(&mut queue, len)?;
    }
    check!(queue.outstanding() == 0);
    Ok(())
}

/// The QPs keep the SRQ, and the SRQ keeps its buffers.
pub(crate) fn dropped(t: &Fixture) -> Result {
    let (srq, mut queue) = t.srq(DEPTH)?;
    let [mut a, _b] = t.pair_on(&srq)?;
    t.post_receives(&mut queue, DEPTH)?;
    drop((srq, queue));
    t.send(&mut a, CAPACITY)
}

pub(crate) fn refused(t: &Fixture) -> Result {
    let (srq, mut queue) = t.srq(DEPTH)?;
    let [mut a, b] = t.pair_on(&srq)?;
    crate::queues::recover_receives(t, &mut queue)?;
    for len in [100, 101] {
        t.send(&mut a, len)?;
        b.cqs.expect(&mut queue, len)?;
    }
    Ok(())
}
