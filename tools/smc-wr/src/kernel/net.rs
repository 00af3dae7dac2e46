// SPDX-License-Identifier: GPL-2.0

//! Net devices and network namespaces.

use crate::{
    error::{Context, Result},
    name::Name,
};
use nix::{
    ifaddrs::getifaddrs,
    net::if_::{if_nameindex, InterfaceFlags},
    sched::{setns, CloneFlags},
};
use std::{fs, io, os::unix::fs::MetadataExt, thread};

const OUR_NAMESPACE: &str = "/proc/self/ns/net";
const INITIAL_NAMESPACE: &str = "/proc/1/ns/net";

#[derive(Clone, Default)]
pub struct Netdev {
    pub name: Name,
    pub index: u32,
    pub loopback: bool,
    pub up: bool,
    pub has_ipv4: bool,
}

impl Netdev {
    /// Whether SMC-Rv2 could run on it.
    pub fn could_carry_smc(&self) -> bool {
        self.up && self.has_ipv4 && !self.loopback
    }
}

pub fn netdevs() -> Result<Vec<Netdev>> {
    let what = "cannot list the net devices";
    let addresses: Vec<_> = getifaddrs().context(what)?.collect();
    let interfaces = if_nameindex().context(what)?;
    let netdevs = interfaces.iter().map(|interface| {
        let mut netdev = Netdev {
            name: Name(interface.name().to_bytes().to_vec()),
            index: interface.index(),
            ..Netdev::default()
        };
        let name = interface.name().to_string_lossy();
        // An address's label is the device's name, with perhaps a colon and more.
        for entry in &addresses {
            if entry.interface_name.split(':').next() == Some(&name) {
                netdev.loopback |= entry.flags.contains(InterfaceFlags::IFF_LOOPBACK);
                netdev.up |= entry.flags.contains(InterfaceFlags::IFF_UP);
                netdev.has_ipv4 |= entry.address.is_some_and(|a| a.as_sockaddr_in().is_some());
            }
        }
        netdev
    });
    Ok(netdevs.collect())
}

/// A number that no other living network namespace has.
pub fn namespace() -> u64 {
    // A kernel without namespaces has no such file.
    fs::metadata(OUR_NAMESPACE).map_or(0, |file| file.ino())
}

/// Runs `open` in the network namespace of process 1. Sockets stay where they were opened.
pub fn in_initial_namespace<T: Send>(open: impl Fn() -> io::Result<T> + Sync) -> io::Result<T> {
    if namespace() == 0 || fs::metadata(INITIAL_NAMESPACE)?.ino() == namespace() {
        return open();
    }
    let visit = || {
        setns(fs::File::open(INITIAL_NAMESPACE)?, CloneFlags::CLONE_NEWNET)?;
        open()
    };
    thread::scope(|scope| scope.spawn(visit).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
