// SPDX-License-Identifier: GPL-2.0

//! A sample for people.

use super::{
    counters::{self, Growth, Kind},
    sample::Sample,
};
use crate::{
    kernel::layer::{Counters, Link},
    output::{counted, list},
};

const TRAFFIC: [(&str, &str); 4] = [
    ("send_requests", "sends"),
    ("write_requests", "writes"),
    ("recv_completions", "receives"),
    ("slot_waits", "slot waits"),
];
const WIDTH: usize = 80;

/// A label and its items, on as many lines as they need.
fn row(label: &str, items: Vec<String>) -> String {
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if 16 + line.len() + item.len() + 3 <= WIDTH => {
                *line += &format!(", {item}")
            }
            _ => lines.push(item),
        }
    }
    if lines.is_empty() {
        lines.push("none".into());
    }
    format!("  {label:14}{}\n", lines.join(&format!(",\n{:16}", "")))
}

fn waits(counters: &Counters) -> Vec<String> {
    let buckets = counters::histogram(counters);
    let longest = buckets.iter().filter_map(|(bound, _)| *bound).max();
    let bucket = |&(bound, count): &(Option<u64>, u64)| match bound {
        Some(bound) => format!("{count} <={bound}us"),
        None => format!("{count} >{}us", longest.unwrap_or(0)),
    };
    buckets.iter().filter(|b| b.1 != 0).map(bucket).collect()
}

fn activity(counters: &Counters, growth: Option<Growth>) -> String {
    let count = |name: &str| counters.get(name).copied().unwrap_or(0);
    let mut text = String::new();
    if let Some(growth) = growth {
        let rate = |(name, noun)| format!("{:.0} {noun}", growth.rate(name));
        text += &row("per second", TRAFFIC.map(rate).into());
    }
    let total = |(name, noun)| format!("{} {noun}", count(name));
    text += &row("in all", TRAFFIC.map(total).into());

    let batches = [
        counters::sends_per_doorbell(counters).map(|n| format!("{n:.2} sends and writes")),
        counters::receives_per_doorbell(counters).map(|n| format!("{n:.2} receives")),
    ];
    text += &row("per doorbell", batches.into_iter().flatten().collect());
    text += &row("slot waits", waits(counters));
    text += &row("errors", counters::troubles(counters));

    let is_other = |name: &str| {
        matches!(counters::kind(name), Kind::Event | Kind::WaitTime)
            && TRAFFIC.iter().all(|(shown, _)| *shown != name)
    };
    let others = counters
        .iter()
        .filter(|(name, n)| **n != 0 && is_other(name));
    text + &row(
        "other",
        others.map(|(name, n)| format!("{n} {name}")).collect(),
    )
}

fn link_heading(link: &Link) -> String {
    let queues = vec![
        format!(
            "{} of {} slots in use",
            link.fact("slots_in_use"),
            link.fact("slots")
        ),
        counted(link.fact("recv_buffers"), "receive buffer"),
        format!(
            "CQ of {} on vector {}",
            link.fact("cq_size"),
            link.fact("vector")
        ),
    ];
    format!(
        "\nlink {} of group {:08x}: {} port {}, QP {}, {}\n{}",
        link.fact("link_id"),
        link.fact("group_id"),
        link.device,
        link.fact("port"),
        link.qpn,
        counted(link.fact("connections"), "connection"),
        row("queues", queues)
    )
}

pub fn headline(now: &Sample) -> String {
    let mut text = format!(
        "{} layer; so far, {} used SMC-R and {} fell back to TCP\n",
        if now.has_counters { "Rust" } else { "C" },
        counted(now.connections.smcr, "connection"),
        now.connections.fallbacks
    );
    if now.devices.is_empty() && now.links.is_empty() {
        text += "this network namespace has no SMC-R device; see 'smc-wr doctor'\n";
    }
    text
}

pub fn render(now: &Sample, before: Option<&Sample>) -> String {
    let mut text = headline(now);
    for (device, links) in &now.devices {
        text += &format!("\ndevice {}: {}", device.name, counted(*links, "link"));
        if !device.has_counters() {
            text += "\n";
            continue;
        }
        let (vectors, table) = (
            counted(device.vectors, "vector"),
            list(&device.steering, ","),
        );
        text += &format!(", {vectors}, steering {table}\n");
        text += &activity(
            &device.counters,
            before.map(|b| now.device_growth(device, b)),
        );
    }
    for link in &now.links {
        text += &link_heading(link);
        text += &activity(&link.counters, before.map(|b| now.link_growth(link, b)));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn it_shows_rates_batches_waits_and_errors() {
        let (before, mut now) = (Sample::example(10), Sample::example(30));
        now.time = before.time + Duration::from_secs(2);
        let text = render(&now, Some(&before));
        for twice in [
            "a\"b\\x0a",
            "per second    10 sends, 0 writes",
            "per doorbell  5.00 sends and writes\n",
            "slot waits    3 <=4us, 2 <=16us, 4 >16us\n",
            "errors        1 rnr_retry, 5 send_stalls\n",
            "other         6 novelties, 10 send_doorbells",
        ] {
            assert_eq!(text.matches(twice).count(), 2, "{twice} in {text}");
        }
    }
}
