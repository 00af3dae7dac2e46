// SPDX-License-Identifier: GPL-2.0

use crate::dispatch::{
    Malformed,
    Route,
    Routes, //
};
use kernel::prelude::*;

fn route(handler: u8) -> Route<u8> {
    Route {
        handler,
        lengths: 44..=48,
        serialize: false,
    }
}

#[kunit_tests(smc_wr_routing)]
mod tests {
    use super::*;

    #[test]
    fn every_type_and_length_is_routed_or_refused() -> Result {
        static ROUTES: Routes<u8> = Routes::new();
        // The suite can be run again from debugfs.
        let _ = (ROUTES.add(0x01, route(1)), ROUTES.add(0xfe, route(2)));

        for first in 0..=u8::MAX {
            let message = [first; 64];
            for len in 0..=message.len() {
                let expected = match (first, len) {
                    (0x01, 44..=48) => Ok(1),
                    (0xfe, 44..=48) => Ok(2),
                    (0x01 | 0xfe, _) | (_, 0) => Err(Malformed::BadLength),
                    _ => Err(Malformed::UnknownType),
                };
                assert_eq!(ROUTES.find(&message[..len]).map(|r| r.handler), expected);
            }
        }
        Ok(())
    }

    #[test]
    fn a_type_keeps_its_first_handler() {
        static ROUTES: Routes<u8> = Routes::new();
        let _ = ROUTES.add(7, route(1));

        assert_eq!(ROUTES.add(7, route(2)), Err(EEXIST));
        assert_eq!(ROUTES.find(&[7; 44]).map(|r| r.handler), Ok(1));
    }
}
