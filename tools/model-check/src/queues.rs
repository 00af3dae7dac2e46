// SPDX-License-Identifier: GPL-2.0

//! The queues of `kernel::ib`, under whatever a device may put on a CQ.

use crate::{
    fuzz::entry,
    rig::PEER, //
};
use kernel::{
    bindings::ib_wc,
    ib::{
        self,
        state::{
            Reset,
            Rts, //
        },
        Completion,
        Qp,
        Rc,
        Status,
        Unexpected, //
    },
    model::{
        self,
        Blame,
        Nic,
        Pages,
        Profile,
        Random, //
    },
    prelude::*,
    sync::Arc, //
};
use std::{
    collections::{
        BTreeSet,
        VecDeque, //
    },
    iter, //
};

/// An id that a confused device might give, after those in `seen`.
fn confuse(random: &Random, seen: &[u64]) -> u64 {
    let recent = &seen[seen.len().saturating_sub(random.pick(&[4, 40, 200]))..];
    let id = recent
        .get(random.below(recent.len().max(1)))
        .map_or(0, |id| *id);
    match random.below(8) {
        0 => random.pick(&[0, u64::MAX, random.bits()]),
        1 | 2 => id ^ 1 << random.below(64),
        3 => id.wrapping_add_signed(random.pick(&[-1, 1, 1 << 20, 1 << 28, 1 << 29])),
        _ => id,
    }
}

/// Moves the `count` private positions of an empty queue to `to`.
///
/// Counting up to where they wrap would take too long, and the shipping files have no hook for
/// tests. So they are told from the other words of `T` by following what `advance` returns.
fn move_positions<T, W: Copy + PartialEq>(
    queue: &mut T,
    mut advance: impl FnMut(&mut T) -> W,
    count: usize,
    to: W,
) {
    let mut places: Vec<_> = (0..size_of::<T>() / size_of::<W>()).collect();
    for _ in 0..3 {
        let position = advance(queue);
        let words = (&raw const *queue).cast::<W>();
        // SAFETY: The word is within `queue`.
        places.retain(|&place| unsafe { words.add(place).read_volatile() } == position);
    }
    assert_eq!(
        places.len(),
        count,
        "the queue has other positions than it had"
    );
    for place in places {
        // SAFETY: The word is within `queue`, and is an integer.
        unsafe { (&raw mut *queue).cast::<W>().add(place).write(to) };
    }
}

fn success(id: u64) -> ib_wc {
    let mut done: ib_wc = pin_init::zeroed();
    done.__bindgen_anon_1.wr_id = id;
    done
}

struct Deaf;

impl ib::EventHandler for Deaf {
    fn event(&self, _: ib::Event) {}
}

impl ib::CompletionHandler for Deaf {
    fn notify(&self) {}
}

const RETRY: ib::Retry = ib::Retry {
    timeout: 0,
    count: 0,
    rnr_count: 0,
};

fn limits(depth: usize) -> ib::QpLimits {
    ib::QpLimits {
        send_depth: depth as u32,
        recv_depth: depth as u32,
        send_segments: 1,
        max_inline: 0,
    }
}

fn basics(nic: &Nic) -> Result<(Arc<ib::Pd>, Arc<ib::Cq>, Arc<Deaf>)> {
    let deaf = Arc::new(Deaf, GFP_KERNEL)?;
    let cq = ib::Cq::new(nic.device(), 1, 0, deaf.clone())?;
    Ok((ib::Pd::new(nic.device())?, cq, deaf))
}

/// Makes a QP whose device is played by the test.
fn new_qp(nic: &Nic, depth: usize) -> Result<(Qp<Rc, Reset>, Arc<ib::Cq>)> {
    let (pd, cq, deaf) = basics(nic)?;
    Ok((Qp::with_tail(&pd, &cq, &cq, limits(depth), deaf)?, cq))
}

/// A message's number, and how many requests it has.
type Receipt = (usize, usize);
type Sends = ib::MessageQueue<(), Receipt>;

