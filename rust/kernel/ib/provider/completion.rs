// SPDX-License-Identifier: GPL-2.0

//! Completions, as a device reports them.

use crate::{bindings, ib::cq::MARK};
use core::{mem::MaybeUninit, ptr::NonNull};

/// Why a request failed: an `enum ib_wc_status` other than success.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Status(bindings::ib_wc_status);

impl Status {
    /// A message does not fit its receive, or a datagram exceeds the MTU.
    pub const LOCAL_LENGTH: Self = Self(bindings::ib_wc_status_IB_WC_LOC_LEN_ERR);
    /// A local segment has a bad key or address.
    pub const LOCAL_PROTECTION: Self = Self(bindings::ib_wc_status_IB_WC_LOC_PROT_ERR);
    /// The queue pair is in the error state.
    pub const FLUSHED: Self = Self(bindings::ib_wc_status_IB_WC_WR_FLUSH_ERR);
    /// A registration or an invalidation failed.
    pub const BIND: Self = Self(bindings::ib_wc_status_IB_WC_MW_BIND_ERR);
    /// The peer found the request invalid.
    pub const REMOTE_INVALID: Self = Self(bindings::ib_wc_status_IB_WC_REM_INV_REQ_ERR);
    /// The peer refused the key or the address.
    pub const REMOTE_ACCESS: Self = Self(bindings::ib_wc_status_IB_WC_REM_ACCESS_ERR);
    /// The peer failed through a fault of its own.
    pub const REMOTE_OPERATION: Self = Self(bindings::ib_wc_status_IB_WC_REM_OP_ERR);
    /// The peer never answered.
    pub const RETRIES_EXCEEDED: Self = Self(bindings::ib_wc_status_IB_WC_RETRY_EXC_ERR);
    /// The peer never had a receive.
    pub const RNR_RETRIES_EXCEEDED: Self = Self(bindings::ib_wc_status_IB_WC_RNR_RETRY_EXC_ERR);

    /// Returns the error whose value in `enum ib_wc_status` is `code`.
    pub fn from_code(code: u32) -> Option<Self> {
        (1..=bindings::ib_wc_status_IB_WC_GENERAL_ERR)
            .contains(&code)
            .then_some(Self(code))
    }
}

/// What became of a request.
#[derive(Clone, Copy)]
pub enum Outcome {
    /// A message was sent.
    Sent,
    /// An RDMA WRITE was carried out.
    Written,
    /// A region was registered.
    Registered,
    /// A region was invalidated.
    Invalidated,
    /// A message arrived.
    Received {
        /// Its length, with the routing header if there is one.
        len: u32,
        /// The number of the queue pair that sent it.
        source: u32,
        /// Whether the buffer starts with a global routing header.
        routed: bool,
    },
    /// The request failed. As on hardware, the consumer gets no valid opcode.
    Failed(Status),
}

/// Names a queue pair in its completions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct QpTag(pub(super) NonNull<bindings::ib_qp>);

// SAFETY: The pointer is only compared, and handed back to the consumer that owns it.
unsafe impl Send for QpTag {}

// SAFETY: As for `Send`.
unsafe impl Sync for QpTag {}

/// One entry of a completion queue.
#[derive(Clone, Copy)]
pub struct Completion {
    /// The consumer's name for the request.
    pub id: u64,
    /// The queue pair that the request belongs to.
    pub qp: QpTag,
    /// What became of the request.
    pub outcome: Outcome,
}

/// Which completion is to cause an interrupt.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Notify {
    /// The next error, or message that its sender marked as solicited.
    Solicited,
    /// The next of any kind.
    Next,
}

/// Proof that only [`Cq::poll`](crate::ib::Cq::poll) reads a CQ.
///
/// That follows no pointer in an entry, and each queue checks the ids that it is given.
pub(super) struct ChecksIds(());

impl ChecksIds {
    /// Returns the proof, if `cq` was made by [`Cq::new`](crate::ib::Cq::new).
    ///
    /// # Safety
    ///
    /// `cq` must be valid.
    pub(super) unsafe fn of(cq: *const bindings::ib_cq) -> Option<Self> {
        // SAFETY: The caller guarantees that `cq` is valid, and its name is set before it is made.
        (unsafe { (*cq).res.kern_name } == MARK.as_ptr()).then_some(Self(()))
    }
}

/// The array that a consumer polls into.
pub struct Completions<'a> {
    /// What is known of the queue that is being polled.
    pub(super) checks_ids: Option<ChecksIds>,
    pub(super) entries: &'a mut [MaybeUninit<bindings::ib_wc>],
    pub(super) len: usize,
}

impl Completions<'_> {
    /// Returns how many more completions fit.
    #[inline]
    pub fn room(&self) -> usize {
        self.entries.len() - self.len
    }

    #[inline]
    fn append(&mut self) -> Option<&mut bindings::ib_wc> {
        let entry = self.entries.get_mut(self.len)?;
        self.len += 1;
        Some(entry.write(bindings::ib_wc::default()))
    }

    /// Appends the completion of no request, as a faulty device would, and returns whether it did.
    ///
    /// Only a consumer that uses [`kernel::ib`](crate::ib) gets one, since that checks every id.
    /// Others take an id for a pointer.
    pub fn push_stray(&mut self) -> bool {
        // No request of that consumer has the id 0.
        self.checks_ids.is_some() && self.append().is_some()
    }

    /// Appends a completion. It is lost if there is no [`room`](Self::room).
    ///
    /// # Safety
    ///
    /// Consumers follow `id` and `qp` as pointers, and free the request's memory. So:
    ///
    /// - `id` must be that of a request that completes on this queue, and has not done so before.
    /// - `qp` must be the queue pair that took it, and must not have been destroyed.
    /// - The device must have finished with it, and with any send request before it.
    /// - The outcome must be one of such a request, with no more bytes than a receive has room for.
    #[inline]
    pub unsafe fn push(&mut self, completion: &Completion) {
        let Some(wc) = self.append() else { return };
        wc.__bindgen_anon_1.wr_id = completion.id;
        wc.qp = completion.qp.0.as_ptr();
        wc.port_num = super::device::PORT;
        wc.opcode = match completion.outcome {
            Outcome::Sent => bindings::ib_wc_opcode_IB_WC_SEND,
            Outcome::Written => bindings::ib_wc_opcode_IB_WC_RDMA_WRITE,
            Outcome::Registered => bindings::ib_wc_opcode_IB_WC_REG_MR,
            Outcome::Invalidated => bindings::ib_wc_opcode_IB_WC_LOCAL_INV,
            Outcome::Received {
                len,
                source,
                routed,
            } => {
                wc.byte_len = len;
                wc.src_qp = source;
                if routed {
                    wc.wc_flags = bindings::ib_wc_flags_IB_WC_GRH as i32;
                }
                bindings::ib_wc_opcode_IB_WC_RECV
            }
            Outcome::Failed(status) => {
                wc.status = status.0;
                bindings::ib_wc_opcode::MAX
            }
        };
    }
}

#[macros::kunit_tests(rust_ib_provider_completion)]
mod tests {
    use super::*;

    #[test]
    fn an_equal_name_proves_nothing() {
        let checks_ids = |name| {
            let mut cq: bindings::ib_cq = pin_init::zeroed();
            cq.res.kern_name = name;
            // SAFETY: `cq` is valid.
            unsafe { ChecksIds::of(&cq) }.is_some()
        };
        let copy = core::hint::black_box(MARK);
        assert!(checks_ids(MARK.as_ptr()));
        assert!(!checks_ids(copy.as_ptr()) && !checks_ids(core::ptr::null()));
    }
}
