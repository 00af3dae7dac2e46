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
        state::Reset,
        Completion,
        Qp,
        Rc,
        Status,
        Unexpected, //
    },
    model::{
        self,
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
        HashMap,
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

/// Makes a QP whose device is played by the test.
fn new_qp(nic: &Nic, depth: usize) -> Result<(Qp<Rc, Reset>, Arc<ib::Cq>)> {
    let deaf = Arc::new(Deaf, GFP_KERNEL)?;
    let cq = ib::Cq::new(nic.device(), 1, 0, deaf.clone())?;
    let limits = ib::QpLimits {
        send_depth: depth as u32,
        recv_depth: depth as u32,
        send_segments: 1,
        max_inline: 0,
    };
    let pd = ib::Pd::new(nic.device())?;
    Ok((Qp::with_tail(&pd, &cq, &cq, limits, deaf)?, cq))
}

fn pass_through(cq: &ib::Cq, entry: ib_wc) -> Completion {
    Nic::get().make_up(0, true, entry);
    let mut batch = ib::CompletionBatch::<1>::new();
    let completion = cq.poll(&mut batch).unwrap().next();
    completion.unwrap()
}

struct Queues {
    sends: ib::SendQueue<Rc>,
    receives: ib::RecvQueue,
    cq: Arc<ib::Cq>,
}

impl Queues {
    fn new(nic: &Nic, depth: usize) -> Result<Self> {
        let (qp, cq) = new_qp(nic, depth)?;
        let (qp, receives) = qp.init(1, ib::Access::default())?;
        let (_, sends) = qp.ready_to_receive(&PEER)?.ready_to_send(0, RETRY)?;
        Ok(Self {
            sends,
            receives,
            cq,
        })
    }

    /// Passes `entry` through the CQ to the queue that it is decoded for.
    fn complete(&mut self, entry: ib_wc) -> Result<(Status, Option<ib::RecvBuffer>), Unexpected> {
        let (status, buffer) = match pass_through(&self.cq, entry) {
            Completion::Send(sent) => (self.sends.complete(sent)?, None),
            Completion::Recv(received) => {
                let (buffer, status) = self.receives.complete(received)?;
                (status, Some(buffer))
            }
        };
        assert!(!Status::NAMES[status.index()].is_empty());
        Ok((status, buffer))
    }
}

/// Has the device refuse a chain part of the way, now and then.
fn maybe_refuse(random: &Random, nic: &Nic, fault: model::Fault, staged: usize) -> Option<usize> {
    let taken = (staged != 0 && random.one_in(5)).then(|| random.below(staged))?;
    nic.plan(fault, taken as u32);
    Some(taken)
}

/// A send queue takes just the completions that three lists do, while its ids wrap.
pub(crate) fn send_completions(random: Random) {
    let (nic, depth) = (Nic::new(Profile::default()), random.within(1..=9) as usize);
    let mut queues = Queues::new(&nic, depth).unwrap();
    // A buffer is known by its length.
    let new_buffer = |len| ib::SendBuffer::new(nic.device(), len).unwrap();

    let advance = |queues: &mut Queues| {
        queues.sends.stage_send(new_buffer(1), 1).ok().unwrap();
        queues.sends.post().unwrap();
        queues.complete(success(nic.take_sends(0)[0].id)).unwrap();
        queues.sends.reclaim().unwrap();
        queues.sends.completed()
    };
    let start = random.pick(&[1 << 28, 1 << 32, 1 << 40]) - random.below(40) as u64;
    move_positions(&mut queues, advance, 4, start);
    assert_eq!(queues.sends.completed(), start);

    let (mut staged, mut posted, mut completed) =
        (VecDeque::new(), VecDeque::new(), VecDeque::new());
    let (mut seen, mut room) = (Vec::new(), depth);
    for len in 1..400 {
        match random.below(8) {
            0 | 1 => {
                let has_room = staged.len() + posted.len() + completed.len() < room;
                assert_eq!(
                    queues.sends.stage_send(new_buffer(len), 1).is_ok(),
                    has_room
                );
                staged.extend(has_room.then_some(len));
            }
            2 => {
                let refusal = maybe_refuse(&random, &nic, model::Fault::RefuseSend, staged.len());
                assert_eq!(queues.sends.post().is_err(), refusal.is_some());
                let taken = nic.take_sends(0);
                assert_eq!(taken.len(), refusal.unwrap_or(staged.len()));
                assert!(refusal.is_some() || taken.last().is_none_or(|last| last.signalled));
                seen.extend(taken.iter().map(|request| request.id));
                posted.extend(staged.drain(..taken.len()).zip(taken));
            }
            3 if random.one_in(3) => {
                assert_eq!(queues.sends.unstage().map(|b| b.len()), staged.pop_back());
            }
            3 | 4 => assert_eq!(
                queues.sends.reclaim().map(|b| b.len()),
                completed.pop_front()
            ),
            _ => {
                let due = posted
                    .iter()
                    .map(|(_, request)| request)
                    .find(|r| r.signalled);
                let due = due.filter(|_| !random.one_in(3));
                let id = due.map_or_else(|| confuse(&random, &seen), |request| request.id);
                let entry = entry(&random, id, random.bits() as u32);
                let place = posted
                    .iter()
                    .position(|(_, r)| r.id == entry.__bindgen_anon_1.wr_id);
                let skips = place.is_some_and(|n| posted.range(..n).any(|(_, r)| r.signalled));
                let expected = match place {
                    None => Err(Unexpected::Unknown),
                    Some(_) if skips && entry.status == 0 => Err(Unexpected::OutOfOrder),
                    Some(n) => {
                        // The skipped completion may still come, so its id must never come again.
                        room = if skips { 0 } else { room };
                        completed.extend(posted.drain(..=n).map(|(len, _)| len));
                        Ok(entry.status)
                    }
                };
                assert_eq!(queues.complete(entry).map(|done| done.0.as_raw()), expected);
            }
        }
    }
    drop(queues);
    nic.remove();
}

/// A receive queue gives a buffer back just when a map does, while its ids wrap.
pub(crate) fn recv_completions(random: Random) {
    let (nic, depth) = (Nic::new(Profile::default()), random.pick(&[1, 1, 2, 9]));
    let mut queues = Queues::new(&nic, depth).unwrap();
    let (mut staged, mut posted, mut seen) = (VecDeque::new(), HashMap::new(), Vec::new());

    // A buffer is known by its capacity.
    for capacity in 1..8_000 {
        match random.below(7) {
            0 | 1 => {
                let buffer = ib::RecvBuffer::new(nic.device(), capacity).unwrap();
                let has_room = staged.len() + posted.len() < depth;
                assert_eq!(queues.receives.stage(buffer).is_ok(), has_room);
                staged.extend(has_room.then_some(capacity));
            }
            2 if random.one_in(4) => {
                assert_eq!(
                    queues.receives.unstage().map(|b| b.capacity()),
                    staged.pop_back()
                );
            }
            2 | 3 => {
                let refusal =
                    maybe_refuse(&random, &nic, model::Fault::RefuseReceive, staged.len());
                assert_eq!(queues.receives.post().is_err(), refusal.is_some());
                let taken = nic.take_receives(0);
                assert_eq!(taken.len(), refusal.unwrap_or(staged.len()));
                for request in taken {
                    // An entry has 256 ids, so a repeated completion is told from the next ones.
                    let lately = &seen[seen.len().saturating_sub(20)..];
                    assert!(!lately.contains(&request.id), "an id came again at once");
                    seen.push(request.id);
                    assert_eq!(posted.insert(request.id, staged.pop_front().unwrap()), None);
                }
            }
            _ => {
                let live = posted.keys().min().filter(|_| random.one_in(3));
                let id = live.map_or_else(|| confuse(&random, &seen), |id| *id);
                let room = posted.remove(&id);
                let most = room.unwrap_or(0) as u32;
                let entry = entry(&random, id, random.pick(&[0, 1, most, most + 1, u32::MAX]));

                let expected = room
                    .ok_or(Unexpected::Unknown)
                    .map(|room| match entry.status {
                        0 if entry.byte_len <= most => (0, room, entry.byte_len as usize),
                        0 => (Status::LOCAL_LENGTH.as_raw(), room, 0),
                        error => (error, room, 0),
                    });
                let outcome = queues.complete(entry).map(|(status, buffer)| {
                    let buffer = buffer.expect("a receive was taken for a send");
                    (status.as_raw(), buffer.capacity(), buffer.message().len())
                });
                assert_eq!(outcome, expected);
            }
        }
        let queue = &queues.receives;
        assert_eq!(
            (queue.staged(), queue.outstanding()),
            (staged.len(), posted.len())
        );
    }
    drop(queues);
    nic.remove();
}

fn sealed(queue: &ib::MessageQueue<(), Receipt>, receipt: Receipt) -> ib::Outgoing<(), Receipt> {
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

/// A message's number, and how many requests it has.
type Receipt = (usize, usize);

/// A message queue gives each receipt back once, when three lists do, while its ids wrap.
pub(crate) fn messages(random: Random) {
    let (nic, depth) = (Nic::new(Profile::default()), random.within(3..=12) as usize);
    let (qp, cq) = new_qp(&nic, depth).unwrap();
    let (qp, _) = qp.init(1, ib::Access::default()).unwrap();
    let qp = qp.ready_to_receive(&PEER).unwrap();
    let (_, mut queue) = qp.ready_for_messages(0, RETRY).unwrap();
    let complete = |queue: &mut ib::MessageQueue<_, _>, entry| match pass_through(&cq, entry) {
        Completion::Send(sent) => queue.complete(sent).map(Status::as_raw),
        Completion::Recv(_) => Err(Unexpected::Unknown),
    };

    let (mut list, mut count) = (ib::MessageList::new(), 0);
    let advance = |queue: &mut _| {
        list.push(sealed(queue, (0, 1)));
        queue.post(&mut list, 0).unwrap();
        complete(queue, success(nic.take_sends(0)[0].id)).unwrap();
        queue.reclaim().unwrap();
        count += 1;
        count
    };
    let start = random.pick(&[1 << 27, 1 << 31, 0u32]);
    move_positions(
        &mut queue,
        advance,
        3,
        start.wrapping_sub(random.within(1..=40)),
    );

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
