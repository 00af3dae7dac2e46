// SPDX-License-Identifier: GPL-2.0

//! The stream that a connection sends: how far it has got, and what goes next.
//!
//! ```text
//!    read   kept       done       announced   posted    pushed    end
//! ----|------|----------|-------------|----------|---------|-------|
//!            | for a    | in flight   | written, | waits   | is    |
//!            | failover |             | untold   |         | corked|
//! ```
//!
//! A failover moves `posted` back to `kept`. No message goes until it has reached `announced`
//! again, so the peer never sees a cursor that it may have passed.

use super::{
    buffer::Buffer,
    cdc::Flags,
    cursor::{
        Cursor,
        Position,
        Rmb,
        Violation, //
    }, //
};
use core::ops::Range;
use kernel::{
    ib::{
        Fragment,
        RemoteAddress, //
    },
    prelude::*, //
};

/// The peer compares 15 bits of a sequence number, and takes one this far back for an old one.
const LONG_PAST: u64 = 0x4000;

/// Takes the writes of one message, and returns false when it is full.
pub(crate) trait WriteRequests:
    FnMut(&Fragment, Range<u32>, RemoteAddress) -> Result<bool>
{
}

impl<F: FnMut(&Fragment, Range<u32>, RemoteAddress) -> Result<bool>> WriteRequests for F {}

/// A message, by its number from 1, and the producer cursor that it has.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mark {
    pub(crate) number: u64,
    pub(crate) position: Position,
}

pub(crate) struct Sender<N> {
    pub(crate) buffer: Buffer<N>,
    rmb: Rmb,
    /// The peer's RMB, for as long as we may write there.
    target: Option<RemoteAddress>,
    pushed: Position,
    posted: Position,
    announced: Position,
    /// The peer's device has acknowledged this much, and the message that says so.
    done: Mark,
    /// The bytes before this are freed. A peer that has had this message has had them all.
    kept: Mark,
    read: Position,
    /// The numbers of the last message, and of the last that has completed.
    last_sent: u64,
    last_completed: u64,
    /// The first message after the last failover, which follows all that was written again.
    resumed: u64,
    /// Where the urgent byte ends. Nothing may follow until the peer has read it.
    urgent: Option<Position>,
    next_urgent: Option<Position>,
    /// How the stream ends, and where.
    ending: Flags,
    last: Position,
    /// How far the credit, an urgent byte and the end let the writes go.
    ceiling: Position,
    has_said_gone: bool,
    /// The first message that ended the stream.
    said_done: Option<u64>,
    /// After a failover, the end of the stream is kept back until the peer has left the old link
    /// too. A stock peer that has heard of the end does not write again what it lost there.
    awaits_peer: bool,
    /// What the next message is to name, after a failover.
    validation: Option<u16>,
}

