// SPDX-License-Identifier: GPL-2.0

//! RDMA devices: their capabilities, ports, GIDs and pnetids.

use crate::{
    error::Result,
    kernel::{
        net::Netdev,
        pnet::{Member, DRAINED},
        rdma::{self, Gids},
        smc,
    },
    name::Name,
    output::list,
};

pub struct Flaw {
    pub finding: String,
    pub mend: Option<String>,
}

pub struct Usable {
    pub gids: Gids,
    pub pnetid: Option<String>,
}

/// A port that concerns this network namespace.
pub struct Checked {
    pub title: String,
    /// Its own net device, and those on top of that.
    pub netdevs: Vec<Name>,
    /// Its own net device is in another namespace, as a container's host has it.
    pub borrowed: bool,
    pub verdict: std::result::Result<Usable, Flaw>,
}

fn flaw<T>(finding: &str, mend: Option<String>) -> std::result::Result<T, Flaw> {
    let finding = finding.into();
    Err(Flaw { finding, mend })
}

/// What SMC has on record, if it is loaded.
pub struct Records {
    pub ports: Vec<smc::Port>,
    pub pnetids: Vec<(Member, String)>,
}

/// SMC uses a port in a bond only if one adapter, with one RDMA device, has all of the bond.
fn check_bond(
    port: &rdma::Port,
    all: &[rdma::Port],
    netdevs: &[Netdev],
) -> std::result::Result<(), Flaw> {
    let is_on = |port: &rdma::Port, netdev: &Netdev| port.netdev.as_ref() == Some(&netdev.name);
    let Some(own) = netdevs.iter().find(|netdev| is_on(port, netdev)) else {
        return Ok(());
    };
    let is_its_bond = |n: &&Netdev| n.index == own.master && ["bond", "team"].contains(&&*n.kind);
    let is_apart = |n: &&Netdev| {
        let is_other_adapter = !n.kind.is_empty() || all.iter().any(|port| is_on(port, n));
        n.master == own.master && n.index != own.index && is_other_adapter
    };
    let (Some(bond), Some(other)) = (
        netdevs.iter().find(is_its_bond),
        netdevs.iter().find(is_apart),
    ) else {
        return Ok(());
    };
    flaw(
        &format!(
            "the bond {} can move its traffic to {}, where a link cannot follow",
            bond.name, other.name
        ),
        Some(
            "bond the ports of one adapter that has RoCE LAG; or leave them unbonded, \
             and SMC-R fails over between them"
                .into(),
        ),
    )
}

fn check_hardware(port: &rdma::Port, netdev: &Netdev) -> std::result::Result<Gids, Flaw> {
    let name = netdev.name.quoted();
    if port.protocol != "roce" {
        return flaw(&format!("it speaks {}, not RoCE", port.protocol), None);
    }
    if !port.fast_registration {
        return flaw("it lacks fast memory registration", None);
    }
    if port.number > smc::MAX_PORTS {
        return flaw("SMC uses only a device's first two ports", None);
    }
    if !netdev.up {
        return flaw("it is down", Some(format!("ip link set {name} up")));
    }
    if !port.active {
        return flaw("it is not active; check the cable and the switch", None);
    }
    match port.gids() {
        Err(error) => flaw(&format!("cannot read its GIDs in /sys: {error}"), None),
        Ok(gids) if gids.are_usable() => Ok(gids),
        Ok(_) => flaw(
            "it has no IPv4 GID, which SMC-R needs on RoCEv2",
            Some(format!("ip address add ADDRESS/LENGTH dev {name}")),
        ),
    }
}