fn new_sends(nic: &Nic, depth: usize) -> Result<(Qp<Rc, Rts>, Sends, Arc<ib::Cq>)> {
    let (qp, cq) = new_qp(nic, depth)?;
    let (qp, _) = qp.init_ring(1, ib::Access::default(), 1, 0)?;
    let (qp, queue) = qp.ready_to_receive(&PEER)?.ready_for_messages(0, RETRY)?;
    Ok((qp, queue, cq))
}

fn pass_through(cq: &ib::Cq, entry: ib_wc) -> Completion {
    Nic::get().make_up(0, true, entry);
    let mut batch = ib::CompletionBatch::<1>::new();
    let completion = cq.poll(&mut batch).unwrap().next();
    completion.unwrap()
}

/// Has the device refuse a chain part of the way, now and then.
fn maybe_refuse(random: &Random, nic: &Nic, fault: model::Fault, staged: usize) -> Option<usize> {
    let taken = (staged != 0 && random.one_in(5)).then(|| random.below(staged))?;
    nic.plan(fault, taken as u32);
    Some(taken)
}

/// An SRQ's ring lends a buffer out just when a map does, while its ids wrap.
pub(crate) fn shared_ring(random: Random) {
    const CAPACITY: u32 = 8;
    let (nic, depth) = (Nic::new(Profile::default()), random.pick(&[1, 1, 2, 9]));
    let (pd, cq, deaf) = basics(&nic).unwrap();
    let (srq, mut ring) = ib::Srq::new(&pd, depth as u32, CAPACITY, deaf.clone()).unwrap();
    let qp = Qp::with_srq(&pd, &cq, &cq, &srq, limits(1), deaf).unwrap();
    let complete = |ring: &mut ib::RecvRing<ib::OnSrq>, entry| match pass_through(&cq, entry) {
        Completion::Send(_) => Err(Unexpected::Unknown),
        Completion::Recv(received) => ring.complete(received),
    };
    let (mut posted, mut lent, mut seen) = (BTreeSet::new(), Vec::new(), Vec::new());

    for _ in 0..8_000 {
        let idle = depth - posted.len() - lent.len();
        assert_eq!((ring.idle(), ring.is_owed()), (idle, !posted.is_empty()));
        match random.below(7) {
            0 | 1 if !lent.is_empty() => {
                let buffer = lent.swap_remove(random.below(lent.len()));
                assert!(ring.give_back(buffer).is_ok());
            }
            0..=3 => {
                let refusal = maybe_refuse(&random, &nic, model::Fault::RefuseReceive, idle);
                // A chain that is refused as a whole may be refused in silence.
                let is_silent = refusal == Some(0) && random.one_in(2);
                (nic.blame).set(if is_silent {
                    Blame::Nothing
                } else {
                    Blame::Request
                });
                assert_eq!(ring.post().ok(), refusal.is_none().then_some(idle));
                let taken = nic.take_receives(0);
                assert_eq!(taken.len(), refusal.unwrap_or(idle));
                for request in taken {
                    // A receive has 256 ids, so a repeated completion is told from the next ones.
                    let lately = &seen[seen.len().saturating_sub(20)..];
                    assert!(!lately.contains(&request.id), "an id came again at once");
                    seen.push(request.id);
                    assert!(posted.insert(request.id));
                }
            }
            _ => {
                let live = posted.iter().nth(random.below(3 * depth));
                let id = live.map_or_else(|| confuse(&random, &seen), |id| *id);
                let len = random.pick(&[0, 1, CAPACITY, CAPACITY + 1, u32::MAX]);
                let entry = entry(&random, id, len);
                let expected = match entry.status {
                    _ if !posted.remove(&id) => Err(Unexpected::Unknown),
                    0 if len <= CAPACITY => Ok((0, len as usize)),
                    0 => Ok((Status::LOCAL_LENGTH.as_raw(), 0)),
                    error => Ok((error, 0)),
                };
                let outcome = complete(&mut ring, entry).map(|(buffer, status)| {
                    assert!(!Status::NAMES[status.index()].is_empty());
                    (status.as_raw(), lent.push_mut(buffer).message().len())
                });
                assert_eq!(outcome, expected);
            }
        }
    }

    // A device that blames no request of the chain is taken to hold all of it.
    lent.drain(..)
        .for_each(|it| ring.give_back(it).ok().unwrap());
    let idle = ring.idle();
    nic.blame.set(Blame::Stranger);
    nic.plan(model::Fault::RefuseReceive, 0);
    assert_eq!(ring.post().is_err(), idle != 0);
    assert_eq!((ring.idle(), ring.is_owed()), (0, true));
    drop((ring, qp, srq, cq, pd));
    nic.remove();
}

