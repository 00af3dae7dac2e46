// SPDX-License-Identifier: GPL-2.0

//! `smc-wr doctor`: checks a host, and says how to mend what it finds.

mod fallbacks;
mod ports;

use crate::{
    error::{Exit, Result},
    kernel::{
        layer::{RustLayer, C_LAYER},
        smc::{Smc, NOT_LOADED},
    },
    output::{self, list},
};
use std::process::ExitCode;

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

fn check_eids(report: &mut Report, eids: &[String], has_roce_v1: bool) {
    if !eids.is_empty() {
        return report.ok(&format!("peers need the EID {}", list(eids, " or ")));
    }
    let finding = "there is no EID, which SMC-R needs on RoCEv2";
    if has_roce_v1 {
        report.warn(finding)
    } else {
        report.fail(finding)
    }
    .mend("smc-wr setup");
}

pub fn main() -> Result<ExitCode> {
    let mut report = Report::default();
    let smc = Smc::find()?;
    match smc {
        Some(_) => check_layer(&mut report)?,
        None => report.fail(NOT_LOADED).mend("modprobe smc"),
    }
    let has_roce_v1 = ports::check(&mut report, smc.as_ref())?;
    if let Some(smc) = &smc {
        check_eids(&mut report, &smc.eids()?, has_roce_v1);
        fallbacks::check(&mut report, smc)?;
    }
    output::print(&report.text)?;
    Ok(match (smc, report.failed) {
        (None, _) => Exit::Unsupported.into(),
        (_, true) => Exit::Failed.into(),
        (_, false) => ExitCode::SUCCESS,
    })
}
