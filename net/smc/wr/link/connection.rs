// SPDX-License-Identifier: GPL-2.0

//! A connection, between its socket and its link.
//!
//! ```ignore
//! let connection = Connection::open(socket, &table, token, rmb)?; // it receives
//! connection.attach(Some(&link), |transport| transport.start(..)); // it sends
//! connection.copy(len, intent, fill)?;
//! connection.attach(Some(&spare), |transport| transport.fail_over(..));
//! connection.close();
//! ```
//!
//! Its lock nests inside the link's send lock. It calls its socket under neither, but to account
//! for memory. A question that is answered with "not yet" has [`Socket::progressed`] called when
//! the answer may have changed.

mod write;

pub(crate) use write::{
    Intent,
    Limits, //
};

use super::{
    scheduler::{
        Outlet,
        Served, //
    },
    Link,
    Polled, //
};
use crate::{
    conn::{
        cdc::{
            Cdc,
            Flags, //
        },
        cursor::{
            Cursor,
            Position,
            Rmb, //
        },
        send::Mark,
        table::Table,
        Transport, //
    },
    gather::{
        Patience,
        Rhythm,
        Task,
        Write, //
    },
    host::{
        Host,
        Notice,
        Socket, //
    }, //
};
use core::mem::{
    replace,
    take, //
};
use kernel::{
    new_spinlock_bh,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        SpinLockBh,
        SpinLockBhGuard, //
    }, //
};

/// The connections of a link group.
pub(crate) type Connections<H> = Table<Connection<H>>;

struct State<H: Host> {
    transport: Transport<Notice<H>>,
    /// There until it is closed.
    socket: Option<H::Socket>,
    /// A link takes itself away before it ends, so this is never its last reference.
    link: Option<Arc<Polled<H>>>,
    /// The link has it in a lane, or is about to.
    is_ready: bool,
    in_flight: u32,
    /// There while the socket waits. Once no more than this many bytes are unsent, only a
    /// completion can end the wait, so the link asks for an interrupt.
    awaited: Option<u64>,
    /// Memory was refused, so it takes no more until something has been delivered.
    is_short: bool,
    /// It has written or sent since the last trim.
    is_active: bool,
    rhythm: Rhythm,
}

type Guard<'a, H> = SpinLockBhGuard<'a, State<H>>;

impl<H: Host> State<H> {
    fn is_on(&self, link: &Link<H>) -> bool {
        (self.link.as_ref()).is_some_and(|own| core::ptr::eq::<Link<H>>(&***own, link))
    }

    /// Ends the socket's wait, and returns the socket if it was waiting.
    fn take_waiter(&mut self) -> Option<H::Socket> {
        self.awaited.take().and_then(|_| self.socket.clone())
    }

    fn leave_link(&mut self) {
        if let Some(link) = self.link.take() {
            link.gathering.leave(&mut self.rhythm);
        }
        (self.is_ready, self.rhythm) = (false, Rhythm::default());
    }
}

#[pin_data]
pub(crate) struct Connection<H: Host> {
    token: u32,
    table: Arc<Connections<H>>,
    /// What counts against the send buffer's limit, for a look without the lock.
    buffered: Atomic<u64>,
    #[pin]
    state: SpinLockBh<State<H>>,
}

impl<H: Host> Connection<H> {
    /// Makes a connection that takes the messages for `token`, about an RMB of that size. Sleeps.
    pub(crate) fn open(
        socket: H::Socket,
        table: &Arc<Connections<H>>,
        token: u32,
        rmb: Rmb,
    ) -> Result<Arc<Self>> {
        let state = State {
            transport: Transport::new(rmb)?,
            socket: Some(socket),
            link: None,
            is_ready: false,
            in_flight: 0,
            awaited: None,
            is_short: false,
            is_active: false,
            rhythm: Rhythm::default(),
        };
        let connection = pin_init!(Self {
            token,
            table: table.clone(),
            buffered: Atomic::new(0),
            state <- new_spinlock_bh!(state, "smc_wr::Connection::state"),
        });
        let connection = Arc::pin_init(connection, GFP_KERNEL)?;
        table.insert(token, connection.clone())?;
        Ok(connection)
    }

    /// Has it send on `link` from now on, once `prepare` has said where to.
    pub(crate) fn attach(
        self: &Arc<Self>,
        link: Option<&Arc<Polled<H>>>,
        prepare: impl FnOnce(&mut Transport<Notice<H>>),
    ) {
        let tx = link.map(|link| link.tx.lock());
        let mut state = self.state.lock();
        prepare(&mut state.transport);
        self.account(&mut state);
        state.leave_link();
        let (Some(link), Some(mut tx), Some(_)) = (link, tx, &state.socket) else {
            return;
        };
        if tx.ended {
            // The host ignores a failure while it is setting the link up, so report it again.
            return link.host.link_down();
        }
        state.link = Some(link.clone());
        if state.transport.has_work() {
            state.is_ready = true;
            drop(state);
            link.offer_locked(&mut tx, Some(self.clone()), None);
        }
    }