fn sealed(queue: &Sends, receipt: Receipt) -> ib::Outgoing<(), Receipt> {
    let mut message = queue.message(8, (), GFP_KERNEL).unwrap();
    let (source, target) = (
        Pages::new(&[0]).lend(0..1),
        ib::RemoteAddress { address: 0, key: 0 },
    );
    for _ in 1..receipt.1 {
        assert_eq!(message.add_write(&source, 0..1, target), Ok(true));
    }
    message.seal(8, receipt)
}

/// Posts one message, and returns the completion of its last request.
fn post_one(queue: &mut Sends, cq: &ib::Cq, receipt: Receipt) -> ib::SendCompletion {
    let mut list = ib::MessageList::new();
    list.push(sealed(queue, receipt));
    assert_eq!(queue.post(&mut list, 0), Ok(receipt.1 as u32));
    let id = Nic::get().take_sends(0).last().unwrap().id;
    match pass_through(cq, success(id)) {
        Completion::Send(sent) => sent,
        Completion::Recv(_) => panic!("a send was taken for a receive"),
    }
}

/// A completion that its owner keeps frees no later message, however many have gone by.
pub(crate) fn kept_completions(random: Random) {
    let nic = Nic::new(Profile::default());
    let (_, mut queue, cq) = new_sends(&nic, 8).unwrap();
    let mut kept = Vec::new();
    let advance = |queue: &mut Sends| {
        kept.push(post_one(queue, &cq, (0, 1)));
        let next = post_one(queue, &cq, (0, 1));
        queue.complete(next).unwrap();
        assert_eq!(iter::from_fn(|| queue.reclaim()).count(), 2);
        2 * kept.len() as u32
    };
    let start = random.pick(&[1 << 26, 1 << 27, 1 << 28]) - random.within(0..=2);
    move_positions(&mut queue, advance, 3, start);

    let due: Vec<_> = (0..8).map(|n| post_one(&mut queue, &cq, (n, 1))).collect();
    for completion in kept {
        let outcome = queue.complete(completion);
        assert!(outcome.is_err(), "a kept completion passed for a new one");
    }
    for (number, completion) in due.into_iter().enumerate() {
        assert!(queue.reclaim().is_none() && queue.owns(&completion));
        queue.complete(completion).unwrap();
        assert_eq!(queue.reclaim().unwrap().finish().1, (number, 1));
    }
    drop((queue, cq));
    nic.remove();
}

/// If the QP outlives a close, each receipt comes back, and the device keeps what it may read.
pub(crate) fn close_too_early(random: Random) {
    let nic = Nic::new(Profile::default());
    let (qp, mut queue, cq) = new_sends(&nic, 20).unwrap();
    let (done, all) = (random.below(3), random.within(3..=6) as usize);
    let receipts: Vec<_> = (0..all).map(|n| (n, 1 + random.below(3))).collect();
    for &receipt in &receipts[..done] {
        let completion = post_one(&mut queue, &cq, receipt);
        queue.complete(completion).unwrap();
    }
    let mut list = ib::MessageList::new();
    (receipts[done..].iter()).for_each(|&receipt| list.push(sealed(&queue, receipt)));
    queue.post(&mut list, 0).unwrap();

    let mut left = queue.close();
    for &expected in &receipts {
        let (mut message, receipt) = left.pop().expect("a receipt is lost").finish();
        let len = if receipt.0 < done { 8 } else { 0 };
        assert_eq!((receipt, message.bytes().len()), (expected, len));
    }
    drop((qp, cq));
    // Each request has a mapping, and each message with writes a page.
    let mappings = receipts[done..].iter().map(|receipt| receipt.1).sum();
    let pages = receipts[done..].iter().filter(|it| it.1 > 1).count();
    assert_eq!(nic.remove_leaking(), (mappings, pages));
}

