// SPDX-License-Identifier: GPL-2.0

//! One transport with its program, its RMB and its device.

use crate::{
    conn::{
        cdc::{
            Cdc,
            Flags, //
        },
        cursor::Rmb,
        order::LinkId,
        send::Mark,
        Next,
        Transport, //
    },
    pattern::pattern, //
};
use kernel::{
    ib::{
        Chunk,
        Fragment,
        RemoteAddress, //
    },
    iov::IovIterSource,
    model::{
        Pages,
        Random, //
    },
    prelude::*, //
};
use std::{
    collections::VecDeque,
    mem::take, //
};

/// The program uses its pages again as soon as this is dropped.
pub(super) struct Loan(Option<Pages>);

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.take().expect("pages").overwrite();
    }
}

enum Request {
    /// The device reads the bytes only when it gets to them.
    Write(Fragment, usize),
    Send(Cdc, Option<Mark>),
}

pub(super) struct End {
    pub(super) transport: Transport<Loan>,
    /// Names the stream that it writes.
    id: u32,
    ring: Rmb,
    rmb: Vec<u8>,

    written: u64,
    /// Where each byte ends that was written as urgent.
    urgent: Vec<u64>,
    /// Pages that were lent with no notice, by their ends.
    spliced: VecDeque<(u64, Loan)>,
    charged: u32,
    /// How the program has ended its stream, and how much of that the transport has been told.
    ending: Flags,
    told: Flags,

    pub(super) received: u64,
    pub(super) read: u64,
    /// Where each urgent byte that it has heard of ends.
    heard_urgent: Vec<u64>,
    /// A message has come later than one that was sent two failovers after it.
    has_lagged: bool,
    is_reset: bool,

    pub(super) link: LinkId,
    posted: VecDeque<Request>,
    completions: VecDeque<Mark>,
    /// The receive CQ of each of the peer's links.
    arrived: Vec<VecDeque<Cdc>>,
    /// The peer's device acknowledges what it gets, and drops it.
    is_dropping: bool,
    announced: u64,
    /// No state has been sent since a failover.
    has_moved: bool,
    /// The first message on this link that ended the stream.
    end_number: Option<u64>,
    has_completed_end: bool,
    /// It has failed over with its end unconfirmed, and has not heard that the peer has too.
    awaits_peer: bool,
    has_said_gone: bool,
    has_dropped: bool,
    /// It has given up data that the peer had not read.
    has_forgotten: bool,
    has_moved_when_gone: bool,
}

fn target(link: LinkId) -> Option<RemoteAddress> {
    let (address, key) = (0, link as u32);
    Some(RemoteAddress { address, key })
}

impl End {
    pub(super) fn new(id: u32, ring: Rmb, peer_ring: Rmb) -> Self {
        let mut transport = Transport::new(ring).unwrap();
        transport.start(id, peer_ring, target(0));
        Self {
            transport,
            id,
            ring,
            rmb: vec![0; ring.size() as usize],
            written: 0,
            urgent: Vec::new(),
            spliced: VecDeque::new(),
            charged: 0,
            ending: Flags::NONE,
            told: Flags::NONE,
            received: 0,
            read: 0,
            heard_urgent: Vec::new(),
            has_lagged: false,
            is_reset: false,
            link: 0,
            posted: VecDeque::new(),
            completions: VecDeque::new(),
            arrived: Vec::new(),
            is_dropping: false,
            announced: 0,
            has_moved: false,
            end_number: None,
            has_completed_end: false,
            awaits_peer: false,
            has_said_gone: false,
            has_dropped: false,
            has_forgotten: false,
            has_moved_when_gone: false,
        }
    }

    pub(super) fn size(&self) -> u32 {
        self.ring.size() as u32
    }

    fn heard(&self, any: Flags) -> bool {
        self.transport.news().flags.has(any)
    }

    // The program

    pub(super) fn write(&mut self, random: &Random, peer_size: u32) {
        let is_full = self.transport.sender.unsent() > 2 * u64::from(peer_size);
        if is_full || self.ending != Flags::NONE || self.heard(Flags::GONE) {
            return;
        }
        let (len, before) = (
            random.within(1..=random.pick(&[3, peer_size])),
            self.written,
        );
        match random.below(12) {
            0 | 1 => self.lend(len, random.one_in(2)),
            2 => self.copy(len, random.within(0..=len)),
            _ => self.copy(len, len),
        }
        if self.written != before && random.one_in(15) {
            self.transport.sender.mark_urgent();
            self.urgent.push(self.written);
        }
        if !random.one_in(4) {
            self.transport.sender.push();
        }
    }

    /// Writes up to `len` bytes, of which the first are `readable`.
    pub(super) fn copy(&mut self, len: u32, readable: u32) {
        let bytes = pattern(self.id, self.written, len as usize);
        let from = &mut IovIterSource::new(bytes, readable as usize);
        let buffer = &mut self.transport.sender.buffer;
        while from.len() != 0 {
            assert!(buffer.make_room());
            let old = buffer.take_chunk();
            let weight = u32::from(old.is_none());
            let mut chunk = old.unwrap_or_else(|| Chunk::new(1, GFP_KERNEL).unwrap());
            let filled = chunk.fill(from, u32::MAX);
            (buffer.append_filled(chunk, filled.unwrap_or(0), weight)).unwrap();
            self.charged += weight;
            let Ok(filled) = filled else { break };
            self.written += u64::from(filled);
        }
        assert_eq!(buffer.end(), self.written);
    }

