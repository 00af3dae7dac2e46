// SPDX-License-Identifier: GPL-2.0

//! Connections that fell back to TCP, and each side's reason.

use super::Report;
use crate::{
    error::Result,
    kernel::{
        diag::{self, Fallback},
        smc::Smc,
    },
    output::counted,
    reasons::Reason,
};
use std::collections::BTreeMap;

fn check_open(report: &mut Report, fallbacks: &[Fallback]) {
    // A busy server has thousands, for a few causes.
    let mut alike = BTreeMap::new();
    for fallback in fallbacks {
        let key = (fallback.peer.ip(), fallback.reason, fallback.peer_reason);
        alike.entry(key).or_insert((fallback, 0)).1 += 1;
    }
    for (first, count) in alike.into_values() {
        let (count, local, peer) = (counted(count, "open connection"), first.local, first.peer);
        report.warn(&format!(
            "{count} fell back to TCP, such as {local} with {peer}"
        ));
        report.detail(&format!("this host: {}", first.reason));
        if let Some(reason) = first.peer_reason {
            report.detail(&format!("the peer: {reason}"));
        }
        if let Some(remedy) = first.peer_reason.unwrap_or(first.reason).remedy() {
            report.mend(remedy);
        }
    }
}

pub fn check(report: &mut Report, smc: &Smc) -> Result<()> {
    match diag::fallbacks() {
        Ok(fallbacks) => check_open(report, &fallbacks),
        Err(error) => report
            .warn(&format!("cannot list the open connections: {error}"))
            .mend("modprobe smc_diag"),
    }
    let all = smc.connections()?;
    let (smcr, fallbacks) = (counted(all.smcr, "connection"), all.fallbacks);
    let summary = format!("so far, {smcr} used SMC-R and {fallbacks} fell back to TCP");
    if fallbacks == 0 {
        report.ok(&summary);
        return Ok(());
    }
    report.warn(&summary);
    for ((role, reason), count) in all.reasons {
        report.detail(&format!("{count} as {role}: {reason}"));
        if reason == Reason::PEER_DECLINED {
            report.mend("run on the peer: smc-wr doctor");
        } else if let Some(remedy) = reason.remedy() {
            report.mend(remedy);
        }
    }
    Ok(())
}