    /// Drops all that is unsent, and lets go of the socket.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.transport.sender.abandon();
        self.account(&mut state);
        state.leave_link();
        let socket = state.socket.take();
        drop(state);
        if socket.is_some() {
            self.table.remove(self.token);
        }
    }

    /// Returns freed pages to the socket's account. Must follow each change to the send buffer.
    #[inline(always)]
    fn account(&self, state: &mut State<H>) {
        let sender = &mut state.transport.sender;
        let buffered = if state.is_short {
            u64::MAX
        } else {
            sender.undelivered()
        };
        self.buffered.store(buffered, Relaxed);
        if state.in_flight == 0 {
            sender.buffer.notify(Position::MAX);
        }
        if let (pages @ 1.., Some(socket)) = (sender.buffer.take_freed(), &state.socket) {
            socket.uncharge(pages);
        }
    }

    /// Has the link ask for what there is to send: at once, unless a `write` may wait.
    #[inline(always)]
    fn offer(self: &Arc<Self>, mut state: Guard<'_, H>, write: Option<Write>) {
        let Some(link) = state.link.clone() else {
            return;
        };
        let was_ready = replace(&mut state.is_ready, true);
        drop(state);
        link.offer((!was_ready).then(|| self.clone()), write);
    }

    /// Applies `change`, and sends at once whatever there is then.
    fn send(self: &Arc<Self>, change: impl FnOnce(&mut Transport<Notice<H>>)) {
        let mut state = self.state.lock();
        change(&mut state.transport);
        if state.transport.has_work() {
            self.offer(state, None);
        }
    }

    /// Sends what is corked or held.
    pub(crate) fn push(self: &Arc<Self>) {
        self.send(|transport| transport.sender.push());
    }

    /// Sends its state, with the flags that say how it ends.
    pub(crate) fn tell(self: &Arc<Self>, ending: Flags) {
        self.send(|transport| transport.tell(ending));
    }

    /// Starts no more writes, since the peer has taken its RMB back. Those that have been started
    /// reach the device before the link's next LLC message.
    pub(crate) fn revoke(self: &Arc<Self>) {
        self.send(|transport| transport.sender.lose_target());
        self.account(&mut self.state.lock());
    }

    /// Notes that `task` has read up to `cursor`; see [`Transport::consume`].
    pub(crate) fn consume(self: &Arc<Self>, cursor: Cursor, needs_more: bool, task: Task) {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        if let Some(link) = &state.link {
            link.gathering.read(&mut state.rhythm, task);
        }
        if state.transport.consume(cursor, needs_more) {
            self.offer(guard, None);
        }
    }

    /// Notes that `task` has found nothing to read, and so will not write for a while.
    pub(crate) fn pause(&self, task: Task) {
        if !self.table.has_holds() {
            return;
        }
        let state = self.state.lock();
        let link = state.link.as_ref().filter(|l| l.gathering.paused(task));
        let link = link.cloned();
        drop(state);
        if let Some(link) = link {
            link.send_held_for(task);
        }
    }

    /// Has the socket told of progress. See [`State::awaited`] for `unsent`.
    #[cold]
    fn wake_later(&self, mut state: Guard<'_, H>, unsent: u64) {
        if state.awaited >= Some(unsent) {
            return;
        }
        state.awaited = Some(unsent);
        let awaits = state.in_flight != 0 && state.transport.sender.unsent() <= unsent;
        let link = state.link.clone().filter(|_| awaits || state.is_ready);
        drop(state);
        match link {
            Some(link) if awaits => link.expedite(&mut link.tx.lock()),
            Some(link) => link.offer(None, None),
            None => (),
        }
    }

    /// Ends the stream, and returns whether the peer has all the data.
    ///
    /// The close must wait for that, since a failover may not write after a close. Meanwhile the
    /// peer is told that no more data will come, so that its reader sees the end at once.
    pub(crate) fn finish(self: &Arc<Self>) -> bool {
        self.send(|transport| {
            if transport.sender.undelivered() != 0 && !transport.sender.is_ending() {
                transport.tell(Flags::DONE_WRITING);
            }
        });
        self.is_delivered()
    }

    /// Returns whether the peer has all the data.
    pub(crate) fn is_delivered(&self) -> bool {
        let state = self.state.lock();
        let is_delivered = state.transport.sender.undelivered() == 0;
        if !is_delivered {
            self.wake_later(state, 0);
        }
        is_delivered
    }

    /// Returns whether none of its messages is in flight or yet to be made.
    pub(crate) fn is_quiet(&self) -> bool {
        let state = self.state.lock();
        let is_quiet = state.in_flight == 0 && !state.is_ready;
        if !is_quiet {
            self.wake_later(state, u64::MAX);
        }
        is_quiet
    }

    /// See [`Sender::outstanding`](crate::conn::send::Sender::outstanding).
    pub(crate) fn outstanding(&self) -> u64 {
        let mut state = self.state.lock();
        let outstanding = state.transport.sender.outstanding();
        self.account(&mut state);
        if outstanding != 0 {
            self.wake_later(state, 0);
        }
        outstanding
    }

    pub(crate) fn look<T>(&self, look: impl FnOnce(&Transport<Notice<H>>) -> T) -> T {
        look(&self.state.lock().transport)
    }

    /// Takes its turn on `link`.
    pub(super) fn serve(self: &Arc<Self>, link: &Link<H>, outlet: &mut Outlet<'_, H>) -> Served {
        let state = &mut *self.state.lock();
        if !state.is_on(link) {
            return Served::Done;
        }
        let served = outlet.pull(self, &mut state.transport, &mut state.in_flight);
        (state.is_ready, state.is_active) = (served != Served::Done, true);

        let sender = &state.transport.sender;
        if state.awaited.is_some_and(|most| sender.unsent() <= most)
            || sender.buffer.has_notice_within(Position::MAX)
        {
            outlet.await_all();
        }
        served
    }

    /// Notes the end of a message on `link`, with its `mark` if it has arrived. Returns the socket
    /// if that is to be told.
    #[inline(always)]
    pub(super) fn completed(&self, link: &Link<H>, mark: Option<Mark>) -> Option<H::Socket> {
        let mut state = self.state.lock();
        state.in_flight -= 1;
        if let Some(mark) = mark.filter(|_| state.is_on(link)) {
            state.transport.sender.complete(mark);
            state.is_short = false;
        }
        self.account(&mut state);
        state.take_waiter()
    }

    /// Takes a message that came on `link`, and returns how patient the connection is.
    pub(super) fn receive(self: &Arc<Self>, link: &Polled<H>, cdc: &Cdc) -> Patience {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        if state.is_on(link) {
            state.transport.peer_has_moved();
        }
        let transport = &mut state.transport;
        let (serial, [read, ..]) = (transport.news().serial, transport.sender.positions());
        let outcome = transport.receive(cdc, link.key());
        let news = transport.news();
        let has_progressed = transport.sender.positions()[0] != read;
        let has_work = transport.has_work() && !state.is_ready;

        let patience = match (outcome, &state.link) {
            (Ok(true), Some(own)) => own.gathering.arrived(&mut state.rhythm),
            _ => 0,
        };
        state.is_short &= !has_progressed;
        self.account(state);
        let waiter = has_progressed.then(|| state.take_waiter()).flatten();
        let socket = state.socket.as_ref();
        let socket = (socket.filter(|_| news.serial != serial || outcome.is_err())).cloned();
        match has_work {
            true => self.offer(guard, None),
            false => drop(guard),
        }

        if let Some(socket) = socket {
            socket.arrived(news, link.id());
            if outcome.is_err() {
                socket.reset();
            }
        }
        if let Some(socket) = waiter {
            socket.progressed();
        }
        patience
    }

    /// Stops using `link`, which has ended.
    pub(super) fn leave(&self, link: &Link<H>) {
        let mut state = self.state.lock();
        if state.is_on(link) {
            state.leave_link();
            let waiter = state.take_waiter();
            drop(state);
            waiter.inspect(|socket| socket.progressed());
        }
    }

    /// Resets it if a failover has lost a message, and `trims` the buffer if it is idle on `link`.
    ///
    /// Returns whether it has been active there since the last trim.
    pub(super) fn inspect(self: &Arc<Self>, link: &Link<H>, trims: bool) -> bool {
        let mut state = self.state.lock();
        let is_here = state.is_on(link);
        let is_active = is_here && state.is_active;
        if is_here && trims && !take(&mut state.is_active) {
            state.transport.sender.forget_done();
            state.transport.sender.buffer.shrink();
            self.account(&mut state);
        }
        let settled = (is_here && !link.host.is_draining()).then(|| link.key());
        let lost = state.transport.check_order(settled).err();
        let socket = lost.and_then(|_| state.socket.clone());
        let has_ending = settled.is_some() && state.transport.peer_has_moved();
        // A reader can wait for more without saying so, by asking FIONREAD again and again.
        match state.transport.unblock_peer() || has_ending {
            true => self.offer(state, None),
            false => drop(state),
        }
        socket.inspect(|socket| socket.reset());
        is_active
    }
}