/// A message queue gives each receipt back once, when three lists do, while it takes new ids.
pub(crate) fn messages(random: Random) {
    let (nic, depth) = (Nic::new(Profile::default()), random.within(3..=12) as usize);
    let (_, mut queue, cq) = new_sends(&nic, depth).unwrap();
    let complete = |queue: &mut Sends, entry| match pass_through(&cq, entry) {
        Completion::Send(sent) => queue.complete(sent).map(Status::as_raw),
        Completion::Recv(_) => Err(Unexpected::Unknown),
    };

    let (mut list, mut count) = (ib::MessageList::new(), 0);
    let advance = |queue: &mut Sends| {
        let completion = post_one(queue, &cq, (0, 1));
        queue.complete(completion).unwrap();
        queue.reclaim().unwrap();
        count += 1;
        count
    };
    move_positions(&mut queue, advance, 3, (1 << 26) - random.within(1..=40));

    // Each with the ids of its requests.
    let mut posted = VecDeque::<(Receipt, Vec<u64>)>::new();
    let (mut waiting, mut completed) = (VecDeque::new(), VecDeque::new());
    let (mut seen, mut room) = (Vec::new(), depth);
    for number in 1..400 {
        match random.below(8) {
            0 | 1 => {
                waiting.push_back((number, 1 + random.below(3)));
                list.push(sealed(&queue, waiting[waiting.len() - 1]));
            }
            2 => {
                let (reserve, before) = (random.below(4), room);
                let result = queue.post(&mut list, reserve as u32);
                let mut taken = nic.take_sends(0).into_iter();
                let signals: Vec<_> = taken.as_slice().iter().map(|r| r.signalled).collect();
                assert!(signals
                    .iter()
                    .rev()
                    .enumerate()
                    .all(|(n, &is)| is == (n == 0)));
                while let Some(next) = waiting.pop_front_if(|next| next.1 + reserve <= room) {
                    let ids: Vec<_> = taken.by_ref().take(next.1).map(|r| r.id).collect();
                    seen.extend(&ids);
                    posted.push_back((next, ids));
                    room -= next.1;
                }
                assert_eq!(
                    (result, signals.len()),
                    (Ok((before - room) as u32), before - room)
                );
            }
            3 | 4 => {
                let receipt = queue.reclaim().map(|message| message.finish().1);
                assert_eq!(receipt, completed.pop_front());
                room += receipt.map_or(0, |receipt| receipt.1);
            }
            _ => {
                let id = confuse(&random, &seen);
                let entry = entry(&random, id, random.bits() as u32);
                // Every message keeps an id for writes, next to that of its SEND.
                let place = posted
                    .iter()
                    .position(|(_, ids)| ids.last() == Some(&(id | 1)));
                let expected = place.map(|_| entry.status).ok_or(Unexpected::Unknown);
                assert_eq!(complete(&mut queue, entry), expected);
                let done = place.map_or(0, |n| n + usize::from(posted[n].1.last() == Some(&id)));
                completed.extend(posted.drain(..done).map(|(receipt, _)| receipt));
            }
        }
        assert_eq!(
            (queue.room() as usize, queue.is_owed()),
            (room, !posted.is_empty())
        );
    }

    // Closing gives back the rest in order, with any chain that the device refused.
    if maybe_refuse(&random, &nic, model::Fault::RefuseSend, 1).is_some() {
        let fits = waiting.front().is_some_and(|next| next.1 <= room);
        assert_eq!(queue.post(&mut list, 0).is_err(), fits);
        assert_eq!(queue.is_owed(), !posted.is_empty());
    }
    let mut left = queue.close();
    left.append(&mut list);
    let expected = (completed.into_iter()).chain(posted.into_iter().map(|(receipt, _)| receipt));
    let receipts = iter::from_fn(|| left.pop()).map(|message| message.finish().1);
    assert!(receipts.eq(expected.chain(waiting)));
    drop(cq);
    nic.remove();
}

