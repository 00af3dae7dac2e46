// SPDX-License-Identifier: GPL-2.0

//! A sample in Prometheus's text format.

use super::{
    counters::{self, Kind},
    help,
    overview::{Namespace, Overview},
    sample::Sample,
};
use crate::{
    kernel::{diag::Mode, groups, layer::Counters},
    name::Name,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

/// The format wants each metric's lines together, under one HELP and one TYPE line.
#[derive(Default)]
struct Metrics(BTreeMap<(String, &'static str), String>);

impl Metrics {
    fn add(
        &mut self,
        metric: &str,
        kind: &'static str,
        suffix: &str,
        labels: &str,
        value: impl Display,
    ) {
        let metric = metric.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let lines = self.0.entry((metric.clone(), kind)).or_default();
        let labels = match labels.trim_start_matches(',') {
            "" => String::new(),
            labels => format!("{{{labels}}}"),
        };
        *lines += &format!("smc_wr_{metric}{suffix}{labels} {value}\n");
    }

    fn gauge(&mut self, metric: &str, labels: &str, value: u64) {
        self.add(metric, "gauge", "", labels, value);
    }

    fn counter(&mut self, metric: &str, labels: &str, value: u64) {
        self.add(&format!("{metric}_total"), "counter", "", labels, value);
    }

    fn activity(&mut self, scope: &str, labels: &str, counters: &Counters) {
        for (name, &count) in counters {
            match counters::kind(name) {
                Kind::Event | Kind::Fault => {
                    self.counter(&format!("{scope}_{name}"), labels, count)
                }
                Kind::Error(status) => {
                    let labels = format!("{labels},status=\"{status}\"");
                    self.counter(&format!("{scope}_completion_errors"), &labels, count);
                }
                Kind::Bucket(_) | Kind::WaitTime => {}
            }
        }
        let metric = format!("{scope}_slot_wait_seconds");
        let mut so_far = 0u64;
        for (bound, count) in counters::histogram(counters) {
            so_far = so_far.wrapping_add(count);
            let limit = bound.map_or("+Inf".into(), |us| (us as f64 / 1e6).to_string());
            let bucket = format!("{labels},le=\"{limit}\"");
            self.add(&metric, "histogram", "_bucket", &bucket, so_far);
        }
        let seconds = *counters.get("slot_wait_us").unwrap_or(&0) as f64 / 1e6;
        self.add(&metric, "histogram", "_sum", labels, seconds);
        self.add(&metric, "histogram", "_count", labels, so_far);
    }

    /// Our own namespace has no label.
    fn namespace(&mut self, namespace: &Namespace) {
        let netns = namespace.name.as_ref().map(|name| label("netns", name));
        let (netns, totals) = (netns.unwrap_or_default(), &namespace.totals);
        self.counter("smcr_connections", &netns, totals.smcr);
        self.counter("fallbacks", &netns, totals.fallbacks);
        self.counter("failed_handshakes", &netns, totals.failed_handshakes);
        self.counter("sent_bytes", &netns, totals.sent_bytes);
        self.counter("received_bytes", &netns, totals.received_bytes);
        self.gauge("buffer_bytes", &netns, totals.buffer_bytes);
        for ((role, reason), &count) in &totals.reasons {
            let labels = format!("{netns},role=\"{role}\",code=\"{}\"", reason.code());
            self.counter("fallback_reasons", &labels, count);
        }
        let Some(modes) = &namespace.modes else {
            return;
        };
        for mode in Mode::OPEN {
            let open = modes.iter().filter(|&&other| other == mode).count();
            let labels = format!("{netns},mode=\"{}\"", mode.name());
            self.gauge("open_connections", &labels, open as u64);
        }
    }

    fn overview(&mut self, overview: &Overview) {
        self.gauge("namespaces_complete", "", overview.complete.into());
        overview.namespaces.iter().for_each(|n| self.namespace(n));
        let counts = overview.namespaces.iter().map(|n| &n.totals.reasons);
        let reasons: BTreeSet<_> = counts.flat_map(BTreeMap::keys).map(|key| key.1).collect();
        for reason in reasons {
            let labels = format!("code=\"{}\",reason=\"{}\"", reason.code(), reason.words());
            self.gauge("fallback_reason_info", &labels, 1);
        }
        for port in &overview.ports {
            let labels = format!("{},port=\"{}\"", label("device", &port.device), port.number);
            self.gauge("port_up", &labels, port.active.into());
        }
        for kind in groups::KINDS {
            let count = overview.groups.iter().filter(|g| g.kind == kind).count();
            self.gauge("groups", &format!("type=\"{kind}\""), count as u64);
        }
        self.gauge("groups_without_spare", "", overview.groups_without_spare);
        let allocated = overview.groups.iter().map(|group| group.buffer_bytes);
        self.gauge("allocated_buffer_bytes", "", allocated.sum());
        if let Some(budget) = overview.budget {
            self.gauge("memory_used_bytes", "", budget.used);
            self.gauge("memory_limit_bytes", "", budget.limit);
        }
    }
}

fn label(key: &str, name: &Name) -> String {
    let name = name.to_string().replace('\\', r"\\").replace('"', "\\\"");
    format!("{key}=\"{name}\"")
}

pub fn render(sample: &Sample, overview: &Overview) -> String {
    let mut metrics = Metrics::default();
    metrics.gauge("info", &format!("layer=\"{}\"", sample.layer()), 1);
    metrics.overview(overview);
    for (device, links) in &sample.devices {
        let labels = label("device", &device.name);
        metrics.gauge("device_links", &labels, *links);
        if device.has_counters() {
            metrics.gauge("device_vectors", &labels, device.vectors);
            if let Some(size) = device.shared_recv_buffers {
                metrics.gauge("device_shared_recv_buffers", &labels, size);
            }
            metrics.activity("device", &labels, &device.counters);
        }
    }
    for link in &sample.links {
        let labels = format!("{},qpn=\"{}\"", label("device", &link.device), link.qpn);
        for (name, value) in link.facts() {
            metrics.gauge(&format!("link_{name}"), &labels, value);
        }
        metrics.activity("link", &labels, &link.counters);
    }
    let mut text = String::new();
    for ((metric, kind), lines) in metrics.0 {
        text += &format!("# HELP smc_wr_{metric} {}\n", help::of(&metric));
        text += &format!("# TYPE smc_wr_{metric} {kind}\n{lines}");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_escaped_and_buckets_add_up() {
        let text = render(&Sample::example(30), &Overview::default())
            .replace(r#"device="a\"b\\x0a""#, "D");
        for expected in [
            "# TYPE smc_wr_device_send_requests_total counter\n\
             smc_wr_device_send_requests_total{D} 30\n",
            "# HELP smc_wr_device_novelties_total The work-request layer's counter novelties",
            "smc_wr_device_novelties_total{D} 6\n",
            "smc_wr_link_completion_errors_total{D,qpn=\"17\",status=\"rnr_retry\"} 1\n",
            "# TYPE smc_wr_device_slot_wait_seconds histogram\n\
             smc_wr_device_slot_wait_seconds_bucket{D,le=\"0.000004\"} 3\n\
             smc_wr_device_slot_wait_seconds_bucket{D,le=\"0.000016\"} 5\n\
             smc_wr_device_slot_wait_seconds_bucket{D,le=\"+Inf\"} 9\n\
             smc_wr_device_slot_wait_seconds_sum{D} 0.0015\n\
             smc_wr_device_slot_wait_seconds_count{D} 9\n",
        ] {
            assert!(text.contains(expected), "{expected} in {text}");
        }
    }
}
