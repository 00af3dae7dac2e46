// SPDX-License-Identifier: GPL-2.0

//! The bytes of the test streams.

use kernel::model::Random;
use std::sync::LazyLock;

/// A prime, so that no ring or page is a multiple of it.
const PERIOD: usize = 65_521;

static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| Random::new(0).bytes(PERIOD).repeat(16));

/// Returns up to about 1 MB of a `stream`, from `position` on.
pub(crate) fn pattern(stream: u32, position: u64, len: usize) -> &'static [u8] {
    &BYTES[(position as usize + stream as usize * 977) % PERIOD..][..len]
}
