// SPDX-License-Identifier: GPL-2.0

//! This network namespace's sockets: `<linux/smc_diag.h>` and `<linux/inet_diag.h>`.

use super::memory;
use crate::{
    name::Name,
    netlink::{Attributes, Socket},
    reasons::Reason,
};
use netlink_sys::protocols::NETLINK_SOCK_DIAG;
use nix::libc::{AF_INET, AF_INET6, IPPROTO_TCP};
use std::{
    collections::{HashMap, HashSet},
    io,
    net::{IpAddr, SocketAddr},
};

pub const AF_SMC: u8 = 43;
pub const IPPROTO_SMC: i32 = 256;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const SOCKET_ID_SIZE: usize = 48;

// Offsets that both families' replies share.
const STATE: usize = 1;
const LOCAL_PORT: usize = 4;
const PEER_PORT: usize = 6;
const LOCAL_ADDRESS: usize = 8;
const PEER_ADDRESS: usize = 24;
const COOKIE: usize = 44;

// `struct smc_diag_msg`, its states and its attributes.
const SMC_MODE: usize = 2;
const SMC_INODE: usize = 56;
const SMC_REPLY_SIZE: usize = 64;
const SMC_INIT: u8 = 2;
const SMC_CLOSED: u8 = 7;
const SMC_LISTEN: u8 = 10;
const SMC_CONNINFO: u16 = 1;
const SMC_LGRINFO: u16 = 2;
const SMC_FALLBACK: u16 = 5;
const SMC_BYTES: u16 = 6;
const SMC_ORPHAN: u16 = 7;

// `tx_prep` and `tx_fin` of `struct smc_diag_conninfo`.
const CONNINFO_WRITTEN: usize = 52;
const CONNINFO_DONE: usize = 68;

// `struct inet_diag_msg`, its attributes, and `struct tcp_info`.
const TCP_INODE: usize = 68;
const TCP_REPLY_SIZE: usize = 72;
/// Established, or closed in one direction only.
const TCP_OPEN_STATES: u32 = 1 << 1 | 1 << 4 | 1 << 5 | 1 << 8;
const TCP_LISTEN: u8 = 10;
const TCP_INFO: u16 = 2;
const TCP_MEMINFO: u16 = 7;
const INFO_RECEIVED: usize = 128;
const INFO_SENT: usize = 200;
const INFO_SENT_AGAIN: usize = 208;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Mode {
    SmcR,
    SmcD,
    Tcp,
    Handshake,
    Listen,
    /// Closed by its process, but with data to deliver or an answer to wait for.
    Closing,
}

impl Mode {
    pub const OPEN: [Self; 4] = [Self::SmcR, Self::SmcD, Self::Tcp, Self::Handshake];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::OPEN.into_iter().chain([Self::Listen, Self::Closing])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::SmcR => "smc-r",
            Self::SmcD => "smc-d",
            Self::Tcp => "tcp",
            Self::Handshake => "handshake",
            Self::Listen => "listen",
            Self::Closing => "closing",
        }
    }
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Fallback {
    /// "client" or "server".
    pub role: &'static str,
    pub reason: Reason,
    /// What the peer said when it declined.
    pub peer_reason: Option<Reason>,
}

pub struct LinkEnd {
    pub device: Name,
    pub port: u8,
    pub id: u8,
}

#[derive(Clone, Copy)]
pub struct Bytes {
    pub sent: u64,
    pub received: u64,
}

