// SPDX-License-Identifier: GPL-2.0

//! `smc-wr run`: starts a program with `preload.c`, and reports what that counted.

use crate::{
    error::{Context, Error, Exit, Result},
    kernel::smc::{Connections, Smc, NOT_LOADED},
    name::Name,
    output::{counted, remark},
};
use clap::ArgMatches;
use nix::{
    libc::SI_KERNEL,
    sys::{
        memfd::{memfd_create, MFdFlags},
        signal::{kill, SigSet, Signal},
        signalfd::SignalFd,
    },
    unistd::Pid,
};
use std::{
    env,
    ffi::OsString,
    fs::File,
    io,
    os::{
        fd::AsRawFd,
        unix::{
            fs::{FileExt, MetadataExt},
            process::ExitStatusExt,
        },
    },
    path::PathBuf,
    process::{self, Child, Command, ExitCode, ExitStatus},
};

const LIBRARY: &str = "libsmc_wr_preload.so";
const FORWARDED: [Signal; 6] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

/// `struct tally` of `preload.c`, which every process of the program maps.
struct Tally(File);

impl Tally {
    fn new() -> io::Result<Self> {
        let file = File::from(memfd_create("smc-wr", MFdFlags::MFD_CLOEXEC)?);
        file.set_len(3 * 8)?;
        Ok(Self(file))
    }

    /// The inode tells the file from a stranger's, once our process ID has been used again.
    fn address(&self) -> io::Result<String> {
        let (file, fd) = (self.0.metadata()?, self.0.as_raw_fd());
        let (device, inode) = (file.dev(), file.ino());
        Ok(format!("{device} {inode} /proc/{}/fd/{fd}", process::id()))
    }

    fn read(&self) -> io::Result<[u64; 3]> {
        let mut words = [[0; 8]; 3];
        self.0.read_exact_at(words.as_flattened_mut(), 0)?;
        Ok(words.map(u64::from_ne_bytes))
    }
}

fn preload_list() -> Result<OsString> {
    let program = env::current_exe().context("cannot find smc-wr's own file")?;
    let prefix: PathBuf = program.ancestors().nth(2).unwrap_or(&program).into();
    let library = prefix.join("lib/smc-wr").join(LIBRARY);
    let problem = if !library.exists() {
        "is missing; install smc-wr with 'make -C tools/smc-wr install'"
    } else if library.to_string_lossy().contains([' ', ':']) {
        "cannot be preloaded from a path with a space or a colon"
    } else {
        let mut list = library.into_os_string();
        if let Some(others) = env::var_os("LD_PRELOAD") {
            list.push(":");
            list.push(others);
        }
        return Ok(list);
    };
    let message = format!("{} {problem}", library.display());
    Err(Error::new(Exit::Failed, message))
}

fn start(command: &mut Command) -> Result<Child> {
    command.spawn().map_err(|error| {
        let exit = match error.kind() {
            io::ErrorKind::NotFound => Exit::NoSuchProgram,
            _ => Exit::CannotExecute,
        };
        let program = Name::from(command.get_program());
        Error::new(exit, format!("cannot run '{program}': {error}"))
    })
}

/// Passes signals on, so that we outlive the program and can report.
fn supervise(mut child: Child) -> io::Result<ExitStatus> {
    let mut signals = SigSet::from_iter(FORWARDED);
    signals.add(Signal::SIGCHLD);
    signals.thread_block()?;
    let arrivals = SignalFd::new(&signals)?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // What the terminal sends reaches the program without our help.
        if let Some(info) = arrivals.read_signal()?.filter(|i| i.ssi_code != SI_KERNEL) {
            let signal = Signal::try_from(info.ssi_signo as i32)?;
            if signal != Signal::SIGCHLD {
                // It may have become another user's, and then we can only wait.
                let _ = kill(Pid::from_raw(child.id() as i32), signal);
            }
        }
    }
}

fn report([smc, tcp, unsettled]: [u64; 3], before: &Connections, after: &Connections) {
    let kind = if after.smcd == before.smcd {
        "SMC-R"
    } else {
        "SMC-R or SMC-D"
    };
    match smc.saturating_add(tcp) {
        0 => remark("saw no connection; a static or Go program is out of reach, and stays on TCP"),
        all => remark(&format!(
            "{smc} of {} used {kind}, and {tcp} fell back to TCP",
            counted(all, "connection")
        )),
    }
    if unsettled != 0 {
        remark(&format!(
            "{unsettled} more began, but their outcome is unknown"
        ));
    }
    for (key @ (role, reason), count) in after.reasons.iter().filter(|_| tcp != 0) {
        let count = count.wrapping_sub(before.reasons.get(key).copied().unwrap_or(0));
        if count != 0 {
            remark(&format!("{count} in this namespace, as {role}: {reason}"));
        }
    }
}

pub fn main(arguments: &ArgMatches) -> Result<ExitCode> {
    let strict = arguments.get_flag("strict");
    let mut words = arguments
        .get_many::<OsString>("program")
        .into_iter()
        .flatten();
    let mut command = Command::new(words.next().cloned().unwrap_or_default());
    command.args(words);

    let tally = Tally::new().context("cannot make the tally")?;
    let smc = if strict {
        Some(Smc::require()?)
    } else {
        Smc::find()?
    };
    let before = smc.as_ref().map(Smc::connections).transpose()?;
    if smc.is_some() {
        command.env("LD_PRELOAD", preload_list()?);
        command.env(
            "SMC_WR_TALLY",
            tally.address().context("cannot share the tally")?,
        );
    } else {
        remark(&format!("{NOT_LOADED}, so the program uses TCP"));
    }
    let status = supervise(start(&mut command)?).context("cannot wait for the program")?;

    let counts @ [used_smc, fell_back, _] = tally.read().context("cannot read the tally")?;
    if let (Some(smc), Some(before)) = (smc, before) {
        // The program's status matters more than the reasons.
        report(counts, &before, &smc.connections().unwrap_or_default());
    }
    if strict && status.success() && (used_smc == 0 || fell_back != 0) {
        return Ok(Exit::Failed.into());
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(ExitCode::from(code.unwrap_or(1) as u8))
}
