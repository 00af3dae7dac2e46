// SPDX-License-Identifier: GPL-2.0

use super::Random;
use crate::conn::{
    cdc::{
        precedes,
        Cdc,
        Flags,
        SHORTEST, //
    },
    cursor::{
        Cursor,
        Rmb,
        Violation, //
    }, //
};
use kernel::prelude::*;

const SIZE: u32 = 16 << 10;

/// The figure of RFC 7609, A.4, without the reserved bytes at its end.
const BYTES: &[u8; SHORTEST] = b"\xfe\x2c\x01\x02\x03\x04\x05\x06\0\0\x07\x08\x09\x0a\x0b\x0c\
    \0\0\x0d\x0e\x0f\x10\x11\x12\xa0\x40";

fn cursor(wrap: u16, count: u32) -> Cursor {
    Cursor { wrap, count }
}

fn message() -> Cdc {
    Cdc {
        sequence: 0x0102,
        token: 0x03040506,
        produced: cursor(0x0708, 0x090a0b0c),
        consumed: cursor(0x0d0e, 0x0f101112),
        flags: Flags::BLOCKED | Flags::URGENT | Flags::CLOSED,
    }
}

#[kunit_tests(smc_wr_wire)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_laid_out_as_the_rfc_says() {
        let bytes = message().encode();
        assert_eq!(bytes.split_at(SHORTEST), (&BYTES[..], &[0; 18][..]));
        assert_eq!(Cdc::decode(&bytes), Some(message()));
        assert_eq!(Cdc::decode(BYTES), Some(message()));
    }

    #[test]
    fn a_message_that_is_cut_short_or_misnamed_is_refused() {
        assert!((0..SHORTEST).all(|len| Cdc::decode(&BYTES[..len]).is_none()));
        for place in [0, 1] {
            let mut bytes = *BYTES;
            bytes[place] ^= 1;
            assert_eq!(Cdc::decode(&bytes), None);
        }
    }

    #[test]
    fn sequence_numbers_wrap() {
        assert!(precedes(1, 2) && precedes(u16::MAX, 0));
        assert!(!precedes(2, 2) && !precedes(0, u16::MAX));
    }

    #[test]
    fn an_rmb_is_a_power_of_two() {
        assert!(Rmb::new(0).is_err() && Rmb::new(3 * SIZE).is_err());
    }

    #[test]
    fn a_cursor_is_followed_through_every_wrap() -> Result {
        let (mut random, rmb, mut old) = (Random(0xc0750), Rmb::new(SIZE)?, 0);
        while old < 70_000 * rmb.size() {
            let new = old + random.below(1 + SIZE as usize) as u64;
            assert_eq!(rmb.follow(old, rmb.cursor(new), new), Ok(new));
            assert_eq!(rmb.follow(new, rmb.cursor(old), new), Ok(new));
            assert_eq!(rmb.follow(old, rmb.cursor(new + 1), new), Err(Violation));
            old = new;
        }
        Ok(())
    }

    #[test]
    fn a_cursor_stays_within_its_rmb() -> Result {
        let rmb = Rmb::new(SIZE)?;
        assert_eq!(rmb.follow(1, cursor(0, SIZE), u64::MAX), Ok(SIZE.into()));
        for count in [SIZE + 1, u32::MAX] {
            assert_eq!(rmb.follow(1, cursor(0, count), u64::MAX), Err(Violation));
        }
        Ok(())
    }
}
