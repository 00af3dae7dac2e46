// SPDX-License-Identifier: GPL-2.0

//! RDMA devices: their capabilities, ports, GIDs and pnetids.

use super::Report;
use crate::{
    error::Result,
    kernel::{
        net::{self, Netdev},
        pnet::{Member, Table},
        rdma::{self, Gids},
        smc::{self, Smc},
    },
    output::list,
};

struct Flaw {
    finding: String,
    mend: Option<String>,
}

fn flaw<T>(finding: &str, mend: Option<String>) -> std::result::Result<T, Flaw> {
    let finding = finding.into();
    Err(Flaw { finding, mend })
}

/// What SMC has on record, if it is loaded.
struct Records {
    ports: Vec<smc::Port>,
    pnetids: Vec<(Member, String)>,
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
    let Some((_, wanted)) = wanted else {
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

fn describe(gids: &Gids, pnetid: Option<&str>) -> String {
    let kinds = [(gids.roce_v1, "RoCEv1"), (gids.roce_v2_ipv4, "RoCEv2")];
    let kinds = list(kinds.iter().filter(|k| k.0).map(|k| k.1), " and ");
    let pnetid = pnetid.map_or("no pnetid".into(), |id| format!("the pnetid {id}"));
    format!("active, with fast registration, GIDs for {kinds} and {pnetid}")
}

/// Returns whether a usable port speaks RoCEv1, which needs no EID.
pub fn check(report: &mut Report, smc: Option<&Smc>) -> Result<bool> {
    let netdevs = net::netdevs()?;
    let records = match smc {
        Some(smc) => Some(Records {
            ports: smc.ports()?,
            pnetids: Table::here()?.entries()?,
        }),
        None => None,
    };
    let (mut usable, mut has_roce_v1, mut flaws) = (false, false, Vec::new());
    for port in rdma::ports()? {
        let title = format!("{} port {}", port.device, port.number);
        let Some(netdev) = netdevs
            .iter()
            .find(|n| Some(&n.name) == port.netdev.as_ref())
        else {
            if port.protocol != "roce" {
                report.warn(&format!("{title}: it speaks {}, not RoCE", port.protocol));
            }
            continue;
        };
        let title = format!("{title} on {}", netdev.name);
        let checked = check_hardware(&port, netdev).and_then(|gids| {
            let pnetid = records.as_ref().map(|r| check_records(&port, netdev, r));
            Ok((gids, pnetid.transpose()?.flatten()))
        });
        match checked {
            Ok((gids, pnetid)) => {
                report.ok(&format!("{title}: {}", describe(&gids, pnetid)));
                usable = true;
                has_roce_v1 |= gids.roce_v1;
            }
            Err(flaw) => flaws.push((title, flaw)),
        }
    }
    if !usable && flaws.is_empty() {
        let first = netdevs.iter().find(|netdev| netdev.could_carry_smc());
        let name = first.map_or("NETDEV".into(), |netdev| netdev.name.quoted());
        report
            .fail("no net device of this network namespace has a RoCE port")
            .mend(&format!("smc-wr setup --soft-roce {name}"));
    }
    for (title, flaw) in flaws {
        // A spare port is no fault while another works.
        let say = if usable { Report::warn } else { Report::fail };
        say(report, &format!("{title}: {}", flaw.finding));
        if let Some(command) = flaw.mend {
            report.mend(&command);
        }
    }
    Ok(has_roce_v1)
}
