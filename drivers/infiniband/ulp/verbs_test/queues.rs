// SPDX-License-Identifier: GPL-2.0

//! The queues of an RC QP.

use crate::fixture::{
    are,
    is_message,
    message,
    pattern,
    settle,
    Cqs,
    Fixture,
    Pair,
    CAPACITY,
    DEPTH, //
};
use kernel::{
    ib::{
        RecvRing,
        Status,
        Unexpected, //
    },
    prelude::*, //
};

const FULL: [usize; DEPTH as usize] = [100; DEPTH as usize];

/// Chains of messages around the inline size, for more than one lap of the queues.
pub(crate) fn messages(t: &Fixture) -> Result {
    let mut pair = t.pair()?;
    // A buffer has one byte more than its message.
    let inline = pair.from.qp.limits().max_inline.saturating_sub(1) as usize;
    check!(pair.receives.post()? == DEPTH as usize);

    for chain in [[0, 1, inline], [inline + 1, CAPACITY, 2], [3, 0, 1025]] {
        pair.from.queue(&chain)?;
        check!(pair.from.post()? == 3 && pair.from.sends.reclaim().is_none());
        check!(pair.from.finish()?.is_success() && !pair.from.sends.is_owed());
        for len in chain {
            let (mut sent, receipt) = pair.from.sends.reclaim().ok_or(EBADE)?.finish();
            check!(receipt == len && is_message(&sent.bytes()[..len], len));
            pair.to.cqs.expect(&mut pair.receives, len)?;
        }
        check!(Cqs::poll(&pair.from.cqs.send)?.is_none());
        check!(pair.receives.post()? == 3);
    }

    // A message is used again, and never sends more than it has.
    let mut again = message(&pair.from.sends, 50)?;
    for (len, arrives) in [(50, 50), (usize::MAX, 51), (0, 0)] {
        again = pair.from.carry_out(again.seal(len, 0))?.0;
        let arrival = pair.to.cqs.take(&mut pair.receives)?;
        check!(arrival.is_ok_and(|it| it.head == &again.bytes()[..arrives]));
    }
    Ok(())
}

pub(crate) fn full_queues(t: &Fixture) -> Result {
    let Pair {
        mut from,
        to,
        mut receives,
    } = t.pair()?;
    check!(receives.post()? == receives.depth() && receives.post()? == 0);

    from.queue(&FULL)?;
    from.queue(&[1])?;
    check!(from.sends.post(&mut from.waiting, DEPTH)? == 0);
    check!(from.post()? == DEPTH && from.sends.room() == 0);
    check!(from.finish()?.is_success());
    // A completed message keeps its place until it has been taken back.
    check!(from.post()? == 0 && from.sends.reclaim().is_some());
    check!(from.sends.post(&mut from.waiting, 1)? == 0);

    // And so does a completed receive.
    receives.complete(to.cqs.received()?)?;
    check!(receives.post()? == 0 && receives.take().is_some() && receives.take().is_none());
    check!(receives.post()? == 1 && from.post()? == 1 && from.waiting.is_empty());
    Ok(())
}

pub(crate) fn long_message(t: &Fixture) -> Result {
    let mut pair = t.pair_into(t.cqs()?, 100, 0)?;
    pair.receives.post()?;
    pair.from.queue(&[101])?;
    check!(!pair.from.finish()?.is_success() && pair.from.sends.reclaim().is_some());

    let completion = pair.to.cqs.received()?;
    check!(completion.source_qp().is_none());
    pair.receives.complete(completion)?;
    check!(matches!(pair.receives.take(), Some(Err(_))));
    check_fails!(pair.receives.read_tail(&mut [0]), EINVAL);
    Ok(())
}

/// What does not fit a head goes to the tail, where the next long message overwrites it.
pub(crate) fn tail(t: &Fixture) -> Result {
    const HEAD: usize = 64;
    const TAIL: usize = 100;

    let Pair {
        mut from,
        to,
        mut receives,
    } = t.pair_into(t.cqs()?, HEAD as u32, TAIL as u32)?;
    let tail_is_of = |ring: &mut RecvRing, len: usize| {
        let rest = &mut [0; TAIL][..len - HEAD];
        ring.read_tail(rest).is_ok() && pattern(len).skip(HEAD).eq(rest.iter().copied())
    };
    receives.post()?;
    from.send(HEAD + TAIL)?;
    from.send(HEAD)?;
    let long = to.cqs.take(&mut receives)?.map_err(|_| EBADE)?;
    check!(long.len == HEAD + TAIL && pattern(long.len).take(HEAD).eq(long.head.iter().copied()));
    receives.complete(to.cqs.received()?)?;
    check!(!receives.has_long_message() && tail_is_of(&mut receives, HEAD + TAIL));
    check_fails!(receives.read_tail(&mut [0; TAIL + 1]), EINVAL);

    from.send(HEAD + 1)?;
    receives.complete(to.cqs.received()?)?;
    check!(receives.has_long_message() && tail_is_of(&mut receives, HEAD + 1));
    Ok(())
}

