// SPDX-License-Identifier: GPL-2.0

//! Whether a connection would notice a delay.
//!
//! Time is counted in its link's messages. One that waits behind many others, both for its answers
//! and before it gives its own, loses nothing by waiting for a few more. One that is quick on
//! either side is not kept waiting, however busy the link is.

/// How many of the link's messages passed in the shorter of a connection's last two gaps.
pub(crate) type Patience = u32;

#[derive(Default)]
pub(crate) struct Rhythm {
    /// The link's count at the connection's last message, if it has had one.
    last: Option<u32>,
    gap: u32,
    /// That message brought data, so the next write answers it.
    pub(super) owes_answer: bool,
    /// There while the link counts it as having unread data: the `era` of that count.
    pub(super) unread_in: Option<u32>,
}

impl Rhythm {
    /// Notes the link's message number `now`.
    pub(super) fn beat(&mut self, now: u32) -> Patience {
        let gap = self.last.replace(now).map_or(0, |at| now.wrapping_sub(at));
        gap.min(core::mem::replace(&mut self.gap, gap))
    }
}
