// SPDX-License-Identifier: GPL-2.0

//! Network namespaces.

use crate::{kernel::process, name::Name};
use nix::{
    getsockopt_impl, libc,
    sched::{setns, CloneFlags},
    sockopt_impl,
    sys::socket::getsockopt,
};
use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    os::unix::{fs::MetadataExt, net::UnixDatagram},
    path::{Path, PathBuf},
    thread,
};

const OURS: &str = "/proc/thread-self/ns/net";
const NAMED: &str = "/run/netns";
/// `NET_NS_INIT_INO` of `<linux/nsfs.h>`
const INITIAL: u64 = 0xefff_fff9;
/// `PID_NS_INIT_INO`
const INITIAL_PIDS: u64 = 0xefff_fffc;

/// A number that no other living network namespace has.
pub fn id() -> u64 {
    // A kernel without namespaces has no such file.
    fs::metadata(OURS).map_or(0, |file| file.ino())
}

sockopt_impl!(
    Cookie,
    GetOnly,
    libc::SOL_SOCKET,
    libc::SO_NETNS_COOKIE,
    u64
);

/// A number that no other network namespace has, or will have.
pub fn cookie() -> io::Result<u64> {
    Ok(getsockopt(&UnixDatagram::unbound()?, Cookie)?)
}

pub fn is_initial() -> bool {
    matches!(id(), 0 | INITIAL)
}

/// Whether we are in the first PID namespace.
fn sees_all_processes() -> bool {
    fs::metadata("/proc/self/ns/pid").map_or(true, |file| file.ino() == INITIAL_PIDS)
}

/// Runs `work` on a thread in that namespace. Sockets stay where they were opened.
fn visit<T: Send>(path: &Path, work: impl Fn() -> T + Sync) -> io::Result<T> {
    let visitor = || {
        setns(File::open(path)?, CloneFlags::CLONE_NEWNET)?;
        Ok(work())
    };
    thread::scope(|scope| scope.spawn(visitor).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Runs `work` in the network namespace of a process.
pub fn of_process<T: Send>(id: u32, work: impl Fn() -> T + Sync) -> io::Result<T> {
    visit(Path::new(&format!("/proc/{id}/ns/net")), work)
}

/// Runs `open` in the network namespace of process 1.
pub fn in_initial<T: Send>(open: impl Fn() -> io::Result<T> + Sync) -> io::Result<T> {
    if is_initial() {
        return open();
    }
    of_process(1, open)?
}

/// The numbers of the namespaces that have a name or a process, if we can see them all.
pub fn living() -> Option<HashSet<u64>> {
    let others = tour(id);
    let ids = others.results.into_iter().map(|(_, id)| id);
    (others.complete && sees_all_processes()).then(|| ids.chain([id()]).collect())
}

/// What some work gave in each of the other namespaces.
pub struct Tour<T> {
    /// By the name that `ip netns` has for it, or else as `net:[ID]`.
    pub results: Vec<(Name, T)>,
    /// Whether none was closed to us.
    pub complete: bool,
}

/// Visits those that have a name or a process.
pub fn tour<T: Send>(work: impl Fn() -> T + Sync) -> Tour<T> {
    let named = fs::read_dir(NAMED).into_iter().flatten().flatten();
    let mut doors: Vec<(Option<Name>, PathBuf)> = named
        .map(|entry| (Some(Name::from(&entry.file_name())), entry.path()))
        .collect();
    doors.sort();
    doors.extend(process::ids().map(|pid| (None, format!("/proc/{pid}/ns/net").into())));

    let (mut seen, mut results, mut complete) = (HashSet::from([id()]), Vec::new(), true);
    for (name, path) in doors {
        let enter = |id| {
            let result = visit(&path, &work)?;
            results.push((name.unwrap_or(Name::from(&format!("net:[{id}]"))), result));
            Ok(id)
        };
        let entered = match fs::metadata(&path).map(|file| file.ino()) {
            Ok(id) if seen.contains(&id) => continue,
            id => id.and_then(enter),
        };
        match entered {
            Ok(id) => drop(seen.insert(id)),
            // Any other error means that it has just gone.
            Err(error) => complete &= error.kind() != io::ErrorKind::PermissionDenied,
        }
    }
    Tour { results, complete }
}
