// SPDX-License-Identifier: GPL-2.0

//! Taking a program's data into a connection's send buffer.
//!
//! One call takes a part of a write, and the socket makes one at a time.

use super::{
    Connection,
    Guard,
    State, //
};
use crate::{
    conn::buffer::weight_of,
    gather::Task,
    host::{
        Host,
        Notice,
        Socket, //
    }, //
};
use kernel::{
    ib::{
        Chunk,
        Fragment, //
    },
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    },
    time::Delta, //
};

/// The page allocator keeps blocks of up to this size for each CPU.
const LARGEST_CHUNK: u64 = 32 << 10;

/// A chunk is for about this many writes, or this many times what is buffered.
const WRITES_PER_CHUNK: u64 = 8;

/// Corked data goes when there is this much, as TCP's does in full segments.
const MOST_CORKED: u64 = 16 << 10;

/// Corked data below this never goes for a small send buffer's sake, as it would not on TCP.
const LEAST_UNCORKED: u64 = 1 << 10;

/// This much is sent at once, since gathering more would save little.
const PORTION: u64 = 128 << 10;

/// How many bytes a send buffer may have, and how many of them unsent.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) buffered: u32,
    pub(crate) unsent: u32,
}

/// How a socket wants a write handled.
#[derive(Clone, Copy)]
pub(crate) struct Intent {
    pub(crate) limits: Limits,
    pub(crate) task: Task,
    /// For how long it may wait for more.
    pub(crate) period: Option<Delta>,
    pub(crate) is_corked: bool,
    /// Its last byte is urgent data.
    pub(crate) is_urgent: bool,
}

impl<H: Host> State<H> {
    /// Returns how many bytes it takes, as one more extent.
    #[inline(always)]
    fn room(&mut self, limits: Limits) -> u32 {
        let sender = &mut self.transport.sender;
        if !sender.buffer.make_room() {
            sender.forget_done();
            self.is_short |= !sender.buffer.make_room();
        }
        match self.is_short || sender.unsent() >= limits.unsent.max(1).into() {
            true => 0,
            false => u64::from(limits.buffered).saturating_sub(sender.undelivered()) as u32,
        }
    }

    /// As on TCP, a buffer that has nothing to wait for gets memory whatever the limits.
    fn is_needy(&self) -> bool {
        self.transport.sender.undelivered() == 0
    }
}

impl<H: Host> Connection<H> {
    /// Returns whether a third of the buffer is free, and half of what may be unsent.
    pub(crate) fn is_writable(&self, limits: Limits) -> bool {
        let most = limits.buffered - limits.buffered / 3;
        if self.buffered.load(Relaxed) < most.min(limits.unsent / 2).into() {
            return true;
        }
        let state = self.state.lock();
        let sender = &state.transport.sender;
        let is_writable = !state.is_short
            && sender.undelivered() < most.into()
            && sender.unsent() * 2 < limits.unsent.max(1).into();
        if !is_writable {
            let most = if state.is_short { u32::MAX } else { most };
            self.wake_later(state, most.into());
        }
        is_writable
    }

    /// Has `fill` copy in some of the `len` bytes that are left of a write. Sleeps.
    ///
    /// Returns how many it took, which is none if the buffer is full.
    pub(crate) fn copy(
        self: &Arc<Self>,
        len: usize,
        intent: Intent,
        fill: impl FnOnce(&mut Chunk, u32) -> Result<u32>,
    ) -> Result<u32> {
        let mut state = self.state.lock();
        let room = state.room(intent.limits);
        if room == 0 {
            return self.refuse(state, Ok(0));
        }
        let (mut chunk, weight) = match state.transport.sender.buffer.take_chunk() {
            Some(chunk) => {
                drop(state);
                (chunk, 0)
            }
            None => match self.new_chunk(state, len) {
                Ok(Some(new)) => new,
                result => return self.refuse(self.state.lock(), result.map(|_| 0)),
            },
        };

        let filled = fill(&mut chunk, room);
        let mut state = self.state.lock();
        let buffer = &mut state.transport.sender.buffer;
        match (buffer.append_filled(chunk, filled.unwrap_or(0), weight)).and(filled) {
            Ok(taken) => {
                self.commit(state, intent, (taken as usize) < len);
                Ok(taken)
            }
            error => self.refuse(state, error),
        }
    }

