// SPDX-License-Identifier: GPL-2.0

//! Routes, and the kinds of net devices: `<linux/rtnetlink.h>`.

use crate::netlink::{Attributes, Socket};
use netlink_sys::protocols::NETLINK_ROUTE;
use nix::libc::{
    AF_INET, AF_INET6, IFLA_INFO_KIND, IFLA_LINKINFO, IFLA_MASTER, IFLA_MTU, RTA_DST, RTA_GATEWAY,
    RTA_METRICS, RTA_OIF, RTM_GETLINK, RTM_GETROUTE, RTN_LOCAL,
};
use std::{collections::HashMap, io, net::IpAddr};

const LINK_HEADER: usize = 16;
const ROUTE_HEADER: usize = 12;
const RTAX_MTU: u16 = 2;

pub struct Route {
    /// The index of the net device that it leaves by.
    pub netdev: u32,
    /// It ends in this network namespace.
    pub local: bool,
    pub has_gateway: bool,
    pub is_default: bool,
    /// If it has been given one, or has learnt one from a router.
    pub mtu: Option<u32>,
}

#[derive(Default)]
pub struct Link {
    /// "veth", "macvlan" and so on. An adapter has an empty one.
    pub kind: String,
    pub mtu: u32,
    /// The index of the bond or bridge that it is a port of, or 0.
    pub master: u32,
}

fn parse(reply: &[u8]) -> Option<Route> {
    let (&[_, prefix, _, _, _, _, _, kind, ..], rest) =
        reply.split_first_chunk::<ROUTE_HEADER>()?;
    let attributes = Attributes(rest.to_vec());
    Some(Route {
        netdev: attributes.number(RTA_OIF) as u32,
        local: kind == RTN_LOCAL,
        has_gateway: !attributes.nest(RTA_GATEWAY).0.is_empty(),
        is_default: prefix == 0,
        mtu: Some(attributes.nest(RTA_METRICS).number(RTAX_MTU) as u32).filter(|mtu| *mtu != 0),
    })
}

fn request(family: i32, destination: &[u8]) -> Vec<u8> {
    let mut header = vec![family as u8, 8 * destination.len() as u8];
    header.resize(ROUTE_HEADER, 0);
    if !destination.is_empty() {
        header.extend(Attributes::default().with(RTA_DST, destination).0);
    }
    header
}

pub fn to(peer: IpAddr) -> io::Result<Route> {
    let request = match peer {
        IpAddr::V4(address) => request(AF_INET, &address.octets()),
        IpAddr::V6(address) => request(AF_INET6, &address.octets()),
    };
    let replies = Socket::open(NETLINK_ROUTE)?.ask(RTM_GETROUTE, &request)?;
    let route = replies.first().and_then(|reply| parse(reply));
    route.ok_or(io::ErrorKind::NetworkUnreachable.into())
}

/// Those for IPv4.
pub fn defaults() -> io::Result<Vec<Route>> {
    let replies = Socket::open(NETLINK_ROUTE)?.dump(RTM_GETROUTE, &request(AF_INET, &[]))?;
    let routes = replies.iter().filter_map(|reply| parse(reply));
    Ok(routes.filter(|route| route.is_default).collect())
}

/// By index.
pub fn links() -> io::Result<HashMap<u32, Link>> {
    let replies = Socket::open(NETLINK_ROUTE)?.dump(RTM_GETLINK, &[0; LINK_HEADER])?;
    let link = |reply: &Vec<u8>| {
        let (&[_, _, _, _, a, b, c, d, ..], rest) = reply.split_first_chunk::<LINK_HEADER>()?;
        let attributes = Attributes(rest.to_vec());
        let link = Link {
            kind: attributes.nest(IFLA_LINKINFO).text(IFLA_INFO_KIND),
            mtu: attributes.number(IFLA_MTU) as u32,
            master: attributes.number(IFLA_MASTER) as u32,
        };
        Some((u32::from_ne_bytes([a, b, c, d]), link))
    };
    Ok(replies.iter().filter_map(link).collect())
}
