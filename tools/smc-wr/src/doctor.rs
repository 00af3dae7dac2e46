// SPDX-License-Identifier: GPL-2.0

//! `smc-wr doctor`: checks a host, and says how to mend what it finds.

mod fallbacks;

use crate::{
    address,
    diagnosis::{Advice, Setup, FOR_CONTAINERS},
    error::{Exit, Result},
    kernel::{
        layer::{RustLayer, C_LAYER},
        rdma, route,
        smc::{Smc, NOT_LOADED},
    },
    output::{self, list},
    reasons::MATCH_MTUS,
};
use clap::ArgMatches;
use std::{net::IpAddr, process::ExitCode};

#[derive(Default)]
struct Report {
    text: String,
    failed: bool,
}

impl Report {
    fn line(&mut self, label: &str, text: &str) -> &mut Self {
        self.text += &format!("{label:6}{text}\n");
        self
    }

    fn ok(&mut self, text: &str) {
        self.line("ok", text);
    }

    fn warn(&mut self, text: &str) -> &mut Self {
        self.line("warn", text)
    }

    /// SMC-R cannot work until this is mended.
    fn fail(&mut self, text: &str) -> &mut Self {
        self.failed = true;
        self.line("FAIL", text)
    }

    fn detail(&mut self, text: &str) -> &mut Self {
        self.line("", text)
    }

    fn mend(&mut self, command: &str) {
        self.detail(&format!("mend: {command}"));
    }

    fn advise(&mut self, advice: &Advice) {
        for line in advice.lines() {
            self.detail(&line);
        }
    }
}

fn check_layer(report: &mut Report) -> Result<()> {
    if RustLayer::find()?.is_some() {
        report.ok("SMC is loaded, with the Rust work-request layer");
    } else {
        report.ok("SMC is loaded");
        report.warn(C_LAYER);
    }
    Ok(())
}

fn check_ports(report: &mut Report, setup: &Setup) -> Result<()> {
    for port in rdma::ports()? {
        if port.protocol != "roce" && port.netdev.is_none() {
            let (device, number, protocol) = (port.device, port.number, port.protocol);
            report.warn(&format!(
                "{device} port {number}: it speaks {protocol}, not RoCE"
            ));
        }
    }
    let without_port = setup.without_port();
    // A spare port is no fault while another works.
    let say = match without_port {
        Some(_) => Report::fail,
        None => Report::warn,
    };
    for port in &setup.ports {
        match &port.verdict {
            Ok(usable) => report.ok(&format!("{}: {}", port.title, usable.describe())),
            Err(flaw) => {
                say(report, &format!("{}: {}", port.title, flaw.finding));
                flaw.mend.iter().for_each(|command| report.mend(command));
            }
        }
    }
    if let Some(advice) = without_port.filter(|_| setup.ports.is_empty()) {
        report
            .fail("no net device of this network namespace has a RoCE port")
            .advise(&advice);
    }
    for netdev in setup.netdevs.iter().filter(|n| setup.is_behind_bridge(n)) {
        if setup
            .usable()
            .any(|(port, _)| port.netdevs.contains(&netdev.name))
        {
            let name = &netdev.name;
            report
                .warn(&format!(
                    "{name} is a veth to a gateway; if that does NAT, SMC-R cannot pass it"
                ))
                .mend(FOR_CONTAINERS);
        }
    }
    Ok(())
}

fn check_settings(report: &mut Report, setup: &Setup) {
    if let Some(advice) = setup.drained() {
        report.fail("SMC-R is switched off").advise(&advice);
    }
    if let Some(advice) = setup.out_of_memory() {
        report
            .warn("new connections may find no memory")
            .advise(&advice);
    }
    if !setup.eids.is_empty() {
        return report.ok(&format!("peers need the EID {}", list(&setup.eids, " or ")));
    }
    let finding = "there is no EID, which SMC-R needs on RoCEv2";
    let in_container = setup.ports.iter().any(|port| port.borrowed);
    if setup.has_roce_v1() {
        report.warn(finding)
    } else {
        report.fail(finding)
    }
    .mend(if in_container {
        "run on the host: smc-wr setup"
    } else {
        "smc-wr setup"
    });
}

fn check_route(report: &mut Report, setup: &Setup, peer: IpAddr) {
    let route = match route::to(peer) {
        Ok(route) => route,
        Err(error) => {
            report.fail(&format!("there is no route to {peer}: {error}"));
            return;
        }
    };
    if let Some(advice) = setup.obstacle(peer, &route) {
        return report
            .fail(&format!("connections with {peer} cannot use SMC-R"))
            .advise(&advice);
    }
    report.ok(&format!("the route to {peer} has an RDMA port"));
    if let Some(finding) = setup.narrows(peer, &route) {
        report.warn(&finding).mend(MATCH_MTUS);
    }
}

pub fn main(arguments: &ArgMatches) -> Result<ExitCode> {
    let peer = arguments.get_one::<String>("peer");
    let peer = peer.map(|text| address::resolve(text, 0)).transpose()?;
    let mut report = Report::default();
    let smc = Smc::find()?;
    match smc {
        Some(_) => check_layer(&mut report)?,
        None => report.fail(NOT_LOADED).mend("modprobe smc"),
    }
    let setup = Setup::survey(smc.as_ref())?;
    check_ports(&mut report, &setup)?;
    if let Some(smc) = &smc {
        check_settings(&mut report, &setup);
        if let Some(peer) = peer {
            check_route(&mut report, &setup, peer.ip());
        }
        fallbacks::check(&mut report, smc, &setup)?;
    }
    output::print(&report.text)?;
    Ok(match (smc, report.failed) {
        (None, _) => Exit::Unsupported.into(),
        (_, true) => Exit::Failed.into(),
        (_, false) => ExitCode::SUCCESS,
    })
}
