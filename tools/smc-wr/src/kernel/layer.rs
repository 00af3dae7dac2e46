// SPDX-License-Identifier: GPL-2.0

//! The Rust layer's netlink family: `<linux/smc_wr.h>`.

use crate::{
    error::{Context, Error, Exit, Result},
    name::Name,
    netlink::{Attributes, Family},
    reasons::Reason,
};
use nix::libc::EOPNOTSUPP;
use std::{collections::BTreeMap, io::ErrorKind, net::IpAddr, time::Duration};

pub const C_LAYER: &str = "this kernel has the C work-request layer, which keeps no counters \
                           and has no steering; the Rust layer is CONFIG_SMC_WR_RUST";

const DEV_GET: u8 = 1;
const DEV_SET: u8 = 2;
const LINK_GET: u8 = 3;
const PEER_GET: u8 = 4;
const PEER_DEL: u8 = 5;

const COUNTER_NAME: u16 = 1;
const COUNTER_VALUE: u16 = 2;

const DEV_NAME: u16 = 1;
const DEV_COUNTER: u16 = 2;
const DEV_VECTORS: u16 = 3;
const DEV_STEERING: u16 = 4;
const DEV_SHARED_RECV_BUFFERS: u16 = 5;

const LINK_DEV_NAME: u16 = 1;
const LINK_COUNTER: u16 = 2;
const LINK_QPN: u16 = 3;
/// The rest of a link's attributes, which are numbered in this order.
const LINK_FACTS: [&str; 15] = [
    "port",
    "group_id",
    "link_id",
    "connections",
    "slots",
    "slots_in_use",
    "recv_buffers",
    "cq_size",
    "vector",
    "recv_buffers_max",
    "send_window",
    "cpu",
    "active_flows",
    "moderation",
    "flooding",
];

const PEER_ADDRESS: u16 = 1;
const PEER_PORT: u16 = 2;
const PEER_SERVER: u16 = 3;
const PEER_REASON: u16 = 4;
const PEER_ON_TCP: u16 = 5;
const PEER_PAUSE_MS: u16 = 6;
const PEER_FAILURES: u16 = 7;
const PEER_OPENED: u16 = 8;
const PEER_CLOSED_SHORT: u16 = 9;

pub type Counters = BTreeMap<String, u64>;

#[derive(Clone, Default)]
pub struct Device {
    pub name: Name,
    pub vectors: u64,
    pub steering: Vec<u32>,
    pub shared_recv_buffers: Option<u64>,
    pub counters: Counters,
}

impl Device {
    /// A device of which the layer says nothing.
    pub fn named(name: Name) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }

    pub fn has_counters(&self) -> bool {
        !self.counters.is_empty()
    }
}

#[derive(Clone, Default)]
pub struct Link {
    pub device: Name,
    pub qpn: u64,
    facts: [Option<u64>; LINK_FACTS.len()],
    pub counters: Counters,
}

impl Link {
    pub fn facts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let all = LINK_FACTS.into_iter().zip(self.facts);
        all.filter_map(|(name, value)| Some((name, value?)))
    }

    pub fn fact(&self, name: &str) -> u64 {
        let found = self.facts().find(|(fact, _)| *fact == name);
        found.map_or(0, |(_, value)| value)
    }
}

#[derive(Clone, Copy)]
pub enum Evidence {
    Failed { failures: u64, pause: Duration },
    Short { opened: u64, short: u64 },
}

/// What the namespace remembers. Without an address or a port, it is about all.
pub struct Peer {
    pub address: Option<IpAddr>,
    pub port: Option<u64>,
    pub is_server: bool,
    pub reason: Reason,
    pub on_tcp: bool,
    pub evidence: Evidence,
}

