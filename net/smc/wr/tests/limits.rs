// SPDX-License-Identifier: GPL-2.0

use super::Random;
use crate::{
    admission::Lacks,
    sizes::{
        refill_batch,
        Depth,
        Sizes, //
    }, //
};
use kernel::{
    ib::Capabilities,
    prelude::*,
    str::CString, //
};

const ROOMY: Capabilities = Capabilities {
    kernel_verbs: true,
    roce: true,
    fast_registration: true,
    address_handles: false,
    xrc: false,
    moderation: None,
    max_srq_depth: 0,
    max_region_pages: 512,
    max_queue_depth: 32768,
    max_send_segments: 2,
    max_recv_segments: 1,
    max_cq_entries: 32767,
    completion_vectors: 1,
};

fn sizes(slots: usize, receives: usize, fixed: bool) -> Sizes {
    Sizes {
        slots: Depth::of_slots(slots as u32, fixed),
        receives: Depth::of_receives(receives as u32, fixed),
    }
}

fn lacks(device: Capabilities) -> Result<CString> {
    CString::try_from_fmt(fmt!("{}", Lacks::of(&device).ok_or(ENOENT)?))
}

#[kunit_tests(smc_wr_limits)]
mod tests {
    use super::*;

    #[test]
    fn the_deepest_link_has_room_for_everything() {
        let deepest = sizes(2048, 2048, true);
        assert_eq!(deepest.fit(&ROOMY), Ok(deepest));
        assert_eq!(deepest.send_depth(), 3 * 2048 + 4);
        assert_eq!(deepest.cq_entries(), 4 * 2048 + 4);
    }

    #[test]
    fn only_a_depth_that_nobody_chose_grows() {
        assert_eq!(sizes(16, 48, true).slots, Depth::fixed(16));
        assert_eq!(sizes(16, 48, true).receives, Depth::fixed(48));
        assert_eq!(
            sizes(16, 48, false).slots,
            Depth {
                least: 16,
                most: 255
            }
        );
        assert_eq!(
            sizes(16, 48, false).receives,
            Depth {
                least: 48,
                most: 512
            }
        );
    }

    #[test]
    fn an_admitted_device_fits_any_depths() {
        let mut random = Random(0x512e5);
        let mut admitted = 0;
        for _ in 0..5_000 {
            let scale = 1 << random.below(15);
            let device = Capabilities {
                max_queue_depth: random.below(scale) as u32,
                max_cq_entries: random.below(scale) as u32,
                ..ROOMY
            };
            let wanted = sizes(
                2 + random.below(2047),
                2 + random.below(2047),
                scale % 3 == 1,
            );

            let fitted = wanted.fit(&device);
            assert_eq!(fitted.is_ok(), Lacks::of(&device).is_none());
            if let Ok(fitted) = fitted {
                admitted += 1;
                for (got, asked) in [
                    (fitted.slots, wanted.slots),
                    (fitted.receives, wanted.receives),
                ] {
                    assert!((2..=asked.least).contains(&got.least));
                    assert!((got.least..=asked.most).contains(&got.most));
                }
                assert!(fitted.send_depth().max(fitted.receives.most) <= device.max_queue_depth);
                assert!(fitted.cq_entries() <= device.max_cq_entries);
            }
        }
        assert!((1_000..5_000).contains(&admitted));
    }

    #[test]
    fn a_refill_never_waits_for_the_last_receive() {
        assert_eq!(refill_batch(48), 12);
        assert!((2..=2048).all(|depth| (1..depth).contains(&refill_batch(depth))));
    }

    #[test]
    fn a_declined_device_is_told_all_it_lacks() -> Result {
        assert!(Lacks::of(&ROOMY).is_none());

        let mut device = ROOMY;
        device.fast_registration = false;
        assert!(*lacks(device)? == *c"fast memory registration");
        device.roce = false;
        assert!(*lacks(device)? == *c"RoCE, fast memory registration");
        Ok(())
    }
}
