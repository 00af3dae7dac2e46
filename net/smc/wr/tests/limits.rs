// SPDX-License-Identifier: GPL-2.0

use super::Random;
use crate::{
    admission::Lacks,
    sizes::Sizes, //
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
    max_queue_depth: 32768,
    max_send_segments: 2,
    max_recv_segments: 1,
    max_cq_entries: 32767,
    completion_vectors: 1,
};

fn sizes(send_slots: usize, recv_buffers: usize) -> Sizes {
    Sizes {
        send_slots: send_slots as u32,
        recv_buffers: recv_buffers as u32,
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
        let deepest = sizes(2048, 2048);
        assert_eq!(deepest.fit(&ROOMY), Ok(deepest));
        assert_eq!(deepest.send_depth(), 3 * 2048 + 2);
        assert_eq!(deepest.cq_entries(), 4 * 2048 + 2);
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
            let wanted = sizes(2 + random.below(2047), 2 + random.below(2047));

            let fitted = wanted.fit(&device);
            assert_eq!(fitted.is_ok(), Lacks::of(&device).is_none());
            if let Ok(fitted) = fitted {
                admitted += 1;
                assert!((2..=wanted.send_slots).contains(&fitted.send_slots));
                assert!((2..=wanted.recv_buffers).contains(&fitted.recv_buffers));
                assert!(fitted.send_depth().max(fitted.recv_buffers) <= device.max_queue_depth);
                assert!(fitted.cq_entries() <= device.max_cq_entries);
            }
        }
        assert!((1_000..5_000).contains(&admitted));
    }

    #[test]
    fn a_refill_never_waits_for_the_last_receive() {
        assert_eq!(sizes(16, 48).refill_batch(), 6);
        assert!((2..=2048).all(|depth| (1..depth).contains(&sizes(2, depth).refill_batch())));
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