    /// Returns a chunk and the pages that it is charged as, unless the socket may have no more.
    #[inline(never)]
    fn new_chunk(&self, state: Guard<'_, H>, len: usize) -> Result<Option<(Chunk, u32)>> {
        let socket = state.socket.clone().ok_or(EPIPE)?;
        let (is_needy, buffered) = (state.is_needy(), state.transport.sender.undelivered());
        drop(state);

        let wanted = buffered.max(len as u64).saturating_mul(WRITES_PER_CHUNK);
        let large = Chunk::new(wanted.min(LARGEST_CHUNK) as u32, GFP_NOWAIT);
        if let Some(chunk) = large
            .ok()
            .filter(|chunk| socket.charge(weight_of(chunk.room()), false))
        {
            let pages = weight_of(chunk.room());
            return Ok(Some((chunk, pages)));
        }
        let page = Chunk::new(1, GFP_KERNEL)?;
        if socket.charge(1, is_needy) {
            return Ok(Some((page, 1)));
        }
        let mut state = self.state.lock();
        state.is_short = !state.is_needy();
        Ok(None)
    }

    /// Takes `runs` of that `weight` as they are, of the `len` bytes that are left of a write.
    ///
    /// Returns how many bytes it took. It keeps `notice` until it needs none of them. Sleeps.
    pub(crate) fn lend(
        self: &Arc<Self>,
        len: usize,
        intent: Intent,
        weight: u32,
        runs: impl Iterator<Item = Fragment>,
        notice: Option<Notice<H>>,
    ) -> Result<u32> {
        let mut state = self.state.lock();
        let socket = state.socket.clone().ok_or(EPIPE)?;
        if state.room(intent.limits) == 0 {
            return self.refuse(state, Ok(0));
        }
        let is_needy = state.is_needy();
        drop(state);
        let mut unused = weight;
        let is_charged = socket.charge(unused, is_needy);

        let mut state = self.state.lock();
        let sender = &mut state.transport.sender;
        if notice.is_some() && !sender.buffer.make_room_for_notice() {
            socket.uncharge(if is_charged { unused } else { 0 });
            return self.refuse(state, Err(ENOBUFS));
        }
        if !is_charged {
            state.is_short = !state.is_needy();
            return self.refuse(state, Ok(0));
        }
        let mut taken = 0;
        for run in runs {
            let size = run.size();
            let Some(left) = unused.checked_sub(weight_of(size)) else {
                break;
            };
            if state.room(intent.limits) == 0
                || state.transport.sender.buffer.append_lent(run).is_err()
            {
                break;
            }
            (taken, unused) = (taken + size, left);
        }
        if unused != 0 {
            socket.uncharge(unused);
        }
        if taken == 0 {
            return self.refuse(state, Ok(0));
        }
        if let Some(notice) = notice {
            state.transport.sender.buffer.add_notice(notice)?;
        }
        self.commit(state, intent, (taken as usize) < len);
        Ok(taken)
    }

    /// Treats what is corked as written now, so that it can share a doorbell. Returns whether
    /// there was any.
    pub(crate) fn uncork(self: &Arc<Self>, intent: Intent) -> bool {
        let state = self.state.lock();
        let was_corked = state.transport.sender.corked() != 0;
        if was_corked {
            self.commit(state, intent, false);
        }
        was_corked
    }

    /// Ends a write early. Its earlier parts must not wait for the rest.
    #[cold]
    fn refuse(self: &Arc<Self>, mut state: Guard<'_, H>, result: Result<u32>) -> Result<u32> {
        state.transport.sender.push();
        self.account(&mut state);
        if state.transport.has_work() {
            self.offer(state, None);
        }
        result
    }

    /// Decides when the bytes that were just added go. The write `has_rest` if more are to come.
    #[inline(always)]
    fn commit(self: &Arc<Self>, mut guard: Guard<'_, H>, intent: Intent, has_rest: bool) {
        let state = &mut *guard;
        self.account(state);
        state.is_active = true;

        let sender = &mut state.transport.sender;
        let plenty = u64::from(intent.limits.buffered.min(intent.limits.unsent) / 2);
        if intent.is_urgent && !has_rest {
            sender.mark_urgent();
        }
        if !intent.is_corked || sender.corked() >= plenty.clamp(LEAST_UNCORKED, MOST_CORKED) {
            sender.push();
        }
        let (sendable, Some(link)) = (sender.sendable(), &state.link) else {
            return;
        };
        // The peer reads one half of its RMB while we fill the other.
        let is_plenty =
            sendable >= PORTION.min(plenty).min(sender.rmb().size() / 2) || sender.is_at_ceiling();
        if sendable == 0 || (has_rest && !is_plenty) {
            return;
        }

        let period = intent.period.filter(|_| !is_plenty && !intent.is_urgent);
        let gathering = &link.gathering;
        let write = gathering.wrote(&mut state.rhythm, intent.task, period, intent.is_corked);
        if !(state.is_ready && write.is_some_and(|write| gathering.absorbs(write))) {
            self.offer(guard, write);
        }
    }
}
