// SPDX-License-Identifier: GPL-2.0

//! The device's send queue, and who waits for what is in it.
//!
//! LLC messages and registrations can wait for room, and go first. Data never waits here: a link
//! makes only as many messages as there is room for, and posts them before it drops its lock.

use super::{
    slots::{
        Class,
        Label,
        Sealed,
        Slot, //
    },
    window::Window, //
};
use crate::sizes::{
    Sizes,
    REQUESTS_PER_SLOT,
    RESERVED_REQUESTS, //
};
use kernel::{
    ib::{
        self,
        MessageList,
        Status, //
    },
    prelude::*,
    sync::Arc, //
};

/// The number of an LLC message or a registration. They complete in this order.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) struct Ticket(u64);

/// What the messages that the device holds need, in order to be finished.
pub(crate) enum Need {
    Nothing,
    /// Nobody waits for them, and the peer's answer will most likely bring a round anyway.
    Poll,
    Interrupt,
}

pub(crate) struct Queue<R> {
    device: ib::MessageQueue<Label, R>,
    pub(crate) cq: Arc<ib::Cq>,
    control: MessageList<Label, R>,
    /// The data for the next doorbell, and its requests.
    chain: MessageList<Label, R>,
    chained: u32,
    pub(crate) window: Window,
    /// The messages that are not finished, and how many of the oldest of them somebody waits for.
    unfinished: u32,
    awaited: u32,
    /// Another round of polling follows soon, with no interrupt.
    pub(crate) polls_again: bool,
    errored: bool,
    issued: Ticket,
    pub(crate) finished: Ticket,
}

impl<R> Queue<R> {
    pub(crate) fn new(device: ib::MessageQueue<Label, R>, cq: Arc<ib::Cq>, sizes: Sizes) -> Self {
        Self {
            device,
            cq,
            control: MessageList::new(),
            chain: MessageList::new(),
            chained: 0,
            window: Window::new(sizes.most_bulk_messages()),
            unfinished: 0,
            awaited: 0,
            polls_again: false,
            errored: false,
            issued: Ticket(0),
            finished: Ticket(0),
        }
    }

    /// Returns whether the device owes a completion.
    pub(crate) fn is_owed(&self) -> bool {
        self.device.is_owed()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.unfinished == 0
    }

    /// Returns whether one more message of data fits, whatever it has.
    pub(crate) fn has_room(&self) -> bool {
        self.control.is_empty()
            && self.device.room() >= self.chained + REQUESTS_PER_SLOT + RESERVED_REQUESTS
    }

    /// Takes a message that there is room for. The caller must post.
    pub(crate) fn push_data(&mut self, mut message: Sealed<R>, is_bulk: bool) {
        message.label_mut().class = if is_bulk { Class::Bulk } else { Class::Small };
        if is_bulk {
            self.window.enter(message.write_bytes());
        }
        self.chained += message.requests();
        self.unfinished += 1;
        self.chain.push(message);
    }

    /// The caller must post.
    pub(crate) fn push_control(&mut self, mut message: Sealed<R>) -> Ticket {
        message.label_mut().class = Class::Control;
        self.control.push(message);
        self.unfinished += 1;
        self.await_all();
        self.issued.0 += 1;
        self.issued
    }

    /// Notes that somebody waits for all that is unfinished.
    pub(crate) fn await_all(&mut self) {
        self.awaited = self.unfinished;
    }

    /// Posts the LLC that fits, and returns how many requests that is.
    pub(crate) fn post_control(&mut self) -> Result<u32> {
        match self.control.is_empty() {
            true => Ok(0),
            false => self.device.post(&mut self.control, 0),
        }
    }

    /// Posts all the data, and returns how many requests that is.
    pub(crate) fn post_data(&mut self) -> Result<u32> {
        match core::mem::take(&mut self.chained) {
            0 => Ok(0),
            _ => self.device.post(&mut self.chain, 0),
        }
    }

    /// Connections that are `backlogged` wait for a completion too.
    pub(crate) fn need(&self, backlogged: bool) -> Need {
        if self.polls_again {
            Need::Nothing
        } else if !self.is_owed() {
            // With nothing in flight, a connection is backlogged only if its data could not be
            // mapped. No completion will come, so a timer must try again.
            if backlogged {
                Need::Poll
            } else {
                Need::Nothing
            }
        } else if self.awaited != 0 || backlogged || self.window.is_timing() {
            Need::Interrupt
        } else {
            Need::Poll
        }
    }

    /// Returns what the device says, and the status for the messages that can now be reclaimed.
    pub(crate) fn complete(&mut self, completion: ib::Completion) -> Option<(Status, Status)> {
        let ib::Completion::Send(completion) = completion else {
            return None;
        };
        let reported = self.device.complete(completion).ok()?;
        self.errored |= !reported.is_success();
        // Whatever the device says after an error, a message may describe data that never arrived.
        let is_doubtful = self.errored && reported.is_success();
        Some((
            reported,
            if is_doubtful {
                Status::FLUSHED
            } else {
                reported
            },
        ))
    }

    pub(crate) fn reclaim(&mut self, backlogged: bool) -> Option<(Slot<R>, R)> {
        let message = self.device.reclaim()?;
        match message.label().class {
            Class::Small => (),
            Class::Bulk => self.window.leave(message.write_bytes(), backlogged),
            Class::Control => self.finished.0 += 1,
        }
        self.unfinished -= 1;
        self.awaited = self.awaited.saturating_sub(1);
        Some(message.finish())
    }

    /// Destroys the QP, and returns the messages that are left, in order. Sleeps.
    pub(crate) fn close(mut self) -> MessageList<Label, R> {
        let mut left = self.device.close();
        left.append(&mut self.chain);
        left.append(&mut self.control);
        left
    }
}
