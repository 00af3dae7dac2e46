// SPDX-License-Identifier: GPL-2.0

//! A connection's time-outs. Its socket keeps the state.

use crate::watch::{
    Keepalive,
    Sample,
    Watch, //
};
use kernel::{
    bindings::{
        smc_wr_watch_plan,
        smc_wr_watch_sample,
        smc_wr_watch_state, //
    },
    prelude::*, //
};

fn unless_zero(value: impl Into<u64>) -> Option<u64> {
    Some(value.into()).filter(|&value| value != 0)
}

/// # Safety
///
/// `state` must be initialised and the caller's alone, `sample` initialised, and `out` writable.
#[export]
unsafe extern "C" fn smc_wr_rs_watch_look(
    state: *mut smc_wr_watch_state,
    sample: *const smc_wr_watch_sample,
    out: *mut smc_wr_watch_plan,
) {
    // SAFETY: The caller guarantees that both are valid, and that nobody else uses the state.
    let (state, sample) = unsafe { (&mut *state, sample.read()) };
    let mut watch = Watch {
        acked: state.acked,
        heard: state.heard,
        probed: state.probed,
        waiting_since: unless_zero(state.waiting_since),
        asked_for_data: unless_zero(state.asked_for_data),
        asked_when_idle: unless_zero(state.asked_when_idle),
    };
    let plan = watch.look(Sample {
        now: sample.now,
        heard: sample.heard,
        active: sample.active,
        acked: sample.acked,
        has_unacked: sample.has_unacked,
        user_timeout: unless_zero(sample.user_timeout),
        keepalive: unless_zero(sample.keep_idle).map(|idle| Keepalive {
            idle,
            interval: sample.keep_interval.into(),
            count: sample.keep_count.into(),
        }),
    });
    *state = smc_wr_watch_state {
        acked: watch.acked,
        heard: watch.heard,
        probed: watch.probed,
        waiting_since: watch.waiting_since.unwrap_or(0),
        asked_for_data: watch.asked_for_data.unwrap_or(0),
        asked_when_idle: watch.asked_when_idle.unwrap_or(0),
    };
    let pause = |time: u64| time.saturating_sub(sample.now).clamp(1, i32::MAX as u64) as u32;
    let plan = smc_wr_watch_plan {
        pause_ms: plan.next_look.map_or(0, pause),
        look_on_send: plan.look_on_send,
        probe: plan.probe,
        overdue: plan.overdue,
        timed_out: plan.timed_out,
    };
    // SAFETY: The caller guarantees that it is writable.
    unsafe { out.write(plan) };
}
