// SPDX-License-Identifier: GPL-2.0

//! Open SMC sockets that fell back to TCP: `<linux/smc_diag.h>`.

use crate::{
    netlink::{Attributes, Socket},
    reasons::Reason,
};
use netlink_sys::protocols::NETLINK_SOCK_DIAG;
use std::{io, net::IpAddr, net::SocketAddr};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const AF_SMC: u8 = 43;
const REQUEST_SIZE: usize = 52;
const REPLY_SIZE: usize = 64;
const MODE_FALLBACK_TCP: u8 = 1;
const DIAG_FALLBACK: u16 = 5;

// Offsets in `struct smc_diag_msg`.
const MODE: usize = 2;
const LOCAL_PORT: usize = 4;
const PEER_PORT: usize = 6;
const LOCAL_ADDRESS: usize = 8;
const PEER_ADDRESS: usize = 24;

pub struct Fallback {
    pub local: SocketAddr,
    pub peer: SocketAddr,
    pub reason: Reason,
    /// What the peer said when it declined.
    pub peer_reason: Option<Reason>,
}

fn endpoint(reply: &[u8], address: usize, port: usize) -> Option<SocketAddr> {
    // The reply does not name the IP version. IPv4 leaves all but the first word zero.
    let address = match *reply.get(address..)?.first_chunk::<16>()? {
        [a, b, c, d, rest @ ..] if rest == [0; 12] => IpAddr::from([a, b, c, d]),
        bytes => IpAddr::from(bytes).to_canonical(),
    };
    let port = u16::from_be_bytes(*reply.get(port..)?.first_chunk()?);
    Some(SocketAddr::new(address, port))
}

fn parse(reply: &[u8]) -> Option<Fallback> {
    let reasons = Attributes(reply.get(REPLY_SIZE..)?.to_vec()).words(DIAG_FALLBACK);
    let &[ours, theirs] = reasons.first_chunk()?;
    let fallback = Fallback {
        local: endpoint(reply, LOCAL_ADDRESS, LOCAL_PORT)?,
        peer: endpoint(reply, PEER_ADDRESS, PEER_PORT)?,
        reason: Reason(ours),
        peer_reason: (theirs != 0).then_some(Reason(theirs)),
    };
    (*reply.get(MODE)? == MODE_FALLBACK_TCP && fallback.peer.port() != 0).then_some(fallback)
}

pub fn fallbacks() -> io::Result<Vec<Fallback>> {
    let mut request = vec![AF_SMC];
    request.resize(REQUEST_SIZE, 0);
    let replies = Socket::open(NETLINK_SOCK_DIAG)?.dump(SOCK_DIAG_BY_FAMILY, &request)?;
    Ok(replies.iter().filter_map(|reply| parse(reply)).collect())
}
