// SPDX-License-Identifier: GPL-2.0

//! A socket with its connection, and the times that they are held to.

use crate::{
    conn::{
        cdc::{
            Cdc,
            Flags, //
        },
        cursor::Rmb,
        News, //
    },
    gather::Task,
    host::Socket,
    link::connection::{
        Connection,
        Intent, //
    },
    pattern::pattern,
    remote::Remote,
    rig::Rig,
    witness::{
        Link,
        Witness, //
    }, //
};
use kernel::{
    iov::IovIterSource,
    model::{
        self,
        Pages,
        WaitQueue, //
    },
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        Arc,
        Mutex,
        SpinLockBh, //
    },
    time::{
        Delta,
        Jiffies, //
    }, //
};
use std::{
    cell::{
        Cell,
        RefCell, //
    },
    collections::VecDeque,
    rc::Rc, //
};

/// Longer than a link may stall.
const PATIENCE: Jiffies = 40_000;

/// For how many periods data may wait while more keeps coming.
const MOST_PERIODS: i64 = 10;

pub(crate) struct Flow {
    rig: Rc<Rig>,
    pub(crate) token: u32,
    connection: RefCell<Option<Arc<Connection<Witness>>>>,
    link: RefCell<Rc<Link>>,
    pub(crate) remote: RefCell<Remote>,
    /// The socket's two locks.
    owner: Mutex<()>,
    spinlock: SpinLockBh<()>,
    sleepers: WaitQueue,
    wake_ups: Cell<u32>,
    /// Who uses it, and for how long a write may wait.
    pub(crate) task: Cell<Task>,
    pub(crate) period: Cell<Option<Delta>>,
    written: Cell<u64>,
    /// Of each write that the peer has not heard of: its end, its time, and its period.
    waiting: RefCell<VecDeque<(u64, Delta, Delta)>>,
    /// How long each of the others took.
    pub(crate) delays: RefCell<Vec<Delta>>,
    pub(crate) charged: Cell<u32>,
    /// The notices that the connection has.
    loans: Cell<u32>,
    pub(crate) news: Cell<News>,
    /// That came to a task that was busy polling.
    pub(crate) was_polled: Cell<bool>,
    pub(crate) was_reset: Cell<bool>,
    /// It takes no more writes, and the peer need not get the last ones.
    is_cut_off: Cell<bool>,
}

impl Flow {
    pub(crate) fn open(rig: &Rc<Rig>, link: Rc<Link>, token: u32) -> Rc<Self> {
        let ring = Rmb::new(rig.setup.rmb).unwrap();
        let flow = Rc::new(Self {
            rig: rig.clone(),
            token,
            connection: RefCell::default(),
            link: link.clone().into(),
            remote: Remote::new(token, ring).into(),
            owner: Mutex::new((), "a socket's lock"),
            spinlock: SpinLockBh::new((), "a socket's spinlock"),
            sleepers: WaitQueue::new("a connection's progress"),
            wake_ups: Cell::default(),
            task: token.into(),
            period: rig.setup.period.into(),
            written: Cell::default(),
            waiting: RefCell::default(),
            delays: RefCell::default(),
            charged: Cell::default(),
            loans: Cell::default(),
            news: Cell::default(),
            was_polled: Cell::default(),
            was_reset: Cell::default(),
            is_cut_off: Cell::default(),
        });
        let connection = Connection::open(Owner(flow.clone()), &rig.connections, token, ring);
        flow.connection.replace(Some(connection.unwrap()));
        let target = Some(flow.remote.borrow().target(link.qp));
        (flow.connection()).attach(Some(&link.layer()), |it| it.start(token, ring, target));
        flow
    }

    pub(crate) fn connection(&self) -> Arc<Connection<Witness>> {
        self.connection.borrow().clone().expect("a connection")
    }

    pub(crate) fn is_on(&self, link: &Link) -> bool {
        self.link.borrow().qp == link.qp
    }

    /// Its last link must have settled or closed.
    pub(crate) fn move_to(&self, link: Rc<Link>) {
        let _locked = self.spinlock.lock();
        let (layer, target) = (link.layer(), self.remote.borrow().target(link.qp));
        self.link.replace(link);
        (self.connection()).attach(Some(&layer), |it| it.fail_over(Some(target)));
    }

