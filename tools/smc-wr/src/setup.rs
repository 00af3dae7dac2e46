// SPDX-License-Identifier: GPL-2.0

//! `smc-wr setup`: plans the changes that a host needs, makes them, and can take them back.

mod change;
mod journal;
mod plan;

use crate::{
    error::{Context, Error, Exit, Result},
    kernel::{net, pnet, rdma, smc::Smc},
    name::Name,
    output::{list, print_line},
};
use change::Change;
use clap::ArgMatches;
use journal::Journal;
use plan::{Host, Plan, Wishes};
use std::{
    ffi::OsString,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

const PORT_PATIENCE: Duration = Duration::from_secs(5);

fn load_module() -> Result<Smc> {
    let output = Command::new("modprobe").arg("smc").output();
    let output = output.context("cannot run modprobe")?;
    Smc::find()?.ok_or_else(|| {
        let said = String::from_utf8_lossy(&output.stderr);
        let message = format!("cannot load SMC, which is CONFIG_SMC: {}", said.trim());
        Error::new(Exit::Unsupported, message)
    })
}

fn survey(smc: Option<&Smc>) -> Result<Host> {
    let mut host = Host {
        namespace: net::namespace(),
        netdevs: net::netdevs()?,
        rdma_ports: rdma::ports()?,
        ..Host::default()
    };
    if let Some(smc) = smc {
        host.eids = smc.eids()?;
        host.pnetids = pnet::Table::here()?.entries()?;
        for port in smc.ports()? {
            let member = pnet::Member::Port(port.device, port.number);
            host.pnetids.extend(port.pnetid.map(|id| (member, id)));
        }
    }
    Ok(host)
}

/// The first port of the plan that cannot carry SMC-R as it is.
fn unusable_port<'a>(smc: &Smc, plan: &'a Plan) -> Result<Option<&'a (Name, u8)>> {
    let (known, all) = (smc.ports()?, rdma::ports()?);
    Ok(plan.ports.iter().find(|(device, number)| {
        let active = known
            .iter()
            .any(|p| p.device == *device && p.number == *number && p.active);
        let port = all
            .iter()
            .find(|p| p.device == *device && p.number == *number);
        !active || !port.is_some_and(|port| port.gids().is_ok_and(|gids| gids.are_usable()))
    }))
}

/// SMC learns a new port's state in the background, and falls back to TCP until it has.
fn wait_for_ports(smc: &Smc, plan: &Plan) -> Result<()> {
    let deadline = Instant::now() + PORT_PATIENCE;
    while let Some((device, number)) = unusable_port(smc, plan)? {
        if !plan.netdevs_are_up || Instant::now() > deadline {
            let message = format!(
                "the settings are made, but {device} port {number} is not usable; \
                 see 'smc-wr doctor'"
            );
            return Err(Error::new(Exit::Failed, message));
        }
        sleep(Duration::from_millis(20));
    }
    Ok(())
}

fn rehearse(wishes: &Wishes) -> Result<()> {
    let smc = Smc::find()?;
    let plan = Plan::new(&survey(smc.as_ref())?, wishes)?;
    if smc.is_none() {
        print_line("would load the smc module")?;
    } else if plan.changes.is_empty() {
        print_line("nothing to change")?;
    }
    let mut changes = plan.changes.iter();
    changes.try_for_each(|change| print_line(&format!("would add {change}")))
}

fn set_up(wishes: &Wishes) -> Result<()> {
    let mut journal = Journal::edit()?;
    let smc = Smc::find()?.map_or_else(load_module, Ok)?;
    let host = survey(Some(&smc))?;
    let plan = Plan::new(&host, wishes)?;
    for change in &plan.changes {
        // First, so that an interrupted run can be undone too.
        journal.record(change)?;
        if let Err(error) = change.make(&smc) {
            journal.forget(change)?;
            return Err(error);
        }
        print_line(&format!("added {change}"))?;
    }
    // All namespaces have the same EIDs, so the last to undo its set-up removes one.
    for eid in plan.eids.iter().cloned().map(Change::Eid) {
        if journal.others_need(&eid) {
            journal.record(&eid)?;
        }
    }
    if plan.changes.is_empty() {
        print_line("nothing to change")?;
    }
    wait_for_ports(&smc, &plan)?;
    let eids = list(&plan.eids, " or ");
    print_line(&format!(
        "ready for SMC-R with peers that have the EID {eids}"
    ))
}

fn undo(dry_run: bool) -> Result<()> {
    let mut journal = if dry_run {
        Journal::read()?
    } else {
        Journal::edit()?
    };
    let smc = Smc::find()?;
    let mut changed = false;
    for change in journal.ours().iter().rev() {
        if journal.others_need(change) {
            print_line(&format!("keeping {change}, which another namespace needs"))?;
        } else if change.is_in_force(smc.as_ref())? {
            changed = true;
            if !dry_run {
                change.take_back()?;
            }
            let verb = if dry_run { "would remove" } else { "removed" };
            print_line(&format!("{verb} {change}"))?;
        }
        if !dry_run {
            journal.forget(change)?;
        }
    }
    if !changed {
        print_line("nothing to undo")?;
    }
    Ok(())
}

pub fn main(arguments: &ArgMatches) -> Result<()> {
    let netdevs = arguments.get_many::<OsString>("netdevs");
    let wishes = Wishes {
        netdevs: netdevs.into_iter().flatten().map(Name::from).collect(),
        eid: arguments.get_one("eid").cloned(),
        pnetid: arguments.get_one("pnetid").cloned(),
        soft_roce: arguments.get_flag("soft-roce"),
    };
    match (arguments.get_flag("undo"), arguments.get_flag("dry-run")) {
        (true, dry_run) => undo(dry_run),
        (false, true) => rehearse(&wishes),
        (false, false) => set_up(&wishes),
    }
}
