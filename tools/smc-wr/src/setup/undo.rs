// SPDX-License-Identifier: GPL-2.0

//! `smc-wr setup --undo`: drains what `setup` added, and removes it, the switch and the policy.

use super::{
    change::Change,
    drain::{self, Scope},
    journal::Journal,
};
use crate::{
    bpf::{policy, rules::Rules, switch},
    error::{Error, Exit, Result},
    kernel::{namespace, pnet::Member, smc::Smc},
    output::{counted, print_line},
    service,
};
use std::time::Duration;

/// Connections need their device, and their pnetids to fail over. They do not need the EID.
fn scope(journal: &Journal, displaced: &Journal) -> Result<Scope> {
    let changes = journal.ours();
    Scope::new(displaced, |member| {
        changes.iter().any(|change| match change {
            Change::Eid(_) | Change::Mark { .. } => false,
            Change::SoftRoce { device, .. } => *member == Member::Port(device.clone(), 1),
            Change::Pnetid(changed, _) => changed == member,
        })
    })
}

fn remove_all(journal: &mut Journal, smc: Option<&Smc>, dry_run: bool) -> Result<()> {
    let mut displaced = Journal::displaced()?;
    let verb = if dry_run { "would remove" } else { "removed" };
    journal.adopt_eids();
    let (changes, mut changed) = (journal.ours(), false);
    for ended in switch::take_back(dry_run)? {
        changed = true;
        print_line(&format!("{verb} {ended}"))?;
    }
    for change in changes.iter().rev() {
        let in_force = change.is_in_force(smc)?;
        let is_displaced = smc.is_some() && displaced.ours().contains(change);
        if journal.others_need(change) {
            print_line(&format!("keeping {change}, which another namespace needs"))?;
        } else if in_force || is_displaced {
            if in_force && !dry_run {
                change.take_back()?;
            }
            changed = true;
            print_line(&format!("{verb} {change}"))?;
        }
        if !dry_run {
            displaced.forget(change)?;
            journal.forget(change)?;
        }
    }
    // Last, so that what it excludes never uses SMC-R.
    if policy::is_ours() {
        if !dry_run {
            policy::replace(&Rules::default(), journal)?;
        }
        changed = true;
        print_line(&format!("{verb} the policy"))?;
    }
    if !changed {
        print_line("nothing to undo")?;
    }
    if namespace::is_initial() {
        for name in service::enabled() {
            print_line(&format!(
                "keeping the drop-in of {name}; see 'smc-wr service disable'"
            ))?;
        }
    }
    if smc.is_some() && !dry_run && !changes.is_empty() {
        drain::cancel(&mut displaced)?;
    }
    Ok(())
}

pub fn rehearse() -> Result<()> {
    let (mut journal, smc) = (Journal::read()?, Smc::find()?);
    if let Some(smc) = &smc {
        let open = scope(&journal, &Journal::displaced()?)?.open_connections(smc)?;
        if open != 0 {
            let open = counted(open, "SMC-R connection");
            print_line(&format!("would first have to drain {open}"))?;
        }
    }
    remove_all(&mut journal, smc.as_ref(), true)
}

/// With `force`, it goes ahead when `patience` has run out.
pub fn run(patience: Duration, force: bool) -> Result<()> {
    let mut journal = Journal::edit()?;
    let Some(smc) = Smc::find()? else {
        return remove_all(&mut journal, None, false);
    };
    let mut displaced = Journal::displaced()?;
    let (planned, scope) = (journal.ours(), scope(&journal, &displaced)?);
    scope.stop_new(&mut displaced)?;
    if scope.open_connections(&smc)? != 0 {
        scope.announce()?;
        // So that the drain can be cancelled meanwhile.
        drop(journal);
        let next = "nothing is removed. End them, wait with --wait SECONDS, break them with \
                    --force, or go back with 'smc-wr drain --cancel'";
        let idle = scope.await_idle(&smc, patience, next);
        journal = Journal::edit()?;
        if !scope.is_drained()? || journal.ours() != planned {
            let message = "another command has changed the set-up meanwhile; nothing is removed";
            return Err(Error::new(Exit::Failed, message));
        }
        match idle {
            Err(_) if force => print_line("going on, as forced")?,
            idle => idle?,
        }
    }
    remove_all(&mut journal, Some(&smc), false)
}
