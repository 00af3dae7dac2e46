// SPDX-License-Identifier: GPL-2.0

//! Whatever a peer may send, and whatever a device may put on a CQ.

use crate::{
    counters::Counter,
    parts::move_positions,
    rig::{
        Rig,
        Routing,
        Setup,
        PEER, //
    },
    traffic::random_setup, //
};
use kernel::{
    bindings::ib_wc,
    ib::{
        self,
        state::Rts,
        Completion,
        Qp,
        Rc,
        Status,
        Unexpected, //
    },
    model::{
        self,
        Nic,
        Profile,
        Random, //
    },
    prelude::*,
    sync::Arc, //
};
use std::collections::{
    HashMap,
    VecDeque, //
};

/// A completion of `id` that is as likely to succeed as not, with noise in every other field.
fn entry(random: &Random, id: u64, len: u32) -> ib_wc {
    let mut entry: ib_wc = pin_init::zeroed();
    entry.__bindgen_anon_1.wr_id = id;
    entry.status = random.pick(&[0, 0, random.within(1..=30), random.bits() as u32]);
    (entry.opcode, entry.byte_len) = (random.bits() as u32, len);
    (entry.qp, entry.src_qp) = (random.bits() as *mut _, random.bits() as u32);
    entry
}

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

/// Random routes and messages, among completions of no request, on a link that must stay up.
pub(crate) fn dispatch(random: Random) {
    let mut setup = Setup {
        links: 1,
        ..random_setup(&random)
    };
    let capacity = if setup.long_messages || setup.shared.is_some() {
        8192
    } else {
        48
    };
    let length = || random.pick(&[0, 1, 44, capacity, random.below(capacity)]);
    let rule = |_| {
        let message_type = random.pick(&[0, 255, random.bits() as u8, random.bits() as u8]);
        (message_type, length()..=length(), random.one_in(2))
    };
    setup.routes = Routing::new((0..random.within(1..=20)).map(rule).collect());
    let rig = Rig::new(setup);
    let (link, rules) = (rig.link(0), &setup.routes.rules);

    let mut strays = 0;
    for _ in 0..200 {
        let (message_type, lengths, _) = &rules[random.below(rules.len())];
        let edge = random.pick(&[*lengths.start(), *lengths.end(), length()]);
        let len = edge.saturating_add_signed(random.pick(&[-1, 0, 0, 1]));
        let mut message = random.bytes(len.min(capacity));
        if let Some(first) = message.first_mut().filter(|_| !random.one_in(4)) {
            *first = *message_type;
        }
        rig.nic.peer_sends(link.qp, message);

        if random.one_in(10) {
            // No queue has so high a serial number.
            let id = random.bits() | 1 << 63;
            rig.nic
                .make_up(link.qp, entry(&random, id, length() as u32));
            strays += 1;
        }
    }
    model::settle();

    link.check_healthy();
    let counters = rig.counters();
    let dropped = [Counter::RxUnknownType, Counter::RxBadLength].map(|c| counters.get(c));
    assert_eq!(dropped, *link.malformed.borrow());
    assert_eq!(counters.get(Counter::StrayCompletions), strays);
    assert_eq!(counters.get(Counter::RecvCompletions), 200);
    rig.finish();
}

struct Deaf;

impl ib::EventHandler for Deaf {
    fn event(&self, _: ib::Event) {}
}

impl ib::CompletionHandler for Deaf {
    fn notify(&self) {}
}

/// The queues of a QP whose device is played by the test.
struct Queues {
    sends: ib::SendQueue<Rc>,
    receives: ib::RecvQueue,
    cq: Arc<ib::Cq>,
    _qp: Qp<Rc, Rts>,
}

impl Queues {
    fn new(nic: &Nic, depth: u32) -> Result<Self> {
        let deaf = Arc::new(Deaf, GFP_KERNEL)?;
        let cq = ib::Cq::new(nic.device(), 1, 0, deaf.clone())?;
        let limits = ib::QpLimits {
            send_depth: depth,
            recv_depth: depth,
            send_segments: 1,
            max_inline: 0,
        };
        let qp = Qp::new(&ib::Pd::new(nic.device())?, &cq, &cq, limits, deaf)?;
        let (qp, receives) = qp.init(1, ib::Access::default())?;
        let retry = ib::Retry {
            timeout: 0,
            count: 0,
            rnr_count: 0,
        };
        let (_qp, sends) = qp.ready_to_receive(&PEER)?.ready_to_send(0, retry)?;
        Ok(Self {
            sends,
            receives,
            cq,
            _qp,
        })
    }

    /// Passes `entry` through the CQ to the queue that it is decoded for.
    fn complete(&mut self, entry: ib_wc) -> Result<(Status, Option<ib::RecvBuffer>), Unexpected> {
        Nic::get().make_up(0, entry);
        let mut batch = ib::CompletionBatch::<1>::new();
        let completion = self.cq.poll(&mut batch).unwrap().next();
        let (status, buffer) = match completion.unwrap() {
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
    const BEFORE: u64 = 77;
    let (nic, depth) = (Nic::new(Profile::default()), random.within(1..=9) as usize);
    let mut queues = Queues::new(&nic, depth as u32).unwrap();
    // A buffer is known by its length.
    let new_buffer = |len| ib::SendBuffer::new(nic.device(), len).unwrap();

    for _ in 0..BEFORE {
        queues.sends.stage_send(new_buffer(1), 1).ok().unwrap();
        queues.sends.post().unwrap();
        let mut done: ib_wc = pin_init::zeroed();
        done.__bindgen_anon_1.wr_id = nic.take_sends(0)[0].id;
        queues.complete(done).unwrap();
        queues.sends.reclaim().unwrap();
    }
    let start = random.pick(&[1 << 28, 1 << 32, 1 << 40]) - random.below(40) as u64;
    move_positions::<4, _>(&mut queues.sends, BEFORE, start);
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
    let mut queues = Queues::new(&nic, depth as u32).unwrap();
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
