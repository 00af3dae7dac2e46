// SPDX-License-Identifier: GPL-2.0

use super::Random;
use crate::{
    batching::Batcher,
    moderation::{
        Load,
        Moderation,
        Moderator, //
    },
    steering::{
        parse,
        Steering, //
    }, //
};
use kernel::prelude::*;

/// Returns a batcher with one chain in flight, that has seen `flows` connections take turns.
fn after_traffic(flows: u32) -> Batcher {
    let mut batcher = Batcher::default();
    for message in 0..128 {
        batcher.holds_back(message % flows, 64);
    }
    batcher.posted();
    batcher
}

#[kunit_tests(smc_wr_pacing)]
mod tests {
    use super::*;

    #[test]
    fn few_connections_never_wait() {
        for flows in [1, 2, 8] {
            let mut batcher = after_traffic(flows);
            assert!(!batcher.holds_back(0, 64));
        }
    }

    #[test]
    fn many_connections_share_a_chain_unless_they_write_much() {
        let mut batcher = after_traffic(64);
        assert!(!batcher.holds_back(1, 65536));
        assert!(batcher.holds_back(2, 64));
        assert!(batcher.completed());
    }

    #[test]
    fn only_many_connections_are_moderated() -> Result {
        let mut moderator = Moderator::new()?;
        let (few, many) = (after_traffic(8).flows(), after_traffic(64).flows());
        assert!((0..1000).all(|_| !moderator.sample(2, few)));
        assert!((0..1000).any(|_| moderator.sample(2, many)));
        assert!(moderator.wanted().count > 1);

        assert!(moderator.sample(2, 1));
        assert_eq!(moderator.wanted(), Moderation::default());
        Ok(())
    }

    #[test]
    fn a_cpu_that_is_often_idle_is_not_busy() {
        let mut load = Load::default();
        assert!((0..1024).all(|n| !load.sample(n % 4 == 0)));
        assert!((0..256).any(|n| load.sample(n % 5 == 0)));
        assert!((0..256).any(|_| !load.sample(true)));
    }

    #[test]
    fn no_message_waits_without_a_completion_to_come() {
        let mut random = Random(0xba7c4);
        let mut batcher = Batcher::default();
        let (mut in_flight, mut waiting, mut waited) = (0, 0, 0);

        for _ in 0..20_000 {
            let post = if in_flight > 0 && random.below(20) == 0 {
                in_flight -= 1;
                assert_eq!(batcher.completed(), waiting != 0);
                waiting != 0
            } else {
                waiting += 1;
                !batcher.holds_back(random.below(255) as u32, 64)
            };
            if post {
                batcher.posted();
                (in_flight, waiting) = (in_flight + 1, 0);
            }
            waited += waiting.min(1);
            assert!(waiting == 0 || in_flight != 0);
            assert!(waiting < 32);
        }
        assert!(waited > 1_000);
    }

    #[test]
    fn links_fill_the_vectors_by_their_shares() -> Result {
        let mut steering = Steering::new(3)?;
        assert_eq!(steering.table(), [0, 1, 2, 0]);
        assert_eq!(steering.pick(|vector| usize::from(vector != 1)), 1);

        steering.set(&parse(" 2,\t1 2 2\r\n")?)?;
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
        assert!(parse("0 -1").is_err());
        assert_eq!(steering.table(), [0, 1]);
        Ok(())
    }
}
