// SPDX-License-Identifier: GPL-2.0

//! A sample for `top`: one line for each device and link.

use super::{
    counters::{self, Growth},
    sample::Sample,
    text,
};
use crate::{
    kernel::layer::{Counters, Link},
    output::list,
};
use std::cmp::Reverse;

const HEADINGS: [&str; 11] = [
    "DEVICE/QP",
    "CONNS",
    "SEND/S",
    "WRITE/S",
    "RECV/S",
    "BATCH",
    "WAIT/S",
    "WAITS",
    "SLOTS",
    "CQ",
    "VEC",
];
const NOTHING: &str = "-";

struct Row {
    cells: Vec<String>,
    troubles: Vec<String>,
}

/// At most five characters, for any rate that a device can reach.
fn short(rate: f64) -> String {
    match rate {
        ..99_999.5 => format!("{rate:.0}"),
        ..9_999_500.0 => format!("{:.0}k", rate / 1e3),
        _ => format!("{:.0}M", rate / 1e6),
    }
}

/// A character for each bucket: its share of the waits in tenths, from 1 to 9, or a dot for none.
fn shares(counts: &Counters) -> String {
    let buckets = counters::histogram(counts);
    let all: f64 = buckets.iter().map(|(_, count)| *count as f64).sum();
    let share = |&(_, count): &(Option<u64>, u64)| match count {
        0 => ".".into(),
        _ => format!("{:.0}", (count as f64 * 10.0 / all).clamp(1.0, 9.0)),
    };
    buckets.iter().map(share).collect()
}

fn activity(growth: Option<&Growth>) -> [String; 6] {
    let Some(growth) = growth else {
        return [NOTHING; 6].map(String::from);
    };
    let batch = counters::sends_per_doorbell(&growth.counts);
    [
        short(growth.rate("send_requests")),
        short(growth.rate("write_requests")),
        short(growth.rate("recv_completions")),
        batch.map_or(NOTHING.into(), |batch| format!("{batch:.1}")),
        short(growth.rate("slot_waits")),
        shares(&growth.counts),
    ]
}

/// A device's connections and slots are those of all its `links`.
fn row(name: String, links: &[&Link], totals: &Counters, growth: Option<&Growth>) -> Row {
    let sum = |fact| links.iter().map(|link| link.fact(fact)).sum::<u64>();
    let mut cells = vec![name, sum("connections").to_string()];
    cells.extend(activity(growth));
    cells.push(format!("{}/{}", sum("slots_in_use"), sum("slots")));
    let troubles = counters::troubles(totals);
    Row { cells, troubles }
}

fn rows(now: &Sample, before: Option<&Sample>) -> Vec<Row> {
    let mut rows = Vec::new();
    for (device, _) in &now.devices {
        let links: Vec<_> = now
            .links
            .iter()
            .filter(|l| l.device == device.name)
            .collect();
        let growth = before.filter(|_| device.has_counters());
        let growth = growth.map(|before| now.device_growth(device, before));
        rows.push(row(
            device.name.to_string(),
            &links,
            &device.counters,
            growth.as_ref(),
        ));
    }
    let with_growth = |link| (link, before.map(|before| now.link_growth(link, before)));
    let mut links: Vec<_> = now.links.iter().map(with_growth).collect();
    let messages = |growth: &Growth| growth.rate("send_requests") + growth.rate("recv_completions");
    links.sort_by_key(|(_, growth)| Reverse(growth.as_ref().map_or(0.0, messages) as u64));
    for (link, growth) in links {
        let name = format!("{}/{}", link.device, link.qpn);
        let mut row = row(name, &[link], &link.counters, growth.as_ref());
        row.cells
            .extend(["cq_size", "vector"].map(|fact| link.fact(fact).to_string()));
        rows.push(row);
    }
    rows
}

fn lay_out(rows: &[Row]) -> String {
    let width = |column| {
        rows.iter()
            .filter_map(|row| row.cells.get(column))
            .map(String::len)
            .max()
    };
    let widths: Vec<_> = (0..HEADINGS.len()).filter_map(width).collect();
    let mut text = String::new();
    for row in rows {
        for (column, (cell, &width)) in row.cells.iter().zip(&widths).enumerate() {
            text += &match column {
                0 => format!("{cell:width$}"),
                _ => format!(" {cell:>width$}"),
            };
        }
        text += "\n";
        if !row.troubles.is_empty() {
            text += &format!("  errors: {}\n", row.troubles.join(", "));
        }
    }
    text
}

fn legend(counters: &Counters) -> String {
    let bounds = counters::histogram(counters)
        .into_iter()
        .filter_map(|(bound, _)| bound);
    let bounds = bounds.map(|us| match us {
        1_000_000.. => format!("{}s", us as f64 / 1e6),
        1_000.. => format!("{}ms", us as f64 / 1e3),
        _ => format!("{us}us"),
    });
    format!(
        "BATCH: requests a doorbell. WAITS: tenths up to {}, more\n",
        list(bounds, " ")
    )
}

pub fn render(now: &Sample, before: Option<&Sample>) -> String {
    let Some((device, _)) = now.devices.iter().find(|(device, _)| device.has_counters()) else {
        return text::render(now, before);
    };
    let mut all = vec![Row {
        cells: HEADINGS.map(String::from).into(),
        troubles: Vec::new(),
    }];
    all.extend(rows(now, before));
    format!(
        "{}{}\n{}",
        text::headline(now),
        legend(&device.counters),
        lay_out(&all)
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn it_shows_the_interval_and_the_busiest_link_first() {
        let (before, mut now) = (Sample::example(10), Sample::example(30));
        now.time = before.time + Duration::from_secs(2);
        let mut newcomer = Sample::example(400_000).links;
        newcomer.iter_mut().for_each(|link| link.qpn = 18);
        now.links.extend(newcomer);
        let text = render(&now, Some(&before));
        let lines = text
            .lines()
            .skip(4)
            .map(|line| list(line.split_whitespace(), " "));
        let errors = "errors: 1 rnr_retry, 5 send_stalls";
        assert_eq!(
            lines.collect::<Vec<_>>(),
            [
                r#"a"b\x0a 0 10 0 0 - 0 ... 0/0"#,
                errors,
                r#"a"b\x0a/18 0 200k 10 0 40002.0 0 324 0/0 0 0"#,
                errors,
                r#"a"b\x0a/17 0 10 0 0 - 0 ... 0/0 0 0"#,
                errors,
            ]
        );
        assert!(text.contains("tenths up to 4us 16us, more\n"));
    }
}