/// Returns the port's pnetid.
fn check_records<'a>(
    port: &rdma::Port,
    netdev: &Netdev,
    records: &'a Records,
) -> std::result::Result<Option<&'a str>, Flaw> {
    let mut ports = records.ports.iter();
    let Some(known) = ports.find(|p| p.device == port.device && p.number == port.number) else {
        let finding = "SMC has refused it; the kernel's log says what it lacks";
        return flaw(finding, Some("dmesg | grep declined".into()));
    };
    let member = Member::Netdev(netdev.name.clone());
    let wanted = records.pnetids.iter().find(|(other, _)| *other == member);
    let Some((_, wanted)) = wanted.filter(|(_, pnetid)| pnetid != DRAINED) else {
        return Ok(known.pnetid.as_deref());
    };
    let setup = format!("smc-wr setup {}", netdev.name.quoted());
    match &known.pnetid {
        Some(pnetid) if pnetid == wanted => Ok(Some(pnetid)),
        Some(other) => flaw(
            &format!("its pnetid is {other}, but its net device's is {wanted}"),
            Some(format!("smc_pnet -d {wanted} && {setup}")),
        ),
        None => flaw(
            &format!("it lacks its net device's pnetid, {wanted}"),
            Some(setup),
        ),
    }
}

impl Usable {
    pub fn describe(&self) -> String {
        let v2 = !self.gids.roce_v2_ipv4.is_empty();
        let kinds = [(self.gids.roce_v1, "RoCEv1"), (v2, "RoCEv2")];
        let kinds = list(kinds.iter().filter(|k| k.0).map(|k| k.1), " and ");
        let pnetid = self.pnetid.as_ref();
        let pnetid = pnetid.map_or("no pnetid".into(), |id| format!("the pnetid {id}"));
        format!("active, with fast registration, GIDs for {kinds} and {pnetid}")
    }
}

/// A port has a GID for each address of a VLAN, bond, macvlan or ipvlan on its net device.
fn served_netdevs<'a>(port: &rdma::Port, netdevs: &'a [Netdev]) -> Vec<&'a Netdev> {
    let gids = port.gids().unwrap_or_default().roce_v2_ipv4;
    let is_own = |netdev: &&Netdev| port.netdev.as_ref() == Some(&netdev.name);
    // Another namespace's adapter or veth may have the same name and address.
    let is_on_top = |netdev: &&Netdev| {
        let has = |(ip, name): &(_, Name)| *name == netdev.name && netdev.ipv4.contains(ip);
        !is_own(netdev) && !["", "veth"].contains(&netdev.kind.as_str()) && gids.iter().any(has)
    };
    let own = netdevs.iter().filter(is_own);
    own.chain(netdevs.iter().filter(is_on_top)).collect()
}

fn check(
    port: &rdma::Port,
    all: &[rdma::Port],
    netdevs: &[Netdev],
    records: Option<&Records>,
) -> Option<Checked> {
    let served = served_netdevs(port, netdevs);
    let (netdev, borrowed) = (*served.first()?, port.netdev.is_none());
    let mut verdict = check_bond(port, all, netdevs).and_then(|()| {
        let gids = check_hardware(port, netdev)?;
        let pnetid = records.map(|records| check_records(port, netdev, records));
        let pnetid = pnetid.transpose()?.flatten().map(String::from);
        Ok(Usable { gids, pnetid })
    });
    if borrowed && port.is_soft_roce() && netdev.kind != "vlan" {
        // Without a pnetid on the parent, SMC lets the net device's own pnetid decide.
        let mut known = records?.ports.iter();
        known.find(|other| other.device == port.device && other.pnetid.is_some())?;
        let finding = format!(
            "the parent's pnetid makes SMC choose it, but Soft-RoCE receives nothing for a {}",
            netdev.kind
        );
        verdict = flaw(
            &finding,
            Some("run on the host: smc-wr setup --undo".into()),
        );
    }
    let under = if borrowed { "under" } else { "on" };
    Some(Checked {
        title: format!(
            "{} port {} {under} {}",
            port.device, port.number, netdev.name
        ),
        netdevs: served.iter().map(|netdev| netdev.name.clone()).collect(),
        borrowed,
        verdict,
    })
}

pub fn check_all(netdevs: &[Netdev], records: Option<&Records>) -> Result<Vec<Checked>> {
    let ports = rdma::ports()?;
    let all = ports
        .iter()
        .filter_map(|port| check(port, &ports, netdevs, records));
    let (borrowed, mut own): (Vec<_>, Vec<_>) = all.partition(|checked| checked.borrowed);
    // SMC goes by the lowest net device, so a port under ours hides one on it.
    own.retain(|port| borrowed.iter().all(|under| under.netdevs != port.netdevs));
    Ok(own.into_iter().chain(borrowed).collect())
}