    fn lend(&mut self, len: u32, has_notice: bool) {
        let pages = Pages::new(pattern(self.id, self.written, len as usize));
        let buffer = &mut self.transport.sender.buffer;
        assert!(buffer.make_room() && buffer.make_room_for_notice());
        buffer.append_lent(pages.lend(0..len)).unwrap();
        self.charged += len.div_ceil(kernel::page::PAGE_SIZE as u32);
        self.written += u64::from(len);
        match has_notice {
            true => buffer.add_notice(Loan(Some(pages))).unwrap(),
            false => self.spliced.push_back((self.written, Loan(Some(pages)))),
        }
        self.has_forgotten |= has_notice;
    }

    /// Uses those pages again that SIOCOUTQ says are no longer needed.
    pub(super) fn reclaim(&mut self) {
        let free = self.written - self.transport.sender.outstanding();
        self.has_forgotten |= !self.spliced.is_empty();
        while self.spliced.pop_front_if(|(end, _)| *end <= free).is_some() {}
    }

    /// Uncorks, and goes on with an orderly close, which waits for the data as the socket's does.
    pub(super) fn push(&mut self) {
        self.transport.sender.push();
        let is_due = self.ending.has(Flags::ABORTED) || self.transport.sender.undelivered() == 0;
        let due = self.ending
            & if is_due {
                Flags::ENDINGS
            } else {
                Flags::DONE_WRITING
            };
        if self.told != self.told | due {
            self.told = self.told | due;
            self.transport.tell(due);
        }
    }

    pub(super) fn shut(&mut self, ending: Flags) {
        self.ending = self.ending | ending;
        self.push();
    }

    pub(super) fn read(&mut self, most: u64) {
        let end = self.received.min(self.read + most);
        if end == self.read || self.ending.has(Flags::GONE) {
            return;
        }
        while self.read < end {
            let offset = self.ring.cursor(self.read).count as usize;
            let len = ((end - self.read) as usize).min(self.rmb.len() - offset);
            let is_right = self.rmb[offset..][..len] == *pattern(3 - self.id, self.read, len);
            assert!(is_right, "the reader got wrong bytes after {}", self.read);
            self.read += len as u64;
        }
        let is_at_mark = self.heard_urgent.last() == Some(&end);
        self.transport.consume(self.ring.cursor(end), is_at_mark);
    }

    // The link

    pub(super) fn trim(&mut self) {
        self.transport.sender.forget_done();
        self.transport.sender.buffer.shrink();
        self.has_forgotten = true;
    }

    /// Fills one slot, which has room for a few writes. A mapping can fail.
    pub(super) fn serve(&mut self, random: &Random) {
        if !self.transport.has_work() {
            return;
        }
        let (ring, mut room) = (self.transport.sender.rmb(), random.below(5));
        let quota = random.pick(&[ring.size().div_ceil(3), ring.size(), 128 << 10]);
        let next = self.transport.next(quota, |bytes, range, to| {
            assert!(!self.has_said_gone, "a write after the close");
            assert_eq!(to.key as LinkId, self.link, "a write with an old key");
            assert!(to.address + range.len() as u64 <= ring.size());
            let Some(left) = room.checked_sub(1) else {
                return random.pick(&[Ok(false), Err(ENOMEM)]);
            };
            room = left;
            (self.posted).push_back(Request::Write(bytes.share(range), to.address as usize));
            Ok(true)
        });
        match next {
            Next::Nothing => (),
            Next::Validation(cdc) => self.posted.push_back(Request::Send(cdc, None)),
            Next::State(mut cdc, mark) => {
                // The C layer says so only with the byte, and once after a failover.
                let is_repeat = !take(&mut self.has_moved) && mark.position == self.announced;
                if is_repeat && self.id == 2 {
                    cdc.flags.0 &= !Flags::URGENT.0;
                }
                assert!(mark.position >= self.announced, "a cursor went back");
                assert_eq!(cdc.produced, ring.cursor(mark.position));
                let is_end = cdc.flags & Flags::ENDINGS == Flags::DONE_WRITING;
                assert!(
                    !(is_end && self.awaits_peer),
                    "the end came before the peer had moved"
                );
                if cdc.flags.has(Flags::DONE_WRITING) {
                    self.end_number.get_or_insert(mark.number);
                }
                self.announced = mark.position;
                self.has_said_gone |= cdc.flags.has(Flags::GONE);
                self.posted.push_back(Request::Send(cdc, Some(mark)));
            }
        }
    }

    pub(super) fn complete(&mut self) {
        if let Some(mark) = self.completions.pop_front() {
            self.has_completed_end |= self.end_number.is_some_and(|end| end <= mark.number);
            self.transport.sender.complete(mark);
        }
    }

