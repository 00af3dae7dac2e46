// SPDX-License-Identifier: GPL-2.0

//! The Rust layer's netlink family: `<linux/smc_wr.h>`.

use crate::{
    error::{Context, Error, Exit, Result},
    name::Name,
    netlink::{Attributes, Family},
};
use std::{collections::BTreeMap, io::ErrorKind};

pub const C_LAYER: &str = "this kernel has the C work-request layer, which keeps no counters \
                           and has no steering; the Rust layer is CONFIG_SMC_WR_RUST";

const DEV_GET: u8 = 1;
const DEV_SET: u8 = 2;
const LINK_GET: u8 = 3;

const COUNTER_NAME: u16 = 1;
const COUNTER_VALUE: u16 = 2;

const DEV_NAME: u16 = 1;
const DEV_COUNTER: u16 = 2;
const DEV_VECTORS: u16 = 3;
const DEV_STEERING: u16 = 4;

const LINK_DEV_NAME: u16 = 1;
const LINK_COUNTER: u16 = 2;
const LINK_QPN: u16 = 3;
/// The rest of a link's attributes, which are numbered in this order.
const LINK_FACTS: [&str; 9] = [
    "port",
    "group_id",
    "link_id",
    "connections",
    "slots",
    "slots_in_use",
    "recv_buffers",
    "cq_size",
    "vector",
];

pub type Counters = BTreeMap<String, u64>;

#[derive(Clone, Default)]
pub struct Device {
    pub name: Name,
    pub vectors: u64,
    pub steering: Vec<u32>,
    pub counters: Counters,
}

impl Device {
    /// A device of which the layer says nothing.
    pub fn named(name: Name) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }

    pub fn has_counters(&self) -> bool {
        !self.counters.is_empty()
    }
}

#[derive(Clone, Default)]
pub struct Link {
    pub device: Name,
    pub qpn: u64,
    facts: [u64; LINK_FACTS.len()],
    pub counters: Counters,
}

impl Link {
    pub fn facts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        LINK_FACTS.into_iter().zip(self.facts)
    }

    pub fn fact(&self, name: &str) -> u64 {
        let found = self.facts().find(|(fact, _)| *fact == name);
        found.map_or(0, |(_, value)| value)
    }
}

fn counters(reply: &Attributes, kind: u16) -> Counters {
    let pair = |counter: Attributes| (counter.text(COUNTER_NAME), counter.number(COUNTER_VALUE));
    reply.nests(kind).map(pair).collect()
}

pub struct RustLayer(Family);

impl RustLayer {
    pub fn find() -> Result<Option<Self>> {
        let family = Family::find("smc_wr").context("cannot ask the kernel about its layer")?;
        Ok(family.map(Self))
    }

    pub fn devices(&self) -> Result<Vec<Device>> {
        let replies = self.0.dump(DEV_GET).context("cannot list the devices")?;
        let device = |reply: &Attributes| Device {
            name: reply.name(DEV_NAME),
            vectors: reply.number(DEV_VECTORS),
            steering: reply.words(DEV_STEERING),
            counters: counters(reply, DEV_COUNTER),
        };
        Ok(replies.iter().map(device).collect())
    }

    pub fn links(&self) -> Result<Vec<Link>> {
        let replies = self.0.dump(LINK_GET).context("cannot list the links")?;
        let link = |reply: &Attributes| Link {
            device: reply.name(LINK_DEV_NAME),
            qpn: reply.number(LINK_QPN),
            facts: std::array::from_fn(|index| reply.number(LINK_QPN + 1 + index as u16)),
            counters: counters(reply, LINK_COUNTER),
        };
        Ok(replies.iter().map(link).collect())
    }

    /// Sets the device's table. The kernel judges it.
    pub fn steer(&self, device: &Device) -> Result<()> {
        let table: Vec<_> = device
            .steering
            .iter()
            .flat_map(|entry| entry.to_ne_bytes())
            .collect();
        let request = Attributes::default()
            .with_text(DEV_NAME, &device.name.0)
            .with(DEV_STEERING, &table);
        let what = format!("cannot set the table of {}", device.name);
        match self.0.change(DEV_SET, &request) {
            Err(e)
                if !matches!(
                    e.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::OutOfMemory
                ) =>
            {
                let range = device.vectors.checked_sub(1);
                let range = range.map(|last| format!(" (vectors 0 to {last})"));
                let message = format!("{what}{}: {e}", range.unwrap_or_default());
                Err(Error::new(Exit::Usage, message))
            }
            changed => changed.context(what),
        }
    }
}
