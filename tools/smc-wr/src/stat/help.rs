// SPDX-License-Identifier: GPL-2.0

//! Each metric's HELP line.

/// By the name without `smc_wr_`, `device_` or `link_`, and `_total`.
#[rustfmt::skip]
const HELP: &[(&str, &str)] = &[
    ("info", "Always 1; the label names the work-request layer"),
    ("namespaces_complete", "1 unless a network namespace could not be read for lack of privilege"),
    ("smcr_connections", "Connections that have used SMC-R"),
    ("fallbacks", "Connections that have fallen back to TCP"),
    ("fallback_reasons", "Fallbacks by role and reason; on a stock kernel each wraps at 65536"),
    ("fallback_reason_info", "Always 1; the labels put a fallback's code into words"),
    ("failed_handshakes", "Connections that ended in neither SMC nor TCP"),
    ("open_connections", "Open SMC sockets, by how they are carried"),
    ("sent_bytes", "Bytes that programs have sent over SMC-R"),
    ("received_bytes", "Bytes that programs have received over SMC-R"),
    ("buffer_bytes", "Buffers that SMC-R connections have from their link groups"),
    ("allocated_buffer_bytes", "Buffers that link groups hold, in use or kept for reuse"),
    ("memory_used_bytes", "What counts against the host's limit on SMC-R's memory"),
    ("memory_limit_bytes", "The host's limit on SMC-R's memory"),
    ("groups", "Link groups, by their redundancy"),
    ("groups_without_spare", "Link groups in use that have one device, although their pnetid has more"),
    ("port_up", "1 while the RDMA port is active"),
    ("links", "Links"),
    ("vectors", "Completion vectors"),
    ("shared_recv_buffers", "The size of the ring of receives that new links share, or 0"),
    ("port", "The number of the port"),
    ("group_id", "The ID of the link group"),
    ("link_id", "The ID within the link group"),
    ("connections", "Connections"),
    ("slots", "Send slots allocated"),
    ("slots_in_use", "Send slots taken"),
    ("recv_buffers", "Receive buffers"),
    ("cq_size", "Entries in the completion queues"),
    ("vector", "The completion vector"),
    ("recv_buffers_max", "Receive buffers that there is room for"),
    ("send_window", "Bytes of long writes that the device gets at a time"),
    ("cpu", "The CPU that polled last"),
    ("active_flows", "Connections that have sent in the last second or two"),
    ("moderation", "Completions that the device gathers for an interrupt"),
    ("flooding", "1 during a flood of the device's shared ring"),
    ("send_requests", "Messages queued for sending"),
    ("write_requests", "RDMA WRITEs"),
    ("reg_requests", "Memory registrations"),
    ("recv_requests", "Receive buffers posted"),
    ("send_doorbells", "Calls that handed the device sends, WRITEs or registrations"),
    ("recv_doorbells", "Calls that handed the device receive buffers"),
    ("send_completions", "Send completions"),
    ("recv_completions", "Receive completions"),
    ("interrupts", "Completion interrupts"),
    ("polls", "Polls of a completion queue"),
    ("arms", "Requests for the next interrupt"),
    ("slot_busy", "Times that no send slot was free for a caller that could not sleep"),
    ("slot_waits", "Times that a connection or a caller had to wait for a send slot"),
    ("slot_wait_seconds", "How long connections and callers waited for a send slot"),
    ("slot_timeouts", "Waits for a send slot in which no send completed"),
    ("send_stalls", "Sends that did not complete in time"),
    ("post_errors", "Requests that the driver refused"),
    ("poll_errors", "Polls that the driver failed"),
    ("completion_errors", "Completions with an error, by status"),
    ("stray_completions", "Completions of no request, or out of order"),
    ("rx_unknown_type", "Messages dropped for their type"),
    ("rx_bad_length", "Messages dropped for their length"),
    ("rx_overwritten", "Long messages dropped because the next overwrote them"),
    ("send_backlogged", "Turns after which a connection had more to send"),
    ("deferrals", "Times that polling went on by a timer instead of an interrupt"),
    ("busy_polls", "Polls by a task that was waiting for data"),
    ("recv_floods", "Times that a link took over half of a shared receive ring at once"),
];

pub fn of(metric: &str) -> String {
    let name = metric.strip_suffix("_total").unwrap_or(metric);
    let (scope, name) = match name.split_once('_') {
        Some((scope @ ("device" | "link"), name)) => (format!(", for each {scope}"), name),
        _ => (String::new(), name),
    };
    match HELP.iter().find(|(known, _)| *known == name) {
        Some((_, help)) => format!("{help}{scope}."),
        // A newer kernel's.
        None => format!("The work-request layer's counter {name}{scope}."),
    }
}