    fn is_lost(&self) -> bool {
        self.is_cut_off.get() || self.link.borrow().has_ended() && !self.rig.fails_over.get()
    }

    /// With a punctual link, that takes no time.
    fn wait(&self, is_over: impl Fn(&Connection<Witness>) -> bool) -> Result {
        let (connection, since) = (self.connection(), model::now());
        loop {
            let wake_ups = self.wake_ups.get();
            if is_over(&connection) {
                let took = model::now() - since;
                let is_late = self.rig.is_punctual.get() && took != Delta::ZERO;
                assert!(
                    !is_late,
                    "what a socket waited for completed late: {took:?}"
                );
                return Ok(());
            }
            self.sleepers.step();
            if self.is_lost() {
                return Err(EPIPE);
            }
            if wake_ups == self.wake_ups.get() && self.sleepers.wait_for_event(PATIENCE) == 0 {
                self.is_cut_off.set(true);
            }
        }
    }

    /// Writes `len` bytes, of which `take` is offered those that are left.
    fn send(
        &self,
        len: u32,
        is_corked: bool,
        take: impl Fn(&Arc<Connection<Witness>>, Intent, &[u8]) -> Result<u32>,
    ) -> Result {
        let _owned = self.owner.lock();
        if self.is_cut_off.get() {
            return Ok(());
        }
        let (connection, limits) = (self.connection(), self.rig.setup.limits);
        let intent = Intent {
            limits,
            task: self.task.get(),
            period: self.period.get(),
            is_corked,
            is_urgent: false,
        };
        let (end, now) = (self.written.get() + u64::from(len), model::now());
        let period = intent.period.unwrap_or_default();
        self.waiting.borrow_mut().push_back((end, now, period));
        self.rig.last_write.set(now);

        while let left @ 1.. = end - self.written.get() {
            let bytes = pattern(self.token, self.written.get(), left as usize);
            match take(&connection, intent, bytes)? {
                0 => self.wait(|it| it.is_writable(limits))?,
                taken => self.written.update(|written| written + u64::from(taken)),
            }
        }
        if is_corked {
            let mut uncorked = intent;
            uncorked.is_corked = false;
            if !connection.uncork(uncorked) {
                connection.push();
            }
        }
        Ok(())
    }

    fn copy(connection: &Arc<Connection<Witness>>, intent: Intent, bytes: &[u8]) -> Result<u32> {
        let from = &mut IovIterSource::new(bytes, bytes.len());
        connection.copy(bytes.len(), intent, |chunk, most| chunk.fill(from, most))
    }

    pub(crate) fn write(&self, len: u32) -> Result {
        self.send(len, false, Self::copy)
    }

    /// Corks the socket around a write.
    pub(crate) fn write_corked(&self, len: u32) -> Result {
        self.send(len, true, Self::copy)
    }

    /// Writes from the program's pages, which it uses again as soon as it is told that it may.
    pub(crate) fn lend(self: &Rc<Self>, len: u32) -> Result {
        self.send(len, false, |connection, intent, bytes| {
            let (left, page) = (bytes.len(), PAGE_SIZE as u32);
            let pages = Pages::new(&bytes[..left.min(6 * PAGE_SIZE)]);
            let len = (left as u32).min(6 * page);
            let starts = (0..len).step_by(PAGE_SIZE);
            let runs: Vec<_> = starts
                .map(|at| pages.lend(at..len.min(at + page)))
                .collect();
            self.loans.update(|loans| loans + 1);
            let notice = Some(Loan(self.clone(), Some(pages)));
            match connection.lend(left, intent, runs.len() as u32, runs.into_iter(), notice) {
                Err(ENOBUFS) => Self::copy(connection, intent, bytes),
                result => result,
            }
        })
    }

    /// Reads all that has come.
    pub(crate) fn read(&self) {
        let cursor = self.news.get().produced;
        self.connection().consume(cursor, false, self.task.get());
    }

    pub(crate) fn pause(&self) {
        self.connection().pause(self.task.get());
    }

    /// Waits until the peer has all that was written, and holds the connection to its word.
    pub(crate) fn flush(&self) -> Result {
        let _owned = self.owner.lock();
        if !self.is_cut_off.get() {
            self.wait(Connection::is_delivered)?;
            let announced = self.remote.borrow().announced;
            assert_eq!(announced, self.written.get(), "it is not delivered");
        }
        Ok(())
    }

