// SPDX-License-Identifier: GPL-2.0

//! The host's limit on SMC-R's memory, which is a parameter of the module.

use std::{fs, path::Path};

pub const LIMIT_FILE: &str = "/sys/module/smc/parameters/mem_limit_mb";
const USED_FILE: &str = "/sys/module/smc/parameters/mem_used_kb";
/// More than the kernel wants free before it lets a handshake begin.
const HEADROOM: u64 = 2 << 20;

/// Whether an SMC-R send buffer's size is only its limit. The layer that gathers has those.
pub fn send_buffers_grow() -> bool {
    Path::new("/sys/module/smc/parameters/gather_usecs").exists()
}

/// In bytes.
#[derive(Clone, Copy)]
pub struct Budget {
    pub used: u64,
    pub limit: u64,
}

impl Budget {
    /// A stock kernel has none.
    pub fn read() -> Option<Self> {
        let number = |path| fs::read_to_string(path).ok()?.trim().parse::<u64>().ok();
        Some(Self {
            used: number(USED_FILE)? << 10,
            limit: number(LIMIT_FILE)? << 20,
        })
    }

    pub fn is_spent(self) -> bool {
        self.used + HEADROOM > self.limit
    }

    /// A limit with room to grow, in MiB.
    pub fn doubled_mb(self) -> u64 {
        (2 * ((self.used + HEADROOM) >> 20)).next_multiple_of(64)
    }
}
