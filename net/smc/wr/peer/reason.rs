// SPDX-License-Identifier: GPL-2.0

//! How a handshake ended.

/// Why a connection uses TCP: an `SMC_CLC_DECL_*` of `smc_clc.h`, as a DECLINE carries it.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(crate) struct Reason(pub(crate) u32);

impl Reason {
    pub(crate) const LINK_TIMEOUT: Self = Self(0x0201_0000);
    pub(crate) const KEY_TIMEOUT: Self = Self(0x0203_0000);
    pub(crate) const SILENT: Self = Self(0x0205_0000);
    pub(crate) const NO_OFFER: Self = Self(0x0301_0000);
    pub(crate) const NOT_SMC: Self = Self(0x0310_0000);
    pub(crate) const PATH_MTU: Self = Self(0x0312_0000);
    pub(crate) const PEER_DECLINED: Self = Self(0x0500_0000);

    // Those that come of what we remember.
    pub(crate) const ROCE_BROKEN: Self = Self(0x0601_0000);
    pub(crate) const KNOWN_NOT_SMC: Self = Self(0x0602_0000);
    pub(crate) const KNOWN_SILENT: Self = Self(0x0603_0000);
    pub(crate) const SHORT: Self = Self(0x0604_0000);
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Outcome {
    SmcR,
    SmcD,
    /// The SYN or the SYN-ACK had no SMC option.
    NoOffer,
    /// A message over RoCE went unanswered, though TCP works.
    RoceFailed,
    /// The peer remembers such a failure, and did not try.
    RocePaused,
    /// The server did not finish the handshake, but took a plain connection.
    Silent,
    /// The server repeats the option, and does not know what it means.
    NotSmc,
    /// A fallback that was quick, or says nothing of the next connection.
    Other,
}

impl Outcome {
    /// `theirs` is the diagnosis in the peer's DECLINE, if it sent one.
    pub(crate) fn of_fallback(ours: Reason, theirs: Reason) -> Self {
        match (ours, theirs) {
            (Reason::LINK_TIMEOUT | Reason::KEY_TIMEOUT | Reason::PATH_MTU, _)
            | (
                Reason::PEER_DECLINED,
                Reason::LINK_TIMEOUT | Reason::KEY_TIMEOUT | Reason::PATH_MTU,
            ) => Self::RoceFailed,
            (Reason::PEER_DECLINED, Reason::ROCE_BROKEN) => Self::RocePaused,
            (Reason::NO_OFFER, _) => Self::NoOffer,
            (Reason::SILENT, _) => Self::Silent,
            (Reason::NOT_SMC, _) => Self::NotSmc,
            _ => Self::Other,
        }
    }
}
