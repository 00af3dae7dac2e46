// SPDX-License-Identifier: GPL-2.0

//! Which of a link's connections is asked for messages, and when.

use super::{
    connection::Connection,
    send::{
        Receipt,
        Tx,
        REAP_WITHIN, //
    },
    Link,
    Polled, //
};
use crate::{
    conn::{
        cdc::{
            self,
            Cdc, //
        },
        send::Mark,
        Next,
        Transport, //
    },
    gather::{
        hold::Verdict,
        Task,
        Write, //
    },
    host::{
        Host,
        Notice, //
    },
    monitor::{
        Counter,
        Counters, //
    },
    tx::{
        lanes::Lanes,
        queue::Queue,
        slots::Slots,
        Sealed,
        Slot, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    time::{
        Instant,
        Monotonic, //
    }, //
};

/// More than this is bulk data, which occupies the wire for long enough to delay others.
pub(crate) const SMALL_WRITE: u64 = 4096;

/// How a connection's turn ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Served {
    Done,
    /// It has more to send than its turn allowed.
    More,
    /// Its data could not be mapped for the device.
    Stuck,
}

/// Makes the messages of one connection's turn.
pub(super) struct Outlet<'a, H: Host> {
    queue: &'a mut Queue<Receipt<H>>,
    slots: &'a mut Slots<Receipt<H>>,
    counters: &'a mut Counters,
    may_send_bulk: bool,
}

impl<H: Host> Outlet<'_, H> {
    /// Sends what `transport` has, and at least its state. Counts the messages in `in_flight`.
    pub(super) fn pull(
        &mut self,
        connection: &Arc<Connection<H>>,
        transport: &mut Transport<Notice<H>>,
        in_flight: &mut u32,
    ) -> Served {
        let is_bulk = transport.sender.sendable() > SMALL_WRITE;
        let mut quota = match is_bulk {
            true if self.may_send_bulk => self.queue.window.quota(),
            true => 0,
            false => SMALL_WRITE,
        };
        while quota != 0 {
            let written = match self.send(connection, transport, quota, is_bulk) {
                Ok(written) => written,
                Err(served) => return served,
            };
            *in_flight += 1;
            if !transport.has_work() {
                return Served::Done;
            }
            quota = quota.saturating_sub(written.into());
        }
        Served::More
    }

    /// Fills one slot, and returns how many bytes it writes.
    // Most turns make one message. Inlined, this would make each pay for setting up a loop.
    #[inline(never)]
    fn send(
        &mut self,
        connection: &Arc<Connection<H>>,
        transport: &mut Transport<Notice<H>>,
        quota: u64,
        is_bulk: bool,
    ) -> Result<u32, Served> {
        let slot = self.queue.has_room().then(|| self.slots.data.take());
        let mut slot = slot.flatten().ok_or(Served::More)?;
        let next = transport.next(
            quota,
            #[inline(always)]
            |bytes, range, to| slot.add_write(bytes, range, to),
        );
        let sealed = match next {
            Next::State(cdc, mark) => self.seal(slot, &cdc, connection, Some(mark)),
            Next::Validation(cdc) => self.seal(slot, &cdc, connection, None),
            Next::Nothing => slot
                .seal_writes(receipt(connection, None))
                .map_err(|slot| {
                    self.slots.put(slot);
                    Served::Stuck
                })?,
        };
        let written = sealed.write_bytes();
        (self.counters).add(Counter::WriteRequests, sealed.writes().into());
        self.queue.push_data(sealed, is_bulk);
        Ok(written)
    }

    #[inline(always)]
    fn seal(
        &mut self,
        mut slot: Slot<Receipt<H>>,
        cdc: &Cdc,
        connection: &Arc<Connection<H>>,
        mark: Option<Mark>,
    ) -> Sealed<Receipt<H>> {
        if let Some(bytes) = slot.bytes().first_chunk_mut() {
            *bytes = cdc.encode();
        }
        self.counters.count(Counter::SendRequests);
        slot.seal(cdc::LEN, receipt(connection, mark))
    }

    /// Has the completions of all that was made so far raise an interrupt.
    pub(super) fn await_all(&mut self) {
        self.queue.await_all();
    }
}

fn receipt<H: Host>(connection: &Arc<Connection<H>>, mark: Option<Mark>) -> Receipt<H> {
    Receipt {
        control: H::Receipt::default(),
        data: Some((connection.clone(), mark)),
    }
}

pub(super) struct Scheduler<H: Host> {
    lanes: Lanes<Arc<Connection<H>>>,
    /// Since when a connection has been kept from its turn for want of a slot.
    starved: Option<Instant<Monotonic>>,
}

