// SPDX-License-Identifier: GPL-2.0

//! Turns the kernel's reason for a fallback into a cause and a remedy.
//!
//! One reason has many causes, so this also looks at how the host is set up, and at the route.

pub mod ports;

use crate::{
    bpf::policy,
    error::Result,
    kernel::{
        diag::Fallback,
        memory::{Budget, LIMIT_FILE},
        net::{self, Netdev},
        pnet::{Member, Table, DRAINED},
        route::{self, Route},
        smc::Smc,
    },
    reasons::Reason,
};
use ports::{Checked, Records, Usable};
use std::net::IpAddr;

/// Net devices that wrap their packets in others, which an RDMA adapter does not do.
const TUNNELS: [&str; 9] = [
    "geneve",
    "gre",
    "gretap",
    "ip6tnl",
    "ipip",
    "sit",
    "tun",
    "vxlan",
    "wireguard",
];
const NOT_OFFERED: &str = "most likely the other end runs without SMC; \
                           but loopback, and IPv6 on RoCEv2, stay TCP even with it";
pub const FOR_CONTAINERS: &str =
    "give the container a macvlan or ipvlan on the RoCE adapter, or the host's network";

#[derive(Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Advice {
    /// What the reason's own words leave open.
    pub cause: Option<String>,
    pub mend: Option<String>,
}

impl Advice {
    pub fn new(cause: impl Into<String>, mend: impl Into<String>) -> Self {
        let (cause, mend) = (Some(cause.into()), Some(mend.into()));
        Self { cause, mend }
    }

    fn standard(reason: Reason) -> Self {
        let mend = reason.remedy().map(String::from);
        Self { cause: None, mend }
    }

    pub fn lines(&self) -> impl Iterator<Item = String> + '_ {
        let cause = self.cause.iter().map(|cause| format!("cause: {cause}"));
        cause.chain(self.mend.iter().map(|mend| format!("mend: {mend}")))
    }
}

/// How this network namespace is set up.
#[derive(Default)]
pub struct Setup {
    pub netdevs: Vec<Netdev>,
    pub ports: Vec<Checked>,
    pub eids: Vec<String>,
    pnetids: Vec<(Member, String)>,
    default_routes: Vec<Route>,
    budget: Option<Budget>,
    has_policy: bool,
}

impl Setup {
    pub fn survey(smc: Option<&Smc>) -> Result<Self> {
        let netdevs = net::netdevs()?;
        let records = match smc {
            Some(smc) => Some(Records {
                ports: smc.ports()?,
                pnetids: Table::here()?.entries()?,
            }),
            None => None,
        };
        Ok(Self {
            ports: ports::check_all(&netdevs, records.as_ref())?,
            netdevs,
            eids: smc.map(Smc::eids).transpose()?.unwrap_or_default(),
            pnetids: records.map(|records| records.pnetids).unwrap_or_default(),
            default_routes: route::defaults().unwrap_or_default(),
            budget: Budget::read(),
            has_policy: policy::is_in_force(),
        })
    }

    pub fn usable(&self) -> impl Iterator<Item = (&Checked, &Usable)> {
        let ports = self.ports.iter();
        ports.filter_map(|port| Some((port, port.verdict.as_ref().ok()?)))
    }

    /// RoCEv1 needs no EID, and carries IPv6 too.
    pub fn has_roce_v1(&self) -> bool {
        self.usable().any(|(_, port)| port.gids.roce_v1)
    }

    pub fn drained(&self) -> Option<Advice> {
        let drained = self.pnetids.iter().any(|(_, pnetid)| pnetid == DRAINED);
        let cause = "this network namespace is drained, so new connections use TCP";
        drained.then(|| Advice::new(cause, "smc-wr drain --cancel"))
    }

    pub fn out_of_memory(&self) -> Option<Advice> {
        let budget = self.budget.filter(|budget| budget.is_spent())?;
        Some(Advice::new(
            format!(
                "SMC-R has reached the host's limit of {} MiB",
                budget.limit >> 20
            ),
            format!("echo {} >{LIMIT_FILE}", budget.doubled_mb()),
        ))
    }

    fn serves(&self, netdev: &Netdev) -> bool {
        let member = Member::Netdev(netdev.name.clone());
        let pnetid = self.pnetids.iter().find(|(other, _)| *other == member);
        self.usable().any(|(checked, port)| {
            checked.netdevs.contains(&netdev.name)
                || pnetid.is_some_and(|(_, pnetid)| port.pnetid.as_ref() == Some(pnetid))
        })
    }

    fn netdev_of(&self, route: &Route) -> Option<&Netdev> {
        self.netdevs.iter().find(|n| n.index == route.netdev)
    }

