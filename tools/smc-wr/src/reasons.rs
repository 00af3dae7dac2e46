// SPDX-License-Identifier: GPL-2.0

//! Why a connection fell back to TCP, in words. The codes are those of `net/smc/smc_clc.h`.

use nix::errno::Errno;
use std::fmt;

/// Each is worded for the host that gave it, so it reads as well for the peer as for us.
#[rustfmt::skip]
const WORDS: &[(u32, &str)] = &[
    (0x0101_0000, "it is short of memory, or SMC-R has used up its limit, smc.mem_limit_mb"),
    (0x0201_0000, "the new link was not confirmed in time; RoCE packets may be blocked"),
    (0x0202_0000, "the second link was not answered in time"),
    (0x0203_0000, "its buffer's key was not confirmed in time; RoCE packets may be blocked"),
    (0x0204_0000, "its handshake could not finish in time, behind a new link or a busy group"),
    (0x0205_0000, "the server did not finish the handshake, so it connected again over TCP"),
    (0x0300_0000, "its configuration is wrong"),
    (0x0301_0000, "the other end did not offer SMC, or the TCP option was stripped on the way"),
    (0x0302_0000, "the connection uses IPsec"),
    (0x0303_0000, "it has no usable RDMA port for this route, or no EID that both ends have"),
    (0x0303_0001, "the other end offered only SMC-D, for which it has no device"),
    (0x0303_0002, "it has no usable RDMA port for this route"),
    (0x0303_0003, "it has no ISMv2 hardware, and SMC-R was not possible"),
    (0x0303_0004, "the other end did not offer SMC version 2"),
    (0x0303_0005, "the other end did not offer SMC-D version 2"),
    (0x0303_0006, "the other end sent no system EID"),
    (0x0303_0007, "it has no SMC-Dv2 device"),
    (0x0303_0008, "the other end sent no EID"),
    (0x0303_0009, "the ends did not agree on an SMC release"),
    (0x0303_000a, "the ends did not agree on the connections in a link group"),
    (0x0303_000b, "the ends did not agree on the links in a link group"),
    (0x0304_0000, "one end has only SMC-R, and the other only SMC-D"),
    (0x0305_0000, "the other end's buffers have an eye catcher, which Linux does not support"),
    (0x0306_0000, "the program uses TCP Fast Open"),
    (0x0307_0000, "the ends are in different subnets, which needs SMC-Rv2 and a shared EID"),
    (0x0308_0000, "it could not read its net device's VLAN"),
    (0x0309_0000, "it could not register the VLAN with its ISM device"),
    (0x030a_0000, "its link group has no active link"),
    (0x030b_0000, "it does not know the link that the server chose"),
    (0x030c_0000, "the ends have no SMC version in common"),
    (0x030d_0000, "it has reached its limit of SMC-D buffers"),
    (0x030e_0000, "it has no route to the other end's RDMA port"),
    (0x030f_0000, "the ends disagree on whether a gateway lies between them"),
    (0x0310_0000, "the server repeats the TCP option but does not speak SMC, so it connected again"),
    (0x0311_0000, "its MTU was lowered, and the server offered a link from before that"),
    (0x0312_0000, "the path's MTU is smaller than the ports': it passes only short RoCE packets"),
    (0x0400_0000, "the ends disagree on the state of their link group"),
    (0x0500_0000, "the other end declined"),
    (0x0601_0000, "RoCE between the two hosts failed lately, so it is not tried for a while"),
    (0x0602_0000, "the server is known to repeat the TCP option without speaking SMC"),
    (0x0603_0000, "the server did not answer a handshake lately, so it is not asked for a while"),
    (0x0604_0000, "the service's connections are too short to repay a handshake"),
    (0x0999_0000, "it had an internal error"),
    (0x0999_0001, "it could not store the other end's memory key"),
    (0x0999_0002, "it could not bring its queue pair up"),
    (0x0999_0003, "it could not register its buffers with the RDMA device"),
];

pub const MATCH_MTUS: &str =
    "raise the MTU of each switch and router on the way, or lower that of the ports or the route";

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Reason(pub u32);

impl Reason {
    pub const NO_MEMORY: Self = Self(0x0101_0000);
    pub const NOT_OFFERED: Self = Self(0x0301_0000);
    pub const NO_DEVICE: Self = Self(0x0303_0000);
    pub const OTHER_SUBNET: Self = Self(0x0307_0000);
    pub const PEER_DECLINED: Self = Self(0x0500_0000);
    /// The one reason that is a choice, and no fault.
    pub const SHORT: Self = Self(0x0604_0000);

    /// Whether it comes of a missing port or EID.
    pub fn is_about_setup(self) -> bool {
        matches!(self.0, 0x0303_0000..=0x0303_0008)
    }

    pub fn code(self) -> String {
        format!("{:#010x}", self.0)
    }

    pub fn words(self) -> String {
        match (
            WORDS.iter().find(|(code, _)| *code == self.0),
            self.0 as i32,
        ) {
            (Some((_, words)), _) => (*words).into(),
            (None, errno @ -4095..0) => format!("it failed: {}", Errno::from_raw(-errno).desc()),
            (None, _) => "it gave a reason that Linux does not define".into(),
        }
    }

    /// What to do about it, on the host that gave it.
    pub fn remedy(self) -> Option<&'static str> {
        match self.0 {
            0x0201_0000 | 0x0202_0000 | 0x0203_0000 => Some("let UDP port 4791 through"),
            0x0204_0000 => Some("connect again; if it recurs, look for a cause: smc-wr peers"),
            0x0205_0000 | 0x0603_0000 => Some("see whether the server is overloaded or stopped"),
            0x0310_0000 | 0x0602_0000 => {
                Some("keep the server, or a proxy before it, from repeating TCP option 254")
            }
            0x0601_0000 => Some(
                "let UDP port 4791 through, at the ports' full MTU; \
                 then wait, or run on both hosts: smc-wr peers --forget",
            ),
            0x0301_0000 => Some("start the other end with: smc-wr run -- PROGRAM"),
            0x0303_0000..=0x0303_0008 | 0x0307_0000 => {
                Some("run on both hosts, with one name: smc-wr setup --eid NAME")
            }
            0x0306_0000 => Some("turn TCP Fast Open off in the program"),
            0x0302_0000 => Some("exempt these addresses from IPsec, which SMC-R would bypass"),
            0x030e_0000 | 0x030f_0000 => Some(
                "route between the ports' addresses alike both ways: directly, or by a gateway",
            ),
            0x0311_0000 => Some("connect again; if it recurs, end the peer's older connections"),
            0x0312_0000 => Some(MATCH_MTUS),
            0x0500_0000 => Some("run on the peer: smc-wr doctor"),
            0x0101_0000 => Some("connect again; if it recurs, check free memory and mem_limit_mb"),
            0x0999_0002 | 0x0999_0003 => Some("connect again; if it recurs, read dmesg"),
            _ => None,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.words(), self.code())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_has_words() {
        let said = |code| Reason(code).to_string();
        assert_eq!(said(0x0302_0000), "the connection uses IPsec (0x03020000)");
        assert_eq!(said(-12i32 as u32), "it failed: Out of memory (0xfffffff4)");
        assert!(said(0x8000_0000).ends_with("does not define (0x80000000)"));
    }
}
