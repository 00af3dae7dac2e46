// SPDX-License-Identifier: GPL-2.0

//! Work completions.

use super::{
    request_id::RequestId,
    QpKey, //
};
use crate::{
    bindings,
    fmt,
    prelude::*, //
};

/// A device's word that it has finished with a request.
///
/// Only [`Cq::poll`](super::Cq::poll) makes one, and a queue consumes it, so it gives a buffer
/// back once. The direction comes from the request's id: the opcode of a failed completion is
/// undefined, and is never read.
pub enum Completion {
    /// For a [`MessageQueue`](super::MessageQueue).
    Send(SendCompletion),
    /// For a [`RecvRing`](super::RecvRing).
    Recv(RecvCompletion),
}

impl Completion {
    #[inline]
    pub(super) fn decode(wc: &bindings::ib_wc) -> Self {
        // SAFETY: Requests are posted with `wr_id`, and any bits are a valid `u64`.
        let id = RequestId(unsafe { wc.__bindgen_anon_1.wr_id });
        let status = Status(wc.status);

        if id.is_recv() {
            Self::Recv(RecvCompletion {
                id,
                status,
                len: wc.byte_len,
                qp: QpKey(wc.qp.addr()),
                source_qp: wc.src_qp,
            })
        } else {
            Self::Send(SendCompletion { id, status })
        }
    }
}

/// The completion of a request on a send queue, and so of all the requests before it.
pub struct SendCompletion {
    pub(super) id: RequestId,
    pub(super) status: Status,
}

/// The completion of a receive request.
pub struct RecvCompletion {
    pub(super) id: RequestId,
    pub(super) status: Status,
    /// Undefined unless `status` is success.
    pub(super) len: u32,
    qp: QpKey,
    source_qp: u32,
}

impl RecvCompletion {
    /// Returns the QP that, by the device's word, took the receive. It may be gone by now.
    #[inline]
    pub fn qp(&self) -> QpKey {
        self.qp
    }

    /// Returns the number of the QP that sent a datagram. It means nothing on other transports.
    #[inline]
    pub fn source_qp(&self) -> Option<u32> {
        self.status.is_success().then_some(self.source_qp)
    }
}

/// Why a queue refused a completion. The queue is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unexpected {
    /// It matches no request that the device holds for this queue.
    Unknown,
    /// The completion of an earlier request is missing.
    OutOfOrder,
}

impl From<Unexpected> for Error {
    #[inline]
    fn from(_: Unexpected) -> Self {
        EPROTO
    }
}

/// How a request ended.
///
/// # Examples
///
/// ```
/// use kernel::ib::Status;
///
/// assert!(Status::SUCCESS.is_success());
/// assert!(!Status::FLUSHED.is_success());
/// assert_eq!(Status::NAMES[Status::FLUSHED.index()], "flushed");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(bindings::ib_wc_status);

macro_rules! statuses {
    ($($raw:ident => $name:literal,)*) => {
        impl Status {
            /// Names that are fit for counters, by [`Status::index`].
            pub const NAMES: [&'static str; Self::UNKNOWN + 1] = {
                let mut names = ["unknown"; Self::UNKNOWN + 1];
                $(names[macros::paste!(bindings::[<ib_wc_status_IB_WC_ $raw>]) as usize] = $name;)*
                names
            };
        }
    };
}

statuses! {
    SUCCESS => "success",
    LOC_LEN_ERR => "local_length",
    LOC_QP_OP_ERR => "local_qp_operation",
    LOC_EEC_OP_ERR => "local_eec_operation",
    LOC_PROT_ERR => "local_protection",
    WR_FLUSH_ERR => "flushed",
    MW_BIND_ERR => "memory_management",
    BAD_RESP_ERR => "bad_response",
    LOC_ACCESS_ERR => "local_access",
    REM_INV_REQ_ERR => "remote_invalid_request",
    REM_ACCESS_ERR => "remote_access",
    REM_OP_ERR => "remote_operation",
    RETRY_EXC_ERR => "retries_exceeded",
    RNR_RETRY_EXC_ERR => "rnr_retries_exceeded",
    LOC_RDD_VIOL_ERR => "local_rdd_violation",
    REM_INV_RD_REQ_ERR => "remote_invalid_rd_request",
    REM_ABORT_ERR => "remote_abort",
    INV_EECN_ERR => "invalid_eec_number",
    INV_EEC_STATE_ERR => "invalid_eec_state",
    FATAL_ERR => "fatal",
    RESP_TIMEOUT_ERR => "response_timeout",
    GENERAL_ERR => "general",
}

impl Status {
    /// The request was carried out.
    pub const SUCCESS: Self = Self(bindings::ib_wc_status_IB_WC_SUCCESS);
    /// The QP was in the error state. The request may or may not have been carried out.
    pub const FLUSHED: Self = Self(bindings::ib_wc_status_IB_WC_WR_FLUSH_ERR);
    /// A message did not fit its buffer.
    pub const LOCAL_LENGTH: Self = Self(bindings::ib_wc_status_IB_WC_LOC_LEN_ERR);
    /// The peer refused a key, an address or a length.
    pub const REMOTE_ACCESS: Self = Self(bindings::ib_wc_status_IB_WC_REM_ACCESS_ERR);

    const UNKNOWN: usize = bindings::ib_wc_status_IB_WC_GENERAL_ERR as usize + 1;

    /// Returns whether the request was carried out. After anything else, give an RC QP up: as a
    /// rule the device has put it in the error state, but hns has one error that does not.
    #[inline]
    pub fn is_success(self) -> bool {
        self == Self::SUCCESS
    }

    /// Returns an index into [`Status::NAMES`]. Values that the kernel has no name for share one.
    #[inline]
    pub fn index(self) -> usize {
        (self.0 as usize).min(Self::UNKNOWN)
    }

    /// Returns the `enum ib_wc_status`.
    #[inline]
    pub fn as_raw(self) -> bindings::ib_wc_status {
        self.0
    }
}

impl fmt::Display for Status {
    #[inline]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: `ib_wc_status_msg()` returns a static C string for every value.
        unsafe { CStr::from_char_ptr(bindings::ib_wc_status_msg(self.0)) }.fmt(f)
    }
}

#[macros::kunit_tests(rust_ib_completion)]
mod tests {
    use super::{super::request_id::QueueId, *};

    #[test]
    fn direction_ignores_the_opcode() -> Result {
        let mut wc: bindings::ib_wc = pin_init::zeroed();
        wc.status = Status::FLUSHED.0;

        wc.opcode = bindings::ib_wc_opcode_IB_WC_RECV;
        wc.__bindgen_anon_1.wr_id = QueueId::for_sends()?.request(7).0;
        assert!(matches!(Completion::decode(&wc), Completion::Send(_)));

        wc.opcode = bindings::ib_wc_opcode_IB_WC_SEND;
        wc.__bindgen_anon_1.wr_id = QueueId::for_receives()?.request(7).0;
        assert!(matches!(Completion::decode(&wc), Completion::Recv(_)));
        Ok(())
    }

    #[test]
    fn every_status_has_a_name_of_its_own() {
        for (index, name) in Status::NAMES.iter().enumerate() {
            assert_eq!(Status::NAMES.iter().position(|n| n == name), Some(index));
        }
        assert_eq!(Status::NAMES[Status(u32::MAX).index()], "unknown");
    }
}
