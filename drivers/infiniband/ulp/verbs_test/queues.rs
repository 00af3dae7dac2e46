// SPDX-License-Identifier: GPL-2.0

//! The queues of an RC QP.

use crate::fixture::{
    is_message,
    settle,
    Cqs,
    Fixture,
    Pair,
    CAPACITY,
    DEPTH, //
};
use kernel::{
    ib::{
        self,
        Status,
        Unexpected, //
    },
    prelude::*, //
};

/// Chains of messages around the inline size, for more than one lap of the queues.
pub(crate) fn messages(t: &Fixture) -> Result {
    let mut pair = t.pair()?;
    let inline = pair.from.qp.limits().max_inline as usize;
    t.stage_receives(&mut pair.receives, 3)?;

    for chain in [[0, 1, inline], [inline + 1, CAPACITY, 2], [3, 0, 1025]] {
        pair.receives.post()?;
        chain
            .iter()
            .try_for_each(|&len| t.stage(&mut pair.from.sends, len))?;
        check!(pair.from.sends.reclaim().is_none());
        check!(pair.from.finish()?.is_success());
        for len in chain {
            let sent = pair.from.sends.reclaim().ok_or(EBADE)?;
            check!(sent
                .split_last()
                .is_some_and(|(_, bytes)| is_message(bytes, len)));
            let buffer = pair.to.cqs.expect(&mut pair.receives, len)?;
            pair.receives.stage(buffer)?;
        }
        check!(Cqs::poll(&pair.from.cqs.send)?.is_none());
    }
    let counts = pair.receives.counts();
    check!((counts.requests, counts.doorbells) == (9, 3) && pair.from.sends.completed() == 9);
    Ok(())
}

pub(crate) fn full_queues(t: &Fixture) -> Result {
    let mut pair = t.pair()?;
    check_fails!(pair.from.sends.stage_send(t.message(1)?, 3), EMSGSIZE);
    t.post_receives(&mut pair.receives, DEPTH)?;
    check_fails!(pair.receives.stage(t.room()?), ENOSPC);

    (0..DEPTH).try_for_each(|_| t.stage(&mut pair.from.sends, 100))?;
    check_fails!(t.stage(&mut pair.from.sends, 1), ENOSPC);
    check!(pair.from.finish()?.is_success());
    // A completed request keeps its place until its buffer has been taken.
    check_fails!(t.stage(&mut pair.from.sends, 1), ENOSPC);
    check!(pair.from.sends.reclaim().is_some());
    t.stage(&mut pair.from.sends, 1)?;

    let buffer = pair.to.cqs.expect(&mut pair.receives, 100)?;
    t.stage_receives(&mut pair.receives, 1)?;
    let rejected = pair.receives.stage(buffer).err().ok_or(EBADE)?;
    check!(rejected.error == ENOSPC && is_message(rejected.buffer.message(), 100));
    Ok(())
}

pub(crate) fn long_message(t: &Fixture) -> Result {
    let mut pair = t.pair()?;
    pair.receives.stage(ib::RecvBuffer::new(t.device(), 100)?)?;
    pair.receives.post()?;
    t.stage(&mut pair.from.sends, 101)?;
    check!(!pair.from.finish()?.is_success() && pair.from.sends.reclaim().is_some());

    let completion = pair.to.cqs.received()?;
    check!(completion.source_qp().is_none());
    let (buffer, status) = pair.receives.complete(completion)?;
    check!(!status.is_success() && buffer.message().is_empty());
    Ok(())
}

/// A completion frees nothing in another queue, or out of turn.
pub(crate) fn strays(t: &Fixture) -> Result {
    let (mut pair, mut other) = (t.pair()?, t.pair()?);
    t.post_receives(&mut pair.receives, 2)?;
    t.post_receives(&mut other.receives, 2)?;
    for sends in [&mut pair.from.sends, &mut other.from.sends] {
        for len in [1, 2] {
            t.stage(sends, len)?;
            sends.post()?;
        }
    }

    let (first, second) = (pair.from.cqs.sent()?, pair.from.cqs.sent()?);
    check!(pair.from.sends.owns(&first) && !other.from.sends.owns(&first));
    check!(other.from.sends.complete(first) == Err(Unexpected::Unknown));
    check!(pair.from.sends.complete(second) == Err(Unexpected::OutOfOrder));
    check!(pair.from.sends.reclaim().is_none() && other.from.sends.reclaim().is_none());

    let received = pair.to.cqs.received()?;
    check!(pair.receives.owns(&received) && !other.receives.owns(&received));
    check!(other.receives.complete(received).err() == Some(Unexpected::Unknown));
    check!(other.receives.outstanding() == 2);
    Ok(())
}

