// SPDX-License-Identifier: GPL-2.0

//! What a network namespace remembers of its peers and services.
//!
//! A connection is better off on TCP if its handshake would fail ([`failure`]), or would cost more
//! than it saves ([`service`]). Both are learnt from earlier connections, and kept in a [`table`]
//! that is bounded and forgets. So is the size of RMB that a service needs ([`rmb`]). Nothing here
//! reads a clock or takes a lock.

pub(crate) mod failure;
pub(crate) mod reason;
pub(crate) mod rmb;
pub(crate) mod service;
pub(crate) mod table;

use failure::Failure;
use kernel::prelude::*;
use reason::{
    Outcome,
    Reason, //
};
use service::{
    Service,
    Usage, //
};
use table::{
    Address,
    Key,
    Millis,
    Table, //
};

/// One connection's dealings with the tables. Its socket keeps this.
#[derive(Clone, Copy, Default)]
pub(crate) struct Contact {
    pub(crate) key: Key,
    /// Why this end keeps it on TCP.
    pub(crate) tcp_reason: Option<Reason>,
    /// It is the one that tries SMC after a pause.
    pub(crate) probes: bool,
    /// It counts for its key, and on a server for its port, and so its end must too.
    pub(crate) counted: bool,
    pub(crate) counted_for_port: bool,
    pub(crate) opened: Millis,
}

/// An entry, as the operator sees it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    pub(crate) key: Key,
    pub(crate) reason: Reason,
    /// This end would keep a new connection on TCP.
    pub(crate) on_tcp: bool,
    pub(crate) pause_left: Millis,
    pub(crate) failures: u32,
    pub(crate) opened: u32,
    pub(crate) short: u32,
}

/// What each decision depends on, besides the past.
#[derive(Clone, Copy)]
pub(crate) struct Present {
    pub(crate) now: Millis,
    pub(crate) short_on_tcp: bool,
}

pub(crate) struct Peers {
    /// Of a host's RoCE, and of servers that we called.
    failures: Table<Failure>,
    /// Servers that we call, our ports, and each caller of those.
    services: Table<Service>,
    pub(crate) rmbs: rmb::Sizes,
}

