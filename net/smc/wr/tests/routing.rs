// SPDX-License-Identifier: GPL-2.0

use crate::rx::dispatch::{
    Recipient,
    Route,
    Routes,
    Unrouted, //
};
use kernel::prelude::*;

fn route(handler: u8) -> Route<u8> {
    Route {
        handler,
        shortest: 44,
        longest: 48,
    }
}

#[kunit_tests(smc_wr_routing)]
mod tests {
    use super::*;

    #[test]
    fn every_type_and_length_is_routed_or_refused() -> Result {
        static ROUTES: Routes<u8> = Routes::new();
        // The suite can be run again from debugfs.
        let _ = (ROUTES.add(0x01, route(1)), ROUTES.add(0xfd, route(2)));

        for first in 0..=u8::MAX {
            let message = [first; 64];
            for len in 0..=message.len() {
                let expected = match (first, len) {
                    (0x01, 44..=48) => Ok(Recipient::Host(1)),
                    (0xfd, 44..=48) => Ok(Recipient::Host(2)),
                    (0xfe, 26..=48) => Ok(Recipient::Connection),
                    (0x01 | 0xfd | 0xfe, _) | (_, 0) => Err(Unrouted::BadLength),
                    (0x80.., _) => Err(Unrouted::Optional),
                    _ => Err(Unrouted::UnknownType),
                };
                // The length of the whole counts, however little of it the head holds.
                assert_eq!(ROUTES.find(&message[..len], len), expected);
                assert_eq!(ROUTES.find(&message[..len.min(1)], len), expected);
            }
        }
        Ok(())
    }

    #[test]
    fn a_type_keeps_its_first_handler() {
        static ROUTES: Routes<u8> = Routes::new();
        let _ = ROUTES.add(7, route(1));

        assert_eq!(ROUTES.add(7, route(2)), Err(EEXIST));
        assert_eq!(ROUTES.find(&[7; 44], 44), Ok(Recipient::Host(1)));
        assert_eq!(ROUTES.add(0xfe, route(2)), Err(EEXIST));
    }
}