    /// Takes a message from the CQ of `link`.
    pub(super) fn deliver(&mut self, link: LinkId, peer: &End) {
        let Some(cdc) = self.arrived.get_mut(link).and_then(VecDeque::pop_front) else {
            return;
        };
        let mut long_failed = self.arrived.iter().take(link.saturating_sub(1));
        self.has_lagged |= long_failed.any(|cq| !cq.is_empty());
        if link == self.link {
            self.hear_of_move();
        }
        let outcome = self
            .transport
            .receive(&Cdc::decode(&cdc.encode()).unwrap(), link);
        let has_data = outcome.expect("an honest peer was taken to lie");

        let news = self.transport.news();
        let received = self
            .ring
            .follow(self.received, news.produced, peer.written)
            .unwrap();
        assert_eq!(has_data, received != self.received);
        let passes_mark = |&mark: &u64| self.read < mark && mark < received;
        assert!(
            !self.heard_urgent.last().is_some_and(passes_mark),
            "data passed an urgent byte"
        );
        if has_data && self.heard(Flags::URGENT) {
            assert!(peer.urgent.contains(&received), "the wrong byte is urgent");
            self.heard_urgent.push(received);
        }
        self.received = received;
        if self.heard(Flags::DONE_WRITING | Flags::CLOSED) && !self.heard(Flags::ABORTED) {
            let is_whole = received == peer.written || peer.heard(Flags::GONE);
            assert!(is_whole, "the stream ended early");
        }
    }

    /// A message on the new link says so, or else the watchdog, once the old link has ended.
    pub(super) fn hear_of_move(&mut self) {
        self.awaits_peer = false;
        self.transport.peer_has_moved();
    }

    /// All that is in flight is lost, and so are the completions.
    pub(super) fn fail_over(&mut self) {
        self.posted.clear();
        self.end_number = None;
        self.completions.clear();
        (self.link, self.is_dropping, self.has_moved) = (self.link + 1, false, true);
        self.has_moved_when_gone |= self.has_said_gone || self.heard(Flags::GONE);
        self.awaits_peer = !self.has_completed_end;
        self.transport.fail_over(target(self.link));
    }

    /// The peer's old links must have been drained.
    pub(super) fn check_order(&mut self) {
        let settled = self.arrived.len().checked_sub(1);
        self.is_reset =
            (0..=settled.unwrap_or(0)).any(|link| self.transport.check_order(Some(link)).is_err());
    }

    // The device

    pub(super) fn begin_dropping(&mut self) {
        (self.is_dropping, self.has_dropped) = (true, true);
    }

    pub(super) fn carry(&mut self, peer: &mut End) {
        match self.posted.pop_front() {
            Some(Request::Write(bytes, offset)) if !self.is_dropping => {
                bytes.read(&mut peer.rmb[offset..][..bytes.size() as usize]);
            }
            Some(Request::Send(cdc, mark)) => {
                self.completions.extend(mark);
                peer.arrived.resize(self.link + 1, VecDeque::new());
                peer.arrived[self.link].extend((!self.is_dropping).then_some(cdc));
            }
            _ => (),
        }
    }

    pub(super) fn send_all(&mut self, random: &Random, peer: &mut End) {
        while self.transport.has_work() || !self.posted.is_empty() {
            self.serve(random);
            self.carry(peer);
        }
        while !self.completions.is_empty() {
            self.complete();
        }
    }

    /// Returns whether there was anything to complete, to deliver or to read.
    pub(super) fn catch_up(&mut self, random: &Random, peer: &mut End) -> bool {
        let (mut was_busy, read) = (!self.completions.is_empty(), peer.read);
        self.send_all(random, peer);
        while peer.arrived.iter().any(|cq| !cq.is_empty()) {
            peer.deliver(random.below(peer.arrived.len()), self);
            was_busy = true;
        }
        peer.read(peer.ring.size());
        was_busy || peer.read != read
    }

    /// Checks what it has received, once all has come to rest.
    pub(super) fn check_against(&self, peer: &End) {
        if self.is_reset {
            let is_lost = (peer.has_dropped || self.has_lagged) && peer.has_forgotten;
            return assert!(is_lost || peer.has_moved_when_gone, "a reset with no cause");
        }
        if peer.is_reset || self.ending.has(Flags::GONE) {
            return;
        }
        let ending = self.transport.news().flags & Flags::ENDINGS;
        // One that an abort has cut short must not look whole.
        let due = match self.received == peer.written {
            true => peer.ending,
            false => peer.ending & Flags::GONE,
        };
        assert_eq!(ending, due, "the end of the stream was lost");
        if !ending.has(Flags::ABORTED) {
            assert_eq!(self.read, peer.written, "the stream has stalled");
            assert_eq!(
                self.heard_urgent.last(),
                peer.urgent.last(),
                "an urgent byte was lost"
            );
        }
    }

    pub(super) fn close(mut self) {
        self.transport.sender.abandon();
        let freed = self.transport.sender.buffer.take_freed();
        assert_eq!(freed, self.charged, "pages are still charged");
    }
}