impl Peers {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            failures: Table::new()?,
            services: Table::new()?,
            rmbs: rmb::Sizes::new()?,
        })
    }

    /// Decides whether a client offers SMC, or a server takes up a proposal.
    pub(crate) fn begin(&mut self, key: Key, present: Present) -> Contact {
        let now = present.now;
        let mut pause = |key| self.failures.get(key, now)?.verdict(now);
        let tcp_reason = pause(key.host()).or_else(|| pause(key)).or_else(|| {
            // By now a server has paid for much of the handshake; see `withholds`.
            let may_hold = present.short_on_tcp && !key.is_server;
            let service = may_hold.then(|| self.services.get(key, now))??;
            service.is_on_tcp(now).then_some(Reason::SHORT)
        });

        let mut probes = false;
        if tcp_reason.is_none() {
            self.with_failures(key, now, |failure| {
                failure.begin_probe(now);
                probes = true;
            });
        }
        Contact {
            key,
            tcp_reason,
            probes,
            ..Contact::default()
        }
    }

    /// Decides whether a server leaves the offer in a SYN unanswered.
    pub(crate) fn withholds(&mut self, port: u16, present: Present) -> bool {
        let service = self.services.get(Key::listener(port), present.now);
        present.short_on_tcp && service.is_some_and(|service| service.withhold(present.now))
    }

    /// Learns how a handshake ended. Returns a truer reason for its fallback, if there is one.
    pub(crate) fn settle(
        &mut self,
        contact: &mut Contact,
        outcome: Outcome,
        present: Present,
    ) -> Option<Reason> {
        let (key, now) = (contact.key, present.now);
        self.end_probe(contact, now);
        (contact.counted, contact.counted_for_port) = (false, false);
        contact.opened = now;

        match (outcome, contact.tcp_reason) {
            (_, Some(Reason::SHORT)) => {
                contact.counted = self.count(key, now);
                return contact.tcp_reason;
            }
            (_, Some(_)) => return contact.tcp_reason,
            (Outcome::SmcR | Outcome::SmcD, _) => {
                self.failures.remove(key.host());
                self.failures.remove(key);
                if outcome == Outcome::SmcR && present.short_on_tcp {
                    contact.counted = self.count(key, now);
                    contact.counted_for_port =
                        key.is_server && self.count(Key::listener(key.port), now);
                }
            }
            (Outcome::NoOffer, _) => {
                self.failures.remove(key);
                let is_short = present.short_on_tcp && self.explain_no_offer(contact, now);
                return is_short.then_some(Reason::SHORT);
            }
            (Outcome::RoceFailed, _) => self.fail(key.host(), Reason::ROCE_BROKEN, now),
            (Outcome::RocePaused, _) => {
                if let Some(failure) = self.failures.get_or_insert(key.host(), now) {
                    failure.follow_peer(now);
                }
            }
            (Outcome::Silent, _) => self.fail(key, Reason::KNOWN_SILENT, now),
            (Outcome::NotSmc, _) => self.fail(key, Reason::KNOWN_NOT_SMC, now),
            (Outcome::Other, _) => (),
        }
        None
    }

    /// Learns what a connection carried. It may never have been settled.
    pub(crate) fn close(&mut self, contact: &mut Contact, usage: Usage, now: Millis) {
        self.end_probe(contact, now);
        let lifetime = now.saturating_sub(contact.opened);
        for (counted, key) in [
            (&mut contact.counted, contact.key),
            (
                &mut contact.counted_for_port,
                Key::listener(contact.key.port),
            ),
        ] {
            if core::mem::take(counted) {
                if let Some(service) = self.services.get(key, now) {
                    service.close(usage, lifetime, now);
                }
            }
        }
    }

    /// Returns the first record from `position` on, and its position.
    pub(crate) fn record(&self, position: usize, present: Present) -> Option<(usize, Record)> {
        let now = present.now;
        let failures = self.failures.iter_from(position, now);
        let failures = failures.map(|(at, key, failure)| (at, failure.record(key, now)));
        let services = self
            .services
            .iter_from(position.saturating_sub(table::CAPACITY), now)
            .filter(|_| present.short_on_tcp)
            .filter_map(|(at, key, service)| {
                Some((table::CAPACITY + at, service.record(key, now)?))
            });
        Iterator::chain(failures, services).next()
    }

    /// Forgets one peer, or everything.
    pub(crate) fn forget(&mut self, address: Option<Address>) {
        let is_meant = |key: Key| address.is_none_or(|address| key.address == address);
        self.failures.remove_if(is_meant);
        self.services.remove_if(is_meant);
        self.rmbs.forget(is_meant);
    }

    fn with_failures(&mut self, key: Key, now: Millis, mut change: impl FnMut(&mut Failure)) {
        for key in [key.host(), key] {
            if let Some(failure) = self.failures.get(key, now) {
                change(failure);
            }
        }
    }

    /// A probe that proves nothing, as to a port without SMC, must not use up the turn.
    fn end_probe(&mut self, contact: &mut Contact, now: Millis) {
        if core::mem::take(&mut contact.probes) {
            self.with_failures(contact.key, now, Failure::end_probe);
        }
    }

    fn fail(&mut self, key: Key, reason: Reason, now: Millis) {
        if let Some(failure) = self.failures.get_or_insert(key, now) {
            failure.fail(reason, now);
        }
    }

    fn count(&mut self, key: Key, now: Millis) -> bool {
        let service = self.services.get_or_insert(key, now);
        service.map(|service| service.open(now)).is_some()
    }

    /// Whether a connection most likely had no offer for being short. If so, it is counted.
    ///
    /// A port counts only as many as it has itself turned away. Clients that stay on TCP of their
    /// own accord cost it nothing, and must not keep the others from SMC-R.
    fn explain_no_offer(&mut self, contact: &mut Contact, now: Millis) -> bool {
        let (key, mut was_withheld) = (contact.key, false);
        if key.is_server {
            if let Some(port) = self.services.get(Key::listener(key.port), now) {
                was_withheld = port.has_withheld(now);
                contact.counted_for_port = was_withheld && port.open_withheld(now);
            }
        }
        if let Some(service) = self.services.get(key, now).filter(|s| s.tends_short()) {
            service.open(now);
            contact.counted = true;
        }
        was_withheld || contact.counted
    }
}