    pub(crate) fn wait_until_quiet(&self) -> Result {
        self.wait(Connection::is_quiet)
    }

    /// Ends it as `close()` does.
    pub(crate) fn shut(&self) -> Result {
        self.flush()?;
        self.connection().tell(Flags::CLOSED);
        self.wait_until_quiet()?;
        let has_heard = self.remote.borrow().ending.has(Flags::CLOSED);
        assert!(has_heard || self.is_lost(), "it was quiet too soon");
        Ok(())
    }

    /// The peer takes its RMB back.
    pub(crate) fn revoke(&self) {
        let _owned = self.owner.lock();
        self.is_cut_off.set(true);
        self.connection().revoke();
    }

    /// Has the peer take a message, and returns its answer.
    pub(crate) fn carried(&self, cdc: &Cdc) -> Option<Cdc> {
        let (remote, now) = (&mut *self.remote.borrow_mut(), model::now());
        let (answer, waiting) = (remote.receive(cdc), &mut *self.waiting.borrow_mut());
        while let Some((_, since, period)) = waiting.pop_front_if(|w| w.0 <= remote.announced) {
            let (delay, idle) = (now - since, now - self.rig.last_write.get());
            let is_in_time = idle <= period && delay <= period * MOST_PERIODS;
            assert!(
                is_in_time || !self.rig.is_punctual.get(),
                "data was held too long: {delay:?}, and {idle:?} after the last write"
            );
            self.delays.borrow_mut().push(delay);
        }
        answer
    }

    /// Returns whether the peer has yet to hear of some write.
    pub(crate) fn is_waiting(&self) -> bool {
        !self.waiting.borrow().is_empty()
    }

    /// Checks it once all has come to rest.
    pub(crate) fn check_healthy(&self) {
        assert!(!self.was_reset.get(), "a healthy connection was reset");
        let connection = self.connection();
        assert!(connection.is_quiet(), "a turn or its completion was lost");
        if !self.is_cut_off.get() {
            assert!(!self.is_waiting(), "data was lost");
            assert!(connection.is_delivered(), "a completion was lost");
        }
        assert_eq!(self.loans.get(), 0, "lent pages were not given back");
    }

    pub(crate) fn close(&self) {
        self.connection.take().expect("a connection").close();
        assert_eq!(self.charged.get(), 0, "pages are still charged");
        assert_eq!(self.loans.get(), 0, "lent pages were not given back");
    }
}

pub(crate) struct Loan(Rc<Flow>, Option<Pages>);

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.loans.update(|loans| loans - 1);
        self.1.take().expect("pages").overwrite();
    }
}

#[derive(Clone)]
pub(crate) struct Owner(Rc<Flow>);

// SAFETY: All tasks run on one thread.
unsafe impl Send for Owner {}

// SAFETY: As above.
unsafe impl Send for Loan {}

impl Socket for Owner {
    type Notice = Loan;

    fn arrived(&self, news: News, napi_id: u32) {
        let flow = &self.0;
        assert!(model::in_atomic(), "news with bottom halves on");
        let _locked = flow.spinlock.lock();
        let known = flow.news.get();
        if news.serial > known.serial {
            let [known, new] = [known, news].map(|it| (it.produced.wrap, it.produced.count));
            assert!(known <= new, "later news has less data");
            flow.news.set(news);
            flow.was_polled.set(model::is_busy_polled(napi_id));
        }
    }

    fn progressed(&self) {
        let _locked = self.0.spinlock.lock();
        self.0.sleepers.step();
        self.0.wake_ups.update(|count| count + 1);
        self.0.sleepers.wake_all();
    }

    fn reset(&self) {
        let _locked = self.0.spinlock.lock();
        assert!(!self.0.was_reset.replace(true), "a second reset");
    }

    fn charge(&self, pages: u32, force: bool) -> bool {
        model::might_sleep();
        let charged = self.0.charged.get() + pages;
        let is_allowed = force || charged <= self.0.rig.setup.most_pages;
        if is_allowed {
            self.0.charged.set(charged);
        }
        is_allowed
    }

    fn uncharge(&self, pages: u32) {
        let left = self.0.charged.get().checked_sub(pages);
        (self.0.charged).set(left.expect("more was uncharged than charged"));
    }
}
