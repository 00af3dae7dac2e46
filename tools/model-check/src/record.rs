// SPDX-License-Identifier: GPL-2.0

//! The LLC messages that a link was given, and the order and the time that it is held to.

use crate::rig::LLC;
use kernel::{
    model::{
        self,
        Carried, //
    },
    time::Delta, //
};

/// A message that is owed a handler call, if the link accepts it.
struct Entry {
    number: u32,
    message: Carried,
    /// The messages that it must not pass.
    follows: Vec<u32>,
    accepted: bool,
    since: Delta,
}

#[derive(Default)]
pub(crate) struct Record {
    owed: Vec<Entry>,
    /// How much of the wire the handler calls so far account for.
    explained: usize,
}

impl Record {
    /// Returns the numbers of the unfinished messages.
    pub(crate) fn owed(&self) -> Vec<u32> {
        let found = self.owed.iter().filter(|entry| entry.accepted);
        found.map(|entry| entry.number).collect()
    }

    /// Notes a message just before it is sent.
    pub(crate) fn offer(&mut self, number: u32, message: Carried) {
        self.owed.push(Entry {
            number,
            message,
            follows: self.owed(),
            accepted: false,
            since: model::now(),
        });
    }

    pub(crate) fn answer(&mut self, number: u32, accepted: bool) {
        match (self.place_of(number), accepted) {
            (Some(place), true) => self.owed[place].accepted = true,
            (Some(place), false) => drop(self.owed.remove(place)),
            (None, _) => assert!(accepted, "a refused message had a handler call"),
        }
    }

    /// Checks a handler call against the `wire`. A message that failed may be on it too.
    ///
    /// A link is `punctual` if it has no cause to wait but its own timer.
    pub(crate) fn finish(
        &mut self,
        number: u32,
        succeeded: bool,
        wire: &[(Carried, Delta)],
        punctual: bool,
    ) {
        let place = self.place_of(number);
        let entry = (self.owed).remove(place.expect("a second handler call for a message"));
        let passed = entry.follows.iter().find(|&&n| self.place_of(n).is_some());
        assert_eq!(
            passed, None,
            "{number} passed a message that it must follow"
        );

        match self.next_on(wire) {
            Some(it) => assert!(*it == entry.message, "the wire is not as the handlers say"),
            None => assert!(!succeeded, "success for a request that was not carried out"),
        }

        let took = model::now() - entry.since;
        assert!(
            !punctual || took == Delta::ZERO,
            "{number} completed late: {took:?}"
        );
    }

    pub(crate) fn check_closed(&mut self, wire: &[(Carried, Delta)]) {
        assert_eq!(self.owed(), [], "messages had no handler call");
        assert_eq!(
            self.next_on(wire),
            None,
            "the wire carried more than was sent"
        );
    }

    fn place_of(&self, number: u32) -> Option<usize> {
        self.owed.iter().position(|e| e.number == number)
    }

    fn next_on<'a>(&mut self, wire: &'a [(Carried, Delta)]) -> Option<&'a Carried> {
        let mut rest = wire[self.explained..].iter();
        let next = rest.find(|(carried, _)| matches!(carried, Carried::Message(m) if m[0] == LLC));
        self.explained = wire.len() - rest.len();
        next.map(|(carried, _)| carried)
    }
}
