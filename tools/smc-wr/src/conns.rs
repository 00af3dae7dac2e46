// SPDX-License-Identifier: GPL-2.0

//! `smc-wr conns`: each connection and SMC listener, with its process.

mod render;

use crate::{
    error::{Context, Error, Exit, Result},
    kernel::{
        diag::{self, Connection, Mode},
        namespace,
        process::{self, Process},
        smc::Smc,
    },
    name::Name,
    output,
};
use clap::ArgMatches;
use std::{collections::HashMap, ffi::OsString, rc::Rc};

/// The kernel keeps this much of a process's name.
const NAME_LENGTH: usize = 15;

struct Row {
    /// Unless it is ours.
    namespace: Option<Name>,
    holders: Vec<Rc<Process>>,
    connection: Connection,
}

fn is_plain_tcp(connection: &Connection) -> bool {
    connection.mode == Mode::Tcp && connection.fallback.is_none()
}

fn connections() -> Result<Vec<Connection>> {
    let tcp = diag::tcp_connections().context("cannot list the TCP sockets (CONFIG_INET_DIAG)")?;
    let mut tcp: HashMap<_, _> = tcp.into_iter().map(|c| ((c.local, c.peer), c)).collect();
    let mut all = diag::smc_sockets().context("cannot list the SMC sockets (CONFIG_SMC_DIAG)")?;
    for connection in &mut all {
        let inner = tcp.remove(&(connection.local, connection.peer));
        if let Some(inner) = inner.filter(|_| connection.mode == Mode::Tcp) {
            (connection.bytes, connection.buffer_bytes) = (inner.bytes, inner.buffer_bytes);
        }
    }
    all.extend(tcp.into_values());
    Ok(all)
}

/// Also returns whether they are all that was asked for.
fn rows(all_namespaces: bool) -> Result<(Vec<Row>, bool)> {
    let (mut found, mut complete) = (vec![(None, connections()?)], true);
    if all_namespaces {
        let tour = namespace::tour(connections);
        complete = tour.complete;
        for (name, connections) in tour.results {
            found.push((Some(name), connections?));
        }
    }
    let mut holders = process::socket_holders();
    let mut rows = Vec::new();
    for (namespace, mut connections) in found {
        connections.sort_by_key(|connection| (connection.local, connection.peer));
        rows.extend(connections.into_iter().map(|connection| Row {
            namespace: namespace.clone(),
            holders: holders.remove(&connection.inode).unwrap_or_default(),
            connection,
        }));
    }
    rows.retain(|row| !row.holders.is_empty() || !is_plain_tcp(&row.connection));
    Ok((rows, complete))
}

/// A table of at most `limit` of the SMC-R connections on those devices, as far as we may see.
/// One at the start of its handshake or the end of its close names no device, and may be on any.
pub fn on_devices(devices: &[Name], limit: usize) -> String {
    let mut rows = rows(true).map(|(rows, _)| rows).unwrap_or_default();
    rows.retain(|row| {
        let link = row.connection.link.as_ref();
        let may_be_on_any = matches!(row.connection.mode, Mode::Handshake | Mode::Closing);
        link.map_or(may_be_on_any, |link| devices.contains(&link.device))
    });
    let more = match rows.len().saturating_sub(limit) {
        0 => String::new(),
        more => format!("and {more} more; see 'smc-wr conns -A'\n"),
    };
    rows.truncate(limit);
    render::text(&rows) + &more
}

fn is_named(process: &Process, typed: &Name) -> bool {
    let typed = typed.0.trim_ascii();
    let kept = typed.get(..NAME_LENGTH).unwrap_or(typed);
    process.name.0.eq_ignore_ascii_case(kept)
        || process.name.to_string().as_bytes() == typed
        || process.id.to_string().as_bytes() == typed
}

pub fn main(arguments: &ArgMatches) -> Result<()> {
    Smc::require()?;
    let (mut rows, complete) = rows(arguments.get_flag("all-namespaces"))?;
    if !complete {
        let message = "cannot enter every network namespace; try as root";
        return Err(Error::new(Exit::Denied, message));
    }
    if let Some(typed) = arguments.get_one::<OsString>("process").map(Name::from) {
        rows.retain_mut(|row| {
            row.holders.retain(|process| is_named(process, &typed));
            !row.holders.is_empty()
        });
    }
    if let Some(port) = arguments.get_one::<u16>("port") {
        rows.retain(|row| [row.connection.local.port(), row.connection.peer.port()].contains(port));
    }
    if let Some(mode) = arguments.get_one::<String>("mode") {
        rows.retain(|row| row.connection.mode.name().eq_ignore_ascii_case(mode));
    }
    if arguments.get_flag("json") {
        return output::print(&render::json(&rows));
    }
    if rows.is_empty() {
        output::remark("no such connection is open");
    }
    output::print(&render::text(&rows))
}
