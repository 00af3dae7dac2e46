// SPDX-License-Identifier: GPL-2.0

//! A sample for scripts.

use super::{
    counters::{self, Growth},
    sample::Sample,
};
use crate::kernel::layer::Counters;
use serde_json::{json, Map, Value};

type Object = Map<String, Value>;

fn object<const N: usize>(fields: [(&str, Value); N]) -> Object {
    fields.map(|(k, v)| (k.into(), v)).into_iter().collect()
}

fn activity(counters: &Counters, growth: Option<Growth>) -> Object {
    let bucket = |(bound, count)| json!({ "up_to_us": bound, "count": count });
    let histogram = counters::histogram(counters).into_iter().map(bucket);
    object([
        ("counters", json!(counters)),
        ("rates", json!(growth.as_ref().map(Growth::rates))),
        ("errors", counters::errors(counters).collect()),
        ("slot_wait_histogram", histogram.collect()),
        (
            "sends_per_doorbell",
            json!(counters::sends_per_doorbell(counters)),
        ),
        (
            "receives_per_doorbell",
            json!(counters::receives_per_doorbell(counters)),
        ),
    ])
}

pub fn render(now: &Sample, before: Option<&Sample>) -> Value {
    let devices = now.devices.iter().map(|(device, links)| {
        let mut all = object([
            ("name", json!(device.name.to_string())),
            ("links", json!(links)),
        ]);
        if device.has_counters() {
            all.insert("vectors".into(), json!(device.vectors));
            all.insert("steering".into(), json!(device.steering));
            if let Some(size) = device.shared_recv_buffers {
                all.insert("shared_recv_buffers".into(), json!(size));
            }
            all.extend(activity(
                &device.counters,
                before.map(|b| now.device_growth(device, b)),
            ));
        }
        all
    });
    let links = now.links.iter().map(|link| {
        let mut all = object([
            ("device", json!(link.device.to_string())),
            ("qpn", json!(link.qpn)),
        ]);
        all.extend(
            link.facts()
                .map(|(name, value)| (name.into(), json!(value))),
        );
        all.extend(activity(
            &link.counters,
            before.map(|b| now.link_growth(link, b)),
        ));
        all
    });
    let reasons = now.connections.reasons.iter().map(|((role, reason), count)| {
        json!({ "role": role, "code": reason.code(), "reason": reason.words(), "count": count })
    });
    json!({
        "layer": now.layer(),
        "smcr_connections": now.connections.smcr,
        "fallbacks": now.connections.fallbacks,
        "fallback_reasons": reasons.collect::<Value>(),
        "devices": devices.collect::<Value>(),
        "links": links.collect::<Value>(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_find_what_the_manual_promises() {
        let all = render(&Sample::example(u64::MAX), None);
        for (path, value) in [
            ("/devices/0/name", json!("a\"b\\x0a")),
            ("/devices/0/counters/send_requests", json!(u64::MAX)),
            ("/links/0/qpn", json!(17)),
            ("/links/0/counters/novelties", json!(6)),
            ("/links/0/rates", Value::Null),
            ("/links/0/errors/rnr_retry", json!(1)),
            (
                "/links/0/slot_wait_histogram/2",
                json!({ "up_to_us": null, "count": 4 }),
            ),
        ] {
            assert_eq!(all.pointer(path), Some(&value), "{path}");
        }
    }
}
