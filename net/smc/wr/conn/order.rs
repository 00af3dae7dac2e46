// SPDX-License-Identifier: GPL-2.0

//! The order of received messages, across a failover.
//!
//! The peer's first message on the new link names one that we must have had. That may still be in
//! the old link's CQ, so what follows it is parked. If it never comes its data may be missing too,
//! although the device has acknowledged it, and the connection is reset (RFC 7609, 4.6.1).

use super::cdc::{
    precedes,
    Cdc,
    Flags, //
};
use kernel::time::{
    Delta,
    Instant,
    Monotonic, //
};

/// How long a missing message is waited for, if its link does not end first.
pub(crate) const LONGEST_GAP: Delta = Delta::from_secs(10);

/// How long it is waited for in any case, since the peer can leave a link before we know of that.
const SHORTEST_GAP: Delta = Delta::from_millis(100);

/// Tells a link from the others of its group.
pub(crate) type LinkId = usize;

struct Gap {
    missing: u16,
    /// On which the validation came.
    link: LinkId,
    since: Instant<Monotonic>,
    /// The latest that came after it, which repeats all that the others said.
    parked: Option<Cdc>,
    /// Another failover has left a second gap. Filling that one would not vouch for this.
    is_final: bool,
}

#[derive(Default)]
pub(crate) struct Order {
    last: u16,
    gap: Option<Gap>,
}

impl Order {
    /// Returns whether `cdc` counts now. If so, [`Order::unpark`] may have the next.
    pub(crate) fn admit(&mut self, cdc: &Cdc, link: LinkId) -> bool {
        if cdc.flags.has(Flags::VALIDATION) {
            self.validate(cdc.sequence, link);
            return false;
        }
        if precedes(cdc.sequence, self.last) {
            return false;
        }
        if let Some(gap) = &mut self.gap {
            if gap.is_final || link == gap.link || precedes(gap.missing, cdc.sequence) {
                gap.park(*cdc);
                return false;
            }
        }
        self.last = cdc.sequence;
        true
    }

    /// Returns what was parked until the message that was just admitted.
    pub(crate) fn unpark(&mut self) -> Option<Cdc> {
        let parked = self.gap.take_if(|gap| gap.missing == self.last)?.parked?;
        (!precedes(parked.sequence, self.last)).then(|| {
            self.last = parked.sequence;
            parked
        })
    }

    #[cold]
    fn validate(&mut self, named: u16, link: LinkId) {
        if !precedes(self.last, named) {
            return;
        }
        let gap = self.gap.get_or_insert_with(|| Gap {
            missing: named,
            link,
            since: Instant::now(),
            parked: None,
            is_final: false,
        });
        gap.link = link;
        // What is parked says nothing that the first missing message does not vouch for.
        let is_parked = gap
            .parked
            .is_some_and(|parked| !precedes(parked.sequence, named));
        gap.is_final |= named != gap.missing && !(is_parked && precedes(gap.missing, named));
    }

    /// Returns whether a message is missing for good. The links before `settled` have ended.
    pub(crate) fn has_lost(&self, settled: Option<LinkId>) -> bool {
        self.gap.as_ref().is_some_and(|gap| {
            gap.is_final
                || (settled == Some(gap.link) && gap.since.elapsed() >= SHORTEST_GAP)
                || gap
                    .parked
                    .is_some_and(|parked| parked.flags.has(Flags::ABORTED))
                || gap.since.elapsed() >= LONGEST_GAP
        })
    }

    pub(crate) fn last(&self) -> u16 {
        self.last
    }
}

impl Gap {
    #[cold]
    fn park(&mut self, mut cdc: Cdc) {
        if (self.parked).is_some_and(|parked| precedes(cdc.sequence, parked.sequence)) {
            return;
        }
        // Only the urgent mark is not repeated.
        if let Some(earlier) = self.parked.filter(|parked| parked.produced == cdc.produced) {
            cdc.flags = cdc.flags | (earlier.flags & Flags::URGENT);
        }
        self.parked = Some(cdc);
    }
}