impl<N> Sender<N> {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            buffer: Buffer::new()?,
            rmb: Rmb::SMALLEST,
            target: None,
            pushed: 0,
            posted: 0,
            announced: 0,
            done: Mark::default(),
            kept: Mark::default(),
            read: 0,
            last_sent: 0,
            last_completed: 0,
            resumed: 0,
            urgent: None,
            next_urgent: None,
            ending: Flags::NONE,
            last: Position::MAX,
            ceiling: 0,
            has_said_gone: false,
            said_done: None,
            awaits_peer: false,
            validation: None,
        })
    }

    /// Names the peer's RMB, before anything is sent.
    pub(crate) fn start(&mut self, rmb: Rmb, target: Option<RemoteAddress>) {
        (self.rmb, self.target) = (rmb, target);
        self.move_ceiling();
    }

    pub(crate) fn rmb(&self) -> Rmb {
        self.rmb
    }

    /// Returns how many bytes the peer has not been told of.
    pub(crate) fn unsent(&self) -> u64 {
        self.buffer.end() - self.announced
    }

    /// Returns how many bytes are not known to be at the peer.
    pub(crate) fn undelivered(&self) -> u64 {
        self.buffer.end() - self.done.position
    }

    pub(crate) fn corked(&self) -> u64 {
        self.buffer.end() - self.pushed
    }

    /// Returns how far the peer has read, has acknowledged, and has been told.
    pub(crate) fn positions(&self) -> [Position; 3] {
        [self.read, self.done.position, self.announced]
    }

    pub(crate) fn last_sent(&self) -> u64 {
        self.last_sent
    }

    /// Lets all that is in the buffer go.
    pub(crate) fn push(&mut self) {
        self.pushed = self.buffer.end();
    }

    /// Makes the buffer's last byte urgent. As on TCP, an earlier one is then ordinary, but only if
    /// it has not been sent.
    pub(crate) fn mark_urgent(&mut self) {
        match self.urgent {
            Some(earlier) if earlier <= self.announced => &mut self.next_urgent,
            _ => &mut self.urgent,
        }
        .replace(self.buffer.end());
        self.move_ceiling();
    }

    /// Ends the stream: after all its data, or if we are gone, after what can go at once.
    pub(crate) fn end(&mut self, ending: Flags) {
        self.ending = self.ending | (ending & Flags::ENDINGS);
        if self.ending.has(Flags::GONE) {
            self.last = self.limit();
        } else if self.ending.has(Flags::DONE_WRITING) {
            self.push();
            self.last = self.last.min(self.pushed);
        }
        self.move_ceiling();
    }

    pub(crate) fn is_ending(&self) -> bool {
        self.ending != Flags::NONE
    }

    fn move_ceiling(&mut self) {
        let credit = self.read + self.rmb.size();
        self.ceiling = credit.min(self.last).min(self.urgent.unwrap_or(credit));
    }

    /// Returns how far the writes may go.
    fn limit(&self) -> Position {
        self.pushed.min(self.ceiling)
    }

    /// Returns whether it has more data than the peer takes for now.
    pub(crate) fn is_at_ceiling(&self) -> bool {
        self.pushed > self.ceiling
    }

    /// Returns how many bytes could be written now.
    pub(crate) fn sendable(&self) -> u64 {
        self.limit().saturating_sub(self.posted)
    }

    /// Returns whether there is something to write, or to tell the peer of what is written.
    pub(crate) fn has_work(&self) -> bool {
        self.posted < self.limit() || self.posted > self.announced || self.validation.is_some()
    }

    pub(crate) fn take_validation(&mut self) -> Option<u16> {
        self.validation.take()
    }

    /// Adds up to `quota` bytes to `writes`, and returns whether a message is to follow them.
    pub(crate) fn write(&mut self, quota: u64, mut writes: impl WriteRequests) -> bool {
        let goal = self.limit().min(self.posted + quota);
        if self.write_part(goal, &mut writes) {
            self.write_rest(goal, &mut writes);
        }
        self.posted >= goal.max(self.announced)
    }

    /// Apart, since most messages have one part and should not pay for a loop's set-up.
    #[inline(never)]
    fn write_rest(&mut self, goal: Position, writes: &mut impl WriteRequests) {
        while self.write_part(goal, writes) {}
    }

    /// Adds what is contiguous at both ends, and returns whether to go on.
    #[inline(always)]
    fn write_part(&mut self, goal: Position, writes: &mut impl WriteRequests) -> bool {
        let Some(target) = self.target.filter(|_| self.posted < goal) else {
            return false;
        };
        let Some((bytes, start)) = self.buffer.find(self.posted) else {
            return false;
        };
        let offset = u64::from(self.rmb.cursor(self.posted).count);
        let most = (goal - self.posted).min(self.rmb.size() - offset);
        let len = most.min(bytes.size().saturating_sub(start).into()) as u32;
        let address = target.address.wrapping_add(offset);
        if len == 0
            || writes(
                bytes,
                start..start + len,
                RemoteAddress { address, ..target },
            ) != Ok(true)
        {
            return false;
        }
        self.posted += u64::from(len);
        self.posted < goal
    }

    /// Numbers the message that follows what is written, and returns its flags.
    pub(crate) fn announce(&mut self) -> (Mark, Flags) {
        let position = self.posted;
        let before = core::mem::replace(&mut self.announced, position);
        let ending = match position >= self.last {
            true if position == self.buffer.end() => self.announce_ending(),
            // A stream that is cut short must not look whole.
            true => self.ending & Flags::GONE,
            false => Flags::NONE,
        };
        self.has_said_gone |= ending.has(Flags::GONE);
        self.last_sent += 1;
        let mut flags = Flags::BLOCKED.when(position - self.read == self.rmb.size());
        if let Some(end) = self.urgent {
            flags = flags
                | Flags::URGENT_COMING.when(before < end)
                | Flags::URGENT.when(end == position);
        }
        let number = self.last_sent;
        (Mark { number, position }, flags | ending)
    }

    #[cold]
    fn announce_ending(&mut self) -> Flags {
        if self.awaits_peer && !self.ending.has(Flags::GONE) {
            return Flags::NONE;
        }
        if self.ending.has(Flags::DONE_WRITING) {
            self.said_done.get_or_insert(self.last_sent + 1);
        }
        self.ending
    }

    /// Notes that the peer has left the old link, and returns whether an ending waited for that.
    pub(crate) fn peer_has_moved(&mut self) -> bool {
        self.awaits_peer && {
            self.awaits_peer = false;
            self.is_ending()
        }
    }

    /// Notes that the peer's device has acknowledged a message.
    pub(crate) fn complete(&mut self, mark: Mark) {
        self.last_completed = mark.number;
        if mark.position > self.done.position {
            self.done = mark;
        }
        if self.buffer.has_notice_within(self.done.position) {
            self.forget_done();
            self.buffer.notify(mark.position);
        }
    }

    /// Returns how far the peer says that it has read.
    pub(crate) fn check_read(&self, cursor: Cursor) -> Result<Position, Violation> {
        self.rmb.follow(self.read, cursor, self.announced)
    }

    /// Takes a result of [`Sender::check_read`].
    #[inline(always)]
    pub(crate) fn note_read(&mut self, read: Position) {
        if read == core::mem::replace(&mut self.read, read) {
            return;
        }
        for position in [
            &mut self.kept.position,
            &mut self.done.position,
            &mut self.posted,
        ] {
            *position = read.max(*position);
        }
        self.buffer.forget(read);
        if self.urgent == Some(read) {
            self.urgent = self.next_urgent.take();
        }
        self.move_ceiling();
    }

    /// Gives up what was kept for a failover, unless one is writing it.
    pub(crate) fn forget_done(&mut self) {
        if self.last_completed >= self.resumed {
            self.kept = self.done;
            self.buffer.forget(self.done.position);
        }
    }

    /// Returns how many bytes may still be read, for `SIOCOUTQ`. A program that has spliced pages
    /// reuses them by this count, so a failover must not need any of the others.
    pub(crate) fn outstanding(&mut self) -> u64 {
        if !self.buffer.has_lent_after(self.kept.position) {
            return self.undelivered();
        }
        self.forget_done();
        self.buffer.end() - self.kept.position
    }

    /// Writes no more, since the RMB is no longer ours.
    pub(crate) fn lose_target(&mut self) {
        if self.posted < self.announced {
            // What a failover has not written again may be missing.
            self.validation = Some(self.unsendable_number());
        }
        self.abandon();
    }

    /// Writes no more, since nobody will read it.
    pub(crate) fn abandon(&mut self) {
        (self.target, self.posted, self.last) = (None, self.announced, self.announced);
        self.move_ceiling();
        self.buffer.forget(Position::MAX);
        self.buffer.shrink();
    }

    /// Skips a number. A peer that is asked whether it has had that resets the connection.
    fn unsendable_number(&mut self) -> u16 {
        self.last_sent += 1;
        self.last_sent as u16
    }

    /// Starts again on another link, on which the peer's RMB is at `target`.
    ///
    /// All that the peer has not read is written again, as far as it is kept. The validation names
    /// a message that vouches for the rest.
    pub(crate) fn fail_over(&mut self, target: Option<RemoteAddress>) {
        // Our close or abort lets the peer use its RMB again (RFC 7609, 4.8.1).
        self.target = self.target.and(target).filter(|_| !self.has_said_gone);
        let is_rewriting = self.posted < self.announced;
        let start = match self.target {
            Some(_) => self.kept,
            None if is_rewriting => self.kept,
            None => self.done,
        };
        let needed = if start.position > self.read {
            start.number
        } else {
            0
        };
        (self.posted, self.resumed) = (start.position, self.last_sent + 1);
        self.validation = Some(needed.max(self.last_completed.saturating_sub(LONG_PAST)) as u16);
        if self.target.is_none() {
            self.lose_target();
        }
        self.said_done = self.said_done.filter(|&said| said <= self.last_completed);
        self.awaits_peer = self.said_done.is_none();
    }
}
