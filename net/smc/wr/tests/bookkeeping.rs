// SPDX-License-Identifier: GPL-2.0

use crate::monitor::{
    Counter,
    Counters, //
};
use kernel::{
    ib::Status,
    prelude::*,
    str::CString, //
};

/// Returns the value that netlink would give under `wanted`.
fn reported(counters: &Counters, wanted: &str) -> Option<u64> {
    counters.values().enumerate().find_map(|(index, value)| {
        let name = CString::try_from_fmt(fmt!("{}", Counters::name(index, value)?)).ok()?;
        (name.to_str() == Ok(wanted)).then_some(value)
    })
}

#[kunit_tests(smc_wr_bookkeeping)]
mod tests {
    use super::*;

    #[test]
    fn counters_wrap_and_merge() {
        let (mut total, mut link) = (Counters::new(), Counters::new());
        total.add(Counter::Polls, u64::MAX);
        link.add(Counter::Polls, 3);
        link.count_error(Status::FLUSHED);
        assert_eq!(reported(&total, "error_flushed"), None);

        total.merge(&link);
        assert_eq!(reported(&total, "polls"), Some(2));
        assert_eq!(reported(&total, "arms"), Some(0));
        assert_eq!(reported(&total, "error_flushed"), Some(1));
    }

    #[test]
    fn a_wait_is_counted_in_one_bucket() {
        let mut counters = Counters::new();
        for micros in [10, 11, 1_000_001] {
            counters.count_wait(micros);
        }
        assert_eq!(reported(&counters, "slot_wait_le_10us"), Some(1));
        assert_eq!(reported(&counters, "slot_wait_le_100us"), Some(1));
        assert_eq!(reported(&counters, "slot_wait_le_1000000us"), Some(0));
        assert_eq!(reported(&counters, "slot_wait_inf"), Some(1));
        assert_eq!(reported(&counters, "slot_wait_us"), Some(1_000_022));
    }
}