    /// Says so, if the route carries less than its net device would.
    pub fn narrows(&self, peer: IpAddr, route: &Route) -> Option<String> {
        let Netdev { name, mtu, .. } = self.netdev_of(route)?;
        let narrow = route.mtu.filter(|narrow| narrow < mtu)?;
        Some(format!(
            "the path to {peer} has an MTU of {narrow}, and {name} has {mtu}; \
             links keep to the smaller"
        ))
    }

    /// The usual network of a container. From inside, NAT cannot be told from plain routing.
    pub fn is_behind_bridge(&self, netdev: &Netdev) -> bool {
        let leaves_by_it = |route: &Route| route.has_gateway && route.netdev == netdev.index;
        netdev.kind == "veth" && self.default_routes.iter().any(leaves_by_it)
    }

    /// Why a net device has no usable port.
    fn unserved(&self, netdev: &Netdev) -> Advice {
        let name = &netdev.name;
        let mut ports = self.ports.iter().filter(|port| port.netdevs.contains(name));
        if let Some((port, Err(flaw))) = ports.next().map(|port| (port, &port.verdict)) {
            let cause = Some(format!("{}: {}", port.title, flaw.finding));
            let mend = flaw.mend.clone();
            return Advice { cause, mend };
        }
        if TUNNELS.contains(&netdev.kind.as_str()) {
            let cause = format!(
                "{name} is a {} tunnel, and an RDMA adapter cannot send through an overlay",
                netdev.kind
            );
            return Advice::new(
                cause,
                "use the address that the peer has on the RoCE network",
            );
        }
        if self.is_behind_bridge(netdev) {
            let cause = format!(
                "{name} is a veth to a gateway, as behind a NAT bridge or an overlay; \
                 SMC-R needs its address on an RDMA port that the peer can reach directly"
            );
            return Advice::new(cause, FOR_CONTAINERS);
        }
        let mend = format!("smc-wr setup --soft-roce {}", name.quoted());
        Advice::new(format!("{name} has no RoCE port"), mend)
    }

    /// What keeps the whole namespace from SMC-R, if it has no usable port.
    pub fn without_port(&self) -> Option<Advice> {
        if self.usable().next().is_some() {
            return None;
        }
        let has_port = |n: &&Netdev| self.ports.iter().any(|p| p.netdevs.contains(&n.name));
        let netdev = self.netdevs.iter().find(has_port);
        let netdev = netdev.or(self.netdevs.iter().find(|n| n.could_carry_smc()));
        Some(netdev.map_or_else(
            || Advice::new("no net device is up with an IPv4 address", "give it one"),
            |netdev| self.unserved(netdev),
        ))
    }

    /// What no setting of either host can mend.
    fn dead_end(&self, peer: IpAddr, route: &Route) -> Option<Advice> {
        let netdev = self.netdev_of(route)?;
        if route.local && !self.serves(netdev) {
            let cause = format!("{peer} is reached over loopback, which has no RDMA port");
            return Some(Advice::new(cause, "nothing; SMC-R is for other hosts"));
        }
        if peer.is_ipv6() && !self.has_roce_v1() {
            let cause = "the connection is IPv6, and SMC-R on RoCEv2 carries only IPv4";
            return Some(Advice::new(cause, "connect to the server's IPv4 address"));
        }
        let is_tunnel = TUNNELS.contains(&netdev.kind.as_str()) && !self.serves(netdev);
        is_tunnel.then(|| self.unserved(netdev))
    }

    /// What on this host keeps connections by that route from SMC-R.
    pub fn obstacle(&self, peer: IpAddr, route: &Route) -> Option<Advice> {
        self.dead_end(peer, route).or(self.drained()).or_else(|| {
            let netdev = self.netdev_of(route).filter(|netdev| !self.serves(netdev));
            netdev.map(|netdev| self.unserved(netdev))
        })
    }

    pub fn share_eid(&self, cause: &str) -> Advice {
        match self.eids.first() {
            Some(eid) => Advice::new(cause, format!("run on the peer: smc-wr setup --eid {eid}")),
            None => Advice {
                cause: Some("this host has no EID".into()),
                ..Advice::standard(Reason::NO_DEVICE)
            },
        }
    }

    fn explain_ours(&self, fallback: Fallback, path: Option<&(IpAddr, Route)>) -> Advice {
        let obstacle = match path {
            Some((peer, route)) => self.obstacle(*peer, route),
            None => self.drained().or(self.without_port()),
        };
        // A client finds out before it has asked the server about EIDs.
        let eids_differ = fallback.role == "server" && fallback.reason == Reason::NO_DEVICE;
        if let Some(obstacle) = obstacle {
            obstacle
        } else if eids_differ || self.eids.is_empty() && !self.has_roce_v1() {
            self.share_eid("the client has none of this host's EIDs")
        } else if path.is_some() {
            Advice::new(
                "nothing here is wrong now, so it has been mended, or lies on a container's host",
                "connect again; in a container, run on the host: smc-wr doctor",
            )
        } else {
            Advice::new(
                "this host is set up now, so it was not then, or the connection took a route \
                 that SMC-R cannot: loopback, IPv6 on RoCEv2, or a net device with no RoCE port",
                "find out which, with the peer's address: smc-wr doctor ADDRESS",
            )
        }
    }

