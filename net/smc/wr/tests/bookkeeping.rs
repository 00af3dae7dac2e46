// SPDX-License-Identifier: GPL-2.0

use crate::{
    counters::{
        Counter,
        Counters, //
    },
    fifo::Fifo,
    holds::Holds, //
};
use kernel::{
    ib::Status,
    prelude::*,
    str::CString, //
};

fn has_line(counters: &Counters, line: &str) -> Result<bool> {
    let text = CString::try_from_fmt(fmt!("{}", counters))?;
    Ok(text.to_str()?.lines().any(|other| other == line))
}

#[kunit_tests(smc_wr_bookkeeping)]
mod tests {
    use super::*;

    #[test]
    fn the_pending_table_keeps_order_and_refuses_overflow() -> Result {
        let mut fifo = Fifo::new(3)?;
        for round in 0..10 {
            assert!((0..4).all(|item| fifo.push((round, item)).is_ok()));
            assert_eq!(fifo.push((round, 4)), Err((round, 4)));
            assert!((0..4).all(|item| fifo.pop() == Some((round, item))));
            assert_eq!(fifo.pop(), None);

            assert_eq!(fifo.push((0, 0)), Ok(()));
            assert_eq!(fifo.pop(), Some((0, 0)));
        }
        Ok(())
    }

    #[test]
    fn counters_wrap_and_merge() -> Result {
        let (mut total, mut link) = (Counters::new(), Counters::new());
        total.add(Counter::Polls, u64::MAX);
        link.add(Counter::Polls, 3);
        link.count_error(Status::FLUSHED);
        assert!(!has_line(&total, "error_flushed 0")?);

        total.merge(&link);
        assert!(has_line(&total, "polls 2")?);
        assert!(has_line(&total, "arms 0")?);
        assert!(has_line(&total, "error_flushed 1")?);
        Ok(())
    }

    #[test]
    fn a_closed_link_gives_no_hold() -> Result {
        for held in 0..3 {
            let holds = KBox::pin_init(Holds::new(), GFP_KERNEL)?;
            assert!((0..held).all(|_| holds.try_get()));
            holds.close();
            holds.close();
            assert!(!holds.try_get());

            (0..held).for_each(|_| holds.put());
            holds.wait();
            assert!(!holds.try_get());
        }
        Ok(())
    }
}