pub struct Connection {
    pub local: SocketAddr,
    pub peer: SocketAddr,
    pub mode: Mode,
    /// Never used again, unlike the inode.
    pub cookie: u64,
    /// 0 while no process has the socket.
    pub inode: u64,
    pub fallback: Option<Fallback>,
    pub link: Option<LinkEnd>,
    pub bytes: Option<Bytes>,
    pub buffer_bytes: Option<u64>,
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn count(bytes: &[u8], offset: usize) -> Option<u64> {
    field(bytes, offset).map(u64::from_ne_bytes)
}

fn endpoint(reply: &[u8], address: usize, port: usize) -> Option<SocketAddr> {
    // `AF_SMC` does not name the IP version. IPv4 leaves all but the first word zero.
    let is_any6 =
        reply.first() == Some(&(AF_INET6 as u8)) && field(reply, address) == Some([0; 16]);
    let address = match field::<16>(reply, address)? {
        [a, b, c, d, rest @ ..] if rest == [0; 12] && !is_any6 => IpAddr::from([a, b, c, d]),
        bytes => IpAddr::from(bytes).to_canonical(),
    };
    let port = u16::from_be_bytes(field(reply, port)?);
    Some(SocketAddr::new(address, port))
}

fn bare_connection(reply: &[u8], mode: Mode, inode: u64) -> Option<Connection> {
    let has_peer = |peer: &SocketAddr| peer.port() != 0 || mode == Mode::Listen;
    Some(Connection {
        local: endpoint(reply, LOCAL_ADDRESS, LOCAL_PORT)?,
        peer: endpoint(reply, PEER_ADDRESS, PEER_PORT).filter(has_peer)?,
        mode,
        cookie: count(reply, COOKIE)?,
        inode,
        fallback: None,
        link: None,
        bytes: None,
        buffer_bytes: None,
    })
}

/// `struct smc_diag_linkinfo`
fn link_end(info: &[u8]) -> Option<LinkEnd> {
    let [id, name @ .., port] = field::<66>(info, 0)?;
    let device = Name(name.into_iter().take_while(|&byte| byte != 0).collect());
    Some(LinkEnd { device, port, id })
}

/// A `struct smc_diag_cursor`, as its laps and its offset.
fn cursor(info: &[u8], offset: usize) -> Option<(u16, u64)> {
    let laps = u16::from_ne_bytes(field(info, offset + 2)?);
    Some((laps, u32::from_ne_bytes(field(info, offset + 4)?).into()))
}

/// The bytes in a send buffer of `size` that are not known to have arrived.
fn undelivered(info: &[u8], size: u32) -> Option<u64> {
    let (written, done) = (
        cursor(info, CONNINFO_WRITTEN)?,
        cursor(info, CONNINFO_DONE)?,
    );
    let laps = u64::from(written.0.wrapping_sub(done.0));
    (laps * u64::from(size) + written.1).checked_sub(done.1)
}

fn parse_smc(reply: &[u8], listening: &HashSet<u16>, buffers_grow: bool) -> Option<Connection> {
    let attributes = Attributes(reply.get(SMC_REPLY_SIZE..)?.to_vec());
    let mode = match (*reply.get(STATE)?, *reply.get(SMC_MODE)?) {
        (_, 0 | 2) if attributes.nests(SMC_ORPHAN).next().is_some() => Mode::Closing,
        (SMC_CLOSED, _) => return None,
        (SMC_LISTEN, _) => return bare_connection(reply, Mode::Listen, count(reply, SMC_INODE)?),
        (_, 1) => Mode::Tcp,
        (SMC_INIT, _) => Mode::Handshake,
        (_, 2) => Mode::SmcD,
        _ => Mode::SmcR,
    };
    let mut connection = bare_connection(reply, mode, count(reply, SMC_INODE)?)?;
    if mode == Mode::Tcp {
        let &[ours, theirs] = attributes.words(SMC_FALLBACK).first_chunk()?;
        let accepted = listening.contains(&connection.local.port());
        connection.fallback = Some(Fallback {
            role: if accepted { "server" } else { "client" },
            reason: Reason(ours),
            peer_reason: (theirs != 0).then_some(Reason(theirs)),
        });
    }
    if let Some(&[_, send, receive]) = attributes.words(SMC_CONNINFO).first_chunk() {
        let send = match mode == Mode::SmcR && buffers_grow {
            true => undelivered(&attributes.nest(SMC_CONNINFO).0, send),
            false => Some(send.into()),
        };
        connection.buffer_bytes = send.map(|send| send + u64::from(receive));
    }
    let bytes = attributes.nest(SMC_BYTES).0;
    let bytes = count(&bytes, 0).zip(count(&bytes, 8));
    connection.bytes = bytes.map(|(sent, received)| Bytes { sent, received });
    connection.link = link_end(&attributes.nest(SMC_LGRINFO).0);
    Some(connection)
}

fn parse_tcp(reply: &[u8]) -> Option<Connection> {
    let inode = u32::from_ne_bytes(field(reply, TCP_INODE)?);
    if reply.get(STATE) == Some(&TCP_LISTEN) {
        return bare_connection(reply, Mode::Listen, inode.into());
    }
    let mut connection = bare_connection(reply, Mode::Tcp, inode.into())?;
    let attributes = Attributes(reply.get(TCP_REPLY_SIZE..)?.to_vec());
    let info = attributes.nest(TCP_INFO).0;
    connection.bytes = Some(Bytes {
        sent: count(&info, INFO_SENT)?.saturating_sub(count(&info, INFO_SENT_AGAIN)?),
        received: count(&info, INFO_RECEIVED)?,
    });
    let &[unread, _, _, _, reserved, queued] = attributes.words(TCP_MEMINFO).first_chunk()?;
    connection.buffer_bytes = Some([unread, reserved, queued].map(u64::from).iter().sum());
    Some(connection)
}

fn extensions(attributes: &[u16]) -> u8 {
    attributes.iter().map(|kind| 1 << (kind - 1)).sum()
}

fn dump(head: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    let request = [head, &[0; SOCKET_ID_SIZE]].concat();
    Socket::open(NETLINK_SOCK_DIAG)?.dump(SOCK_DIAG_BY_FAMILY, &request)
}

/// Those of `AF_SMC` and `IPPROTO_SMC`, whether or not they fell back.
pub fn smc_connections() -> io::Result<Vec<Connection>> {
    let mut sockets = smc_sockets()?;
    sockets.retain(|socket| Mode::OPEN.contains(&socket.mode));
    Ok(sockets)
}

/// The same, the listeners, and those that are closing, which a stock kernel does not list.
pub fn smc_sockets() -> io::Result<Vec<Connection>> {
    let wanted = extensions(&[SMC_CONNINFO, SMC_LGRINFO, SMC_BYTES, SMC_ORPHAN]);
    let replies = dump(&[AF_SMC, 0, 0, wanted])?;
    let listeners = replies.iter().filter(|r| r.get(STATE) == Some(&SMC_LISTEN));
    let ports = listeners.filter_map(|reply| field(reply, LOCAL_PORT));
    let listening = ports.map(u16::from_be_bytes).collect();
    let grow = memory::send_buffers_grow();
    let connections = replies
        .iter()
        .filter_map(|r| parse_smc(r, &listening, grow));
    let mut connections: Vec<_> = connections.collect();
    let lacks_address = |c: &Connection| c.mode != Mode::Listen && c.peer.ip().is_unspecified();
    if connections.iter().any(lacks_address) {
        fill_addresses(&mut connections, &tcp_connections()?);
    }
    if connections.iter().any(|c| c.mode == Mode::Listen) {
        fill_addresses(&mut connections, &tcp_listeners().unwrap_or_default());
    }
    Ok(connections)
}

/// A stock kernel gives only the ports of an `IPPROTO_SMC` socket. Its TCP socket has the rest.
fn fill_addresses(connections: &mut [Connection], tcp: &[Connection]) {
    let ports = |c: &Connection| (c.local.port(), c.peer.port());
    let mut by_ports: HashMap<_, Vec<_>> = HashMap::new();
    for inner in tcp {
        by_ports.entry(ports(inner)).or_default().push(inner);
    }
    for connection in connections {
        let candidates = by_ports.get(&ports(connection)).map(Vec::as_slice);
        if let (true, Some([only])) = (connection.peer.ip().is_unspecified(), candidates) {
            (connection.local, connection.peer) = (only.local, only.peer);
        }
    }
}

/// Every SMC socket has one of these inside it.
pub fn tcp_connections() -> io::Result<Vec<Connection>> {
    tcp_sockets(TCP_OPEN_STATES)
}

pub fn tcp_listeners() -> io::Result<Vec<Connection>> {
    tcp_sockets(1 << TCP_LISTEN)
}

fn tcp_sockets(states: u32) -> io::Result<Vec<Connection>> {
    let mut connections = Vec::new();
    for family in [AF_INET, AF_INET6] {
        let wanted = extensions(&[TCP_INFO, TCP_MEMINFO]);
        let head = [family as u8, IPPROTO_TCP as u8, wanted, 0];
        let replies = dump([head, states.to_ne_bytes()].as_flattened())?;
        connections.extend(replies.iter().filter_map(|reply| parse_tcp(reply)));
    }
    Ok(connections)
}
