// SPDX-License-Identifier: GPL-2.0

//! The far end of a connection, which checks all that reaches it.

use crate::{
    conn::{
        cdc::{
            Cdc,
            Flags, //
        },
        cursor::Rmb, //
    },
    pattern::pattern,
    rig::ENDLESS_RMB, //
};
use kernel::ib::RemoteAddress;

/// Of every RMB. Only the keys differ.
const ADDRESS: u64 = 1 << 40;

pub(crate) struct Remote {
    token: u32,
    ring: Rmb,
    /// How far its RMB has been written, how far it has been told so, and how far it has read.
    written: u64,
    pub(crate) announced: u64,
    read: u64,
    /// How much of its own stream it has heard to be read.
    pub(crate) confirmed: u64,
    pub(crate) messages: u32,
    pub(crate) ending: Flags,
    last_heard: u16,
    /// A validation has come, and what it said last may have been lost.
    is_in_doubt: bool,
    last_sent: u16,
    produced: u64,
    /// It has been told that it may free its RMB.
    pub(crate) is_released: bool,
}

impl Remote {
    pub(crate) fn new(token: u32, ring: Rmb) -> Self {
        Self {
            token,
            ring,
            written: 0,
            announced: 0,
            read: 0,
            confirmed: 0,
            messages: 0,
            ending: Flags::NONE,
            last_heard: 0,
            is_in_doubt: false,
            last_sent: 0,
            produced: 0,
            is_released: false,
        }
    }

    /// Returns where its RMB is on a link. The key's low half is the token.
    pub(crate) fn target(&self, qp: u32) -> RemoteAddress {
        let (address, key) = (ADDRESS, qp << 16 | self.token);
        RemoteAddress { address, key }
    }

    /// Takes an RDMA WRITE, which goes on from the last or, after a failover, from before that.
    pub(crate) fn write(&mut self, address: u64, bytes: &[u8]) {
        let (size, offset, len) = (self.ring.size(), address - ADDRESS, bytes.len() as u64);
        assert!(offset + len <= size, "a write beyond the RMB");
        let is_free = self.is_released || self.ending.has(Flags::GONE);
        assert!(!is_free, "a write after the RMB's release");

        let back = (self.written + size - offset) % size;
        let starts = [back, back + size].map(|back| self.written.checked_sub(back));
        let fits = |&start: &u64| bytes == pattern(self.token, start, bytes.len());
        let start = starts.into_iter().flatten().find(fits);
        let start = start.expect("the wire has the wrong bytes");
        assert!(
            start == self.written || self.is_in_doubt,
            "a write came twice"
        );
        self.written = self.written.max(start + len);
        assert!(self.written <= self.read + size, "a write over unread data");
    }

    /// Takes a message, and reads at once. It answers unless its RMB never fills.
    pub(crate) fn receive(&mut self, cdc: &Cdc) -> Option<Cdc> {
        if cdc.flags.has(Flags::VALIDATION) {
            self.is_in_doubt = true;
            return None;
        }
        let step = cdc.sequence.wrapping_sub(self.last_heard);
        assert!(step == 1 || self.is_in_doubt, "a message is out of order");
        let announced = self.ring.follow(self.announced, cdc.produced, self.written);
        let announced = announced.expect("a message passed its data");
        assert_eq!(
            self.ring.cursor(announced),
            cdc.produced,
            "a cursor went back"
        );
        let confirmed = self
            .ring
            .follow(self.confirmed, cdc.consumed, self.produced);
        self.confirmed = confirmed.expect("more was read than written");

        let is_fault = announced != self.announced || self.is_in_doubt;
        (self.announced, self.last_heard) = (announced, cdc.sequence);
        (self.ending, self.messages) = (cdc.flags & Flags::ENDINGS, self.messages + 1);
        (is_fault && self.ring.size() < ENDLESS_RMB.into()).then(|| {
            self.read = announced;
            self.send(0)
        })
    }

    /// Returns its next message, which brings `len` bytes.
    pub(crate) fn send(&mut self, len: u64) -> Cdc {
        (self.last_sent, self.produced) = (self.last_sent + 1, self.produced + len);
        Cdc {
            sequence: self.last_sent,
            token: self.token,
            produced: self.ring.cursor(self.produced),
            consumed: self.ring.cursor(self.read),
            flags: Flags::BLOCKED.when(self.produced - self.confirmed == self.ring.size()),
        }
    }
}
