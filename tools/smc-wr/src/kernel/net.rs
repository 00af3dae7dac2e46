// SPDX-License-Identifier: GPL-2.0

//! Net devices.

use crate::{
    error::{Context, Result},
    kernel::route,
    name::Name,
};
use nix::{
    ifaddrs::getifaddrs,
    net::if_::{if_nameindex, InterfaceFlags},
};
use std::net::Ipv4Addr;

#[derive(Clone, Default)]
pub struct Netdev {
    pub name: Name,
    pub index: u32,
    pub loopback: bool,
    pub up: bool,
    pub ipv4: Vec<Ipv4Addr>,
    /// As `ip link add` takes it. An adapter has none.
    pub kind: String,
    pub mtu: u32,
    /// The index of the bond or bridge that it is a port of, or 0.
    pub master: u32,
}

impl Netdev {
    /// Whether SMC-Rv2 could run on it.
    pub fn could_carry_smc(&self) -> bool {
        self.up && !self.ipv4.is_empty() && !self.loopback
    }
}

pub fn netdevs() -> Result<Vec<Netdev>> {
    let what = "cannot list the net devices";
    let addresses: Vec<_> = getifaddrs().context(what)?.collect();
    let interfaces = if_nameindex().context(what)?;
    let mut links = route::links().context(what)?;
    let netdevs = interfaces.iter().map(|interface| {
        let link = links.remove(&interface.index()).unwrap_or_default();
        let mut netdev = Netdev {
            name: Name(interface.name().to_bytes().to_vec()),
            index: interface.index(),
            kind: link.kind,
            mtu: link.mtu,
            master: link.master,
            ..Netdev::default()
        };
        let name = interface.name().to_string_lossy();
        // An address's label is the device's name, with perhaps a colon and more.
        for entry in &addresses {
            if entry.interface_name.split(':').next() == Some(&name) {
                netdev.loopback |= entry.flags.contains(InterfaceFlags::IFF_LOOPBACK);
                netdev.up |= entry.flags.contains(InterfaceFlags::IFF_UP);
                let ipv4 = entry.address.and_then(|a| Some(a.as_sockaddr_in()?.ip()));
                netdev.ipv4.extend(ipv4);
            }
        }
        netdev
    });
    Ok(netdevs.collect())
}