/// A completion frees nothing in another queue, or out of turn.
pub(crate) fn strays(t: &Fixture) -> Result {
    let (mut pair, mut other) = (t.pair()?, t.pair()?);
    for each in [&mut pair, &mut other] {
        each.receives.post()?;
        for len in [1, 2, 3] {
            each.from.queue(&[len])?;
            each.from.post()?;
        }
    }

    let (cqs, sends) = (&pair.from.cqs, &mut pair.from.sends);
    let (first, second, third) = (cqs.sent()?, cqs.sent()?, cqs.sent()?);
    check!(sends.owns(&first) && !other.from.sends.owns(&first));
    check!(other.from.sends.complete(first) == Err(Unexpected::Unknown));
    check!(sends.reclaim().is_none() && other.from.sends.reclaim().is_none());
    // One that was passed over is of no use afterwards.
    check!(sends.complete(third)?.is_success());
    pair.from.queue(&[4])?;
    pair.from.post()?;
    check!(pair.from.sends.complete(second) == Err(Unexpected::Unknown));
    check!(core::iter::from_fn(|| pair.from.sends.reclaim()).count() == 3);

    let (first, second) = (pair.to.cqs.received()?, pair.to.cqs.received()?);
    check!(pair.receives.owns(&first) && !other.receives.owns(&first));
    check!(other.receives.complete(first) == Err(Unexpected::Unknown));
    check!(pair.receives.complete(second) == Err(Unexpected::OutOfOrder));
    check!(pair.receives.take().is_none() && other.receives.take().is_none());
    Ok(())
}

pub(crate) fn flush(t: &Fixture) -> Result {
    let Pair {
        from: _from,
        mut to,
        mut receives,
    } = t.pair()?;
    receives.post()?;
    // The peer has no receive, so these stay.
    to.queue(&FULL)?;
    to.post()?;
    let _failed = to.qp.fail()?;

    while to.sends.is_owed() {
        check!(to.sends.complete(to.cqs.sent()?)? == Status::FLUSHED);
    }
    check!(core::iter::from_fn(|| to.sends.reclaim()).count() == DEPTH as usize);
    for _ in 0..DEPTH {
        check!(to.cqs.take(&mut receives)?.err() == Some(Status::FLUSHED));
    }
    check!(!receives.is_owed());
    Ok(())
}

/// Closing gives back what has completed and what has not, in order and whole.
pub(crate) fn close(t: &Fixture) -> Result {
    let Pair {
        mut from,
        to: _to,
        mut receives,
    } = t.pair()?;
    receives.post()?;
    (0..DEPTH - 1).try_for_each(|_| from.send(1))?;
    from.queue(&[100])?;
    check!(from.finish()?.is_success());
    // The peer has no receive left for these.
    from.queue(&[101, 102])?;
    from.post()?;

    drop(from.qp);
    let mut left = from.sends.close();
    for len in [100, 101, 102] {
        let (mut message, receipt) = left.pop().ok_or(EBADE)?.finish();
        check!(
            receipt == len
                && message
                    .bytes()
                    .get(..len)
                    .is_some_and(|it| is_message(it, len))
        );
    }
    check!(left.is_empty());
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
    from.queue(&[CAPACITY])?;
    from.post()?;
    drop((from.sends, from.cqs));

    receives.post()?;
    to.cqs.expect(&mut receives, CAPACITY)?;

    let mut pair = t.pair()?;
    pair.receives.post()?;
    drop(pair.receives);
    (0..DEPTH).try_for_each(|_| pair.from.send(CAPACITY))?;

    // This is still being retried when its QP goes.
    pair.from.queue(&[CAPACITY])?;
    pair.from.post()?;
    drop(pair.from);
    settle();
    Ok(())
}

/// A chain with a message of another queue is not posted, not even in part.
pub(crate) fn foreign_messages(t: &Fixture) -> Result {
    let mut from = t.pair()?.from;
    for other in [t, &t.foreign()?] {
        let theirs = other.pair()?.from.sends;
        for len in [1, CAPACITY] {
            from.queue(&[2])?;
            from.waiting.push(message(&theirs, len)?.seal(len, len));
            check_fails!(from.post(), EXDEV);
            check!(from.sends.room() == DEPTH && !from.sends.is_owed());
            check!(are(core::mem::take(&mut from.waiting), &[2, len]));
        }
    }
    Ok(())
}

/// The device must refuse the second send request.
pub(crate) fn refused_send(t: &Fixture) -> Result {
    let Pair {
        mut from,
        to,
        mut receives,
    } = t.pair()?;
    receives.post()?;
    from.queue(&[100, 101, 102])?;
    check_fails!(from.post(), ENOMEM);
    check!(from.waiting.is_empty() && !from.sends.is_owed() && from.sends.reclaim().is_none());
    to.cqs.expect(&mut receives, 100)?;

    from.queue(&[103])?;
    check_fails!(from.post(), EIO);
    drop(from.qp);
    check!(are(from.sends.close(), &[100, 101, 102]) && are(from.waiting, &[103]));
    check!(Cqs::poll(&to.cqs.recv)?.is_none());
    Ok(())
}

/// The device must refuse the second receive request.
pub(crate) fn refused_receive(t: &Fixture) -> Result {
    let mut pair = t.pair()?;
    check_fails!(pair.receives.post(), ENOMEM);
    check!(pair.receives.is_owed());
    pair.from.send(100)?;
    pair.to.cqs.expect(&mut pair.receives, 100)?;
    check!(!pair.receives.is_owed());
    check_fails!(pair.receives.post(), EIO);
    Ok(())
}
