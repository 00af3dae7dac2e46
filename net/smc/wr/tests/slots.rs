// SPDX-License-Identifier: GPL-2.0

use super::Random;
use crate::tx::pool::{
    Indexed,
    Pool, //
};
use kernel::prelude::*;

impl Indexed for usize {
    fn index(&self) -> usize {
        *self
    }
}

#[kunit_tests(smc_wr_slots)]
mod tests {
    use super::*;

    #[test]
    fn every_slot_is_handed_out_once_lowest_first() -> Result {
        for len in [0, 1, 2, 63, 64, 65, 2048] {
            let mut pool = Pool::new(len, Ok)?;
            assert!((0..len).all(|index| pool.take() == Some(index)));
            assert_eq!(pool.take(), None);
        }
        Ok(())
    }

    #[test]
    fn a_slot_cannot_be_returned_twice() -> Result {
        let mut pool = Pool::new(1, Ok)?;
        pool.put(0);
        pool.put(7);
        assert_eq!(pool.take(), Some(0));
        assert_eq!(pool.take(), None);
        Ok(())
    }

    #[test]
    fn random_use_loses_no_slot() -> Result {
        const LEN: usize = 70;

        let mut random = Random(0x5eed);
        let (mut pool, mut held) = (Pool::new(LEN, Ok)?, KVec::new());
        for _ in 0..5_000 {
            if random.below(5) < 2 && !held.is_empty() {
                pool.put(held.remove(random.below(held.len()))?);
            } else if let Some(slot) = pool.take() {
                assert!(!held.contains(&slot));
                held.push(slot, GFP_KERNEL)?;
            } else {
                assert_eq!(held.len(), LEN);
            }
            assert_eq!(pool.in_use(), held.len());
        }
        Ok(())
    }
}