    fn explain_by(&self, fallback: Fallback, path: Option<&(IpAddr, Route)>) -> Advice {
        let reason = fallback.peer_reason.unwrap_or(fallback.reason);
        let may_be_route = reason.is_about_setup() || reason == Reason::NOT_OFFERED;
        let dead_end = path.and_then(|(peer, route)| self.dead_end(*peer, route));
        match (dead_end, fallback.peer_reason) {
            (Some(dead_end), _) if may_be_route => dead_end,
            _ if reason == Reason::NOT_OFFERED && self.has_policy => Advice::new(
                "this namespace's policy keeps it on TCP, or else the other end runs without SMC",
                "see whether that is meant: smc-wr policy",
            ),
            _ if reason == Reason::NOT_OFFERED && path.is_none() => Advice {
                cause: Some(NOT_OFFERED.into()),
                ..Advice::standard(reason)
            },
            (_, None) if reason == Reason::NO_MEMORY => {
                self.out_of_memory().unwrap_or(Advice::standard(reason))
            }
            (_, Some(Reason::NO_MEMORY)) => Advice::standard(Reason::PEER_DECLINED),
            _ if reason == Reason::OTHER_SUBNET => self.share_eid("the ends share no EID"),
            (_, None) if reason.is_about_setup() => self.explain_ours(fallback, path),
            (_, Some(Reason::NO_DEVICE)) if fallback.role == "client" => {
                self.share_eid("the server has none of this host's EIDs, or no usable port")
            }
            (_, Some(_)) if reason.is_about_setup() => Advice::standard(Reason::PEER_DECLINED),
            _ => Advice::standard(reason),
        }
    }

    /// The peer's address is known only while the connection is open.
    pub fn explain(&self, fallback: Fallback, peer: Option<IpAddr>) -> Advice {
        let path = peer.and_then(|peer| Some((peer, route::to(peer).ok()?)));
        self.explain_by(fallback, path.as_ref())
    }

    /// For the kernel's counts, which keep neither the peer's address nor its reason.
    pub fn explain_count(&self, role: &'static str, reason: Reason) -> Advice {
        let fallback = Fallback {
            role,
            reason,
            peer_reason: None,
        };
        self.explain(fallback, None)
    }
}

/// The cases that one guest cannot make: its kernel has no tunnels, and one table of EIDs.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::{kernel::rdma::Gids, output::list};

    /// eth0 has a RoCEv2 port. The route to the peer leaves by the device at `index`.
    fn advice(index: u32, role: &'static str, ours: u32, theirs: Option<u32>) -> String {
        let netdev = |name: &str, index, kind: &str| Netdev {
            name: name.into(),
            index,
            kind: kind.into(),
            ..Netdev::default()
        };
        let setup = Setup {
            netdevs: vec![netdev("eth0", 2, ""), netdev("flannel.1", 3, "vxlan")],
            ports: vec![Checked {
                title: String::new(),
                netdevs: vec!["eth0".into()],
                borrowed: false,
                verdict: Ok(Usable {
                    gids: Gids::default(),
                    pnetid: None,
                }),
            }],
            eids: vec!["RACK-7".into()],
            ..Setup::default()
        };
        let route = Route {
            netdev: index,
            local: false,
            has_gateway: false,
            is_default: false,
            mtu: None,
        };
        let fallback = Fallback {
            role,
            reason: Reason(ours),
            peer_reason: theirs.map(Reason),
        };
        let path = (IpAddr::from([192, 0, 2, 9]), route);
        list(setup.explain_by(fallback, Some(&path)).lines(), "\n")
    }

    #[test]
    fn an_overlay_is_named_whatever_the_peer_offers() {
        for reason in [0x0301_0000, 0x0303_0000] {
            assert!(advice(3, "client", reason, None).contains("flannel.1 is a vxlan tunnel"));
        }
    }

    #[test]
    fn different_eids_are_mended_from_either_end() {
        let mend = "mend: run on the peer: smc-wr setup --eid RACK-7";
        assert!(advice(2, "server", 0x0303_0000, None).ends_with(mend));
        assert!(advice(2, "client", 0x0500_0000, Some(0x0303_0000)).ends_with(mend));
        assert!(!advice(2, "server", 0x0500_0000, Some(0x0303_0000)).contains("--eid"));
    }
}
