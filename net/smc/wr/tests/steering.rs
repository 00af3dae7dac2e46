// SPDX-License-Identifier: GPL-2.0

use crate::device::steering::Steering;
use kernel::prelude::*;

#[kunit_tests(smc_wr_steering)]
mod tests {
    use super::*;

    #[test]
    fn links_fill_the_vectors_by_their_shares() -> Result {
        let mut steering = Steering::new(3)?;
        assert_eq!(steering.table(), [0, 1, 2, 0]);
        assert_eq!(steering.pick(|vector| usize::from(vector != 1)), 1);

        steering.set(&[2, 1, 2, 2])?;
        let mut links = [0; 3];
        for _ in 0..8 {
            let vector = steering.pick(|vector| links[vector as usize]);
            links[vector as usize] += 1;
        }
        assert_eq!(links, [0, 2, 6]);
        Ok(())
    }

    #[test]
    fn a_bad_steering_table_changes_nothing() -> Result {
        let mut steering = Steering::new(2)?;
        assert_eq!(steering.set(&[]), Err(EINVAL));
        assert_eq!(steering.set(&[0, 1, 0]), Err(EINVAL));
        assert_eq!(steering.set(&[0; 512]), Err(EINVAL));
        assert_eq!(steering.set(&[0, 2]), Err(ERANGE));
        assert_eq!(steering.table(), [0, 1]);
        Ok(())
    }
}
