// SPDX-License-Identifier: GPL-2.0

//! Finds out from a running service's processes whether they get SMC sockets.

use super::unit::Unit;
use crate::{
    bpf::switch::Scope,
    error::{Context, Error, Exit, Result},
    kernel::{diag, namespace, process},
    preload::LIBRARY,
};
use std::{
    collections::HashSet,
    io,
    net::SocketAddr,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

/// systemd calls a simple service started before it has made a socket.
pub const PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(200);

/// The local addresses of the SMC sockets and of the TCP listeners that processes have made.
fn sockets(ids: &[u32]) -> Result<(Vec<SocketAddr>, Vec<SocketAddr>)> {
    let of_systemd: HashSet<_> = process::sockets(1).collect();
    let held = ids.iter().flat_map(|&id| process::sockets(id));
    let own: HashSet<_> = held.filter(|inode| !of_systemd.contains(inode)).collect();
    let addresses = |all: io::Result<Vec<diag::Connection>>| match all {
        // The kernel has no SMC, or cannot list that kind of socket.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        all => {
            let all = all.context("cannot list the sockets")?.into_iter();
            let mut ours: Vec<_> = all.filter(|socket| own.contains(&socket.inode)).collect();
            ours.sort_by_key(|socket| socket.peer.port());
            Ok(ours.iter().map(|socket| socket.local).collect())
        }
    };
    let list = || (diag::smc_sockets(), diag::tcp_listeners());
    match ids
        .iter()
        .find_map(|&id| namespace::of_process(id, list).ok())
    {
        Some((smc, mut tcp)) => {
            // The TCP socket inside an SMC listener has the same inode.
            let outer: HashSet<_> = smc.iter().flatten().map(|socket| socket.inode).collect();
            if let Ok(tcp) = &mut tcp {
                tcp.retain(|socket| !outer.contains(&socket.inode));
            }
            Ok((addresses(smc)?, addresses(tcp)?))
        }
        None => Ok(Default::default()),
    }
}

/// Says what shows that the service uses SMC, or fails with what shows that it does not.
pub fn uses_smc(name: &str, in_kernel: bool, patience: Duration) -> Result<String> {
    let start = Instant::now();
    let failure = |what: &str| Err(Error::new(Exit::Failed, format!("{name} {what}")));
    loop {
        let unit = Unit::show(name)?;
        if !unit.is_running() {
            return failure(&format!("has stopped; see 'journalctl -u {name}'"));
        }
        let cgroup = Path::new(unit.value("ControlGroup"));
        let ids = process::in_cgroup(cgroup);
        let (smc, tcp) = sockets(&ids)?;
        if let Some(address) = smc.first() {
            return Ok(match tcp.first() {
                None => format!("{name} has an SMC socket on {address}"),
                Some(plain) => format!("{name} has an SMC socket on {address}, but TCP on {plain}"),
            });
        } else if start.elapsed() < patience {
            sleep(PAUSE);
            continue;
        }
        let is_prepared = || match in_kernel {
            true => Scope::Cgroup(cgroup.into()).is_on(),
            false => Ok(ids.iter().any(|&id| process::has_mapped(id, LIBRARY))),
        };
        let hint = match in_kernel {
            true => "",
            false => ", or try --kernel",
        };
        let hint = format!("see 'journalctl -u {name}'{hint}");
        return if ids.is_empty() {
            Ok(format!("{name} has no process to check"))
        } else if let Some(address) = tcp.first() {
            failure(&format!("listens on {address} with TCP; {hint}"))
        } else if is_prepared()? {
            Ok(format!(
                "{name} has no SMC socket yet, but is set to get them"
            ))
        } else {
            failure(&format!("would get no SMC socket; {hint}"))
        };
    }
}
