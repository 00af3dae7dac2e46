// SPDX-License-Identifier: GPL-2.0

//! The stream that a connection receives, and when the peer is told of room in the RMB.

use super::{
    cdc::Flags,
    cursor::{
        Cursor,
        Position,
        Rmb,
        Violation, //
    }, //
};

pub(crate) struct Receiver {
    rmb: Rmb,
    received: Position,
    consumed: Position,
    /// The peer has been told of this much.
    confirmed: Position,
    /// The peer had filled the RMB, and has not been told of room since.
    is_peer_blocked: bool,
}

impl Receiver {
    pub(crate) fn new(rmb: Rmb) -> Self {
        Self {
            rmb,
            received: 0,
            consumed: 0,
            confirmed: 0,
            is_peer_blocked: false,
        }
    }

    /// Returns how far the peer says that it has written. That cannot pass what is unread.
    #[inline(always)]
    pub(crate) fn check_produced(&self, cursor: Cursor) -> Result<Position, Violation> {
        let most = self.consumed + self.rmb.size();
        self.rmb.follow(self.received, cursor, most)
    }

    /// Takes a result of [`Receiver::check_produced`], and returns whether data has come.
    pub(crate) fn note_produced(&mut self, received: Position, flags: Flags) -> bool {
        self.is_peer_blocked = flags.has(Flags::BLOCKED);
        core::mem::replace(&mut self.received, received) != received
    }

    pub(crate) fn produced(&self) -> Cursor {
        self.rmb.cursor(self.received)
    }

    /// Notes that the socket has read up to `cursor`. One beyond the data changes nothing.
    pub(crate) fn consume(&mut self, cursor: Cursor) {
        if let Ok(consumed) = self.rmb.follow(self.consumed, cursor, self.received) {
            self.consumed = consumed;
        }
    }

    pub(crate) fn has_room_to_tell(&self) -> bool {
        self.consumed != self.confirmed
    }

    pub(crate) fn is_peer_blocked(&self) -> bool {
        self.is_peer_blocked
    }

    /// Returns whether the room is worth a message of its own: it is a quarter of the RMB, and the
    /// peer takes half of that to be full. Otherwise an answer will bring the news along.
    pub(crate) fn wants_update(&self) -> bool {
        let size = self.rmb.size();
        self.consumed - self.confirmed >= size / 4
            && (self.is_peer_blocked || self.received - self.confirmed >= size / 2)
    }

    /// Returns the consumer cursor for a message that is being sent.
    pub(crate) fn confirm(&mut self) -> Cursor {
        self.is_peer_blocked &= !self.has_room_to_tell();
        self.confirmed = self.consumed;
        self.rmb.cursor(self.consumed)
    }
}
