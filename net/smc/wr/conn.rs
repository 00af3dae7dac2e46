// SPDX-License-Identifier: GPL-2.0

//! A connection's transport: two streams, and the messages that carry them.
//!
//! It takes no lock and knows no link. Nothing is built when a program writes: a link asks for the
//! next message when it can send one, and that has all that is there by then.
//!
//! ```ignore
//! transport.sender.buffer.append_filled(chunk, len, 0)?;
//! transport.sender.push();
//! while transport.has_work() {
//!     let next = transport.next(quota, |bytes, range, to| slot.add_write(bytes, range, to));
//! }
//! transport.receive(cdc, link)?;
//! ```

pub(crate) mod buffer;
pub(crate) mod cdc;
pub(crate) mod cursor;
pub(crate) mod order;
pub(crate) mod recv;
pub(crate) mod send;
pub(crate) mod table;

use cdc::{
    Cdc,
    Flags, //
};
use cursor::{
    Cursor,
    Rmb,
    Violation, //
};
use kernel::{
    ib::RemoteAddress,
    prelude::*, //
};
use order::{
    LinkId,
    Order, //
};
use recv::Receiver;
use send::{
    Mark,
    Sender,
    WriteRequests, //
};

/// The flags that are true only until the next message.
const TRANSIENT: Flags = Flags(Flags::BLOCKED.0 | Flags::URGENT_COMING.0);

/// All that the peer has said so far. A later one replaces it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct News {
    /// Counts up from 1, since two links can bring news at once.
    pub(crate) serial: u32,
    pub(crate) produced: Cursor,
    pub(crate) flags: Flags,
}

/// What follows the writes that [`Transport::next`] has added.
pub(crate) enum Next {
    Nothing,
    /// Its completion is for [`Sender::complete`].
    State(Cdc, Mark),
    Validation(Cdc),
}

pub(crate) struct Transport<N> {
    pub(crate) sender: Sender<N>,
    receiver: Receiver,
    order: Order,
    peer_token: u32,
    /// The peer is to get a message, even if there is no data for it.
    owes: bool,
    news: News,
    /// Nothing that the peer says counts any more.
    is_out_of_step: bool,
}

impl<N> Transport<N> {
    /// It can receive into an RMB of that size at once.
    pub(crate) fn new(rmb: Rmb) -> Result<Self> {
        Ok(Self {
            sender: Sender::new()?,
            receiver: Receiver::new(rmb),
            order: Order::default(),
            peer_token: 0,
            owes: false,
            news: News::default(),
            is_out_of_step: false,
        })
    }

    /// Takes what the handshake has brought.
    pub(crate) fn start(&mut self, peer_token: u32, rmb: Rmb, target: Option<RemoteAddress>) {
        self.peer_token = peer_token;
        self.sender.start(rmb, target);
        if target.is_none() || self.is_peer_gone() {
            self.sender.abandon();
        }
    }

    /// Starts again on another link. Whatever was sent on the last has completed or failed.
    pub(crate) fn fail_over(&mut self, target: Option<RemoteAddress>) {
        self.sender.fail_over(target);
        self.owes = true;
    }

    pub(crate) fn news(&self) -> News {
        self.news
    }

    pub(crate) fn last_received(&self) -> u16 {
        self.order.last()
    }

    fn is_peer_gone(&self) -> bool {
        self.news.flags.has(Flags::GONE)
    }

    pub(crate) fn has_work(&self) -> bool {
        self.owes || self.sender.has_work()
    }

    /// Has the peer told of our state, in which the stream may have an `ending`.
    pub(crate) fn tell(&mut self, ending: Flags) {
        self.sender.end(ending);
        self.owes = true;
    }

    /// Notes that the socket has read up to `cursor`. Returns whether the peer is to hear of that
    /// now, as it is of any room if the reader `needs_more` to go on.
    pub(crate) fn consume(&mut self, cursor: Cursor, needs_more: bool) -> bool {
        self.receiver.consume(cursor);
        let is_due = self.receiver.wants_update() || needs_more && self.receiver.has_room_to_tell();
        self.owe_if(is_due)
    }

    /// Returns whether the peer is to hear of whatever room there is, since it knows of none.
    pub(crate) fn unblock_peer(&mut self) -> bool {
        self.owe_if(self.receiver.is_peer_blocked() && self.receiver.has_room_to_tell())
    }

    /// Notes that the peer uses our link, and returns whether it is now owed the stream's end.
    pub(crate) fn peer_has_moved(&mut self) -> bool {
        self.sender.peer_has_moved() && self.owe_if(true)
    }

    fn owe_if(&mut self, is_due: bool) -> bool {
        let is_due = is_due && !self.is_peer_gone();
        self.owes |= is_due;
        is_due
    }

    /// Makes the next message. `writes` is offered up to `quota` bytes first, and may refuse them.
    pub(crate) fn next(&mut self, quota: u64, writes: impl WriteRequests) -> Next {
        let token = self.peer_token;
        if let Some(sequence) = self.sender.take_validation() {
            return Next::Validation(Cdc {
                sequence,
                token,
                flags: Flags::VALIDATION,
                ..Cdc::default()
            });
        }
        if !self.sender.write(quota, writes) {
            return Next::Nothing;
        }
        self.owes = false;
        let (mark, flags) = self.sender.announce();
        let cdc = Cdc {
            sequence: mark.number as u16,
            token,
            produced: self.sender.rmb().cursor(mark.position),
            consumed: self.receiver.confirm(),
            flags,
        };
        Next::State(cdc, mark)
    }

    /// Takes a message that came on `link`, and returns whether it brings data.
    ///
    /// After the first violation, which is the only error, all messages are ignored.
    pub(crate) fn receive(&mut self, cdc: &Cdc, link: LinkId) -> Result<bool, Violation> {
        if self.is_out_of_step || !self.order.admit(cdc, link) {
            return Ok(false);
        }
        let has_data = self.apply(cdc)?;
        match self.order.unpark() {
            Some(parked) => self.apply_parked(parked).map(|more| has_data || more),
            None => Ok(has_data),
        }
    }

    #[cold]
    fn apply_parked(&mut self, cdc: Cdc) -> Result<bool, Violation> {
        self.apply(&cdc)
    }

    #[inline(always)]
    fn apply(&mut self, cdc: &Cdc) -> Result<bool, Violation> {
        let produced = self.receiver.check_produced(cdc.produced);
        let (Ok(produced), Ok(read)) = (produced, self.sender.check_read(cdc.consumed)) else {
            self.is_out_of_step = true;
            return Err(Violation);
        };
        self.sender.note_read(read);
        let has_data = self.receiver.note_produced(produced, cdc.flags);

        let known = self.news.flags;
        let urgent = if has_data { cdc.flags } else { known } & Flags::URGENT;
        let flags = (cdc.flags & TRANSIENT) | urgent | ((known | cdc.flags) & Flags::ENDINGS);
        if has_data || flags != known || self.news.serial == 0 {
            self.news = News {
                serial: self.news.serial.wrapping_add(1),
                produced: self.receiver.produced(),
                flags,
            };
        }
        if self.is_peer_gone() {
            self.sender.abandon();
        }
        self.owe_if(cdc.flags.has(Flags::WANTS_CURSOR) || self.receiver.wants_update());
        Ok(has_data)
    }

    /// Fails once if a failover has lost a message. The links before `settled` have ended.
    pub(crate) fn check_order(&mut self, settled: Option<LinkId>) -> Result<(), Violation> {
        if self.is_out_of_step || !self.order.has_lost(settled) {
            return Ok(());
        }
        self.is_out_of_step = true;
        Err(Violation)
    }
}