fn peer(reply: &Attributes) -> Peer {
    let has = |kind| reply.nests(kind).next().is_some();
    let address = <[u8; 16]>::try_from(reply.nest(PEER_ADDRESS).0).ok();
    Peer {
        address: address.map(|bytes| IpAddr::from(bytes).to_canonical()),
        port: reply.optional_number(PEER_PORT),
        is_server: has(PEER_SERVER),
        reason: Reason(reply.number(PEER_REASON) as u32),
        on_tcp: has(PEER_ON_TCP),
        evidence: match has(PEER_OPENED) {
            true => Evidence::Short {
                opened: reply.number(PEER_OPENED),
                short: reply.number(PEER_CLOSED_SHORT),
            },
            false => Evidence::Failed {
                failures: reply.number(PEER_FAILURES),
                pause: Duration::from_millis(reply.number(PEER_PAUSE_MS)),
            },
        },
    }
}

fn counters(reply: &Attributes, kind: u16) -> Counters {
    let pair = |counter: Attributes| (counter.text(COUNTER_NAME), counter.number(COUNTER_VALUE));
    reply.nests(kind).map(pair).collect()
}

pub struct RustLayer(Family);

impl RustLayer {
    pub fn find() -> Result<Option<Self>> {
        let family = Family::find("smc_wr").context("cannot ask the kernel about its layer")?;
        Ok(family.map(Self))
    }

    pub fn devices(&self) -> Result<Vec<Device>> {
        let replies = self.0.dump(DEV_GET).context("cannot list the devices")?;
        let device = |reply: &Attributes| Device {
            name: reply.name(DEV_NAME),
            vectors: reply.number(DEV_VECTORS),
            steering: reply.words(DEV_STEERING),
            shared_recv_buffers: reply.optional_number(DEV_SHARED_RECV_BUFFERS),
            counters: counters(reply, DEV_COUNTER),
        };
        Ok(replies.iter().map(device).collect())
    }

    pub fn links(&self) -> Result<Vec<Link>> {
        let replies = self.0.dump(LINK_GET).context("cannot list the links")?;
        let link = |reply: &Attributes| Link {
            device: reply.name(LINK_DEV_NAME),
            qpn: reply.number(LINK_QPN),
            facts: std::array::from_fn(|index| reply.optional_number(LINK_QPN + 1 + index as u16)),
            counters: counters(reply, LINK_COUNTER),
        };
        Ok(replies.iter().map(link).collect())
    }

    pub fn peers(&self) -> Result<Vec<Peer>> {
        let replies = match self.0.dump(PEER_GET) {
            // An older layer remembers nothing.
            Err(error) if error.raw_os_error() == Some(EOPNOTSUPP) => Vec::new(),
            replies => replies.context("cannot list the peers")?,
        };
        let mut peers: Vec<_> = replies.iter().map(peer).collect();
        peers.sort_by_key(|peer| (peer.address, peer.port, peer.is_server, peer.reason));
        Ok(peers)
    }

    /// Forgets one peer, or all.
    pub fn forget(&self, address: Option<IpAddr>) -> Result<()> {
        let mut request = Attributes::default();
        if let Some(address) = address {
            let mapped = match address {
                IpAddr::V4(address) => address.to_ipv6_mapped(),
                IpAddr::V6(address) => address,
            };
            request = request.with(PEER_ADDRESS, &mapped.octets());
        }
        self.0.change(PEER_DEL, &request).context("cannot forget")
    }

    /// Sets the device's table. The kernel judges it.
    pub fn steer(&self, device: &Device) -> Result<()> {
        let table: Vec<_> = device
            .steering
            .iter()
            .flat_map(|entry| entry.to_ne_bytes())
            .collect();
        let request = Attributes::default()
            .with_text(DEV_NAME, &device.name.0)
            .with(DEV_STEERING, &table);
        let what = format!("cannot set the table of {}", device.name);
        match self.0.change(DEV_SET, &request) {
            Err(e)
                if !matches!(
                    e.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::OutOfMemory
                ) =>
            {
                let range = device.vectors.checked_sub(1);
                let range = range.map(|last| format!(" (vectors 0 to {last})"));
                let message = format!("{what}{}: {e}", range.unwrap_or_default());
                Err(Error::new(Exit::Usage, message))
            }
            changed => changed.context(what),
        }
    }
}
