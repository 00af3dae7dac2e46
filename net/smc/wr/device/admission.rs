// SPDX-License-Identifier: GPL-2.0

//! Which devices can carry SMC-R.

use crate::sizes::{
    Sizes,
    SEND_SEGMENTS, //
};
use kernel::{
    fmt,
    ib::Capabilities, //
};

/// What SMC-R needs and a device does not have. It prints as a list.
pub(crate) struct Lacks([(bool, &'static str); 6]);

impl Lacks {
    /// Returns `None` for a device that will do.
    pub(crate) fn of(device: &Capabilities) -> Option<Self> {
        let needs = [
            (device.kernel_verbs, "kernel verbs"),
            (device.roce, "RoCE"),
            (device.fast_registration, "fast memory registration"),
            (device.max_send_segments >= SEND_SEGMENTS, "two send SGEs"),
            (device.max_recv_segments >= 1, "a receive SGE"),
            (Sizes::smallest_fits(device), "room for a link's queues"),
        ];
        needs.iter().any(|(met, _)| !met).then_some(Self(needs))
    }
}

impl fmt::Display for Lacks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for (_, need) in self.0.iter().filter(|(met, _)| !met) {
            write!(f, "{separator}{need}")?;
            separator = ", ";
        }
        Ok(())
    }
}