impl<H: Host> Scheduler<H> {
    pub(super) fn new(lanes: Lanes<Arc<Connection<H>>>) -> Self {
        let starved = None;
        Self { lanes, starved }
    }

    pub(super) fn is_backlogged(&self) -> bool {
        self.lanes.is_backlogged()
    }

    pub(super) fn clear(&mut self) {
        self.lanes.clear();
    }

    /// Gives turns for as long as the device takes more. The caller must post.
    pub(super) fn serve(
        &mut self,
        link: &Link<H>,
        queue: &mut Queue<Receipt<H>>,
        slots: &mut Slots<Receipt<H>>,
        counters: &mut Counters,
    ) -> Result {
        while self.lanes.has_next(queue.window.is_open()) {
            if !slots.has_data_slot() || !queue.has_room() {
                self.starved.get_or_insert_with(|| {
                    counters.count(Counter::SlotWaits);
                    Instant::now()
                });
                break;
            }
            if let Some(since) = self.starved.take() {
                link.count_slot_wait(counters, since, Ok(()));
            }
            let window = &queue.window;
            let Some(turn) = self.lanes.next(window.is_open(), !window.is_empty()) else {
                break;
            };
            let mut outlet = Outlet {
                queue,
                slots,
                counters,
                may_send_bulk: turn.is_bulk,
            };
            let served = turn.connection.serve(link, &mut outlet);
            if served != Served::Done {
                counters.count(Counter::SendBacklogged);
                self.lanes.push_again(turn.connection)?;
            }
            if served == Served::Stuck {
                break;
            }
        }
        Ok(())
    }
}

impl<H: Host> Link<H> {
    /// Takes a connection that has just become `ready`, if any, and sends all that is ready unless
    /// there is a `write` that may wait.
    #[inline(never)]
    pub(super) fn offer(self: &Polled<H>, ready: Option<Arc<Connection<H>>>, write: Option<Write>) {
        self.offer_locked(&mut self.tx.lock(), ready, write);
    }

    #[inline(always)]
    pub(super) fn offer_locked(
        self: &Polled<H>,
        tx: &mut Tx<H>,
        ready: Option<Arc<Connection<H>>>,
        write: Option<Write>,
    ) {
        // The link is about to let go of all its connections.
        if tx.ended {
            return;
        }
        let (was_ready, was_holding) = (ready.is_none(), tx.hold.is_on());
        let verdict = match write {
            Some(write) => tx.hold.offer(&self.gathering, write, was_ready),
            None => Verdict::Send,
        };
        let lanes = &mut tx.scheduler.lanes;
        let pushed = ready.map_or(Ok(()), |connection| match verdict {
            Verdict::Pass => lanes.push_past(connection),
            _ => lanes.push(connection),
        });
        match verdict {
            Verdict::Wait => (),
            Verdict::WaitFor(period) => {
                if !was_holding {
                    self.connections.note_hold(true);
                }
                self.schedule_in(period)
            }
            Verdict::Pass => self.transmit(tx),
            Verdict::Send => self.send_held(tx),
        }
        if pushed.is_err() {
            self.fail(tx, fmt!("it has too many connections"));
        }
    }

    /// Sends all that is held.
    pub(super) fn send_held(self: &Polled<H>, tx: &mut Tx<H>) {
        // Take the timer back from the hold, unless the next one is about to set it anyway.
        let expects_another = tx.hold.expects_another(&self.gathering);
        if self.end_hold(tx) && !expects_another {
            self.schedule_in(REAP_WITHIN);
        }
        self.transmit(tx);
    }

    /// Lets all that is ready go with the next post. Returns whether anything was held.
    pub(super) fn end_hold(&self, tx: &mut Tx<H>) -> bool {
        tx.scheduler.lanes.release();
        let was_holding = tx.hold.end(&self.gathering);
        if was_holding {
            self.connections.note_hold(false);
        }
        was_holding
    }

    /// Sends what was held for `task`, which has found nothing to read.
    pub(super) fn send_held_for(self: &Polled<H>, task: Task) {
        let tx = &mut *self.tx.lock();
        if tx.hold.is_on() && tx.hold.ends_with(&self.gathering, task) {
            self.send_held(tx);
        }
    }

    /// Has all that is ready sent, and all that is sent finished, as soon as can be.
    pub(super) fn expedite(self: &Polled<H>, tx: &mut Tx<H>) {
        if let Some(queue) = &mut tx.queue {
            queue.await_all();
        }
        self.send_held(tx);
    }
}
