// SPDX-License-Identifier: GPL-2.0

use super::Random;
use crate::{
    deque::Deque,
    tx::{
        lanes::Lanes,
        window::Window, //
    }, //
};
use kernel::{
    prelude::*,
    time::Delta, //
};

/// Returns whose turn it is, and whether that may make bulk writes.
fn turn(lanes: &mut Lanes<u32>, is_open: bool, has_bulk_writes: bool) -> Option<(u32, bool)> {
    let turn = lanes.next(is_open, has_bulk_writes)?;
    Some((turn.connection, turn.is_bulk))
}

/// Returns the limit after many writes that each took `millis` behind others.
fn limit_after(window: &mut Window, millis: i64, is_in_the_way: bool) -> u32 {
    (0..50).for_each(|_| window.adjust(Delta::from_millis(millis), false, is_in_the_way));
    window.limit()
}

#[kunit_tests(smc_wr_queueing)]
mod tests {
    use super::*;

    #[test]
    fn a_deque_keeps_its_order_as_it_wraps_and_is_resized() -> Result {
        let (mut random, mut deque) = (Random(0xde9e), Deque::new());
        let (mut first, mut end) = (0, 0);
        for _ in 0..5_000 {
            match random.below(9) {
                0 => deque.resize(random.below(20), GFP_KERNEL)?,
                1..=4 if deque.is_full() => assert_eq!(deque.push(end), Err(ENOSPC)),
                1..=4 => deque.push(end).map(|()| end += 1)?,
                5 => assert_eq!(deque.pop_if(|_| false), None),
                _ => {
                    assert_eq!(deque.pop(), (first..end).next());
                    first = end.min(first + 1);
                }
            }
            let index = random.below(40);
            assert_eq!(deque.len(), end - first);
            assert_eq!(deque.get(index).copied(), (first..end).nth(index));
            assert_eq!(deque.last_mut().copied(), (first..end).next_back());
        }
        assert!(first > 1_000);
        Ok(())
    }

    #[test]
    fn a_connection_is_held_until_it_is_released() -> Result {
        let mut lanes = Lanes::new(2)?;
        lanes.push(1)?;
        assert!(!lanes.is_backlogged() && !lanes.has_next(true));
        lanes.release();
        lanes.push(2)?;
        assert_eq!(lanes.push(3), Err(ENOSPC));
        assert_eq!(turn(&mut lanes, true, false), Some((1, true)));
        assert_eq!(turn(&mut lanes, true, false), None);
        Ok(())
    }

    #[test]
    fn a_quick_connection_passes_only_those_that_are_held() -> Result {
        let mut lanes = Lanes::new(4)?;
        lanes.push(1)?;
        lanes.push_past(2)?;
        assert_eq!(turn(&mut lanes, true, false), Some((2, true)));
        assert_eq!(turn(&mut lanes, true, false), None);

        lanes.release();
        (2..=4).try_for_each(|connection| lanes.push_past(connection))?;
        for connection in 1..=4 {
            assert_eq!(turn(&mut lanes, true, false), Some((connection, true)));
        }
        (1..=4).try_for_each(|connection| lanes.push(connection))?;
        assert_eq!(lanes.push_past(5), Err(ENOSPC));
        Ok(())
    }

    #[test]
    fn a_short_message_passes_the_long_ones_of_others() -> Result {
        for is_open in [true, false] {
            let mut lanes = Lanes::new(200)?;
            (1..=200).try_for_each(|connection| lanes.push_again(connection))?;
            lanes.push(0)?;
            lanes.release();
            assert_eq!(turn(&mut lanes, is_open, true), Some((0, false)));
            assert!(lanes.is_backlogged() && lanes.has_next(is_open) == is_open);
            assert_eq!(
                turn(&mut lanes, is_open, true),
                is_open.then_some((1, true))
            );
        }
        Ok(())
    }

    #[test]
    fn newcomers_do_not_starve_long_writes() -> Result {
        let mut lanes = Lanes::new(2)?;
        (1..=2).try_for_each(|connection| lanes.push_again(connection))?;
        lanes.push(0)?;
        lanes.release();
        for connection in [1, 2, 1, 2] {
            assert_eq!(turn(&mut lanes, true, false), Some((connection, true)));
            lanes.push_again(connection)?;
        }
        lanes.clear();
        assert!(!lanes.is_backlogged());
        Ok(())
    }

    #[test]
    fn the_window_is_bounded_in_bytes_and_in_messages() {
        let mut window = Window::new(3);
        window.enter(window.limit() - 1);
        assert!(window.is_open());
        window.enter(u32::MAX);
        assert!(!window.is_open());

        let mut window = Window::new(3);
        (0..3).for_each(|_| window.enter(1));
        assert!(!window.is_open());
        window.leave(1, false);
        assert!(window.is_open());
        (0..2).for_each(|_| window.leave(1, false));
        assert!(window.is_empty());
    }

    #[test]
    fn the_window_grows_only_while_it_is_in_the_way_and_adds_no_delay() {
        let mut window = Window::new(3);
        window.adjust(Delta::from_millis(10), true, false);
        assert_eq!(limit_after(&mut window, 20, false), 256 << 10);
        assert_eq!(limit_after(&mut window, 20, true), 64 << 20);
        assert_eq!(limit_after(&mut window, 21, true), 64 << 10);
    }

    #[test]
    fn the_window_leaves_time_for_an_llc_reply_on_any_wire() {
        let mut window = Window::new(3);
        window.adjust(Delta::from_millis(400), true, false);
        assert_eq!(limit_after(&mut window, 501, true), 64 << 10);
    }
}