/// A ring takes only the completion of its oldest receive, while its ids wrap.
pub(crate) fn ring(random: Random) {
    const HEAD: u32 = 8;
    let (nic, depth) = (Nic::new(Profile::default()), random.pick(&[1, 2, 9]));
    let (tail, (qp, cq)) = (random.pick(&[0, 100]), new_qp(&nic, depth).unwrap());
    let (_, mut ring) = qp.init_ring(1, ib::Access::default(), HEAD, tail).unwrap();
    let complete = |ring: &mut ib::RecvRing, entry| match pass_through(&cq, entry) {
        Completion::Send(_) => Err(Unexpected::Unknown),
        Completion::Recv(received) => ring.complete(received),
    };

    let mut count = 0;
    let advance = |ring: &mut ib::RecvRing| {
        count += ring.post().unwrap() as u32;
        for request in nic.take_receives(0) {
            complete(ring, success(request.id)).unwrap();
            ring.take().unwrap().ok().unwrap();
        }
        count
    };
    let start = random.pick(&[1 << 28, 0u32]);
    move_positions(
        &mut ring,
        advance,
        1,
        start.wrapping_sub(random.within(1..=20)),
    );

    let (mut posted, mut completed, mut seen) = (VecDeque::new(), VecDeque::new(), Vec::new());
    for _ in 0..400 {
        match random.below(6) {
            0 => {
                assert_eq!(ring.post(), Ok(depth - posted.len() - completed.len()));
                let ids: Vec<_> = nic.take_receives(0).iter().map(|r| r.id).collect();
                seen.extend(&ids);
                posted.extend(ids);
            }
            1 | 2 => {
                let lengths = |arrival: ib::Arrival<'_>| (arrival.head.len(), arrival.len);
                let taken = ring.take().map(|t| t.map(lengths).map_err(Status::as_raw));
                assert_eq!(taken, completed.pop_front());
            }
            _ => {
                let due = posted.front().filter(|_| random.one_in(2));
                let id = due.map_or_else(|| confuse(&random, &seen), |id| *id);
                let len = random.pick(&[0, HEAD, HEAD + 1, HEAD + tail, HEAD + tail + 1, !0]);
                let entry = entry(&random, id, len);
                let expected = match posted.iter().position(|&other| other == id) {
                    None => Err(Unexpected::Unknown),
                    Some(0) => Ok(()),
                    Some(_) => Err(Unexpected::OutOfOrder),
                };
                assert_eq!(complete(&mut ring, entry), expected);
                if expected.is_ok() {
                    posted.pop_front();
                    completed.push_back(match entry.status {
                        0 if len <= HEAD + tail => Ok((len.min(HEAD) as usize, len as usize)),
                        0 => Err(Status::LOCAL_LENGTH.as_raw()),
                        error => Err(error),
                    });
                }
            }
        }
        let is_long = completed.iter().flatten().any(|(head, len)| len > head);
        assert_eq!(
            (ring.has_long_message(), ring.is_owed()),
            (is_long, !posted.is_empty())
        );
    }

    // What the device took before it refused a receive is still owed.
    let idle = ring.idle();
    let taken = maybe_refuse(&random, &nic, model::Fault::RefuseReceive, idle);
    assert_eq!(ring.post().is_err(), taken.is_some());
    posted.extend(nic.take_receives(0).iter().map(|request| request.id));
    for id in posted {
        assert!(ring.is_owed());
        complete(&mut ring, success(id)).unwrap();
    }
    assert!(!ring.is_owed());
    drop((ring, cq));
    nic.remove();
}
