// SPDX-License-Identifier: GPL-2.0

use super::Random;
use crate::{
    device::admission::Lacks,
    sizes::{
        refill_threshold,
        shared_depth,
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

fn depths(slots: usize, receives: usize, chosen: bool) -> [Depth; 2] {
    [slots as u32, receives as u32].map(|value| Depth { value, chosen })
}

fn sizes([slots, receives]: [Depth; 2]) -> Sizes {
    Sizes::new(slots, receives, true, true)
}

fn lacks(device: Capabilities) -> Result<CString> {
    CString::try_from_fmt(fmt!("{}", Lacks::of(&device).ok_or(ENOENT)?))
}

#[kunit_tests(smc_wr_limits)]
mod tests {
    use super::*;

    #[test]
    fn the_deepest_link_has_room_for_everything() {
        let deepest = sizes(depths(2048, 2048, true));
        assert_eq!(deepest.fit(&ROOMY), Ok(deepest));
        assert_eq!((deepest.requests, deepest.receives), (3 * 2048 + 4, 2048));
        assert_eq!(deepest.most_in_flight(), 2048 + 3);
    }

    #[test]
    fn only_a_depth_that_nobody_chose_is_raised() {
        assert_eq!(sizes(depths(16, 48, true)), Sizes::exactly(16, 48, true));

        let usual = sizes(depths(16, 48, false));
        assert_eq!(usual.slots, 64);
        assert_eq!((usual.requests, usual.receives), (127, 255));
        assert_eq!(usual.most_in_flight(), 64 + 3);
    }

    #[test]
    fn whole_long_receives_stay_few() {
        let [slots, receives] = depths(16, 48, false);
        assert_eq!(Sizes::new(slots, receives, true, false).receives, 48);
        assert_eq!(Sizes::new(slots, receives, false, false).receives, 255);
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
            let (slots, receives) = (2 + random.below(2047), 2 + random.below(2047));
            let wanted = sizes(depths(slots, receives, scale % 3 == 1));

            let fitted = wanted.fit(&device);
            assert_eq!(fitted.is_ok(), Lacks::of(&device).is_none());
            if let Ok(fitted) = fitted {
                admitted += 1;
                let room = device.max_queue_depth.min(device.max_cq_entries);
                assert!((10..=room).contains(&fitted.requests));
                assert!((2..=room).contains(&fitted.receives));
                assert_eq!(fitted.slots, wanted.slots);
                assert!((1..fitted.slots).contains(&fitted.most_bulk_messages()));
            }
        }
        assert!((1_000..5_000).contains(&admitted));
    }

    #[test]
    fn a_shared_ring_fits_the_device_and_a_cq() {
        let device = |max_srq_depth, max_cq_entries| Capabilities {
            max_srq_depth,
            max_cq_entries,
            ..ROOMY
        };
        assert_eq!(shared_depth(512, &device(4096, 4096)), Some(512));
        assert_eq!(shared_depth(512, &device(100, 4096)), Some(100));
        assert_eq!(shared_depth(512, &device(4096, 50)), Some(50));
        assert_eq!(shared_depth(512, &device(0, 4096)), None);
        assert_eq!(shared_depth(0, &device(4096, 4096)), None);
    }

    #[test]
    fn a_refill_never_waits_for_the_last_receive() {
        assert_eq!(refill_threshold(48), 12);
        assert!((2..=2048).all(|depth| (1..depth).contains(&refill_threshold(depth))));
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