pub(crate) fn flush(t: &Fixture) -> Result {
    let Pair {
        from: _from,
        mut to,
        mut receives,
    } = t.pair()?;
    t.post_receives(&mut receives, DEPTH)?;
    // The peer has no receive, so these stay.
    (0..DEPTH).try_for_each(|_| t.stage(&mut to.sends, 100))?;
    to.sends.post()?;
    let _failed = to.qp.fail()?;

    while to.sends.completed() != to.sends.posted() {
        check!(to.sends.complete(to.cqs.sent()?)? == Status::FLUSHED);
    }
    check!(core::iter::from_fn(|| to.sends.reclaim()).count() == DEPTH as usize);
    for _ in 0..DEPTH {
        let (buffer, status) = receives.complete(to.cqs.received()?)?;
        check!(status == Status::FLUSHED && buffer.message().is_empty());
    }
    check!(receives.outstanding() == 0);
    Ok(())
}

/// The device goes on using the buffers of dropped queues, which KASAN would see if they were free.
pub(crate) fn dropped_queues(t: &Fixture) -> Result {
    // Its PD has no handle from here on, and soon the sender's CQs have none.
    let Pair {
        mut from,
        to,
        mut receives,
    } = t.sibling()?.pair()?;
    t.stage(&mut from.sends, CAPACITY)?;
    from.sends.post()?;
    drop((from.sends, from.cqs));

    t.post_receives(&mut receives, DEPTH)?;
    to.cqs.expect(&mut receives, CAPACITY)?;

    let mut pair = t.pair()?;
    t.post_receives(&mut pair.receives, 1)?;
    drop(pair.receives);
    t.send(&mut pair.from, CAPACITY)?;

    // These are still being retried when their QP goes.
    t.stage(&mut pair.from.sends, CAPACITY)?;
    pair.from.sends.post()?;
    drop(pair.from);
    settle();
    Ok(())
}

pub(crate) fn foreign_buffers(t: &Fixture) -> Result {
    let (mut pair, foreign) = (t.pair()?, t.foreign()?);
    check_fails!(pair.receives.stage(foreign.room()?), EXDEV);
    check_fails!(foreign.stage(&mut pair.from.sends, 1), EXDEV);
    check_fails!(foreign.stage(&mut pair.from.sends, CAPACITY), EXDEV);
    check!(pair.receives.staged() == 0 && pair.from.sends.unstage().is_none());
    Ok(())
}

/// The device must refuse the second send request.
pub(crate) fn refused_send(t: &Fixture) -> Result {
    let mut pair = t.pair()?;
    t.post_receives(&mut pair.receives, DEPTH)?;
    let sends = &mut pair.from.sends;
    [100, 101, 102]
        .iter()
        .try_for_each(|&len| t.stage(sends, len))?;
    check_fails!(sends.post(), ENOMEM);
    check!(sends.posted() == 1 && sends.unstage().is_some_and(|buffer| buffer.len() == 103));

    check!(pair.from.finish()?.is_success());
    for len in [100, 101] {
        check!(pair
            .from
            .sends
            .reclaim()
            .is_some_and(|buffer| buffer.len() == len + 1));
        pair.to.cqs.expect(&mut pair.receives, len)?;
    }
    check!(Cqs::poll(&pair.to.cqs.recv)?.is_none());
    Ok(())
}

/// The device must refuse the second receive request. Two stay posted.
pub(crate) fn recover_receives(t: &Fixture, queue: &mut ib::RecvQueue) -> Result {
    check_fails!(t.post_receives(queue, 3), ENOMEM);
    check!((queue.outstanding(), queue.staged()) == (1, 2) && queue.unstage().is_some());
    queue.post()?;
    check!((queue.counts().requests, queue.counts().doorbells) == (2, 2));
    Ok(())
}

pub(crate) fn refused_receive(t: &Fixture) -> Result {
    let mut pair = t.pair()?;
    recover_receives(t, &mut pair.receives)?;
    for len in [100, 101] {
        t.send(&mut pair.from, len)?;
        pair.to.cqs.expect(&mut pair.receives, len)?;
    }
    Ok(())
}
