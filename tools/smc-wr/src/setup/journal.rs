// SPDX-License-Identifier: GPL-2.0

//! What `setup` has added, so that `--undo` removes that and nothing else.
//!
//! It is in `/run`, because the kernel too forgets the settings at boot.

use super::change::Change;
use crate::{
    error::{Context, Error, Exit, Result},
    kernel::{marks::Mark, namespace, pnet::Member},
    name::Name,
};
use nix::fcntl::{Flock, FlockArg};
use serde_json::{json, Value};
use std::{
    fs::{self, File},
    io,
    os::unix::fs::OpenOptionsExt,
};

const DIRECTORY: &str = "/run/smc-wr";
const PATH: &str = "/run/smc-wr/setup.json";
/// A file of its own, so that an older `smc-wr` can still read the first.
const DISPLACED: &str = "/run/smc-wr/drain.json";

/// A change, and the network namespace that needs it.
type Entry = (u64, Change);

fn encode((namespace, change): &Entry) -> Value {
    let change = match change {
        Change::Eid(eid) => json!(["eid", eid]),
        Change::SoftRoce { device, netdev } => json!(["rxe", device.0, netdev.0]),
        Change::Pnetid(Member::Netdev(name), id) => json!(["netdev", id, name.0]),
        Change::Pnetid(Member::Port(name, port), id) => json!(["port", id, name.0, port]),
        Change::Mark {
            mark,
            value,
            before,
        } => json!(["mark", mark.key(), value, before]),
    };
    json!([namespace, change])
}

fn decode(entry: &Value) -> Option<Entry> {
    let field = |index: usize| entry.get(1)?.get(index);
    let text = |index| field(index)?.as_str().map(String::from);
    let name = |index| serde_json::from_value(field(index)?.clone()).ok().map(Name);
    let byte = |index| field(index)?.as_u64()?.try_into().ok();
    let change = match field(0)?.as_str()? {
        "eid" => Change::Eid(text(1)?),
        "rxe" => Change::SoftRoce {
            device: name(1)?,
            netdev: name(2)?,
        },
        "netdev" => Change::Pnetid(Member::Netdev(name(2)?), text(1)?),
        "port" => Change::Pnetid(Member::Port(name(2)?, byte(3)?), text(1)?),
        "mark" => Change::Mark {
            mark: Mark::named(&text(1)?)?,
            value: byte(2)?,
            before: byte(3)?,
        },
        _ => return None,
    };
    Some((entry.get(0)?.as_u64()?, change))
}

fn parse(text: &[u8]) -> Option<Vec<Entry>> {
    let entries: Vec<Value> = serde_json::from_slice(text).ok()?;
    entries.iter().map(decode).collect()
}

pub struct Journal {
    path: &'static str,
    entries: Vec<Entry>,
    namespace: u64,
    _lock: Option<Flock<File>>,
}

impl Journal {
    pub fn read() -> Result<Self> {
        Self::open(PATH)
    }

    /// The pnetids that a drain has taken from net devices. `edit` locks this too.
    pub fn displaced() -> Result<Self> {
        Self::open(DISPLACED)
    }

    fn open(path: &'static str) -> Result<Self> {
        let text = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => b"[]".to_vec(),
            text => text.context(format!("cannot read {path}"))?,
        };
        let damaged = format!("{path} is damaged; delete it, and undo earlier set-ups by hand");
        Ok(Self {
            path,
            entries: parse(&text).ok_or(Error::new(Exit::Failed, damaged))?,
            namespace: namespace::id(),
            _lock: None,
        })
    }

    /// Keeps other runs of `setup` waiting until it is dropped.
    pub fn edit() -> Result<Self> {
        let lock = || {
            fs::create_dir_all(DIRECTORY)?;
            let mut options = File::options();
            let options = options.create(true).append(true).mode(0o600);
            let file = options.open(format!("{DIRECTORY}/lock"))?;
            Flock::lock(file, FlockArg::LockExclusive).map_err(|(_, errno)| io::Error::from(errno))
        };
        let _lock = Some(lock().context(format!("cannot lock {DIRECTORY}"))?);
        Ok(Self {
            _lock,
            ..Self::read()?
        })
    }

    /// This namespace's changes, the oldest first.
    pub fn ours(&self) -> Vec<Change> {
        let ours = self.entries.iter().filter(|(n, _)| *n == self.namespace);
        ours.map(|(_, change)| change.clone()).collect()
    }

    pub fn pnetids(&self) -> Vec<(Member, String)> {
        let pnetid = |change| match change {
            Change::Pnetid(member, pnetid) => Some((member, pnetid)),
            _ => None,
        };
        self.ours().into_iter().filter_map(pnetid).collect()
    }

    pub fn others_need(&self, change: &Change) -> bool {
        let elsewhere = |(n, other): &Entry| *n != self.namespace && other == change;
        matches!(change, Change::Eid(_)) && self.entries.iter().any(elsewhere)
    }

    /// Takes over the EIDs of deleted namespaces, which can no longer undo their set-up.
    pub fn adopt_eids(&mut self) {
        let Some(living) = namespace::living() else {
            return;
        };
        for (owner, change) in std::mem::take(&mut self.entries) {
            let is_abandoned = matches!(change, Change::Eid(_)) && !living.contains(&owner);
            let entry = (if is_abandoned { self.namespace } else { owner }, change);
            if !self.entries.contains(&entry) {
                self.entries.push(entry);
            }
        }
    }

    pub fn record(&mut self, change: &Change) -> Result<()> {
        let entry = (self.namespace, change.clone());
        if !self.entries.contains(&entry) {
            self.entries.push(entry);
        }
        self.save()
    }

    pub fn forget(&mut self, change: &Change) -> Result<()> {
        let entry = (self.namespace, change.clone());
        self.entries.retain(|other| *other != entry);
        self.save()
    }

    fn save(&self) -> Result<()> {
        let entries: Value = self.entries.iter().map(encode).collect();
        let draft = format!("{}.new", self.path);
        fs::write(&draft, entries.to_string())
            .and_then(|()| fs::rename(&draft, self.path))
            .context(format!("cannot write {}", self.path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_change_survives_the_file() {
        let odd = Name(b"\"\n\xff".to_vec());
        let changes = [
            Change::Eid("A".into()),
            Change::Mark {
                mark: Mark::ServiceLevel,
                value: 3,
                before: 1,
            },
            Change::Pnetid(Member::Netdev(odd.clone()), "B".into()),
            Change::Pnetid(Member::Port(odd.clone(), 2), "C".into()),
            Change::SoftRoce {
                device: odd,
                netdev: "eth0".into(),
            },
        ];
        let entries: Vec<Entry> = (7..).zip(changes).collect();
        let file: Value = entries.iter().map(encode).collect();
        assert_eq!(parse(file.to_string().as_bytes()), Some(entries));
        assert_eq!(parse(br#"[[1, ["eid"]]]"#), None);
    }
}
